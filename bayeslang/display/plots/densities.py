"""One quantity: its prior, its likelihood and its posterior, with the HPD region."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import LEVEL, quantiles
from bayeslang.display.numbers import number, percent, to_step
from bayeslang.display.phrases import family_phrase, is_named, level
from bayeslang.display.plots.laws import (
    Function,
    bulk,
    has_learnt,
    heights,
    law_of,
    log_density_of,
    region_of,
    role_of,
)
from bayeslang.display.plots.marks import (
    INK,
    MAIN,
    MOST_PANELS,
    MOST_ROWS,
    MUTED,
    SECOND,
    Axis,
    Band,
    Bars,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Spans,
    require_few,
)
from bayeslang.distributions import Distribution
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.results import Empirical
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.engine import Choice
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief
from bayeslang.queries.hpd import hpd

MOST_BARS = 60  # more whole numbers than this make a curve
_POINTS = 400
_PRIOR_REACH = 1.0  # how far the picture grows on each side for the prior, in posterior widths


class _Update(NamedTuple):
    """What lies behind a posterior, as log densities. Each is None where it cannot be had."""

    prior: Function | None = None
    likelihood: Function | None = None
    law: Distribution | None = None  # of the prior, when it is proper


def density_chart(dist: Distribution, name: str) -> Chart:
    caption = f"Method: {dist.method}" if isinstance(dist, Belief) else ""
    return Chart([density_panel(dist, name)], caption)


def density_panel(dist: Distribution, name: str) -> Panel:
    law = law_of(dist)
    if not law.is_proper:
        message = f"{family_phrase(law)} is improper, so it has no density to plot."
        raise Problem("improper", message, "Plot its formula with curve(f, from, to).")
    update = _update(dist) if isinstance(dist, Belief) else _Update()
    label = role_of(dist)
    words = ("false", "true") if isinstance(dist, Belief) and dist.node.is_truth else dist.levels
    title = family_phrase(dist, 4) if is_named(dist) and not isinstance(law, Categorical) else ""
    is_listed = law.support.values is not None and law.support.count <= MOST_BARS
    if words or is_listed or law.support.count == 1:
        return _listed(law, update, words, name, label)
    spans = region_of(law)
    low, high = _window(law, update, spans)
    if law.support.values is not None:
        panel = _bars(law, update, law.support.enumerate(), label)
    elif law.support.discrete and high - low < MOST_BARS:
        panel = _bars(law, update, np.arange(low, high + 1), label)
    else:
        panel = _curves(law, update, low, high, spans, label)
    return panel._replace(x=panel.x._replace(label=name), title=title)


def overlay_chart(dists: Mapping[str, Distribution]) -> Chart:
    """Several distributions on one axis; those of words each get a panel."""
    require_few(len(dists), MOST_PANELS, "distributions")
    if any(dist.levels or not law_of(dist).is_proper for dist in dists.values()):
        return Chart([density_panel(dist, name) for name, dist in dists.items()])
    laws = {name: law_of(dist) for name, dist in dists.items()}
    grid = np.unique(
        [
            np.linspace(*_window(law, _Update(), region_of(law)), _POINTS // 2)
            for law in laws.values()
        ]
    )
    marks: list[Mark] = []
    for tone, (name, law) in enumerate(laws.items()):
        x = grid
        if law.support.discrete:
            x = law.support.enumerate() if law.support.values else np.unique(grid.round())
        y = heights(law, x)
        is_few = law.support.discrete and np.count_nonzero(y) <= MOST_BARS
        marks.append(Dots(x[y > 0], y[y > 0], name, tone) if is_few else Line(x, y, name, tone))
    is_whole = all(law.support.discrete for law in laws.values())
    top = max(_tallest(law, *mark[:2]) for law, mark in zip(laws.values(), marks, strict=True))
    return Chart([Panel(marks, y=Axis("probability" if is_whole else "density", (0, 1.06 * top)))])


def _kernel(posterior: Posterior, node: Node) -> Function | None:
    """The log density up to a constant, when the node is the only unknown that it involves."""
    value, joint = posterior.joint_behind(node)
    if list(joint.supports) != [value]:
        return None
    ((variable, support),) = joint.supports.items()
    return function_of(
        lambda x: g.guard(support.contains(x), g.substitute(joint.log_density, {variable: x}))
    )


def _update(belief: Belief) -> _Update:
    """The likelihood is posterior over prior, which integrates out the other parameters."""
    is_forecast = any(getattr(unknown, "is_prediction", False) for unknown in belief.node.free)
    if is_forecast or not has_learnt(belief) or law_of(belief).atoms():
        return _Update()
    before, node, law = belief.posterior.prior(), belief.node, None
    before.choice = Choice()  # a method chosen by name is meant for the posterior
    with suppress(Problem):  # an improper prior has no law, but it may have a kernel
        law = Belief(before, node, belief.levels).law
    law = law if law and law.is_proper else None
    prior = log_density_of(law) if law else _kernel(before, node)
    after = _kernel(belief.posterior, node)
    if after is None and not isinstance(belief.law, Empirical):
        after = log_density_of(law_of(belief))
    if prior is None or after is None or isinstance(law, Empirical):  # a ratio would be noise
        return _Update(prior, None, law)
    return _Update(prior, lambda x: after(x) - prior(x), law)


def _window(law: Distribution, update: _Update, spans: Array) -> tuple[float, float]:
    """The bulk and the region, and the prior and the likelihood where they are near."""
    ends = np.append(bulk(lambda q: quantiles(law, q)), spans[np.isfinite(spans)])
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


def _behind(update: _Update, x: Array, cells: Array) -> list[tuple[Array, str, int]]:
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


def _curves(
    law: Distribution, update: _Update, low: float, high: float, spans: Array, label: str
) -> Panel:
    is_whole = law.support.discrete
    even = np.linspace(low, high, _POINTS)
    dense = quantiles(law, np.linspace(0.02, 0.98, 25))  # so that a narrow peak is not missed
    x = np.concatenate([even, dense, np.ravel(spans)]).clip(low, high)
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
    bands = [
        Band(x[inside], 0 * x[inside], y[inside], _region_label(spans, is_whole))
        for start, end in spans
        if (inside := (x >= start) & (x <= end)).sum() > 1
    ]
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


def _region_label(spans: Array, is_whole: bool) -> str:
    step = 1 if is_whole else np.ptp(spans) / 100
    written = [f"[{to_step(low, step)}, {to_step(high, step)}]" for low, high in spans]
    return " ".join([percent(LEVEL), "HPD", *written[: 2 * (len(written) <= 2)]])


def _groups(law: Distribution, x: Array, label: str) -> list[tuple[Array, str, bool]]:
    """The values outside and inside the HPD region, each with a label and whether it is pale."""
    values = hpd(law, LEVEL).values
    inside = np.isin(x, x if values is None else values.value)
    groups = [(inside, f"{label}, {percent(LEVEL)} HPD".lstrip(", "), False)]
    groups.append((~inside, "the rest", True))
    return [group for group in groups if group[0].any()]


def _bars(law: Distribution, update: _Update, x: Array, label: str) -> Panel:
    y, width = heights(law, x), 0.8 * np.diff(x).min() if len(x) > 1 else 0.8
    marks: list[Mark] = [
        Bars(x[chosen], y[chosen], width, name, MAIN, is_pale)
        for chosen, name, is_pale in _groups(law, x, label)
    ]
    marks += [Dots(x, *other) for other in _behind(update, x, np.ones(len(x)))]
    return Panel(marks, Axis(is_whole=law.support.values is None), Axis("probability"))


def _listed(
    law: Distribution, update: _Update, levels: tuple[str, ...] | None, name: str, label: str
) -> Panel:
    """Words, or numbers that are no range, each get a row."""
    x = np.arange(len(levels), dtype=float) if levels else law.support.enumerate()
    require_few(len(x), MOST_ROWS, "values")
    rows, y = np.arange(len(x)), heights(law, x)
    marks: list[Mark] = [
        Spans(rows[chosen], 0 * y[chosen], y[chosen], words, MAIN, is_pale, is_bar=True)
        for chosen, words, is_pale in _groups(law, x, label)
    ]
    marks += [
        Dots(at, rows, words, tone) for at, words, tone in _behind(update, x, np.ones(len(x)))
    ]
    return Panel(marks, Axis("probability"), Axis(name, names=[level(levels, v) for v in x]))
