"""Highest-density regions of a quantity that is known only by draws.

A kernel estimate says where the region breaks and how much of each peak it holds. The ends come
from the draws themselves, since smoothing blurs a steep side.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.results import Empirical
from bayeslang.graph import Array

_MOST_DRAWS = 20_000
_REAL_DIP, _LIKELY_DIP = 5.0, 2.0  # depths, in standard errors of the kernel estimate
_LEAST_PIECE = 0.005  # of the region: a smaller interval is not reported
_EDGE = 2e-3  # the share of draws at either side that say little about a quantile


def shortest_of_draws(ordered: Array, level: float) -> Array:
    """For rows of sorted, equally weighted draws. Widths are smoothed before the least is taken."""
    count = ordered.shape[-1]
    span = min(round(level * count), count - 1)
    widths = ordered[:, span:] - ordered[:, : count - span]
    places = np.arange(widths.shape[1])
    reach = np.minimum(len(places) // 6, np.minimum(places, places[::-1]))
    running = np.cumsum(np.pad(widths, ((0, 0), (1, 0))), axis=1)
    smoothed = (running[:, places + reach + 1] - running[:, places - reach]) / (2 * reach + 1)
    return np.take_along_axis(ordered, smoothed.argmin(1)[:, None] + [0, span], 1)


class _Peak(NamedTuple):
    """The sorted draws between two gaps, and which of them the kernel estimate ranks inside."""

    draws: Array
    is_inside: Array

    def interval(self, bounds: g.Bounds) -> Array:
        """An end that all but touches a limit of the support is put on it."""
        level = self.is_inside.mean()
        ends = shortest_of_draws(self.draws[None], level)[0]
        is_near = np.abs(self.draws[[0, -1]] - bounds) < 0.02 * (ends[1] - ends[0])
        is_last = np.abs(self.share_below(ends) - [0, 1]) < 0.04 * (1 - level) + 2 / len(self.draws)
        return np.where(is_near & is_last, bounds, ends)

    def share_below(self, x: Array) -> Array:
        return np.searchsorted(self.draws, x) / len(self.draws)

    def quantiles(self, shares: Array) -> Array:
        return self.draws[(shares.clip(_EDGE, 1 - _EDGE) * len(self.draws)).astype(int)]


class _Profile:
    """Equally weighted draws in order, without the atoms, and the height of the density at each.

    A height is the root of the kernel estimate, so that its noise is the same everywhere.
    """

    def __init__(self, dist: Empirical, atoms: Array, level: float, count: int) -> None:
        draws = dist.inverse((np.arange(count) + 0.5) / count)
        self.draws = draws[~np.isin(draws, atoms)]
        if len(atoms):
            dist = Empirical(self.draws, np.ones(len(self.draws)), dist.support.bounds)
        self._log_pdf = dist.log_pdf
        self.heights = self.height(self.draws)
        self.threshold = np.quantile(self.heights, min((1 - level) * count / len(self.draws), 1))

    def height(self, x: Array) -> Array:
        return np.exp(self._log_pdf(x) / 2)

    @cached_property
    def _outline(self) -> tuple[Array, Array]:
        """Points and their heights. Some lie between the draws, since a gap may hold none."""
        x = np.union1d(self.draws, (self.draws[1:] + self.draws[:-1]) / 2)
        return x, self.height(x)

    def summits(self, least_depth: float) -> Array:
        """The tops of the parts of the region that gaps at least this deep keep apart."""
        x, heights = self._outline
        edges = np.flatnonzero(np.diff(heights >= self.threshold, prepend=False, append=False))
        tops = [start + heights[start:stop].argmax() for start, stop in edges.reshape(-1, 2)]
        while len(tops) > 1:
            dips = np.minimum.reduceat(heights, tops)[:-1]
            depths = np.minimum(heights[tops[1:]], heights[tops[:-1]]) - dips
            i = int(depths.argmin())
            if depths[i] > least_depth:
                break
            del tops[i if heights[tops[i]] < heights[tops[i + 1]] else i + 1]
        return x[tops]

    def peaks(self, summits: Array) -> list[_Peak]:
        """The draws, parted at the lowest point between each two summits."""
        gaps = [self._lowest(*pair) for pair in pairwise(summits)]
        places = np.searchsorted(self.draws, gaps)
        is_inside = self.heights >= self.threshold
        return list(map(_Peak, np.split(self.draws, places), np.split(is_inside, places)))

    def _lowest(self, low: float, high: float) -> float:
        x, heights = self._outline
        return x[np.where((low <= x) & (x <= high), heights, np.inf).argmin()]


class SampledRegion:
    """The intervals that hold the level together with all the atoms."""

    def __init__(self, dist: Empirical, atoms: Array, level: float) -> None:
        count = min(len(dist.draws), _MOST_DRAWS)
        self._bounds = dist.support.bounds
        self._whole, *self._halves = (
            _Profile(each, atoms, level, count)
            for each in [dist, *dist.variants()]
            if isinstance(each, Empirical)
        )
        self._summits = self._whole.summits(_REAL_DIP * self._noise)
        peaks = self._whole.peaks(self._summits)
        held = np.array([peak.is_inside.sum() for peak in peaks])
        self._peaks = {i: peaks[i] for i in np.flatnonzero(held >= _LEAST_PIECE * held.sum())}
        self.intervals = np.array([peak.interval(self._bounds) for peak in self._peaks.values()])

    @cached_property
    def _noise(self) -> float:
        """The standard error of a height."""
        whole = self._whole
        probes = slice(None, None, 1 + len(whole.draws) // 200)
        changes = [
            half.height(whole.draws[probes]) - whole.heights[probes] for half in self._halves
        ]
        return np.sqrt(np.mean(np.square(changes))) if changes else 0.03 * whole.heights.mean()

    @cached_property
    def _doubt(self) -> float:
        """The share of the draws that lie in a dip inside an interval, which may be a gap."""
        whole, margin, count = self._whole, _LIKELY_DIP * self._noise, 0
        for low, high in self.intervals:
            heights = whole.heights[(low <= whole.draws) & (whole.draws <= high)]
            left, right = (np.maximum.accumulate(side) for side in (heights, heights[::-1]))
            is_dip = heights < np.minimum(left, right[::-1]) - margin
            count += (is_dip & (heights < whole.threshold + margin)).sum()
        return count / len(whole.draws)

    def error(self) -> Array:
        halves = [half.peaks(self._summits) for half in self._halves]
        return np.array(
            [
                self._error_of(peak, ends, [half[i] for half in halves if len(half[i].draws)])
                for (i, peak), ends in zip(self._peaks.items(), self.intervals, strict=True)
            ]
        )

    def _error_of(self, peak: _Peak, ends: Array, halves: list[_Peak]) -> Array:
        """Halves tend to agree on where an interval lies even when the whole is off, so their
        scatter is joined by that of the quantile at each end, and by what other readings give."""
        shares = peak.share_below(ends)
        quantiles = peak.quantiles(shares)
        scatter = [
            (half.interval(self._bounds) - ends) ** 2 + (half.quantiles(shares) - quantiles) ** 2
            for half in halves
        ]
        spare = self._doubt * len(self._whole.draws) / len(peak.draws) / 2
        readings = [
            quantiles,  # off the limit of the support
            peak.draws[peak.is_inside][[0, -1]],  # by the kernel estimate alone
            peak.quantiles(shares + [-spare, spare]),  # if each dip is a gap
        ]
        distance = np.abs(readings - ends).max(0)
        return np.hypot(1.25 * np.sqrt(np.mean(scatter or [0], axis=0)), distance / 2)
