"""The posterior of a model, and the questions that every query is built from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import count as naturals
from itertools import islice
from typing import TypeVar

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.errors import Improper, Problem
from bayeslang.graph import Constant, Node, Variable
from bayeslang.inference.answers.expectation import expectation, require_defined
from bayeslang.inference.answers.laws import law
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.point_sets import point_sets
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.answers.solver_check import density_error, method_of_known, solver_method
from bayeslang.inference.budget import Goal
from bayeslang.inference.compound import compound
from bayeslang.inference.engine import AUTO, Choice, Engine
from bayeslang.inference.fit import TOLERANCE, Handover, MonteCarlo
from bayeslang.inference.joint import Joint, end_to_end, listed
from bayeslang.inference.methods.attempts import Attempts, Solution
from bayeslang.inference.methods.routes import automatic
from bayeslang.inference.mode_search.modes import nowhere_possible
from bayeslang.inference.model import Model, Observation, Special, Unknown
from bayeslang.inference.points import Points
from bayeslang.inference.resolving.equalities import marginal_density
from bayeslang.inference.resolving.pieces import Part, Piece, independent, join, require_acyclic
from bayeslang.inference.resolving.resolve import Resolver
from bayeslang.inference.resolving.sufficiency import summarised, with_stand_ins
from bayeslang.provenance import EXACT, SOLVED, Provenance, roughest

T = TypeVar("T")
Change = Callable[[Model], Model]
Solved = Mapping[Variable, Node]
_DRAWS = 4000
_ROUNDING = 1e-15  # relative, of the known terms of a log density
_REFINEMENTS, _FINE = 6, 1500  # a rule is refined this often, or until it has this many points


class Posterior:
    """Making one costs nothing: only the parts of the model that a question touches are fitted."""

    def __init__(
        self, engine: Engine, model: Model, choice: Choice = AUTO, with_data: bool = True
    ) -> None:
        self.engine, self.model, self.choice, self.with_data = engine, model, choice, with_data
        self._resolvers: dict[tuple[int, ...], Resolver] = {}
        self._conditions: tuple[tuple[Change, Node], ...] = ()  # of a prior, which drops the data
        self.is_checked = True

    def unchecked(self) -> Posterior:
        """One that makes do with a fit that failed its checks, so that it can be looked at."""
        lenient = copy(self)
        lenient.is_checked = False
        return lenient

    def given(self, event: Node) -> Posterior:
        return self._changed(lambda model: model.given(event), event)

    def weighted(self, log: Node) -> Posterior:
        return self._changed(lambda model: model.observe(Observation(log)), log)

    def _changed(self, change: Change, node: Node) -> Posterior:
        if self.with_data:
            return self.with_model(change(self.model))
        changed = self.prior()
        changed._conditions = (*self._conditions, (change, node))
        return changed

    def prior(self) -> Posterior:
        return Posterior(self.engine, self.model, self.choice, with_data=False)

    def with_model(self, model: Model) -> Posterior:
        return Posterior(self.engine, model, self.choice, self.with_data)

    def whole_model(self, nodes: Iterable[Node]) -> tuple[tuple[int, ...], Model]:
        """The model together with the `model` blocks that it, or the nodes, reach into."""
        model, homes = self.model, {}
        own, asked = set(model.unknowns), g.free_in([*nodes, *[n for _, n in self._conditions]])
        reached = g.in_order(model.free | asked)
        for v in reached:  # which grows, since a regression's predictions build on its block
            if isinstance(v, Unknown) and v not in own and v.home and id(v.home) not in homes:
                homes[id(v.home)] = v.home
                reached += g.in_order(v.home.free)
        for home in homes.values():
            model = model.joined(home)
        samples = summarised(model, asked) if self.with_data else {}
        return (*homes, *map(id, samples)), with_stand_ins(model, samples)

    def resolver(self, nodes: Iterable[Node] = ()) -> Resolver:
        key, model = self.whole_model(nodes)
        if key not in self._resolvers:
            used = model if self.with_data else model._replace(observations=(), seen=())
            for change, _ in self._conditions:
                used = change(used)
            self._resolvers[key] = Resolver(used, model, self._empirical)
        return self._resolvers[key]

    def resolve(self, node: Node) -> Node:
        return self.resolver([node]).resolve(node)

    def is_discrete(self, node: Node) -> bool:
        return g.is_discrete(self.resolve(node))

    def prior_of(self, unknown: Unknown) -> Distribution | None:
        first = self.resolver([unknown]).priors_of(unknown)[0]
        source = first.source
        return source if first.target is unknown and isinstance(source, Distribution) else None

    def _empirical(self, unknown: Unknown) -> Constant:
        """An empirical prior is itself the answer to a query, which the prior supplies."""
        whole = self.whole_model([unknown])[1]
        source = next(
            p.source for p in whole.priors if p.kind == "empirical" and unknown in p.cells
        )
        assert isinstance(source, Special) and source.estimate
        return source.estimate(Posterior(self.engine, self.model, self.choice), unknown)

    def _follows(self, resolver: Resolver, v: Variable) -> bool:
        """Whether the variable can be left to its prior, as long as nothing observed uses it."""
        is_forecast = any(u.is_prediction for u in resolver.owner[v].cells)
        is_named = not (self.choice.is_automatic or self.choice.is_exact) and not is_forecast
        return not is_named and v in resolver.piece_of(v).conditionals

    def _pieces(
        self, resolver: Resolver, wanted: Iterable[Variable], everything: bool = False
    ) -> tuple[list[Piece], dict[Variable, Distribution]]:
        """The pieces that must be fitted, and the variables that merely follow from them."""
        observed = [resolver.likelihood(observation) for observation in resolver.model.observations]
        seen = [resolver.piece(prior) for u in resolver.seen for prior in resolver.priors_of(u)]
        asked = resolver.ancestry(wanted)
        for i, own in enumerate(observed):
            if own.equality:
                used = set(asked).union(*[p.free for p in observed + seen if p is not own])
                observed[i] = self._marginalised(resolver, own, used)
        needed = {v for v in asked if everything or not self._follows(resolver, v)}
        fitted = resolver.ancestry(needed.union(*[p.free for p in observed + seen]))
        priors = {id(p): p for p in [*map(resolver.piece_of, fitted), *seen]}
        pieces = {v: resolver.piece_of(v) for v in asked}
        following = {v: p.conditionals[v] for v, p in pieces.items() if id(p) not in priors}
        drawn = {v: dist for piece in priors.values() for v, dist in piece.conditionals.items()}
        require_acyclic(drawn | following)
        return [*priors.values(), *observed], following

    def _marginalised(self, resolver: Resolver, piece: Piece, used: set[Variable]) -> Piece:
        """An observed sum, say, needs only its own distribution while its terms are not used."""
        priors = {v: resolver.piece_of(v) for v in piece.free}
        above = [prior.free - prior.supports.keys() for prior in priors.values()]
        spare = piece.free.difference(resolver.ancestry(used.union(*above)))
        unseen = {v: priors[v].conditionals[v] for v in spare if self._follows(resolver, v)}

        def make() -> Piece:
            log = marginal_density(piece.equality, unseen) if piece.equality else None
            return piece if log is None else Piece.of({}, [log])

        key = (piece.equality, *[(v, unseen[v].args) for v in g.in_order(unseen)])
        return self.engine.remember(key, make)

    def parts_behind(self, node: Node) -> list[Part]:
        """All of the model that bears on the node."""
        free = self.resolve(node).free
        pieces = self._pieces(self.resolver([node]), free, everything=True)[0]
        return [part for part in independent(pieces) if part.variables & free]

    def joint_behind(self, node: Node) -> tuple[Node, Joint]:
        """The node in the variables of inference, and the density of all that bears on it."""
        joint, solved = join([piece for part in self.parts_behind(node) for piece in part.pieces])
        return g.substitute(self.resolve(node), solved), joint

    def _parts(self, pieces: list[Piece]) -> list[Part]:
        """Independent parts are fitted apart, unless a start or a proposal lists them together."""
        if self.choice.options.keys() & {"start", "proposal"}:
            return [Part(frozenset().union(*[piece.free for piece in pieces]), pieces)]
        return independent(pieces)

    def _attempts(self, pieces: list[Piece], choice: Choice) -> tuple[Attempts, Solved]:
        def make() -> tuple[Attempts, Solved, object]:
            joint, solved = join(pieces)
            kept_alive = pieces, choice  # so that the identities in the key are safe
            return _routes(joint, choice, self.engine.rng("fit", joint.names)), solved, kept_alive

        return self.engine.remember((*map(id, pieces), choice.key), make)[:2]

    def _solution(
        self, pieces: list[Piece], choice: Choice, let_down: int, tails: bool = True
    ) -> Solution:
        try:
            attempts, solved = self._attempts(pieces, choice)
            return attempts.solution(let_down, self.is_checked, tails)._replace(solved=solved)
        except Improper:
            if self.with_data:
                raise
        names = listed(v.name for piece in pieces for v in piece.supports)
        message = f"The prior of {names} is improper: it has no finite integral."
        raise Problem("improper", message, "Ask for the posterior instead.")

    def network(
        self, nodes: Sequence[Node], let_down: int = 0
    ) -> tuple[Network, list[Node], list[Solution]]:
        resolver = self.resolver(nodes)
        values = [resolver.resolve(node) for node in g.substitute_all(nodes, resolver.model.pinned)]
        others = resolver.parameters() if self.choice.is_textbook else ()
        pieces, conditionals = self._pieces(resolver, g.free_in([*values, *others]))
        touched = g.free_in(values).union(*[dist.free for dist in conditionals.values()])
        parts = [p for p in self._parts(pieces) if p.variables & touched or not p.variables]
        solutions = [self._solution(part.pieces, self.choice, let_down) for part in parts]
        steps = [step for solution in solutions for step in solution.plan.steps]
        conditionals |= {step.variable: step.conditional for step in steps}
        fits = {v: s.fit for s in solutions for v in s.plan.core.supports if v not in conditionals}
        for merged in [m for solution in solutions for m in solution.replacements]:
            conditionals = {v: dist.substitute(merged) for v, dist in conditionals.items()}
            values = g.substitute_all(values, merged)
            fits = {v: fit for v, fit in fits.items() if v not in merged}
        method = roughest(step.method for step in steps)
        joints = [self._attempts(part.pieces, self.choice)[0].joint for part in parts]
        priors = {v: prior for joint in joints for v, prior in joint.priors.items()}
        priors |= {step.variable: Point(end_to_end(step.parts)) for step in steps if step.parts}
        network = Network(self.engine, self.choice, conditionals, fits, method, priors)
        if self.choice.is_automatic:
            network.last_words = {s.fit for s in solutions if s.is_last_word or not s.fit.longer}
        if self.is_checked:
            known = self._known_solutions([piece for part in parts for piece in part.pieces])
            network.method = roughest([method, known, solver_method(network, values)])
        return network, values, solutions

    def _known_solutions(self, pieces: list[Piece]) -> Provenance:
        """Read from the observations as written, since a piece has summed its known numbers."""
        free = frozenset().union(*[piece.free for piece in pieces])
        logs = [seen.log_likelihood for seen in self.model.observations if self.with_data]
        logs = [log for log in logs if not log.free or self.resolve(log).free & free]
        priors = [dist for piece in pieces for dist in piece.conditionals.values()]
        return method_of_known(logs + [arg for prior in priors for arg in prior.args])

    def _with_fallback(self, attempt: Callable[[int, list[Solution]], T]) -> T:
        """If the fits that an attempt lists let its question down, ask it again of the next."""
        for let_down in naturals():
            used: list[Solution] = []
            try:
                return attempt(let_down, used)
            except Handover as failure:
                cause = failure
            may_go_on = self.choice.is_automatic and self.is_checked
            if not may_go_on or all(solution.is_last_word for solution in used):
                break
        hint = "Try another method or tighter priors, or ask for a median or a probability."
        raise Problem("unreliable", f"No reliable answer: {cause}.", hint)

    def ask(self, nodes: Sequence[Node], question: Callable[..., T]) -> T:
        """Put a question to the network, and to the nodes in its variables."""

        def attempt(let_down: int, used: list[Solution]) -> T:
            network, values, used[:] = self.network(nodes, let_down)
            return question(network, *values)

        return self._with_fallback(attempt)

    def expect(self, node: Node) -> Constant:
        return require_defined(self.ask([node], expectation))

    def law(self, node: Node) -> Distribution | None:
        if not node.shape:
            return self.ask([node], law).dist
        dist = self.ask(
            [node], lambda network, value: compound(value, network.conditionals, jointly=True)
        )
        return None if dist.free or dist.shape != node.shape else dist

    def conditional(self, node: Node, given: Collection[Unknown]) -> Distribution | None:
        resolver = self.resolver([node, *given])
        value = resolver.resolve(node)
        back = dict(zip(resolver.define(given), g.in_order(given), strict=True))
        following = self.prior()._pieces(resolver, value.free)[1]
        dist = compound(value, following, keep=g.free_in(back), jointly=True)
        dist = dist.substitute({definition: u for definition, u in back.items() if definition.free})
        return dist if dist.free <= set(given) and not isinstance(dist, Point) else None

    def points(self, nodes: Sequence[Node], fine: bool = False) -> Points:
        """Weighted values of the nodes: a rule's if there is one, and otherwise draws."""

        def choose(network: Network, *values: Node) -> Points:
            for points in islice(point_sets(network, values), _REFINEMENTS if fine else 1):
                if points.count > _FINE:
                    break
            return points.holding(nodes, points.evaluate_all(values))

        return self.ask(nodes, choose)

    def draws(self, nodes: Sequence[Node], count: int | None = None) -> Points:
        """Values of the nodes, of equal weight: a sampler's own, unless a count is given."""

        def take(network: Network, *values: Node) -> Points:
            fits = [
                fit.points for fit in network.fits_behind(values) if isinstance(fit, MonteCarlo)
            ]
            own = [x.count for x in fits if x.chains or "draws" in self.choice.options]
            points = simulate(network, values, count or max(own, default=_DRAWS))
            held = points.holding(nodes, points.evaluate_all(values))
            return replace(held, chains=points.chains if points.count in own else 0)

        return self.ask(nodes, take)

    def log_evidence(self, is_relative: bool = False, shared: Iterable[Piece] = ()) -> Constant:
        """The constants of the shared priors are left out; if it is relative, those of all."""
        cancelled = set(map(id, shared))
        pieces = self._pieces(self.resolver(), ())[0]
        logs = [self._log_integral(part.pieces, self.choice) for part in self._parts(pieces)]
        constants = [
            -self._log_constant(piece)
            for piece in pieces
            if piece.normalisation != "included" and not (is_relative or id(piece) in cancelled)
        ]
        total = g.add_all([Constant(np.zeros(()), np.zeros(()), EXACT), *logs, *constants])
        assert isinstance(total, Constant)
        return total

    def improper_priors(self) -> list[Piece]:
        """Of those that the evidence rests on."""
        found = []
        for piece in self._pieces(self.resolver(), ())[0]:
            try:
                if piece.normalisation != "included":
                    self._log_constant(piece)
            except Improper:
                found.append(piece)
        return found

    def _log_constant(self, prior: Piece) -> Constant:
        if prior.normalisation == "missing":
            with suppress(Improper):
                return self._log_integral([prior], AUTO)
        names = listed(v.name for v in prior.supports) or "a parameter"
        raise Problem(
            "improper",
            f"The evidence depends on the arbitrary constant in the improper prior of {names}.",
            f"Give {names} a proper prior.",
        )

    def _log_integral(self, pieces: list[Piece], choice: Choice) -> Constant:
        def attempt(let_down: int, used: list[Solution]) -> Constant:
            used.append(self._solution(pieces, choice, let_down, tails=False))
            fit = used[0].fit
            (value, error), shift = fit.log_evidence(), density_error(self.engine, fit)
            methods = [fit.method, self._known_solutions(pieces), SOLVED if shift else None]
            # Terms such as the log factorial of a vast count cancel, and leave their rounding.
            rounding = _ROUNDING * abs(self._attempts(pieces, choice)[0].joint.constant)
            error = error + shift + (rounding if rounding > TOLERANCE else 0)
            return Constant(value, error, roughest(methods))

        return self._with_fallback(attempt)

    def diagnostics(self, node: Node) -> list[tuple[Provenance, dict[str, float]]]:
        fits = [solution.fit for solution in self.network([node])[2]]
        return [(fit.method, fit.diagnostics) for fit in fits if fit.diagnostics]


def _routes(joint: Joint, choice: Choice, rng: np.random.Generator) -> Attempts:
    if not joint.constant > -np.inf:
        raise nowhere_possible(joint.names)
    if choice.is_automatic:
        return automatic(joint, rng, Goal.of(choice.options))
    from bayeslang.inference.methods.registry import by_name

    return by_name(joint, choice, rng)
