"""Highest-density regions of a batch of densities (Hyndman 1996).

Each is tabulated, cut where its log density crosses a threshold, and tabulated more finely there.
"""

from collections.abc import Callable

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.roots import TINY

# From places, a row for each density, to the values there, the mass below and the log density.
Probe = Callable[[Array], tuple[Array, Array, Array]]

_ROUNDS = 25  # a smooth density needs four, and one with a jump most of these
_BESIDE = np.array([1e-1, 1e-2, 1e-3, 1e-5])  # a cell is split this near its crossing, either side
_THIRDS = np.array([1, 2]) / 3  # and here, in case that guess is poor
_FARTHEST = 1e4  # stands for an infinite log density
_LEVEL, _PLATEAU = 1e-6, 0.01  # a log density that varies so little over so much mass is flat


def densest(
    probe: Probe, places: Array, level: float, bounds: Array, tolerance: float
) -> list[Array]:
    """For each row of rising places, its intervals, whose mass is off by the tolerance at most."""
    table = np.stack([places, *probe(places)])
    rows = np.arange(len(places))[:, None]
    for rounds_left in reversed(range(_ROUNDS)):
        place, x, below, log = table
        threshold, log = _cut(below, np.fmax(np.minimum(log, _FARTHEST), -_FARTHEST), level)
        is_inside = log > threshold
        rise, span = np.diff(log), np.diff(x) * np.exp(threshold)
        share = np.nan_to_num((threshold - log[:, :-1]) / rise).clip(0, 1)
        # An end near zero needs its own digits, however little mass they stand for.
        bend, width = np.abs(rise).clip(0, 1), np.diff(x) / np.hypot(x[:, 1:], x[:, :-1])
        is_rough = np.diff(is_inside) & (np.fmax(span * bend, (width * bend) ** 2) > tolerance)
        hides_gap = is_inside[:, 1:] & is_inside[:, :-1] & (span > 2 * np.diff(below) + tolerance)
        is_rough |= hides_gap
        if not (is_rough.any() and rounds_left):
            break
        cells = np.argsort(~is_rough, axis=1, kind="stable")[:, : is_rough.sum(1).max()]
        near = (share[rows, cells, None] + np.append(_BESIDE, -_BESIDE)).clip(0, 1)
        splits = np.concatenate([near, np.broadcast_to(_THIRDS, (*cells.shape, 2))], axis=-1)
        new = place[rows, cells, None] + splits * np.diff(place)[rows, cells, None]
        new = new.reshape(len(rows), -1)
        table = np.concatenate([table, np.stack([new, *probe(new)])], axis=-1)
        table = table[:, rows, np.argsort(table[0], axis=1)]
    limits = np.where(np.isfinite(bounds), bounds, x[:, [0, -1]])
    crossings = np.column_stack([limits[:, 0], x[:, :-1] + share * np.diff(x), limits[:, 1]])
    is_end = np.diff(is_inside, prepend=False, append=False)
    return np.split(crossings[is_end].reshape(-1, 2), np.cumsum(is_end.sum(1) // 2)[:-1])


def _cut(below: Array, log: Array, level: float) -> tuple[Array, Array]:
    """The thresholds, and the log densities. A plateau is tilted, so that its middle is taken."""
    threshold = _threshold(below, log, level)
    is_near = np.abs(log - threshold) < _LEVEL
    is_flat = (np.diff(below) * (is_near[:, 1:] & is_near[:, :-1])).sum(1, keepdims=True) > _PLATEAU
    if not is_flat.any():
        return threshold, log
    log = np.where(is_near & is_flat, threshold - _LEVEL * np.abs(below - below[:, -1:] / 2), log)
    return _threshold(below, log, level), log


def _threshold(below: Array, log: Array, level: float) -> Array:
    """The mass above a threshold is linear in it between any two tabulated log densities."""
    mass, top = np.diff(below), np.maximum(log[:, 1:], log[:, :-1])
    drop = np.abs(np.diff(log)).clip(TINY)
    candidates, rows = np.sort(log), np.arange(len(log))

    def above(at: Array) -> Array:
        return (mass * ((top - candidates[rows, at, None]) / drop).clip(0, 1)).sum(1)

    low, high = np.zeros(len(log), int), np.full(len(log), log.shape[1] - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        is_enough = above(middle) >= level
        low, high = np.where(is_enough, middle, low), np.where(is_enough, high, middle)
    first, last = candidates[rows, low], candidates[rows, high]
    level_cells = (mass * ((top == last[:, None]) & (np.diff(log) == 0))).sum(1)
    more, less = above(low), above(high) + level_cells
    share = np.where(less < level, (more - level) / (more - less), 1).clip(0, 1)
    return np.minimum(first + share * (last - first), np.nextafter(last, -np.inf))[:, None]
