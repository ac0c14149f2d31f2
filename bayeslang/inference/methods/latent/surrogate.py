"""A Gaussian that stands for the latent values given the hyperparameters (Rue et al. 2009).

Each predictor's likelihood is replaced by a parabola that has its slopes one sd either side of the
predictor's mean, as in Koopman, Lucas and Scharth (2015). The parabolas are fitted at one value of
the hyperparameters and then kept, so that another value costs one factorisation.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.budget import CALL, Budget, work_for
from bayeslang.inference.fit import Handover
from bayeslang.inference.joint import end_to_end, places_of, shared_out
from bayeslang.inference.methods.latent.structure import WIDEST, Structure
from bayeslang.inference.rewrites.normal_equations import Quadratic, normal_equations
from bayeslang.inference.target import Target
from bayeslang.numerics.roots import TINY
from bayeslang.numerics.sparse import Factorised, Pattern

_RIDGE = 1e-6  # of a wide row's diagonal, which the matrix gets in case it is singular without it
_FIRST_SD = 1e-3  # of a predictor, until there is an estimate
_PROBES = 24  # draws from which a predictor's sd is estimated
_NEWTON_STEPS, _WIDENINGS = 60, 12  # at most; and near the mode, where more gain little
_STRIDES = 0.5 ** np.array([0, 1, 2, 4, 6, 9, 12, 16])
_SWING = 0.5  # the share of a step that the next may take back
_SETTLED = 0.1  # the change, in its sds, of a predictor whose parabola is fitted
_DEAREST = 100  # evaluations of the density; if a matrix costs more, plain chains are quicker
_CALLS_A_STAGE, _SOLVES = 15, 4  # of a solve; and the solves that cost one factorisation
_NARROW = 3  # terms; the curvature of a predictor with more is too costly to follow
_SLIGHT_WORK = 10 * CALL  # unless that takes no more element operations than this
_SD_GROWTH = 30  # the most in a step, so that the parabolas widen gradually
_DIGITS = 11  # to which two predictors agree, if only rounding parts them


class Gaussian(NamedTuple):
    """One for each column of hyperparameters: u = mean + colour(shift + z) for a Normal z."""

    theta: Array
    factor: Factorised
    updates: list[Array]  # for each wide row, the whitened direction along which it shrinks z
    shift: Array = 0.0
    mean: Array = 0.0

    @staticmethod
    def of(theta: Array, pattern: Pattern, numbers: Array, *wide: Array) -> Gaussian:
        entries = numbers[: pattern.given].copy() if wide else numbers[: pattern.given]
        for row in wide:
            entries[: pattern.size] += _RIDGE * row**2
        gaussian = Gaussian(theta, Factorised(pattern, entries), [])
        for row in wide:
            gaussian.updates.append(gaussian.whiten(row))
        return gaussian._replace(shift=gaussian.whiten(numbers[pattern.given :]))

    @property
    def log_det(self) -> Array:
        return self.factor.log_det + sum(np.log1p((x**2).sum(0)) for x in self.updates)

    def whiten(self, gradient: Array) -> Array:
        return _shrunk(self.factor.whiten(gradient), self.updates)

    def draw(self, z: Array) -> Array:
        return self.mean + self.factor.colour(_shrunk(self.shift + z, self.updates[::-1]))

    def parts(self) -> list[Array]:
        """The mean comes first."""
        return [self.draw(0.0), *self.updates, *self.factor.parts()]

    def with_parts(self, theta: Array, parts: list[Array]) -> Gaussian:
        split = 1 + len(self.updates)
        return Gaussian(theta, self.factor.with_parts(parts[split:]), parts[1:split], 0.0, parts[0])


def _shrunk(z: Array, directions: list[Array]) -> Array:
    for direction in directions:
        length = (direction**2).sum(0)
        z = z - direction * ((1 - (1 + length) ** -0.5) / length * (direction * z).sum(0))
    return z


class Surrogate:
    def __init__(self, target: Target, structure: Structure, budget: Budget) -> None:
        self.target, self._budget = target, budget
        latent, hyper = structure.latent, structure.hyper
        by_coordinate = {u: v for v, u in target.coordinates.items()}
        self.latent, self.hyper = (
            target.rows_of([by_coordinate[u] for u in x]) for x in (latent, hyper)
        )
        theta = Variable("hyperparameters", self.hyper.shape)
        predictors = end_to_end([*structure.predictors, g.constant([0.0])])
        self._predictors = target.compile([predictors])
        self._state = mean, sd, at = [
            Variable("fit", x.shape) for x in (predictors, predictors, theta)
        ]
        rng = np.random.default_rng(0)
        samples = self._predictors(rng.random((target.size, 1)))[0][:-1, 0]
        parabolas = _parabolas(structure, mean, sd, shared_out(at, hyper), samples)
        parts = structure.quadratics + parabolas
        self.starts = {u: int(places.flat[0]) for u, places in places_of(latent).items()}
        size = len(self.latent)
        self.pattern, numbers, wide = normal_equations(parts, self.starts, size, WIDEST)
        if not self.pattern.is_practical:
            raise Handover("the precision matrix of the latent values fills in too far")
        self._theta = theta
        self._system = g.substitute_all([numbers, *wide], shared_out(theta, hyper))
        self._unfitted = g.Program([theta, *self._state], self._system)
        self._fitted = self._unfitted
        self._noise = rng.standard_normal((len(self.latent), _PROBES))
        self._sd = np.full((predictors.size, 1), _FIRST_SD)
        self.centre = np.zeros((len(self.latent), 1))  # of the latent values, where last fitted

    def work(self, batch: int) -> float:
        """Element operations for a solve. A factorisation takes as many as `_SOLVES` of them."""
        return _CALLS_A_STAGE * CALL * self.pattern.stages + batch * self.pattern.cost / 2

    def points(self, theta: Array, u: Array) -> Array:
        points = np.empty((self.target.size, max(theta.shape[1], u.shape[1])))
        points[self.hyper], points[self.latent] = theta, u
        return points

    def at(self, theta: Array) -> Gaussian:
        self._budget.spend(
            _SOLVES * self.work(theta.shape[1]) + work_for(self._fitted, theta.shape[1])
        )
        return Gaussian.of(theta, self.pattern, *self._fitted(theta))

    def refined_at(self, theta: Array) -> Gaussian:
        """After a Newton step of its own for each column."""
        (mean,) = self._predictors(self.points(theta, self.at(theta).draw(0.0)))
        return self._around(theta, mean, self._sd)

    def _around(self, theta: Array, mean: Array, sd: Array) -> Gaussian:
        batch = theta.shape[1]
        self._budget.spend(_SOLVES * self.work(batch) + work_for(self._unfitted, batch))
        return Gaussian.of(theta, self.pattern, *self._unfitted(theta, mean, sd, theta))

    def refit(self, theta: Array) -> None:
        """By Newton's method in the latent values, at one column of hyperparameters."""
        u, sd = self.centre, self._sd
        (mean,) = self._predictors(self.points(theta, u))
        gain, last, widenings = 1.0, 0 * u, 0
        for _ in range(_NEWTON_STEPS):
            gaussian = self._around(theta, mean, sd)
            move = (peak := gaussian.draw(0.0)) - u
            # Wide parabolas can make the steps swing to and fro, which halving them ends.
            gain = (
                gain / 2 if (move * last).sum() < -_SWING * (last**2).sum() else min(1.2 * gain, 1)
            )
            trials, last = u + gain * move * np.append(_STRIDES, 0), move
            logps = self.target.log_density(self.points(theta, trials))
            # The mean lies off the mode, so a step may lose a little for each value.
            is_allowed = logps[:-1] > logps[-1] - (sd > _FIRST_SD).any() * len(u) ** 0.5
            if not np.isfinite(trials).all():
                raise Handover("the latent values have no Gaussian approximation")
            step = int(is_allowed.argmax()) if is_allowed.any() else -1
            u, around = trials[:, [step]], gaussian.draw(self._noise) - peak
            (moved,) = self._predictors(self.points(theta, u + np.hstack([0 * u, around])))
            spread = np.sqrt(np.square(moved[:, 1:] - moved[:, :1]).mean(1, keepdims=True))
            change = np.abs(moved[:, :1] - mean) + np.abs(spread - sd) / 2
            mean = moved[:, :1]
            if (change <= _SETTLED * spread + _FIRST_SD).all() or widenings == _WIDENINGS:
                break
            if step <= 0:  # near the mode, the sds mean something
                sd = np.minimum((sd + spread) / 2, _SD_GROWTH * sd).clip(TINY)
                widenings += 1
        else:
            if sd.max() == _FIRST_SD:
                raise Handover("Newton's method finds no mode of the latent values")
        self.centre, self._sd = u, sd
        state = [g.constant(x[:, 0]) for x in (mean, sd, theta)]
        fitted = g.substitute_all(self._system, dict(zip(self._state, state, strict=True)))
        self._fitted = g.Program([self._theta], fitted)
        if self._fitted.cost > _DEAREST * (self.target.cost + CALL):
            raise Handover("the precision matrix of the latent values costs too much to form")


def _parabolas(
    structure: Structure, means: Node, sds: Node, fitted_at: dict[Variable, Node], samples: Array
) -> list[Quadratic]:
    """Predictors with equal `samples` are one and the same, and share a parabola."""
    holders = {node: Variable("predictor", node.shape) for node in structure.predictors}
    if not holders:
        return []
    curved = g.substitute(structure.curved, holders)
    mean, sd = (shared_out(x, holders.values()) for x in (means, sds))
    gradients = list(zip(holders.values(), g.gradient(curved, list(holders.values())), strict=True))
    _, first, same = np.unique(samples.round(_DIGITS), return_index=True, return_inverse=True)
    below, above = (
        g.scatter(
            end_to_end(
                [
                    _finite(g.substitute(x, mean | {own: mean[own] + side * sd[own]}))
                    for own, x in gradients
                ]
            ),
            same,
            len(first),
        )
        for side in (-1, 1)
    )
    precision = g.maximum((below - above) / (2 * g.take(sds, first)), 0)
    terms = structure.predictors.values()
    width = max(sum(term.atom in structure.latent for term in each) for each in terms)
    if width > _NARROW and len(first) * width**2 > _SLIGHT_WORK:
        precision = g.substitute(precision, fitted_at)
    pull = (below + above) / 2 + precision * g.take(means, first)
    found = []
    for each, at in zip(terms, places_of(holders.values()).values(), strict=True):
        rows = np.flatnonzero(first[same[at.ravel()]] == at.ravel())
        shared = (g.take(x, same[at.ravel()[rows]]) for x in (precision, pull))
        found += [Quadratic([t.rows(rows) for t in each], len(rows), *shared)] * bool(len(rows))
    return found


def _finite(node: Node) -> Node:
    return g.where(g.absolute(node) < np.inf, node, 0.0)
