"""What has been entered so far, as a script."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayeslang.display.phrases import quoted
from bayeslang.errors import Span
from bayeslang.runtime.walking import descendants
from bayeslang.scripts import REPLACES_NAMES, declared_in
from bayeslang.syntax import tree

_Edit = tuple[int, int, str]  # where it starts and ends, and what goes there
_PATH_PLACES = {"read": 0, "save": 1}


class Entry(NamedTuple):
    """Statements that ran, the text around them, and the folder that their paths start at."""

    span: Span
    statements: tuple[tree.Statement, ...]
    folder: Path


def script_of(entries: Sequence[Entry], folder: Path, seed: int) -> str:
    """A script for this folder that gives the answers that the entries gave."""
    names = [name for entry in entries for name in declared_in(entry.statements)]
    lines = [REPLACES_NAMES] if len(set(names)) < len(names) else []
    if seed:
        lines.append(f"# Run with --seed {seed} for the same answers.")
    for entry in entries:
        moved = [_moved(path, entry.folder, folder) for path in _paths(entry.statements)]
        text = edited(entry.span, [edit for edit in moved if edit])
        lines.append(text.strip().removeprefix(REPLACES_NAMES).strip())
    return "".join(f"{line}\n" for line in lines)


def has_stranded_paths(entries: Sequence[Entry], folder: Path) -> bool:
    """Whether a path is computed, so that `script_of` cannot point it at the same file."""
    return any(
        not isinstance(path, tree.String | tree.Import)
        for entry in entries
        if entry.folder.resolve() != folder.resolve()
        for path in _paths(entry.statements)
    )


def edited(span: Span, edits: list[_Edit]) -> str:
    pieces, done = [], span.start
    for start, end, text in sorted(edits):
        pieces += [span.source.text[done:start], text]
        done = end
    return "".join(pieces) + span.source.text[done : span.end]


def _paths(statements: Sequence[tree.Statement]) -> Iterator[Any]:
    for node in descendants(statements):
        match node:
            case tree.Import(is_file=True):
                yield node
            case tree.Plot(path=path) if path:
                yield path
            case tree.Call(function=tree.Name(name=name)) if name in _PATH_PLACES:
                yield from node.arguments[_PATH_PLACES[name] :][:1]
                yield from (value for key, value in node.keywords if key.name == "path")


def _moved(node: Any, old: Path, new: Path) -> _Edit | None:
    if not isinstance(node, tree.String | tree.Import) or old.resolve() == new.resolve():
        return None
    keyword, path = ("import ", node.module) if isinstance(node, tree.Import) else ("", node.value)
    if not os.path.isabs(path):
        path = Path(os.path.relpath((old / path).resolve(), new.resolve())).as_posix()
    return node.span.start, node.span.end, keyword + quoted(path)
