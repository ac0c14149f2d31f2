"""Following many initial value problems in lockstep, each with steps of its own length.

A problem begins with the explicit rule, and changes to the implicit one if it turns out stiff.
What it gets never depends on the others in its batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.extrapolation import EXPLICIT, IMPLICIT, Field, Rule

FAINT = 1e-8  # of the largest value so far; below it, an element's tolerance is absolute
_SHORTEST = 1e-13  # step, relative to the time
_SAFETY, _SHRINK, _GROW = 0.8, 0.1, 6.0  # of the step that would just pass; its largest changes
_REVIEW = 8  # steps between looks for stiffness and for problems without hope
_STIFF = 300  # decay times that lie ahead; the explicit rule takes a step for every few
_LAG = 2  # times the steps of the median problem, after which a hasty solver leaves the rest
_FEWEST = 16  # problems, below which a smaller batch is no quicker


class Equations(NamedTuple):
    """`compiled` gives the slope and the Jacobian for these parameters and this many ways."""

    compiled: Callable[[Array, int], tuple[Field, Field]]
    width: int  # of the state proper; the blocks after it are its derivatives
    tolerance: float
    steps: int
    is_hasty: bool


class _Problems(NamedTuple):
    """A column for each."""

    number: Array
    parameters: Array
    t: Array
    y: Array
    h: Array
    peak: Array  # the largest size that each element has had
    goal: Array  # the position of the next stop

    def select(self, at: Array) -> _Problems:
        return _Problems(*[x[..., at] for x in self])


class Paths:
    """The `states` at rising stops, by element, stop and problem: NaN from where one failed.

    `reached` is the time that each came to, and `is_exhausted` says that it ran out of steps.
    """

    def __init__(
        self, equations: Equations, parameters: Array, origin: Array, start: Array, stops: Array
    ) -> None:
        count, self._last = len(origin), len(stops)
        self._equations, self._origin = equations, origin
        self._stops = np.vstack([stops, stops[-1:]])  # a problem that has arrived idles there
        self.states = np.full((len(start), self._last + 1, count), np.nan)
        self.reached, self.is_exhausted = origin.copy(), np.zeros(count, bool)
        first = (stops[-1] - origin) / 16
        self._instant = _SHORTEST**2 * first  # the shortest step at the time 0
        problems = _Problems(
            np.arange(count), parameters, origin, start, first, np.abs(start), np.zeros(count, int)
        )
        is_sound = np.isfinite(start.sum(0) + first) & (origin <= stops[0])
        self._allowed: float = equations.steps + self._last
        stiff = self._follow(EXPLICIT, problems.select(is_sound))
        self._follow(IMPLICIT, _Problems(*map(np.hstack, zip(*stiff, strict=True))))
        self.states = self.states[:, :-1]

    def _follow(self, rule: Rule, problems: _Problems) -> list[_Problems]:
        """Each to its end or its failure, except the stiff ones, which are returned."""
        stiff, taken = [problems.select(slice(0))], 0
        while count := len(problems.t):
            # Sizes are few, as each is compiled; the spare columns repeat others.
            size = max(1 << (count - 1).bit_length(), _FEWEST) if taken else count
            problems, is_open = problems.select(np.arange(size) % count), np.arange(size) < count
            fields = self._equations.compiled(problems.parameters, rule.ways)
            while np.count_nonzero(is_open) > (size // 2 if size > _FEWEST else 0):
                problems, is_stuck = self._advance(rule, fields, problems, is_open)
                is_open &= (problems.goal < self._last) & ~is_stuck
                taken += 1
                if taken % _REVIEW == 0:
                    is_open &= ~self._gives_up(problems, is_open, taken)
                    if (
                        rule is EXPLICIT
                        and (found := is_open & self._is_stiff(fields[1], problems)).any()
                    ):
                        stiff.append(problems.select(found))
                        is_open &= ~found
            self.reached[problems.number[:count]] = problems.t[:count]
            problems = problems.select(is_open)
        return stiff

    def _advance(
        self, rule: Rule, fields: tuple[Field, Field], problems: _Problems, is_open: Array
    ) -> tuple[_Problems, Array]:
        """One attempt at a step, and which problems can go no further."""
        number, parameters, t, y, h, peak, goal = problems
        stop = self._stops[goal, number]
        length = np.minimum(h, stop - t)
        change, error = rule.step(*fields, t, y, length)
        after = y + change
        size = np.abs(after)
        higher = np.maximum(peak, size)
        excess, rough_excess = self._excess(np.abs(error), np.maximum(size, np.abs(y)), higher)
        is_least = length <= _SHORTEST * np.abs(t) + self._instant[number]
        is_taken = (np.where(is_least, rough_excess, excess) <= 1) & is_open
        arrives = is_taken & (stop - t <= h)
        if len(at := arrives.nonzero()[0]):
            self.states[:, goal[at], number[at]] = after[:, at]
        factor = np.minimum(np.fmax(_SAFETY * excess ** (-1 / rule.order), _SHRINK), _GROW)
        moved = _Problems(
            number,
            parameters,
            np.where(arrives, stop, t + length * is_taken),
            np.where(is_taken, after, y),
            np.maximum(length * factor, h * arrives),
            np.where(is_taken, higher, peak),
            goal + arrives,
        )
        return moved, is_least & ~is_taken

    def _excess(self, error: Array, size: Array, peak: Array) -> tuple[Array, Array]:
        """The error over what is allowed; and over what will do for a jump in the slope, which
        no step is short enough for if an element is still zero."""
        width, tolerance = self._equations.width, self._equations.tolerance
        size[width:] = peak[width:]  # a derivative's zero is of no interest
        blocks = (-1, width, error.shape[1])
        error, largest = error.reshape(blocks), peak.reshape(blocks).max(1, keepdims=True) + 1e-290
        excess = (error / (size.reshape(blocks) + FAINT * largest)).max((0, 1))
        return excess / tolerance, (error / largest).max((0, 1)) / tolerance

    def _is_stiff(self, jacobian: Field, problems: _Problems) -> Array:
        """Whether the fastest decay limits the step, and would go on doing so for long."""
        rate = -np.diagonal(jacobian(problems.t, problems.y[:, None])[:, :, 0]).min(1)
        ahead = self._stops[-1, problems.number] - problems.t
        return (rate * problems.h > 1) & (rate * ahead > _STIFF)

    def _gives_up(self, problems: _Problems, is_open: Array, taken: int) -> Array:
        origin, end = self._origin[problems.number], self._stops[-1, problems.number]
        done = np.maximum((problems.t - origin) / (end - origin), problems.goal / self._last)
        if self._equations.is_hasty and np.isfinite(self.states[0, -2]).mean() >= 0.5:
            self._allowed = min(self._allowed, _LAG * taken)
        is_crawling = (problems.h * taken < 4 * (problems.t - origin)) & (
            done < (taken / self._allowed) ** 2
        )
        is_hopeless = is_open & ((taken > self._allowed) | is_crawling)
        self.is_exhausted[problems.number[is_hopeless]] = True
        return is_hopeless
