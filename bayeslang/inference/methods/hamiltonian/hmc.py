"""Hamiltonian Monte Carlo: many chains at once, which share one warm-up."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import require_proper_at, starting_points
from bayeslang.inference.methods.crossings import Crossings, jump
from bayeslang.inference.methods.hamiltonian.adaptation import Chains, take_care, warm_up
from bayeslang.inference.methods.hamiltonian.dynamics import Reports, Transition, lockstep
from bayeslang.inference.methods.hamiltonian.metric import Metric
from bayeslang.inference.methods.hamiltonian.nuts import no_u_turn
from bayeslang.inference.methods.hamiltonian.potential import Potential
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.provenance import Provenance, sampler

_FEWEST_CHAINS, _MOST_CHAINS = 8, 64
_RIFE = 0.02  # a share of divergences that the first care would not mend
_SETTLING = 20  # moves in which jumps share the chains out among the modes
_DRAWS_A_MOVE = 40  # a typical run's draws, over the moves of its warm-up


@dataclass(frozen=True)
class Hamiltonian:
    """A sampler. All warm up in lockstep, which costs least."""

    method: Provenance
    transition: Transition
    cares: tuple[float, ...]  # the acceptances that are tuned for, in turn, after divergences

    def __call__(
        self,
        target: Target,
        modes: list[Mode],
        rng: np.random.Generator,
        goal: Goal,
        start: Array = None,
    ) -> MonteCarlo:
        goal.budget.report(self.method, "warming up")
        count = _chain_count(target)
        points = starting_points(target, modes, rng, count, start)
        chains = Chains(Potential(target, count), points, rng, goal.budget)
        if modes and modes[0].is_regular:
            chains.tune(metric=Metric.diagonal(modes[0].sds))
        recentre = len(modes) < 2 and bool(target.funnels)
        crossings = warm_up(chains, recentre, is_surveyed=bool(modes))
        run = _Run(self, chains, modes if len(modes) > 1 else [], crossings)
        require_proper_at(target.joint, run.read(chains.state.points), rng)
        for _ in range(_SETTLING * bool(run.modes or crossings.moves)):
            run.advance()
        cares = list(self.cares)
        while True:
            try:
                return run_chains(run, goal, rng)
            except Handover:
                if not run.fault(0) or not cares or goal.budget.left < 0:
                    raise
            if run.reports.divergent_share > _RIFE and len(cares) == len(self.cares):
                del cares[0]
            if len(cares) == 1:  # in case rounding is to blame
                chains.aim(chains.potential.in_double(), chains.state.points)
            take_care(chains, cares.pop(0))
            run.reports = Reports()


hmc = Hamiltonian(sampler("hmc"), lockstep, (0.93, 0.985, 0.998))
nuts = Hamiltonian(sampler("nuts"), no_u_turn, (0.95, 0.995))


def plain_hmc(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal, points: Array
) -> Sampler:
    """From these points, with a step and a metric that were tuned on other chains."""
    count = _chain_count(target)
    others = starting_points(target, modes, rng, count)
    chains = Chains(Potential(target, count), others, rng, goal.budget)
    crossings = warm_up(chains, recentre=False, is_surveyed=True)
    crossings.moves = []
    chains.aim(Potential(target, points.shape[1]).in_double(), points)
    return _Run(hmc, chains, [], crossings)


def _chain_count(target: Target) -> int:
    """More chains share the fixed cost of the calls, but each must warm up."""
    balanced = 2 ** round(math.log2(_DRAWS_A_MOVE * target.work(0) / target.cost) / 2)
    return int(np.clip(balanced, _FEWEST_CHAINS, _MOST_CHAINS))


class _Run(Sampler):
    def __init__(
        self, kind: Hamiltonian, chains: Chains, modes: list[Mode], crossings: Crossings
    ) -> None:
        super().__init__(chains.target, modes, chains.potential.chains)
        self.method, self.transition = kind.method, kind.transition
        self.chains, self.reports, self.crossings = chains, Reports(), crossings

    def advance(self) -> Array:
        chains = self.chains
        self.reports.add(chains.move(self.transition))
        if self.modes:
            points = jump(self.target.log_density, self.modes, chains.rng, chains.state.points)
            chains.aim(chains.potential, points)
        if self.crossings.moves:
            values = self.crossings.move(self.read(chains.state.points), chains.rng)
            points = chains.target.points(values)  # a gap too small for the values is lost
            is_kept = np.isfinite(points).all(0)
            chains.aim(chains.potential, np.where(is_kept, points, chains.state.points))
        return chains.state.points

    def report(self) -> dict[str, float]:
        return self.reports.figures()

    def fault(self, length: int) -> str:
        return self.reports.fault(self.method, length)
