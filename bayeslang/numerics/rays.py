"""Where on the real line a batch of integrands has its mass, and what lies in the tails.

Each integral (its *owner*) is cut into rays that run outwards from its peaks. Along a ray,
u = centre + scale * sinh(t), so that a few steps of t cover both a narrow peak and a long tail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array


class Weighted(NamedTuple):
    """exp(log) * value, for several components (rows) at many points (columns).

    Row 0 is the weight itself. `size` is the scale against which errors count; a value of ±inf
    or NaN in an integral says that it diverges.
    """

    log: Array
    value: Array
    size: Array
    error: Array


Integrand = Callable[[Array, Array], Weighted]  # of points and their owners


def weighted(log: Array, *values: Array) -> Weighted:
    """A weight and some functions to average under it. NaN in `log` means "cannot tell"."""
    value = np.concatenate([np.ones((1, len(log))), *[v.reshape(-1, len(log)) for v in values]])
    value[1:, log == -np.inf] = 0
    return Weighted(log, value, np.abs(value), np.zeros((len(value), len(log))))


class Axis(NamedTuple):
    """How far a coordinate can be followed, and whether it is the logarithm of something."""

    low: float = -1e150
    high: float = 1e150
    logarithmic: bool = False  # then tails are exponential; otherwise they are powers


class Rays(NamedTuple):
    owner: Array
    centre: Array
    scale: Array  # negative when the ray runs leftwards
    reach: Array  # the last t
    is_open: Array  # the line goes on past `reach`

    def point(self, ray: Array, t: Array) -> Array:
        return self.centre[ray] + self.scale[ray] * np.sinh(t)

    def sample(self, f: Integrand, ray: Array, t: Array) -> Weighted:
        """The integrand with respect to t; its arrays end in t's shape."""
        ray = np.broadcast_to(ray, t.shape).ravel()
        log, *rest = f(self.point(ray, t.ravel()), self.owner[ray])
        log = log + np.log(np.abs(self.scale[ray]) * np.cosh(t.ravel()))
        return Weighted(log.reshape(t.shape), *[x.reshape(len(x), *t.shape) for x in rest])


_SCAN = np.sinh(np.linspace(-3.6, 3.6, 13))
RUNGS = np.concatenate([0.4 * np.arange(19), 7.2 * 1.22 ** np.arange(1, 21)])
_NEGLIGIBLE = 31  # nats below the peak, about 3e-14
_UNDERFLOW = 760
_FARTHEST = 1e9  # on a logarithmic axis; beyond, rounding could pass for a slope
_REMOTE = 28  # in t: about 1e12 widths from the peak
_RESOLVED = 4  # nats between a peak and its neighbours in a scan, at most
_NEAR = 8  # rungs that lie within some ten widths of the peak
_LEVEL, _SLOW = 1e-5, 0.01  # rates of decay: one that is none, and one that may be dying out
_DYING = 0.9  # the ratio of two successive rates that shows it


def cast_rays(f: Integrand, centres: Array, scales: Array, axis: Axis) -> Rays:
    """Rays from the peaks near these guesses, which have shape (peaks, owners)."""
    order = np.argsort(centres, axis=0)
    centres, scales = (np.take_along_axis(x, order, 0) for x in (centres, scales))
    centres = np.clip(centres, 0.9 * axis.low, 0.9 * axis.high)
    ends = np.ones((1, centres.shape[1]))
    fences = np.concatenate([axis.low * ends, (centres[1:] + centres[:-1]) / 2, axis.high * ends])
    low, high = fences[:-1].ravel(), fences[1:].ravel()
    owner = np.tile(np.arange(centres.shape[1]), len(centres))
    centre, scale = _locate(f, owner, centres.ravel(), scales.ravel(), low, high)
    reach = np.arcsinh(np.concatenate([(centre - low) / scale, (high - centre) / scale]))
    is_open = np.concatenate([low == axis.low, high == axis.high])
    signed = np.concatenate([-scale, scale])
    return Rays(np.tile(owner, 2), np.tile(centre, 2), signed, reach.clip(0, RUNGS[-1]), is_open)


def _locate(
    f: Integrand, owner: Array, start: Array, width: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Zoom in or out until a peak is resolved. Where there is none, keep the guess."""
    centre, scale = start.copy(), width.copy()
    active = np.arange(len(centre))
    for attempt in range(30):
        if not len(active):
            break
        rows = np.arange(len(active))
        wanted = centre[active, None] + scale[active, None] * _SCAN
        points = np.clip(wanted, low[active, None], high[active, None])
        log = f(points.ravel(), np.repeat(owner[active], len(_SCAN))).log.reshape(points.shape)
        unknown = np.isnan(log) | (points != wanted)
        log = np.where(np.isnan(log), -np.inf, log)
        best = np.argmax(log - 1e-9 * np.abs(_SCAN), axis=1)
        near = (rows[:, None], np.clip(best[:, None] + [-1, 1], 0, len(_SCAN) - 1))
        empty = log[rows, best] == -np.inf
        at_end = ~empty & ((best == 0) | (best == len(_SCAN) - 1))
        drops = log[rows, best, None] - log[near]
        drop = np.where(np.isfinite(drops), drops, 0).max(1)
        drop[np.isinf(drops).all(1)] = 100
        gap = (wanted[near][:, 1] - wanted[near][:, 0]) / 2
        lost = np.where(empty, attempt > 8, unknown[near].any(1) & ((drop < _RESOLVED) | at_end))
        narrow = ~empty & ~at_end & (drop > _RESOLVED) & (gap > 1e-14 * np.abs(centre[active]))
        resolved = gap / np.sqrt(2 * np.clip(drop, 0.1, _RESOLVED))
        widened = scale[active] * 20
        centre[active] = np.where(empty, centre[active], points[rows, best])
        scale[active] = np.where(empty | at_end, widened, np.where(narrow, gap / 6, resolved))
        given_up = active[lost]
        centre[given_up], scale[given_up] = start[given_up], width[given_up]
        active = active[~lost & (empty | at_end | narrow)]
    return centre, scale


def measure_rays(f: Integrand, rays: Rays, axis: Axis, owners: int) -> tuple[Array, Weighted]:
    """How far along each ray there is mass, and the integral of whatever lies beyond that."""
    count = len(rays.owner)
    t = np.minimum(RUNGS, rays.reach[:, None])
    fresh = np.diff(t, prepend=-1, axis=1) > 0
    found = rays.sample(f, np.nonzero(fresh)[0], t[fresh])
    log = np.full(t.shape, np.nan)
    log[fresh] = found.log
    heights = np.full((len(found.size), *t.shape), np.nan)
    heights[:, fresh] = found.log + np.log(found.size)
    unknown = np.isnan(log) | (np.isnan(heights) | (heights == np.inf)).any(0)
    # A weight that has died out and rises again this far away is made of rounding errors.
    lowest = np.fmin.accumulate(log, axis=1)
    unknown |= (t > _REMOTE) & (lowest < log[:, :1] - _NEGLIGIBLE) & (log > lowest + 1)
    unknown[:, 0] = False
    heights = np.where(unknown | ~(heights < np.inf), -np.inf, heights)

    # Judge each rung by what lies nearer the peak: far out, rounding can spoil a density.
    top = np.full((owners, len(heights)), -np.inf)
    np.maximum.at(top, rays.owner, heights[..., :_NEAR].max(-1).T)
    top = np.maximum(np.maximum.accumulate(heights, axis=-1), top[rays.owner].T[..., None])
    small = heights < top - _NEGLIGIBLE
    spent = (small & (heights > -np.inf)) | (log < top[0] - _UNDERFLOW)
    climbs = log[:, :_NEAR] < np.fmax.reduce(log[:, :_NEAR], axis=1, keepdims=True)
    spent[:, :, :_NEAR] &= ~np.logical_and.accumulate(climbs, axis=1)  # a ray may start on a slope
    horizon = np.logical_or.accumulate(unknown | (spent.all(0) & np.isfinite(log)), axis=1)
    alive = ~horizon & ((~small & (heights > -np.inf)) | (top == -np.inf)).any(0)
    last = np.where(alive.any(1), len(RUNGS) - 1 - np.argmax(alive[:, ::-1], axis=1), 0)
    rows, after = np.arange(count), np.minimum(last + 1, len(RUNGS) - 1)
    end = t[rows, after]

    nothing = np.zeros((len(heights), count))
    beyond = Weighted(np.full(count, -np.inf), nothing, nothing.copy(), nothing.copy())
    has_mass = (heights[:, rows, last] > -np.inf).any(0) & alive[rows, last]
    cut = np.flatnonzero(rays.is_open & has_mass & (unknown[rows, after] | (after == last)))
    if len(cut):
        end[cut] = _last_known(f, rays, cut, t[cut, last[cut]], end[cut])
        for whole, part in zip(beyond, _tail(f, rays, cut, end[cut], axis), strict=True):
            whole[..., cut] = part
    return end, beyond


def farther(f: Integrand, rays: Rays, beyond: Weighted, axis: Axis) -> Axis:
    """A logarithmic axis, made longer on each side that leaves out mass that can be followed.

    That takes an integrand written in logarithms throughout: it is finite all the way, meets no
    cliff where a part of it overflows, and dies out.
    """
    ends = [axis.low, axis.high]
    for side, is_on_side in enumerate((rays.scale < 0, rays.scale > 0)):
        owners = rays.owner[is_on_side & (beyond.log > -np.inf)]
        if axis.logarithmic and len(owners) and abs(ends[side]) < _FARTHEST:
            u = np.geomspace(ends[side] / 2, np.sign(ends[side]) * _FARTHEST, 24)
            found = f(np.tile(u, len(owners)), np.repeat(owners, len(u)))
            log = found.log.reshape(-1, len(u))
            steps = np.maximum.accumulate(np.abs(np.diff(log)), axis=1)
            is_short_of_peak = (log[:, 2] > log[:, 1]).all()  # then nothing else can be done
            is_finite = np.isfinite(log).all() and (
                is_short_of_peak or np.isfinite(found.size).all()
            )
            is_even = (steps[:, 1:] < 16 * steps[:, :-1] + 1).all()
            if is_finite and is_even and (log[:, -1] < log.max(1) - 2 * _NEGLIGIBLE).all():
                ends[side] = u[-1]
    return Axis(ends[0], ends[1], axis.logarithmic)


def _last_known(f: Integrand, rays: Rays, ray: Array, good: Array, bad: Array) -> Array:
    if (good == bad).all():
        return good
    t = good[:, None] + (bad - good)[:, None] * np.linspace(0, 1, 13)
    found = rays.sample(f, ray[:, None], t)
    known = (found.log < np.inf) & np.isfinite(found.size).all(0)
    return t[np.arange(len(ray)), np.maximum(np.cumprod(known, axis=1).sum(1) - 1, 0)]


def _tail(f: Integrand, rays: Rays, ray: Array, end: Array, axis: Axis) -> Weighted:
    """Extrapolate the decay at the last three points that can be evaluated."""
    t = end[:, None] - np.minimum(end / 4, 0.15 if axis.logarithmic else 1.0)[:, None] * [0, 1, 2]
    found = rays.sample(f, ray[:, None], t)
    log, along = found.log, t
    if axis.logarithmic:
        stretch = np.abs(rays.scale[ray, None])
        log, along = log - np.log(stretch * np.cosh(t)), stretch * np.sinh(t)
    rates = -np.diff(log + np.log(found.size), axis=-1) / np.diff(along, axis=-1)
    rate, earlier = rates[..., 0], rates[..., 1]
    # A rate that is itself dying out belongs to a density that levels off.
    diverges = (rate < _LEVEL) | ((rate < _SLOW) & (rate < _DYING * earlier))
    if axis.logarithmic:  # a power of u may hide a decay that wins in the end
        bends = np.diff(np.log(np.abs(rays.point(ray[:, None], t)))) / np.diff(along)
        final = (rate * bends[:, 1] - earlier * bends[:, 0]) / (bends[:, 1] - bends[:, 0])
        is_hidden = diverges & (rate > earlier) & (final > 10 * _LEVEL)
        diverges, rate = diverges & ~is_hidden, np.where(is_hidden, final, rate)
    length = np.where(diverges, np.inf, np.nan_to_num(1 / rate))
    doubt = np.nan_to_num(np.abs(1 - earlier / rate) * (1 + length / (along[:, 0] - along[:, 1])))
    value, size = (np.where(x[..., 0] == 0, 0, x[..., 0] * length) for x in found[1:3])
    return Weighted(log[:, 0], value, size, size * np.minimum(doubt, 1))
