"""Nested Laplace, made exact by importance weights."""

from __future__ import annotations

import math

import numpy as np

from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import kish_ess
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import require_proper_at
from bayeslang.inference.methods.importance import (
    CHEAP,
    tempered,
    weighted_sample,
)
from bayeslang.inference.methods.latent.whitened import Whitened
from bayeslang.numerics.rules import log_sum_exp, normalised

_PILOT, _PILOTS = 300, 3  # draws in the first batch, and the batches before the weights are judged
_GOOD = 0.6  # the efficiency from which batches grow quickly
_USABLE = 0.15  # the efficiency below which chains do better
_SMOOTH, _ROUGHEST = 0.7, 1.1  # the scatter at which it shows in the weights, and rules them
# Pareto's k of the weights. A run that missed their tail shows a low k by luck, and is then biased;
# so a small model, whose chains cost little, is held to less.
_WORST_SHAPE, _WORST_SHAPE_IF_CHEAP = 0.4, 0.15


def by_weights(whitened: Whitened, goal: Goal) -> MonteCarlo:
    """Adaptive multiple importance sampling (Cornuet et al. 2012): every draw is weighed against
    the mixture of all proposals so far. It leaves the proposal fitted, even if it fails."""
    if (scatter := whitened.scatter()) > _ROUGHEST:
        raise Handover(f"the log weights of the latent values scatter by {scatter:.1f}")
    target, hyper, ess = whitened.target, whitened.surrogate.hyper, goal.ess
    points, numerators, used = np.empty((target.size, 0)), np.empty(0), []
    count, surrogate = _PILOT + 30 * len(hyper), whitened.surrogate
    wanted = np.clip(CHEAP / (target.cost + surrogate.cost), ess, 4 * ess)
    worst_shape = _WORST_SHAPE_IF_CHEAP if wanted > 2 * ess else _WORST_SHAPE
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
                return weighted_sample(target, points, log, worst_shape, ess)
            except Handover:
                if is_hopeless or scatter > _SMOOTH or size > 1.3 * wanted:
                    raise
        goal.budget.report("nested Laplace", "weighing draws", min(size / wanted, 1))
        needed = len(log) * (1.06 * wanted / size - 1 if size < wanted else 0.5)
        count = int(np.clip(needed, 50, len(log) * (3 if size > _GOOD * len(log) else 1)))
