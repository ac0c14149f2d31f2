"""Heavy-tailed distributions that are fitted to a posterior, to propose its draws."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.diagnostics import kish_ess
from bayeslang.numerics.logs import log_student, log_sum_exp, normalised, possible
from bayeslang.numerics.matrices import triangle
from bayeslang.numerics.optimise import Batched, Mode
from bayeslang.numerics.roots import TINY

# Around each peak: a nearly Normal part for efficiency, and a wide one that bounds the weights.
_LAYERS = ((0.8, 40.0, 1.0), (0.2, 4.0, 1.25))  # share, degrees of freedom, widening
_WIDE_LAYERS = ((0.5, 10.0, 1.05), (0.5, 3.0, 1.3))  # after those have left the weights uneven
_EVEN = 0.1  # of the draws, shared evenly among the components in case their masses are misjudged
_WALKING = 0.25  # the share of a chain's trials that are random walks
_WALKS = (0.2, 1)  # the lengths of those, in sds
_HEAVIEST, _MOST_PATCHES = 40, 4  # draws that may get a component of their own, and that do
_APART, _PATCH_SHARE = 3, 0.2  # the sds between those, and their share of the draws at first
_PATCH_STEPS = 3  # of expectation-maximisation, after which they have settled
_MAIN, _STRETCH = 0.4, 4  # of the largest share, that of a component which is stretched; how far
_SHOULDERS = np.outer([1, -1], [4, 7, 12, 20]).ravel()  # sds from the peak
_FOLLOWED = np.array([0, 2.5, np.inf])  # sds for which the other coordinates go along with one
_VANISHED, _TAKEOVERS = 7, [-2.5, 2.5]  # sds of one scale, at which these of another are tried
_ASIDE = 2  # nats gained by that, which put a shelf off the axes and so beyond any skew
_SHOULDER_WIDTH = 0.2  # of that distance, so that neighbours overlap
_LEVEL, _DEEPEST = 0.6, 8  # nats for each sd, a fall too slow for a skew; and in all
_SKEWS = np.linspace(-0.7, 0.7, 15)  # at 0.5 a Normal tail becomes an exponential one
_BY_CHANCE = 3  # nats that a skew may gain on draws that have none
PEAK_PRECISION = 0.05  # of a search for peaks that only centre a proposal
_UNUSED = 1e-6  # the weight of a component that has too few draws to be refitted
_LEAST_VARIANCE = 1e-6  # of a refitted component, over its last; it keeps the factor regular


class Proposal(NamedTuple):
    """A mixture of multivariate Student-t distributions."""

    shares: Array
    centres: Array
    factors: Array
    layers: tuple[tuple[float, float, float], ...] = _LAYERS

    @staticmethod
    def at(modes: list[Mode]) -> Proposal:
        shares = normalised(np.array([mode.log_mass for mode in modes]))
        centres, factors = (np.array([mode[i] for mode in modes]) for i in (0, 2))
        return Proposal(_evened(shares), centres, factors)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        share, df, widening = np.array(self.layers).T
        mode = rng.choice(len(self.shares), count, p=self.shares)
        layer = rng.choice(len(share), count, p=share)
        z = rng.standard_normal((self.centres.shape[1], count))
        z *= widening[layer] * np.sqrt(df[layer] / rng.chisquare(df[layer]))
        for k in g.distinct(mode):
            z[:, mode == k] = self.centres[k, :, None] + self.factors[k] @ z[:, mode == k]
        return z

    def trial(self, rng: np.random.Generator, points: Array) -> tuple[Array, Array]:
        """For Metropolis-Hastings: fresh draws or random walks, and the log ratio of proposing."""
        count = points.shape[1]
        is_walk = rng.random(count) < _WALKING
        steps = self._replace(centres=0 * self.centres).draw(rng, count)
        trial = np.where(
            is_walk, points + steps * rng.uniform(*_WALKS, count), self.draw(rng, count)
        )
        return trial, np.where(is_walk, 0, self.log_density(points) - self.log_density(trial))

    def _by_mode(self, points: Array) -> Array:
        size, whiteners = len(points), np.linalg.inv(self.factors)
        pairs = zip(whiteners, self.centres[..., None], strict=True)
        distances = np.array([((white @ (points - at)) ** 2).sum(0) for white, at in pairs])
        layers = [
            math.log(part) - size * math.log(wide) + log_student(distances / wide**2, df, size)
            for part, df, wide in self.layers
        ]
        logps = np.log(self.shares) - np.linalg.slogdet(self.factors)[1]
        return log_sum_exp(np.array(layers), 0) + logps[:, None]

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self._by_mode(points), 0)

    def refit(self, points: Array, weights: Array) -> Proposal:
        """One step of weighted expectation-maximisation, shrunk towards the present fit."""
        owned = normalised(self._by_mode(points).T).T * weights
        centres, factors = self.centres.copy(), self.factors.copy()
        for k, w in enumerate(owned):
            if w.sum() > _UNUSED:
                z = np.linalg.inv(self.factors[k]) @ (points - self.centres[k, :, None])
                mean = z @ w / w.sum()
                spread = (z - mean[:, None]) * w @ (z - mean[:, None]).T / w.sum()
                trust = kish_ess(w) / (kish_ess(w) + 2 * len(z))
                shrunk = trust * spread + (1 - trust) * np.diag(np.diag(spread) + _LEAST_VARIANCE)
                centres[k] += self.factors[k] @ mean
                factors[k] = self.factors[k] @ np.linalg.cholesky(shrunk)
        return Proposal(_evened(owned.sum(1) / owned.sum()), centres, factors, self.layers)

    def stretched(self) -> Proposal:
        """Half of the draws go to copies of the main components, each long in one coordinate."""
        main, size = self.shares > _MAIN * self.shares.max(), self.centres.shape[1]
        factors = self.factors[main]
        units = factors / np.linalg.norm(factors, axis=2, keepdims=True)  # a row for each
        along = np.einsum("kij,kcj,kcl->kcil", factors, units, units, optimize=True)
        longer = (factors[:, None] + (_STRETCH - 1) * along).reshape(-1, size, size)
        shares = np.repeat(self.shares[main] / self.shares[main].sum() / size, size)
        return Proposal(
            np.append(self.shares, shares) / 2,
            np.vstack([self.centres, np.repeat(self.centres[main], size, axis=0)]),
            np.concatenate([self.factors, longer]),
            self.layers,
        )

    def patched(self, points: Array, weights: Array) -> Proposal:
        """With new components where the heaviest draws show that it is too thin."""
        factor = self.factors[np.argmax(self.shares)]
        heavy = np.argsort(-weights)[:_HEAVIEST]
        z = np.linalg.solve(factor, points[:, heavy])
        chosen = [0]
        for i in range(len(heavy)):
            distance = np.linalg.norm(z[:, chosen].T - z[:, i], axis=1).min()
            if len(chosen) < _MOST_PATCHES and distance > _APART:
                chosen.append(i)
        wider = Proposal(
            np.append((1 - _PATCH_SHARE) * self.shares, [_PATCH_SHARE / len(chosen)] * len(chosen)),
            np.vstack([self.centres, points[:, heavy[chosen]].T]),
            np.concatenate([self.factors, [factor] * len(chosen)]),
            self.layers,
        )
        for _ in range(_PATCH_STEPS):
            wider = wider.refit(points, weights)
        return wider


def shoulders(log_density: Batched, mode: Mode, rows: Array, scales: Array) -> list[Mode]:
    """Further components, for where the density stays level far along one of these coordinates.

    A vague prior on a precision leaves such a shelf, which a pilot's draws may never reach. It
    may be level only once another of the `scales` has taken the variance over.
    """
    if not len(rows):
        return []
    axes = np.eye(len(mode.point))[:, rows, None, None] * mode.sds[rows, None, None]
    units = (mode.factor[rows] / mode.sds[rows, None]).T  # each row's direction, when whitened
    others = (mode.factor @ units)[..., None, None] - axes
    followed = np.clip(_SHOULDERS[:, None], -_FOLLOWED, _FOLLOWED)
    far = mode.point[:, None, None, None] + axes * _SHOULDERS[:, None]
    points = far + others * followed
    if len(scales) > 1:
        points = np.concatenate([points, far + _takeovers(log_density, mode, rows, scales)], -1)
    logps = log_density(np.column_stack([mode.point, points.reshape(len(points), -1)]))
    depths = np.nan_to_num(logps[0] - logps[1:], nan=np.inf).reshape(points.shape[1:])
    found = []
    plain = depths[..., : len(_FOLLOWED)].min(-1)
    level = np.maximum(_LEVEL * abs(_SHOULDERS), plain - _ASIDE)
    for row, at in np.argwhere(depths.min(-1) < np.minimum(level, _DEEPEST)):
        best = row, at, depths[row, at].argmin()
        along = _SHOULDER_WIDTH * (points[:, *best] - mode.point)
        factor = triangle(np.vstack([mode.factor.T, along])).T
        found.append(Mode(points[:, *best], mode.logp - depths[best], factor, True))
    return found


def _takeovers(log_density: Batched, mode: Mode, rows: Array, scales: Array) -> Array:
    """For each row and each of `_SHOULDERS`, the move of one other scale that helps it most."""
    steps = np.diag(mode.sds)
    found = np.zeros((len(steps), len(rows), 2))
    for place in np.flatnonzero(np.isin(rows, scales)):
        moves = np.kron(steps[:, scales[scales != rows[place]]], _TAKEOVERS)
        ends = mode.point[:, None] + np.outer(steps[rows[place]], [_VANISHED, -_VANISHED])
        logps = log_density((ends[..., None] + moves[:, None]).reshape(len(steps), -1))
        found[:, place] = moves[:, possible(logps).reshape(2, -1).argmax(1)]
    return found[..., (_SHOULDERS < 0).astype(int), None]


def _evened(shares: Array) -> Array:
    return (1 - _EVEN) * shares + _EVEN / len(shares)


def _bent(x: Array, skew: Array) -> tuple[Array, Array]:
    """The transformed value, and the log of its slope."""
    if not np.any(skew):
        return x, np.zeros_like(x)
    power, log = 1 + skew * np.sign(x), np.log1p(np.abs(x))
    return np.sign(x) * np.expm1(power * log) / power, (power - 1) * log


class Skewed(NamedTuple):
    """With skewed margins, by the power transformation of Yeo and Johnson (2000).

    The log of a scale that may well be zero has a long tail on one side, where a symmetric proposal
    leaves a few huge weights.
    """

    base: Proposal  # of the transformed values
    centre: Array = 0.0
    scale: Array = 1.0
    skew: Array = 0.0

    def _forward(self, points: Array) -> tuple[Array, Array]:
        bent, log_slopes = _bent((points - self.centre) / self.scale, self.skew)
        return bent, (log_slopes - np.log(self.scale)).sum(0)

    def _back(self, bent: Array) -> Array:
        if np.any(self.skew):
            power = 1 + self.skew * np.sign(bent)
            bent = np.sign(bent) * np.expm1(np.log1p(power * np.abs(bent)) / power)
        return self.centre + self.scale * bent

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

    def widened(self, points: Array, weights: Array) -> Skewed:
        fitted = self.refit(points, weights)
        return fitted._replace(base=fitted.base._replace(layers=_WIDE_LAYERS))

    def patched(self, points: Array, weights: Array) -> Skewed:
        return self._replace(base=self.base.patched(self._forward(points)[0], weights))

    def refit(self, points: Array, weights: Array) -> Skewed:
        """A mixture keeps its skews, as its components can take any shape."""
        other = self if len(self.base.shares) > 1 else self._reskewed(points, weights)
        return other._replace(base=other.base.refit(other._forward(points)[0], weights))

    def _reskewed(self, points: Array, weights: Array) -> Skewed:
        weights = weights / weights.sum()
        centre = (points @ weights)[:, None]
        scale = np.sqrt(np.square(points - centre) @ weights)[:, None].clip(TINY)
        factors = self.base.factors * self.scale / scale
        base = self.base._replace(centres=0 * centre.T, factors=factors)
        return Skewed(base, centre, scale, _likeliest_skews((points - centre) / scale, weights))


def _likeliest_skews(z: Array, weights: Array) -> Array:
    """Margin by margin; but none if together they would bend a straight ridge."""
    skews, noise = np.zeros((len(z), 1)), _BY_CHANCE / kish_ess(weights)
    for row in np.flatnonzero((z**3 @ weights) ** 2 / 12 > noise):  # a skew's gain, roughly
        bent, log_slopes = _bent(z[row], _SKEWS[:, None])
        variances = np.square(bent) @ weights - np.square(bent @ weights)
        skews[row] = _SKEWS[(log_slopes @ weights - np.log(variances) / 2).argmax()]

    def log_likelihood(skews: Array) -> float:
        bent, log_slopes = _bent(z, skews)
        bent = bent - (bent @ weights)[:, None]
        return float(
            log_slopes.sum(0) @ weights - np.linalg.slogdet(bent * weights @ bent.T)[1] / 2
        )

    return skews if skews.any() and log_likelihood(skews) > log_likelihood(0) else 0.0
