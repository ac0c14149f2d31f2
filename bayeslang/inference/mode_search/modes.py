"""Finding a density's peaks."""

import math

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.budget import Budget
from bayeslang.inference.mode_search.starts import (
    NEGLIGIBLE,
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
_UNFOLLOWED = 1e-7  # the share of the mass that the peaks beyond those may hold
# A first climb may take three seconds or so, or as many evaluations as a fit by weights would.
_CLIMB_WORK, _CLIMB_EVALUATIONS = 8e9, 1e4
_USUAL_STEPS = 20  # of Newton's method from a scattered start
_GRADIENT = 3  # densities that cost as much as one gradient
_RUGGED_ROOM = 6  # first climbs that the whole search may cost; chains cannot take its place
_NECK = -8  # the log of a scale that has as good as vanished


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
    search = _Search(target, precision, least_starts, budget)
    try:
        optima = search.first_climb()
        return search.widened(optima) if optima else []
    except _Exhausted:
        effort = math.ceil(2 * budget.effort) if budget else 2
        cause, hint = (
            "too many peaks to search",
            f"To go further, write use auto(effort = {effort}).",
        )
    except _TooMany:
        if budget and has_only_angles(target.joint):  # chains turn each of them by itself
            return []
        cause = f"more than {_MAX_MODES:,} peaks"
        hint = (
            "Declare labels that can be swapped `in ordered`, narrow the prior of a frequency or a "
            "position, or widen a very narrow component."
        )
    raise Problem("unreliable", f"The posterior of {target.joint.names} has {cause}.", hint)


class _Search:
    def __init__(
        self, target: Target, precision: float, least_starts: int, budget: Budget | None
    ) -> None:
        self.target, self.precision, self.budget = target, precision, budget or Budget()
        size = target.size
        self.batch = len(STRIDES) + (
            _GRADIENT * size if target.prefers_gradients else size * (size + 1)
        )
        self.wanted = int(np.clip(_SEARCH_WORK / (target.cost * self.batch), least_starts, _STARTS))
        self.allowance = self.budget.effort * max(_CLIMB_WORK, _CLIMB_EVALUATIONS * target.cost)
        if budget is None or target.is_concave:  # one climb, which nothing else can match
            self.allowance = math.inf
        self.left = self.allowance

    def first_climb(self) -> list[Mode]:
        """From scattered starts; none if that is too dear, and no phase foretells many peaks."""
        if phases_in(self.target.node):
            self.left *= _RUGGED_ROOM
            return self._from_scattered()
        if _USUAL_STEPS * self.target.work(self.wanted * self.batch) > self.left:
            return []
        try:
            optima = self._from_scattered()
        except _Exhausted:
            return []
        self.left = _RUGGED_ROOM * self.allowance
        return optima

    def widened(self, optima: list[Mode]) -> list[Mode]:
        if self.wanted < _STARTS and sum(mode.is_regular for mode in optima) > 1:
            self.wanted = _STARTS  # more may lie unmet
            optima = self._from_scattered()
        modes = _weighty(optima)
        for _ in range(0 if self.target.is_concave else _ROUNDS):
            logp = modes[0].logp
            starts, gaps = _further_starts(self.target, modes[0], optima)
            modes = self._joined(modes, starts[:, : self.wanted])
            if modes[0].logp < logp + 1:  # otherwise, look again from the better peak
                if np.exp(-gaps[_MAX_MODES:]).sum() > _UNFOLLOWED:
                    raise _TooMany
                return self._joined(modes, starts[:, self.wanted : _MAX_MODES])
        return modes

    def _from_scattered(self) -> list[Mode]:
        return self._climbed(_starts(self.target, self.wanted), may_leap=True)

    def _joined(self, modes: list[Mode], starts: Array) -> list[Mode]:
        both = np.column_stack([*[mode.point for mode in modes], starts])
        return _weighty(self._climbed(both, may_leap=False)) if starts.size else modes

    def _climbed(self, starts: Array, may_leap: bool) -> list[Mode]:
        target = self.target
        gradient = self._charged(target.gradient, _GRADIENT) if target.prefers_gradients else None
        value = self._charged(target.log_density, 1)
        return _genuine(target, newton(value, starts, gradient, self.precision, may_leap))

    def _charged(self, function: Batched, densities: int) -> Batched:
        def charged(points: Array) -> Array:
            work = densities * self.target.work(points.shape[1])
            if work > self.left:
                raise _Exhausted
            self.left -= work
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
    pool = int(np.clip(_SEARCH_WORK / target.cost, 4 * wanted, 400))
    if target.is_concave:
        wanted, pool = 1, 2
    candidates = np.column_stack([np.zeros(target.size), target.scatter(rng, pool)])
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
    is_sound = rounding <= max(1, 1e3 * rounding.min())
    return [mode for mode, sound in zip(optima, is_sound, strict=True) if sound]


def _weighty(modes: list[Mode]) -> list[Mode]:
    """A search that ended on no smooth peak counts only if it got higher than all those."""
    smooth = [mode for mode in modes if mode.is_regular]
    top = max([mode.logp + 1e-3 for mode in smooth], default=-np.inf)
    least_height = max(top, modes[0].logp - NEGLIGIBLE)
    least_volume = max([mode.log_mass for mode in smooth], default=0) - NEGLIGIBLE
    return [
        mode
        for mode in modes
        if (mode.log_mass >= least_volume if mode.is_regular else mode.logp >= least_height)
    ]


def is_neck(target: Target, mode: Mode) -> bool:
    """Whether the search ran down a funnel, where the density grows as a scale shrinks to zero."""
    scales = [v for v, s in target.joint.supports.items() if s.has_low and not s.has_high]
    return not mode.is_regular and bool((mode.point[target.rows_of(scales)] < _NECK).any())


def _anywhere(target: Target, rng: np.random.Generator) -> Array:
    """Points at every scale, for a density that is zero wherever the priors point."""
    count = int(np.clip(3e7 / target.cost, 100, 20_000))
    sizes = np.exp(rng.uniform(-3, 7, (target.size, count)) * rng.choice([0.5, 1, 3], count))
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
