"""Summing an endless count, among continuous parameters, as far as it has mass."""

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.distributions.support import finite
from bayeslang.errors import Impossible
from bayeslang.inference.fit import ROUGH, Fit, Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.attempts import Solution
from bayeslang.inference.points import average
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.rewrites.summation import sum_out
from bayeslang.inference.target import Target

_WINDOWS = (64, 180, 512, 1450, 4096, 32768)  # how many of its values are summed
_RUNGS = np.geomspace(1, 1e6, 280)  # where mass is looked for beyond a window, in its widths
_EDGE, _BEYOND = 1e-8, 1e-12  # the most that a window's last quarter, and the rest, may hold
_TRIALS = 60  # values of the other variables at which the rest is weighed


def summed_in_window(joint: Joint, v: g.Variable, solve: Callable[[Joint], Solution]) -> Fit:
    """Over ever more values, until the rest have no mass."""
    support = joint.supports[v]
    for width in _WINDOWS:
        window = support.with_limits(support.low, g.constant(v.bounds[0] + width))
        step = _summed_over(joint, v, window)
        if step is None:
            break
        try:
            plan, fit, *_ = solve(step.rest)
        except Impossible:
            continue  # the data may need a larger value
        if plan.steps:
            break
        points = next(fit.point_sets(ROUGH))
        edge = points.evaluate(g.total(step.conditional.sf(window.high - width / 4)))
        if average(edge, points.weights) < _EDGE and _holds_all(joint, v, width, fit):
            fit.steps = (step,)
            return fit
    raise Handover(f"{v.name} has mass over too many values to be summed")


def _summed_over(joint: Joint, v: g.Variable, values: Support) -> Step | None:
    return sum_out(joint._replace(supports=joint.supports | {v: values}), v)


def _holds_all(joint: Joint, v: g.Variable, width: int, fit: Fit) -> bool:
    """Whether a window leaves out no mass, nor anything that a variance would feel.

    The other variables are tried where the fit puts them, and where their priors do.
    """
    offsets = np.append(np.arange(width), g.distinct(np.round(width * _RUNGS)))
    step = _summed_over(joint, v, finite(v.bounds[0] + offsets))
    if step is None:
        return False
    rng = np.random.default_rng(0)
    tried = fit.draw(rng, _TRIALS)
    if tried:
        target = Target(step.rest)
        scattered = target.values(target.scatter(rng, _TRIALS))
        tried = {w: np.concatenate([x, scattered[w]], -1) for w, x in tried.items()}
    # One power is for the gaps between rungs, and two are for the variance.
    importance = np.where(offsets < width, 0, (offsets / width) ** 3)
    beyond = g.total(step.conditional.args[0] * importance)
    log, share = g.evaluate([step.rest.log_density, beyond], tried)
    return not (log + np.log(share) > np.fmax.reduce(log) + math.log(_BEYOND)).any()
