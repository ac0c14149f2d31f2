"""The forms that a one-dimensional answer takes when it has no named family."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.member import Member
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.support import REAL, Support, between, finite
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.quadrature import Integration, integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.roots import find_roots, first_whole

Function = Callable[[Array], Array]
_MAX_PIECES = 12  # a function that turns more often is sampled: each piece is a search of its own
_FAR_OUT = np.geomspace(0.01, 1e8, 40)


def _node(function: Function, x: Node) -> Node:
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
        return g.guard(self.support.contains(x), _node(self.log_pdf, x))

    def cdf(self, x: Node) -> Node:
        return _node(lambda at: self.tail(at, upper=False), x)

    def sf(self, x: Node) -> Node:
        return _node(lambda at: self.tail(at, upper=True), x)

    def log_cdf(self, x: Node) -> Node:
        return g.log(self.cdf(x))

    def log_sf(self, x: Node) -> Node:
        return g.log(self.sf(x))

    def quantile(self, q: Node) -> Node:
        low, high = self.support[:2]
        return g.where(q <= 0, low, g.where(q >= 1, high, _node(self.inverse, q)))

    def upper_quantile(self, q: Node) -> Node:
        return self.quantile(1 - q)

    def landmarks(self) -> list[Node]:
        return [g.constant(x) for x in self.inverse(np.array([0.2, 0.8]))]

    def _invert_between(self, marks: Array, levels: Array, q: Array) -> Array:
        """Quantiles, by a search between sorted marks at which the cdf has these levels."""
        above = np.searchsorted(levels, q).clip(1, len(marks) - 1)
        low, high = marks[above - 1], marks[above]
        close = 1e-11 * np.min([high - low, np.abs(low), np.abs(high)], axis=0)
        return find_roots(lambda x: self.tail(x, False) - q, low, high, close)


class Density(Computed):
    """A density that was integrated numerically, as a function of the unconstrained coordinate.

    With `costly`, the bulk is read from the integration's interpolant instead of the function.
    """

    def __init__(
        self, log_weight: Function, support: Support, found: Integration, costly: bool = False
    ) -> None:
        self.support, self._log_weight, self._costly = support, log_weight, costly
        self._table, self._log_total = Cumulative(found), float(found.integrals.log[0])
        self._reach = self._table.nodes()[[0, -1]]
        self._centres = g.distinct(found.rays.centre)
        self._to_value = function_of(lambda u: support.constrain(u)[0])
        self._stretch = function_of(lambda u: support.constrain(u)[1])
        self._to_free = function_of(support.unconstrain)

    def uninterpolated(self) -> Density:
        """For a few points: an interpolant loses digits at a corner."""
        direct = copy(self)
        direct._costly = False
        return direct

    def log_pdf(self, x: Array) -> Array:
        u = self._to_free(x)
        if self.support.axis.logarithmic:  # at a limit, take the last point that was integrated
            u = np.where(np.isinf(u), np.clip(u, *self._reach), u)
        direct = np.isfinite(u)
        log = np.log(self._table.height(u)) if self._costly else np.full(len(x), np.nan)
        if self._costly:
            mass = self._table.below(u)
            direct &= (mass < 1e-4) | (mass > 1 - 1e-4)
        if direct.any():
            log[direct] = self._log_weight(u[direct]) - self._log_total
        return np.where(np.isinf(u), -np.inf, log - self._stretch(u))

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


class Blend(Computed):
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
        chosen = _node(lambda u: np.searchsorted(running, u * running[-1]), noise.uniform(shape))
        return self.members.select(chosen, self.weights.shape).draw(noise, shape)


class _Piece(NamedTuple):
    """A stretch of x on which f is monotone, with f at some points inside it."""

    low: float
    high: float
    points: Array
    values: Array

    @property
    def rises(self) -> bool:
        return bool(self.values[-1] >= self.values[0])

    def prolonged(self, f: Function) -> _Piece:
        """With points far out on an open side, for as long as f keeps its direction there."""
        points, values = self.points, self.values
        for end, side, limit in ((0, -1, self.low), (-1, 1, self.high)):
            far = points[end] + side * np.ptp(self.points) * _FAR_OUT
            beyond = f(far)
            steps = np.diff(beyond, prepend=values[end]) * (side if self.rises else -side)
            kept = np.logical_and.accumulate((steps > 0) & np.isfinite(beyond) & np.isinf(limit))
            points, order = np.unique(np.append(points, far[kept]), return_index=True)
            values = np.append(values, beyond[kept])[order]
        return self._replace(points=points, values=values)


def _unpiled(base: Distribution, x: Variable, value: Node) -> tuple[Distribution, Variable, Node]:
    """The same in the unconstrained coordinate, if mass lies too near an end for a float to
    tell it from that end, and the function grows without limit there."""
    support = base.support
    if not isinstance(base, Member) or not (support.has_low or support.has_high):
        return base, x, value
    ends = np.array(support.bounds)
    inside = ends.clip(-1e300, 1e300)
    inside += [1, -1] * (1e-11 * np.abs(inside) + 1e-300)
    is_steep = np.isinf(g.evaluate([value], {x: ends})[0])
    tails = zip((base.cdf, base.sf), inside, is_steep, strict=True)
    if not any(steep and g.value_of(tail(g.constant(at))) > 1e-7 for tail, at, steep in tails):
        return base, x, value
    u = Variable("u")
    point, stretch = support.constrain(u)
    density = g.substitute(base.log_density(x), {x: point}) + stretch
    log_weight = function_of(lambda at: g.substitute(density, {u: at}))
    guesses = np.zeros((1, 1)), np.ones((1, 1))
    found = integrate(lambda at, _: weighted(log_weight(at)), *guesses, REAL.axis)
    if not abs(found.integrals.log[0]) < 1e-6:
        return base, x, value
    return Density(log_weight, REAL, found), u, g.substitute(value, {x: point})


class Pushforward(Computed):
    """The distribution of f(x), for a continuous x and an f that is monotone piece by piece."""

    def __init__(self, base: Distribution, x: Variable, value: Node) -> None:
        self.base, self._x, self._value = base, x, value = _unpiled(base, x, value)
        slope = g.gradient(value, [x])[0]
        self._f, self._slope = (function_of(self._at(node)) for node in (value, slope))
        self._base_pdf = function_of(base.log_density)
        self._base_tails = [function_of(base.cdf), function_of(base.sf)]
        levels = 1 / (1 + np.exp(-np.sinh(np.linspace(-4.25, 4.25, 401))))
        grid = np.append(g.value_of(base.quantile(g.constant(levels))), base.support.bounds)
        grid = g.distinct(grid[np.isfinite(grid)])
        poles = [node.args[1] for node in g.walk([value]) if node.op == "divide"]
        marks = [m for m in [slope, *poles, *g.switches([value])] if m.free and not m.shape]
        cuts = g.distinct(np.concatenate([[], *[self._zeros(mark, grid) for mark in marks]]))
        self._pieces = list(self._cut_up(grid, cuts))
        middle = grid[len(grid) // 8 : -len(grid) // 8]
        self.is_smooth = (
            0 < len(self._pieces) <= _MAX_PIECES
            and (self._slope(middle) == 0).sum() <= 1
            and np.isfinite(values := self._f(middle)).any()
            and not np.isnan(values).any()
        )
        is_bounded = np.isfinite(base.support.bounds).all()
        self.support = between(*value.bounds)
        if self._pieces and (is_bounded or len(cuts)):
            self.support = self._reached([] if is_bounded else self._f(grid[[0, -1]]))
        self._least_slope = 1e-12 * np.median(np.abs(self._slope(middle)))

    def _cut_up(self, grid: Array, cuts: Array) -> Iterator[_Piece]:
        spread = grid[len(grid) * 5 // 8] - grid[len(grid) * 3 // 8]
        for low, high in zip([-np.inf, *cuts], [*cuts, np.inf], strict=True):
            inner = np.array([low, high]) + 1e-15 * (spread + np.abs([low, high])) * [1, -1]
            points = g.distinct(np.append(grid[(grid > low) & (grid < high)], inner))
            points = points[np.isfinite(points) & ~np.isnan(self._f(points))]
            if len(points) > 1 and not inner[0] >= inner[1]:  # one cut may be found twice
                # A piece stops just short of a cut, where f may touch a bound, as abs(x) does.
                values = self._f(points)
                step = 1e-14 * (spread + np.abs(points)) * np.abs(self._slope(points))
                for bound in filter(np.isfinite, self._value.bounds):
                    values[np.isin(points, inner) & (np.abs(values - bound) <= step)] = bound
                yield _Piece(low, high, points, values)

    @cached_property
    def _whole_pieces(self) -> list[_Piece]:
        def unrounded(x: Array) -> Array:
            values = self._f(x)
            return np.where(np.isin(values, self.support.bounds), np.nan, values)

        return [piece.prolonged(unrounded) for piece in self._pieces]

    def _reached(self, far: Array) -> Support:
        """The range of f. An extreme among `far`, its values where the grid stops, is no limit."""
        values = np.concatenate([piece.values for piece in self._pieces])
        pairs = zip((values.min(), values.max()), self._value.bounds, strict=True)
        low, high = (bound if extreme in far else extreme for extreme, bound in pairs)
        return between(low, high)

    def _at(self, node: Node) -> Callable[[Node], Node]:
        return lambda x: g.substitute(node, {self._x: x})

    def _zeros(self, mark: Node, grid: Array) -> Array:
        f = function_of(self._at(mark))
        signs = np.sign(f(grid))
        known = np.flatnonzero(np.abs(signs) == 1)
        at = np.flatnonzero(np.diff(signs[known]))
        return find_roots(f, grid[known[at]], grid[known[at + 1]]) if len(at) else grid[:0]

    def _solve(self, pieces: list[_Piece], y: Array) -> tuple[Array, Array]:
        """A row for each piece: where on it f equals y, and whether it does at all."""
        brackets, inside = [], []
        for piece in pieces:
            points, values, sign = piece.points, piece.values, 1 if piece.rises else -1
            after = np.searchsorted(sign * values, sign * y).clip(1, len(points) - 1)
            brackets.append(points[[after - 1, after]])
            inside.append((y >= values.min()) & (y <= values.max()))
        return find_roots(lambda t: self._f(t) - y, *np.stack(brackets, 1)), np.array(inside)

    def _log_terms(self, y: Array) -> Array:
        """A row for each piece: what it adds to the density at y."""
        roots, inside = self._solve(self._whole_pieces, y)
        slopes = np.abs(self._slope(roots))
        is_turn = np.isin(y, self.support.bounds) & (slopes < self._least_slope)
        terms = self._base_pdf(roots) - np.log(np.where(is_turn, 0, slopes))
        return np.where(inside, terms, -np.inf)

    def log_pdf(self, x: Array) -> Array:
        return np.logaddexp.reduce(self._log_terms(x))

    def _log_overlap(self, x: Array) -> Array:
        """The density at f(x), over the part of it that comes from x itself."""
        own = self._base_pdf(x) - np.log(np.abs(self._slope(x)))
        is_other = np.array([(x < piece.low) | (x > piece.high) for piece in self._pieces])
        ratios = self._log_terms(self._f(x)) - own
        ratios = np.where(is_other & np.isfinite(ratios), ratios, -np.inf)
        return np.logaddexp(0, np.logaddexp.reduce(ratios))

    def entropy(self) -> Node:
        """By a change of variables, since f(x) may round to where its density is infinite."""
        slope = self._at(g.gradient(self._value, [self._x])[0])

        def log_stretch(x: Node) -> Node:
            log = g.log(g.maximum(g.absolute(slope(x)), 1e-300))
            return log - _node(self._log_overlap, x) if len(self._pieces) > 1 else log

        underflows = self.base.expect(lambda x: g.number(g.absolute(slope(x)) < 1e-300)) > 1e-10
        return g.where(underflows, np.nan, self.base.entropy() + self.base.expect(log_stretch))

    def tail(self, x: Array, upper: bool) -> Array:
        mass = np.zeros(len(x))
        for piece, root, inside in zip(self._pieces, *self._solve(self._pieces, x), strict=True):
            low, high, _, values = piece
            root = np.where(inside, root, np.where((x > values.max()) == piece.rises, high, low))
            rightwards = piece.rises == upper
            tail = self._base_tails[rightwards]
            end = high if rightwards else low
            beyond = tail(np.array([end])) if np.isfinite(end) else 0
            within = np.where(np.isinf(root), root != end, tail(np.where(np.isinf(root), 0, root)))
            mass += within - beyond
        return mass.clip(0, 1)

    def inverse(self, q: Array) -> Array:
        if len(self._pieces) == 1:
            quantile = self.base.quantile if self._pieces[0].rises else self.base.upper_quantile
            return self._f(g.value_of(quantile(g.constant(q))))
        marks = g.distinct(np.concatenate([piece.values for piece in self._pieces]))
        marks = marks[np.isfinite(marks)]
        return self._invert_between(marks, self.tail(marks, False), q)

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return self.base.expect(lambda x: function(self._at(self._value)(x)))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return _node(self._f, self.base.draw(noise, shape))

    def variants(self) -> list[Distribution]:
        return [Pushforward(base, self._x, self._value) for base in self.base.variants()]


class Empirical(Computed):
    """Weighted draws of a continuous quantity. Its density is a kernel estimate."""

    def __init__(self, draws: Array, weights: Array, bounds: g.Bounds) -> None:
        order = np.argsort(draws)
        order = order[weights[order] > 0]
        self.draws, self.weights = draws[order], weights[order] / weights[order].sum()
        self.running = np.cumsum(self.weights)
        self.support = between(*bounds)

    def atoms(self) -> list[Node]:
        """Values that were drawn too often for a chain that merely stood still."""
        values, first, counts = np.unique(self.draws, return_index=True, return_counts=True)
        heavy = (np.add.reduceat(self.weights, first) > 0.02) & (counts > 0.01 * len(self.draws))
        return [g.constant(x) for x in values[heavy]]

    def log_mass(self, x: Node) -> Node:
        return g.log(self.cdf(x) - self.cdf(_node(lambda at: np.nextafter(at, -np.inf), x)))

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
        grid, density = self._smooth
        half = grid[1] - grid[0]
        return np.log(np.interp(x, grid, density) * (x > grid[0] - half) * (x < grid[-1] + half))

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
