"""The likelihood by itself: its value, its maximum, and empirical Bayes."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Model, Prior, Special, Unknown, cells_of
from bayeslang.inference.modes import maximise, value_at
from bayeslang.inference.posterior import Posterior


def _levelled(model: Model, unknowns: list[Unknown]) -> Model:
    """With no prior weight on these, though each keeps the range that its prior gave it."""
    for unknown in unknowns:
        sources = [p.source for p in model.priors if p.target is unknown]
        within = next((s.support for s in sources if isinstance(s, Distribution)), None)
        if within:
            within = within.widest()
        model = model.with_prior(Prior(unknown, Special("level", within=within)))
    return model


def _best(posterior: Posterior, model: Model, unknowns: list[Unknown], node: Node) -> Constant:
    level = posterior.with_model(_levelled(model, unknowns))
    listing = g.concatenate([g.flatten(u) for u in unknowns])
    value, joint = level.joint_behind(listing)
    unused = value.free - g.free_in(joint.terms)
    if unused:
        raise Problem(
            "undefined",
            f"The likelihood does not depend on {listed(v.name for v in g.in_order(unused))}, "
            "so it has no maximum there.",
        )
    return value_at(level.resolve(node), maximise(joint, g.in_order(value.free))[0])


def maximum_likelihood(posterior: Posterior, node: Node) -> Constant:
    """Over the parameters of the likelihood; for a hyperparameter, over the marginal likelihood."""
    model = posterior.whole_model([node])[1]
    seen = dict(model.seen)
    direct = g.free_in(o.log_likelihood for o in model.observations).union(
        *[p.source.free for p in model.priors if p.cells.keys() & seen.keys()]
    )
    wanted = direct | node.free
    if not node.free <= direct:
        latent = {u for p in model.priors if p.source.free for u in p.cells} - node.free
        wanted = (
            direct.union(
                node.free, *[p.source.free for p in model.priors if p.cells.keys() & latent]
            )
            - latent
        )
    unknowns = [u for u in g.in_order(wanted) if isinstance(u, Unknown) and u not in seen]
    reached = posterior.with_model(_levelled(model, unknowns)).joint_behind(node)[1]
    names = {v.name for v in reached.supports}
    return _best(
        posterior,
        model._replace(unknowns=(*model.unknowns, *unknowns)),
        [u for u in unknowns if u.name in names],
        node,
    )


def empirical_value(posterior: Posterior, unknown: Unknown) -> Constant:
    model = posterior.whole_model([unknown])[1]
    unknowns = [u for p in model.priors if p.kind == "empirical" for u in p.cells]
    everyone = model._replace(unknowns=tuple(u for p in model.priors for u in p.cells))
    listing = g.concatenate([g.flatten(u) for u in unknowns])
    found = posterior.engine.remember(
        ("empirical", model.priors, model.observations, model.seen),
        lambda: _best(posterior, everyone, unknowns, listing),
    )
    start = sum(u.size for u in unknowns[: unknowns.index(unknown)])
    value = g.reshape(g.take(found, start + np.arange(unknown.size)), unknown.shape)
    return g.constant(g.value_of(value))


def log_likelihood(posterior: Posterior, node: Node, values: Array) -> Constant:
    """Parameters that are not given a value are integrated out under their priors."""
    if not cells_of(node):
        raise Problem("type", "loglik takes a list of parameters, and then their values.")
    model = posterior.whole_model([node])[1]
    model = model._replace(
        unknowns=(*model.unknowns, *[u for u in node.free if isinstance(u, Unknown)])
    )
    try:
        return posterior.with_model(
            model.with_prior(Prior(node, Point(g.constant(values))))
        ).log_evidence()
    except Problem as problem:
        if problem.kind != "impossible":
            raise
        return Constant(np.array(-np.inf), np.zeros(()), "exact")
