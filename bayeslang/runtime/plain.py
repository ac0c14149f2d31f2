"""Between the language's values and Python's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.queries.summary import Row, Summary
from bayeslang.runtime import results
from bayeslang.runtime.values import (
    Domain,
    Function,
    Items,
    Labelled,
    NamedModel,
    OrderedLevels,
    PartialTruth,
    Record,
    Result,
    Text,
    Value,
    describe,
    labels_of,
)


def from_column(column: Any) -> Value:
    """The value of what `bayeslang.data` gives: an array, a text column or a dict of them."""
    if isinstance(column, dict):
        return Record({name: from_column(each) for name, each in column.items()})
    if hasattr(column, "labels"):
        inner = from_column(column.column)
        return Labelled(inner, (column.labels, *labels_of(inner)[1:]))
    if isinstance(column, tuple):
        codes, levels, stray, is_ordered = column
        return Text(g.shared(codes), OrderedLevels(levels) if is_ordered else levels, stray)
    return g.constant(column)


def from_python(thing: object, name: str) -> Value:
    """Numbers, text, lists, arrays, dicts and data frames."""
    from bayeslang.data import to_column

    if isinstance(thing, Node | Distribution | Text | Labelled | Record | Items):
        return thing
    return from_column(to_column(thing, name))


@np.errstate(all="ignore")
def to_plain(value: Value) -> Any:
    """What JSON can hold: `missing` is None, and the infinities are "inf" and "-inf"."""
    match value:
        case None | str() | bool() | int():
            return value
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case PartialTruth():
            return np.where(np.isnan(value.value), np.array(None), value.value == 1).tolist()
        case g.Constant():
            return _array(value.value)
        case Text(g.Constant() as codes, levels):
            return np.array([*levels, None], object)[codes.value.astype(int), ...].tolist()
        case Labelled():
            return to_plain(value.value)
        case Items():
            return to_plain(list(value.values))
        case Record():
            return to_plain(value.fields)
        case Mapping():
            return {label_text(key): to_plain(each) for key, each in value.items()}
        case Distribution() if not value.free:
            return _distribution(value)
        case Result():
            fields = {name: _field(value, name) for name in results.field_names(value)}
            return to_plain({k: v for k, v in fields.items() if not isinstance(v, Function)})
        case NamedModel():
            return {"model": value.name, "parameters": [v.name for v in value.model.unknowns]}
        case Function():
            return value.signature
        case Domain():
            return _domain(value)
        case Summary():
            return {name: _row(row) for name, row in value.rows.items()}
    if type(value) in (list, tuple):
        return [to_plain(each) for each in value]
    return describe(value)


def _row(row: Row) -> dict[str, Any]:
    """A summary may have very many, and nearly all are finite throughout."""
    cells = row._asdict()
    numbers = [*row[:3], *(row.hpd or ()), row.ess, row.rhat, row.error, row.sd_error]
    if not math.isfinite(sum(filter(None, numbers))):
        return to_plain(cells)
    return cells | {"hpd": row.hpd and list(row.hpd), "intervals": list(map(list, row.intervals))}


def _array(array: g.Array) -> Any:
    if array.dtype == bool or np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    for special, spelling in (
        (np.isnan(array), None),
        (array == np.inf, "inf"),
        (array == -np.inf, "-inf"),
    ):
        cells[special] = spelling
    return cells.tolist()


def _field(result: Result, name: str) -> Value:
    return _if_it_exists(lambda: results.field(None, result, name))


def _if_it_exists(compute: Callable[[], Value]) -> Value:
    try:
        return compute()
    except Problem as problem:
        if problem.kind in ("undefined", "improper", "type"):
            return None
        raise


def _distribution(dist: Distribution) -> dict[str, Any]:
    described = {"family": dist.name, "parameters": dist.parameters()}
    if dist.levels is None:
        described |= {
            "mean": _if_it_exists(dist.mean),
            "sd": _if_it_exists(lambda: g.sqrt(dist.variance())),
            "median": _if_it_exists(lambda: dist.quantile(g.constant(0.5))),
        }
    return to_plain(described)


def _domain(domain: Domain) -> Any:
    support = domain.support
    if domain.levels or support.values:
        return to_plain(list(domain.levels or support.values or ()))
    return to_plain({"from": support.low, "to": support.high, "whole": support.discrete})
