"""Distinct values, and sums by group."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslang.graph.node import Array, numbers

_LEAST_BLOCK = 300  # elements that repay the calls for one block


def distinct(values: Array) -> Array:
    """As np.unique, which imports numpy.ma unless it is asked for more than the values."""
    return np.unique(values, return_counts=True)[0]


def _placed(index: Array, length: int, rows: Array) -> Array:
    placed = np.zeros((length, rows.shape[1]), numbers(rows[:0]).dtype)
    placed[index] = rows
    return placed


def summing_by(index: Array, length: int) -> Callable[[Array], Array]:
    """A function that sums the rows of a matrix into `length` groups.

    Groups of like size are gathered into a block, padded with zeros and summed at once, which is
    several times faster than `reduceat` when rows hold a batch.
    """
    order = np.argsort(index, kind="stable")
    counts = np.bincount(index, minlength=length)
    starts = np.cumsum(counts) - counts
    present = np.flatnonzero(counts)
    if len(present) == len(index):
        return partial(_placed, index, length)
    classes = np.ceil(1.5 * np.log2(counts[present].clip(4)))
    blocks = [present[classes == size_class] for size_class in distinct(classes)]
    layouts = []  # positions in `order`, a column for each group; -1 is padding
    for groups in blocks:
        place = np.arange(counts[groups].max())[:, None]
        layouts.append(np.where(place < counts[groups], starts[groups] + place, -1))
    layout = np.concatenate([index[:0], *map(np.ravel, layouts)])
    members, padding = order[layout], np.flatnonzero(layout < 0)
    row_of = np.full(length, len(present))  # among the blocks' sums, which end with a zero
    row_of[np.concatenate([present[:0], *blocks])] = np.arange(len(present))

    def add_up(rows: Array) -> Array:
        dtype, width = numbers(rows[:0]).dtype, rows.shape[1]
        sums = np.zeros((len(present) + 1, width), dtype)
        if rows.size < _LEAST_BLOCK * len(blocks):
            sums[row_of[present]] = np.add.reduceat(rows[order], starts[present], 0, dtype)
        else:
            gathered, start, done = rows.take(members, axis=0).astype(dtype, copy=False), 0, 0
            gathered[padding] = 0
            ones = np.ones(len(layouts[-1]), dtype)
            for block in layouts:
                height, count = block.shape
                layers = gathered[start : start + block.size].reshape(height, count * width)
                ones[:height].dot(layers, sums[done : done + count].reshape(-1))
                start, done = start + block.size, done + count
        return sums.take(row_of, axis=0)

    return add_up
