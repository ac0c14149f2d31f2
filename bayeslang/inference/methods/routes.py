"""The routes that `auto` may take, as a table. A method's module is imported only when it runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.composite import Mixture
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.inference.budget import Budget, Cost, Goal
from bayeslang.inference.engine import AUTO
from bayeslang.inference.fit import Fit, Handover
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import Joint, is_opaque, listed
from bayeslang.inference.methods.attempts import Attempts, Route, Take
from bayeslang.inference.methods.crossed.structure import crossed_effects
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.methods.latent.structure import (
    MAX_HYPERPARAMETERS,
    Structure,
    structure_of,
)
from bayeslang.inference.mode_search.modes import DENSE, find_modes, is_neck
from bayeslang.inference.mode_search.propriety import require_proper_around, require_proper_scales
from bayeslang.inference.mode_search.starts import phases_in
from bayeslang.inference.rewrites.gaussian import integrate_gaussian
from bayeslang.inference.rewrites.innovations import (
    SHORT_SERIES,
    has_innovations,
    with_innovations,
    with_maps_whitened,
)
from bayeslang.inference.rewrites.limits import with_limits
from bayeslang.inference.rewrites.plan import Plan, apply_rules, eliminate, is_finite_sum, sums
from bayeslang.inference.target import Target
from bayeslang.numerics.ode.solution import solutions_in
from bayeslang.numerics.optimise import Mode

_CONCAVE = 250  # dimensions up to which a concave density is near enough to its Normal for weights
_OPAQUE = 12  # dimensions up to which a core with a costly gradient, as a block's, is worth it
_HESSIAN_WORK = 1e7  # element operations that a Hessian by finite differences may cost in more
# The evaluations of the density that an easy fit takes, by which a route estimates its cost.
_NODES, _WEIGHTED_DRAWS = 2e3, 6e3
_LATENT_WORK = 100  # element operations to draw one latent value, beside the density
_PEAK_PRECISION = 0.02  # of the search for the core's modes, which only start a sampler
_SOLVER_ROOM = 2.5e11  # element operations for chains through a solver, where few rows cost much


class Situation:
    """What the routes ask about a joint. `plan` has everything eliminated that can be."""

    def __init__(self, joint: Joint, budget: Budget) -> None:
        self.joint, self.budget = joint, budget
        self.whitened: Any = None  # the coordinates of a latent model, once they are fitted
        self.was_too_slow = False  # the last chains were sound, but ran out of budget

    @cached_property
    def plan(self) -> Plan:
        return with_limits(eliminate(self.joint))

    @property
    def core(self) -> Joint:
        return self.plan.core

    @property
    def size(self) -> int:
        return self.core.dimension

    @property
    def left(self) -> str:
        are = "dimension is" if self.size == 1 else "dimensions are"
        return f"{self.size} continuous {are} left ({self.core.names})"

    @cached_property
    def scales(self) -> list[g.Node]:
        """The random scales of groups of effects."""
        priors = [self.joint.priors.get(v) for v in self.core.supports if v.size > 2]
        return [scale for _, scale in filter(None, map(location_and_scale, priors))]

    @cached_property
    def is_mixed(self) -> bool:
        """Whether a prior is a mixture, whose wide part may hold mass and yet have no peak."""
        priors = [self.joint.priors.get(v) for v in self.core.continuous]
        chosen = g.free_in(arg for prior in priors if prior for arg in prior.args)
        return any(isinstance(p, Mixture) for p in priors) or any(v.discrete for v in chosen)

    @cached_property
    def target(self) -> Target:
        return Target(self.core)

    @cached_property
    def modes(self) -> list[Mode]:
        """The core's, if they can be found cheaply and say where the mass is."""
        if self.size > _CONCAVE or self.scales:
            return []
        if any(has_innovations(self.joint, v) for v in self.core.supports):
            return []
        target = self.target
        is_costly = target.is_opaque and self.size**2 * target.cost > _HESSIAN_WORK
        if self.size > (_OPAQUE if is_costly else DENSE) and not target.is_concave:
            return []
        modes = find_modes(target, precision=_PEAK_PRECISION, budget=self.budget)
        require_proper_around(target, modes)
        is_mixed = len(modes) > 1 and not all(mode.is_regular for mode in modes)
        return [] if is_mixed or any(is_neck(target, mode) for mode in modes) else modes

    @cached_property
    def whole(self) -> Plan:
        """With only the discrete variables summed out, if that leaves none."""
        summed = apply_rules(self.joint, [sums])
        return self.plan if summed.core.discrete else with_limits(summed)

    @cached_property
    def whole_target(self) -> Target:
        """Effects are standardised by their priors, unless those are Gaussian already."""
        target = Target(core := self.whole.core)
        loose = [v for v in target.funnels if core.priors[v].family not in (Normal, MvNormal)]
        return Target(core, {v: np.zeros(v.shape) for v in loose}) if loose else target

    @cached_property
    def structure(self) -> Structure | None:
        """Not for a density with many peaks, which one Gaussian surrogate would hide."""
        target = self.whole_target
        if self.is_mixed or target.is_opaque or phases_in(target.node) or len(self.modes) > 1:
            return None
        return structure_of(target)

    @cached_property
    def innovations(self) -> Plan:
        return with_innovations(self.whole)

    @property
    def is_smooth(self) -> bool:
        return not self.core.discrete and not any(v.discrete for v in g.free_in(self.scales))


def _evaluation(plan: Plan) -> int:
    return g.work_of(plan.core.terms).operations


def cost_of_chains(plan: Plan, joint: Joint) -> Cost:
    rows = sum(term.size for term in g.Sum(joint.terms).terms)  # of data and of priors
    cost = Cost.of_chains(_evaluation(plan), rows)
    return cost._replace(room=max(cost.room, _SOLVER_ROOM)) if solutions_in(joint.terms) else cost


def _crossed(at: Situation) -> Route | None:
    """Before any elimination, which for such effects is costly even to set up."""
    crossed = crossed_effects(at.joint)
    if crossed is None or not 0 < crossed.rest.dimension <= MAX_HYPERPARAMETERS:
        return None

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.crossed.sampling import collapsed_gibbs

        return collapsed_gibbs(at.joint, crossed, rng, goal)

    reason = f"crossed effects fall into {len(crossed.blocks)} blocks, each integrated out in turn"
    plan = Plan(at.joint)
    cost = Cost.foreseen(_WEIGHTED_DRAWS * _evaluation(plan))
    return Route("collapsed Gibbs", reason, plan, cost, take)


def _sum(at: Situation) -> Route | None:
    if not is_finite_sum(at.core):
        return None
    reason = f"a finite sum over {at.core.names} is left"
    reason = reason if at.core.supports else "nothing is left to integrate"
    return Route("exact", reason, at.plan, Cost(), lambda *_: FiniteSum(at.core), is_last_word=True)


def _window(at: Situation) -> Route | None:
    if [(math.isfinite(v.bounds[0]), v.bounds[1]) for v in at.core.discrete] != [(True, math.inf)]:
        return None
    (v,) = at.core.discrete
    # Eliminating a parameter that the elements of an array share would tie them together.
    plan = Plan(at.joint) if v.shape else at.plan

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.windows import summed_in_window

        return summed_in_window(plan.core, v, lambda rest: automatic(rest, rng, goal).solution())

    return Route(
        "exact", f"{v.name} is summed as far as it has mass", plan, Cost(), take, is_last_word=True
    )


def _quadrature(at: Situation) -> Route | None:
    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.quadrature import Quadrature

        return Quadrature(at.core)

    if at.size > 2 or at.core.discrete:
        return None
    return Route("quadrature", at.left, at.plan, Cost.foreseen(_NODES * _evaluation(at.plan)), take)


def _importance(at: Situation) -> Route | None:
    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.importance import importance

        return importance(at.target, at.modes, rng, goal)

    if at.core.discrete or at.is_mixed or not at.modes:
        return None
    reason = f"{at.left}, few enough for a fitted proposal"
    cost = Cost.foreseen(_WEIGHTED_DRAWS * at.target.cost)
    return Route("importance", reason, at.plan, cost, take)


def _mixture_importance(at: Situation) -> Route | None:
    """A solver costs as much for a few chains as for hundreds of draws."""

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.population import population

        return population(at.target, at.modes, rng, goal)

    route = _importance(at) if solutions_in(at.core.terms) else None
    reason = f"{at.left}, on a curved ridge that a mixture can follow"
    return route and route._replace(reason=reason, take=take)


def _latent(at: Situation, take: Take) -> Route | None:
    if not at.is_smooth or at.structure is None:
        return None
    latent, hyper = (sum(u.size for u in x) for x in at.structure[:2])
    reason = f"{latent} latent values are near a Gaussian, given {hyper} other dimensions"
    cost = Cost.foreseen(_WEIGHTED_DRAWS * (at.whole_target.cost + _LATENT_WORK * latent))
    return Route("nested Laplace", reason, at.whole, cost, take)


def _latent_by_weights(at: Situation) -> Route | None:
    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.latent import surrogate, weights, whitened

        assert at.structure
        fitted = surrogate.Surrogate(at.whole_target, at.structure, goal.budget)
        at.whitened = whitened.Whitened(fitted, rng, goal.budget)
        return weights.by_weights(at.whitened, goal)

    return _latent(at, take)


def _latent_by_chains(at: Situation) -> Route | None:
    """With the surrogate that the weights left, if they got so far."""

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.latent.chains import by_chains

        return by_chains(at.whitened, goal)

    return _latent(at, take) if at.whitened else None


def _hmc(at: Situation, reason: str, plan: Plan, modes: list[Mode], name: str = "hmc") -> Route:
    plan = plan if modes else with_maps_whitened(plan)

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.chains import survey
        from bayeslang.inference.methods.hamiltonian.hmc import hmc, nuts

        outline = (Target(plan.core), modes) if modes else survey(plan.core, True, goal.budget)
        try:
            return (hmc if name == "hmc" else nuts)(*outline, rng, goal)
        except Handover as failure:
            at.was_too_slow = failure.effort > 0
            raise

    return Route(name, reason, plan, cost_of_chains(plan, at.joint), take)


def _hmc_on_core(at: Situation) -> Route | None:
    """Eliminating pays only if it halves the dimensions, and leaves a cheap gradient."""
    if not at.is_smooth:
        return None
    size = at.whole.core.dimension
    is_affordable = at.size <= _OPAQUE or not is_opaque(at.core.terms)
    pays = size <= at.size or (2 * at.size <= size and is_affordable)
    return _hmc(at, at.left, at.plan, at.modes) if pays else None


def _hmc_on_whole(at: Situation) -> Route | None:
    if not at.is_smooth or (size := at.whole.core.dimension) <= at.size:
        return None
    return _hmc(at, f"all {size} dimensions are better sampled at once", at.whole, [])


def _hmc_on_innovations(is_short: bool) -> Callable[[Situation], Route | None]:
    """A long series pins its scale down, and is then easier to sample as declared."""

    def route(at: Situation) -> Route | None:
        if not at.is_smooth or (at.whole.core.dimension <= SHORT_SERIES) != is_short:
            return None
        reason = f"{at.whole.core.dimension} dimensions are sampled"
        return _hmc(at, reason, at.innovations, []) if at.innovations is not at.whole else None

    return route


def _gibbs(at: Situation) -> Route | None:
    if not at.joint.discrete:
        return None
    # With a Gaussian block integrated out, the whole core is evaluated for each element.
    plan = apply_rules(at.joint, [integrate_gaussian])
    if sum(v.size for v in plan.core.supports) > DENSE or plan.core.states == math.inf:
        plan = Plan(at.joint)

    def take(rng: np.random.Generator, goal: Goal) -> Fit:
        from bayeslang.inference.methods.gibbs import gibbs

        return gibbs(Target(plan.core), [], rng, goal)

    reason = f"{listed(v.name for v in at.joint.discrete)} is better sampled than summed out"
    return Route("gibbs", reason, plan, cost_of_chains(plan, at.joint), take)


def _nuts(at: Situation) -> Route | None:
    """It is surer than lockstep but no quicker, so it needs as much as was spent on that."""
    if not at.is_smooth or at.was_too_slow:
        return None
    route = _hmc(at, "trajectories of one length did not do", at.whole, [], "nuts")
    return route._replace(cost=route.cost._replace(least=max(route.cost.least, at.budget.spent)))


ROUTES: list[Callable[[Situation], Route | None]] = [
    _crossed,
    _sum,
    _window,
    _quadrature,
    _importance,
    _mixture_importance,
    _latent_by_weights,
    _latent_by_chains,
    _hmc_on_innovations(is_short=True),
    _hmc_on_core,
    _hmc_on_whole,
    _hmc_on_innovations(is_short=False),
    _gibbs,
    _nuts,
]


def automatic(joint: Joint, rng: np.random.Generator, goal: Goal) -> Attempts:
    require_proper_scales(joint)
    situation = Situation(joint, goal.budget)
    return Attempts(joint, [partial(route, situation) for route in ROUTES], AUTO, rng, goal)
