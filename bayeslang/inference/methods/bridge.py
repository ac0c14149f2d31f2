"""The evidence from a sampler's draws, by bridge sampling (Meng and Wong 1996)."""

import math

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.fit import Estimate, Handover
from bayeslang.inference.methods.importance import log_weights, mean_weight
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp
from bayeslang.numerics.optimise import Mode

_MOST_DRAWS = 20_000
_STEPS, _SETTLED = 200, 1e-8  # of the iteration, and the change in nats at which it ends
_ROUGHEST = 0.3  # nats; an error beyond this is itself not to be trusted


def bridge(target: Target, points: Array, modes: list[Mode], rng: np.random.Generator) -> Estimate:
    points = points[:, :: -(-points.shape[1] // _MOST_DRAWS)]
    fitted, held = np.array_split(points, 2, axis=1)
    if len(modes) > 1:
        proposal = Proposal.at(modes)
    else:
        proposal = Proposal(np.ones(1), fitted.mean(1)[None], np.diag(fitted.std(1))[None])
    proposal = proposal.refit(fitted, np.ones(fitted.shape[1]))
    own = log_weights(target, held, proposal.log_density(held))
    fresh = proposal.draw(rng, held.shape[1])
    return bridged(own, log_weights(target, fresh, proposal.log_density(fresh)), target.constant)


def bridged(own: Array, other: Array, constant: float) -> Estimate:
    """From the log weights of the posterior's draws, and of as many of the proposal's."""
    estimate = float(np.median(own))
    for _ in range(_STEPS):
        above, below = -np.logaddexp(0, estimate - other), -np.logaddexp(0, own - estimate)
        change = log_sum_exp(above) - log_sum_exp(below)
        estimate += change
        if abs(change) < _SETTLED:
            break
    error = math.hypot(*[mean_weight(x).error for x in (above, below)])
    if not error < _ROUGHEST:
        raise Handover("bridge sampling found too little overlap to estimate the evidence")
    return Estimate(constant + estimate, error)
