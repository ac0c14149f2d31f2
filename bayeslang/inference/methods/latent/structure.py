"""Parting a target into latent values, which enter through linear predictors, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import REAL
from bayeslang.graph import Node, Variable
from bayeslang.inference.mode_search.symmetries import is_mixing
from bayeslang.inference.rewrites.affine import Term, affine_terms
from bayeslang.inference.rewrites.normal_equations import Quadratic
from bayeslang.inference.rewrites.squares import as_squares, whitened
from bayeslang.inference.target import Target

_SCALINGS = ("multiply", "divide", "negative")
MAX_HYPERPARAMETERS = 12  # a fitted proposal in more is too seldom accepted
_MAX_PREDICTORS = 24  # each needs two gradients of its own
WIDEST = 150  # entries; a longer row, such as a sum to zero, would fill the matrix in
_FEW_WIDE = 20  # such rows, each of which is one more pass in every solve


class Structure(NamedTuple):
    """In the target's coordinates. The log density is the sum of `quadratics` and `curved`, and
    of terms in the hyperparameters alone."""

    latent: list[Variable]
    hyper: list[Variable]
    quadratics: list[Quadratic]
    curved: Node
    predictors: dict[Node, list[Term]]  # through which alone the latent values reach `curved`
    # A residual that is not linear is a predictor too, with the terms of its tangent. That touches
    # where the linear predictors within it have the values of these variables.
    touching: dict[Node, Variable]


def structure_of(target: Target) -> Structure | None:
    latent = _latent(target)
    hyper = [u for u in target.coordinates.values() if u not in latent]
    many, few = (sum(u.size for u in part) for part in (latent, hyper))
    if few > MAX_HYPERPARAMETERS or many <= 2 * few:
        return None
    quadratics, curved, inside = [], [], frozenset(latent)

    def expanded(node: Node) -> list[Term]:
        return affine_terms(node, lambda part: not inside.isdisjoint(part.free))

    for term, weight in _spread_out(target.terms):
        if inside.isdisjoint(term.free):
            continue
        if term.size == 1 and g.is_affine(term, inside):  # one long row would need a term for each
            used = g.in_order(term.free & inside)
            for u, pull in zip(used, g.gradient(g.weighted(weight, term), used), strict=True):
                quadratics.append(Quadratic(expanded(u), u.size, g.constant(0), g.flatten(pull)))
        elif found := _quadratic(term, weight, inside):
            rows, *rest = found
            quadratics.append(Quadratic(expanded(rows), rows.size, *rest))
        else:
            curved.append(g.weighted(weight, term))
    if _mixes_peaks(curved, inside) or _has_softmax(curved, inside):
        return None
    residuals = {x: Variable("residual", x.shape) for x in _curved_residuals(curved, inside)}
    touching = {x: Variable("touching", x.shape) for x in _predictors([*residuals], inside)}
    linear = _predictors(g.substitute_all(curved, residuals), inside)
    if not g.free_in(linear).isdisjoint(residuals.values()):  # linear only with a residual held
        return None
    predictors = {x: expanded(x) for x in linear} | {
        x: expanded(_tangent(x, touching)) for x in residuals
    }
    terms = [t for each in [*predictors.values(), *[q.terms for q in quadratics]] for t in each]
    hidden = g.free_in(t.atom for t in terms if t.atom is not None and t.atom not in inside)
    if len(predictors) > _MAX_PREDICTORS or not inside.isdisjoint(
        hidden | g.free_in(t.scale for t in terms)
    ):
        return None
    if _shifts_curve([*touching, *[x for t in terms for x in (t.atom, t.scale) if x is not None]]):
        return None
    if sum(_wide_rows(each, node.size) for node, each in predictors.items()) > _FEW_WIDE:
        return None
    return Structure(latent, hyper, quadratics, g.add_all(curved), predictors, touching)


def _curved_residuals(terms: list[Node], latent: frozenset[Variable]) -> list[Node]:
    """Of Normal or Student-t errors about a curve, as in a nonlinear mixed model."""
    found = []
    for square in g.walk(terms, lambda x: x.op != "square"):
        if square.op == "square" and not g.is_affine(node := square.args[0], latent):
            while node.op in _SCALINGS and latent.isdisjoint(g.free_in(node.args[1:])):
                node = node.args[0]
            found += [node] * (node.op in ("add", "subtract"))
    return found


def _tangent(node: Node, touching: Mapping[Node, Variable]) -> Node:
    """The Gauss-Newton approximation, as in Lindstrom and Bates (1990)."""
    there, seed = g.substitute(node, touching), Variable("seed", node.shape)
    slopes = g.gradient(there, list(touching.values()), seed)
    rises = [g.total(x * (own - at)) for x, (own, at) in zip(slopes, touching.items(), strict=True)]
    return there + g.gradient(g.add_all(rises), [seed])[0]


def _shifts_curve(parts: list[Node]) -> bool:
    """Whether a hyperparameter moves a curve along the data. The place of a bump or a step may
    have peaks all along its range, which a surrogate that was fitted at one of them would hide."""
    inner = g.walk([arg for part in parts for arg in part.args])
    pairs = [x.args for x in inner if x.op in ("add", "subtract", "less", "at_most") and x.shape]
    return any(
        own.free and not (own.shape or other.free)
        for pair in pairs
        for own, other in (pair, pair[::-1])
    )


def _wide_rows(terms: list[Term], rows: int) -> int:
    counts = sum(np.broadcast_to(term.weight, rows) != 0 for term in terms)
    return int(np.count_nonzero(counts > WIDEST))


def _mixes_peaks(terms: list[Node], latent: frozenset[Variable]) -> bool:
    """Whether a latent value is drawn to several places, as under a mixture of Normals."""
    components = [arg for node in g.walk(terms) if is_mixing(node) for arg in node.args]
    return any(node.op in ("square", "abs") and node.free & latent for node in g.walk(components))


def _has_softmax(terms: list[Node], latent: frozenset[Variable]) -> bool:
    """Its predictors count only by their differences, which a parabola for each cannot say."""
    logits = [node.args[0] for node in g.walk(terms) if node.op == "log_sum_exp"]
    return any(x.free & latent and g.is_affine(x, latent) for x in logits)


def _spread_out(terms: Mapping[Node, Node]) -> Iterator[tuple[Node, Node]]:
    """With a multiple of a sum read as a sum of multiples."""
    for term, weight in terms.items():
        known, powers = g.powers_of(term)
        totals = [base for base, power in powers.items() if base.op == "sum" and power == 1]
        if term.shape or len(totals) != 1:
            yield term, weight
        else:
            rest = g.product_of({base: p for base, p in powers.items() if base is not totals[0]})
            yield from g.Sum([weight * known * rest * totals[0].args[0]]).terms.items()


def _quadratic(
    term: Node, weight: Node, latent: frozenset[Variable]
) -> tuple[Node, Node, Node] | None:
    """The rows, the precision and the pull of a term that is linear or Gaussian."""
    nothing = g.constant(0)
    if g.is_affine(term, latent):
        return term, nothing, g.flatten(g.broadcast(weight, term.shape))
    pair = whitened(term.args[0]) if term.op == "square" else None
    if pair and pair[1].ndim == 2 and g.equals(weight, -0.5) and g.is_affine(term.args[0], latent):
        return pair[0], g.inverse(pair[1]), nothing
    squares = as_squares(term, weight, latent)
    if squares and g.is_affine(squares.residual, latent):
        return squares.residual, g.constant(squares.weight) * squares.precision, nothing
    return None


def _latent(target: Target) -> list[Variable]:
    """The largest variables first; then any other that only adds to the predictors so far, or
    holds effects that meet them only in curved residuals."""
    supports = target.joint.supports
    candidates = [
        v
        for v in target.variables
        if not supports[v].structure and (supports[v] == REAL or v.size > 2)
    ]
    chosen: frozenset[Variable] = frozenset()
    for v in sorted(candidates, key=lambda v: (-v.size, supports[v] != REAL)):
        u = target.coordinates[v]
        shared = [term for term in target.terms if u in term.free and chosen & term.free]
        curves = _curved_residuals(shared, chosen | {u}) if v in target.funnels else []
        shared = g.substitute_all(shared, {x: Variable("residual", x.shape) for x in curves})
        predictors = _maximal_affine(shared, chosen)
        outside = g.walk(shared, lambda node: node not in predictors)  # noqa: B023
        if u not in outside and all(g.is_affine(node, chosen | {u}) for node in predictors):
            chosen |= {u}
    return g.in_order(chosen)


def _maximal_affine(roots: Collection[Node], latent: frozenset[Variable]) -> dict[Node, None]:
    affine: set[Node] = set(latent)
    found = dict.fromkeys(root for root in roots if g.is_affine(root, latent))
    for node in g.walk(roots, lambda node: not latent.isdisjoint(node.free)):
        varying = [i for i, arg in enumerate(node.args) if not latent.isdisjoint(arg.free)]
        inner = [node.args[i] for i in varying if node.args[i] in affine]
        if varying and len(inner) == len(varying) and g.linear_arguments(node, varying):
            affine.add(node)
        else:
            found |= dict.fromkeys(inner)
    return found


def _predictors(roots: list[Node], latent: frozenset[Variable]) -> list[Node]:
    """Without an outer shift or scale by a hyperparameter, so that the data alone place each."""
    found = []
    for node in _maximal_affine(roots, latent):
        while node.op in ("add", "subtract", *_SCALINGS):
            own, *other = sorted(node.args, key=lambda arg: latent.isdisjoint(arg.free))
            if any(x.shape or not x.free or latent & x.free for x in other):
                break
            node = own
        found.append(node)
    return list(dict.fromkeys(found))
