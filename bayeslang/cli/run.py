"""`bayeslang run`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from bayeslang.cli.arguments import add_overrides, add_seed, parser_for
from bayeslang.display.printers import JsonPrinter, TextPrinter
from bayeslang.errors import Source
from bayeslang.scripts import read_script, replaces_names

if TYPE_CHECKING:
    from bayeslang.runtime.interpreter import Interpreter
    from bayeslang.runtime.values import Value


def main(arguments: list[str]) -> int:
    parser = parser_for("run")
    parser.add_argument("script", type=Path, metavar="FILE")
    parser.add_argument("--json", action="store_true", help="write one JSON object for each value")
    add_seed(parser)
    add_overrides(parser)
    parser.add_argument(
        "--watch", action="store_true", help="run again whenever the script or its data change"
    )
    options = parser.parse_args(arguments)
    if options.watch:
        from bayeslang.cli.watch import watch

        watch(lambda files: _run(options, files), is_quiet=options.json)
    return _run(options, set())


def prepare(options: Namespace, files: set[Path]) -> tuple[Source, Interpreter]:
    """The script, and an interpreter with the seed and the values that the options give.

    The files that they name are added to `files`, and protected.
    """
    from bayeslang.runtime.interpreter import Interpreter

    files.add(options.script)
    source = read_script(options.script)
    overrides: dict[str, Value] = {}
    notes: list[str] = []
    if options.data or options.set:
        from bayeslang.cli.overrides import overrides_for

        overrides, notes = overrides_for(source, options.data, options.set, files)
    interpreter = Interpreter(options.seed, replaces_names(source), overrides, notes)
    interpreter.protected |= files
    return source, interpreter


def _run(options: Namespace, files: set[Path]) -> int:
    """Adds to `files` those that the run read, however it ends."""
    printer = JsonPrinter() if options.json else TextPrinter(echo=True)
    interpreter = None
    try:
        source, interpreter = prepare(options, files)
        printer.show(interpreter.run(source, options.script.parent), interpreter.protected)
    except Exception as error:
        printer.failure(error)
        return 1
    finally:
        files |= interpreter.protected if interpreter else set()
    return 0
