"""Finding a density's peaks."""

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.landscape.scouting import NEGLIGIBLE, mirrors, ripples, spikes
from bayeslang.inference.landscape.target import Target
from bayeslang.numerics.optimise import Summit, climb

_SEARCH_WORK = 1.2e6  # element operations that one step of the search may cost
_RUGGED = 4  # when the starts reach this many peaks, there are likely to be more
_SCOUTINGS = 4
_MAX_PEAKS = 1000


def find_peaks(target: Target, precision: float = 1e-3, least_starts: int = 4) -> list[Summit]:
    """The peaks that hold mass, largest first. The search is the same on every run."""
    by_slope = target.prefers_slopes
    lanes = 12 + (3 * target.size if by_slope else target.size * (target.size + 1))
    wanted = int(np.clip(_SEARCH_WORK / (target.cost * lanes), least_starts, 24))

    def climbed(starts: Array, may_leap: bool) -> list[Summit]:
        slope = target.gradient if by_slope else None
        return _genuine(target, climb(target.log_density, starts, slope, precision, may_leap))

    def joined(peaks: list[Summit], starts: Array) -> list[Summit]:
        both = np.column_stack([*[peak.point for peak in peaks], starts])
        return _weighty(climbed(both, may_leap=False)) if starts.size else peaks

    summits = climbed(_starts(target, wanted), may_leap=True)
    peaks = _weighty(summits)
    for _ in range(0 if target.is_concave else _SCOUTINGS):
        height = peaks[0].height
        starts, gaps = _scouted(target, peaks[0], summits)
        peaks = joined(peaks, starts[:, :wanted])
        if peaks[0].height < height + 1:  # otherwise, look again from the better peak
            _require_few(target, gaps)
            return joined(peaks, starts[:, wanted:_MAX_PEAKS])
    return peaks


def _scouted(target: Target, peak: Summit, summits: list[Summit]) -> tuple[Array, Array]:
    """Further starts that matter, the highest first, and how far each lies below the top."""
    smooth = [summit for summit in summits if summit.is_round]
    starts = np.column_stack([spikes(target, peak), mirrors(target, peak)])
    if len(smooth) >= _RUGGED:
        starts = np.column_stack([starts, ripples(target, peak, smooth)])
    heights = target.log_density(starts) if starts.size else np.zeros(0)
    gaps = np.fmax.reduce(heights, initial=peak.height) - heights
    order = np.argsort(gaps)[: np.count_nonzero(gaps < NEGLIGIBLE)]
    return starts[:, order], gaps[order]


def _require_few(target: Target, gaps: Array) -> None:
    if np.exp(-gaps[_MAX_PEAKS:]).sum() > 1e-7:
        raise Problem(
            "unreliable",
            f"The posterior of {target.joint.names} has more than {_MAX_PEAKS:,} peaks.",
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
    heights = target.log_density(candidates)
    if not np.isfinite(heights).any():
        candidates = _anywhere(target, rng)
        heights = target.log_density(candidates)
    usable = np.flatnonzero(np.isfinite(heights))
    if not len(usable):
        raise not_found(target, np.isnan(heights).all())
    best, others = np.split(usable[np.argsort(-heights[usable])], [-(-wanted // 2)])
    return candidates[:, np.append(best, np.sort(others)[: wanted // 2])]


def _genuine(target: Target, summits: list[Summit]) -> list[Summit]:
    """Without those that a search found far out, where rounding makes up the height."""
    if all(summit.is_round for summit in summits):
        return summits
    rounding = target.rounding(np.column_stack([summit.point for summit in summits]))
    is_sound = rounding <= max(1, 1e3 * rounding.min())
    return [summit for summit, sound in zip(summits, is_sound, strict=True) if sound]


def _weighty(peaks: list[Summit]) -> list[Summit]:
    """A search that ended on no smooth peak counts only if it got higher than all those."""
    smooth = [peak for peak in peaks if peak.is_round]
    top = max([peak.height + 1e-3 for peak in smooth], default=-np.inf)
    least_height = max(top, peaks[0].height - NEGLIGIBLE)
    least_volume = max([peak.log_volume for peak in smooth], default=0) - NEGLIGIBLE
    return [
        peak
        for peak in peaks
        if (peak.log_volume >= least_volume if peak.is_round else peak.height >= least_height)
    ]


def is_neck(target: Target, peak: Summit) -> bool:
    """Whether the search ran down a funnel, where the density grows as a scale shrinks to zero."""
    scales = [v for v, s in target.joint.supports.items() if s.has_low and not s.has_high]
    return not peak.is_round and bool((peak.point[target.rows_of(scales)] < -8).any())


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
