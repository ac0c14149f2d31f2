"""Which files a script may read, told from its text before it comes to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayeslang.errors import Problem
from bayeslang.runtime.context import Context
from bayeslang.runtime.statements import read_source
from bayeslang.runtime.values import Record, Text, Value, unlabelled
from bayeslang.runtime.walking import descendants
from bayeslang.syntax import parse, tree


def files_to_read(run: Context) -> Iterator[Path]:
    """Each text that can reach the path of a `read`, in the script or in what it imports."""
    nodes, folders = _with_imports(run)
    calls = [node for node in nodes if isinstance(node, tree.Call)]
    pending = list(_arguments(calls, "read", "path", 0))
    followed: set[str] = set()
    while pending:
        for node in descendants(pending.pop()):
            paths = [node.value] if isinstance(node, tree.String) else []
            if isinstance(node, tree.Name) and node.name not in followed:
                followed.add(node.name)
                pending += _sources(node.name, nodes, calls)
                paths += _words_in(run.script.value(node.name))
            yield from (folder / path for path in paths if "\0" not in path for folder in folders)


def _with_imports(run: Context) -> tuple[list[Any], set[Path]]:
    """The nodes of the script and of the files that it imports, and the folders of them all."""
    scripts = [(parse(run.statement.source), run.folder)]
    nodes: list[Any] = []
    seen: set[Path] = set()
    for statements, folder in scripts:
        for node in descendants(statements):
            nodes.append(node)
            if isinstance(node, tree.Import) and node.is_file:
                with suppress(Problem, ValueError):  # The import itself will report it.
                    if (path := (folder / node.module).resolve()) not in seen:
                        seen.add(path)
                        scripts.append((parse(read_source(path)), path.parent))
    return nodes, {folder for _, folder in scripts}


def _arguments(calls: list[tree.Call], function: str, formal: str, place: int) -> Iterator[Any]:
    for call in calls:
        if getattr(call.function, "name", None) == function:
            yield from call.arguments[place : place + 1]
            yield from (value for key, value in call.keywords if key.name == formal)


def _sources(name: str, nodes: list[Any], calls: list[tree.Call]) -> Iterator[Any]:
    """The expressions that give a name of this spelling its value, in any scope."""
    for node in nodes:
        match node:
            case tree.Let(name=bound, value=value) | tree.Function(name=bound, body=value):
                if bound.name == name:
                    yield value
            case tree.For() | tree.Comprehension() if node.variable.name == name:
                yield node.source
        owner = node.value if isinstance(node, tree.Let) else node  # let f = fn(path) = …
        for place, formal in enumerate(getattr(owner, "formals", None) or ()):
            if formal.name.name == name and hasattr(node, "name"):
                yield formal.default
                yield from _arguments(calls, node.name.name, name, place)


def _words_in(value: Value) -> list[str]:
    """Those of a value that came from outside the text, as from --set or a table of files."""
    if isinstance(value, Record):
        return [word for field in value.fields.values() for word in _words_in(field)]
    return list(plain.levels) if isinstance(plain := unlabelled(value), Text) else []
