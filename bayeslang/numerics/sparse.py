"""Many sparse positive definite systems with one pattern, factorised in lockstep.

Each level eliminates a set of unknowns of which no two are neighbours, all at once. Groups in a
hierarchy go in one level, and a chain halves at every level. What is left goes by dense fronts
(Irons 1970): many narrow ones along a seasonal series or across a map, and otherwise just one.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array, Grouping, distinct, each_matrix, inverted_lower

MAX_DENSE = 1500
_ONE_FRONT = 80  # up to this many unknowns, an order that keeps the fronts narrow saves nothing
_LEAST_FRONT = 24  # pivots that repay the calls for one front
_HUB = 4  # an unknown with this many times the usual number of neighbours goes last
_PASSES = 10  # element operations on each slot
_BLAS = 30  # multiplications of a matrix routine that take as long as one element operation
_LEAST_PIVOT = 1e-11  # relative to the diagonal; below it too few digits are left


def _stacked(matrices: Array) -> Array:
    """With the batch first, as matrix routines need it."""
    return np.ascontiguousarray(matrices.transpose(2, 0, 1))


def _times(matrices: Array, columns: Array) -> Array:
    """Each point's vector, or vectors, times its own matrix, or all times the only one."""
    if columns.ndim == 3:
        return (matrices @ _stacked(columns)).transpose(1, 2, 0)
    return matrices[0] @ columns if len(matrices) == 1 else _times(matrices, columns[:, None])[:, 0]


class _Adder(NamedTuple):
    targets: Array
    add_up: Callable[[Array], Array]

    @staticmethod
    def onto(index: Array) -> "_Adder":
        targets, which = np.unique(index, return_inverse=True)
        return _Adder(targets, Grouping(which, len(targets)))

    def subtract(self, array: Array, rows: Array) -> None:
        sums = self.add_up(rows.reshape(len(rows), math.prod(rows.shape[1:])))
        array[self.targets] -= sums.reshape(len(sums), *rows.shape[1:])


class _Pairs:
    """The products of one pivot's links, pair by pair: best when each has few neighbours."""

    def __init__(self, pattern: "Pattern", pivot: Array, neighbour: Array) -> None:
        earlier = np.arange(len(pivot)) - np.searchsorted(pivot, pivot) + 1
        self.first = np.repeat(np.arange(len(pivot)), earlier)
        back = np.arange(len(self.first)) - np.repeat(np.cumsum(earlier) - earlier, earlier)
        self.second, self.apart = self.first - back, np.flatnonzero(back)
        self.slots = pattern.slot_of(neighbour[self.first], neighbour[self.second])
        self.to_slots = _Adder.onto(self.slots)
        self.to_links = Grouping(np.append(self.first, self.second[self.apart]), len(pivot))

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
        shared = _stacked(inverse[self.slots])
        return (self._matrices(multiplier) @ shared)[:, self.row, self.column].T


class _Level(NamedTuple):
    pivots: Array
    pivot: Array  # for each link from a pivot to a neighbour: its two ends and its slot
    neighbour: Array
    slot: Array
    products: _Pairs | _Panel
    to_neighbours: _Adder
    to_pivots: _Adder


class _Front(NamedTuple):
    pivots: Array
    neighbours: Array
    own: Array  # the slots of pivots by pivots, neighbours by pivots, and neighbours by neighbours
    links: Array
    shared: Array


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
        sets = list(self._front_sets(left))
        shapes = [(len(pivots), len(pivots) + len(others)) for pivots, others in sets]
        self.is_practical = all(width <= MAX_DENSE for _, width in shapes)
        self.fronts = self._fronts(sets) if self.is_practical and sets else []
        self.stages = len(self.levels) + len(sets)
        products = sum(count * width**2 for count, width in shapes)
        self.cost = _PASSES * self.slots + products // _BLAS  # of one factorisation

    def slot_of(self, rows: Array, columns: Array) -> Array:
        keys = np.maximum(rows, columns) * self.size + np.minimum(rows, columns)
        asked = distinct(keys[rows != columns])
        places: Array = np.searchsorted(self._keys, asked)
        new = np.flatnonzero(np.append(self._keys, -1)[places] != asked)
        self._keys = np.insert(self._keys, places[new], asked[new])
        self._slots = np.insert(self._slots, places[new], self.slots + np.arange(len(new)))
        self.slots += len(new)
        return self.find(rows, columns)

    def find(self, rows: Array, columns: Array) -> Array:
        """The slots of these entries; one past the last for an entry that has none."""
        keys = np.maximum(rows, columns) * self.size + np.minimum(rows, columns)
        places = np.searchsorted(self._keys, keys)
        is_there = np.append(self._keys, -1)[places] == keys
        found = np.where(is_there, np.append(self._slots, 0)[places], self.slots)
        return np.where(rows == columns, rows, found)

    def _links(self, left: Array) -> tuple[Array, Array, Array]:
        """The ends and the slots of those among the unknowns that are left, in both directions."""
        high, low = np.divmod(self._keys, self.size)
        live = left[high] & left[low]
        high, low = high[live], low[live]
        return np.append(high, low), np.append(low, high), np.tile(self._slots[live], 2)

    def _front_sets(self, left: Array) -> Iterator[tuple[Array, Array]]:
        """The pivots of each front, and the later unknowns that any pivot so far has touched."""
        a, b, _ = self._links(left)
        order = _narrow_order(left, a, b)
        place = np.zeros(self.size, int)
        place[order] = np.arange(len(order))
        first_touched = np.arange(len(order))
        np.minimum.at(first_touched, place[a], place[b])
        start, width = 0, 0
        while start < len(order):
            stop = start + max(_LEAST_FRONT, width // 2)
            touched = order[stop:][first_touched[stop:] < stop]
            width = len(touched)
            if len(order) <= _ONE_FRONT or 2 * width >= len(order) - stop:
                stop, touched = len(order), order[:0]
            yield order[start:stop], touched
            start = stop

    def _fronts(self, sets: list[tuple[Array, Array]]) -> list[_Front]:
        grids = [np.meshgrid(*[np.append(*pair)] * 2) for pair in sets]
        slots = self.slot_of(*np.hstack([np.reshape(grid, (2, -1)) for grid in grids]))
        ends = np.cumsum([rows.size for rows, _ in grids])
        fronts = []
        for (pivots, others), own in zip(sets, np.split(slots, ends[:-1]), strict=True):
            at, n = own.reshape(len(pivots) + len(others), -1), len(pivots)
            fronts.append(_Front(pivots, others, at[:n, :n], at[n:, :n], at[n:, n:]))
        return fronts

    def _next_level(self, left: Array, luck: Array) -> _Level | None:
        a, b, slot = self._links(left)
        degree = np.bincount(a, minlength=self.size)
        ranked = np.sort(degree[left])
        open_ = left & (degree <= max(2 * ranked[0] + 2, ranked[len(ranked) // 2]))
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


def _narrow_order(left: Array, a: Array, b: Array) -> Array:
    """The unknowns that are left, with linked ones close together (Cuthill and McKee 1969)."""
    if left.sum() <= _ONE_FRONT:
        return np.flatnonzero(left)
    from scipy.sparse import csgraph, csr_array

    degree = np.bincount(a, minlength=len(left))
    is_hub = degree > _HUB * np.median(degree[left])
    plain = ~is_hub[a] & ~is_hub[b]
    links = csr_array((np.ones(plain.sum()), (a[plain], b[plain])), shape=(len(left),) * 2)
    order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True).astype(int)
    return np.append(order[(left & ~is_hub)[order]], np.flatnonzero(is_hub))


class Factorised:
    """Q = L D L' for each point; NaN where Q is singular to working precision.

    Vectors are columns: one for each point, one for all of them, or any number for a lone point.
    """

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
        self.blocks = [self._eliminate(front, values) for front in pattern.fronts]
        pivots = values[: pattern.size]
        sound = (pivots > _LEAST_PIVOT * entries[: pattern.size]).all(0)
        self.scales = np.where(sound, 1 / np.sqrt(pivots), np.nan)  # sds, given the later unknowns
        self.log_det = np.log(pivots).sum(0) + np.where(sound, 0, np.nan)

    def parts(self) -> list[Array]:
        """Its numbers, which change smoothly with Q. Any others of these shapes are some Q's."""
        return [np.log(self.scales), *self.multipliers, *chain(*self.blocks)]

    def with_parts(self, parts: list[Array]) -> "Factorised":
        other, split = copy(self), 1 + len(self.multipliers)
        other.scales, other.log_det = np.exp(parts[0]), -2 * parts[0].sum(0, dtype=float)
        other.multipliers = parts[1:split]
        other.blocks = list(zip(parts[split::2], parts[split + 1 :: 2], strict=True))
        return other

    @staticmethod
    def _eliminate(front: _Front, values: Array) -> tuple[Array, Array]:
        """The inverse of L among the pivots, and the block of L under them."""
        lower = each_matrix(np.linalg.cholesky, values[front.own].transpose(2, 0, 1))
        lengths = np.diagonal(lower, 0, 1, 2)
        white = inverted_lower(lower)
        below = _stacked(values[front.links]) @ white.swapaxes(1, 2)
        values[front.shared] -= (below @ below.swapaxes(1, 2).copy()).transpose(1, 2, 0)
        values[front.pivots] = lengths.T**2
        return white * lengths[:, :, None], below / lengths[:, None, :]

    def whiten(self, b: Array) -> Array:
        """z with z'z = b' inverse(Q) b. A middle axis of b holds several vectors for each point."""
        each = np.s_[:, None] if np.ndim(b) == 3 else np.s_[:]
        z = np.add(b, np.zeros_like(self.scales[each]), dtype=self.scales.dtype)
        for level, multiplier in zip(self.pattern.levels, self.multipliers, strict=True):
            level.to_neighbours.subtract(z, multiplier[each] * z[level.pivot])
        for front, (unmix, below) in zip(self.pattern.fronts, self.blocks, strict=True):
            z[front.pivots] = own = _times(unmix, z[front.pivots])
            z[front.neighbours] -= _times(below, own)
        return z * self.scales[each]

    def colour(self, z: Array) -> Array:
        """The transpose of `whiten`: it turns white noise into a draw with precision Q."""
        pattern, x = self.pattern, np.multiply(z, self.scales, dtype=self.scales.dtype)
        for front, (unmix, below) in zip(pattern.fronts[::-1], self.blocks[::-1], strict=True):
            own = x[front.pivots] - _times(below.swapaxes(1, 2), x[front.neighbours])
            x[front.pivots] = _times(unmix.swapaxes(1, 2), own)
        for level, multiplier in zip(pattern.levels[::-1], self.multipliers[::-1], strict=True):
            level.to_pivots.subtract(x, multiplier * x[level.neighbour])
        return x

    def selected_inverse(self) -> Array:
        """The inverse of Q in the given slots, by Takahashi's recursion over the pattern."""
        pattern = self.pattern
        inverse = np.zeros((pattern.slots, self.scales.shape[1]))
        inverse[: pattern.size] = self.scales**2
        for front, (unmix, below) in zip(pattern.fronts[::-1], self.blocks[::-1], strict=True):
            multiplier = below @ unmix
            links = -_stacked(inverse[front.shared]) @ multiplier
            scaled = unmix * self.scales[front.pivots].T[:, :, None] ** 2
            own = unmix.swapaxes(1, 2) @ scaled - multiplier.swapaxes(1, 2) @ links
            inverse[front.links] = links.transpose(1, 2, 0)
            inverse[front.own] = own.transpose(1, 2, 0)
        for level, multiplier in zip(pattern.levels[::-1], self.multipliers[::-1], strict=True):
            inverse[level.slot] = links = -level.products.spread(inverse, multiplier)
            level.to_pivots.subtract(inverse, multiplier * links)
        return inverse[: pattern.given]

    def variances(self) -> Array:
        return self.selected_inverse()[: self.pattern.size]
