"""Missing values are NaN in known arrays. None may reach inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.model import Unknown
from bayeslang.runtime.context import Context

_LINEAR = {"sum", "max", "min", "log_sum_exp", "cumsum", "matmul", "scatter"}
_FALSE = g.constant(False)
_SEARCHED: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()  # a loop asks in every pass


def is_missing(node: Node) -> Node:
    if isinstance(node, Constant) and not has_gaps(node):
        return g.broadcast(_FALSE, node.shape)
    return g.is_nan(node)


def has_gaps(node: object) -> bool:
    """Whether this is a known array with a missing element."""
    if not isinstance(node, Constant) or node.is_truth:
        return False
    if not node.shape:
        return math.isnan(node.value)
    if node.bounds != g.ANYWHERE:
        return False
    if node not in _SEARCHED:
        _SEARCHED[node] = bool(np.isnan(node.value).any())
    return _SEARCHED[node]


def ever_has_gaps(run: Context, node: Node) -> bool:
    """`has_gaps`, in any pass of the traced loops."""
    if node.free and run.is_known(node) and any(map(has_gaps, g.walk([node]))):
        return has_gaps(run.across(node))
    return has_gaps(node)


def require_present(run: Context, *nodes: Node) -> None:
    """Refuses a known missing value, outside the branches not taken."""
    if any(ever_has_gaps(run, node) and run.offence(is_missing(node)) for node in nodes):
        raise missing_predictor(run)


def _filled(node: Constant) -> Constant:
    """With a value that is present in place of each one that is not."""
    absent = np.isnan(node.value)
    stand_in = 1.0 if absent.all() else node.value.flat[np.argmin(absent)]
    return g.constant(np.where(absent, stand_in, node.value))


def admitted(run: Context, roots: Sequence[Node], allowed: Node | None = None) -> list[Node]:
    """The roots, fit for inference: refused if a missing value reaches them, or an outer unknown.

    Missing values that do not reach them are filled in, because they would spoil a gradient.
    """
    for variable in g.in_order(g.free_in(roots) - {allowed}):
        if not isinstance(variable, Unknown):
            message = f"A query cannot depend on {variable.name}, which has no value yet."
            raise Problem("type", message, "Ask the query first, and name its answer with let.")
        if variable.serial < run.model_start:
            raise outside_model(variable.name)
    nodes = g.walk(roots)
    if not any(map(has_gaps, nodes)):
        return list(roots)
    reached: dict[Node, Array] = {}
    clean: dict[Node, Node] = {}
    for node in nodes:
        if isinstance(node, Constant) and has_gaps(node):
            reached[node] = np.isnan(node.value)
            clean[node] = _filled(node) if node.shape else node
        elif any(arg in reached for arg in node.args):
            reached[node] = _reach(node, reached)
            clean[node] = g.rebuild(node, [clean.get(arg, arg) for arg in node.args])
    for root in roots:
        if root in reached and reached[root].any():
            raise missing_predictor(run)
    return [clean.get(root, root) for root in roots]


def missing_predictor(run: Context) -> Problem:
    subject = f"{run.gap} has a missing value" if run.gap else "A value is missing"
    hint = "Leave those rows out with dropna, or model them with param x = impute(v) ~ F."
    return Problem("data", f"{subject} where a number is needed.", hint)


def outside_model(name: str) -> Problem:
    message = f"A model cannot use {name}, which is random and was declared outside it."
    hint = "Declare it inside, or name its posterior with let and use that as a prior."
    return Problem("name", message, hint)


def _reach(node: Node, reached: dict[Node, Array]) -> Array:
    """Which of a node's elements depend on a missing value."""
    flags = [reached.get(arg, np.zeros(arg.shape, bool)) for arg in node.args]
    if node.op == "where":
        if not node.args[0].free:
            chosen = np.where(g.value_of(node.args[0]), flags[1], flags[2])
            return np.broadcast_to(chosen, node.shape)
        # A lone NaN under a random condition marks a value that does not exist there.
        flags = [f & bool(a.free or a.shape) for f, a in zip(flags, node.args, strict=True)]
    if node.primitive.elementwise:
        return np.any([np.broadcast_to(flag, node.shape) for flag in flags], axis=0)
    has_index = node.op in ("take", "scatter")
    if (node.primitive.moves or node.op in _LINEAR) and not (has_index and node.args[1].free):
        marked = [g.constant(np.where(flag, np.nan, 1.0)) for flag in flags]
        return np.isnan(
            g.value_of(g.rebuild(node, [marked[0], node.args[1]] if has_index else marked))
        )
    return np.full(node.shape, any(flag.any() for flag in flags))
