"""The interpreter as a guest in someone else's program."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.display.problems import problem_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Source, Span
from bayeslang.runtime import names
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import from_python
from bayeslang.runtime.values import Labelled, Record, Value
from bayeslang.syntax import tree
from bayeslang.syntax.lexer import RESERVED

_TURN = RLock()  # the recursion limit and the table of shared nodes belong to the whole process
if hasattr(os, "register_at_fork"):  # A forked worker must not inherit another thread's turn.
    os.register_at_fork(
        before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release
    )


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


def require_same_row_order(data: Mapping[str, object]) -> None:
    """Series without labels are paired by position, which is not how pandas would pair these."""
    series: dict[str, Any] = {name: x for name, x in data.items() if _is_unlabelled_series(x)}
    for (first, a), (second, b) in combinations(series.items(), 2):
        if not a.index.equals(b.index) and len(a) == len(b) and a.index.isin(b.index).all():
            message = f"{first} and {second} have the same rows in different orders."
            hint = "Put them in one frame, or give .to_numpy() to pair them as they stand."
            raise Problem("data", message, hint)


def _is_unlabelled_series(thing: Any) -> bool:
    is_series = hasattr(thing, "sort_index") and thing.ndim == 1
    return is_series and thing.index.is_unique and not all(isinstance(k, str) for k in thing.index)


def _detached(value: Value) -> Value:
    """Inference reads data late, so it cannot rest on memory that the caller may still change."""
    if isinstance(value, Record):
        return value.map(_detached)
    if isinstance(value, Labelled):
        return value._replace(value=_detached(value.value))
    if not isinstance(value, g.Constant):
        return value
    owner = value.value
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return g.Constant(value.value.copy()) if owner.flags.writeable else value
