"""`plot m`: what a regression expects along each predictor, over the data."""

from __future__ import annotations

from itertools import product

import numpy as np

from bayeslang import graph as g
from bayeslang.runtime import coerce, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.regression.fitted import MOST_LEVELS, Regression
from bayeslang.runtime.regression.script import Script, column, spelled
from bayeslang.runtime.values import Record, Text, Value, unlabelled, with_levels

_POINTS = 60  # along a curve
_MOST_COLOURS = 8
_MOST_PANELS = 12


def effects(run: Context, model: Regression) -> Value:
    """The other predictors stay at their medians or commonest levels, and the groups at 0."""
    frame = model.frame
    terms = [frame.sources(keys) for keys in model.lowered.main[0].terms]
    names = [name for name in dict.fromkeys(sum(terms, [])) if len(frame.columns[name].shape) == 1]
    if len(names) > _MOST_PANELS:
        run.notes.append(f"These are the first {_MOST_PANELS} of {len(names):,} predictors.")
    panels = {}
    for name in names[:_MOST_PANELS]:
        partners = [other for term in terms if name in term for other in term if other in names]
        colours = [
            x for x in partners if x != name and 0 < len(model.levels_of(x) or ()) <= _MOST_COLOURS
        ]
        panels[name] = _panel(run, model, name, colours[:1])
    script = Script(run, run.prelude)
    return panels and script.value(f"panels({script.give('each', Record({**panels}))})")


def _picked(column: Value, at: g.Array) -> Value:
    node, levels = coerce.codes_or_numbers(column)
    return with_levels(g.take(node, at), levels)


def _usual(column: Value, count: int) -> Value:
    values = coerce.known(coerce.codes_or_numbers(column)[0])
    if isinstance(column, Text):
        return _picked(
            column, np.full(count, np.argmax(values == np.bincount(values.astype(int)).argmax()))
        )
    return g.constant(np.repeat(np.quantile(values, [0.5], 0, method="lower"), count, 0))


def _panel(run: Context, model: Regression, name: str, colours: list[str]) -> Value:
    lowered, columns, script = model.lowered, model.frame.columns, Script(run, run.prelude)
    levels = model.levels_of(name)
    is_curve = levels is None or (len(levels) > MOST_LEVELS and not isinstance(columns[name], Text))
    grids = {each: text.label_vector(model.levels_of(each) or ()) for each in [name, *colours]}
    if is_curve:
        x = coerce.known(columns[name])
        grids[name] = g.constant(np.linspace(x.min(), x.max(), _POINTS))
    cases = np.array(list(product(*[range(grid.shape[0]) for grid in grids.values()])))
    rows = {key: _usual(each, len(cases)) for key, each in columns.items()}
    rows |= {key: _picked(grid, at) for (key, grid), at in zip(grids.items(), cases.T, strict=True)}
    mean, title = unlabelled(model.expected(run, Record({**rows}), with_groups=False)), lowered.key
    x, by, mark = rows[name], colours and rows[colours[0]], "line" if is_curve else "points"
    y = model.script.numbers(lowered.outcome)
    if key := lowered.options.get("trials"):
        trials = model.frame.numbers(key)
        mean = mean / model.script_for(run, Record({**rows}), False).numbers(column(key))
        y, title = y / trials, f"{title} / {key}"
    if lowered.family.outcomes == "unordered":
        count, outcomes = len(lowered.levels), text.label_vector(lowered.levels)
        at, which = np.divmod(np.arange(mean.size), count)
        values = {"x": _picked(x, at), "y": g.flatten(mean), "by": _picked(outcomes, which)}
        values |= {"panels": _picked(by, at)} if colours else {}
        layers = [_layer(script, mark, values)]
    else:
        y = model.scores[y.astype(int) - 1] if lowered.levels else y
        data = {"x": columns[name], "y": g.constant(y)} | {"by": columns[each] for each in colours}
        layers = [
            _layer(script, "points", data),
            _layer(script, mark, {"x": x, "y": mean} | ({"by": by} if colours else {})),
        ]
    return script.value(
        f"figure([{', '.join(layers)}], {{x: {spelled(name)}, y: {spelled(title)}}})"
    )


def _layer(script: Script, mark: str, values: dict[str, Value]) -> str:
    named = [f"{key} = {script.give(script.name(key), value)}" for key, value in values.items()]
    return f"{mark}({', '.join(named)})"
