"""Following many initial value problems in lockstep, each with steps of its own length.

A problem begins with an explicit rule, and changes to the implicit one if it turns out stiff.
Unless the solver is hasty, what it gets does not depend on the others in its batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.ode.extrapolation import DENSE, EXPLICIT, IMPLICIT, Field, Rule

FAINT = 1e-8  # of the largest value so far; below it, an element's tolerance is absolute
MANY_TIMES = 30  # beyond which reading them off the path beats ending a step at each
_LEVEL = 1e-3  # of an element: the least change that the error of a path is held against
_SHORTEST = 1e-13  # step, relative to the time
_STEEPEST = 1e12  # slope from zero that is not taken for a pole
_LAX = (
    1000  # times the tolerance, for stiff derivatives, which are small differences of large rates
)
_FIRST = 1 / 16  # step, as a share of the whole time
_SAFETY, _SHRINK, _GROW = 0.8, 0.1, 6.0  # of the step that would just pass; its largest changes
_REVIEW = 8  # steps between looks for stiffness and for problems without hope
_LIMITED = 2  # decay times, from which an explicit step is held back by its stability
_STIFF = 300  # decay times that lie ahead; the explicit rule takes a step for every few
_GRACE = 1 / 8  # of its steps, which a problem may spend on a sharp start
_SURGE = 4  # times its mean so far, at which a step shows that a slow start is over
_LAG = 2  # times the steps of the median problem, after which a hasty solver leaves the rest
_FEWEST = 16  # problems, below which a smaller batch is no quicker


class Equations(NamedTuple):
    """`compiled` gives the slope and the Jacobian for these parameters and this many ways."""

    compiled: Callable[[Array, int], tuple[Field, Field]]
    width: int  # of the state proper; the blocks after it are its derivatives
    tolerance: float
    steps: int
    is_hasty: bool
    is_timed: bool  # the slope depends on time
    is_watched: bool  # the slope is followed by the two `signs` of its `Breaks`


class _Problems(NamedTuple):
    """A column for each."""

    number: Array
    parameters: Array
    t: Array
    y: Array
    h: Array
    peak: Array  # the largest size that each element has had
    goal: Array  # the position of the next time

    def select(self, at: Array) -> _Problems:
        return _Problems(*[x[..., at] for x in self])


class _Watch:
    """A slope that notes the range of its values, and of the signs after them."""

    def __init__(self, field: Field) -> None:
        self._field, self._low, self._high = field, np.inf, -np.inf

    def __call__(self, t: Array, y: Array) -> Array:
        found = self._field(t, y)
        self._low, self._high = np.minimum(self._low, found), np.maximum(self._high, found)
        return found[:-2]

    def error(self, length: Array, brief: Array) -> Array:
        """A bound for a step that crossed a switch. One of time may hide a pulse, unless brief."""
        spread = np.max(self._high, 1) - np.min(self._low, 1)
        error = np.where(spread[-2] + spread[-1] > 0, length * spread[:-2], 0)
        return np.where((spread[-1] > 0) & (length > brief), np.inf, error)


class Paths:
    """The `states` at rising times, by element, time and problem: NaN from where one failed.

    No step passes a time that `is_break`. `reached` is where each problem came to, and
    `is_exhausted` says that it ran out of steps.
    """

    def __init__(
        self,
        equations: Equations,
        parameters: Array,
        origin: Array,
        start: Array,
        times: Array,
        is_break: Array,
    ) -> None:
        self._equations, self._origin, self._times = equations, origin, times
        self._is_break, self._allowed = is_break, equations.steps + len(times)
        self.states = np.full((len(start), *times.shape), np.nan)
        self.reached, self.is_exhausted = origin.copy(), np.zeros(len(origin), bool)
        first, numbers = _FIRST * (times[-1] - origin), np.arange(len(origin))
        rule = DENSE if np.count_nonzero(~is_break[:, 0]) > MANY_TIMES else EXPLICIT
        rate = _decay(equations.compiled(parameters, rule.ways)[1], origin, start)
        first = np.where((_LIMITED / first < rate) & (rate < np.inf), _LIMITED / rate, first)
        self._instant = _SHORTEST**2 * first  # the shortest step at the time 0
        problems = _Problems(numbers, parameters, origin, start, first, np.abs(start), 0 * numbers)
        is_sound = np.isfinite(start.sum(0) + first)
        stiff = self._follow(rule, problems.select(is_sound))
        self._follow(IMPLICIT, _Problems(*map(np.hstack, zip(*stiff, strict=True))))

    def _follow(self, rule: Rule, problems: _Problems) -> list[_Problems]:
        """Each to its end or its failure, except the stiff ones, which are returned."""
        stiff, taken, stops = [problems.select(slice(0))], 0, self._stops(rule)
        while count := len(problems.t):
            # Sizes are few, as each is compiled; the spare columns repeat others.
            size = max(1 << (count - 1).bit_length(), _FEWEST) if taken else count
            problems, is_open = problems.select(np.arange(size) % count), np.arange(size) < count
            fields = self._equations.compiled(problems.parameters, rule.ways)
            while np.count_nonzero(is_open) > (size // 2 if size > _FEWEST else 0):
                stop = stops[problems.goal, problems.number]
                problems, is_stuck = self._advance(rule, fields, problems, stop, is_open)
                is_open &= (problems.goal < len(self._times)) & ~is_stuck
                taken += 1
                if taken % _REVIEW:
                    continue
                if rule is not IMPLICIT:
                    is_stiff = is_open & self._is_stiff(fields[1], problems)
                    stiff.append(problems.select(is_stiff))
                    is_open &= ~is_stiff
                is_open &= ~self._gives_up(problems, is_open, taken)
            self.reached[problems.number[:count]] = problems.t[:count]
            problems = problems.select(is_open)
        return stiff

    def _stops(self, rule: Rule) -> Array:
        """For each goal, the time that no step may pass. One that has arrived idles at the end."""
        end = self._times[-1:]
        stops = np.where(self._is_break | (not rule.is_dense), self._times, end)
        return np.minimum.accumulate(np.vstack([end, stops[::-1]]))[::-1]

    def _advance(
        self,
        rule: Rule,
        fields: tuple[Field, Field],
        problems: _Problems,
        stop: Array,
        is_open: Array,
    ) -> tuple[_Problems, Array]:
        """One attempt at a step, and which problems can go no further."""
        number, parameters, t, y, h, peak, goal = problems
        length = np.minimum(h, stop - t)
        watch = _Watch(fields[0]) if self._equations.is_watched else None
        now = t if self._equations.is_timed else None
        found = rule.step(watch or fields[0], fields[1], now, y, length)
        after, error = y + found[0], np.abs(found[1])
        if watch:
            brief = self._equations.tolerance * (self._times[-1, number] - self._origin[number])
            error = np.maximum(error, watch.error(length, brief))
        size = np.maximum(np.abs(after), np.abs(y))
        higher = np.maximum(peak, size)
        if rule.is_dense:  # differences along a path that levels off keep their digits too
            size = np.minimum(size, np.abs(found[0]) / _LEVEL**0.5 + _LEVEL * size)
        is_least = length <= _SHORTEST * np.abs(t) + self._instant[number]
        width = self._equations.width
        size[width:] = higher[width:] * (
            _LAX if rule is IMPLICIT else 1
        )  # their zeros mean nothing
        if is_least.any():  # no step is short enough to leave zero by a root or a jump
            is_leaving = is_least & (higher.max(0) < _STEEPEST * length) & _is_zero(peak, width)
            error = np.where(is_leaving, 0, error)
        excess = self._excess(error, size, higher, is_least)
        is_taken = (excess <= 1) & is_open
        arrives = is_taken & (stop - t <= h)
        later = np.where(arrives, stop, t + length * is_taken)
        if rule.is_dense:
            goal = self._read_off(problems, found[2:], np.where(is_taken, later, -np.inf))
        elif len(at := arrives.nonzero()[0]):
            self.states[:, goal[at], number[at]] = after[:, at]
            goal = goal + arrives
        factor = np.minimum(np.fmax(_SAFETY * excess ** (-1 / rule.order), _SHRINK), _GROW)
        h = np.maximum(length * factor, h * arrives)
        y, peak = np.where(is_taken, after, y), np.where(is_taken, higher, peak)
        return _Problems(number, parameters, later, y, h, peak, goal), is_least & ~is_taken

    def _read_off(self, problems: _Problems, path: Array, later: Array) -> Array:
        """Keeps the states at the times that the steps have passed, and gives the next goals."""
        number, _, t, y, _, _, goal = problems
        passed = np.maximum(np.count_nonzero(self._times[:, number] <= later, 0) - goal, 0)
        ahead = np.arange(passed.max())
        rows = np.minimum(goal[:, None] + ahead, len(self._times) - 1)
        shares = np.nan_to_num((self._times[rows, number[:, None]].T - t) / (later - t)).T
        powers = np.cumprod(np.repeat(shares[:, None], len(path), 1), 1)
        states = y.T[..., None] + np.ascontiguousarray(path.T) @ powers
        at, step = np.nonzero(ahead < passed[:, None])
        self.states[:, rows[at, step], number[at]] = states[at, :, step].T
        return goal + passed

    def _excess(self, error: Array, size: Array, peak: Array, is_least: Array) -> Array:
        """The error over what is allowed. The shortest step is held against the largest element,
        as none is short enough for a jump in the slope of one that is still zero."""
        width, tolerance = self._equations.width, self._equations.tolerance
        blocks = (-1, width, error.shape[1])
        error, largest = error.reshape(blocks), peak.reshape(blocks).max(1, keepdims=True) + 1e-290
        floor = largest * max(FAINT, tolerance) * (1 + is_least / tolerance)
        return (error / (size.reshape(blocks) + floor)).max((0, 1)) / tolerance

    def _is_stiff(self, jacobian: Field, problems: _Problems) -> Array:
        """Whether the fastest decay limits the step, and would go on doing so for long."""
        rate = _decay(jacobian, problems.t, problems.y)
        ahead = self._times[-1, problems.number] - problems.t
        return (rate * problems.h > _LIMITED) & (rate * ahead > _STIFF)

    def _gives_up(self, problems: _Problems, is_open: Array, taken: int) -> Array:
        """On those that have used their steps, or at a steady pace have got almost nowhere."""
        if self._equations.is_hasty and np.isfinite(self.states[0, -1]).mean() >= 0.5:
            self._allowed = min(self._allowed, _LAG * max(taken, len(self._times)))
        origin, end = self._origin[problems.number], self._times[-1, problems.number]
        done = np.maximum((problems.t - origin) / (end - origin), problems.goal / len(self._times))
        is_steady = problems.h * taken < _SURGE * (problems.t - origin)
        spent = taken / self._allowed
        is_hopeless = is_open & ((spent > 1) | (is_steady & (done < spent**2) & (spent > _GRACE)))
        self.is_exhausted[problems.number[is_hopeless]] = True
        return is_hopeless


def _decay(jacobian: Field, t: Array, y: Array) -> Array:
    """The fastest rate at which an element falls back by itself."""
    return -np.diagonal(jacobian(t, y[:, None])[:, :, 0]).min(1)


def _is_zero(peak: Array, width: int) -> Array:
    """For each element, whether all of its block has been zero so far."""
    return np.repeat(~peak.reshape(-1, width, peak.shape[1]).any(1), width, 0)
