"""Which chart a value gets, and what its axes are called."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import LEVEL, quantiles
from bayeslang.display.naming import Subject, as_written
from bayeslang.display.phrases import family_phrase, level
from bayeslang.display.plots import densities, joints, known, series
from bayeslang.display.plots.laws import region_of
from bayeslang.display.plots.marks import MOST_PANELS, MOST_ROWS, Chart, require_few
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, Span
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.provenance import EXACT
from bayeslang.queries.belief import Belief
from bayeslang.queries.table import Row, Summary, summarise
from bayeslang.runtime import values as v


def chart_of(value: v.Value, span: Span | None = None) -> Chart:
    """`span` is the `plot` statement, whose words name an expression."""
    if isinstance(value, v.Picture):
        options = value.options
        subject = Subject(value.subjects[0], options.get("title", ""), options.get("names", ()))
        return _asked_for(value, subject)
    return _natural(as_written(value, span))


def _asked_for(picture: v.Picture, subject: Subject) -> Chart:
    options, first = picture.options, subject.plain
    match picture.kind:
        case "curve":
            return _curve(first.value, v.unlabelled(picture.subjects[1]), subject.title)
        case "contours" | "surface":
            chance, is_raised = options.get("level") or LEVEL, picture.kind == "surface"
            names = subject.element_names()
            return joints.pair_chart(first, names, chance, options["log"], is_raised)
        case "slices" if first.node.size > 1:
            return joints.slices_chart(first, subject.element_names())
        case "forest":
            return _forest(subject)
        case "trace":
            return series.trace_chart(first, subject.element_names())
        case "forecast":
            past = np.zeros(0) if options["history"] is None else _numbers(options["history"])
            return series.forecast_chart(first, past, subject.name)
        case "predictive_check":
            return series.check_chart(first, _numbers(picture.subjects[1]), subject.name)
    return _natural(subject)


def _natural(subject: Subject) -> Chart:
    match value := subject.plain:
        case Distribution() if not value.shape:
            return densities.density_chart(value, subject.name if isinstance(value, Belief) else "")
        case Distribution() if value.shape == (2,) and value.event_shape and not value.levels:
            return joints.pair_chart(value, subject.element_names())
        case Distribution(shape=[size]) if size > MOST_ROWS and not value.levels:
            return series.band_chart(np.arange(1.0, size + 1), value, "position", subject.name)
        case Distribution():
            return _forest(subject)
        case Summary():
            return series.forest_chart(value)
        case v.Result(kind="decision"):
            from bayeslang.display.plots.risks import risk_chart

            return risk_chart(value.report)
        case v.Text() if value.shape:
            codes, counts = np.unique(
                np.nan_to_num(_numbers(value.codes), nan=-1), return_counts=True
            )
            return known.named_chart(counts, [level(value.levels, c) for c in codes], "count")
        case g.Constant() if value.ndim == 1 and isinstance(subject.value, v.Labelled):
            names = list(map(label_text, subject.value.labels[0] or ()))
            return known.named_chart(_numbers(value), names, subject.name)
        case g.Constant() if value.ndim == 1:
            return known.data_chart(_numbers(value), "" if subject.items else subject.name)
        case g.Constant() if value.ndim == 2:
            columns = {f"column {j}": column for j, column in enumerate(_numbers(value).T, 1)}
            return known.columns_chart({"row": np.arange(1.0, value.shape[0] + 1)} | columns)
        case v.Record():
            return _members({label_text(k): x for k, x in value.fields.items()}, value)
        case v.Items():
            titles = subject.items or [f"[{i + 1}]" for i in range(len(value.values))]
            return _members(dict(zip(titles, value.values, strict=False)), value)
    raise _no_picture(subject.value)


def _members(members: dict[str, v.Value], whole: v.Value) -> Chart:
    """Distributions side by side, numbers as bars, or a table's columns of numbers."""
    plain = {name: v.unlabelled(member) for name, member in members.items()}
    if plain and all(isinstance(x, Distribution) and not x.shape for x in plain.values()):
        return densities.overlay_chart(plain)
    numbers = {name: _numbers(x) for name, x in plain.items() if isinstance(x, g.Constant)}
    shapes = {x.shape for x in numbers.values()}
    if shapes == {()} and len(numbers) == len(members):
        return known.named_chart(np.array(list(numbers.values())), list(numbers), "")
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise _no_picture(whole)
    if len(numbers) == 1:
        ((name, column),) = numbers.items()
        return known.data_chart(column, name)
    return known.columns_chart(numbers)


def _forest(subject: Subject) -> Chart:
    dist = subject.plain
    if dist.levels:
        require_few(math.prod(dist.shape), MOST_PANELS, "panels")
        names = subject.element_names()
        return Chart([densities.density_panel(dist.select(i), n) for i, n in enumerate(names)])
    require_few(math.prod(dist.shape), MOST_ROWS, "intervals")
    names = subject.element_names()
    if isinstance(dist, Belief):
        return series.forest_chart(summarise(dist.posterior, [(names, dist.node)]))
    rows = {name: _row(dist.marginals().select(i)) for i, name in enumerate(names)}
    return series.forest_chart(Summary(rows, EXACT, []))._replace(caption=family_phrase(dist, 4))


def _row(dist: Distribution) -> Row:
    spans = region_of(dist)
    ends = (spans.min(), spans.max()) if len(spans) else None
    return Row(None, None, quantiles(dist, 0.5), ends)


def _curve(x: Array, heights: v.Value, name: str) -> Chart:
    if isinstance(heights, Belief):
        return series.band_chart(x, heights, "x", name)
    return known.curve_chart(x, _numbers(heights), name)


def _numbers(node: v.Value) -> Array:
    return np.asarray(g.value_of(node), float)


def _no_picture(value: v.Value) -> Problem:
    hint = "Plot a random quantity, a distribution, a vector, a table or a decision."
    if isinstance(value, v.Function):
        hint = "Give it a range: plot curve(f, from, to)."
    elif isinstance(value, v.Result) and value.kind in ("hpd", "region"):
        hint = "Plot the quantity itself; its picture shows the region."
    elif isinstance(value, v.NamedModel):
        hint = f"Write plot posterior {value.name}."
    return Problem("type", f"There is no picture of {v.describe(value)}.", hint)
