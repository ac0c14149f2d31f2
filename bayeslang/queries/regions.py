"""Joint regions of highest density (Hyndman 1996)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions import functions as f
from bayeslang.distributions.multivariate import MvNormal, MvStudentT
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.rules import evenly_spread
from bayeslang.provenance import LOOSE_TIE, QUADRATURE, TIE, Provenance
from bayeslang.queries.belief import Belief
from bayeslang.queries.divergence import as_multivariate, log_density_of
from bayeslang.queries.states import states_of

_DRAWS, _FILLING, _PARTS = 8000, 1 << 16, 4
_MAX_FILLED = 4  # dimensions; in more, a region is too small a part of its box
_MARGIN = 0.15  # of the draws' extent, by which that box reaches past them
_AGREEMENT = 5  # errors by which the filled box may differ from the draws, and still be believed


class JointRegion(NamedTuple):
    level: float
    volume: Constant
    threshold: Constant
    contains: Callable[[Node], Node]  # of a point, known or random


def hpd_region(posterior: Posterior, node: Node, level: float = 0.95) -> JointRegion:
    if node.ndim != 1 or not node.free:
        raise Problem(
            "type",
            "A joint region needs a vector of random quantities.",
            "Write hpd_region([a, b], 95%); for one quantity, write hpd a.",
        )
    belief = Belief(posterior, node)
    law = None if belief.law is None else as_multivariate(belief.law)
    log_density = joint_log_density(posterior, node) if law is None else log_density_of(law)
    if law is not None and law.family in (MvNormal, MvStudentT):
        logs = Constant(_of_ellipsoid(law, level), np.zeros(2), belief.method)
    else:
        logs = _of_density(posterior, node, log_density, level, belief.method)
    if not np.isfinite(logs.value).all():
        raise Problem(
            "undefined",
            "Some of these quantities determine the others, so they have no joint density.",
            "Leave out those that follow from the rest.",
        )
    log_threshold = logs.value[0]

    def contains(point: Node) -> Node:
        if point.shape != node.shape:
            raise Problem("type", f"A point of this region has {node.size} elements.")
        return g.opaque(lambda at: log_density(at.astype(float)), (), point) >= log_threshold - TIE

    threshold, volume = (
        Constant(x, x * e, logs.method) for x, e in zip(np.exp(logs.value), logs.error, strict=True)
    )
    return JointRegion(level, volume, threshold, contains)


def _of_ellipsoid(law: Distribution, level: float) -> Array:
    """The logarithms of the threshold and of the volume."""
    centre, spread = law.args[-2:]
    half = centre.size / 2
    if law.family is MvNormal:
        square = 2 * f.gamma_quantile(half, level)
        drop = square / 2
    else:
        df = law.args[0]
        share = f.beta_quantile(half, df / 2, level)
        square, drop = df * share / (1 - share), -(df / 2 + half) * g.log1p(-share)
    log_ball = half * g.log(math.pi * square) - math.lgamma(half + 1)
    return g.as_constant(
        g.stack([law.log_density(centre) - drop, log_ball + g.log_det(spread) / 2])
    ).value


def _of_density(
    posterior: Posterior,
    node: Node,
    log_density: Callable[[Array], Array],
    level: float,
    method: Provenance,
) -> Constant:
    is_discrete = posterior.is_discrete(node)
    states = states_of(posterior, [node]) if is_discrete else posterior.draws([node], _DRAWS)
    points = states.evaluate(node)
    log = log_density(points)
    found, *others = _cut(log, [states.weights, *states.others], level, is_discrete)
    error = np.zeros(2) + states.error([other - found for other in others])
    weighed = Constant(found, error, states.method)
    if node.size > _MAX_FILLED or is_discrete or not method.is_deterministic:
        return weighed
    filled = _by_filling(log_density, points[:, log >= found[0] - 0.5], level)
    if filled is None or filled.error[1] >= weighed.error[1]:
        return weighed
    agrees = (np.abs(filled.value - found) < _AGREEMENT * (weighed.error + filled.error)).all()
    return filled if agrees else weighed


def _by_filling(
    log_density: Callable[[Array], Array], inner: Array, level: float
) -> Constant | None:
    """The density is normalised, so points spread evenly over a box about these draws weigh it."""
    spreads, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(inner)))
    if not spreads[0] > LOOSE_TIE:
        return None
    centre, factor = inner.mean(1, keepdims=True), inner.std(1, keepdims=True) * axes
    turned = np.linalg.solve(factor, inner - centre)
    extent = np.ptp(turned, axis=1, keepdims=True)
    low, side = turned.min(1, keepdims=True) - _MARGIN * extent, (1 + 2 * _MARGIN) * extent
    shares = evenly_spread(len(inner), _FILLING)
    log = log_density(centre + factor @ (low + side * shares))
    mass = np.exp(log + np.linalg.slogdet(factor * side.T)[1]) / _FILLING
    part = np.arange(_FILLING) * _PARTS // _FILLING
    found, *others = _cut(log, [mass, *[mass * _PARTS * (part == k) for k in range(_PARTS)]], level)
    return Constant(found, np.abs(others - found).max(0) / 2, QUADRATURE)


def _cut(
    log: Array, weighings: list[Array], level: float, is_discrete: bool = False
) -> list[Array]:
    """For each weighing of the points, the logarithms of the threshold and of the volume."""
    order = np.argsort(-log)[: (log > -np.inf).sum()]
    log, found = log[order], []
    for weights in weighings:
        last = int(np.searchsorted(np.cumsum(weights[order])[:-1], level))
        inside = log >= log[last] - TIE if is_discrete else np.arange(len(log)) <= last
        volume = weights[order][inside] @ np.exp(log[last] - log[inside])
        size = np.log(volume) - log[last]
        found.append(np.array([log[last], np.log(np.exp(size).round()) if is_discrete else size]))
    return found
