"""Loops, comprehensions and `if` statements.

A body is first traced: evaluated once with its index left as a variable, and then mapped over all
passes at once. Where a length differs between passes, it is traced once for each length. If that
fails for any reason it runs pass by pass, which also finds the exact error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.runtime import coerce, domains, indexing, operators, shapes
from bayeslang.runtime.context import MAX_STEPS, Context, Untraceable, blaming, handles
from bayeslang.runtime.missing import require_present
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Function,
    Items,
    Labelled,
    PartialTruth,
    Text,
    Value,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
)
from bayeslang.runtime.walking import descendants, mentions
from bayeslang.syntax import tree

T = TypeVar("T")
MAX_PASSES = 100_000  # of a loop that cannot be traced
_LEAST_GROUP = 3  # passes for each length, on average; a trace costs about as much as that many
_DECLARING = tree.Let | tree.Declared | tree.Function | tree.Model


def item(run: Context, source: Value, position: Node) -> Value:
    """The item of a sequence at a position from 0, whatever its labels."""
    if isinstance(source, Labelled):
        source = with_labels(source.value, (None, *source.labels[1:]))
    if isinstance(source, Node) and not isinstance(source, PartialTruth):
        return g.take(source, position)
    return indexing.subscript(run, source, [position + 1])


@contextmanager
def tracing(run: Context, length: int, name: str = "the index") -> Iterator[Variable]:
    """A position from 0 that takes all its values, in each pass of the loops already traced."""
    position = Variable(name, bounds=(0, length - 1), discrete=True)
    outer = next(iter(run.passes.values())).size if run.passes else 1
    g.require_size([outer, length])
    passes: dict[Variable, Node] = {
        v: g.constant(np.repeat(g.value_of(x), length)) for v, x in run.passes.items()
    }
    passes[position] = g.constant(np.tile(np.arange(float(length)), outer))
    with run.within(passes=passes, traced_priors=run.traced_priors if run.passes else []):
        yield position


def traced_or_repeated(
    run: Context, length: int, trace: Callable[[], Any], repeat: Callable[[], Any]
) -> Any:
    before = run.model, run.left_out
    failure = None
    if length > 1:
        try:
            return trace()
        except (Problem, Untraceable) as caught:
            run.model, run.left_out = before
            failure = caught if isinstance(caught, Problem) else None
    # A type problem may only mean that something differs from pass to pass.
    if failure and (run.steps > MAX_STEPS or (length > MAX_PASSES and failure.kind != "type")):
        raise failure
    if length > MAX_PASSES:
        raise Problem(
            "limit",
            f"This loop must run pass by pass, and has more than {MAX_PASSES:,} passes.",
            "Keep the lengths the same in every pass and the queries outside, or use vectors.",
        )
    return repeat()


def _body_scope(run: Context, scope: Scope, name: tree.Name, source: Value, at: Node) -> Scope:
    inner = Scope(scope, is_loop=True)
    inner.values[name.name] = item(run, source, at)
    return inner


def _sequence(run: Context, node: tree.Expression, scope: Scope) -> tuple[Value, int]:
    with run.rearranging(), blaming(node.span):
        source = run.evaluate(node, scope)
        return source, shapes.size_of(source)


def _condition(run: Context, node: tree.Expression, scope: Scope) -> Node:
    value = run.evaluate(node, scope)
    with blaming(node.span):
        condition = domains.event(run, value)
        hint = "To choose between values, write if c then a else b."
        if is_random(condition) or not run.is_known(condition):
            raise Problem("type", "This condition must be known, but it is random.", hint)
        if condition.shape:
            raise coerce.wrong(value, "This condition", "one truth value", "Use any(…) or all(…).")
    return condition


def _passes_at(run: Context, kept: Array) -> dict[Variable, Node]:
    return {v: g.take(x, kept) for v, x in run.passes.items()}


@contextmanager
def _only_where(run: Context, condition: Node) -> Iterator[bool]:
    """Narrows the traced passes to those in which the condition holds, if there are any."""
    kept = np.flatnonzero(g.value_of(run.across(condition)))
    with run.within(passes=_passes_at(run, kept)):
        yield bool(kept.size)


def _in_groups(run: Context, indices: set[Variable], trace: Callable[[], T]) -> list[T]:
    """One trace for all passes, or one for each value of a length that varies with the indices."""
    before = run.model, run.left_out, list(run.traced_priors)
    try:
        return [trace()]
    except coerce.Differs as caught:
        if caught.number.shape or not caught.number.free <= indices:
            raise
        lengths = g.value_of(run.across(caught.number))
        _, group, sizes = np.unique(lengths, return_inverse=True, return_counts=True)
        if len(sizes) == 1 if run.is_grouped else sizes.mean() < _LEAST_GROUP:
            raise
    run.model, run.left_out, run.traced_priors[:] = before
    traces = []
    for kept in np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1]):
        with run.within(passes=_passes_at(run, kept), is_grouped=True):
            traces += _in_groups(run, indices, trace)
    return traces


def _in_order_of_passes(groups: list[tuple[Array, Value]]) -> Value:
    """The items of a comprehension, from the passes and the items of each group."""
    places, items = zip(*groups, strict=True)
    if len(items) == 1:
        return items[0]
    parts = [unlabelled(each) for each in items]
    forms = {(each.shape[1:], labels_of(each)) for each in items}
    if len(forms) > 1 or not all(isinstance(part, Node) for part in parts):
        raise Untraceable
    whole = g.take(g.concatenate(parts), np.argsort(np.concatenate(places)))
    return with_labels(whole, labels_of(items[0]))


@handles(tree.Comprehension)
def _comprehension(run: Context, node: tree.Comprehension, scope: Scope) -> Value:
    source, length = _sequence(run, node.source, scope)

    def items(position: Variable, inner: Scope) -> tuple[Array, Value]:
        element = run.evaluate(node.element, inner)
        plain = unlabelled(element)
        if not isinstance(plain, Node | Text):
            raise Untraceable
        run.require_narrow(body := coerce.codes_or_numbers(plain)[0])
        kept = g.distinct(g.value_of(run.passes[position]))
        each = g.vectorise(body, {position: g.constant(kept)})
        mapped = plain._replace(codes=each) if isinstance(plain, Text) else each
        return kept, with_labels(mapped, (None, *labels_of(element)))

    def trace() -> Value:
        with tracing(run, length, node.variable.name) as position:
            inner = _body_scope(run, scope, node.variable, source, position)
            keeps = _condition(run, node.condition, inner) if node.condition else g.constant(True)
            if not keeps.free <= {position}:  # the length would differ between the outer passes
                raise Untraceable
            with _only_where(run, operators.holds(keeps)) as has_any:
                if not has_any:
                    return operators.gather([])
                groups = _in_groups(run, {position}, lambda: items(position, inner))
        return _in_order_of_passes(groups)

    def repeat() -> Value:
        elements = []
        for position in range(length):
            inner = _body_scope(run, scope, node.variable, source, g.constant(position))
            if node.condition:
                keeps = operators.holds(_condition(run, node.condition, inner))
                if keeps.free:
                    raise Untraceable
                if not g.value_of(keeps):
                    continue
            elements.append(run.evaluate(node.element, inner))
        return operators.gather(elements, ragged=True)

    with run.rearranging():
        found = traced_or_repeated(run, length, trace, repeat)
    if node.has_later_clause:
        return _end_to_end(run, found)
    if isinstance(source, Labelled) and not node.condition:
        return with_labels(unlabelled(found), (source.labels[0], *labels_of(found)[1:]))
    return found


def _end_to_end(run: Context, lists: Value) -> Value:
    """The items of a list of lists, or of an array's first two axes."""
    if isinstance(lists, Items):
        concat = coerce.function(run.prelude.function("concat"))
        return concat.call(run, [each for each in lists.values if each.shape[0]], {})
    whole, levels = coerce.codes_or_numbers(lists)
    joined = g.reshape(whole, (math.prod(whole.shape[:2]), *whole.shape[2:]))
    return with_labels(with_levels(joined, levels), (None, *labels_of(lists)[2:]))


def _execute(run: Context, statements: Sequence[tree.Statement], scope: Scope) -> None:
    for statement in statements:
        run.evaluate(statement, scope)


@handles(tree.For)
def _for(run: Context, node: tree.For, scope: Scope) -> None:
    source, length = _sequence(run, node.source, scope)
    _refuse_repeated_data(node.variable.name, node.body, {node.variable.name})
    _refuse_unindexed_data(run, node, scope, length)

    def execute(position: Node) -> None:
        _execute(run, node.body, _body_scope(run, scope, node.variable, source, position))

    def trace() -> None:
        with tracing(run, length, node.variable.name) as position:
            _in_groups(run, set(run.passes), lambda: execute(position))

    def repeat() -> None:
        for position in range(length):
            execute(g.constant(position))

    traced_or_repeated(run, length, trace, repeat)


@handles(tree.If)
def _if(run: Context, node: tree.If, scope: Scope) -> None:
    condition = _condition(run, node.condition, scope)
    with blaming(node.condition.span), run.within(masks=()):
        require_present(run, condition)
    if not condition.free:
        _execute(run, node.then if g.value_of(condition) else node.otherwise, scope)
        return
    declared: set[str] = set()
    for holds, body in ((condition, node.then), (~condition, node.otherwise)):
        with _only_where(run, holds) as has_any:
            if has_any:
                inner = Scope(scope, is_loop=True)
                _execute(run, body, inner)
                if inner.functions or any(isinstance(x, Function) for x in inner.values.values()):
                    raise Untraceable
                declared.update(inner.values)
    for name in declared:  # each differs from pass to pass, so a later use gives up the trace
        scope.values[name] = Untraceable()


def _counted_again(subject: str, index: str, statement: tree.Observe) -> Problem:
    return Problem(
        "value",
        f"{subject} does not depend on {index}, so the loop would count "
        "the same data again in every pass.",
        f"Index the data, as in y[{index}], or move the observe out of the loop.",
        statement.span,
    )


def _refuse_unindexed_data(run: Context, loop: tree.For, scope: Scope, length: int) -> None:
    """Refuses `observe y ~ Normal(mu[i], 1)`, where y has an element for each pass."""
    local = {n.name.name for n in descendants(loop.body) if isinstance(n, _DECLARING)}
    for statement in loop.body:
        if not (isinstance(statement, tree.Observe) and statement.distribution and length > 1):
            continue
        data = statement.value
        is_fixed = not mentions(data, local | {loop.variable.name})
        if (
            is_fixed
            and isinstance(data, tree.Name | tree.Field)
            and getattr(run.evaluate(data, scope), "shape", ()) == (length,)
        ):
            raise _counted_again(data.span.text, loop.variable.name, statement)


def _refuse_repeated_data(index: str, body: Sequence[tree.Statement], varying: set[str]) -> None:
    """Refuses an `observe` that is the same in every pass. Declared names join `varying`."""
    for statement in body:
        match statement:
            case tree.Observe() if not mentions(statement, varying):
                raise _counted_again("This observe", index, statement)
            case tree.Predict(_, tree.Declared(name)):
                varying.add(name.name)
            case tree.Let(name=name) | tree.Function(name=name) if mentions(statement, varying):
                varying.add(name.name)
            case tree.For(_, _, source, inner) if not mentions(source, varying):
                _refuse_repeated_data(index, inner, set(varying))
            case tree.If(_, condition, then, otherwise):
                if mentions(condition, varying):
                    varying.update(s.name.name for s in then + otherwise if isinstance(s, tree.Let))
                else:
                    _refuse_repeated_data(index, then + otherwise, varying)
