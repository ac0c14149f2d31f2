"""The typed tree that the parser builds. Every node starts with its span."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from bayeslang.errors import Span


class Number(NamedTuple):
    """A literal, `95%` and the constants `inf` and `missing` (NaN) included."""

    span: Span
    value: float


class Truth(NamedTuple):
    span: Span
    value: bool


class String(NamedTuple):
    span: Span
    value: str


class Name(NamedTuple):
    span: Span
    name: str


class Vector(NamedTuple):
    """`[a, b]`; where a domain is expected, two items are a closed interval."""

    span: Span
    items: tuple[Expression, ...]


class Interval(NamedTuple):
    """`(a, b)`, `[a, b)` or `(a, b]`."""

    span: Span
    low: Expression
    high: Expression
    includes_low: bool
    includes_high: bool


class Set(NamedTuple):
    span: Span
    items: tuple[Expression, ...]


class Record(NamedTuple):
    span: Span
    entries: tuple[tuple[str | float, Expression], ...]


class Comprehension(NamedTuple):
    """With several `for` clauses, the element is the comprehension of the later ones."""

    span: Span
    element: Expression
    variable: Name
    source: Expression
    condition: Expression | None
    has_later_clause: bool


class Unary(NamedTuple):
    """One of `-`, `+`, `not`."""

    span: Span
    operator: str
    operand: Expression


class Binary(NamedTuple):
    """One of `+ - * / @ ^ .. and or`, or of `< <= > >= == !=`; a chain is joined by `and`."""

    span: Span
    operator: str
    left: Expression
    right: Expression


class Membership(NamedTuple):
    """`a in D`; `a not in D` is its negation."""

    span: Span
    element: Expression
    domain: Expression


class Conditional(NamedTuple):
    span: Span
    condition: Expression
    then: Expression
    otherwise: Expression


class Call(NamedTuple):
    span: Span
    function: Expression
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[Name, Expression], ...]


class Subscript(NamedTuple):
    """`x[i, :]`; None stands for the colon."""

    span: Span
    target: Expression
    indices: tuple[Expression | None, ...]


class Field(NamedTuple):
    span: Span
    target: Expression
    field: Name


class Formal(NamedTuple):
    """An argument of a function, family or template, with its default."""

    name: Name
    default: Expression | None


class Lambda(NamedTuple):
    span: Span
    formals: tuple[Formal, ...]
    body: Expression


class Block(NamedTuple):
    """The body `{ …; e }` of a function or family: statements, then its value."""

    span: Span
    statements: tuple[Statement, ...]
    result: Expression


class Given(NamedTuple):
    """`e given b`: an argument of a call, or the subject of `posterior`, `prior` or `hpd`."""

    span: Span
    subject: Expression
    condition: Expression


class Formula(NamedTuple):
    """`y ~ terms`, an argument of a call. Among the terms, a Binary is one of `+ - * / : ^ | ||`
    and a Unary is `-`, each with the meaning that it has in a regression."""

    span: Span
    outcome: Expression
    terms: Expression


class Test(NamedTuple):
    span: Span
    hypothesis: Expression
    alternative: Expression | None
    level: Expression | None
    losses: Expression | None


class Decide(NamedTuple):
    """`decide a[shape] in domain given experiment loss e`; only the last part is required."""

    span: Span
    action: Declared | None
    domain: Expression | None
    experiment: Expression | None
    outcome: Expression
    is_utility: bool


class Declared(NamedTuple):
    """A new name, with its sizes or labels: `x`, `x[3]`, `x[d.group, 2]`."""

    name: Name
    axes: tuple[Expression, ...]


class Let(NamedTuple):
    """`let x = e`, or `data x = e` when it must be known."""

    span: Span
    name: Name
    value: Expression
    is_data: bool


class Param(NamedTuple):
    """`param a, b[3] in D ~ F`, or `param x = impute(v) ~ F` with v as `imputed`."""

    span: Span
    targets: tuple[Declared, ...]
    domain: Expression | None
    prior: Expression | None
    imputed: Expression | None


class Prior(NamedTuple):
    span: Span
    target: Expression
    distribution: Expression


class Observe(NamedTuple):
    """`observe e ~ F weights w`, or `observe event` when there is no distribution."""

    span: Span
    value: Expression
    distribution: Expression | None
    weights: Expression | None


class Predict(NamedTuple):
    span: Span
    target: Declared
    distribution: Expression


class Factor(NamedTuple):
    span: Span
    value: Expression


class For(NamedTuple):
    span: Span
    variable: Name
    source: Expression
    body: tuple[Statement, ...]


class If(NamedTuple):
    span: Span
    condition: Expression
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


class Function(NamedTuple):
    span: Span
    name: Name
    formals: tuple[Formal, ...]
    body: Expression


class LogDensity(NamedTuple):
    span: Span
    name: Name
    variable: Name
    domain: Expression | None
    formals: tuple[Formal, ...]
    body: Expression


class Model(NamedTuple):
    """`model m { … }`, or a template when it has formals, even an empty list of them."""

    span: Span
    name: Name
    formals: tuple[Formal, ...] | None
    body: tuple[Statement, ...]


class Import(NamedTuple):
    span: Span
    module: str
    is_file: bool


class Use(NamedTuple):
    span: Span
    method: Name
    options: tuple[tuple[Name, Expression], ...]


class Assert(NamedTuple):
    span: Span
    condition: Expression


class Plot(NamedTuple):
    span: Span
    subject: Expression | None  # None for `plot model`
    settings: Expression | None
    path: Expression | None


class Explain(NamedTuple):
    """`explain`, or `explain e` for the part of the model that e depends on."""

    span: Span
    subject: Expression | None


class Show(NamedTuple):
    """An expression on a line of its own."""

    span: Span
    value: Expression


# `posterior e`, `prior e`, bare `posterior` and `hpd e at level` are parsed as calls.
Expression: TypeAlias = (
    Number | Truth | String | Name | Vector | Interval | Set | Record | Comprehension | Unary
    | Binary | Membership | Conditional | Call | Subscript | Field | Lambda | Block | Given
    | Formula | Test | Decide
)  # fmt: skip
Statement: TypeAlias = (
    Let | Param | Prior | Observe | Predict | Factor | For | If | Function | LogDensity | Model
    | Import | Use | Assert | Plot | Explain | Show
)  # fmt: skip
