"""The statements of a regression: written as text, run at once, and kept for `source`.

Whatever comes from the user enters them as a quoted text or as a given value, never as code.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, Source
from bayeslang.inference.model import Special
from bayeslang.runtime.context import Context
from bayeslang.runtime.regression.terms import name_of
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Record, Text, Value, is_belief, unlabelled
from bayeslang.runtime.walking import descendants
from bayeslang.syntax import KEYWORDS, parse, tree

ROWS = "rows"  # the table of outcomes and predictors
_EXACT = 17  # digits that give a number back unchanged


class Script:
    def __init__(self, run: Context, parent: Scope) -> None:
        self.run, self.scope = run, Scope(parent)
        self.given: dict[str, Value] = {}
        self.lines: list[str] = []
        self._names = {ROWS}

    def name(self, *words: str) -> str:
        """One that is new, made of the letters and digits of the words."""
        stem = "_".join(re.findall("[A-Za-z0-9]+", " ".join(words)))
        name = stem if stem[:1].isalpha() else f"_{stem}"
        while name in self._names or name in KEYWORDS:
            name += "_"
        self._names.add(name)
        return name

    def give(self, name: str, value: Value) -> str:
        self.given[name] = self.scope.values[name] = value
        return name

    def say(self, *lines: str) -> None:
        for line in lines:
            self.lines.append(line)
            for statement in parsed(line):
                self._evaluate(statement)

    def value(self, expression: str) -> Value:
        (statement,) = parsed(expression)
        assert isinstance(statement, tree.Show)
        return self._evaluate(statement.value)

    def numbers(self, expression: str) -> g.Array:
        return g.value_of(self.value(expression)).astype(float, copy=False)

    def _evaluate(self, node: Any) -> Value:
        try:
            return self.run.evaluate(node, self.scope)
        except Problem as problem:
            problem.span = None  # the user has not seen this text, so the call takes the blame
            raise

    def text(self, with_rows: bool) -> str:
        given = {name: x for name, x in self.given.items() if with_rows or name != ROWS}
        values = [f"let {name} = {spelled(value)}" for name, value in given.items()]
        return "\n".join([*values, *self.lines, ""])


def parsed(text: str) -> tuple[tree.Statement, ...]:
    return parse(Source("the regression", text))


def column(key: str) -> str:
    is_name = key.isascii() and key.isidentifier()
    return f"{ROWS}.{key}" if is_name else f"{ROWS}[{spelled(key)}]"


def keys_in(lines: Iterable[str]) -> list[str]:
    """Those of the columns that the lines mention: `column` undone."""
    keys: list[Any] = []
    for node in descendants(parsed("\n".join(lines))):
        if isinstance(node, tree.Field | tree.Subscript) and node.target.span.text == ROWS:
            keys.append(node.field if isinstance(node, tree.Field) else node.indices[0])
    return list(dict.fromkeys(map(name_of, reversed(keys))))


def remark(words: Iterable[str]) -> str:
    return "  # " + ", ".join(map(spellable, words))


def spellable(text: str) -> str:
    """The text, with escapes in place of what the language has no way to put between quotes."""
    if re.search(r'[\n\r]|\\("|$)|^\\[tn]$', text):
        return re.sub(r"[\n\r\\]", lambda found: f"\\x{ord(found[0]):02x}", text)
    return text


def spelled(value: Any, digits: int = _EXACT) -> str:
    """A known value, as a script would write it."""
    match value := unlabelled(value):
        case str():
            return '"' + spellable(value).replace('"', '\\"') + '"'
        case Text(codes, levels):
            return spelled([levels[int(code)] for code in g.value_of(codes)])
        case Distribution() | Special():
            return _spelled_prior(value, digits)
        case Record(fields):
            entries = [f"  {spelled(key)}: {spelled(each)}\n" for key, each in fields.items()]
            return "{\n" + "".join(entries) + "}"
        case g.Node():
            return spelled(g.value_of(value), digits)
        case np.ndarray():
            return spelled(value.tolist(), digits)
        case list() | tuple():
            return f"[{', '.join(spelled(each, digits) for each in value)}]"
    return _spelled_number(float(value), digits)


def _spelled_number(x: float, digits: int) -> str:
    rounded = float(f"{x:.{digits}g}") + 0.0
    return "missing" if math.isnan(x) else repr(rounded).removesuffix(".0")


def _spelled_prior(prior: Distribution | Special, digits: int) -> str:
    if isinstance(prior, Special):
        return prior.kind
    law = (prior.law if is_belief(prior) else None) or prior
    if arguments := law.parameters():
        listed = [  # a rate is named, lest it be read as a scale
            "rate = " * (name == "rate") + spelled(x, digits) for name, x in arguments.items()
        ]
        return f"{law.name}({', '.join(listed)})"
    if digits < _EXACT:
        return "an earlier result"
    message = "This model has a prior of no named family, so it cannot be written out."
    raise Problem("value", message, "Replace it with a family, as from fit or elicit.")
