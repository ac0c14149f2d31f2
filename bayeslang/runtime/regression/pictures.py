"""`plot m`: what a regression expects along each predictor, over the data."""

from __future__ import annotations

from itertools import chain

import numpy as np

from bayeslang import graph as g
from bayeslang.runtime import coerce, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.regression.fitted import MOST_LEVELS, Regression
from bayeslang.runtime.regression.frame import picked
from bayeslang.runtime.regression.script import column
from bayeslang.runtime.values import Items, Record, Text, Value, unlabelled, word

_POINTS = 60  # along a curve
_MOST_COLOURS = 8
_MOST_PANELS = 12


def effects(run: Context, model: Regression) -> Value:
    """The other predictors stay at their medians or commonest levels, and the groups at 0."""
    frame = model.frame
    terms = [frame.sources(keys) for keys in model.lowered.main[0].terms]
    names = [name for name in dict.fromkeys(chain(*terms)) if len(frame.columns[name].shape) == 1]
    if len(names) > _MOST_PANELS:
        run.notes.append(f"These are the first {_MOST_PANELS} of {len(names):,} predictors.")
    panels = []
    for name in names[:_MOST_PANELS]:
        partners = [x for term in terms if name in term for x in term if x != name and x in names]
        colours = [x for x in partners if 0 < len(model.levels_of(x) or ()) <= _MOST_COLOURS]
        panels.append(_panel(run, model, dict(zip(("x", "by"), [name, *colours], strict=False))))
    return _called(run, "panels", pictures=Items(tuple(panels))) if names else None


def _called(run: Context, function: str, **arguments: Value) -> Value:
    with run.within(written=()):
        return coerce.function(run.prelude.function(function)).call(run, [], arguments)


def _usual(column: Value, count: int) -> Value:
    values = coerce.known(coerce.codes_or_numbers(column)[0])
    if isinstance(column, Text):
        commonest = np.bincount(values.astype(int)).argmax()
        return column._replace(codes=g.constant(np.full(count, commonest)))
    return g.constant(np.repeat(np.quantile(values, [0.5], 0, method="lower"), count, 0))


def _grid(model: Regression, name: str) -> tuple[Value, str]:
    """The values at which to draw a column's effect, and the picture that suits them."""
    column, levels = model.frame.columns[name], model.levels_of(name)
    if levels and (len(levels) <= MOST_LEVELS or isinstance(column, Text)):
        return text.label_vector(levels), "points"
    x = coerce.known(column)
    return g.constant(np.linspace(x.min(), x.max(), _POINTS)), "line"


def _panel(run: Context, model: Regression, axes: dict[str, str]) -> Value:
    """`axes` names the column for `x`, and perhaps one for `by`."""
    lowered, columns = model.lowered, model.frame.columns
    grids, marks = zip(*[_grid(model, name) for name in axes.values()], strict=True)
    cases = np.indices([grid.shape[0] for grid in grids]).reshape(len(grids), -1)
    drawn = dict(zip(axes, map(picked, grids, cases), strict=True))
    rows = Record({name: _usual(each, cases.shape[1]) for name, each in columns.items()})
    rows.fields.update({name: drawn[axis] for axis, name in axes.items()})
    mean, title = unlabelled(model.expected(run, rows, with_groups=False)), lowered.key
    y = model.script.numbers(lowered.outcome)
    if key := lowered.options.get("trials"):
        mean /= model.script_for(run, lowered.mean, rows, with_groups=False).numbers(column(key))
        y, title = y / model.frame.numbers(key), f"{title} / {key}"
    if lowered.family.outcomes == "unordered":
        at, outcome = np.divmod(np.arange(mean.size), len(lowered.levels))
        drawn = {axis.replace("by", "panels"): picked(each, at) for axis, each in drawn.items()}
        drawn["by"] = picked(text.label_vector(lowered.levels), outcome)
        layers, title = _called(run, marks[0], y=g.flatten(mean), **drawn), f"chance of {title}"
    else:
        y = model.scores[y.astype(int) - 1] if lowered.levels else y
        seen = {axis: columns[name] for axis, name in axes.items()}
        data = _called(run, "points", y=g.constant(y), **seen)
        layers = Record({"data": data, "expected": _called(run, marks[0], y=mean, **drawn)})
    labels = Record({"x": word(axes["x"]), "y": word(title)})
    return _called(run, "figure", picture=layers, settings=labels)
