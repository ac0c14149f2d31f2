"""The recurrence state = slopes @ state + shifts, in a number of calls that grows like log(steps).

Two affine steps make one, so a run is halved again and again: Blelloch (1990), "Prefix sums and
their applications", section 1.4.
"""

import math

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import (
    batch_of,
    concatenate,
    move_axis,
    reshape,
    stack,
    take,
    transpose,
    widen,
    with_axis,
)
from bayeslang.graph.linear_algebra import outer, small_product
from bayeslang.graph.node import ANYWHERE, POSITIVE, Array, Node, Work, apply, define

_WIDE_STEP = 1500  # products in one step; with more, halving costs more than the calls it saves
_CALLS_TO_HALVE = 16


def affine_scan(first: Node, slopes: Node, shifts: Node) -> Node:
    """The states from `first` on. A state is cut into equal parts that do not mix, and `slopes`
    has a square matrix for each step and part."""
    length, parts, width, _ = slopes.shape
    pushes = reshape(concatenate([stack([first]), shifts]), (length + 1, parts, width))
    return reshape(apply("affine_scan", slopes, pushes), (length + 1, *first.shape))


def _states(slopes: Array, pushes: Array) -> Array:
    """Of columns; the first push is the first state."""
    states = pushes.copy()
    if len(slopes) < 4 or slopes[0].size * slopes.shape[-2] > _WIDE_STEP:
        for t, slope in enumerate(slopes):
            states[t + 1] += small_product(slope, states[t])
        return states
    early, late = slopes[:-1:2], slopes[1::2]
    states[2::2] += small_product(late, pushes[1:-1:2])
    states[::2] = _states(small_product(late, early), states[::2])
    states[1::2] += small_product(slopes[::2], states[:-1:2])
    return states


def _run(slopes: Array, pushes: Array) -> Array:
    batch = batch_of([slopes, pushes])
    slopes, pushes = (widen(x.astype(float, copy=False), batch) for x in (slopes, pushes))
    return _states(slopes, pushes[..., None, :])[..., 0, :]


def _backwards(x: Node) -> Node:
    return take(x, np.arange(x.shape[0])[::-1])


def _pullback(node: Node, cotangent: Node, i: int) -> Node:
    slopes = _backwards(transpose(node.args[0]))
    adjoints = _backwards(apply("affine_scan", slopes, _backwards(cotangent)))
    steps = np.arange(slopes.shape[0])
    return adjoints if i else outer(take(adjoints, steps + 1), take(node, steps))


def _mapped(node: Node, args: list[Node], has: list[bool], count: int) -> Node:
    moved = [move_axis(x, 0, 1) for x in with_axis(args, has, count)]
    merged = [reshape(x, (x.shape[0], count * x.shape[2], *x.shape[3:])) for x in moved]
    return move_axis(reshape(apply("affine_scan", *merged), moved[1].shape), 0, 1)


def _work(node: Node) -> Work:
    slopes = node.args[0]
    return Work(_CALLS_TO_HALVE * math.ceil(math.log2(node.shape[0])), 4 * slopes.size)


# fmt: off
define("affine_scan", lambda _: _run, lambda slopes, pushes: pushes, _pullback,
       bounds=lambda node: POSITIVE if all(map(el.is_nonnegative, node.args)) else ANYWHERE,
       mapped=_mapped, work=_work)
# fmt: on
