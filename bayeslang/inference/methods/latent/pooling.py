"""Where to start a nonlinear mixed model: at the fit in which all groups are alike."""

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.budget import Budget
from bayeslang.inference.fit import Handover
from bayeslang.inference.funnels import standardise
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.proposals import PEAK_PRECISION
from bayeslang.inference.mode_search.modes import DENSE, find_modes
from bayeslang.inference.target import Target

_OUTWEIGHED = 10  # nats of mass, by which a rival such as a plateau may be left out


def pooled_start(target: Target, budget: Budget) -> Array:
    """A column. Newton's method alone may stop on a plateau, as where a curve has levelled off."""
    rest, effects = _pooled(target)
    if not effects or not 0 < rest.dimension <= DENSE:
        return np.zeros((target.size, 1))
    modes = find_modes(pooled := Target(rest), PEAK_PRECISION, budget=budget)
    most = max([mode.log_mass for mode in modes], default=0)
    modes = [mode for mode in modes if mode.log_mass > most - _OUTWEIGHED]
    if len(modes) != 1 or not modes[0].is_regular:
        raise Handover("the curve that all groups share has no single peak")
    values = pooled.values(modes[0].point[:, None])
    values |= zip(effects, g.evaluate(list(effects.values()), values), strict=True)
    return target.points(values)


def _pooled(target: Target) -> tuple[Joint, dict[Variable, Node]]:
    """With each standardised effect at zero; and the effects, in terms of the other variables."""
    joint, effects, log_jacobians = target.joint, dict[Variable, Node](), []
    for v in [v for v in target.variables if v in target.funnels]:  # parents first
        zeros = g.broadcast(0.0, v.shape)
        placed = standardise(joint.priors[v], zeros, zeros, zeros, zeros)
        value, log_jacobian = joint.supports[v].constrain(g.broadcast(placed.location, v.shape))
        effects[v] = g.substitute(value, effects)
        log_jacobians += [g.total(g.broadcast(placed.log_jacobian, v.shape)), g.total(log_jacobian)]
    return joint._replace(terms=(*joint.terms, *log_jacobians)).substitute(effects, {}), effects
