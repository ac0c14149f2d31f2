"""Domains, membership in them, and values that stand for events."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import between, finite
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.runtime import coerce, operators, ranges, shapes, text
from bayeslang.runtime.context import Context, blaming, handles
from bayeslang.runtime.missing import require_present
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Domain,
    Interval,
    Labels,
    Result,
    Text,
    Value,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
)
from bayeslang.syntax import tree

SUM_TOLERANCE = 1e-8  # of shares that should add up to 1


def _between(run: Context, low: Value, high: Value, whole: bool = False) -> Domain:
    ends = [coerce.numbers(end, "The end of a range") for end in (low, high)]
    shapes.conforming([low, high])
    require_present(run, *ends)
    if whole:
        for end in ends:
            require_whole(run, end, "The end of a range")
        if run.offence((ends[0] >= math.inf) | (ends[1] <= -math.inf)):
            raise Problem("value", "A range cannot start at inf or end at -inf.")
    elif run.offence(ends[1] < ends[0]):
        raise Problem("value", "This interval ends before it starts.", "Write the lower end first.")
    return Domain(between(ends[0], ends[1], whole), labels=labels_of(low) or labels_of(high))


def require_whole(run: Context, node: Node, role: str) -> None:
    if bad := run.offence(g.floor(node) < node, node):
        message = f"{role} must be a whole number, but it is {bad.value:.10g}{bad.place}."
        raise Problem("value", message, "Round it with floor, ceil or round.")


def whole_numbers(run: Context, low: Value, high: Value) -> Value:
    """`low..high` as a value: a vector, or a domain if it has no end."""
    role = "The end of a range"
    start, stop = coerce.numbers(low, role), coerce.numbers(high, role)
    if is_random(start) or is_random(stop):
        hint = "Keep the length fixed, as in sum(if 1..len(x) <= n then x else 0)."
        raise Problem("type", f"{role} must be known, but it is random.", hint)
    varying = start.free | stop.free
    if varying and varying <= run.passes.keys() and not (start.shape or stop.shape):
        require_whole(run, start, role)  # a window that slides with a traced loop
        return start + np.arange(coerce.count(run.common(g.maximum(stop - start + 1, 0))))
    first, last = coerce.number(start, role), coerce.number(stop, role)
    if not (first.is_integer() and last.is_integer()):
        return _between(run, start, stop, whole=True)
    values = np.arange(float(g.require_size([max(last - first + 1, 0)])))
    values += first
    return g.constant(values)


def set_of(values: Value) -> Domain:
    node, levels = coerce.codes_or_numbers(values, "The members of a set")
    members = coerce.present(node, "A set").ravel()
    if not members.size:
        raise Problem("value", "This set is empty.")
    if levels is None:
        return Domain(finite(members))
    used = tuple(levels[int(code)] for code in np.unique(members) if code >= 0)
    return Domain(finite(np.arange(len(used), dtype=float)), levels=used)


@handles(tree.Interval)
def _interval(run: Context, node: tree.Interval, scope: Scope) -> Domain:
    low, high = run.evaluate(node.low, scope), run.evaluate(node.high, scope)
    closed = _between(run, low, high)
    return closed._replace(includes_low=node.includes_low, includes_high=node.includes_high)


@handles(tree.Set)
def _set(run: Context, node: tree.Set, scope: Scope) -> Domain:
    return set_of(operators.gather([run.evaluate(item, scope) for item in node.items]))


def domain_of(run: Context, node: tree.Expression, scope: Scope, regions: bool = False) -> Value:
    """What follows `in`, where `[a, b]` is an interval and `a..b` is never listed."""
    with blaming(node.span):
        match node:
            case tree.Vector(_, (low, high)) | tree.Binary(_, "..", low, high):
                ends = [run.evaluate(end, scope) for end in (low, high)]
                if not any(isinstance(end, Text) for end in ends):
                    return _between(run, ends[0], ends[1], isinstance(node, tree.Binary))
        value = run.evaluate(node, scope)
        is_region = isinstance(value, Result) and value.kind in ("region", "hpd")
        if isinstance(value, Domain) or (regions and is_region):
            return value
        if isinstance(value, Interval):
            return _between(run, g.take(value, 0), g.take(value, 1))
        if isinstance(unlabelled(value), Node | Text):
            hint = "For its values write set(v) or {a, b, c}; for an interval, [lo, hi] in full."
            raise Problem("type", "After in, a vector could mean a set or an interval.", hint)
        raise coerce.wrong(value, "What follows in", "an interval, a range or a set")


def require_limits_fit(domain: Domain, shape: g.Shape, labels: Labels) -> None:
    """Each limit is a single number, or has one for each element."""
    for end in domain.support[:2]:
        if end.shape not in ((), shape):
            raise shapes.unequal(shape, end.shape)
    shapes.common_labels([labels, domain.labels])


def refuse_bracketed_integers(node: tree.Expression, domain: Domain) -> None:
    """For a whole number, `[1, 3]` may be meant as 1..3 or as {1, 3}."""
    low, high = domain.support.bounds
    if isinstance(node, tree.Vector) and high - low > 1 and low % 1 == 0 == high % 1:
        a, b = (item.span.text for item in node.items)
        message = f"For whole numbers, [{a}, {b}] could mean an interval or a set."
        hint = f"Write {a}..{b} for the whole range, or {{{a}, {b}}} for the two values."
        raise Problem("type", message, hint, node.span)


@handles(tree.Membership)
def _membership(run: Context, node: tree.Membership, scope: Scope) -> Value:
    element = run.evaluate(node.element, scope)
    domain = domain_of(run, node.domain, scope, regions=True)
    if isinstance(domain, Result) and domain.kind == "hpd":
        return _in_hpd(run, element, domain.report)
    if isinstance(domain, Result):
        return domain.report.contains(coerce.numbers(element, "The point"))
    plain, support = unlabelled(element), domain.support
    if domain.levels is not None:
        if not isinstance(plain, Text):
            raise coerce.wrong(element, "What is looked for among words", "text")
        if is_random(plain):
            text.positions_of(run, text.label_vector(domain.levels), plain.levels)
        inside = text.recoded(plain, domain.levels) >= 0
    else:
        x = coerce.numbers(element, "What is looked for among numbers")
        shapes.conforming([x, support.low, support.high])
        if isinstance(node.domain, tree.Vector) and ranges.is_whole(run, x):
            refuse_bracketed_integers(node.domain, domain)
        if support.structure == "simplex":
            return (g.total(x < 0) <= 0) & (g.absolute(g.total(x) - 1) < SUM_TOLERANCE)
        if support.structure:
            steps = np.arange(coerce.vector(x, "What is tested for order").size - 1)
            return g.total(g.take(x, steps + 1) <= g.take(x, steps)) <= 0
        inside = _contains(domain, x)
    inside = operators.with_gaps(run, inside, [text.gaps_in(plain)])
    return with_labels(inside, shapes.common_labels([labels_of(element), domain.labels]))


def _in_hpd(run: Context, element: Value, region: Value) -> Node:
    from bayeslang.queries.foresight import holds

    if region.levels:
        element = text.positions_of(run, element, region.levels)
    x = coerce.numbers(element, "What is looked for in a region")
    return operators.with_gaps(run, holds(region, x), [text.gaps_in(x)])


def _contains(domain: Domain, x: Node) -> Node:
    support = domain.support
    if support.values is not None:
        return support.contains(x)
    above = support.low <= x if domain.includes_low else support.low < x
    inside = above & (x <= support.high if domain.includes_high else x < support.high)
    return inside & g.equal(x, g.floor(x)) if support.discrete else inside


def event(run: Context, value: Value, role: str = "A condition", hint: str = "") -> Node:
    """Truth values, from truth values or from numbers that can only be 0 or 1."""
    node = coerce.numbers(value, role)
    if node.is_truth:
        return node
    hint = hint or "Compare it with something, as in x > 0."
    if run.is_known(node):
        if bad := run.offence((node < 0) | (node > 1) | (g.floor(node) < node), node):
            message = f"{role} must be true or false, but it is {bad.value:.10g}{bad.place}."
            raise Problem("type", message, hint)
        return operators.with_gaps(run, g.equal(node, 1), [text.gaps_in(node)])
    found = ranges.settled(run, node) if is_random(node) else None
    if found is not None and not (
        g.is_discrete(found) and 0 <= found.bounds[0] <= found.bounds[1] <= 1
    ):
        raise Problem("type", f"{role} must be true or false, but it is a random number.", hint)
    return g.equal(node, 1)
