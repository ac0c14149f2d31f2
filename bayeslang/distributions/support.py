"""Where a quantity can lie, and the map onto there from unconstrained numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Like, Node, Shape
from bayeslang.numerics.rays import Axis

Structure = Literal["", "simplex", "ordered", "covariance", "correlation"]
MAX_WHOLE = 2.0**53  # beyond it, a float cannot tell n from n + 1
_CHOICES = ("maximum", "minimum", "negative", "where")  # these pass an infinite limit on
_LOG_RANGE = 300.0  # the square of exp(300) is still a float


class Support(NamedTuple):
    low: Node
    high: Node
    discrete: bool = False
    values: tuple[float, ...] | None = None  # a finite set, sorted, when it is not a range
    structure: Structure = ""

    @property
    def bounds(self) -> g.Bounds:
        return self.low.bounds[0], self.high.bounds[1]

    @property
    def has_low(self) -> bool:
        return not g.equals(self.low, -math.inf)

    @property
    def has_high(self) -> bool:
        return not g.equals(self.high, math.inf)

    @property
    def is_whole_range(self) -> bool:
        return self.discrete and self.values is None

    @property
    def axis(self) -> Axis:
        return Axis(-_LOG_RANGE, _LOG_RANGE, True) if self.has_low or self.has_high else Axis()

    @property
    def count(self) -> float:  # type: ignore[override]
        """How many values there are."""
        if self.values is not None:
            return len(self.values)
        return self.bounds[1] - self.bounds[0] + 1 if self.discrete else math.inf

    def enumerate(self) -> g.Array:
        if self.values is not None:
            return np.array(self.values)
        g.require_size([self.count])
        return np.arange(self.bounds[0], self.bounds[1] + 1)

    def contains(self, x: Node) -> Node:
        """Whether each element lies within the limits; a structure is not checked."""
        if self.values is not None:
            return g.lookup(x, self.values) >= 0
        inside = (self.low <= x) & (x <= self.high)
        if not x.free and not np.isfinite(x.bounds).all():
            inside = inside & (g.absolute(x) < math.inf)
        return inside & g.equal(x, g.floor(x)) if self.discrete and not x.free else inside

    def intersect(self, other: Support) -> Support:
        low, high = g.maximum(self.low, other.low), g.minimum(self.high, other.high)
        for listed, rest in ((self, other), (other, self)):
            if listed.values is not None:
                outer = rest if rest.values else between(*rest.bounds, rest.discrete)
                inside = g.value_of(outer.contains(g.constant(listed.values)))
                return finite(np.array(listed.values)[inside])
        if self.discrete or other.discrete:
            return Support(g.ceil(low), g.floor(high), True)
        return Support(low, high, structure=self.structure or other.structure)

    def with_limits(self, low: Node, high: Node) -> Support:
        return self._replace(low=low, high=high)

    def select(self, index: g.Array, shape: Shape) -> Support:
        """For the elements at these flat positions of an array."""
        return self.with_limits(*[g.elements(end, index, shape) for end in self[:2]])

    def substitute(self, replacements: Mapping[Any, Node]) -> Support:
        return self.with_limits(*g.substitute_all(self[:2], replacements))

    def widest(self) -> Support:
        """With known limits, wide enough for any value of the random ones."""
        return self.with_limits(*map(g.constant, self.bounds))

    @property
    def free(self) -> frozenset[g.Variable]:
        return g.free_in(self[:2])

    def covers(self, inner: Support) -> bool:
        """Whether the limits surely lie outside the other's."""
        pairs = ((self.low, inner.low), (inner.high, self.high))
        return all(a is b or g.equals(a <= b, True) for a, b in pairs)

    def free_shape(self, shape: Shape) -> Shape:
        """The shape of the unconstrained numbers behind a value of this shape."""
        if self.structure == "simplex":
            return (*shape[:-1], shape[-1] - 1)
        if self.structure in ("covariance", "correlation"):
            n = shape[-1] - (self.structure == "correlation")
            return (*shape[:-2], n * (n + 1) // 2)
        return shape

    def constrain(self, u: Node) -> tuple[Node, Node]:
        """The value that u stands for, and terms that add up to the log Jacobian."""
        if self.structure == "simplex":
            last = g.constant(np.zeros((1, *u.shape[:-1])))
            padded = g.move_axis(g.concatenate([g.move_axis(u, -1, 0), last]), 0, -1)
            logs = padded - g.expand(g.log_sum_exp(padded))
            return g.exp(logs), logs
        if self.structure in ("covariance", "correlation"):
            return _covariance(u) if self.structure == "covariance" else _correlation(u)
        if self.structure == "ordered" and self.has_low and not self.has_high:
            return self.low + g.cumsum(g.exp(u)), u  # the first may near its limit by itself
        if self.structure == "ordered":
            later = np.arange(u.shape[-1]) > 0
            x, log_jacobian = self._replace(structure="").constrain(
                g.cumsum(g.where(later, g.exp(u), u))
            )
            return x, log_jacobian + later * u
        if self._is_uneven:
            kinds, (low, high) = self._kinds(), self._finite_limits()
            plain = [between(low, high), between(low, math.inf), between(-math.inf, high)]
            sinh = (g.exp(u) - g.exp(-u)) / 2, g.log_add_exp(u, -u) - math.log(2)
            values, slopes = zip(*[each._between(u) for each in plain], sinh, strict=True)
            return _first_that_holds(kinds, values), _first_that_holds(kinds, slopes)
        return self._between(u)

    @property
    def _is_uneven(self) -> bool:
        """Whether a limit holds for only some of the elements."""
        ends = [end for end, has in ((self.low, self.has_low), (self.high, self.has_high)) if has]
        return any(may_be_infinite(end) for end in ends)

    def _kinds(self) -> list[Node]:
        """Where there are both limits, a lower one, and an upper one."""
        has_low, has_high = self.low > -math.inf, self.high < math.inf
        return [has_low & has_high, has_low, has_high]

    def _finite_limits(self) -> tuple[Node, Node]:
        """With harmless numbers where there is none."""
        _, has_low, has_high = self._kinds()
        high = g.where(has_high, self.high, g.where(has_low, self.low + 1, 1.0))
        return g.where(has_low, self.low, high - 1), high

    def _between(self, u: Node) -> tuple[Node, Node]:
        if self.has_low and self.has_high:
            width = self.high - self.low
            return self.low + width * g.logistic(u), g.log(width) - g.softplus(u) - g.softplus(-u)
        if self.has_low or self.has_high:
            return (self.low + g.exp(u), u) if self.has_low else (self.high - g.exp(-u), -u)
        return u, g.broadcast(0.0, u.shape)

    def unconstrain(self, x: Node) -> Node:
        if self.structure == "simplex":
            n = x.shape[-1] - 1
            return g.matmul(g.log(x), np.vstack([np.eye(n), -np.ones(n)]))
        if self.structure in ("covariance", "correlation"):
            return _matrix_coordinates(x, self.structure == "correlation")
        if self.structure == "ordered":
            n = x.shape[-1]
            differences = np.eye(n) - np.eye(n, k=1)
            if self.has_low and not self.has_high:
                return g.log(g.absolute(g.matmul(x - self.low, differences)))
            steps = g.matmul(self._replace(structure="").unconstrain(x), differences)
            return g.where(np.arange(n) > 0, g.log(g.absolute(steps)), steps)
        from_low = g.log(g.maximum(x - self.low, 0)) if self.has_low else None
        to_high = g.log(g.maximum(self.high - x, 0)) if self.has_high else None
        if self._is_uneven:
            logs = [g.constant(0) if log is None else log for log in (from_low, to_high)]
            arcsinh = g.sign(x) * g.log(g.absolute(x) + g.sqrt(g.square(x) + 1))
            return _first_that_holds(self._kinds(), [logs[0] - logs[1], logs[0], -logs[1], arcsinh])
        if from_low is None:
            return x if to_high is None else -to_high
        return from_low if to_high is None else from_low - to_high


def may_be_infinite(limit: Node) -> bool:
    """Whether an infinity is written into it, and may be one of its values."""
    if np.isfinite(limit.bounds).all():
        return False
    passed = g.walk([limit], lambda n: bool(n.args and n.primitive.moves) or n.op in _CHOICES)
    return any(not n.free and np.isinf(g.value_of(n)).any() for n in passed)


def _first_that_holds(conditions: Sequence[Node], values: Sequence[Node]) -> Node:
    """The last value is for where none does."""
    if not conditions:
        return values[0]
    return g.where(conditions[0], values[0], _first_that_holds(conditions[1:], values[1:]))


def between(low: Like, high: Like, discrete: bool = False) -> Support:
    return Support(g.as_node(low), g.as_node(high), discrete)


def finite(values: g.Array) -> Support:
    listed = g.distinct(values)
    low, high = (listed[0], listed[-1]) if len(listed) else (1, 0)
    is_range = np.array_equal(listed, np.round(low) + np.arange(len(listed)))
    is_range &= max(abs(low), abs(high)) < MAX_WHOLE
    return between(low, high, True)._replace(values=None if is_range else tuple(listed.tolist()))


REAL = between(-math.inf, math.inf)
POSITIVE = between(0, math.inf)
UNIT = between(0, 1)
COUNTS = between(0, math.inf, True)


def _triangle(entries: Node, n: int, offset: int) -> Node:
    rows, columns = np.tril_indices(n, offset)
    placing = np.eye(n * n)[rows * n + columns]
    return g.reshape(g.matmul(entries, placing), (*entries.shape[:-1], n, n))


def _covariance(u: Node) -> tuple[Node, Node]:
    """L L', where L's rows are scaled by its diagonal, which is exp(u)."""
    n = (math.isqrt(8 * u.shape[-1] + 1) - 1) // 2
    raw = _triangle(u, n, 0)
    logs = g.diagonal(raw)
    lower = (raw * np.tri(n, k=-1) + np.eye(n)) * g.expand(g.exp(logs))
    return g.matmul(lower, g.transpose(lower)), math.log(2) + (n + 1) * logs


def _correlation(u: Node) -> tuple[Node, Node]:
    """L L', where L's rows are those of a unit triangular matrix, scaled to length one."""
    n = (math.isqrt(8 * u.shape[-1] + 1) + 1) // 2
    raw = _triangle(u, n, -1) + np.eye(n)
    squares = g.sum_last(g.square(raw))
    lower = raw / g.expand(g.sqrt(squares))
    return g.matmul(lower, g.transpose(lower)), -(n + 1) / 2 * g.log(squares)


def _matrix_coordinates(x: Node, correlation: bool) -> Node:
    n = x.shape[-1]
    lower = g.cholesky(x)
    scales = g.expand(g.diagonal(lower))
    raw = g.where(np.eye(n, dtype=bool), g.log(scales), lower / scales)
    rows, columns = np.tril_indices(n, -correlation)
    return g.take_last(g.reshape(raw, (*x.shape[:-2], n * n)), rows * n + columns)
