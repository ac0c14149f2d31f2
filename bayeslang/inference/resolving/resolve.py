"""From unknowns as declared to variables with supports and densities.

Each prior becomes a `Piece`, and each unknown an expression in the pieces' variables: a value that
was seen is a constant in it, and a spike is a choice between a point and a variable.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.limited import Limited
from bayeslang.distributions.structured.base import Structured
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.events import settle_equalities, with_ties
from bayeslang.inference.joint import listed, parents_first
from bayeslang.inference.model import Inherited, Model, Observation, Prior, Source, Special, Unknown
from bayeslang.inference.resolving.equalities import as_equality
from bayeslang.inference.resolving.pieces import Piece, circular
from bayeslang.inference.resolving.priors import (
    Kernel,
    as_piece,
    expand_mixture,
    expand_structured,
    inherit,
)
from bayeslang.inference.resolving.ranges import require_in_range


class Resolver:
    """What it derives is cached on the statements, so that a later query finds the same fits."""

    def __init__(self, model: Model, declared: Model, empirical: Callable[[Unknown], Node]) -> None:
        self.model, self._empirical = model, empirical
        self.declared = declared  # with the observations, which a Jeffreys prior needs in any case
        self.seen = dict(model.seen)
        self.definitions: dict[Any, Node] = {}
        self.owner: dict[Variable, Prior] = {}
        self.supports: dict[Variable, Support] = {}
        self._priors: dict[Unknown, list[Prior]] = {}
        self._pieces: dict[Prior, Piece] = {}
        self._defining: set[Unknown] = set()
        for whole in model.priors:
            for prior in whole.derived("apart", whole.apart):
                for unknown in prior.cells:
                    self._priors.setdefault(unknown, []).append(prior)

    def resolve(self, node: Node) -> Node:
        self.define(node.free)
        return with_ties(settle_equalities(g.substitute(node, self.definitions)))

    def define(self, variables: Iterable[Variable]) -> tuple[Node, ...]:
        unknowns = [v for v in g.in_order(variables) if isinstance(v, Unknown)]
        for unknown in unknowns:
            if unknown in self._defining:
                raise circular(unknown.name)
            if unknown not in self.definitions:
                self._defining.add(unknown)
                try:
                    self.definitions[unknown] = self._define(unknown)
                finally:
                    self._defining.discard(unknown)
        return tuple(self.definitions[unknown] for unknown in unknowns)

    def parameters(self) -> tuple[Node, ...]:
        """The definitions of those that have a prior."""
        return self.define(unknown for unknown in self._priors if not unknown.is_prediction)

    def priors_of(self, unknown: Unknown) -> list[Prior]:
        priors = self._priors.get(unknown, [])
        if sum(len(prior.cells[unknown]) for prior in priors) < unknown.size:
            covered = np.concatenate([[], *[prior.cells[unknown] for prior in priors]])
            first = np.setdiff1d(np.arange(unknown.size), covered)[0]
            name = unknown.element_names()[first] if priors else unknown.name
            hint = f"Give it one: prior {name} ~ Normal(0, 1)"
            raise Problem("name", f"{name} has no prior.", hint)
        return priors

    def domain(self, prior: Prior, unknown: Unknown) -> Support | None:
        """For the elements that the prior covers."""
        if (domain := unknown.domain_under(prior)) is None:
            return None
        self.define(domain.free)
        domain = domain.substitute(self.definitions)
        is_whole = prior.target is unknown
        return domain if is_whole else domain.select(prior.places(unknown), unknown.shape)

    def piece(self, prior: Prior) -> Piece:
        self.define(prior.cells)
        if prior not in self._pieces:
            limits = [v for u in prior.cells if (own := u.domain_under(prior)) for v in own.free]
            key: tuple[Any, ...] = self.define({*prior.source.free, *limits, *prior.cells})
            if prior.kind == "jeffreys":
                key = (*key, self.declared.observations, self.declared.priors)
            if isinstance(prior.source, Distribution):
                require_in_range(prior.source, self.resolve, self.supports)
            self._pieces[prior] = prior.derived(key, partial(self._as_piece, prior))
        return self._pieces[prior]

    def _as_piece(self, prior: Prior) -> Piece:
        target, source = self.resolve(prior.target), self.source_of(prior)
        is_seen = not self.seen.keys().isdisjoint(prior.cells)
        if prior.kind == "empirical" or (isinstance(source, Point) and not is_seen):
            return Piece({}, (), 0.0)
        own = [v for v in g.in_order(target.free) if self.owner.get(v) is prior]
        supports = {v: self.supports[v] for v in own}
        domains = {u: domain for u in prior.cells if (domain := self.domain(prior, u))}
        return as_piece(prior, target, self._resolved(prior, source), supports, domains, is_seen)

    def _resolved(self, prior: Prior, source: Source) -> Distribution | Kernel:
        if isinstance(source, Distribution):
            return source.substitute(self.definitions)
        if isinstance(source, Special) and source.density is not None:
            return Kernel(prior.kind, g.log(self.resolve(source.density)))
        if prior.kind == "jeffreys":
            from bayeslang.inference.resolving.jeffreys import jeffreys_log_density

            return Kernel(prior.kind, self.resolve(jeffreys_log_density(self.declared, prior)))
        return Kernel(prior.kind)

    def piece_of(self, v: Variable) -> Piece:
        return self.piece(self.owner[v])

    def ancestry(self, roots: Iterable[Variable]) -> list[Variable]:
        found = parents_first(roots, lambda v: self.piece_of(v).free if v in self.owner else ())
        return [v for v in found if v in self.owner]

    def likelihood(self, observation: Observation) -> Piece:
        def reduce() -> Piece:
            if observation.dist:
                require_in_range(observation.dist, self.resolve, self.supports)
            term = observation.log_likelihood
            if observation.is_event and term.args[0].op == "equal":
                sides = [g.broadcast(self.resolve(side), term.shape) for side in term.args[0].args]
                if g.equals(term.args[1], 0) and (equality := as_equality(*sides)):
                    return Piece({}, (), 0.0, equality=equality)
            log = self.resolve(term)
            is_bounded = observation.dist is not None or log.bounds[1] < np.inf
            return Piece.of({}, [log], may_diverge=not is_bounded)

        return observation.derived(self.define(observation.log_likelihood.free), reduce)

    def _define(self, unknown: Unknown) -> Node:
        if not unknown.size:
            return g.constant(np.zeros(unknown.shape))
        priors = self.priors_of(unknown)
        domains = [unknown.domain_under(prior) for prior in priors]
        if len(priors) > 1 and any(domain and domain.structure for domain in domains):
            message = f"The elements of {unknown.name} limit each other, so they need one prior."
            raise Problem("type", message)
        values = tuple(self._values(prior, unknown) for prior in priors)
        if priors[0].target is unknown:
            return values[0]
        places = [prior.cells[unknown] for prior in priors]
        return priors[0].derived(
            (unknown, values), partial(g.assemble, values, places, unknown.shape)
        )

    def source_of(self, prior: Prior) -> Source:
        """A scale that is fixed at zero, as in complete pooling, leaves a point."""
        source = prior.source
        if isinstance(source, Member) and source.family.is_location_scale:
            location, scale = source.args[-2:]
            is_own = not source.free.isdisjoint(prior.cells)
            if scale.free and not is_own and g.equals(self.resolve(scale), 0):
                return Point(location)
        return source

    def _values(self, prior: Prior, unknown: Unknown) -> Node:
        """The elements of the unknown that this prior covers, in the order of its cells."""
        source, places = self.source_of(prior), prior.places(unknown)
        known = g.value_of(self.seen[unknown]).ravel()[places] if unknown in self.seen else np.nan
        is_tied = isinstance(source, Structured) and source.is_degenerate and np.isnan(known).any()
        if not (np.isnan(known).all() or is_tied):
            return self._partly_seen(prior, unknown, known)
        if isinstance(source, Point):
            return g.broadcast(self.resolve(source.x), prior.target.shape)
        if prior.kind == "empirical":
            return g.take(g.flatten(self._empirical(unknown)), places)
        if found := self._with_own_variables(prior, unknown):
            self._pieces[prior], value = found
            self.supports |= found[0].supports
            self.owner |= dict.fromkeys(found[0].supports, prior)
            return prior.share_of(unknown, value)
        support = self._support(prior, unknown)
        if support.structure and len(prior.cells) > 1:  # one simplex spread over several names
            return prior.share_of(unknown, self._variable(prior, None, prior.target.shape, support))
        return self._variable(prior, unknown, np.shape(places), support)

    def _partly_seen(self, prior: Prior, unknown: Unknown, known: Array) -> Node:
        if isinstance(prior.source, Inherited) or prior.kind == "empirical":
            raise Problem("type", f"{unknown.name} cannot be fixed at a value under this prior.")
        support, gaps = self._support(prior, unknown), np.isnan(known).ravel()
        if not gaps.any():
            return prior.derived((unknown, self.seen[unknown]), partial(g.constant, known))
        if support.structure:
            raise Problem("type", f"Only all of {unknown.name} can be given a value, not a part.")
        places = [np.flatnonzero(gaps), np.flatnonzero(~gaps)]
        rest = support.select(places[0], known.shape)
        variable = self._variable(prior, unknown, places[0].shape, rest)
        parts = [variable, g.constant(known.ravel()[~gaps])]
        return prior.derived(variable, partial(g.assemble, parts, places, known.shape))

    def _variable(
        self, prior: Prior, unknown: Unknown | None, shape: g.Shape, support: Support
    ) -> Variable:
        name = listed(u.name for u in prior.cells) if unknown is None else unknown.name
        key = (unknown, shape, support.bounds, *[self.seen.get(u) for u in prior.cells])
        variable = prior.derived(
            key, partial(Variable, name, shape, support.bounds, support.discrete)
        )
        self.owner[variable], self.supports[variable] = prior, support
        return variable

    def _with_own_variables(self, prior: Prior, unknown: Unknown) -> tuple[Piece, Node] | None:
        """For a prior that is best written as an expression in other variables."""
        source = prior.source
        if isinstance(source, Inherited):
            return prior.derived("inherited", partial(inherit, prior, source))
        if isinstance(source, Special) or not source.free.isdisjoint(prior.cells):
            return None
        if isinstance(source, Structured):
            return self._structured(prior, source)
        if not isinstance(source, Mixture | Limited):
            return None
        for tied in [p for p in source.parts if isinstance(p, Structured) and p.is_degenerate]:
            message = f"This {tied.name} ties its elements, so it cannot be part of a mixed prior."
            raise Problem("type", message, "Give the Mixture to its sd instead.")
        return prior.derived(
            ("expanded", self.define(source.free)),
            lambda: expand_mixture(
                unknown, prior.target.shape, source.substitute(self.definitions)
            ),
        )

    def _structured(self, prior: Prior, source: Structured) -> tuple[Piece, Node] | None:
        """None where a domain or a value that was seen needs the elements themselves."""
        seen = {u: self.seen[u] for u in prior.cells if u in self.seen}
        is_limited = any(u.domain for u in prior.cells)
        if (seen or is_limited) and not source.is_degenerate:
            return None
        if is_limited:
            names = listed(u.name for u in prior.cells)
            message = (
                f"This {source.name} ties the elements of {names}, so they can have no domain."
            )
            raise Problem("type", message, "State the limits with observe.")
        require_in_range(source, self.resolve, self.supports)
        resolved = source.with_args([self.resolve(arg) for arg in source.args])
        key = ("expanded", self.define(source.free), *seen.values())
        return prior.derived(key, partial(expand_structured, prior, resolved, seen))

    def _support(self, prior: Prior, unknown: Unknown) -> Support:
        domain, source = self.domain(prior, unknown), prior.source
        own = (
            source.support if isinstance(source, Distribution) else getattr(source, "within", None)
        )
        if own is None:
            return domain or REAL
        is_shared = len(prior.cells) > 1 and own.low.shape + own.high.shape
        if is_shared or not own.free.isdisjoint(self._defining):
            own = own.widest()
        self.define(own.free)
        support = own.substitute(self.definitions)
        support = support.intersect(domain) if domain else support
        low, high = support.bounds
        if low > high or (low == high and not support.discrete):
            raise Problem("value", f"The prior of {unknown.name} has no values in its domain.")
        return support
