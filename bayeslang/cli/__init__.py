"""The `bayeslang` command. Each subcommand imports only what it needs, when it runs."""

import sys

from bayeslang.cli.process import own


def start() -> None:
    """Runs the command as a process of its own, and ends that process."""
    arguments = sys.argv[1:]
    own(lambda: main(arguments), computes=arguments[:1] in (["run"], ["report"]))


def main(arguments: list[str]) -> int:
    """Runs the command and returns its exit status."""
    from bayeslang.cli.arguments import dispatch
    from bayeslang.display.printers import TextPrinter

    try:
        status = dispatch(arguments)
        if status == 0:
            sys.stdout.flush()
    except Exception as error:
        TextPrinter().failure(error)
        return 1
    return status
