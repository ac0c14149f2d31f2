"""The forms that a one-dimensional answer takes when it has no named family."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cache, cached_property

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.support import Support, between, finite
from bayeslang.graph import Array, Node, Shape
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.quadrature import Integration, integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.roots import find_roots, first_whole

Function = Callable[[Array], Array]
_AT_LIMIT = 25.0  # from a peak, in the logarithm of the distance to a limit: as good as on it


def applied(function: Function, x: Node) -> Node:
    return g.opaque(lambda at: function(at.astype(float).ravel()).reshape(at.shape), x.shape, x)


class Computed(Distribution):
    """A distribution given by functions of flat arrays."""

    def log_pdf(self, x: Array) -> Array:
        raise NotImplementedError

    def tail(self, x: Array, upper: bool) -> Array:
        raise NotImplementedError

    def inverse(self, q: Array) -> Array:
        raise NotImplementedError

    def log_density(self, x: Node) -> Node:
        return g.guard(self.support.contains(x), applied(self.log_pdf, x))

    def cdf(self, x: Node) -> Node:
        return applied(lambda at: self.tail(at, upper=False), x)

    def sf(self, x: Node) -> Node:
        return applied(lambda at: self.tail(at, upper=True), x)

    def log_cdf(self, x: Node) -> Node:
        return g.log(self.cdf(x))

    def log_sf(self, x: Node) -> Node:
        return g.log(self.sf(x))

    def quantile(self, q: Node) -> Node:
        low, high = self.support[:2]
        return g.where(q <= 0, low, g.where(q >= 1, high, applied(self.inverse, q)))

    def upper_quantile(self, q: Node) -> Node:
        return self.quantile(1 - q)

    def landmarks(self) -> list[Node]:
        return [g.constant(x) for x in self.inverse(np.array([0.2, 0.8]))]

    def _invert_between(self, marks: Array, levels: Array, q: Array) -> Array:
        """Quantiles, by a search between sorted marks at which the cdf has these levels."""
        above = np.searchsorted(levels, q).clip(1, len(marks) - 1)
        low, high = marks[above - 1], marks[above]
        close = 1e-11 * np.min([high - low, np.abs(low), np.abs(high)], axis=0)
        last, below = np.full(low.shape, np.nan), np.empty(low.shape)

        def miss(x: Array) -> Array:
            is_new = x != last
            last[is_new], below[is_new] = x[is_new], self.tail(x[is_new], False)
            return below - q

        return find_roots(miss, low, high, close)


class Density(Computed):
    """A density that was integrated numerically, as a function of the unconstrained coordinate.

    With `costly`, the bulk is read from the integration's interpolant instead of the function.
    `in_tails` is a slower function that keeps its digits there, if `log_weight` does not.
    """

    def __init__(
        self,
        log_weight: Function,
        support: Support,
        found: Integration,
        costly: bool = False,
        in_tails: Function | None = None,
    ) -> None:
        self.support, self._log_weight, self._costly = support, log_weight, costly
        self._in_tails = in_tails or log_weight
        self._table, self._log_total = Cumulative(found), float(found.integrals.log[0])
        self._centres = g.distinct(found.rays.centre)
        marks = np.append(self._centres, 0)
        marks = np.concatenate([self._table.nodes(), marks - _AT_LIMIT, marks + _AT_LIMIT])
        self._reach = marks.min(), marks.max()
        self._to_value = function_of(lambda u: support.constrain(u)[0])
        self._log_jacobian = function_of(lambda u: support.constrain(u)[1])
        self._to_free = function_of(support.unconstrain)

    def uninterpolated(self, in_bulk: bool) -> Density:
        direct = copy(self)
        direct._log_weight, direct._costly = self._in_tails, self._costly and not in_bulk
        return direct

    def log_pdf(self, x: Array) -> Array:
        u = self._to_free(x)
        if self.support.axis.logarithmic:  # for a limit, take a point very near it
            u = np.where(np.isinf(u), np.clip(u, *self._reach), u)
        direct = np.isfinite(u)
        log = np.log(self._table.height(u)) if self._costly else np.full(len(x), np.nan)
        if self._costly:
            mass = self._table.below(u)
            direct &= (mass < 1e-4) | (mass > 1 - 1e-4)
        if direct.any():
            log[direct] = self._log_weight(u[direct]) - self._log_total
        return np.where(np.isinf(u), -np.inf, log - self._log_jacobian(u))

    def tail(self, x: Array, upper: bool) -> Array:
        below = self._table.below(self._to_free(x))
        low, high = self.support.bounds
        below = np.where(x <= low, 0, np.where(x >= high, 1, below))
        mass = 1 - below if upper else below
        far = (mass < 1e-5) & (x > low) & (x < high)
        if 0 < far.sum() <= 4:  # the table has no relative accuracy there
            mass[far] = np.exp(g.value_of(numeric.log_tail(self, g.constant(x[far]), upper)))
        return mass

    def inverse(self, q: Array) -> Array:
        return self._to_value(self._table.inverse(q))

    def landmarks(self) -> list[Node]:
        return [g.constant(x) for x in self._to_value(self._centres)]


class RaoBlackwellMixture(Computed):
    """A weighted average of many members of one family: `members` is a batch of them."""

    def __init__(self, members: Distribution, weights: Array) -> None:
        used = np.flatnonzero(np.abs(weights) > 1e-18 * weights.max())
        self.members = members.select(used, weights.shape)
        self.weights = weights[used] / weights[used].sum()
        inner = self.members.support
        self.support = (
            finite(inner.values) if inner.values else between(*inner.bounds, inner.discrete)
        )
        self.levels = members.levels

    def _average(self, values: Node) -> Node:
        return g.total(g.times(self.weights, g.broadcast(values, self.weights.shape)))

    @cached_property
    def _pdf(self) -> Function:
        return function_of(lambda x: self._average(g.exp(self.members.log_density(x))))

    @cached_property
    def _tails(self) -> list[Function]:
        return [
            function_of(lambda x: self._average(self.members.cdf(x))),
            function_of(lambda x: self._average(self.members.sf(x))),
        ]

    def log_pdf(self, x: Array) -> Array:
        return np.log(self._pdf(x))

    def tail(self, x: Array, upper: bool) -> Array:
        return self._tails[upper](x)

    def tabulated(self, quartiles: Array) -> Computed:
        """The same distribution, far cheaper to search when the members are many."""
        support = self.support
        log_weight = function_of(
            lambda u: self.log_density(support.constrain(u)[0]) + support.constrain(u)[1]
        )
        low, high = function_of(support.unconstrain)(quartiles)
        guesses = np.array([[(low + high) / 2]]), np.array([[high - low]])
        found = integrate(lambda u, _: weighted(log_weight(u)), *guesses, support.axis, 1e-8)
        is_whole = abs(found.integrals.log[0]) < 1e-6
        return Density(log_weight, support, found, costly=True) if is_whole else self

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        """Points that bracket any quantile, with the distribution function at each."""
        levels = np.array([1e-13, 1e-6, 0.02, 0.5, 0.98, 1 - 1e-6, 1 - 1e-13])[:, None]
        marks = np.sort(g.value_of(self.members.quantile(g.constant(levels))).ravel())
        marks = g.distinct(marks[np.linspace(0, len(marks) - 1, 60).astype(int)])
        return marks, np.maximum.accumulate(self.tail(marks, False))

    def inverse(self, q: Array) -> Array:
        if self.support.discrete:
            low, high = (np.full(len(q), end) for end in self.support.bounds)
            return first_whole(lambda k: self.tail(k, False) >= q * (1 - 1e-12), low, high)
        marks, levels = self._ladder
        return self._invert_between(marks, levels, q)

    def mean(self) -> Node:
        return self._average(self.members.mean())

    def variance(self) -> Node:
        mean = self.mean()
        spread = self._average(self.members.variance() + (self.members.mean() - mean) ** 2)
        return g.where(g.absolute(mean) < np.inf, spread, mean**2)

    def draw(self, noise: Noise, shape: Shape) -> Node:
        running = np.cumsum(self.weights.clip(0))
        chosen = applied(lambda u: np.searchsorted(running, u * running[-1]), noise.uniform(shape))
        return self.members.select(chosen, self.weights.shape).draw(noise, shape)


class Empirical(Computed):
    """Weighted draws of a continuous quantity. Its density is a kernel estimate."""

    def __init__(self, draws: Array, weights: Array, bounds: g.Bounds, ess: float = np.inf) -> None:
        self.ess = ess
        order = np.argsort(draws)
        order = order[weights[order] > 0]
        self.draws, self.weights = draws[order], weights[order] / weights[order].sum()
        self.running = np.cumsum(self.weights)
        self.support = between(*bounds)

    @cached_property
    def _atoms(self) -> Array:
        """Values that were drawn too often for a chain that merely stood still."""
        values, first, counts = np.unique(self.draws, return_index=True, return_counts=True)
        heavy = (np.add.reduceat(self.weights, first) > 0.02) & (counts > 0.01 * len(self.draws))
        return values[heavy]

    def atoms(self) -> list[Node]:
        return [g.constant(x) for x in self._atoms]

    def log_mass(self, x: Node) -> Node:
        return g.log(self.cdf(x) - self.cdf(applied(lambda at: np.nextafter(at, -np.inf), x)))

    def tail(self, x: Array, upper: bool) -> Array:
        below = np.append(0, self.running)[np.searchsorted(self.draws, x, side="right")]
        return (1 - below).clip(0) if upper else below

    def inverse(self, q: Array) -> Array:
        return np.interp(q, self.running - self.weights / 2, self.draws)

    @cached_property
    def _smooth(self) -> tuple[Array, Array]:
        """A Gaussian kernel estimate on a grid, reflected at the limits of the support."""
        quantiles = self.inverse(np.linspace(0.025, 0.975, 39))
        # The narrowest stretch that holds a quarter of the mass is not fooled by several peaks.
        spread = np.min(quantiles[10:] - quantiles[:-10]) / 0.6 or np.ptp(self.draws) or 1.0
        width = 1.2 * spread * (self.weights**2).sum() ** 0.2
        low, high = self.inverse(np.array([1e-4, 1 - 1e-4])) + np.array([-4, 4]) * width
        low = max(low, self.support.bounds[0], quantiles[0] - 2000 * width)
        high = min(high, self.support.bounds[1], quantiles[-1] + 2000 * width)
        if not (np.isfinite(width) and 100 * np.spacing(abs(high)) < high - low < np.inf):
            raise numeric.no_density()
        cells = int(np.clip(6 * (high - low) / width, 64, 30_000))
        mass, edges = np.histogram(self.draws, cells, (low, high), weights=self.weights)
        step = edges[1] - edges[0]
        reach = min(int(5 * width / step) + 1, cells)
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / width) ** 2)
        smooth = np.convolve(np.pad(mass, reach, "symmetric"), kernel / kernel.sum(), "valid")
        return edges[:-1] + step / 2, smooth / step

    def log_pdf(self, x: Array) -> Array:
        if len(self._atoms):
            log_mass = g.value_of(self.log_mass(g.constant(x)))
            return np.where(np.isin(x, self._atoms), log_mass, self._log_pdf_between_atoms(x))
        grid, density = self._smooth
        half = grid[1] - grid[0]
        return np.log(np.interp(x, grid, density) * (x > grid[0] - half) * (x < grid[-1] + half))

    @cached_property
    def _log_pdf_between_atoms(self) -> Function:
        """From the other draws alone, so that the atoms do not blur it."""
        is_free = ~np.isin(self.draws, self._atoms)
        if not is_free.any():
            return lambda x: np.full(x.shape, -np.inf)
        rest = Empirical(self.draws[is_free], self.weights[is_free], self.support.bounds)
        log_share = np.log(self.weights[is_free].sum())
        return lambda x: rest.log_pdf(x) + log_share

    def entropy(self) -> Node:
        """From the gaps between quantiles, which follow edges and tails that a kernel blurs."""
        if self.atoms():
            return g.constant(np.nan)
        count = 1 / (self.weights**2).sum()
        half = np.sin(np.linspace(0, np.pi / 4, 4 + int(np.sqrt(count) / 4))) ** 2
        half = np.append(half, half[1] / 3.0 ** np.arange(1, np.log(half[1] * count) / np.log(3)))
        levels = g.distinct(np.round(np.append(half, 1 - half), 12))
        edges, first = np.unique(self.inverse(levels), return_index=True)
        masses = np.diff(np.append(levels[first[:-1]], 1))
        # The logarithm of a gap that holds m draws is too low by about 1 / 2m.
        return g.constant(masses @ np.log(np.diff(edges) / masses) + len(masses) / (2 * count))

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return g.constant(function_of(function)(self.draws) @ self.weights)


def with_variants(dist: Distribution, others: Callable[[], Iterable[Distribution]]) -> Distribution:
    """Attach the copies whose differences measure this result's error."""
    dist.make_variants = cache(lambda: list(others()))
    return dist
