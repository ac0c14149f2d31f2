"""`scan`: a recurrence as one node, with its own derivative."""

from collections.abc import Callable, Mapping

import numpy as np

from bayeslang.graph.arrays import batch_of, concatenate, stack, take, total, widen
from bayeslang.graph.derivative import gradient
from bayeslang.graph.mapping import vectorise
from bayeslang.graph.node import Array, Node, Variable, apply, define, substitute, walk
from bayeslang.graph.program import Program


def scan(step: Node, state: Variable, first: Node, sequences: Mapping[Variable, Node]) -> Node:
    """The states from `first` on; `step` gives the next from the state and one of each sequence.

    Whatever does not depend on the state is computed for all steps at once, outside the loop.
    """
    if state not in step.free or not next(iter(sequences.values())).shape[0]:
        return concatenate([stack([first]), vectorise(substitute(step, {state: first}), sequences)])
    outside = [n for n in walk([step], lambda n: state in n.free) if n.free and state not in n.free]
    varying = [node for node in outside if not node.free.isdisjoint(sequences)]
    fixed = [node for node in outside if node.free.isdisjoint(sequences)]
    holders = {node: Variable("held", node.shape, node.bounds) for node in varying + fixed}
    length = next(iter(sequences.values())).shape[0]
    static = (substitute(step, holders), state, tuple(holders.values()), len(varying), length)
    args = [vectorise(node, sequences) for node in varying]
    return apply("scan", first, *args, *fixed, static=static)


def _kernel(node: Node) -> Callable[..., Array]:
    step, state, holders, varying, length = node.static
    program = Program([state, *holders], [step])

    def run(*values: Array) -> Array:
        batch = batch_of(values)
        first, *rest = [widen(value.astype(float, copy=False), batch) for value in values]
        states = np.empty((*node.shape, batch))
        states[0] = first
        for t in range(length):
            now = [sequence[t] for sequence in rest[:varying]]
            states[t + 1] = program.run(states[t], *now, *rest[varying:])[0]
        return states

    return run


def _pullback(node: Node, cotangent: Node, i: int) -> Node:
    """The adjoint states are a second scan, which runs backwards."""
    step, state, holders, varying, length = node.static
    steps = np.arange(length)
    sequences = dict(zip(holders[:varying], node.args[1 : 1 + varying], strict=True))
    sequences[state] = take(node, steps)
    fixed = dict(zip(holders[varying:], node.args[1 + varying :], strict=True))
    adjoint, direct = Variable("adjoint", state.shape), Variable("direct", state.shape)
    back = substitute(gradient(step, [state], adjoint)[0], fixed) + direct
    backwards = {v: take(x, steps[::-1]) for v, x in (sequences | {direct: cotangent}).items()}
    adjoints = scan(back, adjoint, take(cotangent, length), backwards)
    if i == 0:
        return take(adjoints, length)
    local = substitute(gradient(step, [holders[i - 1]], adjoint)[0], fixed)
    each = vectorise(local, sequences | {adjoint: take(adjoints, steps[::-1])})
    return each if i <= varying else total(each, (-each.ndim,))


def _bounds(node: Node) -> tuple[float, float]:
    first, step = node.args[0].bounds, node.static[0].bounds
    return min(first[0], step[0]), max(first[1], step[1])


define("scan", _kernel, lambda first, *rest: (rest[-1] + 1, *first), _pullback, bounds=_bounds)
