"""A picture as plain data, which the terminal and Matplotlib both draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslang.display.distributions import LEVEL
from bayeslang.errors import Problem
from bayeslang.graph import Array

# Tones count through a palette of MOST_TONES. The last two are its greys.
MAIN, SECOND, MUTED, INK = 0, 1, -1, -2
MOST_TONES = 12  # more cannot be told apart
MOST_PANELS = 36  # six by six, about an inch each
MOST_ROWS = 200  # of an axis with names
FEW_DOTS = 300  # more make a cloud of small ones
_LARGEST = 1e300  # the difference of two such numbers is still finite


class Look(NamedTuple):
    """What a picture must know of its surroundings before it is made."""

    level: float = LEVEL
    is_log_x: bool = False
    xlim: tuple[float, float] = (-math.inf, math.inf)
    reach: tuple[float, float] | None = None  # of the distributions on its level axis
    is_layer: bool = False  # it shares its axes, so it shows its main series alone


class Line(NamedTuple):
    """It breaks at a point that is not finite."""

    x: Array
    y: Array
    label: str = ""
    tone: int = MAIN
    is_dashed: bool = False
    is_thin: bool = False


class Dots(NamedTuple):
    x: Array
    y: Array
    label: str = ""
    tone: int = MAIN


class Band(NamedTuple):
    """The area between two curves."""

    x: Array
    low: Array
    high: Array
    label: str = ""
    tone: int = MAIN
    is_pale: bool = True


class Bars(NamedTuple):
    """Upright, and centred on x. They look equally wide."""

    x: Array
    y: Array
    width: Array
    label: str = ""
    tone: int = MAIN
    is_pale: bool = False


class Spans(NamedTuple):
    """Level strokes from `low` to `high`, or level bars."""

    y: Array
    low: Array
    high: Array
    label: str = ""
    tone: int = MAIN
    is_pale: bool = False
    is_bar: bool = False


class Field(NamedTuple):
    """Heights on a grid, with a row for each y. `label` names the region above `threshold`."""

    x: Array
    y: Array
    z: Array
    threshold: float
    label: str
    scale: str  # what the heights are
    is_raised: bool = False
    tone: int = INK


Mark = Line | Dots | Band | Bars | Spans | Field


class Vertex(NamedTuple):
    """A quantity in the graph of a model."""

    name: str
    parents: tuple[int, ...]  # their places in the list
    plate: str  # how many of it there are, if more than one
    is_observed: bool
    x: float = 0
    y: float = 0


class Axis(NamedTuple):
    """With `names`, positions 0, 1, … carry them; on the upright axis they run downwards."""

    label: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)  # an infinite one follows the marks
    names: Sequence[str] = ()
    is_whole: bool = False
    is_log: bool = False
    is_date: bool = False  # positions are days since 1970
    depth: int = 1  # series side by side at each name
    claim: int = 0  # of its label when axes are shared: that of data is 1, and of a formula -1

    def scaled(self, values: Array) -> Array:
        """In units that are equally far apart on the page. A log axis starts far above zero."""
        values = np.asarray(values, float)
        return np.log10(values.clip(1 / _LARGEST)) if self.is_log else values

    def unscaled(self, places: Array) -> Array:
        return 10.0**places if self.is_log else places


class Panel(NamedTuple):
    """One with no marks is a gap in a grid."""

    marks: Sequence[Mark]
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.x, self.y

    def with_axis(self, side: int, axis: Axis) -> Panel:
        return self._replace(y=axis) if side else self._replace(x=axis)

    def limits(self, side: int) -> tuple[float, float]:
        """What the level (0) or upright (1) axis covers."""
        axis = self.axes[side]
        if axis.names:
            return -0.5, len(axis.names) - 0.5
        given = np.array(axis.limits, float)
        is_given = _is_shown(given, axis)
        if is_given.all():
            return axis.limits
        values = np.concatenate([np.ravel(_reach(mark)[side]) for mark in self.marks])
        values = values[_is_shown(values, axis)]
        if not len(values) or not _is_shown(values.clip(*given), axis).any():
            kind = "positive number for a log axis" if axis.is_log else "finite number to plot"
            raise Problem("value", f"There is no {kind}.", "Look at the values and the limits.")
        values = np.append(values, given[is_given]).clip(*given)
        low, high = axis.scaled([values.min(), values.max()])
        room = (high - low) * (0.05 if side else 0.02)
        if high - low <= 1e-12 * abs(high):
            room = 1 if axis.is_date else abs(high) / 10 or 1
        has_floor = (
            not axis.is_log and low == 0 < high and any(_stands(m, side) for m in self.marks)
        )
        found = axis.unscaled(np.array([low - room * (not has_floor), high + room]))
        low, high = np.where(is_given, given, found).tolist()
        return low, high


Legend = dict[str, list[Mark]]


class Chart(NamedTuple):
    panels: Sequence[Panel]
    notes: tuple[str, ...] = ()  # sentences on how to read it
    method: str = ""
    title: str = ""
    columns: int = 0  # of its grid, where that matters
    size: tuple[float, float] | None = None  # in inches
    is_grouped: bool = False  # its labels and tones are those of groups
    is_multiple: bool = False  # its panels are one picture of several groups, on equal axes
    graph: Sequence[Vertex] = ()  # which it shows in place of panels

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [*self.notes, self.method and f"Method: {self.method}"]))

    def across(self, most: int) -> int:
        """How many panels stand in a row, where there is room for `most`."""
        count = len(self.panels)
        if all(panel.y.names for panel in self.panels):
            return 1
        return max(min(most, self.columns or (count if count < 4 else math.ceil(count**0.5))), 1)

    def legend(self) -> Legend | None:
        """The one that goes for all its panels; None if each needs its own."""
        own = [legend_of(panel.marks) for panel in self.panels]
        whole = legend_of([mark for panel in self.panels for mark in panel.marks])
        agree = all(marks[0].tone == whole[k][0].tone for each in own for k, marks in each.items())
        return whole if self.is_multiple or (agree and len(whole) == max(map(len, own))) else None


def legend_of(marks: Sequence[Mark]) -> Legend:
    """A mark of each kind for each label. Bands are drawn first, but named last."""
    found: dict[str, dict[type, Mark]] = {}
    for mark in sorted(marks, key=lambda mark: isinstance(mark, Band)):
        if mark.label:
            found.setdefault(mark.label, {}).setdefault(type(mark), mark)
    return {label: list(kinds.values()) for label, kinds in found.items()}


def is_cloud(marks: Sequence[Mark], area: float = 1) -> bool:
    """`area` is the panel's share of a whole picture."""
    return sum(len(mark.x) for mark in marks if isinstance(mark, Dots)) > FEW_DOTS * area


def _is_shown(values: Array, axis: Axis) -> Array:
    return (values < _LARGEST) & (values > (1 / _LARGEST if axis.is_log else -_LARGEST))


def _stands(mark: Mark, side: int) -> bool:
    return isinstance(mark, Bars) if side else isinstance(mark, Spans) and mark.is_bar


def _reach(mark: Mark) -> tuple[Array, Array]:
    match mark:
        case Band():
            return mark.x, [mark.low, mark.high]
        case Bars():
            return [mark.x - mark.width / 2, mark.x + mark.width / 2], np.append(mark.y, 0)
        case Spans():
            return [mark.low, mark.high], mark.y
    return mark.x, mark.y


def require_few(count: int, most: int, things: str) -> None:
    if count > most:
        message = f"This picture holds at most {most:,} {things}, but there are {count:,}."
        raise Problem("limit", message, "Plot a part of them at a time.")
    if not count:
        raise Problem("value", f"There are no {things} to plot.", "Look at the value first.")
