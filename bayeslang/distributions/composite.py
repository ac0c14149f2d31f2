"""Distributions built from others."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.definition import PROBABILITY, Requirement
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.support import Support, between, finite
from bayeslang.graph import Node, Shape

MAX_LISTED = 10_000  # values of a part that a support lists one by one


class Point(Distribution):
    name = "Point"
    ranks = (0,)

    def __init__(self, x: Node) -> None:
        self.args, self.x = (x,), x
        self.support = between(x, x, True) if x.free else finite(g.value_of(x))

    def with_args(self, args: Sequence[Node]) -> Point:
        return Point(args[0])

    def parameters(self) -> dict[str, Any]:
        return {"x": self.x}

    def log_density(self, x: Node) -> Node:
        return g.guard(g.equal(x, self.x), 0.0)

    def is_atom(self, x: Node) -> Node:
        return g.equal(x, self.x)

    def log_cdf(self, x: Node) -> Node:
        return g.guard(self.x <= x, 0.0)

    def log_sf(self, x: Node) -> Node:
        return g.guard(self.x > x, 0.0)

    def quantile(self, q: Node) -> Node:
        return g.broadcast(self.x, g.broadcast_shapes(self.shape, q.shape))

    upper_quantile = quantile

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return function(self.x)

    def mode(self) -> Node:
        return self.x


class Built(Distribution):
    """A distribution whose arguments are its own, followed by those of its parts."""

    def __init__(self, parts: Sequence[Distribution], own: Sequence[Node], rank: int = 0) -> None:
        self.parts, self.own = list(parts), list(own)
        self.args = (*own, *[arg for part in parts for arg in part.args])
        self.ranks = (*[rank] * len(own), *[r for part in parts for r in part.ranks])
        self.event_shape, self.levels = parts[0].event_shape, parts[0].levels

    def rebuilt(self, parts: list[Distribution], own: Sequence[Node]) -> Distribution:
        """The same form, with these parts and own arguments."""
        raise NotImplementedError

    def with_args(self, args: Sequence[Node]) -> Distribution:
        rest = iter(args[len(self.own) :])
        parts = [part.with_args([next(rest) for _ in part.args]) for part in self.parts]
        return self.rebuilt(parts, args[: len(self.own)])

    def requirements(self) -> Iterator[Requirement]:
        for part in self.parts:
            yield from part.requirements()

    def landmarks(self) -> list[Node]:
        return [point for part in self.parts for point in part.landmarks()]


class Mixture(Built):
    """Where one component has an atom, the others' densities do not count."""

    name = "Mixture"

    def __init__(self, weights: Node, parts: Sequence[Distribution]) -> None:
        super().__init__(parts, [weights], rank=1)
        self.weights = weights
        self.shares = [g.take_last(weights, i) for i in range(len(parts))]
        supports = [part.support for part in parts]
        low = functools.reduce(g.minimum, [s.low for s in supports])
        high = functools.reduce(g.maximum, [s.high for s in supports])
        self.support = Support(low, high, all(map(_is_whole, parts)), None, supports[0].structure)
        can_list = all(p.support.count < MAX_LISTED and not _slides(p) for p in parts)
        if can_list and any(s.values for s in supports):
            self.support = finite(np.concatenate([s.enumerate() for s in supports]))

    def rebuilt(self, parts: list[Distribution], own: Sequence[Node]) -> Distribution:
        return Mixture(own[0], parts)

    def uninterpolated(self, in_bulk: bool) -> Distribution:
        return Mixture(self.weights, [part.uninterpolated(in_bulk) for part in self.parts])

    def parameters(self) -> dict[str, Any]:
        return {"weights": self.weights, "components": self.parts}

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from (Requirement(share, PROBABILITY, self.name, "weights") for share in self.shares)

    def _log_blend(self, logs: Callable[[Distribution], Node]) -> Node:
        terms = [g.log(w) + logs(part) for w, part in zip(self.shares, self.parts, strict=True)]
        valid = functools.reduce(g.both, [share >= 0 for share in self.shares])
        return g.guard(valid, functools.reduce(g.log_add_exp, terms))

    def _blend(self, values: Callable[[Distribution], Node]) -> Node:
        shares = [g.reshape(w, w.shape + (1,) * len(self.event_shape)) for w in self.shares]
        return g.add_all(g.times(w, values(p)) for w, p in zip(shares, self.parts, strict=True))

    def atoms(self) -> list[Node]:
        if self.support.discrete:
            return []
        return [atom for part in self.parts for atom in atoms_of(part)]

    def is_atom(self, x: Node) -> Node:
        pairs = zip(self.shares, self.parts, strict=True)
        hits = [part.is_atom(x) if w.free else part.is_atom(x) & (w > 0) for w, part in pairs]
        return functools.reduce(g.either, hits)

    def log_mass(self, x: Node) -> Node:
        return self._log_blend(lambda part: g.guard(part.is_atom(x), part.log_mass(x)))

    def log_density(self, x: Node) -> Node:
        if self.event_shape or self.support.is_whole_range:
            return self._log_blend(lambda part: part.log_density(x))
        if self.support.discrete:
            return self.log_mass(x)
        smooth = self._log_blend(
            lambda part: g.guard(g.constant(not part.support.discrete), part.log_density(x))
        )
        return g.where(self.is_atom(x), self.log_mass(x), smooth)

    def log_cdf(self, x: Node) -> Node:
        return self._log_blend(lambda part: part.log_cdf(x))

    def log_sf(self, x: Node) -> Node:
        return self._log_blend(lambda part: part.log_sf(x))

    def quantile(self, q: Node) -> Node:
        return self._quantile(q, upper=False)

    def upper_quantile(self, q: Node) -> Node:
        return self._quantile(q, upper=True)

    def _quantile(self, q: Node, upper: bool) -> Node:
        if self.support.values:
            return numeric.quantile(self, 1 - q if upper else q)
        each = [part.upper_quantile(q) if upper else part.quantile(q) for part in self.parts]
        bracket = [functools.reduce(g.minimum, each), functools.reduce(g.maximum, each)]
        return numeric.invert(self, q, bracket, upper)

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return self._blend(lambda part: part.expect(function))

    def mean(self) -> Node:
        return self._blend(lambda part: part.mean())

    def variance(self) -> Node:
        mean = self.mean()
        spread = self._blend(lambda part: part.variance() + (part.mean() - mean) ** 2)
        return g.where(g.absolute(mean) < math.inf, spread, mean**2)

    def covariance(self) -> Node:
        if not self.event_shape:
            return super().covariance()
        gaps = [part.mean() - self.mean() for part in self.parts]
        return g.add_all(
            g.times(g.as_matrices(share), part.covariance() + g.outer(gap, gap))
            for share, part, gap in zip(self.shares, self.parts, gaps, strict=True)
        )

    def marginals(self) -> Distribution:
        if not self.event_shape:
            return self
        weights = g.reshape(self.weights, (*self.weights.shape[:-1], 1, len(self.parts)))
        return Mixture(weights, [part.marginals() for part in self.parts])

    def draw(self, noise: Noise, shape: Shape) -> Node:
        rows = shape[: len(shape) - len(self.event_shape)]
        chosen = Categorical(self.weights).draw(noise, rows)
        chosen = g.reshape(chosen, rows + (1,) * len(self.event_shape))
        return choose(chosen, [part.draw(noise, shape) for part in self.parts])


def choose(label: Node, options: Sequence[Node]) -> Node:
    """The option that a label of 1, 2, … names."""
    result = options[-1]
    for i in reversed(range(len(options) - 1)):
        result = g.where(g.equal(label, i + 1), options[i], result)
    return result


def _slides(part: Distribution) -> bool:
    """Whether it is a point that may lie anywhere."""
    return isinstance(part, Point) and not g.is_discrete(part.x)


def _is_whole(part: Distribution) -> bool:
    support = part.support
    return support.discrete and not _slides(part) and all(x % 1 == 0 for x in support.values or ())


def atoms_of(part: Distribution) -> list[Node]:
    """Its atoms, even if it is discrete."""
    if not part.support.discrete:
        return part.atoms()
    if isinstance(part, Point):
        return [part.x]
    if part.free or part.shape:
        return list(map(g.constant, part.support.values or ())) or [part.quantile(g.constant(0.5))]
    terms = numeric.terms_of(part)
    return [g.constant(k) for k in terms.points[terms.log > -40]]


class Affine(Built):
    """shift + scale * x, for a continuous x and a scale of one sign."""

    def __init__(self, base: Distribution, shift: Node, scale: Node, rising: bool) -> None:
        super().__init__([base], [shift, scale])
        self.base, self.shift, self.scale, self.rising = base, shift, scale, rising
        self.is_unimodal = base.is_unimodal
        low, high = map(self._forward, base.support[:2])
        self.support = between(low, high) if rising else between(high, low)

    def rebuilt(self, parts: list[Distribution], own: Sequence[Node]) -> Distribution:
        return Affine(parts[0], own[0], own[1], self.rising)

    def _forward(self, x: Node) -> Node:
        if g.equals(x, math.inf) or g.equals(x, -math.inf):
            return x if self.rising else -x
        return self.shift + self.scale * x

    def _back(self, y: Node) -> Node:
        return (y - self.shift) / self.scale

    def log_density(self, x: Node) -> Node:
        return self.base.log_density(self._back(x)) - g.log(g.absolute(self.scale))

    def cdf(self, x: Node) -> Node:
        return (self.base.cdf if self.rising else self.base.sf)(self._back(x))

    def sf(self, x: Node) -> Node:
        return (self.base.sf if self.rising else self.base.cdf)(self._back(x))

    def log_cdf(self, x: Node) -> Node:
        return (self.base.log_cdf if self.rising else self.base.log_sf)(self._back(x))

    def log_sf(self, x: Node) -> Node:
        return (self.base.log_sf if self.rising else self.base.log_cdf)(self._back(x))

    def quantile(self, q: Node) -> Node:
        return self._forward((self.base.quantile if self.rising else self.base.upper_quantile)(q))

    def upper_quantile(self, q: Node) -> Node:
        return self._forward((self.base.upper_quantile if self.rising else self.base.quantile)(q))

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return self.base.expect(lambda x: function(self._forward(x)))

    def mean(self) -> Node:
        return self._forward(self.base.mean())

    def variance(self) -> Node:
        return self.scale**2 * self.base.variance()

    def mode(self) -> Node:
        return self._forward(self.base.mode())

    def landmarks(self) -> list[Node]:
        return [self._forward(point) for point in self.base.landmarks()]

    def variants(self) -> list[Distribution]:
        return [self.rebuilt([base], self.own) for base in self.base.variants()]

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self._forward(self.base.draw(noise, shape))
