"""Rows that share a linear predictor are counted once, as when trials are tallied by cell."""

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Node

_MANY = 1000  # rows; with fewer, the calls cost more than the arithmetic
_KEPT = 0.7  # the share of distinct rows at which a tally pays


def without_repeats(total: g.Sum) -> list[Node]:
    """The parts of a sum, less its constant."""
    cumulants = [term for term in total.terms if term.op in ("softplus", "exp")]
    tallies = {term.args[0]: _tally(term.args[0]) for term in cumulants if term.size >= _MANY}
    parts = []
    for term, weight in total.terms.items():
        if tally := tallies.get(term.args[0] if term in cumulants else term):
            first, cell = tally
            weight = g.scatter(g.flatten(g.broadcast(weight, term.shape)), cell, len(first))
            term = g.take(g.flatten(term), first)
        parts.append(g.weighted(weight, term))
    return parts


def _tally(predictor: Node) -> tuple[g.Array, g.Array] | None:
    """The first row of each cell, and each row's cell. Linear functions that agree at random
    points, of very different sizes, are the same."""
    if not g.is_affine(predictor, predictor.free):
        return None
    rng = np.random.default_rng(0)
    points = {v: rng.lognormal(0, [1, 8], (*v.shape, 2)) for v in g.in_order(predictor.free)}
    values = g.evaluate([g.flatten(predictor)], points)[0] @ [1, 1j]
    _, first, cell = np.unique(values, return_index=True, return_inverse=True)
    return (first, cell) if len(first) < _KEPT * len(cell) and np.isfinite(values).all() else None
