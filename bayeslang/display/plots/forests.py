"""A row for each quantity, with its median and its HPD interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from bayeslang.display.distributions import LEVEL, quantiles
from bayeslang.display.naming import Subject
from bayeslang.display.numbers import percent
from bayeslang.display.phrases import family_phrase
from bayeslang.display.plots.beliefs import method_of, summary_of
from bayeslang.display.plots.columns import groups_of
from bayeslang.display.plots.densities import density
from bayeslang.display.plots.laws import law_of, region_of
from bayeslang.display.plots.layers import side_by_side
from bayeslang.display.plots.marks import (
    MOST_PANELS,
    MOST_ROWS,
    Axis,
    Chart,
    Dots,
    Look,
    Mark,
    Panel,
    Spans,
    require_few,
)
from bayeslang.display.plots.scales import numbers_of
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.queries.belief import Belief
from bayeslang.queries.summary import Summary

_SQUEEZE = 4  # parameters share an axis while each spans a part in this many of it


def forest(
    look: Look,
    rows: Subject,
    by: Subject | None = None,
    panels: Subject | None = None,
    sort: bool = False,
) -> Chart:
    value, count = rows.plain, math.prod(rows.plain.shape)
    if getattr(value, "levels", None):
        require_few(count, MOST_PANELS, "panels")
        elements = [Subject(value.select(i), name) for i, name in enumerate(rows.element_names())]
        return side_by_side([("", density(look, element)) for element in elements])
    require_few(count, MOST_ROWS, "intervals")
    names, groups = rows.element_names(), groups_of(count, by, panels)
    table, method = _intervals(value, names, look.level)
    stem, names = _without_stem(names)
    order = np.argsort(table[0], kind="stable") if sort else np.arange(count)
    order = order[np.minimum(groups.colours, groups.places)[order] >= 0]
    members = [order[groups.places[order] == place] for place in range(len(groups.titles))]
    position = np.zeros(count)
    for each in members:
        position[each] = np.arange(len(each))
    is_known = not isinstance(value, Distribution)
    across = Axis(stem or ("" if rows.items else rows.name), claim=-is_known)
    chart = groups.chart(
        lambda at: _marks(position[at], table[:, at], look.level, is_known),
        across,
        Axis(),
        np.full(count, True),
    )
    drawn = [
        panel._replace(y=Axis(names=[names[i] for i in each]))
        for panel, each in zip(chart.panels, filter(len, members), strict=True)
    ]
    notes = chart.notes
    if not is_known and (look.is_layer or chart.is_grouped):
        notes = (f"Dots on lines are medians, with {percent(look.level)} HPD intervals.", *notes)
    elif not is_known and not isinstance(value, Belief):
        notes = (family_phrase(value, 4), *notes)
    return chart._replace(panels=drawn, notes=notes, method=method)


def summary_forest(look: Look, summary: Summary) -> Chart:
    """Parameters of unlike scales each get an axis."""
    summary = summary._replace(rows=summary.distinct_rows)
    require_few(len(summary.rows), MOST_ROWS, "quantities")
    if look.level != LEVEL:
        message = f"A summary holds {percent(LEVEL)} intervals only."
        raise Problem("value", message, "Name the parameters, as in plot forest([a, b]) with ….")
    names, table = list(summary.rows), _table(summary)
    strips: list[list[list[int]]] = []  # the rows of each parameter on each axis
    for _, rows in groupby(range(len(names)), lambda i: names[i].partition("[")[0]):
        parameter = list(rows)
        if strips and (look.is_layer or _are_alike(table, [*strips[-1], parameter])):
            strips[-1].append(parameter)
        else:
            strips.append([parameter])
    panels = [
        Panel(_marks(np.arange(len(at)), table[:, at], LEVEL), y=Axis(names=[names[i] for i in at]))
        for at in map(np.concatenate, strips)
    ]
    return Chart(panels, method=summary.method.name)


def _are_alike(table: Array, parameters: list[list[int]]) -> bool:
    def span(rows: Array) -> float:
        return np.fmax.reduce(table[:, rows], None) - np.fmin.reduce(table[:, rows], None)

    return span(np.concatenate(parameters)) <= _SQUEEZE * min(map(span, parameters))


def _marks(rows: Array, table: Array, level: float, is_known: bool = False) -> list[Mark]:
    median, low, high = table
    if is_known:
        return [Dots(median, rows)]
    return [Spans(rows, low, high, f"{percent(level)} HPD"), Dots(median, rows, "median")]


def _table(summary: Summary) -> Array:
    rows = [(row.median, *(row.hpd or (None, None))) for row in summary.rows.values()]
    return np.array(rows, float).T


def _intervals(value: Distribution, names: Sequence[str], level: float) -> tuple[Array, str]:
    """The medians and the two ends, a row each; and the method."""
    if not isinstance(value, Distribution):
        return np.tile(numbers_of(value).ravel(), (3, 1)), ""
    if isinstance(value, Belief) and level == LEVEL:
        summary = summary_of(value, names)
        return _table(summary), summary.method.name
    elements = [value.marginals().select(i) for i in range(len(names))]
    regions = [region_of(law_of(element), level) for element in elements]
    ends = [(spans.min(), spans.max()) if len(spans) else (np.nan, np.nan) for spans in regions]
    medians = [quantiles(element, 0.5) for element in elements]
    return np.column_stack([medians, ends]).T, method_of(elements[0])


def _without_stem(names: list[str]) -> tuple[str, list[str]]:
    """Rows such as e[Brno] and e[Most] are Brno and Most, on an axis called e."""
    parts = [name.removesuffix("]").partition("[") for name in names]
    if len({stem for stem, _, _ in parts}) > 1 or any(not r or "]" in r for _, _, r in parts):
        return "", names
    return parts[0][0], [row.strip('"') for _, _, row in parts]
