"""The lines of a working, each as plain text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.printing.latex import LatexPrinter, greek_letters_set, translate
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from bayeslang.graph import Array

_MOST_LISTED = 8  # elements along one axis; a longer array is cut short
_SIGNS = str.maketrans(
    {"∝": r"\propto ", "~": r"\sim ", "∫": r"\int ", "|": r"\mid ", "×": r"\times ", "≥": r"\ge "}
    | {"≤": r"\le ", "−": "-", "π": r"\pi ", "∑": r"\sum "}
)
_RESERVED = re.compile(r"[_&%#${}]")


class Total(sympy.Function):
    """The sum of its first argument over some rows. The second counts them."""


class Product(sympy.Function):
    """Of its argument, over the rows."""


class Listing(sympy.Function):
    """Its arguments, with commas between them."""


class Line(NamedTuple):
    label: str
    text: str
    latex: str
    cells: tuple[tuple[str, ...], ...] = ()  # when it is a table; the header comes first


def _positive_first(expr: Any, order: Any = None) -> list[Any]:
    return sorted(expr.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())


class _Plain(StrPrinter):
    _as_ordered_terms = staticmethod(_positive_first)

    def _print_Listing(self, listing: Any) -> str:
        return self.stringify(listing.args, ", ")

    def _print_Infinity(self, _: Any) -> str:
        return "inf"

    def _print_NegativeInfinity(self, _: Any) -> str:
        return "-inf"

    def _print_Product(self, product: Any) -> str:
        return f"prod({self._print(product.args[0])})"

    def _print_Float(self, number: Any) -> str:
        return f"{float(number):.6g}"

    def _print_Total(self, total: Any) -> str:
        return f"sum({self._print(total.args[0])})"

    def _print_Max(self, most: Any) -> str:
        return f"max({self.stringify(most.args, ', ')})"

    def _print_MatrixBase(self, matrix: Any) -> str:
        rows = [f"[{self.stringify(row, ', ')}]" for row in matrix.tolist()]
        return f"[{', '.join(rows)}]" if rows[1:] else rows[0]


class _Typeset(LatexPrinter):
    _as_ordered_terms = staticmethod(_positive_first)

    def _print_Listing(self, listing: Any) -> str:
        return ", ".join(map(self._print, listing.args))

    def _print_Product(self, product: Any) -> str:
        return rf"\prod_i {self.parenthesize(product.args[0], PRECEDENCE['Add'])}"

    def _print_Float(self, number: Any) -> str:
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{float(number):.6g}")

    def _print_Total(self, total: Any, exp: str = "") -> str:
        inside = rf"\sum_i {self.parenthesize(total.args[0], PRECEDENCE['Add'])}"
        return rf"\left({inside}\right)" + f"^{{{exp}}}" * bool(exp)

    def _print_Symbol(self, symbol: Any, style: str = "plain") -> str:
        """SymPy would take the ending of a longer name for an accent."""
        if re.fullmatch(r"[A-Za-z]\d*(_i)?", symbol.name):
            return super()._print_Symbol(symbol)
        name = symbol.name.removesuffix("_i")
        stem = translate(name) if name in greek_letters_set else rf"\mathrm{{{_escaped(name)}}}"
        return stem + "_{i}" * (name != symbol.name)

    def _print_Function(self, call: Any, exp: str = "") -> str:
        if not isinstance(call, sympy.core.function.AppliedUndef):
            return super()._print_Function(call, exp or None)
        name, args = _escaped(call.name), ", ".join(map(self._print, call.args))
        return rf"\operatorname{{{name}}}\left({args}\right)" + f"^{{{exp}}}" * bool(exp)


def _escaped(words: str) -> str:
    return _RESERVED.sub(r"\\\g<0>", re.sub(r"[\\^~]", " ", words))


def words_in_latex(words: str) -> str:
    return rf"\text{{{_escaped(words)}}}"


def plain(part: Any) -> str:
    if isinstance(part, str):
        return part
    return _Plain().doprint(part).replace("**", "^").replace("*", " ").replace("-", "−")


def _typeset(part: Any) -> str:
    return words_in_latex(part) if isinstance(part, str) else _Typeset().doprint(part)


def line(label: str, template: str, *parts: Any) -> Line:
    """Each {} of the template takes a formula, or words."""
    latex = template.translate(_SIGNS).format(*map(_typeset, parts))
    return Line(
        label, " ".join(template.format(*map(plain, parts)).split()).replace(" ,", ","), latex
    )


def table(label: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Line:
    every = [header, *rows]
    cells = tuple(tuple(map(plain, row)) for row in every)
    body = r" \\ ".join(" & ".join(map(_typeset, row)) for row in every)
    latex = rf"\begin{{array}}{{l{'r' * (len(header) - 1)}}} {body} \end{{array}}"
    return Line(label, "; ".join(", ".join(row) for row in cells), latex, cells)


def numbers(value: Array) -> Any:
    """A number or an array, to be shown."""
    array = np.asarray(value, float)
    if not array.ndim:
        return sympy.Float(array.item())
    if array.ndim > 2 or max(array.shape) > _MOST_LISTED:
        return sympy.Symbol(f"[{' by '.join(map(str, array.shape))} values]")
    return sympy.ImmutableMatrix(np.atleast_2d(array))
