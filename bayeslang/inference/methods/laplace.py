"""The Normal distribution at the mode, in the parameters as they were declared (Tierney and
Kadane 1986)."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.graph import Node, Variable
from bayeslang.inference.fit import Estimate, Fit, Handover
from bayeslang.inference.joint import Joint, end_to_end, shared_out
from bayeslang.inference.methods.grids import only_mode
from bayeslang.inference.mode_search.modes import find_modes
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode, local_quadratic
from bayeslang.provenance import approximation

_STEP = 1e-4  # standard deviations; the error of the Hessian is its square
_SETTLED = 0.01  # the share by which the last step may change a variance
_TOLERANCE = 1e-4  # asked of the accurate fit, which only measures the approximation's error


def _polished(target: Target, mode: Mode) -> Mode:
    """Newton steps with an accurate Hessian. At an edge of the range they never settle."""
    point, factor = mode.point, mode.factor
    for _ in range(3):
        if not (
            found := local_quadratic(target.log_density, point, factor, _STEP, target.gradient)
        ):
            raise _no_smooth_mode(target.joint)
        curvature, axes = np.linalg.eigh(-found[1])
        turn = axes / np.sqrt(curvature)
        point, factor = point + factor @ turn @ turn.T @ found[0], factor @ turn
    if np.abs(curvature - 1).max() > _SETTLED:
        raise _no_smooth_mode(target.joint)
    return Mode(point, float(target.log_density(point[:, None])[0]), factor, True)


def _no_smooth_mode(joint: Joint) -> Handover:
    return Handover(
        f"the mode of {joint.names} lies on an edge, a corner or a ridge, where no Normal fits"
    )


class Laplace(Fit):
    """Queries go to its step. Its errors are its distance from the `accurate` fit."""

    def __init__(self, joint: Joint, accurate: Fit) -> None:
        plain = Target(joint, plain=joint.supports)
        modes = find_modes(plain)
        if not modes[0].is_regular:
            raise _no_smooth_mode(joint)
        mode = _polished(plain, only_mode([mode for mode in modes if mode.is_regular], "laplace"))
        super().__init__(approximation("laplace"), joint, dimensions=plain.size)
        self.accurate, self.variables = accurate, list(joint.supports)
        self._vector = end_to_end(self.variables)
        (vector,) = plain.express([self._vector])
        rows = g.jacobian(vector, list(plain.coordinates.values()))
        centre, *gradients = plain.compile([vector, *rows])(mode.point[:, None])
        self.mode = centre[:, 0]
        self.loadings = np.hstack([x.reshape(vector.size, -1) for x in gradients]) @ mode.factor
        whole = Target(joint)
        logp = whole.log_density(mode.point[:, None])[0] + whole.constant
        self._log_evidence = mode._replace(logp=logp).log_mass + plain.size * g.LOG_ROOT_TAU
        self.steps = (self._as_step(),)

    def log_evidence(self) -> Estimate:
        value, error = self.accurate.log_evidence()
        return Estimate(self._log_evidence, np.abs(self._log_evidence - value) + error)

    def _moments(self) -> tuple[Node, Node]:
        """The mode and the covariance, as constants that carry their errors."""
        covariance = self.loadings @ self.loadings.T
        points = next(self.accurate.point_sets(_TOLERANCE))
        x = points.evaluate(self._vector)
        mean = x @ points.weights
        sd = np.sqrt((x - mean[:, None]) ** 2 @ points.weights)
        noise = sd / np.sqrt(points.ess if points.is_random else np.inf)
        wider = 1 + (np.abs(sd - np.sqrt(np.diag(covariance))) + noise) / np.diag(covariance) ** 0.5
        return (
            g.Constant(self.mode, np.abs(mean - self.mode) + noise, self.method),
            g.Constant(covariance, np.abs(covariance) * (np.outer(wider, wider) - 1), self.method),
        )

    def _as_step(self) -> Step:
        """The whole joint as one Normal variable with known arguments; nothing is left."""
        (mean, covariance), size = self._moments(), self.loadings.shape[1]
        flat = Variable(self.joint.names, (size,) if len(self.mode) > 1 else ())
        if size < len(self.mode):  # shares or a symmetric matrix: the covariance is singular
            law = MvNormal(np.zeros(size), np.eye(size))
            parts = shared_out(mean + g.matmul(self.loadings, flat), self.variables)
        elif flat.shape:
            law, parts = MvNormal(mean, covariance), shared_out(flat, self.variables)
        else:
            law = Normal(g.reshape(mean, ()), g.sqrt(g.reshape(covariance, ())))
            parts = shared_out(flat, self.variables)
        note = f"took {flat.name} to be Normal around the mode"
        return Step(Joint({}, (), self._log_evidence), flat, law, note, parts, self.method)
