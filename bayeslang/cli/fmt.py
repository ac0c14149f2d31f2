"""`bayeslang fmt`."""

from pathlib import Path

from bayeslang.cli.arguments import parser_for
from bayeslang.display.printers import TextPrinter
from bayeslang.display.terminal import harmless
from bayeslang.errors import Problem
from bayeslang.files import write_atomically
from bayeslang.scripts import read_script
from bayeslang.syntax.formatter import format_source


def main(arguments: list[str]) -> int:
    parser = parser_for("fmt")
    parser.add_argument("scripts", type=Path, nargs="+", metavar="FILE")
    parser.add_argument(
        "--check", action="store_true", help="change nothing, and fail if a script would change"
    )
    options = parser.parse_args(arguments)
    return max([_format(script, options.check) for script in options.scripts])


def _format(script: Path, only_check: bool) -> int:
    try:
        source = read_script(script)
        tidy = format_source(source)
        if tidy == source.text:
            return 0
        if not only_check:
            line_end = "\r\n" if b"\r\n" in script.read_bytes() else "\n"
            write_atomically(script, tidy.replace("\n", line_end).encode(), protected=())
    except Problem as problem:
        TextPrinter().failure(problem)
        return 1
    print(f"{'Would format' if only_check else 'Formatted'} {harmless(str(script))}")
    return int(only_check)
