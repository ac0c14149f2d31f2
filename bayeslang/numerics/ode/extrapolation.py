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
    """`parts` has their number for each way, and the error is a series in length ^ `power`.

    Slopes are taken at the `ends` of parts, and act for these `spans` of a part: none once a way
    has arrived. Whatever a step gives is a weighted sum of the moves that they make.
    """

    is_dense = False  # it also gives the path within the step

    def __init__(self, parts: Array, power: int, ends: Array, spans: Array) -> None:
        self.ways, self.slopes = len(parts), len(ends)
        self.order = power * (self.ways - 1) + 1  # of the error that is estimated
        self.places, self.shares = np.minimum(ends / parts, 1), spans / parts
        sizes = (1 / parts) ** power
        best, second = _at_zero(sizes), np.append(0, _at_zero(sizes[1:]))
        self.weights = np.tile([best, best - second], self.slopes) / self.shares.sum(0)[0]

    def fill(
        self, moves: Array, slope: Field, jacobian: Field, times: Array, y: Array, lengths: Array
    ) -> None:
        raise NotImplementedError

    def step(self, slope: Field, jacobian: Field, t: Array, y: Array, h: Array) -> Array:
        """The change of the state, its error, and any coefficients of the path. Without a t, the
        slope does not depend on time."""
        times = np.zeros((self.slopes, 1, 1))
        if t is not None:
            margin = np.minimum(8 * EPSILON * (np.abs(t) + h), h / 2)  # a slope may jump at an end
            times = t + margin + self.places[..., None] * (h - 2 * margin)
        moves = np.empty((len(y), self.slopes, self.ways, len(h)))
        lengths = self.shares[..., None] * h
        self.fill(moves.swapaxes(0, 1), slope, jacobian, times, y[:, None], lengths)
        return (self.weights @ moves.reshape(len(y), -1, len(h))).swapaxes(0, 1)


def _at_zero(x: Array) -> Array:
    """The weights of the polynomial through values at x."""
    return np.array([np.prod(x[x != own] / (x[x != own] - own)) for own in x])


class _Midpoint(Rule):
    """Gragg's explicit midpoint rule, with his smoothing at the end."""

    def __init__(self, parts: Array) -> None:
        ends = np.arange(parts[-1] + 1)[:, None]
        super().__init__(parts, 2, ends, 1.0 * (ends < parts) + ((ends > 0) & (ends <= parts)))

    def fill(
        self, moves: Array, slope: Field, jacobian: Field, times: Array, y: Array, lengths: Array
    ) -> None:
        now, other = np.repeat([y, y], self.ways, 2)
        for move, time, length in zip(moves, times, lengths, strict=True):
            other += np.multiply(length, slope(time, now), move)
            now, other = other, now


class _DenseMidpoint(_Midpoint):
    """With the path as a polynomial in the share of the step, whose constant term is left out.

    The slopes differ from the true ones by a series in the square of the length, with a smooth and
    an alternating part. With the parts of Hairer and Ostermann (1990), "Dense output for
    extrapolation methods", a linear fit tells those apart.
    """

    is_dense = True

    def __init__(self, ways: int) -> None:
        parts, terms = 4 * np.arange(ways) + 2, 2 * ways
        super().__init__(parts)
        end, way = np.nonzero(self.shares)
        place, sign = self.places[end, way], (-1.0) ** end
        columns = [place**k for k in range(terms)]
        for power in range(2, terms, 2):
            shapes = [place**k * part for k in range(1, terms - power) for part in (1, sign)]
            columns += [shape * (2 / parts[way]) ** power for shape in [1 - sign, *shapes]]
        fit = np.linalg.pinv(np.transpose(columns))[:terms] / self.shares[end, way]
        path = np.zeros((terms, self.shares.size))
        path[:, end * ways + way] = fit / np.arange(1, terms + 1)[:, None]
        path[0] += self.weights[0] - path.sum(0)  # so that it ends where the next step begins
        self.weights = np.vstack([self.weights, path])


class _LinearlyImplicit(Rule):
    """The linearly implicit Euler rule, for stiff problems.

    A state may be followed by blocks of its derivatives. The same Jacobian damps them, and they
    move after it, as they follow it too closely to lag behind.
    """

    def __init__(self, parts: Array) -> None:
        ends = np.arange(1, parts[-1] + 1)[:, None]
        super().__init__(parts, 1, ends, ends <= parts)

    def fill(
        self, moves: Array, slope: Field, jacobian: Field, times: Array, y: Array, lengths: Array
    ) -> None:
        rates = jacobian(times[0, -1:], y)
        rates = np.where(np.isfinite(rates), rates, 0)
        damping = _inverse(np.eye(len(rates))[..., None, None] - lengths[0] * rates)
        y, width = np.repeat(y, self.ways, 1), len(rates)
        stages = [slice(width), slice(width, None)] if len(y) > width else [slice(None)]
        for move, time, length in zip(moves, times, lengths, strict=True):
            for at in stages:
                blocks = (length * slope(time, y)[at]).reshape(-1, *damping.shape[1:])
                move[at] = np.einsum("ijwp,bjwp->biwp", damping, blocks).reshape(y[at].shape)
                y[at] += move[at]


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


EXPLICIT, DENSE = _Midpoint(2 * np.arange(1, 6)), _DenseMidpoint(4)  # of the orders 10 and 8
IMPLICIT = _LinearlyImplicit(np.arange(1, 8))
