"""What every Markov chain method shares: where to start, and when to stop."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.diagnostics import convergence
from bayeslang.inference.fit import Estimate, Handover, Sample
from bayeslang.inference.joint import Joint, places_of
from bayeslang.inference.methods.centring import recentred
from bayeslang.inference.methods.importance import Proposal, bridge, log_weights
from bayeslang.inference.methods.metric import leading_directions
from bayeslang.inference.mode_search.modes import find_modes, not_found
from bayeslang.inference.mode_search.propriety import require_proper, require_proper_around
from bayeslang.inference.mode_search.starts import held_widths
from bayeslang.inference.target import Target, Values
from bayeslang.numerics.optimise import Mode

MAX_WORK = 2e11  # element operations, with each NumPy call counted as 2,000: a few minutes
CALL = 2000
_SPREAD_ERROR = 3.0  # over the root of the effective size; a Normal posterior has 0.7
_MAX_RHAT = 1.01
_TAIL_SHARE = 0.4  # of the bulk effective size, what the tails need
_WATCHED = 12
_MAX_SEARCHED = 60  # dimensions; above it, scattered chains must find the peaks
_MAX_KEPT = 60_000_000  # numbers held as draws


class Goal(NamedTuple):
    ess: float = 1000
    draws: int = 0  # when given, exactly this many, whatever they are worth


def survey(joint: Joint, rough: bool = False) -> tuple[Target, list[Mode]]:
    """A target without funnels, and its peaks as far as they can be found.

    With `rough`, the caller fits the centring itself unless there are several peaks.
    """
    target = Target(joint).uncentred()
    if joint.discrete or target.size > _MAX_SEARCHED:
        return target, []
    modes = find_modes(target)
    require_proper_around(target, modes)
    if target.funnels and (len(modes) > 1 or not rough or _is_pinched(target, modes[0])):
        rng, points = np.random.default_rng(0), np.tile(modes[0].point[:, None], 64)
        target = recentred(target, points, target.gradient(points), rng)
        modes = find_modes(target)
    smooth = [mode for mode in modes if mode.is_regular]
    return target, smooth if len(smooth) > 1 else modes[:1]


def _is_pinched(target: Target, mode: Mode) -> bool:
    """Whether standardised effects are held so tightly that the peak lies far from the mass."""
    widths = [held_widths(mode)[target.slices[v]] for v in target.funnels]
    return bool(np.median(np.concatenate(widths)) < 0.05)


def require_proper_at(joint: Joint, values: Values, rng: np.random.Generator) -> None:
    """From where the chains are, along the directions in which they may be drifting."""
    if joint.possibly_improper:
        loose = Target(joint).uncentred()
        points = loose.points(values)
        offsets = np.nan_to_num(points - points.mean(1, keepdims=True))
        directions = np.column_stack([leading_directions(offsets, 1, rng), points[:, 0]])
        require_proper(loose, points[:, :2], directions)


def work_of(target: Target, batch: int) -> float:
    return CALL * len(g.walk([target.node])) + batch * target.cost


def restarts(logps: Array, size: int, rng: np.random.Generator) -> Array:
    """Each chain's own number; but one left far below the others restarts from one of them."""
    behind = ~(logps > np.quantile(logps, 0.75, method="higher") - 12 - 6 * math.sqrt(size))
    if behind.all():
        behind = logps < logps.max()
    own = np.arange(len(logps))
    return np.where(behind, rng.choice(own[~behind], len(own)), own)


def has_settled(logps: Array, size: int) -> bool:
    """Whether the log densities (a row for each move) have stopped rising or falling."""
    third = len(logps) // 3
    drift = np.median(logps[-third:]) - np.median(logps[:third])
    return bool(abs(drift) < 0.5 + 0.3 * math.sqrt(size))


def starting_points(
    target: Target, modes: list[Mode], rng: np.random.Generator, count: int, start: Array = None
) -> Array:
    """Spread over every peak that was found; without any, near the origin or the priors."""
    if start is not None:
        return np.tile(start.reshape(-1, 1), count)
    if modes and modes[0].is_regular:
        pool = Proposal.at([mode for mode in modes if mode.is_regular]).draw(rng, 2 * count)
    else:
        origin = modes[0].point[:, None] if modes else 0
        pool = origin + rng.uniform(-1, 1, (target.size, 2 * count)) * (0.1 if modes else 1)
    for _ in range(4):
        usable = np.flatnonzero(np.isfinite(target.log_density(pool)))
        if len(usable):
            return pool[:, np.resize(usable, count)]
        pool = np.column_stack([target.scatter(rng, 20 * count), *[mode.point for mode in modes]])
    raise not_found(target)


def jump(target: Target, modes: list[Mode], rng: np.random.Generator, points: Array) -> Array:
    """An independence move, which lets chains cross between peaks in the right proportions."""
    if len(modes) < 2 or not all(mode.is_regular for mode in modes):
        return points
    proposal = Proposal.at(modes)
    both = np.column_stack([points, proposal.draw(rng, points.shape[1])])
    here, there = np.split(log_weights(target, both, proposal.log_density(both)), 2)
    return np.where(np.log(rng.random(len(here))) < there - here, both[:, len(here) :], points)


class _Record:
    """The draws so far, and what they are worth."""

    def __init__(self, advance: Callable[[], Array], read: Callable[[Array], Values]) -> None:
        self._advance, self._read = advance, read
        self.kept: list[Array] = []

    def extend(self, length: float) -> None:
        self.kept += [self._advance() for _ in range(int(length) - len(self.kept))]
        rows, chains = self.kept[0].shape
        self.values = self._read(np.stack(self.kept, axis=-1).reshape(rows, -1))
        self.flat = np.concatenate([x.reshape(v.size, chains, -1) for v, x in self.values.items()])

    def progress(self, ess: float, rows: Array = slice(None)) -> Array:
        """Of each quantity towards the accuracy contract, which 1 meets."""
        self.bulk, tail, self.rhat = convergence(self.flat[rows])
        agreement = (_MAX_RHAT - 1) / (self.rhat - 1)
        return np.min([self.bulk / ess, tail / (_TAIL_SHARE * ess), agreement], axis=0)

    def spread_error(self) -> float:
        """The largest relative error of an sd. Ranks do not show one chain's trip into a tail."""
        squares = ((self.flat - self.flat.mean((1, 2), keepdims=True)) ** 2).mean(2)
        is_continuous = np.concatenate([np.full(v.size, not v.discrete) for v in self.values])
        errors = squares.std(1) / squares.mean(1) / (2 * np.sqrt(squares.shape[1]))
        return float(np.nan_to_num(errors[is_continuous]).max(initial=0))

    def run_until(self, ess: float, most: int, check: Callable[[], Any]) -> bool:
        """Whether the contract was met. The slowest quantities are watched until they meet it."""
        chains, watched = self.flat.shape[1], None
        while True:
            check()
            length = len(self.kept)
            reached = 1 if watched is None else self.progress(ess, watched).min()
            if reached >= 1:
                progress = self.progress(ess)
                reached = progress.min()
                watched = np.argsort(progress)[:_WATCHED] if len(progress) > _WATCHED else None
            if reached >= 1:
                return True
            needed = length * max(1.05 / reached, 1.1)
            is_stuck = self.bulk.min() < 2 * chains and length >= 1500
            if length >= most or is_stuck or (length >= 400 and not needed < 3 * most):
                self.progress(ess)
                return False
            self.extend(min(needed, (2 if reached > 0.15 else 5) * length, most))


def run_chains(
    method: str,
    target: Target,
    advance: Callable[[], Array],
    chains: int,
    goal: Goal,
    work_per_draw: float,
    rng: np.random.Generator,
    modes: list[Mode],
    report: Callable[[], dict[str, Any]],
    read: Callable[[Array], Values] | None = None,
) -> Sample:
    """Draw until the accuracy contract is met. `advance` gives a draw, chains in columns."""
    most = int(min(MAX_WORK / work_per_draw, _MAX_KEPT / (chains * target.size)))
    record = _Record(advance, read or target.values)
    if goal.draws:
        record.extend(max(-(-goal.draws // chains), 8))
        record.progress(goal.ess)
        is_stuck = record.bulk.min() < 1.2 * chains < len(record.kept) * chains / 50
        is_sound = record.rhat.max() <= 1.1 and not is_stuck
    else:
        g.require_size((target.size, goal.ess))
        record.extend(max(1.5 * goal.ess / chains, 40))
        is_sound = record.run_until(goal.ess, most, report)
        if is_sound and record.spread_error() > _SPREAD_ERROR / goal.ess**0.5:
            # Once only: a tail may be so heavy that no number of draws would settle the sd.
            record.extend(min(2.5 * len(record.kept), most))
            is_sound = record.run_until(goal.ess, most, report)
    diagnostics, values, bulk, rhat = report(), record.values, record.bulk, record.rhat
    if not is_sound:
        names = [v.name for v in values for _ in range(v.size)]
        raise Handover(
            f"the chains of {method} do not agree on {names[bulk.argmin()]} "
            f"(ESS {bulk.min():.0f}, R-hat {rhat.max():.3f}), as happens with several peaks, "
            "a narrow funnel or parameters that the data cannot tell apart"
        )
    if target.joint.continuous and not np.ptp(record.flat, axis=(1, 2)).any():
        raise Handover(f"the chains of {method} never moved")

    def evidence() -> Estimate:
        return bridge(target, _points_behind(target, values, rng), modes, rng)

    sample = Sample(
        method, target.joint, values, chains=chains, evidence=evidence,
        draws=chains * len(record.kept), ess=bulk.min(), rhat=rhat.max(), **diagnostics,
    )  # fmt: skip
    places = places_of(values)
    sample.measured = {v: (bulk[at.ravel()], rhat[at.ravel()]) for v, at in places.items()}
    return sample


def _points_behind(target: Target, values: Values, rng: np.random.Generator) -> Array:
    """A discrete value lies anywhere in its unit interval."""
    discrete = target.joint.discrete
    if any(target.joint.supports[v].values for v in discrete):
        raise Handover("the evidence is not available from draws of these discrete parameters")
    spread = {v: values[v] + rng.uniform(-0.5, 0.5, values[v].shape) for v in discrete}
    return target.points(values | spread)
