"""The interpreter as a guest in someone else's program."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from threading import RLock

import numpy as np

from bayeslang import graph as g
from bayeslang.display.problems import problem_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Source, Span
from bayeslang.runtime import names
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import from_python
from bayeslang.runtime.values import Record, Value
from bayeslang.syntax import tree
from bayeslang.syntax.lexer import RESERVED

_TURN = RLock()  # the recursion limit and the table of shared nodes belong to the whole process


class Visit(ExitStack):
    """Leaves the host's settings as they were, and makes a problem's text stand on its own."""

    def __enter__(self) -> Visit:
        self.enter_context(_TURN)
        self.enter_context(np.errstate(all="ignore"))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(None, None, None)
        if isinstance(error, Problem):
            error.args = (problem_text(error, Terminal()),)
            raise error.with_traceback(None) from None  # the interpreter's frames explain nothing


class Guest(Interpreter):
    def supply(self, name: str, value: Value) -> list[str]:
        """Does what `data name = value` would, and returns its notes."""
        span = Span(Source("", name), 0, len(name))
        self.context.begin(span, Path())
        names.declare(self.context, self.scope, tree.Name(span, name), value)
        return self.context.notes

    def allow_replacing(self, is_allowed: bool) -> None:
        self.context.interactive = is_allowed


def value_of(name: object, thing: object) -> Value:
    if not (isinstance(name, str) and name.isidentifier()) or name in RESERVED:
        message = f"A script cannot use {name!r} as a name."
        raise Problem("name", message, "Choose a word that is not a keyword of the language.")
    return _detached(from_python(thing, name))


def _detached(value: Value) -> Value:
    """Inference reads data late, so it cannot rest on memory that the caller may still change."""
    if isinstance(value, Record):
        return Record({key: _detached(each) for key, each in value.fields.items()})
    if not isinstance(value, g.Constant):
        return value
    owner = value.value
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return g.Constant(value.value.copy()) if owner.flags.writeable else value
