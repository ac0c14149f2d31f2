"""Highest-density regions of a batch of quantities that are known only by draws.

The spacings of the sorted draws say where a region breaks. Each piece is then a shortest interval
(Chen and Shao 1999), since smoothing the draws would blur a steep side.
"""

from __future__ import annotations

import numpy as np

from bayeslang.graph import Array, Bounds
from bayeslang.inference.points import error_from, resample

_CELLS = 400  # of equal probability, into which the draws are cut
_WINDOWS = (1, 3, 8)  # cells on either side, over which a spacing is taken
_REAL_DIP, _LIKELY_DIP = 1.0, -1.0  # see `_dips`
_LEAST_PIECE = 0.01  # of the probability: a smaller interval is not reported
_LEAST_GAP = 0.06  # of the wider piece beside it; draws cannot tell a smaller one from chance
_ATOM = 0.02  # a value that holds this share of the draws is no chain that merely stood still
_AT_LIMIT = 0.02  # of its width; an interval that ends so near a limit of the support reaches it


def in_order(draws: Array, weights: Array) -> Array:
    """Each row sorted; weighted draws are first resampled to as many of equal weight."""
    if np.ptp(weights):
        draws = draws.take(resample(weights, np.random.default_rng(0), len(weights)), axis=1)
    return np.sort(draws, axis=1)


def densest_of_draws(
    ordered: Array, level: float, bounds: Bounds, ess: float, dip: float = _REAL_DIP
) -> list[Array]:
    """For each row of sorted draws of equal weight, its intervals. An atom may be one by itself."""
    found = list(_shortest(ordered, level, bounds)[:, None])
    has_gap = _dips(*_scale(ordered, level, ess)).max(1) > dip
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
            cuts = _cuts(rest, own, ess * len(rest) / len(draws), dip)
            found[row] = with_atoms(_in_pieces(rest, cuts, own, bounds), atoms)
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
    reach = np.minimum(len(places) // 6, np.minimum(places, places[::-1]))
    running = np.cumsum(np.pad(widths, ((0, 0), (1, 0))), axis=1)
    smoothed = (running[:, places + reach + 1] - running[:, places - reach]) / (2 * reach + 1)
    first = smoothed.argmin(1)[:, None]
    ends = np.take_along_axis(ordered, first + [0, span], 1)
    is_near = np.abs(ordered[:, [0, -1]] - bounds) < _AT_LIMIT * np.diff(ends)
    is_last = np.abs(first - [0, len(places) - 1]) < 2 + 2 * _AT_LIMIT * len(places)
    return np.where(is_near & is_last, bounds, ends)


def _marks(ordered: Array, cells: int) -> Array:
    return ordered[..., np.linspace(0, ordered.shape[-1] - 1, cells + 1).round().astype(int)]


def _dips(marks: Array, sparse: Array, draws_in_cell: float) -> Array:
    """For each mark where the spacing is `sparse` or wider, by how many standard errors the draws
    are denser somewhere on both sides, beyond what chance gives in so many places."""
    depths = np.full(marks.shape, -np.inf)
    for window in [w for w in _WINDOWS if 2 * w < marks.shape[1]]:
        spacing = (marks[:, 2 * window :] - marks[:, : -2 * window]) / (2 * window)
        left = np.minimum.accumulate(spacing, axis=1)
        right = np.minimum.accumulate(spacing[:, ::-1], axis=1)[:, ::-1]
        errors = np.log(spacing / np.maximum(left, right)) * np.sqrt(window * draws_in_cell)
        beyond_chance = errors - 2 * np.sqrt(np.log(_CELLS / (2 * window)))
        inner = depths[:, window:-window]
        np.fmax(inner, np.where(spacing > sparse, beyond_chance, -np.inf), out=inner)
    return depths


def _scale(ordered: Array, level: float, ess: float) -> tuple[Array, Array, float]:
    """The marks between cells, the spacing at the edge of the region, and the draws in a cell.

    Counts in a narrow cell are less correlated along a chain than the draws themselves.
    """
    marks, window, count = _marks(ordered, _CELLS), _WINDOWS[1], ordered.shape[1]
    spacing = np.sort(marks[:, window:] - marks[:, :-window], axis=1) / window
    sparse = spacing[:, [int(level * spacing.shape[1])]]
    return marks, sparse, np.sqrt(min(ess, count) * count) / _CELLS


def _cuts(draws: Array, level: float, ess: float, dip: float) -> list[int]:
    """Where to part the draws: in the deepest dip, and then likewise on either side of it."""
    marks, *scale = _scale(draws[None], level, ess)
    places, steps = _marks(np.arange(len(draws)), _CELLS), np.diff(draws)

    def within(start: int, stop: int) -> list[int]:
        (depths,) = _dips(marks[:, start:stop], *scale)
        if not depths.max(initial=-np.inf) > dip:
            return []
        mark = start + int(depths.argmax())
        low, high = places[[max(mark - _WINDOWS[-1], start), min(mark + _WINDOWS[-1], stop - 1)]]
        cut = 1 + low + int(steps[low:high].argmax())
        after = int(np.searchsorted(places, cut))
        return [*within(start, after), cut, *within(after, stop)]

    return within(0, _CELLS + 1)


def _in_pieces(draws: Array, cuts: list[int], level: float, bounds: Bounds) -> Array:
    """The probability goes, cell by cell, to the piece whose interval it widens least."""
    parts = np.split(draws, cuts)
    costs = []
    for part in parts:
        marks = _marks(part, max(round(_CELLS * len(part) / len(draws)), 1))
        widths = [(marks[cells:] - marks[:-cells]).min() for cells in range(1, len(marks))]
        costs.append(np.diff(widths, prepend=0))
    dearest = np.quantile(np.concatenate(costs), level)
    held = np.array(
        [len(part) * np.mean(cost <= dearest) for part, cost in zip(parts, costs, strict=True)]
    )
    held *= held >= min(_LEAST_PIECE * len(draws), held.max())
    held *= level * len(draws) / held.sum()
    pieces = zip(parts, held, strict=True)
    ends = np.vstack([_shortest(part[None], n / len(part), bounds) for part, n in pieces if n])
    widths = ends[:, 1] - ends[:, 0]
    is_gap = ends[1:, 0] - ends[:-1, 1] > _LEAST_GAP * np.maximum(widths[1:], widths[:-1])
    return np.column_stack([ends[np.append(True, is_gap), 0], ends[np.append(is_gap, True), 1]])
