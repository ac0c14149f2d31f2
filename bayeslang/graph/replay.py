"""Expressions compiled for one size of batch and one precision, to be run thousands of times.

The NumPy calls are recorded once, each with the buffers that it reads and writes. A run only
repeats them, with no allocation and none of the rearranging that a view can do.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeslang.graph.node import Array, Node, Variable, value_of, walk

_WIDEN_UP_TO = 70_000  # elements; a constant is laid out in full, as broadcasting is slow to start


class Replay:
    """Inputs and outputs are flattened and stacked into one matrix with a column for each point."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Node], batch: int, dtype: Any = float
    ) -> None:
        self._batch, self._dtype = batch, dtype
        self._calls: list[Callable[[], Any]] = []
        self._input, held = self._stacked(inputs)
        self._output, places = self._stacked(outputs)
        nodes = walk(outputs)
        values = {n: self._known(n) for n in nodes if not n.free}
        values.update(zip(inputs, held, strict=True))
        uses = Counter([*outputs, *[arg for node in nodes for arg in node.args]])
        home: dict[Node, Node] = {}  # whose buffer a value lies in
        spare: dict[Any, list[Array]] = defaultdict(list)

        def release(node: Node) -> None:
            for owner in [home[arg] for arg in node.args if arg in home]:
                uses[owner] -= 1
                if not uses[owner]:
                    spare[owner.shape, owner.is_truth].append(values[owner])

        for node in filter(lambda node: node.args, nodes):
            args = [values[arg] for arg in node.args]
            if (view := _as_view(node, args)) is not None:
                values[node] = view
                if node.args[0] in home:
                    home[node] = home[node.args[0]]
                    uses[home[node]] += uses[node] - 1
                continue
            if node.primitive.elementwise:  # it may write over an argument
                release(node)
            pool = spare[node.shape, node.is_truth]
            kind = bool if node.is_truth else dtype
            values[node] = pool.pop() if pool else np.zeros((*node.shape, batch), kind)
            home[node] = node
            self._calls += self._record(node, args, values[node])
            if not node.primitive.elementwise:
                release(node)
        for place, node in zip(places, outputs, strict=True):
            self._calls.append(partial(np.copyto, place, values[node]))

    def _stacked(self, nodes: Sequence[Node]) -> tuple[Array, list[Array]]:
        whole = np.zeros((sum(node.size for node in nodes), self._batch), self._dtype)
        parts = np.split(whole, np.cumsum([node.size for node in nodes])[:-1])
        return whole, [x.reshape(*n.shape, self._batch) for x, n in zip(parts, nodes, strict=True)]

    def _known(self, node: Node) -> Array:
        value = value_of(node)[..., None]
        return value.astype(self._dtype, copy=False) if value.dtype == float else value

    def _record(self, node: Node, args: list[Array], out: Array) -> list[Callable[[], Any]]:
        kernel, x = node.primitive.kernel(node), args[0]
        if isinstance(kernel, np.ufunc):
            laid_out = [
                value if arg.free else _laid_out(value, out.shape)
                for arg, value in zip(node.args, args, strict=True)
            ]
            return [partial(kernel, *laid_out, out=out)]
        if node.op == "logistic" and x.dtype != bool:
            one = np.ones((), self._dtype)
            steps: Any = [
                (np.negative, x),
                (np.exp, out),
                (np.add, out, one),
                (np.divide, one, out),
            ]
            return [partial(*step, out) for step in steps]
        if node.op == "matmul" and node.ndim == 2 and not node.args[0].free and node.shape[1] == 1:
            return [partial(np.matmul, x[..., 0].astype(self._dtype), args[1][:, 0], out[:, 0])]
        if x.flags.c_contiguous and x.dtype == out.dtype and x.shape[-1] == self._batch:
            if node.op == "take" and not node.args[1].free:
                return [partial(x.take, args[1][..., 0].astype(np.intp), 0, out, "clip")]
            if node.op == "sum" and not node.shape:
                rows = x.reshape(-1, self._batch)
                return [partial(np.dot, np.ones(len(rows), x.dtype), rows, out)]
        return [lambda: np.copyto(out, kernel(*args), "unsafe")]

    def __call__(self, inputs: Array) -> Array:
        """The result is overwritten by the next call."""
        self._input[:] = inputs
        for call in self._calls:
            call()
        return self._output


def _as_view(node: Node, args: list[Array]) -> Array:
    if node.op in ("reshape", "broadcast", "transpose", "take") and not any(
        arg.free for arg in node.args[1:]
    ):
        result = node.primitive.kernel(node)(*args)
        if np.may_share_memory(result, args[0]):
            return result
    return None


def _laid_out(known: Array, shape: tuple[int, ...]) -> Array:
    if known.size == 1:
        return known.reshape(())
    return np.broadcast_to(known, shape).copy() if np.prod(shape) <= _WIDEN_UP_TO else known
