"""One step of a differential equation, for many problems at once, with an estimate of its error.

A step is cut into equal parts in several ways, and the results are extrapolated to parts of no
length (Deuflhard 1985, "Recent progress in extrapolation methods for ordinary differential
equations"). The ways run side by side in one batch, so a high order takes few calls of NumPy.

States have the axes (element, way, problem).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.numerics.roots import EPSILON

Field = Callable[[Array, Array], Array]  # of times and states; the next call overwrites its result
_SMALL_SYSTEM = 6  # equations, up to which arithmetic on the whole batch beats LAPACK on each


class Rule:
    """`parts` has their number for each way, and the error is a series in length ^ `power`."""

    def __init__(self, parts: Array, power: int) -> None:
        self.parts, self.ways = parts, len(parts)
        self.order = power * (self.ways - 1) + 1  # of the error that is estimated
        sizes = (1 / parts) ** power
        best, second = _at_zero(sizes), np.append(0, _at_zero(sizes[1:]))
        self.weights = np.array([best, best - second])

    def times(self, ends: Array, t: Array, h: Array) -> Array:
        """Of these ends of parts. They keep just inside the step, as a slope may jump beside it."""
        margin = np.minimum(8 * EPSILON * (np.abs(t) + h), h / 2)
        return t + margin + np.minimum(ends / self.parts, 1)[..., None] * (h - 2 * margin)

    def changes(self, slope: Field, jacobian: Field, t: Array, y: Array, h: Array) -> Array:
        """Those of the state over the step, in each way."""
        raise NotImplementedError

    def step(self, slope: Field, jacobian: Field, t: Array, y: Array, h: Array) -> Array:
        """The change of the state, and its error."""
        return (self.weights @ self.changes(slope, jacobian, t, y[:, None], h)).swapaxes(0, 1)


def _at_zero(x: Array) -> Array:
    """The weights of the polynomial through values at x."""
    return np.array([np.prod(x[x != own] / (x[x != own] - own)) for own in x])


class _Midpoint(Rule):
    """Gragg's explicit midpoint rule, with his smoothing at the end."""

    def __init__(self, ways: int) -> None:
        super().__init__(2 * np.arange(1, ways + 1), power=2)
        self.ends = ends = np.arange(self.parts[-1] + 1)[:, None]
        spans = 1.0 * (ends < self.parts) + ((ends > 0) & (ends <= self.parts))
        self.shares = (spans / self.parts)[..., None]  # zero once a way has arrived

    def changes(self, slope: Field, jacobian: Field, t: Array, y: Array, h: Array) -> Array:
        now, other = pair = np.repeat(np.array([y, y]), self.ways, 2)
        for time, length in zip(self.times(self.ends, t, h), self.shares * h, strict=True):
            other += length * slope(time, now)
            now, other = other, now
        return (pair[0] + pair[1]) / 2 - y


class _LinearlyImplicit(Rule):
    """The linearly implicit Euler rule, for stiff problems.

    A state may be several blocks, as long as the Jacobian is wide, which are all damped by it.
    """

    def __init__(self, ways: int) -> None:
        super().__init__(np.arange(1, ways + 1), power=1)
        self.ends = self.parts[:, None]
        self.shares = ((self.ends <= self.parts) / self.parts)[..., None]

    def changes(self, slope: Field, jacobian: Field, t: Array, y: Array, h: Array) -> Array:
        times, lengths = self.times(self.ends, t, h), self.shares * h
        rates = np.nan_to_num(jacobian(times[0, -1:], y), posinf=0, neginf=0)
        damping = _inverse(np.eye(len(rates))[..., None, None] - lengths[0] * rates)
        change = np.zeros((len(y), self.ways, len(h)))
        for time, length in zip(times, lengths, strict=True):
            blocks = (length * slope(time, y + change)).reshape(-1, *damping.shape[1:])
            change += np.einsum("ijwp,bjwp->biwp", damping, blocks).reshape(change.shape)
        return change


def _inverse(matrices: Array) -> Array:
    """On the first two axes. Small ones need no pivots: a step that fails is made shorter, which
    brings them nearer to the identity."""
    if len(matrices) > _SMALL_SYSTEM:
        return g.each_matrix(np.linalg.inv, matrices.T).T
    for i in range(len(matrices)):
        column = matrices[:, i].copy()
        matrices[:, i], matrices[i, i] = 0, 1
        row = matrices[i] / column[i]
        matrices -= column[:, None] * row
        matrices[i] = row
    return matrices


EXPLICIT, IMPLICIT = _Midpoint(5), _LinearlyImplicit(7)
