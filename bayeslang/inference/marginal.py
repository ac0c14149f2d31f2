"""The density of some variables with the others integrated out, and its maximum."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from bayeslang.distributions import Support
from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.mode_search.modes import find_modes, is_neck
from bayeslang.inference.points import Values, average
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, normalised
from bayeslang.numerics.optimise import Mode, corner_maximum, newton, quasi_newton
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted
from bayeslang.provenance import EXACT, IMPORTANCE, QUADRATURE

_INNER_DRAWS = 3000
_MOST_FOR_HESSIAN = 8  # variables; by differences, a Hessian takes their square in integrals
_DIFFERENCE = 1e-3  # standard deviations, the step for a gradient of integrals
_FAR = 1e4  # a coordinate beyond this may have slid along a ridge
_NUDGES = 32  # points around such a one, whose scatter shows the rounding there
_MODES = 4  # of the joint density, from which the marginal is integrated and climbed
_PRECISION = 1e-7  # of a maximiser, in standard deviations; and of a maximum, in nats
_MAX_DISAGREEMENT = 0.3  # nats between the quarters of the draws, past which their weights fail
_AT_LIMIT = 1e-6  # a search in unconstrained coordinates gets no nearer to a limit than this
_QUARTERS = [slice(i, None, 4) for i in range(4)]  # of those draws; their spread is the error
_METHODS = (EXACT._replace(name="exact (by optimisation)"), QUADRATURE, IMPORTANCE)  # by dimensions
_PULL = 1e-8  # towards the origin: too faint to move a maximum, yet it ends a ridge
_AS_HIGH, _ROUNDINGS = 1e-4, 10  # nats that such a pull may cost, and rounding errors beside
_INTEGRAL = 1e-11  # the tolerance of an integral whose differences give a Hessian
_JOINT_PRECISION, _STARTS = 1e-9, 12  # of the search for the joint modes, which may be the answer
_WIDEST = 1e3  # the first guess of an inner integral's scale
_NEARER = 10  # times, for a point to be another one on the ridge


class Marginal:
    """The log density of the kept variables on their own scale, in their coordinates."""

    def __init__(self, joint: Joint, keep: list[Variable]) -> None:
        own = {v: joint.supports[v] for v in keep}
        own = {v: s if s.free <= own.keys() else s.widest() for v, s in own.items()}
        core = eliminate(joint._replace(supports=joint.supports | own), keep).core
        if core.discrete:
            names = listed(v.name for v in core.discrete)
            raise Problem("unreliable", f"{names} cannot be summed out for this.")
        self.target = Target(core, plain=keep)
        self.own = Target(Joint({v: core.supports[v] for v in keep}, ()))
        self.kept = self.target.rows_of(self.own.variables)
        self.rest = np.delete(np.arange(self.target.size), self.kept)
        modes = find_modes(self.target, precision=_JOINT_PRECISION, least_starts=_STARTS)
        modes = [mode for mode in modes if np.isfinite(mode.point).all()]  # a limit is no start
        # Where effects coincide, a scale that is integrated out leaves a spike with no mass.
        self.modes = [mode for mode in modes if not is_neck(self.target, mode, but=keep)]
        if not self.modes:
            raise Problem(
                "undefined",
                f"The density of {self.own.joint.names} has no peak: it grows without limit as "
                "effects draw together and their scale shrinks.",
                "Fix the scale with given, or ask for the mean or the median.",
            )
        self.method = _METHODS[min(len(self.rest), 2)]

    def log_density(self, points: Array) -> Array:
        if not len(self.rest):
            return self._whole(points, points[:0])
        return self._integrated(points) if len(self.rest) == 1 else self._sampled(points)

    def _joined(self, kept: Array, rest: Array) -> Array:
        points = np.empty((self.target.size, kept.shape[1]))
        points[self.kept], points[self.rest] = kept, rest
        return points

    def _whole(self, kept: Array, rest: Array) -> Array:
        return self.target.log_density(self._joined(kept, rest)) + self.target.constant

    def _integrated(self, points: Array) -> Array:
        (other,), modes, each = self.rest, self.modes[:_MODES], np.ones(points.shape[1])
        centres = [mode.point[other] for mode in modes]
        scales = [min(p.sds[other], _WIDEST if p.is_regular else 1) for p in modes]
        return integrate(
            lambda u, owner: weighted(self._whole(points[:, owner], u[None])),
            np.outer(centres, each),
            np.outer(np.array(scales), each),
            self.target.axes[other],
            _INTEGRAL,
        ).integrals.log

    def _sampled(self, points: Array, part: slice = slice(None)) -> Array:
        return log_sum_exp(self._weighted_draws(points, part)[1], 1)

    def _weighted_draws(self, points: Array, part: slice) -> tuple[Array, Array]:
        """Draws of the rest for each point, and their log weights, which add up to its density.

        One fixed set of draws, moved with the kept variables, makes this smooth in them.
        """
        mode, size = self.modes[0], len(self.kept)
        proposal = Proposal(
            np.ones(1), mode.point[None, self.rest], self._lower[None, size:, size:]
        )
        draws = proposal.draw(np.random.default_rng(0), _INNER_DRAWS)[:, part]
        standard = np.linalg.solve(self._lower[:size, :size], points - mode.point[self.kept, None])
        shift = self._lower[size:, :size] @ standard
        rest = (shift[:, :, None] + draws[:, None, :]).reshape(len(draws), -1)
        log = self._whole(np.repeat(points, draws.shape[1], 1), rest).reshape(points.shape[1], -1)
        log = np.nan_to_num(log - proposal.log_density(draws), nan=-np.inf, neginf=-np.inf)
        return rest, log - np.log(draws.shape[1])

    @cached_property
    def _lower(self) -> Array:
        """The covariance factor at the joint mode, with the kept coordinates first."""
        return self.modes[0].lower(np.append(self.kept, self.rest))

    def _with_gradient(self, point: Array, part: slice) -> tuple[float, Array]:
        """The log density at a column, and its slopes along the kept columns of the factor."""
        size = len(self.kept)
        if self.method.is_deterministic:
            steps = _DIFFERENCE * self._lower[:size, :size]
            logs = self.log_density(np.hstack([point, point + steps, point - steps]))
            return logs[0], (logs[1 : size + 1] - logs[size + 1 :]) / (2 * _DIFFERENCE)
        rest, (log,) = self._weighted_draws(point, part)
        slopes = self.target.gradient(self._joined(np.repeat(point, len(log), 1), rest))
        mean = average(slopes[np.append(self.kept, self.rest)], normalised(log))
        return float(log_sum_exp(log, 0)), mean @ self._lower[:, :size]

    def _highest(self, starts: Array, part: slice = slice(None)) -> Mode:
        """Among many variables a Hessian costs too much, and the joint mode's serves for it."""
        if (
            len(self.kept) > _MOST_FOR_HESSIAN
            and self.target.has_gradient
            and self.modes[0].is_regular
        ):
            factor = self._lower[: len(self.kept), : len(self.kept)]
            slope = partial(self._with_gradient, part=part)
            return max((quasi_newton(slope, x, factor) for x in starts.T), key=lambda top: top.logp)
        value = (
            self.log_density if self.method.is_deterministic else partial(self._sampled, part=part)
        )
        return newton(value, starts, precision=_PRECISION)[0]

    def require_sound(self, point: Array) -> None:
        if not self.method.is_deterministic:
            logs = [self._sampled(point[:, None], part)[0] for part in _QUARTERS]
            if not self.modes[0].is_regular or not np.ptp(logs) < _MAX_DISAGREEMENT:
                raise Problem(
                    "unreliable",
                    "The other parameters could not be integrated out accurately for "
                    f"{self.own.joint.names}.",
                    "Ask about all the parameters jointly, or about one at a time.",
                )

    def maximum(self) -> tuple[Values, Values, float]:
        """The maximiser, its error, and the maximum."""
        top = self._polished(self.modes[0])
        spread = _PRECISION * (top.sds[self.kept] if top.is_regular else 1)
        top = Mode(
            top.point[self.kept],
            top.logp + self.target.constant,
            top.factor[self.kept],
            top.is_regular,
        )
        if len(self.rest):
            starts = np.column_stack([mode.point[self.kept] for mode in self.modes[:_MODES]])
            top = self._highest(starts)
            self.require_sound(top.point)
        if not top.is_regular:
            top, is_attained = corner_maximum(self.log_density, top, self._places)
            if not is_attained:
                raise no_maximum(self.own.joint.names)
        if np.abs(top.point).max() > _FAR:
            self._require_no_drift(top)
        point = top.point[:, None]
        if not self.method.is_deterministic:
            tops = [self._highest(point, part).point for part in _QUARTERS]
            spread = np.std(tops, axis=0, ddof=1)
        both = self.own.values(np.column_stack([top.point, top.point + spread]))
        values = {v: x[..., 0] for v, x in both.items()}
        errors = {v: np.ptp(x, axis=-1) for v, x in both.items()}
        if not top.is_regular:
            values = {v: _snapped(x, self.own.joint.supports[v]) for v, x in values.items()}
        return values, errors, float(self.log_density(point)[0])

    def _polished(self, mode: Mode) -> Mode:
        """A last Newton step by the exact gradient: differences lose digits far from the origin."""
        if len(self.rest) or not (mode.is_regular and self.target.has_gradient):
            return mode
        step = mode.factor.T @ self.target.gradient(mode.point[:, None])[:, 0]
        is_smooth = np.abs(step).max() < _DIFFERENCE  # a longer step comes from a corner
        return mode._replace(point=mode.point + mode.factor @ step) if is_smooth else mode

    def _require_no_drift(self, top: Mode) -> None:
        """A search can slide along a ridge until rounding stops it; a nearer point is as high."""
        origin = np.zeros((len(top.point), 1))
        near = newton(lambda u: self.log_density(u) - _PULL * (u**2).sum(0), origin)
        whole = self.modes[0].point.copy()
        whole[self.kept] = top.point
        doubt = _AS_HIGH + _ROUNDINGS * self.target.rounding(whole[:, None])[0]
        if not top.is_regular:  # where large coordinates cancel, the search climbs their rounding
            last_bit = np.spacing(np.abs(top.point).max())
            nudges = np.random.default_rng(0).uniform(-1, 1, (len(top.point), _NUDGES))
            doubt += np.ptp(self.log_density(top.point[:, None] + last_bit * nudges))
        is_nearer = near and np.abs(near[0].point).max() < np.abs(top.point).max() / _NEARER
        if is_nearer and near[0].logp > top.logp - doubt:
            raise no_maximum(self.own.joint.names)

    def _places(self, points: Array) -> Array:
        return np.vstack([x.reshape(-1, x.shape[-1]) for x in self.own.values(points).values()])


def no_maximum(names: str) -> Problem:
    return Problem(
        "undefined",
        f"There is no single maximum in {names}: the function stays level, or keeps rising, along "
        "some direction.",
        "Separated outcomes, or parameters that the data cannot tell apart, cause this.",
    )


def _snapped(x: Array, support: Support) -> Array:
    """To a limit that the coordinates can only approach."""
    for end in support.bounds:
        x = np.where(np.abs(x - end) < _AT_LIMIT, end, x)
    return x
