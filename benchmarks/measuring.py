"""Clocks, and figures written beside their targets."""

import os
import resource
import time
from statistics import median

MISSED = "**missed**"


def now():
    if os.environ.get("BENCHMARK_CLOCK") != "cpu":
        return time.perf_counter()
    return time.process_time() + children_time()


def children_time():
    """Processor seconds of the child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime


def timed(action, *arguments, clock=now, **options):
    """The seconds that the call took, and its result."""
    started = clock()
    result = action(*arguments, **options)
    return clock() - started, result


def answered(session, statements):
    """The seconds until the last answer is text, since some fields wait until they are shown.

    Its method comes back too.
    """
    seconds, _ = timed(lambda: [str(answer) for answer in session.run(statements)])
    return seconds, (session.answers[-1].method if session.answers else None) or ""


def typical(trial, repeats):
    """The median of `trial(seed)`, which returns seconds and a method, and the last method.

    A first trial pays for the imports and is not counted. Each has a seed of its own, so that
    it can simulate data that no cache has seen.
    """
    seconds, methods = zip(*[trial(seed) for seed in range(repeats + 1)], strict=True)
    return median(seconds[1:]), methods[-1]


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def ratio(factor):
    return f"{factor:.2f}x"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def against(figure, target, write=duration):
    """Two cells: the figure, marked if it is above the target, and the target."""
    return write(figure) + f" {MISSED}" * bool(figure > target), write(target).replace(".00", "")
