"""The values that `--data` and `--set` give."""

from pathlib import Path

from bayeslang.errors import Problem, Source
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import from_column
from bayeslang.runtime.values import Value, word
from bayeslang.scripts import require_takers
from bayeslang.syntax import parse
from bayeslang.syntax.lexer import CONSTANTS

Assignments = list[tuple[str, str]]


def overrides_for(
    script: Source, files: Assignments, settings: Assignments, read_files: set[Path]
) -> tuple[dict[str, Value], list[str]]:
    """The values, and the notes of their readers. Their files are added to `read_files`."""
    notes: list[str] = []
    read_files.update(Path(path) for _, path in files)
    names = [name for name, _ in files + settings]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Problem("name", f"The command line gives {repeated[0]} twice.", "Keep one of them.")
    require_takers(script, names)
    values = {name: _setting(name, text, read_files, notes) for name, text in settings}
    if files:
        from bayeslang.data import read

        values |= {name: from_column(read(Path(path), notes=notes)) for name, path in files}
    return values, notes


def _setting(name: str, text: str, read_files: set[Path], notes: list[str]) -> Value:
    """A bare word is text; anything else is an expression."""
    if text.isidentifier() and text not in {*CONSTANTS, "pi"}:
        return word(text)
    source, interpreter = Source("--set", f"data {name} = {text}"), Interpreter()
    try:
        if len(parse(source)) > 1:
            raise Problem("syntax", f"The value of {name} must be one expression.")
        notes += [note for output in interpreter.run(source, Path()) for note in output.notes]
    except Problem as problem:
        if problem.kind in ("syntax", "name"):
            problem.hint = f"For text, write --set '{name}=\"{text}\"'."
        raise
    read_files |= interpreter.protected - {Path(source.name)}
    return interpreter.names()[name]
