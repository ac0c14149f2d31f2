"""The parameters as a user writes them in `start` and `proposal`: one number, or one vector."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.joint import end_to_end, shared_out
from bayeslang.inference.target import Target
from bayeslang.provenance import LOOSE_TIE


class Declared:
    """Every element of every variable, in order, on its own scale."""

    def __init__(self, target: Target) -> None:
        self.target, self.names = target, target.joint.names
        variables = list(target.joint.supports)
        listing = variables[0] if len(variables) == 1 else end_to_end(variables)
        (self.node,) = target.express([listing])
        self.shape = self.node.shape
        self._vector = target.compile([self.node])
        whole = Variable("whole", self.shape)
        self._split = g.Program([whole], list(shared_out(whole, variables).values()))

    @cached_property
    def log_density(self) -> Callable[[Array], Array]:
        """Of the declared values at these points, without the target's known constant."""
        joint = self.target.joint
        density = self.target.compile(
            self.target.express([joint.log_density + (joint.constant - self.target.constant)])
        )
        return lambda points: density(points)[0]

    def vector(self, points: Array) -> Array:
        return self._vector(points)[0]

    def points(self, vector: Array) -> Array:
        """NaN where the variables cannot take these values."""
        values = dict(zip(self.target.joint.supports, self._split(vector), strict=True))
        points = self.target.points(values)
        same = np.abs(self.vector(points) - vector) <= LOOSE_TIE * (1 + np.abs(vector))
        return np.where(same.reshape(-1, vector.shape[-1]).all(0), points, np.nan)

    def start(self, values: Array) -> Array:
        """The point for `start =`, as one column."""
        if np.size(values) not in (1, self.node.size):
            raise Problem(
                "type",
                f"The start has {np.size(values)} values, but {self.names} needs {self.node.size}.",
                "Give one value for each element, in the order of their declaration.",
            )
        point = self.points(np.resize(values, (*self.shape, 1)).astype(float))
        if not (np.isfinite(point).all() and np.isfinite(self.target.log_density(point)).all()):
            raise Problem(
                "value",
                f"The model gives no probability to this start for {self.names}.",
                "Start strictly inside the range of each parameter, or leave start out.",
            )
        return point

    def require_fitting(self, proposal: Distribution) -> None:
        tail = self.shape[len(self.shape) - len(proposal.shape) :]
        if proposal.shape != tail:
            raise Problem(
                "type",
                f"The proposal has {int(np.prod(proposal.shape))} elements, "
                f"but {self.names} needs {self.node.size}.",
                "Propose one value for each element, in the order of their declaration.",
            )
        kinds = {support.discrete for support in self.target.joint.supports.values()}
        if kinds != {proposal.support.discrete} or proposal.atoms():
            raise Problem(
                "type",
                f"The proposal does not draw the kind of values that {self.names} can take.",
                "Use a discrete proposal for discrete parameters and a continuous one otherwise.",
            )
