"""The surrogate as a polynomial in the hyperparameters, fitted to a few factorisations.

Any map from white noise to the latent values keeps weights and chains exact, if its Jacobian is
known. Where the data pin the hyperparameters down, this one is as good and costs far less.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.methods.latent.surrogate import Gaussian
from bayeslang.numerics.optimise import Mode

_DEGREES, _TERMS = (4, 3, 2), 21  # the highest with no more terms is used, or else the last
_SPREAD = 1.7  # of the points that are fitted, in sds of the hyperparameters
_AT_ONCE = 8  # factorisations in memory


class Interpolant:
    def __init__(self, exact: Callable[[Array], Gaussian], mode: Mode) -> None:
        size = len(mode.point)
        degree = next((d for d in _DEGREES if math.comb(size + d, d) <= _TERMS), _DEGREES[-1])
        self._monomials = np.array(list(combinations_with_replacement(range(size + 1), degree)))
        self._centre, self._white = mode.point[:, None], np.linalg.inv(_SPREAD * mode.factor)
        noise = np.random.default_rng(0).standard_normal((size, len(self._monomials) + 1))
        design = self._centre + _SPREAD * mode.factor @ np.hstack([noise, -noise])
        fit, sums = np.linalg.pinv(self._basis(design)), list[Array]()
        for start in range(0, len(fit), _AT_ONCE):
            self._model = exact(design[:, start : start + _AT_ONCE])
            parts = [_blended(x, fit[start : start + _AT_ONCE]) for x in self._model.parts()]
            sums = [x + y for x, y in zip(parts, sums, strict=True)] if sums else parts
        mean, *others = sums
        self._coefficients = [mean, *[x.astype(np.float32) for x in others]]

    def _basis(self, theta: Array) -> Array:
        x = np.vstack([np.ones(theta.shape[1]), self._white @ (theta - self._centre)])
        return x[self._monomials].prod(1)

    def __call__(self, theta: Array) -> Gaussian:
        basis = self._basis(theta)
        return self._model.with_parts(theta, [_blended(x, basis) for x in self._coefficients])


def _blended(part: Array, weights: Array) -> Array:
    """Vectors have their batch last, and matrices first."""
    weights = weights.astype(part.dtype)
    return part @ weights if part.ndim == 2 else np.tensordot(weights, part, (0, 0))
