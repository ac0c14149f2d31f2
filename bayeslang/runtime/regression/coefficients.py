"""The coefficients of a design, and their priors."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.numerics.matrices import triangle
from bayeslang.runtime import text
from bayeslang.runtime.regression.design import ONES, Column, orthogonalising
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.priors import WIDTH
from bayeslang.runtime.regression.script import remark, spelled

_LISTED = 8  # default priors that the summary lists one by one
_NEGLIGIBLE = 1e-7  # of a prior's width; a mean this small is rounding, and is written as 0


def add_coefficients(to: Predictor, columns: list[Column]) -> None:
    script = to.script
    columns = _without_intercept(to, columns) if to.has_cuts else columns
    if not columns:
        return
    labels, is_constant = [each.label for each in columns], columns == [ONES]
    if twice := [label for label, count in Counter(labels).items() if count > 1]:
        raise Problem("name", f"Two coefficients would be called {twice[0]}.", "Rename a column.")
    matrix, coef = to.name("X"), to.name("coef")
    if not is_constant:
        to.say_for_rows(f"data {matrix} = columns({', '.join(each.code for each in columns)})")
    laws = [to.given_for_coefficient(label) for label in labels]
    if all(laws):
        _declare(to, coef, labels, laws, remark(labels))
        product = f"{matrix} @ {coef}"
    else:
        design = np.ones((to.frame.size, 1)) if is_constant else script.numbers(matrix)
        default, mixing = _defaults(to, design, labels, np.array([not law for law in laws]))
        name, raw = script.give(to.name("mixing"), g.constant(mixing)), to.name("orthogonal")
        purpose = remark([f"{name} makes the columns orthogonal, for their default prior"])
        _declare(to, raw, labels, [law or default for law in laws], purpose)
        script.say(f"let {coef} = {name} @ {raw}{remark(labels)}")
        product = f"{matrix} @ {name} @ {raw}"
    to.summands.insert(0, f"{coef}[1]" if is_constant else product)
    to.coefficients.insert(0, (labels, script.value(coef)))


def _without_intercept(to: Predictor, columns: list[Column]) -> list[Column]:
    """Cuts stand in for it. Their default prior is for predictors about their means."""
    columns = [each for each in columns if each != ONES]
    if to.priors.law("cuts"):
        return columns
    to.centres = np.array([to.frame.mean(to.script.numbers(each.code)) for each in columns])
    return [
        Column(label, f"{code} - {spelled(centre)}")
        for (label, code), centre in zip(columns, to.centres, strict=True)
    ]


def _declare(to: Predictor, name: str, labels: list[str], laws: list[str], comment: str) -> None:
    places: dict[str, list[int]] = defaultdict(list)
    for place, law in enumerate(laws, 1):
        places[law].append(place)
    priors = {
        to.priors.in_order(law, [labels[i - 1] for i in at]): at for law, at in places.items()
    }
    if len(priors) == 1:
        to.script.say(f"param {name}[{len(laws)}] ~ {next(iter(priors))}{comment}")
    else:
        to.script.say(f"param {name}[{len(laws)}]{comment}")
        to.script.say(*[f"prior {name}[{at}] ~ {law}" for law, at in priors.items()])


def _defaults(to: Predictor, design: Array, labels: list[str], is_open: Array) -> tuple[str, Array]:
    """A law for independent draws, and the matrix from those to the coefficients that are open.

    A given prior takes one coefficient out, and leaves the joint prior of the others as it was.
    """
    frame, width = to.frame, WIDTH * to.scale
    distinct, inverse = orthogonalising(design, frame.weights)
    means = inverse @ (to.centre * frame.mean(design[:, distinct]) @ inverse)
    rows = is_open[distinct]
    root = inverse if rows.all() else triangle(inverse[rows].T).T
    mixing, centres = np.eye(len(labels)), np.zeros(len(labels))
    mixing[np.ix_(distinct[rows], distinct[rows])] = root
    centres[distinct[rows]] = np.linalg.solve(root, means[rows])
    centres[np.abs(centres) < _NEGLIGIBLE * width] = 0
    aliased = np.setdiff1d(np.flatnonzero(is_open), distinct)
    mixing[aliased, aliased] = [1 / frame.spread(design[:, j]) for j in aliased]
    if len(aliased):
        to.script.run.notes.append(
            f"The data cannot tell {text.listing([labels[j] for j in aliased])} from the terms "
            "before, so the priors decide how they share their effect."
        )
    places = np.flatnonzero(is_open)
    for j in places[:_LISTED]:
        mean, sd = mixing[j] @ centres, width * np.linalg.norm(mixing[j])
        to.priors.note(to.title(labels[j]), f"Normal({spelled(mean)}, {spelled(sd)})")
    if len(places) > _LISTED:
        to.priors.listed[to.title(f"{len(places) - _LISTED:,} more")] = "likewise"
    return f"Normal({spelled(centres[is_open] if centres.any() else 0)}, {spelled(width)})", mixing
