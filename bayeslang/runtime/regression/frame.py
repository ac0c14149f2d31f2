"""The model frame: the columns that a regression uses, and the predictors made of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem, Span
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, indexing, shapes, text
from bayeslang.runtime.context import Context, blaming
from bayeslang.runtime.regression.script import spellable
from bayeslang.runtime.regression.terms import name_of
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Label,
    OrderedLevels,
    Quoted,
    Record,
    Text,
    Value,
    is_random,
    is_truth,
    unlabelled,
    with_levels,
)
from bayeslang.runtime.walking import descendants
from bayeslang.syntax import tree

Columns = dict[Any, Value]  # by name


class Variable(NamedTuple):
    """An expression in which each column is a plain name."""

    node: Any
    scope: Scope
    sources: tuple[str, ...]  # those columns

    def at(self, run: Context, columns: Columns) -> Value:
        scope = Scope(self.scope)
        scope.values = columns
        return unlabelled(run.evaluate(self.node, scope))


def rewritten(node: Any, change: Callable[[Any], Any]) -> Any:
    """The tree with some nodes replaced, from the top down. `change` gives None for the others."""
    if not isinstance(node, tuple) or isinstance(node, Span):
        return node
    if hasattr(node, "span") and (changed := change(node)) is not None:
        return changed
    if isinstance(node, tree.Field):
        return node._replace(target=rewritten(node.target, change))
    if isinstance(node, tree.Call):  # functions and arguments have names of their own
        keywords = tuple((key, rewritten(each, change)) for key, each in node.keywords)
        return node._replace(arguments=rewritten(node.arguments, change), keywords=keywords)
    parts = [rewritten(part, change) for part in node]
    return type(node)(*parts) if hasattr(node, "_fields") else tuple(parts)


class Frame:
    """`columns` are as the user gave them, less the rows with a gap. `rows` holds the variables."""

    def __init__(self, run: Context, table: Record | None, written: list[Quoted]) -> None:
        self.run, self._table = run, table or Record({})
        outcome = written[0]
        if isinstance(outcome.node, tree.Formula):
            outcome = outcome._replace(node=outcome.node.outcome)
        self.given = shapes.rows_of(table) if table else run.read(*outcome, shapes.size_of)
        self.columns: Columns = {}
        self._keys: dict[Span, str] = {}  # of the column that is mentioned at each place
        for each in written:
            self._find_columns(each)
        self.kept = self._complete_rows()
        self.size = len(self.kept)
        self.columns = {key: self._kept(value) for key, value in self.columns.items()}
        self.weights = np.ones(self.size)
        self.rows: Columns = {}
        self.variables: dict[str, Variable] = {}
        self.crossings: dict[str, list[str]] = {}
        self.categories: dict[str, tuple[Label, ...]] = {}  # the levels that new rows may have

    def _find_columns(self, written: Quoted) -> None:
        quoted = _quoted_names(written.node)

        def note(node: Any) -> Any:
            if isinstance(node, tree.String) and node.span not in quoted:
                return None
            key, value = self._column_at(node, written.scope)
            if not _has_rows(value, self.given):
                return None
            if is_random(value):
                message = f"The variables of a regression must be known, but {key} is random."
                hint = "Start from source(m) to write a model with more unknowns."
                raise Problem("type", message, hint, node.span)
            if self.columns.setdefault(key, value) is not value:  # d.x beside another table's x
                self.columns[key := name_of(node)] = value
            self._keys[node.span] = key
            return node

        rewritten(written.node, note)

    def _column_at(self, node: Any, scope: Scope) -> tuple[str, Value]:
        """A name is the table's column first, and then a vector of the script."""
        match node:
            case tree.Name(_, key) | tree.String(_, key) if key in self._table.fields:
                return key, unlabelled(self._table.fields[key])
            case tree.Name(_, key):
                return key, scope.value(key)
            case tree.Field(_, tree.Name(_, owner), tree.Name(_, key)) | tree.Subscript(
                _, tree.Name(_, owner), [tree.String(_, key)]
            ) if isinstance(table := scope.value(owner), Record):
                return key, table.fields.get(key)
        return "", None

    def _complete_rows(self) -> Array:
        gaps = {key: _has_gap(value) for key, value in self.columns.items()}
        kept = np.flatnonzero(~np.any([np.zeros(self.given, bool), *gaps.values()], axis=0))
        where = " or ".join(key for key, flags in gaps.items() if flags.any())
        if not len(kept):
            reason = f"each has a gap in {where}" if where else "the table is empty"
            raise Problem("data", f"There are no rows to fit: {reason}.")
        if lost := self.given - len(kept):
            self.run.notes.append(f"Left out {lost:,} of {self.given:,} rows for a gap in {where}.")
        return kept

    def _kept(self, value: Value) -> Value:
        if self.size == self.given:
            return value
        return indexing.subscript(self.run, value, [g.constant(self.kept + 1)])

    def add(self, node: tree.Expression, scope: Scope, key: str = "") -> str:
        """Evaluates an expression as a variable of `rows`, and gives its key there."""
        key = spellable(key or name_of(node))
        if key not in self.rows:
            with blaming(node.span):
                variable = self._variable(node, scope)
                self.rows[key] = checked(key, variable.at(self.run, self.columns), self.kept)
                self.variables[key] = variable
        return key

    def add_crossing(self, keys: list[str]) -> str:
        """Adds the variable whose levels are the combinations of these ones', as in `a:b`."""
        parts = [self.vector(each) for each in keys]
        if (key := ":".join(keys)) not in self.rows:
            self.rows[key], self.crossings[key] = crossed(parts), keys
        return key

    def _variable(self, node: tree.Expression, scope: Scope) -> Variable:
        sources: dict[str, None] = {}

        def as_name(part: Any) -> Any:
            if part.span not in self._keys:
                return None
            sources[self._keys[part.span]] = None
            return tree.Name(part.span, self._keys[part.span])

        around = Scope(scope)  # so that a misspelt column is told its neighbours
        around.values = {str(key): each for key, each in self._table.fields.items()}
        variable = Variable(rewritten(node, as_name), around, tuple(sources))
        if sources:
            return variable
        if isinstance(node, tree.String) or self._is_stray_name(node, scope):
            raise text.unknown_label(name_of(node), list(self._table.fields), "column")
        whole = variable.at(self.run, {})
        if not _has_rows(whole, self.given):
            return variable
        self.columns[key := name_of(node)] = self._kept(whole)  # a column that is spelt out
        return Variable(tree.Name(node.span, key), scope, (key,))

    def _is_stray_name(self, node: tree.Expression, scope: Scope) -> bool:
        """One that was surely meant as a column, even if a function has it."""
        is_name = isinstance(node, tree.Name) and bool(self._table.fields)
        return is_name and scope.value(name_of(node)) is None

    def numbers(self, key: str) -> Array:
        return coerce.known(coerce.vector(self.rows[key], key), key)

    def levels(self, key: str) -> tuple[Label, ...]:
        """Takes the variable as a category."""
        self.categories[key] = levels = text.distinct_labels(self.vector(key))
        if len(levels) < 2:
            message = (
                f"{key} is {label_text(levels[0])} in every row, so it has nothing to compare."
            )
            raise Problem("value", message)
        return levels

    def ranks(self, key: str) -> tuple[Label, ...]:
        """Takes it as a category whose levels have an order."""
        value = self.rows[key]
        if isinstance(value, Text) and not isinstance(value.levels, OrderedLevels):
            hint = f'Number them, as in codes({key}, ["low", "mid", "high"]).'
            raise Problem("type", f"The words of {key} have no order.", hint)
        return self.levels(key)

    def vector(self, key: str) -> Value:
        coerce.vector(coerce.codes_or_numbers(self.rows[key])[0], key)
        return self.rows[key]

    def sources(self, keys: Iterable[str]) -> list[str]:
        """The columns behind these variables."""
        return list(
            dict.fromkeys(x for key in self.parts(keys) for x in self.variables[key].sources)
        )

    def parts(self, keys: Iterable[str]) -> list[str]:
        return [part for key in keys for part in self.crossings.get(key, [key])]

    def mean(self, values: Array) -> Array:
        return np.average(values, 0, self.weights)

    def spread(self, values: Array) -> float:
        """The sd; failing that the size, and failing that 1."""
        middle = self.mean(values)
        sd = np.sqrt(self.mean((values - middle) ** 2)) if np.ptp(values) else 0
        return float(sd or abs(middle) or 1)


def positions(value: Value, labels: tuple[Label, ...]) -> Array:
    """Of each element, among its own distinct labels."""
    node = text.recoded(value, labels) if isinstance(value, Text) else g.lookup(value + 0, labels)
    return g.value_of(node).astype(int)


def picked(column: Value, at: g.Like) -> Value:
    """Numbers or words at positions from 0."""
    node, levels = coerce.codes_or_numbers(column)
    return with_levels(g.take(node, at), levels)


def crossed(parts: list[Value]) -> Text:
    labels = [text.distinct_labels(part) for part in parts]
    found, codes = np.unique(list(map(positions, parts, labels)), return_inverse=True, axis=1)
    words = [[label_text(own[i]) for i in at] for own, at in zip(labels, found, strict=True)]
    return Text(g.constant(codes.ravel()), tuple(map(":".join, zip(*words, strict=True))))


def _quoted_names(root: tree.Expression) -> set[Span]:
    """The places where a text may be a column's name, unlike the word in `g == "x"`."""
    places = [root]
    for node in descendants(root):
        match node:
            case tree.Formula(_, left, right) | tree.Binary(
                _, "+" | "-" | "*" | "/" | "^" | ":" | "|" | "||", left, right
            ):
                places += [left, right]
            case tree.Unary(_, _, first) | tree.Call(_, _, [first, *_]):
                places.append(first)
    return {each.span for each in places}


def _has_rows(value: Value, count: int) -> bool:
    return isinstance(value, g.Node | Text) and value.shape[:1] == (count,)


def _has_gap(value: Value) -> Array:
    gaps = g.value_of(text.gaps_in(value))
    return gaps.any(tuple(range(1, gaps.ndim)))


def checked(key: str, value: Value, rows: Array) -> Value:
    """A variable's value as finite numbers, or as words that can be quoted, for each row."""
    node, levels = coerce.codes_or_numbers(value, key)
    coerce.known(node, key)
    node = node if node.shape else g.broadcast(node, rows.shape)
    if node.shape[0] != len(rows) or node.ndim > 2 or not node.size:
        raise coerce.wrong(value, key, f"a column, with a value for each of {len(rows):,} rows")
    numbers = g.value_of(node)
    is_bad = (~np.isfinite(numbers) if levels is None else numbers < 0).reshape(len(rows), -1)
    if is_bad.any():
        row = rows[is_bad.any(1).argmax()] + 1
        raise Problem("data", f"{key} is missing or infinite in row {row:,}.")
    if levels is not None:
        return value._replace(codes=node, levels=type(levels)(map(spellable, levels)))
    return g.constant(numbers != 0) if is_truth(value) else node
