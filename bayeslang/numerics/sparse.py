"""Many sparse positive definite systems with one pattern, factorised in lockstep.

Each level eliminates a set of unknowns of which no two are neighbours, all at once. Groups in a
hierarchy go in one level; a chain halves at every level; what is left is dense.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array, distinct, each_matrix, summing_by

MAX_DENSE = 1500
_LEAST_PIVOT = 1e-11  # relative to the diagonal; below it too few digits are left


class _Adder(NamedTuple):
    targets: Array
    add_up: Callable[[Array], Array]

    @staticmethod
    def onto(index: Array) -> "_Adder":
        targets, which = np.unique(index, return_inverse=True)
        return _Adder(targets, summing_by(which, len(targets)))

    def subtract(self, array: Array, rows: Array) -> None:
        array[self.targets] -= self.add_up(rows)


class _Pairs:
    """The products of one pivot's links, pair by pair: best when each has few neighbours."""

    def __init__(self, pattern: "Pattern", pivot: Array, neighbour: Array) -> None:
        earlier = np.arange(len(pivot)) - np.searchsorted(pivot, pivot) + 1
        self.first = np.repeat(np.arange(len(pivot)), earlier)
        back = np.arange(len(self.first)) - np.repeat(np.cumsum(earlier) - earlier, earlier)
        self.second, self.apart = self.first - back, np.flatnonzero(back)
        self.slots = pattern.slot_of(neighbour[self.first], neighbour[self.second])
        self.to_slots = _Adder.onto(self.slots)
        self.to_links = summing_by(np.append(self.first, self.second[self.apart]), len(pivot))

    def fill(self, values: Array, multiplier: Array, links: Array) -> None:
        self.to_slots.subtract(values, multiplier[self.first] * links[self.second])

    def spread(self, inverse: Array, multiplier: Array) -> Array:
        """For each link, the sum over its pivot's links of multiplier * inverse."""
        shared, apart = inverse[self.slots], self.apart
        rows = [shared * multiplier[self.second], shared[apart] * multiplier[self.first[apart]]]
        return self.to_links(np.concatenate(rows))


class _Panel:
    """The same by matrix products: best when all pivots share a few neighbours."""

    def __init__(self, pattern: "Pattern", pivot: Array, neighbour: Array) -> None:
        (pivots, self.row), (shared, self.column) = (
            np.unique(x, return_inverse=True) for x in (pivot, neighbour)
        )
        self.shape = (len(pivots), len(shared))
        self.slots = pattern.slot_of(*np.meshgrid(shared, shared))

    def _matrices(self, links: Array) -> Array:
        matrices = np.zeros((links.shape[1], *self.shape))
        matrices[:, self.row, self.column] = links.T
        return matrices

    def fill(self, values: Array, multiplier: Array, links: Array) -> None:
        products = self._matrices(multiplier).swapaxes(1, 2) @ self._matrices(links)
        values[self.slots] -= np.moveaxis(products, 0, -1)

    def spread(self, inverse: Array, multiplier: Array) -> Array:
        shared = np.ascontiguousarray(np.moveaxis(inverse[self.slots], -1, 0))
        return (self._matrices(multiplier) @ shared)[:, self.row, self.column].T


class _Level(NamedTuple):
    pivots: Array
    pivot: Array  # for each link from a pivot to a neighbour: its two ends and its slot
    neighbour: Array
    slot: Array
    products: _Pairs | _Panel
    to_neighbours: _Adder
    to_pivots: _Adder


class Pattern:
    """Values lie in slots: first the diagonal, then the given entries below it, then the fill."""

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size, self.slots = size, size
        self._keys, self._slots = np.zeros(0, int), np.zeros(0, int)
        self.slot_of(rows, columns)
        self.given = self.slots
        self.levels: list[_Level] = []
        left = np.ones(size, bool)
        luck = np.random.default_rng(0).random(size)
        while left.sum() > 8 and (level := self._next_level(left, luck)):
            self.levels.append(level)
            left[level.pivots] = False
        self.rest = np.flatnonzero(left)
        self.is_practical = len(self.rest) <= MAX_DENSE
        if self.is_practical:
            grid = np.meshgrid(self.rest, self.rest)
            self.dense = self.slot_of(*grid)

    def slot_of(self, rows: Array, columns: Array) -> Array:
        keys = np.maximum(rows, columns) * self.size + np.minimum(rows, columns)
        new = np.setdiff1d(distinct(keys[rows != columns]), self._keys, assume_unique=True)
        everything = np.append(self._keys, new)
        order = np.argsort(everything, kind="stable")
        self._slots = np.append(self._slots, self.slots + np.arange(len(new)))[order]
        self._keys, self.slots = everything[order], self.slots + len(new)
        found = np.append(self._slots, 0)[np.searchsorted(self._keys, keys)]
        return np.where(rows == columns, rows, found)

    def _next_level(self, left: Array, luck: Array) -> _Level | None:
        high, low = np.divmod(self._keys, self.size)
        live = left[high] & left[low]
        a, b = np.append(high[live], low[live]), np.append(low[live], high[live])
        slot = np.tile(self._slots[live], 2)
        degree = np.bincount(a, minlength=self.size)
        open_ = left & (degree <= 2 * degree[left].min() + 2)
        rank, chosen = degree + luck, np.zeros(self.size, bool)
        for _ in range(4):
            wins = open_.copy()
            wins[a[open_[b] & (rank[b] < rank[a])]] = False
            chosen |= wins
            open_ &= ~wins
            open_[b[wins[a]]] = False
        pairs = (degree[chosen] ** 2).sum()
        if chosen.sum() < left.sum() / 12 and degree[chosen].mean() > 8:
            return None
        links = np.flatnonzero(chosen[a])
        links = links[np.argsort(a[links], kind="stable")]
        pivot, neighbour = a[links], b[links]
        shared = np.count_nonzero(np.bincount(neighbour))
        is_panel = chosen.sum() * shared * (1 + shared / 30) < 2 * pairs and shared <= MAX_DENSE
        if pairs > 4e7 and not is_panel:
            return None
        products = (_Panel if is_panel else _Pairs)(self, pivot, neighbour)
        adders = [_Adder.onto(index) for index in (neighbour, pivot)]
        return _Level(np.flatnonzero(chosen), pivot, neighbour, slot[links], products, *adders)


class Factorised:
    """Q = L D L' for each point; NaN where Q is singular to working precision."""

    def __init__(self, pattern: Pattern, entries: Array) -> None:
        self.pattern = pattern
        values = np.zeros((pattern.slots, entries.shape[-1]))
        values[: pattern.given] = entries
        self.multipliers = []
        for level in pattern.levels:
            links = values[level.slot]
            multiplier = links / values[level.pivot]
            level.products.fill(values, multiplier, links)
            self.multipliers.append(multiplier)
        lower = each_matrix(np.linalg.cholesky, np.moveaxis(values[pattern.dense], -1, 0))
        lengths = np.diagonal(lower, 0, 1, 2)
        self.unmix = each_matrix(np.linalg.inv, lower / lengths[:, None, :])
        self.pivots = values[: pattern.size]
        self.pivots[pattern.rest] = lengths.T**2
        sound = (self.pivots > _LEAST_PIVOT * entries[: pattern.size]).all(0)
        self.pivots[:, ~sound] = np.nan
        self.log_det = np.log(self.pivots).sum(0)

    def whiten(self, b: Array) -> Array:
        """z with z'z = b' inverse(Q) b."""
        z = np.array(np.broadcast_to(b, self.pivots.shape))
        for level, multiplier in zip(self.pattern.levels, self.multipliers, strict=True):
            level.to_neighbours.subtract(z, multiplier * z[level.pivot])
        z[self.pattern.rest] = np.einsum("bij,jb->ib", self.unmix, z[self.pattern.rest])
        return z / np.sqrt(self.pivots)

    def colour(self, z: Array) -> Array:
        """The transpose of `whiten`: it turns white noise into a draw with precision Q."""
        x = z / np.sqrt(self.pivots)
        x[self.pattern.rest] = np.einsum("bij,ib->jb", self.unmix, x[self.pattern.rest])
        for level, multiplier in zip(
            self.pattern.levels[::-1], self.multipliers[::-1], strict=True
        ):
            level.to_pivots.subtract(x, multiplier * x[level.neighbour])
        return x

    def variances(self) -> Array:
        """The diagonal of the inverse, by Takahashi's recursion over the pattern."""
        pattern = self.pattern
        inverse = np.zeros((pattern.slots, self.pivots.shape[1]))
        inverse[: pattern.size] = 1 / self.pivots
        scaled = self.unmix / self.pivots[pattern.rest].T[:, :, None]
        inverse[pattern.dense] = np.moveaxis(self.unmix.swapaxes(1, 2) @ scaled, 0, -1)
        for level, multiplier in zip(pattern.levels[::-1], self.multipliers[::-1], strict=True):
            inverse[level.slot] = links = -level.products.spread(inverse, multiplier)
            level.to_pivots.subtract(inverse, multiplier * links)
        return inverse[: pattern.size]
