"""Where the user's own files go, and how to write one without harm to those already there."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bayeslang.errors import Problem


def user_file(variable: str, in_home: str, name: str) -> Path:
    """In our part of the folder that an XDG variable names. That is made for their eyes only."""
    root = Path(os.environ.get(variable) or os.environ.get("LOCALAPPDATA") or "")
    folder = (root if root.is_absolute() else Path.home() / in_home) / "bayeslang"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name


def write_atomically(
    path: Path, content: bytes, protected: Collection[Path], awaited: Iterable[Path] = ()
) -> None:
    """Replaces the file whole or not at all, and never one of the protected files.

    An `awaited` file is yet to be read. It may be made, but not changed.
    """
    is_awaited = os.path.isfile(path) and any(_is_same(path, other) for other in awaited)
    if is_awaited and not _holds(path, content):
        message = f"Saving to {path.name} would overwrite a file that this script reads."
        raise Problem("data", message, "Save under another name, or delete that file first.")
    try:
        target = Path(os.path.realpath(path))  # A link stays a link.
        for other in protected:
            if _is_same(target, other):
                message = (
                    f"Saving to {path.name} would overwrite {other.name}, which this run reads."
                )
                raise Problem("data", message, "Save under another name.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            message = f"{path} is not a file that may be replaced."
            raise Problem("data", message, "Save under another name.")
        replace_whole(target, content)
    except (OSError, ValueError) as error:
        message = f"{path} cannot be written: {getattr(error, 'strerror', error)}."
        hint = "Check that its folder exists, has room, and may be written to."
        raise Problem("data", message, hint) from None


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.stat().st_size == len(content) and path.read_bytes() == content
    return False


def _is_same(target: Path, other: Path) -> bool:
    if os.path.exists(target) and os.path.exists(other):
        return target.samefile(other)
    return target == Path(os.path.realpath(other))


def replace_whole(target: Path, content: bytes) -> None:
    """By renaming a draft, so that no other process can see half a file."""
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
