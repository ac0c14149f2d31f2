"""What `plot` can draw besides plain values. A picture's random subjects are posteriors.

Each checks its arguments and names them. The display's function for its kind then takes them.
"""

from __future__ import annotations

import math
import re
from itertools import product

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.runtime import coerce, inquiries, loops, mapping, plotting, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.calculus import formula
from bayeslang.runtime.library.define import Level, built_in
from bayeslang.runtime.library.queries import COIN, PAIR
from bayeslang.runtime.plotting import Named, named
from bayeslang.runtime.values import (
    Function,
    Items,
    Labelled,
    Picture,
    Record,
    Text,
    Value,
    is_belief,
    is_random,
    unlabelled,
    with_levels,
)
from bayeslang.syntax import tree

_CURVE_POINTS = 201
_MOST_CURVES = 200  # of one call; each is a pass through its function
_WIDE_RANGE = 100  # ends this many times apart suit a log axis, so the low end gets more points
_LONGEST_FORMULA = 30  # letters; a longer one is no label for an axis


def _quantity(run: Context, kind: str, e: Value, is_checked: bool = True) -> Named:
    if not is_random(e) and not is_belief(unlabelled(e)):
        raise coerce.wrong(e, f"What {kind} draws", "a random quantity")
    found = named(run, inquiries.belief(run, e, is_checked=is_checked), 0)
    return found._replace(items=()) if isinstance(e, Items) else found


def _pair(run: Context, kind: str, e: Value, is_checked: bool = True) -> Named:
    if getattr(coerce.joined(e), "shape", None) != (2,):
        hint = f"Write {kind}([a, b])."
        raise coerce.wrong(e, f"What {kind} draws", "a pair of quantities", hint)
    return _quantity(run, kind, e, is_checked)


def _column(value: Value, role: str) -> Value:
    """A known vector of numbers or of text."""
    node = coerce.vector(coerce.codes_or_numbers(value, role)[0], role)
    coerce.known(node, role)
    return value


def _require_aligned(rows: Value, column: Value) -> None:
    """As in arithmetic, a labelled vector does not pair with rows that have no labels."""
    if column.shape != (math.prod(rows.shape),):
        raise shapes.unequal(rows.shape, column.shape)
    if len(rows.shape) == 1:
        shapes.conforming([rows, column])


def _groups(run: Context, kind: str, rows: Value, by: Value, panels: Value) -> dict[str, Value]:
    """The columns that sort the rows into colours and panels. One value goes for every row."""
    groups: dict[str, Value] = {}
    for key, value in (("by", by), ("panels", panels)):
        if value is not None:
            node, levels = coerce.codes_or_numbers(value, role := f"The {key} of {kind}")
            if node.shape:
                _require_aligned(rows, _column(value, role))
            else:
                repeated = g.broadcast(node, (math.prod(rows.shape),))
                value = _column(with_levels(repeated, levels), role)
        groups[key] = None if value is None else named(run, value)
    return groups


def _against(run: Context, kind: str, x: Value, y: Value, by: Value, panels: Value) -> Picture:
    _column(x, f"The x of {kind}")
    if isinstance(unlabelled(y), Text):
        _column(y, f"The y of {kind}")
    elif not is_belief(unlabelled(y)):
        coerce.numbers(y, f"The y of {kind}")
    if x.shape != y.shape:
        raise shapes.unequal(x.shape, y.shape)
    if isinstance(x, Labelled) and isinstance(y, Labelled):
        shapes.conforming([x, y])
    groups = _groups(run, kind, x, by, panels)
    return Picture(kind, (named(run, x, 0), named(run, y, 1)), groups)


@built_in('plot points([1, 2, 3], [2, 5, 4], by = ["a", "a", "b"])')
def points(run: Context, x: Value, y: Value, by: Value = None, panels: Value = None) -> Picture:
    """A dot for each row; a random y gets its median and an interval."""
    return _against(run, "points", x, y, by, panels)


@built_in("plot line([1, 2, 3], [2, 5, 4])")
def line(run: Context, x: Value, y: Value, by: Value = None, panels: Value = None) -> Picture:
    """The rows joined in the order of x; a random y gets its median and bands."""
    return _against(run, "line", x, y, by, panels)


@built_in("plot histogram(sample(Gamma(2, 1), 200))")
def histogram(run: Context, x: Value, by: Value = None, panels: Value = None) -> Picture:
    """How many values fall in each bin; among other pictures, their density."""
    coerce.known(coerce.vector(x, "The x of histogram"), "The x of histogram")
    return Picture("histogram", (named(run, x, 0),), _groups(run, "histogram", x, by, panels))


@built_in("plot curve(fn(x) = x * exp(-x), 0, 5)")
def curve(
    run: Context, f: Function, from_: float, to: float, by: Value = None, panels: Value = None
) -> Picture:
    """The graph of a function. After x, it takes each value of by and of panels, if given."""
    run.require_untraced()
    if not 0 < to - from_ < math.inf:
        raise Problem("value", "A curve needs finite ends, the lower one first.")
    x = np.linspace(from_, to, _CURVE_POINTS)
    if to > _WIDE_RANGE * from_ > 0:
        x = np.union1d(x, np.geomspace(from_, to, _CURVE_POINTS // 3))
    given = {key: value for key, value in (("by", by), ("panels", panels)) if value is not None}
    choices = [_distinct(_column(value, f"The {key} of curve")) for key, value in given.items()]
    if not 0 < (count := math.prod(each.shape[0] for each in choices)) <= _MOST_CURVES:
        message = f"One curve(…) draws from 1 to {_MOST_CURVES} curves, but there are {count:,}."
        raise Problem("limit", message, "Give by and panels a few values each.")
    cases = list(product(*(range(each.shape[0]) for each in choices)))

    def picked(at: tuple[Array, ...]) -> list[Value]:
        return [loops.item(run, each, g.constant(i)) for each, i in zip(choices, at, strict=True)]

    heights = g.concatenate([_heights(run, f, x, picked(case)) for case in cases])
    columns = picked(tuple(np.repeat(cases, len(x), axis=0).T))
    across, *others = _arguments_of(f)
    titles = [
        named(run, value).title or name for value, name in zip(given.values(), others, strict=False)
    ]
    groups = dict(zip(given, map(Named, columns, titles), strict=False))
    subjects = (
        Named(g.constant(np.tile(x, count)), across),
        Named(inquiries.shown(run, heights), _name_of(run, f)),
    )
    return Picture("curve", subjects, {"by": None, "panels": None} | groups)


def _distinct(column: Value) -> Value:
    values = text.label_vector(text.distinct_labels(column))
    return values > 0 if getattr(column, "is_truth", False) else values


def _heights(run: Context, f: Function, x: Array, rest: list[Value]) -> Node:
    grid = g.constant(x)
    along = f._replace(call=lambda run, first, options: f.call(run, [*first, *rest], options))
    return mapping.for_each(run, len(x), lambda i: formula(run, along, g.take(grid, i), "curve"))


def _arguments_of(f: Function) -> list[str]:
    return re.findall(r"(?:\(|, )(\w+)", f.signature) + ["", "", ""]


def _name_of(run: Context, f: Function) -> str:
    """Of a function with no name, its formula if that is short."""
    match run.written:
        case [tree.Lambda(body=body), *_] if len(body.span.text) <= _LONGEST_FORMULA:
            return body.span.text
        case [tree.Name(name=name), *_] if f.name == "fn":
            return name
    return f"f({_arguments_of(f)[0]})" if f.name == "fn" else f.name


@built_in(PAIR + "plot contours([a, b], level = 90%)")
def contours(run: Context, pair: Value, level: Level | None = None, log: bool = False) -> Picture:
    """Contours of the joint density of two quantities; with a level, their HPD region."""
    return Picture("contours", (_pair(run, "contours", pair),), {"level": level, "log": log})


@built_in(PAIR + "plot surface([a, b])")
def surface(run: Context, pair: Value, log: bool = False) -> Picture:
    """The joint density of two quantities, as a surface."""
    return Picture("surface", (_pair(run, "surface", pair),), {"log": log})


@built_in(PAIR + "plot slices([a, b])")
def slices(run: Context, e: Value) -> Picture:
    """The joint density along each quantity, with the others held at the mode."""
    return Picture("slices", (_quantity(run, "slices", e),), {})


@built_in(PAIR + "plot pairs([a, b, a * b])")
def pairs(run: Context, e: Value) -> Picture:
    """Draws of each two of the quantities, with their correlation."""
    return Picture("pairs", (_quantity(run, "pairs", e),), {})


@built_in(PAIR + "plot forest([a, b], sort = true)")
def forest(
    run: Context, e: Value, by: Value = None, panels: Value = None, sort: bool = False
) -> Picture:
    """A row for each element, with its interval; a known one is a dot. sort orders the medians."""
    if is_random(e) or is_belief(unlabelled(e)):
        rows = _quantity(run, "forest", e)
    else:
        rows = named(run, e, 0)
        if not isinstance(unlabelled(e), Distribution):
            coerce.known(e, "What forest draws")
    return Picture(
        "forest", (rows,), _groups(run, "forest", rows.value, by, panels) | {"sort": sort}
    )


@built_in(COIN + "use metropolis\nplot trace(p)")
def trace(run: Context, e: Value) -> Picture:
    """The draws of each chain, in order, even if the chains failed their checks."""
    return Picture("trace", (_quantity(run, "trace", e, is_checked=False),), {})


@built_in(PAIR + "use gibbs(warmup = 0, start = 3, check = false)\nplot path([a, b])")
def path(run: Context, pair: Value, steps: int = 50) -> Picture:
    """The first steps of the chains, in the plane of two quantities."""
    return Picture("path", (_pair(run, "path", pair, is_checked=False),), {"steps": steps})


@built_in(COIN + "predict next[3] ~ Binomial(10, p)\nplot forecast(next, history = [6, 8, 7])")
def forecast(run: Context, future: Value, history: Value = None, dates: Value = None) -> Picture:
    """Bands for a predicted series, after the values seen so far, and against their dates."""
    ahead = _quantity(run, "forecast", future)
    history = g.constant(np.zeros(0)) if history is None else history
    seen = len(coerce.known(coerce.vector(history, "The history"), "The history"))
    if dates is not None:
        coerce.present_codes(_column(dates, "The dates"), "A date")
        whole = seen + math.prod(ahead.value.shape)
        if dates.shape[0] not in (max(seen, 2), whole):
            message = f"There are {dates.shape[0]:,} dates for a history of {seen:,}."
            hint = f"Give one for each value of the history, or {whole:,} to date the future too."
            raise Problem("type", message, hint)
        dates = named(run, dates, 2)
    return Picture("forecast", (ahead, named(run, history, 1), dates), {})


@built_in(COIN + "predict again ~ Binomial(10, p)\nplot predictive_check(again, 7)")
def predictive_check(
    run: Context, predicted: Value, observed: Value, by: Value = None, panels: Value = None
) -> Picture:
    """What the model predicts, beside what was observed. by compares the groups' means."""
    coerce.known(observed, "The observed of predictive_check")
    subjects = _quantity(run, "predictive_check", predicted), named(run, observed, 1)
    groups = _groups(run, "predictive_check", observed, by, panels)
    return Picture("predictive_check", subjects, groups)


@built_in(
    "param mu ~ Normal(0, 2)\npredict y ~ Normal(mu, 1)\n"
    "let d = decide a in (-inf, inf) given y loss (a - mu) ^ 2\nplot risk_plot(d)"
)
def risk_plot(decision: Value) -> Picture:
    """The risk function of a decision's Bayes rule."""
    if getattr(decision, "kind", "") != "decision":
        raise coerce.wrong(decision, "The argument of risk_plot", "the result of decide")
    return Picture("risk_plot", (decision,), {})


@built_in("plot panels({waits: Gamma(2, 1), counts: Poisson(3)})")
def panels(run: Context, pictures: Value) -> Picture:
    """A list of pictures side by side, each with its own axes. A record gives their titles."""
    if not isinstance(pictures, Record):
        shapes.size_of(pictures)
    return Picture("panels", (named(run, pictures, 0),), {})


@built_in('plot figure(Gamma(2, 1), {x: "hours"})')
def figure(run: Context, picture: Value, settings: Value) -> Picture:
    """A picture with the settings that with takes: for a function to give, or for one panel."""
    return Picture("figure", (named(run, picture, 0),), plotting.settings(settings))
