"""The methods that `use` can name. One definition here is all that a method needs."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bayeslang.errors import Problem
from bayeslang.inference.budget import Goal
from bayeslang.inference.engine import Choice
from bayeslang.inference.fit import Fit, Handover
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.methods import direct, grids, textbook
from bayeslang.inference.methods.attempts import Attempts, Route
from bayeslang.inference.methods.chains import survey
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.methods.gibbs import gibbs, plain_gibbs
from bayeslang.inference.methods.hamiltonian.hmc import hmc, nuts, plain_hmc
from bayeslang.inference.methods.importance import importance
from bayeslang.inference.methods.laplace import Laplace
from bayeslang.inference.methods.metropolis import metropolis, plain_metropolis
from bayeslang.inference.methods.options import (
    Options,
    Request,
    draws_of,
    points_of,
    proposal_of,
    start_of,
    step_of,
)
from bayeslang.inference.methods.quadrature import Quadrature
from bayeslang.inference.methods.routes import automatic, cost_of_chains
from bayeslang.inference.methods.running import Sampler
from bayeslang.inference.methods.smc import outline, smc
from bayeslang.inference.mode_search.modes import DENSE, find_modes, is_neck
from bayeslang.inference.rewrites.innovations import (
    SHORT_SERIES,
    with_innovations,
    with_maps_whitened,
)
from bayeslang.inference.rewrites.limits import with_limits
from bayeslang.inference.rewrites.plan import Plan, apply_rules, eliminate, is_finite_sum, sums

Run = Callable[[Joint, Request], Fit]  # raises `Handover` when it misses its accuracy
Rewrite = Callable[[Joint, Options], Plan]


def _summed(joint: Joint, options: Options) -> Plan:
    return apply_rules(joint, [sums]) if joint.continuous else Plan(joint)


def _without_funnels(joint: Joint, options: Options) -> Plan:
    plan = _summed(joint, options)
    is_short = plan.core.dimension <= SHORT_SERIES
    if "start" in options:
        return plan
    return with_maps_whitened(with_innovations(plan) if is_short else plan)


class Method(NamedTuple):
    name: str
    doc: str
    fit: Run
    options: tuple[str, ...]
    rewrite: Rewrite = _summed
    most: float = math.inf  # dimensions
    is_narrow: bool = False  # then a model beyond `most` gets every rewrite first
    takes_discrete: bool = True  # if not, a finite sum is simply added up

    def run(self, joint: Joint, request: Request) -> Fit:
        size = joint.dimension + sum(v.size for v in joint.discrete)
        if is_finite_sum(joint) and not self.takes_discrete:
            return FiniteSum(joint)
        if joint.discrete and not self.takes_discrete:
            names = listed(v.name for v in joint.discrete)
            raise Handover(f"{self.name} needs continuous parameters, and cannot sum out {names}")
        if size > self.most:
            most = f"at most {self.most} dimensions"
            raise Handover(f"{self.name} works in {most}, not the {size} of {joint.names}")
        return self.fit(joint, request)


METHODS: dict[str, Method] = {}


def method(*options: str, **traits: Any) -> Callable[[Run], Run]:
    """Registers a function `use_NAME`. Its docstring is the method's help."""

    def register(fit: Run) -> Run:
        name = fit.__name__.removeprefix("use_")
        METHODS[name] = Method(name, fit.__doc__ or "", fit, options, **traits)
        return fit

    return register


def by_name(joint: Joint, choice: Choice, rng: Generator) -> Attempts:
    """The one route of a named method."""
    chosen = METHODS[choice.name]
    plan = chosen.rewrite(joint, choice.options)
    if chosen.is_narrow and plan.core.dimension > chosen.most:
        plan = eliminate(joint)
    if not choice.options.keys() & {"start", "proposal"}:  # which list the parameters as declared
        plan = with_limits(plan)

    def take(rng: Generator, goal: Goal) -> Fit:
        if not plan.core.supports:
            return FiniteSum(plan.core)
        goal = goal._replace(draws=draws_of(choice.options, plan.core))
        return chosen.run(plan.core, Request(choice.options, rng, goal))

    reason = f"{choice.name} was chosen by name" if plan.core.supports else ""
    cost = cost_of_chains(plan, joint)._replace(least=0)  # it was asked for, so it is begun
    route = Route(choice.name, reason, plan, cost, take, is_last_word=True)
    return Attempts(joint, [lambda: route], choice, rng, Goal.of(choice.options))


def _by_chains(
    tuned: Callable[..., Fit], plain: Callable[..., Sampler] | None, joint: Joint, request: Request
) -> Fit:
    """The plain sampler serves the options of a textbook."""
    if plain and Choice(options=request.options).is_textbook:
        return textbook.run(plain, joint, request)
    (options, rng, goal), (target, modes) = request, survey(joint)
    return tuned(target, modes, rng, goal, start_of(options, target))


@method("ess", "effort")
def use_auto(joint: Joint, request: Request) -> Fit:
    """The cheapest method that is accurate. A sampler stops at an effective sample size of ess."""
    return automatic(joint, request.rng, request.goal).solution().fit


@method(rewrite=lambda joint, _: eliminate(joint), takes_discrete=False)
def use_exact(joint: Joint, request: Request) -> Fit:
    """Refuses to approximate: only formulas and finite sums will do."""
    raise Problem(
        "unreliable",
        f"The posterior of {joint.names} has no closed form and is not a finite sum.",
        "Write use auto to let a numerical method find it.",
    )


@method(most=2, is_narrow=True, takes_discrete=False)
def use_quadrature(joint: Joint, request: Request) -> Fit:
    """Adaptive numerical integration, in one or two dimensions."""
    return Quadrature(joint)


@method("points", most=4, is_narrow=True, takes_discrete=False)
def use_grid(joint: Joint, request: Request) -> Fit:
    """A sum over an even grid, with this many points for each dimension."""
    return grids.Grid(*outline(joint, np.random.default_rng(0)), points_of(request.options))


@method("points", most=6, is_narrow=True, takes_discrete=False)
def use_hermite(joint: Joint, request: Request) -> Fit:
    """The Gauss-Hermite rule at the peak, with this many points for each dimension."""
    return grids.Hermite(*outline(joint, np.random.default_rng(0)), points_of(request.options))


@method(most=1000, takes_discrete=False)  # the covariance is a dense matrix
def use_laplace(joint: Joint, request: Request) -> Fit:
    """A Normal approximation around the peak, on the scale on which parameters were written."""
    for name in ("quadrature", "importance"):  # an accurate fit gives the approximation's error
        with suppress(Handover):
            accurate = METHODS[name].run(joint, request)
            break
    else:
        accurate = use_hmc(joint, request)
    return Laplace(joint, accurate)


@method("draws", most=2, is_narrow=True)
def use_inverse(joint: Joint, request: Request) -> Fit:
    """Independent draws through the inverse distribution function, in one or two dimensions."""
    return direct.inverse(joint, request.rng, request.goal)


@method("draws", "proposal", most=10, is_narrow=True)
def use_rejection(joint: Joint, request: Request) -> Fit:
    """Independent draws, accepted under a multiple of the proposal's density."""
    options, rng, goal = request
    return direct.rejection(*outline(joint, rng), rng, goal, proposal_of(options))


@method("draws", "proposal", most=DENSE, is_narrow=True)
def use_importance(joint: Joint, request: Request) -> Fit:
    """Weighted draws from a proposal; by default a Student-t fitted to each peak."""
    options, rng, goal = request
    if proposal := proposal_of(options):
        return direct.stated_importance(*outline(joint, rng), rng, goal, proposal)
    return importance(*outline(joint, rng), rng, goal)


# A random walk in more dimensions would take hours.
@method("draws", "proposal", "start", "effort", *textbook.OPTIONS, most=200)
def use_metropolis(joint: Joint, request: Request) -> Fit:
    """Metropolis-Hastings chains: a tuned random walk, or proposal = fn(x) = F."""
    step = step_of(request.options)
    tuned, plain = partial(metropolis, proposal=step), partial(plain_metropolis, proposal=step)
    return _by_chains(tuned, plain, joint, request)


@method("draws", "start", "effort", *textbook.OPTIONS, rewrite=lambda joint, _: Plan(joint))
def use_gibbs(joint: Joint, request: Request) -> Fit:
    """Chains that draw each parameter in turn, given all the others."""
    return _by_chains(gibbs, plain_gibbs, joint, request)


@method("draws", "start", "effort", *textbook.OPTIONS, rewrite=_without_funnels)
def use_hmc(joint: Joint, request: Request) -> Fit:
    """Hamiltonian Monte Carlo chains, which follow the gradient of the log density."""
    return _by_chains(hmc, plain_hmc, joint, request)


@method("draws", "start", "effort", rewrite=_without_funnels)
def use_nuts(joint: Joint, request: Request) -> Fit:
    """The no-U-turn sampler: like hmc, but each chain chooses the length of each trajectory."""
    return _by_chains(nuts, None, joint, request)


@method("draws", rewrite=_without_funnels, most=300)  # random walks in more do not settle
def use_smc(joint: Joint, request: Request) -> Fit:
    """Sequential Monte Carlo: particles that move by stages from a wide start to the posterior."""
    target, modes = survey(joint)
    if modes and any(is_neck(target, mode) for mode in find_modes(target)):
        raise Handover("the posterior has a funnel, whose neck the particles of smc would miss")
    return smc(target, modes, request.rng, request.goal)
