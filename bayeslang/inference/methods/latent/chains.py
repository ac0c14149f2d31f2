"""Nested Laplace, made exact by chains in its whitened coordinates."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import CALL, Goal
from bayeslang.inference.diagnostics import SUPERCHAINS
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.methods.bridge import bridged
from bayeslang.inference.methods.hamiltonian.dynamics import Reports, Tuning, lockstep, split
from bayeslang.inference.methods.hamiltonian.metric import Metric
from bayeslang.inference.methods.hamiltonian.potential import Potential, State
from bayeslang.inference.methods.latent.surrogate import Gaussian, Surrogate
from bayeslang.inference.methods.latent.weights import Weigher
from bayeslang.inference.methods.latent.whitened import Whitened, log_normal
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.points import Values
from bayeslang.provenance import sampler

_CHAINS = 64  # or half as many, once their arithmetic outweighs the calls
_WINDOWS, _WINDOW = 3, 5  # of the chains' warm-up, and the draws in each
_SELDOM, _MOST_STEPS = 0.15, 8  # the acceptance and the leapfrog steps at which plain HMC is better
_ACCEPTANCE = 0.85  # of trajectories, for which the step is tuned
_MOVES = 0.7  # of the hyperparameters, that should succeed for each draw
_JUST_OVER = 1.001  # lest rounding add one to the steps that divide a trajectory evenly


def by_chains(whitened: Whitened, goal: Goal) -> MonteCarlo:
    goal.budget.report(_Chains.method, "warming up")
    return run_chains(_Chains(whitened), goal, whitened.rng)


class _Given:
    """The potential of z, given each chain's hyperparameters."""

    def __init__(self, surrogate: Surrogate, whole: Potential, gaussian: Gaussian) -> None:
        self.surrogate, self.whole, self.chains = surrogate, whole, whole.chains
        self.gaussian = gaussian
        self.points: Array = None  # the target's, at the last gradient

    def gradient(self, z: Array) -> Array:
        self.points = self.surrogate.points(self.gaussian.theta, self.gaussian.draw(z))
        return self.gaussian.whiten(self.whole.gradient(self.points)[self.surrogate.latent])

    def logp(self, z: Array) -> Array:
        """At the z of the last gradient."""
        return self.whole.logp(self.points) - self.gaussian.log_det / 2


class _Chains(Sampler):
    """The hyperparameters move with z held, and so carry the latent values along (Knorr-Held and
    Rue 2002). Then z moves by Hamiltonian dynamics, which for a Gaussian are a rotation."""

    method = sampler("hmc")
    patience = 4

    def __init__(self, whitened: Whitened) -> None:
        target, rng, hyper = whitened.target, whitened.rng, whitened.surrogate.hyper
        super().__init__(target, [], _CHAINS // (1 + (target.cost > CALL)))
        self.whitened, self.rng, self.whole = whitened, rng, Potential(target, self.count)
        self.tuning = Tuning(
            Metric.diagonal(np.ones(whitened.size)), 0.5, math.pi / 2, lengths=(1, 1)
        )
        self.reports, self.rates = Reports(), list[float]()
        self._log_weights: list[Array] = []  # of the draws under the proposal, for the evidence
        self.proposal = whitened.first_proposal()
        theta = self.proposal.draw(rng, 2 * self.count)
        z = rng.standard_normal((whitened.size, 2 * self.count))
        logp = whitened.place(whitened.at(theta), z)[1]
        starts = np.repeat(
            np.argsort(self._log_proposal(theta, z) - logp)[:SUPERCHAINS],
            self.count // SUPERCHAINS,
        )
        self.theta, self.z, self.logp = theta[:, starts], z[:, starts], logp[starts]
        self.tries = min(len(hyper), 1)  # moves of the hyperparameters for each draw
        self._warm_up()

    def _log_proposal(self, theta: Array, z: Array) -> Array:
        return self.proposal.log_density(theta) + log_normal(z)

    def _warm_up(self) -> None:
        hyper, seen = self.whitened.surrogate.hyper, []
        for window in range(_WINDOWS):
            for i in range(_WINDOW):
                self.reports = Reports()
                seen.append(self.advance()[hyper])
                step = self.tuning.adapted(
                    self.reports.acceptance, _ACCEPTANCE, 1 + i + window
                ).step
                self.tuning = self.tuning._replace(step=min(step, self.tuning.duration))
            later = np.hstack(seen[len(seen) // 4 :])
            self.proposal = self.proposal.refit(later, np.ones(later.shape[1]))
        rate = np.mean(self.rates[-_WINDOW:] or [1])
        if rate < _SELDOM or self.tuning.steps > _MOST_STEPS:
            raise Handover("the latent values are too far from their Gaussian approximation")
        step = _JUST_OVER * self.tuning.duration / self.tuning.steps
        self.tuning = self.tuning._replace(step=step)
        self.tries *= math.ceil(_MOVES / rate)
        self.reports, self.rates, self._log_weights = Reports(), [], []

    def _move_hyperparameters(self) -> None:
        proposal, rng, theta = self.proposal, self.rng, self.theta
        trial, back = proposal.trial(rng, theta)
        logp = self.whitened.place(self.whitened.at_draws(trial), self.z)[1]
        moved = np.log(rng.random(self.count)) < logp - self.logp + back
        self.theta, self.logp = np.where(moved, trial, theta), np.where(moved, logp, self.logp)
        self.rates.append(moved.mean())

    def advance(self) -> Array:
        surrogate = self.whitened.surrogate
        for _ in range(self.tries):
            self._move_hyperparameters()
        given = _Given(surrogate, self.whole, self.whitened.at(self.theta))
        state, before = State(self.z, self.logp, given.gradient(self.z)), given.points
        (self.z, logp, _), report = lockstep(given, self.tuning, state, self.rng, split)
        points, self.logp = np.where(logp != self.logp, given.points, before), logp
        self.reports.add(report)
        self.whitened.budget.spend(
            (1 + report.steps) * (self.whole.work + 2 * surrogate.work(self.count))
        )
        self._log_weights.append(logp - self._log_proposal(self.theta, self.z))
        return points

    def evidence(self, values: Values, rng: np.random.Generator) -> Estimate:
        own = np.ravel(self._log_weights[: g.batch_of(values.values()) // self.count], "F")
        theta = self.proposal.draw(rng, len(own))
        with self.whitened.budget.aside():
            fresh = Weigher(self.whitened, rng).weighed(theta)[1] - self.proposal.log_density(theta)
        return bridged(own, fresh, self.target.constant)

    def report(self) -> dict[str, float]:
        return self.reports.figures() | {"jumps": float(np.mean(self.rates or [1]))}

    def fault(self, length: int) -> str:
        return self.reports.fault(self.method, length)
