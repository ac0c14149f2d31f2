"""The likelihood by itself: its value, its maximum, and empirical Bayes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.errors import Impossible, Problem, Undefined
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.joint import Joint, end_to_end, listed, parents_first, shared_out
from bayeslang.inference.marginal import no_maximum
from bayeslang.inference.maximisation import maximise, value_at
from bayeslang.inference.model import Model, Prior, Special, Unknown, cells_of
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import EXACT

_UNBOUNDED = 100  # nats; a search that gets this high at a singular point has found a pole
_PULLS = (1e-7, 3e-7)  # too faint to move what the data fix, yet enough to end a ridge
_AGREEMENT = 1e-5  # relative, between the maxima under those pulls


def _levelled(model: Model, unknowns: list[Unknown]) -> Model:
    """With no prior weight on these, though each keeps the range that its prior gave it."""
    for unknown in unknowns:
        sources = [p.source for p in model.priors if p.target is unknown]
        within = next((s.support for s in sources if isinstance(s, Distribution)), None)
        if within:
            within = within.widest()
        model = model.with_prior(Prior(unknown, Special("level", within=within)))
    return model


def _whole(posterior: Posterior, node: Node) -> Model:
    """With the `model` blocks that the node reaches made its own, so that priors can be changed."""
    model = posterior.whole_model([node])[1]
    return model._replace(unknowns=tuple(_unknowns(model.free | node.free)))


def _unknowns(variables: Iterable[Variable]) -> list[Unknown]:
    return [v for v in g.in_order(variables) if isinstance(v, Unknown)]


def _best(level: Posterior, unknowns: list[Unknown], node: Node) -> Constant:
    """The node where the density is highest in these unknowns, the others integrated out."""
    both, joint = level.joint_behind(end_to_end([node, *unknowns]))
    if unused := both.free - g.free_in(joint.terms):
        names = listed(v.name for v in g.in_order(unused))
        message = f"The likelihood does not depend on {names}, so it has no maximum there."
        raise Problem("undefined", message)
    value = g.reshape(g.take(both, np.arange(node.size)), node.shape)
    variables = g.in_order(both.free)
    try:
        point, logp = maximise(joint, variables)
    except Undefined:
        return _on_ridge(joint, variables, value)
    at_point = g.substitute(joint.log_density, point)
    if (
        not at_point.free
        and not np.isfinite(g.value_of(at_point))
        and logp > _UNBOUNDED + joint.constant
    ):
        message = f"The likelihood grows without limit as a scale among {joint.names} shrinks."
        raise Problem("undefined", message, "Ask for a posterior mode or mean instead.")
    return value_at(value, point)


def _on_ridge(joint: Joint, variables: list[Variable], value: Node) -> Constant:
    """A contrast may be the same all along a ridge: two faint pulls to different places tell."""
    found, rng = [], np.random.default_rng(0)
    for pull in _PULLS:
        distances = [g.total(g.square(v - rng.uniform(1, 3, v.shape))) for v in variables]
        pulled = joint._replace(terms=(*joint.terms, -pull * g.add_all(distances)))
        found.append(value_at(value, maximise(pulled, variables)[0]))
    gap = np.abs(found[0].value - found[1].value)
    if not (gap < _AGREEMENT * (1 + np.abs(found[0].value))).all():
        raise no_maximum(listed(v.name for v in variables))
    return Constant(found[0].value, gap + _PULLS[0], found[0].method)


def maximum_likelihood(posterior: Posterior, node: Node) -> Constant:
    """Over the parameters of the likelihood; for a hyperparameter, over the marginal likelihood."""
    model = _whole(posterior, node)
    parents: dict[Variable, set[Variable]] = defaultdict(set)
    for prior in model.priors:
        for unknown in prior.cells:
            parents[unknown] |= prior.source.free
    seen = dict(model.seen).keys()
    outcomes = seen | {u for u in model.unknowns if u.is_prediction}
    observed = g.free_in(o.log_likelihood for o in model.observations) | seen
    direct = set(parents_first(observed, lambda u: parents[u] if u in outcomes else ()))
    wanted = direct - outcomes
    latent = {u for u, above in parents.items() if above} - node.free - outcomes
    if any(node.free & parents[u] for u in latent) or not node.free <= direct:
        wanted = wanted.union(*[parents[u] for u in latent]) - latent - outcomes
    unknowns = _unknowns((wanted | node.free) - seen)
    level = posterior.with_model(_levelled(model, unknowns))
    reached = frozenset().union(*[part.variables for part in level.parts_behind(node)])
    return _best(level, [u for u in unknowns if level.resolve(u).free & reached], node)


def empirical_value(posterior: Posterior, unknown: Unknown) -> Constant:
    model = _whole(posterior, unknown)
    unknowns = [u for p in model.priors if p.kind == "empirical" for u in p.cells]

    def find() -> Constant:
        level = posterior.with_model(_levelled(model, unknowns))
        return _best(level, unknowns, end_to_end(unknowns))

    key = ("empirical", model.priors, model.observations, model.seen)
    found = shared_out(posterior.engine.remember(key, find), unknowns)[unknown]
    return g.constant(g.value_of(found))


def log_likelihood(posterior: Posterior, node: Node, values: Array) -> Constant:
    """Parameters that are not given a value are integrated out under their priors."""
    if not cells_of(node):
        raise Problem("type", "loglik takes a list of parameters, and then their values.")
    model = _whole(posterior, node).with_prior(Prior(node, Point(g.constant(values))))
    try:
        return posterior.with_model(model).log_evidence()
    except Impossible:
        return Constant(np.array(-np.inf), np.zeros(()), EXACT)
