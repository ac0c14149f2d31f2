"""Compiling expressions into a straight line of batched NumPy calls."""

import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang.graph.arrays import batch_of, widen
from bayeslang.graph.linear_algebra import with_shared_factors
from bayeslang.graph.node import Array, Node, Variable, Work, free_in, in_order, walk
from bayeslang.graph.replay import NO_POSITIONAL_OUT, known_as

_Step = tuple[Callable[..., Array], list[int], int, list[int]]  # slots read, written and freed
_BLOCK = 65_536  # elements in the largest array of a block of points: it stays in the cache
_ENOUGH_A_CALL = 8000  # element operations beside which the cost of a call is slight
_LARGEST_BLOCK = 16 * _BLOCK
_WORTH_THREADS = 200_000_000  # element operations; on fewer, threads add work and save no time

# Freeing one large buffer teaches glibc to keep freed memory, instead of returning it to the
# kernel and faulting it in again for every temporary array.
np.empty(30 << 20, np.uint8)


class Program:
    """A function from the inputs' values to the outputs', with the batch on the last axis."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Node], dtype: Any = float
    ) -> None:
        nodes = walk([*inputs, *outputs])
        if any(node.op in ("whitener", "log_det") for node in nodes):
            outputs = with_shared_factors(outputs)
            nodes = walk([*inputs, *outputs])
        slot = {node: i for i, node in enumerate(nodes)}
        self._start = [None if n.free else known_as(n, dtype) for n in nodes]
        self._inputs = len(inputs)
        self._outputs = [slot[node] for node in outputs]
        work = [node for node in nodes if node.args]
        assert free_in(outputs) <= set(inputs), free_in(outputs) - set(inputs)
        self._steps = _steps(work, slot, set(outputs))
        calls, self.cost = self.work = _work_in(nodes)
        widest = max([node.size for node in work] + [16])
        # An opaque function moves whole rows of the batch about, which is slow when they are short.
        # One of a matrix takes each point by itself.
        by_rows = (n.op == "opaque" and all(arg.ndim < 2 for arg in n.args) for n in work)
        least = 12 if widest < 8 * _BLOCK and any(by_rows) else 1
        repays_calls = min(_ENOUGH_A_CALL * calls // self.cost, _LARGEST_BLOCK // widest)
        # Threads take turns at the calls themselves, so each needs enough arithmetic between them.
        self._worth_threads = max(_WORTH_THREADS, 2 * _ENOUGH_A_CALL * calls)
        self._block = max(least, repays_calls, _BLOCK // widest)

    def run(self, *values: Array) -> list[Array]:
        """One block. Every input has the same size of batch; a constant output has one."""
        slots: list[Any] = self._start.copy()
        slots[: self._inputs] = values
        for kernel, args, result, dead in self._steps:
            slots[result] = kernel(*[slots[i] for i in args])
            for i in dead:
                slots[i] = None
        return [slots[i] for i in self._outputs]

    def __call__(self, *values: Array) -> list[Array]:
        batch = batch_of(values)
        values = tuple(widen(value, batch) for value in values)

        def run(part: slice) -> list[Array]:
            with np.errstate(all="ignore"):
                results = self.run(*[value[..., part] for value in values])
            return [widen(result, len(range(batch)[part])) for result in results]

        threaded = batch > 1 and batch * self.cost > self._worth_threads
        size = min(self._block, -(-batch // 2)) if threaded else self._block
        if batch <= size:
            return run(slice(None))
        whole: dict[int, Array] = {}  # filled block by block, so that no result is held twice

        def fill(part: slice) -> None:
            for slot, block in zip(self._outputs, run(part), strict=True):
                if slot not in whole:  # of two threads that get here, the first one wins
                    whole.setdefault(slot, np.empty((*block.shape[:-1], batch), block.dtype))
                whole[slot][..., part] = block

        parts = [slice(start, start + size) for start in range(0, batch, size)]
        list(in_parallel(fill, parts) if threaded else map(fill, parts))
        return [whole[slot] for slot in self._outputs]


def _steps(work: list[Node], slot: dict[Node, int], outputs: set[Node]) -> list[_Step]:
    """Where it can, a ufunc writes its result over an argument that nothing needs any more."""
    last_use = {arg: node for node in work for arg in node.args}
    # Anything but an elementwise result may be a view, and keeps its argument's buffer alive.
    viewed = {arg for node in work if not node.primitive.elementwise for arg in node.args}
    numbers = {node for node in work if node.primitive.elementwise and not node.is_truth}
    reusable, steps = numbers - viewed, []
    for node in work:
        kernel, args = node.primitive.kernel(node), list(node.args)
        dead = [arg for arg in args if last_use[arg] is node and arg not in outputs]
        if node in numbers and isinstance(kernel, np.ufunc) and kernel not in NO_POSITIONAL_OUT:
            args += [arg for arg in dead if arg in reusable and arg.shape == node.shape][:1]
        steps.append((kernel, [slot[a] for a in args], slot[node], [slot[a] for a in dead]))
    return steps


def work_of(roots: Sequence[Node]) -> Work:
    """What one evaluation takes."""
    return _work_in(walk(roots))


def _work_in(nodes: list[Node]) -> Work:
    calls, operations = len(nodes), 1 + sum(node.size for node in nodes if node.args)
    for node in nodes:
        if node.args and node.primitive.work:
            more = node.primitive.work(node)
            calls, operations = calls + more.calls, operations + more.operations
    return Work(calls, operations)


def evaluate(nodes: Sequence[Node], values: Mapping[Variable, Array]) -> list[Array]:
    """Compile and run once; the results have as large a batch as the values."""
    inputs = in_order(free_in(nodes))
    batch = batch_of(values.values())
    return [widen(x, batch) for x in Program(inputs, nodes)(*[values[v] for v in inputs])]


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), thread_name_prefix="bayeslang")


if hasattr(os, "register_at_fork"):  # A forked process has the pool, but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """Map on all cores; NumPy releases the interpreter lock. A nested call stays on its thread."""
    if threading.current_thread().name.startswith("bayeslang"):
        return [function(job) for job in jobs]
    return list(_pool().map(function, jobs))


def probes(node: Node, count: int, spread: float = 1.0) -> Array:
    """The node at fixed random values of its variables, about exp(±spread) from their limits."""
    rng, values = np.random.default_rng(0), {}
    for v in in_order(node.free):
        (low, high), size = v.bounds, (*v.shape, count)
        steps = np.exp(rng.uniform(-spread, spread, size))
        if np.isfinite(high - low):
            spot = low + (high - low) * steps / (1 + steps)
        elif np.isfinite(low) or np.isfinite(high):
            spot = low + steps if np.isfinite(low) else high - steps
        else:
            spot = steps * rng.choice([-1, 1], size)
        values[v] = np.round(spot) if v.discrete else spot
    return evaluate([node], values)[0]
