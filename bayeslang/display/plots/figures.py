"""A chart as PNG, SVG or PDF, by Matplotlib."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from bayeslang.display.layout import clipped
from bayeslang.display.plots.marks import (
    FEW_DOTS,
    Axis,
    Band,
    Bars,
    Chart,
    Dots,
    Field,
    Legend,
    Line,
    Mark,
    Panel,
    Spans,
    is_cloud,
    legend_of,
)
from bayeslang.display.plots.scales import ticks
from bayeslang.display.terminal import Terminal

# Okabe and Ito's colours, which stay apart for colour-blind readers, and six of Paul Tol's.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
_COLOURS += ["#332288", "#999933", "#882255", "#117733", "#aa4499", "#661100"]
_GREYS = ("#222222", "#808080")
_SHAPES = "os^Dv"  # of dots, so that groups differ in a grey print too
WIDTH = 7.0  # inches
_LETTERS = 14  # of a label to the inch
_KEY = 8  # letters that a legend's sample takes
_FEW_ROWS = 15  # fewer get more room each, enough for two lines of a name
_NAMES_SHARE = 0.36  # of a panel's width, at most, goes to the names of its rows
_UPRIGHT_AXIS = 0.7  # inches that its numbers and its label take
_LINE = 0.19  # inches that a line of a panel's heading takes
_MARGIN = 0.06  # inches around the title, the legend and the caption
_PAINTED = 3 * FEW_DOTS  # more dots go into SVG and PDF as pixels, which keeps the file small
_DOTS_PER_INCH = 200
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE = {
    "text.parse_math": False,  # a dollar in a label is a dollar
    "svg.fonttype": "none",
    "svg.hashsalt": "bayeslang",  # the same chart gives the same bytes
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#808080",
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "xtick.color": "#555555",
    "ytick.color": "#555555",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.4,
}


def image(chart: Chart, format: str, width: float = WIDTH) -> bytes:
    """The user's own Matplotlib settings are neither read nor changed."""
    file = BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # in too small a size
        figure = (_graph if chart.graph else _figure)(chart, chart.size[0] if chart.size else width)
        figure.savefig(file, format=format, dpi=_DOTS_PER_INCH, metadata=_UNDATED[format])
    return file.getvalue()


def _figure(chart: Chart, width: float) -> Figure:
    columns = chart.columns or chart.across(int(width / (1.15 if chart.is_multiple else 2.2)))
    rows = [chart.panels[i : i + columns] for i in range(0, len(chart.panels), columns)]
    each, legend = width / columns, chart.legend()
    heights = [max(_height(panel, each, len(rows), columns) for panel in row) for row in rows]
    figure, headings = Figure(layout="constrained"), np.zeros(len(rows))
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    for i, panel in enumerate(chart.panels):
        if not panel.marks:
            continue
        is_raised = any(isinstance(mark, Field) and mark.is_raised for mark in panel.marks)
        axes = figure.add_subplot(grid[i], projection="3d" if is_raised else None)
        is_last = i // columns == len(rows) - 1
        below = [] if is_last else chart.panels[: i + columns + 1][-1:]
        beside = chart.panels[i - 1 : i] if i % columns else []
        names = min(max(map(len, panel.y.names), default=0), int(_NAMES_SHARE * _LETTERS * each))
        inside = each - names / _LETTERS - _UPRIGHT_AXIS / (columns if chart.is_multiple else 1)
        inside = max(inside, _UPRIGHT_AXIS)
        _panel(axes, panel, (inside, heights[i // columns]), names, [below, beside])
        own = legend_of(panel.marks) if legend is None else {}
        headings[i // columns] = max(
            headings[i // columns], _heading(axes, panel.title, own, inside)
        )
    level_axes = 0.5 + 0.4 * (len(rows) - 1) * (not chart.is_multiple)
    _frame(figure, chart, legend or {}, width, sum(heights) + headings.sum() + level_axes)
    return figure


def _graph(chart: Chart, width: float) -> Figure:
    """An observed quantity is shaded, and a plate holds those that there are many of."""
    figure: Any = Figure(layout="constrained")
    places = np.array([(v.x, v.y) for v in chart.graph])
    axes, (low, high) = figure.add_subplot(), (places.min(0) - 0.6, places.max(0) + 0.6)
    axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    axes.set_axis_off()
    inches = min(1, width / (high - low)[0])  # from one place to the next
    circles = []
    for vertex, place in zip(chart.graph, places, strict=True):
        fill = "#d0d0d0" if vertex.is_observed else "white"
        circles.append(axes.add_patch(Circle(place, 0.3, fc=fill, ec=_GREYS[0], zorder=2)))
        axes.text(*place, _text(vertex.name, 8, 2), ha="center", va="center", size=9 * inches)
        for i in vertex.parents:
            bend = 0.35 * (vertex.y - places[i, 1] > 1)  # around whatever stands between
            arrow = FancyArrowPatch(places[i], place, patchA=circles[i], patchB=circles[-1])
            arrow.set(arrowstyle="-|>", connectionstyle=f"arc3,rad={bend}", mutation_scale=12)
            axes.add_patch(arrow).set_color(_GREYS[0])
    for plate in dict.fromkeys(vertex.plate for vertex in chart.graph if vertex.plate):
        inside = places[[vertex.plate == plate for vertex in chart.graph]]
        corner, size = inside.min(0) - 0.42, np.ptp(inside, axis=0) + (0.84, 0.95)
        axes.add_patch(Rectangle(corner, *size, fill=False, ec=_GREYS[1]))
        axes.text(*(corner + size - 0.03), plate, ha="right", va="bottom", size=8 * inches)
    _frame(figure, chart, {}, width, inches * (high - low)[1])
    return figure


def _heading(axes: Any, title: str, legend: Legend, width: float) -> float:
    """The panel's title and its own legend go above it. Gives the inches that they take."""
    letters = int(0.85 * _LETTERS * width)
    title = _text(title, letters, 3)
    if not legend:
        axes.set_title(title)
        return _LINE * len(title.splitlines())
    handles, labels = _keys(legend, max(letters - _KEY // 2, _KEY))
    columns = _across(labels, letters)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "alignment": "left"}
    axes.legend(handles, labels, title=title, ncols=columns, fontsize=8, **place)
    return _LINE * (len(title.splitlines()) + math.ceil(len(labels) / columns))


def _across(labels: Sequence[str], letters: int) -> int:
    """How many of a legend's entries stand in a row."""
    widths = [max(map(len, label.split("\n"))) + _KEY for label in labels]
    return max(len(labels) if sum(widths) <= letters else letters // max(widths), 1)


def _height(panel: Panel, width: float, rows: int, columns: int) -> float:
    """In inches, without the level axis."""
    if names := len(panel.y.names):
        row = (0.32 if names < _FEW_ROWS else 0.18) * (1 + panel.y.depth) / 2
        return row * names + 0.3 * (rows == 1)
    if any(isinstance(mark, Field) for mark in panel.marks):
        return 0.68 * width
    return 1.5 if columns == 1 < rows else min(max(0.47 * width, 2.1), 0.85 * width)


def _frame(figure: Figure, chart: Chart, legend: Legend, width: float, inner: float) -> None:
    """The title and the legend go above the panels, and the caption below. Each takes its room."""
    letters, inches = int(_LETTERS * width), figure.dpi_scale_trans
    title = figure.text(0, 0, _text(chart.title, int(0.68 * letters), 3), size=12, weight="bold")
    caption = figure.text(0, 0, _text(chart.caption, int(1.08 * letters), 9), size=8, color="#555")
    handles, labels = _keys(legend, letters // (2 if len(legend) > 4 else 1) - _KEY)
    across = _across(labels, letters)
    keys = figure.legend(handles, labels, loc="upper center", ncols=across, borderaxespad=0)
    parts = ((title, chart.title), (keys, legend), (caption, chart.caption))
    top, middle, bottom = (
        part.get_window_extent().height / figure.dpi + 2 * _MARGIN if content else 0
        for part, content in parts
    )
    height = chart.size[1] if chart.size else inner + top + middle + bottom
    figure.set_size_inches(width, height)
    title.set(position=(_MARGIN, height - _MARGIN), transform=inches, va="top")
    caption.set(position=(_MARGIN, _MARGIN), transform=inches, va="bottom")
    keys.set_visible(bool(legend))
    keys.set_bbox_to_anchor((width / 2, height - top - _MARGIN), inches)
    room = max(1 - (top + middle + bottom) / height, 0.1)
    figure.set_layout_engine(ConstrainedLayoutEngine(rect=(0, bottom / height, 1, room)))


def _keys(legend: Legend, letters: int) -> tuple[list[Any], list[str]]:
    def key(mark: Mark) -> Any:
        if isinstance(mark, Band | Bars) or (isinstance(mark, Spans) and mark.is_bar):
            return Patch(**_style(mark))
        return Line2D([], [], **_style(mark))

    handles = [tuple(map(key, marks)) for marks in legend.values()]
    return handles, [_text(label, letters, 2) for label in legend]


def _panel(
    axes: Any, panel: Panel, inches: Sequence[float], names: int, others: list[Sequence[Panel]]
) -> None:
    """An axis leaves its label and its numbers to the panel below or beside, if they agree."""
    is_small = is_cloud(panel.marks, ((inches[0] + _UPRIGHT_AXIS) / WIDTH) ** 2)
    for mark in panel.marks:
        _draw(axes, mark, panel.y.depth, is_small)
    for side, drawn in enumerate([axes.xaxis, axes.yaxis]):
        axis, limits, name = panel.axes[side], panel.limits(side), "xy"[side]
        axes.set(**{f"{name}lim": limits[:: -1 if side and axis.names else 1]})
        if axis.is_log:
            axes.set(**{f"{name}scale": "log"})
            drawn.set_minor_formatter("")
        _axis(drawn, axis, limits, inches[side], side, names)
        for other in others[side]:
            if other.marks and other.axes[side] == axis and other.limits(side) == limits:
                drawn.set_label_text("")
                drawn.set_tick_params(label1On=False)
    if panel.y.names:
        axes.grid(axis="x", color="#e6e6e6")
        if not panel.x.is_log and panel.limits(0)[0] < 0 < panel.limits(0)[1]:
            axes.axvline(0, color="#b0b0b0", linewidth=0.8, zorder=1)


def _axis(
    drawn: Any, axis: Axis, limits: tuple[float, float], inches: float, side: int, widest: int
) -> None:
    """`widest` is how many letters a line of a row's name may have."""
    letters = _LETTERS * inches
    drawn.set_label_text(_text(axis.label, max(int(0.85 * letters), 8), 3))
    if not (axis.names or axis.is_date or axis.is_log):
        digits = len(f"{max(map(abs, limits)):.3g}") if not side else 0
        count = int(np.clip(letters / (digits + 5), 2, 10))
        drawn.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10], integer=axis.is_whole))
        return
    found = ticks(axis, limits, max(int(letters / (15 if axis.is_date else 8)), 2))
    room = (max(widest, 10), 1 + (len(found) < _FEW_ROWS)) if side else (24, 1)
    names = [_text(name, *room) for name in found.values()]
    is_crowded = not side and len(names) * (max(map(len, names), default=0) + 1) > letters
    stride = math.ceil(2.6 * len(names) / letters) if is_crowded else 1
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    drawn.set_ticks(list(found)[::stride], names[::stride], **slant)


def _text(text: str, letters: int, lines: int = 1) -> str:
    """Wrapped and cut to fit, and without the characters that XML forbids."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: 1000 * lines])
    cuts = (fill(clipped(text, n, Terminal()), letters) for n in range(letters * lines, 0, -1))
    return next(cut for cut in cuts if cut.count("\n") < lines)


def _style(mark: Mark) -> dict[str, Any]:
    colour = _GREYS[mark.tone] if mark.tone < 0 else _COLOURS[mark.tone % len(_COLOURS)]
    match mark:
        case Field():
            return {"color": _COLOURS[4]}
        case Line():
            dashes, width = "--" if mark.is_dashed else "-", 0.9 if mark.is_thin else 1.8
            return {"color": colour, "linestyle": dashes, "linewidth": width}
        case Dots():
            shape = _SHAPES[max(mark.tone, 0) % len(_SHAPES)]
            edge = {"markeredgecolor": "white", "markeredgewidth": 0.6}
            return {"color": colour, "linestyle": "", "marker": shape, "markersize": 6} | edge
        case Band():
            return {"color": to_rgba(colour, 0.2 if mark.is_pale else 0.35), "linewidth": 0}
    width = 1.8 if isinstance(mark, Spans) and not mark.is_bar else 0
    return {"color": to_rgba(colour, 0.3 if mark.is_pale else 0.75), "linewidth": width}


def _draw(axes: Any, mark: Mark, depth: int, is_small: bool) -> None:
    look = _style(mark)
    match mark:
        case Field():
            _field(axes, mark)
        case Dots() if is_small:
            count = len(mark.x)
            fading = float(np.clip((FEW_DOTS / 3 / max(count, 1)) ** 0.4, 0.1, 1))
            look |= {"markersize": 2 + 2.2 * fading, "markeredgewidth": 0, "alpha": fading}
            axes.plot(mark.x, mark.y, **look, rasterized=count > _PAINTED)
        case Dots() | Line():
            axes.plot(mark.x, mark.y, **look)
        case Band():
            axes.fill_between(mark.x, mark.low, mark.high, **look)
        case Bars():
            axes.bar(mark.x, mark.y, mark.width, **look)
        case Spans(is_bar=True):
            axes.barh(mark.y, mark.high - mark.low, 0.7 / depth, mark.low, **look)
        case Spans():
            axes.hlines(mark.y, mark.low, mark.high, **look)


def _field(axes: Any, field: Field) -> None:
    edge = {"levels": [field.threshold], "colors": _COLOURS[4], "linestyles": "solid"}
    bottom, top = field.z.min(), field.z.max()
    if field.is_raised:
        axes.computed_zorder = False
        floor = bottom - 0.6 * (top - bottom)
        axes.contourf(*field[:3], 8, cmap="Blues", offset=floor)
        axes.contour(*field[:3], **edge, offset=floor)
        blues = ListedColormap(colormaps["Blues"](np.linspace(0.15, 1, 64)))
        mesh = {"edgecolor": "#0072b255", "linewidth": 0.2, "rcount": 45, "ccount": 45}
        axes.plot_surface(*np.meshgrid(field.x, field.y), field.z, cmap=blues, zorder=3, **mesh)
        axes.set(zlabel=field.scale, zticks=list(ticks(Axis(), (bottom, top), 4)))
        axes.set_zlim(floor, top)
        axes.view_init(elev=22)
        axes.set_box_aspect(None, zoom=0.9)
        for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
            axis.set_pane_color("white")
    else:
        shades = ListedColormap(["white", *colormaps["Blues"](np.linspace(0.1, 1, 9))])
        filled = axes.contourf(*field[:3], 10, cmap=shades)
        axes.contour(*field[:3], **edge)
        axes.figure.colorbar(filled, label=field.scale, aspect=30).outline.set_visible(False)
