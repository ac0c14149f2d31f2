"""What an experiment will lead to, as a random quantity: a belief, an action or a region."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.compound import compound
from bayeslang.inference.events import region_of
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.joint import end_to_end
from bayeslang.inference.model import cells_of, label_text
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.provenance import QUADRATURE, roughest
from bayeslang.queries.actions import RUINOUS, first_least
from bayeslang.queries.belief import Belief
from bayeslang.queries.decisions import Decision
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.experiments import Experiment
from bayeslang.queries.hpd import Hpd, hpd
from bayeslang.queries.outcomes import grouped
from bayeslang.queries.steps import Steps, find_steps, require_deterministic

_SCORES = np.linspace(-6, 6, 25)  # of the outcomes at which a change is looked for
_BEYOND = np.array([3, 20])  # times as far out as the last of those
_CHECKED = (0.001, 0.2, 0.5, 0.8, 0.999)  # the levels of the outcomes at which a formula is tried
_AGREEMENT = 1e-6  # with a fit made for that one outcome, as a share of the answers' size
_BLOCK = 2000  # outcomes that are weighed at a time
_DRAWS = 100  # of a vector of outcomes, of which the first few are tried


class Foreseen(Distribution):
    """The posterior of a node after a result. Its summaries are functions of that result."""

    def __init__(self, posterior: Posterior, node: Node, result: Node) -> None:
        self.posterior, self.node, self.result = posterior, node, result

    def mean(self) -> Node:
        region = region_of(self.node) if self.node.is_truth else None
        if region and (law := self._formula(region.quantity)) and not law.support.discrete:
            ends = g.constant(np.reshape(region.smooth_intervals(), (-1, 2)))
            return g.total(g.matmul(law.cdf(ends), g.constant([-1, 1])))
        return self._summary(lambda law: law.mean(), lambda x, weights: weights @ x)

    def variance(self) -> Node:
        def weighed(x: Array, weights: Array) -> Array:
            return (weights * np.square(x - (weights @ x)[:, None])).sum(1)

        return self._summary(lambda law: law.variance(), weighed)

    def quantile(self, q: Node) -> Node:
        def weighed(x: Array, weights: Array) -> Array:
            order = np.argsort(x)
            return x[order][np.argmax(weights[:, order].cumsum(1) >= g.value_of(q), axis=1)]

        if q.shape or q.free:
            raise Problem("type", "Given an unseen result, ask for one known quantile at a time.")
        return self._summary(lambda law: law.quantile(q), weighed)

    def _formula(self, node: Node) -> Distribution | None:
        """The node's law in terms of the result, where the rewrites find one."""
        unknowns = unknowns_in(self.result)
        seen = {self.posterior.resolve(unknown): unknown for unknown in unknowns}
        is_whole = cells_of(self.result) and self.result.size == sum(u.size for u in unknowns)
        if not is_whole or not all(isinstance(v, Variable) for v in seen):
            return None
        both, joint = self.posterior.joint_behind(end_to_end([node, self.result]))
        value, steps = self.posterior.resolve(node), eliminate(joint, g.free_in(seen)).steps
        if not value.free <= both.free:  # an observed equation has replaced one of its variables
            return None
        for step in steps:
            value = g.substitute(value, step.parts)
        if any(step.parts for step in steps[1:]) or not all(s.method.is_exact for s in steps):
            return None
        law = compound(value, {step.variable: step.conditional for step in steps})
        is_found = law.free <= seen.keys() and not isinstance(law, Point)
        return law.substitute(seen) if is_found else None

    @cached_property
    def _plan(self) -> Experiment:
        return Experiment(self.posterior, self.result, [self.node])

    def _summary(
        self, of_law: Callable[[Distribution], Node], of_states: Callable[[Array, Array], Array]
    ) -> Node:
        """Without a formula, fixed states are weighed anew for each outcome."""
        if law := self._formula(self.node):
            return of_law(law)
        plan, hint = self._plan, "Ask for one outcome at a time, as in E(x given y == 3)."
        states = plan.states(self.posterior, fineness=2) if plan.has_likelihood else None
        if states is None or not states.method.is_deterministic:
            raise Problem("unreliable", "This is not known for every outcome at once.", hint)
        x = states.evaluate(self.node)

        def summary(outcomes: Array) -> Array:
            distinct, group = grouped(outcomes)
            blocks = np.array_split(distinct, -(-distinct.shape[-1] // _BLOCK), axis=-1)
            return np.concatenate([of_states(x, plan.weigh(states, y)[0]) for y in blocks])[group]

        tried = _some_outcomes(self.posterior, plan.node)
        fits = [Belief(after, self.node) for after in plan.after(self.posterior, tried)]
        direct = g.stack([of_law(belief) for belief in fits])
        slack = _AGREEMENT * np.abs(g.value_of(direct)).max() + 3 * g.error_of(direct)
        if not (np.abs(summary(tried) - g.value_of(direct)) <= slack).all():
            raise Problem("unreliable", "This cannot be found accurately for every outcome.", hint)
        bounds = (
            (min(x.min(), 0), max(x.max(), np.ptp(x) ** 2)) if np.isfinite(x).all() else g.ANYWHERE
        )
        return g.opaque(summary, (), plan.node, bounds=bounds, cost=len(x))


def _some_outcomes(posterior: Posterior, node: Node) -> Array:
    if node.shape:
        return posterior.draws([node], _DRAWS).evaluate(node)[..., : len(_CHECKED)]
    return g.value_of(Belief(posterior, node).quantile(g.constant(_CHECKED)))


def _steps(
    posterior: Posterior,
    quantity: Node,
    costs: Callable[[float], Array],
    suspects: Array = (),
    is_rule: bool = False,
) -> Steps:
    """Across the likely values of the quantity. Near `suspects` a change is expected.

    A rule is also asked about in states that the prior finds unlikely, and so is followed further.
    """
    law = Belief(posterior, quantity)
    points = g.value_of(law.quantile(g.normal_cdf(g.constant(_SCORES))))
    points = np.append(points, np.clip(suspects, points.min(), points.max()))
    middle = points[len(_SCORES) // 2]
    for end in (points.min(), points.max()) if is_rule else ():
        far = middle + (end - middle) * _BEYOND
        far = np.floor(far) if law.support.discrete else far
        for x in far[g.value_of(law.support.contains(g.constant(far)))]:
            with suppress(Problem):  # the posterior may be out of reach there
                points = np.append(points, x if np.ptp(costs(float(x))) > 0 else [])
    return find_steps(quantity, costs, points, law.support)


def _of_one_number(posterior: Posterior, result: Node, stakes: list[Node]) -> Experiment:
    """Its node is the result, or the sum that says all that it does."""
    if (plan := Experiment(posterior, result, stakes)).node.shape:
        hint = "Use one number that is computed from it, such as its mean."
        raise Problem("type", "This needs an experiment whose result is one number.", hint)
    return plan


def thresholds(decision: Decision) -> Steps:
    """Where the Bayes rule goes from one named action to another; a label is an action's place."""
    assert decision.experiment is not None
    posterior, sign = decision.posterior, -1 if decision.is_utility else 1
    losses = [sign * loss for loss in decision.loss_functions().values()]
    plan = _of_one_number(posterior, decision.experiment, losses)

    def expected(outcome: float) -> Array:
        after = posterior.given(g.equal(plan.node, outcome))
        costs = [after.expect(loss) for loss in losses]
        require_deterministic(roughest(cost.method for cost in costs))
        return np.array([cost.value for cost in costs], float)

    def find() -> Steps:
        suspects = _rough_stretches(posterior, plan, losses)
        return _steps(posterior, plan.node, expected, suspects, is_rule=True)

    return posterior.engine.remember(("rule", decision), find)


def _rough_stretches(posterior: Posterior, plan: Experiment, losses: list[Node]) -> list[float]:
    """An outcome inside each run of one action in the experiment's table. That is much finer
    than `_SCORES`, which under a vague prior pass over all the outcomes that call for an action."""
    with suppress(Problem):
        if table := plan.weighed(posterior):
            each = table.states.evaluate(g.stack(losses)).clip(-RUINOUS, RUINOUS)
            order = np.argsort(table.outcomes)
            labels = first_least(each @ table.given[order].T)
            runs = np.split(table.outcomes[order], np.flatnonzero(np.diff(labels)) + 1)
            return [run[len(run) // 2] for run in runs[1:-1]]
    return []


def random_action(decision: Decision, result: Node) -> tuple[Node, tuple[str, ...] | None]:
    """The action that the rule takes after this result; with the words, if actions are words."""
    experiment = decision.experiment
    assert experiment is not None
    if result.shape != experiment.shape:
        raise Problem("type", "The outcome must have the size of the experiment's result.")
    names = list(decision.loss_functions()) if decision.is_named else []
    words = tuple(map(label_text, names)) if any(isinstance(x, str) for x in names) else None
    if outcomes := decision.outcomes:
        found: Node | None = None
        for outcome in outcomes:
            action = decision.rule(outcome)
            if words or isinstance(action, str):  # a number among words is a word too
                action = g.constant(names.index(getattr(action, "value", action)))
            is_it = g.total(~g.equal(result, outcome)) <= 0
            found = action if found is None else g.where(is_it, action, found)
        assert found is not None
        return found, words
    number = g.total(result) if result.shape else result
    if not decision.is_named:
        return _linear_rule(decision, number), None
    steps = thresholds(decision)._replace(quantity=number)
    labels = steps.labels if words else [names[i] for i in steps.labels]
    return steps._replace(labels=labels).label(), words


def _linear_rule(decision: Decision, number: Node) -> Node:
    """As an estimator under a conjugate prior mostly is (Diaconis and Ylvisaker 1979)."""
    experiment, losses = decision.experiment, list(decision.loss_functions().values())
    assert experiment is not None
    _of_one_number(decision.posterior, experiment, losses)
    tried = _some_outcomes(decision.posterior, experiment)
    actions = [decision.rule(g.constant(y)) for y in np.moveaxis(tried, -1, 0)]
    x = tried.reshape(-1, len(actions)).sum(0)
    if all(isinstance(action, Constant) and not action.shape for action in actions):
        y = np.array([action.value for action in actions if isinstance(action, Constant)])
        slope, intercept = np.polyfit(x, y, 1) if len(set(x)) > 3 else (np.nan, np.nan)
        if np.abs(intercept + slope * x - y).max() <= _AGREEMENT * np.abs(y).max():
            return intercept + slope * number
    hint = "For its expected loss in a state write d.risk(state); for a mean, E(x given y)."
    raise Problem("type", "This rule has no formula in the outcome, so it needs a known one.", hint)


def holds(region: Hpd, x: Node) -> Node:
    """Whether each element of x lies in the region."""
    if region.intervals is None:
        assert region.values is not None
        return g.lookup(x, tuple(region.values.value)) >= 0
    inside: Node = g.constant(False)
    for low, high in region.intervals.value:
        inside = inside | ((x >= low) & (x <= high))
    return inside


def coverage(posterior: Posterior, x: Node, result: Node, value: Array, level: float) -> Constant:
    if np.ndim(value):
        raise Problem("type", "The value of coverage must be one number.")
    quantity = _of_one_number(posterior, result, [x]).node
    truth = posterior.given(g.equal(x, value))

    def misses(outcome: float) -> Array:
        """Zero for where the value lies: in the region, below all of it, or elsewhere.

        With the two sides apart, the search finds a narrow region as it passes over the value.
        """
        belief = Belief(posterior.given(g.equal(quantity, outcome)), x)
        require_deterministic(belief.method)
        region = hpd(belief, level)
        is_inside = g.value_of(holds(region, g.constant(value)))
        ends = region.values if region.intervals is None else region.intervals
        is_below = ends is not None and value < ends.value.min()
        return np.array([not is_inside, not is_below, is_inside or is_below], float)

    steps = _steps(truth, quantity, misses)
    below = Belief(truth, quantity).cdf(g.constant([*steps.cuts, np.inf]))
    covers = np.equal(steps.labels, 0) * 1.0
    found = g.as_constant(g.dot(g.constant(-np.diff(covers, append=0)), below))
    method = roughest([found.method, QUADRATURE])
    return Constant(found.value, g.error_of(found) + TOLERANCE, method)
