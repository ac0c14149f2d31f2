"""Integrating out a long MvNormal vector, such as a Gaussian process, through its covariance.

The linear-Gaussian block would invert that covariance, which is often singular but for rounding.
"""

from collections.abc import Collection

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.support import REAL
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.affine import one_element_each
from bayeslang.inference.rewrites.squares import as_squares, whitened
from bayeslang.inference.rewrites.step import Step

_LEAST_SIZE = 13  # a shorter vector does as well in the block
_MAX_RATIO = 1e9  # of a prior variance to that of the noise, whose digits are lost in their sum


def integrate_process(joint: Joint, keep: Collection[Variable] = ()) -> Step | None:
    for v, prior in joint.priors.items():
        is_long = prior.family is MvNormal and v.ndim == 1 and v.size >= _LEAST_SIZE
        is_free = joint.supports[v] == REAL and not joint.bounds_others(v)
        if is_long and is_free and v not in keep and (step := _integrate(joint, v, *prior.args)):
            return step
    return None


def _integrate(joint: Joint, v: Variable, mean: Node, covariance: Node) -> Step | None:
    found = _measurements(joint, v, covariance)
    if found is None:
        return None
    residual, noise = found
    cells = one_element_each(residual, v)
    if cells is None:
        (slopes,) = g.jacobian(residual, [v])
        shared = g.matmul(slopes, covariance)
        spread = g.matmul(shared, g.transpose(slopes))
    else:  # each row measures one element, so no product of matrices is needed
        at, slope = np.broadcast_to(cells[0], residual.shape), g.broadcast(cells[1], residual.shape)
        shared = g.take(covariance, at) * g.expand(slope)
        spread = g.take_last(shared, at) * slope
    if (g.probes(g.diagonal(spread) / noise, 4).max(0) > _MAX_RATIO).all():
        return None
    spread = spread + np.eye(residual.size) * noise
    gap = g.substitute(residual, {v: mean})
    log_integral = (
        MvNormal(np.zeros(gap.size), spread).log_density(gap)
        + g.total(0.5 * g.log(noise) + g.LOG_ROOT_TAU)
        + 0.5 * g.log_det(covariance)
        + v.size * g.LOG_ROOT_TAU
    )
    white = g.whitener(spread)
    loadings = g.matmul(g.transpose(shared), white)
    conditional = MvNormal(
        mean - g.matmul(loadings, g.matmul(gap, white)),
        covariance - g.matmul(loadings, g.transpose(loadings)),
    )
    note = f"integrated out {v.name} through its covariance"
    return Step(joint.without([v], log_integral), v, conditional, note)


def _measurements(joint: Joint, v: Variable, covariance: Node) -> tuple[Node, Node] | None:
    """The residuals that are linear in v, and their variances, if only its prior is left then."""
    residuals, variances, priors = [], [], 0
    for term, weight in g.Sum(joint.involving([v])).terms.items():
        if term.op == "square" and (pair := whitened(term.args[0])) and pair[1] is covariance:
            priors += 1 if g.equals(weight, -0.5) else 2  # a factor may repeat the prior
            continue
        squares = as_squares(term, weight, frozenset([v]))
        if not (squares and g.is_affine(squares.residual, [v]) and np.all(squares.weight > 0)):
            return None
        residuals.append(squares.residual)
        variances.append(g.broadcast(1 / (squares.weight * squares.precision), (term.size,)))
    if priors != 1 or not 0 < sum(r.size for r in residuals) <= 2 * v.size:
        return None
    return g.concatenate(residuals), g.concatenate(variances)
