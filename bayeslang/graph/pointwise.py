"""Primitives that work element by element: value, partial derivatives, range and identities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslang.graph.node import (
    ANYWHERE,
    POSITIVE,
    Array,
    Bounds,
    Constant,
    Like,
    Node,
    apply,
    broadcast_shapes,
    constant,
    define,
    equals,
)

Operation = Callable[..., Node]
Partial = Callable[..., Like]  # of the arguments, then the result
_LINEAR = 80  # from here on softplus(x) is x, and exp would soon overflow in single precision
_ON_TRUTHS = {"number", "and", "or", "not", "where"}
_CASTING = {"add", "subtract", "multiply"}  # NumPy takes a truth value beside a number as 0 or 1


def elementwise(
    name: str,
    function: Callable[..., Array],
    *partials: Partial | None,
    bounds: Callable[..., Bounds] | Bounds | None = None,
    rising: bool = False,
    simplify: Callable[..., Node | None] | None = None,
    on_constants: Callable[..., Array] | None = None,
    **traits: Any,
) -> Operation:
    """Define a primitive. A partial that is None or absent is taken by finite differences.

    `rising` says that it never falls as an argument grows, which gives its range. `on_constants`
    stands in for `function` where every argument is known.
    """

    def kernel(node: Node) -> Callable[..., Array]:
        chosen = on_constants if on_constants and not node.free else function
        if name in _ON_TRUTHS or not any(arg.is_truth for arg in node.args):
            return chosen
        if name in _CASTING and any(arg.free and not arg.is_truth for arg in node.args):
            return chosen
        return lambda *values: chosen(*[value.astype(float, copy=False) for value in values])

    def range_of(node: Node) -> Bounds:
        if rising:
            low, high = function(*[np.array(arg.bounds, float) for arg in node.args])
            outer = bounds if isinstance(bounds, tuple) else ANYWHERE
            return np.fmax(low, outer[0]), np.fmin(high, outer[1])
        if callable(bounds):
            return bounds(*[arg.bounds for arg in node.args])
        return bounds or ANYWHERE

    def simplified(*args: Node) -> Node | None:
        simpler = simplify(*args) if simplify else None
        return _before_take(name, args) if simpler is None else simpler

    traits |= {"elementwise": True, "partials": partials}
    define(name, kernel, broadcast_shapes, simplify=simplified, bounds=range_of, **traits)
    return lambda *args: apply(name, *args)


def _before_take(name: str, args: tuple[Node, ...]) -> Node | None:
    """f(x[i]) is f(x)[i], which is cheaper when a few groups feed many rows."""
    arrays = [arg for arg in args if arg.shape]
    if not arrays or any(arg.op != "take" for arg in arrays):
        return None
    source, index = arrays[0].args
    if source.size >= arrays[0].size or index.free:
        return None
    if any(arg.args[1] is not index or arg.args[0].shape != source.shape for arg in arrays):
        return None
    return apply("take", apply(name, *[a.args[0] if a.shape else a for a in args]), index)


def is_nonnegative(node: Node) -> bool:
    return node.bounds[0] >= 0


def _product_bounds(a: Bounds, b: Bounds) -> Bounds:
    corners = [0.0 if x == 0 or y == 0 else x * y for x in a for y in b]
    return min(corners), max(corners)


def _reciprocal_bounds(a: Bounds) -> Bounds:
    if a[0] < 0 < a[1] or a[0] == a[1] == 0:
        return ANYWHERE
    return (1 / a[1] if a[1] else -math.inf), (1 / a[0] if a[0] else math.inf)


def _size_bounds(a: Bounds) -> Bounds:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _power_bounds(a: Bounds, b: Bounds) -> Bounds:
    if b[0] == b[1] and b[0] % 2 == 0:
        a = _size_bounds(a)
    if a[0] < 0:
        return ANYWHERE
    corners = np.power(np.abs(a)[:, None], np.array(b))  # abs, because -0.0 ** -1 is -inf
    return corners.min(), corners.max()


def _add(a: Node, b: Node) -> Node | None:
    if equals(a, 0) or equals(b, 0):
        return b if equals(a, 0) else a
    if b.op == "negative":
        return a - b.args[0]
    return b - a.args[0] if a.op == "negative" else None


def _complement(p: Node) -> Node | None:
    """1 - p for the inverse of a link, which keeps its digits where p is rounded to 1."""
    match p.op, p.args:
        case (("logistic" | "normal_cdf"), (x,)):
            return apply(p.op, -x)
        case "exp", (x,) if x.op == "log_exponential_cdf":
            return exp(-exp(x.args[0]))
    return None


def _subtract(a: Node, b: Node) -> Node | None:
    if a is b:
        return constant(0)
    if equals(a, 0) or equals(b, 0):
        return -b if equals(a, 0) else a
    if b.op == "subtract" and b.args[0] is a:
        return b.args[1]
    if equals(a, 1) and (rest := _complement(b)) is not None:
        return rest
    return a + b.args[0] if b.op == "negative" else None


def _multiply(a: Node, b: Node) -> Node | None:
    if not b.free:
        return b * a  # a constant stands first
    if a is b:
        return square(a)
    if equals(a, 0) or equals(a, 1):
        return a if equals(a, 0) else b
    if equals(a, -1):
        return -b
    if isinstance(a, Constant) and a.shape and equals(a, a.bounds[0]):
        return a.bounds[0] * b
    if not a.free and b.op == "multiply" and not b.args[0].free:
        return (a * b.args[0]) * b.args[1]
    return -a * b.args[0] if not a.free and b.op == "negative" else None


def _times(a: Node, b: Node) -> Node | None:
    plain = isinstance(a, Constant) and (equals(a, 0) or a.value.all())
    return a * b if plain or (-math.inf < b.bounds[0] and b.bounds[1] < math.inf) else None


def _divide(a: Node, b: Node) -> Node | None:
    if equals(b, 1) or equals(a, 0):
        return a
    if b.op == "exp" and a.op == "multiply" and b in a.args:  # as when a scale is taken out again
        return a.args[a.args[0] is b]
    return None


def _square(a: Node) -> Node | None:
    return a.args[0] if a.op == "sqrt" and is_nonnegative(a.args[0]) else None


def _minimum(a: Node, b: Node) -> Node | None:
    if a.bounds[1] <= b.bounds[0]:
        return a
    return b if b.bounds[1] <= a.bounds[0] else None


def _maximum(a: Node, b: Node) -> Node | None:
    if a.bounds[0] >= b.bounds[1]:
        return a
    return b if b.bounds[0] >= a.bounds[1] else None


def _power(a: Node, b: Node) -> Node | None:
    if b.free or not equals(b, exponent := b.bounds[0]):
        is_plain = a.op == "exp" or (a.op == "logistic" and a.size < b.size)
        return exp(times(b, log(a))) if is_plain else None
    if a.op == "exp":
        return exp(exponent * a.args[0])
    cases = {0: lambda: constant(1), 1: lambda: a, 2: lambda: square(a), 0.5: lambda: sqrt(a)}
    return cases[exponent]() if exponent in cases else None


def _log(a: Node) -> Node | None:
    """Take logarithms apart: it avoids underflow, and shows the statistics of a kernel."""
    match a.op, a.args:
        case "exp", (x,):
            return x
        case "logistic", (x,):
            return -softplus(-x)
        case "sqrt", (x,):
            return 0.5 * log(x)
        case "square", (x,) if is_nonnegative(x):
            return 2 * log(x)
        case "power", (x, p) if is_nonnegative(x):
            return times(p, log(x))
        case "multiply", (x, y) if is_nonnegative(x) and is_nonnegative(y):
            return log(x) + log(y)
        case "divide", (x, y) if is_nonnegative(x) and is_nonnegative(y):
            return log(x) - log(y)
        case "subtract", (one, x) if equals(one, 1):
            return apply("broadcast", log1p(-x), static=(a.shape,))
        case "add", (known, x) if not known.free and known.bounds[0] > 0 and x.op == "exp":
            return log(known) + softplus(x.args[0] - log(known))
        case "normal_cdf", (x,):
            return apply("log_normal_cdf", x)
        case "broadcast", (x,):
            return log(x)
    return None


def _log1p(a: Node) -> Node | None:
    if a.op == "negative" and (rest := _complement(a.args[0])) is not None:
        return log(rest)
    return softplus(a.args[0]) if a.op == "exp" else None


def _where(condition: Node, a: Node, b: Node) -> Node | None:
    if a is b or equals(condition, 1):
        return a
    return b if equals(condition, 0) else None


def _less(a: Node, b: Node) -> Node | None:
    if a.bounds[1] < b.bounds[0] or a.bounds[0] >= b.bounds[1]:
        return constant(a.bounds[1] < b.bounds[0])
    return None


def _at_most(a: Node, b: Node) -> Node | None:
    if a.bounds[1] <= b.bounds[0] or a.bounds[0] > b.bounds[1]:
        return constant(a.bounds[1] <= b.bounds[0])
    return None


def _connective(neutral: bool) -> Callable[[Node, Node], Node | None]:
    def simplify(a: Node, b: Node) -> Node | None:
        for known, other in ((a, b), (b, a)):
            if equals(known, neutral):
                return truth(other)
            if equals(known, not neutral):
                return constant(not neutral)
        return None

    return simplify


def _zero_first(a: Array, b: Array) -> Array:
    is_zero = a == 0
    return np.where(is_zero, 0.0, a * b) if is_zero.any() else a * b


def _times_kernel(a: Array, b: Array) -> Array:
    product = a * b
    if math.isnan(product.max(initial=0)):
        np.copyto(product, 0, where=a == 0)
    return product


def _logistic(x: Array) -> Array:
    result = np.negative(x)
    np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def _log1p_kernel(x: Array) -> Array:
    """On most processors NumPy vectorises log in single precision, but not log1p. What rounding
    takes from 1 + x is put back to first order (Goldberg 1991)."""
    if x.dtype != np.float32:
        return np.log1p(x)
    whole = 1 + x
    lost = np.fmax((x - (whole - 1)) / whole, -1)  # not NaN, where the log is infinite
    lost += np.log(whole, out=whole)
    return lost


def _softplus(x: Array) -> Array:
    result = _log1p_kernel(np.exp(x))
    return result if x.size and x.max() < _LINEAR else np.where(x > _LINEAR, x, result)


def log_added(a: Array, b: Array) -> Array:
    """As np.logaddexp, which is not vectorised and so is several times slower."""
    high = np.maximum(a, b)
    rest = np.minimum(a, b)
    rest -= high
    if math.isnan(rest.max(initial=0)):  # of two infinities
        np.fmin(rest, 0, out=rest)
    np.exp(rest, out=rest)
    high += _log1p_kernel(rest)
    return high


def _flat(*_: Node) -> float:
    return 0.0


def _one(*_: Node) -> float:
    return 1.0


# fmt: off
add = elementwise("add", np.add, _one, _one, rising=True, simplify=_add)
subtract = elementwise("subtract", np.subtract, _one, lambda a, b, y: -1.0, simplify=_subtract,
                       bounds=lambda a, b: (a[0] - b[1], a[1] - b[0]))
negative = elementwise("negative", np.negative, lambda a, y: -1.0, bounds=lambda a: (-a[1], -a[0]),
                       simplify=lambda a: a.args[0] if a.op == "negative" else None)
multiply = elementwise("multiply", np.multiply, lambda a, b, y: b, lambda a, b, y: a,
                       bounds=_product_bounds, simplify=_multiply)
# A product in which a zero first factor beats anything: 0 · log 0 = 0.
times = elementwise("times", _times_kernel, lambda a, b, y: b, lambda a, b, y: a,
                    bounds=_product_bounds, simplify=_times, on_constants=_zero_first)
divide = elementwise("divide", np.divide, lambda a, b, y: 1 / b, lambda a, b, y: -y / b,
                     bounds=lambda a, b: _product_bounds(a, _reciprocal_bounds(b)),
                     simplify=_divide)
power = elementwise("power", np.power, lambda a, b, y: times(b, a ** (b - 1)),
                    lambda a, b, y: times(y, log(a)), bounds=_power_bounds, simplify=_power)
square = elementwise("square", np.square, lambda a, y: 2 * a, simplify=_square,
                     bounds=lambda a: _power_bounds(a, (2, 2)))
sqrt = elementwise("sqrt", np.sqrt, lambda a, y: 0.5 / y, rising=True, bounds=POSITIVE,
                   simplify=lambda a: absolute(a.args[0]) if a.op == "square" else None)
absolute: Operation = elementwise("abs", np.abs, lambda a, y: sign(a), bounds=_size_bounds,
                                  simplify=lambda a: a if is_nonnegative(a) else None)
sign: Operation = elementwise("sign", np.sign, _flat, rising=True)
exp = elementwise("exp", np.exp, lambda a, y: y, rising=True)
expm1 = elementwise("expm1", np.expm1, lambda a, y: y + 1, rising=True)
log: Operation = elementwise("log", np.log, lambda a, y: 1 / a, rising=True, simplify=_log)
log1p = elementwise("log1p", _log1p_kernel, lambda a, y: 1 / (1 + a), rising=True, simplify=_log1p)
logistic: Operation = elementwise("logistic", _logistic, lambda a, y: y * logistic(-a),
                                  rising=True)
softplus = elementwise("softplus", _softplus, lambda a, y: logistic(a), rising=True)
log_add_exp = elementwise("log_add_exp", log_added, lambda a, b, y: exp(a - y),
                          lambda a, b, y: exp(b - y), rising=True)
sin = elementwise("sin", np.sin, lambda a, y: cos(a), bounds=(-1, 1))
cos: Operation = elementwise("cos", np.cos, lambda a, y: -sin(a), bounds=(-1, 1))
tan = elementwise("tan", np.tan, lambda a, y: 1 + square(y))
arctan = elementwise("arctan", np.arctan, lambda a, y: 1 / (1 + square(a)), rising=True)
tanh = elementwise("tanh", np.tanh, lambda a, y: 1 - square(y), rising=True)
floor = elementwise("floor", np.floor, _flat, rising=True)
ceil = elementwise("ceil", np.ceil, _flat, rising=True)
minimum = elementwise("minimum", np.minimum, lambda a, b, y: a <= b, lambda a, b, y: a > b,
                      rising=True, simplify=_minimum)
maximum = elementwise("maximum", np.maximum, lambda a, b, y: a >= b, lambda a, b, y: a < b,
                      rising=True, simplify=_maximum)

number = elementwise("number", lambda a: a.astype(float), _flat, bounds=lambda a: a)
less = elementwise("less", np.less, _flat, _flat, simplify=_less, truth=True)
at_most = elementwise("at_most", np.less_equal, _flat, _flat, simplify=_at_most, truth=True)
equal = elementwise("equal", np.equal, _flat, _flat, truth=True,
                    simplify=lambda a, b: constant(True) if a is b else None)
is_nan = elementwise("is_nan", np.isnan, _flat, truth=True)
both = elementwise("and", np.logical_and, _flat, _flat, simplify=_connective(True), truth=True)
either = elementwise("or", np.logical_or, _flat, _flat, simplify=_connective(False), truth=True)
elementwise("not", np.logical_not, _flat, truth=True,
            simplify=lambda a: truth(a.args[0]) if a.op == "not" else None)
where = elementwise("where", np.where, _flat, lambda c, a, b, y: truth(c), lambda c, a, b, y: ~c,
                    simplify=_where, moves=slice(1, 3))
# fmt: on


def truth(node: Node) -> Node:
    return node if node.is_truth else ~equal(node, 0)


def logit(p: Node) -> Node:
    return log(p) - log1p(-p)


def xlogy(a: Like, b: Like) -> Node:
    return times(a, log(b))


def guard(condition: Node, log_density: Like) -> Node:
    """The log density where the condition holds, and zero probability elsewhere."""
    return where(condition, log_density, -math.inf)


def is_guard(node: Node) -> bool:
    return node.op == "where" and equals(node.args[2], -math.inf)
