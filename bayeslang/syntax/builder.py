"""Builds the tree as the parser goes: one function for each rule or alias of the grammar.

Each takes the rule's parts in order, keywords and punctuation included.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

from bayeslang.errors import Span
from bayeslang.syntax import checks, tree
from bayeslang.syntax.lexer import Token

Parts: TypeAlias = list[Any]

_NUMBERS = {"inf": math.inf, "missing": math.nan}
# A backslash stands for itself, so that Windows paths survive. No path is one of these.
_CONTROLS = {r"\t": "\t", r"\n": "\n"}


class _Block(NamedTuple):
    span: Span
    statements: tuple[tree.Statement, ...]


class _Arguments(NamedTuple):
    span: Span
    positional: tuple[tree.Expression, ...]
    keywords: tuple[tuple[tree.Name, tree.Expression], ...]


def _span(parts: Parts) -> Span:
    """From the first part to the last one that is present."""
    opening = parts[0].span
    closing = (parts[-1] or next(filter(None, reversed(parts)))).span
    return Span(opening.source, opening.start, closing.end)


def _enclosed(parts: Parts) -> Parts:
    """The list between two brackets, which may be empty."""
    return parts[1] if len(parts) > 2 else []


# Lists and optional clauses


def nothing(parts: Parts) -> None:
    return None


def head(parts: Parts) -> Any:
    return parts[0]


def last(parts: Parts) -> Any:
    return parts[-1]


def first(parts: Parts) -> Parts:
    return [] if parts[0] is None else [parts[0]]


def append(parts: Parts) -> Parts:
    items, *_, item = parts
    if item is not None:
        items.append(item)
    return items


# Statements


def start(parts: Parts) -> tuple[tree.Statement, ...]:
    return checks.without_dropped_terms(parts[0])


def block(parts: Parts) -> _Block:
    return _Block(_span(parts), checks.without_dropped_terms(parts[1]))


def block_body(parts: Parts) -> tree.Block:
    span, statements = parts[-1]
    return tree.Block(span, statements[:-1], checks.final_value(statements, span))


def name(parts: Parts) -> tree.Name:
    return checks.declarable(variable(parts))


def declared(parts: Parts) -> tuple[tree.Declared, Span]:
    return tree.Declared(parts[0], tuple(parts[2]) if len(parts) > 1 else ()), _span(parts)


def formal(parts: Parts) -> tree.Formal:
    return tree.Formal(*parts)


def let(parts: Parts) -> tree.Let:
    keyword, target, _, value = parts
    return tree.Let(_span(parts), target, value, keyword.kind == "data")


def param(parts: Parts) -> tree.Param:
    keyword, targets, imputed, domain, distribution = parts
    end = (distribution or domain or imputed).span if any(parts[2:]) else targets[-1][1]
    span = keyword.span._replace(end=end.end)
    names = tuple(target for target, _ in targets)
    checks.domain_comes_first(distribution)
    return tree.Param(span, names, domain, distribution, checks.imputed_values(imputed, names))


def prior(parts: Parts) -> tree.Prior:
    return tree.Prior(_span(parts), parts[1], parts[3])


def observe(parts: Parts) -> tree.Observe:
    distribution, weights = parts[3:] or (None, None)
    return tree.Observe(_span(parts), parts[1], distribution, weights)


def predict(parts: Parts) -> tree.Predict:
    _, (target, _), _, distribution = parts
    return tree.Predict(_span(parts), target, distribution)


def factor(parts: Parts) -> tree.Factor:
    return tree.Factor(_span(parts), parts[1])


def for_loop(parts: Parts) -> tree.For:
    _, counter, _, source, body = parts
    return tree.For(_span(parts), counter, source, body.statements)


def choice(parts: Parts) -> tree.If:
    _, condition, then, otherwise = parts
    if isinstance(otherwise, tree.If):
        return tree.If(_span(parts), condition, then.statements, (otherwise,))
    return tree.If(_span(parts), condition, then.statements, otherwise[1] if otherwise else ())


def function(parts: Parts) -> tree.Function:
    _, title, formals, body = parts
    return tree.Function(_span(parts), title, checks.distinct_formals(formals), body)


def log_density(parts: Parts) -> tree.LogDensity:
    _, title, _, outcome, domain, formals, _, body = parts
    formals = checks.distinct_formals([tree.Formal(outcome, None), *(formals or ())])[1:]
    return tree.LogDensity(_span(parts), title, outcome, domain, formals, body)


def signature(parts: Parts) -> Parts:
    return parts[1] or []


def model(parts: Parts) -> tree.Model:
    _, title, *formals, body = parts
    distinct = checks.distinct_formals(*formals) if formals else None
    return tree.Model(_span(parts), title, distinct, body.statements)


def import_module(parts: Parts) -> tree.Import:
    if parts[1].kind == "STRING":
        return tree.Import(_span(parts), string(parts[1:]).value, True)
    return tree.Import(_span(parts), variable(parts[1:]).name, False)


def use(parts: Parts) -> tree.Use:
    method, given = parts[1], parts[-1]
    options = checks.named_options(method, given.positional, given.keywords) if parts[2:] else ()
    return tree.Use(_span(parts), method, options)


def assertion(parts: Parts) -> tree.Assert:
    return tree.Assert(_span(parts), parts[1])


def plot(parts: Parts) -> tree.Plot:
    return tree.Plot(_span(parts), parts[1], parts[2], parts[3])


def plot_model(parts: Parts) -> tree.Plot:
    return tree.Plot(_span(parts), None, parts[2], parts[3])


def explain(parts: Parts) -> tree.Explain:
    return tree.Explain(_span(parts), parts[1] if parts[1:] else None)


def show(parts: Parts) -> tree.Show:
    return tree.Show(parts[0].span, parts[0])


# Queries


def prefix_call(parts: Parts) -> tree.Call:
    arguments = tuple(part for part in parts[1:] if part is not None)
    return tree.Call(_span(parts), variable(parts), arguments, ())


def given(parts: Parts) -> tree.Given:
    return tree.Given(_span(parts), parts[0], parts[2])


def test(parts: Parts) -> tree.Test:
    return tree.Test(_span(parts), *parts[1:])


def test_call(parts: Parts) -> tree.Test:
    return tree.Test(_span(parts), *parts[2:-1])


def test_call_at(parts: Parts) -> tree.Test:
    return tree.Test(_span(parts), parts[2], None, parts[4], None)


def action(parts: Parts) -> tuple[tree.Declared, tree.Expression | None]:
    (target, _), domain = parts
    return target, domain


def decision(parts: Parts) -> tree.Decide:
    chosen, experiment, goal, outcome = parts
    target, domain = chosen or (None, None)
    return tree.Decide(outcome.span, target, domain, experiment, outcome, goal.kind == "utility")


def decide(parts: Parts) -> tree.Decide:
    return parts[1]._replace(span=_span(parts))


def decide_call(parts: Parts) -> tree.Decide:
    return parts[2]._replace(span=_span(parts))


# Operators


def anonymous_function(parts: Parts) -> tree.Lambda:
    return tree.Lambda(_span(parts), checks.distinct_formals(parts[1]), parts[2])


def conditional(parts: Parts) -> tree.Conditional:
    return tree.Conditional(_span(parts), *parts[1::2])


def unary(parts: Parts) -> tree.Unary:
    return tree.Unary(_span(parts), parts[0].kind, parts[1])


def binary(parts: Parts) -> tree.Binary:
    left, operator, right = parts
    return tree.Binary(_span(parts), operator.kind, left, right)


def chain(parts: Parts) -> tree.Binary:
    """`a < b < c` is `a < b and b < c`."""
    so_far, operator, right = parts
    latest = so_far.right if so_far.operator == "and" else so_far
    return tree.Binary(_span(parts), "and", so_far, binary([latest.right, operator, right]))


def membership(parts: Parts) -> tree.Expression:
    inside = tree.Membership(_span(parts), parts[0], parts[-1])
    return tree.Unary(inside.span, "not", inside) if parts[1].kind == "not" else inside


def keyword_argument(parts: Parts) -> tuple[tree.Name, tree.Expression]:
    return variable(parts), parts[2]


def call_arguments(parts: Parts) -> _Arguments:
    return _Arguments(_span(parts), *checks.split_arguments(_enclosed(parts)))


def call(parts: Parts) -> tree.Call:
    target, arguments = parts
    node = tree.Call(_span(parts), target, arguments.positional, arguments.keywords)
    return checks.event_compares(node)


def subscript(parts: Parts) -> tree.Subscript:
    indices = tuple(None if isinstance(index, Token) else index for index in parts[2])
    return tree.Subscript(_span(parts), parts[0], indices)


def field(parts: Parts) -> tree.Field:
    return tree.Field(_span(parts), parts[0], variable(parts[2:]))


# Regressions


def regression_formula(parts: Parts) -> tree.Formula:
    return tree.Formula(_span(parts), parts[0], parts[2])


def grouped_terms(parts: Parts) -> tree.Expression:
    """A predictor's span is its name, so only an operation takes in its parentheses."""
    inner = parts[1]
    return inner._replace(span=_span(parts)) if isinstance(inner, tree.Binary) else inner


def varying_terms(parts: Parts) -> tree.Binary:
    return binary(parts[1:4])._replace(span=_span(parts))


# Values


def variable(parts: Parts) -> tree.Name:
    token = parts[0]
    if token.text.isascii():
        return tree.Name(token.span, token.text)
    from unicodedata import normalize

    return tree.Name(token.span, normalize("NFC", token.text))


def number(parts: Parts) -> tree.Number:
    token = parts[0]
    digits = token.text.removesuffix("%")
    if digits != token.text:
        # Moving the point rounds once, so 1.1% is exactly 0.011; dividing would round twice.
        mantissa, e, exponent = digits.lower().partition("e")
        whole, _, fraction = mantissa.partition(".")
        whole = whole.zfill(2)
        digits = f"{whole[:-2]}.{whole[-2:]}{fraction}{e}{exponent}"
    return checks.representable(tree.Number(token.span, float(digits)))


def string(parts: Parts) -> tree.String:
    content = parts[0].text[1:-1]
    return tree.String(parts[0].span, _CONTROLS.get(content, content.replace('\\"', '"')))


def constant(parts: Parts) -> tree.Number | tree.Truth:
    token = parts[0]
    if token.text in _NUMBERS:
        return tree.Number(token.span, _NUMBERS[token.text])
    return tree.Truth(token.span, token.text == "true")


def bracketed(parts: Parts) -> tree.Expression:
    """An interval, or an expression whose span grows to take in its parentheses."""
    opener, items, closer = parts
    if len(items) == 1 and (opener.kind, closer.kind) == ("(", ")"):
        return items[0]._replace(span=_span(parts))
    low, high = checks.interval_ends(opener, items, closer)
    return tree.Interval(_span(parts), low, high, opener.kind == "[", closer.kind == "]")


def vector(parts: Parts) -> tree.Vector:
    return tree.Vector(_span(parts), tuple(_enclosed(parts)))


def sweep(parts: Parts) -> tuple[tree.Name, tree.Expression, tree.Expression | None]:
    _, counter, _, source, condition = parts
    return counter, source, condition


def comprehension(parts: Parts) -> tree.Comprehension:
    _, element, sweeps, _ = parts
    for later, (counter, source, condition) in enumerate(reversed(sweeps)):
        element = tree.Comprehension(_span(parts), element, counter, source, condition, later > 0)
    return element


def entry(parts: Parts) -> tuple[tree.Expression, tree.Expression]:
    return parts[0], parts[2]


def record(parts: Parts) -> tree.Record:
    return tree.Record(_span(parts), checks.keyed_entries(_enclosed(parts)))


def finite_set(parts: Parts) -> tree.Set:
    return tree.Set(_span(parts), tuple(parts[1]))
