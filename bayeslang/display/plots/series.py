"""Pictures of vectors: forests, traces, forecasts and predictive checks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslang.display.layout import counted
from bayeslang.display.numbers import number
from bayeslang.display.plots.joints import draws_of
from bayeslang.display.plots.known import bin_edges, thinned
from bayeslang.display.plots.marks import (
    INK,
    MOST_PANELS,
    MOST_ROWS,
    Axis,
    Band,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Spans,
    require_few,
)
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.diagnostics import convergence
from bayeslang.queries.belief import Belief
from bayeslang.queries.table import Summary

_CHAINS = 4  # that a trace shows
_DRAWN_ELEMENTS = 10_000_000  # over all the draws of a long vector
_BANDS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_STATISTICS: dict[str, Any] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}


def forest_chart(summary: Summary) -> Chart:
    require_few(len(summary.rows), MOST_ROWS, "quantities")
    table = [(row.median, *(row.hpd or (None, None))) for row in summary.rows.values()]
    (median, low, high), rows = np.array(table, float).T, np.arange(len(table))
    marks: list[Mark] = [Spans(rows, low, high, "95% HPD"), Dots(median, rows, "median")]
    caption = f"Method: {summary.method}" if summary.method else ""
    return Chart([Panel(marks, y=Axis(names=list(summary.rows)))], caption)


def trace_chart(belief: Belief, names: Sequence[str]) -> Chart:
    require_few(len(names), MOST_PANELS, "traces")
    points = belief.posterior.unchecked().draws([belief.node])
    draws, method, chains = points.evaluate(belief.node), points.method, points.chains
    runs = draws.astype(float).reshape(len(names), chains or 1, -1)
    steps, panels = np.arange(1, runs.shape[-1] + 1), []
    for name, run in zip(names, runs, strict=True):
        marks = [
            Line(*thinned(steps, chain), f"chain {i + 1}" if chains else "", i, is_thin=True)
            for i, chain in enumerate(run[:_CHAINS])
        ]
        panels.append(
            Panel(marks, Axis("draw", is_whole=True), Axis(name, names=belief.levels or ()))
        )
    if not chains:
        return Chart(panels, f"These draws come from no chain. Method: {method}")
    sizes, _, rhats = convergence(runs, tails=False)
    titled = [
        panel._replace(title=f"ESS {size:.0f}, R-hat {rhat:.3f}")
        for panel, size, rhat in zip(panels, sizes, rhats, strict=True)
    ]
    return Chart(titled, f"{min(chains, _CHAINS)} of {chains} chains. Method: {method}")


def forecast_chart(future: Distribution, history: Array, name: str) -> Chart:
    draws, method = _draws(future)
    past = np.arange(1.0, len(history) + 1)
    x, levels = len(history) + np.arange(1.0, len(draws) + 1), np.quantile(draws, _BANDS, axis=1)
    marks: list[Mark] = []
    if len(history) and np.isfinite(history[-1]):  # the bands open from the last value
        x, levels = np.append(past[-1], x), np.column_stack([np.full(5, history[-1]), levels])
    if len(history):
        marks.append(Line(*thinned(past, history), "history", INK, is_thin=len(history) > 100))
    marks = [*_bands(x, levels), *marks, Line(*_widened(x, levels[2]), "median")]
    caption = f"The bands are central intervals. Method: {method}"
    return Chart([Panel(marks, Axis("step", is_whole=True), Axis(name))], caption)


def band_chart(x: Array, heights: Distribution, across: str, name: str) -> Chart:
    """A function whose values are random, or a long vector."""
    draws, method = _draws(heights)
    levels = np.quantile(draws, _BANDS, axis=1)
    marks = [*_bands(x, levels), Line(x, levels[2], "median")]
    caption = f"The bands are central intervals. Method: {method}"
    return Chart([Panel(marks, Axis(across, (x[0], x[-1])), Axis(name))], caption)


def check_chart(replicate: Distribution, seen: Array, name: str) -> Chart:
    """How many values fall in each bin: in the data, and in data that the model simulates."""
    draws, method = _draws(replicate)
    seen = np.ravel(seen)
    if len(draws) != len(seen):
        message = (
            f"This compares {counted(len(draws), 'predicted value')} with {len(seen):,} observed."
        )
        raise Problem("type", message, f"Predict one for each: predict y_new[{len(seen)}] ~ …")
    draws, seen = draws[~np.isnan(seen)], seen[~np.isnan(seen)]
    require_few(len(seen), _DRAWN_ELEMENTS, "observed values")
    is_whole = not (np.any(draws % 1) or np.any(seen % 1))  # a discrete share has fractions
    reach = np.quantile(draws, [0.005, 0.995] if len(seen) == 1 else [0.02, 0.98], method="nearest")
    edges = bin_edges(np.append(seen, reach), is_whole, len(seen) if len(seen) > 1 else 400)
    middles, across = (edges[1:] + edges[:-1]) / 2, Axis(name, is_whole=is_whole)
    outline, marks = np.repeat(edges, 2)[1:-1], list[Mark]()
    if len(seen) == 1:
        shares = np.histogram(draws, edges)[0] / draws.size
        marks += [Band(outline, 0 * outline, np.repeat(shares, 2), "replicates", is_pale=False)]
        marks += [Line(seen[[0, 0]], np.array([0, shares.max()]), "observed", INK)]
        share = number(np.mean(draws >= seen), digits=2)
        caption = f"Share of replicates that reach the observed value: {share}. Method: {method}"
        return Chart([Panel(marks, across, Axis("share", (0, 1.06 * shares.max())))], caption)
    counts = np.quantile([np.histogram(column, edges)[0] for column in draws.T], _BANDS, axis=0)
    marks += _bands(outline, np.repeat(counts, 2, axis=1), " of replicates")
    marks.append(Dots(middles, np.histogram(seen, edges)[0], "observed", INK))
    shares = ", ".join(
        f"{word}: {np.mean(statistic(draws, axis=0) >= statistic(seen)):.2f}"
        for word, statistic in _STATISTICS.items()
    )
    caption = f"Share of replicates that reach the observed {shares}. Method: {method}"
    return Chart([Panel(marks, across, Axis("count", is_whole=True))], caption)


def _draws(dist: Distribution) -> tuple[Array, str]:
    """A row for each element."""
    size = math.prod(dist.shape)
    require_few(size, _DRAWN_ELEMENTS // 20, "predicted values")
    draws, method = draws_of(dist, min(_DRAWN_ELEMENTS // size, 4000))
    return draws.reshape(size, -1), method


def _bands(x: Array, levels: Array, suffix: str = "") -> list[Mark]:
    x, levels = _widened(x, levels)
    return [
        Band(x, levels[0], levels[4], f"95%{suffix}"),
        Band(x, levels[1], levels[3], f"50%{suffix}", is_pale=False),
    ]


def _widened(x: Array, y: Array) -> tuple[Array, Array]:
    """A lone step gets a width, so that it shows."""
    return (x, y) if len(x) > 1 else (x + [-0.5, 0.5], np.repeat(y, 2, axis=-1))
