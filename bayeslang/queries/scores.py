"""Predictive scores, and the estimates of single rows that they add up."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array, Constant
from bayeslang.inference.points import Points

DOUBTFUL = 0.5  # Pareto k, past which the weights have no variance
_CELLS = 20_000_000  # rows by draws
_LEAST_DRAWS, _MOST_DRAWS = 640, 4000
_INTEGRATION_COST = 20  # of a row whose effects are integrated out, in plain rows
_FITTED_ERROR = 0.02  # nats, in the sum of the rows' log mean likelihoods


class Estimates(NamedTuple):
    """Of each row's score. The arrays are overwritten as better estimates are found."""

    values: Array
    gaps: Array  # their changes under each of the draws' other weights
    extra: Array  # error that those do not show
    shapes: Array  # Pareto k

    def at(self, rows: Array) -> Estimates:
        return Estimates(*[each[..., rows] for each in self])

    def put(self, rows: Array, new: Estimates) -> None:
        for own, better in zip(self, new, strict=True):
            own[..., rows] = better

    def improve(self, rows: Array, new: Estimates) -> None:
        is_better = ~(new.shapes >= self.shapes[rows])
        self.put(rows[is_better], new.at(is_better))


class Score(NamedTuple):
    """The expected log predictive density of new rows, or groups, like those observed."""

    elpd: Constant
    se: Constant  # over the rows; the numerical error is elpd's own
    effective_parameters: Constant
    pointwise: Constant
    pareto_k: Constant | None = None  # for each row, where importance sampling was used
    notes: tuple[str, ...] = ()
    # For comparisons: the distinct estimates, and which of them each row has.
    basis: tuple[Estimates, Array] | None = None


def draw_count(rows: int, integrated: int = 0) -> int:
    """As many as are affordable, if some of the rows have their effects integrated out."""
    work = rows + _INTEGRATION_COST * integrated
    return int(np.clip(_CELLS // work, _LEAST_DRAWS, _MOST_DRAWS))


def spread_of_sum(values: Array, counts: Array) -> Array:
    """The standard error of a sum over the rows; NaN when there is only one."""
    total = np.float64(counts.sum())
    squares = np.square(values - (values @ counts / total)[..., None]) @ counts
    return np.sqrt(squares * total / (total - 1))


def score_of(found: Estimates, source: Array, fitted: Array, states: Points) -> Score:
    """`source` has the position of each row's estimate: rows that a weight stands for share one.

    `fitted` is the log mean likelihood for each estimate, with nothing left out.
    """
    values, gaps, extra, shapes = found
    counts, method = np.bincount(source, minlength=len(values)), states.method
    error, se = states.error(gaps @ counts) + extra @ counts, spread_of_sum(values, counts)
    se_error = states.error(spread_of_sum(values + gaps, counts) - se) + spread_of_sum(
        extra, counts
    )
    return Score(
        Constant(values @ counts, error, method),
        Constant(se, np.nan_to_num(se_error) + extra.max(), method),
        Constant((fitted - values) @ counts, error + _FITTED_ERROR * states.is_random, method),
        Constant(values[source], (states.error(gaps) + extra)[source], method),
        None if np.isnan(shapes).all() else Constant(shapes[source], None, method),
        basis=(found, source),
    )
