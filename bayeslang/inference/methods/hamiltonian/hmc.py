"""Hamiltonian Monte Carlo: many chains in lockstep, which share one warm-up."""

import math

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import (
    Sampler,
    require_proper_at,
    run_chains,
    starting_points,
)
from bayeslang.inference.methods.crossings import Crossings, jump
from bayeslang.inference.methods.hamiltonian.adaptation import (
    Chains,
    Stage,
    fit_metric,
    lengthen,
    warm_up,
)
from bayeslang.inference.methods.hamiltonian.dynamics import Reports, Transition, lockstep
from bayeslang.inference.methods.hamiltonian.metric import Metric
from bayeslang.inference.methods.hamiltonian.potential import Potential
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.provenance import sampler

HMC = sampler("hmc")
_FEWEST_CHAINS, _MOST_CHAINS = 8, 64
_SETTLING = 20  # moves in which jumps share the chains out among the modes
_CAREFUL = (0.93, 0.985)  # the acceptances that are tuned for, in turn, while trajectories diverge


def hmc(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    start: Array = None,
    transition: Transition = lockstep,
) -> MonteCarlo:
    goal.budget.report(HMC, "warming up")
    count = _chain_count(target)
    points = starting_points(target, modes, rng, count, start)
    chains = Chains(Potential(target, count), points, transition, rng, goal.budget)
    if modes and modes[0].is_regular:
        chains.tune(metric=Metric.diagonal(np.linalg.norm(modes[0].factor, axis=1)))
    crossings = warm_up(chains, len(modes) < 2 and bool(target.funnels), is_surveyed=bool(modes))
    run = _Run(chains, modes if len(modes) > 1 else [], crossings)
    require_proper_at(target.joint, run.read(chains.state.points), rng)
    for _ in range(_SETTLING * bool(run.modes or crossings.moves)):
        run.advance()
    for acceptance in _CAREFUL:
        try:
            return run_chains(run, goal, rng)
        except Handover:
            if not run.fault() or goal.budget.left < 0:
                raise
        run.take_care(acceptance)
    return run_chains(run, goal, rng)


def plain_hmc(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal, points: Array
) -> Sampler:
    """From these points, with a step and a metric that were tuned on other chains."""
    count = _chain_count(target)
    others = starting_points(target, modes, rng, count)
    chains = Chains(Potential(target, count), others, lockstep, rng, goal.budget)
    crossings = warm_up(chains, recentre=False, is_surveyed=True)
    crossings.moves = []
    chains.aim(Potential(target, points.shape[1]).in_double(), points)
    return _Run(chains, [], crossings)


def _chain_count(target: Target) -> int:
    """Chains are added until their arithmetic outweighs the fixed cost of the calls."""
    balanced = 2 ** round(math.log2(3 * target.work(0) / target.cost))
    return int(np.clip(balanced, _FEWEST_CHAINS, _MOST_CHAINS))


class _Run(Sampler):
    method = HMC

    def __init__(self, chains: Chains, modes: list[Mode], crossings: Crossings) -> None:
        super().__init__(chains.target, modes, chains.potential.chains)
        self.chains, self.reports, self.crossings = chains, Reports(), crossings

    def advance(self) -> Array:
        chains = self.chains
        self.reports.append(chains.move())
        if self.modes:
            points = jump(self.target.log_density, self.modes, chains.rng, chains.state.points)
            chains.aim(chains.potential, points)
        if self.crossings.moves:
            values = self.crossings.move(self.read(chains.state.points), chains.rng)
            chains.aim(chains.potential, chains.target.points(values))
        return chains.state.points

    def report(self) -> dict[str, float]:
        return self.reports.figures()

    def fault(self) -> str:
        return self.reports.fault()

    def take_care(self, acceptance: float) -> None:
        chains = self.chains
        chains.aim(chains.potential.in_double(), chains.state.points)
        chains.tune(step=0.6 * chains.tuning.step)
        fit_metric(chains, *chains.run(Stage(30, acceptance))[:2])
        lengthen(chains, chains.run(Stage(15, acceptance)).points)
        self.reports.clear()
