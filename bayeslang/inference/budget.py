"""The work that all the routes to one fit share, and a report of how far they have come.

Work is counted, not timed, so that a run repeats exactly on any machine.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # the progress line reads this module before NumPy is wanted
    from bayeslang.graph import Program

CALL = 2000  # what one NumPy call costs, in element operations
ESS = 1000  # the effective size of the accuracy contract
_LEAST_WORK = 4e10  # element operations that any fit may take: some fifteen seconds
_ROOM = 12  # times its estimate, for a route whose work can be foreseen
_WORK_A_ROW = 4e6  # for chains, whose work cannot: as much again for every 10,000 rows
_LEAST_GRADIENTS = 3e4  # that chains need, even on an easy posterior
_SHARE = 0.6  # of what is left, the most that one route may spend, so that the next has a chance


def work_for(program: Program, batch: int) -> float:
    """Element operations for one run, the fixed cost of its calls included."""
    return CALL * program.work.calls + batch * program.work.operations


class Cost(NamedTuple):
    least: float = 0  # element operations, if all goes well
    room: float = 0  # the budget that a model of this size is owed

    @staticmethod
    def foreseen(work: float) -> Cost:
        return Cost(work, _ROOM * work)

    @staticmethod
    def of_chains(evaluation: float, rows: int) -> Cost:
        return Cost(_LEAST_GRADIENTS * evaluation, _WORK_A_ROW * rows)


class Status(NamedTuple):
    method: str
    stage: str
    done: float | None  # the share of the stage, where that is known


class Budget:
    status: Status | None = None  # of the fit being made, for a front end to show

    def __init__(self, effort: float = 1.0) -> None:
        self.effort, self.total, self.spent = effort, effort * _LEAST_WORK, 0.0
        self.share = self._limit = self.total  # of the route that is being taken, and its end

    @property
    def left(self) -> float:
        """For the route that is being taken."""
        return self._limit - self.spent

    def open(self, cost: Cost) -> bool:
        """Begin a route; False if too little is left for it."""
        self.total = max(self.total, self.effort * cost.room)
        self.share = _SHARE * max(self.total - self.spent, 0)
        self._limit = self.spent + self.share
        return cost.least <= self.left

    def spend(self, work: float) -> None:
        self.spent += work

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For work that one question asks for, lest it change the answers to later ones."""
        spent = self.spent
        try:
            yield
        finally:
            self.spent = spent

    def effort_for(self, work: float) -> float:
        """The `effort` under which this much more would have been allowed."""
        return self.effort * max(2, (self.spent + work) / (_SHARE * self.total))

    @staticmethod
    def report(method: object, stage: str, done: float | None = None) -> None:
        Budget.status = Status(str(method), stage, done)


class Goal(NamedTuple):
    """What a sampler is asked for, and what it may spend on that."""

    budget: Budget
    ess: float = ESS
    draws: int = 0  # when given, this many, whatever they are worth; chains round it up

    @staticmethod
    def of(options: Mapping[str, Any]) -> Goal:
        goal = Goal(Budget(options.get("effort", 1)))
        return goal._replace(ess=options.get("ess", goal.ess))
