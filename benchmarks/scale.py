"""Large models, from data in memory to the summary of the posterior.

Each runs once, in a new process. The peak is that whole process's, and its allowance is four
times the data plus 500 MB. Growth is the ratio to the time for a tenth of the rows and groups.
Regressions have ten columns; the time for the CSV file includes reading it.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import simulated
from measuring import against, answered, duration, megabytes, ratio

from bayeslang import Session

HEADER = ("Model", "Rows", "Method", "Time", "Target", "Peak", "Allowance", "Growth", "Target")
_GROWTH = 12
_CASES = (  # the last is the target, in seconds
    ("linear regression", simulated.linear, simulated.LINEAR, 10_000_000, 2),
    ("logistic regression", simulated.logistic, simulated.LOGISTIC, 1_000_000, 6),
    ("Gaussian, 10,000 groups", simulated.grouped, simulated.GROUPED, 100_000, 5),
    ("logistic, 1,000 groups", simulated.grouped_logistic, simulated.GROUPED_LOGISTIC, 50_000, 45),
    ("random walk", simulated.walk, simulated.WALK, 10_000, 5),
    ("Poisson walk", simulated.count_walk, simulated.COUNT_WALK, 30_000, 20),
    (
        "crossed logistic, 10,000 groups",
        simulated.crossed_logistic,
        simulated.CROSSED_LOGISTIC,
        100_000,
        60,
    ),
)


def rows():
    for name, simulate, model, size, target in _CASES:
        yield _row(name, size, target, _in_memory, simulate, model)
    yield _row("CSV file, four columns", 1_000_000, None, _from_file)


def _row(name, size, target, trial, *details):
    tenth, *_ = in_new_process(trial, size // 10, *details)
    seconds, method, data_bytes, peak = in_new_process(trial, size, *details)
    return (
        name,
        f"{size:,}",
        method,
        *(against(seconds, target) if target else (duration(seconds), "")),
        *against(peak, 4 * data_bytes + 500e6, megabytes),
        *against(seconds / tenth, _GROWTH, ratio),
    )


def in_new_process(trial, *arguments):
    """A child of the fork server does not inherit this process's peak, as a spawned one would."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_with_peak, trial, *arguments).result()


def _with_peak(trial, *arguments):
    unit = 1 if sys.platform == "darwin" else 1024
    return *trial(*arguments), unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _in_memory(size, simulate, model):
    data = simulate(size)
    for array in data.values():
        array.flags.writeable = False  # or the session takes a copy
    return *answered(Session(data), f"{model}posterior"), _bytes_in(data)


def _from_file(size):
    script = f"{simulated.FROM_FILE}{simulated.LINEAR}posterior"
    with TemporaryDirectory() as folder:
        data = simulated.write_file(simulated.linear, size, folder)
        return *answered(Session(folder=folder), script), _bytes_in(data)


def _bytes_in(data):
    return sum(array.nbytes for array in data.values())
