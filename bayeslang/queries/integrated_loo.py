"""Rows that pin an unknown down alone, such as the one sighting that shows a site to be occupied.

Without such a row the unknown goes where no posterior draw is, so reweighting cannot leave it out
unless it is integrated out first (Li, Qiu, Zhang and Feng 2016).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.distributions.structured.base import Structured
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.compound import compound
from bayeslang.inference.diagnostics import SD_LEVELS
from bayeslang.inference.model import Unknown
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.summation import reach_of
from bayeslang.numerics.roots import fit_parabolas
from bayeslang.numerics.rules import lattice_through
from bayeslang.queries.dependence import ancestors, log_prior_of, observed, parents, unknowns_in
from bayeslang.queries.rows import Rows

_RULED_OUT = -1e4  # stands for the log of zero, and can be subtracted again
_MAX_VALUES = 400  # of a discrete effect, that are all summed
_PILOT_DRAWS = 1000  # that show where an effect lies
_TRIALS, _TRIAL_DRAWS = 4_000_000, (50, 2000)  # rows by draws; and the limits of the draws
_LEAST_PART = 20  # elements that add up to zero, for one of them to be integrated out alone
_MAX_DENSE = 500  # the side of a full matrix that can be afforded for each draw

# Ways to set every element of an effect, with their log weights; from its draws and log density.
Nodes = Callable[[Array, Callable[[Array], Array]], Iterator[tuple[Array, Array]]]
_SPARE_VALUES = 10  # summed beyond the draws' range, in case that is narrow


class Effect(NamedTuple):
    """An array of which no row uses more than one element."""

    z: Unknown
    law: Distribution  # of each element, given everything but the rows
    owner: Array  # the element that each row uses, or -1
    is_own: Array  # whether each row is the only one to use it

    def sharing(self, is_chosen: Array) -> Array:
        """The chosen rows that use an element, and the others that use the same."""
        return np.flatnonzero(np.isin(self.owner, self.owner[is_chosen]) & (self.owner >= 0))


def effects_of(rows: Rows) -> Iterator[Effect]:
    """The largest first, since its elements have the fewest rows each."""
    for z in sorted(unknowns_in(rows.logs), key=lambda z: -z.size):
        if z.shape or z.is_prediction:
            first, owner = rows.reach(z)
            if not (first < owner).any() and (law := _full_conditional(rows, z)):
                owner = np.where(_can_move(rows.posterior.prior_of(z), owner), owner, -1)
                users = np.bincount(owner + 1, rows.counts)[owner + 1]
                yield Effect(z, law, owner, (owner >= 0) & (users == 1))


def _full_conditional(rows: Rows, z: Unknown) -> Distribution | None:
    """The prior if its elements are independent; otherwise, a Normal given the other elements."""
    posterior, seen = rows.posterior, rows.posterior.model.seen
    used = ancestors(posterior, unknowns_in(rows.logs, *rows.penalties))
    priors = [p for p in posterior.whole_model([z])[1].priors if not used.isdisjoint(p.cells)]
    priors = [p for p in priors if z in p.cells or z in p.source.free]
    penalties = [term for term in rows.penalties if z in term.free]
    if any(u.domain and z in u.domain.free for u in used) or (z.domain and z.domain.structure):
        return None
    if any(u in prior.cells for prior in priors for u, _ in seen):
        return None
    law = posterior.prior_of(z)
    if law and len(priors) == 1 and not (penalties or law.event_shape or z in law.free):
        return law if law.is_proper and not (z.domain and law.atoms()) else None
    if isinstance(law, Structured) and (found := law.curvatures()):
        is_alone = len(priors) == z.ndim == 1 and not (penalties or z.domain or z in law.free)
        return _structured_conditional(rows, z, law, *found) if is_alone else None
    terms = [term for term in map(log_prior_of, priors) if term is not None]
    if len(terms) < len(priors) or posterior.resolve(z).bounds != g.ANYWHERE:
        return None
    return _normal_conditional(g.add_all(map(g.total, terms + penalties)), z)


def _can_move(law: Distribution | None, cells: Array) -> Array:
    """Whether the others in each cell's part are enough to make up for its change."""
    found = law.curvatures() if isinstance(law, Structured) else None
    if not found or found[1].max() < 0:
        return np.True_
    return np.bincount(found[1])[found[1][cells]] >= _LEAST_PART


def _structured_conditional(
    rows: Rows, z: Unknown, law: Structured, precision: Node, parts: Array
) -> Distribution:
    """Where a part of n adds up to zero, an element moves by t while all of them move by -t / n.
    The others' likelihood is taken as a parabola over that short way; the error falls as 1 / n²."""
    (pull,), stretch = g.gradient(law.log_density(z), [z]), np.ones(z.size)
    if parts.max() >= 0:
        observations = rows.posterior.model.observations
        (slopes,) = g.gradient(g.add_all(g.total(o.log_likelihood) for o in observations), [z])
        (bends,), counts = g.gradient(g.total(slopes), [z]), np.bincount(parts)[parts]
        slope, bend = (g.take(g.scatter(x, parts, z.size), parts) - x for x in (slopes, bends))
        pull, precision = pull - slope / counts, precision - g.minimum(bend, 0) / counts**2
        stretch = np.where(counts > 1, 1 - 1 / counts, 1)
        precision = precision + (counts == 1)  # an island stays where it is
    return Normal(z + stretch * pull / precision, stretch * precision**-0.5)


def _normal_conditional(log: Node, z: Unknown) -> Distribution | None:
    """Elements further apart than the precision's band share a probe of its diagonal (Curtis,
    Powell and Reid 1974)."""
    gradient, cells = g.flatten(g.gradient(log, [z])[0]), np.arange(z.size)
    if z in g.free_in(g.switches([log])) or not g.is_affine(gradient, [z]):
        return None
    first, last = reach_of(gradient, z)
    band = int(np.maximum(cells - first, last - cells).max()) + 1
    if (last < 0).any() or band * z.size > _MAX_DENSE**2:
        return None
    probes = 1.0 * (cells % band == np.arange(band)[:, None])
    moved = g.vectorise(gradient, {z: z + probes.reshape(band, *z.shape)})
    precision = gradient - g.take(g.flatten(moved), cells % band * z.size + cells)
    return Normal(z + g.reshape(gradient / precision, z.shape), g.reshape(precision**-0.5, z.shape))


def integrated(rows: Rows, effect: Effect, at: Array) -> Node:
    """The log likelihood of the rows `at`, given the rest of them, with the effect integrated out.

    They must include every row that uses the same elements.
    """
    posterior, z, owner = rows.posterior, effect.z, effect.owner[at]
    # The law's arguments are the same at every node, so they are worked out beforehand.
    held = {arg: Variable("held", arg.shape, arg.bounds) for arg in effect.law.args if arg.free}
    law = effect.law.with_args([held.get(arg, arg) for arg in effect.law.args])
    outside: dict[Variable, Node] = {holder: arg for arg, holder in held.items()}
    support = law.support.intersect(z.domain) if z.domain else law.support
    u = Variable("u", z.shape)
    atoms = [] if support.discrete else list(dict.fromkeys(law.atoms()))
    x: Node = u
    own: Node = z
    if support.discrete:
        log_jacobian = g.guard(support.contains(u), 0.0)
        nodes = _every_value(posterior, z, support)
    else:
        (x, log_jacobian), own = support.constrain(u), support.substitute(outside).unconstrain(z)
        own = g.where(effect.law.is_atom(z), np.nan, own) if atoms else own
        nodes = _lattice(posterior, own)

    def terms(value: Node, log_prior: Node) -> list[Node]:
        """The log joint of each element; and for each row, that with the row and without it."""
        logs = g.substitute(g.take(rows.logs, at), {z: g.broadcast(value, z.shape)})
        prior = g.flatten(g.broadcast(log_prior, z.shape))
        floored = g.where(logs > _RULED_OUT, logs, _RULED_OUT)
        with_row = g.take(prior + g.scatter(floored * rows.counts[at], owner, z.size), owner)
        each = g.reshape(prior + g.scatter(logs * rows.counts[at], owner, z.size), z.shape)
        return [each, with_row, with_row - floored]

    each, *at_node = terms(x, law.log_density(x) + log_jacobian)
    at_atoms = [g.stack(terms(atom, law.log_mass(atom))[1:]) for atom in atoms]
    start = reduce(g.log_add_exp, at_atoms, g.as_node(np.full((2, len(at)), -np.inf)))
    inputs = g.in_order(each.free - {u})
    log_joint, log_terms = g.Program([u, *inputs], [each]), g.Program([u, *inputs], at_node)
    is_normalised = effect.is_own[at, None] & (z.domain is None)

    def run(drawn: Array, sums: Array, *given: Array) -> Array:
        for value, log_weight in nodes(drawn, lambda value: log_joint(value, *given)[0]):
            weight = log_weight.reshape(z.size, -1)[owner]
            new = np.stack([log + weight for log in log_terms(value, *given)])
            sums = g.log_added(sums, np.fmax(new, -np.inf, out=new))
        found = sums[0] - np.where(is_normalised, 0, sums[1])
        return np.where(found > _RULED_OUT / 2, found, -np.inf)

    return g.substitute(g.opaque(run, (len(at),), own, start, *inputs), outside)


def _every_value(posterior: Posterior, z: Unknown, support: Support) -> Nodes:
    """Those of an endless range reach well past the posterior's."""
    if support.count <= _MAX_VALUES:
        values = support.enumerate()
    else:
        draws = posterior.draws([z], _PILOT_DRAWS).evaluate(z)
        margin = np.ptp(draws) + _SPARE_VALUES
        low, high = np.clip([draws.min() - margin, draws.max() + margin], *support.bounds)
        values = np.arange(low, high + 1)
    return lambda drawn, _: ((np.full(drawn.shape, x), np.zeros(z.size)) for x in values)


def _lattice(posterior: Posterior, coordinate: Node) -> Nodes:
    """The draw is one of the nodes, and nothing else about them depends on it. So summing over
    them is a Rao-Blackwell step: where the rule is poor it adds variance, but never bias."""
    draws = posterior.draws([coordinate], _PILOT_DRAWS).evaluate(coordinate)
    draws = np.insert(draws, [0, 0], [-1, 2], axis=-1)  # in case every draw is at an atom, or NaN
    low, centre, high = np.nanquantile(draws, SD_LEVELS, axis=-1, keepdims=True)

    def nodes(drawn: Array, log: Callable[[Array], Array]) -> Iterator[tuple[Array, Array]]:
        peak, width = fit_parabolas(log, centre, (high - low) / 2)
        anywhere = peak + width * np.sinh(np.random.default_rng(0).logistic(size=drawn.shape))
        return lattice_through(np.where(np.isnan(drawn), anywhere, drawn), peak, width)

    return nodes


def with_gaussians_integrated(rows: Rows) -> Iterator[tuple[Array, Node]]:
    """Normal rows are jointly Normal without their Normal effects, however those enter, so each
    has a closed form given the others (Sundararajan and Keerthi 2001)."""
    posterior = rows.posterior
    above = parents(posterior, ancestors(posterior, observed(posterior, [rows.logs])))
    for observation, at in rows.observations:
        dist, value = observation.dist, observation.value
        if dist is None or value is None or dist.family is not Normal or len(at) > _MAX_DENSE:
            continue
        if rows.is_grouped or observation.weights is not None:
            continue
        others = [o.log_likelihood for o in posterior.model.observations if o is not observation]
        own = dist.free - g.free_in([*others, *dict(posterior.model.seen)]) - above
        priors = {z: posterior.prior_of(z) for z in unknowns_in(*own) if z.shape and not z.domain}
        y = Variable("y", value.shape)
        laws = {z: law for z, law in priors.items() if law and z not in law.free} | {y: dist}
        if (joint := compound(g.flatten(y), laws, jointly=True)).family is MvNormal:
            precision = g.inverse(joint.args[1])
            diagonal = g.diagonal(precision)
            residuals = g.matmul(precision, g.flatten(value) - joint.args[0]) / diagonal
            yield at, Normal(0, diagonal**-0.5).log_density(residuals)


def decisive_rows(posterior: Posterior, logs: Node) -> Array:
    """Whether each row alone rules out some values of the unknowns, where no draw can then be.

    Found by trial: move one element of each draw, and see whether just one row objects.
    """
    rng = np.random.default_rng(0)
    priors = [
        p for p in posterior.model.priors if not logs.free.isdisjoint(p.target.free | p.source.free)
    ]
    allowed = [g.guard(u.domain.contains(u), 0.0) for u in unknowns_in(logs) if u.domain]
    allowed += [term for term in map(log_prior_of, priors) if term is not None]
    log_prior = g.add_all(map(g.total, allowed))
    unknowns = unknowns_in(logs, log_prior)
    count = int(np.clip(_TRIALS // logs.size, *_TRIAL_DRAWS))
    draws: dict[Variable, Array] = dict(
        zip(unknowns, posterior.draws(unknowns, count).evaluate_all(unknowns), strict=True)
    )
    for batch, u in zip(np.array_split(np.arange(count), len(unknowns)), unknowns, strict=True):
        x = draws[u] = draws[u].reshape(u.size, count).copy()
        cells = rng.integers(u.size, size=len(batch))
        steps = rng.standard_normal(len(batch))
        is_whole = posterior.is_discrete(u)
        x[cells, batch] += np.sign(steps) if is_whole else steps * x.std(1)[cells]
        draws[u] = x.reshape(*u.shape, count)
    rows, before = g.evaluate([logs, log_prior], draws)
    objects = rows == -np.inf
    return (objects & (objects.sum(0) == 1) & np.isfinite(before)).any(1)
