"""Times this checkout on simulated data, and prints Markdown tables.

    python benchmarks/run.py [GROUP ...]

The exit status is 1 if a target is missed.
"""

import os
import platform
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

GROUPS = ("interactive", "spellings", "scale", "widths", "queries", "interfaces", "peers")


def main():
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument(
        "--cpu", action="store_true", help="count processor time, which a busy machine alters less"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"There is no group {min(unknown)}. The groups are {', '.join(GROUPS)}.")

    # Set before NumPy loads, and inherited by every process that is timed.
    checkout = str(Path(__file__).resolve().parent.parent)
    sys.path.insert(1, checkout)
    os.environ["PYTHONPATH"] = checkout
    os.environ["BENCHMARK_CLOCK"] = "cpu" if options.cpu else "wall"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

    print(
        f"{'Processor' if options.cpu else 'Elapsed'} time on {os.cpu_count()} cores "
        f"({platform.machine()}), Python {platform.python_version()}, "
        f"NumPy {version('numpy')}, SciPy {version('scipy')}."
    )
    misses = sum(_print_group(name) for name in options.groups or GROUPS)
    print(f"\nTargets missed: {misses}.")
    return int(misses > 0)


def _print_group(name):
    """A group's module has a docstring, a `HEADER` and `rows()`. Returns how many cells missed."""
    from measuring import MISSED

    group, misses = import_module(name), 0
    print(f"\n## {name.capitalize()}\n\n{group.__doc__.strip()}\n")
    print(f"| {' | '.join(group.HEADER)} |\n{'|---' * len(group.HEADER)}|")
    for row in group.rows():
        print(f"| {' | '.join(row)} |", flush=True)
        misses += sum(MISSED in cell for cell in row)
    return misses


if __name__ == "__main__":
    sys.exit(main())
