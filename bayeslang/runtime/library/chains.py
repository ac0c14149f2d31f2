"""The diagnostics of chains. They work on chains that failed their checks too."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.diagnostics import SHORTEST, autocorrelation, convergence
from bayeslang.runtime import coerce, inquiries
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import Known, built_in
from bayeslang.runtime.library.queries import COIN
from bayeslang.runtime.plotting import Named
from bayeslang.runtime.values import Picture, Value, is_random, labels_of, with_labels

_CHAIN = COIN + "use metropolis(chains = 2, draws = 1000, check = false)\n"
_LAGS_DRAWN = 40


def _chains(run: Context, x: Value, name: str) -> Array:
    """By element, chain and step. A known vector is one chain."""
    if not is_random(x):
        role = f"The first argument of {name}"
        values = coerce.present(coerce.vector(x, role), role).astype(float)
        if len(values) < SHORTEST or not 0 < np.ptp(values) < np.inf:
            raise Problem("value", f"{name} needs {SHORTEST} or more finite values that differ.")
        return values[None, None]
    posterior, node = inquiries.asked(run, x)[:2]
    points = posterior.unchecked().draws([node])
    if not points.chains:
        hint = "Choose a method that has them first, as in use metropolis."
        raise Problem("value", f"{name} describes chains, but no chain was run for this.", hint)
    run.method = points.method
    return points.evaluate(node).reshape(node.size, points.chains, -1)


def _for_each(run: Context, x: Value, name: str, column: int) -> Value:
    """That column of `convergence`. It is missing for chains that never moved."""
    runs = _chains(run, x, name)
    has_moved = np.ptp(runs, axis=-1).any(-1)
    figures = np.where(has_moved, convergence(runs, tails=False)[column], np.nan)
    if not is_random(x):
        return g.constant(figures[0])
    whole = coerce.joined(x)
    return with_labels(g.constant(figures.reshape(whole.shape)), labels_of(whole))


@built_in(_CHAIN + "ess(p)")
def ess(run: Context, x: Value) -> Value:
    """The bulk effective sample size of a random quantity's chains, or of a vector as one chain."""
    return _for_each(run, x, "ess", 0)


@built_in(_CHAIN + "rhat(p)")
def rhat(run: Context, x: Value) -> Value:
    """R-hat: near 1 when four parts of the draws, in chain order, agree with each other."""
    return _for_each(run, x, "rhat", 2)


@built_in(_CHAIN + "acf(draws(p), 1)\nplot acf(p)")
def acf(run: Context, x: Value, lag: Known | None = None) -> Value:
    """The autocorrelation of a vector, or of a number's chains. Without a lag, its picture."""
    runs = _chains(run, x, "acf")
    if len(runs) > 1:
        raise coerce.wrong(x, "The first argument of acf", "one random number, or a known vector")
    found = autocorrelation(runs[0])
    if lag is None:
        heights = g.Constant(found[: _LAGS_DRAWN + 1], None, run.method)
        return Picture("acf", (Named(heights, inquiries.subject_text(run)),), {})
    if not np.isin(lag, np.arange(len(found))).all():
        raise Problem("value", f"A lag must be a whole number from 0 to {len(found) - 1:,}.")
    return g.constant(found[np.asarray(lag, int)])
