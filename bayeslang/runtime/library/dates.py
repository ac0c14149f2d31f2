"""Numbers from dates, which are text in the ISO form."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import datetime, timedelta

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.runtime import coerce
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.values import Text, Value, labels_of, unlabelled, with_labels

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_FORM = "Write it year first, as in 2024-03-01 or 2024-03-01 14:30."


def _of_dates(run: Context, dates: Value, part: Callable[[datetime], float]) -> Value:
    """A month stands for its first day, and a time with a zone for its local date and hour."""
    words = unlabelled(dates)
    if not isinstance(words, Text):
        raise coerce.wrong(dates, "A date", "text", _FORM)

    def read(word: str) -> float:
        try:
            moment = datetime.fromisoformat(f"{word}-01" if len(word) == len("2024-03") else word)
        except ValueError:
            return math.nan
        return part(moment.replace(tzinfo=None) if moment.tzinfo else moment)

    found = g.take(g.constant([math.nan, *map(read, words.levels)]), words.codes + 1)
    if bad := run.offence(g.is_nan(found) & (words.codes >= 0), words.codes):
        raise Problem("value", f'"{words.levels[int(bad.value)]}"{bad.place} is no date.', _FORM)
    return with_labels(found, labels_of(dates))


@built_in('diff(days(["2024-02-28", "2024-03-01"]))', elementwise=True)
def days(run: Context, dates: Value) -> Value:
    """The days from 1970-01-01 to each date; a time of day adds a fraction."""
    return _of_dates(run, dates, lambda date: (date - _EPOCH) / _DAY)


@built_in('year("2024-03-01")', elementwise=True)
def year(run: Context, dates: Value) -> Value:
    """The year of each date."""
    return _of_dates(run, dates, lambda date: date.year)


@built_in('month("2024-03-01")', elementwise=True)
def month(run: Context, dates: Value) -> Value:
    """The month of each date, from 1 to 12."""
    return _of_dates(run, dates, lambda date: date.month)


@built_in('weekday("2024-03-01")', elementwise=True)
def weekday(run: Context, dates: Value) -> Value:
    """The day of the week of each date, from 1 for Monday to 7 for Sunday."""
    return _of_dates(run, dates, datetime.isoweekday)
