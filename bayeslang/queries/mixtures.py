"""Medians and HPD regions of many Rao-Blackwellised mixtures at once, read off a grid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.real import Normal
from bayeslang.graph import Array
from bayeslang.inference.points import resample
from bayeslang.numerics.roots import TINY
from bayeslang.queries.level_sets import densest

_GRID_WORK = 4e6  # density evaluations for one array
_LOGITS = np.sinh(np.linspace(-3.3, 3.3, 25))  # of probabilities from 1e-6 on
_TOLERANCE = 1e-3  # of the mass in a region; the grid is no better
_DEARER = 10  # times a Normal density, the cost of another family's distribution function
_CELLS, _MEMBERS = (48, 240), (12, 1500)  # the limits within which these two share that work
_MAX_STRETCH = 0.1  # the log of the sd of all members over that of the few, if it is made up for
_RANKING_ROWS = 20  # that are enough to sort the members by width
_SPAN = 1.2  # a grid is even in t, which lies _SPAN * sinh(t) widths from the mean
_NORMAL_REACH, _REACH = 3.0, 4.5  # in t: 12 widths, and 54 for heavier tails
_LEAST = 1e-12  # a tail or a slope, so that logits and their ratios stay finite
_ROW_GAP = 100  # more than those logits span, so that one search serves all rows


class Mixtures(NamedTuple):
    """Each row is a weighted average of members of one family, which are the columns."""

    dist: Distribution
    args: list[Array]
    means: Array
    variances: Array
    weights: Array

    def moments(self) -> tuple[Array, Array]:
        """The mean and the sd of each row."""
        return self.means @ self.weights, np.sqrt(self.squares() @ self.weights)

    def squares(self) -> Array:
        """Each member's mean squared distance from the mean of its row."""
        return self.variances + np.square(self.means - (self.means @ self.weights)[:, None])

    def medians_and_regions(self, level: float) -> tuple[Array, list[Array]]:
        """Those of a few members, shifted and stretched to the moments of them all."""
        room = _GRID_WORK / len(self.means) / (1 if self.dist.family is Normal else _DEARER)
        cells = int(np.clip(room**0.5, *_CELLS))
        few = self._thinned(int(np.clip(room / cells, *_MEMBERS)))
        curves, bounds = few._curves(cells), self.dist.support.bounds
        (mean, sd), (rough_mean, rough_sd) = self.moments(), few.moments()
        stretch = np.where(np.abs(np.log(sd / rough_sd)) < _MAX_STRETCH, sd / rough_sd, 1)[:, None]

        def probe(logits: Array) -> tuple[Array, Array, Array]:
            x, below, log = curves.at(logits)
            return (mean[:, None] + stretch * (x - rough_mean[:, None])).clip(*bounds), below, log

        regions = densest(probe, np.tile(_LOGITS, (len(mean), 1)), level, bounds, _TOLERANCE)
        return probe(np.zeros((len(mean), 1)))[0][:, 0], regions

    def _thinned(self, count: int) -> Mixtures:
        """At most this many members, spread evenly from the narrowest to the widest."""
        if count >= len(self.weights):
            return self
        order = np.argsort(self.variances[:: -(-len(self.means) // _RANKING_ROWS)].sum(0))
        chosen = order[resample(self.weights[order], np.random.default_rng(0), count)]
        at, repeats = np.unique(chosen, return_counts=True)
        means, variances, *args = (x[:, at] for x in (self.means, self.variances, *self.args))
        return Mixtures(self.dist, args, means, variances, repeats / count)

    def _grid(self, cells: int, reach: float) -> Array:
        """Points for each row, closest in its bulk, which may be far narrower than its sd."""
        mean, sd = self.moments()
        within = np.exp(np.log(self.variances) @ self.weights / 2)
        width = np.minimum(sd, 2 * within + np.abs(self.means - mean[:, None]) @ self.weights)
        steps = np.outer(np.fmax(width, TINY), _SPAN * np.sinh(np.linspace(-reach, reach, cells)))
        return np.clip(mean[:, None] + steps, *self.dist.support.bounds)

    def _average(self, x: Array, cumulative: bool) -> Array:
        """Each row's density, or its distribution function, at its own row of points."""
        holders = [g.Variable("held", self.weights.shape, arg.bounds) for arg in self.dist.args]
        member, grid = self.dist.with_args(holders), g.Variable("grid", (x.shape[1], 1))
        each = member.cdf(grid) if cumulative else g.exp(member.log_density(grid))
        values = {v: np.ascontiguousarray(arg.T) for v, arg in zip(holders, self.args, strict=True)}
        return g.evaluate([g.matmul(each, self.weights)], values | {grid: x.T[:, None]})[0].T

    def _curves(self, cells: int) -> _Curves:
        if self.dist.family is Normal:  # the corrected trapezoid rule is quicker than its cdf
            x = self._grid(cells, _NORMAL_REACH)
            masses = np.gradient(x, axis=1) * self._average(x, cumulative=False)
            cdf = np.cumsum(masses, 1) - masses / 2 - np.gradient(masses, axis=1) / 12
            step = 2 * _NORMAL_REACH / (cells - 1)
            whole = 1 + step**2 / 6  # differences overstate the slope of sinh
            if np.abs(cdf[:, -1] / whole - 1).max() < _TOLERANCE:
                return _Curves(x, cdf / cdf[:, -1:])
        x = self._grid(cells, _REACH)
        return _Curves(x, self._average(x, cumulative=True))


class _Curves:
    """Tabulated distribution functions, a row each, interpolated in their straighter logits."""

    def __init__(self, x: Array, cdf: Array) -> None:
        cdf = np.maximum.accumulate(np.nan_to_num(cdf), 1)
        self.x, self.rows = x, np.arange(len(x))
        self.logits = np.log(cdf.clip(_LEAST) / (1 - cdf).clip(_LEAST))
        self.slopes = np.gradient(x, axis=1) / np.gradient(self.logits, axis=1).clip(_LEAST)
        self.keys = (self.logits + _ROW_GAP * self.rows[:, None]).ravel()

    def at(self, logits: Array) -> tuple[Array, Array, Array]:
        """The quantiles, their probabilities, and the log density at each."""
        rows, cells = self.rows[:, None], self.x.shape[1]
        places = np.searchsorted(self.keys, logits + _ROW_GAP * rows)
        after = (places - rows * cells).clip(1, cells - 1)
        low, high = self.logits[rows, after - 1], self.logits[rows, after]
        share = np.nan_to_num((logits - low) / (high - low)).clip(0, 1)
        x, slope = (
            (1 - share) * table[rows, after - 1] + share * table[rows, after]
            for table in (self.x, self.slopes)
        )
        p = 1 / (1 + np.exp(-logits))
        return x, p, np.log(p * (1 - p) / slope)
