"""Expressions compiled for one size of batch and one precision, to be run thousands of times.

The NumPy calls are recorded once, each with the buffers that it reads and writes, and a run only
repeats them. A buffer has a row for each element and a column for each point. NumPy is slow to
stride or broadcast over short rows, so any chain of rearrangements becomes one gather of rows.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import setitem
from typing import Any, NamedTuple

import numpy as np

from bayeslang.graph.arrays import is_rearrangement, rearranged
from bayeslang.graph.groups import Grouping
from bayeslang.graph.node import Array, Node, Shape, Variable, value_of, walk
from bayeslang.graph.reductions import has_long_rows, reduced_first

Call = Callable[[], Any]
_WIDEN_UP_TO = 70_000  # elements; a larger constant is broadcast, so that it stays in the cache
_LONG_RUN = 256  # adjacent numbers over which a broadcast is as quick as a gather
_FEW = 2000  # numbers; on fewer, setting a broadcast up takes longer than a gather
NO_POSITIONAL_OUT = (np.minimum, np.maximum)


class _Buffer:
    def __init__(self, size: int, is_truth: bool = False, is_kept: bool = False) -> None:
        self.size, self.is_truth = size, is_truth
        self.is_kept = is_kept  # its memory is never handed on
        self.within: _Rows | None = None  # its place in a concatenation
        self.readers = 0
        self.array: Array = None

    def whole(self, shape: Shape) -> _Rows:
        return _Rows(self, np.arange(self.size).reshape(shape))


class _Rows(NamedTuple):
    """A value, as the row of a buffer that holds each of its elements."""

    buffer: _Buffer
    at: Array

    @property
    def is_adjacent(self) -> bool:
        flat = self.at.ravel()
        return flat.size < 2 or bool((flat[1:] - flat[:-1] == 1).all())


class _Step(NamedTuple):
    record: Callable[..., list[Call]]  # from the arrays that it reads, then the one that it writes
    reads: Sequence[_Rows | Array]
    writes: _Rows
    may_overwrite: bool = False


class Replay:
    """Inputs and outputs are flattened and stacked into one matrix with a column for each point."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Node], batch: int, dtype: Any = float
    ) -> None:
        recorder = _Recorder(batch, dtype)
        given = _Buffer(sum(v.size for v in inputs), is_kept=True).whole((-1,))
        places = _pieces(given, inputs)
        recorder.values.update(zip(inputs, places, strict=True))
        for node in walk(outputs):
            if node.args:
                recorder.add(node)
        results = recorder.joined(outputs, is_truth=False)
        self._calls = recorder.calls()
        self.input, self.output = recorder.array(given), recorder.array(results)
        self.inputs = [recorder.array(place) for place in places]

    def run(self) -> None:
        """From what was written into `inputs`, to `output`."""
        for call in self._calls:
            call()

    def __call__(self, inputs: Array) -> Array:
        """The result is overwritten by the next call."""
        self.input[:] = inputs
        self.run()
        return self.output


def known_as(node: Node, dtype: Any) -> Array:
    """As a batch of one, in this precision."""
    value = value_of(node)[..., None]
    return value.astype(dtype, copy=False) if value.dtype == float else value


def _pieces(whole: _Rows, nodes: Sequence[Node]) -> list[_Rows]:
    ends = np.cumsum([node.size for node in nodes])
    return [
        _Rows(whole.buffer, whole.at[end - node.size : end].reshape(node.shape))
        for node, end in zip(nodes, ends, strict=True)
    ]


class _Recorder:
    """It lists the steps first, and then gives them memory, since that depends on later reads."""

    def __init__(self, batch: int, dtype: Any) -> None:
        self.batch, self.dtype = batch, dtype
        self.values: dict[Node, _Rows] = {}
        self._operands: dict[tuple[Node, Shape], _Rows] = {}
        self._steps: list[_Step] = []
        self._spare: dict[tuple[int, bool], list[Array]] = defaultdict(list)

    def add(self, node: Node) -> None:
        if node.op == "concatenate":
            buffer, at = self.joined(node.args, node.is_truth)
            self.values[node] = _Rows(buffer, at.reshape(node.shape))
        elif is_rearrangement(node):
            buffer, at = self.values[node.args[0]]
            self.values[node] = _Rows(buffer, rearranged(node, at))
        elif node.op == "scatter" and not (node.args[1].free or node.args[0].is_truth):
            self.values[node] = self._scattered(node)
        else:
            result = self.values[node] = _Buffer(node.size, node.is_truth).whole(node.shape)
            record, reads = self._computation(node)
            self._steps.append(_Step(record, reads, result, node.primitive.elementwise))

    def _scattered(self, node: Node) -> _Rows:
        (buffer, at), index = self.values[node.args[0]], value_of(node.args[1]).astype(np.intp)
        groups, cell = Grouping(index.ravel(), node.shape[0]), node.shape[1:]
        members = self._adjacent(_Rows(buffer, at.reshape(index.size, *cell)[groups.members]))
        sums = _Buffer(groups.rows * math.prod(cell)).whole((groups.rows, *cell))
        self._steps.append(_Step(groups.calls, [members], sums))
        return _Rows(sums.buffer, sums.at[groups.row_of])

    def _computation(self, node: Node) -> tuple[Callable[..., list[Call]], list[_Rows | Array]]:
        kernel, first = node.primitive.kernel(node), node.args[0]
        if isinstance(kernel, np.ufunc):
            return partial(_ufunc, kernel), [self._spread(arg, node.shape) for arg in node.args]
        if node.op == "sum" and first.size and not (first.is_truth or has_long_rows(node)):
            buffer, at = self.values[first]
            return _sum, [self._adjacent(_Rows(buffer, reduced_first(at, node.static[0])))]
        reads = [self._operand(arg, arg.shape) for arg in node.args]
        if node.op == "logistic" and not first.is_truth:
            return _logistic, reads
        is_plain = all(arg.size and not arg.is_truth for arg in node.args)
        if node.op == "matmul" and is_plain and not first.free:
            return _product, reads
        return partial(_kernel, kernel), reads

    def joined(self, parts: Sequence[Node], is_truth: bool) -> _Rows:
        """The parts end to end. One that has no place yet is computed right there."""
        whole = _Buffer(sum(part.size for part in parts), is_truth, is_kept=True).whole((-1,))
        for part, place in zip(parts, _pieces(whole, parts), strict=True):
            value = self._operand(part, part.shape)
            own = value.buffer if isinstance(value, _Rows) else None
            if own and not own.within and (own.size, own.is_truth) == (part.size, is_truth):
                own.within, own.is_kept = place, True
            else:
                self._steps.append(_Step(_copy, [value], place))
        return whole

    def _operand(self, node: Node, shape: Shape) -> _Rows | Array:
        """The node, broadcast to this shape if it is not known, in adjacent rows."""
        if not node.free:
            return known_as(node, self.dtype)
        if (node, shape) not in self._operands:
            buffer, at = self.values[node]
            at = at if at.shape == shape else np.broadcast_to(at, shape)
            self._operands[node, shape] = self._adjacent(_Rows(buffer, at))
        return self._operands[node, shape]

    def _spread(self, node: Node, shape: Shape) -> _Rows | Array:
        """An argument of a ufunc whose result has this shape."""
        if not node.free:
            known = known_as(node, self.dtype)
            if known.size == 1:
                return known.reshape(())
            for widened in (shape, node.shape):
                if math.prod(widened) * self.batch <= _WIDEN_UP_TO:
                    return np.broadcast_to(known, (*widened, self.batch)).copy()
            return known
        run = self.batch * (node.shape[-1] if node.shape else 1)
        may_broadcast = run >= _LONG_RUN and math.prod(shape) * self.batch > _FEW
        return self._operand(node, node.shape if may_broadcast else shape)

    def _adjacent(self, rows: _Rows) -> _Rows:
        if rows.is_adjacent:
            return rows
        source = rows.buffer
        result = _Buffer(rows.at.size, source.is_truth).whole(rows.at.shape)
        self._steps.append(_Step(_gather, [source.whole((-1,)), rows.at.copy()], result))
        return result

    def calls(self) -> list[Call]:
        def buffers(step: _Step) -> list[_Buffer]:
            return [read.buffer for read in step.reads if isinstance(read, _Rows)]

        def release(step: _Step) -> None:
            for buffer in buffers(step):
                buffer.readers -= 1
                if not buffer.readers and not buffer.is_kept:
                    self._spare[buffer.size, buffer.is_truth].append(buffer.array)

        for step in self._steps:
            for buffer in buffers(step):
                buffer.readers += 1
        calls = []
        for step in self._steps:
            reads = [self.array(x) if isinstance(x, _Rows) else x for x in step.reads]
            if step.may_overwrite:
                release(step)
            calls += step.record(*reads, self.array(step.writes))
            if not step.may_overwrite:
                release(step)
        return calls

    def array(self, rows: _Rows) -> Array:
        """The memory of adjacent rows; a buffer gets its own when it is first asked for."""
        buffer, at = rows
        if buffer.array is None:
            spare = [] if buffer.is_kept else self._spare[buffer.size, buffer.is_truth]
            if buffer.within:
                buffer.array = self.array(buffer.within).reshape(buffer.size, self.batch)
            elif spare:
                buffer.array = spare.pop()
            else:
                kind = bool if buffer.is_truth else self.dtype
                buffer.array = np.zeros((buffer.size, self.batch), kind)
        start = at.flat[0] if at.size else 0
        return buffer.array[start : start + at.size].reshape(*at.shape, self.batch)


def _copy(x: Array, out: Array) -> list[Call]:
    return [partial(setitem, out, ..., x)]


def _gather(x: Array, at: Array, out: Array) -> list[Call]:
    return [partial(x.take, at, 0, out, "clip")]


def _ufunc(function: np.ufunc, *arrays: Array) -> list[Call]:
    if function in NO_POSITIONAL_OUT:
        return [partial(function, *arrays[:-1], out=arrays[-1])]
    return [partial(function, *arrays)]


def _sum(layers: Array, out: Array) -> list[Call]:
    ones = np.ones(len(layers), out.dtype)
    return [partial(ones.dot, layers.reshape(len(layers), -1), out.reshape(-1))]


def _product(known: Array, x: Array, out: Array) -> list[Call]:
    matrix = known[..., 0].astype(out.dtype, copy=False)
    columns, products = (each.reshape(*each.shape[:-2], -1) for each in (x, out))
    return [partial(np.matmul, matrix, columns, products)]


def _logistic(x: Array, out: Array) -> list[Call]:
    one = np.ones((), out.dtype)
    steps: Any = [(np.negative, x), (np.exp, out), (np.add, out, one), (np.divide, one, out)]
    return [partial(*step, out) for step in steps]


def _kernel(kernel: Callable[..., Array], *arrays: Array) -> list[Call]:
    *args, out = arrays
    return [lambda: setitem(out, ..., kernel(*args))]
