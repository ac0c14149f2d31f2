"""The distribution of an expression, by absorbing one variable after another in closed form."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Affine, Point
from bayeslang.distributions.discrete import Bernoulli, BetaBinomial, Binomial, NegBinomial, Poisson
from bayeslang.distributions.multivariate import MvNormal, MvStudentT
from bayeslang.distributions.positive import Beta, Gamma, LogNormal
from bayeslang.distributions.real import Normal, StudentT
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import parents_first
from bayeslang.inference.rewrites.affine import single, terms_of
from bayeslang.inference.rewrites.gaussian import GaussianBlock
from bayeslang.inference.rewrites.kernels import power_of_gamma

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
        if inner.name == "Normal":
            return LogNormal(*inner.args)

    def parents(v: Variable) -> frozenset[Variable]:
        return conditionals[v].free if v in conditionals else frozenset()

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
    if dist.name in ("Normal", "MvNormal") and isinstance(state, Point | _Bell):
        bell = _Bell(state.x, {}, full) if isinstance(state, Point) else state
        return _add_normal(bell, v, dist)
    if isinstance(state, Point):
        if state.x is v and (full or not dist.event_shape):
            return (
                dist.with_args([g.broadcast(dist.args[0], v.shape), *dist.args[1:]])
                if dist.shape != v.shape and dist.ranks[:1] == (0,) and not dist.event_shape
                else dist
            )
        return None if full else _function_of(state.x, v, dist)
    if isinstance(state, _Bell):
        return _student(state, v, dist)
    return None if full else _count(state, v, dist)


def _add_normal(bell: _Bell, v: Variable, dist: Distribution) -> _Bell | None:
    if v in g.free_in([*bell.spreads, *bell.spreads.values()]) or not g.is_affine(bell.mean, [v]):
        return None
    if bell.full and bell.mean.ndim != 1:
        return None
    spread = linear_spread(g.flatten(bell.mean), v, dist, bell.full)
    if spread is None:
        return None
    scalar, array = g.scalar_and_array(spread)
    array = g.broadcast(array, spread.shape)
    spreads = bell.spreads | {
        scalar: bell.spreads[scalar] + array if scalar in bell.spreads else array
    }
    return _Bell(
        g.substitute(bell.mean, {v: g.broadcast(dist.mean(), v.shape)}), spreads, bell.full
    )


def linear_spread(rows: Node, v: Variable, dist: Distribution, full: bool) -> Node | None:
    """The variances, or the covariance, of a vector that is affine in a Normal variable."""
    if not full:
        terms = [t for t in terms_of(rows, lambda n: v in n.free) if t.atom is v]
        if term := single(terms):
            scalar, each = g.scalar_and_array(dist.variance())
            slope = g.constant(term.weight) * term.scale
            return (
                g.broadcast(slope**2 * g.elements(each, term.index, v.shape), rows.shape) * scalar
            )
    if (
        rows.size
        * max(node.size for node in g.walk([rows], lambda n: v in n.free) if v in node.free)
        > _MAX_JACOBIAN
    ):
        return None
    slopes = g.jacobian(rows, [v])[0]
    scalar = g.constant(1)
    if isinstance(dist, GaussianBlock):
        loadings, scalar = dist.loadings(slopes), dist.spread**2
    elif dist.event_shape:
        loadings = g.row_times(slopes, g.cholesky(dist.args[1]))
    elif dist.args[1].shape:
        loadings = slopes * dist.args[1]
    else:
        loadings, scalar = slopes, dist.args[1] ** 2
    loadings = g.reshape(loadings, (rows.size, v.size))
    return (
        g.matmul(loadings, g.transpose(loadings)) if full else g.sum_last(g.square(loadings))
    ) * scalar


def _as_gamma(dist: Distribution) -> tuple[Node, Node, float] | None:
    """(shape, rate, power), such that the variable to that power is Gamma(shape, rate)."""
    if not isinstance(dist, Member):
        return None
    match dist.name, dist.args:
        case "Gamma" | "InvGamma", (shape, rate):
            return shape, rate, 1.0 if dist.name == "Gamma" else -1.0
        case "Exponential", (rate,):
            return g.constant(1), rate, 1.0
        case "ChiSquared", (df,):
            return df / 2, g.constant(0.5), 1.0
        case "GenGamma", (shape, scale, power) if g.equals(power, power.bounds[0]):
            return shape, scale ** -power.bounds[0], power.bounds[0]
    return None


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
        if found is None or abs(found[1] + power) > 1e-9:
            return None
        spreads[found[0]] = array * (rate / shape)
    return bell._replace(spreads=spreads).finished(2 * shape)


def _elements(node: Node, v: Variable, dist: Distribution) -> Distribution | None:
    """The distribution of each element of v, v[i] or v[vector]."""
    at = g.positions_in(node, [v])
    if at is None or (isinstance(dist, Member) and dist.event_shape and not dist.family.marginals):
        return None
    return dist.marginals().select(at, v.shape) if v.shape else dist


def _function_of(node: Node, v: Variable, dist: Distribution) -> Distribution | None:
    if direct := _elements(node, v, dist):
        return direct
    if node.op == "sum" and node.args[0] is v and not node.shape:
        return _sum_of(v, dist)
    uses = [
        p
        for p in g.walk([node], lambda n: v in n.free and n.op != "take")
        if p is v or (p.op == "take" and v in p.free)
    ]
    if (
        len(uses) != 1
        or not (base := _elements(uses[0], v, dist))
        or base.support.discrete
        or base.atoms()
    ):
        return None
    x = Variable("x", uses[0].shape, uses[0].bounds)
    value = g.substitute(node, {uses[0]: x})
    if x.shape not in ((), node.shape) or any(
        p.args and x in p.free and not p.primitive.elementwise for p in g.walk([value])
    ):
        return None
    if not g.is_affine(value, [x]):
        gamma, found = _as_gamma(base), _power_of(value, x)
        if gamma is None or found is None:
            return None
        return _moved(
            power_of_gamma(gamma[0], gamma[1], found[1] / gamma[2]), g.constant(0), found[0]
        )
    return (
        None
        if node.shape and not x.shape
        else _moved(base, g.at_zero(value, [x]), g.gradient(value, [x])[0])
    )


def _moved(base: Distribution, shift: Node, scale: Node) -> Distribution | None:
    rising = g.is_nonnegative(scale)
    if not (rising or scale.bounds[1] <= 0) or (
        g.is_discrete(scale) and scale.bounds[not rising] == 0
    ):
        return None
    if (
        isinstance(base, Member)
        and base.family.affine
        and (args := base.family.affine(shift, scale, *base.args))
    ):
        return base.family(*args)
    return base if g.equals(shift, 0) and g.equals(scale, 1) else Affine(base, shift, scale, rising)


def _sum_of(v: Variable, dist: Distribution) -> Distribution | None:
    def added(x: g.Like) -> Node:
        each = g.as_node(x)
        return g.total(g.broadcast(each, v.shape)) if each.shape else v.size * each

    if not isinstance(dist, Member):
        return None
    alike = not dist.args[-1].shape
    match dist.name, dist.args:
        case "Poisson", (rate,):
            return Poisson(added(rate))
        case "Bernoulli" | "Binomial", (*n, p) if alike:
            return Binomial(added(n[0] if n else 1.0), p)
        case "Geometric" | "NegBinomial", (*r, p) if alike:
            return NegBinomial(added(r[0] if r else 1.0), p)
        case "Exponential" | "Gamma", (*shape, rate) if alike:
            return Gamma(added(shape[0] if shape else 1.0), rate)
    return None


def _count(state: Distribution, v: Variable, dist: Distribution) -> Distribution | None:
    """A count whose probability is Beta, or whose rate is Gamma."""
    if state.name not in ("Bernoulli", "Binomial", "Poisson") or v in g.free_in(state.args[:-1]):
        return None
    inner = _function_of(state.args[-1], v, dist)
    if inner is None:
        return None
    if inner.name == "Uniform" and all(
        g.equals(end, x) for end, x in zip(inner.args, (0, 1), strict=True)
    ):
        inner = Beta(1, 1)
    if state.name == "Poisson":
        gamma = _as_gamma(inner)
        return NegBinomial(gamma[0], gamma[1] / (1 + gamma[1])) if gamma and gamma[2] == 1 else None
    if inner.name != "Beta":
        return None
    return (
        Bernoulli(inner.mean())
        if state.name == "Bernoulli"
        else BetaBinomial(state.args[0], *inner.args)
    )
