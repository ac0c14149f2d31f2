"""Runs statements one by one, and keeps what they declare."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeslang.errors import Problem, Source
from bayeslang.inference.model import Model
from bayeslang.resources import STDLIB
from bayeslang.runtime import statements
from bayeslang.runtime.context import Context, guarding
from bayeslang.runtime.library import built_in_scope
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Function, Output, Value
from bayeslang.syntax import parse, tree

if TYPE_CHECKING:
    from bayeslang.inference.posterior import Posterior

__all__ = ["Interpreter", "Output"]

# Each registers, with `handles`, what to do with some kinds of tree node.
for _name in ("calls", "domains", "expressions", "inquiries", "loops", "modelling", "observing"):
    import_module(f"bayeslang.runtime.{_name}")


class Interpreter:
    """`overrides` replace the values of `data` and `let` names, or supply undeclared ones.

    A subclass may work with `context` and `scope`, and wrap `execute`.
    """

    context_type = Context

    def __init__(
        self, seed: int = 0, interactive: bool = False,
        overrides: Mapping[str, Value] | None = None, notes: Sequence[str] = (),
    ) -> None:  # fmt: skip
        self._opening_notes = list(notes)  # on the overrides; the first statement shows them
        prelude = Scope(built_in_scope())
        self.context = run = self.context_type(seed, prelude)
        self.protected = run.protected
        for statement in parse(statements.read_source(STDLIB / "prelude.bayes")):
            run.evaluate(statement, prelude)
        supplied = Scope(prelude)
        supplied.values = run.overrides = dict(overrides or {})
        self.scope = run.script = Scope(supplied)
        run.interactive = interactive

    @property
    def model(self) -> Model:
        return self.context.model

    def posterior(self) -> Posterior:
        return self.context.posterior()

    def names(self) -> dict[str, Value]:
        return self.context.overrides | self.scope.values

    def functions(self) -> dict[str, Function]:
        """Those that the script defined or imported."""
        scopes = [*reversed(self.scope.imports), self.scope]
        return {name: f for scope in scopes for name, f in scope.functions.items()}

    def unused_overrides(self) -> set[str]:
        return self.context.overrides.keys() - self.context.used_overrides

    def snapshot(self) -> object:
        run = self.context
        return self.scope.mark(), (run.model, run.choice, run.modules, run.samples_drawn)

    def restore(self, snapshot: Any) -> None:
        run, (mark, state) = self.context, snapshot
        self.scope.return_to(mark)
        run.model, run.choice, run.modules, run.samples_drawn = state

    def run(
        self, source: Source, folder: Path, part: tuple[tree.Statement, ...] | None = None
    ) -> Iterator[Output]:
        """A statement that fails, or is interrupted, leaves everything as it was before it."""
        self.protected.add(folder / Path(source.name).name)
        for statement in parse(source) if part is None else part:
            before = self.snapshot()
            self.context.begin(statement.span, folder)
            self.context.notes, self._opening_notes = self._opening_notes, []
            try:
                self.execute(statement)
            except BaseException as failure:
                self.restore(before)
                if isinstance(failure, Problem):
                    yield from self.context.outputs
                raise
            yield from self.context.outputs

    def execute(self, statement: tree.Statement) -> None:
        """One outermost statement of `run`, which undoes it if it fails."""
        self.context.started = time.perf_counter()
        with guarding(statement.span):
            self.context.evaluate(statement, self.scope)
        self.context.emit_notes()
