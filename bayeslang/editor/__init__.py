"""`bayeslang lsp`: a language server on standard input and output."""

import sys
from importlib.util import find_spec

from bayeslang.cli.arguments import parser_for
from bayeslang.errors import Problem


def main(arguments: list[str]) -> int:
    parser = parser_for("lsp")
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors pass it")
    parser.parse_args(arguments)
    if find_spec("pygls") is None:
        hint = "Install it: pip install 'bayeslang[lsp]'"
        raise Problem("value", "The language server needs pygls, which is not installed.", hint)
    from bayeslang.editor.server import server

    # The server closes its stream when it ends, and standard output has to outlive it.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
    return 0
