"""What `bayeslang check` learns from a script that is still being written."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from bayeslang.cli.rehearsal import Rehearsal
from bayeslang.display.problems import fault_text
from bayeslang.errors import Problem, Source
from bayeslang.repl.session import Session
from bayeslang.scripts import replaces_names
from bayeslang.syntax import parse
from bayeslang.syntax.lexer import tokenize


class Remark(NamedTuple):
    start: int
    end: int
    kind: str  # a problem's, or "internal"
    text: str


class Findings(NamedTuple):
    remarks: list[Remark]
    session: Session  # holds what the statements above the first problem declared


def examine(source: Source, folder: Path) -> Findings:
    """After a syntax problem, the statements above it are still checked."""
    remarks, session = [], Session(interpreter=Rehearsal(interactive=replaces_names(source)))
    try:
        parse(source)
    except Problem as problem:
        remarks.append(_remark(problem, source))
        source = _above(source, remarks[0].start)
    try:
        for _ in session.interpreter.run(source, folder):
            pass
    except Problem as problem:
        remarks.insert(0, _remark(problem, source))
    except Exception as error:
        remarks.insert(0, Remark(0, 0, "internal", fault_text(error)))
    return Findings(remarks, session)


def _above(source: Source, offset: int) -> Source:
    """The whole statements before the offset."""
    tokens = tokenize(Source(source.name, source.text[:offset]))[:-1]
    ends = [token.span.end for token in tokens if token.kind == "NEWLINE" and not token.within]
    return Source(source.name, source.text[: max(ends, default=0)])


def _remark(problem: Problem, source: Source) -> Remark:
    text, span = f"{problem.message}\n{problem.hint}".strip(), problem.span
    if span and span.source == source:
        return Remark(span.start, max(span.start, span.end), problem.kind, text)
    place = f"In {span.source.name}:{span.line}: " if span else ""
    return Remark(0, 0, problem.kind, place + text)
