"""Primitives that rearrange arrays. Positions count from 0."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import pointwise as el
from bayeslang.graph.groups import Grouping
from bayeslang.graph.node import (
    Array,
    Constant,
    Like,
    Node,
    Shape,
    apply,
    as_node,
    broadcast_shapes,
    constant,
    define,
    equals,
    free_in,
    shared,
    value_of,
)

_MAX_PUSHED = 64  # nodes of a formula into which an index is pushed


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else apply("reshape", x, static=(tuple(shape),))


def flatten(x: Node) -> Node:
    return reshape(x, (x.size,))


def expand(x: Node) -> Node:
    """With a last axis of length one, to broadcast against the last axis of another array."""
    return reshape(x, (*x.shape, 1)) if x.shape else x


def broadcast(x: Like, shape: Sequence[int]) -> Node:
    x = as_node(x)
    return x if x.shape == tuple(shape) else apply("broadcast", x, static=(tuple(shape),))


def unbroadcast(x: Node, shape: Shape) -> Node:
    """Sum over the axes along which `shape` was broadcast."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(i - x.ndim for i in range(x.ndim) if padded[i] != x.shape[i])
    return reshape(reduce("sum", x, axes), shape)


def move_axis(x: Node, source: int, target: int) -> Node:
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return x if order == sorted(order) else apply("transpose", x, static=(tuple(order),))


def transpose(x: Node) -> Node:
    return move_axis(x, -1, -2)


def positions(index: Any) -> Node:
    if isinstance(index, Node) and index.free:
        return index
    values = np.asarray(index.value if isinstance(index, Constant) else index)
    if isinstance(index, Constant) and values.dtype == np.intp:
        return index
    if values.dtype.kind == "f" and not np.array_equal(values, np.floor(values)):
        raise Problem("value", "An index must be a whole number.")
    return shared(values.astype(np.intp, copy=False))


def take(x: Node, index: Any) -> Node:
    """x[index], along the first axis."""
    return apply("take", x, positions(index))


def take_last(x: Node, index: Any) -> Node:
    """x[..., index] for one position, or a vector of them."""
    taken = take(move_axis(x, -1, 0), index)
    return move_axis(taken, 0, -1) if taken.ndim == x.ndim else taken


def pick(x: Node, index: Node) -> Node:
    """One element of each row of x: the rows and the index broadcast together."""
    if x.op == "take" and x.args[0].ndim == 2 and x.args[1].free:  # a random row of a table
        return take(flatten(x.args[0]), x.args[1] * x.shape[-1] + index)
    starts = np.arange(x.size, step=x.shape[-1]).reshape(x.shape[:-1])
    return take(flatten(x), index + starts)


def scatter(x: Node, index: Any, length: int) -> Node:
    """The sums of x by index: the transpose of `take`."""
    return apply("scatter", x, positions(index), static=(length,))


def concatenate(parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else apply("concatenate", *parts)


def stack(parts: Sequence[Like]) -> Node:
    nodes = [as_node(part) for part in parts]
    shape = broadcast_shapes(*[node.shape for node in nodes])
    return concatenate([reshape(broadcast(node, shape), (1, *shape)) for node in nodes])


def stack_last(parts: Sequence[Like]) -> Node:
    return move_axis(stack(parts), 0, -1)


def reduce(name: str, x: Node, axes: Sequence[int] | None = None) -> Node:
    """`sum`, `max` or `min` over axes that count back from the last; by default over all."""
    axes = tuple(range(-x.ndim, 0) if axes is None else axes)
    if not axes:
        return el.number(x) if x.is_truth else x
    return apply(name, x, static=(axes,))


def total(x: Node, axes: Sequence[int] | None = None) -> Node:
    return reduce("sum", x, axes)


def sum_last(x: Node) -> Node:
    return total(x, (-1,))


def reverse(x: Node) -> Node:
    return take_last(x, np.arange(x.shape[-1])[::-1])


def is_rearrangement(node: Node) -> bool:
    """Whether each element is one of its first argument's, from a known place."""
    return bool(node.args) and node.primitive.moves == FIRST and not free_in(node.args[1:])


def rearranged(node: Node, values: Array) -> Array:
    """What such a node makes of these values of that argument."""
    index = [value_of(arg)[..., None] for arg in node.args[1:]]
    return node.primitive.kernel(node)(values[..., None], *index)[..., 0]


def batch_of(values: Iterable[Array]) -> int:
    return max([value.shape[-1] for value in values], default=1)


def widen(value: Array, batch: int) -> Array:
    if value.shape[-1] == batch:
        return value
    return np.broadcast_to(value, (*value.shape[:-1], batch))


def _require_inside(index: Node, length: int) -> None:
    if index.size and not 0 <= index.bounds[0] <= index.bounds[1] < length:
        raise Problem("value", f"An index falls outside 1..{length}.")


def _take_kernel(node: Node) -> Callable[..., Array]:
    length, index = node.args[0].shape[0], node.args[1]
    if index.free:
        return lambda x, at: _take_by_lane(x, at, length)
    _require_inside(index, length)
    at = value_of(positions(index))
    if at.ndim == 0:
        return lambda x, _: x[int(at)]
    if at.ndim == 1 and at.size and at[-1] - at[0] == at.size - 1 and (np.diff(at) == 1).all():
        return lambda x, _: x[at[0] : at[-1] + 1]
    is_growing = at.size >= length  # then the copy that `take` makes of a strided array is cheap
    return lambda x, _: x.take(at, axis=0) if is_growing or x.flags.c_contiguous else x[at]


def _take_by_lane(x: Array, at: Array, length: int) -> Array:
    """A position outside the array gives NaN, or false."""
    inside = (at >= 0) & (at < length)
    safe = np.where(inside, at, 0).astype(np.intp)
    if x.shape[1:] == (1,):  # a table that all points share
        taken = x.take(safe)
    else:
        taken = np.moveaxis(np.moveaxis(x, -1, 1)[safe, np.arange(x.shape[-1])], at.ndim - 1, -1)
    if inside.all():
        return taken
    inside = inside.reshape(at.shape[:-1] + (1,) * (x.ndim - 2) + at.shape[-1:])
    return np.where(inside, taken, False if x.dtype == bool else np.nan)


def _is_short_formula(x: Node) -> bool:
    """Whether x is elementwise, and small enough as a tree for an index to be pushed into it."""
    pending = [x]
    for _ in range(_MAX_PUSHED):
        node = pending.pop()
        if node.args and node.primitive.elementwise:
            pending += [arg for arg in node.args if arg.shape]
        elif node is x:
            return False
        if not pending:
            return True
    return False


def _take_from_arguments(x: Node, index: Node) -> Node | None:
    """f(a, b)[i] is f(a[i], b[i]), and an argument without the first axis stays whole."""
    if any(arg.ndim == x.ndim and arg.shape[0] != x.shape[0] for arg in x.args):
        return None
    parts = [take(arg, index) if arg.ndim == x.ndim else arg for arg in x.args]
    return parts[0] if x.op == "broadcast" else apply(x.op, *parts)


def _simplify_take(x: Node, index: Node) -> Node | None:
    if not isinstance(index, Constant):
        return None
    at = index.value
    if at.dtype != np.intp:
        return take(x, at)
    _require_inside(index, x.shape[0])
    if at.size == x.shape[0] and np.array_equal(at.ravel(), np.arange(at.size)):
        return reshape(x, at.shape + x.shape[1:])
    if x.op == "take" and x.args[1].ndim:
        return take(x.args[0], take(x.args[1], index))
    if x.op == "concatenate" and at.size:
        starts = np.cumsum([0] + [part.shape[0] for part in x.args])
        first, last = np.searchsorted(starts, index.bounds, side="right") - 1
        return take(x.args[first], at - starts[first]) if first == last else None
    if at.size < x.shape[0] and (x.op == "broadcast" or _is_short_formula(x)):
        return _take_from_arguments(x, index)
    if x.op == "matmul" and x.ndim == 2 and at.ndim == 1 and at.size < x.shape[0]:
        return apply("matmul", take(x.args[0], index), x.args[1])
    if x.op == "reshape" and x.args[0].shape[:1] == x.shape[:1]:
        return reshape(take(x.args[0], index), at.shape + x.shape[1:])
    return None


def _scatter_kernel(node: Node) -> Callable[..., Array]:
    (length,), index = node.static, node.args[1]
    width = math.prod(node.shape[1:])

    def by_counting(x: Array, at: Array) -> Array:
        batch = batch_of([x, at])
        cells = np.arange(width * batch).reshape(width, batch)
        starts = np.clip(np.nan_to_num(at), 0, length - 1).astype(np.intp) * cells.size
        flat = (starts.reshape(index.size, 1, -1) + cells).ravel()
        weights = widen(x, batch).ravel()
        sums = np.bincount(flat, weights, length * cells.size)
        return sums.astype(float, copy=False).reshape(*node.shape, batch)

    if index.free or not node.free:
        return by_counting
    add_up = Grouping(value_of(index).astype(np.intp).ravel(), length)
    return lambda x, _: add_up(x.reshape(index.size, -1)).reshape(*node.shape, -1)


def _simplify_scatter(x: Node, index: Node, length: int) -> Node | None:
    if equals(x, 0) or not x.size:
        return constant(0)
    if x.op == "negative" and length < index.size:
        return -scatter(x.args[0], index, length)
    if isinstance(index, Constant) and np.array_equal(index.value.ravel(), np.arange(length)):
        return reshape(x, (length, *x.shape[index.ndim :]))
    return None


def _concatenate(*parts: Array) -> Array:
    batch = batch_of(parts)
    return np.concatenate([widen(part, batch) for part in parts])


def _piece(node: Node, cotangent: Node, i: int) -> Node:
    start = sum(part.shape[0] for part in node.args[:i])
    return take(cotangent, np.arange(start, start + node.args[i].shape[0]))


# The rules that map a primitive over a new first axis. `args` have that axis where `has` says so.


def leading(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    """For primitives that broadcast over their leading axes."""
    rank = max(arg.ndim for arg in node.args)
    aligned = [
        reshape(arg, (length, *(1,) * (rank - old.ndim), *old.shape)) if mapped else arg
        for arg, old, mapped in zip(args, node.args, has, strict=True)
    ]
    return apply(node.op, *aligned, static=node.static)


def with_axis(args: list[Node], has: list[bool], length: int) -> list[Node]:
    return [a if h else broadcast(a, (length, *a.shape)) for a, h in zip(args, has, strict=True)]


def _offset_index(index: Node, mapped: bool, length: int, stride: int) -> Node:
    if index.free:
        index = el.where((index >= 0) & (index < stride), index, math.nan)
    else:
        _require_inside(index, stride)
    return index + (stride * np.arange(length)).reshape(length, *(1,) * (index.ndim - mapped))


def _mapped_take(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    x, index = args
    if not has[0]:
        return apply("take", x, index)
    rows = reshape(x, (length * x.shape[1], *x.shape[2:]))
    return take(rows, _offset_index(index, has[1], length, x.shape[1]))


def _mapped_scatter(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    index = _offset_index(args[1], has[1], length, node.shape[0])
    sums = scatter(with_axis(args, has, length)[0], index, length * node.shape[0])
    return reshape(sums, (length, *node.shape))


def _mapped_broadcast(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    old = node.args[0].shape
    aligned = reshape(args[0], (length, *(1,) * (node.ndim - len(old)), *old))
    return broadcast(aligned, (length, *node.shape))


def _mapped_concatenate(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    parts = [move_axis(part, 0, 1) for part in with_axis(args, has, length)]
    return move_axis(concatenate(parts), 0, 1)


def _simplify_reshape(x: Node, shape: Shape) -> Node | None:
    if x.op == "take" and x.args[0].ndim == 1:
        return take(x.args[0], reshape(x.args[1], shape))
    return reshape(x.args[0], shape) if x.op == "reshape" else None


def _simplify_transpose(x: Node, order: Shape) -> Node | None:
    long = [axis for axis in order if x.shape[axis] != 1]
    if long == sorted(long):
        return reshape(x, [x.shape[axis] for axis in order])
    if x.op == "transpose":
        return apply("transpose", x.args[0], static=(tuple(x.static[0][a] for a in order),))
    return None


FIRST = slice(0, 1)
# fmt: off
define("reshape", lambda node: lambda x: x.reshape(*node.shape, x.shape[-1]), lambda _, s: s,
       lambda node, g, _: reshape(g, node.args[0].shape), _simplify_reshape, moves=FIRST,
       mapped=lambda node, args, _, n: reshape(args[0], (n, *node.shape)))
define("broadcast", lambda node: lambda x: np.broadcast_to(x, (*node.shape, x.shape[-1])),
       lambda _, s: s, lambda node, g, _: unbroadcast(g, node.args[0].shape),
       lambda x, s: x if x.shape == s else x.args[0] if x.op == "broadcast" else None,
       moves=FIRST, mapped=_mapped_broadcast)
define("transpose", lambda node: lambda x: x.transpose(*node.static[0], -1),
       lambda shape, order: tuple(shape[axis] for axis in order),
       lambda node, g, _: apply("transpose", g, static=(tuple(np.argsort(node.static[0])),)),
       _simplify_transpose, moves=FIRST,
       mapped=lambda node, args, _, n: apply(
           "transpose", args[0], static=((0, *[axis + 1 for axis in node.static[0]]),)))
define("take", _take_kernel, lambda shape, index: index + shape[1:],
       lambda node, g, i: None if i else scatter(g, node.args[1], node.args[0].shape[0]),
       _simplify_take, moves=FIRST, mapped=_mapped_take)
define("scatter", _scatter_kernel, lambda shape, index, n: (n, *shape[len(index):]),
       lambda node, g, i: None if i else take(g, node.args[1]), _simplify_scatter,
       lambda node: (0, math.inf) if el.is_nonnegative(node.args[0]) else (-math.inf, math.inf),
       mapped=_mapped_scatter)
define("concatenate", lambda _: _concatenate,
       lambda *shapes: (sum(shape[0] for shape in shapes), *shapes[0][1:]), _piece,
       moves=slice(None), mapped=_mapped_concatenate)
# fmt: on
