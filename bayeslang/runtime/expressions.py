"""Literals, names, operators, conditions and indexing."""

from __future__ import annotations

import math

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, did_you_mean
from bayeslang.graph import Node
from bayeslang.runtime import domains, indexing, operators, shapes, synonyms
from bayeslang.runtime.context import Context, Untraceable, blaming, handles
from bayeslang.runtime.missing import has_gaps, outside_model
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Record,
    Text,
    Value,
    is_random,
    labels_of,
    unknowns_in,
    unlabelled,
    with_labels,
    word,
)
from bayeslang.runtime.walking import descendants
from bayeslang.syntax import tree


@handles(tree.Number)
@handles(tree.Truth)
def _literal(run: Context, node: tree.Number | tree.Truth, scope: Scope) -> Node:
    return g.as_node(node.value)


@handles(tree.String)
def _string(run: Context, node: tree.String, scope: Scope) -> Text:
    return word(node.value)


@handles(tree.Name)
def _name(run: Context, node: tree.Name, scope: Scope) -> Value:
    value = scope.value(node.name)
    if value is None and (value := scope.function(node.name)) is None:
        raise _unknown_name(node.name, scope)
    if isinstance(value, Untraceable):  # declared in a branch that only some passes take
        raise value
    if node.name in run.overrides:
        run.used_overrides.add(node.name)
    if run.model_start >= 0 and any(
        v.serial < run.model_start and not v.home for v in unknowns_in(value)
    ):
        raise outside_model(node.name)
    return _noting_gaps(run, node, value)


def _unknown_name(name: str, scope: Scope) -> Problem:
    message = f"The name {name} is not declared."
    for owner in sorted(scope.value_names()):
        holder = scope.value(owner)
        if name in getattr(holder, "fields", getattr(holder, "names", ())):
            return Problem("name", f"{message} Did you mean {owner}.{name}?")
    known = [*scope.value_names(), "true", "false", "missing", "inf"]
    near = synonyms.value_advice(name) or did_you_mean(name, known)
    hint = "" if near else "Declare it above this line with param, data or let."
    return Problem("name", f"{message} {near}".strip(), hint)


def _noting_gaps(run: Context, node: tree.Expression, value: Value) -> Value:
    """Remembers the name behind a missing value, for the message if it reaches a model."""
    plain = unlabelled(value)
    lacks_words = isinstance(plain, Text) and not plain.codes.free and plain.codes.bounds[0] < 0
    if lacks_words or has_gaps(plain):
        run.gap = node.span.text
    elif isinstance(plain, Node) and plain.free:
        run.gap = run.gaps.get(plain, run.gap)
    return value


@handles(tree.Vector)
def _vector(run: Context, node: tree.Vector, scope: Scope) -> Value:
    return operators.gather([run.evaluate(item, scope) for item in node.items])


@handles(tree.Record)
def _record(run: Context, node: tree.Record, scope: Scope) -> Record:
    return Record({key: run.evaluate(value, scope) for key, value in node.entries})


@handles(tree.Unary)
def _unary(run: Context, node: tree.Unary, scope: Scope) -> Value:
    if node.operator == "-" and isinstance(node.operand, tree.Number):
        return g.as_node(-node.operand.value)
    value = run.evaluate(node.operand, scope)
    if node.operator == "not":
        return with_labels(operators.negate(domains.event(run, value)), labels_of(value))
    operation = g.negative if node.operator == "-" else lambda x: x + 0
    return operators.elementwise(run, node.operator, operation, value)


@handles(tree.Binary)
def _binary(run: Context, node: tree.Binary, scope: Scope) -> Value:
    if node.operator == "@":
        with run.rearranging():
            return operators.matrix_product(*[run.evaluate(side, scope) for side in node[2:]])
    spine = [node]  # a long sum nests to the left
    while isinstance(spine[-1].left, tree.Binary) and spine[-1].left.operator != "@":
        spine.append(spine[-1].left)
    value = run.evaluate(spine[-1].left, scope)
    for step in reversed(spine):
        with blaming(step.span):
            value = _combine(run, step, value, scope)
    return value


def _combine(run: Context, node: tree.Binary, left: Value, scope: Scope) -> Value:
    operator = node.operator
    if operator in ("and", "or"):
        return _connective(run, node, left, scope)
    right = run.evaluate(node.right, scope)
    if (plain := operators.on_plain_numbers(operator, left, right)) is not None:
        return plain
    if operator in operators.ARITHMETIC:
        return operators.elementwise(run, operator, operators.ARITHMETIC[operator], left, right)
    if operator == "..":
        return domains.whole_numbers(run, left, right)
    return operators.compare(run, operator, left, right)


def _connective(run: Context, node: tree.Binary, left: Value, scope: Scope) -> Value:
    with blaming(node.left.span):
        first = domains.event(run, left)
    is_open = ~operators.holds(operators.negate(first) if node.operator == "and" else first)
    is_decided = not is_open.shape and g.equals(is_open, False)
    if is_decided and _recurses(run, node.right):
        return left
    try:
        with run.masked(is_open):
            right = run.evaluate(node.right, scope)
            second = domains.event(run, right)
    except Problem as problem:
        if is_decided and problem.kind in ("value", "data"):
            return left
        raise
    labels = shapes.conforming([left, right])
    return with_labels(operators.connect(node.operator, first, second), labels)


def _recurses(run: Context, node: tree.Expression) -> bool:
    names = (part.name for part in descendants(node) if isinstance(part, tree.Name))
    return bool(run.calls) and not set(run.calls).isdisjoint(names)


@handles(tree.Conditional)
def _conditional(run: Context, node: tree.Conditional, scope: Scope) -> Value:
    given = run.evaluate(node.condition, scope)
    with blaming(node.condition.span):
        condition = domains.event(run, given)
    if not condition.shape and not condition.free:
        if has_gaps(condition):
            return g.constant(math.nan)
        return run.evaluate(node.then if g.value_of(condition) else node.otherwise, scope)
    with run.masked(operators.holds(condition)):
        then = run.evaluate(node.then, scope)
    with run.masked(operators.holds(operators.negate(condition))):
        otherwise = run.evaluate(node.otherwise, scope)
    sides = [side for side in (then, otherwise) if hasattr(side, "shape")]
    forms = {(x.shape, getattr(x, "is_truth", False)) for x in map(unlabelled, sides)}
    if len(forms) > 1 and not condition.shape and not is_random(condition):
        run.require_untraced()  # the kind of the result differs from pass to pass
    is_multivariate = any(
        isinstance(s, Distribution) and s.event_shape for s in map(unlabelled, sides)
    )
    labels = shapes.conforming(sides if is_multivariate else [given, *sides])
    chosen = operators.branch(run, condition, then, otherwise)
    if has_gaps(chosen) and not run.gap and not run.masks and "missing" not in node.span.text:
        raise Problem("value", "The branch that is taken has no value for some element.")
    return with_labels(chosen, labels)


@handles(tree.Subscript)
def _subscript(run: Context, node: tree.Subscript, scope: Scope) -> Value:
    with run.rearranging():
        target = run.evaluate(node.target, scope)
    indices = [index and run.evaluate(index, scope) for index in node.indices]
    found = indexing.subscript(run, target, indices)
    return _noting_gaps(run, node, found) if isinstance(target, Record) else found


@handles(tree.Field)
def _field(run: Context, node: tree.Field, scope: Scope) -> Value:
    with run.rearranging():
        target = run.evaluate(node.target, scope)
    with blaming(node.field.span):
        return _noting_gaps(run, node, indexing.field(run, target, node.field.name))
