"""Charts put together: on one pair of axes, side by side, and under the settings of `with`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang.display.naming import Subject
from bayeslang.display.plots.marks import (
    MOST_PANELS,
    MOST_ROWS,
    MOST_TONES,
    MUTED,
    Axis,
    Band,
    Bars,
    Chart,
    Dots,
    Field,
    Line,
    Look,
    Mark,
    Panel,
    require_few,
)
from bayeslang.display.plots.scales import placed
from bayeslang.errors import Problem

_APART = "Put them side by side, with panels([a, b])."


def layered(layers: Sequence[tuple[str, Chart]], has_keys: bool) -> Chart:
    """Each layer is one series under its name, unless it has groups, which keep their colours.

    The keys of a record also name the layers that have groups.
    """
    charts = _coloured(layers, has_keys)
    if any(len(chart.panels) > 1 and not chart.is_multiple for chart in charts):
        raise Problem("type", "A picture with several panels cannot share its axes.", _APART)
    multiples = [chart for chart in charts if chart.is_multiple]
    titles = list(dict.fromkeys(panel.title for chart in multiples for panel in chart.panels))
    require_few(len(titles) or 1, MOST_PANELS, "panels")
    panels = [
        _merged([p for c in charts for p in c.panels if p.title == title or not c.is_multiple])
        for title in titles or [""]
    ]
    titled = [p._replace(title=t) for p, t in zip(panels, titles or [""], strict=True)]
    return _together(charts, titled)._replace(is_grouped=True, is_multiple=bool(titles))


def side_by_side(parts: Sequence[tuple[str, Chart]]) -> Chart:
    panels = [
        panel._replace(title=": ".join(filter(None, [chart.title or name, panel.title])))
        for name, chart in parts
        for panel in equalised(chart).panels
        if panel.marks
    ]
    require_few(len(panels), MOST_PANELS, "panels")
    return _together([chart._replace(title="") for _, chart in parts], panels)


def equalised(chart: Chart) -> Chart:
    """Small multiples get the same limits."""
    panels = chart.panels
    for side in (0, 1) if chart.is_multiple else ():
        limits = _covering(panels, side)
        panels = [p.with_axis(side, p.axes[side]._replace(limits=limits)) for p in panels]
    return chart._replace(panels=panels)


def look_under(look: Look, settings: Mapping[str, Any]) -> Look:
    return look._replace(
        level=settings.get("level", look.level),
        is_log_x=look.is_log_x or settings.get("log") in ("x", "xy"),
        xlim=_limits(settings, "x")[0] if "xlim" in settings else look.xlim,
    )


def styled(chart: Chart, settings: Mapping[str, Any]) -> Chart:
    panels = [_styled(_styled(p, 0, settings), 1, settings) if p.marks else p for p in chart.panels]
    notes = chart.notes
    if any(_lies_off_log(panel) for panel in panels):
        notes += ("A log axis leaves out what is zero or less.",)
    chart = chart._replace(panels=panels, notes=notes)
    if "caption" in settings:
        chart = chart._replace(notes=(settings["caption"],), method="")
    return chart._replace(**{key: settings[key] for key in ("title", "size") if key in settings})


def _styled(panel: Panel, side: int, settings: Mapping[str, Any]) -> Panel:
    name, axis, log = "xy"[side], panel.axes[side], settings.get("log") or ""
    if name in settings:
        axis = axis._replace(label=settings[name], claim=2)
    if log is True:
        log = "x" if panel.y.names else "y"
    if name in log:
        if axis.names or axis.is_date or any(isinstance(mark, Field) for mark in panel.marks):
            message = f"The {name} axis of this picture cannot be logarithmic."
            raise Problem("value", message, "Plot the logarithm itself, or name the other axis.")
        axis = axis._replace(is_log=True)
    if f"{name}lim" in settings:
        limits, given = _limits(settings, name)
        if _kind(axis) != _kind(given):
            message = f"The {name} axis holds {_kind(axis)}, but {name}lim gives {_kind(given)}."
            raise Problem("type", message, "Give limits of the same kind, or leave them out.")
        low, high = np.where(np.isfinite(limits), limits, axis.limits)
        axis = axis._replace(limits=(low, high) if low < high else limits)
    return panel.with_axis(side, axis)


def _limits(settings: Mapping[str, Any], name: str) -> tuple[tuple[float, float], Axis]:
    (low, high), axis = placed(Subject(settings[f"{name}lim"]))
    if axis.names or not low < high:
        message = f"The setting {name}lim must be two numbers or two dates, the lower one first."
        raise Problem("value", message, "Write [0, 10], or [0, inf] to fix one end.")
    return (low, high), axis


def _lies_off_log(panel: Panel) -> bool:
    return any(
        axis.is_log and isinstance(mark, Dots) and ((mark.x, mark.y)[side] <= 0).any()
        for mark in panel.marks
        for side, axis in enumerate(panel.axes)
    )


def _together(charts: Sequence[Chart], panels: Sequence[Panel]) -> Chart:
    notes = dict.fromkeys(note for chart in charts for note in chart.notes)
    methods = dict.fromkeys(chart.method for chart in charts if chart.method)
    title = next((chart.title for chart in charts if chart.title), "")
    size = next((chart.size for chart in charts if chart.size), None)
    return Chart(panels, tuple(notes), "; ".join(methods), title, size=size)


def _marks(chart: Chart) -> list[Mark]:
    return [mark for panel in chart.panels for mark in panel.marks]


def _coloured(layers: Sequence[tuple[str, Chart]], has_keys: bool) -> list[Chart]:
    """Grey marks stay as they are. A lone layer of data turns grey, to lie behind the rest."""
    is_data = [all(isinstance(m, Dots | Bars) for m in _marks(chart)) for _, chart in layers]
    tones: dict[str, int] = {}
    lined: set[str] = set()  # a second line of a group is dashed

    def recoloured(mark: Mark, name: str, chart: Chart, is_behind: bool) -> Mark:
        if mark.tone < 0:
            return mark
        series = mark.label if chart.is_grouped else name
        label = f"{name}: {series}" if chart.is_grouped and has_keys else series
        tone = MUTED if is_behind else tones.setdefault(series, len(tones))
        if isinstance(mark, Line) and series in lined:
            mark = mark._replace(is_dashed=True)
        return mark._replace(label=label, tone=tone)

    charts = []
    for (name, chart), data in zip(layers, is_data, strict=True):
        is_behind = data and sum(is_data) == 1 < len(layers) and not chart.is_grouped
        panels = [
            panel._replace(marks=[recoloured(m, name, chart, is_behind) for m in panel.marks])
            for panel in chart.panels
        ]
        charts.append(chart._replace(panels=panels))
        lined |= {m.label for m in _marks(chart) if chart.is_grouped and isinstance(m, Line)}
    require_few(len(tones) or 1, MOST_TONES, "colours")
    return charts


def _merged(panels: Sequence[Panel]) -> Panel:
    x, y = (_shared_axis(panels, side) for side in (0, 1))
    y = y._replace(depth=len(panels)) if y.names else y
    marks = [
        _moved(_moved(mark, "x", panel.x, x, 0), "y", panel.y, y, (i + 1) / (len(panels) + 1) - 0.5)
        for i, panel in enumerate(panels)
        for mark in panel.marks
    ]
    return Panel(sorted(marks, key=lambda mark: not isinstance(mark, Field | Band | Bars)), x, y)


def _moved(mark: Any, side: str, own: Axis, shared: Axis, shift: float) -> Mark:
    """From its own list of names to the shared one."""
    if not own.names:
        return mark
    places = np.array([list(shared.names).index(name) for name in own.names])
    at = getattr(mark, side)
    nearest = np.nan_to_num(at).round().astype(int).clip(0, len(places) - 1)
    return mark._replace(**{side: places[nearest] + (at - nearest) + shift})


def _kind(axis: Axis) -> str:
    return "words" if axis.names else "dates" if axis.is_date else "numbers"


def _shared_axis(panels: Sequence[Panel], side: int) -> Axis:
    axes = [panel.axes[side] for panel in panels]
    if len(kinds := sorted(set(map(_kind, axes)))) > 1:
        message = f"These pictures cannot share an axis of {kinds[0]} and of {kinds[1]}."
        raise Problem("type", message, _APART)
    claim = max((axis.claim for axis in axes if axis.label), default=0)
    labels = {axis.label for axis in axes if axis.label and axis.claim == claim}
    names = list(dict.fromkeys(name for axis in axes for name in axis.names))
    require_few(len(names) or 1, MOST_ROWS, "names on an axis")
    is_set = np.isfinite([axis.limits for axis in axes]).any(0)
    low, high = np.where(is_set, _covering(panels, side), Axis().limits)
    return axes[0]._replace(
        label=labels.pop() if len(labels) == 1 else "",
        limits=(low, high),
        names=names,
        is_whole=all(axis.is_whole for axis in axes),
        is_log=any(axis.is_log for axis in axes),
        claim=claim,
    )


def _covering(panels: Sequence[Panel], side: int) -> tuple[float, float]:
    lows, highs = zip(*(panel.limits(side) for panel in panels), strict=True)
    return min(lows), max(highs)
