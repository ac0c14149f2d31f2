"""Highest-density regions of a batch of quantities that are known only by draws.

A region breaks where the sorted draws are surely sparser than somewhere on both sides, by bounds on
their spacing at several scales (Dümbgen and Walther 2008). Each piece is then a shortest interval
(Chen and Shao 1999), since smoothing the draws would blur a steep side.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array, Bounds
from bayeslang.inference.points import error_from, resample

_IN_CELL, _FEWEST_CELLS, _MOST_CELLS = 10, 100, 4000  # the draws are cut into equal cells
_WINDOWS, _WIDEST = 3 ** np.arange(6), 0.07  # cells that a spacing is taken over; and their share
_EDGE_WINDOW = 1 / 130  # of the cells, over which the spacing at the region's edge is taken
_SHARED_CELLS = 400  # in which the probability is shared among the pieces
_REAL_DIP, _LIKELY_DIP = 1.0, -1.0  # standard errors beyond what chance gives in so many places
_SURE_COUNT = 9  # independent draws, which are three errors from none
_SURE_SHARE = 3.0  # standard errors of the probability outside the region, that a gap holds
_SURE_LACK = 6.0  # standard errors; far more than three, as a gap is sought where draws are fewest
_ATOM = 0.02  # a value that holds this share of the draws is no chain that merely stood still
_AT_LIMIT = 0.02  # of its width; an interval that ends so near a limit of the support reaches it
_SMOOTHED = 6  # an interval's width is averaged over a sixth of the intervals on either side


def in_order(draws: Array, weights: Array) -> Array:
    """Each row sorted; weighted draws are first resampled to as many of equal weight."""
    if not np.ptp(weights):
        return np.sort(draws, axis=1)
    draws = draws.take(resample(weights, np.random.default_rng(0), len(weights)), axis=1)
    draws.sort(axis=1)
    return draws


def densest_of_draws(
    ordered: Array, level: float, bounds: Bounds, ess: float, dip: float = _REAL_DIP
) -> list[Array]:
    """For each row of sorted draws of equal weight, its intervals. An atom may be one by itself."""
    found = list(_shortest(ordered, level, bounds)[:, None])
    has_gap = _dips(_cells(ordered, level, ess), dip).max(1) > 1
    if has_gap.any():  # repeats only weaken a dip, and are slow to count
        suspects = ordered[has_gap]
        has_gap[has_gap] = (
            _dips(_cells(suspects, level, ess).with_repeats(suspects), dip).max(1) > 1
        )
    run = max(int(_ATOM * ordered.shape[1]), 2)
    has_atom = (ordered[:, run:] == ordered[:, :-run]).any(1)
    for row in np.flatnonzero(has_gap | has_atom):
        draws = ordered[row]
        atoms, counts = np.unique(draws, return_counts=True)
        atoms, shares = atoms[counts > run], counts[counts > run] / len(draws)
        rest = draws[~np.isin(draws, atoms)]
        if shares.sum() >= min(level, 1 - _ATOM):
            found[row] = heaviest(atoms, shares, level)
        else:
            own = (level - shares.sum()) / (1 - shares.sum())
            cells = _cells(rest[None], own, ess * len(rest) / len(draws)).with_repeats(rest[None])
            found[row] = with_atoms(_in_pieces(rest, cells, dip, own, bounds), atoms)
    return found


def error_of_ends(
    found: Array, ordered: Array, halves: Array, level: float, bounds: Bounds, ess: float
) -> Array:
    """Of the intervals found in one row of draws, from the same for some halves of those.

    Halves tend to agree on where an interval lies even when the whole is off. So their scatter
    is joined by that of the quantile at each end, and by the effect of a dip that may be a gap.
    """
    others = densest_of_draws(halves, level, bounds, ess)
    scatter = error_from([_nearest(other, found) - found for other in others], True)
    fences = np.concatenate([[-np.inf], (found[1:, 0] + found[:-1, 1]) / 2, [np.inf]])

    def places(draws: Array) -> Array:
        """Of the first draw of each piece, and of its last."""
        return np.searchsorted(draws, np.column_stack([fences[:-1], fences[1:]])) - [0, 1]

    first, last = places(ordered).T[..., None]
    edge = 2 * _AT_LIMIT * (1 - level)  # draws nearer an end say little about a quantile
    shares = ((np.searchsorted(ordered, found) - first) / (last - first + 1)).clip(edge, 1 - edge)

    def quantiles(draws: Array) -> Array:
        first, last = places(draws).T[..., None]
        return draws[(first + shares * (last - first)).astype(int).clip(0, len(draws) - 1)]

    own = quantiles(ordered)
    slip = error_from([quantiles(half) - own for half in halves], True)
    (doubted,) = densest_of_draws(ordered[None], level, bounds, ess, _LIKELY_DIP)
    shift = np.maximum(np.abs(_nearest(doubted, found) - found), np.abs(own - found))
    return np.sqrt(scatter**2 + slip**2 + (shift / 2) ** 2) * (found[:, :1] < found[:, 1:])


def level_at(heights: Array, masses: Array, total: float) -> float:
    """The height at and above which the masses first add up to the total."""
    order = np.argsort(-heights)
    return heights[order[np.searchsorted(np.cumsum(masses[order])[:-1], total)]]


def heaviest(atoms: Array, masses: Array, level: float) -> Array:
    """The fewest atoms that hold the level, each as an interval."""
    return atoms[masses >= level_at(masses, masses, level), None] * [1, 1]


def with_atoms(intervals: Array, atoms: Array) -> Array:
    """In order, with each atom that lies in none of them as an interval of its own."""
    is_inside = (intervals[:, 0] <= atoms[:, None]) & (atoms[:, None] <= intervals[:, 1])
    both = np.vstack([intervals, atoms[~is_inside.any(1), None] * [1, 1]])
    return both[np.argsort(both[:, 0])]


def _nearest(other: Array, found: Array) -> Array:
    """For each end that was found, the nearest of the other region's on the same side."""
    return np.take_along_axis(other, np.abs(found[:, None] - other).argmin(1), 0)


def _shortest(ordered: Array, level: float, bounds: Bounds) -> Array:
    """One interval for each row. The widths are smoothed before the least is taken."""
    count = ordered.shape[-1]
    span = min(round(level * count), count - 1)
    widths = ordered[:, span:] - ordered[:, : count - span]
    places = np.arange(widths.shape[1])
    reach = np.minimum(len(places) // _SMOOTHED, np.minimum(places, places[::-1]))
    running = np.cumsum(np.pad(widths, ((0, 0), (1, 0))), axis=1)
    smoothed = (running[:, places + reach + 1] - running[:, places - reach]) / (2 * reach + 1)
    first = smoothed.argmin(1)[:, None]
    ends = np.take_along_axis(ordered, first + [0, span], 1)
    is_near = np.abs(ordered[:, [0, -1]] - bounds) < _AT_LIMIT * np.diff(ends)
    is_last = np.abs(first - [0, len(places) - 1]) < 2 + 2 * _AT_LIMIT * len(places)
    return np.where(is_near & is_last, bounds, ends)


def _marks(ordered: Array, cells: int) -> Array:
    return ordered[..., np.linspace(0, ordered.shape[-1] - 1, cells + 1).round().astype(int)]


class _Cells(NamedTuple):
    """Rows of sorted draws, cut into cells of equal probability."""

    places: Array  # of the draws between the cells
    marks: Array  # those draws
    repeats: Array  # up to each, the sum of the squared number of times that a value occurs
    steps: Array  # the largest from one draw to the next, in each cell
    sparse: Array  # the width of a cell at the edge of the region
    worth: float  # of a draw, in independent ones
    total: int  # of the cells in a whole row

    def between(self, start: int, stop: int) -> _Cells:
        places, marks, repeats = (x[..., start : stop + 1] for x in self[:3])
        return _Cells(places, marks, repeats, self.steps[:, start:stop], *self[4:])

    def with_repeats(self, ordered: Array) -> _Cells:
        """A heavy weight, or a chain that stood still, repeats a value: one draw, and no peak."""
        at = np.arange(1, ordered.shape[1], dtype=np.int32)
        earlier = at - np.maximum.accumulate(at * (np.diff(ordered) > 0), axis=1)
        squares = np.add.reduceat(2 * earlier + 1, self.places[:-1], axis=1, dtype=float)
        return self._replace(repeats=np.pad(np.cumsum(squares, axis=1), ((0, 0), (1, 0))))

    def windows(self, size: int) -> tuple[Array, Array]:
        """The mean width of every so many cells, and how many independent draws they are worth."""
        draws, width, repeats = (x[..., size:] - x[..., :-size] for x in self[:3])
        return width / size, np.minimum(self.worth * draws, draws**2 / repeats)


def _cells(ordered: Array, level: float, ess: float) -> _Cells:
    total = ordered.shape[1]
    count = min(int(np.clip(total // _IN_CELL, _FEWEST_CELLS, _MOST_CELLS)), total - 1)
    places, steps = _marks(np.arange(total), count), np.diff(ordered)
    marks, size = ordered[:, places], min(max(int(_EDGE_WINDOW * count), _WINDOWS[1]), count)
    widths = np.sort(marks[:, size:] - marks[:, :-size], axis=1) / size
    return _Cells(
        places,
        marks,
        places,
        np.maximum.reduceat(steps, places[:-1], axis=1),
        widths[:, [int(level * widths.shape[1])]],
        # Counts in a narrow cell are less correlated along a chain than the draws themselves.
        np.sqrt(min(ess / total, 1)),
        count,
    )


def _gamma_quantile(shape: Array, errors: float) -> Array:
    """Of a Gamma variable over its mean, as a spacing is (Wilson and Hilferty 1931)."""
    root = (1 - 1 / (9 * shape) + errors / (3 * np.sqrt(shape))).clip(0)
    return root * root * root


def _dips(cells: _Cells, dip: float) -> Array:
    """For each cell outside the region, its least likely width over the greatest likely one of the
    densest place on either side. Above 1, it is a dip."""
    before, after = (np.full(cells.steps.shape, np.inf) for _ in range(2))

    def errors(places: float) -> float:
        """For each of the two bounds that are compared."""
        return (2 * np.sqrt(np.log(places)) + dip) / np.sqrt(2)

    # A narrow hole shows in a single step.
    hole = cells.steps * cells.windows(1)[1] / _gamma_quantile(1, errors(cells.total * _IN_CELL))
    least = [hole * (hole > cells.sparse)]
    for size in _WINDOWS[(_WIDEST * cells.total > _WINDOWS) & (hole.shape[1] > _WINDOWS)]:
        (width, draws), reach = cells.windows(size), errors(cells.total / size)
        least.append(width * (width > cells.sparse) / _gamma_quantile(draws, reach))
        most = width / _gamma_quantile(draws, -reach)
        np.fmin(before[:, size:], most[:, :-1], out=before[:, size:])
        np.fmin(after[:, :-size], most[:, 1:], out=after[:, :-size])
    before, depths = np.minimum.accumulate(before, axis=1), np.zeros(hole.shape)
    after = np.minimum.accumulate(after[:, ::-1], axis=1)[:, ::-1]
    for width in least:
        count = width.shape[1]
        middle = depths[:, (hole.shape[1] - count) // 2 :][:, :count]
        np.fmax(middle, width / np.maximum(before[:, :count], after[:, -count:]), out=middle)
    return depths


def _cuts(draws: Array, cells: _Cells, dip: float) -> list[int]:
    """Where to part the draws: in the deepest dip, and then likewise on either side of it."""
    if not cells.steps.size or not (depths := _dips(cells, dip)[0]).max() > 1:
        return []
    deepest, reach = int(depths.argmax()), int(_WIDEST * cells.total / 2)
    near = np.flatnonzero(depths > 1)
    near = near[np.abs(near - deepest) <= reach]
    cell = near[cells.steps[0, near].argmax()]
    low, high = cells.places[cell : cell + 2]
    cut = 1 + low + int(np.diff(draws[low : high + 1]).argmax())
    sides = cells.between(0, cell), cells.between(cell + 1, len(depths))
    return [*_cuts(draws, sides[0], dip), cut, *_cuts(draws, sides[1], dip)]


def _in_pieces(draws: Array, cells: _Cells, dip: float, level: float, bounds: Bounds) -> Array:
    """The probability goes, cell by cell, to the piece whose interval it widens least."""
    parts, costs = np.split(draws, _cuts(draws, cells, dip)), []
    count = min(cells.total, _SHARED_CELLS)
    for part in parts:
        marks = _marks(part, max(round(count * len(part) / len(draws)), _WINDOWS[1]))
        widths = [(marks[size:] - marks[:-size]).min() for size in range(1, len(marks))]
        costs.append(np.diff(widths, prepend=0) * len(widths) / len(part))  # for each draw
    sizes = np.concatenate(
        [np.full(len(x), len(part) / len(x)) for part, x in zip(parts, costs, strict=True)]
    )
    dearest = -level_at(-np.concatenate(costs), sizes, level * len(draws))
    held = np.array(
        [len(part) * np.mean(cost <= dearest) for part, cost in zip(parts, costs, strict=True)]
    )
    held *= held >= min(_SURE_COUNT / cells.worth, held.max())
    held *= level * len(draws) / held.sum()
    pieces = zip(parts, held, strict=True)
    ends = np.vstack([_shortest(part[None], n / len(part), bounds) for part, n in pieces if n])
    is_gap = _are_gaps(draws, ends[:-1, 1], ends[1:, 0], level, cells.worth)
    return np.column_stack([ends[np.append(True, is_gap), 0], ends[np.append(is_gap, True), 1]])


def _are_gaps(draws: Array, lows: Array, highs: Array, level: float, worth: float) -> Array:
    """Whether each stretch surely holds some probability, or surely lacks what its sides hold."""
    first, last = np.searchsorted(draws, lows, "right") - 1, np.searchsorted(draws, highs)
    left, right = draws.take([first - _IN_CELL, last + _IN_CELL], mode="clip")
    expected = 2 * _IN_CELL * (highs - lows) / (lows - left + right - highs)
    # The root of a count has an error of one half.
    lack = 2 * np.sqrt(worth) * (np.sqrt(expected) - np.sqrt(last - first))
    return (last - first > len(draws) * finest_gap(level, worth * len(draws))) | (lack > _SURE_LACK)


def finest_gap(level: float, ess: float) -> float:
    """The probability that stands out from the noise in what a region leaves outside."""
    return _SURE_SHARE * (level * (1 - level) / ess) ** 0.5
