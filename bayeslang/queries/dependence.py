"""Which unknowns bear on which, as far as the model's statements show."""

from collections.abc import Iterable, Sequence

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.graph import Node
from bayeslang.inference.joint import parents_first
from bayeslang.inference.model import Model, Prior, Special, Unknown, cells_of
from bayeslang.inference.posterior import Posterior

Cell = tuple[Unknown, int]  # an element, by its flat position
_TRIED = 30  # candidates for a bottleneck, as each costs a walk of the graph


def unknowns_in(*nodes: Node) -> list[Unknown]:
    return [v for v in g.in_order(g.free_in(nodes)) if isinstance(v, Unknown)]


def log_prior_of(prior: Prior) -> Node | None:
    """As it was declared; None if it has no formula."""
    source = prior.source
    if isinstance(source, Distribution):
        inside = source.support.contains(prior.target)
        return g.total(g.guard(inside, 0.0)) + g.total(source.log_density(prior.target))
    if isinstance(source, Special) and source.density is not None:
        return g.total(g.log(source.density))
    return g.constant(0.0) if prior.kind == "flat" else None


def passes_through(nodes: Sequence[Node], part: Node) -> bool:
    """Whether unknowns reach the nodes only by way of this part of them."""
    reached = g.walk(nodes, lambda node: node is not part)
    return not any(isinstance(node, Unknown) and node is not part for node in reached)


def bottleneck(nodes: Sequence[Node]) -> Node | None:
    """The one number, if there is one, through which the unknowns reach the nodes."""
    wanted = frozenset(unknowns_in(*nodes))
    candidates = [node for node in g.walk(nodes) if node.free == wanted and not node.shape]
    return next((node for node in candidates[:_TRIED] if passes_through(nodes, node)), None)


def parents(posterior: Posterior, unknowns: Iterable[Unknown]) -> set[Unknown]:
    """The other unknowns that the priors and domains of these mention, or share a prior with."""
    children = set(unknowns)
    found = {v for u in children if u.domain for v in u.domain.low.free | u.domain.high.free}
    for prior in posterior.whole_model(children)[1].priors:
        if not children.isdisjoint(prior.cells):
            found |= prior.source.free | set(prior.cells)
    return {v for v in found - children if isinstance(v, Unknown)}


def ancestors(posterior: Posterior, unknowns: Iterable[Unknown]) -> set[Unknown]:
    """The unknowns themselves too."""
    found = parents_first(unknowns, lambda v: parents(posterior, [v]))
    return {v for v in found if isinstance(v, Unknown)}


def _observed_together(model: Model) -> list[set[Unknown]]:
    terms: list[Node] = [observation.log_likelihood for observation in model.observations]
    terms += [unknown for unknown, _ in model.seen]
    groups = dict.fromkeys(term.free for term in terms)
    return [{v for v in group if isinstance(v, Unknown)} for group in groups]


def observed(posterior: Posterior, nodes: Iterable[Node]) -> set[Unknown]:
    """The unknowns that an observation mentions, in the models that the nodes reach into too."""
    return set().union(*_observed_together(posterior.whole_model(nodes)[1]))


def are_independent(posterior: Posterior, first: list[Unknown], second: list[Unknown]) -> bool:
    """Whether no chain of priors and observations joins them."""
    links = _observed_together(posterior.whole_model([*first, *second])[1])
    relevant = ancestors(posterior, {*first, *second}.union(*links))
    links += [{v} | parents(posterior, [v]) for v in relevant]
    reached, size = set(first), 0
    while len(reached) > size:
        size = len(reached)
        reached = reached.union(*[link for link in links if not link.isdisjoint(reached)])
    return reached.isdisjoint(second)


def law_given(posterior: Posterior, node: Node, given: set[Unknown]) -> Distribution | None:
    """The node's law in terms of these unknowns, if the others still follow their priors."""
    others = (
        set(parents_first(unknowns_in(node), lambda v: parents(posterior, [v]) - given)) - given
    )
    if not others.isdisjoint(ancestors(posterior, given | observed(posterior, [node]))):
        return None
    return posterior.conditional(node, given)


def cells_read(node: Node) -> set[Cell]:
    """The elements of unknowns that a node may depend on."""
    found: set[Cell] = set()
    pending, visited = [node], set()
    while pending:
        part = pending.pop()
        if part.free and part not in visited:
            visited.add(part)
            cells = cells_of(part) if not part.args or part.primitive.moves else None
            found.update((v, int(i)) for v, flat in cells or () for i in flat)
            pending += part.args if cells is None else ()
    return found
