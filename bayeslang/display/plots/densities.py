"""One quantity: its prior, its likelihood and its posterior, with the HPD region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import quantiles
from bayeslang.display.naming import Subject
from bayeslang.display.numbers import number, percent, to_step
from bayeslang.display.phrases import family_phrase, figure, is_named, level
from bayeslang.display.plots.beliefs import Update, method_of, role_of, update_of
from bayeslang.display.plots.laws import TAIL, Function, bulk, heights, law_of, region_of
from bayeslang.display.plots.marks import (
    INK,
    MAIN,
    MOST_ROWS,
    MUTED,
    SECOND,
    Axis,
    Band,
    Bars,
    Chart,
    Dots,
    Line,
    Look,
    Mark,
    Panel,
    Spans,
    require_few,
)
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import function_of
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.queries.belief import Belief

MOST_BARS = 60  # more whole numbers than this make a curve
_POINTS = 400
_PRIOR_REACH = 1.0  # how far the picture grows on each side for the prior, in posterior widths


class _Shade(NamedTuple):
    """The part of a distribution that stands out."""

    ends: Array
    contains: Function
    label: str


def density(look: Look, subject: Subject) -> Chart:
    dist, law = subject.plain, _proper(subject.plain)
    name = subject.name if isinstance(dist, Belief) else ""
    if look.is_layer:
        whole = _Shade(np.zeros(0), lambda x: np.full(len(x), True), "")
        return _chart(look, dist, name, Update(), whole)
    spans = region_of(law, look.level)

    def contains(x: Array) -> Array:
        return ((spans[:, :1] <= x) & (x <= spans[:, 1:])).any(0)

    shade = _Shade(spans.ravel(), contains, _region_label(spans, law, look.level))
    return _chart(look, dist, name, update_of(dist), shade)


def event(look: Look, subject: Subject, truth: Belief, condition: Node, words: str) -> Chart:
    """`condition` is the event, in a variable that stands for the quantity."""
    (variable,), law = condition.free, _proper(subject.plain)
    holds = function_of(lambda x: g.substitute(condition, {variable: x}) + 0.0)
    limits = [g.value_of(node).ravel() for node in g.walk([condition]) if not node.free]
    low, high = _window(law, Update(), np.zeros(0))
    ends = np.concatenate([[], *limits])
    ends = ends[np.abs(ends - (low + high) / 2) < 1.5 * (high - low)]  # others lie too far out
    ends = np.append(np.nextafter(ends, -np.inf), np.nextafter(ends, np.inf))
    chance = truth.mean()
    assert isinstance(chance, g.Constant)
    shade = _Shade(ends, lambda x: holds(x) > 0, f"P({words}) = {figure(chance, digits=3)}")
    return _chart(look, subject.plain, subject.name, Update(), shade)


def spanning(look: Look, dists: Sequence[Distribution]) -> Look:
    """Distributions that share an axis each run along the whole of it."""
    laws = [_proper(dist) for dist in dists if not dist.levels]
    ends = [_window(law, Update(), region_of(law, look.level).ravel()) for law in laws]
    return look._replace(reach=(np.min(ends), np.max(ends))) if ends else look


def _proper(dist: Distribution) -> Distribution:
    if not (law := law_of(dist)).is_proper:
        message = f"{family_phrase(law)} is improper, so it has no density to plot."
        raise Problem("improper", message, "Plot its formula with curve(f, from, to).")
    return law


def _chart(look: Look, dist: Distribution, name: str, update: Update, shade: _Shade) -> Chart:
    law, role = law_of(dist), role_of(dist)
    words = ("false", "true") if isinstance(dist, Belief) and dist.node.is_truth else dist.levels
    is_listed = law.support.values is not None and law.support.count <= MOST_BARS
    if words or (not look.is_layer and (is_listed or law.support.count == 1)):
        return Chart([_listed(law, update, shade, words, name, role)], method=method_of(dist))
    own = _window(law, update, shade.ends)
    low, high = np.where(np.isfinite(look.xlim), look.xlim, look.reach or own)
    if law.support.values is not None:
        panel = _bars(look, law, update, shade, law.support.enumerate(), role)
    elif law.support.discrete and own[1] - own[0] < MOST_BARS:
        panel = _bars(look, law, update, shade, np.arange(own[0], own[1] + 1), role)
    else:
        across = Axis(is_log=look.is_log_x and high > 0 and own[1] > 0)
        ends = np.array([[low, high], own])
        if across.is_log:
            ends[ends <= 0] = max(quantiles(law, TAIL), high * TAIL**2)
        starts, stops = across.scaled(ends).T
        grid = across.unscaled(np.linspace(starts, stops, _POINTS)).ravel()
        panel = _curves(law, update, shade, grid.clip(*sorted(ends[0])), role)
    title = family_phrase(dist, 4) if is_named(dist) and dist.name != "Categorical" else ""
    return Chart([panel._replace(x=panel.x._replace(label=name), title=title)], (), method_of(dist))


def _window(law: Distribution, update: Update, shaded: Array) -> tuple[float, float]:
    """The bulk and the region, and the prior and the likelihood where they are near."""
    ends = np.append(bulk(lambda q: quantiles(law, q)), shaded[np.isfinite(shaded)])
    low, high = ends.min(), ends.max()
    width = high - low or max(abs(low) / 10, 1)
    if not np.isfinite(width):
        raise Problem("value", "This distribution is too wide to plot.", "Plot its logarithm.")
    least, most = low - width / 8, high + width / 8
    if update.likelihood and not law.support.discrete:
        floor, ceiling = law.support.bounds
        x = np.linspace(max(low - width, floor), min(high + width, ceiling), 100)
        at = np.argmax(np.nan_to_num(update.likelihood(x), nan=-np.inf, posinf=-np.inf))
        if 0 < at < len(x) - 1:
            least, most = min(least, x[at] - width / 2), max(most, x[at] + width / 2)
    if prior := update.law:
        start, end = bulk(lambda q: quantiles(prior, q), 0.01)
        if end - start < 6 * width:  # a vaguer one looks flat wherever the picture ends
            least = min(least, max(start, low - _PRIOR_REACH * width))
            most = max(most, min(end, high + _PRIOR_REACH * width))
    if law.support.count <= MOST_BARS / 2:
        return law.support.bounds
    if low < high or law.support.discrete:
        limits = np.array(law.support.bounds)
        is_near = [1, -1] * ([least, most] - limits) < (most - least) / 12
        least, most = np.where(is_near, limits, [least, most])
    return (np.floor(least), np.ceil(most)) if law.support.discrete else (least, most)


def _behind(update: Update, x: Array, cells: Array) -> list[tuple[Array, str, int]]:
    """The prior and the likelihood; what has no scale of its own gets an area of one."""

    def scaled(log: Array) -> Array:
        finite = np.isfinite(log)
        y = np.exp(log - np.max(log[finite], initial=-np.inf))
        return y / (y * cells)[finite].sum()

    found = []
    if update.prior and update.law:
        found.append((np.exp(update.prior(x)), "prior", MUTED))
    elif update.prior:
        found.append((scaled(update.prior(x)), "prior (scaled)", MUTED))
    if update.likelihood:
        found.append((scaled(update.likelihood(x)), "likelihood (scaled)", SECOND))
    return found


def _curves(law: Distribution, update: Update, shade: _Shade, grid: Array, label: str) -> Panel:
    is_whole, low, high = law.support.discrete, grid.min(), grid.max()
    dense = quantiles(law, np.linspace(0.02, 0.98, 25))  # so that a narrow peak is not missed
    x = np.concatenate([grid, dense, shade.ends]).clip(low, high)
    x = np.unique(x.round() if is_whole else x)
    y = heights(law, x)
    x, y = x[y < np.inf], y[y < np.inf]
    tallest = _tallest(law, x, y)
    behind = _behind(update, x, np.gradient(x)) if len(x) > 1 else []
    peaks = [np.nanmax(other) for other, _, _ in behind]
    top = max([tallest, *[peak for peak in peaks if peak < 2 * tallest]]) or 1.0

    marks: list[Mark] = [Line(x, *other, is_dashed=other[2] == MUTED) for other in behind]
    if behind and update.likelihood and np.nanmax(np.abs(behind[-1][0] - y)) < tallest / 100:
        marks[-1] = marks[-1]._replace(label="likelihood (the same)")
    marks.append(Line(x, y, label))
    inside = shade.contains(x) & bool(shade.label)
    runs = np.split(np.arange(len(x)), np.flatnonzero(np.diff(inside)) + 1)
    bands = [Band(x[run], 0 * x[run], y[run], shade.label) for run in runs if inside[run].any()]
    if shade.label and not bands:  # the legend still gives the probability of a far event
        bands = [Band(x[:0], x[:0], x[:0], shade.label)]
    for atom in law.atoms():
        at, mass = float(g.value_of(atom)), float(np.exp(g.value_of(law.log_mass(atom))))
        if mass > 0:
            note = f"probability {number(mass, digits=3)} at {number(at, digits=4)}"
            marks.append(Line(np.array([at, at]), np.array([0, top * mass]), tone=INK))
            marks.append(Dots(np.array([at]), np.array([top * mass]), note, INK))
    room = (high - low) / 50 * bool(law.atoms())
    upright = Axis("probability" if is_whole else "density", (0, 1.06 * top))
    return Panel([*bands, *marks], Axis("", (low - room, high + room), is_whole=is_whole), upright)


def _tallest(law: Distribution, x: Array, y: Array) -> float:
    """A pole at a limit of the support runs off the picture."""
    tallest = np.max(y[y < np.inf], initial=0)
    if law.support.discrete or not tallest:
        return tallest
    inner = np.abs(x[:, None] - law.support.bounds).min(1) > np.ptp(x) / 100
    return min(tallest, 1.5 * np.max(y[inner & (y < np.inf)], initial=0) or np.inf)


def _region_label(spans: Array, law: Distribution, chance: float) -> str:
    """With its limits, if they are few numbers."""
    name = f"{percent(chance)} HPD"
    if not 0 < len(spans) <= 2 or law.levels or law.support.count <= MOST_BARS:
        return name * bool(len(spans))
    step = 1 if law.support.discrete else np.ptp(spans) / 100
    return " ".join([name, *(f"[{to_step(a, step)}, {to_step(b, step)}]" for a, b in spans)])


def _groups(shade: _Shade, x: Array, role: str) -> list[tuple[Array, str, bool]]:
    """The values inside and outside the shade, each with a label and whether it is pale."""
    inside = shade.contains(x)
    groups = [(inside, f"{role}, {shade.label}".lstrip(", "), False), (~inside, "the rest", True)]
    return [group for group in groups if group[0].any()]


def _bars(
    look: Look, law: Distribution, update: Update, shade: _Shade, x: Array, role: str
) -> Panel:
    """Among other layers they are dots, which hide nothing."""
    y, width = heights(law, x), 0.8 * np.diff(x).min() if len(x) > 1 else 0.8
    marks: list[Mark] = [
        Bars(x[chosen], y[chosen], width, name, MAIN, is_pale)
        for chosen, name, is_pale in _groups(shade, x, role)
    ]
    marks += [Dots(x, *other) for other in _behind(update, x, np.ones(len(x)))]
    if look.is_layer:
        marks = [Line(x, y, is_thin=True), Dots(x, y)]
    return Panel(marks, Axis(is_whole=law.support.values is None), Axis("probability", (0, np.inf)))


def _listed(
    law: Distribution,
    update: Update,
    shade: _Shade,
    levels: tuple[str, ...] | None,
    name: str,
    role: str,
) -> Panel:
    """Words, or numbers that are no range, each get a row."""
    x = np.arange(len(levels), dtype=float) if levels else law.support.enumerate()
    require_few(len(x), MOST_ROWS, "values")
    rows, y = np.arange(len(x)), heights(law, x)
    marks: list[Mark] = [
        Spans(rows[chosen], 0 * y[chosen], y[chosen], words, MAIN, is_pale, is_bar=True)
        for chosen, words, is_pale in _groups(shade, x, role)
    ]
    marks += [
        Dots(at, rows, words, tone) for at, words, tone in _behind(update, x, np.ones(len(x)))
    ]
    return Panel(marks, Axis("probability"), Axis(name, names=[level(levels, v) for v in x]))
