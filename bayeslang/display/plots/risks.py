"""A decision: what each action loses in each state, and the risk function of the Bayes rule."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import quantiles
from bayeslang.display.phrases import level, phrase
from bayeslang.display.plots.columns import bars
from bayeslang.display.plots.laws import bulk, law_of
from bayeslang.display.plots.marks import (
    INK,
    MAIN,
    MOST_TONES,
    Axis,
    Chart,
    Dots,
    Line,
    Look,
    Mark,
    Panel,
    require_few,
)
from bayeslang.distributions.numeric import function_of
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.model import Unknown, label_text
from bayeslang.runtime.values import Result

if TYPE_CHECKING:
    from bayeslang.queries.decisions import Decision

_RISKS = 25  # states at which the rule's risk is computed; each is an integral
_POINTS = 200


def risk_plot(look: Look, result: Result) -> Chart:
    """Among other layers, a decision with an experiment shows its Bayes rule alone."""
    decision: Decision = result.report
    state, word = decision.state, "utility" if decision.is_utility else "loss"
    if state is None or state.shape:
        return _expected(decision, word)
    x, is_listed = _states(decision)
    curves = [
        (x, function_of(partial(_loss_in, loss, state))(x), name, tone)
        for tone, (name, loss) in enumerate(_losses(decision).items())
    ]
    note, method = f"The Bayes action is {phrase(decision.action)}.", ""
    across, is_rule_alone = Axis(state.name), look.is_layer and decision.experiment is not None
    if decision.experiment is not None:
        at = x[np.unique(np.linspace(0, len(x) - 1, _RISKS).round().astype(int))]
        risks = [decision.risk(g.constant(value)) for value in at]
        curves = [(*curve[:2], f"always {curve[2]}", curve[3]) for curve in curves]
        rule = at, np.array([risk.value for risk in risks], float), "Bayes rule"
        curves = [(*rule, MAIN)] if is_rule_alone else [*curves, (*rule, INK)]
        note = f"The Bayes risk is {phrase(decision.bayes_risk)}."
        method = g.method_of(risks[0]).name
        word = "expected utility" if decision.is_utility else "risk"
    marks: list[Mark] = [Line(*curve) for curve in curves]
    if is_listed:
        places = np.arange(len(x))
        marks = [Line(places, *curve[1:], is_thin=True) for curve in curves]
        marks += [Dots(places, *curve[1:]) for curve in curves]
        across = Axis(state.name, names=[level(getattr(state, "levels", None), v) for v in x])
    panel, notes = Panel(marks, across, Axis(word)), (note,) * (not look.is_layer)
    return Chart([panel], notes, method, is_grouped=not is_rule_alone)


def _losses(decision: Decision) -> dict[str, Node]:
    losses = decision.loss_functions()
    require_few(len(losses), MOST_TONES, "actions")
    return {
        f"action {phrase(action, 3)}" if isinstance(action, Node) else label_text(action): loss
        for action, loss in losses.items()
    }


def _loss_in(loss: Node, state: Unknown, value: Node) -> Node:
    return g.substitute(loss, {state: value})


def _states(decision: Decision) -> tuple[Array, bool]:
    """Those that the belief allows, and whether they are few enough to name."""
    law = law_of(decision.state_belief())
    if law.support.count <= MOST_TONES or law.support.values is not None:
        return law.support.enumerate(), law.support.count <= MOST_TONES
    x = np.linspace(*bulk(partial(quantiles, law)), _POINTS)
    return np.unique(x.round()) if law.support.discrete else x, False


def _expected(decision: Decision, word: str) -> Chart:
    expected = decision.expected
    if not isinstance(expected, dict):
        message = "A risk function needs a loss that depends on one parameter."
        raise Problem("undefined", message, "Read the decision's fields instead.")
    values = np.array([value.value for value in expected.values()], float)
    chart = bars(values, list(map(label_text, expected)), f"expected {word}")
    return chart._replace(notes=(f"The Bayes action is {phrase(decision.action)}.",))
