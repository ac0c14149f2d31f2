"""The summary table, and the line that names a method with its diagnostics."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any

from bayeslang.display.layout import GAP, abridged, clipped, ends, fields, table, width_needed
from bayeslang.display.numbers import number, to_step
from bayeslang.display.terminal import Terminal, width_of
from bayeslang.errors import counted
from bayeslang.provenance import Provenance
from bayeslang.queries.summary import Fold, Row, Summary

MOST_ELEMENTS = 30  # of one parameter; the middle of a longer one is left out
_LEAST_NAME = 24  # letters of a name that are kept, as long as a column can give way instead
_GIVING_WAY = ("median", "R-hat", "ESS", "error", "sd", "95% HPD")  # in a narrow terminal
_MOST_PIECES = 4  # of a region, likewise
_WORDS = {"ess": "ESS", "rhat": "R-hat", "pareto_k": "Pareto k"}
# The errors of a Normal's median and HPD limits, in errors of its mean.
_MEDIAN_ERROR, _LIMIT_ERROR = 1.25, 2.7
_ROUGH = 0.07  # the relative error from which an sd may be a fifth off


def summary_lines(summary: Summary, terminal: Terminal) -> list[str]:
    if not summary.rows:
        return ["There are no parameters yet."]
    folded = {name for fold in summary.folds for name in fold.rows}
    main = {name: row for name, row in summary.distinct_rows.items() if name not in folded}
    cells = {name: _cells(row) for name, row in _shown(main).items()}
    header = [h for h in _cells(None) if any(row[h] for row in cells.values())]
    lines, lacking = _fitted(header, cells, terminal) if cells else ([], [])
    lines += _folded_lines(summary, terminal)
    remarks = [f"No room for {', '.join(lacking)}."] * bool(lacking)
    if left_out := len(main.keys() - cells.keys()) + len(folded):
        remarks.append(f"{left_out:,} more rows are left out; --json and save give all.")
    lines += terminal.wrap(" ".join(remarks), "faint") if remarks else []
    if summary.priors:
        lines += terminal.wrap("Priors:", "faint") + fields(summary.priors, terminal)
    return lines + method_lines(method_phrase(summary.method, summary.diagnostics), terminal)


def _fitted(
    header: list[str], cells: dict[str, dict[str, str]], terminal: Terminal
) -> tuple[list[str], list[str]]:
    """A table whose rows each stay on one line, and the columns that had to give way for that."""
    spare = [h for h in _GIVING_WAY if h in header]
    longest = max(width_of(name.rstrip()) for name in cells)
    for count in range(len(spare) + 1):
        kept = [h for h in header if h not in spare[:count]]
        body = [["", *[row[h] for h in kept]] for row in cells.values()]
        room = terminal.width - width_needed([["", *kept], *body], terminal)
        if terminal.is_page or room >= min(longest, _LEAST_NAME, terminal.width // 2):
            break
    for name, row in zip(cells, body, strict=True):
        row[0] = (
            name.rstrip() if terminal.is_page else clipped(name.rstrip(), max(room, 4), terminal)
        )
    return table(["", *kept], body, terminal), spare[:count]


def _folded_lines(summary: Summary, terminal: Terminal) -> list[str]:
    names = [clipped(fold.name, terminal.width // 4, terminal) for fold in summary.folds]
    room, pairs = terminal.width - max(map(width_of, names), default=0) - 2, []
    for name, fold in zip(names, summary.folds, strict=True):
        parts = _fold_parts(fold, [summary.rows[row] for row in fold.rows])
        while len(", ".join(parts)) > room and len(parts) > 1:
            parts.pop()
        pairs.append((name, ", ".join(parts)))
    return fields(pairs, terminal)


def _fold_parts(fold: Fold, rows: list[Row]) -> list[str]:
    """What is said of the rows together, the most important first."""
    parts = [counted(fold.size, "value")]
    if fold.settled is not None:
        parts = [counted(fold.size, "discrete value"), f"{fold.settled:,} of them 95% sure"]
    else:
        for column in ("mean", "sd"):
            if known := [row for row in rows if getattr(row, column) is not None]:
                low, high = (
                    _cells(end(known, key=attrgetter(column)))[column] for end in (min, max)
                )
                parts.append(f"{column}s {low}" + f" to {high}" * (low != high))
    if sizes := [row.ess for row in rows if row.ess is not None]:
        parts.append(f"least ESS {min(sizes):.0f}")
    if rhats := [row.rhat for row in rows if row.rhat is not None]:
        parts.append(f"largest R-hat {max(rhats):.3f}")
    return parts


def method_lines(method: str, terminal: Terminal) -> list[str]:
    """The line under a table; none where no inference ran."""
    return terminal.wrap(f"Method: {method}", "faint") if method else []


def method_phrase(method: Provenance, diagnostics: Any) -> str:
    """Such as `hmc (4,000 draws, ESS 1200)`. Diagnostics are listed for each method that ran."""
    reports = [(name, figures) for name, figures in diagnostics if figures]
    if len(reports) > 1:
        shown = [f"{name}: {_figures(figures)}" for name, figures in reports[:3]]
        return f"{method} ({'; '.join(shown + [GAP] * (len(reports) > 3))})"
    joined = f"{method} ({_figures(reports[0][1])})" if reports else method.name
    return joined.replace(") (", ", ")  # a name may end in a bracket of its own


def _figures(figures: Mapping[str, Any]) -> str:
    return ", ".join(_figure(name, value) for name, value in figures.items())


def _figure(name: str, value: Any) -> str:
    words = _WORDS.get(name, name.replace("_", " "))
    if isinstance(value, str):
        return f"{words} {value}"
    if words.endswith("s") and float(value).is_integer():
        return counted(int(value), words[:-1])
    return f"{words} {value:.3f}" if name == "rhat" else f"{words} {number(float(value), digits=2)}"


def _shown(rows: Mapping[str, Row]) -> dict[str, Row | None]:
    """Both ends of each long parameter. Trailing spaces tell the gaps apart."""
    shown: dict[str, Row | None] = {}
    for _, group in groupby(rows, lambda name: name.partition("[")[0]):
        names = list(group)
        for i in ends(len(names), MOST_ELEMENTS):
            name = GAP + " " * len(shown) if i is None else names[i]
            shown[name] = rows.get(name)
    return shown


def _rough_sd(row: Row) -> str:
    """With its error, if a long tail has left it in doubt."""
    if not (row.sd and row.sd_error and row.sd_error > _ROUGH * row.sd):
        return ""
    error = float(f"{row.sd_error:.0e}")
    return f"{to_step(row.sd, min(error, row.sd / 10))} ± {number(error, digits=1)}"


def _cells(row: Row | None) -> dict[str, str]:
    """Three digits of the sd set the decimals, or fewer where the error allows no more."""
    header = ("mean", "error", "sd", "median", "95% HPD", "ESS", "R-hat")
    if row is None:
        return dict.fromkeys(header, "")
    error = float(f"{row.error or 0:.0e}")
    width = row.hpd[1] - row.hpd[0] if row.hpd else math.inf
    step = min(row.sd or math.inf, width or math.inf) / 100

    def written(value: float | None, errors: float = 1.0) -> str:
        if value is None:
            return "-"
        if value % 1 == 0 and step < 1 and abs(value) < 1e15:
            return number(value)
        if step == math.inf:
            return number(value, errors * error)
        return to_step(value, max(step, errors * error))

    pieces = [
        f"[{written(low, _LIMIT_ERROR)}, {written(high, _LIMIT_ERROR)}]"
        for low, high in row.intervals
    ]
    cells = (
        written(row.mean),
        number(error, digits=1) if error >= step / 10 or row.ess and error else "",
        _rough_sd(row) or written(row.sd),
        written(row.median, _MEDIAN_ERROR),
        " ".join(abridged(pieces, str, _MOST_PIECES)) or "-",
        f"{row.ess:.0f}" if row.ess is not None else "",
        f"{row.rhat:.3f}" if row.rhat is not None else "",
    )
    return dict(zip(header, cells, strict=True))
