"""Nested Laplace, made exact by importance weights."""

from __future__ import annotations

import math

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import kish_ess
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import require_proper_at
from bayeslang.inference.methods.importance import CHEAP, tempered, weighted_sample
from bayeslang.inference.methods.latent.blocks import Blocks, Rule, blocks_of
from bayeslang.inference.methods.latent.whitened import Whitened, log_normal
from bayeslang.numerics.rules import log_sum_exp, normalised

_PILOT, _PILOT_EACH = 300, 30  # draws in the first batch, and more for each fitted dimension
_PILOTS = 3  # batches before the weights are judged
_PROBES = 48  # draws from which the scatter of the log weights is judged
_SLIGHT = 0.5  # a scatter that costs a fifth of the draws
_SMOOTH, _ROUGHEST = 0.7, 1.1  # the scatter at which it shows in the weights, and rules them
_GOOD = 0.6  # the efficiency from which batches grow quickly
_USABLE = 0.15  # the efficiency below which chains do better
_FEW_SHARED = 8  # latent values outside the blocks, up to which the proposal is fitted to them too
_PERSISTENCE = 1.3  # times the wanted effective size, up to which uneven weights may yet even out
# Pareto's k of the weights. A run that missed their tail shows a low k by luck, and is then biased;
# so a small model, whose chains cost little, is held to less.
_WORST_SHAPE, _WORST_SHAPE_IF_CHEAP = 0.4, 0.15


class Weigher:
    """Draws from the surrogate. With a `rule`, its independent blocks are integrated."""

    def __init__(self, whitened: Whitened, rng: np.random.Generator) -> None:
        self.whitened, self.rng = whitened, rng
        self.blocks: Blocks | None = None
        self.rule: Rule | None = None
        self.shared: Array = np.arange(0)  # the rows of z that are given, not drawn from a Normal

    def choose_rule(self, is_cheap: bool) -> float:
        """The one with the fewest nodes that will do; gives the scatter that it leaves."""
        least = self._scatter()
        self.blocks = blocks_of(self.whitened.surrogate) if is_cheap or least > _SLIGHT else None
        for rule in self.blocks.rules if self.blocks else ():
            # Nodes also bound the weights, which is worth its price in a small model.
            is_owed = is_cheap and not self.rule
            if least < _SLIGHT and not is_owed:
                break
            before, self.rule = self.rule, rule
            scatter = self._scatter()
            if not is_owed and not scatter**2 < least**2 - _SLIGHT**2:
                self.rule = before
                break
            least = scatter
        if self.blocks and self.rule and len(self.blocks.others) <= _FEW_SHARED:
            self.shared = self.blocks.others
        return least

    def _scatter(self) -> float:
        """The sd of the log weights that is due to the latent values alone."""
        theta = np.tile(self.whitened.modes[0].point[:, None], _PROBES)
        return float(np.nan_to_num(self.weighed(theta)[1].std(), nan=np.inf))

    def weighed(self, given: Array) -> tuple[Array, Array]:
        """Draws of the target's points, and their log weights short of the density of `given`:
        the hyperparameters, and under them the shared rows of z."""
        whitened, count = self.whitened, given.shape[1]
        theta, shared = np.split(given, [len(given) - len(self.shared)])
        points, log = np.empty((whitened.target.size, count)), log_normal(shared)
        for at in whitened.batches(count):
            gaussian = whitened.at(theta[:, at])
            z = self.rng.standard_normal((whitened.size, len(log[at])))
            z[self.shared], log_ratio = shared[:, at], 0.0
            if self.blocks and self.rule:
                z, log_ratio = self.blocks.redrawn(gaussian, z, self.rule, self.rng)
                whitened.budget.spend(self.rule.nodes * self.blocks.cost * z.shape[1])
            points[:, at], found = whitened.place(gaussian, z)
            log[at] += found - log_normal(z) - log_ratio
        return points, np.where(log < np.inf, log, -np.inf)


def by_weights(whitened: Whitened, goal: Goal) -> MonteCarlo:
    """Adaptive multiple importance sampling (Cornuet et al. 2012): every draw is weighed against
    the mixture of all proposals so far."""
    target, ess = whitened.target, goal.ess
    wanted = np.clip(CHEAP / (target.cost + 2 * whitened.surrogate.pattern.cost), ess, 4 * ess)
    weigher, is_cheap = Weigher(whitened, whitened.rng), wanted > 2 * ess
    if (scatter := weigher.choose_rule(is_cheap)) > _ROUGHEST:
        raise Handover(f"the log weights of the latent values scatter by {scatter:.1f}")
    proposal = whitened.first_proposal(len(weigher.shared))
    size = len(whitened.surrogate.hyper) + len(weigher.shared)
    given, batches, numerators, used = np.empty((size, 0)), list[Array](), np.empty(0), []
    count = _PILOT + _PILOT_EACH * size
    worst_shape = _WORST_SHAPE_IF_CHEAP if is_cheap else _WORST_SHAPE
    while True:
        points, log = weigher.weighed(more := proposal.draw(whitened.rng, count))
        if log.max() == -np.inf:
            raise Handover("no draw from the Laplace approximation is possible under the model")
        if not batches:
            require_proper_at(target.joint, target.values(points), whitened.rng)
        batches.append(points)
        used.append((proposal, math.log(count)))
        given, numerators = np.hstack([given, more]), np.append(numerators, log)
        mixture = log_sum_exp(np.array([q.log_density(given) + n for q, n in used]), 0)
        log = numerators - mixture + math.log(len(numerators))
        worth = kish_ess(normalised(log))
        is_hopeless = len(used) >= _PILOTS and worth < _USABLE * len(log)
        if worth >= wanted or is_hopeless:
            batches = [np.hstack(batches)]
            try:
                return weighted_sample(target, batches[0], log, worst_shape, ess)
            except Handover:
                if is_hopeless or scatter > _SMOOTH or worth > _PERSISTENCE * wanted:
                    raise
        goal.budget.report("nested Laplace", "weighing draws", min(worth / wanted, 1))
        proposal = proposal.refit(given, tempered(log, 0.2 * count)[0])
        needed = len(log) * (1.06 * wanted / worth - 1 if worth < wanted else 0.5)
        count = int(np.clip(needed, 50, len(log) * (3 if worth > _GOOD * len(log) else 1)))
