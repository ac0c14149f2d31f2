"""Writing a correlated Normal vector, such as a random walk, in terms of independent innovations.

When its scale is unknown, the vector as declared lies in a funnel; the innovations do not.
"""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.real import Normal
from bayeslang.distributions.support import REAL
from bayeslang.graph import Node, Variable
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.rewrites.plan import Plan
from bayeslang.inference.rewrites.squares import Squares, as_squares, root_of

SHORT_SERIES = 120  # dimensions up to which innovations are the best coordinates for a sampler
_MAX_FIXED = 1500  # elements, when the vector is a known linear map of its innovations
_MAX_VARYING = 150  # when that map has to be inverted anew at every point


def with_innovations(plan: Plan) -> Plan:
    """With every such vector in the core replaced."""
    joint, definitions, names = plan.core, dict(plan.definitions), []
    for v in plan.core.supports:
        if has_innovations(joint, v) and (found := _replace(joint, v)):
            joint, value = found
            definitions = {w: g.substitute(x, {v: value}) for w, x in definitions.items()}
            definitions[v] = value
            names.append(v.name)
    note = f"wrote {listed(names)} in independent innovations"
    return Plan(joint, plan.steps, definitions, (*plan.notes, note)) if names else plan


def has_innovations(joint: Joint, v: Variable) -> bool:
    if v.ndim != 1 or not 2 < v.size <= _MAX_FIXED or joint.supports.get(v) != REAL:
        return False
    # Independent elements are left to the sampler, which centres each as far as its data ask.
    return not location_and_scale(joint.priors.get(v)) and _own_squares(joint, v) is not None


def _own_squares(joint: Joint, v: Variable) -> tuple[Squares, Node] | None:
    """The one sum of squares that has a row for each element and depends on other variables."""
    for term, weight in g.Sum(joint.involving([v])).terms.items():
        squares = as_squares(term, weight, frozenset([v])) if term.size == v.size else None
        if squares and g.is_affine(squares.residual, [v]) and squares.is_noise:
            slopes = g.jacobian(squares.residual, [v])[0]
            if slopes.free or squares.precision.free:
                return squares, g.weighted(weight, term)
    return None


def _replace(joint: Joint, v: Variable) -> tuple[Joint, Node] | None:
    found = _own_squares(joint, v)
    if found is None:
        return None
    (residual, weight, precision, _), own = found
    slopes = g.jacobian(residual, [v])[0]
    sizes = np.abs(g.probes(g.determinant(slopes), 3))
    if (slopes.free and v.size > _MAX_VARYING) or (not slopes.free and not (sizes > 0).all()):
        return None
    z = Variable(f"the innovations of {v.name}", v.shape)
    spread = g.broadcast(1 / (np.sqrt(weight) * root_of(precision)), v.shape)
    value = g.matmul(g.inverse(slopes), spread * z - g.at_zero(residual, [v]))
    log_volume = g.total(g.log(spread))
    if not np.allclose(sizes, 1):
        log_volume = log_volume - 0.5 * g.log_det(g.matmul(g.transpose(slopes), slopes))
    rest = g.Sum([*joint.terms, -own, log_volume])
    joint = joint._replace(terms=tuple(rest.parts()), constant=joint.constant + rest.constant)
    joint = joint.substitute({v: value}, {z: REAL})
    terms, priors = (*joint.terms, -0.5 * g.total(g.square(z))), {**joint.priors, z: Normal(0, 1)}
    return joint._replace(terms=terms, priors=priors), value
