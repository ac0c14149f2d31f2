"""The distribution of an expression, by absorbing one variable after another in closed form."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.composite import Affine, Point
from bayeslang.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    NegBinomialByMean,
    Poisson,
)
from bayeslang.distributions.multivariate import MvNormal, MvStudentT
from bayeslang.distributions.positive import LogNormal
from bayeslang.distributions.real import Normal, StudentT, Uniform
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import parents_among, parents_first
from bayeslang.inference.rewrites.affine import one_element_each, slopes_of
from bayeslang.inference.rewrites.gaussian import ImplicitNormal
from bayeslang.inference.rewrites.kernels import power_of_gamma
from bayeslang.provenance import LOOSE_TIE

_MAX_JACOBIAN = 10_000_000  # elements


class _Bell(NamedTuple):
    """A Normal on its way: the variance (or, with `full`, covariance) is sum(scalar * array)."""

    mean: Node
    spreads: dict[Node, Node]
    full: bool

    @property
    def free(self) -> frozenset[Variable]:
        return g.free_in([self.mean, *self.spreads, *self.spreads.values()])

    def finished(self, df: Node | None = None) -> Distribution:
        spread = g.add_all(scalar * array for scalar, array in self.spreads.items())
        if self.full:
            return MvNormal(self.mean, spread) if df is None else MvStudentT(df, self.mean, spread)
        if g.equals(spread, 0):  # the variables cancel
            return Point(self.mean)
        sd = g.sqrt(g.reshape(spread, self.mean.shape))
        return Normal(self.mean, sd) if df is None else StudentT(df, self.mean, sd)


def compound(
    node: Node,
    conditionals: Mapping[Variable, Distribution],
    keep: Collection[Variable] = (),
    jointly: bool = False,
) -> Distribution:
    """The node's distribution given the variables left in its arguments; at worst, a Point.

    For an array it is that of each element by itself, unless `jointly`.
    """
    if node.op == "exp" and not jointly:
        inner = compound(node.args[0], conditionals, keep)
        if inner.family is Normal and not any(v.discrete for v in inner.args[1].free):
            return LogNormal(*inner.args)

    parents = parents_among(conditionals)
    state: Distribution | _Bell = Point(node)
    needed = set(parents_first(keep, parents))
    for v in reversed(parents_first(node.free, parents)):
        if v in conditionals and v in state.free and v not in needed:
            absorbed = _absorb(state, v, conditionals[v], jointly and node.size > 1)
            state = state if absorbed is None else absorbed
        if v in state.free or v in needed:
            needed |= parents(v)
    return state.finished() if isinstance(state, _Bell) else state


def _absorb(
    state: Distribution | _Bell, v: Variable, dist: Distribution, full: bool
) -> Distribution | _Bell | None:
    """The state with v, which has this distribution, integrated out; None without a formula."""
    is_normal = dist.family in (Normal, MvNormal)
    if isinstance(state, _Bell):
        return _add_normal(state, v, dist) if is_normal else _student(state, v, dist)
    if not isinstance(state, Point):
        return None if full else _count(state, v, dist)
    if is_normal:
        return _add_normal(_Bell(state.x, {}, full), v, dist)
    if state.x is v and (full or not dist.event_shape):
        return _for_every_element(dist, v)
    return None if full else _function_of(state.x, v, dist)


def _for_every_element(dist: Distribution, v: Node) -> Distribution:
    if dist.shape == v.shape or dist.event_shape or not dist.args:
        return dist
    first, *others = dist.args
    own = first.shape[first.ndim - dist.ranks[0] :]
    return dist.with_args([g.broadcast(first, v.shape + own), *others])


def _add_normal(bell: _Bell, v: Variable, dist: Distribution) -> _Bell | None:
    is_in_spread = v in g.free_in([*bell.spreads, *bell.spreads.values()])
    if is_in_spread or not g.is_affine(bell.mean, [v]) or (bell.full and bell.mean.ndim != 1):
        return None
    spread = linear_spread(g.flatten(bell.mean), v, dist, bell.full)
    if spread is None:
        return None
    scalar, array = g.scalar_and_array(spread)
    array = g.broadcast(array, spread.shape) + bell.spreads.get(scalar, 0)
    mean = g.substitute(bell.mean, {v: g.broadcast(dist.mean(), v.shape)})
    return _Bell(mean, bell.spreads | {scalar: array}, bell.full)


def linear_spread(rows: Node, v: Variable, dist: Distribution, full: bool) -> Node | None:
    """The variances, or the covariance, of a vector that is affine in a Normal variable."""
    if not full and (found := one_element_each(rows, v)):
        index, slope = found
        scalar, each = g.scalar_and_array(dist.variance())
        return g.broadcast(slope**2 * g.elements(each, index, v.shape), rows.shape) * scalar
    if isinstance(dist, ImplicitNormal) and not full:
        spread, left = dist.sparse_variances(rows, v)
        if len(left):
            if (slopes := _slopes(g.take(rows, left), v)) is None:
                return None
            spread = spread + g.scatter(dist.variances(slopes), left, rows.size)
        return spread * dist.spread**2
    if (slopes := _slopes(rows, v)) is None:
        return None
    loadings, scalar = _loadings(slopes, dist)
    loadings = g.reshape(loadings, (rows.size, loadings.size // rows.size))
    spread = g.matmul(loadings, g.transpose(loadings)) if full else g.sum_last(g.square(loadings))
    return spread * scalar


def _slopes(rows: Node, v: Variable) -> Node | None:
    widest = max(node.size for node in g.walk([rows], lambda n: v in n.free) if v in node.free)
    return None if min(rows.size, v.size) * widest > _MAX_JACOBIAN else slopes_of(rows, v)


def _loadings(slopes: Node, dist: Distribution) -> tuple[Node, Node]:
    """(Z, c), such that slopes @ x has the covariance c Z Z' when x has this Normal law."""
    if isinstance(dist, ImplicitNormal):
        return dist.loadings(slopes), dist.spread**2
    spread = dist.args[1]
    if dist.event_shape:
        return g.row_times(slopes, g.cholesky(spread)), g.constant(1)
    return (slopes * spread, g.constant(1)) if spread.shape else (slopes, spread**2)


def _as_gamma(dist: Distribution) -> tuple[Node, Node, float] | None:
    """(shape, rate, power), such that the variable to that power is Gamma(shape, rate)."""
    rule = dist.family.as_gamma if isinstance(dist, Member) else None
    return rule(*dist.args) if rule else None


def _power_of(node: Node, v: Variable) -> tuple[Node, float] | None:
    """(c, p), when the node is c * v ^ p."""
    known, powers = g.powers_of(node)
    factor = known * g.product_of({base: p for base, p in powers.items() if base is not v})
    return (factor, powers[v]) if v in powers and v not in factor.free else None


def _student(bell: _Bell, v: Variable, dist: Distribution) -> Distribution | None:
    gamma = _as_gamma(dist)
    if gamma is None or v.shape or v in g.free_in([bell.mean, *bell.spreads.values()]):
        return None
    shape, rate, power = gamma
    spreads = {}
    for scalar, array in bell.spreads.items():
        found = _power_of(scalar, v)
        if found is None or abs(found[1] + power) > LOOSE_TIE:
            return None
        spreads[found[0]] = array * (rate / shape)
    return bell._replace(spreads=spreads).finished(2 * shape)


def _elements(node: Node, v: Variable, dist: Distribution) -> Distribution | None:
    """The distribution of each element of v, v[i] or v[vector]."""
    at = g.positions_in(node, [v])
    if at is None or (isinstance(dist, Member) and dist.event_shape and not dist.family.marginals):
        return None
    each = _for_every_element(dist.marginals().select(at, v.shape) if v.shape else dist, node)
    return each if each.shape == node.shape else None


def _function_of(node: Node, v: Variable, dist: Distribution) -> Distribution | None:
    """Of v's elements: themselves, their sum, or an affine function or a power of each."""
    if direct := _elements(node, v, dist):
        return direct
    if node.op == "sum" and node.args[0] is v and not node.shape:
        return _sum_of(v, dist)
    reached = g.walk([node], lambda n: v in n.free and n.op != "take")
    use, *others = [n for n in reached if n is v or (n.op == "take" and v in n.free)] or [node]
    base = None if others else _elements(use, v, dist)
    if base is None or base.support.discrete or base.atoms():
        return None
    x = Variable("x", use.shape, use.bounds)
    value = g.substitute(node, {use: x})
    is_pointwise = all(n.primitive.elementwise for n in g.walk([value]) if n.args and x in n.free)
    if not is_pointwise or x.shape not in ((), node.shape):
        return None
    if not g.is_affine(value, [x]):
        return _power(value, x, base)
    if x.shape != node.shape:
        return None
    return _moved(base, g.at_zero(value, [x]), g.gradient(value, [x])[0])


def _power(node: Node, x: Variable, dist: Distribution) -> Distribution | None:
    gamma, found = _as_gamma(dist), _power_of(node, x)
    if gamma is None or found is None:
        return None
    (shape, rate, to_gamma), (factor, power) = gamma, found
    return _moved(power_of_gamma(shape, rate, power / to_gamma), g.constant(0), factor)


def _moved(base: Distribution, shift: Node, scale: Node) -> Distribution | None:
    """Of shift + scale * x, for a scale that has one sign and no atom at zero."""
    rising = g.is_nonnegative(scale)
    nearest = scale.bounds[0] if rising else -scale.bounds[1]
    if (not rising and nearest < 0) or (nearest == 0 and g.is_discrete(scale)):
        return None
    if isinstance(base, Member) and base.family.affine:
        args = base.family.affine(shift, scale, *base.args)
        if args:
            return Member(base.family, args)
    return base if g.equals(shift, 0) and g.equals(scale, 1) else Affine(base, shift, scale, rising)


def _sum_of(v: Variable, dist: Distribution) -> Distribution | None:
    def added(x: g.Like) -> Node:
        each = g.as_node(x)
        return g.total(g.broadcast(each, v.shape)) if each.shape else v.size * each

    rule = dist.family.sum_of if isinstance(dist, Member) else None
    return rule(added, *dist.args) if rule else None


def _count(state: Distribution, v: Variable, dist: Distribution) -> Distribution | None:
    """A count whose probability is Beta, or whose rate is Gamma."""
    if state.family not in (Bernoulli, Binomial, Poisson) or v in g.free_in(state.args[:-1]):
        return None
    inner = _function_of(state.args[-1], v, dist)
    if inner is None:
        return None
    if state.family is Poisson:
        gamma = _as_gamma(inner)
        if not gamma or gamma[2] != 1:
            return None
        return NegBinomialByMean(gamma[0], gamma[0] / gamma[1])
    if inner.family is Uniform and all(map(g.equals, inner.args, (0, 1))):
        inner = Beta(1, 1)
    if inner.family is not Beta:
        return None
    if state.family is Bernoulli:
        return Bernoulli(inner.mean())
    return BetaBinomial(state.args[0], *inner.args)
