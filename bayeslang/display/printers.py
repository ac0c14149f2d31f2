"""Where outputs and failures go: to a person as text, or to a program as JSON lines."""

from __future__ import annotations

import errno
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeslang.display.problems import fault_text, problem_text
from bayeslang.display.progress import progress
from bayeslang.display.terminal import terminal_of
from bayeslang.errors import Problem, Span

if TYPE_CHECKING:
    from bayeslang.runtime.values import Output


class Printer(ABC):
    def show(self, outputs: Iterator[Output], protected: Collection[Path]) -> None:
        """Writes each output as soon as it is there, and shows progress in between."""
        while True:
            with progress(sys.stderr):
                if (output := next(outputs, None)) is None:
                    return
                text = self.text_of(output, protected)
            if text is not None:
                print(text, flush=True)

    def failure(self, error: Exception) -> None:
        """Reports a problem, or any other exception as an internal fault."""
        if isinstance(error, BrokenPipeError):
            raise error
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            error = Problem("data", "There is no room left for the output.", "Free some space.")
        if not isinstance(error, Problem) and os.environ.get("BAYESLANG_DEBUG") == "1":
            import traceback

            traceback.print_exception(error)
        self.report(error)

    @abstractmethod
    def text_of(self, output: Output, protected: Collection[Path]) -> str | None: ...

    @abstractmethod
    def report(self, error: Exception) -> None: ...


class TextPrinter(Printer):
    """With `echo`, each answer stands under the statement that asked for it."""

    def __init__(self, echo: bool = False) -> None:
        self._echo = echo
        self._latest: Span | None = None

    def text_of(self, output: Output, protected: Collection[Path]) -> str:
        from bayeslang.display.outputs import output_text

        terminal = terminal_of(sys.stdout)
        text = output_text(output, terminal, protected)
        earlier, self._latest = self._latest, output.span
        if not self._echo or output.kind == "print" or output.span == earlier:
            return text
        first, *rest = output.span.text.splitlines() or [""]
        statement = f"> {first.expandtabs(2).rstrip()}{' …' * bool(rest)}"
        heading = terminal.wrap(statement, "accent", "  ")[:3]
        return ("\n" if earlier else "") + "\n".join([*heading, text])

    def report(self, error: Exception) -> None:
        terminal = terminal_of(sys.stderr)
        text = problem_text(error, terminal) if isinstance(error, Problem) else fault_text(error)
        print("\n" * bool(self._echo and self._latest) + text, file=sys.stderr, flush=True)


class JsonPrinter(Printer):
    """A remark on a statement that shows nothing goes with the next value, if one follows."""

    def show(self, outputs: Iterator[Output], protected: Collection[Path]) -> None:
        super().show(_with_notes_carried(outputs), protected)

    def text_of(self, output: Output, protected: Collection[Path]) -> str | None:
        from bayeslang.display.outputs import output_object

        shown = output_object(output, protected)
        return None if shown is None else _json(shown)

    def report(self, error: Exception) -> None:
        span, kind, message = None, "internal", fault_text(error)
        if isinstance(error, Problem):
            span, kind, message = error.span, error.kind, f"{error.message} {error.hint}".strip()
        place = {"line": span and span.line, "column": span and span.column}
        print(_json(place | {"problem": kind, "message": message}), flush=True)


def _with_notes_carried(outputs: Iterator[Output]) -> Iterator[Output]:
    waiting: list[Output] = []

    def notes() -> tuple[str, ...]:
        return tuple(f"{note} (line {old.span.line})" for old in waiting for note in old.notes)

    for output in outputs:
        if output.kind not in ("note", "plot"):
            output, waiting = output._replace(notes=notes() + output.notes), []
        elif output.notes:
            waiting.append(output)
        if output.kind != "note":
            yield output
    if waiting:
        yield waiting[-1]._replace(value=None, kind="note", notes=notes())


def _json(fields: dict[str, Any]) -> str:
    import json

    return json.dumps(fields, allow_nan=False)
