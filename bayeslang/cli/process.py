"""Settings that only the owner of a process may make: streams, Ctrl-C, imports and the exit."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO, TextIOWrapper
from typing import NoReturn

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
_GRACE = 0.5  # seconds for an interrupted command to tidy up
# Imports make many objects and no garbage, so the collector waits longer than Python's 700.
ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def own(main: Callable[[], int], computes: bool) -> NoReturn:
    """Runs `main` and ends the process with its status. One that `computes` will need NumPy."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the engine runs its own threads
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    _prepare_streams()
    sys.unraisablehook = _keep_interrupts
    finished: list[int] = []
    # Registered first, this runs after every other exit handler, and skips unloading the modules.
    atexit.register(_leave, finished)
    try:
        if computes:
            _watch_for_interrupts()
            _defer_numpy_tools()
        finished.append(main())
    except KeyboardInterrupt:
        _leave_interrupted()
    except BrokenPipeError:
        os._exit(_PIPE_CLOSED)  # or the last flush would complain again
    sys.exit(finished[0])


def _prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, TextIOWrapper(FileIO(os.devnull, "r+")))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _defer_numpy_tools() -> None:
    """SciPy imports all of NumPy, of which the Fortran and test tools take longest to load."""
    from importlib.util import LazyLoader, find_spec, module_from_spec

    import numpy

    for name in ("f2py", "testing"):
        spec = find_spec(f"numpy.{name}")
        if spec and spec.loader and spec.name not in sys.modules:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def _leave_interrupted() -> NoReturn:
    os.write(2, b"\nInterrupted.\n")
    os._exit(_INTERRUPTED)  # without waiting for the engine's threads


def _watch_for_interrupts() -> None:
    """Python hears Ctrl-C only between NumPy calls, and one call may take minutes."""
    if os.name != "posix":
        return
    import signal
    import time
    from _thread import start_new_thread

    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)

    def watch() -> None:
        while os.read(heard, 1)[0] != signal.SIGINT:
            pass
        time.sleep(_GRACE)
        _leave_interrupted()

    start_new_thread(watch, ())


def _keep_interrupts(failure: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser, as when nodes are freed; send it again."""
    if failure.exc_type is KeyboardInterrupt:
        from _thread import interrupt_main
        from threading import Timer

        Timer(0.05, interrupt_main).start()
    else:
        sys.__unraisablehook__(failure)


def _leave(finished: list[int]) -> None:
    if finished:
        with suppress(OSError):  # a failure to write has been reported by now
            sys.stdout.flush()
        os._exit(finished[0])
