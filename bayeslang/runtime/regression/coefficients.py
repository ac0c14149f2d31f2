"""The coefficients of a design, and their priors."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.numerics.rules import triangle
from bayeslang.runtime import text
from bayeslang.runtime.regression.design import ONES, Column, orthogonalising
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.priors import WIDTH
from bayeslang.runtime.regression.script import remark, spelled

_LISTED = 8  # default priors that the summary lists one by one


def add_coefficients(to: Predictor, columns: list[Column]) -> None:
    script, frame = to.script, to.frame
    skipped = int(to.has_cuts and columns[:1] == [ONES])  # the cuts stand in for the intercept
    labels = [each.label for each in columns[skipped:]]
    if not labels:
        return
    if twice := [label for i, label in enumerate(labels) if label in labels[:i]]:
        raise Problem("name", f"Two coefficients would be called {twice[0]}.", "Rename a column.")
    codes = [each.code for each in columns[skipped:]]
    if skipped and to.priors.law("cuts") is None:
        to.centres = np.array([frame.mean(script.numbers(code)) for code in codes])
        codes = [f"{code} - {spelled(x)}" for code, x in zip(codes, to.centres, strict=True)]
    is_constant, matrix = codes == [ONES.code], "[1]"
    if not is_constant:
        matrix = to.name("X")
        to.say_for_rows(f"data {matrix} = columns({', '.join(codes)})")
    laws = [to.given_for_coefficient(label) for label in labels]
    coef, product = to.name("coef"), ""
    if all(laws):
        _declare(to, coef, labels, laws)
    else:
        design = np.ones((frame.size, 1)) if is_constant else script.numbers(matrix)
        mixing = script.give(to.name("mixing"), g.constant(_defaults(to, design, labels, laws)))
        script.say(f"# {mixing} makes the columns of {matrix} orthogonal, for their default priors")
        _declare(to, raw := to.name("orthogonal"), [], laws)
        script.say(f"let {coef} = {mixing} @ {raw}{remark(labels)}")
        product = f"{matrix} @ {mixing} @ {raw}"
    to.summands.insert(0, f"{coef}[1]" if is_constant else product or f"{matrix} @ {coef}")
    to.coefficients.insert(0, (labels, script.value(coef)))


def _declare(to: Predictor, name: str, labels: list[str], laws: list[str]) -> None:
    places: dict[str, list[int]] = {}
    for place, law in enumerate(laws, 1):
        places.setdefault(law, []).append(place)
    start, end = f"param {name}[{len(laws)}]", remark(labels) if labels else ""
    if len(places) == 1:
        to.script.say(f"{start} ~ {laws[0]}{end}")
    else:
        to.script.say(start + end, *[f"prior {name}[{at}] ~ {law}" for law, at in places.items()])


def _defaults(to: Predictor, design: Array, labels: list[str], laws: list[str]) -> Array:
    """Fills in the laws that were not given, and gives the matrix from their draws to the
    coefficients. A given prior takes one coefficient out, and leaves the others' as it was."""
    frame, width = to.frame, WIDTH * to.scale
    distinct, inverse = orthogonalising(design, frame.weights)
    means = inverse @ (to.centre * frame.mean(design[:, distinct]) @ inverse)
    is_open = np.array([not law for law in laws])
    own, rows = distinct[is_open[distinct]], is_open[distinct]
    root = inverse if rows.all() else triangle(inverse[rows].T).T
    mixing, centres = np.eye(len(laws)), np.zeros(len(laws))
    mixing[np.ix_(own, own)] = root
    centres[own] = np.linalg.solve(root, means[rows])
    centres[np.abs(centres) < np.finfo(np.float32).eps * width] = 0  # rounding, too small to show
    aliased = np.setdiff1d(np.flatnonzero(is_open), distinct)
    mixing[aliased, aliased] = [1 / frame.spread(design[:, j]) for j in aliased]
    if len(aliased):
        to.script.run.notes.append(
            f"The data cannot tell {text.listing([labels[j] for j in aliased])} from the terms "
            "before, so the priors decide how they share their effect."
        )
    law = f"Normal({spelled(centres[is_open] if centres.any() else 0)}, {spelled(width)})"
    laws[:] = [given or law for given in laws]
    marginals = zip(mixing @ centres, width * np.linalg.norm(mixing, axis=1), strict=True)
    listed = [(label, x) for label, x, flag in zip(labels, marginals, is_open, strict=True) if flag]
    for label, (mean, sd) in listed[:_LISTED]:
        to.priors.note(to.title(label), f"Normal({spelled(mean)}, {spelled(sd)})")
    if listed[_LISTED:]:
        to.priors.listed[to.title(f"{len(listed) - _LISTED:,} more")] = "likewise"
    return mixing
