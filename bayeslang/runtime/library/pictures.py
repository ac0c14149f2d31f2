"""What `plot` can draw besides plain values. A picture's random subjects are posteriors."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.runtime import coerce, inquiries, loops, operators
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.calculus import formula
from bayeslang.runtime.library.define import Level, built_in
from bayeslang.runtime.library.queries import COIN, PAIR
from bayeslang.runtime.values import (
    Function,
    Items,
    Picture,
    Value,
    is_belief,
    is_random,
    unlabelled,
)
from bayeslang.syntax import tree

_CURVE_POINTS = 201


def _picture(run: Context, kind: str, e: Value, *others: Value, **options: object) -> Picture:
    """The options gain `title`, the subject as written, and `names`, those of a listed one."""
    if not is_random(e) and not is_belief(unlabelled(e)):
        raise coerce.wrong(e, f"What {kind} draws", "a random quantity")
    is_listed = run.written and isinstance(run.written[0], tree.Vector) and not isinstance(e, Items)
    names = [item.span.text for item in run.written[0].items] if is_listed else []
    labels = {"title": inquiries.subject_text(run), "names": names}
    return Picture(kind, (inquiries.belief(run, e), *others), labels | options)


def _pair(e: Value, name: str) -> Value:
    if getattr(coerce.joined(e), "shape", None) != (2,):
        hint = f"Write {name}([a, b])."
        raise coerce.wrong(e, f"What {name} draws", "a pair of quantities", hint)
    return e


@built_in("plot curve(fn(x) = x * exp(-x), 0, 5)")
def curve(run: Context, f: Function, from_: float, to: float) -> Picture:
    """The graph of a function. Its subjects are the points and the values there."""
    if not -math.inf < from_ < to < math.inf:
        raise Problem("value", "A curve needs finite ends, the lower one first.")
    points = g.constant(np.linspace(from_, to, _CURVE_POINTS))

    def height(position: Node) -> Node:
        return formula(run, f, g.take(points, position), "curve")

    def trace() -> Node:
        with loops.tracing(run, points.size) as position:
            return g.vectorise(height(position), {position: g.constant(np.arange(points.size))})

    def repeat() -> Node:
        return operators.gather([height(g.constant(i)) for i in range(points.size)])

    heights = inquiries.shown(run, loops.traced_or_repeated(run, points.size, trace, repeat))
    return Picture("curve", (points, heights), {"title": inquiries.subject_text(run)})


@built_in(PAIR + "plot contours([a, b], level = 90%)")
def contours(run: Context, pair: Value, level: Level | None = None, log: bool = False) -> Picture:
    """Contours of the joint density of two quantities; with a level, their HPD region."""
    return _picture(run, "contours", _pair(pair, "contours"), level=level, log=log)


@built_in(PAIR + "plot surface([a, b])")
def surface(run: Context, pair: Value, log: bool = False) -> Picture:
    """The joint density of two quantities, as a surface."""
    return _picture(run, "surface", _pair(pair, "surface"), log=log)


@built_in(PAIR + "plot slices([a, b])")
def slices(run: Context, e: Value) -> Picture:
    """The joint density along each quantity, with the others held at the mode."""
    return _picture(run, "slices", e)


@built_in(PAIR + "plot forest([a, b])")
def forest(run: Context, e: Value) -> Picture:
    """An interval for each element of a random vector."""
    return _picture(run, "forest", e)


@built_in(COIN + "use metropolis\nplot trace(p)")
def trace(run: Context, e: Value) -> Picture:
    """The draws of each chain, in order."""
    return _picture(run, "trace", e)


@built_in(COIN + "predict next[3] ~ Binomial(10, p)\nplot forecast(next, history = [6, 8, 7])")
def forecast(run: Context, future: Value, history: Value = None) -> Picture:
    """Bands for a predicted series, after the values seen so far."""
    if history is not None:
        history = g.constant(coerce.known(coerce.vector(history, "The history")))
    return _picture(run, "forecast", future, history=history)


@built_in(COIN + "predict again ~ Binomial(10, p)\nplot predictive_check(again, 7)")
def predictive_check(run: Context, predicted: Value, observed: Value) -> Picture:
    """What the model predicts, beside what was observed."""
    seen = g.constant(coerce.known(observed, "The observed of predictive_check"))
    return _picture(run, "predictive_check", predicted, seen)


@built_in(
    "param mu ~ Normal(0, 2)\npredict y ~ Normal(mu, 1)\n"
    "let d = decide a in (-inf, inf) given y loss (a - mu) ^ 2\nplot risk_plot(d)"
)
def risk_plot(decision: Value) -> Picture:
    """The risk function of a decision's Bayes rule."""
    if getattr(decision, "kind", "") != "decision":
        raise coerce.wrong(decision, "The argument of risk_plot", "the result of decide")
    return Picture("risk_plot", (decision,), {})
