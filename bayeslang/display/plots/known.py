"""Pictures of known values: data, and functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayeslang.display.plots.marks import (
    MOST_PANELS,
    MOST_ROWS,
    Axis,
    Bars,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Spans,
    require_few,
)
from bayeslang.graph import Array

_MOST_POINTS = 4000  # of one line or cloud
_MOST_BINS = 40
_FEWEST_FOR_BINS = 20


def data_chart(values: Array, name: str) -> Chart:
    """A vector in its order and, when it is long enough, its histogram."""
    steps, finite = np.arange(1, len(values) + 1), values[np.isfinite(values)]
    is_whole, is_short = bool((finite % 1 == 0).all()), len(finite) < _FEWEST_FOR_BINS
    marks: list[Mark] = [Line(*thinned(steps, values), is_thin=True)]
    if is_short:
        marks.append(Dots(steps[np.isfinite(values)], finite))
    panels = [Panel(marks, Axis("position", is_whole=True), Axis(name, is_whole=is_whole))]
    if not is_short:
        edges = bin_edges(finite, is_whole, len(finite))
        width = edges[1] - edges[0]
        bars = Bars(edges[1:] - width / 2, np.histogram(finite, edges)[0], 0.92 * width)
        panels.append(Panel([bars], Axis(name, is_whole=is_whole), Axis("count", is_whole=True)))
    missing = len(values) - len(finite)
    return Chart(panels, f"Missing or infinite, so left out: {missing:,}." if missing else "")


def named_chart(values: Array, names: Sequence[str], label: str) -> Chart:
    require_few(len(names), MOST_ROWS, "bars")
    bars = Spans(np.arange(len(names)), np.fmin(values, 0), np.fmax(values, 0), is_bar=True)
    return Chart([Panel([bars], Axis(label), Axis(names=names))])


def columns_chart(columns: Mapping[str, Array]) -> Chart:
    """The other columns against the first: as lines where it rises, and otherwise as dots."""
    (across, x), *others = columns.items()
    require_few(len(others), MOST_PANELS, "columns")
    is_rising = (np.diff(x) > 0).all()
    stride = 1 if is_rising else -(-len(x) // _MOST_POINTS)
    marks: list[Mark] = [
        Line(*thinned(x, y), name, i) if is_rising else Dots(x[::stride], y[::stride], name, i)
        for i, (name, y) in enumerate(others)
    ]
    upright = Axis()
    if len(marks) == 1:
        marks, upright = [marks[0]._replace(label="")], Axis(others[0][0])
    caption = f"One row in {stride:,} is shown." if stride > 1 else ""
    return Chart([Panel(marks, Axis(across), upright)], caption)


def curve_chart(x: Array, y: Array, name: str) -> Chart:
    """The axis leaves out the far ends of a pole, and the line breaks there."""
    panel = Panel([Line(x, y)], Axis("x", (x.min(), x.max())), Axis(name))
    bottom, top = panel.limits(1)
    low, high = np.quantile(y[np.isfinite(y)], [0.03, 0.97])
    steepest = np.nan_to_num(np.abs(np.diff(y)), posinf=0).max()
    if steepest < (top - bottom) / 3 or not 0 < 8 * (high - low) < top - bottom:
        return Chart([panel])
    bottom, top = max(np.nanmin(y), 2 * low - high), min(np.nanmax(y), 2 * high - low)
    leaps = np.flatnonzero(np.abs(np.diff((y > top) * 1 - (y < bottom))) == 2) + 1
    line = Line(np.insert(x, leaps, np.nan), np.insert(y, leaps, np.nan))
    cut = panel._replace(marks=[line], y=Axis(name, (bottom, top)))
    return Chart([cut], "The curve runs off the picture.")


def thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A long line keeps the least and the greatest value of each stretch, so it looks the same."""
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), _MOST_POINTS // 2, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def bin_edges(values: Array, is_whole: bool, count: int) -> Array:
    """Equal bins over the values, for `count` of them. Whole numbers share bins evenly."""
    finite = values[np.isfinite(values)]
    low, high = finite.min(), finite.max()
    bins = int(np.clip(2.5 * count ** (1 / 3) + 3, 5, _MOST_BINS))
    if is_whole and high - low < 1e9:
        width = 1 if high - low < 1.5 * bins else np.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    room = 0 if high > low else max(abs(low) / 10, 0.5)
    return np.linspace(low - room, high + room, bins + 1)
