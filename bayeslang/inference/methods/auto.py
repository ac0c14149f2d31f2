"""The choice of method: the cheapest route that meets the accuracy contract."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.inference.engine import Choice
from bayeslang.inference.fit import Fit, Handover
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.peaks import (
    find_peaks,
    is_neck,
    nowhere_possible,
    require_proper,
    require_proper_around,
)
from bayeslang.inference.rewrites.gaussian import integrate_gaussian
from bayeslang.inference.rewrites.plan import Plan, apply_rules, eliminate, is_finite_sum, sums
from bayeslang.inference.rewrites.shocks import as_shocks, has_shocks
from bayeslang.inference.target import Target, location_and_scale
from bayeslang.numerics.optimise import Summit

SKIPPABLE = ("quadrature", "importance")
_IMPORTANCE_UP_TO = 60  # dimensions
_CONCAVE_UP_TO = 250
_DIFFERENCES_UP_TO = 12  # dimensions in which HMC can afford finite differences
_SHORT_SERIES = 120
_WINDOWS = (64, 512, 4096, 32768)  # values of an endless discrete variable that are summed over


class Solution(NamedTuple):
    plan: Plan
    fit: Fit
    reasons: tuple[str, ...] = ()  # for `explain`


def solve(joint: Joint, choice: Choice, rng: np.random.Generator, skipped: int = 0) -> Solution:
    """After a query was let down, the first `skipped` of the `SKIPPABLE` methods are left out."""
    if not joint.known > -math.inf:
        raise nowhere_possible(joint.names)
    if choice.name == "auto":
        return _automatic(joint, choice.options, rng, skipped)
    try:
        return _by_name(joint, choice, rng)
    except Handover as failure:
        raise unreliable(
            joint, [str(failure)], "Try use auto, which picks a method that suits the model."
        ) from None


def auto(joint: Joint, options: Mapping[str, Any], rng: np.random.Generator) -> Fit:
    """Numerically, with nothing integrated out first."""
    return _numerically(joint, Plan(joint), options, rng, 0).fit


def unreliable(joint: Joint, reasons: list[str], remedy: str) -> Problem:
    return Problem(
        "unreliable", f"No reliable answer for {joint.names}: {'; '.join(reasons)}.", remedy
    )


def _by_name(joint: Joint, choice: Choice, rng: np.random.Generator) -> Solution:
    from bayeslang.inference.methods.registry import METHODS

    method = METHODS[choice.name]
    plan = eliminate(joint) if choice.name == "exact" else Plan(joint)
    if method.sums_discrete and plan.core.continuous:
        plan = apply_rules(joint, [sums]) if not plan.steps else plan
    if method.max_dimension and plan.core.dimension > method.max_dimension:
        plan = eliminate(joint)
    if choice.name in ("hmc", "smc") and plan.core.dimension <= _SHORT_SERIES:
        core, definitions = (
            as_shocks(plan.core) if "start" not in choice.options else (plan.core, {})
        )
        plan = Plan(core, plan.steps, definitions)
    if not plan.core.supports or (
        is_finite_sum(plan.core) and (choice.name == "exact" or method.max_dimension)
    ):
        return Solution(plan, FiniteSum(plan.core))
    fit = method.run(plan.core, choice.options, rng)
    if hasattr(fit, "as_step"):
        plan = Plan(plan.core, (*plan.steps, fit.as_step()))
    return Solution(plan, fit, (f"{choice.name} was chosen by name",))


def _automatic(
    joint: Joint, options: Mapping[str, Any], rng: np.random.Generator, skipped: int
) -> Solution:
    _require_proper_scales(joint)
    return _numerically(joint, eliminate(joint), options, rng, skipped)


def _require_proper_scales(joint: Joint) -> None:
    """Checked before any elimination, since only the standardised model can be followed to a
    scale of zero."""
    scales = [found[1] for prior in joint.priors.values() if (found := location_and_scale(prior))]
    if joint.doubtful & g.free_in(scales) and joint.dimension > 2 and not joint.discrete:
        loose = Target(joint).uncentred()
        starts = 0.3 * np.random.default_rng(0).standard_normal((loose.size, 2))
        require_proper(loose, starts, np.zeros((loose.size, 0)))


def _numerically(
    joint: Joint, plan: Plan, options: Mapping[str, Any], rng: np.random.Generator, skipped: int
) -> Solution:
    if is_finite_sum(plan.core):
        left = (
            f"a finite sum over {plan.core.names} is left"
            if plan.core.supports
            else "nothing is left to integrate"
        )
        return Solution(plan, FiniteSum(plan.core), (left,))
    failures: list[str] = []
    for reason, attempt in _routes(joint, plan, float(options.get("ess", 1000)), rng, skipped):
        try:
            used, fit = attempt()
            return Solution(used, fit, (*failures, reason))
        except Handover as failure:
            failures.append(str(failure))
    raise unreliable(
        plan.core,
        failures[-2:],
        "Tighter priors, centred and scaled predictors, or `in ordered` for labels that can be "
        "swapped often help.",
    )


Attempt = Callable[[], tuple[Plan, Fit]]


def _routes(
    joint: Joint, plan: Plan, ess: float, rng: np.random.Generator, skipped: int
) -> Iterator[tuple[str, Attempt]]:
    """The routes worth trying, cheapest first, each with the reason for it."""
    core, size = plan.core, plan.core.dimension
    left = f"{size} continuous dimension{'s are' if size != 1 else ' is'} left ({core.names})"
    if len(core.discrete) == 1 and _is_endless(core.discrete[0]):
        reason = f"{core.discrete[0].name} is summed as far as it has mass"
        yield reason, lambda: _windowed(plan, ess, rng)
    if not core.discrete and size <= 2 and not skipped:
        from bayeslang.inference.methods.quadrature import Quadrature

        yield left, lambda: (plan, Quadrature(core))
    scales = [
        found[1]
        for v in core.supports
        if v.size > 2 and (found := location_and_scale(joint.priors.get(v)))
    ]
    peaks: list[Summit] = []
    has_funnel = bool(scales) or any(has_shocks(joint, v) for v in core.supports)
    if not core.discrete and not has_funnel and size <= _CONCAVE_UP_TO:
        from bayeslang.inference.methods.importance import importance

        target = Target(core)
        if size <= _IMPORTANCE_UP_TO or target.is_concave:
            peaks = find_peaks(target, precision=0.02)
            require_proper_around(target, peaks)
            reason = f"{left}, few enough for a fitted proposal"
            is_mixed = len(peaks) > 1 and not all(peak.is_round for peak in peaks)
            if is_mixed or any(is_neck(target, peak) for peak in peaks):
                peaks = []  # such peaks say nothing about where the mass is
            if peaks and skipped < 2:
                yield reason, lambda: (plan, importance(target, peaks, rng, ess))
    if not core.discrete and not any(v.discrete for v in g.free_in(scales)):
        yield from _chains(joint, plan, left, peaks, ess, rng)
    if joint.discrete:
        from bayeslang.inference.methods.chains import Goal
        from bayeslang.inference.methods.gibbs import gibbs

        collapsed = apply_rules(joint, [integrate_gaussian])
        collapsed = (
            collapsed if collapsed.core.states < math.inf and _is_small(collapsed) else Plan(joint)
        )
        reason = f"{listed(v.name for v in joint.discrete)} is better sampled than summed out"
        yield reason, lambda: (collapsed, gibbs(collapsed.core, rng, Goal(ess)))


def _is_endless(v: g.Variable) -> bool:
    return not v.shape and math.isfinite(v.bounds[0]) and math.isinf(v.bounds[1])


def _is_small(plan: Plan) -> bool:
    """Whether it is affordable to evaluate the whole core once for each of its elements."""
    return sum(v.size for v in plan.core.supports) <= _IMPORTANCE_UP_TO


def _chains(
    joint: Joint, plan: Plan, left: str, peaks: list[Summit], ess: float, rng: np.random.Generator
) -> Iterator[tuple[str, Attempt]]:
    core, size = plan.core, plan.core.dimension
    whole = apply_rules(joint, [sums])
    is_larger = not whole.core.discrete and whole.core.dimension > size
    is_opaque = any(node.op == "opaque" for node in g.walk(core.terms))
    pays = 2 * size <= whole.core.dimension and (size <= _DIFFERENCES_UP_TO or not is_opaque)
    options = [(left, plan, peaks)] if pays or not is_larger else []
    if is_larger:
        options.append(
            (f"all {whole.core.dimension} dimensions are better sampled at once", whole, [])
        )
    shocks, definitions = as_shocks(whole.core if not whole.core.discrete else core)
    if definitions:
        plain = Plan(shocks, (plan if whole.core.discrete else whole).steps, definitions)
        # A long series pins its scale down, and is then easier to sample as declared.
        place = 0 if shocks.dimension <= _SHORT_SERIES else len(options)
        options.insert(place, (f"{shocks.dimension} dimensions are sampled", plain, []))
    for reason, chosen, starts in options:
        yield reason, partial(_hamiltonian, chosen, starts, ess, rng)


def _hamiltonian(
    plan: Plan, peaks: list[Summit], ess: float, rng: np.random.Generator
) -> tuple[Plan, Fit]:
    from bayeslang.inference.methods.chains import Goal
    from bayeslang.inference.methods.hmc import hmc

    return plan, hmc(plan.core, peaks, rng, Goal(ess))


def _windowed(plan: Plan, ess: float, rng: np.random.Generator) -> tuple[Plan, Fit]:
    """Sum over ever more values of an endless variable, until its last ones have no mass."""
    (v,) = plan.core.discrete
    support = plan.core.supports[v]
    for width in _WINDOWS:
        last = v.bounds[0] + width
        cut = support.with_limits(support.low, g.constant(last))
        step = sums(plan.core._replace(supports=plan.core.supports | {v: cut}), ())
        if step is None:
            break
        rest = _automatic(step.rest, {"ess": ess}, rng, 0)
        if rest.plan.steps:
            break
        edge = step.conditional.sf(g.constant(last - width / 4))
        if (rest.fit.expect(edge, 1e-3).value if edge.free else g.value_of(edge)) < 1e-10:
            return Plan(rest.plan.core, (*plan.steps, step)), rest.fit
    raise Handover(f"{v.name} has mass over too many values to be summed")
