"""Conjugacy without pairs: read the log density as linear in a variable's statistics, and look the
family up from which statistics occur."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.composite import Affine
from bayeslang.distributions.functions import capped, log_beta_of
from bayeslang.distributions.limited import Truncated, log_between
from bayeslang.distributions.multivariate import (
    Dirichlet,
    InvWishart,
    Wishart,
    wishart_constant,
)
from bayeslang.distributions.positive import Gamma, GenGamma, InvGamma, Pareto
from bayeslang.distributions.real import Uniform
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.inequalities import Bound, isolated, per_element
from bayeslang.inference.rewrites.squares import whitened
from bayeslang.inference.rewrites.step import Step
from bayeslang.numerics.roots import first_whole
from bayeslang.provenance import TIE

Statistic = float | str  # a power of x, or "log", "log1m", "log_det" or "inverse"
_MAX_DEPTH = 100
_TINY_SHAPE = 1e-6  # below it, the power shape - 1 keeps fewer than ten of its digits
_DIGITS = 12  # of a product of powers, so that a third of a cube is the thing itself
_RUNGS = 2.0 ** np.arange(40)  # steps up to a count's least possible value, as far as 5e11
_PROBES, _SPREAD = 24, 12  # values at which a sign is tried, and the log of their range of scales


class _NotAKernel(Exception):
    pass


class _Lifter:
    """Rewrites an expression in placeholders for the statistics of x, in which it is linear."""

    def __init__(self, x: Variable) -> None:
        self.x = x
        self.statistics: dict[Statistic, Variable] = {}
        self._memo: dict[tuple[Node, Statistic], Node] = {}

    def placeholder(self, statistic: Statistic) -> Variable:
        shape = self.x.shape[:-2] if statistic == "log_det" else self.x.shape
        return self.statistics.setdefault(statistic, Variable(str(statistic), shape))

    def lift(self, node: Node, statistic: Statistic = 1.0, depth: int = 0) -> Node:
        """That statistic of the node."""
        if depth > _MAX_DEPTH:
            raise _NotAKernel
        if (node, statistic) not in self._memo:
            self._memo[node, statistic] = self._lift(
                node, statistic, lambda arg, inner: self.lift(arg, inner, depth + 1)
            )
        return self._memo[node, statistic]

    def _lift(self, node: Node, wanted: Statistic, lift: Callable[[Node, Statistic], Node]) -> Node:
        x, args = self.x, node.args
        if x not in node.free:
            return _STATISTICS[wanted](node) if isinstance(wanted, str) else node**wanted
        if node is x:
            return self.placeholder(wanted)
        varies = [i for i, arg in enumerate(args) if x in arg.free]
        linear = g.linear_arguments(node, varies)
        if linear and node.primitive.moves and wanted not in ("log_det", "inverse"):
            moved = range(len(args))[node.primitive.moves]
            lifted = [lift(a, wanted) if i in moved else a for i, a in enumerate(args)]
            return g.rebuild(node, lifted)
        if wanted == 1.0:
            if linear:
                return g.rebuild(node, [lift(a, 1.0) if x in a.free else a for a in args])
            if node.op in ("log", "log_det", "inverse"):
                return lift(args[0], node.op)
            if node.op == "log1p":
                return lift(-args[0], "log1m")
            if node.op == "square" and (pair := whitened(args[0])) and x not in pair[0].free:
                return g.row_times(pair[0], lift(pair[1], "inverse")) * pair[0]
        if wanted == "inverse" == node.op:
            return lift(args[0], 1.0)
        if wanted in ("log", "log1m") and node.op == "subtract" and g.equals(args[0], 1):
            return g.broadcast(lift(args[1], "log1m" if wanted == "log" else "log"), node.shape)
        known, powers = g.powers_of(node)
        inside = [base for base in powers if x in base.free]
        factor = known * g.product_of({b: p for b, p in powers.items() if x not in b.free})
        if node in inside or wanted in ("log1m", "log_det", "inverse"):
            raise _NotAKernel
        if wanted == "log":
            logs = [powers[base] * lift(base, "log") for base in inside]
            return g.broadcast(g.add_all([g.log(factor), *logs]), node.shape)
        if len(inside) != 1 or isinstance(wanted, str):
            raise _NotAKernel
        power = round(wanted * powers[inside[0]], _DIGITS)
        return g.broadcast(factor**wanted * lift(inside[0], power), node.shape)


_STATISTICS: dict[str, Callable[[Node], Node]] = {
    "log": g.log,
    "log1m": lambda x: g.log(1 - x),
    "log_det": g.log_det,
    "inverse": g.inverse,
}


def _limits(
    x: Variable, support: Support, total: g.Sum, in_part: bool = False
) -> tuple[Node, Node, list[Node]]:
    """The bounds that guards put on x, or `in_part` on some elements; and the other terms."""
    low, high, others = support.low, support.high, []
    for term, weight in total.terms.items():
        if not g.is_guard(term):
            others.append(g.weighted(weight, term))
            continue
        conditions = [term.args[0]]
        while conditions:
            condition = conditions.pop()
            if x not in condition.free:
                others.append(g.total(g.guard(condition, 0.0)))
            elif condition.op == "and":
                conditions += condition.args
            elif condition.op in ("less", "at_most") and weight.bounds[0] > 0:
                for side, limit, is_upper in isolated(x, *condition.args):
                    if support.structure or not (in_part or side is x):
                        raise _NotAKernel
                    limit = _limit_of_each(x, side, limit, is_upper)
                    if support.discrete and condition.op == "less":
                        limit = g.ceil(limit) - 1 if is_upper else g.floor(limit) + 1
                    low = low if is_upper else g.maximum(low, limit)
                    high = g.minimum(high, limit) if is_upper else high
            else:
                raise _NotAKernel
    return low, high, others


def _limit_of_each(x: Variable, side: Node, limit: Node, is_upper: bool) -> Node:
    """An element that the side does not list gets an infinite one."""
    at, shape = g.positions_in(side, [x]), g.broadcast_shapes(side.shape, limit.shape)
    if at is None or x in limit.free:
        raise _NotAKernel
    if not x.shape:
        return g.reduce("min" if is_upper else "max", limit)
    if side is x and shape == x.shape:
        return limit
    sign, rows = -1 if is_upper else 1, g.flatten(g.broadcast(limit, shape))
    each = sign * per_element(Bound(np.broadcast_to(at, shape).ravel(), sign * rows), x.size)
    return g.reshape(each, x.shape) if each.shape else each


def integrate_kernel(joint: Joint, x: Variable) -> Step | None:
    support = joint.supports[x]
    is_tied = joint.bounds_others(x) or support.structure in ("ordered", "correlation")
    if support.discrete or is_tied:
        return None
    if step := _update_prior(joint, x):
        return step
    if (kernel := _kernel_of(joint, x, g.Sum(joint.involving([x])))) is None:
        return None
    found = _recognise(x, kernel.slopes, kernel.support)
    if found is None:
        return None
    return _step(joint, x, found[0], kernel.offset + g.total(found[1]))


def _step(joint: Joint, x: Variable, dist: Distribution, log_integral: Node) -> Step:
    note = f"integrated out {x.name}, whose kernel is {dist.name}"
    return Step(joint.without([x], log_integral), x, dist, note)


class _Kernel(NamedTuple):
    """A log density as an offset, plus a slope times each statistic."""

    offset: Node
    slopes: dict[Statistic, Node]
    support: Support


def _kernel_of(joint: Joint, x: Variable, total: g.Sum) -> _Kernel | None:
    lifter = _Lifter(x)
    try:
        low, high, terms = _limits(x, joint.supports[x], total)
        linear = g.add_all(lifter.lift(term) for term in terms)
    except _NotAKernel:
        return None
    holders = list(lifter.statistics.values())
    slopes = dict(zip(lifter.statistics, g.gradient(linear, holders), strict=True))
    slopes = {key: slope for key, slope in slopes.items() if not g.equals(slope, 0)}
    counts = {v: _least_possible(joint, v) for v in g.free_in(slopes.values()) if v.discrete}
    slopes = {key: g.substitute(slope, counts) for key, slope in slopes.items()}
    return _Kernel(g.at_zero(linear, holders), slopes, joint.supports[x].with_limits(low, high))


def _beyond_prior(joint: Joint, x: Variable) -> g.Sum:
    """The terms in x less its prior's log density, but for the guards on that one's arguments."""
    prior = joint.priors[x]
    own = g.Sum([g.broadcast(prior.log_density(x), x.shape[: x.ndim - len(prior.event_shape)])])
    own.terms = {t: w for t, w in own.terms.items() if x in t.free or not g.is_guard(t)}
    beyond = g.Sum([*joint.involving([x]), -g.add_all(own.parts())])
    beyond.terms = {term: w for term, w in beyond.terms.items() if not g.equals(w, 0)}
    beyond.constant -= own.constant
    return beyond


def _update_prior(joint: Joint, x: Variable) -> Step | None:
    """For shapes that are extreme, or may be: the integral as a moment of the prior.

    The kernel's own integral and the prior's constant would then lose their digits.
    """
    prior = joint.priors.get(x)
    if not isinstance(prior, Member) or prior.family not in (Beta, Dirichlet, Gamma, InvGamma):
        return None
    shapes = prior.args if prior.family is Beta else prior.args[:1]
    is_tiny = any(0 < shape.bounds[0] < _TINY_SHAPE for shape in shapes)
    if not (prior.is_large() or is_tiny or g.free_in(shapes)):
        return None
    beyond = _beyond_prior(joint, x)
    kernel = _kernel_of(joint, x, beyond)
    if kernel is None or kernel.support != prior.support:
        return None
    zero, slopes = g.broadcast(0.0, x.shape), dict(kernel.slopes)
    if prior.family.as_gamma:
        power = prior.family.as_gamma(*prior.args)[2]
        gains = [power * slopes.pop("log", zero), -slopes.pop(power, zero)]
    else:
        gains = [slopes.pop(key, zero) for key in ("log", "log1m")[: len(prior.args)]]
    if slopes or any((g.probes(gain, _PROBES, _SPREAD) < 0).any() for gain in gains):
        return None
    updated = Member(prior.family, [a + gain for a, gain in zip(prior.args, gains, strict=True)])
    log_moment = g.total(_log_moment(prior, gains))
    return _step(joint, x, updated, kernel.offset + log_moment + beyond.constant)


def _log_moment(prior: Member, gains: list[Node]) -> Node:
    """Of the factor that adds these gains to the prior's arguments."""

    def log_rising(log_shape: Node, gain: Node) -> Node:
        return g.log_multichoose(log_shape, gain) + g.lgamma(gain + 1)

    logs = [g.log(arg) for arg in prior.args]
    first = log_rising(logs[0], gains[0])
    if prior.family is Dirichlet:
        whole = g.log_sum_exp(g.broadcast(logs[0], gains[0].shape))
        return g.sum_last(first) - log_rising(whole, g.sum_last(gains[0]))
    if prior.family is Beta:
        whole = g.log_add_exp(*logs)
        return first + log_rising(logs[1], gains[1]) - log_rising(whole, gains[0] + gains[1])
    rate = capped(prior.args[1])  # and the shape in proportion, so that their ratio stays
    shape = g.exp(logs[0] - logs[1] + g.log(rate))
    return first - (shape + gains[0]) * g.log1p(gains[1] / rate) - gains[0] * logs[1]


def _least_possible(joint: Joint, count: Variable) -> Node:
    """The count, raised to the least that the data allow, as the n of a Binomial must be."""
    own, low = g.add_all(term for term in joint.terms if term.free == {count}), count.bounds[0]
    if count.shape or not own.free or joint.supports[count].values or not math.isfinite(low):
        return count

    def is_possible(values: g.Array) -> g.Array:
        return g.evaluate([own], {count: np.atleast_1d(values)})[0] > -np.inf

    ladder = np.minimum(low - 1 + _RUNGS, count.bounds[1])
    rung = int(np.argmax(is_possible(ladder)))
    if not rung:
        return count
    return g.maximum(count, first_whole(is_possible, ladder[[rung - 1]], ladder[[rung]])[0])


def _recognise(
    x: Variable, slopes: dict[Statistic, Node], support: Support
) -> tuple[Distribution, Node] | None:
    """The distribution with this kernel, and the log of the kernel's integral."""
    zero = g.broadcast(0.0, x.shape)
    low, high = support[:2]
    shape = slopes.get("log", zero) + 1
    powers = [key for key in slopes if not isinstance(key, str)]
    if support.structure == "simplex":
        if not set(slopes) <= {"log"} or not _integrable(x, shape):
            return None
        return Dirichlet(shape), log_beta_of(shape)
    if support.structure == "covariance":
        return _matrix_kernel(x, slopes)
    if not slopes:
        if not (support.has_low and support.has_high):
            raise _improper(x, "nothing makes its density fall off")
        return Uniform(low + zero, high), g.guard(low < high, g.log(high - low + zero))
    if not g.is_nonnegative(low):
        return None
    if set(slopes) <= {"log", "log1m"} and high.bounds[1] <= 1:
        other = slopes.get("log1m", zero) + 1
        whole = g.equals(low, 0) and g.equals(high, 1)
        if _integrable(x, shape, other, required=whole):
            return _cut(Beta(shape, other), g.lbeta(shape, other), low, high)
    elif set(slopes) == {"log"} and not support.has_high:
        if g.equals(low, 0):
            raise _improper(x, "its density is a power of it, with no finite integral")
        if _integrable(x, -shape):
            return Pareto(-shape, low), shape * g.log(low) - g.log(-shape)
    elif set(slopes) == {"log"} and g.equals(low, 0) and _integrable(x, shape):
        return Affine(Beta(shape, 1), zero, high, True), shape * g.log(high) - g.log(shape)
    elif len(powers) == 1 and set(slopes) <= {"log", powers[0]}:
        power = powers[0]
        order, rate = shape / power, -slopes[power]
        if _integrable(x, order, rate, required=g.equals(low, 0) and not support.has_high):
            log_integral = g.lgamma(order) - order * g.log(rate) - math.log(abs(power))
            return _cut(power_of_gamma(order, rate, 1 / power), log_integral, low, high)
    return None


def power_of_gamma(shape: Node, rate: Node, power: float) -> Distribution:
    """The distribution of x ^ power, for x ~ Gamma(shape, rate)."""
    if abs(abs(power) - 1) < TIE:
        return Gamma(shape, rate) if power > 0 else InvGamma(shape, rate)
    return GenGamma(shape, rate**-power, 1 / power)


def _cut(
    dist: Distribution, log_integral: Node, low: Node, high: Node
) -> tuple[Distribution, Node]:
    if g.equals(low <= dist.support.low, True) and g.equals(high >= dist.support.high, True):
        return dist, log_integral
    cut = Truncated(dist, low, high)
    return cut, log_integral + cut.log_kept


def _matrix_kernel(x: Variable, slopes: dict[Statistic, Node]) -> tuple[Distribution, Node] | None:
    n = x.shape[-1]
    twice = 2 * slopes.get("log_det", g.constant(0))
    for key, family, df in ((1.0, Wishart, twice + n + 1), ("inverse", InvWishart, -twice - n - 1)):
        if key in slopes and set(slopes) <= {key, "log_det"} and _integrable(x, df - n + 1):
            scale = -(slopes[key] + g.transpose(slopes[key]))
            dist = family(df, g.inverse(scale) if family is Wishart else scale)
            return dist, wishart_constant(df, n) - df / 2 * g.log_det(scale)
    return None


def _integrable(x: Variable, *positive: Node, required: bool = True) -> bool:
    """Whether these are all positive. When they are known not to be, the posterior is improper."""
    known = [g.value_of(node) for node in positive if not node.free]
    if not all(np.all(value > 0) for value in known):
        if required and all(np.isfinite(value).all() for value in known):
            raise _improper(x, "its density has no finite integral near an end of its range")
        return False
    # Interval bounds are too coarse for sums such as a + n - y, so those are tried at many scales.
    doubtful = (p for p in positive if not g.is_nonnegative(p))
    return not any((g.probes(p, _PROBES, _SPREAD) <= 0).any() for p in doubtful)


def _improper(x: Variable, cause: str) -> Problem:
    return Problem(
        "improper",
        f"The distribution of {x.name} is improper: {cause}.",
        f"Give {x.name} a proper prior, or observe data that pin it down.",
    )


def integrate_tail(joint: Joint, x: Variable) -> Step | None:
    """A variable known only to lie between limits leaves the probability of that."""
    prior = joint.priors.get(x)
    terms = joint.involving([x])
    if prior is None or prior.event_shape or prior.support.values or joint.bounds_others(x):
        return None
    has_guards = any(g.is_guard(node) for node in g.walk(terms))
    if not has_guards or prior.atoms() or joint.supports[x].structure:
        return None
    beyond = _beyond_prior(joint, x)
    try:
        low, high, others = _limits(x, prior.support, beyond, in_part=True)
    except _NotAKernel:
        return None
    if x in g.free_in(others):
        return None
    log_integral = g.add_all([*_log_chances(x, prior, low, high), *others]) + beyond.constant
    note = f"integrated {x.name} between its limits"
    return Step(joint.without([x], log_integral), x, Truncated(prior, low, high), note)


def _log_chances(x: Variable, prior: Distribution, low: Node, high: Node) -> Iterator[Node]:
    """Elements that are cut at the same ends go together, so that one tail is all they need."""
    lows, highs = (np.broadcast_to(_is_idle(*pair), x.shape).ravel()
                   for pair in zip((low, high), prior.support[:2], strict=True))  # fmt: skip
    kinds = lows + 2 * highs
    for at in (np.flatnonzero(kinds == kind) for kind in g.distinct(kinds)):
        cut = Truncated(
            prior.select(at, x.shape),
            g.constant(-math.inf) if lows[at[0]] else g.elements(low, at, x.shape),
            g.constant(math.inf) if highs[at[0]] else g.elements(high, at, x.shape),
        )
        yield g.total(g.broadcast(log_between(cut.whole, cut.low, cut.high), at.shape))


def _is_idle(limit: Node, end: Node) -> g.Array:
    """For each element, whether the limit is just the end of the support."""
    if limit.free or end.free:
        return np.isinf(g.probes(limit, 1)[..., 0])
    return g.value_of(g.equal(limit, end))
