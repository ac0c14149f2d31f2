"""`observe` and `factor`, and the checks that every `~` makes."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape
from bayeslang.inference.model import Observation, Special, cells_of
from bayeslang.runtime import coerce, domains, shapes, text
from bayeslang.runtime.context import Context, blaming, handles
from bayeslang.runtime.missing import admitted, has_gaps, is_missing, missing_predictor
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Function,
    Labels,
    Value,
    labels_of,
    size_words,
    unlabelled,
    with_labels,
)
from bayeslang.syntax import tree

MAX_OBSERVATIONS = 20_000  # separate terms; a vector, or a traced loop, is one


def require_model_level(run: Context, keyword: str) -> None:
    if run.in_function:
        message = f"A function cannot change the model, so it cannot hold {keyword}."
        hint = "Return the value, or write a template: model m(args) { … }."
        raise Problem("type", message, hint)


def after_tilde(value: Value, allow_special: bool = False) -> Value:
    plain = unlabelled(value)
    if isinstance(plain, Distribution) or (allow_special and isinstance(plain, Special)):
        return value
    hint = "Name a family, as in Normal(0, 1)."
    if isinstance(plain, Function):
        hint = f"Give it its arguments: {plain.signature}."
    elif isinstance(plain, Special):
        hint = "Only a parameter can have it."
    raise coerce.wrong(value, "What follows ~", "a distribution", hint)


def require_fit(shape: Shape, labels: Labels, source: Value, subject: str) -> None:
    """One draw of the distribution fills the last axes; its batch is single or fills the rest."""
    dist = unlabelled(source)
    if isinstance(dist, Special):
        return
    split = max(len(shape) - len(dist.event_shape), 0)
    own, rank = labels_of(source), len(dist.batch_shape)
    batch, event = own[:rank], own[rank:]
    if any(batch) or any(labels[:split]):
        shapes.common_labels([labels[:split], batch])
    if any(event) or (any(labels[split:]) and _tells_elements_apart(dist)):
        shapes.common_labels([labels[split:], event])
    if shape[split:] != dist.event_shape or dist.batch_shape not in ((), shape[:split]):
        message = (
            f"The lengths are unequal: {subject} is {size_words(shape)}, "
            f"but its distribution is for {size_words(dist.shape)}."
        )
        is_column = len(shape) == 2 and shape[1] == 1
        raise Problem("type", message, "Take the column as a vector: y[:, 1]." if is_column else "")


def _tells_elements_apart(dist: Distribution) -> bool:
    """Whether a known vector argument varies, unlike that of `Dirichlet(rep(1, k))`."""
    if not isinstance(dist, Member):
        return False
    vectors = [arg for arg, rank in zip(dist.args, dist.ranks, strict=True) if rank == 1]
    return any(not x.free and np.ptp(g.value_of(x), axis=-1).any() for x in vectors)


def admitted_law(run: Context, dist: Distribution) -> Distribution:
    args = admitted(run, dist.args)
    return dist if tuple(args) == dist.args else dist.with_args(args)


def _add(run: Context, observation: Observation) -> None:
    if len(run.model.observations) >= MAX_OBSERVATIONS:
        message = f"The model has more than {MAX_OBSERVATIONS:,} separate observe and factor terms."
        raise Problem("limit", message, "Observe whole vectors.")
    run.model = run.model.observe(observation)


@handles(tree.Factor)
def _factor(run: Context, node: tree.Factor, scope: Scope) -> None:
    require_model_level(run, "factor")
    term = run.read(node.value, scope, coerce.numbers, "A factor")
    _add(run, Observation(admitted(run, [run.across(term)])[0], turns=run.turns()))


@handles(tree.Observe)
def _observe(run: Context, node: tree.Observe, scope: Scope) -> None:
    require_model_level(run, "observe")
    value = run.evaluate(node.value, scope)
    if node.distribution is None:
        _observe_event(run, value)
        return
    subject = node.value.span.text
    with blaming(node.value.span):
        outcome, levels = coerce.codes_or_numbers(value, "What is observed")
        if not run.is_known(outcome):
            hint = "Write observe y == value for a predicted y, or prior x ~ F for a parameter."
            raise Problem("type", f"What is observed must be known, but {subject} is random.", hint)
    gaps = text.gaps_in(value)
    if g.equals(gaps, True):
        run.left_out += run.across(gaps).size
        return
    run.gap = ""
    with run.masked(~gaps):
        source = run.read(node.distribution, scope, after_tilde)
    source = shapes.fitted(source, value)
    dist = unlabelled(source)
    with blaming(node.value.span):
        if dist.levels is None:
            outcome = coerce.numbers(value, "What is observed")
        else:
            outcome = text.positions_of(run, value, dist.levels)
        name = subject if len(subject) < 30 else "the data"
        require_fit(outcome.shape, labels_of(value), source, name)
    if not dist.is_proper:
        raise Problem("improper", "Data cannot come from an improper distribution.")
    rank, weights = outcome.ndim - len(dist.event_shape), None
    if node.weights:
        with run.masked(~gaps):
            rows = with_labels(g.broadcast(1, outcome.shape[:rank]), labels_of(value)[:rank])
            weights = run.across(run.read(node.weights, scope, _weights, rows, run))
    if run.passes:
        dist = dist.vectorise(run.passes, rank)
    outcome, gaps, turns = run.across(outcome), run.across(gaps), run.turns()
    counts = ~gaps
    if weights is not None:
        counts &= g.reshape(weights > 0, weights.shape + (1,) * len(dist.event_shape))
    with run.within(passes={}):
        with run.masked(counts), blaming(node.value.span):
            require_support(run, outcome, dist)
        _observe_values(run, outcome, gaps, dist, turns, name, weights)


def _weights(value: Value, rows: Value, run: Context) -> Node:
    """One for each row of what is observed."""
    weights = coerce.numbers(value, "A weight")
    if not run.is_known(weights):
        hint = "For a power that is unknown, write factor w * logpdf(F, y)."
        raise Problem("type", "A weight must be known, but it is random.", hint)
    if weights.shape not in ((), rows.shape):
        message = f"The weights are {size_words(weights.shape)}, for {size_words(rows.shape)}."
        raise Problem("type", message, "Give one weight to each row, or one to all.")
    shapes.conforming([value, rows])
    weights = g.broadcast(weights + 0.0, rows.shape)
    if bad := run.offence(is_missing(weights)):
        hint = "Leave that row out with dropna, or give it the weight 0."
        raise Problem("data", f"The weight{bad.place} is missing.", hint)
    if bad := run.offence((weights < 0) | (weights >= math.inf), weights):
        message = f"A weight must be finite and 0 or more, but it is {bad.value:.10g}{bad.place}."
        raise Problem("value", message)
    return weights


def _observe_values(
    run: Context, outcome: Node, gaps: Node, dist: Distribution, turns: g.Array, name: str,
    weighting: Node | None,
) -> None:  # fmt: skip
    if outcome.is_truth or g.value_of(outcome).dtype != float:
        outcome = g.constant(g.value_of(outcome).astype(float))
    weights = None if weighting is None else g.value_of(weighting).astype(float)
    is_counted = np.True_ if weights is None else weights.ravel() > 0
    is_kept = None
    if outcome.size and not (g.equals(gaps, False) and is_counted.all()):
        rows = outcome.shape[: outcome.ndim - len(dist.event_shape)]
        absent = g.value_of(gaps).reshape(math.prod(rows), -1)
        if (absent.any(1) != absent.all(1)).any():
            hint = "Drop such rows with dropna, or model them with param y = impute(v) ~ F."
            raise Problem("data", f"A draw from {dist.name} is missing in part.", hint)
        is_kept = (~absent[:, 0] & is_counted).reshape(rows)
        kept = np.flatnonzero(is_kept)
        run.left_out += int(absent[:, 0].sum())
        weights = None if weights is None else weights.ravel()[kept]
        outcome = g.take(g.reshape(outcome, (len(absent), *dist.event_shape)), kept)
        dist = dist.select(kept, rows)
        turns = None if turns is None else turns[kept // math.prod(rows[1:])]
    if not outcome.size:
        return
    dist = admitted_law(run, dist)
    log_density = dist.log_density(outcome)
    if not log_density.free and (bad := run.offence(log_density <= -math.inf)):
        message = f"The observation{bad.place} has probability zero under {dist.name}."
        raise Problem("impossible", message)
    if weights is not None:
        log_density = g.constant(weights) * log_density
    observation = Observation(log_density, outcome, dist, turns, name, weights)
    observation.is_kept = is_kept
    _add(run, observation)


def require_support(run: Context, outcome: Node, dist: Distribution) -> None:
    support = dist.support
    low, high = (e if not e.free else g.constant(e.bounds[i]) for i, e in enumerate(support[:2]))
    is_whole = support.discrete and support.low is not support.high
    inside = support._replace(low=low, high=high, discrete=is_whole).contains(outcome)
    if bad := run.offence(~inside, outcome):
        row = bad.place.replace("at position", "in row" if len(bad.position) == 1 else "at")
        ends = [run.offence(~inside, end) for end in (low, high)]
        span = " to ".join(f"{end.value:.10g}" for end in ends if end)
        gives = f"{'whole ' * is_whole}numbers from {span}"
        gives = text.listing(support.values) if support.values else gives
        raise Problem(
            "impossible",
            f"The value {bad.value:.10g}{row} cannot come from {dist.name}, which gives {gives}.",
            "Correct the value, or choose a family that allows it.",
        )


def _observe_event(run: Context, value: Value) -> None:
    plain = unlabelled(value)
    if not isinstance(plain, Node) or (run.is_known(plain) and not plain.is_truth):
        if has_gaps(plain):
            raise missing_predictor(run)
        hint = "Say where the data came from, as in observe y ~ Normal(mu, 1)."
        raise coerce.wrong(value, "What is observed without ~", "an event", hint)
    event = run.across(domains.event(run, value, "What is observed without ~"))
    if not event.free:
        if not g.value_of(event).all():
            raise Problem("impossible", "This event cannot happen.")
    elif event.op == "equal" and any(map(has_gaps, event.args)) and any(map(cells_of, event.args)):
        run.left_out += sum(int(np.isnan(g.value_of(x)).sum()) for x in event.args if not x.free)
        run.model = run.model.given(event)
    else:
        run.model = run.model.given(admitted(run, [event])[0])
