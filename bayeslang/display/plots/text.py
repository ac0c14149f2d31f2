"""A chart as text: each panel with its axes, then the legend and the caption."""

from __future__ import annotations

import math

import numpy as np

from bayeslang.display.layout import clipped
from bayeslang.display.numbers import to_step
from bayeslang.display.plots.canvas import Canvas, spelled
from bayeslang.display.plots.marks import Axis, Chart, Field, Panel
from bayeslang.display.terminal import Terminal, width_of

_WIDEST = 84


def chart_text(chart: Chart, terminal: Terminal) -> str:
    terminal = terminal._replace(width=min(terminal.width, _WIDEST))
    is_field = isinstance(chart.panels[0].marks[0], Field)
    rows = min(7 if len(chart.panels) > 1 else 19 if is_field else 14, terminal.width // 3)
    (lines, canvas), *others = (_panel(panel, rows, terminal) for panel in chart.panels)
    for drawn, _ in others:
        lines += ["", *drawn]
    lines += _legend(chart.panels[0], canvas, terminal)
    caption = terminal.wrap(chart.caption, "faint") if chart.caption else []
    return "\n".join(line.rstrip() for line in lines + caption)


def _panel(panel: Panel, rows: int, terminal: Terminal) -> tuple[list[str], Canvas]:
    rows = len(panel.y.names) or rows
    ticks = _ticks(panel.y, panel.limits(1), max(rows // 3, 2))
    ticks = {y: clipped(name, terminal.width // 3, terminal) for y, name in ticks.items()}
    margin = max(map(width_of, ticks.values()), default=0)
    columns = terminal.width - margin - 2
    canvas = Canvas(panel, columns, rows, terminal)
    beside = {rows - 1 - int(canvas.place(y, 1)): name for y, name in ticks.items()}
    heading = ": ".join(filter(None, [panel.title, panel.y.label]))
    lines = terminal.wrap(heading, "strong") if heading else []
    for row, line in enumerate(canvas.lines()):
        name = beside.get(row, "")
        edge = terminal.paint(spelled("┤" if name else "│", terminal), "faint")
        lines.append(f"{' ' * (margin - width_of(name))}{name} {edge}{line}")
    return lines + _level_axis(panel, canvas, margin, terminal), canvas


def _level_axis(panel: Panel, canvas: Canvas, margin: int, terminal: Terminal) -> list[str]:
    columns = terminal.width - margin - 2
    rule, numbers = ["─"] * columns, ""
    for x, name in _ticks(panel.x, panel.limits(0), max(columns // 10, 2)).items():
        column, name = int(canvas.place(x, 0)), clipped(name, columns // 2, terminal)
        start = min(margin + 2 + column - width_of(name) // 2, terminal.width - width_of(name))
        if start > width_of(numbers):
            rule[column] = "┬"
            numbers += " " * (start - width_of(numbers)) + name
    edge = spelled(" " * margin + " └" + "".join(rule), terminal)
    lines = [terminal.paint(edge, "faint"), numbers]
    if label := clipped(panel.x.label, columns, terminal):
        lines.append(" " * (margin + 2 + (columns - width_of(label)) // 2) + label)
    return lines


def _ticks(axis: Axis, limits: tuple[float, float], count: int) -> dict[float, str]:
    """About `count` round positions, with their names."""
    if axis.names:
        return dict(enumerate(axis.names))
    low, high = limits
    rough = max((high - low) / count, axis.is_whole)
    steps = 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
    step = float(steps[np.abs(np.log(steps / rough)).argmin()])
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return {min(max(k * step, low), high): to_step(k * step, step) for k in multiples}


def _legend(panel: Panel, canvas: Canvas, terminal: Terminal) -> list[str]:
    lines: list[str] = []
    used = terminal.width
    for mark in panel.legend():
        label = clipped(mark.label, terminal.width - 5, terminal)
        entry, width = f"{canvas.key(mark)} {label}   ", width_of(label) + 5
        if used + width > terminal.width:
            lines, used = [*lines, ""], 0
        lines[-1] += entry
        used += width + 1
    return lines
