"""A proposal of many parts, for a curved posterior whose gradients are too dear for chains.

A mixture is split and refitted round by round (Cappé et al. 2008), to all the draws so far, each
weighed as a draw from all the proposals so far (Cornuet et al. 2012).
"""

from __future__ import annotations

import numpy as np

from bayeslang.inference.budget import Goal
from bayeslang.inference.fit import MonteCarlo
from bayeslang.inference.methods.importance import Batch, Importance, require_smooth, tempered
from bayeslang.inference.methods.proposals import Proposal, Skewed
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp
from bayeslang.numerics.optimise import Mode

_DRAWS = 500  # in a round, for each dimension
_ROUNDS, _STEADY = 16, 4  # at most; and in a row that must be efficient, as a tail shows seldom
_PARTS, _EM_STEPS = 16, 5
_EFFICIENT = 0.15  # the share of their number that the draws of a good proposal are worth
_FITTED = 0.1  # the same, to which weights are tempered so that a few do not rule the fit
_FLATTER = 0.4  # the power of the density that is fitted, which shows more of a ridge's ends
# A bent ridge goes on beyond the last part, so the tails are wider than those around a peak.
_LAYERS = ((0.7, 20.0, 1.0), (0.3, 3.0, 1.5))


class _Population(Importance):
    def adapted(self, proposal: Skewed) -> tuple[Skewed, Batch]:
        count, steady = _DRAWS * self.target.size, 0
        mixtures = [proposal.base]
        pool, heights, proposed = np.zeros((self.target.size, 0)), np.zeros(0), np.zeros(0)
        while True:
            mixture = mixtures[-1]
            batch = self.batch(Skewed(mixture), count)
            if steady == _STEADY or len(mixtures) == _ROUNDS:
                return Skewed(mixture), batch
            steady = steady + 1 if batch.efficiency > _EFFICIENT else 0
            each = np.array([earlier.log_density(batch.drawn) for earlier in mixtures])
            proposed = np.logaddexp(proposed, mixture.log_density(pool))
            proposed = np.append(proposed, log_sum_exp(each, 0))
            pool, heights = np.hstack([pool, batch.drawn]), np.append(heights, batch.log + each[-1])
            weights = tempered(_FLATTER * heights - proposed, _FITTED * count)[0]
            mixture = _split(mixture) if len(mixture.shares) < _PARTS else mixture
            for _ in range(_EM_STEPS):
                mixture = mixture.refit(pool, weights)
            mixtures.append(mixture)


def population(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal
) -> MonteCarlo:
    require_smooth(modes)
    first = Skewed(Proposal.at(modes)._replace(layers=_LAYERS))
    return _Population.of(target, modes[0], rng).fit(first, goal, peaks=len(modes))


def _split(proposal: Proposal) -> Proposal:
    """Each part into two along its longest axis, with the same mean and covariance together."""
    axes, lengths, _ = np.linalg.svd(proposal.factors)
    lengths[:, 0] /= np.sqrt(2)
    factors = axes * lengths[:, None]
    centres = [proposal.centres + sign * factors[..., 0] for sign in (1, -1)]
    shares = np.tile(proposal.shares / 2, 2)
    return Proposal(shares, np.vstack(centres), np.vstack([factors, factors]), proposal.layers)
