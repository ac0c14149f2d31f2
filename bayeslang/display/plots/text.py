"""A chart as text: its title, each panel with its axes, then the legend and the caption."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest

from bayeslang.display.layout import aside, clipped
from bayeslang.display.plots.canvas import Canvas, spelled
from bayeslang.display.plots.marks import Chart, Field, Legend, Mark, Panel, legend_of
from bayeslang.display.plots.scales import ticks
from bayeslang.display.terminal import Terminal, width_of

_WIDEST = 84
_NARROWEST = 26  # of a panel that stands beside others
_GAP = 2  # between them
_PAINT = re.compile(r"\x1b\[\d+m")


def chart_text(chart: Chart, terminal: Terminal) -> str:
    terminal = terminal._replace(width=min(terminal.width, _WIDEST))
    if chart.graph:
        return _graph_text(chart, terminal)
    panels, legend = [panel for panel in chart.panels if panel.marks], chart.legend()
    across = chart.across((terminal.width + _GAP) // (_NARROWEST + _GAP))
    each = terminal._replace(width=(terminal.width + _GAP) // across - _GAP)
    is_field = isinstance(panels[0].marks[0], Field)
    rows = min(7 if len(panels) > 1 else 19 if is_field else 14, each.width // 3)
    margin = max(width_of(name) for p in panels for name in _beside(p, rows, each).values())
    every = [mark for panel in panels for mark in panel.marks]
    blocks = []
    for panel in panels:
        block, canvas = _panel(panel, rows, margin, each, panel.marks if legend is None else every)
        blocks.append(block + _legend(legend_of(panel.marks), canvas, each) * (legend is None))
    lines = terminal.wrap(chart.title, "strong") if chart.title else []
    for start in range(0, len(blocks), across):
        lines += [""] * bool(start) + _in_a_row(blocks[start : start + across], each.width + _GAP)
    lines += _legend(legend or {}, canvas, terminal)
    caption = terminal.wrap(chart.caption, "faint") if chart.caption else []
    return "\n".join(line.rstrip() for line in lines + caption)


def _graph_text(chart: Chart, terminal: Terminal) -> str:
    lines = terminal.wrap(chart.title, "strong") if chart.title else []
    for vertex in chart.graph:
        parents = ", ".join(chart.graph[i].name for i in vertex.parents)
        traits = ["observed"] if vertex.is_observed else []
        traits += [f"plate of {vertex.plate}"] if vertex.plate else []
        line = f"{parents}{' → ' * bool(parents)}{vertex.name}{aside(', '.join(traits))}"
        lines += terminal.wrap(line, indent="  ")
    return "\n".join(lines)


def _in_a_row(blocks: list[list[str]], width: int) -> list[str]:
    def padded(line: str) -> str:
        return line + " " * (width - width_of(_PAINT.sub("", line)))

    return ["".join(map(padded, row)) for row in zip_longest(*blocks, fillvalue="")]


def _beside(panel: Panel, rows: int, terminal: Terminal) -> dict[float, str]:
    found = ticks(panel.y, panel.limits(1), max(rows // 3, 2)) or {panel.limits(1)[0]: ""}
    return {y: clipped(name, terminal.width // 3, terminal) for y, name in found.items()}


def _panel(
    panel: Panel, rows: int, margin: int, terminal: Terminal, peers: Sequence[Mark]
) -> tuple[list[str], Canvas]:
    names = _beside(panel, rows, terminal)
    rows = len(panel.y.names) * panel.y.depth or rows
    canvas = Canvas(panel, terminal.width - margin - 2, rows, terminal, peers)
    beside = {rows - 1 - int(canvas.place(y, 1)): name for y, name in names.items()}
    if panel.y.names:
        beside = {y * panel.y.depth: name for y, name in enumerate(names.values())}
    heading = ": ".join(filter(None, [panel.title, panel.y.label]))
    heading = clipped(heading, terminal.width, terminal)
    lines = [terminal.paint(heading, "strong")] if heading else []
    for row, line in enumerate(canvas.lines()):
        name = beside.get(row, "")
        edge = terminal.paint(spelled("┤" if name else "│", terminal), "faint")
        lines.append(f"{' ' * (margin - width_of(name))}{name} {edge}{line}")
    return lines + _level_axis(panel, canvas, margin, terminal), canvas


def _level_axis(panel: Panel, canvas: Canvas, margin: int, terminal: Terminal) -> list[str]:
    columns = terminal.width - margin - 2
    rule, numbers = ["─"] * columns, ""
    count = max(columns // (14 if panel.x.is_date else 10), 2)
    for x, name in ticks(panel.x, panel.limits(0), count).items():
        room = max(columns // (len(panel.x.names) or 1) - 1, 5)
        column, name = int(canvas.place(x, 0)), clipped(name, room, terminal)
        start = min(margin + 2 + column - width_of(name) // 2, terminal.width - width_of(name))
        if start > width_of(numbers):
            rule[column] = "┬"
            numbers += " " * (start - width_of(numbers)) + name
    edge = spelled(" " * margin + " └" + "".join(rule), terminal)
    lines = [terminal.paint(edge, "faint"), numbers]
    if label := clipped(panel.x.label, columns, terminal):
        lines.append(" " * (margin + 2 + (columns - width_of(label)) // 2) + label)
    return lines


def _legend(legend: Legend, canvas: Canvas, terminal: Terminal) -> list[str]:
    lines: list[str] = []
    used = terminal.width
    for label, marks in legend.items():
        key = "".join(map(canvas.key, marks))
        width = width_of(_PAINT.sub("", key)) + 1
        label = clipped(label, terminal.width - width, terminal)
        if used + width + width_of(label) > terminal.width:
            lines, used = [*lines, ""], 0
        lines[-1] += f"{'   ' * bool(used)}{key} {label}"
        used += width + width_of(label) + 3
    return lines
