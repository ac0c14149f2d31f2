"""Arrays of log densities and log weights."""

from __future__ import annotations

import math

import numpy as np

from bayeslang.graph import Array, log_total

log_sum_exp = log_total


def log_student(squares: Array, df: float, size: int) -> Array:
    """The log density of a standard Student-t vector, from its squared length."""
    peak = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df * math.pi)
    return peak - (df + size) / 2 * np.log1p(squares / df)


def possible(log: Array) -> Array:
    """A log density that overflowed, or is undefined, counts as that of an impossible point."""
    return np.where(log < np.inf, log, -np.inf)


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
