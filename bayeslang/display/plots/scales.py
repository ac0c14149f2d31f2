"""Numbers, dates and words as positions on an axis; and the ticks along one."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bayeslang import graph as g
from bayeslang.display.naming import Subject
from bayeslang.display.numbers import number, to_step
from bayeslang.display.plots.marks import MOST_ROWS, Axis, require_few
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.runtime import text
from bayeslang.runtime.values import Text, Value, is_truth, unlabelled

_DAY = 86_400  # seconds
# NumPy's units of time, each with its length in days and the counts of it that are round.
_CALENDAR = (
    ("s", 1 / _DAY, (1, 5, 15, 30)),
    ("m", 60 / _DAY, (1, 5, 15, 30, 60, 180, 360, 720)),
    ("D", 1, (1, 2, 7, 14)),
    ("M", 365.25 / 12, (1, 2, 3, 6)),
    ("Y", 365.25, (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000)),
)


def numbers_of(value: Value) -> Array:
    return np.asarray(g.value_of(unlabelled(value)), float)


def positions(count: int, name: str) -> Subject:
    return Subject(g.constant(np.arange(1.0, count + 1)), name)


def categories(column: Subject) -> tuple[Array, list[str]]:
    """Each row's place among the distinct values, or -1 where it is missing; and their names."""
    value, labels = column.plain, text.distinct_labels(column.plain)
    if isinstance(value, Text):
        return numbers_of(text.recoded(value, labels)).astype(int), list(map(label_text, labels))
    numbers, lead = numbers_of(value), f"{column.title} = " if column.title else ""
    names = [str(x > 0).lower() if is_truth(value) else label_text(x) for x in np.array(labels)]
    places = np.where(np.isnan(numbers), -1, np.searchsorted(labels, numbers))
    return places, [lead + name for name in names]


def placed(column: Subject) -> tuple[Array, Axis]:
    """Known values as positions, with NaN for the missing ones, and the axis that they lie on."""
    if not isinstance(column.plain, Text):
        numbers = numbers_of(column.plain)
        return numbers, Axis(column.title, is_whole=is_whole(numbers))
    places, names = categories(column)
    if (days := days_of(names)) is not None:
        return np.append(days, np.nan)[places], Axis(column.title, is_date=True)
    require_few(len(names), MOST_ROWS, "different words")
    return np.where(places < 0, np.nan, places), Axis(column.title, names=names)


def is_whole(numbers: Array) -> bool:
    return bool((numbers == numbers.round())[np.isfinite(numbers)].all())


def days_of(words: Sequence[str]) -> Array | None:
    """Since 1970, if all the words are ISO dates. A time with a zone counts as UTC."""
    if words and all(word[:4].isdecimal() and word[4:5] == "-" for word in words):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return np.array(words, "datetime64[ms]").astype(float) / (1000 * _DAY)
    return None


def ticks(axis: Axis, limits: tuple[float, float], count: int) -> dict[float, str]:
    """About `count` round positions, with their names."""
    low, high = limits
    if axis.names:
        return dict(enumerate(axis.names))
    if axis.is_date:
        return _dates(low, high, count)
    if axis.is_log and high > 5 * low:  # over a shorter reach, even steps read better
        return _decades(low, high, count)
    rough = max((high - low) / count, axis.is_whole)
    steps = 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
    step = float(steps[np.abs(np.log(steps / rough)).argmin()])
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return {min(max(k * step, low), high): to_step(k * step, step) for k in multiples}


def _decades(low: float, high: float, count: int) -> dict[float, str]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    decades = math.log10(high) - math.log10(low)
    leads, stride = (1, 2, 5) if decades < max(count / 2.5, 1.5) else (1,), decades / count
    powers = [power for power in range(first, last + 1) if power % math.ceil(stride) == 0]
    places = [float(f"{lead}e{power}") for power in powers for lead in leads]
    return {x: number(x) if x < 1e6 else f"{x:.0e}" for x in places if low <= x <= high}


def _dates(low: float, high: float, count: int) -> dict[float, str]:
    steps = [(days * n, unit, n) for unit, days, counts in _CALENDAR for n in counts]
    _, unit, n = next((step for step in steps if step[0] * (count + 1) > high - low), steps[-1])
    ends = (np.array([low, high]) * _DAY).astype("datetime64[s]").astype(f"datetime64[{unit}]")
    first, last = ends.astype(int)
    origin = 1970 * (unit == "Y")  # so that the years themselves are round
    dates = np.arange(first - (first + origin) % n, last + 1, n).astype(ends.dtype)
    days = dates.astype("datetime64[s]").astype(float) / _DAY
    names = [str(date).replace("T", " ") for date in dates]
    return {day: name for day, name in zip(days, names, strict=True) if low <= day <= high}
