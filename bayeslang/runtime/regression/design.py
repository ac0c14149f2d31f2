"""Design matrices: the columns that terms stand for, and the directions of their default prior."""

from __future__ import annotations

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.numerics.matrices import triangle
from bayeslang.runtime import coerce, text
from bayeslang.runtime.context import blaming
from bayeslang.runtime.regression.frame import Frame
from bayeslang.runtime.regression.script import column, spelled
from bayeslang.runtime.regression.terms import INTERCEPT, Terms, name_of, word_of
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Text
from bayeslang.signatures import match_arguments
from bayeslang.syntax import tree

MAX_COLUMNS = 5000  # the design is dense, and its prior takes their cube
_ALIASED = 1e-10  # the share of a column that is left by rounding, where others add up to it


class Column(NamedTuple):
    label: str
    code: str


ONES = Column("Intercept", "1")


def arguments_of(call: Any, signature: str) -> dict[str, tree.Expression]:
    """Those of a word that has a meaning in formulas, as written. Only the first is required."""
    formals = [part.split()[0] for part in signature[:-1].partition("(")[2].split(",")]
    named = {key.name: value for key, value in call.keywords}
    if any(not isinstance(each, tree.Number) for each in call.arguments[1:]):
        raise Problem("type", f"{word_of(call)} takes one predictor.", f"Write {signature}.")
    return match_arguments(signature, formals, formals[:1], call.arguments, named)


def _arguments_of_c(node: tree.Expression) -> dict[str, tree.Expression]:
    return arguments_of(node, "C(x, base =)") if word_of(node) == "C" else {}


def variable(frame: Frame, node: tree.Expression, scope: Scope) -> str:
    """Adds a predictor to the frame, and gives its key."""
    inner = arguments_of(node, "I(e)")["e"] if word_of(node) == "I" else node
    return frame.add(_arguments_of_c(node).get("x", inner), scope, name_of(node))


def coded(
    frame: Frame, node: tree.Expression, scope: Scope, has_base: bool = False
) -> list[Column]:
    """The columns of one predictor."""
    title = key = variable(frame, node, scope)
    value, code, base = frame.rows[key], column(key), 0
    declared = _arguments_of_c(node)
    if not declared and (not isinstance(value, Text) or value.stray):
        if coerce.numbers(value).ndim == 1:
            return [Column(key, code)]
        return [Column(f"{key}[{j}]", f"{code}[:, {j}]") for j in range(1, value.shape[1] + 1)]
    levels = list(frame.levels(key))
    if "base" in declared:
        at = text.positions_of(frame.run, frame.run.evaluate(declared["base"], scope), levels)
        title, base = f"C({name_of(declared['x'])})", coerce.count(at, "The base of C")
    if has_base:
        del levels[base]
    return [Column(f"{title}[{label_text(x)}]", f"({code} == {spelled(x)})") for x in levels]


def columns_of(frame: Frame, terms: Terms, scope: Scope) -> list[Column]:
    """A category loses its base level where the term without it stands for that level."""
    found: list[Column] = []
    present = set(terms)
    for names, term in terms.items():
        factors = []
        for node in term:
            with blaming(node.span):
                factors.append(coded(frame, node, scope, names - {name_of(node)} in present))
        if len(term) == 1 and variable(frame, term[0], scope) in frame.categories:
            present.add(INTERCEPT)  # its columns add up to one
        if len(found) + math.prod(map(len, factors)) > MAX_COLUMNS:
            message = f"This formula has more than {MAX_COLUMNS:,} coefficients."
            raise Problem("limit", message, "Give many levels group effects, as in (1 | g).")
        found += [times(*parts) for parts in product(*factors)]
    g.require_size([frame.size, len(found)])
    return found


def times(*parts: Column) -> Column:
    if not parts:
        return ONES
    return Column(":".join(part.label for part in parts), " * ".join(part.code for part in parts))


def orthogonalising(design: Array, weights: Array) -> tuple[Array, Array]:
    """Which columns the earlier ones do not add up to, and the matrix that turns those into
    orthogonal columns with a mean square of 1.

    Equal, independent priors on the coefficients of these are Zellner's (1986) g-prior, which is
    the same whatever the predictors' units, origins and base levels.
    """
    upper = triangle(design * np.sqrt(weights / weights.sum())[:, None])
    basis, kept = np.zeros((len(upper), 0)), []
    for j, whole in enumerate(upper.T):
        rest = whole - basis @ (whole @ basis)
        rest -= basis @ (rest @ basis)  # twice is enough for Gram-Schmidt
        if np.linalg.norm(rest) > _ALIASED * np.linalg.norm(whole):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(j)
    return np.array(kept, int), np.linalg.inv(np.triu(basis.T @ upper[:, kept]))
