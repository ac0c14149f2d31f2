"""Finds the rows under a table that only sum it up: totals, means and the like."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from bayeslang.data.columns import Cells
from bayeslang.data.spelling import is_number, is_word

Statistic = Callable[[np.ndarray], Any]

A_SUMMARY = "a summary of the rows above; totals = true keeps such rows"
_ROUNDING = 0.011  # Rounded shares add up to 99 or 101.
_LEAST_ROWS = 3  # for a sum without a label; one of fewer is too often chance
_MOST_ROWS = 12  # of statistics under one table
# A label, in small letters and without spaces, signs or brackets, must be one of these in full.
_NAMES: dict[Statistic, str] = {
    np.sum: ".*total.*|sum|all|overall|celkem.*|součet|spolu|súčet|summe|(?:ins)?gesamt.*|somme"
    "|totaal|suma|razem|ogółem|összesen|toplam|итого|всего|合计|合計",
    np.mean: "(?:grand|overall)?(?:mean|average|avg)|all|overall|průměr|priemer|mittelwert"
    "|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|średnia|среднее|平均",
    np.median: "medi[aá]na?",
    np.min: "min(?:imum)?",
    np.max: "max(?:imum)?",
    len: "n|count|počet|anzahl",
    np.std: "sd|std|std?devp?|standarddeviation",
    lambda x: np.std(x, ddof=1): "sd|std|std?devs?|standard(?:deviation|abweichung)|.*odchylka",
    lambda x: np.var(x, ddof=1): "var|variance|rozptyl|varianz",
    lambda x: np.std(x, ddof=1) / np.sqrt(len(x)): "sem?|(?:std|standard)err(?:or)?",
}


def labels_in(columns: Sequence[Cells], row: int) -> list[str]:
    """The words of a row that stand nowhere else in their columns, as a category would."""
    found = [(cells, cells.codes[row]) for cells in columns]
    words = [(cells, code) for cells, code in found if is_word(cells.spellings[code])]
    return [cells.spellings[code] for cells, code in words if (cells.codes == code).sum() == 1]


def named_statistics(labels: Sequence[str]) -> list[Statistic]:
    bare = [re.sub(r"\(.*|\W", "", label.lower()) for label in labels]
    return [f for each in bare for f, names in _NAMES.items() if re.fullmatch(names, each)]


@np.errstate(all="ignore")
def count_summaries(spelled: Sequence[Cells], numbers: Callable[[], list[np.ndarray]]) -> int:
    """How many of the last rows are marked out, and sum up every column of numbers above."""
    length = len(spelled[0].codes) if spelled else 0
    last = range(length - 1, max(length - 1 - _MOST_ROWS, 1), -1)
    named = list(takewhile(bool, (named_statistics(labels_in(spelled, row)) for row in last)))
    for count in range(len(named), 0, -1):
        if count == 1 and not {np.sum, np.mean} & set(named[0]):
            return 0  # Alone, Max is as likely a person, and SD a state.
        if all(_sums_up(numbers(), -count, -1 - i, named[i]) for i in range(count)):
            return count
    if length <= _LEAST_ROWS or not _ends_oddly(spelled):
        return 0
    filled = [x for x in numbers() if not np.isnan(x[-1])]
    are_sums = all(np.isclose(np.nansum(x[:-1]), x[-1], rtol=1e-9, atol=0) for x in filled)
    return int(are_sums and any((np.abs(x[:-1]) > 0).sum() >= _LEAST_ROWS for x in filled))


def _ends_oddly(columns: Sequence[Cells]) -> bool:
    """Whether the last row has no label of the usual kind, but a column's only gap or only word."""
    is_odd = False
    for cells in columns:
        before, last = (cells.spellings[code] for code in cells.codes[-2:])
        if is_word(last) and not is_number(before):
            return False
        if not last or is_word(last):
            is_odd |= (cells.codes == cells.codes[-1]).sum() == 1
    return is_odd


def _sums_up(columns: list[np.ndarray], end: int, row: int, named: list[Statistic]) -> bool:
    """Whether each number of the row is a statistic so named of its column, up to the end."""
    pairs = [(x[:end], x[row]) for x in columns if not np.isnan(x[row])]
    fits = [any(_is_close(f, above, value) for f in named) for above, value in pairs]
    if np.sum not in named or all(fits):
        return bool(pairs) and all(fits) and any(value for _, value in pairs)
    # Beside its sums, a row of totals may hold means, or rates pooled by those sums.
    weights = [above for above, value in pairs if value and _is_close(np.sum, above, value)]
    return bool(weights) and all(
        fit or any(_is_close(np.mean, x * w / np.nanmean(w), value) for w in [x * 0 + 1, *weights])
        for fit, (x, value) in zip(fits, pairs, strict=True)
    )


def _is_close(statistic: Statistic, above: np.ndarray, value: float) -> bool:
    """To the value's last digit; a sum also gathers the rounding of its terms."""
    present = above[~np.isnan(above)]
    decimals = len(np.format_float_positional(value).partition(".")[2])
    slack = 0.51 * 10.0**-decimals + (statistic is np.sum) * _ROUNDING * abs(value)
    return len(present) > 1 and abs(statistic(present) - value) <= slack
