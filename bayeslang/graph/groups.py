"""Distinct values, and sums by group."""

from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any

import numpy as np

from bayeslang.graph.node import Array, numbers

_LEAST_BLOCK = 300  # elements that repay the calls for one block
_CLASSES_A_DOUBLING = 1.5  # of the size of a group: padding adds at most three fifths
_SMALL_GROUP = 4  # groups up to this size share a block


def distinct(values: Array) -> Array:
    """As np.unique, which imports numpy.ma unless it is asked for more than the values."""
    return np.unique(values, return_counts=True)[0]


class Grouping:
    """How to sum the rows of a matrix into `length` groups.

    Groups of like size are gathered into a block, padded with zeros and summed at once, which is
    several times faster than `reduceat` when rows hold a batch.
    """

    def __init__(self, index: Array, length: int) -> None:
        self._index, self._order = index, np.argsort(index, kind="stable")
        counts = np.bincount(index, minlength=length)
        starts, present = np.cumsum(counts) - counts, np.flatnonzero(counts)
        self._starts, self._present = starts[present], present
        classes = np.ceil(_CLASSES_A_DOUBLING * np.log2(counts[present].clip(_SMALL_GROUP)))
        blocks = [present[classes == size_class] for size_class in distinct(classes)]
        layouts = []  # positions in the order, a column for each group; -1 is padding
        for groups in blocks:
            place = np.arange(counts[groups].max())[:, None]
            layouts.append(np.where(place < counts[groups], starts[groups] + place, -1))
        layout = np.concatenate([index[:0], *map(np.ravel, layouts)])
        self._shapes, self._padding = [x.shape for x in layouts], np.flatnonzero(layout < 0)
        self.members = self._order[layout]  # the rows to gather
        self.rows = min(len(present) + 1, length)  # of the blocks' sums, and a zero for the rest
        self.row_of = np.full(length, len(present))  # each group's, among those
        self.row_of[np.concatenate([present[:0], *blocks])] = np.arange(len(present))

    def calls(self, gathered: Array, sums: Array) -> list[Callable[[], Any]]:
        """Those that fill the `rows` of sums from the `members`, whose padding they overwrite."""
        calls: list[Callable[[], Any]] = []
        if len(self._padding):
            calls.append(partial(setitem, gathered, self._padding, 0))
        start = done = 0
        for height, count in self._shapes:
            layers = gathered[start : start + height * count].reshape(height, -1)
            ones, place = np.ones(height, sums.dtype), sums[done : done + count].reshape(-1)
            add_up = partial(ones.dot, layers, place)
            calls.append(add_up if height > 1 else partial(setitem, place, ..., layers[0]))
            start, done = start + height * count, done + count
        return [*calls, partial(sums[done:].fill, 0)] if done < self.rows else calls

    def __call__(self, rows: Array) -> Array:
        rows = numbers(rows)
        is_alone = len(self._present) == len(rows)
        if is_alone or rows.size < _LEAST_BLOCK * len(self._shapes):
            sums = np.zeros((len(self.row_of), rows.shape[1]), rows.dtype)
            if is_alone:
                sums[self._index] = rows
            else:
                sums[self._present] = np.add.reduceat(rows.take(self._order, 0), self._starts)
            return sums
        sums = np.empty((self.rows, rows.shape[1]), rows.dtype)
        for call in self.calls(rows.take(self.members, axis=0), sums):
            call()
        return sums.take(self.row_of, axis=0)
