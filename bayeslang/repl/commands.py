"""The commands that start with a colon."""

import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bayeslang.display.layout import fields
from bayeslang.display.numbers import number
from bayeslang.display.terminal import terminal_of
from bayeslang.errors import Problem, counted, did_you_mean
from bayeslang.files import write_atomically
from bayeslang.repl import overview
from bayeslang.repl.session import Session
from bayeslang.repl.transcript import has_stranded_paths, script_of
from bayeslang.runtime.catalogue import CATALOGUE
from bayeslang.scripts import read_script

TOPICS = {
    "statements": "statement",
    "families": "family",
    "functions": "function",
    "methods": "method",
    "priors": "prior",
}
_FIRST_STEPS = ["param p ~ Beta(1, 1)", "observe 7 ~ Binomial(10, p)", "posterior p", "P(p > 0.5)"]


class Command(NamedTuple):
    argument: str  # in brackets when it may be left out
    summary: str
    run: Callable[[Session, str], None]


def respond(session: Session, entry: str) -> None:
    """Carries out a command, or runs statements."""
    if re.search("[\udc80-\udcff]", entry):  # how Python holds bytes that it could not decode
        raise Problem("data", "This entry is not UTF-8 text.", "Send it in the UTF-8 encoding.")
    if not entry.lstrip().startswith(":"):
        return _timed(session, entry) if session.is_timing else session.enter(entry)
    word, *rest = entry.strip().split(maxsplit=1)
    if not (command := COMMANDS.get(":quit" if word in (":q", ":exit") else word)):
        hint = did_you_mean(word, COMMANDS) or "Type :help for the commands."
        raise Problem("name", f"There is no command {word}.", hint)
    if bool(rest) != bool(command.argument) and not command.argument.startswith("["):
        message = f"{word} {'takes no' if rest else 'needs an'} argument."
        raise Problem("syntax", message, f"Write {f'{word} {command.argument}'.strip()}.")
    return command.run(session, "".join(rest))


def load(session: Session, path: Path) -> None:
    session.load(read_script(path), path.parent)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text.strip("\"'")))


def _show(lines: list[str]) -> None:
    print("\n".join(lines), flush=True)


def _help(session: Session, topic: str) -> None:
    terminal = terminal_of(sys.stdout)
    if topic in TOPICS:
        names = sorted(name for name, entry in CATALOGUE.items() if entry.kind == TOPICS[topic])
        return _show(terminal.wrap(", ".join(names)))
    listed = {name: (f"{name} {c.argument}".strip(), c.summary) for name, c in COMMANDS.items()}
    if topic in listed:
        return _show(fields([listed[topic]], terminal))
    if topic:
        return _show(overview.help_lines(topic.removesuffix("()"), session, terminal))
    lines = terminal.wrap("State a model line by line, then ask about it:")
    lines += [f"  {line}" for line in _FIRST_STEPS]
    lines += ["", *fields(list(listed.values()), terminal), ""]
    lines += terminal.wrap(f":help also lists {', '.join(TOPICS)}. Tab completes a name.")
    return _show(lines)


def _undo(session: Session, _: str) -> None:
    if (label := session.undo()) is None:
        return session.say("There is nothing to undo.")
    first, *rest = label.splitlines()
    return session.say(f"Took back: {first}{' …' * bool(rest)}")


def _reset(session: Session, _: str) -> None:
    session.reset()
    session.say("Everything is forgotten. :undo brings it back.")


def _save(session: Session, text: str, may_replace: bool = False) -> None:
    path = _path(text)
    if not session.entries:
        raise Problem("value", "There is nothing to save yet.", "Enter some statements first.")
    try:
        is_taken = path.exists() and path.resolve() not in session.saved
    except (OSError, ValueError):
        is_taken = False  # writing will say what is wrong with the name
    if is_taken and not may_replace:
        raise Problem("data", f"{path} exists already.", f"Write :save! {text} to replace it.")
    script = script_of(session.entries, path.parent, session.seed)
    write_atomically(path, script.encode(errors="replace"), session.interpreter.protected)
    session.saved.add(path.resolve())
    session.say(f"Saved {counted(script.count(chr(10)), 'line')} to {path}.")
    if has_stranded_paths(session.entries, path.parent):
        session.say("A computed path in it will start at the script's folder, so check that one.")


def _time(session: Session, statement: str) -> None:
    if statement:
        return _timed(session, statement)
    session.is_timing = not session.is_timing
    return session.say(f"Timing is {'on' if session.is_timing else 'off'}.")


def _timed(session: Session, text: str) -> None:
    started = time.perf_counter()
    session.enter(text)
    session.say(f"Took {number(time.perf_counter() - started, digits=2)} s.")


def _quit(session: Session, _: str) -> None:
    session.is_over = True


COMMANDS = {
    ":help": Command("[NAME]", "describe a statement, family or function, with an example", _help),
    ":model": Command(
        "",
        "show the model so far",
        lambda session, _: _show(overview.model_lines(session, terminal_of(sys.stdout))),
    ),
    ":vars": Command(
        "",
        "list the names declared",
        lambda session, _: _show(overview.variable_lines(session, terminal_of(sys.stdout))),
    ),
    ":undo": Command("", "take back the latest change", _undo),
    ":reset": Command("", "start afresh", _reset),
    ":load": Command("FILE", "run a script here", lambda session, text: load(session, _path(text))),
    ":save": Command("FILE", "write a script that gives the same answers", _save),
    ":save!": Command(
        "FILE", "the same, replacing a file", lambda session, text: _save(session, text, True)
    ),
    ":time": Command("[STATEMENT]", "time a statement, or switch timing on or off", _time),
    ":quit": Command("", "leave; so does Ctrl-D", _quit),
}
