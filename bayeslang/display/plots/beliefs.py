"""All that pictures ask of the inference behind a belief."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.display.plots.laws import Function, law_of, log_density_of
from bayeslang.display.plots.marks import require_few
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.results import Empirical
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.diagnostics import convergence
from bayeslang.inference.engine import Choice
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.queries import divergence
from bayeslang.queries.belief import Belief
from bayeslang.queries.summary import Summary
from bayeslang.queries.table import summarise

_DRAWS, _FEWEST_DRAWS = 4000, 20  # of each element; a long vector gets fewer
_DRAWN_ELEMENTS = 10_000_000  # over all of its draws
_DRAWN_UNKNOWNS = 30_000_000  # likewise, of the unknowns behind it: some hundred megabytes
_INTEGRAL = 200  # evaluations that it takes to integrate one parameter out


class Update(NamedTuple):
    """What lies behind a posterior, as log densities. Each is None where it cannot be had."""

    prior: Function | None = None
    likelihood: Function | None = None
    law: Distribution | None = None  # of the prior, when it is proper


def method_of(dist: Distribution) -> str:
    return dist.method.name if isinstance(dist, Belief) else ""


def role_of(dist: Distribution) -> str:
    if not isinstance(dist, Belief):
        return ""
    model = dist.posterior.whole_model([dist.node])[1]
    has_learnt = dist.posterior.with_data and bool(model.observations or model.seen)
    return "posterior" if has_learnt else "prior"


def draws_of(dist: Distribution, most: int = _DRAWS) -> tuple[Array, str]:
    """A row for each element, and the method behind them."""
    size = math.prod(dist.shape)
    require_few(size, _DRAWN_ELEMENTS // _FEWEST_DRAWS, "random values")
    count = min(_DRAWN_ELEMENTS // size, most)
    if isinstance(dist, Belief):
        behind = sum(unknown.size for unknown in dist.node.free)
        count = max(min(count, _DRAWN_UNKNOWNS // max(behind, 1)), _FEWEST_DRAWS)
        points = dist.posterior.draws([dist.node], count)
        draws, method = points.evaluate(dist.node), points.method.name
    else:
        draws, method = dist.sample(np.random.default_rng(0), count), "independent draws"
    if np.isnan(draws := draws.astype(float)).any():
        message = "This quantity has no value for some of its parameters' values."
        raise Problem("undefined", message, "Look for a root or logarithm of a negative number.")
    return draws.reshape(size, -1), method


def chains_of(belief: Belief) -> tuple[Array, list[tuple[float, float]], str]:
    """Draws by element, chain and step; each element's ESS and R-hat, if they are chains."""
    points = belief.posterior.draws([belief.node])
    draws, method, chains = points.evaluate(belief.node), points.method.name, points.chains
    runs = draws.astype(float).reshape(belief.node.size, chains or 1, -1)
    sizes, _, rhats = convergence(runs, tails=False) if chains else ([], [], [])
    return runs, list(zip(sizes, rhats, strict=True)), method


def summary_of(belief: Belief, names: Sequence[str]) -> Summary:
    return summarise(belief.posterior, [(list(names), belief.node)])


def update_of(dist: Distribution) -> Update:
    """The likelihood is posterior over prior, which integrates out the other parameters."""
    if not isinstance(dist, Belief) or role_of(dist) == "prior" or law_of(dist).atoms():
        return Update()
    if any(getattr(unknown, "is_prediction", False) for unknown in dist.node.free):
        return Update()
    before, node, law = dist.posterior.prior(), dist.node, None
    before.choice = Choice()  # a method chosen by name is meant for the posterior
    with suppress(Problem):  # an improper prior has no law, but it may have a kernel
        law = Belief(before, node, dist.levels).law
    law = law if law and law.is_proper else None
    prior = log_density_of(law) if law else _kernel(before, node)
    after = _kernel(dist.posterior, node)
    if after is None and not isinstance(dist.law, Empirical):
        after = log_density_of(law_of(dist))
    if prior is None or after is None or isinstance(law, Empirical):  # a ratio would be noise
        return Update(prior, None, law)
    return Update(prior, lambda x: after(x) - prior(x), law)


def _kernel(posterior: Posterior, node: Node) -> Function | None:
    """The log density up to a constant, when the node is the only unknown that it involves."""
    value, joint = posterior.joint_behind(node)
    if list(joint.supports) != [value]:
        return None
    ((variable, support),) = joint.supports.items()
    return function_of(
        lambda x: g.guard(support.contains(x), g.substitute(joint.log_density, {variable: x}))
    )


def pair_density(pair: Distribution, work: float) -> tuple[Function | None, float]:
    """Its log density, if one point of it costs less than `work` terms; and that cost.

    A point that takes an integral counts as costing all of `work`.
    """
    if (law := pair.law if isinstance(pair, Belief) else pair) is not None:
        return divergence.log_density_of(law), 1
    assert isinstance(pair, Belief)
    with suppress(Problem):  # expressions in the parameters have no joint density to evaluate
        value, joint = pair.posterior.joint_behind(pair.node)
        if pair.method.is_deterministic:
            joint = eliminate(joint, g.in_order(value.free)).core
        terms = max(node.size for node in g.walk([joint.log_density]))
        if terms * {2: 1, 3: _INTEGRAL}.get(joint.dimension, np.inf) < work:
            cost = terms if joint.dimension == 2 else work
            return joint_log_density(pair.posterior, pair.node), cost
    return None, work


def bounds_of(dist: Distribution, i: int) -> g.Bounds:
    if isinstance(dist, Belief):
        return dist.posterior.resolve(g.take(dist.node, i)).bounds
    return dist.support.bounds


def sliced(belief: Belief, i: int, point: Array) -> Distribution:
    """One element, with the others held at the point."""
    flat, others = g.flatten(belief.node), np.delete(np.arange(len(point)), i)
    fixed = belief.posterior.given(g.equal(g.take(flat, others), point[others]))
    return Belief(fixed, g.take(flat, i))
