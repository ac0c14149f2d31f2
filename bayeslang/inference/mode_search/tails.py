"""How fast the tail of a quantity falls off, far beyond the last of a sampler's draws.

Draws cannot tell a heavy tail from one so heavy that the mean does not exist. The density can.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.joint import Joint
from bayeslang.inference.target import Target, Values
from bayeslang.numerics.optimise import newton

DIVERGENT = 1.001  # an index below this times an order makes the moment of that order infinite
# A tail is followed if its last draw lies this many interquartile ranges out. Samplers reach too
# little of a heavy tail, so even one without a mean may end hardly farther out.
SUSPECT_REACH = 6
_MAX_DIMENSION = 120
_WORK = 3e6  # element operations for one step along all the tails that are followed
# Between the places where the mass is measured, in the log of the quantity: 1e104 times as far out.
_STRIDES = (3, 3, 3, 9, 18, 36, 72, 96)
_MASS_ERROR = 0.01  # of the log of the mass in a window
_LIGHT = 2.5  # a tail with a higher index is followed no farther
_WIDTH = 0.25  # of the window in which it is measured, likewise


class _Window(NamedTuple):
    level: float  # the log of the quantity
    point: Array  # where the density is highest, as a column
    log_mass: float


def tail_indices(joint: Joint, node: Node, values: Values, draws: Array, order: int) -> Array:
    """For each element, below and above: the α with which P(beyond t) falls like t ^ -α.

    Moments of order α and higher are infinite. It is inf for a light tail, and NaN where that
    cannot be told. The values are draws of equal weight, and `draws` are those of the node.
    An index below `order` is given only where one power holds all the way out.
    """
    flat, draws = g.flatten(node), draws.reshape(node.size, -1).astype(float)
    low, middle, high = np.sort(draws)[:, np.arange(1, 4) * draws.shape[1] // 4].T
    offsets = np.array([-1, 1])[:, None, None] * (draws - middle[:, None])
    is_open = np.abs(np.subtract.outer(node.bounds, middle)) > 100 * offsets.max(-1)
    reach = np.where(is_open, offsets.max(-1) / (high - low), 0)
    is_suspect = is_open & (reach > SUSPECT_REACH).any(0)
    indices = np.where(is_suspect, np.nan, np.inf)
    can_follow = node.free <= set(joint.continuous) and not joint.discrete
    if not (is_suspect.any() and can_follow and joint.dimension <= _MAX_DIMENSION):
        return indices
    declared = Target(joint)
    # Far out, an effect follows its scale if its data are weak, and stays put if they are strong.
    targets = dict.fromkeys([declared.uncentred(), declared])
    affordable = int(np.clip(_WORK / (declared.size * (declared.cost + 30 * declared.size)), 2, 12))
    suspects = sorted(np.argwhere(is_suspect.T), key=lambda at: -reach[:, at[0]].max())
    for element, side in suspects[:affordable]:
        last = {v: values[v][..., [offsets[side, element].argmax()]] for v in joint.supports}
        log_size = g.log((2 * int(side) - 1) * (g.take(flat, element) - middle[element]))
        found = [_index(t, t.express([log_size])[0], t.points(last), order) for t in targets]
        indices[side, element] = np.fmin.reduce(found)
    return indices


def _index(target: Target, log_size: Node, start: Array, order: int) -> float:
    """Only a tail that keeps one power all the way out makes a moment infinite."""
    windows = list(_windows(target, log_size, start))
    is_cut_off = bool(windows) and windows[-1].log_mass == -np.inf
    windows = windows[:-1] if is_cut_off else windows
    if len(windows) < 2:
        return np.inf if is_cut_off else np.nan
    strides = np.diff([window.level for window in windows])
    gradients = -np.diff([window.log_mass for window in windows]) / strides
    is_power = (
        not is_cut_off
        and len(gradients) > 1
        and gradients[-1] - gradients[-2] < 0.02 * gradients[-1]
    )
    power = gradients[-1] - _MASS_ERROR / strides[-1]  # the least that it may be
    if is_power and power < order and _goes_on(target, log_size, windows):
        return power
    return max(gradients.min(), order * DIVERGENT)


def _windows(target: Target, log_size: Node, start: Array) -> Iterator[_Window]:
    """Ever farther out, by Laplace's approximation, until the tail is light or the search fails."""
    size = target.compile([log_size])
    path = [_Window(float(size(start)[0][0]), start, np.nan)]
    for stride in _STRIDES if np.isfinite(path[0].level) else ():
        last, level = path[-1], path[-1].level + stride
        within = target.with_density(target.node - 0.5 * g.square((log_size - level) / _WIDTH))
        starts = np.hstack([last.point, _onwards(target, path, level)]) if path[1:] else start
        best = starts[:, [np.fmax(within.log_density(starts), -np.inf).argmax()]]
        gradient = within.gradient if within.prefers_gradients else None
        mode = next(iter(newton(within.log_density, best, gradient, 1e-3)), None)
        if mode is None:
            return
        point = mode.point[:, None]
        is_reached = size(point)[0][0] > level - 4 * _WIDTH
        if is_reached and not mode.is_regular:
            return
        path.append(_Window(level, point, mode.log_mass if is_reached else -np.inf))
        yield path[-1]
        if not is_reached or last.log_mass - path[-1].log_mass > _LIGHT * stride:
            return


def _goes_on(target: Target, log_size: Node, windows: list[_Window]) -> bool:
    """Where rounding ended the search early: whether the density beyond is still some power."""
    last, end = windows[-1], windows[0].level + sum(_STRIDES[1:])
    far, distance = _onwards(target, windows, end), end - last.level
    fall = target.log_density(last.point) - target.log_density(far)
    is_out = target.compile([log_size])(far)[0] > end - 1 - 0.1 * distance
    return bool((is_out & (fall < 1 + 10 * target.size * distance)).any())


def _onwards(target: Target, path: list[_Window], level: float) -> Array:
    """Guesses. Along a power tail a logarithm grows evenly, and any other coordinate by a factor:
    its own, or the same as the fastest, or none."""
    before, last = path[-2:]
    steps = (level - last.level) / (last.level - before.level)
    even = last.point + steps * (last.point - before.point)
    own = np.log(np.hypot(last.point, 1) / np.hypot(before.point, 1)) * ~target.logarithmic
    rates = np.hstack([own, own.max() * (own > own.max() / 2), own.max() * (own > 0.9 * own.max())])
    return np.where(target.logarithmic, even, last.point * np.exp(steps * rates))
