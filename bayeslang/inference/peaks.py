"""Finding a density's peaks, and checking that it can be normalised."""

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.joint import listed
from bayeslang.inference.scouting import ripples, spikes
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Summit, climb

_SEARCH_WORK = 1.2e6  # element operations that one step of the search may cost
_NEGLIGIBLE = 25  # nats of mass below the best peak
_RUGGED = 4  # when the starts reach this many peaks, there are likely to be more
_SCOUTINGS = 4
_MAX_PEAKS = 1000


def find_peaks(target: Target, precision: float = 1e-3, least_starts: int = 4) -> list[Summit]:
    """The peaks that hold mass, largest first. The search is the same on every run."""
    by_slope = target.prefers_slopes
    lanes = 12 + (3 * target.size if by_slope else target.size * (target.size + 1))
    wanted = int(np.clip(_SEARCH_WORK / (target.cost * lanes), least_starts, 24))

    def climbed(starts: Array) -> list[Summit]:
        return climb(target.log_density, starts, target.gradient if by_slope else None, precision)

    summits = climbed(_starts(target, wanted))
    peaks = _weighty(summits)
    for _ in range(0 if target.is_concave else _SCOUTINGS):
        best, starts = peaks[0], _scouted(target, peaks[0], summits)
        for batch in np.split(starts, [wanted], axis=1):
            if batch.size and peaks[0].height < best.height + 1:
                _require_few(target, batch.shape[1])
                peaks = _weighty(climbed(np.column_stack([*[p.point for p in peaks], batch])))
        if peaks[0].height < best.height + 1:  # otherwise, look again from the better peak
            break
    return peaks


def _scouted(target: Target, peak: Summit, summits: list[Summit]) -> Array:
    """Further starts that are high enough to matter, the highest first."""
    smooth = [summit for summit in summits if summit.is_round]
    starts = spikes(target, peak)
    if len(smooth) >= _RUGGED:
        starts = np.column_stack([starts, ripples(target, peak, smooth)])
    if not starts.size:
        return starts
    heights = target.log_density(starts)
    high = heights > max(heights.max(), peak.height) - _NEGLIGIBLE
    return starts[:, high][:, np.argsort(-heights[high])]


def _require_few(target: Target, count: int) -> None:
    if count > _MAX_PEAKS:
        raise Problem(
            "unreliable",
            f"The posterior of {target.joint.names} has more than {_MAX_PEAKS:,} peaks.",
            "Narrow the prior of a frequency or a position, or widen a very narrow component.",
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
    best = usable[np.argsort(-heights[usable])][: -(-wanted // 2)]
    return candidates[:, np.append(best, usable[~np.isin(usable, best)][: wanted // 2])]


def _weighty(peaks: list[Summit]) -> list[Summit]:
    """A search that ended on no smooth peak counts only if it got higher than all those."""
    smooth = [peak for peak in peaks if peak.is_round]
    top = max([peak.height + 1e-3 for peak in smooth], default=-np.inf)
    least_height = max(top, peaks[0].height - _NEGLIGIBLE)
    least_volume = max([peak.log_volume for peak in smooth], default=0) - _NEGLIGIBLE
    return [
        peak
        for peak in peaks
        if (peak.log_volume >= least_volume if peak.is_round else peak.height >= least_height)
    ]


def is_neck(target: Target, peak: Summit) -> bool:
    """Whether the search ran down a funnel, where the density grows as a scale shrinks to zero."""
    scales = [
        v
        for v, support in target.joint.supports.items()
        if support.has_low and not support.has_high
    ]
    return not peak.is_round and any(peak.point[target.slices[v]].min() < -8 for v in scales)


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
    doubtful = [i for v in target.joint.doubtful for i in range(target.size)[target.slices[v]]]
    if not doubtful:
        return
    doubtful = sorted(doubtful)[:: -(-len(doubtful) // 40)]
    logarithmic = np.zeros((target.size, 1), bool)
    for v, at in target.slices.items():
        logarithmic[at] = target.joint.supports[v].axis.logarithmic
    # Directions are split by kind of axis: a mixed ray can still be climbing where it is probed.
    parts = [directions * logarithmic, directions * ~logarithmic]
    rays = np.column_stack([np.eye(target.size)[:, doubtful], *parts])
    rays = rays[:, np.isfinite(rays).all(0) & rays.any(0)]
    rays = np.column_stack([rays, -rays])
    rays /= np.abs(rays).max(0)
    is_log = (rays * logarithmic).any(0)
    for start in points.T:
        reach = np.where(is_log, 1, 1e3 * (np.abs(start).max() + 1))
        steps = np.where(is_log, np.array([[25.0], [35], [50]]), np.array([[1.0], [30], [1e3]]))
        far = start[:, None, None] + rays[:, None, :] * steps * reach
        log = target.log_density(far.reshape(target.size, -1)).reshape(3, -1)
        power = np.where(is_log, 0, np.log(steps))  # a power tail must fall faster than 1 / x
        level = (np.diff(log + 0.999 * power, axis=0) > -1e-4).all(0) & np.isfinite(log).all(0)
        if level.any():
            moved = np.abs(rays[:, np.argmax(level)]) > 0.05
            raise improper(listed(target.name_of(int(i)) for i in np.flatnonzero(moved)))


def require_proper_around(target: Target, peaks: list[Summit]) -> None:
    if target.joint.doubtful and not (
        target.is_concave and peaks[0].is_round and _is_firm(target, peaks[0])
    ):
        peak = peaks[0]
        widest = np.linalg.svd(peak.frame)[0][:, :2]
        require_proper(target, peak.point[:, None], np.column_stack([widest, peak.point]))


def _is_firm(target: Target, peak: Summit) -> bool:
    """Whether the density drops within some standard deviations; a concave one then goes on."""
    steps = 6 * np.column_stack([peak.frame, -peak.frame])
    return bool((target.log_density(peak.point[:, None] + steps) < peak.height - 1).all())
