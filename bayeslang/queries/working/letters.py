"""A graph in SymPy, with letters for its known values. An array is written as its row i."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import sympy

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.graph import Array, Node, Variable
from bayeslang.provenance import TIE
from bayeslang.queries.working.writing import Total, numbers

Expr = Any  # of SymPy
_SAFEGUARD = 1e9  # a formula compares with a number beyond this only to keep floats in range
_PLAIN_DENOMINATOR = 100  # a number with a larger one reads better as a decimal
_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "add": operator.add, "subtract": operator.sub, "negative": operator.neg,
    "multiply": operator.mul, "times": operator.mul, "divide": operator.truediv,
    "power": operator.pow, "square": lambda x: x**2, "sqrt": sympy.sqrt, "abs": sympy.Abs,
    "exp": sympy.exp, "expm1": lambda x: sympy.exp(x) - 1,
    "log": sympy.log, "log1p": lambda x: sympy.log(1 + x),
    "logistic": lambda x: 1 / (1 + sympy.exp(-x)),
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "lgamma": lambda x: sympy.log(sympy.gamma(x)),
    "lbeta": lambda a, b: sympy.log(sympy.Function("B")(a, b)),
}  # fmt: skip
_UNSEEN = ("broadcast", "reshape", "number", "intact")  # they change no element


class Unwritable(Exception):
    """The expression has no formula."""


def terms(expr: Expr, fully: bool = False) -> tuple[Expr, ...]:
    """With products and logarithms multiplied out; `fully`, squares too."""
    if fully:
        expr = expr.replace(Total, lambda row, rows: total(sympy.expand(row), rows))
    return sympy.Add.make_args(sympy.expand(expr, multinomial=fully, force=True, power_exp=fully))


def total(row: Expr, rows: Expr) -> Expr:
    """The sum over the rows, with whatever is the same in each taken out of it."""
    varying = [symbol for symbol in row.free_symbols if symbol.name.endswith("_i")]
    pairs = [term.as_independent(*varying, as_Add=False) for term in terms(row)]
    return sympy.Add(*[fixed * (rows if rest == 1 else Total(rest, rows)) for fixed, rest in pairs])


class Letters:
    def __init__(self, unknowns: dict[str, Variable]) -> None:
        self.values: dict[Expr, Array] = {}
        self.unknowns = {
            name: _symbol(name, bool(v.shape), v.bounds[0] >= 0) for name, v in unknowns.items()
        }
        self._taken = set(unknowns)
        self._of: dict[Node, Expr] = {}

    def _fresh(self, stem: str) -> str:
        names = (f"{stem}{i if i > 1 else ''}" for i in count(1))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def letter(self, stem: str, value: Array) -> Expr:
        symbol = _symbol(self._fresh(stem), bool(np.ndim(value)), bool(np.all(value > 0)))
        self.values[symbol] = value
        return symbol

    def value(self, expr: Expr) -> Array:
        """Any unknown in it counts as 1."""
        known = dict.fromkeys(self.unknowns.values(), 1.0) | self.values
        sums = {"Total": lambda row, _: np.sum(row), "max": np.max, "min": np.min}
        used = list(expr.free_symbols)
        return sympy.lambdify(used, expr, [sums, "numpy"], dummify=True)(*map(known.get, used))

    def formula(self, node: Node) -> Expr:
        if node not in self._of:
            self._of[node] = self._formula(node)
        return self._of[node]

    def _formula(self, node: Node) -> Expr:
        args = node.args
        if not node.free:
            return self._known(node)
        if isinstance(node, Variable):
            return self.unknowns.get(node.name) or sympy.Symbol(node.name)
        if node.op in _UNSEEN:
            return self.formula(args[0])
        if node.op in ("opaque", "scan", "ode", "concatenate", "scatter"):
            raise Unwritable
        if g.is_guard(node) or (
            node.op == "where" and not args[2].free and np.isnan(g.value_of(args[2])).all()
        ):
            return self.formula(args[1])
        if node.op in ("minimum", "maximum", "log_add_exp") and _is_safeguard(node):
            return self.formula(next(arg for arg in args if arg.free))
        if node.op == "sum" and not node.shape:
            return total(self.formula(args[0]), sympy.Integer(args[0].size))
        if node.op == "matmul" and not node.shape:
            return total(self.formula(args[0] * args[1]), sympy.Integer(args[0].size))
        if node.op in ("take", "matmul"):
            return self._element(node)
        if not node.primitive.elementwise or node.op == "where":
            raise Unwritable
        return _OPERATIONS.get(node.op, sympy.Function(node.op))(*map(self.formula, args))

    def _known(self, node: Node) -> Expr:
        low, high = node.bounds
        if low < high:
            return self.letter("x", g.value_of(node))
        simple = sympy.Rational(low).limit_denominator(_PLAIN_DENOMINATOR)
        return simple if np.isclose(float(simple), low, TIE, 0) else numbers(low)

    def _element(self, node: Node) -> Expr:
        """One of an unknown's elements, or of its product with a known matrix."""
        whole, other = node.args if node.op == "take" else node.args[::-1]
        whole = whole.args[0] if whole.op in _UNSEEN else whole
        if not isinstance(whole, Variable) or other.free:
            raise Unwritable
        if not other.shape:
            return self.named(f"{whole.name}[{int(g.value_of(other)) + 1}]", node)
        if node.op == "matmul":
            return self.named(f"({self._fresh('X')} {whole.name})", node)
        return self.named(f"{whole.name}[{self._fresh('g')}]", node)

    def named(self, name: str, node: Node) -> Expr:
        """A function of unknowns as one more unknown, whose formula is not shown."""
        self._of[node] = self.unknowns[name] = _symbol(name, bool(node.shape), node.bounds[0] >= 0)
        return self._of[node]

    def formula_or_name(self, node: Node) -> Expr:
        try:
            return self.formula(node)
        except Unwritable:
            given = ", ".join(v.name for v in g.in_order(node.free))
            return self.named(f"{self._fresh('f')}({given})", node)

    def log_density(self, dist: Distribution, x: Expr, args: list[Expr]) -> Expr:
        """Of one row, within the support."""
        if not isinstance(dist, Member) or max(dist.ranks) > 1:
            raise Unwritable
        family = dist.family
        ranges = [(each.low, each.high) for each in family.arguments.values()]
        shapes = [
            arg.shape[arg.ndim - rank :] for arg, rank in zip(dist.args, dist.ranks, strict=True)
        ]
        point = Variable("x", dist.event_shape, dist.support.bounds)
        holders = [Variable("argument", *each) for each in zip(shapes, ranges, strict=True)]
        self._of |= dict(zip([point, *holders], [x, *args], strict=True))
        return self.formula(family.log_density(point, *holders))


def _symbol(name: str, has_rows: bool, is_positive: bool) -> Expr:
    return sympy.Symbol(name + "_i" * has_rows, real=True, positive=is_positive or None)


def _is_safeguard(node: Node) -> bool:
    least = np.log(_SAFEGUARD) if node.op == "log_add_exp" else _SAFEGUARD
    return any(not arg.free and abs(arg.bounds[0]) > least for arg in node.args)
