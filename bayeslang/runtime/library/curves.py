"""Curves through points, and the covariances of smooth functions."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.numerics.roots import TINY
from bayeslang.runtime import coerce, shapes
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import Known, built_in
from bayeslang.runtime.missing import require_present

_CUBIC = 4  # the B-splines that cover each point
_NEAR = 1e-9  # a shorter distance counts as this for the Bessel function, which has a pole at zero
_MIN_NU = 1e-6  # a kernel this rough is white noise already
_MAX_NU = 30  # beyond it, the Bessel function overflows at that distance
# At these orders, Matérn's function is exp(-r) times a polynomial.
_HALF_ORDERS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1.0, 1.0, 1 / 3]}


@built_in("spline([1, 2, 4], 5)\nspline([1, 2, 4], 5, at = [3, 6])")
def spline(x: Known, k: int, at: Node | None = None) -> Node:
    """A row for each of x, with k cubic B-splines on even knots across its range. With `at`, the
    same basis at those points; beyond the range it goes on in straight lines."""
    coerce.vector(g.constant(x), "The x of spline")
    if k < _CUBIC:
        raise Problem("value", f"The k of spline must be {_CUBIC} or more, but it is {k}.")
    if not x.size or not 0 < np.ptp(x) < math.inf:
        raise Problem("value", "The x of spline must be finite, and not all the same.")
    spans = k - _CUBIC + 1
    place = ((g.constant(x) if at is None else at) - x.min()) / np.ptp(x) * spans
    inside = g.minimum(g.maximum(place, 0), spans)
    offset = g.expand(inside) - (np.arange(k) - 1)  # from the peak of each B-spline
    wide, narrow = (g.maximum(reach - g.absolute(offset), 0) for reach in (2, 1))
    slope = -g.sign(offset) * (wide**2 - 4 * narrow**2) / 2
    return (wide**3 - 4 * narrow**3) / 6 + slope * g.expand(place - inside)


@built_in("interpolate([0, 1, 3], [0, 10, 0], [0.5, 2])")
def interpolate(xs: Known, ys: Node, x: Node) -> Node:
    """The height at x of straight lines through the points (xs, ys). Beyond them it stays level."""
    coerce.vector(g.constant(xs), "The xs of interpolate")
    if coerce.vector(ys, "The ys of interpolate").shape != xs.shape:
        raise shapes.unequal(xs.shape, ys.shape)
    order = np.argsort(xs)
    knots, heights = xs[order], g.take(ys, order)
    if len(knots) < 2 or not np.isfinite(knots).all() or not np.diff(knots).all():
        raise Problem("value", "The xs of interpolate must be two or more finite, distinct values.")
    piece = g.rank_in(x, knots[1:-1])
    start, width = (g.take(g.constant(each), piece) for each in (knots, np.diff(knots)))
    share = g.minimum(g.maximum((x - start) / width, 0), 1)
    return (1 - share) * g.take(heights, piece) + share * g.take(heights, piece + 1)


def _gaps(run: Context, name: str, x: Node, other: Node | None, **scales: Node) -> Node:
    """From each point of x to each of the other's, with the coordinates on the last axis."""
    sets = [x, x if other is None else other]
    if any(not 0 < each.ndim <= 2 for each in sets):
        raise Problem("type", f"The points of {name} must be a vector, or the rows of a matrix.")
    rows, columns = (g.expand(each) if each.ndim == 1 else each for each in sets)
    if rows.shape[1] != columns.shape[1]:
        raise Problem("type", f"The two sets of points of {name} must have the same columns.")
    require_present(run, rows, columns, *scales.values())
    for word, scale in scales.items():
        if scale.shape and (word == "sd" or scale.shape != rows.shape[1:]):
            needed = "a number" if word == "sd" else "a number, or one for each coordinate"
            raise coerce.wrong(scale, f"The {word} of {name}", needed)
        if bad := run.offence(scale <= 0, scale):
            raise Problem("value", f"The {word} of {name} must be positive, not {bad.value:.10g}.")
    return g.reshape(rows, (rows.shape[0], 1, rows.shape[1])) - columns


def _squared_length(gaps: Node, length: Node, times: float) -> Node:
    """A multiple of it. Known gaps are summed first, where one length serves all coordinates."""
    weights = times / g.square(length)
    if length.shape:
        return g.sum_last(g.square(gaps) * weights)
    return g.sum_last(g.square(gaps)) * weights


@built_in("squared_exponential([0, 1], 2, 3)\nsquared_exponential([0, 1], 2, 3, other = [4])")
def squared_exponential(
    run: Context, x: Node, length: Node, sd: Node, other: Node | None = None
) -> Node:
    """The covariances sd² exp(-r² / 2), where r is the distance in units of `length`: among the
    points x (a vector, or rows), or from those to the `other` points."""
    gaps = _gaps(run, "squared_exponential", x, other, length=length, sd=sd)
    return g.square(sd) * g.exp(_squared_length(gaps, length, -0.5))


def _scaled_bessel(order: Array, r: Array) -> Array:
    return np.exp(order * np.log(r) - r) * g.special("kve")(order, r)


# r ^ order * K(order, r)
scaled_bessel: g.Operation = g.elementwise(
    "scaled_bessel", _scaled_bessel, None, lambda order, r, y: -r * scaled_bessel(order - 1, r)
)


@built_in("matern([0, 1], 2, 3, 1.5)")
def matern(
    run: Context, x: Node, length: Node, sd: Node, nu: float, other: Node | None = None
) -> Node:
    """Matérn covariances, as in squared_exponential. A smaller nu gives a rougher function; 0.5,
    1.5 and 2.5 are the usual ones, and the quickest."""
    if not _MIN_NU <= nu <= _MAX_NU:
        message = f"The nu of matern must be from {_MIN_NU:f} to {_MAX_NU}, but it is {nu:.10g}."
        raise Problem("value", message, "For the smoothest functions, use squared_exponential.")
    gaps = _gaps(run, "matern", x, other, length=length, sd=sd)
    squares = _squared_length(gaps, length, 2 * nu)
    scale, squares = g.scalar_and_array(squares)
    r = g.sqrt(scale) * g.sqrt(g.maximum(squares, TINY))  # a root has no gradient at zero
    if nu in _HALF_ORDERS:
        shape = g.add_all(c * r**power for power, c in enumerate(_HALF_ORDERS[nu])) * g.exp(-r)
    else:
        shape = 2 ** (1 - nu) / math.gamma(nu) * scaled_bessel(nu, g.maximum(r, _NEAR))
        shape = g.where(squares > 0, shape, 1.0)
    return g.square(sd) * shape


@built_in("periodic([0, 1], 2, 3, 12)")
def periodic(
    run: Context, x: Node, length: Node, sd: Node, period: Node, other: Node | None = None
) -> Node:
    """The covariances sd² exp(-2 sin²(π gap / period) / length²) of a function that repeats, as
    in squared_exponential."""
    gaps = _gaps(run, "periodic", x, other, length=length, sd=sd, period=period)
    return g.square(sd) * g.exp(_squared_length(g.sin(math.pi * gaps / period), length, -2))
