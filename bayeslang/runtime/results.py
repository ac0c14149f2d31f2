"""The fields of a query's result, as values of the language."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.provenance import Provenance
from bayeslang.queries.summary import Summary
from bayeslang.runtime import coerce, operators, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.values import (
    Function,
    Labelled,
    Record,
    Result,
    Text,
    Value,
    is_random,
    with_labels,
    with_levels,
    word,
)

_INTERNAL = {
    "levels", "contains", "notes", "hpd", "losses", "is_point", "basis", "lines",
}  # fmt: skip
# A decision that lacks one of these says why when it is asked for.
_DECISION_FIELDS = {
    "admissible", "minimax", "rule", "bayes_risk", "evsi", "risk",
    "minimax_rule", "minimax_risk", "admissible_rules", "outcomes",
}  # fmt: skip

# In errors of a mean of plain draws: those of an sd or a median, and of a skewed region's limit.
_SPREAD_ERROR, _LIMIT_ERROR = 1.5, 4.5
_GRID_ERROR = 1e-3  # of the spread, in what a summary reads off a grid


def field_names(result: Result) -> list[str]:
    report = result.report
    if result.kind == "decision":
        return list(report.fields)
    return [n for n in report._fields if n not in _INTERNAL and getattr(report, n) is not None]


def method_of(result: Result) -> Provenance | None:
    report = result.report
    if result.kind == "decision":
        return report.method
    if result.kind == "working":
        return report.posterior and report.posterior.method
    return next((p.method for p in report if isinstance(p, g.Constant) and p.method), None)


def field(run: Context | None, result: Result, name: str) -> Value:
    names = field_names(result)
    is_declared = name in getattr(type(result.report), "__annotations__", ())
    if name not in names and not (result.kind == "decision" and name in _DECISION_FIELDS):
        if result.kind == "hpd" and is_declared and name in ("values", "intervals"):
            other = "intervals" if name == "values" else "values"
            raise Problem("name", f"This region has {other}, not {name}.", f"Write .{other}.")
        raise text.unknown_label(name, names, "field")
    found, method = getattr(result.report, name), method_of(result)
    if run:
        run.method = method
    levels = result.levels.get(name)
    if callable(found):
        function = _method(name, found, levels, method)
        return _also_of_experiment(function, result.report) if name == "rule" else function
    return Text(found, levels) if levels else lift(found, method)


def _method(
    name: str, call: Callable[[Node], Any], levels: Any, method: Provenance | None
) -> Function:
    def apply(run: Context, arguments: list[Value], named: dict[str, Value]) -> Value:
        if len(arguments) != 1 or named:
            raise Problem("type", f"{name} takes one argument.")
        run.require_untraced()
        given = text.positions_of(run, arguments[0], levels) if levels else arguments[0]
        run.method = method
        return lift(call(g.constant(coerce.present(given, f"The argument of {name}"))), method)

    return Function(name, f"{name}(x)", apply, elementwise_from=math.inf)


def _also_of_experiment(rule: Function, decision: Any) -> Function:
    """The rule of the experiment itself is the action that it will lead to, which is random."""

    def apply(run: Context, arguments: list[Value], named: dict[str, Value]) -> Value:
        if len(arguments) != 1 or not is_random(arguments[0]):
            return rule.call(run, arguments, named)
        from bayeslang.queries.foresight import random_action

        run.require_untraced()
        return with_levels(*random_action(decision, coerce.codes_or_numbers(arguments[0])[0]))

    return rule._replace(call=apply)


def summary_table(summary: Summary) -> Record:
    """Its rows in the order shown, with the folded ones too. Each column is labelled by them."""
    rows = summary.distinct_rows
    cells = [(*row[:3], *(row.hpd or (None, None)), *row[4:7]) for row in rows.values()]
    mean, sd, median, low, high, ess, rhat, error = np.array(cells, float).reshape(-1, 8).T

    share = np.where(ess > 0, ess**-0.5, _GRID_ERROR * (not summary.method.is_exact))
    plain_error = np.fmax(error, share * (high - low) / 4)

    def inferred(values: g.Array, errors: g.Array) -> Node:
        return g.Constant(values, np.nan_to_num(errors, posinf=0), summary.method)

    columns = {
        "name": text.label_vector(list(rows)),
        "mean": inferred(mean, error),
        "error": g.constant(error),
        "sd": inferred(sd, _SPREAD_ERROR * plain_error),
        "median": inferred(median, _SPREAD_ERROR * plain_error),
        "hpd_low": inferred(low, _LIMIT_ERROR * plain_error),
        "hpd_high": inferred(high, _LIMIT_ERROR * plain_error),
        "ess": g.constant(ess),
        "rhat": g.constant(rhat),
    }
    return Record({name: with_labels(x, (tuple(rows),)) for name, x in columns.items()})


def lift(found: Any, method: Provenance | None = None) -> Value:
    """The value for what the queries return: nodes, numbers, words, lists and dicts of them."""
    if isinstance(found, Node | Distribution | Record | Labelled):
        return found
    if isinstance(found, str):
        return word(found, method)
    if isinstance(found, dict):
        return Record({key: lift(each, method) for key, each in found.items()})
    if isinstance(found, list | tuple):
        return operators.gather([lift(each, method) for each in found], ragged=True)
    array = g.constant(math.nan if found is None else np.asarray(found)).value
    return g.Constant(array, None, method)
