"""The command line's grammar, and which module answers each subcommand."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, HelpFormatter, RawDescriptionHelpFormatter
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bayeslang import __version__
from bayeslang.display.terminal import terminal_of
from bayeslang.errors import did_you_mean


class _Command(NamedTuple):
    summary: str
    module: str  # its `main` takes the arguments, and returns the exit status


_COMMANDS = {
    "run": _Command("run a script and show its answers", "cli.run"),
    "check": _Command("look for mistakes in scripts, without inference", "cli.check"),
    "fmt": _Command("lay scripts out in the standard style", "cli.fmt"),
    "report": _Command("run a script and write it up as one HTML page", "cli.report"),
    "examples": _Command("list, run or copy the examples", "course.examples"),
    "learn": _Command("work through the lessons, or a teacher's own", "course.tutor"),
    "mark": _Command("compare students' answers with a key's", "course.marking"),
    "lsp": _Command("serve an editor, by the Language Server Protocol", "editor"),
}


def dispatch(arguments: list[str]) -> int:
    if arguments and (command := _COMMANDS.get(arguments[0])):
        return import_module(f"bayeslang.{command.module}").main(arguments[1:])
    parser = _parser()
    if arguments and not arguments[0].startswith("-"):
        parser.error(_no_such_command(arguments[0]))
    options = parser.parse_args(arguments)
    from bayeslang.repl.conversation import converse

    return converse(options.script, options.seed)


def parser_for(name: str) -> ArgumentParser:
    summary = _COMMANDS[name].summary
    return ArgumentParser(
        f"bayeslang {name}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        # Left to find the width, argparse would import shutil on every run.
        formatter_class=partial(HelpFormatter, width=terminal_of(sys.stdout).width),
    )


def add_seed(parser: ArgumentParser) -> None:
    explained = "vary the random numbers; a seed always gives the same answers (default: 0)"
    parser.add_argument("--seed", type=_seed, default=0, metavar="N", help=explained)


def add_overrides(parser: ArgumentParser) -> None:
    for flag, form, explained in (
        ("--data", "NAME=FILE", "give NAME the contents of FILE, in place of the script's value"),
        ("--set", "NAME=VALUE", "give NAME a number, word or expression, likewise"),
    ):
        parser.add_argument(
            flag, type=_assignment, action="append", default=[], metavar=form, help=explained
        )


def _parser() -> ArgumentParser:
    listing = "".join(f"  {name:<10}{command.summary}\n" for name, command in _COMMANDS.items())
    parser = ArgumentParser(
        "bayeslang",
        usage="%(prog)s [-i FILE] [--seed N]\n       %(prog)s COMMAND ...",
        description="A small language for Bayesian statistics.\n"
        "With no command, it reads statements from the terminal or a pipe.\n\n"
        f"commands:\n{listing}",
        epilog="`bayeslang COMMAND --help` lists a command's options.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bayeslang {__version__}")
    parser.add_argument("-i", dest="script", type=Path, metavar="FILE", help="run FILE first")
    add_seed(parser)
    return parser


def _no_such_command(word: str) -> str:
    if word.endswith(".bayes"):
        return f"A script needs a command. Write: bayeslang run {word}"
    hint = did_you_mean(word, _COMMANDS) or f"The commands are {', '.join(_COMMANDS)}."
    return f"There is no command called {word}. {hint}"


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number, zero or more.")
    return int(text)


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.strip().isidentifier() and value):
        raise ArgumentTypeError(f"{text!r} is not a name, an equals sign and a value, as in n=10.")
    return name.strip(), value
