"""Runs a script again whenever a file that it read changes."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from bayeslang.display.terminal import is_live, terminal_of
from bayeslang.errors import counted

_POLL = 0.2  # seconds
_CLEAR = "\x1b[2J\x1b[H"

_Stamp = tuple[int, int, int] | None


def watch(run: Callable[[set[Path]], int], is_quiet: bool) -> NoReturn:
    """`run` adds the files that it reads to the set that it is given."""
    seen: dict[Path, _Stamp] = {}
    while True:
        if is_live(sys.stdout) and not is_quiet:
            print(_CLEAR, end="", flush=True)
        files: set[Path] = set()
        started = time.time_ns()
        if run(files):  # it may have failed on a file that it read before
            files |= seen.keys()
        seen = _stamps(files)
        notice = f"Watching {counted(len(files), 'file')} for changes. Ctrl-C ends it."
        print(f"\n{terminal_of(sys.stderr).paint(notice, 'faint')}", file=sys.stderr, flush=True)
        # A script edited during the run counts as a change; data may be the run's own output.
        edits = [stamp[0] for path, stamp in seen.items() if stamp and path.suffix == ".bayes"]
        is_stale = any(started < edit <= time.time_ns() for edit in edits)
        while not is_stale:
            time.sleep(_POLL)
            is_stale = _stamps(files) != seen
        time.sleep(_POLL)  # an editor may save in several steps


def _stamps(files: set[Path]) -> dict[Path, _Stamp]:
    return {path: _stamp(path) for path in files}


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
