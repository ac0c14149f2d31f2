"""What `plot` and the pictures share: the names of what is drawn, its settings, and events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.runtime import coerce, inquiries, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import NamedModel, Picture, Record, Text, Value, is_random, is_truth
from bayeslang.syntax import tree

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_INCHES = (2, 40)  # a smaller figure has no room for its labels; a larger one is a poster


class Named(NamedTuple):
    """A value with what it is called and, if it was written as a list, what its items are."""

    value: Value
    title: str = ""
    items: tuple[str, ...] = ()


def named(run: Context, value: Value, place: int | None = None) -> Named:
    """An argument of the call being made, with its random parts as posteriors.

    It is called as it was written at `place`. Without a place, or inside a function, the name
    that the script has for it comes first.
    """
    run.require_untraced()
    written = run.written[place] if place is not None and place < len(run.written) else None
    title = written.span.text if written else ""
    if run.in_function or not written:
        title = next((name for name, known in _names(run.script) if known is value), title)
    items = written.items if isinstance(written, tree.Vector) else ()
    if items and not is_random(value) and isinstance(value, Node | Text):
        return Named(value)  # values that are spelt out have no name
    return Named(inquiries.shown(run, value), title, tuple(item.span.text for item in items))


def _names(scope: Scope) -> Iterator[tuple[str, Value]]:
    """The script's names, and the columns of its tables."""
    for each in scope.chain():
        for name, value in each.values.items():
            yield name, value
            if isinstance(value, Record):
                yield from ((str(key), column) for key, column in value.fields.items())


def subject_of(run: Context, node: tree.Expression | None, scope: Scope) -> Value:
    """What follows `plot`. An event about one quantity becomes that quantity, shaded."""
    if node is None:
        return Picture("model", (run.model,), {})
    value = run.evaluate(node, scope)
    if isinstance(value, NamedModel):
        effects = value.regression and value.names["picture"].call(run, [], {})
        return effects or Picture("model", (value.model,), {})
    if not is_random(value):
        return value
    shaded = _shaded(run, node, scope) if is_truth(value) and not value.shape else None
    return shaded or inquiries.shown(run, coerce.joined(value))


def _shaded(run: Context, node: tree.Expression, scope: Scope) -> Picture | None:
    sides = {side.span.text: run.evaluate(side, scope) for side in _compared(node)}
    random = {title: side for title, side in sides.items() if is_random(side)}
    event = node
    match node, list(random.values()):
        case tree.Binary(span, operator, left, right), [Node(), Node()] if operator in _COMPARISONS:
            difference = tree.Binary(span, "-", left, right)
            event = tree.Binary(span, operator, difference, tree.Number(span, 0.0))
            taken = f"({right.span.text})" if isinstance(right, tree.Binary) else right.span.text
            random = {f"{left.span.text} - {taken}": run.evaluate(difference, scope)}
    (title, quantity), *others = random.items() or [("", None)]
    if others or not isinstance(quantity, Node | Text):
        return None
    truth, x = run.evaluate(event, scope), g.Variable("x")
    condition = g.substitute(truth, {coerce.codes_or_numbers(quantity)[0]: x})
    if condition.free != {x}:
        return None
    subjects = Named(inquiries.shown(run, quantity), title), inquiries.shown(run, truth)
    return Picture("event", subjects, {"condition": condition, "words": node.span.text})


def _compared(node: tree.Expression) -> list[tree.Expression]:
    match node:
        case tree.Binary(_, "and" | "or", left, right):
            return _compared(left) + _compared(right)
        case tree.Unary(_, "not", operand):
            return _compared(operand)
        case tree.Binary(_, operator, left, right) if operator in _COMPARISONS:
            return [left, right]
        case tree.Membership(_, element):
            return [element]
    return []


def settings(value: Value) -> dict[str, Any]:
    """The record that follows `with`, checked."""
    if not isinstance(value, Record):
        hint = 'Write {title: "…", x: "…"}.'
        raise coerce.wrong(value, "The settings of a plot", "a record", hint)
    for key in value.fields:
        if key not in _SETTINGS:
            problem = text.unknown_label(key, list(_SETTINGS), "setting")
            problem.hint = f"The settings are {', '.join(_SETTINGS)}."
            raise problem
    return {
        str(key): _SETTINGS[str(key)](each, f"The setting {key}")
        for key, each in value.fields.items()
    }


def _log(value: Value, role: str) -> str | bool:
    axes = coerce.words(value, role) if isinstance(value, Text) else coerce.flag(value, role)
    if axes not in ("x", "y", "xy", True, False):
        raise Problem("value", f'{role} must be "x", "y", "xy", true or false.')
    return axes


def _limits(value: Value, role: str) -> Value:
    """Two numbers, or two dates."""
    if coerce.present_codes(value, role).shape != (2,):
        raise coerce.wrong(value, role, "a pair", "Write [low, high].")
    return value


def _size(value: Value, role: str) -> tuple[float, ...]:
    size, (least, most) = coerce.present(value, role), _INCHES
    if size.shape != (2,) or size.min() < least or size.max() > most:
        message = f"{role} must be a width and a height, from {least} to {most} inches each."
        raise Problem("value", message, "Write size: [7, 4].")
    return tuple(size.tolist())


_SETTINGS: dict[str, Callable[[Value, str], Any]] = {
    "title": coerce.words,
    "x": coerce.words,
    "y": coerce.words,
    "caption": coerce.words,
    "level": coerce.level,
    "log": _log,
    "xlim": _limits,
    "ylim": _limits,
    "size": _size,
}
