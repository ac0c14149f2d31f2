"""Series in which a filter of the latest values leaves independent Normal innovations."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.base import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.distributions.structured.base import (
    STANDARD,
    Structured,
    Supply,
    increments_density,
)
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable


def _joined(first: Node, second: Node) -> Node:
    """End to end, along the last axis."""
    return g.move_axis(g.concatenate([g.move_axis(x, -1, 0) for x in (first, second)]), 0, -1)


class Filtered(Structured):
    """The first `memory` values follow `start`, or are flat; from then on the filter's output is
    Normal(0, sd). Its arguments are sd and then those of the start."""

    words = ("sd",)

    def __init__(self, size: int, sd: Node, memory: int, start: Distribution | None) -> None:
        self.memory, self._start, self.is_proper = memory, start, start is not None
        self.is_degenerate = isinstance(start, Point)
        args, self.ranks = [sd], (0,)
        for arg, rank in zip(start.args, start.ranks, strict=True) if start else ():
            # One that may vary from series to series needs an axis for the start's own values.
            args.append(g.reshape(arg, (1, *arg.shape)) if arg.free and arg.ndim == rank else arg)
            self.ranks += (args[-1].ndim,)
        super().__init__(size, *args)

    @property
    def weights(self) -> Array:
        """Of the latest value, and then of those before it."""
        raise NotImplementedError

    def _unfiltered(self, output: Node) -> Node:
        """The series that gives this output, when all values before it are zero."""
        raise NotImplementedError

    @property
    def start(self) -> Distribution | None:
        return self._start and self._start.with_args(self.args[1:])

    @property
    def steps(self) -> int:
        if self.size <= self.memory:
            message = f"This {self.name} needs more than {self.memory} values, not {self.size}."
            raise Problem("value", message)
        return self.size - self.memory

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | ({"start": self.start} if self.start else {})

    def _steps_density(self, x: Node) -> Node:
        times = self.memory + np.arange(self.steps)
        output = g.add_all(w * g.take_last(x, times - lag) for lag, w in enumerate(self.weights))
        return increments_density(output, g.expand(self.args[0]))

    def log_density(self, x: Node) -> Node:
        log, first = self._steps_density(x), g.take_last(x, np.arange(self.memory))
        return log + g.sum_last(self.start.log_density(first)) if self.start else log

    def _first(self, supply: Supply, batch: Shape) -> Node:
        start, shape = self.start, (*batch, self.memory)
        return g.broadcast(start.x, shape) if isinstance(start, Point) else supply(start, shape)

    def declare(self, supply: Supply, batch: Shape) -> tuple[Node, Node]:
        x = _joined(self._first(supply, batch), supply(None, (*batch, self.steps)))
        return x, self._steps_density(x)

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        later = g.expand(self.args[0]) * supply(STANDARD, (*batch, self.steps))
        lags = np.arange(self.memory) - np.arange(self.memory)[:, None]
        early = g.matmul(self._first(supply, batch), np.triu(self.weights[lags]))
        return self._unfiltered(_joined(early, later))


class RandomWalk(Filtered):
    name = "RandomWalk"

    @property
    def weights(self) -> Array:
        return np.poly(np.ones(self.memory))

    def _unfiltered(self, output: Node) -> Node:
        for _ in range(self.memory):
            output = g.cumsum(output)
        return output

    def parameters(self) -> dict[str, Any]:
        return {"sd": self.args[0], "order": self.memory} | super().parameters()


class Seasonal(Filtered):
    name = "Seasonal"

    @property
    def weights(self) -> Array:
        return np.ones(self.memory + 1)

    def _unfiltered(self, output: Node) -> Node:
        """Each value is that of a period before, plus the change in the sum."""
        period, times = self.memory + 1, np.arange(self.size)
        changes = output - (times > 0) * g.take_last(output, (times - 1).clip(0))
        cycles = -(-self.size // period)
        by_season = (np.arange(period)[:, None] + period * np.arange(cycles)).clip(0, times[-1])
        table = g.take_last(changes, by_season.ravel())
        sums = g.cumsum(g.reshape(table, (*table.shape[:-1], period, cycles)))
        return g.take_last(g.reshape(sums, table.shape), times % period * cycles + times // period)

    def parameters(self) -> dict[str, Any]:
        return {"period": self.memory + 1} | super().parameters()


class AR(Structured):
    """A stationary autoregression. Each of its first values is predicted from the few before it,
    by the Durbin-Levinson recursion run backwards."""

    name, words = "AR", ("coef", "sd", "mean")

    def __init__(self, size: int, coef: Node, sd: Node, mean: Node) -> None:
        self.ranks = (1, 0, mean.ndim)
        super().__init__(size, coef, sd, mean)

    def _predictors(self) -> tuple[Node, Node]:
        """For each length of the past, up to the order: the coefficients on the last axis, and
        the variance that they leave, in units of sd². That is negative for no stationary one."""
        coef, lags = self.args[0], np.arange(self.args[0].shape[-1])
        rows, variances = [coef], [g.broadcast(1.0, coef.shape[:-1])]
        for last in lags[::-1]:
            partial = g.take_last(rows[0], last)
            left = 1 - g.square(partial)
            mirrored = g.expand(partial) * g.take_last(rows[0], (last - 1 - lags).clip(0))
            rows.insert(0, (lags < last) * (rows[0] + mirrored) / g.expand(left))
            variances.insert(0, variances[0] / left)
        return g.move_axis(g.stack(rows), 0, -2), g.stack_last(variances)

    def is_stationary(self) -> Node:
        variances = self._predictors()[1]
        return g.reduce("min", 1 / variances, (-1,)) > 0

    def _by_time(self) -> tuple[list[Node], Node, Node]:
        """The coefficient of each lag, the sd of the innovation and the mean, for each time."""
        (table, variances), (coef, sd, mean) = self._predictors(), self.args
        past = np.arange(self.size).clip(0, coef.shape[-1])
        coefs = [g.take_last(g.take_last(table, lag), past) for lag in range(coef.shape[-1])]
        sds = g.expand(sd) * g.take_last(g.sqrt(variances), past)
        return coefs, sds, mean if self.ranks[2] else g.expand(mean)

    def log_density(self, x: Node) -> Node:
        coefs, sds, mean = self._by_time()
        x, times = x - mean, np.arange(self.size)
        past = [c * g.take_last(x, (times - lag).clip(0)) for lag, c in enumerate(coefs, 1)]
        return g.guard(self.is_stationary(), increments_density(x - g.add_all(past), sds))

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        (coefs, sds, mean), shape = self._by_time(), (*batch, self.size)
        order, shocks = len(coefs), sds * supply(STANDARD, shape)
        latest, coef = (Variable(name, (*batch, order)) for name in ("latest", "coef"))
        shock = Variable("shock", (*batch, 1))
        new = g.reshape(g.sum_last(coef * latest), shock.shape) + shock
        step = g.take_last(_joined(new, latest), np.arange(order))
        by_time = {coef: g.broadcast(g.stack_last(coefs), (*shape, order)), shock: g.expand(shocks)}
        sequences = {v: g.move_axis(x, -2, 0) for v, x in by_time.items()}
        states = g.scan(step, latest, g.broadcast(0.0, latest.shape), sequences)
        values = g.take(g.take_last(states, 0), np.arange(self.size) + 1)
        return mean + g.move_axis(values, 0, -1)
