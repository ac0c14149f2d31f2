"""Distinct values, and sums by group."""

from collections.abc import Callable

import numpy as np

from bayeslang.graph.node import Array

_LEAST_BLOCK = 300  # elements that repay the calls for one block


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
    blocks = [present[classes == size_class] for size_class in distinct(classes)]
    layouts = []  # positions in `order`, a column for each group; -1 is padding
    for groups in blocks:
        place = np.arange(counts[groups].max())[:, None]
        layouts.append(np.where(place < counts[groups], starts[groups] + place, -1))
    layout = np.concatenate([index[:0], *map(np.ravel, layouts)])
    members, padding = order[layout], np.flatnonzero(layout < 0)
    group_of = np.concatenate([present[:0], *blocks])

    def add_up(rows: Array) -> Array:
        sums = np.zeros((length, rows.shape[1]), rows.dtype if rows.dtype.kind == "f" else float)
        if rows.size < _LEAST_BLOCK * len(blocks):
            sums[present] = np.add.reduceat(rows[order], starts[present], 0, sums.dtype)
        elif rows.size:
            gathered, start, parts = rows.take(members, axis=0), 0, []
            gathered[padding] = 0
            ones = np.ones(len(layouts[-1]), sums.dtype)
            for block in layouts:
                layers = gathered[start : start + block.size].reshape(len(block), -1)
                parts.append(ones[: len(block)].dot(layers))
                start += block.size
            sums[group_of] = np.concatenate(parts).reshape(len(group_of), -1)
        return sums

    return add_up
