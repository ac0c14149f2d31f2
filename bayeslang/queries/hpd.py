"""Highest-density regions of one quantity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of, outline, terms_of
from bayeslang.distributions.results import Empirical
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant
from bayeslang.numerics.roots import find_roots
from bayeslang.numerics.series import Series, every_term
from bayeslang.queries.belief import Belief
from bayeslang.queries.sampled_hpd import SampledRegion

_MAX_VALUES = 1_000_000
_FEWEST_DRAWS = 50  # beside the atoms, for a density to be estimated


class Hpd(NamedTuple):
    level: float
    intervals: Constant | None
    values: Constant | None
    probability: Constant
    levels: tuple[str, ...] | None = None


def hpd(dist: Distribution, level: float) -> Hpd:
    belief = dist if isinstance(dist, Belief) else None
    law, method = (belief.law, belief.method) if belief else (dist, None)
    assert law
    measure = belief.measure if belief else lambda read: g.constant(read(law))
    if law.support.discrete:
        values = likeliest_values(law, level)
        held = measure(lambda each: _masses(each, values).sum())
        return Hpd(level, None, Constant(values, None, method), held, dist.levels)
    if belief and isinstance(law, Empirical):
        ends = Constant(*_of_draws(law, level), method)
    else:
        ends = measure(lambda each: densest_intervals(each, level))
    chance = _probability(law, ends.value) if law.atoms() else level
    return Hpd(level, ends, None, Constant(chance, None, method))


def _masses(dist: Distribution, values: Array) -> Array:
    return np.exp(g.value_of(dist.log_mass(g.constant(values)))) if len(values) else values


def _probability(dist: Distribution, intervals: Array) -> float:
    below = g.value_of(dist.cdf(g.constant(intervals)))
    return np.diff(below).sum() + _masses(dist, intervals[:, 0]).sum()


def likeliest_values(dist: Distribution, level: float) -> Array:
    """The fewest values that hold the level; those tied with the last are included."""
    terms = terms_of(dist)
    chosen = _likeliest(terms, level)
    if (terms.widths[chosen] > 1).any() and terms.widths[chosen].sum() <= _MAX_VALUES:
        # Some terms stand for their neighbours too; go through those one by one.
        margin = 2 * terms.widths[chosen].max()
        ends = terms.points[chosen].min() - margin, terms.points[chosen].max() + margin
        low, high = np.clip(ends, *dist.support.bounds)
        if high - low <= 2 * _MAX_VALUES:
            terms = every_term(function_of(dist.log_density), np.arange(low, high + 1))
            chosen = _likeliest(terms, level)
    is_listed = np.exp(terms.log).sum() > level - 1e-6 and (terms.widths[chosen] == 1).all()
    if not is_listed or chosen.sum() > _MAX_VALUES:
        message = "This region holds too many whole numbers, or too large ones, to list."
        raise Problem("limit", message, "Use interval instead.")
    return np.sort(terms.points[chosen])


def likeliest_range(dist: Distribution, level: float) -> Array:
    """The least and the greatest of those values; to four digits, if they are too many to list."""
    terms = terms_of(dist)
    values = terms.points[_likeliest(terms, level)]
    return np.array([values.min(), values.max()])


def _likeliest(terms: Series, level: float) -> Array:
    mass = np.exp(terms.log)
    each = mass / terms.widths
    return each >= level_at(each, mass, level - 1e-12) * (1 - 1e-10)


def level_at(heights: Array, masses: Array, total: float) -> float:
    """The height at and above which the masses first add up to the total."""
    order = np.argsort(-heights)
    return heights[order[np.searchsorted(np.cumsum(masses[order])[:-1], total)]]


def shortest(dist: Distribution, level: float) -> Array:
    """The ends of the interval, on a new last axis, for each member of a batch with one peak."""
    share = g.Variable("below", dist.shape)
    ends = [dist.quantile(share), dist.upper_quantile(g.maximum(1 - level - share, 0))]
    program = g.Program([share], [*ends, *map(dist.log_density, ends)])

    def imbalance(below: Array) -> Array:
        left, right = program(np.asarray(below)[..., None])[2:]
        return np.nan_to_num(left - right, posinf=1e3, neginf=-1e3)[..., 0]

    least = np.full(dist.shape, 1e-13 * (1 - level))
    most = 1 - level - least
    at_low, at_high = imbalance(least) >= 0, imbalance(most) <= 0
    open_low, open_high = (np.isinf(g.value_of(end)) for end in dist.support[:2])
    # Only rounding can put the interval against an infinite end.
    is_flat = (at_low & at_high) | (at_low & open_low) | (at_high & open_high)
    below = np.select(
        [is_flat, at_low, at_high],
        [(1 - level) / 2, 0, 1 - level],
        find_roots(imbalance, least, most, 1e-13),
    )
    return np.concatenate(program(below[..., None])[:2], axis=-1)


def densest_intervals(dist: Distribution, level: float) -> Array:
    """A row for each, in order. An atom outranks any density, and may be a row by itself."""
    if isinstance(dist, Empirical):
        return _of_draws(dist, level)[0]
    if dist.is_unimodal and not dist.atoms():
        return shortest(dist, level)[None]
    atoms, masses = _atoms(dist)
    if masses.sum() >= level:
        return _heaviest(atoms, masses, level)
    intervals = _LevelSets(dist, atoms, masses).holding(level)
    return np.unique(np.vstack([intervals, _apart(atoms, intervals)]), True, axis=0)[0]


def _of_draws(dist: Empirical, level: float) -> tuple[Array, Array]:
    """The intervals, and the error of each end."""
    atoms, masses = _atoms(dist)
    if len(atoms) and masses.sum() >= min(level, 1 - _FEWEST_DRAWS / len(dist.draws)):
        points = _heaviest(atoms, masses, level)
        return points, np.zeros(points.shape)
    if (1 - level) * len(dist.draws) < 1:
        raise Problem(
            "unreliable",
            f"This region would hold all {len(dist.draws):,} draws, so its ends are unknown.",
            "Ask for a lower level, or for more draws, as with use auto(ess = 10000).",
        )
    region = SampledRegion(dist, atoms, level)
    points = _apart(atoms, region.intervals)
    intervals, order = np.unique(np.vstack([region.intervals, points]), True, axis=0)
    return intervals, np.vstack([region.error(), np.zeros(points.shape)])[order]


def _atoms(dist: Distribution) -> tuple[Array, Array]:
    atoms = g.distinct([g.value_of(atom) for atom in dist.atoms()])
    return atoms, _masses(dist, atoms)


def _heaviest(atoms: Array, masses: Array, level: float) -> Array:
    """The fewest atoms that hold the level, each as an interval."""
    return atoms[masses >= level_at(masses, masses, level), None] * [1, 1]


def _apart(atoms: Array, intervals: Array) -> Array:
    """The atoms that lie in none of the intervals, each as an interval."""
    is_inside = (intervals[:, 0] <= atoms[:, None]) & (atoms[:, None] <= intervals[:, 1])
    return atoms[~is_inside.any(1), None] * [1, 1]


class _LevelSets:
    """Where a log density, monotone between the points of its outline, is above a threshold."""

    def __init__(self, dist: Distribution, atoms: Array, masses: Array) -> None:
        self.dist, self.atoms, self.masses = dist, atoms, masses
        x, log = outline(dist)
        is_smooth = ~np.isin(x, atoms)
        self.x, self.log = x[is_smooth], log[is_smooth]
        self.log_density, self.cdf = function_of(dist.log_density), function_of(dist.cdf)

    def holding(self, level: float) -> Array:
        def excess(threshold: Array) -> float:
            return self._probability(self._above(float(threshold))) - level

        bottom, top = self._bracket(level)
        if len(self.atoms) or excess(bottom) < 0 or excess(top) > 0:
            finite = self.log[np.isfinite(self.log)]
            bottom, top = finite.min() - 1, finite.max() + 1e-9
        threshold = float(find_roots(excess, bottom, top, 1e-9))
        intervals = self._above(threshold)
        if abs(self._probability(intervals) - level) > 1e-5:  # a plateau: take the middle of it
            intervals = self._trimmed(self._above(threshold - 1e-6), level)
        if not len(self.atoms) and not abs(self._probability(intervals) - level) < 1e-3:
            message = "The density is too irregular for its highest region to be found."
            raise Problem("unreliable", message, "Use interval instead.")
        return intervals

    def _bracket(self, level: float) -> Array:
        """Close limits for the threshold, from the mass between the outline's points."""
        cells, finite = np.diff(self.cdf(self.x)), self.log[np.isfinite(self.log)]
        sides = np.sort([self.log[1:], self.log[:-1]], axis=0)
        limits = [level_at(side, cells, level) for side in sides]
        return np.clip(limits, finite.min(), finite.max()) + [-1e-3, 1e-3]

    def _above(self, threshold: float) -> Array:
        def rise(x: Array) -> Array:
            return np.nan_to_num(self.log_density(x) - threshold, nan=-1e3, posinf=1e3, neginf=-1e3)

        x, bounds = self.x, self.dist.support.bounds
        changes = np.flatnonzero(np.diff(self.log > threshold, prepend=False, append=False))
        after = changes.clip(1, len(x) - 1)
        crossings = find_roots(rise, x[after - 1], x[after], 1e-10 * (x[after] - x[after - 1]))
        limits = np.where(np.isfinite(bounds), bounds, x[[0, -1]])
        return np.select([changes == 0, changes == len(x)], list(limits), crossings).reshape(-1, 2)

    def _probability(self, intervals: Array) -> float:
        """Of the intervals and all the atoms."""
        if not len(intervals):
            return self.masses.sum()
        atoms = self.atoms[:, None]
        is_counted = ((intervals[:, 0] < atoms) & (atoms <= intervals[:, 1])).any(1)
        return np.diff(self.cdf(intervals)).sum() + self.masses[~is_counted].sum()

    def _trimmed(self, intervals: Array, level: float) -> Array:
        spare = (self._probability(intervals) - level) / intervals.size
        return g.value_of(self.dist.quantile(g.constant(self.cdf(intervals) + [spare, -spare])))
