"""Distributions cut off at limits: truncated, or censored."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.composite import MAX_LISTED, Built, atoms_of
from bayeslang.distributions.member import Member
from bayeslang.distributions.support import Support, between, finite, may_be_infinite
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape
from bayeslang.numerics.roots import TINY

_UNDERFLOW = -650  # the log of a probability whose parts a float may not hold
_SLIVER = -12  # the log of the share of a tail that is worth an integral of its own
_FAINT = -30  # the log of a probability too small to add to a level


def _log_difference(larger: Node, smaller: Node) -> Node:
    return g.guard(larger > smaller, larger + g.log(-g.expm1(smaller - larger)))


def _just_below(dist: Distribution, x: Node) -> Node:
    """A point above which lies the probability of at least x."""
    if dist.support.is_whole_range:
        return g.ceil(x) - 1
    if dist.support.discrete or dist.atoms():
        return g.where(g.absolute(x) < math.inf, x - 1e-12 * g.absolute(x) - TINY, x)
    return x


def _finite(limit: Node) -> Node:
    """An infinite limit stays out of a formula, where it would spoil the gradient."""
    return g.where(g.absolute(limit) < math.inf, limit, 0.5) if may_be_infinite(limit) else limit


def _log_tail(dist: Distribution, x: Node, upper: bool) -> Node:
    log_tail = dist.log_sf if upper else dist.log_cdf
    if not (dist.free and may_be_infinite(x)):
        return log_tail(x)
    at_infinity = g.guard(x < 0 if upper else x > 0, 0.0)
    return g.where(g.absolute(x) < math.inf, log_tail(_finite(x)), at_infinity)


def log_between(dist: Distribution, low: Node, high: Node) -> Node:
    """log P(low < x <= high), from whichever tail keeps the digits."""
    below, above = (functools.partial(_log_tail, dist, upper=upper) for upper in (False, True))
    if g.equals(low, -math.inf):
        return g.constant(0) if g.equals(high, math.inf) else below(high)
    if g.equals(high, math.inf):
        return above(low)
    if isinstance(dist, Member) and dist.family.is_circular:  # both tails may hold the peak
        turn = g.maximum(low, dist.support.low) - dist.support.low
        turned = dist.with_args([dist.args[0] - turn, *dist.args[1:]])
        return turned.log_cdf(g.minimum(high, dist.support.high) - turn)
    is_left = below(low) < -0.7
    larger = g.where(is_left, below(high), above(low))
    smaller = g.where(is_left, below(low), above(high))
    difference = _log_difference(larger, smaller)
    if not isinstance(dist, Member) or dist.support.discrete:
        return difference
    is_sliver = larger - smaller < math.exp(_SLIVER)
    sliver = _log_sliver(dist, _finite(low), _finite(high))
    return g.where(is_sliver & (low < high), sliver, difference)


def _log_sliver(dist: Member, low: Node, high: Node) -> Node:
    """The midpoint rule, on the unconstrained scale, where a vague density is level."""
    support, width = dist.support, high - low
    middle = (support.unconstrain(low) + support.unconstrain(high)) / 2
    x, log_jacobian = support.constrain(middle)
    if support.axis.logarithmic:
        width = g.log1p(width / (low - support.low)) + g.log1p(width / (support.high - high))
    return dist.log_density(x) + log_jacobian + g.log(width)


class Limited(Built):
    """One distribution, and two arguments that say what becomes of its ends."""

    def __init__(self, whole: Distribution, low: Node, high: Node) -> None:
        super().__init__([whole], [low, high])
        self.whole = whole

    def rebuilt(self, parts: list[Distribution], own: Sequence[Node]) -> Distribution:
        return type(self)(parts[0], *own)

    def parameters(self) -> dict[str, Any]:
        return {"of": self.parts[0], "lo": self.own[0], "hi": self.own[1]}

    def _keeps(self, x: Node) -> Node:
        return (self.own[0] <= x) & (x <= self.own[1])

    def _kept_atoms(self) -> list[Node]:
        if self.support.discrete:
            return []
        return [atom for atom in atoms_of(self.whole) if not g.equals(self._keeps(atom), False)]


class Truncated(Limited):
    """Values outside the limits never occur. Those that do lie in low < x <= high."""

    name = "Truncated"

    def __init__(self, whole: Distribution, low: Node, high: Node) -> None:
        super().__init__(whole, low, high)
        self.is_unimodal = whole.is_unimodal
        self.support = whole.support.intersect(between(low, high))
        cuts_low = not g.equals(low <= whole.support.low, True)
        cuts_high = not g.equals(high >= whole.support.high, True)
        self.low = _just_below(whole, low) if cuts_low else g.constant(-math.inf)
        self.high = high if cuts_high else g.constant(math.inf)
        near = whole.near(low, high) if isinstance(whole, Member) else None
        self._tilt: Callable[[Node], Node]
        self.whole, self._tilt = near or (whole, lambda _: g.constant(0))

    @functools.cached_property
    def log_kept(self) -> Node:
        if isinstance(self.whole, Member) and self.whole.family.is_symmetric:
            centred = [end is self.whole.args[-2] for end in (self.low, self.high)]
            if any(centred) and math.inf in (-self.low.bounds[1], self.high.bounds[0]):
                return g.constant(-math.log(2))  # needs no special function
        if self._is_sliver:
            return numeric.integral(self.whole.log_density, self.support, [], numeric.log_integral)
        return log_between(self.whole, self.low, self.high)

    @functools.cached_property
    def _is_sliver(self) -> bool:
        """Whether so little is kept that a difference of tails would be mostly rounding."""
        whole, low, high = self.whole, self.low, self.high
        if self.free or self.shape or whole.support.discrete or whole.atoms():
            return False
        if not 0 < high.bounds[0] - low.bounds[0] < math.inf:
            return False
        tail = g.minimum(whole.log_cdf(high), whole.log_sf(low))
        return g.equals(log_between(whole, low, high) < tail + _SLIVER, True)

    def log_density(self, x: Node) -> Node:
        return g.guard(self._keeps(x), self.whole.log_density(x) - self.log_kept + self._tilt(x))

    def atoms(self) -> list[Node]:
        return self._kept_atoms()

    def is_atom(self, x: Node) -> Node:
        return self._keeps(x) & self.whole.is_atom(x)

    def log_mass(self, x: Node) -> Node:
        return g.guard(self._keeps(x), self.whole.log_mass(x) - self.log_kept + self._tilt(x))

    def expect(self, function: Callable[[Node], Node]) -> Node:
        if self.support.discrete or not self.whole.atoms():
            return super().expect(function)
        kept = self.whole.expect(lambda x: g.times(self._keeps(x), function(x)))
        return kept / g.exp(self.log_kept)

    def log_cdf(self, x: Node) -> Node:
        if self._is_sliver:
            return super().log_cdf(x)
        return g.minimum(log_between(self.whole, self.low, x) - self.log_kept, 0)

    def log_sf(self, x: Node) -> Node:
        if self._is_sliver:
            return super().log_sf(x)
        return g.minimum(log_between(self.whole, x, self.high) - self.log_kept, 0)

    def quantile(self, q: Node) -> Node:
        return self._quantile(q, upper=False)

    def upper_quantile(self, q: Node) -> Node:
        return self._quantile(q, upper=True)

    def _quantile(self, q: Node, upper: bool) -> Node:
        """From the quantiles of the whole, where its levels can tell the kept part's apart."""
        if self.support.values or self._is_sliver:
            return numeric.quantile(self, 1 - q if upper else q)
        whole, (low, high), kept = self.whole, self.support[:2], g.exp(self.log_kept)
        if not self.free and self.log_kept.bounds[0] < _FAINT and not whole.atoms():
            if self.support.discrete:
                return numeric.whole_quantile(self, q, upper)
            return numeric.quantile(self, 1 - q if upper else q)
        below = whole.cdf(self.low) + (1 - q if upper else q) * kept
        above = whole.sf(self.high) + (q if upper else 1 - q) * kept
        x = g.where(below < 0.5, whole.quantile(below), whole.upper_quantile(above))
        x, is_lost = g.minimum(g.maximum(x, low), high), self.log_kept < _UNDERFLOW
        if math.inf not in (-self.low.bounds[1], self.high.bounds[0]):
            is_lost = is_lost | (kept < math.exp(_SLIVER) * g.minimum(below, above))
        if g.equals(is_lost, False):
            return x
        return numeric.invert(self, q, [g.where(is_lost, end, x) for end in (low, high)], upper)

    def mode(self) -> Node:
        if not self.is_unimodal:
            return super().mode()
        return g.minimum(g.maximum(self.whole.mode(), self.support.low), self.support.high)


class Censored(Limited):
    """Values beyond the limits are recorded as the limits."""

    name = "Censored"

    def __init__(self, whole: Distribution, low: Node, high: Node) -> None:
        super().__init__(whole, low, high)
        self.low, self.high = low, high
        self._cuts = (low > whole.support.low, high < whole.support.high)
        self.support = self._clipped(whole.support)

    def _clip(self, x: Node) -> Node:
        return g.minimum(g.maximum(x, self.low), self.high)

    def _clipped(self, support: Support) -> Support:
        """A known limit joins the values of a discrete distribution, whether it is one or not."""
        hull = between(self._clip(support.low), self._clip(support.high), support.discrete)
        ends = np.concatenate([[], *[g.value_of(x).ravel() for x in hull[:2] if not x.free]])
        ends = ends[np.isfinite(ends)]
        if not support.discrete or (support.is_whole_range and not (ends % 1).any()):
            return hull
        inner = support.intersect(between(*hull.bounds))
        if hull.free or inner.count > MAX_LISTED:
            return hull._replace(discrete=False)
        return finite(np.append(inner.enumerate(), ends))

    def _on_limits(self, x: Node) -> tuple[Node, Node]:
        return (x <= self.low) & self._cuts[0], (x >= self.high) & self._cuts[1]

    def atoms(self) -> list[Node]:
        ends = [
            end for end, cuts in zip(self.own, self._cuts, strict=True) if not g.equals(cuts, False)
        ]
        return [] if self.support.discrete else ends + self._kept_atoms()

    def is_atom(self, x: Node) -> Node:
        left, right = self._on_limits(x)
        return self._keeps(x) & (left | right | self.whole.is_atom(x))

    def log_mass(self, x: Node) -> Node:
        mass = _at_limits(self.whole, x, *self._on_limits(x), self.whole.log_mass)
        return g.guard(self._keeps(x), mass)

    def log_density(self, x: Node) -> Node:
        if self.support.discrete != self.whole.support.discrete or self.support.values:
            return g.guard(self.is_atom(x), self.log_mass(x))
        density = _at_limits(self.whole, x, *self._on_limits(x), self.whole.log_density)
        return g.guard(self._keeps(x), density)

    def log_cdf(self, x: Node) -> Node:
        return g.guard(x >= self.low, g.where(x >= self.high, 0.0, self.whole.log_cdf(x)))

    def log_sf(self, x: Node) -> Node:
        return g.guard(x < self.high, g.where(x < self.low, 0.0, self.whole.log_sf(x)))

    def quantile(self, q: Node) -> Node:
        return self._clip(self.whole.quantile(q))

    def upper_quantile(self, q: Node) -> Node:
        return self._clip(self.whole.upper_quantile(q))

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return self.whole.expect(lambda x: function(self._clip(x)))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self._clip(self.whole.draw(noise, shape))


def _at_limits(
    whole: Distribution, x: Node, left: Node, right: Node, inside: Callable[[Node], Node]
) -> Node:
    """Where flagged, the probability of at most x (left) or of at least x (right)."""
    result = inside(x)
    if not g.equals(right, False):
        result = g.where(right, whole.log_sf(_just_below(whole, x)), result)
    if not g.equals(left, False):
        result = g.where(left, g.where(right, 0.0, whole.log_cdf(x)), result)
    return result


class Flagged(Limited):
    """Records of which some, as flagged, only say "at least this" or "at most this"."""

    name = "Censored"

    def __init__(self, whole: Distribution, left: Node, right: Node) -> None:
        super().__init__(whole, left, right)
        self.support = whole.support

    def parameters(self) -> dict[str, Any]:
        return {"of": self.whole, "left": self.own[0], "right": self.own[1]}

    def log_density(self, x: Node) -> Node:
        left, right = map(g.truth, self.own)
        return _at_limits(self.whole, x, left, right, self.whole.log_density)

    def _refuse(self, *_: Any, **__: Any) -> Node:
        message = "Censored with flags is a likelihood for observe; it has no summaries of its own."
        raise Problem("type", message, "Ask about the distribution inside it.")

    log_cdf = log_sf = quantile = upper_quantile = expect = mode = _refuse

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self.whole.draw(noise, shape)


def require_unflagged(dist: Distribution) -> None:
    """For a distribution that values are to be drawn from."""
    if isinstance(dist, Flagged):
        raise Problem(
            "type",
            "Censored with flags describes values already recorded, so nothing is drawn from it.",
            "Use the distribution inside it, or Censored(F, lo, hi) for values clipped to limits.",
        )
    for part in getattr(dist, "parts", ()):
        require_unflagged(part)
