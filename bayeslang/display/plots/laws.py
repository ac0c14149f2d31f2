"""What pictures read off a distribution: its heights, its bulk and its HPD region."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.queries.belief import Belief
from bayeslang.queries.hpd import hpd

TAIL = 0.001  # the probability that a picture leaves out on each side

Function = Callable[[Array], Array]


def law_of(dist: Distribution) -> Distribution:
    return dist.law or dist if isinstance(dist, Belief) else dist


def bulk(quantile: Function, tail: float = TAIL) -> tuple[float, float]:
    """Nearly all of a distribution, but not tails so long that they would squeeze the rest."""
    low, first, third, high = quantile(np.array([tail, 0.1, 0.9, 1 - tail]))
    reach = 2 * (third - first) or np.inf
    return max(low, first - reach), min(high, third + reach)


def heights(law: Distribution, x: Array) -> Array:
    return np.exp(log_density_of(law)(x))


def log_density_of(law: Distribution) -> Function:
    """Of a law with atoms, the part between them."""
    atoms = [g.value_of(atom) for atom in law.atoms()]
    log = function_of(law.log_density)
    return lambda x: np.where(np.isin(x, atoms), np.nan, log(x))


def region_of(law: Distribution, level: float) -> Array:
    """The HPD region, as a row for each interval or run of whole numbers."""
    try:
        region = hpd(law, level)
    except Problem as problem:
        if problem.kind != "limit":
            raise
        return np.zeros((0, 2))
    if region.intervals is not None:
        return region.intervals.value
    assert region.values is not None
    runs = np.split(region.values.value, np.flatnonzero(np.diff(region.values.value) != 1) + 1)
    return np.array([run[[0, -1]] for run in runs])
