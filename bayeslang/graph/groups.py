"""Distinct values, and sums by group."""

from collections.abc import Callable

import numpy as np

from bayeslang.graph.node import Array

_LEAST_BLOCK = 600  # elements that repay the calls for one block


def distinct(values: Array) -> Array:
    """As np.unique, which imports numpy.ma unless it is asked for more than the values."""
    return np.unique(values, return_counts=True)[0]


def summing_by(index: Array, length: int) -> Callable[[Array], Array]:
    """A function that sums the rows of a matrix into `length` groups.

    Groups of like size are gathered into a block, padded with zeros and summed at once, which is
    several times faster than `reduceat` when rows hold a batch.
    """
    order = np.argsort(index, kind="stable")
    counts = np.bincount(index, minlength=length)
    starts = np.cumsum(counts) - counts
    present = np.flatnonzero(counts)
    classes = np.ceil(1.5 * np.log2(counts[present].clip(4)))
    blocks = []
    for size_class in distinct(classes):
        groups = present[classes == size_class]
        place = np.arange(counts[groups].max())[:, None]
        members = order.take(starts[groups] + place, mode="clip").ravel()
        blocks.append((groups, members, np.flatnonzero(place >= counts[groups])))

    def add_up(rows: Array) -> Array:
        sums = np.zeros((length, rows.shape[1]), rows.dtype if rows.dtype.kind == "f" else float)
        if rows.size < _LEAST_BLOCK * len(blocks):
            sums[present] = np.add.reduceat(rows[order], starts[present], 0, sums.dtype)
            return sums
        for groups, members, padding in blocks:
            block = rows.take(members, axis=0)
            block[padding] = 0
            layers = block.reshape(len(members) // len(groups), -1)
            sums[groups] = (np.ones(len(layers), sums.dtype) @ layers).reshape(len(groups), -1)
        return sums

    return add_up
