"""The process in which `mark` runs one script. It writes a line of JSON for each named answer."""

import json
import os
import sys
from pathlib import Path

from bayeslang.cli.process import own


def sit(script: Path, key: Path) -> None:
    """Nothing is shown, so no plot is saved; and `save` does nothing."""
    from bayeslang.course.answers import answer_of
    from bayeslang.errors import Problem
    from bayeslang.runtime.context import guarding
    from bayeslang.runtime.interpreter import Interpreter
    from bayeslang.scripts import read_script, replaces_names
    from bayeslang.syntax import parse, tree

    source = read_script(script)
    interpreter = Interpreter(interactive=replaces_names(source))
    prelude = interpreter.context.prelude
    assert (save := prelude.function("save"))
    prelude.functions["save"] = save._replace(call=lambda *_: None)
    for statement in parse(source):
        list(interpreter.run(source, script.parent, (statement,)))
        if key.resolve() in interpreter.context.modules:
            raise Problem("value", "This imports the key.", span=statement.span)
        if isinstance(statement, tree.Let) and not (statement.is_data and script == key):
            with guarding(statement.span):
                name = statement.name.name
                _send(name, answer_of(interpreter.scope.values[name]))


def _send(name: str, content: object) -> None:
    print(json.dumps([name, content]), flush=True)


def main() -> int:
    """A problem is sent under the empty name."""
    from bayeslang.errors import Problem

    script, key, megabytes = sys.argv[1:]
    if os.name == "posix":
        import resource

        allowed, most = int(megabytes) * 2**20, resource.getrlimit(resource.RLIMIT_DATA)[1]
        if most == resource.RLIM_INFINITY or allowed < most:
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, most))
    try:
        sit(Path(script), Path(key))
    except Problem as problem:
        place = f" in line {problem.span.line}" if problem.span else ""
        _send("", f"{problem.kind} problem{place}: {problem.message}")
    return 0


if __name__ == "__main__":
    own(main, computes=False)
