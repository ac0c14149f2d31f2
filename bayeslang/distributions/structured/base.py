"""A family of long vectors, declared as a linear map of variables that are simple to handle."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Self

from bayeslang import graph as g
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.definition import Requirement
from bayeslang.distributions.real import Normal
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable

# Gives values of a shape that follow a law; with no law, real ones whose density is stated apart.
Supply = Callable[[Distribution | None, Shape], Node]
STANDARD = Normal(0, 1)
_CERTAIN = 1e-300  # stands for the variance of an element that has none
_ROUNDING = 1e-8  # of a sum, relative to the sizes of its terms


class Structured(Distribution):
    """Its length may be left open, as 0, until it meets the vector that it describes.

    It is written in two ways. `innovate` builds it from independent values, which gives its draws
    and moments. `declare` builds it from variables whose log density has few terms in each row,
    which is what sparse elimination needs.
    """

    support = REAL
    words: tuple[str, ...] = ()  # the names of its first arguments
    needs: Sequence[Requirement] = ()
    is_degenerate = False  # its values satisfy equations, so that they fill only a subspace

    def __init__(self, size: int, *args: Node) -> None:
        self.event_shape, self.args = (size,), args
        self.ranks = self.ranks or (0,) * len(args)

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        raise NotImplementedError

    def declare(self, supply: Supply, batch: Shape) -> tuple[Node, Node]:
        """The vectors, and the log density of the values that were supplied with no law."""
        x = supply(None, (*batch, self.size))
        return x, self.log_density(x)

    def curvatures(self) -> tuple[Node, Array] | None:
        """The diagonal of the precision, where no narrow band shows it; and for each element, the
        number of the part that it adds up to zero with, or -1."""
        return None

    @property
    def size(self) -> int:
        if not self.event_shape[0]:
            hint = f"Give it one: param x[n] ~ {self.name}(…), or {self.name}(…, size = n)."
            raise Problem("type", f"This {self.name} has no length yet.", hint)
        return self.event_shape[0]

    def with_args(self, args: Sequence[Node]) -> Self:
        changed = copy(self)
        changed.args = tuple(args)
        vars(changed).pop("batch_shape", None)
        return changed

    def fitted_to(self, shape: Shape, labels: Sequence[Any] | None) -> Structured:
        if self.event_shape[0]:
            return self
        fitted = copy(self)
        fitted.event_shape = (shape[-1] if shape else 0,)
        return fitted if fitted.size else self

    def parameters(self) -> dict[str, Any]:
        return dict(zip(self.words, self.args, strict=False))

    def requirements(self) -> Iterator[Requirement]:
        return iter(self.needs)

    def _require_proper(self) -> None:
        if not self.is_proper:
            message = f"This {self.name} is improper: it cannot be normalised."
            raise Problem("improper", message, "Give it a start, as in start = Normal(0, 10).")

    def draw(self, noise: Noise, shape: Shape) -> Node:
        self._require_proper()
        return self.innovate(lambda law, own: (law or STANDARD).draw(noise, own), shape[:-1])

    def in_innovations(self, batch: Shape) -> tuple[Node, dict[Variable, Distribution]]:
        """The vectors as an expression in independent variables, and the laws of those."""
        self._require_proper()
        laws: dict[Variable, Distribution] = {}

        def supply(law: Distribution | None, shape: Shape) -> Node:
            laws[z := Variable("innovations", shape)] = law or STANDARD
            return z

        return self.innovate(supply, batch), laws

    def mean(self) -> Node:
        x, laws = self.in_innovations(self.batch_shape)
        return g.substitute(x, {z: g.broadcast(law.mean(), z.shape) for z, law in laws.items()})

    def _loadings(self) -> Node:
        """Z, such that the covariance is Z Z'."""
        if self.batch_shape:
            raise Problem("type", f"The spread of {self.name} needs a single one, not an array.")
        x, laws = self.in_innovations(())
        slopes = zip(g.jacobian(x, list(laws)), laws.values(), strict=True)
        parts = [g.at_zero(slope, laws) * g.sqrt(law.variance()) for slope, law in slopes]
        return g.transpose(g.concatenate([g.transpose(part) for part in parts]))

    def variance(self) -> Node:
        return g.sum_last(g.square(self._loadings()))

    def covariance(self) -> Node:
        return g.matmul(loadings := self._loadings(), g.transpose(loadings))

    def marginals(self) -> Distribution:
        if any(law.family is not Normal for law in self.in_innovations(())[1].values()):
            return super().marginals()
        return Normal(self.mean(), g.sqrt(g.maximum(self.variance(), _CERTAIN)))

    def mode(self) -> Node:
        return self.marginals().mode()


def increments_density(increments: Node, sd: Node) -> Node:
    """Of independent Normal increments along the last axis."""
    return g.sum_last(Normal(0, sd).log_density(increments))


def subspace_density(squares: Node, rank: int, sd: Node) -> Node:
    """The same for terms whose squares stand for only `rank` independent ones."""
    log = -0.5 * g.sum_last(g.square(squares / g.expand(sd))) - rank * (g.log(sd) + g.LOG_ROOT_TAU)
    return g.guard(sd >= 0, log)


def is_zero(sums: Node, x: Node) -> Node:
    """Whether all these sums of x's elements vanish, but for rounding."""
    return g.reduce("max", g.absolute(sums), (-1,)) <= _ROUNDING * g.sum_last(g.absolute(x))
