"""How heavy the tails of an expression can be, from its form and from the priors in it.

Data cannot make a tail heavier than the prior's, so what this proves needs no search. The rules
follow Liang, Hodgkinson and Mahoney's (2023) algebra of tails, as upper bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Set
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Affine, Mixture, Point
from bayeslang.distributions.limited import Limited
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.positive import LogNormal
from bayeslang.distributions.real import Normal
from bayeslang.graph import Node, Variable

# Their size is at most a multiple of their largest argument's.
_AS_LARGEST = {
    "add", "subtract", "negative", "abs", "sum", "cumsum", "scatter", "number", "floor",
    "ceil", "minimum", "maximum", "min", "max", "softplus", "log_add_exp", "log_sum_exp",
}  # fmt: skip
_PRODUCTS = ("multiply", "times", "matmul")


class Tail(NamedTuple):
    """An upper bound on how heavy the tail of |x| is."""

    weibull: float  # θ, if P(|x| > t) falls like exp(-t ^ (1 / θ)); infinite if more slowly
    pareto: float  # k, if it falls like t ^ (-1 / k); NaN if there is no telling

    def __mul__(self, other: Tail) -> Tail:  # type: ignore[override]
        """By Hölder's inequality."""
        return Tail(self.weibull + other.weibull, self.pareto + other.pareto)

    def __pow__(self, power: float) -> Tail:
        return Tail(self.weibull * power, self.pareto * power)

    def has_moment(self, order: float) -> bool:
        return order * self.pareto < 1

    @property
    def is_amplified(self) -> bool:
        """Whether an exponential or a pole may turn even a light tail into one with no moments."""
        return self.pareto == math.inf


BOUNDED, GAUSSIAN, LIGHT = Tail(0, 0), Tail(0.5, 0), Tail(math.inf, 0)
AMPLIFIED, UNKNOWN = Tail(math.inf, math.inf), Tail(math.inf, math.nan)


def heaviest(tails: Iterable[Tail]) -> Tail:
    table = np.array([BOUNDED, *tails])
    return AMPLIFIED if math.inf in table[:, 1] else Tail(*table.max(0))


def _lighter(first: Tail, second: Tail) -> Tail:
    return second if second.pareto < first.pareto or math.isnan(first.pareto) else first


def _exponential(exponent: Tail) -> Tail:
    return BOUNDED if exponent == BOUNDED else LIGHT if exponent.weibull < 1 else AMPLIFIED


class TailAlgebra:
    """The tails under the priors, as far as they decide whether a moment of this order exists.

    `measure` is asked about the `fitted` variables, and functions of them, that these leave open.
    """

    def __init__(
        self,
        laws: Mapping[Variable, Distribution],
        fitted: Set[Variable],
        measure: Callable[[Node], Tail],
        order: int,
    ) -> None:
        self._laws, self._fitted, self._measure, self._order = laws, fitted, measure, order
        self._tails: dict[Node, Tail] = {}

    def of(self, root: Node) -> Tail:
        for node in g.walk([root], self._looks_inside):
            if node not in self._tails:
                self._tails[node] = UNKNOWN  # to a law that leads back here
                self._tails[node] = self._by_rule(node)
        return self._tails[root]

    def _looks_inside(self, node: Node) -> bool:
        """Long chains are done from their start, so that the recursion stays shallow."""
        is_known = node.op in _AS_LARGEST or node.op in _PRODUCTS
        return is_known and node not in self._tails and not np.isfinite(node.bounds).all()

    def _by_rule(self, node: Node) -> Tail:
        if np.isfinite(node.bounds).all():
            return BOUNDED
        if isinstance(node, Variable):
            return self._of_variable(node)
        if not node.free:
            return UNKNOWN
        if node.op in _AS_LARGEST or node.primitive.moves:
            return heaviest(map(self.of, node.args[node.primitive.moves or slice(None)]))
        if node.op in _PRODUCTS:
            return self.of(node.args[0]) * self.of(node.args[1])
        match node.op, node.args:
            case "divide", (top, bottom):
                return self.of(top) * self._of_reciprocal(bottom)
            case "exp" | "expm1", (exponent,):
                return _exponential(self.of(exponent))
            case "power", (base, exponent) if exponent.free or exponent.size > 1:
                is_gentle = np.isfinite(exponent.bounds).all() and exponent.bounds[0] >= 0
                if is_gentle:
                    return self.of(base) ** exponent.bounds[1]
                return _exponential(self.of(exponent * g.log(g.absolute(base))))
            case "cholesky", (matrix,):
                return self.of(matrix) ** 0.5
            case "log" | "log1p", (x,):
                return self._of_log(x if node.op == "log" else 1 + x)
        base, power = _as_power(node)
        if base is node:
            return self._measured(node)
        return self.of(base) ** power if power > 0 else self._of_reciprocal(base) ** -power

    def _of_log(self, x: Node) -> Tail:
        ends = heaviest([self.of(x), self._of_reciprocal(x)])
        return Tail(1, 0) if math.isfinite(ends.pareto) else UNKNOWN

    def _of_reciprocal(self, node: Node) -> Tail:
        low, high = node.bounds
        if low > 0 or high < 0 or not node.free:
            return BOUNDED
        if node.op == "exp":
            return _exponential(self.of(node.args[0]))
        if node.op in ("multiply", "divide"):
            top, bottom = node.args
            other = self._of_reciprocal(bottom) if node.op == "multiply" else self.of(bottom)
            return self._of_reciprocal(top) * other
        base, power = _as_power(node)
        if base is not node:
            return self._of_reciprocal(base) ** power if power > 0 else self.of(base) ** -power
        if low < 0 < high or node.op == "abs":
            return AMPLIFIED
        return self._near_zero(node)

    def _near_zero(self, node: Node) -> Tail:
        """A likelihood may grow without bound as a scale shrinks, so a prior proves nothing."""
        return self._measured(1 / node)

    def _measured(self, node: Node) -> Tail:
        if node.op == "opaque" and all(v.discrete and self.of(v) == BOUNDED for v in node.free):
            return BOUNDED  # it has only so many values
        return self._measure(node) if node.free <= self._fitted else UNKNOWN

    def _of_variable(self, v: Variable) -> Tail:
        bound = self._of_law(self._laws[v]) if v in self._laws else UNKNOWN
        is_settled = bound.has_moment(self._order) or v not in self._fitted
        return bound if is_settled else _lighter(bound, self._measure(v))

    def _of_law(self, law: Distribution) -> Tail:
        if isinstance(law, Point):
            return self.of(law.x)
        if isinstance(law, Mixture | Limited):
            limits = [end for end in law.own if end.free]
            return heaviest([*map(self._of_law, law.parts), *map(self.of, limits)])
        if isinstance(law, Affine):
            return heaviest([self.of(law.shift), self.of(law.scale) * self._of_law(law.base)])
        if law.family is LogNormal:
            return _exponential(self._of_law(Normal(*law.args)))
        if not (law.family and law.is_proper):
            return UNKNOWN
        if isinstance(law, Member) and law.family.marginals:
            return self._of_law(law.marginals())
        shape = GAUSSIAN if law.family in (Normal, MvNormal) else LIGHT
        if law.family.tail_index:
            least = g.as_node(law.family.tail_index(*law.args)).bounds[0]
            shape = Tail(math.inf, 1 / least) if least > 0 else UNKNOWN
        if law.family.is_location_scale:
            centre, spread = map(self.of, law.args[-2:])
        elif isinstance(law, Member) and not (law.family.mean and law.family.variance):
            return UNKNOWN
        elif not law.free:
            return shape
        else:
            centre, spread = self.of(law.mean()), self.of(law.variance()) ** 0.5
        return heaviest([centre, spread * shape])


class ConditionalAlgebra(TailAlgebra):
    """The same under the posterior's own conditionals, where the priors are not enough."""

    def __init__(self, conditionals: Mapping[Variable, Distribution], prior: TailAlgebra) -> None:
        super().__init__(conditionals, prior._fitted, prior._measure, prior._order)
        self._prior = prior

    def _of_variable(self, v: Variable) -> Tail:
        bound = self._prior.of(v)
        if v not in self._laws or bound.has_moment(self._order):
            return bound
        return _lighter(bound, self._of_law(self._laws[v]))

    def _near_zero(self, node: Node) -> Tail:
        if not isinstance(node, Variable) or node not in self._laws:
            return super()._near_zero(node)
        law = self._laws[node]
        gamma = law.family and law.family.as_gamma and law.family.as_gamma(*law.args)
        if not gamma or not gamma[0].bounds[0] > 0:
            return UNKNOWN
        shape, rate, power = gamma
        if power < 0:
            return (LIGHT * self._of_reciprocal(rate)) ** (-1 / power)
        return (Tail(math.inf, 1 / shape.bounds[0]) * self.of(rate)) ** (1 / power)


def _as_power(node: Node) -> tuple[Node, float]:
    if node.op in ("square", "sqrt"):
        return node.args[0], 2 if node.op == "square" else 0.5
    if node.op == "power" and not node.args[1].free and node.args[1].size == 1:
        return node.args[0], node.args[1].bounds[0]
    return node, 1
