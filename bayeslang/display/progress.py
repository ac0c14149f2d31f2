"""A spinner with the method, its stage and the time elapsed, for long work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import TextIO

from bayeslang.display.terminal import is_live, terminal_of
from bayeslang.inference.budget import Budget

PATIENCE = 0.5  # seconds; shorter work shows nothing
_FRAME = 0.1
_ERASE = "\r\x1b[K"


def _doing() -> str:
    if (status := Budget.status) is None:
        return "working"
    done = "" if status.done is None else f" {min(status.done, 0.99):.0%}"
    return f"{status.method}: {status.stage}{done}"


@contextmanager
def progress(stream: TextIO) -> Iterator[None]:
    """Spins on the stream while the body runs, and leaves no trace. A pipe gets nothing."""
    if not is_live(stream):
        yield
        return
    from threading import Event, Thread

    started, finished = time.monotonic(), Event()

    def spin() -> None:
        if finished.wait(PATIENCE):
            return
        terminal = terminal_of(stream)
        for frame in cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if terminal.unicode else "|/-\\"):
            line = f"{frame} {_doing()}, {time.monotonic() - started:.1f} s (Ctrl-C stops it)"
            stream.write(_ERASE + terminal.paint(line[: terminal.width - 1], "faint"))
            stream.flush()
            if finished.wait(_FRAME):
                break
        stream.write(_ERASE)
        stream.flush()

    spinner = Thread(target=spin, daemon=True)
    try:
        spinner.start()
        yield
    finally:
        finished.set()
        if spinner.is_alive():  # Ctrl-C may have come before it started
            spinner.join()
