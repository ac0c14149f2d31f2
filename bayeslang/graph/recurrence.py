"""`scan`: a recurrence as one node, whose derivative is one more that runs backwards."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from bayeslang.graph.affine_recurrence import affine_scan
from bayeslang.graph.algebra import at_zero, is_affine
from bayeslang.graph.arrays import batch_of, broadcast, concatenate, move_axis, reshape, stack, take
from bayeslang.graph.derivative import gradient
from bayeslang.graph.mapping import vectorise
from bayeslang.graph.node import (
    Array,
    Node,
    Variable,
    Work,
    apply,
    constant,
    define,
    equals,
    substitute,
    substitute_all,
    walk,
)
from bayeslang.graph.program import work_of
from bayeslang.graph.replay import Replay

_SMALL_STATE = 4  # elements, up to which writing out each step's Jacobian saves time
_BATCH_SIZES = 4  # for which a compiled step is kept


class _Loop(NamedTuple):
    """The node's arguments are the first state, then the values of `varying` and `fixed`."""

    step: Node
    state: Variable
    varying: tuple[Variable, ...]  # their values have a first axis, for the steps
    fixed: tuple[Variable, ...]
    length: int
    width: int  # the state is a stack of independent ones, with this many elements each


def scan(
    step: Node, state: Variable, first: Node, sequences: Mapping[Variable, Node], width: int = 0
) -> Node:
    """The states from `first` on; `step` gives the next from the state and one of each sequence.

    Whatever does not depend on the state is computed for all steps at once, outside the loop.
    """
    length, width = next(iter(sequences.values())).shape[0], width or state.size
    if state not in step.free or not length:
        return concatenate([stack([first]), vectorise(substitute(step, {state: first}), sequences)])
    is_known = not any(x.free for x in [first, *sequences.values()])
    is_known &= step.free <= {state, *sequences}
    if not is_known and 0 < width <= _SMALL_STATE and is_affine(step, [state]):
        slopes = vectorise(_jacobians(step, state, width), sequences)
        return affine_scan(first, slopes, vectorise(at_zero(step, [state]), sequences))
    varying: dict[Variable, Node] = {}
    fixed: dict[Variable, Node] = {}
    stand_ins: dict[Node, Node] = {}
    for node in walk([step], lambda n: state in n.free):
        if state in node.free or not node.free:
            continue
        holder = stand_ins[node] = Variable("held", node.shape, node.bounds)
        if node.free.isdisjoint(sequences):
            fixed[holder] = node
        elif equals(each := vectorise(node, sequences), each.bounds[0]):
            stand_ins[node] = take(each, 0)
        else:
            varying[holder] = each
    loop = _Loop(substitute(step, stand_ins), state, tuple(varying), tuple(fixed), length, width)
    return apply("scan", first, *varying.values(), *fixed.values(), static=(loop,))


def _jacobians(step: Node, state: Variable, width: int) -> Node:
    """A stack of square matrices, one for each independent part of the state."""
    seed, parts = Variable("seed", state.shape), state.size // width
    basis = np.tile(np.eye(width), parts).reshape(width, *state.shape)
    rows = vectorise(gradient(step, [state], seed)[0], {seed: constant(basis)})
    return move_axis(reshape(rows, (width, parts, width)), 0, 1)


def _kernel(node: Node) -> Callable[..., Array]:
    step, state, varying, fixed, length, _ = node.static[0]

    @functools.lru_cache(_BATCH_SIZES)
    def compiled(batch: int, thread: int) -> Replay:
        return Replay([state, *varying, *fixed], [step], batch)

    def run(first: Array, *values: Array) -> Array:
        batch = batch_of([first, *values])
        replay = compiled(batch, threading.get_ident())
        before, *held = replay.inputs
        after = replay.output.reshape(before.shape)
        pairs = list(zip(held, values, strict=True))
        for place, value in pairs[len(varying) :]:
            place[...] = value
        sequences = pairs[: len(varying)]
        states = np.empty((*node.shape, batch))
        states[0] = before[...] = first
        for t in range(length):
            for place, sequence in sequences:
                place[...] = sequence[t]
            replay.run()
            states[t + 1] = before[...] = after
        return states

    return run


def _adjoints(node: Node, cotangent: Node) -> Node:
    """The derivatives by each state, from the last to the first."""
    step, state, varying, fixed, length, width = node.static[0]
    backwards = np.arange(length)[::-1]
    adjoint, direct = Variable("adjoint", state.shape), Variable("direct", state.shape)
    sequences = dict(zip(varying, node.args[1:], strict=False)) | {state: node, direct: cotangent}
    values = dict(zip(fixed, node.args[1 + len(varying) :], strict=True))
    back = substitute(gradient(step, [state], adjoint)[0], values) + direct
    sequences = {v: take(x, backwards) for v, x in sequences.items()}
    return scan(back, adjoint, take(cotangent, length), sequences, width)


@functools.lru_cache(1)  # they are asked for one after another
def _cotangents(node: Node, cotangent: Node) -> list[Node]:
    """Of all the arguments. Given the states and their adjoints, the steps are independent."""
    step, state, varying, fixed, length, _ = node.static[0]
    adjoints, steps = _adjoints(node, cotangent), np.arange(length)
    along = {v: Variable(v.name, (length, *v.shape), v.bounds) for v in (state, *varying)}
    holders = [along.get(v, v) for v in (*varying, *fixed)]
    seed = Variable("seed", along[state].shape)
    parts = gradient(vectorise(step, along), holders, seed)
    values = dict(zip(holders, node.args[1:], strict=True))
    values |= {along[state]: take(node, steps), seed: take(adjoints, steps[::-1])}
    return [take(adjoints, length), *substitute_all(parts, values)]


def _mapped(node: Node, args: list[Node], has: list[bool], count: int) -> Node:
    """Many recurrences run as one, whose state is a stack of theirs."""
    loop = node.static[0]
    holders = [loop.state, *loop.varying, *loop.fixed]
    new = {
        v: Variable(v.name, (count, *v.shape), v.bounds)
        for v, is_mapped in zip(holders, has, strict=True)
        if is_mapped or v is loop.state
    }
    stacked = loop._replace(
        step=vectorise(loop.step, new),
        state=new[loop.state],
        varying=tuple(new.get(v, v) for v in loop.varying),
        fixed=tuple(new.get(v, v) for v in loop.fixed),
    )
    values = [
        move_axis(x, 0, 1) if v in new and v in loop.varying else x
        for v, x in zip(holders[1:], args[1:], strict=True)
    ]
    first = broadcast(args[0], stacked.state.shape)
    return move_axis(apply("scan", first, *values, static=(stacked,)), 0, 1)


def _bounds(node: Node) -> tuple[float, float]:
    first, step = node.args[0].bounds, node.static[0].step.bounds
    return min(first[0], step[0]), max(first[1], step[1])


def _work(node: Node) -> Work:
    loop = node.static[0]
    return Work(*[loop.length * each for each in work_of([loop.step])])


# fmt: off
define("scan", _kernel, lambda first, *rest: (rest[-1].length + 1, *first),
       lambda node, g, i: _cotangents(node, g)[i], bounds=_bounds, mapped=_mapped, work=_work)
# fmt: on
