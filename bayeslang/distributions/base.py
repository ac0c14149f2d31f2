"""The interface of a distribution. Whatever a subclass leaves out is computed from its density."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.definition import Definition, Requirement
from bayeslang.distributions.measure import Measure
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable


class Noise:
    """Random numbers as nodes: a fresh draw at each point, each time the node is evaluated."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.batch = Variable("batch")

    def draw(self, function: Callable[..., Array], shape: Shape, *args: Node) -> Node:
        """`function` takes the generator, the size, and the arguments' values."""

        def run(batch: Array, *values: Array) -> Array:
            return np.asarray(function(self.rng, (*shape, batch.shape[-1]), *values), float)

        return g.opaque(run, shape, self.batch, *args)

    def uniform(self, shape: Shape) -> Node:
        return self.draw(lambda rng, size: rng.random(size), shape)

    def normal(self, shape: Shape) -> Node:
        return self.draw(lambda rng, size: rng.standard_normal(size), shape)

    def gamma(self, shape: Shape, order: Node) -> Node:
        return self.draw(lambda rng, size, a: rng.standard_gamma(np.abs(a), size), shape, order)

    def log_gamma(self, shape: Shape, order: Node) -> Node:
        """For where a draw of a tiny order would underflow."""
        return g.log(self.gamma(shape, order + 1)) + g.log(self.uniform(shape)) / order

    def run(self, node: Node, values: Mapping[Variable, Array], batch: int) -> Array:
        g.require_size((*node.shape, batch))
        inputs = g.in_order(node.free)
        known = {**values, self.batch: np.zeros(batch)}
        result = g.Program(inputs, [node]).run(*[g.widen(known[v], batch) for v in inputs])
        return g.widen(result[0], batch)


class Distribution(Measure):
    """Everything but `log_density`, `covariance` and `entropy` answers element by element."""

    family: Definition | None = None
    levels: tuple[str, ...] | None = None  # the words that its values 0, 1, … stand for
    is_proper = True
    is_unimodal = False  # known to be; the others are searched
    make_variants: Callable[[], list[Distribution]] = list

    def with_args(self, args: Sequence[Node]) -> Distribution:
        return self

    def fitted_to(self, shape: Shape, labels: Sequence[Any] | None) -> Distribution:
        """For values of this shape, with these labels on their last axis; some take any length."""
        return self

    def parameters(self) -> dict[str, Any]:
        return {}

    def requirements(self) -> Iterator[Requirement]:
        return iter(())

    def variants(self) -> list[Distribution]:
        """Copies that differ from this one by about its numerical or Monte Carlo error."""
        return self.make_variants()

    def density(self, x: Node) -> Node:
        return g.exp(self.log_density(x))

    def uninterpolated(self, in_bulk: bool) -> Distribution:
        """The same, for its density at known points: slower, but with all its digits in the tails,
        and with `in_bulk` at corners too."""
        return self

    def substitute(self, replacements: Mapping[Any, Node]) -> Distribution:
        args = g.substitute_all(self.args, replacements)
        same = all(new is old for new, old in zip(args, self.args, strict=True))
        return self if same else self.with_args(args)

    def vectorise(self, values: Mapping[Variable, Node], rank: int = 0) -> Distribution:
        """One member for each of the values, along a new first axis before `rank` batch axes."""
        rank, args = max(rank, len(self.batch_shape)), []
        for arg, own in zip(self.args, self.ranks, strict=True):
            if not arg.free.isdisjoint(values):
                mapped = g.vectorise(arg, values)
                padding = (1,) * (rank + own - arg.ndim)
                arg = g.reshape(mapped, (mapped.shape[0], *padding, *arg.shape))
            args.append(arg)
        return self.with_args(args)

    def select(self, index: Any, shape: Shape | None = None) -> Distribution:
        """The members at these positions of the flattened batch, first broadcast to `shape`."""
        shape = self.batch_shape if shape is None else shape
        args = []
        for arg, rank in zip(self.args, self.ranks, strict=True):
            own = arg.shape[arg.ndim - rank :]
            if arg.ndim > rank:
                arg = g.take(
                    g.reshape(g.broadcast(arg, shape + own), (math.prod(shape), *own)), index
                )
            args.append(arg)
        return self.with_args(args)

    def marginals(self) -> Distribution:
        """A batch of one-dimensional distributions, one for each element."""
        if self.event_shape:
            raise Problem("type", f"The elements of {self.name} have no family of their own.")
        return self

    def cdf(self, x: Node) -> Node:
        return g.exp(self.log_cdf(x))

    def sf(self, x: Node) -> Node:
        return g.exp(self.log_sf(x))

    def log_cdf(self, x: Node) -> Node:
        return numeric.log_tail(self.marginals(), x, upper=False)

    def log_sf(self, x: Node) -> Node:
        return numeric.log_tail(self.marginals(), x, upper=True)

    def quantile(self, q: Node) -> Node:
        if self.support.is_whole_range:
            return numeric.whole_quantile(self.marginals(), q, upper=False)
        return numeric.quantile(self.marginals(), q)

    def upper_quantile(self, q: Node) -> Node:
        """The point with probability q above it."""
        if self.support.is_whole_range:
            return numeric.whole_quantile(self.marginals(), q, upper=True)
        return self.quantile(1 - q)

    def expect(self, function: Callable[[Node], Node]) -> Node:
        """The mean of a function: infinite when it diverges, and NaN when it does not exist."""
        return numeric.expect(self.marginals(), function)

    def mean(self) -> Node:
        return self.expect(lambda x: x)

    def variance(self) -> Node:
        mean = self.mean()
        return g.where(g.absolute(mean) < math.inf, self.expect(lambda x: (x - mean) ** 2), mean**2)

    def covariance(self) -> Node:
        if self.event_shape:
            raise Problem("type", f"The covariance of {self.name} is not available.")
        return g.expand(self.variance()) * np.eye(self.shape[-1])

    def mode(self) -> Node:
        dist = self.marginals()
        if dist.free:
            raise Problem("type", f"The mode of {dist.name} needs known arguments.")
        if not dist.shape:
            return numeric.mode(dist)
        modes = [dist.select(i).mode() for i in range(math.prod(dist.shape))]
        return g.reshape(g.stack(modes), dist.shape)

    def entropy(self) -> Node:
        if self.event_shape:
            raise Problem("type", f"The entropy of {self.name} is not available.")
        return -self.expect(self.log_density)

    def draw(self, noise: Noise, shape: Shape) -> Node:
        """Independent draws; `shape` ends in this distribution's own."""
        return self.quantile(noise.uniform(shape))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Draws along the last axis, from a distribution with known arguments."""
        noise = Noise(rng)
        return noise.run(self.draw(noise, self.shape), {}, count)
