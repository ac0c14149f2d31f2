"""Where curves in the plane cross. Each curve is the set of zeros of one row of a function."""

from collections.abc import Callable

import numpy as np

from bayeslang.graph import Array

# Lengths are in the caller's units, in which what matters is about 1 across.
_MAX_CURVES = 16  # the pairs of more would cost as much as the integral that they serve
_STEPS, _LONGEST_STEP = 40, 3
_SAME = 1e-8  # points nearer than this are one; also the step of a difference
_BESIDE = 1e-4  # how far from a known crossing the search for its neighbours starts
_SEEDS = 8  # crossings whose neighbours are looked for, those nearest to the origin first
_ANGLES = 0.3 + np.arange(8) * np.pi / 4  # off the axes and diagonals, where corners often lie
_COMPASS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


def find_vertices(curves: Callable[[Array], Array]) -> Array:
    """As columns: those that Newton's method reaches from around the origin, and then from around
    each of these, which finds the far side of a small region."""
    count = len(curves(_COMPASS))
    pairs = np.array(np.triu_indices(count if count <= _MAX_CURVES else 0, 1))
    first = _reached(curves, pairs, _COMPASS)
    seeds = first[:, np.argsort(np.hypot(*first))[:_SEEDS]]
    beside = (seeds[:, :, None] + _BESIDE * _COMPASS[:, None]).reshape(2, -1)
    return _distinct(np.hstack([first, _reached(curves, pairs, beside)]))


def _reached(curves: Callable[[Array], Array], pairs: Array, starts: Array) -> Array:
    """The common zeros of each pair of rows, from each start."""
    x, rows = np.tile(starts, pairs.shape[1]), np.repeat(pairs, starts.shape[1], axis=1)
    found = [np.empty((2, 0))]
    for _ in range(_STEPS):
        if not x.size:
            break
        f, along, across = (
            np.take_along_axis(curves(x + _SAME * move[:, None]), rows, 0)
            for move in np.eye(3, 2, -1)
        )
        (a, c), (b, d) = (along - f) / _SAME, (across - f) / _SAME
        step = np.array([b * f[1] - d * f[0], c * f[0] - a * f[1]]) / (a * d - b * c)
        length = np.hypot(*step)
        x = x + step / np.maximum(length / _LONGEST_STEP, 1)
        found.append(x[:, length < _SAME])
        goes_on = (length >= _SAME) & (length < np.inf)
        x, rows = x[:, goes_on], rows[:, goes_on]
    return _distinct(np.hstack(found))


def _distinct(points: Array) -> Array:
    return points[:, np.unique(np.round(points / _SAME), axis=1, return_index=True)[1]]
