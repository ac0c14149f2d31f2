"""The risks of the Bayes rule: what it loses on average, and in a given state."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Improper, Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.fit import CONTRACT, ROUGH, TOLERANCE
from bayeslang.inference.points import FEW_OTHERS, Points
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import QUADRATURE
from bayeslang.queries.actions import Options, require_finite
from bayeslang.queries.chooser import Chooser, regrets
from bayeslang.queries.experiments import Experiment
from bayeslang.queries.outcomes import CELLS, Table, sharpened
from bayeslang.queries.states import most_accurate
from bayeslang.queries.steps import find_steps, require_deterministic

_MAX_SOLVED = 200  # outcomes at which the problem is solved anew
_FEW_CHANGES = 20  # drawn outcomes that change the action; fewer say little about their own error
_FAINT = 1e-28  # of a state's weight: beliefs that rest on such states are at the rule's edge
_NEGLIGIBLE = 1e-12  # of an outcome's probability
_SEARCH_COST, _QUADRATIC_COST = 100, 5  # of a cell, over that where the actions are listed
_BRACKETS = 12  # outcomes between which a change of action is looked for


class _OutOfReach(Exception):
    """The prior's weighted states cannot stand in for the posteriors that a state leads to."""


class BayesRule:
    """`solve` gives the best action under a posterior, as a flat vector."""

    def __init__(
        self,
        posterior: Posterior,
        options: Options,
        plan: Experiment,
        solve: Callable[[Posterior], Array],
    ) -> None:
        self.posterior, self.options, self.plan, self.solve = posterior, options, plan, solve
        self._start: Array | None = None
        cost = _SEARCH_COST if options.needs_search else _QUADRATIC_COST if options.quadratic else 1
        self._cells = CELLS // cost

    def _actions(self, states: Points, given: Array) -> Array:
        if self._start is None and self.options.action.size > 1:
            self._start = Chooser(self.options, states, states.weights[None]).best()[:, 0]
        given = np.where(given.any(1, keepdims=True), given, states.weights)
        return Chooser(self.options, states, given).best(self._start)

    def _cost(self, table: Table, actions: Array) -> Array:
        return Chooser(self.options, table.states, table.given).cost_of_own(actions)

    def _table(self, posterior: Posterior, states: Points, own: Points | None = None) -> Table:
        """Of the outcomes under `posterior`, with a break wherever the rule for `states` jumps."""

        def regime(outcomes: Array) -> Array:
            return self._actions(states, self.plan.weigh(states, outcomes)[0])

        return self.plan.table(posterior, own, None if self.options.listed is None else regime)

    def risk_and_saving(self, blind: Array) -> tuple[Constant, Constant]:
        """The Bayes risk, and how much less it is than the expected loss of the blind action."""

        def terms(table: Table) -> Array:
            cost = self._cost(table, self._actions(table.states, table.given))
            unseen = Chooser(self.options, table.states, table.given).cost_of_one(blind)
            return np.stack([cost, (unseen - cost).clip(0)])

        def measure(fineness: int) -> tuple[Constant, Table]:
            states = self.plan.states(self.posterior, fineness)
            table = self._table(self.posterior, states, states)
            found = table.measure(terms, 2 if self.options.needs_search else FEW_OTHERS)
            if table.kind == "simulated" and (terms(table)[1] > 0).sum() < _FEW_CHANGES:
                # An outcome that changes the action may have had no draw at all.
                doubt = 2 * self._typical_regret(table.states, blind) / len(table.chances)
                found = Constant(found.value, np.hypot(found.error, doubt), found.method)
            return found, table

        both = sharpened(measure, self._cells)
        risk, saving = (Constant(both.value[i], both.error[i], both.method) for i in (0, 1))
        if not self.options.domain.discrete and (self.options.quadratic or len(blind) == 1):
            risk = self.plan.improved(risk, self.posterior, self._least_loss)
        return risk, saving

    def _least_loss(self, posterior: Posterior) -> Constant:
        return posterior.expect(self.options.at(self.solve(posterior)))

    def _typical_regret(self, states: Points, blind: Array) -> float:
        """Of the blind action, in the states where it is not the best."""
        regret = regrets(self.options, states, blind)
        return float(np.nan_to_num(regret @ states.weights / ((regret > 0) @ states.weights)))

    def risk(self, truth: Posterior) -> Constant:
        """The expected loss when outcomes and losses come from `truth`."""
        try:
            found = sharpened(partial(self._risk_by_weighing, truth), self._cells)
        except _OutOfReach:
            return self._risk_by_solving(truth)
        is_rough = found.error > ROUGH * abs(found.value) and found.method == QUADRATURE
        is_smooth = self.options.quadratic and not (self.plan.node.shape or self.plan.is_discrete)
        return (
            most_accurate(found, self._risk_by_solving(truth)) if is_rough and is_smooth else found
        )

    def _risk_by_weighing(self, truth: Posterior, fineness: int) -> tuple[Constant, Table]:
        try:
            states = self.plan.states(self.posterior, fineness)
        except Improper:
            raise _OutOfReach from None
        table = self._table(truth, states)
        believed, rows = self._beliefs_after(table, states)
        actions = self._actions(believed.states, believed.given)[:, rows]
        unmerged = table._replace(kind="listed") if table.kind == "sliced" else table
        found = unmerged.measure(lambda other: self._cost(other, actions))
        costs = self._cost(table, actions)

        def changes(given: Array) -> Array:
            """Of each outcome's share in the risk, when the rule follows these beliefs."""
            other = self._actions(believed.states, given)[:, rows]
            return (self._cost(table, other) - costs) * table.chances

        gaps = [changes(other.given).sum() for other in believed.variants(4)]
        error = found.error + believed.states.error(gaps)
        if gaps and self.options.needs_search:  # such an action may cling to one of the states
            between = believed.given * (np.arange(len(believed.states.weights)) % 2)
            error = error + np.linalg.norm(changes(between))
        method = believed.method if gaps and table.kind != "simulated" else found.method
        return Constant(found.value, error, method), believed

    def _beliefs_after(self, table: Table, states: Points) -> tuple[Table, Array]:
        """A table of what the decider believes, and its row for each outcome of the given one."""
        if not self.plan.has_likelihood:
            believed = self.plan.table(self.posterior, states)
            gaps = table.flat_outcomes[:, :, None] - believed.flat_outcomes[:, None]
            return believed, np.abs(gaps).sum(0).argmin(1)
        given = self.plan.weigh(states, table.outcomes)[0]
        if states.others and table.chances @ given[:, states.weights < _FAINT].sum(1) > TOLERANCE:
            raise _OutOfReach
        return table._replace(given=given, states=states), np.arange(len(given))

    def _risk_by_solving(self, truth: Posterior) -> Constant:
        is_smooth = not self.options.domain.discrete and not self.plan.is_discrete
        rules = self.plan.few_outcomes(truth) if is_smooth else []
        if not rules:
            table = self.plan.table(truth)
            heavy = table.chances > _NEGLIGIBLE
            rules = [(table.outcomes[..., heavy], table.chances[heavy])]
            if table.kind == "panels" and self.options.listed is not None:
                return self._risk_by_steps(truth, self.options.listed, table.outcomes[heavy])
        if len(rules[0][1]) > _MAX_SOLVED:
            raise Problem(
                "unreliable",
                "The prior gives this state too little weight for its risk to be computed.",
                "Use a proper prior that reaches the state.",
            )
        means = [
            truth.expect(self.options.at_each(self._solve_at(outcomes))).value @ chances
            for outcomes, chances in rules
        ]
        return Constant(means[0], np.ptp(means) + TOLERANCE * abs(means[0]), QUADRATURE)

    def _solve_at(self, outcomes: Array) -> Array:
        beliefs = list(self.plan.after(self.posterior, outcomes))
        require_deterministic(g.method_of(self._least_loss(beliefs[len(beliefs) // 2])))
        return np.column_stack([self.solve(belief) for belief in beliefs])

    def _risk_by_steps(self, truth: Posterior, actions: Array, span: Array) -> Constant:
        """Between the points where the action changes, the risk is a sum of probabilities."""
        node, losses = self.plan.node, self.options.at_each(actions)

        def expected(outcome: float) -> Array:
            costs = self.posterior.given(g.equal(node, outcome)).expect(losses)
            require_deterministic(g.method_of(costs))
            require_finite(costs.value.min().clip(0))
            return costs.value

        steps = find_steps(node, expected, np.quantile(span, np.linspace(0, 1, _BRACKETS)))
        stretches = pairwise([-np.inf, *steps.cuts, np.inf])
        parts = [
            truth.expect(g.where((start < node) & (node <= stop), self.options.at(action), 0.0))
            for (start, stop), action in zip(stretches, actions.T[steps.labels], strict=True)
        ]
        found = g.as_constant(g.add_all(parts))
        return Constant(found.value, g.error_of(found) + CONTRACT * abs(found.value), QUADRATURE)
