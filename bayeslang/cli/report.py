"""`bayeslang report`."""

import sys
from pathlib import Path

from bayeslang.cli.arguments import add_overrides, add_seed, parser_for
from bayeslang.cli.run import prepare
from bayeslang.display.printers import TextPrinter
from bayeslang.display.progress import progress
from bayeslang.display.report import page
from bayeslang.display.terminal import harmless
from bayeslang.errors import Problem
from bayeslang.files import write_atomically


def main(arguments: list[str]) -> int:
    parser = parser_for("report")
    parser.add_argument("script", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, help="the page (default: FILE, as .html)")
    parser.add_argument("--hide-code", action="store_true", help="show prose and results only")
    add_seed(parser)
    add_overrides(parser)
    options = parser.parse_args(arguments)
    source, interpreter = prepare(options, set())
    target = options.output or options.script.with_suffix(".html")
    if target.suffix.lower() not in (".html", ".htm"):
        message = f"A report is a web page, but {target.name} is not named as one."
        raise Problem("value", message, "End the name in .html.")
    settings = [f"seed {options.seed}"]
    settings += [f"{name} from {path}" for name, path in options.data]
    settings += [f"{name} = {value}" for name, value in options.set]
    folder, shows_code = options.script.parent, not options.hide_code
    with progress(sys.stderr):
        html, problem = page(source, folder, interpreter, ", ".join(settings), shows_code)
    if problem:
        TextPrinter().failure(problem)
    write_atomically(target, html.encode(errors="backslashreplace"), interpreter.protected)
    print(harmless(f"Saved the report{', up to the problem,' * bool(problem)} to {target}."))
    return 1 if problem else 0
