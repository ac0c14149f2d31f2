"""Finding a density's peaks."""

from collections.abc import Collection
from functools import partial

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.mode_search.starts import (
    NEGLIGIBLE,
    line_scans,
    phases_in,
    recombined,
    spikes,
    symmetric_images,
)
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode, newton

DENSE = 60  # dimensions up to which dense Hessians and covariances are cheap and well estimated
_SEARCH_WORK = 1.2e6  # element operations that one step of the search may cost
_STARTS = 24  # fewer if the density is costly, unless those reach several peaks
_RUGGED = 4  # when the starts reach this many peaks, there are likely to be more
_ROUNDS = 4
_HASTY_NOISE = 1e-4  # nats, in a density whose differential equations are solved roughly
_MAX_MODES = 1000


def find_modes(target: Target, precision: float = 1e-3, least_starts: int = 4) -> list[Mode]:
    """The peaks that hold mass, largest first. The search is the same on every run."""
    if (hasty := target.hasty()) is target:
        return _search(target, precision, least_starts)
    rough = _search(hasty, max(precision, _HASTY_NOISE), least_starts, _HASTY_NOISE)
    modes = _climbed(target, np.column_stack([mode.point for mode in rough]), precision, False)
    return _weighty(modes) if modes else _search(target, precision, least_starts)


def _climbed(
    target: Target, starts: Array, precision: float, may_leap: bool, noise: float = 0.0
) -> list[Mode]:
    gradient = target.gradient if target.prefers_gradients else None
    return _genuine(
        target, newton(target.log_density, starts, gradient, precision, may_leap, noise)
    )


def _search(target: Target, precision: float, least_starts: int, noise: float = 0.0) -> list[Mode]:
    by_slope = target.prefers_gradients
    batch = 12 + (3 * target.size if by_slope else target.size * (target.size + 1))
    wanted = int(np.clip(_SEARCH_WORK / (target.cost * batch), least_starts, _STARTS))
    climbed = partial(_climbed, target, precision=precision, noise=noise)

    def joined(modes: list[Mode], starts: Array) -> list[Mode]:
        both = np.column_stack([*[mode.point for mode in modes], starts])
        return _weighty(climbed(both, may_leap=False)) if starts.size else modes

    optima = climbed(_starts(target, wanted), may_leap=True)
    if wanted < _STARTS and sum(mode.is_regular for mode in optima) > 1:  # more may lie unmet
        optima = climbed(_starts(target, wanted := _STARTS), may_leap=True)
    modes = _weighty(optima)
    for _ in range(0 if target.is_concave else _ROUNDS):
        logp = modes[0].logp
        starts, gaps = _further_starts(target, modes[0], optima)
        modes = joined(modes, starts[:, :wanted])
        if modes[0].logp < logp + 1:  # otherwise, look again from the better peak
            _require_few(target, gaps)
            return joined(modes, starts[:, wanted:_MAX_MODES])
    return modes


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


def _require_few(target: Target, gaps: Array) -> None:
    if np.exp(-gaps[_MAX_MODES:]).sum() > 1e-7:
        raise Problem(
            "unreliable",
            f"The posterior of {target.joint.names} has more than {_MAX_MODES:,} peaks.",
            "Declare labels that can be swapped `in ordered`, narrow the prior of a frequency or a "
            "position, or widen a very narrow component.",
        )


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


def is_neck(target: Target, mode: Mode, but: Collection[Variable] = ()) -> bool:
    """Whether the search ran down a funnel, where the density grows as a scale shrinks to zero."""
    scales = [v for v, s in target.joint.supports.items() if s.has_low and not s.has_high]
    rows = target.rows_of(v for v in scales if v not in but)
    return not mode.is_regular and bool((mode.point[rows] < -8).any())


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
