"""Rows that pin an unknown down alone, such as the one sighting that shows a site to be occupied.

Without such a row the unknown goes where no posterior draw is, so reweighting cannot leave it out.
"""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.graph import Array, Node
from bayeslang.inference.compound import compound
from bayeslang.inference.model import Model, Observation, Unknown
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.summation import reach_of
from bayeslang.queries.dependence import unknowns_in

_RULED_OUT = -1e4  # stands for the log of zero, and can be subtracted again
_MAX_VALUES = 400
_TRIALS = 4_000_000  # rows by draws


def with_labels_summed(posterior: Posterior, logs: Node) -> Node:
    """Each row's log likelihood given the other rows, with a discrete array summed out.

    That takes independent elements, and rows that each use one of them.
    """
    arrays = [z for z in unknowns_in(logs) if z.shape and g.is_discrete(posterior.resolve(z))]
    prior = posterior.prior_of(arrays[0]) if len(arrays) == 1 else None
    if prior is None or prior.event_shape or not _stands_alone(posterior.model, z := arrays[0]):
        return logs
    (first, owner), values = reach_of(logs, z), _values(posterior, z, prior)
    if (first < owner).any() or len(values) > _MAX_VALUES:
        return logs

    def by_value(node: Node) -> Node:
        every = g.constant(np.broadcast_to(values, (*z.shape, len(values))))
        return g.transpose(g.vectorise(node, {z: g.move_axis(every, -1, 0)}))

    inside = prior.support.contains(z) & (z.domain.contains(z) if z.domain else True)
    priors = by_value(g.flatten(g.guard(inside, prior.log_density(z))))
    rows = by_value(g.where(logs > _RULED_OUT, logs, _RULED_OUT))
    place = np.where(owner < 0, z.size, owner)  # one more element for the rows that use none
    totals = g.scatter(rows, place, z.size + 1) + g.concatenate([priors, g.constant([0 * values])])
    own = g.take(totals, place)
    return g.log_sum_exp(own) - g.log_sum_exp(own - rows)


def with_effects_integrated(posterior: Posterior, observation: Observation) -> Node:
    """The rows' log likelihoods without an effect that each has to itself, in closed form."""
    logs, dist, model = observation.log_likelihood, observation.dist, posterior.model
    others = g.free_in(o.log_likelihood for o in model.observations if o is not observation)
    for z in unknowns_in(logs) if dist and not dist.event_shape and logs.size > 1 else ():
        prior = posterior.prior_of(z)
        if z.shape != logs.shape or z in others or z.domain or not prior or prior.event_shape:
            continue
        first, owner = reach_of(logs, z)
        is_own = (first == owner).all() and len(g.distinct(owner)) == logs.size
        if is_own and prior.is_proper and _stands_alone(model, z):
            assert dist and observation.value is not None
            y = g.Variable("y", logs.shape)
            marginal = compound(y, {y: dist, z: prior})
            if z not in marginal.free:
                return marginal.log_density(observation.value)
    return logs


def _stands_alone(model: Model, z: Unknown) -> bool:
    """Whether nothing but its prior and the rows depends on z."""
    events = [o.log_likelihood for o in model.observations if o.is_event]
    limits = [u.domain.free for u in model.unknowns if u.domain]
    used = g.free_in(events).union(*limits, *[prior.source.free for prior in model.priors])
    return z not in used and z not in dict(model.seen)


def _values(posterior: Posterior, z: Unknown, prior: Distribution) -> Array:
    """Those of an endless range reach well past the posterior's."""
    if prior.support.count <= _MAX_VALUES:
        return prior.support.enumerate()
    draws = posterior.draws([z], 1000).evaluate(z)
    margin = np.ptp(draws) + 10
    low, high = np.clip([draws.min() - margin, draws.max() + margin], *prior.support.bounds)
    return np.arange(low, high + 1)


def decisive_rows(posterior: Posterior, logs: Node) -> Array:
    """Found by trial: move one element of each draw, and see whether just one row objects."""
    model, rng = posterior.model, np.random.default_rng(0)
    priors = [p for p in model.priors if isinstance(p.source, Distribution)]
    allowed = [g.guard(u.domain.contains(u), 0.0) for u in unknowns_in(logs) if u.domain]
    for prior in [p for p in priors if not logs.free.isdisjoint(p.target.free | p.source.free)]:
        assert isinstance(prior.source, Distribution)
        inside = g.guard(prior.source.support.contains(prior.target), 0.0)
        allowed += [inside, prior.source.log_density(prior.target)]
    log_prior = g.add_all(map(g.total, allowed))
    unknowns, count = unknowns_in(logs, log_prior), int(np.clip(_TRIALS // logs.size, 50, 2000))
    draws: dict[g.Variable, Array] = dict(
        zip(unknowns, posterior.draws(unknowns, count).evaluate_all(unknowns), strict=True)
    )
    for batch, u in zip(np.array_split(np.arange(count), len(unknowns)), unknowns, strict=True):
        x = draws[u] = draws[u].reshape(u.size, count).copy()
        cells = rng.integers(u.size, size=len(batch))
        steps = rng.standard_normal(len(batch))
        is_whole = g.is_discrete(posterior.resolve(u))
        x[cells, batch] += np.sign(steps) if is_whole else steps * x.std(1)[cells]
        draws[u] = x.reshape(*u.shape, count)
    rows, before = g.evaluate([logs, log_prior], draws)
    objects = rows == -np.inf
    return np.flatnonzero((objects & (objects.sum(0) == 1) & np.isfinite(before)).any(1))
