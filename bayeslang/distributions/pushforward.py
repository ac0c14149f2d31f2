"""The distribution of a function of one continuous quantity, by a change of variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.member import Member
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.results import Computed, Density, Function, applied
from bayeslang.distributions.support import REAL, Support, between
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.roots import TINY, find_roots

_MAX_PIECES = 12  # a function that turns more often is sampled: each piece is a search of its own
_ROUNDING = 1e-6  # relative, of a value; a step the wrong way is smaller
_FAR_OUT = np.geomspace(0.01, 1e8, 40)


class _Piece(NamedTuple):
    """A stretch of x on which f is monotone, with f at some points inside it."""

    low: float
    high: float
    points: Array
    values: Array

    @property
    def rises(self) -> bool:
        return bool(self.values[-1] >= self.values[0])

    @property
    def is_monotone(self) -> bool:
        """Rounding may spoil that beside a cut, as where a ratio tends to 0 / 0."""
        falls = np.diff(self.values) * (-1 if self.rises else 1)
        return not (falls > _ROUNDING * (np.abs(self.values[1:]) + np.median(-falls))).any()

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
    inside += [1, -1] * (1e-11 * np.abs(inside) + TINY)
    is_steep = np.isinf(g.evaluate([value], {x: ends})[0])
    tails = zip((base.cdf, base.sf), inside, is_steep, strict=True)
    if not any(steep and g.value_of(tail(g.constant(at))) > 1e-7 for tail, at, steep in tails):
        return base, x, value
    u = Variable("u")
    point, log_jacobian = support.constrain(u)
    density = g.substitute(base.log_density(x), {x: point}) + log_jacobian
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
            and all(piece.is_monotone for piece in self._pieces)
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

    def uninterpolated(self, in_bulk: bool) -> Pushforward:
        direct = copy(self)
        direct._base_pdf = function_of(self.base.uninterpolated(in_bulk).log_density)
        return direct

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

        def log_jacobian(x: Node) -> Node:
            log = g.log(g.maximum(g.absolute(slope(x)), TINY))
            return log - applied(self._log_overlap, x) if len(self._pieces) > 1 else log

        underflows = self.base.expect(lambda x: g.number(g.absolute(slope(x)) < TINY)) > 1e-10
        return g.where(underflows, np.nan, self.base.entropy() + self.base.expect(log_jacobian))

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
        return applied(self._f, self.base.draw(noise, shape))

    def variants(self) -> list[Distribution]:
        return [Pushforward(base, self._x, self._value) for base in self.base.variants()]
