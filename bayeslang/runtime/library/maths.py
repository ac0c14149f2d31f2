"""Functions of numbers, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.functions import log_choose
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.events import rounded
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.operators import elementwise
from bayeslang.runtime.values import Value


def _unary(name: str, operation: Callable[[Node], Node], doc: str, example: str) -> None:
    def body(run: Context, x: Value) -> Value:
        return elementwise(run, name, operation, x)

    body.__name__, body.__doc__ = name, doc
    built_in(example, elementwise=True)(body)


def _logit(p: Node) -> Node:
    return p.args[0] if p.op == "logistic" else g.log(p) - g.log1p(-p)


_factorial = g.elementwise(
    "factorial",
    lambda n: np.where(n > -1, g.special("gamma")(n + 1), np.nan),
    lambda n, value: value * g.digamma(n + 1),
    bounds=(0, math.inf),
)

_unary("abs", g.absolute, "The absolute value.", "abs(-2)")
_unary("sign", g.sign, "-1, 0 or 1, by the sign of x.", "sign([-3, 0, 2])")
_unary("sqrt", g.sqrt, "The square root.", "sqrt(2)")
_unary("exp", g.exp, "e to the power x.", "exp(1)")
_unary("log", g.log, "The natural logarithm.", "log(10)")
_unary("log1p", g.log1p, "log(1 + x), accurate for a small x.", "log1p(1e-20)")
_unary("expm1", g.expm1, "exp(x) - 1, accurate for a small x.", "expm1(1e-20)")
_unary("sin", g.sin, "The sine of an angle in radians.", "sin(pi / 6)")
_unary("cos", g.cos, "The cosine of an angle in radians.", "cos(pi / 3)")
_unary("tan", lambda x: g.sin(x) / g.cos(x), "The tangent of an angle in radians.", "tan(pi / 4)")
_unary("atan", g.arctan, "The angle, in radians, whose tangent is x.", "atan(1)")
_unary("tanh", g.tanh, "The hyperbolic tangent.", "tanh(1)")
_unary("floor", g.floor, "The largest whole number not above x.", "floor(2.7)")
_unary("ceil", g.ceil, "The smallest whole number not below x.", "ceil(2.1)")
_unary("logit", _logit, "The log odds, log(x / (1 - x)).", "logit(0.75)")
_unary("logistic", g.logistic, "The inverse of logit, 1 / (1 + exp(-x)).", "logistic(0)")
_unary("lgamma", g.lgamma, "The logarithm of the gamma function.", "exp(lgamma(5))")
_unary("digamma", g.digamma, "The derivative of lgamma.", "digamma(1)")
_unary("factorial", _factorial, "1 * 2 * … * x; for a fraction, gamma(x + 1).", "factorial(5)")


def _logarithm(run: Context, x: Value, base: int, exact: Callable[[Array], Array]) -> Value:
    """A known power of the base gives a whole number, which a ratio of logarithms may miss."""

    def logarithm(x: Node) -> Node:
        return g.opaque(exact, x.shape, x + 0.0) if run.is_known(x) else g.log(x) / math.log(base)

    return elementwise(run, f"log{base}", logarithm, x)


@built_in("log10(1000)", elementwise=True)
def log10(run: Context, x: Value) -> Value:
    """The logarithm to base 10."""
    return _logarithm(run, x, 10, np.log10)


@built_in("log2(8)", elementwise=True)
def log2(run: Context, x: Value) -> Value:
    """The logarithm to base 2."""
    return _logarithm(run, x, 2, np.log2)


@built_in("round(2.345, 1)", elementwise=True)
def round_(run: Context, x: Value, digits: float = 0) -> Value:
    """The nearest number with this many decimals. A half rounds away from zero."""
    if digits % 1 > 0:
        hint = "For the nearest multiple of h, write h * round(x / h)."
        raise Problem("value", "The digits of round must be a whole number.", hint)
    scale = 10.0 ** min(max(digits, -300), 300)

    def nearest(x: Node) -> Node:
        if x.free:
            return rounded(x, scale)
        # A half is one as written, such as 1.005, though its float lies a little lower.
        steps = g.floor(g.absolute(x) * scale)
        steps = steps + (g.absolute(x) >= (steps + 0.5) / scale)
        return g.where(steps < 2.0**52, g.sign(x) * steps / scale + 0.0, x)

    return elementwise(run, "round", nearest, x)


@built_in("lbeta(2, 3)", elementwise=True)
def lbeta(run: Context, a: Value, b: Value) -> Value:
    """The logarithm of the beta function."""
    return elementwise(run, "lbeta", g.lbeta, a, b)


def _whole_ways(n: Array, k: Array, rough: Array) -> Array:
    """Rounding makes a small count exact. Larger ones are recounted, while a float holds them."""
    n, k = np.broadcast_arrays(n, k)
    is_whole = (n % 1 == 0) & (k % 1 == 0)
    ways = np.where(is_whole, np.round(rough), rough)
    large = is_whole & (ways > 1e6) & (ways < 2.0**54) & (k >= 0) & (k <= n)
    ways[large] = [math.comb(int(a), int(b)) for a, b in zip(n[large], k[large], strict=True)]
    return ways


@built_in("choose(5, 2)", elementwise=True)
def choose(run: Context, n: Value, k: Value) -> Value:
    """The number of ways to pick k things out of n."""

    def ways(n: Node, k: Node) -> Node:
        count = g.exp(log_choose(n, k))
        if run.is_known(count):
            count = g.opaque(_whole_ways, count.shape, n, k, count)
        return g.where((n >= 0) & ((k < 0) | (k > n)), 0.0, count)

    return elementwise(run, "choose", ways, n, k)


@built_in("mod(7, 3)", elementwise=True)
def mod(run: Context, x: Value, divisor: Value) -> Value:
    """The remainder of x, with the sign of the divisor."""
    return elementwise(run, "mod", lambda a, b: a - b * g.floor(a / b), x, divisor)
