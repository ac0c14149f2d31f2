"""Exact draws through a Gaussian surrogate: by importance weights, or else by whitened chains."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import CALL, Budget, Goal
from bayeslang.inference.diagnostics import SUPERCHAINS, kish_ess
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.methods.chains import Sampler, require_proper_at, run_chains
from bayeslang.inference.methods.hamiltonian.dynamics import Reports, Tuning, lockstep, split
from bayeslang.inference.methods.hamiltonian.metric import Metric
from bayeslang.inference.methods.hamiltonian.potential import Potential, State
from bayeslang.inference.methods.importance import (
    CHEAP,
    Proposal,
    bridged,
    tempered,
    weighted_sample,
)
from bayeslang.inference.methods.latent.skewing import Skewed
from bayeslang.inference.methods.latent.surrogate import Gaussian, Surrogate
from bayeslang.inference.mode_search.symmetries import involutions
from bayeslang.inference.points import Values
from bayeslang.numerics.optimise import Mode, newton
from bayeslang.numerics.rules import log_sum_exp, normalised
from bayeslang.provenance import sampler

_ROUNDS = 8  # of fitting the surrogate and then moving the hyperparameters to its mode
_SETTLED = 0.5  # the length, in sds, of a move after which the surrogate is not fitted again
_LAYERS = ((0.75, 20.0, 1.0), (0.25, 3.0, 1.3))  # wide, since scales have long tails
_NOISE = 1e-6  # nats; ill-conditioned covariances leave as much in a log density
_GAIN = 0.7  # nats, two sds from the mode, for which the surrogate is worth refining
_STARTS = 3  # from the priors, beside the mode so far
_RAY = np.array([0, 1, 2, 3, 4.5, 6, 9])  # distances along a hyperparameter, most often a log
_LINES, _SHARES = 8, np.linspace(0, 1.5, 12)  # where other peaks of the latent values are sought
_VALLEY = 5  # nats by which the density rises again, on the way to another
_NEGLIGIBLE = 15  # nats of mass below the best mode
_BLOCK = 300_000  # latent values that are drawn at a time
_PILOT, _PILOTS = 300, 3  # draws in the first batch, and the batches before the weights are judged
_GOOD = 0.6  # the efficiency from which batches grow quickly
_USABLE = 0.15  # the efficiency below which chains do better
_PROBES = 96  # draws from which the scatter of the latent values' log weights is judged
_SMOOTH, _ROUGHEST = 0.7, 1.1  # the scatter at which it shows in the weights, and rules them
_WORST_SHAPE = 0.4  # Pareto's k of the weights
_CHAINS = 64  # or half as many, once their arithmetic outweighs the calls
_WINDOWS, _WINDOW = 3, 5  # of the chains' warm-up, and the draws in each
_SELDOM, _MOST_STEPS = 0.15, 8  # the acceptance and the leapfrog steps at which plain HMC is better
_MOVES = 0.7  # of the hyperparameters, that should succeed for each draw


class Whitened:
    """The posterior of the hyperparameters, and of the standard Normal behind the latent values."""

    def __init__(self, surrogate: Surrogate, rng: np.random.Generator, budget: Budget) -> None:
        self.surrogate, self.target, self.rng, self.budget = (
            surrogate,
            surrogate.target,
            rng,
            budget,
        )
        self.size = len(surrogate.latent)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, 1))
        self._z = signs, -signs
        self.modes = self._modes()
        self._require_one_peak()
        self.proposal = Skewed(Proposal.at(self.modes)._replace(layers=_LAYERS))

    def placed(self, theta: Array, *zs: Array) -> Iterator[tuple[Array, Array]]:
        """For each z, the target's points and the log density there in these coordinates."""
        gaussian, spend = self.surrogate.at(theta), self.budget.spend
        spend(self.surrogate.work(theta.shape[1]))
        for z in zs:
            points = self.surrogate.points(theta, gaussian.draw(z))
            log = self.target.log_density(points) - gaussian.log_det / 2
            spend(self.target.work(len(log)))
            yield points, np.where(log < np.inf, log, -np.inf)

    def place(self, theta: Array, z: Array) -> tuple[Array, Array]:
        return next(self.placed(theta, z))

    def _blocks(self, count: int) -> list[Array]:
        return np.array_split(np.arange(count), min(-(-count * self.size // _BLOCK), count))

    def _bound(self, theta: Array) -> Array:
        """The evidence lower bound of the latent values. Unlike Laplace's formula it cannot be
        high where the surrogate is poor. The same few z serve for all, so that it is smooth."""
        parts = [theta[:, at] for at in self._blocks(theta.shape[1])]
        return np.concatenate(
            [np.mean([log for _, log in self.placed(part, *self._z)], 0) for part in parts]
        )

    def _modes(self) -> list[Mode]:
        """Of the hyperparameters. The search from the priors needs a surrogate that is fitted."""
        hyper, rng = self.surrogate.hyper, np.random.default_rng(0)
        theta, others = np.zeros((len(hyper), 1)), self.target.scatter(rng, _STARTS)[hyper]
        starts, last = theta, 0 * theta
        for left in reversed(range(_ROUNDS)):
            self.surrogate.refit(theta)
            if not len(hyper):
                return [Mode(theta[:, 0], 0.0, np.eye(0), True)]
            modes = newton(self._bound, starts, precision=0.05, noise=_NOISE)
            if not modes:
                break
            best = max([m for m in modes if m.is_regular] or modes[:1], key=lambda m: m.log_mass)
            self._refine_if_needed(best)
            distance = np.linalg.norm(np.linalg.lstsq(best.factor, best.point - theta[:, 0])[0])
            is_settled = distance < _SETTLED
            if best.is_regular and (is_settled or not left) and not others.size:
                return [
                    m for m in modes if m.is_regular and m.log_mass > best.log_mass - _NEGLIGIBLE
                ]
            move = best.point[:, None] - theta
            theta, last = theta + (move if (move * last).sum() >= 0 else move / 2), move
            starts = np.column_stack([m.point for m in modes if m.is_regular or m is best])
            if distance < 4 * _SETTLED or left == 1:
                starts, others = np.hstack([starts, others, self._further(best)]), others[:, :0]
        raise Handover("the Laplace approximation to the hyperparameters has no smooth peak")

    def _further(self, mode: Mode) -> Array:
        """Starts where the bound rises again: far along each axis, or at a mirror image."""
        size, target = len(mode.point), self.target
        rays = (
            mode.point[:, None, None] + np.hstack([np.eye(size), -np.eye(size)])[..., None] * _RAY
        )
        logs = self._bound(rays.reshape(size, -1)).reshape(rays.shape[1:])
        risen = np.where(logs > np.minimum.accumulate(logs, 1) + 1, logs, -np.inf)
        crests = rays[:, np.arange(2 * size), risen.argmax(1)][:, risen.max(1) > -np.inf]
        values = target.values(self.surrogate.points(mode.point[:, None], self.surrogate.centre))
        flips = involutions(target.joint, values, reach=np.inf)
        return np.hstack(
            [crests, *[target.points(flip(values))[self.surrogate.hyper] for flip in flips]]
        )

    def _require_one_peak(self) -> None:
        """On the way from the latent values' centre to draws of their priors, it must not rise."""
        surrogate, theta = self.surrogate, self.modes[0].point[:, None]
        ends = self.target.scatter(np.random.default_rng(0), _LINES)[surrogate.latent]
        lines = (surrogate.centre + share * (ends - surrogate.centre) for share in _SHARES)
        logs = np.array([self.target.log_density(surrogate.points(theta, u)) for u in lines])
        if (logs > np.minimum.accumulate(logs) + _VALLEY).any() and logs[0, 0] > -np.inf:
            raise Handover("the latent values have several peaks, which a Gaussian would hide")

    def _refine_if_needed(self, mode: Mode) -> None:
        if mode.is_regular and not self.surrogate.is_refined:
            ends = mode.point[:, None] + 2 * np.pad(
                np.hstack([mode.factor, -mode.factor]), ((0, 0), (1, 0))
            )
            plain = self._bound(ends)
            self.surrogate.is_refined = True
            gains = self._bound(ends) - plain
            self.surrogate.is_refined = (gains - gains[0]).max() > _GAIN

    def scatter(self) -> float:
        """The sd of the log weights that is due to the latent values alone."""
        z = self.rng.standard_normal((self.size, _PROBES))
        theta = self.modes[0].point[:, None]
        return float(
            np.nan_to_num(np.std(self.place(theta, z)[1] - self.log_proposal(theta, z)), nan=np.inf)
        )

    def log_proposal(self, theta: Array, z: Array) -> Array:
        normal = -0.5 * np.einsum("ij,ij->j", z, z) - self.size * g.LOG_ROOT_TAU
        return normal + self.proposal.log_density(theta)

    def weighed(self, count: int) -> tuple[Array, Array]:
        """Draws of the target's points from the surrogate, and their log weights."""
        points, log = np.empty((self.target.size, count)), np.empty(count)
        for at in self._blocks(count):
            theta, z = (
                self.proposal.draw(self.rng, len(at)),
                self.rng.standard_normal((self.size, len(at))),
            )
            points[:, at[0] : at[-1] + 1], found = self.place(theta, z)
            log[at] = found - self.log_proposal(theta, z)
        if log.max() == -np.inf:
            raise Handover("no draw from the Laplace approximation is possible under the model")
        return points, log


def by_weights(whitened: Whitened, goal: Goal) -> MonteCarlo:
    """Adaptive multiple importance sampling (Cornuet et al. 2012): every draw is weighed against
    the mixture of all proposals so far. It leaves the proposal fitted, even if it fails."""
    if (scatter := whitened.scatter()) > _ROUGHEST:
        raise Handover(f"the log weights of the latent values scatter by {scatter:.1f}")
    target, hyper, ess = whitened.target, whitened.surrogate.hyper, goal.ess
    points, numerators, used = np.empty((target.size, 0)), np.empty(0), []
    count, surrogate = _PILOT + 30 * len(hyper), whitened.surrogate
    each = target.cost + (surrogate.pattern.cost + 10 * whitened.size) * (
        1 + 4 * surrogate.is_refined
    )
    wanted = np.clip(CHEAP / each, ess, 4 * ess)
    while True:
        more, log = whitened.weighed(count)
        used.append((whitened.proposal, math.log(count)))
        points = np.hstack([points, more])
        numerators = np.append(numerators, log + whitened.proposal.log_density(more[hyper]))
        mixture = log_sum_exp(np.array([q.log_density(points[hyper]) + n for q, n in used]), 0)
        log = numerators - mixture + math.log(len(numerators))
        size = kish_ess(normalised(log))
        whitened.proposal = whitened.proposal.refit(points[hyper], tempered(log, 0.2 * count)[0])
        if len(used) == 1:
            require_proper_at(target.joint, target.values(points), whitened.rng)
        is_hopeless = len(used) >= _PILOTS and size < _USABLE * len(log)
        if size >= wanted or is_hopeless:
            try:
                return weighted_sample(target, points, log, _WORST_SHAPE, ess)
            except Handover:
                if is_hopeless or scatter > _SMOOTH or size > 1.3 * wanted:
                    raise
        goal.budget.report("nested Laplace", "weighing draws", min(size / wanted, 1))
        needed = len(log) * (1.06 * wanted / size - 1 if size < wanted else 0.5)
        count = int(np.clip(needed, 50, len(log) * (3 if size > _GOOD * len(log) else 1)))


def by_chains(whitened: Whitened, goal: Goal) -> MonteCarlo:
    goal.budget.report(_Chains.method, "warming up")
    return run_chains(_Chains(whitened), goal, whitened.rng)


class _Given:
    """The potential of z, given each chain's hyperparameters."""

    def __init__(self, surrogate: Surrogate, whole: Potential, theta: Array) -> None:
        self.surrogate, self.whole, self.theta, self.chains = surrogate, whole, theta, whole.chains
        self.gaussian: Gaussian = surrogate.at(theta)
        self.points: Array = None  # the target's, at the last gradient

    def gradient(self, z: Array) -> Array:
        self.points = self.surrogate.points(self.theta, self.gaussian.draw(z))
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
        theta = whitened.proposal.draw(rng, 2 * self.count)
        z = rng.standard_normal((whitened.size, 2 * self.count))
        logp = whitened.place(theta, z)[1]
        starts = np.repeat(
            np.argsort(whitened.log_proposal(theta, z) - logp)[:SUPERCHAINS],
            self.count // SUPERCHAINS,
        )
        self.theta, self.z, self.logp = theta[:, starts], z[:, starts], logp[starts]
        self.tries = min(len(hyper), 1)  # moves of the hyperparameters for each draw
        seen = []
        for window in range(_WINDOWS):
            for i in range(_WINDOW):
                seen.append(self.advance()[hyper])
                miss = self.reports[-1].acceptance.mean() - 0.85
                step = self.tuning.step * math.exp(2 * miss / math.sqrt(1 + i + window))
                self.tuning = self.tuning._replace(step=min(step, self.tuning.duration))
            later = np.hstack(seen[len(seen) // 4 :])
            whitened.proposal = whitened.proposal.refit(later, np.ones(later.shape[1]))
        rate = np.mean(self.rates[-_WINDOW:] or [1])
        if rate < _SELDOM or self.tuning.steps > _MOST_STEPS:
            raise Handover("the latent values are too far from their Gaussian approximation")
        self.tuning = self.tuning._replace(step=1.001 * self.tuning.duration / self.tuning.steps)
        self.tries *= math.ceil(_MOVES / rate)
        self.reports.clear()
        self.rates.clear()

    def _move_hyperparameters(self) -> None:
        proposal, rng, theta = self.whitened.proposal, self.rng, self.theta
        trial, back = proposal.trial(rng, theta)
        logp = self.whitened.place(trial, self.z)[1]
        moved = np.log(rng.random(self.count)) < logp - self.logp + back
        self.theta, self.logp = np.where(moved, trial, theta), np.where(moved, logp, self.logp)
        self.rates.append(moved.mean())

    def advance(self) -> Array:
        """The target's points, and in a last row their log importance weights."""
        surrogate = self.whitened.surrogate
        for _ in range(self.tries):
            self._move_hyperparameters()
        given = _Given(surrogate, self.whole, self.theta)
        state, before = State(self.z, self.logp, given.gradient(self.z)), given.points
        (self.z, logp, _), report = lockstep(given, self.tuning, state, self.rng, split)
        points, self.logp = np.where(logp != self.logp, given.points, before), logp
        self.reports.append(report)
        self.whitened.budget.spend(
            (1 + report.steps) * (self.whole.work + surrogate.work(self.count) / 2)
        )
        return np.vstack([points, logp - self.whitened.log_proposal(self.theta, self.z)])

    def read(self, draws: Array) -> Values:
        self._log_weights = draws[-1]
        return self.target.values(draws[:-1])

    def evidence(self, values: Values, rng: np.random.Generator) -> Estimate:
        own = self._log_weights
        return bridged(own, self.whitened.weighed(len(own))[1], self.target.constant)

    def report(self) -> dict[str, float]:
        return self.reports.figures() | {"jumps": float(np.mean(self.rates or [1]))}

    def fault(self) -> str:
        return self.reports.fault()
