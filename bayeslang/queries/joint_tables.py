"""The joint probabilities of a few discrete quantities."""

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.actions import combinations
from bayeslang.queries.belief import Belief

_MOST_ELEMENTS, _MOST_SHOWN = 5, 36  # columns and rows that can be taken in at a glance


def joint_table(
    posterior: Posterior, nodes: Sequence[Node], most: int
) -> tuple[Array, Constant] | None:
    """A column for each possible combination, and its probability; None if there are too many."""
    if not all(map(posterior.is_discrete, nodes)):
        return None
    values = combinations([Belief(posterior, node).support for node in nodes], most)
    if values is None:
        return None
    matches = g.as_node(True)
    for node, row in zip(nodes, values, strict=True):
        matches = matches & g.equal(node, row)
    chances = posterior.expect(matches)
    kept = np.flatnonzero(chances.value)
    return values[:, kept], g.as_constant(g.take(chances, kept))


def table_of_elements(belief: Belief) -> tuple[Array, Constant] | None:
    """Of a short vector whose probabilities are known accurately."""
    if not (1 < belief.node.size <= _MOST_ELEMENTS and belief.fit_method.is_deterministic):
        return None
    elements = [g.take(g.flatten(belief.node), i) for i in range(belief.node.size)]
    return joint_table(belief.posterior, elements, _MOST_SHOWN)
