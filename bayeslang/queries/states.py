"""A posterior as weighted states of the world, for queries that weigh them again and again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of, terms_of
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.fit import FAINT
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.logs import possible
from bayeslang.numerics.panels import Function, lay_panels
from bayeslang.numerics.roots import TINY
from bayeslang.provenance import EXACT, QUADRATURE, roughest
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import bottleneck, unknowns_in

SEED_LEVELS = 1 / (1 + np.exp(-np.sinh(np.linspace(-2.5, 2.5, 25))))  # quantiles that span the bulk
_DEPTH = 75.0  # nats; a surprising outcome can raise a state from this far down
_MAX_SWITCHES = 200  # with more corners than this, none is placed
_TRACE = 1e-15  # the share of its other weights that a state keeps, so that it can be reweighted
_INSIDE = 1e-11  # relative; nearer a limit, floats run out before the free coordinate does
_FARTHEST = 1e150  # whose square is still a float


def states_of(
    posterior: Posterior, nodes: Sequence[Node], most: int = 20_000, fineness: int = 1
) -> Points:
    """States that settle the unknowns in the nodes; other variables stay free."""
    unknowns = unknowns_in(*nodes)
    if not unknowns:
        return Points({}, np.ones(1), EXACT)
    if (quantity := bottleneck(nodes)) is not None:
        belief = Belief(posterior, quantity)
        if belief.law and belief.method.is_deterministic and not belief.law.atoms():
            return _states_of_number(belief, nodes, fineness)
    for fine in (True, False):
        found = fitted_states(posterior, unknowns, fine)
        if len(found.weights) <= most or found.method.is_exact:
            return found
    return posterior.draws(unknowns, most)


def fitted_states(posterior: Posterior, nodes: Sequence[Node], fine: bool = False) -> Points:
    """The engine's own points of the nodes."""
    points = posterior.points(nodes, fine=fine)
    others = points.others
    weights = points.weights + (_TRACE * np.mean(others, axis=0) if others else 0)
    return replace(points, weights=weights, rivals=others.copy).where(weights > FAINT)


def _states_of_number(belief: Belief, nodes: Sequence[Node], fineness: int) -> Points:
    """Its values, or the nodes of a rule that breaks at the corners of the given nodes."""
    law, holder = belief.law, Variable("state")
    assert law
    holders = {belief.node: holder}
    if law.support.discrete:
        terms = terms_of(law)
        points, weights, method = terms.points, np.exp(terms.log), belief.method
        is_thinned = bool((terms.widths > 1).any())
        others = [weights * (np.arange(len(points)) % 2)] if is_thinned else []
    else:
        regime = _regime(g.substitute_all(nodes, holders), holder)
        points, (weights, *others) = _integration_rules(law, regime, fineness)
        method, is_thinned = QUADRATURE, False
    for variant in law.variants():
        change = function_of(variant.log_density)(points) - function_of(law.log_density)(points)
        others.append(weights * np.nan_to_num(np.exp(change), nan=1, posinf=1))
    found = Points({holder: points}, weights, method, others.copy, holders=holders)
    found.is_thinned, found.can_refine = is_thinned, not law.support.discrete
    return found.where(weights > 0)


def _regime(nodes: Sequence[Node], x: Variable) -> Function | None:
    """On which side of each of the nodes' corners a value of x lies."""
    marks = [g.flatten(mark) for mark in g.switches(nodes) if mark.free == {x}]
    if not 0 < sum(mark.size for mark in marks) <= _MAX_SWITCHES:
        return None
    sides = g.Program([x], [g.concatenate(marks) > 0])
    return lambda at: sides(at)[0]


def _integration_rules(
    law: Distribution, regime: Function | None, fineness: int
) -> tuple[Array, Array]:
    """Points, and their probabilities by a fine and a coarse rule; the outermost take the tails."""
    log_density = function_of(law.log_density)
    seeds = g.value_of(law.quantile(g.constant(SEED_LEVELS)))
    points, widths = rule_for(log_density, law.support.bounds, seeds, regime, fineness)
    rules = np.nan_to_num(np.exp(log_density(points)), posinf=0) * widths
    rules[:, 0] += g.value_of(law.cdf(g.constant(points[0])))
    rules[:, -1] += g.value_of(law.sf(g.constant(points[-1])))
    return points, rules


def rule_for(
    log_density: Function,
    bounds: g.Bounds,
    seeds: Array,
    regime: Function | None,
    fineness: int = 1,
    depth: float = _DEPTH,
) -> tuple[Array, Array]:
    """The nodes and widths of `lay_panels`, laid in the unconstrained coordinate."""
    if np.abs(seeds).min() >= _FARTHEST:
        message = f"This query cannot integrate over values beyond {_FARTHEST:.0e}."
        raise Problem("limit", message, "Measure the quantity in larger units.")
    support = between(*bounds)
    to_value = function_of(lambda u: support.constrain(u)[0])
    log_jacobian = function_of(lambda u: support.constrain(u)[1])
    to_free = function_of(support.unconstrain)

    def log_weight(u: Array) -> Array:
        return possible(log_density(to_value(u)) + log_jacobian(u))

    reach = [_INSIDE * abs(end) + TINY if np.isfinite(end) else 0 for end in bounds]
    ends = to_free(np.clip([bounds[0] + reach[0], bounds[1] - reach[1]], -_FARTHEST, _FARTHEST))
    labels = regime and (lambda u: regime(to_value(u)))
    u, widths = lay_panels(log_weight, to_free(seeds), ends, labels, fineness, depth)
    return to_value(u), widths * np.exp(log_jacobian(u))


def combined(whole: Node, parts: Iterable[Constant]) -> Constant:
    """A number computed from the parts, named after the roughest of their methods."""
    method = roughest(part.method for part in parts)
    return Constant(g.value_of(whole), g.error_of(whole), method)


def most_accurate(*ways: Node) -> Constant:
    """Of several ways to compute one number."""
    usable = [g.as_constant(way) for way in ways if np.isfinite(g.value_of(way))] or [
        g.as_constant(ways[0])
    ]
    return min(usable, key=lambda way: float(np.nan_to_num(g.error_of(way), nan=np.inf)))
