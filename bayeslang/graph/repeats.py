"""Computing once what several elements of an array have in common.

Rows of data often agree in all that a formula reads of them: a group, a count, a cell of a design.
The formula is then evaluated on the distinct rows, and spread out only where that is needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslang.graph.arrays import broadcast, flatten, is_rearrangement, rearranged, take
from bayeslang.graph.groups import distinct
from bayeslang.graph.node import Array, Node, apply, rebuild, value_of, walk
from bayeslang.graph.pointwise import times
from bayeslang.graph.reductions import REDUCTIONS, reduced_first

_LEAST_SIZE = 100  # elements; on fewer, the calls cost more than the arithmetic
_WORTHWHILE = 0.6  # the largest share of distinct elements that repays the gathers
_SAMPLE, _ALL_BUT_DISTINCT = 1000, 0.95  # values that show whether sorting them all could pay
_MOST_LAYERS = 32  # of a reduction, each of which must be compared


class _View(NamedTuple):
    """An array as flat positions in another; equal positions mark equal elements."""

    source: Node
    at: Array

    def of(self, elements: Array) -> Node:
        if not self.source.shape:
            return self.source
        return take(flatten(self.source), self.at.ravel()[elements])


def without_repeats(roots: Sequence[Node]) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in walk(roots):
        same = node
        if any(arg in new for arg in node.args):
            same = rebuild(node, [new.get(arg, arg) for arg in node.args])
        merged = _merged(same) if same.args and same.size >= _LEAST_SIZE else same
        if merged is not node:
            new[node] = merged
    return [new.get(root, root) for root in roots]


def _merged(node: Node) -> Node:
    first = node.args[0]
    if node.primitive.elementwise:
        views = [_View(x, np.broadcast_to(at, node.shape)) for x, at in map(_view, node.args)]
        if not any(view.source.shape for view in views):
            return broadcast(rebuild(node, [view.source for view in views]), node.shape)
        if found := _classes([view.at for view in views if view.source.shape]):
            return take(rebuild(node, [view.of(found[0]) for view in views]), found[1])
    elif node.op in REDUCTIONS and first.size <= _MOST_LAYERS * node.size:
        source, at = _view(first)
        layers = reduced_first(at, node.static[0])
        if first.size and (found := _classes(list(layers))):
            rows = layers.reshape(len(layers), -1)[:, found[0]]
            return take(apply(node.op, take(flatten(source), rows), static=((-2,),)), found[1])
    elif node.op == "scatter" and node.ndim == 1 and not node.args[1].free:
        index = value_of(node.args[1]).astype(np.intp).ravel()
        counts = np.bincount(index, minlength=node.size)
        if counts.max() == 1:  # it only pads with zeros
            at = np.zeros(node.size, np.intp)
            at[index] = np.arange(len(index))
            padded = times(counts, take(flatten(first), at))
            return merged if (merged := _merged(padded)) is not padded else node
    elif node.op == "matmul" and node.ndim == 2 and not first.free:
        matrix = value_of(first)
        found = _classes([_labels(matrix @ np.sin(np.arange(1, 1 + matrix.shape[1])))])
        if found and np.array_equal(matrix[found[0]][found[1]], matrix):
            return take(rebuild(node, [take(first, found[0]), node.args[1]]), found[1])
    return node


def _view(node: Node) -> _View:
    if not node.free:
        return _View(node, _labels(value_of(node)))
    if is_rearrangement(node):
        source, at = _view(node.args[0])
        return _View(source, rearranged(node, at))
    return _View(node, np.arange(node.size).reshape(node.shape))


def _labels(values: Array) -> Array:
    """For each value, the flat position of one that equals it."""
    sample = values.ravel()[:: 1 + values.size // _SAMPLE]
    if len(distinct(sample)) > _ALL_BUT_DISTINCT * len(sample):
        return np.arange(values.size).reshape(values.shape)
    _, first, same = np.unique(values, return_index=True, return_inverse=True)
    return first[same].reshape(values.shape)


def _classes(labels: list[Array]) -> tuple[Array, Array] | None:
    """Of elements that agree in every label: one of each class, and the class of each element.

    None if the classes are too many.
    """
    shape, most = labels[0].shape, _WORTHWHILE * labels[0].size
    if any(np.count_nonzero(np.bincount(each.ravel())) > most for each in labels):
        return None
    same = np.zeros(labels[0].size, np.intp)
    for each in labels:
        keys = same * (each.max() + 1) + each.ravel()
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) > most:
            return None
    return first, same.reshape(shape)
