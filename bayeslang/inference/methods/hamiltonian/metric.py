"""The change of scale that makes a posterior round for HMC, estimated from draws and gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.mode_search.modes import DENSE
from bayeslang.numerics.matrices import leading_directions

_RANK = 12  # directions taken from the draws, and as many from the gradients
_LEAST_EIGENVALUE = 1e-14  # of the largest; a smaller one is rounding, and may be negative
_LEAST_SCALE = 1e-8  # relative, for a coordinate that has not moved
_RIDGE = 1e-6  # keeps the covariances regular when there are few draws
_MARKED = 1.5  # a direction whose variance is off by less is not worth its cost in every step


class Metric(NamedTuple):
    """A scale for each coordinate, then a further stretch along a few orthonormal directions."""

    scale: Array
    directions: Array
    extra: Array  # the stretch, less one

    @staticmethod
    def diagonal(scale: Array) -> Metric:
        return Metric(scale[:, None], np.zeros((len(scale), 0)), np.zeros((0, 1)))

    def _stretch(self, z: Array) -> Array:
        return (
            z + self.directions @ (self.extra * (self.directions.T @ z)) if len(self.extra) else z
        )

    def colour(self, z: Array) -> Array:
        return self.scale * self._stretch(z)

    def covariance(self) -> Callable[[Array], Array]:
        """Multiplication by the covariance that this metric stands for."""
        variance, loadings = self.scale**2, self.scale * self.directions
        if not len(self.extra):
            return lambda x: variance * x
        weighted = ((1 + self.extra) ** 2 - 1) * loadings.T
        return lambda x: variance * x + loadings @ (weighted @ x)

    def whiten(self, offsets: Array) -> Array:
        return self._replace(extra=1 / (1 + self.extra) - 1)._stretch(offsets / self.scale)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(_LEAST_EIGENVALUE * values[-1]) ** exponent @ vectors.T


def estimate_metric(
    points: Array, gradients: Array, rng: np.random.Generator, full: bool
) -> Metric:
    """The geometric mean of the draws' covariance and the inverse of the gradients'.

    For a Normal posterior it is exact however little the chains have moved.
    """
    x, pulls = (a - a.mean(1, keepdims=True) for a in (points, gradients))
    scale = ((x**2).mean(1) / (pulls**2).mean(1)) ** 0.25
    least = _LEAST_SCALE * (np.abs(points).mean(1) + _LEAST_SCALE)
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, x.std(1) + least)
    if not full or len(x) == 1 or not np.isfinite(np.square([x, pulls])).all():
        return Metric.diagonal(scale)
    x, pulls = x / scale[:, None], pulls * scale[:, None]
    basis = np.eye(len(x))
    if len(x) > DENSE:
        basis = np.linalg.qr(np.hstack([leading_directions(a, _RANK, rng) for a in (x, pulls)]))[0]
    ridge = _RIDGE * np.eye(basis.shape[1])
    spread, steepness = ((a @ a.T) / x.shape[1] + ridge for a in (basis.T @ x, basis.T @ pulls))
    root, inverse_root = _power(steepness, 0.5), _power(steepness, -0.5)
    values, vectors = np.linalg.eigh(
        inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
    )
    values = values.clip(_LEAST_EIGENVALUE * values[-1])
    marked = np.abs(np.log(values)) > np.log(_MARKED)
    return Metric(scale[:, None], basis @ vectors[:, marked], np.sqrt(values[marked, None]) - 1)
