"""Taking the routes to a fit in turn, on one budget, and remembering how each went."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.budget import Budget, Cost, Goal
from bayeslang.inference.engine import Choice
from bayeslang.inference.fit import Fit, Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.plan import Plan

Take = Callable[[np.random.Generator, Goal], Fit]  # raises `Handover` if it is not accurate
_UNLUCKY = 5  # times its least cost, what a route is likely to take
_ADVICE = (
    "Tighter priors, centred and scaled predictors, or `in ordered` for labels that can be "
    "swapped often help."
)


class Route(NamedTuple):
    name: str
    reason: str  # why it suits, for `explain`
    plan: Plan
    cost: Cost
    take: Take
    is_last_word: bool = False  # otherwise, a question that its fit lets down goes on to the next


class Solution(NamedTuple):
    plan: Plan
    fit: Fit
    reason: str = ""  # why this route, for `explain`
    failures: tuple[Handover, ...] = ()  # of the routes before it
    is_last_word: bool = True
    solved: Mapping[Variable, Node] = {}  # by observed equalities, before the plan was made

    @property
    def replacements(self) -> list[Mapping[Variable, Node]]:
        """Applied in turn, these write the declared variables in those of the plan."""
        parts = [step.parts for step in self.plan.steps]
        return [found for found in (self.solved, *parts, self.plan.definitions) if found]


class Attempts:
    """A route is taken at most once, so a fit that failed is refused at once ever after."""

    def __init__(
        self,
        joint: Joint,
        routes: Iterable[Callable[[], Route | None]],
        choice: Choice,
        rng: np.random.Generator,
        goal: Goal,
    ) -> None:
        self.joint, self._routes, self._choice, self._goal = joint, list(routes), choice, goal
        self._rng = rng  # each route starts from a copy, whatever came before it
        self._made: dict[object, Route | None] = {}
        self._taken: dict[Take, Solution | None] = {}
        self.failures: list[Handover] = []
        self.unchecked: Solution | None = None  # the last that ran to its end, and failed

    def solution(self, let_down: int = 0, is_checked: bool = True, tails: bool = True) -> Solution:
        """After so many fits have let a question down; the last, if it is the last word.

        Unless the question turns on `tails`, it gains nothing from a fit that went further.
        """
        solution = None
        for place, solution in enumerate(self._solutions(tails)):
            if place == let_down or solution.is_last_word:
                return solution
        if solution and len(solution.failures) == len(self.failures):  # nothing else applies
            return solution._replace(is_last_word=True)
        if is_checked or self.unchecked is None:
            raise self._refusal()
        return self.unchecked._replace(failures=tuple(self.failures))

    def _solutions(self, tails: bool) -> Iterator[Solution]:
        for make in self._routes:
            if make not in self._made:
                self._made[make] = make()
            if (route := self._made[make]) and (solution := self._once(route)):
                yield solution
                if tails and (longer := solution.fit.longer):
                    # No route does better than chains that have run for long.
                    is_last = next(solution.fit.point_sets()).chains > 0
                    further = route._replace(cost=Cost(), take=longer, is_last_word=is_last)
                    yield from filter(None, [self._once(further)])

    def _once(self, route: Route) -> Solution | None:
        if route.take not in self._taken:  # nor is one that was interrupted
            self._taken[route.take] = self._take(route)
        return self._taken[route.take]

    def _take(self, route: Route) -> Solution | None:
        def solution(fit: Fit) -> Solution:
            plan = route.plan._replace(core=fit.joint, steps=route.plan.steps + fit.steps)
            return Solution(plan, fit, route.reason, tuple(self.failures), route.is_last_word)

        budget, spent = self._goal.budget, self._goal.budget.spent
        try:
            if not budget.open(route.cost):
                if self.unchecked or any(failure.effort for failure in self.failures):
                    return None  # the budget went on a failure that says more
                effort = budget.effort_for(_UNLUCKY * route.cost.least)
                raise Handover(f"{route.name} would need more than the budget", effort=effort)
            Budget.report(route.name, "fitting")
            return solution(route.take(deepcopy(self._rng), self._goal))
        except Handover as failure:
            self.failures.append(failure.with_traceback(None))
            self.unchecked = solution(failure.fit) if failure.fit else self.unchecked
            return None
        except KeyboardInterrupt:
            budget.spent = spent  # the route will be taken again
            raise
        finally:
            Budget.status = None

    def _refusal(self) -> Problem:
        causes = "; ".join(map(str, self.failures[-2:]))
        remedy = _ADVICE if self._choice.is_automatic else "Try use auto, which picks a method."
        if efforts := [failure.effort for failure in self.failures if failure.effort]:
            effort = math.ceil(min(efforts))
            remedy = f"To go further, write use {self._choice.name}(effort = {effort})."
        if self.unchecked:
            remedy += " explain and plot trace show the fit as it stands."
        return Problem(
            "unreliable", f"No reliable answer for {self.joint.names}: {causes}.", remedy
        )
