"""Checking that a density can be normalised, despite an improper prior or a perfect fit."""

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.mode_search.modes import NECK
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode

_AXES = 40  # that are followed, evenly chosen; the elements of an array behave alike
_UNDERFLOW = 700  # nats
_LOG_STEPS = np.array([[25.0], [35], [50]])  # far enough for any prior's own scale to have no say
_STEPS = np.array([[1e3], [3e4], [1e6]])  # likewise, in multiples of the start's distance from zero
_BORDERLINE = 0.999  # a power tail must fall faster than 1 / x; this allows for rounding
_LEVEL = 1e-4  # nats by which a level density may seem to fall
_BENT = 1e-3  # the loss of slope that marks a climb out of a pit
_MOVED = 0.05  # of a ray's longest component, that of a coordinate that is named in the message
_ASIDE = 1e-3  # relative: a step off a ray
_FIRM = 6  # standard deviations
_NEAR_ORIGIN = 0.3  # the sd of the starts of rays, where no peak is known
_PAST_PEAK = np.array([9.0, 6, 3, 0, -3])  # in the log of a scale, on its way to zero
_STRAIGHT = 0.01  # the share by which the slopes of a power law may differ
_ROUNDING = 1e-14  # relative; a peak that is narrower is made of the rounding in the data


def improper(names: str) -> Problem:
    return Problem(
        "improper",
        f"The posterior of {names} is improper: its density does not fall off, so it has no "
        "finite integral. An improper prior meets data that cannot pin it down, such as perfectly "
        "separated outcomes, or a scale that the data allow to be zero.",
        f"Give {names} a proper prior.",
    )


def require_proper(target: Target, points: Array, directions: Array) -> None:
    """Follow rays from typical points: along an axis, or one of the given directions (columns).

    If the density stays level for ever along one, a tube around it has infinite mass.
    """
    rows = np.sort(target.rows_of(target.joint.possibly_improper))
    if not len(rows):
        return
    axes = np.arange(target.size)[:, None] == rows[:: -(-len(rows) // _AXES)]
    logarithmic = target.logarithmic
    # Directions are split by kind of axis: a mixed ray can still be climbing where it is probed.
    parts = [directions * logarithmic, directions * ~logarithmic]
    rays = np.column_stack([axes, *parts])
    rays = rays[:, np.isfinite(rays).all(0) & rays.any(0)]
    rays = np.column_stack([rays, -rays])
    rays /= np.abs(rays).max(0)
    is_log = (rays * logarithmic).any(0)
    for start in points.T:
        reach = np.where(is_log, 1, np.abs(start).max() + 1)
        steps = np.where(is_log, _LOG_STEPS, _STEPS)
        far = start[:, None, None] + rays[:, None, :] * steps * reach
        log = target.log_density(far.reshape(target.size, -1)).reshape(3, -1)
        power = np.where(is_log, 0, _BORDERLINE * np.log(steps))
        level = (np.diff(log + power, axis=0) > -_LEVEL).all(0) & np.isfinite(log).all(0)
        # One that is deep down and rises ever more slowly is only climbing out of a pit.
        first, second = np.diff(log, axis=0) / np.diff(steps, axis=0)
        is_deep = log[-1] < target.log_density(start[:, None]) - _UNDERFLOW
        level &= ~(is_log & (is_deep | (first > _UNDERFLOW)) & (first - second > _BENT))
        for ray in np.flatnonzero(level):
            if is_log[ray] and second[ray] < _pinched(target, far[:, [0, -1], ray]) - _LEVEL:
                continue  # the tube narrows faster than the density rises, as in a neck
            moved = np.abs(rays[:, ray]) > _MOVED
            raise improper(listed(target.name_of(int(i)) for i in np.flatnonzero(moved)))


def _pinched(target: Target, ends: Array) -> int:
    """How many coordinates are held more tightly at the far end of a ray than at the near one.

    Each loses its width at most as fast as the scale that holds it.
    """
    count, rows = 0, np.arange(target.size)
    for some in np.array_split(rows, 1 + target.size // _AXES):
        steps = _ASIDE * (rows[:, None] == some)
        beside = [target.log_density(end[:, None] + steps * (1 + abs(end[some]))) for end in ends.T]
        near, far = target.log_density(ends)[:, None] - beside
        count += int(np.count_nonzero((far > near + 1) | (far == np.inf)))
    return count


def _has_collapsed(target: Target, mode: Mode, row: int) -> bool:
    """Whether the density grows as a power of this scale for as long as it can be computed."""
    ray = mode.point[:, None] + np.outer(np.arange(target.size) == row, _PAST_PEAK)
    log = target.log_density(ray)
    first, second = -np.diff(log[:3]) / np.diff(_PAST_PEAK[:3])
    is_power = abs(first - second) < _STRAIGHT * max(first, 1)
    (nudged,) = target.log_density(mode.point[:, None] * (1 + _ROUNDING))
    is_real_peak = log[-1] < log[-2] < nudged + 1
    return bool(is_power and not is_real_peak and first > _pinched(target, ray[:, [0, 2]]) - _LEVEL)


def _require_noise(target: Target, mode: Mode) -> None:
    for row in np.flatnonzero(target.logarithmic[:, 0] & (mode.point < NECK)).tolist():
        if _has_collapsed(target, mode, row):
            name = target.name_of(row)
            raise Problem(
                "improper",
                f"The posterior of {name} is improper: the model fits the data exactly, so its "
                f"density has no finite integral near {name} = 0.",
                "Check that the outcome is not computed from the predictors, and varies within "
                f"groups. Or give {name} a prior that vanishes at 0, such as InvGamma.",
            )


def require_proper_around(target: Target, modes: list[Mode]) -> None:
    for mode in modes[:1] if target.joint.possibly_improper else ():
        if not (target.is_concave and _is_firm(target, mode)):
            widest = np.linalg.svd(mode.factor)[0][:, :2]
            require_proper(target, mode.point[:, None], np.column_stack([widest, mode.point]))
    for mode in modes[-1:]:  # beside a sound peak, a mixture's spike on tied values is passed over
        _require_noise(target, mode)


def _is_firm(target: Target, mode: Mode) -> bool:
    """Whether the density drops within some standard deviations; a concave one then goes on."""
    steps = _FIRM * np.column_stack([mode.factor, -mode.factor])
    return mode.is_regular and all(target.log_density(mode.point[:, None] + steps) < mode.logp - 1)


def require_proper_scales(joint: Joint) -> None:
    """Before any elimination: only the standardised model can be followed to a scale of zero."""
    scales = [found[1] for prior in joint.priors.values() if (found := location_and_scale(prior))]
    if joint.possibly_improper & g.free_in(scales) and joint.dimension > 2 and not joint.discrete:
        loose = Target(joint).uncentred()
        starts = _NEAR_ORIGIN * np.random.default_rng(0).standard_normal((loose.size, 2))
        require_proper(loose, starts, np.zeros((loose.size, 0)))
