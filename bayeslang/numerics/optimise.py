"""Newton's method from many starting points in lockstep.

Each point carries a *frame*: a matrix whose columns are one standard deviation long. Differences
are taken in that frame, so the search works at any scale and under any correlation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.roots import EPSILON
from bayeslang.numerics.rules import triangle

Batched = Callable[[Array], Array]  # of points, one a column
_STRIDES = np.array([1, 2, 6, 30, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
_LEAST_CURVATURE = 1e-3  # in its own frame; so a frame grows about thirtyfold a step at most
_MAX_STEPS = 150


class Summit(NamedTuple):
    point: Array
    height: float
    frame: Array  # frame @ frame.T is the inverse of minus the Hessian
    is_round: bool  # a smooth maximum, rather than a ridge, a corner or a slope without end

    def lower(self, order: Array) -> Array:
        """The frame as a lower triangle, with the coordinates in this order."""
        lower = triangle(self.frame[order].T).T
        return lower * np.sign(np.diag(lower))

    @property
    def log_volume(self) -> float:
        return self.height + float(np.linalg.slogdet(self.frame)[1])


def climb(
    value: Batched,
    starts: Array,
    slope: Batched | None = None,
    precision: float = 1e-4,
    may_leap: bool = True,
) -> list[Summit]:
    """The distinct maxima reached, highest first; `precision` is in standard deviations.

    A leap gets up a long slope quickly, but may pass over the nearest maximum.
    """
    strides = _STRIDES if may_leap else _STRIDES[_STRIDES <= 1]
    x = starts.T.copy()
    count, size = x.shape
    height = _finite(value(starts))
    frames = np.eye(size) * np.maximum(1e-3 * np.abs(x), 1)[:, None, :]
    is_round, idle = np.zeros(count, bool), np.zeros(count, int)
    alive = height > -np.inf
    moving = alive.copy()
    deadline = _MAX_STEPS
    for step in range(_MAX_STEPS):
        at = np.flatnonzero(moving)
        if not len(at):
            break
        gradient, hessian = _derivatives(value, slope, x[at], height[at], frames[at])
        usable = np.isfinite(hessian).all((1, 2)) & np.isfinite(gradient).all(1)
        gradient[~usable], hessian[~usable] = 0, -100 * np.eye(size)
        curvature, axes = np.linalg.eigh(-hessian)
        floor = np.maximum(_LEAST_CURVATURE, 1e-12 * np.abs(curvature).max(1, keepdims=True))
        turn = axes / np.sqrt(np.maximum(np.abs(curvature), floor))[:, None, :]
        frames[at] = np.clip(frames[at] @ turn, -1e150, 1e150)
        pull = np.einsum("sij,si->sj", turn, gradient)
        pull = np.where(curvature < -floor, pull + np.copysign(0.3, pull), pull)  # off a saddle
        trials = x[at] + strides[:, None, None] * np.einsum("sij,sj->si", frames[at], pull)
        heights = _finite(value(trials.reshape(-1, size).T)).reshape(len(strides), -1)
        noise = 16 * EPSILON * (np.abs(height[at]) + 1)
        trusted = heights + noise * (strides == 1)[:, None]  # where heights cannot tell: Newton
        best = trusted.argmax(0), np.arange(len(at))
        gain = trusted[best] - height[at]
        better = gain > 0
        x[at[better]], height[at[better]] = trials[best][better], heights[best][better]
        idle[at] = np.where(gain > 2 * noise + precision**2, 0, idle[at] + 1)
        settled = usable & ((curvature > 0.5) & (curvature < 2)).all(1)
        is_round[at] = settled & ((pull**2).sum(1) < np.maximum(precision, 100 * noise))
        moving[at] = ~is_round[at] & (idle[at] < 8)
        _drop_followers(x, height, frames, alive, np.flatnonzero(is_round), at[settled])
        if is_round.any():
            deadline = min(deadline, 2 * step + 12)
        if step >= deadline:  # stragglers below a summit already found are abandoned
            alive &= ~moving | (height > height[is_round].max())
        moving &= alive
    order = [i for i in np.argsort(-height) if alive[i]]
    return [Summit(x[i], float(height[i]), frames[i], bool(is_round[i])) for i in order]


def crawl(value: Batched, start: Summit) -> Summit:
    """Close in on a maximum at a corner or a limit, where Newton's method stalls.

    The best of each cloud of trial points shape the next cloud, as in evolution strategies.
    """
    rng, size = np.random.default_rng(0), len(start.point)
    count, best, height = 40 + 12 * size, start.point, start.height
    centre, frame = best, np.diag(0.1 * np.abs(best) + 1e-3 * np.abs(best).max() + 1e-12)
    for _ in range(150 + 60 * size):
        z = rng.standard_normal((size, count)) * rng.choice([0.3, 1.0, 1.0, 2.0], count)
        trials = centre[:, None] + frame @ z
        heights = _finite(value(trials))
        elite = np.argsort(-heights)[: min(count // 5, np.isfinite(heights).sum())]
        if len(elite) and heights[elite[0]] > height:
            best, height = trials[:, elite[0]], float(heights[elite[0]])
        spread = z[:, elite] @ z[:, elite].T / max(len(elite), 1)
        centre = trials[:, elite].mean(1) if len(elite) else best
        frame = frame @ np.linalg.cholesky(0.4 * np.eye(size) + 0.9 * spread)
        if (
            not (np.abs(frame).max(1) > 1e-11 * np.abs(centre) + 1e-300).any()
            or np.abs(centre).max() > 1e100
        ):
            break
    return start._replace(point=best, height=height)


def _finite(heights: Array) -> Array:
    return np.where(heights < np.inf, heights, -np.inf)


def _drop_followers(x: Array, height: Array, frames: Array, alive: Array, *leaders: Array) -> None:
    """Of points within a fraction of a standard deviation of each other, keep the highest."""
    for group in leaders:
        for leader in group[np.argsort(-height[group])]:
            if alive[leader]:
                gaps = np.linalg.lstsq(frames[leader], (x - x[leader]).T, rcond=1e-300)[0]
                near = ((gaps**2).sum(0) < 0.25) & (height <= height[leader] + 1e-6)
                alive[near] = False
                alive[leader] = True


def _derivatives(
    value: Batched, slope: Batched | None, x: Array, height: Array, frames: Array
) -> tuple[Array, Array]:
    """The gradient and Hessian in each point's frame."""
    count, size = x.shape
    reach = np.abs(x / np.abs(frames).max(2)).max(1)  # the points' own rounding matters too
    h = np.minimum((100 * EPSILON * (np.abs(height) + reach + 1)) ** 0.25, 0.5)[:, None]
    unit = np.eye(size)

    def around(f: Batched, offsets: Array) -> Array:
        points = x[:, :, None] + h[:, :, None] * frames @ offsets.T
        found = f(points.transpose(1, 0, 2).reshape(size, -1))
        return found.reshape(*found.shape[:-1], count, len(offsets))

    if slope:
        slopes = np.einsum("sij,isk->sjk", frames, around(slope, np.vstack([0 * unit[0], unit])))
        hessian = (slopes[..., 1:] - slopes[..., :1]) / h[:, :, None]
        return slopes[..., 0], (hessian + hessian.swapaxes(1, 2)) / 2
    i, j = np.triu_indices(size)
    offsets = np.where((i == j)[:, None], unit[i], unit[i] + unit[j])
    ahead, behind = np.split(around(value, np.vstack([offsets, -offsets])), 2, axis=1)
    bends = (ahead + behind - 2 * height[:, None]) / h**2
    straight = bends[:, i == j]
    hessian = np.empty((count, size, size))
    mixed = np.where(i == j, bends, (bends - straight[:, i] - straight[:, j]) / 2)
    hessian[:, i, j] = hessian[:, j, i] = mixed
    return (ahead - behind)[:, i == j] / (2 * h), hessian
