"""Improper priors that models have in common, whose arbitrary constants cancel between them."""

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Variable
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.resolving.pieces import Piece
from bayeslang.provenance import LOOSE_TIE

_PROBES, _SPREAD = 16, 6  # values, over this many powers of e, at which the shapes are compared


def shared_priors(posteriors: Sequence[Posterior]) -> list[list[tuple[Piece, float]]]:
    """For each model, those of its improper priors that all have, each with its log scale."""
    first, *others = each = [
        {_kind(piece): piece for piece in posterior.improper_priors() if _stands_alone(piece)}
        for posterior in posteriors
    ]
    found: list[list[tuple[Piece, float]]] = [[] for _ in each]
    for kind in [kind for kind in first if others and all(kind in own for own in others)]:
        holders = [Variable(v.name, v.shape, v.bounds, v.discrete) for v in _named(first[kind])]
        logs = np.array([_heights(own[kind], holders) for own in each])
        inside = np.isfinite(logs[0])
        gaps = logs[:, inside] - logs[0, inside]
        if (
            (np.isfinite(logs) == inside).all()
            and inside.any()
            and np.ptp(gaps, 1).max() < LOOSE_TIE
        ):
            for own, shared, gap in zip(each, found, gaps[:, 0], strict=True):
                shared.append((own[kind], float(gap)))
    return found


def _named(piece: Piece) -> list[Variable]:
    return sorted(piece.supports, key=lambda v: v.name)


def _stands_alone(piece: Piece) -> bool:
    return bool(piece.supports) and piece.free == piece.supports.keys()


def _kind(piece: Piece) -> tuple[object, ...]:
    """The names, sizes and domains of its parameters."""
    return tuple((v.name, v.shape, piece.supports[v]) for v in _named(piece))


def _heights(piece: Piece, holders: list[Variable]) -> Array:
    log = g.add_all([*piece.terms, g.constant(piece.constant)])
    log = g.substitute(log, dict(zip(_named(piece), holders, strict=True)))
    return np.broadcast_to(g.probes(log, _PROBES, _SPREAD), _PROBES)
