"""Finding crossed effects, and sharing them out into blocks that are each cheap to factorise."""

from __future__ import annotations

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.affine import Term
from bayeslang.inference.rewrites.gaussian import Rows, linear_variables, starts_of

LARGE = 150  # levels in each of two crossed factors, from which chains beat exact elimination
_SMALL = 30  # factors with no more levels share a block, and shift level by level
_MAX_FACTORS = 100  # their links are tabled, pair by pair


class Crossed(NamedTuple):
    variables: list[Variable]
    rows: Rows
    blocks: list[Array]  # places in the variables laid end to end; blocks overlap
    shifts: Array  # a label for each place; those with one label also move together
    rest: Joint  # the terms in the other variables alone


def crossed_effects(joint: Joint) -> Crossed | None:
    picks = [n for n in g.walk(joint.terms) if n.op == "take" and n.args[0].size >= LARGE]
    found = linear_variables(joint) if len(picks) > 1 and not joint.discrete else None
    if found is None or any(squares.is_signed for squares, _ in found[1]):
        return None
    variables, rows = found
    starts = starts_of(variables)
    columns = [_columns(terms, starts) for _, terms in rows]
    factor = _factors(variables, [column for each in columns for column in each])
    sizes = np.bincount(factor)
    if np.count_nonzero(sizes >= LARGE) < 2 or len(sizes) > _MAX_FACTORS:
        return None
    least, most = np.minimum.outer(sizes, sizes), np.maximum.outer(sizes, sizes)
    # Nested factors, or an intercept and a slope for each group, have no more links than a forest.
    crosses = (_links(factor, columns) > least + most) & (most > _SMALL)
    np.fill_diagonal(crosses, False)
    if not (crosses & (least >= LARGE)).any():
        return None
    blocks = [np.flatnonzero(np.isin(factor, own)) for own in _blocks(sizes, crosses)]
    shifts = np.where(sizes[factor] > _SMALL, factor, len(sizes) + np.arange(len(factor)))
    rest = joint.without(variables, g.constant(0))
    return Crossed(variables, rows, sorted(blocks, key=len), shifts, rest)


def _columns(terms: list[Term], starts: dict[Any, int]) -> list[Array]:
    """For each term that picks its element by the row, that element's place, or -1 for none."""
    picking = [term for term in terms if term.atom in starts and np.ndim(term.index)]
    return [np.where(t.weight != 0, starts[t.atom] + t.index, -1) for t in picking]


def _factors(variables: list[Variable], columns: list[Array]) -> Array:
    """A label for each element, shared by those of one variable that the same terms pick."""
    rng, owner = np.random.default_rng(0), [np.full(v.size, v.serial) for v in variables]
    marks = np.concatenate(owner)
    for column in columns:
        marks[column[column >= 0]] += rng.integers(1 << 40)
    return np.unique(marks, return_inverse=True)[1]


def _links(factor: Array, columns: list[list[Array]]) -> Array:
    """For each two factors, how many pairs of their levels share a row."""
    size, count = len(factor), factor.max() + 1
    pairs = [np.sort([a, b], axis=0) for each in columns for a, b in combinations(each, 2)]
    low, high = np.hstack([np.zeros((2, 0), int), *pairs])
    low, high = np.divmod(g.distinct((low * size + high)[low >= 0]), size)
    table = np.bincount(factor[low] * count + factor[high], minlength=count**2).reshape(count, -1)
    return table + table.T


def _blocks(sizes: Array, crosses: Array) -> list[list[int]]:
    """Each factor, with as many others as cross none of those in its block."""
    order, blocks = np.argsort(-sizes, kind="stable"), list[list[int]]()
    for first in order:
        if not any(first in block for block in blocks):
            block = [first]
            for other in order[order != first]:
                block += [] if crosses[other, block].any() else [other]
            blocks.append(block)
    return blocks
