"""What a method hands back: a way to average over the core of a posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayeslang.distributions import Distribution
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.points import Points, Values
from bayeslang.inference.rewrites.step import Step
from bayeslang.provenance import Provenance

CONTRACT = 1e-6  # the relative error that an answer by quadrature may have
TOLERANCE = 1e-7  # what is asked of the rules, to be sure of that
ROUGH = 1e-3  # the same, where only a sign or an order of magnitude is wanted
FAINT = 1e-30  # the weight of a point that no average notices, unless its function explodes
ASK_FOR_LESS = "Ask for a median, an interval or a probability instead."


class Estimate(NamedTuple):
    value: Array
    error: Array


class Handover(Exception):
    """A method missed its accuracy. `fit` is how far it got, and `effort` what would take it on."""

    def __init__(self, cause: str, fit: Fit | None = None, effort: float = 0) -> None:
        super().__init__(cause)
        self.fit, self.effort = fit, effort


class Fit:
    is_random = False
    longer: Callable[..., Fit] | None = None  # goes on, to more draws in the tails
    steps: tuple[Step, ...] = ()  # eliminations that the method made itself, which left `joint`
    log_mass: float  # the log evidence to four digits, from the deterministic methods

    def __init__(self, method: Provenance, joint: Joint, **diagnostics: Any) -> None:
        self.method, self.joint, self.diagnostics = method, joint, diagnostics

    def log_evidence(self) -> Estimate:
        raise NotImplementedError

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        """Ever finer sets of points; take them until one is good enough."""
        raise NotImplementedError

    def integrate(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        """The mean, by a deterministic method: infinite or NaN where the integral diverges."""
        raise NotImplementedError

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        """The marginal of one scalar variable, if the method knows more than its points say."""
        return None

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError


class MonteCarlo(Fit):
    """A sampler's fit, which is nothing but its draws."""

    is_random = True

    def __init__(
        self, joint: Joint, points: Points, evidence: Callable[[], Estimate], **diagnostics: Any
    ) -> None:
        super().__init__(points.method, joint, draws=points.count, **diagnostics)
        self.points, self._evidence = points, cache(evidence)

    def log_evidence(self) -> Estimate:
        return self._evidence()

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        yield self.points

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return self.points.resampled(rng, count)
