"""Nested Laplace, made exact by importance weights."""

from __future__ import annotations

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import require_proper_at
from bayeslang.inference.methods.importance import CHEAP, WORST_SHAPE, Importance
from bayeslang.inference.methods.latent.blocks import Blocks, Rule, blocks_of
from bayeslang.inference.methods.latent.whitened import Whitened, log_normal
from bayeslang.numerics.logs import possible

_PROBES = 48  # draws from which the scatter of the log weights is judged
_SLIGHT = 0.5  # a scatter that costs a fifth of the draws
_ROUGHEST = 1.1  # one that rules the weights, whatever the proposal
_USABLE = 0.15  # the efficiency below which chains do better
_FEW_SHARED = 8  # latent values outside the blocks, up to which the proposal is fitted to them too
_PATCHES = 3  # of the proposal, if the scatter is slight
# A run that missed the tail of its weights shows a low Pareto k by luck, and is then biased. So a
# small model, whose chains cost little, is held to less unless nodes bound its weights.
_WORST_SHAPE_IF_CHEAP = 0.15


class Weigher:
    """Draws from the surrogate. With a `rule`, its independent blocks are integrated."""

    def __init__(self, whitened: Whitened, rng: np.random.Generator) -> None:
        self.whitened, self.rng = whitened, rng
        self.blocks: Blocks | None = None
        self.rule: Rule | None = None

    @property
    def shared(self) -> Array:
        """The rows of z that are given, not drawn from a Normal."""
        others = self.blocks.others if self.blocks and self.rule else np.arange(0)
        return others if len(others) <= _FEW_SHARED else others[:0]

    @property
    def cost(self) -> float:
        """Element operations for one draw."""
        nodes = self.rule.nodes * self.blocks.cost if self.blocks and self.rule else 0
        return self.whitened.target.cost + 2 * self.whitened.surrogate.pattern.cost + nodes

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
        return least

    def _scatter(self) -> float:
        """The sd of the log weights that is due to the latent values that no proposal fits."""
        centre = np.pad(self.whitened.modes[0].point, (0, len(self.shared)))
        log = self.weighed(np.tile(centre[:, None], _PROBES))[1]
        return float(np.nan_to_num(log.std(), nan=np.inf))

    def weighed(self, given: Array) -> tuple[Array, Array]:
        """Draws of the target's points, and their log weights short of the density of `given`:
        the hyperparameters, and under them the shared rows of z."""
        whitened, count = self.whitened, given.shape[1]
        theta, shared = np.split(given, [len(given) - len(self.shared)])
        points, log = np.empty((whitened.target.size, count)), log_normal(shared)
        for at in whitened.batches(count):
            gaussian = whitened.at_draws(theta[:, at])
            z = self.rng.standard_normal((whitened.size, len(log[at])))
            z[self.shared], log_ratio = shared[:, at], 0.0
            if self.blocks and self.rule:
                z, log_ratio = self.blocks.redrawn(gaussian, z, self.rule, self.rng)
            points[:, at], found = whitened.place(gaussian, z, may_round=True)
            log[at] += found - log_normal(z) - log_ratio
        return points, possible(log)


def by_weights(whitened: Whitened, goal: Goal) -> MonteCarlo:
    target, rng, weigher = whitened.target, whitened.rng, Weigher(whitened, whitened.rng)
    if target.joint.possibly_improper:  # first, since the chains that may follow rely on it
        points = weigher.weighed(whitened.first_proposal().draw(rng, _PROBES))[0]
        require_proper_at(target.joint, target.values(points), rng)
    is_cheap = 2 * goal.ess * weigher.cost < CHEAP
    if (scatter := weigher.choose_rule(is_cheap)) > _ROUGHEST:
        raise Handover(f"the log weights of the latent values scatter by {scatter:.1f}")
    proposal = whitened.first_proposal(len(weigher.shared))
    worst_shape = _WORST_SHAPE_IF_CHEAP if is_cheap and not weigher.rule else WORST_SHAPE
    patches = _PATCHES if scatter < _SLIGHT else 0
    sampler = Importance(target, weigher.weighed, weigher.cost, rng, worst_shape, _USABLE, patches)
    return sampler.fit(proposal, goal)
