"""A posterior as weighted states of the world, for queries that weigh them again and again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of, terms_of
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.fit import roughness
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import bottleneck, unknowns_in
from bayeslang.queries.panels import SEED_LEVELS, Function, lay_panels

_HALVES, _STRETCHES = 8, 32
_MAX_SWITCHES = 200


class States(NamedTuple):
    """Each of `others` weighs the states in a way that differs by about the error."""

    values: dict[Variable, Array]
    weights: Array
    others: list[Array]
    method: str
    is_random: bool = False
    holders: dict[Node, Variable] = {}  # the variable that stands for a whole subexpression
    can_refine: bool = False  # they are the nodes of panels, which can be split
    is_thinned: bool = False  # some stand for a whole stretch of a long range of whole numbers

    @property
    def is_exact(self) -> bool:
        return self.method.startswith("exact")

    def where(self, kept: Array) -> States:
        weights, *others = [w[kept] / w[kept].sum() for w in (self.weights, *self.others)]
        values = {v: x[..., kept] for v, x in self.values.items()}
        return self._replace(values=values, weights=weights, others=others)

    def express(self, node: Node) -> Node:
        return g.substitute(node, self.holders)

    def evaluate(self, node: Node) -> Array:
        found = g.evaluate([self.express(node)], self.values)[0]
        return g.widen(found, len(self.weights)).astype(float, copy=False)

    def error(self, gaps: Sequence[Array]) -> Array:
        """Of a number that changes by these gaps under some of the other weights."""
        if not len(gaps):
            return 0.0
        if self.is_random:  # few gaps say little about their own spread
            return np.sqrt(np.mean(np.square(gaps), axis=0)) * (1 + 1.5 / len(gaps))
        return np.max(np.abs(gaps), axis=0)

    def average(self, values: Array) -> Constant:
        mean = values @ self.weights
        error = self.error([values @ other - mean for other in self.others])
        return Constant(mean, np.where(np.isfinite(mean), error, 0), self.method)


def is_deterministic(method: str | None) -> bool:
    return (method or "exact").startswith(("exact", "quadrature"))


def halves(count: int) -> list[Array]:
    """Equal weights on half of the draws at a time, whole stretches of a chain together."""
    rng, stretch = np.random.default_rng(0), np.arange(count) * _STRETCHES // count
    masks = [rng.permutation(_STRETCHES)[stretch] % 2 for _ in range(_HALVES)]
    return [mask / mask.sum() for mask in masks]


def drawn_states(posterior: Posterior, nodes: Sequence[Node], count: int) -> States:
    """Draws of the nodes themselves."""
    holders = {node: Variable("drawn", node.shape) for node in nodes if node.free}
    draws, method, _ = posterior.draws(list(holders), count)
    count = draws[0].shape[-1]
    values = {v: x.astype(float) for v, x in zip(holders.values(), draws, strict=True)}
    method = simulated(method)
    return States(values, np.full(count, 1 / count), halves(count), method, True, holders)


def simulated(method: str) -> str:
    """The name of an average over draws, even when they came from an exact posterior."""
    return "importance" if is_deterministic(method) else method


def states_of(
    posterior: Posterior, nodes: Sequence[Node], most: int = 20_000, fineness: int = 1
) -> States:
    """States that settle the unknowns in the nodes; other variables stay free."""
    unknowns = unknowns_in(*nodes)
    if not unknowns:
        return States({}, np.ones(1), [], "exact")
    if (quantity := bottleneck(nodes)) is not None:
        belief = Belief(posterior, quantity)
        if belief.law and is_deterministic(belief.method) and not belief.law.atoms():
            return _states_of_number(belief, nodes, fineness)
    for fine in (True, False):
        found = cloud_states(posterior, unknowns, fine)
        if len(found.weights) <= most or found.is_exact:
            return found
    return drawn_states(posterior, unknowns, most)


def cloud_states(posterior: Posterior, nodes: Sequence[Node], fine: bool = False) -> States:
    """The engine's own points of the nodes."""
    cloud = posterior.points(nodes, fine=fine)
    others = cloud.others()
    # Other weights may use other points, which must be within reach of a reweighting.
    weights = cloud.weights + (1e-15 * np.mean(others, axis=0) if others else 0)
    holders = {node: Variable("point", node.shape) for node in nodes}
    values = {v: x.astype(float) for v, x in zip(holders.values(), cloud.values, strict=True)}
    method = simulated(cloud.method) if cloud.is_random else cloud.method
    return States(values, weights, others, method, cloud.is_random, holders).where(weights > 1e-30)


def _states_of_number(belief: Belief, nodes: Sequence[Node], fineness: int) -> States:
    """Its values, or the nodes of a rule that breaks at the corners of the given nodes."""
    law, holder = belief.law, Variable("state")
    assert law
    holders = {belief.node: holder}
    if law.support.discrete:
        terms = terms_of(law)
        points, weights, method = terms.points, np.exp(terms.log), belief.method
        is_thinned = bool((terms.widths > 1).any())
        others = [weights * (np.arange(len(points)) % 2)] if is_thinned else []
    else:
        regime = _regime(g.substitute_all(nodes, holders), holder)
        points, (weights, *others) = _integration_rules(law, regime, fineness)
        method, is_thinned = "quadrature", False
    for variant in law.variants():
        change = function_of(variant.log_density)(points) - function_of(law.log_density)(points)
        others.append(weights * np.nan_to_num(np.exp(change), nan=1, posinf=1))
    found = States(
        {holder: points}, weights, others, method, holders=holders, is_thinned=is_thinned
    )
    return found._replace(can_refine=not law.support.discrete).where(weights > 0)


def _regime(nodes: Sequence[Node], x: Variable) -> Function | None:
    """On which side of each of the nodes' corners a value of x lies."""
    marks = [g.flatten(mark) for mark in g.switches(nodes) if mark.free == {x}]
    if not 0 < sum(mark.size for mark in marks) <= _MAX_SWITCHES:
        return None
    sides = g.Program([x], [g.concatenate(marks) > 0])
    return lambda at: sides(at)[0]


def _integration_rules(
    law: Distribution, regime: Function | None, fineness: int
) -> tuple[Array, Array]:
    """Points, and their probabilities by a fine and a coarse rule; the outermost take the tails."""
    log_density = function_of(law.log_density)
    seeds = g.value_of(law.quantile(g.constant(SEED_LEVELS)))
    points, widths = lay_panels(log_density, law.support.bounds, seeds, regime, fineness)
    rules = np.nan_to_num(np.exp(log_density(points)), posinf=0) * widths
    rules[:, 0] += g.value_of(law.cdf(g.constant(points[0])))
    rules[:, -1] += g.value_of(law.sf(g.constant(points[-1])))
    return points, rules


def error_of(found: Constant) -> Array:
    return np.broadcast_to(0.0 if found.error is None else found.error, found.shape)


def combined(whole: Node, parts: Iterable[Constant]) -> Constant:
    """A number computed from the parts, named after the roughest of their methods."""
    method = max((part.method or "exact" for part in parts), key=roughness)
    return Constant(g.value_of(whole), error_of(g.as_constant(whole)), method)


def most_accurate(*ways: Node) -> Constant:
    """Of several ways to compute one number."""
    usable = [g.as_constant(way) for way in ways if np.isfinite(g.value_of(way))] or [
        g.as_constant(ways[0])
    ]
    return min(usable, key=lambda way: float(np.nan_to_num(error_of(way), nan=np.inf)))
