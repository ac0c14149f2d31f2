"""Following the tail of a quantity far beyond the last draw, on the density itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.fit import ROUGH
from bayeslang.inference.joint import differenced
from bayeslang.inference.mode_search.starts import held_widths
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import newton

NEGLIGIBLE = 1e-15  # the probability of the values that a moment may leave out
DEPTH = -math.log(NEGLIGIBLE)
BORDERLINE = 1.1  # times an order: under this index, half of a moment lies beyond any sample
DIVERGENT = 1.005  # a tail index under this times an order cannot be told from that order
_EXACTLY = 5e-4  # the same margin, where the last windows agree on the index as closely

_STEP_WORK = 1e6  # element operations for one Newton step, which set how many coordinates move
_HESSIAN_ROW = 30  # element operations for each coordinate of a point, beside the density's own
_LEAST_MOVED, _MOST_MOVED = 4, 120
_RUNGS = np.array([0, 6, 12, 24, 48, 200, 1e3, 1e8, 1e16])  # along a ray, in interquartile ranges
_LOG_REACH = 100.0  # the longest ray along a logarithmic coordinate
# In the log of the quantity, to 1e104 times. The first shows what lies just beyond the draws.
_STRIDES = (0, 0.6, 2.4, 3, 3, 6, 6, 9, 12, 18, 36, 48, 96)
_ENOUGH = 4  # windows that show a power
_WIDTH = 0.25  # of a window, likewise
_STEADY = 0.02  # the relative change of the index between windows in a tail that is one power
# Coordinates that are held at an extreme draw favour the tail, so that what seems this deep may
# well be negligible, as for a LogNormal effect with an unknown scale.
_DEPTH_IF_HELD = 20
_BLURRED = 2  # windows before one that fails, on which rounding has begun to tell
_BLUR = 10  # times its estimated rounding, a fall of the density that may be none
_CLEAR = 1.5  # times an order: an index under which a moment dies away too slowly to rely on
_HIGHEST_ORDER = 2  # of the moments that are judged
_OUT_OF_REACH = 4  # a mode so many widths short of its window shows a density that falls steeply
_STEPS = 40  # of Newton's method; a window that needs more has no smooth peak
_PROJECTIONS = 4  # Newton steps onto the zero of a divisor
_BESIDE_POLE = np.array([1e-6, 1e-9])  # the divisor's values between which a power is measured
_SHORT, _STEEPEST = 0.1, 10  # of a far guess: by what share it may miss, and its index a coordinate
LEVEL = 1e-9  # stands for a fall or an index of zero, as a divisor


class Chart:
    """A density in some coordinates, and where its draws lie in them."""

    def __init__(self, target: Target, draws: Values) -> None:
        self.target, ordered = target, np.sort(target.points(draws))
        low, self.middle, high = ordered[:, ordered.shape[1] * np.arange(1, 4) // 4].T
        self.spread, self.extremes = high - low, ordered[:, [0, -1]]
        affordable = _STEP_WORK / (target.cost + _HESSIAN_ROW * target.size)
        self.moved = int(np.clip(affordable, _LEAST_MOVED, _MOST_MOVED))

    def most_unusual(self, points: Array, rows: Array, count: int) -> Array:
        """Of these coordinates, those that lie farthest from their middles in any of the points."""
        reach = np.abs(points - self.middle[:, None]).max(1) / self.spread
        return np.sort(rows[np.argsort(-reach[rows])[:count]])

    def pareto_along_axes(self, node: Node) -> float:
        """The largest Pareto k that the node shows along its own coordinates, down to DEPTH."""
        target = self.target
        own = target.rows_of(v for v in target.variables if v in node.free)
        rows = self.most_unusual(self.extremes, own, self.moved // 4)
        is_log = target.logarithmic[rows]
        distances = np.outer(self.spread[rows], _RUNGS)
        distances = np.where(is_log, np.minimum(distances, _LOG_REACH), distances)
        points = np.tile(self.middle[:, None, None, None], (1, 2, *distances.shape))
        points[rows, :, np.arange(len(rows))] += np.stack([distances, -distances], 1)
        points = points.reshape(target.size, -1)
        width = np.where(is_log, 1, np.maximum(_RUNGS, 1))  # of the stretch that a rung stands for
        log = target.log_density(points).reshape(2, *distances.shape) + np.log(width)
        depth = log[..., :1] - log
        (x,) = target.compile(target.express([g.flatten(node)]))(points)
        size = (np.abs(x - x[:, :1]) + np.abs(x[:, :1])).max(0).reshape(depth.shape)
        rise, fall = np.diff(np.log(size)), np.diff(depth)
        matters = np.logical_and.accumulate(depth < DEPTH, axis=-1)[..., :-1] & np.isfinite(fall)
        return float(np.where(matters & (rise > 0), rise / fall.clip(LEVEL), 0).max(initial=0))


class Course(NamedTuple):
    """One tail, as P(beyond t) ~ t ^ -index between one level of log t and the next."""

    indices: Array
    depths: Array  # minus the log probability, roughly, where each stretch begins
    is_endless: bool = False  # the last index holds for ever
    is_lost: bool = False  # the search failed early, so nothing is known of what follows
    limit: float = DEPTH  # beyond which the depths are not trusted

    @property
    def within(self) -> Array:
        """The indices until the probability is negligible."""
        return self.indices[np.logical_and.accumulate(self.depths <= self.limit)]

    def diverges(self, order: int) -> bool:
        """An index that keeps rising has at least as far to go as it came in one stretch, as that
        of exp(x) for a Gamma x does."""
        rises = np.diff(self.indices[-3:]) if len(self.indices) > 2 else np.array([-np.inf])
        margin = 1 + _EXACTLY if np.abs(rises).max() < _EXACTLY / 10 else DIVERGENT
        return self.is_endless and self.indices[-1] + max(rises.min(), 0) < margin * order

    def growth(self, order: int) -> float:
        """How many times as much some stretch adds to the moment as that of the largest draw;
        0 if the moment dies away. The first stretch is too short to tell, unless no other can."""
        if not self.is_lost and (self.within[-1:] < DIVERGENT * order).any():
            return math.inf  # it still grew where the search ended
        rates = BORDERLINE * order - self.within
        most = np.cumsum(rates * _STRIDES[1 : len(rates) + 1])[1:].max(initial=-np.inf)
        is_in_doubt = self.is_lost and 0 < self.indices[-1] < _CLEAR * order
        return float(np.exp(max(most, 0))) if most > 0 or is_in_doubt else 0.0


class _Window(NamedTuple):
    level: float
    point: Array  # where the density is highest, as a column
    log_mass: float


class Search:
    """Laplace's approximation (Tierney and Kadane 1986) to the mass where a scalar has some level.

    It begins at a draw with this `depth`, and only that draw's most unusual coordinates move.
    """

    def __init__(self, chart: Chart, level: Node, draw: Values, depth: float) -> None:
        self.target = target = chart.target
        self.start, self.depth = target.points(draw), depth
        movable = target.rows_of(target.joint.continuous)
        self.rows = chart.most_unusual(self.start, movable, chart.moved)
        (self._node,) = target.express([level])
        self._level = target.compile([self._node])
        self._first = float(self._level(self.start)[0][0])

    @cached_property
    def _gradient(self) -> Callable[[Array], list[Array]]:
        return self.target.compile(g.gradient(self._node, list(self.target.coordinates.values())))

    def _rise(self, points: Array) -> Array:
        return np.vstack([x.reshape(-1, points.shape[1]) for x in self._gradient(points)])

    def along_tail(self) -> Course | None:
        """The level is the log of a size. It is followed until no moment grows any more."""
        path: list[_Window] = []
        for level in self._first + np.cumsum(_STRIDES):
            starts = path[-1].point if path else self.start
            if len(path) > 1:
                starts = np.hstack([starts, self._onwards(path, level)])
            window = self._window(level, starts)
            if window is None:
                path = path[: max(len(path) - _BLURRED, _ENOUGH)]
                break
            if not path and window.log_mass == -np.inf:
                return None  # it slid away from the draw itself, as down a funnel's neck
            path.append(window)
            found = self._course(path)
            depth = self.depth + path[0].log_mass - window.log_mass
            if depth > found.limit and found.indices[-1] > _HIGHEST_ORDER * DIVERGENT:
                return found
        if len(path) < _ENOUGH:
            return self._course(path)._replace(is_lost=True) if len(path) > 1 else None
        found = self._course(path)
        before, last = found.indices[-2:]
        is_steady = last - before < _STEADY * abs(last)
        return found._replace(is_endless=is_steady and self._goes_on(path))

    def _course(self, path: list[_Window]) -> Course:
        levels, log_masses = np.array([(w.level, w.log_mass) for w in path]).T
        depths = self.depth + log_masses[0] - log_masses
        limit = DEPTH if len(self.rows) == self.target.size else _DEPTH_IF_HELD
        return Course(np.diff(depths) / np.diff(levels), depths[:-1], limit=limit)

    def into_pole(self, size: Node) -> Course | None:
        """The level is a divisor, near whose zero the size grows as some power."""
        first = self._window(self._first, self.start)
        last = first and self._window(0, first.point)
        if first is None or last is None or last.log_mass == -np.inf:
            return None
        point = last.point + (self.start - first.point)  # off the mode, where a dividend may vanish
        for _ in range(_PROJECTIONS):
            step = (rise := self._rise(point)) / (rise**2).sum()
            point = point - self._level(point)[0] * step
        beside = point + step * np.append(_BESIDE_POLE, -_BESIDE_POLE)
        near, nearer = self.target.compile(self.target.express([size]))(beside)[0].reshape(2, 2).T
        power = np.nan_to_num(np.log(nearer / near), nan=0)[nearer > 0].max(initial=0)
        index = -np.diff(np.log(_BESIDE_POLE)) / power
        return Course(index, np.array([self.depth + first.log_mass - last.log_mass]), True)

    def _window(self, level: float, starts: Array) -> _Window | None:
        def whole(part: Array) -> Array:
            points = np.repeat(self.start, part.shape[1], axis=1)
            points[self.rows] = part
            return points

        def miss(points: Array) -> Array:
            return (self._level(points)[0] - level) / _WIDTH

        def log_density(part: Array) -> Array:
            return self.target.log_density(points := whole(part)) - miss(points) ** 2 / 2

        def gradient(part: Array) -> Array:
            points = whole(part)
            pull = miss(points) / _WIDTH * self._rise(points)
            return (self.target.gradient(points) - pull)[self.rows]

        starts = starts[self.rows]
        best = starts[:, [np.fmax(log_density(starts), -np.inf).argmax()]]
        by_gradient = self.target.prefers_gradients and not differenced([self._node])
        slope, noise = gradient if by_gradient else None, self.target.rounding(whole(best))[0]
        for mode in newton(log_density, best, slope, ROUGH, noise=noise, steps=_STEPS):
            point = whole(mode.point[:, None])
            if (widths := abs(miss(point)[0])) > _OUT_OF_REACH:
                # Where rounding outweighs the window's pull, a miss says nothing of the density.
                is_real = widths**2 / 2 > _BLUR * self.target.rounding(point)[0]
                return _Window(level, point, -np.inf) if is_real else None
            if (
                mode.is_regular
                and (np.spacing(np.abs(mode.point)) < ROUGH * held_widths(mode)).all()
            ):
                return _Window(level, point, mode.log_mass)
        return None

    def _goes_on(self, path: list[_Window]) -> bool:
        """Where rounding ended the search early: whether the density beyond is still some power."""
        last, end = path[-1], path[0].level + sum(_STRIDES)
        far, distance = self._onwards(path, end), end - last.level
        fall = self.target.log_density(last.point) - self.target.log_density(far)
        fall -= _BLUR * self.target.rounding(far)
        negligible = path[0].level + DEPTH - self.depth  # at the latest, in a tail with a mean
        is_out = self._level(far)[0] > min(end - 1 - _SHORT * distance, negligible)
        return bool((is_out & (fall < 1 + _STEEPEST * len(self.rows) * distance)).any())

    def _onwards(self, path: list[_Window], level: float) -> Array:
        """Guesses. Along a power tail a logarithm grows evenly, and any other coordinate by a
        factor: its own, or the same as the fastest, or none."""
        before, last = path[-2:]
        is_log = self.target.logarithmic
        steps = (level - last.level) / (last.level - before.level)
        even = last.point + steps * (last.point - before.point)
        own = np.log(np.hypot(last.point, 1) / np.hypot(before.point, 1)) * ~is_log
        rates = [own, *[own.max() * (own > share * own.max()) for share in (0.5, 0.9)]]
        return np.where(is_log, even, last.point * np.exp(steps * np.hstack(rates)))
