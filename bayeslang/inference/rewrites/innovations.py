"""Writing a correlated Normal vector, such as a random walk, in terms of independent innovations.

When its scale is unknown, the vector as declared lies in a funnel; the innovations do not.
"""

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.real import Normal
from bayeslang.distributions.structured.sparse_matrix import colour
from bayeslang.distributions.support import REAL
from bayeslang.graph import Node, Variable
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.rewrites.affine import affine_terms
from bayeslang.inference.rewrites.gaussian import WIDE
from bayeslang.inference.rewrites.normal_equations import Quadratic, normal_equations
from bayeslang.inference.rewrites.plan import Plan
from bayeslang.inference.rewrites.squares import Squares, as_squares, root_of
from bayeslang.numerics.sparse import Factorised

SHORT_SERIES = 120  # dimensions up to which innovations are the best coordinates for a sampler
_MAX_FIXED = 1500  # elements, when the vector is a known linear map of its innovations
_MAX_VARYING = 150  # when that map has to be inverted anew at every point


def with_innovations(plan: Plan) -> Plan:
    """With every such vector in the core replaced."""
    return _each(plan, lambda joint, v: _replace(joint, v) if has_innovations(joint, v) else None)


def with_maps_whitened(plan: Plan) -> Plan:
    """The same for the effects on a map. Their sparse coordinates suit elimination, but are far too
    correlated for a sampler."""
    return _each(plan, _whitened)


def _each(plan: Plan, replace: Callable[[Joint, Variable], tuple[Joint, Node] | None]) -> Plan:
    joint, definitions, names = plan.core, dict(plan.definitions), []
    for v in plan.core.supports:
        if found := replace(joint, v):
            joint, value = found
            definitions = {w: g.substitute(x, {v: value}) for w, x in definitions.items()}
            definitions[v] = value
            names.append(v.name)
    note = f"wrote {listed(names)} in independent innovations"
    return Plan(joint, plan.steps, definitions, (*plan.notes, note)) if names else plan


def _whitened(joint: Joint, v: Variable) -> tuple[Joint, Node] | None:
    """For a penalty on v alone that has more rows than v has elements, and one precision."""
    if v.ndim != 1 or v in joint.priors or joint.supports[v] != REAL:
        return None
    for term, weight in g.Sum(joint.involving([v])).terms.items():
        squares = as_squares(term, weight, frozenset([v])) if term.size > v.size else None
        if not squares or squares.residual.free != {v} or squares.precision.shape:
            continue
        terms = affine_terms(squares.residual, lambda _: True)
        if len(terms) > WIDE or any(t.atom is not v or t.scale.free for t in terms):
            continue
        rows = Quadratic(terms, term.size, g.constant(squares.weight))
        pattern, numbers, _ = normal_equations([rows], {v: 0}, v.size)
        if not pattern.is_practical:
            continue
        factor = Factorised(pattern, g.value_of(numbers)[: pattern.given, None])
        if np.isfinite(factor.log_det[0]):
            z, own = Variable(v.name, v.shape), g.weighted(weight, term)
            value = colour(factor, z)
            logs = [*joint.terms, -own, -0.5 * squares.precision * g.total(g.square(z))]
            rest = g.Sum([*logs, g.constant(joint.constant - factor.log_det[0] / 2)])
            priors = {**joint.priors, z: Normal(0, 1 / root_of(squares.precision))}
            joint = joint._replace(terms=tuple(rest.parts()), constant=rest.constant, priors=priors)
            return joint.substitute({v: value}, {z: REAL}), value
    return None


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
