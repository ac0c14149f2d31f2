"""Reads entries from a terminal or a pipe, and answers each."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bayeslang import __version__
from bayeslang.display.printers import TextPrinter
from bayeslang.display.terminal import is_live
from bayeslang.errors import Source
from bayeslang.repl.commands import load, respond
from bayeslang.repl.session import Session
from bayeslang.syntax import is_incomplete
from bayeslang.syntax.lexer import CLOSERS, OPENERS, tokenize

PROMPT, CONTINUATION = "bayes> ", "  ...  "
_SHORT_ENTRY = 30  # lines; a longer one is parsed only when its brackets close


def converse(script: Path | None, seed: int) -> int:
    """From a pipe it goes on after a problem, as at a terminal, but then ends with status 1."""
    session = Session(seed)
    is_typed = sys.stdin.isatty()
    if is_typed:
        session.say(f"BayesLang {__version__}. Type :help for a start, or Ctrl-D to leave.")
    is_sound = script is None or _attempt(partial(load, session, script), is_typed)
    if is_typed and is_live(sys.stdout):
        from bayeslang.repl.prompt import typed_entries

        entries = typed_entries(session, PROMPT, CONTINUATION)
    else:
        entries = _plain_entries(is_typed)
    for entry in entries:
        is_sound &= _attempt(partial(respond, session, entry), is_typed)
        if session.is_over:
            break
    return int(not (is_sound or is_typed))


def _attempt(action: Callable[[], None], is_typed: bool) -> bool:
    try:
        action()
    except KeyboardInterrupt:
        if not is_typed:
            raise
        print("\nInterrupted. Nothing has changed.", file=sys.stderr)
    except Exception as error:
        TextPrinter().failure(error)
    else:
        return True
    return False


def _plain_entries(is_typed: bool) -> Iterator[str]:
    """Lines of standard input, which is UTF-8 as scripts are, joined until each entry is whole."""
    lines: list[str] = []
    depth = 0
    while True:
        try:
            if is_typed:
                print(CONTINUATION if lines else PROMPT, end="", file=sys.stderr, flush=True)
            line = sys.stdin.buffer.readline().decode("utf-8-sig", errors="surrogateescape")
        except KeyboardInterrupt:
            if not is_typed:
                raise
            print(file=sys.stderr)
            lines, depth = [], 0
            continue
        lines.append(line)
        depth += sum((t.kind in OPENERS) - (t.kind in CLOSERS) for t in tokenize(Source("", line)))
        if line and depth > 0 and len(lines) > _SHORT_ENTRY:
            continue
        entry = "".join(lines)
        if not line or entry.lstrip().startswith(":") or not is_incomplete(entry):
            if entry.strip():
                yield entry
            if not line:
                return
            lines, depth = [], 0
