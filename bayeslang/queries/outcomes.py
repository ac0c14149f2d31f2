"""The outcomes of a planned experiment as a table, with the weights of the states after each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Constant
from bayeslang.inference.points import FEW_OTHERS, Points, average
from bayeslang.provenance import LOOSE_TIE, QUADRATURE, SIMULATION, TIE, Provenance, roughest

CELLS = 15_000_000  # outcomes by states
SLICES = 32
_COARSE = 1e-4  # a relative error that finer states are worth reducing
_MOST_FINENESS = 10  # beyond, the rule for the outcomes sets the error

# How the outcomes were had: all of them, all in a box, the nodes of a rule, draws, or quantiles.
Kind = Literal["listed", "window", "panels", "simulated", "sliced"]


class Table(NamedTuple):
    outcomes: Array  # along the last axis
    chances: Array
    given: Array  # a row of the states' weights for each outcome
    states: Points
    kind: Kind
    coarse_chances: Array = None  # of panels, by a rule on every other node
    missed: float = 0.0  # the probability of outcomes outside a window

    @property
    def method(self) -> Provenance:
        own = {"simulated": SIMULATION, "panels": QUADRATURE}.get(self.kind)
        return roughest([self.states.method, own])

    @property
    def flat_outcomes(self) -> Array:
        """A column for each."""
        return self.outcomes.reshape(-1, len(self.chances))

    def variants(self, count: int) -> Iterator[Table]:
        """Under some of the states' other weights."""
        for other in islice(self.states.others, count):
            given = self.given * (other / self.states.weights)
            totals = given.sum(1)
            given = np.where(totals[:, None] > 0, given / totals[:, None], self.given)
            chances = self.chances * (1 if self.kind == "simulated" else totals)
            states = replace(self.states, weights=other)
            yield self._replace(chances=chances / chances.sum(), given=given, states=states)

    def merged(self, labels: Array) -> Table:
        """When outcomes with the same label cannot be told apart."""
        outcomes, group = grouped(labels)
        joint = g.Grouping(group, outcomes.shape[-1])(self.given * self.chances[:, None])
        return of_joint(outcomes, joint, self.states, "listed")

    def measure(self, terms: Callable[[Table], Array], variants: int = FEW_OTHERS) -> Constant:
        """The mean over the outcomes of `terms`, which has a last axis of them."""
        values = terms(self)
        mean = values @ self.chances
        means = [average(terms(other), other.chances) for other in self.variants(variants)]
        error = self.states.error([other - mean for other in means])
        if self.kind == "simulated":
            error = np.hypot(
                error, Points.drawn({}, SIMULATION, self.chances).average(values).error
            )
        elif self.kind == "panels":
            error = error + np.abs(values @ self.coarse_chances - mean)
        elif self.kind == "sliced":
            coarser = self.merged(np.arange(len(self.chances)) // 2)
            error = error + np.abs(terms(coarser) @ coarser.chances - mean)
        error = error + self.missed * np.ptp(values, axis=-1)
        if not self.method.is_exact:
            error = error + LOOSE_TIE * np.abs(values) @ self.chances
        return Constant(mean, np.where(np.isfinite(mean), error, 0), self.method)


def of_joint(outcomes: Array, joint: Array, states: Points, kind: Kind) -> Table:
    """From the probability of each outcome (a row) together with each state (a column)."""
    chances = joint.sum(1)
    return Table(outcomes, chances, joint / chances[:, None], states, kind)


def grouped(values: Array) -> tuple[Array, Array]:
    """The distinct values along the last axis, and which of them each value is."""
    distinct, group = np.unique(values, axis=-1, return_inverse=True)
    return distinct, group.ravel()


def sliced(values: Array, weights: Array) -> tuple[Array, Array]:
    """The means of slices between quantiles, thinner in the tails, and each value's slice."""
    order = np.argsort(values)
    levels = (1 - np.cos(np.pi * np.arange(1, SLICES) / SLICES)) / 2
    edges = values[order][np.searchsorted(np.cumsum(weights[order]), levels)]
    group = grouped(np.searchsorted(edges, values))[1]
    return np.bincount(group, weights * values) / np.bincount(group, weights), group


def sharpened(measure: Callable[[int], tuple[Constant, Table]], cells: int = CELLS) -> Constant:
    """Try finer states while a sharp experiment outruns them; `measure` takes the fineness."""
    found, table = measure(1)
    fineness = min(cells // table.given.size, _MOST_FINENESS)
    is_coarse = (found.error > _COARSE * np.abs(found.value) + TIE).any()
    can_refine = table.states.can_refine and table.kind != "simulated" and fineness > 1
    return measure(fineness)[0] if is_coarse and can_refine else found
