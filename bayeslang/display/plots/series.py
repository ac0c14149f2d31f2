"""Pictures of draws: traces, forecasts and predictive checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslang.display.naming import Subject
from bayeslang.display.numbers import number, percent
from bayeslang.display.plots.beliefs import chains_of, draws_of
from bayeslang.display.plots.columns import (
    band_levels,
    band_note,
    banded,
    bands,
    bin_edges,
    groups_of,
    thinned,
)
from bayeslang.display.plots.marks import (
    INK,
    MOST_PANELS,
    MOST_ROWS,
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
from bayeslang.display.plots.scales import is_whole, numbers_of, placed, positions
from bayeslang.errors import Problem, counted
from bayeslang.graph import Array

_CHAINS = 4  # that a trace shows
_STACKED = 4  # traces that stand one above another; more make a grid
_STATISTICS: dict[str, Any] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}


def trace(look: Look, quantity: Subject) -> Chart:
    require_few(quantity.plain.node.size, MOST_PANELS, "traces")
    runs, figures, method = chains_of(quantity.plain)
    steps, panels = np.arange(1, runs.shape[-1] + 1), []
    titles = [f"ESS {size:.0f}, R-hat {rhat:.3f}" for size, rhat in figures] or [""] * len(runs)
    for name, run, title in zip(quantity.element_names(), runs, titles, strict=True):
        marks = [
            Line(*thinned(steps, chain, look), f"chain {i + 1}" if figures else "", i, is_thin=True)
            for i, chain in enumerate(run[:_CHAINS])
        ]
        upright = Axis(name, names=quantity.plain.levels or ())
        panels.append(Panel(marks, Axis("draw", is_whole=True), upright, title))
    chains = runs.shape[1]
    note = f"{min(chains, _CHAINS)} of {chains} chains."
    note = note if figures else "These draws come from no chain."
    return Chart(panels, (note,), method, columns=int(len(panels) <= _STACKED))


def path(look: Look, pair: Subject, steps: int) -> Chart:
    runs, figures, method = chains_of(pair.plain)
    marks: list[Mark] = []
    for i, (x, y) in enumerate(np.moveaxis(runs[:, :_CHAINS, : steps + 1], 1, 0)):
        marks += [Line(x, y, f"chain {i + 1}" if figures else "", i, is_thin=True)]
        marks += [Dots(x[:1], y[:1], "first draw", INK)]
    note = "" if figures else "These draws come from no chain."
    across, upright = map(Axis, pair.element_names())
    return Chart([Panel(marks, across, upright)], (note,), method)


def acf(look: Look, correlations: Subject) -> Chart:
    heights, method = numbers_of(correlations.plain), correlations.plain.method
    bars = Bars(np.arange(len(heights)), heights, np.full(len(heights), 0.6))
    axes = Axis("lag", is_whole=True), Axis("autocorrelation")
    return Chart([Panel([bars], *axes, correlations.name)], method=str(method or ""))


def forecast(look: Look, future: Subject, history: Subject, dates: Subject | None) -> Chart:
    (draws, method), past = draws_of(future.plain), numbers_of(history.value)
    count = len(past) + len(draws)
    x, across = placed(dates or positions(count, "step"))
    if across.names or (np.diff(x) <= 0).any():
        hint = 'Give numbers, or dates such as "2024-03-31", with the earliest first.'
        raise Problem("value", "The dates of a forecast must rise from each to the next.", hint)
    step = (x[-1] - x[0]) / max(len(x) - 1, 1)
    x = np.append(x, x[-1] + step * np.arange(1, count - len(x) + 1))
    ahead, levels = x[len(past) :], band_levels(draws, look, axis=1)
    if len(past) and np.isfinite(past[-1]):  # the bands open from the last value
        ahead, levels = x[len(past) - 1 :], np.column_stack([np.full(5, past[-1]), levels])
    marks = banded(ahead, levels, look)
    if len(past):
        marks.insert(-1, Line(*thinned(x[: len(past)], past, look), "history", INK, is_thin=True))
    upright = Axis(history.title or future.name)
    return Chart([Panel(marks, across, upright)], (band_note(look),), method)


def predictive_check(
    look: Look, predicted: Subject, observed: Subject, by: Subject | None, panels: Subject | None
) -> Chart:
    """The data, against data that the model simulates."""
    (draws, method), seen = draws_of(predicted.plain), numbers_of(observed.value).ravel()
    if len(draws) != len(seen):
        message = (
            f"This compares {counted(len(draws), 'predicted value')} with {len(seen):,} observed."
        )
        raise Problem("type", message, f"Predict one for each: predict y_new[{len(seen)}] ~ …")
    require_few(int(np.isfinite(seen).any()), 1, "observed values")
    name = observed.title if observed.title.isidentifier() else predicted.name
    if by:
        chart = _group_means(look, draws, seen, Axis(f"mean of {name}"), by, panels)
    elif len(seen) == 1:
        chart = _statistic(draws, seen, name)
    else:
        chart = _counts(look, draws, seen, name, panels)
    return chart._replace(method=method)


def _bins(draws: Array, seen: Array, name: str, tail: float, count: int) -> tuple[Array, Axis]:
    in_wholes = is_whole(draws) and is_whole(seen)  # a discrete share has fractions
    reach = np.quantile(draws, [tail, 1 - tail], method="nearest")
    return bin_edges(np.append(seen, reach), in_wholes, count), Axis(name, is_whole=in_wholes)


def _statistic(draws: Array, seen: Array, name: str) -> Chart:
    edges, across = _bins(draws, seen, name, 0.005, 400)
    outline, shares = np.repeat(edges, 2)[1:-1], np.histogram(draws, edges)[0] / draws.size
    marks: list[Mark] = [
        Band(outline, 0 * outline, np.repeat(shares, 2), "replicates", is_pale=False),
        Line(seen[[0, 0]], np.array([0, shares.max()]), "observed", INK),
    ]
    share = number(np.mean(draws >= seen), digits=2)
    note = f"Share of replicates that reach the observed value: {share}."
    return Chart([Panel(marks, across, Axis("share", (0, np.inf)))], (note,))


def _counts(look: Look, draws: Array, seen: Array, name: str, panels: Subject | None) -> Chart:
    groups, usable = groups_of(len(seen), None, panels), np.isfinite(seen)
    edges, across = _bins(draws[usable], seen, name, 0.02, usable.sum() // len(groups.titles))

    def draw(rows: Array) -> list[Mark]:
        counts = [np.histogram(column, edges)[0] for column in draws[rows].T]
        levels = np.repeat(band_levels(np.array(counts), look, axis=0), 2, axis=1)
        found = np.histogram(seen[rows], edges)[0]
        dots = Dots((edges[1:] + edges[:-1]) / 2, found, "observed", INK)
        return [*bands(np.repeat(edges, 2)[1:-1], levels, look, " of replicates"), dots]

    chart = groups.chart(draw, across, Axis("count", is_whole=True), usable)
    shares = ", ".join(
        f"{word}: {np.mean(statistic(draws[usable], axis=0) >= statistic(seen[usable])):.2f}"
        for word, statistic in _STATISTICS.items()
    )
    note = f"Share of replicates that reach the observed {shares}."
    return chart._replace(notes=(note, *chart.notes))


def _group_means(
    look: Look, draws: Array, seen: Array, across: Axis, by: Subject, panels: Subject | None
) -> Chart:
    """A row for each group."""
    groups = groups_of(len(seen), by, panels)
    require_few(len(groups.labels), MOST_ROWS, "groups")

    def draw(rows: Array) -> list[Mark]:
        y = np.unique(groups.colours[rows])
        members = [rows[groups.colours[rows] == each] for each in y]
        levels = band_levels(np.array([draws[each].mean(0) for each in members]), look, axis=1)
        found = np.array([seen[each].mean() for each in members])
        spans = Spans(y, levels[0], levels[4], f"{percent(look.level)} of replicates")
        return [spans, Dots(found, y, "observed", INK)]

    together = groups._replace(colours=np.minimum(groups.colours, 0), labels=[""])
    return together.chart(draw, across, Axis(names=groups.labels), np.isfinite(seen))
