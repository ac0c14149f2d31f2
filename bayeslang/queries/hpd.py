"""Highest-density regions of one quantity."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of, outline, terms_of
from bayeslang.distributions.results import Empirical
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.fit import CONTRACT
from bayeslang.numerics.series import Series, every_term
from bayeslang.queries.belief import Belief
from bayeslang.queries.level_sets import densest
from bayeslang.queries.sampled_hpd import (
    densest_of_draws,
    error_of_ends,
    finest_gap,
    heaviest,
    in_order,
    level_at,
    with_atoms,
)

_MAX_VALUES = 1_000_000
_TOLERANCE = 1e-12  # of the mass in a region
_IRREGULAR = 1e-3  # a region whose mass is off by this much was not found
_LOGITS = np.sinh(np.linspace(-4.1, 4.1, 21))  # of probabilities from 1e-13 on
_TIED = 1e-10  # relative; probabilities that only rounding tells apart
_UNRESOLVED = (
    "Draws may not show a piece of this region, or a gap, that holds under {:.1%} of the "
    "probability. A larger ess shows finer ones."
)


class Hpd(NamedTuple):
    level: float
    intervals: Constant | None
    values: Constant | None
    probability: Constant
    levels: tuple[str, ...] | None = None


def hpd(dist: Distribution, level: float) -> Hpd:
    belief = dist if isinstance(dist, Belief) else None
    law, method = (belief.law, belief.method) if belief else (dist, None)
    assert law
    measure = belief.measure if belief else lambda read: g.constant(read(law))
    if law.support.discrete:
        values = likeliest_values(law, level)
        held = measure(lambda each: _masses(each, values).sum())
        return Hpd(level, None, Constant(values, None, method), held, dist.levels)
    if isinstance(law, Empirical):
        found, errors = _of_draws(law, level)
        if method and len(found) > 1:
            method = method.noting(_UNRESOLVED.format(finest_gap(level, law.ess)))
        ends = Constant(found, errors, method)
    else:
        ends = measure(lambda each: densest_intervals(each, level)[0])
    chance = _probability(law, ends.value) if law.atoms() else level
    return Hpd(level, ends, None, Constant(chance, None, method))


def _masses(dist: Distribution, values: Array) -> Array:
    return np.exp(g.value_of(dist.log_mass(g.constant(values)))) if len(values) else values


def _probability(dist: Distribution, intervals: Array) -> float:
    below = g.value_of(dist.cdf(g.constant(intervals)))
    return np.diff(below).sum() + _masses(dist, intervals[:, 0]).sum()


def likeliest_values(dist: Distribution, level: float) -> Array:
    """The fewest values that hold the level; those tied with the last are included."""
    terms = terms_of(dist)
    chosen = _likeliest(terms, level)
    if (terms.widths[chosen] > 1).any() and terms.widths[chosen].sum() <= _MAX_VALUES:
        # Some terms stand for their neighbours too; go through those one by one.
        margin = 2 * terms.widths[chosen].max()
        ends = terms.points[chosen].min() - margin, terms.points[chosen].max() + margin
        low, high = np.clip(ends, *dist.support.bounds)
        if high - low <= 2 * _MAX_VALUES:
            terms = every_term(function_of(dist.log_density), np.arange(low, high + 1))
            chosen = _likeliest(terms, level)
    is_listed = np.exp(terms.log).sum() > level - CONTRACT and (terms.widths[chosen] == 1).all()
    if not is_listed or chosen.sum() > _MAX_VALUES:
        message = "This region holds too many whole numbers, or too large ones, to list."
        raise Problem("limit", message, "Use interval instead.")
    return np.sort(terms.points[chosen])


def likeliest_runs(terms: Series, level: float) -> Array:
    """The same values as intervals; to four digits, if they are too many to list."""
    order = np.argsort(terms.points)
    edges = np.diff(_likeliest(terms, level)[order], prepend=False, append=False)
    return terms.points[order][np.flatnonzero(edges).reshape(-1, 2) - [0, 1]]


def _likeliest(terms: Series, level: float) -> Array:
    mass = np.exp(terms.log)
    each = mass / terms.widths
    return each >= level_at(each, mass, level - _TOLERANCE) * (1 - _TIED)


def densest_intervals(
    dist: Distribution, level: float, tolerance: float = _TOLERANCE
) -> list[Array]:
    """Those of each member of a batch, in order. An atom outranks any density."""
    if dist.is_unimodal and not dist.atoms():
        return _of_unimodal(dist, level, tolerance)
    atoms = g.distinct([g.value_of(atom) for atom in dist.atoms()])
    masses = _masses(dist, atoms)
    if masses.sum() >= level:
        return [heaviest(atoms, masses, level)]
    cdf, log_density = function_of(dist.cdf), function_of(dist.log_density)

    def probe(x: Array) -> tuple[Array, Array, Array]:
        """Of what is left without the atoms."""
        x = np.where(np.isin(x, atoms), np.nextafter(x, np.inf), x)
        return x, cdf(x) - (x[..., None] >= atoms) @ masses, log_density(x)

    x, log = outline(dist)
    places = x[~np.isin(x, atoms) & ~np.isnan(log_density(x))][None]
    (found,) = densest(probe, places, level - masses.sum(), dist.support.bounds, tolerance)
    if not len(atoms) and not abs(_probability(dist, found) - level) < _IRREGULAR:
        message = "The density is too irregular for its highest region to be found."
        raise Problem("unreliable", message, "Use interval instead.")
    return [with_atoms(found, atoms)]


def _of_unimodal(dist: Distribution, level: float, tolerance: float) -> list[Array]:
    """A few quantiles are enough to start from, as no second peak can hide between them."""

    def probe(logits: Array) -> tuple[Array, Array, Array]:
        below = 1 / (1 + np.exp(-logits))
        share = g.Variable("below", dist.shape)
        x = dist.quantile(share)
        found = g.evaluate([x, dist.log_density(x)], {share: below.reshape(*dist.shape, -1)})
        return found[0].reshape(below.shape), below, found[1].reshape(below.shape)

    places = np.tile(_LOGITS, (math.prod(dist.shape), 1))
    ends = [g.value_of(g.broadcast(end, dist.shape)).ravel() for end in dist.support[:2]]
    return densest(probe, places, level, np.column_stack(ends), tolerance)


def _of_draws(dist: Empirical, level: float) -> tuple[Array, Array]:
    """The intervals, and the error of each end."""
    count, bounds, ess = len(dist.draws), dist.support.bounds, dist.ess
    if (1 - level) * count < 1:
        raise Problem(
            "unreliable",
            f"This region would hold all {count:,} draws, so its ends are unknown.",
            "Ask for a lower level, or for more draws, as with use auto(ess = 10000).",
        )
    (ordered,) = in_order(dist.draws[None], dist.weights)
    (found,) = densest_of_draws(ordered[None], level, bounds, ess)
    levels = g.constant((np.arange(count) + 0.5) / count)
    halves = np.array([g.value_of(half.quantile(levels)) for half in dist.variants()])
    return found, error_of_ends(found, ordered, halves, level, bounds, ess)
