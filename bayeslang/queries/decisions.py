"""Bayes actions and rules, their risks, and what information is worth."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.distributions.composite import Point
from bayeslang.distributions.support import between
from bayeslang.errors import Impossible, Improper, Problem, Undefined
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.fit import CONTRACT
from bayeslang.inference.model import Prior, Unknown, cells_of
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import QUADRATURE, Provenance
from bayeslang.queries import rules
from bayeslang.queries.actions import RUINOUS, Options, require_finite
from bayeslang.queries.belief import Belief
from bayeslang.queries.chooser import Chooser, regrets
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.experiments import Experiment
from bayeslang.queries.outcomes import Table
from bayeslang.queries.refinement import best_action, least_of
from bayeslang.queries.risks import BayesRule
from bayeslang.queries.states import combined, most_accurate, states_of

Action = str | Constant
_SHOWN_OUTCOMES, _SHOWN_RULES = 32, 5000
_NEGLIGIBLE = 1e-9  # of the states' weight; an endless regret in so few is the search's failure
_FEW_ACTIONS = 8  # the least of so many losses has few enough corners to integrate
_SAMPLED_ERROR = 0.02  # of the largest risk, the error given to a minimax risk over drawn states


def choose_action(
    posterior: Posterior,
    losses: Mapping[Any, Node],
    experiment: Node | None = None,
    is_utility: bool = False,
) -> Decision:
    """Among actions that are words or numbers, each with its own loss."""
    if not losses:
        raise Problem("value", "There are no actions to decide among.")
    index = Variable("action", bounds=(0, len(losses) - 1), discrete=True)
    signed = {name: _as_loss(loss, is_utility) for name, loss in losses.items()}
    chosen = g.take(g.stack(list(signed.values())), index)
    options = Options(index, between(*index.bounds, discrete=True), chosen)
    return Decision(posterior, options, experiment, is_utility, signed)


def optimise_action(
    posterior: Posterior,
    action: Variable,
    domain: Support,
    loss: Node,
    experiment: Node | None = None,
    is_utility: bool = False,
) -> Decision:
    """Over a domain of numbers or vectors."""
    if domain.low.free or domain.high.free or domain.structure:
        raise Problem(
            "type",
            f"The domain of {action.name} must be a known interval, range or set.",
            "Put any other restriction into the loss, as an infinite loss.",
        )
    if domain.count < 1 or np.any(g.value_of(domain.low > domain.high)):
        hint = "Write the lower limit first."
        raise Problem("value", f"The domain of {action.name} is empty.", hint)
    options = Options(action, domain, _as_loss(loss, is_utility))
    return Decision(posterior, options, experiment, is_utility)


def _as_loss(value: Node, is_utility: bool) -> Node:
    value = g.number(value) if value.is_truth else value
    return -value if is_utility else value


class _Choice(NamedTuple):
    action: Constant  # a flat vector; for named actions, the position of the name
    costs: list[Constant]  # the expected loss of each named action


class Decision:
    """Costly fields are computed when first read. One that does not apply raises a Problem.

    A utility is held as its negative, and turned back in every number that comes out.
    """

    def __init__(
        self,
        posterior: Posterior,
        options: Options,
        experiment: Node | None,
        is_utility: bool,
        named: dict[Any, Node] | None = None,
    ) -> None:
        self.experiment, self.is_utility = experiment, is_utility
        self._posterior, self._options, self._named = posterior, options, named
        self._unknowns = unknowns_in(options.loss)
        # What `risk` takes a value of; text is passed as its code.
        self.state: Unknown | None = self._unknowns[0] if len(self._unknowns) == 1 else None
        # A mistake shows at once. With an experiment the prior may be improper, so it must wait.
        _ = self.expected if experiment is None else self._plan

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The names of those that apply and are cheap to show, in order."""
        is_finite, is_planned = self._is_finite, self.experiment is not None
        has_rules = is_finite and bool(self.outcomes)
        applies = {
            ("action", "expected", "evpi"): True,
            ("admissible", "minimax"): is_finite,
            ("rule", "bayes_risk", "evsi"): is_planned,
            ("risk",): is_planned and self.state is not None,
            ("outcomes",): bool(self.outcomes),
            ("minimax_rule", "minimax_risk"): has_rules,
            ("admissible_rules",): has_rules
            and len(self._loss_table) ** len(self.outcomes or ()) <= _SHOWN_RULES,
        }
        return tuple(name for names, holds in applies.items() if holds for name in names)

    @cached_property
    def method(self) -> Provenance:
        """Of the expected losses; a rule may exist where they do not."""
        try:
            return g.method_of(self._blind_cost)
        except (Improper, Undefined):
            return QUADRATURE

    @property
    def posterior(self) -> Posterior:
        return self._posterior

    @property
    def is_named(self) -> bool:
        return bool(self._named)

    def state_belief(self) -> Belief:
        """What is believed about the state before any experiment."""
        assert self.state is not None
        return Belief(self._posterior, self.state)

    def loss_functions(self) -> dict[Any, Node]:
        """The loss or utility of each named action; out of a domain, of the Bayes action alone."""
        losses = self._named or {self.action: self._options.at(self._blind.action.value)}
        return {action: _as_loss(loss, self.is_utility) for action, loss in losses.items()}

    def _signed(self, loss: Node) -> Constant:
        return g.as_constant(0 - loss if self.is_utility else loss)

    def _label(self, action: Constant) -> Action:
        if self._named:
            name = list(self._named)[int(action.value[0])]
            return name if isinstance(name, str) else g.constant(name)
        return g.as_constant(g.reshape(action, self._options.action.shape))

    def _choose(self, posterior: Posterior) -> _Choice:
        if not self._named:
            return _Choice(best_action(posterior, self._options), [])
        costs = [posterior.expect(loss) for loss in self._named.values()]
        require_finite(np.min([cost.value for cost in costs]).clip(0))
        return _Choice(g.constant([least_of(posterior, list(self._named.values()), costs)]), costs)

    @cached_property
    def _blind(self) -> _Choice:
        """The choice without the experiment."""
        return self._choose(self._posterior)

    @cached_property
    def _blind_cost(self) -> Constant:
        action, costs = self._blind
        if costs:
            return costs[int(action.value[0])]
        cost = self._posterior.expect(self._options.at(action.value))
        require_finite(cost.value)
        return cost

    @property
    def action(self) -> Action:
        return self._label(self._blind.action)

    @property
    def expected(self) -> dict[Any, Constant] | Constant:
        if self._named:
            return dict(zip(self._named, map(self._signed, self._blind.costs), strict=True))
        return self._signed(self._blind_cost)

    @cached_property
    def evpi(self) -> Constant:
        """What it would be worth to learn the state before acting."""
        blind = self._blind.action.value
        if self._named and len(self._named) <= _FEW_ACTIONS:
            others = list(self._named.values())
            own = others.pop(int(blind[0]))
            regret = reduce(g.maximum, [own - other for other in others], g.as_node(0.0))
            return _at_least_zero(self._posterior.expect(regret))
        return _at_least_zero(_mean_regret(self._posterior, self._options, blind))

    @cached_property
    def _finite_states(self) -> Points | None:
        if self._options.listed is None:
            return None
        variables = self._posterior.resolve(g.add_all(map(g.total, self._unknowns))).free
        if not all(v.discrete and np.isfinite(v.bounds).all() for v in variables):
            return None
        states = states_of(self._posterior, self._unknowns)
        return None if states.is_random else states

    @property
    def _is_finite(self) -> bool:
        return self._finite_states is not None

    @cached_property
    def _loss_table(self) -> Array:
        """A row for each action, and a column for each state."""
        if self._finite_states is None:
            raise Problem(
                "undefined",
                "Dominance and minimax need finitely many actions and states.",
                "Give the parameters a finite domain, or use the Bayes action.",
            )
        return Chooser(self._options, self._finite_states, None).cost_of_each(self._options.listed)

    def _listed(self, position: int) -> Action:
        assert self._options.listed is not None
        return self._label(g.constant(self._options.listed[:, position]))

    @property
    def admissible(self) -> list[Action]:
        return [self._listed(i) for i in rules.undominated(self._loss_table)]

    @property
    def minimax(self) -> Action:
        return self._listed(rules.minimax_rule(self._loss_table[None])[0])

    @property
    def _result(self) -> Node:
        if self.experiment is None:
            hint = "Name a predict variable: decide given y loss …"
            raise Problem("undefined", "This decision has no experiment.", hint)
        return self.experiment

    @cached_property
    def _plan(self) -> Experiment:
        return Experiment(self._posterior, self._result, [self._options.loss])

    def rule(self, outcome: Node) -> Action:
        """The Bayes action after this outcome."""
        after = self._posterior.given(_equality(self._result, outcome, "The outcome"))
        return self._label(self._choose(after).action)

    @cached_property
    def _bayes_rule(self) -> BayesRule:
        def solve(after: Posterior) -> Array:
            return self._choose(after).action.value

        return BayesRule(self._posterior, self._options, self._plan, solve)

    @cached_property
    def _risk_and_saving(self) -> tuple[Constant, Constant]:
        return self._bayes_rule.risk_and_saving(self._blind.action.value)

    @property
    def bayes_risk(self) -> Constant:
        risk, saving = self._risk_and_saving
        return self._signed(most_accurate(risk, self._blind_cost - saving))

    @property
    def evsi(self) -> Constant:
        risk, saving = self._risk_and_saving
        return _at_least_zero(most_accurate(saving, self._blind_cost - risk))

    def risk(self, state: Node) -> Constant:
        """The expected loss of the Bayes rule when this is the true state."""
        rule = self._bayes_rule
        if self.state is None:
            raise Problem("undefined", "A risk function needs losses that depend on one parameter.")
        truth = self._posterior.given(_equality(self.state, state, "The state"))
        try:
            return self._signed(rule.risk(truth))
        except Impossible:
            low, high = self._posterior.resolve(self.state).bounds
            is_in_range = low <= state.bounds[0] and state.bounds[1] <= high
            if not (is_in_range and cells_of(self.state)):
                raise
        # The prior's density is zero there, as at the ends of a Beta; the risk does not need it.
        fixed = self._posterior.model.with_prior(Prior(self.state, Point(state)))
        return self._signed(rule.risk(self._posterior.with_model(fixed)))

    @cached_property
    def _whole_plan(self) -> Experiment:
        """Rules other than Bayes's may use more of an outcome than its sufficient statistic."""
        stakes = [self._options.loss, *self._unknowns]
        return Experiment(self._posterior, self._result, stakes, whole=True)

    @cached_property
    def _risks(self) -> tuple[Table, Array]:
        """The outcomes; and what each action after each of them adds to the risk in each state."""
        if not self._whole_plan.is_finite or not self._is_finite:
            raise Problem(
                "undefined",
                "Rules can be compared only with finitely many actions, states and outcomes.",
                "Use rule and risk, which describe the Bayes rule.",
            )
        table = self._whole_plan.table(self._posterior)
        states, count = table.states, len(table.states.weights)
        values = [states.evaluate(v).reshape(-1, count) for v in self._unknowns]
        # States that differ only in what the experiment depends on count as one.
        _, first, group = np.unique(np.vstack([np.zeros(count), *values]), True, True, axis=1)
        joint = g.Grouping(group.ravel(), len(first))(table.given.T * table.chances)
        losses = Chooser(self._options, states, None).cost_of_each(self._options.listed)[:, first]
        return table, (joint.T / joint.sum(1))[:, None, :] * losses

    @cached_property
    def _minimax(self) -> Array:
        return rules.minimax_rule(self._risks[1])

    def minimax_rule(self, outcome: Node) -> Action:
        _equality(self._result, outcome, "The outcome")
        is_it = (g.value_of(outcome).ravel() == self._risks[0].flat_outcomes.T).all(1)
        if not is_it.any():
            raise Problem("impossible", "The experiment cannot have this outcome.")
        return self._listed(self._minimax[is_it.argmax()])

    @property
    def minimax_risk(self) -> Constant:
        table, risks = self._risks
        worst = risks[np.arange(len(risks)), self._minimax].sum(0).max()
        share = _SAMPLED_ERROR if table.states.is_random else CONTRACT * (not table.method.is_exact)
        return self._signed(Constant(worst, share * np.abs(risks).sum(0).max(), table.method))

    @cached_property
    def outcomes(self) -> list[Constant] | None:
        """Of the experiment, when they are few enough to list."""
        if self.experiment is None or not self._whole_plan.is_finite:
            return None
        plan = self._whole_plan
        found = plan.all_readings() if plan.has_likelihood else None
        if found is None or (found.shape[-1] <= _SHOWN_OUTCOMES and self._is_finite):
            found = plan.table(self._posterior).outcomes  # without the impossible ones
        if found.shape[-1] > _SHOWN_OUTCOMES:
            return None
        return [g.constant(outcome) for outcome in np.moveaxis(found, -1, 0)]

    @property
    def admissible_rules(self) -> list[list[Action]]:
        """Each rule's action for each of `outcomes`, among the deterministic rules."""
        return [[self._listed(i) for i in rule] for rule in rules.admissible_rules(self._risks[1])]


def _equality(node: Node, value: Node, subject: str) -> Node:
    if value.free or value.shape != node.shape:
        wanted = f"{' by '.join(map(str, node.shape))} known values" if node.shape else None
        raise Problem("type", f"{subject} must be {wanted or 'one known value'}.")
    if np.isnan(g.value_of(value)).all():
        raise Problem("data", f"{subject} is missing.")
    return g.equal(node, value)


def _at_least_zero(worth: Constant) -> Constant:
    """Information can be ignored, so a negative worth is only the error of a difference."""
    return Constant(np.maximum(worth.value, 0.0), worth.error, worth.method)


def _mean_regret(posterior: Posterior, options: Options, action: Array) -> Constant:
    if options.parts:
        each = [_mean_regret(posterior, p, action[[i]]) for i, p in enumerate(options.parts)]
        return combined(g.add_all(each), each)
    loss = options.at(action)
    states = states_of(posterior, [options.loss, loss])
    regret = regrets(options, states, action)
    if states.weights[regret == RUINOUS].sum() > _NEGLIGIBLE:
        return Constant(np.inf, 0.0, states.method)
    regret = np.where(regret == RUINOUS, 0, regret)
    least = states.average(states.evaluate(loss) - regret)
    return most_accurate(states.average(regret), posterior.expect(loss) - least)
