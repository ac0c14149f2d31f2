"""A conversation's state. An entry takes effect whole or not at all, and can be taken back."""

import sys
from contextlib import suppress
from inspect import GEN_CLOSED, getgeneratorstate, isgenerator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bayeslang.display.printers import TextPrinter
from bayeslang.display.progress import progress
from bayeslang.display.terminal import terminal_of
from bayeslang.errors import Problem, Source, Span
from bayeslang.inference.model import Model
from bayeslang.repl.transcript import Entry
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.scripts import only_show
from bayeslang.syntax import parse, tree
from bayeslang.syntax.lexer import normalized

if TYPE_CHECKING:
    from bayeslang.repl.live import Follower


class _Step(NamedTuple):
    """A change, and how things stood before it."""

    label: str
    snapshot: object
    entries: tuple[Entry, ...]


def _above(
    failure: BaseException, statements: tuple[tree.Statement, ...], source: Source
) -> tuple[tree.Statement, ...]:
    """The statements above a problem in this source; none after any other failure."""
    if not (isinstance(failure, Problem) and failure.span and failure.span.source == source):
        return ()
    return tuple(each for each in statements if each.span.end <= failure.span.start)


class Session:
    def __init__(self, seed: int = 0, interpreter: Interpreter | None = None) -> None:
        self.seed = seed
        self.interpreter = interpreter or Interpreter(seed, interactive=True)
        self.entries: tuple[Entry, ...] = ()
        self.saved: set[Path] = set()  # scripts that `:save` wrote, and may write again
        self.is_timing = self.is_over = False
        self._blank = self.interpreter.snapshot()
        self._steps: list[_Step] = []
        self._follower: Follower | None = None

    def enter(self, text: str) -> None:
        step, model = self._step(text.strip()), self.interpreter.model
        source = normalized(Source("", text))
        statements = parse(source)
        try:
            TextPrinter().show(self.interpreter.run(source, Path()), self.interpreter.protected)
            if statements and isinstance(statements[-1], tree.Observe | tree.Factor | tree.For):
                self._show_movement(model)
        except BaseException:
            self._return_to(step)
            raise
        self._record(step, Entry(Span(source, 0, len(source.text)), statements, Path()))

    def load(self, source: Source, folder: Path) -> None:
        """After a problem the statements above it stay, so that the cause can be looked into."""
        step, statements = self._step(f":load {source.name}"), parse(source)
        outputs = self.interpreter.run(source, folder)
        try:
            TextPrinter(echo=True).show(outputs, self.interpreter.protected)
        except BaseException as failure:
            # The interpreter undoes a statement that fails, but not one whose answer fails to show.
            is_undone = isgenerator(outputs) and getgeneratorstate(outputs) == GEN_CLOSED
            done = _above(failure, statements, source)
            if done and (is_undone or only_show(statements[len(done) :][:1])):
                self._record(step, Entry(Span(source, 0, done[-1].span.end), done, folder))
            else:
                self._return_to(step)
            raise
        self._record(step, Entry(Span(source, 0, len(source.text)), statements, folder))

    def undo(self) -> str | None:
        """Takes back the latest change, with the queries after it, and returns its text."""
        if not self._steps:
            return None
        step = self._steps.pop()
        self._return_to(step)
        return step.label

    def reset(self) -> None:
        self._steps.append(self._step(":reset"))
        self._return_to(_Step("", self._blank, ()))

    def say(self, text: str) -> None:
        print("\n".join(terminal_of(sys.stdout).wrap(text, "faint", "  ")), flush=True)

    def _show_movement(self, before: Model) -> None:
        from bayeslang.repl.live import Follower

        self._follower, lines = self._follower or Follower(), []
        # The observation stands without its line; a query would report the failure.
        with suppress(Exception), progress(sys.stderr):
            lines = self._follower.movement(before, self.interpreter.model)
        for line in lines:
            self.say(line)

    def _step(self, label: str) -> _Step:
        return _Step(label, self.interpreter.snapshot(), self.entries)

    def _return_to(self, step: _Step) -> None:
        self.interpreter.restore(step.snapshot)
        self.entries = step.entries

    def _record(self, step: _Step, entry: Entry) -> None:
        if entry.span.text.strip():
            self.entries = (*self.entries, entry)
        if not only_show(entry.statements):
            self._steps.append(step)
