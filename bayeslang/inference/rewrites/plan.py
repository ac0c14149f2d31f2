"""Choosing which variables to eliminate, and in what order."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from bayeslang import graph as g
from bayeslang.distributions.limited import Truncated
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.chain import sum_chain
from bayeslang.inference.rewrites.gaussian import integrate_gaussian
from bayeslang.inference.rewrites.kernels import integrate_kernel, integrate_tail
from bayeslang.inference.rewrites.process import integrate_process
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.rewrites.summation import sum_out

MAX_STATES = 2_000_000  # a finite sum is taken over at most this many
Rule = Callable[[Joint, Collection[Variable]], Step | None]
_UNSUMMED = 1000  # dimensions that a discrete variable counts for, if it is in no finite sum
_MANY_INTEGRALS = 100  # terms of a sum that each need a numerical integral
_PAST_QUADRATURE = 2.5  # dimensions that so many count for: harder than two, easier than three


class Plan(NamedTuple):
    """The posterior as a `core`, left to a method, and the other variables given the core."""

    core: Joint
    steps: tuple[Step, ...] = ()
    definitions: Mapping[Variable, Node] = {}  # variables that are expressions in the core's
    notes: tuple[str, ...] = ()  # on how the core was rewritten, for `explain`

    @property
    def difficulty(self) -> float:
        if not is_finite_sum(self.core):
            return self.core.dimension + _UNSUMMED * len(self.core.discrete)
        # A truncated family needs a numerical integral for every term of the sum.
        is_numeric = any(isinstance(step.conditional, Truncated) for step in self.steps)
        return _PAST_QUADRATURE * (is_numeric and self.core.states > _MANY_INTEGRALS)


def is_finite_sum(joint: Joint) -> bool:
    """Whether the discrete variables can be listed, one that has no end included."""
    lone = [v.size for v in joint.discrete] == [1]
    return not joint.continuous and (lone or joint.states <= MAX_STATES)


def _kernels(joint: Joint, keep: Collection[Variable]) -> Step | None:
    for v in sorted(joint.supports.keys() - keep, key=lambda v: (-v.size, -v.serial)):
        if step := integrate_kernel(joint, v) or integrate_tail(joint, v):
            return step
    return None


def sums(joint: Joint, keep: Collection[Variable]) -> Step | None:
    """Discrete variables go one by one, unless all that is left is one finite sum."""
    if is_finite_sum(joint) and not keep:
        return None
    candidates = [v for v in joint.discrete if v not in keep]
    candidates.sort(key=lambda v: len(g.free_in(joint.involving([v]))))
    return next(filter(None, (sum_out(joint, v) or sum_chain(joint, v) for v in candidates)), None)


def _vector_sums(joint: Joint, keep: Collection[Variable]) -> Step | None:
    return sums(joint, keep) if joint.continuous and any(v.shape for v in joint.discrete) else None


def apply_rules(joint: Joint, rules: Sequence[Rule], keep: Collection[Variable] = ()) -> Plan:
    steps: list[Step] = []
    while step := next((s for rule in rules if (s := rule(joint, keep))), None):
        steps.append(step)
        joint = step.rest
    return Plan(joint, tuple(steps))


def eliminate(joint: Joint, keep: Collection[Variable] = ()) -> Plan:
    """The plan that leaves the least. One elimination can bar another, so two orders are tried."""
    first = apply_rules(joint, [integrate_process, integrate_gaussian, _kernels, sums], keep)
    if first.difficulty <= 1 + sum(v.size for v in keep) or not first.steps:
        return first
    blocks = [step for step in first.steps if step.conditional.family is MvNormal]
    if not joint.discrete and blocks and 2 * blocks[0].variable.size > joint.dimension:
        return first
    second = apply_rules(joint, [_vector_sums, _kernels, integrate_gaussian, sums], keep)
    return second if second.difficulty < first.difficulty else first
