"""States in which the parameters of interest can be told apart from the others."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.numeric import terms_of
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.points import GROUPS, Points
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import QUADRATURE
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import (
    Cell,
    ancestors,
    are_independent,
    cells_read,
    observed,
    unknowns_in,
)
from bayeslang.queries.experiments import Experiment

# The states of the parameters and of the others. A vector of readings costs more in each pair.
_FOR_VECTORS, _FOR_NUMBERS, _FOR_MANY_READINGS = (300, 21), (121, 41), (41, 41)
_REACH = 6.2  # the Normal score beyond which less than 1e-9 of the mass lies
_FAINT = 1e-25  # a pair of less weight is left out


def crossed_states(posterior: Posterior, parameters: Node, plan: Experiment) -> Points | None:
    """Every value of the parameters with every value of the others that the experiment reads.

    None where that is too costly, or where slicing the draws does better.
    """
    own = cells_read(parameters)
    wanted, rest = _in_order(own), _in_order(cells_read(plan.log_likelihood) - own)
    if not rest:
        return None
    first, second = (g.stack([g.take(g.flatten(v), i) for v, i in part]) for part in (wanted, rest))
    if first.size > 1:
        counts = _FOR_VECTORS
    elif second.size == 1 and Belief(posterior, first).method.is_deterministic:
        counts = _FOR_MANY_READINGS if plan.reading.shape else _FOR_NUMBERS
    else:
        return None
    rows, columns = _axis(posterior, first, counts[0]), _axis(posterior, second, counts[1])
    row, column = np.indices((len(rows.weights), len(columns.weights))).reshape(2, -1)
    points = np.vstack([rows.evaluate(first)[:, row], columns.evaluate(second)[:, column]])
    log = _log_coupling(posterior, first, second, points, len(columns.weights))
    if log is None:
        return None
    values: dict[Variable, Array] = {
        v: np.zeros((*v.shape, len(row))) for v in unknowns_in(first, second)
    }
    for (v, i), x in zip(wanted + rest, points, strict=True):
        values[v].reshape(-1, len(row))[i] = x
    return _product(rows, columns, log, values)


def _in_order(cells: set[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (cell[0].serial, cell[1]))


def _axis(posterior: Posterior, vector: Node, count: int) -> Points:
    """About this many states: equal steps in the Normal score of one number, or else draws."""
    belief, holder = Belief(posterior, g.take(vector, 0)), Variable("state", (1,))
    law = belief.law if vector.size == 1 else None
    if law is None or not belief.method.is_deterministic or law.atoms():
        return posterior.draws([vector], max(count, GROUPS))
    if law.support.discrete:
        terms = terms_of(law)
        if len(terms.points) > 2 * count:
            return posterior.draws([vector], max(count, GROUPS))
        points, weighings = terms.points, [np.exp(terms.log)]
    else:
        z = np.linspace(-_REACH, _REACH, count)
        points, bell = g.value_of(law.quantile(g.normal_cdf(z))), np.exp(-z * z / 2)
        weighings = [bell, *[bell * (np.arange(count) % 2 == k) for k in (0, 1)]]
    weights, *others = [w / w.sum() for w in weighings]
    return Points(
        {holder: points[None]}, weights, QUADRATURE, others.copy, holders={vector: holder}
    )


def _log_coupling(
    posterior: Posterior, first: Node, second: Node, points: Array, columns: int
) -> Array | None:
    """The log density of the first given the second, up to a constant in each row of the grid."""
    if are_independent(posterior, unknowns_in(first), unknowns_in(second)):
        return np.zeros(points.shape[1]).reshape(-1, columns)
    both = g.concatenate([first, second])
    behind = ancestors(posterior, [*unknowns_in(both), *observed(posterior, [both])])
    needs_integrals = first.size == 1 and sum(v.size for v in behind) > 2
    if needs_integrals or any(v.discrete for v in posterior.resolve(both).free):
        return None
    log = joint_log_density(posterior, both)(points).reshape(-1, columns)
    log -= joint_log_density(posterior, second)(points[first.size :, :columns])
    return np.nan_to_num(log, nan=-np.inf)


def _product(rows: Points, columns: Points, log: Array, values: dict[Variable, Array]) -> Points:
    coupling = np.exp(log - log.max(1, keepdims=True))

    def joint(of_rows: Array, of_columns: Array) -> Array:
        given_row = coupling * of_columns / (coupling @ of_columns)[:, None]
        weights = np.nan_to_num(of_rows[:, None] * given_row).ravel()
        return weights / weights.sum()

    def other(axis: Points, i: int) -> Array:
        return axis.others[i % len(axis.others)] if axis.others else axis.weights

    weights = joint(rows.weights, columns.weights)
    count = max(len(rows.others), len(columns.others))
    others = [joint(other(rows, i), other(columns, i)) for i in range(count)]
    rougher = rows if rows.is_random else columns
    found = Points(values, weights, rougher.method, others.copy, rougher.is_random)
    return found.where(weights > _FAINT)
