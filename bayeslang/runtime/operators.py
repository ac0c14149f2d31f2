"""Arithmetic, comparison and choice, element by element, with the checks that they share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.errors import Problem
from bayeslang.graph import Constant, Node
from bayeslang.provenance import roughest
from bayeslang.runtime import coerce, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.missing import has_gaps, is_missing, require_present
from bayeslang.runtime.shapes import common_labels, conforming, unequal
from bayeslang.runtime.values import (
    Items,
    Labelled,
    PartialTruth,
    Record,
    Text,
    Value,
    is_random,
    is_truth,
    labels_of,
    size_words,
    unlabelled,
    with_labels,
    with_levels,
)

ARITHMETIC = {"+": g.add, "-": g.subtract, "*": g.multiply, "/": g.divide, "^": g.power}
COMPARISONS: dict[str, Callable[[Node, Node], Node]] = {
    "<": g.less,
    "<=": g.at_most,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
    "==": g.equal,
    "!=": lambda a, b: ~g.equal(a, b),
}
_SAFE_WHEN_FINITE = {"+", "-", "*"}
_ON_FLOATS: dict[str, Callable[[float, float], float]] = {
    "+": float.__add__, "-": float.__sub__, "*": float.__mul__, "==": float.__eq__,
    "<": float.__lt__, "<=": float.__le__, ">": float.__gt__, ">=": float.__ge__,
}  # fmt: skip


def on_plain_numbers(operator: str, left: Value, right: Value) -> Node | None:
    """The result for two finite numbers that no inference made, which need no checks."""
    if operator not in _ON_FLOATS or not type(left) is type(right) is Constant:
        return None
    if left.shape or right.shape or left.method or right.method:
        return None
    a, b = float(left.value), float(right.value)
    return g.as_node(_ON_FLOATS[operator](a, b)) if math.isfinite(a + b) else None


def _aligned(values: tuple[Value, ...]) -> tuple[Value, ...]:
    """Vectors that have the same labels in different orders, all in the order of the first."""
    vectors = [x for x in values if isinstance(x, Labelled) and len(x.labels) == 1]
    if len({x.labels for x in vectors}) < 2:
        return values
    order = vectors[0].labels[0] or ()

    def reordered(x: Labelled) -> Value:
        places = {label: i for i, label in enumerate(x.labels[0] or ())}
        if places.keys() != set(order):
            return x
        node, levels = coerce.codes_or_numbers(x)
        return Labelled(with_levels(g.take(node, [places[k] for k in order]), levels), (order,))

    return tuple(reordered(x) if any(x is y for y in vectors) else x for x in values)


def elementwise(run: Context, name: str, operation: Callable[..., Node], *values: Value) -> Value:
    values = _aligned(values)
    nodes = [coerce.numbers(value, f"An operand of {name}") for value in values]
    labels = conforming(values)
    result = operation(*nodes)
    if result.free and name in _SAFE_WHEN_FINITE and run.is_known(result):
        suspect = not all(math.isfinite(end) for node in nodes for end in node.bounds)
    else:
        suspect = has_gaps(result) or bool(result.free and run.is_known(result))
    if suspect:
        require_numbers(run, name, result, nodes)
    return with_labels(result, labels)


def require_numbers(run: Context, name: str, result: Node, operands: Sequence[Node]) -> None:
    """Refuses a NaN that no missing operand explains."""
    bad = is_missing(result)
    for operand in operands:
        bad = bad & ~is_missing(operand)
    if first := run.offence(bad):
        found = [run.offence(bad, operand) for operand in operands]
        shown = [f"{each.value:.10g}" for each in found if each]
        written = f" {name} ".join(shown) if name in ARITHMETIC else f"{name}({', '.join(shown)})"
        hint = "Guard it with if … then … else, which ignores the branch not taken."
        raise Problem("value", f"{written} has no value{first.place}.", hint)


def with_gaps(run: Context, truth: Node, gaps: Sequence[Node]) -> Node:
    """A known truth value is missing where what it was made from is."""
    absent = functools.reduce(g.either, gaps)
    if not run.is_known(truth) or not run.offence(g.broadcast(absent, truth.shape)):
        return truth
    if truth.free or absent.free:
        run.require_untraced()
    return PartialTruth(np.where(g.value_of(absent), np.nan, g.value_of(truth)))


def compare(run: Context, operator: str, left: Value, right: Value) -> Value:
    left, right = _aligned((left, right))
    sides = [unlabelled(left), unlabelled(right)]
    if all(isinstance(side, Text) for side in sides):
        nodes = _comparable(run, sides, in_order=operator not in ("==", "!="))
    else:
        nodes = [coerce.numbers(side, "What is compared with a number") for side in sides]
    labels = conforming([left, right])
    truth = COMPARISONS[operator](*nodes)
    is_plain = all(isinstance(x, Constant) and not has_gaps(x) for x in sides)
    if not is_plain and not any(map(is_random, sides)):
        truth = with_gaps(run, truth, [text.gaps_in(side) for side in sides])
    return with_labels(truth, labels)


def _comparable(run: Context, sides: list[Text], in_order: bool) -> list[Node]:
    """The codes of two texts in one list of levels. The random or longer one keeps its own."""
    first, second = sorted(sides, key=lambda side: (not is_random(side), -side.codes.size))
    if not in_order:
        second = second._replace(levels=tuple(second.levels))  # its order does not matter
    (own, other), _ = text.merged([first, second], in_order)
    if is_random(first) and not is_random(second):
        if not in_order:
            text.positions_of(run, second, first.levels)  # refuses a word that it cannot be
        other = text.missing_as_nan(run, other)
    elif first.shape and not in_order and len(second.levels) == 1:
        text.require_spelled_alike(run, second.levels[0], first.levels)
    return [own, other] if first is sides[0] else [other, own]


def connect(operator: str, left: Node, right: Node) -> Node:
    """`and` or `or`. A missing truth value matters only where the other side leaves it open."""
    combine = g.both if operator == "and" else g.either
    if left.free or right.free or not (has_gaps(left) or has_gaps(right)):
        return combine(left, right)
    a, b = g.value_of(left), g.value_of(right)
    decisive = float(operator == "or")
    return PartialTruth(np.where((a == decisive) | (b == decisive), decisive, (a + b) / 2))


def negate(truth: Node) -> Node:
    return PartialTruth(1 - g.value_of(truth)) if has_gaps(truth) else ~truth


def holds(truth: Node) -> Node:
    """Where it is true, rather than false or missing."""
    return truth.holds if isinstance(truth, PartialTruth) else truth


def matrix_product(left: Value, right: Value) -> Value:
    a, b = coerce.numbers(left, "An operand of @"), coerce.numbers(right, "An operand of @")
    if not a.shape or not b.shape:
        raise Problem("type", "@ multiplies vectors and matrices.", "For a single number write *.")
    if max(a.ndim, b.ndim) > 2 or a.shape[-1] != b.shape[0]:
        message = f"The lengths are unequal: {size_words(a.shape)} @ {size_words(b.shape)}."
        raise Problem("type", message, "The left needs as many columns as the right has rows.")
    common_labels([labels_of(left)[-1:], labels_of(right)[:1]])
    product = g.matmul(a, b) if a.size * b.size else g.broadcast(0.0, a.shape[:-1] + b.shape[1:])
    return with_labels(product, labels_of(left)[:-1] + labels_of(right)[1:])


def branch(run: Context, condition: Node, then: Value, otherwise: Value) -> Value:
    """`if`, for a condition that is an array or is random."""
    a, b = unlabelled(then), unlabelled(otherwise)
    if isinstance(a, Record) and isinstance(b, Record) and a.fields.keys() == b.fields.keys():
        return Record(
            {key: _field(run, condition, x, b.fields[key]) for key, x in a.fields.items()}
        )
    if isinstance(a, Distribution) and isinstance(b, Distribution):
        require_present(run, condition)
        return choose_distribution([holds(condition), ~holds(condition)], [a, b])
    if words := _as_words([a, b]):
        codes, levels = text.merged(words)
        return Text(_where(condition, *codes, absent=-1), levels)
    role = "A branch of an if on arrays or random values"
    nodes = [coerce.numbers(side, role) for side in (a, b)]
    if is_random(condition):  # `admitted` would take these for values that do not exist
        require_present(run, *[node for node in nodes if not node.shape and not node.free])
    return _where(condition, *nodes, absent=np.nan)


def _field(run: Context, condition: Node, then: Value, otherwise: Value) -> Value:
    labels = conforming([x for x in (condition, then, otherwise) if hasattr(x, "shape")])
    return with_labels(branch(run, condition, then, otherwise), labels)


def _as_words(values: Sequence[Value]) -> list[Text]:
    """The values if they are text, among which `missing` may stand; otherwise nothing."""
    if not any(isinstance(value, Text) for value in values):
        return []
    gap = Text(g.constant(-1), ())
    words = [gap if has_gaps(value) and not value.shape else value for value in values]
    return words if all(isinstance(value, Text) for value in words) else []


def _where(condition: Node, *branches: Node, absent: float) -> Node:
    chosen = g.where(holds(condition), *branches)
    return g.where(is_missing(condition), absent, chosen) if has_gaps(condition) else chosen


def choose_distribution(cases: Sequence[Node], options: Sequence[Distribution]) -> Distribution:
    """The option whose case holds; exactly one does."""
    from bayeslang.distributions.composite import Mixture

    first = options[0]
    require_alike(options)
    if isinstance(first, Member) and all(
        isinstance(o, Member) and o.family is first.family for o in options
    ):
        args = list(first.args)
        for case, option in zip(cases[1:], options[1:], strict=True):
            for i, rank in enumerate(first.ranks):
                chosen = g.reshape(case, case.shape + (1,) * rank)
                args[i] = g.where(chosen, option.args[i], args[i])
        return Member(first.family, args, [need for o in options for need in o.requirements()])
    return Mixture(g.number(g.stack_last(cases)), options)


def require_alike(options: Sequence[Distribution]) -> None:
    for option in options[1:]:
        if option.event_shape != options[0].event_shape:
            raise unequal(options[0].event_shape, option.event_shape)
        if option.levels != options[0].levels:
            hint = "Give each the same keys in the same order."
            raise Problem("type", "These distributions are not over the same words.", hint)
    shapes = sorted({option.batch_shape for option in options} - {()})
    if len(shapes) > 1:
        raise unequal(*shapes[:2])


def gather(values: Sequence[Value], ragged: bool = False) -> Value:
    """The vector, matrix or list of these values.

    Arrays of unequal sizes make a list if `ragged` allows it, or if a prior or a query may yet
    join them.
    """
    plain = [unlabelled(value) for value in values]
    words = _as_words(plain)
    if not words and not all(isinstance(value, Node) for value in plain):
        return Items(tuple(values))
    if not values:
        return g.constant(np.zeros(0))
    if len({value.shape for value in plain}) > 1:
        if ragged or any(map(is_random, values)):
            return Items(tuple(values))
        raise coerce.ragged(values)
    labels = (None, *common_labels([labels_of(value) for value in values]))
    if words:
        codes, levels = text.merged(words)
        return with_labels(Text(_stack(codes), levels), labels)
    return with_labels(_stack(plain), labels)


def _stack(nodes: Sequence[Node]) -> Node:
    known = [node for node in nodes if isinstance(node, Constant)]
    if len(known) < len(nodes):
        return g.stack(nodes)
    g.require_size([len(nodes), nodes[0].size])
    values = np.array([node.value for node in known])
    if any(isinstance(node, PartialTruth) for node in known) and all(map(is_truth, known)):
        return PartialTruth(values)
    if methods := [node.method for node in known if node.method]:
        errors = [g.error_of(x) for x in known]
        return Constant(values, np.array(errors), roughest(methods))
    return g.constant(values)
