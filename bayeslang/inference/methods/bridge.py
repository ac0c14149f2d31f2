"""The evidence from a sampler's draws, by bridge sampling (Meng and Wong 1996).

Where no proposal overlaps the posterior, annealing (Neal 2001) carries the draws of each towards
the other. The same formula then holds for their weights (Crooks 2000).
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.fit import Estimate, Handover
from bayeslang.inference.methods.importance import log_weights, mean_weight
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, possible
from bayeslang.numerics.optimise import Mode

_MOST_DRAWS = 20_000
_STEPS, _SETTLED = 200, 1e-8  # of the iteration, and the change in nats at which it ends
_ROUGHEST = 0.3  # nats; an error beyond this is itself not to be trusted
_ANNEALED = 128  # draws in each direction; further work is better spent on more stages
_STAGES = (16, 64, 256, 1024)
_CROWDING = 2  # the power that crowds stages near the proposal, where the density changes fastest
_LEAPFROGS, _ACCEPTANCE = 4, 0.7  # of the Hamiltonian move in a stage
_JITTER = (0.5, 1.5)  # of its step
_MOST_WORK = 1e10  # element operations in the densities of one annealing


def bridge(target: Target, points: Array, modes: list[Mode], rng: np.random.Generator) -> Estimate:
    fitted, held = np.array_split(_thinned(points, _MOST_DRAWS), 2, axis=1)
    for own, other in _weights(target, fitted, held, modes, rng):
        if (found := _estimate(own, other, target.constant)).error < _ROUGHEST:
            break
    return _trusted(found)


def bridged(own: Array, other: Array, constant: float) -> Estimate:
    """From the log weights of the posterior's draws, and of as many of the proposal's."""
    return _trusted(_estimate(own, other, constant))


def _estimate(own: Array, other: Array, constant: float) -> Estimate:
    estimate = float(np.median(own))
    for _ in range(_STEPS):
        above, below = -np.logaddexp(0, estimate - other), -np.logaddexp(0, own - estimate)
        change = log_sum_exp(above) - log_sum_exp(below)
        estimate += change
        if abs(change) < _SETTLED:
            break
    error = math.hypot(*[mean_weight(x).error for x in (above, below)])
    return Estimate(constant + estimate, error)


def _trusted(found: Estimate) -> Estimate:
    if not found.error < _ROUGHEST:
        raise Handover("bridge sampling found too little overlap to estimate the evidence")
    return found


def _thinned(points: Array, most: int) -> Array:
    return points[:, :: -(-points.shape[1] // most)]


def _weights(
    target: Target, fitted: Array, held: Array, modes: list[Mode], rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Those of the held draws and of fresh ones, by ever longer bridges."""
    means, sds = fitted.mean(1, keepdims=True), fitted.std(1, keepdims=True)
    if len(modes) > 1:
        proposal = Proposal.at(modes)
    else:
        proposal = Proposal(np.ones(1), means.T, np.diagflat(sds)[None])
    proposal = proposal.refit(fitted, np.ones(fitted.shape[1]))
    own = log_weights(target, held, proposal.log_density(held))
    fresh = proposal.draw(rng, held.shape[1])
    yield own, log_weights(target, fresh, proposal.log_density(fresh))
    z = (_thinned(held, _ANNEALED) - means) / sds
    for stages in _STAGES:
        if 2 * stages * _LEAPFROGS * target.work(_ANNEALED) < _MOST_WORK:
            path = _Annealing(target, means, sds, rng)
            powers = np.linspace(0, 1, stages + 1) ** _CROWDING
            yield path.weights(z, powers[::-1]), path.weights(rng.standard_normal(z.shape), powers)


class _Annealing:
    """Between independent Normals, at the power 0, and the posterior. Points are standardised."""

    def __init__(self, target: Target, means: Array, sds: Array, rng: np.random.Generator) -> None:
        self.target, self.means, self.sds, self.rng = target, means, sds, rng
        self._steps: dict[float, float] = {}  # tuned on the way out, for the way back too

    def weights(self, z: Array, powers: Array) -> Array:
        logs, ratio, step = np.zeros(z.shape[1]), self._log_ratio(z), len(z) ** -0.25
        for last, power in pairwise(powers):
            logs += abs(power - last) * ratio
            step = self._steps.setdefault(power, step)
            trial, gain = self._trajectory(z, power, step * self.rng.uniform(*_JITTER, len(logs)))
            there = self._log_ratio(trial)
            accepted = np.log(self.rng.random(len(logs))) < gain + power * (there - ratio)
            z, ratio = np.where(accepted, trial, z), np.where(accepted, there, ratio)
            step *= math.exp(accepted.mean() - _ACCEPTANCE)
        return logs

    def _log_ratio(self, z: Array) -> Array:
        normal = -(z**2 / 2 + np.log(math.sqrt(math.tau) * self.sds)).sum(0)
        return possible(self.target.log_density(self.means + self.sds * z) - normal)

    def _trajectory(self, z: Array, power: float, step: Array) -> tuple[Array, Array]:
        """Its end, and the gain in the log density of the Normals and the momentum."""
        momentum = self.rng.standard_normal(z.shape)
        before = z**2 + momentum**2
        for _ in range(_LEAPFROGS):
            z = z + step / 2 * momentum
            slope = self.sds * self.target.gradient(self.means + self.sds * z)
            momentum += step * (power * slope - (1 - power) * z)
            z += step / 2 * momentum
        return z, (before - z**2 - momentum**2).sum(0) / 2
