"""Which parameters a reader looks for in a summary, and which are effects, states or labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.graph import Array, Node
from bayeslang.inference.model import Model, Unknown
from bayeslang.queries.summary import Row

_LONG = 30  # elements; more are effects whatever their prior, unless they are coefficients
_ROUNDED = 1e-6  # what rounding leaves of the sd of a constant, and of a difference of equal means


def latent_arrays(model: Model) -> set[Unknown]:
    """Those that are discrete, imputed, drawn jointly or around other unknowns, or merely long."""
    arrays = {u for u in model.unknowns if u.shape and not _structure(u)}
    if not arrays:
        return set()
    found: set[Node] = {u for u in arrays if u.size > _LONG}
    used: list[Node] = []
    for prior in model.priors:
        law = prior.source
        is_joint = isinstance(law, Distribution) and law.event_shape and not law.support.structure
        if law.free or is_joint:
            found.update(prior.cells)
            used += law.args if isinstance(law, Distribution) else ()
    for observation in model.observations:
        used += observation.dist.args if observation.dist else [observation.log_likelihood]
    steps = [node for node in g.walk(used) if not arrays.isdisjoint(node.free)]
    found |= _scaled(steps)
    found -= _coefficients(steps, used)
    found.update(dict(model.seen), [u for u in arrays if _is_discrete(u)])
    return arrays & found


def _operand(node: Node) -> Node:
    while node.op in ("reshape", "transpose", "broadcast"):
        node = node.args[0]
    return node


def _scaled(steps: list[Node]) -> set[Node]:
    """Standard effects that an unknown multiplies, as in a non-centred model."""
    found = set()
    for node in steps:
        if node.op in ("multiply", "matmul") and all(arg.free for arg in node.args):
            for arg in map(_operand, node.args):
                found.add(arg.args[0] if arg.op == "take" and arg.shape else arg)
    return found


def _coefficients(steps: list[Node], roots: list[Node]) -> set[Node]:
    """Arrays that only a known matrix multiplies, or whose elements are each named alone."""
    plain, other = set[Node](), set(map(_operand, roots))
    for node in steps:
        if _operand(node) is node:
            is_product = node.op == "matmul" and not all(arg.free for arg in node.args)
            is_plain = is_product or (node.op == "take" and node.size == 1)
            (plain if is_plain else other).update(map(_operand, node.args))
    return plain - other


def _is_discrete(unknown: Unknown) -> bool:
    supports = [unknown.domain, unknown.first_prior and unknown.first_prior.support]
    return any(support.discrete for support in supports if support)


def _structure(unknown: Unknown) -> str:
    """That of a symmetric matrix."""
    support = unknown.first_prior.support if unknown.first_prior else unknown.domain
    return (
        support.structure if support and support.structure in ("correlation", "covariance") else ""
    )


def repeated_cells(node: Node, rows: Sequence[Row]) -> Array:
    """The cells below the diagonal of a symmetric matrix, and on it too if it is a correlation.

    A correlation is told by its rows, since it may be derived from other parameters.
    """
    if node.ndim < 2 or node.shape[-1] != node.shape[-2] or node.shape[-1] < 2:
        return np.zeros(0, int)
    mean, sd = np.array([row[:2] for row in rows], float).T.reshape(2, *node.shape)
    diagonal = np.eye(node.shape[-1], dtype=bool)
    is_unit = np.allclose(mean[..., diagonal], 1) and np.allclose(
        sd[..., diagonal], 0, atol=_ROUNDED
    )
    is_correlation = is_unit and np.allclose(mean, mean.swapaxes(-1, -2), atol=_ROUNDED)
    if not (is_correlation or (isinstance(node, Unknown) and _structure(node))):
        return np.zeros(0, int)
    lower = np.tri(node.shape[-1], k=0 if is_correlation else -1, dtype=bool)
    return np.flatnonzero(np.broadcast_to(lower, node.shape))
