"""Newton's method from many starting points in lockstep.

Each point carries a covariance factor, whose columns are one standard deviation long. Differences
are taken along those, so the search works at any scale and under any correlation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.logs import possible
from bayeslang.numerics.matrices import triangle
from bayeslang.numerics.roots import EPSILON, TINY

Batched = Callable[[Array], Array]  # of points, one a column
STRIDES = np.array([1, 2, 6, 30, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
_LEAST_CURVATURE = 1e-3  # in a factor's own units; so it grows about thirtyfold a step at most
_MAX_STEPS = 150
_MAX_IDLE = 8  # steps without a gain, after which a search has stalled at a corner or on a ridge
_OFF_SADDLE = 0.3  # standard deviations to move along an axis that curves upwards
_SAME_PEAK = 0.5  # standard deviations within which two searches have met
_MOVED = 1e-3  # relative; a place that differs by less is the same maximiser
_LEAST_DROP = 1e-7  # nats, on every side of a corner that is a maximum
_ENDLESS = 1e100  # a place or a value that a search reaches only on a slope without end
_LEVEL = 1e-5  # nats to a standard deviation; a point with less slope is the top
_SMOOTH = 0.1  # the share by which a curvature may change when the step doubles
_CONDITION = 1e-12  # of the largest curvature; a smaller one is rounding
_GRACE = 12  # steps that stragglers get, beyond twice those of the first to arrive
_CLOSED = 1e-11  # relative: a cloud of trial points so small has closed in


class Mode(NamedTuple):
    point: Array
    logp: float
    factor: Array  # factor @ factor.T is the inverse of minus the Hessian
    is_regular: bool  # a smooth maximum, rather than a ridge, a corner or a slope without end

    def lower(self, order: Array) -> Array:
        """The factor as a lower triangle, with the coordinates in this order."""
        lower = triangle(self.factor[order].T).T
        return lower * np.sign(np.diag(lower))

    @property
    def sds(self) -> Array:
        return np.linalg.norm(self.factor, axis=1)

    def place(self, z: Array, first: int = 0) -> Array:
        """Points from columns of standard coordinates, of which only the top one moves `first`."""
        order = np.roll(np.arange(len(z)), -first)
        return (self.point[order, None] + self.lower(order) @ z)[np.argsort(order)]

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.factor)[1])

    @property
    def log_mass(self) -> float:
        return self.logp + self.log_volume


def newton(
    value: Batched,
    starts: Array,
    gradient_of: Batched | None = None,
    precision: float = 1e-4,
    may_leap: bool = True,
    noise: float = 0.0,
    steps: int = _MAX_STEPS,
) -> list[Mode]:
    """The distinct maxima reached, highest first; `precision` is in standard deviations.

    A leap gets up a long slope quickly, but may pass over the nearest maximum. `noise` is
    the error of a value, where that is more than its rounding.
    """
    strides = STRIDES if may_leap else STRIDES[STRIDES <= 1]
    x = starts.T.copy()
    count, size = x.shape
    logp = possible(value(starts))
    factors = np.eye(size) * np.maximum(1e-3 * np.abs(x), 1)[:, None, :]
    is_regular, idle = np.zeros(count, bool), np.zeros(count, int)
    alive = logp > -np.inf
    moving = alive.copy()
    deadline = steps
    for step in range(steps):
        at = np.flatnonzero(moving)
        if not len(at):
            break
        h = _best_steps(x[at], logp[at], factors[at], noise)
        gradient, hessian = _derivatives(value, gradient_of, x[at], factors[at], h)
        usable = np.isfinite(hessian).all((1, 2)) & np.isfinite(gradient).all(1)
        gradient[~usable], hessian[~usable] = 0, -100 * np.eye(size)
        curvature, axes = np.linalg.eigh(-hessian)
        floor = np.maximum(_LEAST_CURVATURE, _CONDITION * np.abs(curvature).max(1, keepdims=True))
        turn = axes / np.sqrt(np.maximum(np.abs(curvature), floor))[:, None, :]
        factors[at] = np.clip(factors[at] @ turn, -1e150, 1e150)
        pull = np.einsum("sij,si->sj", turn, gradient)
        pull = np.where(curvature < -floor, pull + np.copysign(_OFF_SADDLE, pull), pull)
        trials = x[at] + strides[:, None, None] * np.einsum("sij,sj->si", factors[at], pull)
        logps = possible(value(trials.reshape(-1, size).T)).reshape(len(strides), -1)
        blur = noise + 16 * EPSILON * (np.abs(logp[at]) + 1)
        trusted = logps + blur * (strides == 1)[:, None]  # where values cannot tell: Newton
        best = trusted.argmax(0), np.arange(len(at))
        gain = trusted[best] - logp[at]
        better = gain > 0
        x[at[better]], logp[at[better]] = trials[best][better], logps[best][better]
        idle[at] = np.where(gain > 2 * blur + precision**2, 0, idle[at] + 1)
        settled = usable & ((curvature > 0.5) & (curvature < 2)).all(1)
        is_regular[at] = settled & ((pull**2).sum(1) < np.maximum(precision, 100 * blur))
        moving[at] = ~is_regular[at] & (idle[at] < _MAX_IDLE)
        _drop_followers(x, logp, factors, alive, np.flatnonzero(is_regular), at[settled])
        if is_regular.any():
            deadline = min(deadline, 2 * step + _GRACE)
        if step >= deadline:  # stragglers below a mode already found are abandoned
            alive &= ~moving | (logp > logp[is_regular].max())
        moving &= alive
    order = [i for i in np.argsort(-logp) if alive[i]]
    return [Mode(x[i], float(logp[i]), factors[i], bool(is_regular[i])) for i in order]


def quasi_newton(
    slope: Callable[[Array], tuple[float, Array]], start: Array, factor: Array
) -> Mode:
    """By L-BFGS, from a value and its slopes along the columns of a good covariance factor."""
    from scipy.optimize import minimize

    def negated(z: Array) -> tuple[float, Array]:
        logp, gradient = slope((start + factor @ z)[:, None])
        return -logp, -gradient

    limits = {"ftol": 0, "gtol": _LEVEL / 100, "maxfun": _MAX_STEPS}
    found = minimize(negated, 0 * start, method="L-BFGS-B", jac=True, options=limits)
    return Mode(start + factor @ found.x, -found.fun, factor, np.abs(found.jac).max() < _LEVEL)


def corner_maximum(value: Batched, start: Mode, read: Batched = np.asarray) -> tuple[Mode, bool]:
    """Finish a climb that found no smooth peak, and say whether the maximum is attained: it may
    lie on a limit or at a corner, but not on a ridge or at infinity.

    `read` gives what points stand for, if far coordinates all mean the same limit.
    """
    top = _evolution_strategy(value, start)
    point, size = top.point, np.abs(top.point).max()
    widest = np.linalg.svd(start.factor)[0][:, 0]
    steps = np.column_stack([widest, point / (size + TINY)]) * (1 + size) / 2
    points = point[:, None] + np.column_stack([0 * point, steps, -steps])
    logps, places = value(points), read(points)
    has_moved = (np.abs(places - places[:, :1]) > _MOVED * (1 + np.abs(places[:, :1]))).any(0)
    is_rivalled = (has_moved & (logps > logps[0] - _LEAST_DROP)).any()
    return top, not is_rivalled and max(np.abs(places[:, 0]).max(), top.logp) < _ENDLESS


def _evolution_strategy(value: Batched, start: Mode) -> Mode:
    """Close in on a maximum at a corner or a limit, where Newton's method stalls.

    The best of each cloud of trial points shape the next cloud, as in CMA-ES (Hansen and
    Ostermeier 2001).
    """
    rng, size = np.random.default_rng(0), len(start.point)
    count, best, logp = 40 + 12 * size, start.point, start.logp
    centre, factor = best, np.diag(0.1 * np.abs(best) + 1e-3 * np.abs(best).max() + 1e-12)
    for _ in range(150 + 60 * size):
        z = rng.standard_normal((size, count)) * rng.choice([0.3, 1.0, 1.0, 2.0], count)
        trials = centre[:, None] + factor @ z
        logps = possible(value(trials))
        elite = np.argsort(-logps)[: min(count // 5, np.isfinite(logps).sum())]
        if len(elite) and logps[elite[0]] > logp:
            best, logp = trials[:, elite[0]], float(logps[elite[0]])
        spread = z[:, elite] @ z[:, elite].T / max(len(elite), 1)
        centre = trials[:, elite].mean(1) if len(elite) else best
        factor = factor @ np.linalg.cholesky(0.4 * np.eye(size) + 0.9 * spread)
        is_open = (np.abs(factor).max(1) > _CLOSED * np.abs(centre) + TINY).any()
        if not is_open or np.abs(centre).max() > _ENDLESS:
            break
    return start._replace(point=best, logp=logp)


def _drop_followers(x: Array, logp: Array, factors: Array, alive: Array, *leaders: Array) -> None:
    """Of points within a fraction of a standard deviation of each other, keep the highest."""
    for group in leaders:
        for leader in group[np.argsort(-logp[group])]:
            if alive[leader]:
                gaps = np.linalg.lstsq(factors[leader], (x - x[leader]).T, rcond=TINY)[0]
                near = ((gaps**2).sum(0) < _SAME_PEAK**2) & (logp <= logp[leader] + 1e-6)
                alive[near] = False
                alive[leader] = True


def local_quadratic(
    value: Batched, point: Array, factor: Array, step: float, gradient_of: Batched | None = None
) -> tuple[Array, Array] | None:
    """The gradient and Hessian in the factor's coordinates, by Richardson's extrapolation from two
    steps; None unless the function is smooth and concave there."""
    x, factors = np.array([point, point]), np.array([factor, factor])
    gradients, (near, far) = _derivatives(
        value, gradient_of, x, factors, step * np.array([[1], [2]])
    )
    hessian = near + (near - far) / (1 if gradient_of else 3)  # one-sided differences, or central
    is_smooth = np.allclose(np.diag(far), np.diag(near), _SMOOTH, 0) and np.isfinite(hessian).all()
    if not is_smooth or np.linalg.eigvalsh(hessian)[-1] >= 0:
        return None
    return (4 * gradients[0] - gradients[1]) / 3, hessian


def _best_steps(x: Array, logp: Array, factors: Array, noise: float) -> Array:
    """They balance truncation against the rounding of the values, and of the points themselves."""
    reach = np.abs(x / np.abs(factors).max(2)).max(1)
    return np.minimum((100 * (noise + EPSILON * (np.abs(logp) + reach + 1))) ** 0.25, 0.5)[:, None]


def _derivatives(
    value: Batched, gradient: Batched | None, x: Array, factors: Array, h: Array
) -> tuple[Array, Array]:
    """The gradient and Hessian at each point, in its factor's coordinates, by steps of h."""
    count, size = x.shape
    unit = np.eye(size)

    def around(f: Batched, offsets: Array) -> Array:
        points = x[:, :, None] + h[:, :, None] * factors @ offsets.T
        found = f(points.transpose(1, 0, 2).reshape(size, -1))
        return found.reshape(*found.shape[:-1], count, len(offsets))

    if gradient:
        gradients = np.einsum(
            "sij,isk->sjk", factors, around(gradient, np.vstack([0 * unit[0], unit]))
        )
        hessian = (gradients[..., 1:] - gradients[..., :1]) / h[:, :, None]
        return gradients[..., 0], (hessian + hessian.swapaxes(1, 2)) / 2
    i, j = np.triu_indices(size)
    offsets = np.where((i == j)[:, None], unit[i], unit[i] + unit[j])
    found = around(value, np.vstack([0 * unit[0], offsets, -offsets]))
    ahead, behind = np.split(found[:, 1:] - found[:, :1], 2, axis=1)
    curvatures = (ahead + behind) / h**2
    straight = curvatures[:, i == j]
    hessian = np.empty((count, size, size))
    mixed = np.where(i == j, curvatures, (curvatures - straight[:, i] - straight[:, j]) / 2)
    hessian[:, i, j] = hessian[:, j, i] = mixed
    return (ahead - behind)[:, i == j] / (2 * h), hessian
