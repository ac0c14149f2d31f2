"""What every Markov chain method shares: where to start, and when a chain lags."""

import math

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Budget
from bayeslang.inference.diagnostics import SUPERCHAINS
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.centring import recentred
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.mode_search.modes import DENSE, find_modes, is_neck, not_found
from bayeslang.inference.mode_search.propriety import require_proper, require_proper_around
from bayeslang.inference.mode_search.starts import held_widths
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target
from bayeslang.numerics.matrices import leading_directions
from bayeslang.numerics.optimise import Mode

_PINCHED = 0.05  # of its prior's sd; a standardised effect that is held so tightly is in a neck
_BEHIND = 12  # nats, and half as many for each root dimension: far more than log densities scatter
_SETTLED = 0.5  # likewise, for the drift of a median log density that is no more than its noise
_NEAR_PEAK = 0.1  # the spread of starts around a peak that has no width
_POOLS, _POOL = 4, 20  # tries at finding a possible start, and the points in one for each chain
_CENTRING_POINTS = 64  # copies of a peak, which stand for draws when the centring is chosen


def survey(
    joint: Joint, rough: bool = False, budget: Budget | None = None
) -> tuple[Target, list[Mode]]:
    """A target without funnels, and its peaks as far as they can be found.

    With `rough`, the caller fits the centring itself unless there are several peaks.
    """
    target = Target(joint).uncentred()
    if joint.discrete or target.size > DENSE:
        return target, []
    modes = find_modes(target, budget=budget)
    require_proper_around(target, modes)
    if modes and target.funnels and (len(modes) > 1 or not rough or _is_pinched(target, modes[0])):
        rng, points = np.random.default_rng(0), np.tile(modes[0].point[:, None], _CENTRING_POINTS)
        target = recentred(target, points, target.gradient(points), rng)
        modes = find_modes(target, budget=budget)
    smooth = [mode for mode in modes if mode.is_regular]
    return target, smooth if len(smooth) > 1 else modes[:1]


def _is_pinched(target: Target, mode: Mode) -> bool:
    """Whether standardised effects are held so tightly that the peak lies far from the mass."""
    widths = [held_widths(mode)[target.slices[v]] for v in target.funnels]
    return bool(np.median(np.concatenate(widths)) < _PINCHED)


def require_proper_at(joint: Joint, values: Values, rng: np.random.Generator) -> None:
    """From where the chains are, along the directions in which they may be drifting."""
    if joint.possibly_improper:
        loose = Target(joint).uncentred()
        points = loose.points(values)
        offsets = np.nan_to_num(points - points.mean(1, keepdims=True))
        directions = np.column_stack([leading_directions(offsets, 1, rng), points[:, 0]])
        require_proper(loose, points[:, :2], directions)


def restarts(log_masses: Array, size: int, rng: np.random.Generator) -> Array:
    """Each chain's own number; but one in a region of no mass restarts from one of the others."""
    margin = _BEHIND * (1 + math.sqrt(size) / 2)
    behind = ~(log_masses > np.quantile(log_masses, 0.75, method="higher") - margin)
    if behind.all():
        behind = log_masses < log_masses.max()
    own = np.arange(len(log_masses))
    return np.where(behind, rng.choice(own[~behind], len(own)), own)


def superchain_starts(points: Array) -> Array:
    """For each chain, the one whose place it takes, so that those of a superchain start together.

    The places lie as far apart as can be (Gonzalez 1985), so a mode that any chain found is kept.
    """
    chosen = [0]
    while len(chosen) < SUPERCHAINS:
        distances = [np.square(points - points[:, [i]]).sum(0) for i in chosen]
        chosen.append(int(np.nan_to_num(np.min(distances, axis=0)).argmax()))
    return np.repeat(chosen, points.shape[1] // SUPERCHAINS)


def has_settled(logps: Array, size: int) -> bool:
    """Whether the log densities (a row for each move) have stopped rising or falling."""
    third = len(logps) // 3
    drift = np.median(logps[-third:]) - np.median(logps[:third])
    return bool(abs(drift) < _SETTLED * (1 + math.sqrt(size) / 2))


def starting_points(
    target: Target, modes: list[Mode], rng: np.random.Generator, count: int, start: Array = None
) -> Array:
    """Spread over every peak that was found; without any, near the origin or the priors."""
    if start is not None:
        return np.tile(start.reshape(-1, 1), count)
    if modes and modes[0].is_regular:
        pool = Proposal.at([mode for mode in modes if mode.is_regular]).draw(rng, 2 * count)
    else:
        modes = [mode for mode in modes if not is_neck(target, mode)]  # no chain would get out
        origin = modes[0].point[:, None] if modes else 0
        pool = origin + rng.uniform(-1, 1, (target.size, 2 * count)) * (_NEAR_PEAK if modes else 1)
    for _ in range(_POOLS):
        usable = np.flatnonzero(np.isfinite(target.log_density(pool)))
        if len(usable):
            return pool[:, np.resize(usable, count)]
        pool = np.column_stack(
            [target.scatter(rng, _POOL * count), *[mode.point for mode in modes]]
        )
    raise not_found(target)
