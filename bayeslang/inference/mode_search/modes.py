"""Finding a density's peaks."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.budget import Budget
from bayeslang.inference.mode_search.starts import (
    NEGLIGIBLE,
    POOL,
    line_scans,
    phases_in,
    recombined,
    spikes,
    symmetric_images,
)
from bayeslang.inference.mode_search.symmetries import has_only_angles
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import STRIDES, Batched, Mode, newton

DENSE = 60  # dimensions up to which dense Hessians and covariances are cheap and well estimated
_SEARCH_WORK = 1.2e6  # element operations that one step of the search may cost
_STARTS = 24  # fewer if the density is costly, unless those reach several peaks
_RUGGED = 4  # when the starts reach this many peaks, there are likely to be more
_ROUNDS = 4
_MAX_MODES = 1000
_FEW_ANGLES = 50  # peaks; with more, chains that turn each angle by itself are quicker
_UNFOLLOWED = 1e-7  # the share of the mass that the peaks beyond those may hold
_HASTY_NOISE = 1e-4  # nats, in a density whose differential equations are solved roughly
# A first climb is worth three seconds or so, or a thirtieth of the batches that chains would need.
_CLIMB_WORK, _CLIMB_BATCHES, _CHAINS = 8e9, 100, 64
_USUAL_STEPS = 20  # of Newton's method from a scattered start
_GRADIENT = 3  # densities that cost as much as one gradient
_ROOM = 5  # times that, for the whole search
NECK = -8  # the log of a scale that has as good as vanished
_COARSER = 1e3  # times the least rounding among the peaks; one with more is made of it
_HIGHER = 1e-3  # nats; a search that stalls less far above a smooth peak is on that peak
_WILD_WORK, _WILD = 3e7, (100, 20_000)  # for a last look for a possible point; how many are tried
_WILD_LOGS, _WILD_POWERS = (-3, 7), (0.5, 1, 3)  # of their sizes, which so reach from 1e-4 to 1e9


class _Exhausted(Exception):
    """The search has spent what it may."""


class _TooMany(Exception):
    """There are more peaks than a fit can follow."""


def find_modes(
    target: Target, precision: float = 1e-3, least_starts: int = 4, budget: Budget | None = None
) -> list[Mode]:
    """The peaks that hold mass, largest first. The search is the same on every run.

    A caller that gives a budget has chains to fall back on, and gets no peaks where those do
    better alone. But once the density is known to be rugged, a search that fails is a refusal.
    """

    def leaves_angles() -> bool:
        return bool(budget) and has_only_angles(target.joint)

    hasty, own = target.hasty(), budget or Budget()
    noise = 0 if hasty is target else _HASTY_NOISE
    search = _Search(hasty, max(precision, noise), own, is_bounded=bool(budget), noise=noise)
    try:
        modes = search.everywhere(least_starts)
        if len(modes) > _FEW_ANGLES and leaves_angles():
            return []
        if modes and hasty is not target:
            modes = (
                _Search(target, precision, own).joined([], np.array([m.point for m in modes]).T)
                or modes
            )
        return modes
    except _Exhausted:
        cause = "too many peaks to search"
        hint = f"To go further, write use auto(effort = {math.ceil(2 * own.effort)})."
    except _TooMany:
        if leaves_angles():
            return []
        cause = f"more than {_MAX_MODES:,} peaks"
        hint = (
            "Declare labels that can be swapped `in ordered`, narrow the prior of a frequency or a "
            "position, or widen a very narrow component."
        )
    raise Problem("unreliable", f"The posterior of {target.joint.names} has {cause}.", hint)


@dataclass
class _Search:
    target: Target
    precision: float
    budget: Budget
    is_bounded: bool = False
    noise: float = 0.0
    spent: float = 0.0

    @property
    def _worth(self) -> float:
        """Of a first climb. That of a concave density is the whole search, and always pays."""
        if not self.is_bounded or self.target.is_concave:
            return math.inf
        return self.budget.effort * max(_CLIMB_WORK, _CLIMB_BATCHES * self.target.work(_CHAINS))

    def everywhere(self, least_starts: int) -> list[Mode]:
        target, size, is_periodic = self.target, self.target.size, phases_in(self.target.node)
        batch = len(STRIDES) + (_GRADIENT * size if target.prefers_gradients else size * (size + 1))
        wanted = int(np.clip(_SEARCH_WORK / (target.cost * batch), least_starts, _STARTS))
        if _USUAL_STEPS * target.work(wanted * batch) > self._worth and not is_periodic:
            return []
        try:
            optima = self._climbed(_starts(target, wanted), may_leap=True)
        except _Exhausted:
            if is_periodic:
                raise
            return []
        if wanted < _STARTS and sum(mode.is_regular for mode in optima) > 1:  # more may lie unmet
            optima = self._climbed(_starts(target, wanted := _STARTS), may_leap=True)
        modes = _weighty(optima)
        for _ in range(0 if target.is_concave else _ROUNDS):
            logp = modes[0].logp
            starts, gaps = _further_starts(target, modes[0], optima)
            modes = self.joined(modes, starts[:, :wanted])
            if modes[0].logp < logp + 1:  # otherwise, look again from the better peak
                if np.exp(-gaps[_MAX_MODES:]).sum() > _UNFOLLOWED:
                    raise _TooMany
                return self.joined(modes, starts[:, wanted:_MAX_MODES])
        return modes

    def joined(self, modes: list[Mode], starts: Array) -> list[Mode]:
        both = np.column_stack([*[mode.point for mode in modes], starts])
        optima = self._climbed(both, may_leap=False) if starts.size else []
        return _weighty(optima) if optima else modes

    def _climbed(self, starts: Array, may_leap: bool) -> list[Mode]:
        target = self.target
        gradient = self._charged(target.gradient, _GRADIENT) if target.prefers_gradients else None
        value = self._charged(target.log_density, 1)
        optima = newton(value, starts, gradient, self.precision, may_leap, self.noise)
        return _genuine(target, optima)

    def _charged(self, function: Batched, densities: int) -> Batched:
        """With a row of Newton's own algebra for each point."""

        def charged(points: Array) -> Array:
            work = densities * (self.target.work(points.shape[1]) + points.size * len(points))
            self.spent += work
            if self.spent > _ROOM * self._worth:
                raise _Exhausted
            self.budget.spend(work)
            return function(points)

        return charged


def _further_starts(target: Target, mode: Mode, optima: list[Mode]) -> tuple[Array, Array]:
    """Further starts that matter, the highest first, and how far each lies below the top."""
    smooth = [mode for mode in optima if mode.is_regular]
    starts = np.column_stack(
        [spikes(target, mode), symmetric_images(target, mode), recombined(target, mode, smooth)]
    )
    if len(smooth) >= _RUGGED or phases_in(target.node):
        starts = np.column_stack([starts, line_scans(target, mode, smooth or [mode])])
    logps = target.log_density(starts) if starts.size else np.zeros(0)
    gaps = np.fmax.reduce(logps, initial=mode.logp) - logps
    order = np.argsort(gaps)[: np.count_nonzero(gaps < NEGLIGIBLE)]
    return starts[:, order], gaps[order]


def _starts(target: Target, wanted: int) -> Array:
    """Of a pool of scattered points, the highest and as many others."""
    rng = np.random.default_rng(1)
    pool = int(np.clip(_SEARCH_WORK / target.cost, 4 * wanted, POOL))
    if target.is_concave:
        wanted, pool = 1, 2
    candidates = np.column_stack(
        [np.zeros(target.size), target.scatter(rng, pool, may_ignore_vague=True)]
    )
    logps = target.log_density(candidates)
    if not np.isfinite(logps).any():
        candidates = _anywhere(target, rng)
        logps = target.log_density(candidates)
    usable = np.flatnonzero(np.isfinite(logps))
    if not len(usable):
        raise not_found(target, np.isnan(logps).all())
    best, others = np.split(usable[np.argsort(-logps[usable])], [-(-wanted // 2)])
    return candidates[:, np.append(best, np.sort(others)[: wanted // 2])]


def _genuine(target: Target, optima: list[Mode]) -> list[Mode]:
    """Without those that a search found far out, where rounding makes up the height."""
    if all(mode.is_regular for mode in optima):
        return optima
    rounding = target.rounding(np.column_stack([mode.point for mode in optima]))
    is_sound = rounding <= max(1, _COARSER * rounding.min())
    return [mode for mode, sound in zip(optima, is_sound, strict=True) if sound]


def _weighty(modes: list[Mode]) -> list[Mode]:
    """A search that ended on no smooth peak counts only if it got higher than all those."""
    smooth = [mode for mode in modes if mode.is_regular]
    top = max([mode.logp + _HIGHER for mode in smooth], default=-np.inf)
    least_height = max(top, modes[0].logp - NEGLIGIBLE)
    least_volume = max([mode.log_mass for mode in smooth], default=0) - NEGLIGIBLE
    return [
        mode
        for mode in modes
        if (mode.log_mass >= least_volume if mode.is_regular else mode.logp >= least_height)
    ]


def is_neck(target: Target, mode: Mode, but: Collection[Variable] = ()) -> bool:
    """Whether the search ran down a funnel, where the density grows as a scale shrinks to zero."""
    rows = np.setdiff1d(np.flatnonzero(target.is_scale), target.rows_of(but))
    return not mode.is_regular and bool((mode.point[rows] < NECK).any())


def _anywhere(target: Target, rng: np.random.Generator) -> Array:
    """Points at every scale, for a density that is zero wherever the priors point."""
    count = int(np.clip(_WILD_WORK / target.cost, *_WILD))
    sizes = np.exp(rng.uniform(*_WILD_LOGS, (target.size, count)) * rng.choice(_WILD_POWERS, count))
    wild = sizes * rng.choice([-1, 1], sizes.shape)
    return np.column_stack([wild, target.scatter(rng, count)])


def not_found(target: Target, is_undefined: bool = False) -> Problem:
    """No point tried was possible. Only in few dimensions does that prove much."""
    names = target.joint.names
    if is_undefined:
        return Problem(
            "unreliable",
            f"The density of {names} could not be computed at any point tried.",
            "Look for an expression that is undefined, such as the log of a negative number.",
        )
    if target.size <= 2:
        return nowhere_possible(names)
    return Problem(
        "unreliable",
        f"No values of {names} were found under which the observations are possible.",
        "Check that the data lie where the model allows them. Write a rounded value as a range, "
        "lo < y < hi, which is integrated exactly.",
    )


def nowhere_possible(names: str) -> Problem:
    return Problem(
        "impossible",
        "The observations have probability zero"
        + (f" for every value of {names}." if names else "."),
        "Check that the data lie where the model allows them.",
    )
