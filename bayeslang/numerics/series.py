"""Sums over ranges of whole numbers that may have no end."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array, distinct

_WHOLE_RANGE = 1 << 17  # a range up to this long is summed term by term
_STRATA = 1 << 14  # a longer block is summed from this many evenly spread terms
_FARTHEST = 2.0**53  # whole numbers are not exact beyond
_LONGEST = 2.0**34  # of a tail that is summed; log-gamma keeps too few digits beyond
_ASYMPTOTIC = 1e4  # times the place where a sum begins, from which on a power shrinks evenly
_SPENT = 80  # nats below the largest term, where not even a moment feels the rest
_RISE = 1e-3  # nats; a smaller one between far terms may be rounding
_SHRINKING = 0.995  # a ratio of blocks above this cannot be told from that of a harmonic series
_DOUBT = 0.01  # of a tail that is extrapolated


class Series(NamedTuple):
    """Terms that stand for a sum: each counts `widths` times."""

    points: Array
    widths: Array
    log: Array  # of term times width
    tails: list[tuple[slice, slice]]  # the last two blocks of each end that was cut short
    firsts: Array = None  # the least of the numbers that each term stands for


def every_term(f: Callable[[Array], Array], points: Array) -> Series:
    return Series(points, np.ones(len(points)), f(points), [], points)


def series(f: Callable[[Array], Array], low: float, high: float) -> Series:
    """Blocks of doubling length, from the largest term outwards until nothing is left."""
    if high - low < _WHOLE_RANGE:
        return every_term(f, np.arange(low, high + 1))
    centre, peaks = _peaks(f, max(low, -_FARTHEST), min(high, _FARTHEST))
    middle = np.array([centre])
    blocks = [(middle, np.ones(1), f(middle), middle)]
    top, tails = blocks[0][2][0], []
    for sign, room in ((-1, centre - low), (1, high - centre)):
        for start, stop in _stretches(room):
            edges = np.floor(np.linspace(start, stop, int(min(stop - start, _STRATA)) + 1))
            widths = np.diff(edges)
            points = centre + sign * (edges[:-1] + (widths - np.arange(len(widths)) % 2) // 2)
            log = f(points) + np.log(widths)
            blocks.append(
                (points, widths, log, centre + (edges[:-1] if sign > 0 else 1 - edges[1:]))
            )
            top = np.fmax(top, np.fmax.reduce(log))
            is_spent = top > -np.inf and not np.fmax.reduce(log) > top - _SPENT - 4 * np.log(stop)
            if is_spent and (stop > 1.1 * sign * (peaks - centre)).all():
                break
            if stop > _LONGEST + _ASYMPTOTIC * abs(centre) and room > _FARTHEST:
                ends = np.cumsum([len(block[0]) for block in blocks])[-3:]
                tails.append((slice(ends[0], ends[1]), slice(ends[1], ends[2])))
                break
    points, widths, log, firsts = map(np.concatenate, zip(*blocks, strict=True))
    return Series(points, widths, log, tails, firsts)


def _stretches(room: float) -> Iterator[tuple[float, float]]:
    """Pieces of 1..room that double in length, and halve towards an end, where terms may spike."""
    start, length = 1.0, 256.0
    while (left := room + 1 - start) > 0:
        stop = start + min(length, left if left <= _STRATA else np.ceil(left / 2))
        yield start, stop
        start = length = stop


def reaching(terms: Series, shares: Array, backwards: bool) -> Array:
    """The first numbers at which the running sum reaches these shares of the whole.

    `backwards`: the first numbers after which no more than these shares are left.
    """
    order = np.argsort(-terms.points if backwards else terms.points)
    firsts, widths, mass = terms.firsts[order], terms.widths[order], np.exp(terms.log[order])
    running = np.append(0, np.cumsum(np.nan_to_num(mass)))
    wanted = shares * running[-1] * (1 + 1e-12 if backwards else 1 - 1e-12)
    at = (np.searchsorted(running, wanted) - 1).clip(0, len(mass) - 1)
    passed = np.floor(np.nan_to_num((wanted - running[at]) / mass[at]) * widths[at])
    passed = passed.clip(0, widths[at] - 1)
    return firsts[at] + (widths[at] - 1 - passed if backwards else passed)


def _peaks(f: Callable[[Array], Array], low: float, high: float) -> tuple[float, Array]:
    """Where the largest term is, and roughly where other terms top their neighbours."""

    def logs(points: Array) -> Array:
        return np.nan_to_num(f(points), nan=-np.inf, neginf=-np.inf)

    origin = float(np.clip(0, low, high))
    steps = np.append(np.arange(64), np.geomspace(64, _FARTHEST, 400))
    points = distinct(np.clip(np.round(origin + np.append(steps, -steps)), low, high))
    log = logs(points)
    is_near = np.abs(points - origin) < _LONGEST
    is_peak = np.append(True, log[1:] > log[:-1]) & np.append(log[:-1] > log[1:], True)
    peaks = points[is_peak & is_near & (log > -np.inf)]
    # Far out, rounding makes peaks of its own; only terms that rise all the way lead there.
    best = int(np.argmax(np.where(is_near, log, -np.inf)))
    outwards = 1 if points[best] > origin else -1
    while 0 <= best + outwards < len(points) and log[best + outwards] > log[best] + _RISE:
        best += outwards
    if log[best] == -np.inf or abs(points[best]) > _FARTHEST / 2:
        return origin, peaks
    while True:
        before, after = points[max(best - 1, 0)], points[min(best + 1, len(points) - 1)]
        if after - before <= 2:
            return float(points[best]), peaks
        points = distinct(np.append(np.round(np.linspace(before, after, 65)), points[best]))
        best = int(np.argmax(logs(points)))


def add_up(terms: Series, values: Array) -> tuple[Array, Array]:
    """The sums of the rows of `values`, one column a term, and their errors.

    The blocks past a cut end are taken as a geometric series; if they do not shrink, the sum is
    infinite.
    """
    total = values.sum(-1)
    coarse = np.flatnonzero(terms.widths > 1)
    widths = terms.widths[coarse]
    is_even = np.abs(np.diff(terms.points[coarse], 3)) <= 2  # not across the end of a block
    error = np.abs(np.diff(values[..., coarse] / widths, 3)) @ (is_even * widths[3:]) / 8
    for earlier, last in terms.tails:
        final = values[..., last].sum(-1)
        ratio = np.nan_to_num(final / values[..., earlier].sum(-1))
        rest = np.where(ratio < _SHRINKING, final * ratio / (1 - ratio), final * np.inf)
        total, error = total + rest, error + _DOUBT * np.abs(rest)
    return total, error
