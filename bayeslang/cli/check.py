"""`bayeslang check`."""

from pathlib import Path

from bayeslang.cli.arguments import add_overrides, parser_for
from bayeslang.cli.overrides import overrides_for
from bayeslang.cli.rehearsal import Rehearsal
from bayeslang.display.printers import JsonPrinter, TextPrinter
from bayeslang.display.terminal import harmless
from bayeslang.scripts import read_script, replaces_names


def main(arguments: list[str]) -> int:
    parser = parser_for("check")
    parser.epilog = (
        "It checks syntax, names, data files, shapes and priors. Where a statement needs the "
        "answer of a query, only its names are checked."
    )
    parser.add_argument("scripts", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--json", action="store_true", help="write each problem as a JSON object")
    add_overrides(parser)
    options = parser.parse_args(arguments)
    status = 0
    for script in options.scripts:
        try:
            source = read_script(script)
            overrides, _ = overrides_for(source, options.data, options.set, set())
            rehearsal = Rehearsal(interactive=replaces_names(source), overrides=overrides)
            list(rehearsal.run(source, script.parent))
        except Exception as error:
            (JsonPrinter() if options.json else TextPrinter()).failure(error)
            status = 1
        else:
            if not options.json:
                print(f"{harmless(str(script))}: no problems found.")
    return status
