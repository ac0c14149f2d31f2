"""What a summary holds. `table.py`, which is slow to import, computes it."""

from __future__ import annotations

from typing import NamedTuple

from bayeslang.provenance import Provenance


class Row(NamedTuple):
    """A number that does not apply or does not exist is None."""

    mean: float | None
    sd: float | None
    median: float | None
    hpd: tuple[float, float] | None  # from the first of the intervals to the last
    ess: float | None = None
    rhat: float | None = None
    error: float | None = None  # of the mean
    intervals: tuple[tuple[float, float], ...] = ()
    sd_error: float | None = None  # where it was read off draws


class Fold(NamedTuple):
    """Rows that are shown as one line."""

    name: str
    rows: list[str]
    size: int  # in elements; one that is a word has a row for each word that it may be
    settled: int | None = None  # if they are discrete, those with a single value in their region


class Summary(NamedTuple):
    rows: dict[str, Row]
    method: Provenance
    diagnostics: list[tuple[Provenance, dict[str, float]]]
    folds: tuple[Fold, ...] = ()
    repeats: frozenset[str] = frozenset()  # rows of a symmetric matrix that say nothing new
    priors: tuple[tuple[str, str], ...] = ()

    @property
    def distinct_rows(self) -> dict[str, Row]:
        return {name: row for name, row in self.rows.items() if name not in self.repeats}
