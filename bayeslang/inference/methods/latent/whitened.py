"""A latent model in the coordinates of its surrogate, with a proposal for its hyperparameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import Budget
from bayeslang.inference.fit import Handover
from bayeslang.inference.methods.importance import require_little_lost
from bayeslang.inference.methods.latent.interpolation import Interpolant
from bayeslang.inference.methods.latent.surrogate import Gaussian, Surrogate
from bayeslang.inference.methods.proposals import PEAK_PRECISION, Proposal, Skewed, shoulders
from bayeslang.inference.methods.rounded import Rounded
from bayeslang.inference.mode_search.symmetries import involutions
from bayeslang.numerics.logs import possible
from bayeslang.numerics.optimise import Mode, newton

_ROUNDS = 8  # of fitting the surrogate and then moving the hyperparameters to its mode
_SETTLED = 0.5  # the length, in sds, of a move after which the surrogate is not fitted again
_LAYERS = ((0.75, 20.0, 1.0), (0.25, 3.0, 1.3))  # wide, since scales have long tails
_NOISE = 1e-6  # nats; ill-conditioned covariances leave as much in a log density
_GAIN = 0.25  # nats, two sds from the mode, for which the surrogate is worth refining
_STARTS = 3  # from the priors, beside the mode so far
_RAY = np.array([0, 1, 2, 3, 4.5, 6, 9])  # distances along a hyperparameter, most often a log
_LINES, _SHARES = 8, np.linspace(0, 1.5, 13)  # where other peaks of the latent values are sought
_VALLEY = 5  # nats by which the density rises again, on the way to another
_NEGLIGIBLE = 15  # nats of mass below the best mode
_AT_ONCE, _FEWEST = 400_000, 16  # entries of the factorisations in one batch, and its least columns
_RADII = np.array([2, 4, 7])  # sds from the mode, at which an interpolant is checked
_LOSS = 0.12  # nats that it may lose at the mode, and as much more for each nat of depth


class Whitened:
    """The posterior of the hyperparameters, and of the standard Normal behind the latent values."""

    def __init__(self, surrogate: Surrogate, rng: np.random.Generator, budget: Budget) -> None:
        self.surrogate, self.rng, self.budget = surrogate, rng, budget
        self.target, self.size = surrogate.target, len(surrogate.latent)
        self._rounded = Rounded(self.target, self.target.node)
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, 1))
        self.at: Callable[[Array], Gaussian] = surrogate.at
        self.modes = self._modes()
        rows, scales = np.arange(len(surrogate.hyper)), self.target.is_scale[surrogate.hyper]
        self.modes += shoulders(self._bound, self.modes[0], rows, rows[scales])
        self._require_one_peak()
        self._interpolate_if_faithful()

    def first_proposal(self, shared: int = 0) -> Skewed:
        """For the hyperparameters, and for so many rows of z after them."""

        def widened(mode: Mode) -> Mode:
            factor = np.eye(len(mode.point) + shared)
            factor[: len(mode.point), : len(mode.point)] = mode.factor
            return mode._replace(point=np.pad(mode.point, (0, shared)), factor=factor)

        return Skewed(Proposal.at([*map(widened, self.modes)])._replace(layers=_LAYERS))

    def at_draws(self, theta: Array) -> Gaussian:
        """One whose matrix is singular to working precision is lost."""
        gaussian = self.at(theta)
        require_little_lost(self._bound, self.modes[0], theta[:, np.isnan(gaussian.log_det)])
        return gaussian

    def place(self, gaussian: Gaussian, z: Array, may_round: bool = False) -> tuple[Array, Array]:
        """The target's points, and the log density there in these coordinates."""
        points = self.surrogate.points(gaussian.theta, gaussian.draw(z))
        log = (self._rounded if may_round else self.target.log_density)(
            points
        ) - gaussian.log_det / 2
        self.budget.spend(self.target.work(len(log)) + self.surrogate.work(len(log)))
        return points, possible(log)

    def batches(self, count: int) -> list[slice]:
        most = max(_AT_ONCE // self.surrogate.pattern.slots, _FEWEST)
        return [slice(start, min(start + most, count)) for start in range(0, count, most)]

    def _bound(self, theta: Array, at: Callable[[Array], Gaussian] | None = None) -> Array:
        """The evidence lower bound of the latent values. Unlike Laplace's formula it cannot be
        high where the surrogate is poor. The same two z serve for all, so that it is smooth."""
        bounds = np.zeros(theta.shape[1])
        for part in self.batches(len(bounds)):
            gaussian = (at or self.at)(theta[:, part])
            for z in (self._signs, -self._signs):
                bounds[part] += self.place(gaussian, z)[1] / 2
        return bounds

    def _modes(self) -> list[Mode]:
        """Of the hyperparameters. The search from the priors needs a surrogate that is fitted."""
        hyper, rng = self.surrogate.hyper, np.random.default_rng(0)
        theta, others = self.surrogate.start[hyper], self.target.scatter(rng, _STARTS)[hyper]
        starts, last = theta, 0 * theta
        for left in reversed(range(_ROUNDS)):
            self.surrogate.refit(theta)
            if not len(hyper):
                return [Mode(theta[:, 0], 0.0, np.eye(0), True)]
            modes = newton(self._bound, starts, precision=PEAK_PRECISION, noise=_NOISE)
            if not modes:
                break
            best = max([m for m in modes if m.is_regular] or modes[:1], key=lambda m: m.log_mass)
            self._refine_if_needed(best)
            distance = np.linalg.norm(np.linalg.lstsq(best.factor, best.point - theta[:, 0])[0])
            is_settled = distance < _SETTLED
            if best.is_regular and (is_settled or not left) and not others.size:
                return [
                    m for m in modes if m.is_regular and m.log_mass > best.log_mass - _NEGLIGIBLE
                ]
            move = best.point[:, None] - theta
            theta, last = theta + (move if (move * last).sum() >= 0 else move / 2), move
            starts = np.column_stack([m.point for m in modes if m.is_regular or m is best])
            if distance < 4 * _SETTLED or left == 1:
                starts, others = np.hstack([starts, others, self._further(best)]), others[:, :0]
        raise Handover("the Laplace approximation to the hyperparameters has no smooth peak")

    def _further(self, mode: Mode) -> Array:
        """Starts where the bound rises again: far along each axis, or at a mirror image."""
        size = len(mode.point)
        axes = np.hstack([np.eye(size), -np.eye(size)])
        rays = mode.point[:, None, None] + axes[..., None] * _RAY
        logs = self._bound(rays.reshape(size, -1)).reshape(rays.shape[1:])
        risen = np.where(logs > np.minimum.accumulate(logs, 1) + 1, logs, -np.inf)
        crests = rays[:, np.arange(2 * size), risen.argmax(1)][:, risen.max(1) > -np.inf]
        return np.hstack([crests, self._images(mode)[self.surrogate.hyper]])

    def _images(self, mode: Mode) -> Array:
        """The target's points to which changes of sign and of labels take the centre."""
        target, centre = (
            self.target,
            self.surrogate.points(mode.point[:, None], self.surrogate.centre),
        )
        values = target.values(centre)
        flips = involutions(target.joint, values, reach=np.inf)
        return np.hstack([centre[:, :0], *[target.points(flip(values)) for flip in flips]])

    def _require_one_peak(self) -> None:
        """No valley may lie between the latent values' centre and draws of their priors, or the
        centre with one sign changed, or its images."""
        surrogate, rng = self.surrogate, np.random.default_rng(0)
        theta = self.modes[0].point[:, None]
        u, chosen = surrogate.centre, rng.permutation(self.size)[:_LINES]
        mirrored = np.where(np.arange(self.size)[:, None] == chosen, -u, u)
        others = np.hstack([self.target.scatter(rng, _LINES), self._images(self.modes[0])])
        ends = np.hstack([mirrored, others[surrogate.latent]])
        lines = (surrogate.points(theta, u + share * (ends - u)) for share in _SHARES)
        logs = np.array([self.target.log_density(points) for points in lines])
        before, after = np.fmax.accumulate(logs), np.fmax.accumulate(logs[::-1])[::-1]
        if (logs < np.minimum(before, after) - _VALLEY).any():
            raise Handover("the latent values have several peaks, which a Gaussian would hide")

    def _refine_if_needed(self, mode: Mode) -> None:
        """A curve's tangent holds only near where it touches, so that always is."""
        if mode.is_regular:
            surrogate, ends = self.surrogate, _around(mode, np.array([2]))
            gains = self._bound(ends, surrogate.refined_at) - self._bound(ends, surrogate.at)
            pays = (gains - gains[0]).max() > _GAIN
            self.at = surrogate.refined_at if pays or surrogate.is_curved else surrogate.at

    def _interpolate_if_faithful(self) -> None:
        """If that lowers the bound nowhere that has mass, with the same z."""
        mode = self.modes[0]
        if len(self.modes) == 1 and len(mode.point):
            interpolant = Interpolant(self.surrogate.refined_at, mode)
            probes = _around(mode, _RADII)
            exact, rough = self._bound(probes), self._bound(probes, interpolant)
            depth = exact.max() - exact
            if ((exact - rough < _LOSS * (1 + depth)) | (depth > _NEGLIGIBLE)).all():
                self.at = interpolant


def log_normal(z: Array) -> Array:
    return np.full(len(z), -0.5) @ np.square(z) - len(z) * g.LOG_ROOT_TAU


def _around(mode: Mode, radii: Array) -> Array:
    """The mode, and points so many sds either way along each of its axes."""
    steps = np.hstack([mode.factor, -mode.factor])
    return mode.point[:, None] + np.column_stack([0 * mode.point, *[r * steps for r in radii]])
