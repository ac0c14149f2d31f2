"""From a value to the kind that is needed, or to a problem that says what was found instead."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.model import Special
from bayeslang.runtime.values import (
    Function,
    Items,
    Labelled,
    NamedModel,
    Record,
    Text,
    Value,
    describe,
    is_random,
    size_words,
    unlabelled,
)

_HINTS = {
    Record: "Pick a column, as in d.y, or make a matrix with matrix(d).",
    Text: "Turn words into numbers with dummies or codes, or index a parameter with them.",
    Items: "Pick one item, as in v[1].",
    NamedModel: "Pick one of its names, as in m.x.",
    Special: "It can only follow the ~ of a param or prior statement.",
}


class Differs(Problem):
    """A number must be known, but is an expression: in a traced loop, it may vary with the pass."""

    number: Node


def not_known(node: Node, role: str) -> Problem:
    hint = "Ask a query such as E(…) for a number." if is_random(node) else ""
    problem = Differs("type", f"{role} must be known, but it is random.", hint)
    problem.number = node
    return problem


def wrong(value: Value, role: str, needed: str, hint: str = "") -> Problem:
    return Problem("type", f"{role} must be {needed}, but it is {describe(value)}.", hint)


def _is_ragged(value: Value) -> bool:
    """Whether this is a list of arrays of numbers that differ in size."""
    if not isinstance(value, Items):
        return False
    items = [unlabelled(item) for item in value.values]
    return all(isinstance(x, Node) for x in items) and len({x.shape for x in items}) > 1


def ragged(items: Sequence[Value]) -> Problem:
    first, second, *_ = map(size_words, dict.fromkeys(item.shape for item in items))
    message = f"The items have unequal lengths: {first} and {second}."
    return Problem("type", message, "To join vectors end to end, write concat(a, b).")


def joined(value: Value) -> Value:
    """Quantities of different sizes, as in `[beta, sigma]`, end to end. Anything else as it is."""
    if not _is_ragged(value):
        return value
    return g.concatenate([g.flatten(unlabelled(item)) for item in value.values])


def numbers(value: Value, role: str = "This") -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, Labelled):
        return numbers(value.value, role)
    if isinstance(value, Text) and value.stray:
        raise Problem("data", value.stray, "Correct that cell, or leave it empty if it is missing.")
    if isinstance(value, Function):
        message = f"There is no value called {value.name}: that is a {value.kind}."
        raise Problem("name", message, f"Declare the value, or call {value.signature}.")
    if _is_ragged(value):
        raise ragged(value.values)
    hint = _HINTS.get(type(value), "")
    if isinstance(value, Distribution):
        hint = "For a quantity with this distribution, write predict x ~ F and use x."
    raise wrong(value, role, "a number or an array of numbers", hint)


def known(value: Value, role: str = "This") -> Array:
    node = numbers(value, role)
    if node.free:
        raise not_known(node, role)
    return g.value_of(node).astype(float, copy=False)


def present(value: Value, role: str = "This") -> Array:
    array = known(value, role)
    if np.isnan(array).any():
        raise Problem("data", f"{role} has a missing value.", "Leave it out with dropna.")
    return array


def number(value: Value, role: str = "This") -> float:
    array = present(value, role)
    if array.shape:
        raise wrong(value, role, "a single number")
    return float(array)


def count(value: Value, role: str = "This", least: int = 0) -> int:
    x = number(value, role)
    if x < least or (x != np.inf and x % 1):
        message = f"{role} must be a whole number, {least} or more, but it is {x:.10g}."
        raise Problem("value", message)
    return g.require_size([x])


def level(value: Value, role: str = "The level") -> float:
    x = number(value, role)
    if not 0 < x < 1:
        hint = f"Write {x:g}% or {x / 100:g}." if 1 < x < 100 else ""
        raise Problem("value", f"{role} must lie between 0 and 1, but it is {x:g}.", hint)
    return x


def flag(value: Value, role: str = "This") -> bool:
    x = number(value, role)
    if x not in (0, 1):
        raise Problem("type", f"{role} must be true or false, but it is {x:g}.")
    return bool(x)


def words(value: Value, role: str = "This") -> str:
    if not isinstance(value, Text) or value.shape or value.codes.free or value.codes.bounds[0] < 0:
        raise wrong(value, role, "one piece of known text in quotes")
    return value.levels[int(g.value_of(value.codes))]


def vector(value: Value, role: str = "This") -> Node:
    node = numbers(value, role)
    if node.ndim != 1:
        raise wrong(value, role, "a vector")
    return node


def square(value: Value, role: str = "This") -> Node:
    node = numbers(value, role)
    if node.ndim != 2 or node.shape[0] != node.shape[1] or not node.size:
        raise wrong(value, role, "a square matrix")
    return node


def table(value: Value, role: str = "This") -> Record:
    if not isinstance(value, Record):
        raise wrong(value, role, "a table", "Write one as in {x: [1, 2], y: [3, 5]}.")
    return value


def function(value: Value, role: str = "This") -> Function:
    if not isinstance(value, Function):
        raise wrong(value, role, "a function", "Write one as in fn(x) = x ^ 2.")
    return value


def named_model(value: Value, role: str = "This") -> NamedModel:
    if not isinstance(value, NamedModel):
        is_template = isinstance(value, Function) and value.kind == "template"
        hint = f"Call it: {value.signature}." if is_template else "Declare one with model m { … }."
        raise wrong(value, role, "a model", hint)
    return value


def codes_or_numbers(value: Value, role: str = "This") -> tuple[Node, tuple[str, ...] | None]:
    """The node behind numbers or text, with the text's levels."""
    value = unlabelled(value)
    return (value.codes, value.levels) if isinstance(value, Text) else (numbers(value, role), None)


def present_codes(value: Value, role: str = "This") -> Array:
    """Known numbers, or the codes of known text, with nothing missing."""
    node, levels = codes_or_numbers(value, role)
    return present(node if levels is None else g.where(node < 0, np.nan, node), role)
