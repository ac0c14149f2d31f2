"""Which chart a value gets, and what its parts are called."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.display.naming import Subject, as_written
from bayeslang.display.plots import (
    columns,
    densities,
    forests,
    graphs,
    joints,
    layers,
    risks,
    series,
)
from bayeslang.display.plots.marks import MOST_PANELS, MOST_ROWS, Chart, Look, Panel, require_few
from bayeslang.display.plots.scales import categories, days_of, numbers_of, placed, positions
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, Span
from bayeslang.inference.model import label_text
from bayeslang.queries.summary import Summary
from bayeslang.runtime import values as v
from bayeslang.runtime.plotting import Named

_OWNER = re.compile(r"\b[^\W\d]\w*\.(?=[^\W\d])")  # the `d.` of `d.height`


def chart_of(value: v.Value, span: Span | None = None) -> Chart:
    """`span` is the `plot` statement, whose words name an expression."""
    return layers.equalised(_chart(Look(), _subject(*as_written(value, span))))


def _subject(value: v.Value, title: str = "", items: tuple[str, ...] = ()) -> Subject:
    """The columns of one table go by their own names."""
    is_plain = len(set(_OWNER.findall(title))) == 1
    return Subject(value, _OWNER.sub("", title) if is_plain else title, items)


def _chart(look: Look, subject: Subject) -> Chart:
    match value := subject.plain:
        case v.Picture():
            return _asked_for(look, value, subject)
        case Distribution() if not value.shape:
            return densities.density(look, subject)
        case Distribution() if value.shape == (2,) and value.event_shape and not value.levels:
            return joints.contours(look, subject)
        case Distribution(shape=[size]) if size > MOST_ROWS and not value.levels:
            return columns.line(look, positions(size, "position"), subject)
        case Distribution():
            return forests.forest(look, subject)
        case Summary():
            return forests.summary_forest(look, value)
        case v.Result(kind="decision"):
            return risks.risk_plot(look, value)
        case v.Text() if value.shape:
            places, names = categories(subject)
            counts = np.bincount(places.ravel() % (len(names) + 1), minlength=len(names))
            return columns.bars(counts, [*names, "missing"][: len(counts)], "count")
        case g.Constant() if value.ndim == 1 and isinstance(subject.value, v.Labelled):
            names = list(map(label_text, subject.value.labels[0] or ()))
            return columns.bars(numbers_of(value), names, subject.name)
        case g.Constant() if value.ndim == 1:
            known = Subject(value, "" if subject.items else subject.name)
            return columns.in_order(look, known, positions(value.size, "position"))
        case g.Constant() if value.ndim == 2:
            require_few(value.shape[1], MOST_PANELS, "columns")
            others = enumerate(map(g.constant, numbers_of(value).T), 1)
            rows = positions(value.shape[0], "row")
            return _table(look, [rows, *(Subject(x, f"column {j}") for j, x in others)])
        case v.Record() | v.Items():
            return _collection(look, subject)
    raise _no_picture(subject.value)


def _asked_for(look: Look, picture: v.Picture, whole: Subject) -> Chart:
    def argument(value: Any) -> Any:
        return _subject(*value) if isinstance(value, Named) else value

    subjects = list(map(argument, picture.subjects))
    if picture.kind == "figure":
        (inner,) = subjects  # that of the `with` clause is what the statement names
        inner = inner if isinstance(inner, Subject) else whole._replace(value=inner)
        chart = _chart(layers.look_under(look, picture.options), inner)
        return layers.styled(chart, picture.options)
    options = {key: argument(value) for key, value in picture.options.items()}
    return _DRAWINGS[picture.kind](look, *subjects, **options)


def _members(subject: Subject) -> list[Subject]:
    """Those of a record, a list or a random vector."""
    match value := subject.plain:
        case v.Record():
            return [Subject(x, label_text(key)) for key, x in value.fields.items()]
        case v.Items():
            labels = v.labels_of(subject.value)[0]
            titles = list(map(label_text, labels)) if labels else subject.items
            titles = titles if len(titles) == len(value.values) else [""] * len(value.values)
            return list(map(_subject, value.values, titles))
        case Distribution():
            require_few(value.shape[0], MOST_PANELS, "panels")
            return [Subject(value.select(i), n) for i, n in enumerate(subject.element_names())]
    raise Problem("type", "panels takes a list or a record of pictures.", "Write panels([a, b]).")


def _has_keys(subject: Subject) -> bool:
    is_list = isinstance(subject.plain, v.Items)
    return isinstance(subject.value, v.Labelled if is_list else v.Record)


def _collection(look: Look, subject: Subject) -> Chart:
    """Known numbers are bars, and known columns a table. Anything else shares its axes."""
    members = _members(subject)
    if not all(isinstance(x.plain, g.Constant | v.Text) for x in members):
        return _layered(look, members, _has_keys(subject))
    members = [x._replace(title=x.title or f"[{i}]") for i, x in enumerate(members, 1)]
    numbers = [x for x in members if isinstance(x.plain, g.Constant)]
    shapes = {x.plain.shape for x in numbers}
    if shapes == {()} and len(numbers) == len(members):
        values = np.array([numbers_of(x.plain) for x in numbers])
        return columns.bars(values, [x.title for x in numbers], "")
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise _no_picture(subject.value)
    first = members[0]
    if first.plain.shape == shape and days_of(getattr(first.plain, "levels", ())) is not None:
        return _table(look, [first, *numbers])
    if len(numbers) == 1:
        return columns.in_order(look, numbers[0], positions(shape[0], "position"))
    return _table(look, numbers)


def _table(look: Look, table: list[Subject]) -> Chart:
    """The other columns against the first: as lines where it rises, and otherwise as dots."""
    first, *others = table
    require_few(len(others), MOST_PANELS, "columns")
    draw = columns.line if (np.diff(placed(first)[0]) > 0).all() else columns.points
    charts = [(other.title, draw(look, first, other)) for other in others]
    return layers.layered(charts, has_keys=False) if others[1:] else charts[0][1]


def _layered(look: Look, members: list[Subject], has_keys: bool) -> Chart:
    require_few(len(members), MOST_ROWS, "layers")
    if len(members) == 1 and not has_keys:
        return _chart(look, members[0])
    laws = [x.plain for x in members if isinstance(x.plain, Distribution) and not x.plain.shape]
    look = densities.spanning(look, laws)._replace(is_layer=True)
    named: dict[str, Chart] = {}
    for place, member in enumerate(members, 1):
        chart = _chart(look, Subject(member.value) if has_keys else member)
        is_written = has_keys or (member.title and not isinstance(member.plain, v.Picture))
        name = (member.title if is_written else _series_name(chart.panels[0])) or f"[{place}]"
        named[f"{name} ({place})" if name in named else name] = chart
    return layers.layered(list(named.items()), has_keys)


def _series_name(panel: Panel) -> str:
    """What its values are called: they run upwards, unless it has rows or shows a distribution."""
    is_level = panel.y.names or panel.y.label in ("density", "probability")
    return (panel.x.label or panel.title) if is_level else panel.y.label


def _panels(look: Look, whole: Subject) -> Chart:
    members = _members(whole)
    require_few(len(members), MOST_PANELS, "panels")
    if _has_keys(whole):
        return layers.side_by_side([(x.title, _chart(look, Subject(x.value))) for x in members])
    return layers.side_by_side([("", _chart(look, member)) for member in members])


def _no_picture(value: v.Value) -> Problem:
    hint = "Plot a random quantity, a distribution, a vector, a table or a decision."
    if isinstance(value, v.Function):
        hint = "Give it a range: plot curve(f, from, to)."
    elif isinstance(value, v.Result) and value.kind in ("hpd", "region"):
        hint = "Plot the quantity itself; its picture shows the region."
    elif isinstance(value, v.NamedModel):
        hint = f"Write plot posterior {value.name}."
    return Problem("type", f"There is no picture of {v.describe(value)}.", hint)


# For each kind of Picture: a function of the look, and then of its subjects and options.
_DRAWINGS: dict[str, Callable[..., Chart]] = {
    "points": columns.points,
    "line": columns.line,
    "curve": columns.curve,
    "histogram": columns.histogram,
    "event": densities.event,
    "forest": forests.forest,
    "contours": joints.contours,
    "surface": partial(joints.contours, is_raised=True),
    "slices": joints.slices,
    "pairs": joints.pairs,
    "trace": series.trace,
    "path": series.path,
    "acf": series.acf,
    "forecast": series.forecast,
    "predictive_check": series.predictive_check,
    "risk_plot": risks.risk_plot,
    "model": graphs.graph,
    "panels": _panels,
}
