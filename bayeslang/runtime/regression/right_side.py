"""The right side of a formula, term by term, into a linear predictor."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import Any

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.runtime.context import blaming
from bayeslang.runtime.regression import design, groups, terms
from bayeslang.runtime.regression.coefficients import add_coefficients
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.script import column
from bayeslang.runtime.regression.special_terms import SPECIAL_TERMS, Use
from bayeslang.runtime.values import Quoted
from bayeslang.syntax import tree


def add_terms(to: Predictor, formula: Quoted, guess: Array, has_units: bool = False) -> None:
    """`guess` is the predictor as the outcome alone suggests it; it places the default priors."""
    frame, scope = to.frame, formula.scope
    plain, special = _sorted_out(terms.with_intercept(formula.node.terms))
    for node in special.pop("offset", []):
        with blaming(node.span):
            key = design.variable(frame, design.arguments_of(node, "offset(e)")["e"], scope)
            guess = guess - frame.numbers(key)
            to.summands.append(column(key))
    to.centre, to.scale = float(frame.mean(guess)), frame.spread(guess) if has_units else 1.0
    if to.has_cuts:
        plain = {terms.INTERCEPT: ()} | plain
    columns = design.columns_of(frame, plain, scope)
    to.terms += [[design.variable(frame, node, scope) for node in term] for term in plain.values()]
    varying = special.pop("|", [])
    for node in chain(*special.values()):
        signature, definition = SPECIAL_TERMS[word := terms.word_of(node)]
        with blaming(node.span):
            columns += definition(Use(to, scope, word, design.arguments_of(node, signature))) or []
    add_coefficients(to, columns)
    for node in varying:
        with blaming(node.span):
            if any(_sorted_out(terms.expanded(side))[1] for side in (node.left, node.right)):
                raise Problem("type", "Only plain terms and columns can stand around a |.")
            groups.add_effects(to, node, scope)
    to.script.say(to.lines()[-1])


def _sorted_out(whole: terms.Terms) -> tuple[terms.Terms, dict[str, list[Any]]]:
    """The plain terms; and the others by their word, which is | for those that vary by group."""
    plain = dict(whole)
    special: dict[str, list[Any]] = defaultdict(list)
    for names, term in whole.items():
        for node in term:
            word = "|" if isinstance(node, tree.Binary) else terms.word_of(node)
            if word not in ("|", "offset", *SPECIAL_TERMS):
                continue
            if len(term) > 1:
                hint = "For a curve in each group, write g + s(x, by = g)."
                raise Problem("type", "This cannot be part of an interaction.", hint, node.span)
            special[word] += plain.pop(names)
    return plain, special
