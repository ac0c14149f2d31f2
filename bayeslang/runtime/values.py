"""The values of the language. Every number, known or random, is a graph node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeGuard

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Family, Support
from bayeslang.errors import Problem, Span
from bayeslang.graph import Node, Shape
from bayeslang.inference.model import Model, Special, Unknown
from bayeslang.provenance import Provenance
from bayeslang.syntax.lexer import MAX_NESTING

if TYPE_CHECKING:
    from bayeslang.queries.belief import Belief

MAX_PARTS = 1_000_000  # of a list or record, with those nested in it

# A Node, a Distribution (a Belief is one), a Special prior, a Summary, None (from `print` and
# `save`), or one of the types below.
Value: TypeAlias = Any
Label: TypeAlias = str | float
Labels: TypeAlias = tuple[tuple[Label, ...] | None, ...]  # for each axis


class Text(NamedTuple):
    """Words, as positions in `levels`; -1 is missing. The positions may be random."""

    codes: Node
    levels: tuple[str, ...]
    stray: str = ""  # why a column that looks like numbers is text

    @property
    def shape(self) -> Shape:
        return self.codes.shape


class OrderedLevels(tuple[str, ...]):
    """Levels that stand in an order of their own, such as low, mid and high."""


class OrderedLabels(tuple[str, ...]):
    """Some of those, in that order."""

    levels: OrderedLevels


class Labelled(NamedTuple):
    """Numbers, text, a distribution or a list, whose axes are indexed by label."""

    value: Value
    labels: Labels

    @property
    def shape(self) -> Shape:
        return self.value.shape


class Record(NamedTuple):
    """Named values. A table is a record of columns of one length."""

    fields: dict[Label, Value]

    def map(self, change: Callable[[Value], Value]) -> Record:
        return Record({key: change(each) for key, each in self.fields.items()})


class Items(NamedTuple):
    """A list of what makes no array: distributions, models, results, vectors of unequal length."""

    values: tuple[Value, ...]

    @property
    def shape(self) -> Shape:
        return (len(self.values),)


class Domain(NamedTuple):
    """What follows `in`. With `levels`, the support holds their positions."""

    support: Support
    includes_low: bool = True
    includes_high: bool = True
    levels: tuple[str, ...] | None = None
    labels: Labels = ()  # of its limits, if they are arrays


class Function(NamedTuple):
    """Whatever can be called. `call` takes the context, the arguments and the named arguments."""

    name: str
    signature: str
    call: Callable[[Any, list[Value], dict[str, Value]], Value]
    kind: Literal["function", "family", "template"] = "function"
    family: Callable[[Any], Family] | None = None  # for `fit` and `elicit`
    # From this many arguments on, the elements of its result match theirs one to one.
    elementwise_from: float = 0
    takes_condition: bool = False  # its first argument may be `a given b`
    quoted: Collection[str] = ()  # the named arguments that it receives as they were written


class Quoted(NamedTuple):
    """A formula, or another expression that waits for the columns of a table."""

    node: Any
    scope: Any


class Conditioned(NamedTuple):
    """`subject given condition`, on its way to a query."""

    subject: Value
    condition: Node
    is_unseen: bool = False  # the condition is no event, but a result whose value is not known yet


class Layout(NamedTuple):
    """What a summary tabulates. Rows are called `key[label]`; under the key "", by label alone."""

    main: dict[str, Value]
    folded: dict[str, Value] = {}  # shown in one line each
    priors: tuple[tuple[str, str], ...] = ()  # to list under the table, each after its name


class NamedModel(NamedTuple):
    """A finished `model` block, with the names that it declared."""

    name: str
    model: Model
    names: dict[str, Value]
    layout: Layout | None = None  # of its summary, in place of its own parameters
    kept: tuple[g.Array, int] | None = None  # the rows of a table that it observed, out of how many
    regression: Any = None  # what `regress` knows of it, if that made it


class Result(NamedTuple):
    """The answer of a query that has fields. `report` is the object from `bayeslang.queries`."""

    kind: Literal[
        "hpd",
        "region",
        "test",
        "decision",
        "loo",
        "kfold",
        "waic",
        "comparison",
        "sensitivity",
        "working",
    ]
    report: Any
    subject: str = ""  # what was asked about, as the user wrote it
    levels: Mapping[str, tuple[str, ...] | None] = {}  # of the text that a field holds or takes


class Picture(NamedTuple):
    """What to draw: `kind` is the name of the built-in function that asked for it."""

    kind: str
    subjects: tuple[Value, ...]
    options: dict[str, Any]


class Output(NamedTuple):
    """Something to show. A "note" has only notes; a "print" holds Items; an "explain", lines."""

    span: Span
    value: Value
    method: Provenance | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    kind: Literal["value", "print", "plot", "explain", "note"] = "value"
    path: Path | None = None


class TextUnknown(Unknown):
    """An unknown whose values 0, 1, … stand for words."""

    levels: tuple[str, ...] = ()


class PartialTruth(g.Constant):
    """Known truth values of which some are missing, held as 1, 0 and NaN."""

    @cached_property
    def holds(self) -> Node:
        return g.constant(self.value == 1)


class Interval(g.Constant):
    """The two ends that `interval` gives, which after `in` stand for all that lies between."""


def word(text: str, method: Provenance | None = None) -> Text:
    return Text(g.Constant(0.0, None, method), (text,))


def with_levels(node: Node, levels: tuple[str, ...] | None) -> Value:
    """Text if there are levels, and otherwise the numbers: `coerce.codes_or_numbers` undone."""
    return node if levels is None else Text(node, levels)


def is_truth(value: Value) -> bool:
    return isinstance(value, PartialTruth) or (isinstance(value, Node) and value.is_truth)


def is_belief(value: Value) -> TypeGuard[Belief]:
    """Whether this is the answer of `posterior` or `prior`. Its module is slow to import."""
    return isinstance(value, Distribution) and hasattr(value, "posterior")


def unlabelled(value: Value) -> Value:
    return value.value if isinstance(value, Labelled) else value


def labels_of(value: Value) -> Labels:
    return value.labels if isinstance(value, Labelled) else (None,) * len(value.shape)


def with_labels(value: Value, labels: Labels) -> Value:
    return Labelled(value, labels) if any(labels) else value


def parts_of(value: Value) -> Iterator[Node | Distribution]:
    """The nodes and distributions that a value is made of."""
    match value:
        case Node() | Distribution():
            yield value
        case Text():
            yield value.codes
        case Labelled():
            yield from parts_of(value.value)
        case Record() | Items():
            for inner in _contents(value):
                yield from parts_of(inner)


def require_moderate(value: Record | Items) -> None:
    """Refuses a list or record that has too many parts, or is nested too deeply to be walked."""
    count, level = 0, [value]
    for _ in range(MAX_NESTING):
        count += sum(len(_contents(each)) for each in level)
        if count > MAX_PARTS:
            message = f"This list or record has more than {MAX_PARTS:,} parts."
            raise Problem("limit", message, "Keep numbers in vectors and matrices.")
        inner = (unlabelled(part) for each in level for part in _contents(each))
        if not (level := [part for part in inner if isinstance(part, Record | Items)]):
            return
    message = f"These lists or records nest more than {MAX_NESTING} deep."
    raise Problem("limit", message, "Keep a sequence in one list, or in a vector.")


def _contents(value: Record | Items) -> Collection[Value]:
    return value.values if isinstance(value, Items) else value.fields.values()


def unknowns_in(value: Value) -> set[Unknown]:
    return {v for part in parts_of(value) for v in part.free if isinstance(v, Unknown)}


def is_random(value: Value) -> bool:
    return any(isinstance(v, Unknown) for part in parts_of(value) for v in part.free)


def size_words(shape: Shape) -> str:
    if len(shape) < 2:
        return f"a vector of length {shape[0]}" if shape else "a single value"
    return f"a {' by '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"


def describe(value: Value) -> str:
    """What kind of value this is, for a message."""
    match value:
        case Node() if not value.shape:
            return "a random number" if is_random(value) else "a number"
        case Node():
            return size_words(value.shape)
        case Labelled():
            return f"{describe(value.value)} with labels"
        case Distribution():
            return "a distribution"
        case Function():
            return f"the {value.kind} {value.name}"
        case Special():
            return f"the special prior {value.kind}"
        case Result():
            return f"the result of a query ({value.kind})"
        case Text():
            return "text"
        case None:
            return "nothing"
    nouns = {Items: "a list", NamedModel: "a model", Quoted: "a formula"}
    return nouns.get(type(value), f"a {type(value).__name__.lower()}")
