"""Immutable expression nodes. Equal expressions are one object, and constants fold at once.

At run time every value carries one more axis, the last, for the batch: a node of shape (n,) is an
array of shape (n, batch), or (n, 1) when it is the same at every point.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayeslang.errors import Problem
from bayeslang.provenance import EXACT, SOLVED, Provenance, roughest

Array: TypeAlias = Any  # an ndarray, or the scalar that NumPy makes of one
Shape: TypeAlias = tuple[int, ...]
Bounds: TypeAlias = tuple[float, float]
Like: TypeAlias = "Node | float | np.ndarray"

ANYWHERE: Bounds = (-math.inf, math.inf)
POSITIVE: Bounds = (0.0, math.inf)
UNIT: Bounds = (0.0, 1.0)
MAX_ELEMENTS = 150_000_000  # 1.2 GB; ten million rows by ten columns fit
MAX_AXES = 30  # some of NumPy stops at 32, and the batch takes one
_REMEMBERED = 2048  # numbers, and results of operations on single numbers
_SHARED_UP_TO = 64  # larger constants, positions aside, are told apart by identity, not by content


class Work(NamedTuple):
    calls: int  # of NumPy, whatever the batch
    operations: int  # on elements, for one point


class Primitive(NamedTuple):
    """Everything that the engine knows about one operation."""

    name: str
    kernel: Callable[[Node], Callable[..., Array]]  # the batched NumPy function for this node
    shape: Callable[..., Shape]  # from the arguments' shapes, then the static values
    pullback: Callable[[Node, Node, int], Node | None] | None = None  # None: finite differences
    simplify: Callable[..., Node | None] | None = None
    bounds: Callable[[Node], Bounds] | None = None
    mapped: Callable[..., Node] | None = None  # see `vectorise`
    elementwise: bool = False
    moves: slice | None = None  # the arguments whose elements it only rearranges
    truth: bool = False
    partials: tuple[Callable[..., Like] | None, ...] = ()  # an elementwise one's, for its pullback
    work: Callable[[Node], Work] | None = None  # beyond one call, and one operation an element
    rougher: Callable[[Node], Callable[..., Array]] | None = None  # a kernel off by its error


PRIMITIVES: dict[str, Primitive] = {}
_serials = itertools.count()
_interned: weakref.WeakValueDictionary[Any, Node] = weakref.WeakValueDictionary()


def define(name: str, *fields: Any, **traits: Any) -> None:
    PRIMITIVES[name] = Primitive(name, *fields, **traits)


class Node:
    """An operation on other nodes; `free` holds the variables that it depends on."""

    __array_ufunc__ = None  # NumPy defers to the operators below
    op = ""
    args: tuple[Node, ...] = ()
    static: tuple[Any, ...] = ()
    free: frozenset[Variable] = frozenset()
    is_truth = False
    primitive: Primitive

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.size = require_size(shape) if shape else 1
        self.serial = next(_serials)  # arguments are older than their users

    @functools.cached_property
    def bounds(self) -> Bounds:
        """The range of its elements; whoever builds the node may know a narrower one."""
        return ANYWHERE

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})"

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value")

    def __add__(self, other: Like) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: Like) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Like) -> Node:
        return apply("subtract", self, other)

    def __rsub__(self, other: Like) -> Node:
        return apply("subtract", other, self)

    def __mul__(self, other: Like) -> Node:
        return apply("multiply", self, other)

    def __rmul__(self, other: Like) -> Node:
        return apply("multiply", other, self)

    def __truediv__(self, other: Like) -> Node:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Like) -> Node:
        return apply("divide", other, self)

    def __pow__(self, other: Like) -> Node:
        return apply("power", self, other)

    def __rpow__(self, other: Like) -> Node:
        return apply("power", other, self)

    def __neg__(self) -> Node:
        return apply("negative", self)

    def __lt__(self, other: Node | Array) -> Node:
        return apply("less", self, other)

    def __le__(self, other: Node | Array) -> Node:
        return apply("at_most", self, other)

    def __gt__(self, other: Node | Array) -> Node:
        return apply("less", other, self)

    def __ge__(self, other: Node | Array) -> Node:
        return apply("at_most", other, self)

    def __and__(self, other: Like) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Like) -> Node:
        return apply("or", self, other)

    def __invert__(self) -> Node:
        return apply("not", self)


class Constant(Node):
    """A known array. One that inference produced carries its `method` and its `error`."""

    op = "constant"

    def __init__(self, value: Array, error: Array = None, method: Provenance | None = None) -> None:
        self.value = np.asarray(value)
        super().__init__(self.value.shape)
        self.is_truth = self.value.dtype == bool
        self.error = error
        self.method = method
        if method and method.least_error and not self.is_truth:
            least = method.least_error * np.nan_to_num(np.abs(self.value), posinf=0)
            self.error = least if error is None else np.maximum(error, least)

    @functools.cached_property
    def bounds(self) -> Bounds:
        low, high = (self.value.min(), self.value.max()) if self.size else ANYWHERE
        return (float(low), float(high)) if low <= high else ANYWHERE

    def __repr__(self) -> str:
        return str(self.value) if self.size < 5 else f"constant{self.shape}"


class Variable(Node):
    op = "variable"

    def __init__(
        self, name: str, shape: Shape = (), bounds: Bounds = ANYWHERE, discrete: bool = False
    ) -> None:
        super().__init__(shape)
        self.name = name
        self.bounds = (float(bounds[0]), float(bounds[1]))
        self.discrete = discrete
        self.free = frozenset([self])

    def __repr__(self) -> str:
        return self.name


def require_size(shape: Sequence[float]) -> int:
    size = math.prod(shape)
    if len(shape) > MAX_AXES:
        message = f"This needs an array with more than {MAX_AXES} axes."
        raise Problem("limit", message, "To join vectors end to end, write concat(a, b).")
    if max(size, *shape, 0) > MAX_ELEMENTS:
        raise Problem(
            "limit",
            f"This needs an array of {max(size, *shape):.3g} elements; "
            f"the limit is {MAX_ELEMENTS:,}.",
            "Work with fewer values at a time.",
        )
    return int(size)


def constant(value: Any) -> Constant:
    """The node of a number or an array: floats, or truth values."""
    array = np.asarray(value)
    return shared(array if array.dtype == bool else array.astype(float, copy=False))


def shared(array: Array) -> Constant:
    is_large = array.size > _SHARED_UP_TO
    if is_large and array.dtype != np.intp:
        return Constant(array)
    sample = array.flat[:: array.size // _SHARED_UP_TO] if is_large else array
    key = (array.dtype.char, array.shape, sample.tobytes())
    found = _interned.get(key)
    if found is None or (is_large and not np.array_equal(value_of(found), array)):
        found = _interned[key] = Constant(array)
    assert isinstance(found, Constant)
    return found


def as_node(value: Like) -> Node:
    """Python's numbers are remembered, except zero, which a cache cannot tell from -0.0."""
    if isinstance(value, Node):
        return value
    return _number(value) if isinstance(value, int | float) and value else constant(value)


_number = functools.lru_cache(_REMEMBERED, typed=True)(constant)


def broadcast_shapes(*shapes: Shape) -> Shape:
    longest = max(shapes, key=len)
    if all(not shape or shape == longest for shape in shapes):
        return longest
    return np.broadcast_shapes(*shapes)


def as_constant(node: Node) -> Constant:
    assert isinstance(node, Constant), node
    return node


def value_of(node: Node) -> Array:
    """The array of a node that depends on no variable."""
    return as_constant(node).value


def numbers(value: Array) -> Array:
    """As floats, of the precision that it has."""
    return value if value.dtype.kind == "f" else value.astype(float)


def error_of(node: Node) -> Array:
    """That of each element of a known value."""
    error = as_constant(node).error
    return np.broadcast_to(0.0 if error is None else error, node.shape)


def method_of(node: Node) -> Provenance:
    """That behind a known value; one that no inference made is exact."""
    return as_constant(node).method or EXACT


def equals(node: Node, number: float) -> bool:
    """Whether the node is known, and has this value in every element."""
    return isinstance(node, Constant) and node.bounds == (number, number)


def apply(name: str, *operands: Like, static: tuple[Any, ...] = ()) -> Node:
    primitive = PRIMITIVES[name]
    args = tuple([as_node(operand) for operand in operands])
    if free := free_in(args):
        found = _interned.get((name, args, static))
        return _build(primitive, args, static, free) if found is None else found
    is_small = primitive.elementwise and all(arg.size == 1 for arg in args)
    return _fold_numbers(name, args) if is_small else _build(primitive, args, static, free)


@functools.lru_cache(_REMEMBERED)
def _fold_numbers(name: str, args: tuple[Node, ...]) -> Node:
    """Rewrites do the same small sums over and over."""
    return _build(PRIMITIVES[name], args, (), frozenset())


def _build(
    primitive: Primitive, args: tuple[Node, ...], static: tuple[Any, ...], free: frozenset[Variable]
) -> Node:
    name = primitive.name
    node = Node(primitive.shape(*[arg.shape for arg in args], *static))
    node.op, node.primitive, node.args, node.static, node.free = name, primitive, args, static, free
    moved = args[primitive.moves] if primitive.moves else ()
    node.is_truth = primitive.truth or (bool(moved) and all(arg.is_truth for arg in moved))
    if not free:
        return _fold(node)
    if primitive.simplify and (simpler := primitive.simplify(*args, *static)) is not None:
        if simpler.is_truth and not node.is_truth:
            simpler = apply("number", simpler)
        if simpler.shape != node.shape:
            return apply("broadcast", simpler, static=(node.shape,))
        return simpler
    if node.is_truth:
        node.bounds = (0.0, 1.0)
    elif moved:
        node.bounds = (min(a.bounds[0] for a in moved), max(a.bounds[1] for a in moved))
    elif primitive.bounds:
        with np.errstate(all="ignore"):
            low, high = primitive.bounds(node)
        node.bounds = (max(-math.inf, float(low)), min(math.inf, float(high)))  # NaN: no bound
    _interned[name, args, static] = node
    return node


def _fold(node: Node) -> Constant:
    """Evaluate an operation on constants, and carry their errors through it."""
    args: Any = node.args
    kernel, rougher = node.primitive.kernel(node), node.primitive.rougher

    def run(values: Sequence[Array], kernel: Callable[..., Array] = kernel) -> Array:
        with np.errstate(all="ignore"):
            return kernel(*[value[..., None] for value in values])[..., 0]

    values = [arg.value for arg in args]
    result = run(values)
    methods = [SOLVED if rougher else None, *[arg.method for arg in args]]
    if not any(methods):
        return shared(result)
    error = np.zeros(result.shape)
    if rougher:
        error += np.abs(run(values, rougher(node)) - result)
    for i, arg in enumerate(args):
        if arg.error is not None and np.any(arg.error) and not node.is_truth:
            shifted = run([*values[:i], np.asarray(arg.value + arg.error), *values[i + 1 :]])
            finite = np.isfinite(result) & np.isfinite(shifted)
            error += np.abs(np.where(finite, shifted, 0) - np.where(finite, result, 0))
    return Constant(result, error, roughest(methods))


def free_in(nodes: Iterable[Node]) -> frozenset[Variable]:
    free: frozenset[Variable] = frozenset()
    for node in nodes:
        if not node.free <= free:
            free = free | node.free if free else node.free
    return free


def in_order(variables: Iterable[Variable]) -> list[Variable]:
    """Oldest first, so that runs repeat exactly."""
    return sorted(variables, key=lambda variable: variable.serial)


def walk(roots: Iterable[Node], enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """The nodes reachable through those that `enter` accepts, arguments before their users."""
    seen: set[Node] = set()
    order: list[Node] = []
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enter(node):
                stack.extend([(arg, False) for arg in reversed(node.args)])
    return order


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    return apply(node.op, *args, static=node.static)


def substitute_all(roots: Sequence[Node], replacements: Mapping[Any, Node]) -> list[Node]:
    """Replace variables, or whole subexpressions, and simplify again."""
    touched = free_in(replacements)
    new = dict(replacements)
    for node in walk(roots, lambda n: n not in replacements and not touched.isdisjoint(n.free)):
        if node not in new and any(arg in new for arg in node.args):
            new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [new.get(root, root) for root in roots]


def substitute(root: Node, replacements: Mapping[Any, Node]) -> Node:
    return substitute_all([root], replacements)[0]
