"""A proposal with skewed margins, by the power transformation of Yeo and Johnson (2000).

The log of a scale that may well be zero has a long tail on one side, where a symmetric proposal
leaves a few huge weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.methods.importance import Proposal

_SKEWS = np.linspace(-0.7, 0.7, 15)  # at 0.5 a Normal tail becomes an exponential one


def _bent(x: Array, skew: Array) -> tuple[Array, Array]:
    """The transformed value, and the log of its slope."""
    power, log = 1 + skew * np.sign(x), np.log1p(np.abs(x))
    return np.sign(x) * np.expm1(power * log) / power, (power - 1) * log


class Skewed(NamedTuple):
    base: Proposal  # of the transformed values
    centre: Array = 0.0
    scale: Array = 1.0
    skew: Array = 0.0

    def _forward(self, points: Array) -> tuple[Array, Array]:
        bent, log_slopes = _bent((points - self.centre) / self.scale, self.skew)
        return bent, (log_slopes - np.log(self.scale)).sum(0)

    def _back(self, bent: Array) -> Array:
        power = 1 + self.skew * np.sign(bent)
        size = np.expm1(np.log1p(power * np.abs(bent)) / power)
        return self.centre + self.scale * np.sign(bent) * size

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self._back(self.base.draw(rng, count))

    def log_density(self, points: Array) -> Array:
        bent, log_slope = self._forward(points)
        return self.base.log_density(bent) + log_slope

    def trial(self, rng: np.random.Generator, points: Array) -> tuple[Array, Array]:
        bent, log_slope = self._forward(points)
        moved, back = self.base.trial(rng, bent)
        trial = self._back(moved)
        return trial, back + log_slope - self._forward(trial)[1]

    def refit(self, points: Array, weights: Array) -> Skewed:
        """Each margin gets the skew of greatest likelihood; with several peaks, none."""
        if len(self.base.shares) > 1:
            return Skewed(self.base.refit(points, weights))
        weights = weights / weights.sum()
        centre = (points @ weights)[:, None]
        scale = np.sqrt(np.square(points - centre) @ weights)[:, None].clip(1e-12)
        bent, log_slopes = _bent((points - centre) / scale, _SKEWS[:, None, None])
        variances = np.square(bent) @ weights - np.square(bent @ weights)
        skew = _SKEWS[(log_slopes @ weights - np.log(variances) / 2).argmax(0), None]
        unit = Proposal(
            np.ones(1), np.zeros((1, len(points))), np.eye(len(points))[None], self.base.layers
        )
        skewed = Skewed(unit, centre, scale, skew)
        return skewed._replace(base=unit.refit(skewed._forward(points)[0], weights))
