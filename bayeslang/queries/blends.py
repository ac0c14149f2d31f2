"""Medians and shortest intervals of many blended distributions at once, read off a grid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.real import Normal
from bayeslang.graph import Array
from bayeslang.inference.fit import resample
from bayeslang.numerics.roots import find_roots

_GRID_WORK = 4e6  # density evaluations for one array


class Blends(NamedTuple):
    """Each row is a weighted average of members of one family, which are the columns."""

    dist: Distribution
    args: list[Array]
    means: Array
    variances: Array
    weights: Array

    def moments(self) -> tuple[Array, Array]:
        """The mean and the sd of each row."""
        mean = self.means @ self.weights
        return mean, np.sqrt((self.variances + (self.means - mean[:, None]) ** 2) @ self.weights)

    def median_and_interval(self, level: float) -> tuple[Array, Array]:
        """Those of a few members, shifted and stretched to the moments of them all."""
        room = _GRID_WORK / len(self.means) / (1 if self.dist.family is Normal else 10)
        cells = int(np.clip(room**0.5, 48, 240))
        few = self._thinned(int(np.clip(room / cells, 12, 1500)))
        found = few._curves(cells).median_and_interval(level)
        (mean, sd), (rough_mean, rough_sd) = self.moments(), few.moments()
        stretch = np.where(np.abs(np.log(sd / rough_sd)) < 0.1, sd / rough_sd, 1)
        found = np.clip(mean + stretch * (found - rough_mean), *self.dist.support.bounds)
        return found[0], found[1:].T

    def _thinned(self, count: int) -> Blends:
        """At most this many members, spread evenly from the narrowest to the widest."""
        if count >= len(self.weights):
            return self
        order = np.argsort(self.variances[:: -(-len(self.means) // 20)].sum(0))
        chosen = order[resample(self.weights[order], np.random.default_rng(0), count)]
        at, repeats = np.unique(chosen, return_counts=True)
        means, variances, *args = (x[:, at] for x in (self.means, self.variances, *self.args))
        return Blends(self.dist, args, means, variances, repeats / count)

    def _grid(self, cells: int, reach: float) -> Array:
        """Points for each row, closest in its bulk, which may be far narrower than its sd."""
        mean, sd = self.moments()
        within = np.exp(np.log(self.variances) @ self.weights / 2)
        width = np.minimum(sd, 2 * within + np.abs(self.means - mean[:, None]) @ self.weights)
        steps = np.outer(np.fmax(width, 1e-300), 1.2 * np.sinh(np.linspace(-reach, reach, cells)))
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
            x = self._grid(cells, 3.0)
            masses = np.gradient(x, axis=1) * self._average(x, cumulative=False)
            cdf = np.cumsum(masses, 1) - masses / 2 - np.gradient(masses, axis=1) / 12
            whole = 1 + (6 / (cells - 1)) ** 2 / 6  # differences overstate the slope of sinh
            if np.abs(cdf[:, -1] / whole - 1).max() < 1e-3:
                return _Curves(x, cdf / cdf[:, -1:])
        x = self._grid(cells, 4.5)
        return _Curves(x, self._average(x, cumulative=True))


class _Curves:
    """Tabulated distribution functions, a row each, interpolated in their straighter logits."""

    def __init__(self, x: Array, cdf: Array) -> None:
        cdf = np.maximum.accumulate(np.nan_to_num(cdf), 1)
        self.x, self.rows = x, np.arange(len(x))
        self.logits = np.log(cdf.clip(1e-12) / (1 - cdf).clip(1e-12))
        self.slopes = np.gradient(x, axis=1) / np.gradient(self.logits, axis=1).clip(1e-12)
        self.keys = (self.logits + 100 * self.rows[:, None]).ravel()  # one search serves all rows

    def _read(self, table: Array, p: Array) -> Array:
        logit, rows, cells = np.log(p / (1 - p)), self.rows, self.x.shape[1]
        after = (np.searchsorted(self.keys, logit + 100 * rows) - rows * cells).clip(1, cells - 1)
        low, high = self.logits[rows, after - 1], self.logits[rows, after]
        share = np.nan_to_num((logit - low) / (high - low)).clip(0, 1)
        return table[rows, after - 1] + share * (table[rows, after] - table[rows, after - 1])

    def _log_density(self, p: Array) -> Array:
        return np.log(p * (1 - p) / self._read(self.slopes, p))

    def median_and_interval(self, level: float) -> Array:
        """Three rows: the medians, and the two ends of the shortest intervals."""
        least = np.full(len(self.x), 1e-6)
        most = 1 - level - least
        balanced = find_roots(
            lambda p: self._log_density(p) - self._log_density(p + level), least, most, 1e-5
        )
        starts = np.array([balanced, least, most])
        widths = self._read(self.x, starts + level) - self._read(self.x, starts)
        widths[0] *= 0.999  # an interval at the edge must be clearly shorter
        start = starts[widths.argmin(0), self.rows]
        return self._read(self.x, np.array([np.full(len(start), 0.5), start, start + level]))
