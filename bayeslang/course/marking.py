"""`bayeslang mark`: students' answers beside a key's. Each script runs in a process of its own."""

import csv
import json
import subprocess
import sys
from pathlib import Path

from bayeslang.cli.arguments import parser_for
from bayeslang.course.answers import Answer
from bayeslang.display.layout import table
from bayeslang.display.terminal import terminal_of
from bayeslang.errors import Problem


def main(arguments: list[str]) -> int:
    parser = parser_for("mark")
    parser.add_argument("key", type=Path, metavar="KEY", help="its let names are the answers")
    parser.add_argument("scripts", type=Path, nargs="+", metavar="FILE")
    for flag, default in (("--seconds", 60), ("--megabytes", 4000)):
        explained = f"the limit for each script (default: {default})"
        parser.add_argument(flag, type=int, default=default, metavar="N", help=explained)
    parser.add_argument("--csv", action="store_true", help="write the table as CSV")
    options = parser.parse_args(arguments)
    if min(options.seconds, options.megabytes) < 1:
        parser.error("A limit must be 1 or more.")
    key, failure = _answers(options.key, options.key, options.seconds, options.megabytes)
    key = {name: answer for name, answer in key.items() if answer.values is not None}
    if failure or not key:
        hint = "Name each answer, as in let mean_p = E(p)."
        message = f"The key cannot be used: {failure or 'it names no answers.'}"
        raise Problem("value", message, "" if failure else hint)
    rows, failures = [], []
    for script in options.scripts:
        given, failure = _answers(script, options.key, options.seconds, options.megabytes)
        marks = [_mark(given.get(name), answer) for name, answer in key.items()]
        rows.append([str(script), *marks, f"{marks.count('right')} of {len(key)}", failure])
        failures += [f"{script}: {failure}"] * bool(failure)
    header, terminal = ["script", *key, "score", "problem"], terminal_of(sys.stdout)
    if options.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows([header, *rows])
    else:
        print(*table(header[:-1], [row[:-1] for row in rows], terminal), sep="\n")
        for failure in failures:
            print(*terminal.wrap(failure, "faint", "  "), sep="\n")
    return 0


def _mark(given: Answer | None, key: Answer) -> str:
    return "absent" if given is None else "right" if given.agrees_with(key) else "wrong"


def _answers(
    script: Path, key: Path, seconds: int, megabytes: int
) -> tuple[dict[str, Answer], str]:
    """Those that it reached, and what stopped it."""
    # With -P, no file among the scripts can pass for a Python module.
    command = [sys.executable, "-P", "-m", "bayeslang.course.sitting", str(script), str(key)]
    command += [str(megabytes)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
        written = done.stdout
        failure = "it ended abruptly, perhaps for lack of memory." * bool(done.returncode)
    except subprocess.TimeoutExpired as late:
        written, failure = late.stdout or b"", f"it was stopped after {seconds} s."
    found = dict(json.loads(line) for line in written.split(b"\n")[:-1])
    failure = found.pop("", failure)
    return {name: Answer(*fields) for name, fields in found.items()}, failure
