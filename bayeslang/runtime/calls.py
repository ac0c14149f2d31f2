"""Calls, and the functions that a script defines."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from bayeslang import graph as g
from bayeslang.errors import Problem, Span, did_you_mean
from bayeslang.resources import STDLIB
from bayeslang.runtime import coerce, domains, synonyms
from bayeslang.runtime.context import MAX_CALL_DEPTH, Context, blaming, handles
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Conditioned, Function, Quoted, Value, describe, unknowns_in
from bayeslang.signatures import match_arguments
from bayeslang.syntax import tree

_TRACED_DEPTH = 100  # of calls in a traced loop, where each check goes through all earlier ones


@handles(tree.Given)
def _given(run: Context, node: tree.Given, scope: Scope) -> Conditioned:
    subject = run.evaluate(node.subject, scope)
    condition = run.evaluate(node.condition, scope)
    if _is_unseen_result(run, condition):
        return Conditioned(subject, coerce.codes_or_numbers(condition)[0], is_unseen=True)
    hint = f"Say what is known of it, as in given {node.condition.span.text} == 3."
    with blaming(node.condition.span):
        return Conditioned(subject, domains.event(run, condition, "What follows given", hint))


def _is_unseen_result(run: Context, value: Value) -> bool:
    """One that can only be 0 or 1 is an event instead."""
    unknowns = unknowns_in(value)
    if not unknowns or not all(unknown.is_prediction for unknown in unknowns):
        return False
    node, levels = coerce.codes_or_numbers(value, "What follows given")
    found = run.posterior().resolve(node)
    return bool(levels) or not (
        g.is_discrete(found) and 0 <= min(found.bounds) <= max(found.bounds) <= 1
    )


@handles(tree.Formula)
def _quoted(run: Context, node: tree.Expression, scope: Scope) -> Quoted:
    return Quoted(node, scope)


@handles(tree.Call)
def _call(run: Context, node: tree.Call, scope: Scope) -> Value:
    function = callee(run, node.function, scope)
    masks = run.masks if len(node.arguments) >= function.elementwise_from else run.scalar_masks()
    with run.within(masks=masks, written=node.arguments):
        arguments = [run.evaluate(argument, scope) for argument in node.arguments]
        named = {
            key: Quoted(value, scope) if key in function.quoted else run.evaluate(value, scope)
            for (_, key), value in node.keywords
        }
        for place, value in enumerate([*arguments, *named.values()]):
            if isinstance(value, Conditioned) and (place or not function.takes_condition):
                hint = "Write it in a query, as in P(a given b) or posterior e given b."
                raise Problem("type", f"{function.name} takes no condition here.", hint)
        try:
            return function.call(run, arguments, named)
        except Problem as problem:
            if problem.kind == "type" and not problem.span:
                problem.hint = f"{problem.hint} {_decimal_comma(node)}".strip()
            bring_home(run, problem, node.span)
            raise


def _decimal_comma(call: tree.Call) -> str:
    """Advice, if one comma of the call stands between digits with no space."""
    found = re.findall(r"(?<![\w.,])(\d+),(\d+)(?![\w.]|,\d)", call.span.text)
    is_parting = any(b.span.start == a.span.end + 1 for a, b in pairwise(call.arguments))
    return f"For a decimal, write {'.'.join(found[0])}." if found and is_parting else ""


def bring_home(run: Context, problem: Problem, call: Span) -> None:
    """Points a problem inside a definition at the statement being run, and says where it arose."""
    if problem.span and not _lies_in(problem.span, run.statement) and _lies_in(call, run.statement):
        span = problem.span
        elsewhere = f" of {span.source.name or 'an earlier input'}"
        source = "" if span.source == call.source else elsewhere
        problem.hint = f"{problem.hint} It arose on line {span.line}{source}.".strip()
        problem.span = call


def _lies_in(inner: Span, outer: Span) -> bool:
    return inner.source == outer.source and outer.start <= inner.start < max(outer.end, 1)


def callee(run: Context, node: tree.Expression, scope: Scope) -> Function:
    if not isinstance(node, tree.Name):
        return run.read(node, scope, coerce.function, "What is called")
    if found := scope.function(node.name):
        return found
    if (value := scope.value(node.name)) is not None:
        message = f"{node.name} is {describe(value)}, not a function."
        hint = f"To multiply, write {node.name} * (…); to index, {node.name}[…]."
        raise Problem("type", message, hint, node.span)
    near = synonyms.function_advice(node.name) or did_you_mean(node.name, scope.function_names())
    hint = _module_hint(node.name) or ("" if near else f"Define it with fn {node.name}(x) = ….")
    message = f"There is no function called {node.name}. {near}".strip()
    raise Problem("name", message, hint, node.span)


def _module_hint(name: str) -> str:
    for path in sorted(STDLIB.glob("*.bayes")):
        if any(f"\n{kind} {name}(" in path.read_text("utf-8") for kind in ("fn", "model")):
            return f"Write import {path.stem} first."
    return ""


def signature_of(name: str, formals: Sequence[tree.Formal]) -> str:
    parts = [f.name.name + (f" = {f.default.span.text}" if f.default else "") for f in formals]
    return f"{name}({', '.join(parts)})"


def closure(
    name: str, formals: Sequence[tree.Formal], home: Scope, body: Callable[[Context, Scope], Value]
) -> Function:
    """A function that runs `body` in a new scope, which holds its arguments."""
    signature = signature_of(name, formals)
    names = [formal.name.name for formal in formals]
    required = [formal.name.name for formal in formals if formal.default is None]

    def call(run: Context, arguments: list[Value], named: dict[str, Value]) -> Value:
        recurses = run.passes and name in run.calls and name != "fn"
        if len(run.calls) > _TRACED_DEPTH or (recurses and any(mask.free for mask in run.masks)):
            run.require_untraced()
        if len(run.calls) >= MAX_CALL_DEPTH:
            message = f"The calls of {name} nest more than {MAX_CALL_DEPTH:,} deep."
            hint = "Stop the recursion with an if on a known value, or write it with scan."
            raise Problem("limit", message, hint)
        scope = Scope(home)
        scope.values = match_arguments(signature, names, required, arguments, named)
        with run.within(calls=(*run.calls, name), in_function=True):
            for key, formal in zip(names, formals, strict=True):
                if key not in scope.values:
                    scope.values[key] = run.evaluate(formal.default, scope)
            return body(run, scope)

    return Function(name, signature, call)


def function_of(name: str, node: tree.Lambda | tree.Function, home: Scope) -> Function:
    return closure(name, node.formals, home, lambda run, scope: run.evaluate(node.body, scope))


@handles(tree.Lambda)
def _lambda(run: Context, node: tree.Lambda, scope: Scope) -> Function:
    return function_of("fn", node, scope)


@handles(tree.Block)
def _block(run: Context, node: tree.Block, scope: Scope) -> Value:
    for statement in node.statements:
        run.evaluate(statement, scope)
    return run.evaluate(node.result, scope)
