"""Coordinates in which the walls around a variable become plain limits.

A convex curve, say, is a vector whose second differences are positive: those become a variable.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.distributions.support import POSITIVE, REAL, between
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.affine import slopes_of
from bayeslang.inference.rewrites.inequalities import Inequality

_MAX_CELLS = 200_000  # faces by elements; the change of coordinates is a full matrix
_ROUNDING = 1e-9  # in a face's normal, which has length one
_PARALLEL = _ROUNDING**1.5  # by which the cosine of opposite faces may miss -1
_PLAIN_FACE = 1e-3  # the preference for a limit on one element, which leaves wider corners
_PROBES = 4  # values at which a slope must not vanish
_STEPS_EACH = 100  # for each face, in the search for a mix of the others


def along_faces(
    joint: Joint, v: Variable, inequalities: Sequence[Inequality]
) -> tuple[Joint, Node] | None:
    """For linear inequalities in v alone: the joint in distances from as many faces as are
    independent, and in the directions along them all; and v in those. Other faces stay walls,
    so it is None unless at least half of the walls go."""
    declared = joint.supports[v]
    margins = [g.flatten(large - small) for small, large in inequalities]
    margins = [x for x in margins if x.free == {v} and g.is_affine(x, [v])]
    if declared.free or sum(x.size for x in margins) * v.size > _MAX_CELLS:
        return None
    faces = _faces([*margins, g.flatten(v - declared.low), g.flatten(declared.high - v)], v)
    if not (np.count_nonzero(faces[:, :-1], axis=1) > 1).any():
        return None
    if np.linalg.matrix_rank(faces[:, :-1]) < len(faces):
        faces = _without_implied(faces)
    normals, lows, highs = _independent(faces)
    walls_left = len(faces) - len(normals) - np.isfinite(highs).sum()
    if not (lows < highs).all() or 2 * walls_left > sum(x.size for x in margins):
        return None
    groups = [at for at in map(np.flatnonzero, (highs == np.inf, highs < np.inf)) if len(at)]
    supports = [between(lows[at], highs[at] if highs[at[0]] < np.inf else np.inf) for at in groups]
    along = np.linalg.svd(normals)[2][len(normals) :]
    rows = [normals[at] for at in groups] + [along] * bool(len(along))
    parts = {
        Variable(v.name, (len(own),), support.bounds): support
        for own, support in zip(rows, [*supports, REAL], strict=False)
    }
    matrix = np.vstack(rows)
    value = g.reshape(g.matmul(np.linalg.inv(matrix), g.concatenate(list(parts))), v.shape)
    log_volume = -np.linalg.slogdet(matrix)[1]
    return _replaced(joint, v, value, parts, log_volume), value


def _replaced(
    joint: Joint, v: Variable, value: Node, parts: dict[Variable, Support], log_volume: float = 0.0
) -> Joint:
    # Of the new value, since v itself is known to lie inside.
    inside = g.total(g.guard(joint.supports[v].contains(value), 0.0))
    joint = joint._replace(terms=(*joint.terms, inside), constant=joint.constant + log_volume)
    return joint.substitute({v: value}, parts)


def _faces(margins: list[Node], v: Variable) -> Array:
    """Rows [normal, offset], such that normal @ v + offset is positive."""
    tables = [np.zeros((0, v.size + 1))]
    for margin in margins:
        offsets = g.value_of(g.at_zero(margin, [v]))
        if np.isfinite(offsets).any():
            slopes = g.value_of(g.at_zero(slopes_of(margin, v), [v])).reshape(-1, v.size)
            tables.append(np.column_stack([slopes, offsets]))
    table = np.vstack(tables)
    table = table / np.linalg.norm(table[:, :-1], axis=1, keepdims=True)
    return table[np.isfinite(table).all(1)]


def _independent(faces: Array) -> tuple[Array, Array, Array]:
    """The normals of some independent faces, and the limits along each."""
    from scipy.linalg import qr

    normals, offsets = faces[:, :-1], faces[:, -1]
    preference = np.where(np.count_nonzero(normals, axis=1) > 1, 1, _PLAIN_FACE)
    order = qr(normals.T * preference, mode="r", pivoting=True)[1]
    chosen = np.sort(order[: np.linalg.matrix_rank(normals)])
    is_opposite = normals[chosen] @ normals.T < -1 + _PARALLEL
    return normals[chosen], -offsets[chosen], np.where(is_opposite, offsets, math.inf).min(1)


def _without_implied(faces: Array) -> Array:
    """One follows from the others if it is a positive mix of them and of 1 > 0 (Farkas's lemma)."""
    from scipy.optimize import nnls

    is_kept, trivial = np.ones(len(faces), bool), np.eye(faces.shape[1])[-1]
    for i, face in enumerate(faces):
        is_kept[i] = False
        others = np.column_stack([faces[is_kept].T, trivial])
        is_kept[i] = nnls(others, face, maxiter=_STEPS_EACH * len(faces))[1] > _ROUNDING
    return faces[is_kept]


def beyond_root(joint: Joint, v: Variable, margin: Node) -> tuple[Joint, Node] | None:
    """For a positive margin that is linear in a number, with a slope of either sign, as a / b - 2
    is in a: the joint in the distance from its root, and v in terms of that."""
    if margin.shape or v.shape or joint.supports[v] != REAL or not g.is_affine(margin, [v]):
        return None
    if any(w.discrete for w in margin.free) or g.switches([margin]):
        return None
    (slope,), distance = g.gradient(margin, [v]), Variable(v.name, (), POSITIVE.bounds)
    if not g.probes(slope, _PROBES).all():  # v cancels out
        return None
    value = g.sign(slope) * distance - g.at_zero(margin, [v]) / slope
    return _replaced(joint, v, value, {distance: POSITIVE}), value
