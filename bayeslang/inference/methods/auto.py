"""The choice of method: the cheapest route that meets the accuracy contract.

A method's module is imported only when its route is taken.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.distributions.support import finite
from bayeslang.errors import Problem
from bayeslang.inference.fit import Fit, Handover, average
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import Joint, is_opaque, listed
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.mode_search.modes import find_modes, is_neck
from bayeslang.inference.mode_search.propriety import require_proper_around, require_proper_scales
from bayeslang.inference.rewrites.gaussian import integrate_gaussian
from bayeslang.inference.rewrites.innovations import SHORT_SERIES, has_innovations, with_innovations
from bayeslang.inference.rewrites.plan import Plan, apply_rules, eliminate, is_finite_sum, sums
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.rewrites.summation import sum_out
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode

SKIPPABLE = ("quadrature", "importance")
_IMPORTANCE_UP_TO = 60  # dimensions
_CONCAVE_UP_TO = 250
_DIFFERENCES_UP_TO = 12  # dimensions in which finite differences are affordable
_HESSIAN_WORK = 1e7  # element operations that a Hessian by finite differences may cost in more
_WINDOWS = (64, 180, 512, 1450, 4096, 32768)  # how many values of an endless variable are summed
_RUNGS = np.geomspace(1, 1e6, 280)  # where mass is looked for beyond a window, in its widths


class Solution(NamedTuple):
    plan: Plan
    fit: Fit
    reasons: tuple[str, ...] = ()  # for `explain`
    solved: Mapping[g.Variable, g.Node] = {}  # by observed equalities, before the plan was made

    @property
    def replacements(self) -> list[Mapping[g.Variable, g.Node]]:
        """Applied in turn, these write the declared variables in those of the plan."""
        parts = [step.parts for step in self.plan.steps]
        return [found for found in (self.solved, *parts, self.plan.definitions) if found]


class _Route(NamedTuple):
    reason: str
    take: Callable[[], Solution]


def automatic(
    joint: Joint, options: Mapping[str, Any], rng: np.random.Generator, skipped: int = 0
) -> Solution:
    """After a query was let down, the first `skipped` of the `SKIPPABLE` methods are left out."""
    require_proper_scales(joint)
    plan = eliminate(joint)
    core = plan.core
    if is_finite_sum(core):
        reason = f"a finite sum over {core.names} is left"
        reason = reason if core.supports else "nothing is left to integrate"
        return Solution(plan, FiniteSum(core), (reason,))
    failures: list[str] = []
    for reason, take in _Router(joint, plan, float(options.get("ess", 1000)), rng).routes(skipped):
        try:
            return take()._replace(reasons=(*failures, reason))
        except Handover as failure:
            failures.append(str(failure))
    raise unreliable(
        core,
        failures[-2:],
        "Tighter priors, centred and scaled predictors, or `in ordered` for labels that can be "
        "swapped often help.",
    )


def unreliable(joint: Joint, reasons: list[str], remedy: str) -> Problem:
    message = f"No reliable answer for {joint.names}: {'; '.join(reasons)}."
    return Problem("unreliable", message, remedy)


class _Router:
    """`plan` is the joint with everything eliminated that can be."""

    def __init__(self, joint: Joint, plan: Plan, ess: float, rng: np.random.Generator) -> None:
        self.joint, self.plan, self.core, self.ess, self.rng = joint, plan, plan.core, ess, rng
        size = self.size = plan.core.dimension
        are = "dimension is" if size == 1 else "dimensions are"
        self.left = f"{size} continuous {are} left ({plan.core.names})"

    def routes(self, skipped: int) -> Iterator[_Route]:
        """Those worth trying, cheapest first."""
        core, joint = self.core, self.joint
        if len(core.discrete) == 1 and _is_endless(v := core.discrete[0]):
            yield _Route(f"{v.name} is summed as far as it has mass", partial(self._windowed, v))
        if not core.discrete:
            if self.size <= 2 and skipped < 1:
                yield _Route(self.left, self._quadrature)
            placed = [location_and_scale(joint.priors.get(v)) for v in core.supports if v.size > 2]
            scales = [scale for _, scale in filter(None, placed)]
            has_funnel = scales or any(has_innovations(joint, v) for v in core.supports)
            target, modes = (None, []) if has_funnel else self._survey()
            if target and modes and skipped < 2:
                reason = f"{self.left}, few enough for a fitted proposal"
                yield _Route(reason, partial(self._importance, target, modes))
            if not any(v.discrete for v in g.free_in(scales)):
                yield from self._hamiltonian_routes(modes)
        if joint.discrete:
            names = listed(v.name for v in joint.discrete)
            yield _Route(f"{names} is better sampled than summed out", self._gibbs)

    def _survey(self) -> tuple[Target | None, list[Mode]]:
        """The core's peaks, if they can be found cheaply and say where the mass is."""
        if self.size > _CONCAVE_UP_TO:
            return None, []
        target = Target(self.core)
        is_costly = target.is_opaque and self.size**2 * target.cost > _HESSIAN_WORK
        most = _DIFFERENCES_UP_TO if is_costly else _IMPORTANCE_UP_TO
        if self.size > most and not target.is_concave:
            return None, []
        modes = find_modes(target, precision=0.02)
        require_proper_around(target, modes)
        is_mixed = len(modes) > 1 and not all(mode.is_regular for mode in modes)
        return target, [] if is_mixed or any(is_neck(target, mode) for mode in modes) else modes

    def _hamiltonian_routes(self, modes: list[Mode]) -> list[_Route]:
        """On the core, on the model with only its sums taken, and on its innovations."""

        def route(reason: str, plan: Plan, modes: list[Mode]) -> _Route:
            return _Route(reason, partial(self._hmc, plan, modes))

        summed = apply_rules(self.joint, [sums])
        whole = self.plan if summed.core.discrete else summed
        size = whole.core.dimension
        has_slopes = self.size <= _DIFFERENCES_UP_TO or not is_opaque(self.core.terms)
        pays = 2 * self.size <= size and has_slopes
        routes = [route(self.left, self.plan, modes)] if pays or size <= self.size else []
        if size > self.size:
            routes.append(route(f"all {size} dimensions are better sampled at once", whole, []))
        if (decorrelated := with_innovations(whole)).definitions:
            # A long series pins its scale down, and is then easier to sample as declared.
            place = 0 if size <= SHORT_SERIES else len(routes)
            routes.insert(place, route(f"{size} dimensions are sampled", decorrelated, []))
        return routes

    def _quadrature(self) -> Solution:
        from bayeslang.inference.methods.quadrature import Quadrature

        return Solution(self.plan, Quadrature(self.core))

    def _importance(self, target: Target, modes: list[Mode]) -> Solution:
        from bayeslang.inference.methods.importance import importance

        return Solution(self.plan, importance(target, modes, self.rng, self.ess))

    def _hmc(self, plan: Plan, modes: list[Mode]) -> Solution:
        from bayeslang.inference.methods.chains import Goal, survey
        from bayeslang.inference.methods.hmc import hmc

        outline = (Target(plan.core), modes) if modes else survey(plan.core, rough=True)
        return Solution(plan, hmc(*outline, self.rng, Goal(self.ess)))

    def _gibbs(self) -> Solution:
        from bayeslang.inference.methods.chains import Goal
        from bayeslang.inference.methods.gibbs import gibbs

        # With a Gaussian block integrated out, the whole core is evaluated for each element.
        plan = apply_rules(self.joint, [integrate_gaussian])
        size = sum(v.size for v in plan.core.supports)
        if size > _IMPORTANCE_UP_TO or plan.core.states == math.inf:
            plan = Plan(self.joint)
        return Solution(plan, gibbs(Target(plan.core), [], self.rng, Goal(self.ess)))

    def _windowed(self, v: g.Variable) -> Solution:
        """Sum over ever more values of an endless variable, until the rest have no mass."""
        # Eliminating a parameter that the elements of an array share would tie them together.
        plan = Plan(self.joint) if v.shape else self.plan
        core, support = plan.core, plan.core.supports[v]
        for width in _WINDOWS:
            window = support.with_limits(support.low, g.constant(v.bounds[0] + width))
            step = _summed_over(core, v, window)
            if step is None:
                break
            try:
                rest = automatic(step.rest, {"ess": self.ess}, self.rng)
            except Problem as problem:
                if problem.kind != "impossible":
                    raise
                continue  # the data may need a larger value
            if rest.plan.steps:
                break
            points = next(rest.fit.point_sets(1e-3))
            (edge,) = points.evaluate([g.total(step.conditional.sf(window.high - width / 4))])
            if average(edge, points.weights) < 1e-8 and _holds_all(core, v, width, rest.fit):
                return Solution(Plan(rest.plan.core, (*plan.steps, step)), rest.fit)
        raise Handover(f"{v.name} has mass over too many values to be summed")


def _summed_over(joint: Joint, v: g.Variable, values: Support) -> Step | None:
    return sum_out(joint._replace(supports=joint.supports | {v: values}), v)


def _holds_all(joint: Joint, v: g.Variable, width: int, fit: Fit) -> bool:
    """Whether a window leaves out no mass, nor anything that a variance would feel.

    The other variables are tried where the fit puts them, and where their priors do.
    """
    offsets = np.append(np.arange(width), g.distinct(np.round(width * _RUNGS)))
    step = _summed_over(joint, v, finite(v.bounds[0] + offsets))
    if step is None:
        return False
    rng = np.random.default_rng(0)
    tried = fit.draw(rng, 60)
    if tried:
        target = Target(step.rest)
        scattered = target.values(target.scatter(rng, 60))
        tried = {w: np.concatenate([x, scattered[w]], -1) for w, x in tried.items()}
    # One power is for the gaps between rungs, and two are for the variance.
    importance = np.where(offsets < width, 0, (offsets / width) ** 3)
    beyond = g.total(step.conditional.args[0] * importance)
    log, share = g.evaluate([step.rest.log_density, beyond], tried)
    return not (log + np.log(share) > np.fmax.reduce(log) + math.log(1e-12)).any()


def _is_endless(v: g.Variable) -> bool:
    return math.isfinite(v.bounds[0]) and math.isinf(v.bounds[1])
