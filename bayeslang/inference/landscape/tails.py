"""How fast the tail of a quantity falls off, far beyond the last of a sampler's draws.

Draws cannot tell a heavy tail from one so heavy that the mean does not exist. The density can.
"""

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.diagnostics import pareto_tail
from bayeslang.inference.joint import Joint
from bayeslang.inference.landscape.target import Target, Values
from bayeslang.numerics.optimise import climb

DIVERGENT = 1.02  # an index below this is 1 or less, within the accuracy of its measurement
# A tail is followed if its last draw lies this many interquartile ranges out: far; or less far,
# with the largest draws spread like those of a heavy tail.
_FAR, NEAR, _SUSPECT_SHAPE = {1: 25, 2: 9}, 6, 0.3
_MAX_DIMENSION = 120
_WORK = 3e6  # element operations for one step along all the tails that are followed
_STRIDE = 3.0  # between the places where the mass is measured, in the log of the quantity
_WIDTH = 0.25  # of the window in which it is measured, likewise


def tail_indices(joint: Joint, node: Node, values: Values, draws: Array, order: int) -> Array:
    """For each element, below and above: the α with which P(beyond t) falls like t ^ -α.

    Moments of order α and higher are infinite. It is inf for a light tail, and NaN where that
    cannot be told. The values are draws of equal weight, and `draws` are those of the node.
    Tails that the draws show to be no threat to the moment of this `order` count as light.
    """
    flat, draws = g.flatten(node), draws.reshape(node.size, -1).astype(float)
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=1)
    offsets = np.array([-1, 1])[:, None, None] * (draws - middle[:, None])
    is_open = np.isinf(node.bounds)[:, None]
    reach = np.where(is_open, offsets.max(-1) / (high - low), 0)
    is_suspect = reach > _FAR[order]
    is_unclear = ~is_suspect & (reach > NEAR)
    if is_unclear.any():
        is_suspect[is_unclear] = pareto_tail(offsets[is_unclear])[0] > _SUSPECT_SHAPE
    is_suspect = is_open & is_suspect.any(0)
    indices = np.where(is_suspect, np.nan, np.inf)
    can_follow = node.free <= set(joint.continuous) and not joint.discrete
    if not (is_suspect.any() and can_follow and joint.dimension <= _MAX_DIMENSION):
        return indices
    target = Target(joint).uncentred()
    affordable = int(np.clip(_WORK / (target.size * (target.cost + 30 * target.size)), 2, 12))
    for element, side in np.argwhere(is_suspect.T)[:affordable]:
        last = offsets[side, element].argmax()
        start = target.points({v: values[v][..., [last]] for v in joint.supports})
        offset = (2 * int(side) - 1) * (g.take(flat, element) - middle[element])
        indices[side, element] = _index(target, target.express([g.log(offset)])[0], start)
    return indices


def _index(target: Target, log_size: Node, point: Array) -> float:
    """From the mass in windows ever farther out, each found by Laplace's approximation."""
    level = g.Variable("level")
    windowed = target.node - 0.5 * g.square((log_size - level) / _WIDTH)
    size = target.compile([log_size])
    aim, masses = float(size(point)[0][0]), []
    for _ in range(4):
        aim += _STRIDE
        within = target.with_density(g.substitute(windowed, {level: g.constant(aim)}))
        slope = within.gradient if within.prefers_slopes else None
        summits = climb(within.log_density, point, slope, 1e-3) if np.isfinite(aim) else []
        if not summits:
            return np.nan
        point = summits[0].point[:, None]
        if size(point)[0][0] < aim - 4 * _WIDTH:  # the density falls too fast to get there
            return np.inf
        masses.append(summits[0].log_volume if summits[0].is_round else np.nan)
    slopes = -np.diff(masses) / _STRIDE
    if slopes[1:].min() > 2.5:
        return float(slopes[-1])
    # The first slope may not have settled yet, and rounding may have spoilt the last.
    return float(slopes[1]) if (np.abs(np.diff(slopes)) < 0.02).any() else np.nan
