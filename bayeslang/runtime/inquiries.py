"""From values to the queries about them; `test` and `decide`, which have a syntax of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.provenance import Provenance
from bayeslang.runtime import coerce, domains, modelling, results
from bayeslang.runtime.context import Context, blaming, handles
from bayeslang.runtime.missing import admitted
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Conditioned,
    Domain,
    Items,
    Label,
    Labelled,
    Labels,
    Record,
    Result,
    Value,
    is_belief,
    is_random,
    labels_of,
    parts_of,
    unlabelled,
    with_labels,
    word,
)
from bayeslang.syntax import tree

if TYPE_CHECKING:
    from bayeslang.inference.posterior import Posterior


class Asked(NamedTuple):
    posterior: Posterior
    node: Node
    levels: tuple[str, ...] | None
    labels: Labels


def _queried(run: Context, node: Node) -> Node:
    with run.within(model_start=-1):  # a model may ask about another one, though not build on it
        return admitted(run, [node])[0]


def asked(run: Context, value: Value, with_data: bool = True) -> Asked:
    """The quantity that a query is about, and the state of knowledge to ask."""
    run.require_untraced()
    plain = unlabelled(value)
    if is_belief(plain):
        return Asked(plain.posterior, plain.node, plain.levels, labels_of(value))
    posterior = run.posterior() if with_data else run.posterior().prior()
    if isinstance(value, Conditioned):
        if value.is_unseen:
            message = "Only E, P, sd, var and quantiles can be asked given a result with no value."
            raise Problem("type", message, "Say what is known of it, as in given y == 3.")
        posterior = posterior.given(_queried(run, value.condition))
        value = value.subject
    value = coerce.joined(value)
    node, levels = coerce.codes_or_numbers(value, "What a query asks about")
    if not node.size:
        raise Problem("value", "There is nothing to ask about: this vector is empty.")
    return Asked(posterior, _queried(run, node), levels, labels_of(value))


def belief(run: Context, value: Value, with_data: bool = True, is_checked: bool = True) -> Value:
    from bayeslang.queries.belief import Belief

    posterior, node, levels, labels = asked(run, value, with_data)
    found = Belief(posterior if is_checked else posterior.unchecked(), node, levels)
    run.method = found.fit_method
    return with_labels(found, labels)


def foreseen(run: Context, value: Conditioned) -> Distribution:
    """What would be believed after a result that is not known yet."""
    from bayeslang.queries.foresight import Foreseen

    posterior, node, levels, _ = asked(run, value.subject)
    if levels or node.shape:
        hint = "Ask about one element, or about an event."
        raise coerce.wrong(value.subject, "What is asked given an unseen result", "a number", hint)
    return Foreseen(posterior, node, _queried(run, value.condition))


def shown(run: Context, value: Value) -> Value:
    """The value with each random quantity in it replaced by its posterior."""
    if not is_random(value):
        return value
    if isinstance(value, Record):
        return value.map(lambda each: shown(run, each))
    if isinstance(value, Items):
        return Items(tuple(shown(run, each) for each in value.values))
    if isinstance(unlabelled(value), Distribution):
        hint = "For its predictive distribution, write predict y ~ F and ask about y."
        message = "This distribution has random arguments, so it cannot be shown."
        raise Problem("type", message, hint)
    return belief(run, value)


def method_of(value: Value) -> Provenance | None:
    """How inference made this value, if it did."""
    if isinstance(value, Result):
        return results.method_of(value)
    if isinstance(value, Labelled | Items):
        inner = value.values if isinstance(value, Items) else [value.value]
        return next(filter(None, map(method_of, inner)), None)
    return next(filter(None, (getattr(part, "method", None) for part in parts_of(value))), None)


def subject_text(run: Context) -> str:
    """The first argument of the call being made, as the user wrote it."""
    return run.written[0].span.text if run.written else ""


def result(run: Context, kind: Any, report: Any, subject: str = "", **levels: Any) -> Result:
    found = Result(kind, report, subject, levels)
    run.method = results.method_of(found)
    run.notes.extend(getattr(report, "notes", ()))
    return found


def _hypothesis(run: Context, node: tree.Expression, scope: Scope) -> Node:
    value = run.evaluate(node, scope)
    with blaming(node.span):
        event = domains.event(run, value, "A hypothesis")
        if event.shape:
            hint = "Test one element, or write all(…) or any(…)."
            raise coerce.wrong(value, "A hypothesis", "one event", hint)
        return _queried(run, event)


def _losses(value: Value) -> g.Array:
    losses = coerce.present(value, "The losses")
    if losses.shape != (2,) or not (np.isfinite(losses) & (losses >= 0)).all() or not losses.any():
        hint = "Write loss [w0, w1]: the costs of wrongly rejecting and of wrongly keeping."
        message = "The losses of a test must be two numbers, zero or more, and not both zero."
        raise Problem("value", message, hint)
    return losses


@handles(tree.Test)
def _test(run: Context, node: tree.Test, scope: Scope) -> Result:
    from bayeslang.queries.hypotheses import test

    posterior = run.posterior()
    hypothesis = _hypothesis(run, node.hypothesis, scope)
    alternative = _hypothesis(run, node.alternative, scope) if node.alternative else None
    level = run.read(node.level, scope, coerce.level) if node.level else 0.95
    losses = run.read(node.losses, scope, _losses) if node.losses else None
    report = test(posterior, hypothesis, alternative, level, losses)
    return result(run, "test", report, node.hypothesis.span.text)


def _loss(value: Value) -> Node:
    node = coerce.numbers(value, "A loss or a utility")
    if node.shape:
        hint = "Add it up with sum(…)."
        raise coerce.wrong(value, "A loss or a utility", "a single number", hint)
    return node


@handles(tree.Decide)
def _decide(run: Context, node: tree.Decide, scope: Scope) -> Result:
    from bayeslang.queries.decisions import choose_action, optimise_action

    posterior = run.posterior()
    experiment, outcomes = None, None
    if node.experiment:
        with blaming(node.experiment.span):
            experiment, outcomes = asked(run, run.evaluate(node.experiment, scope))[1:3]
            if not experiment.free:
                hint = "Declare it with predict; data already seen go in observe."
                raise Problem("type", "What follows given must be a result not seen yet.", hint)
    domain = domains.domain_of(run, node.domain, scope) if node.domain else None
    if node.action is None or (domain and domain.levels):
        losses = _listed_losses(run, node, scope, domain and domain.levels)
        report = choose_action(posterior, losses, experiment, node.is_utility)
    else:
        domain = domain or Domain(REAL)
        support = domain.support
        for end in support[:2]:
            coerce.known(end, "The domain of an action")
        shape, labels = modelling.axes_of(run, node.action, scope)
        domains.require_limits_fit(domain, shape, labels)
        action = g.Variable(node.action.name.name, shape, support.bounds, support.discrete)
        inner = Scope(scope)
        inner.values[action.name] = with_labels(action, labels)
        with blaming(node.outcome.span):
            loss = _loss(run.evaluate(node.outcome, inner))
            if action not in loss.free:
                raise Problem("value", f"This does not depend on the action {action.name}.")
            loss = admitted(run, [loss], allowed=action)[0]
        report = optimise_action(posterior, action, support, loss, experiment, node.is_utility)
    states = getattr(report.state, "levels", None)
    levels = {"rule": outcomes, "minimax_rule": outcomes, "risk": states}
    subject = node.experiment.span.text if node.experiment else ""
    return result(run, "decision", report, subject, **levels)


def _listed_losses(
    run: Context, node: tree.Decide, scope: Scope, actions: tuple[str, ...] | None
) -> dict[Label, Node]:
    table: dict[Label, Value] = {}
    with blaming(node.outcome.span):
        if node.action and actions:
            for action in actions:
                inner = Scope(scope)
                inner.values[node.action.name.name] = word(action)
                table[action] = run.evaluate(node.outcome, inner)
        elif isinstance(value := run.evaluate(node.outcome, scope), Record) and value.fields:
            table = value.fields
        elif isinstance(value, Labelled) and len(value.labels) == 1 and value.labels[0]:
            table = {key: g.take(coerce.numbers(value), i) for i, key in enumerate(value.labels[0])}
        else:
            hint = "Write decide loss {a: …, b: …}, or decide a in (0, 1) loss … for a number."
            raise coerce.wrong(value, "The losses", "a record with one for each action", hint)
        return dict(zip(table, admitted(run, [_loss(x) for x in table.values()]), strict=True))
