"""The mean of a quantity over draws, with an error that allows for what they may have missed."""

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.diagnostics import pareto_tail
from bayeslang.inference.events import settle_equalities
from bayeslang.inference.fit import ASK_FOR_LESS, Handover
from bayeslang.inference.points import Points

_RARE = 10  # an event met by fewer independent draws may be misjudged by more than their scatter
_MAX_CORNERS = 12  # of an expression, each of which costs it one more evaluation
_OUTLIER = 0.02  # the share of a sum, or of a sum of squares, that one draw may hold unremarked
_FINITE_VARIANCE, _USABLE = 0.5, 0.75  # Pareto's k, below which an error is finite, and usable
_VAGUE = 0.25  # an error that is this share of the mean absolute deviation says next to nothing
# Draws have missed about as much of a long tail as their largest holds, and ever more as k nears 1.
# With these, the calibration run meets the contract.
_MISSED, _LONG, _WIDENING = 1.5, 0.3, 8
_KURTOSIS = 9  # an Exponential's; the rows of a table that have less need no fitted tail
_VISIT, _LINGERING = 2, 4  # effective draws in one visit to a rare event, and in a chain's
_OTHER_SIDE = {"minimum": g.maximum, "maximum": g.minimum}


def sampled_mean(points: Points, node: Node, is_probability: bool, is_final: bool) -> Constant:
    """`is_probability`: the node is that of an event, given the values that were drawn.

    `is_final`: no better fit is to come, so a wide error is the best that can be said.
    """
    values = points.evaluate(node)
    found = points.average(values)
    mean, error = found.value, np.asarray(found.error)
    if (np.isfinite(mean) & ~np.isfinite(error)).any():
        raise Problem("unreliable", "This average is too large for its error to be found.")
    if is_probability and not node.is_truth:
        error = np.hypot(error, one_more(points) * _is_rare(points, mean))
    else:
        error = np.hypot(error, _unseen(points, node, values)) + _tied_share(points, node)
    # No draw that is missed could count for much in a share.
    is_share = is_probability or np.abs(node.bounds).max() <= 1
    if not is_share and np.isfinite(mean).all():
        error = _widened(points, values, mean, error, is_final)
    return Constant(mean.clip(*node.bounds), np.where(np.isfinite(mean), error, 0), points.method)


def sampled_spread(points: Points, squares: Array, error: Array) -> tuple[Array, Array, Array]:
    """From rows of squared deviations: the error of their mean, widened for a long tail; the sd;
    and its error."""
    variance, sizes = points.average(squares), squares * points.weights
    sd, shape = np.sqrt(variance.value), np.zeros(len(squares))
    kurtosis = np.nan_to_num(np.einsum("ij,ij->i", sizes, squares) / sd**4, posinf=0)
    if (is_long := (excess := np.maximum(kurtosis / _KURTOSIS, 1)) > 1).any():
        shape[is_long] = pareto_tail(sizes[is_long])[0].clip(max=1)
    of_mean, of_sd = _widening(shape / 2), _widening(shape)
    if points.chains:  # lingering in a tail bunches its draws, which hides it from k alone
        of_mean, of_sd = np.fmax(of_mean, excess**0.25), np.fmax(of_sd, excess**0.5)
    sd_error = np.hypot(variance.error, _MISSED * sizes.max(-1)) / (2 * sd)
    return error * of_mean, sd, np.minimum(sd_error * of_sd, sd)


def _widening(shape: Array) -> Array:
    return 1 + _WIDENING * (shape - _LONG).clip(0)


def one_more(points: Points) -> float:
    """The probability that the next visit to a rare event would add."""
    return max((_LINGERING if points.chains else _VISIT) / points.ess, points.weights.max())


def _is_rare(points: Points, chance: Array) -> Array:
    return np.minimum(chance, 1 - chance) < _RARE * one_more(points)


def corners_in(node: Node) -> list[Node]:
    """The comparisons, minima and maxima on which a node's value turns."""
    parts = g.walk([node], lambda part: not part.is_truth)
    return [part for part in parts if part.free and (part.is_truth or part.op in _OTHER_SIDE)]


def _unseen(points: Points, node: Node, values: Array) -> Array:
    """What one more draw would change, on the side of each corner that few or none reached."""
    change = np.zeros(node.shape)
    for corner in corners_in(node)[:_MAX_CORNERS]:
        side = corner if corner.is_truth else corner.args[0] < corner.args[1]
        is_rare = _is_rare(points, points.evaluate(side) @ points.weights)
        if is_rare.any():
            other = ~corner if corner.is_truth else _OTHER_SIDE[corner.op](*corner.args)
            crossed = g.substitute(node, {corner: g.where(is_rare, other, corner)})
            gaps = np.abs(points.evaluate(crossed) - values)
            change += np.where(np.isfinite(gaps), gaps, 0) @ points.weights
    return one_more(points) * change


def _tied_share(points: Points, event: Node) -> Array:
    """Of draws in which rounding has made the two sides of a comparison equal."""
    parts = g.walk([event]) if event.is_truth else []
    comparisons = [n for n in parts if n.op in ("less", "at_most") and not n.shape]
    sides = [n.args for n in comparisons if not settle_equalities(g.equal(*n.args)).free]
    return sum(points.evaluate(~((a < b) | (b < a))) @ points.weights for a, b in sides)


def _widened(points: Points, values: Array, mean: Array, error: Array, is_final: bool) -> Array:
    """The errors of long-tailed averages. One that a few draws rule is refused."""
    sizes = np.abs(np.where(points.weights > 0, (values - mean[..., None]) * points.weights, 0))
    sizes = sizes.reshape(-1, points.count)
    largest, whole = sizes.max(-1), sizes.sum(-1)
    shape = np.zeros(len(sizes))
    if (has_outlier := largest**2 > _OUTLIER * np.einsum("ij,ij->i", sizes, sizes)).any():
        rows = values.reshape(sizes.shape)[has_outlier]
        shape[has_outlier] = pareto_tail(
            np.abs(rows - np.median(rows, 1, keepdims=True)) * points.weights
        )[0]
    wide = np.hypot(error.ravel(), _MISSED * largest) * _widening(shape)
    is_ruled = (shape > (1 if is_final else _USABLE)) & (largest > _OUTLIER * whole)
    is_weighted = np.ptp(points.weights) > 0  # then the weights may be to blame
    is_vague = (wide > _VAGUE * whole) & (whole > 0) & has_outlier & (not is_final)
    if (is_ruled | (is_vague & (is_weighted | (shape > _FINITE_VARIANCE)))).any():
        cause = f"a few extreme draws (Pareto k = {shape.max():.2f})"
        if is_weighted or points.chains:  # another fit, or a longer one, may do better
            raise Handover(f"this average is ruled by {cause}")
        raise ruled_by_tail(cause)
    return wide.reshape(error.shape)


def ruled_by_tail(cause: str) -> Problem:
    return Problem("unreliable", f"This average is ruled by {cause}.", ASK_FOR_LESS)
