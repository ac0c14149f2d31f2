"""Taking the funnels out of a hierarchy, by learning what the data say about each element."""

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Variable
from bayeslang.inference.target import Target

_NUDGE = 0.05  # of an element's spread given all the others
_MARGINAL = 1 / 3  # of the information with the other variables fixed, what counts when they move
_MAX_PULL = 4.0  # standard errors between an element and the value that its data suggest


def recentred(target: Target, points: Array, gradients: Array, rng: np.random.Generator) -> Target:
    """From typical points of a target that has a centring already, and its gradients there."""
    found = {v: _likelihood(target, v, points, gradients, rng) for v in target.funnels}
    information, guesses = ({v: pair[k] for v, pair in found.items()} for k in (0, 1))
    return Target(target.joint, information, guesses=guesses)


def _likelihood(
    target: Target, v: Variable, points: Array, gradients: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The precision and the mean of a Normal that stands for all but the variable's own prior."""
    support, at = target.joint.supports[v], target.slices[v]
    free, gradient = Variable(v.name, v.shape), Variable("slope", v.shape)
    value, log_jacobian = support.constrain(free)
    (whole,) = g.gradient(g.substitute(target.inverses[v], {v: value}), [free], gradient)
    own = g.total(target.joint.priors[v].log_density(value)) + g.total(log_jacobian)
    (prior,) = g.gradient(own, [free])
    place = support.unconstrain(v)
    outputs = [place, g.substitute(whole - prior, {free: place})]

    def read(where: Array, found: Array) -> list[Array]:
        return g.evaluate(
            outputs, target.values(where) | {gradient: found[at].reshape(*v.shape, -1)}
        )

    moved = points.copy()
    moved[at] += _NUDGE * rng.choice([-1.0, 1.0], points[at].shape)
    (here, pull), (there, moved_pull) = read(points, gradients), read(moved, target.gradient(moved))
    step = there - here
    sound = np.isfinite(pull + moved_pull + 1 / step)
    typical = np.median(np.nan_to_num(step**2), axis=-1, keepdims=True)
    weights = np.where(sound, np.minimum(step**2, typical), 0)  # a small step is mostly rounding

    def average(x: Array) -> Array:
        return np.where(sound, weights * x, 0).sum(-1) / weights.sum(-1)

    information = np.nan_to_num(average((pull - moved_pull) / step)).clip(0)
    limit = _MAX_PULL / np.sqrt(information)
    guess = average(here) + np.clip(average(pull) / information, -limit, limit)
    return _MARGINAL * information, np.where(np.isfinite(guess), guess, 0)
