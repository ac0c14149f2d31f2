"""Factors and principal directions of tall matrices."""

from __future__ import annotations

import numpy as np

from bayeslang.graph import Array


def triangle(rows: Array) -> Array:
    """R of the QR factorisation, for a matrix or a stack of them: R'R = rows' rows."""
    return np.linalg.qr(rows, mode="r")


def leading_directions(x: Array, count: int, rng: np.random.Generator) -> Array:
    """Nearly the first principal directions of the columns, by subspace iteration."""
    basis = x[:, rng.permutation(x.shape[1])[:count]]
    for _ in range(3):
        basis = np.linalg.qr(x @ (x.T @ basis))[0]
    return basis
