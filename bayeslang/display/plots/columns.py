"""Pictures of columns: points, lines, curves and histograms, by group and in panels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang.display.naming import Subject
from bayeslang.display.numbers import percent
from bayeslang.display.plots.beliefs import draws_of
from bayeslang.display.plots.marks import (
    FEW_DOTS,
    MOST_PANELS,
    MOST_ROWS,
    MOST_TONES,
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
from bayeslang.display.plots.scales import categories, is_whole, numbers_of, placed
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, counted
from bayeslang.graph import Array

_MOST_POINTS = 4000  # of one line: several for each dot of a printed page's width
_MOST_RANDOM = 10_000  # values in one picture, so that each gets a thousand draws
_MOST_GROUPS = 2000  # each is a mark of its own, which takes a millisecond
_MOST_BINS = 40
_FEWEST_FOR_BINS = 20
_JITTER = 0.3  # how far dots spread about a name, where names are 1 apart


class Groups(NamedTuple):
    """Each row's colour and panel, as places among their names; -1 where it has none."""

    colours: Array
    labels: Sequence[str]
    places: Array
    titles: Sequence[str]

    @property
    def is_coloured(self) -> bool:
        return any(self.labels) and len(self.labels) <= MOST_TONES

    def chart(self, draw: Callable[[Array], list[Mark]], x: Axis, y: Axis, usable: Array) -> Chart:
        """`draw` gets the positions of one group's usable rows in one panel."""
        usable = usable & (self.colours >= 0) & (self.places >= 0)
        if not len(rows := np.flatnonzero(usable)):
            raise Problem("value", "There is no finite number to plot.", "Look at the values.")
        cells = (self.places * len(self.labels) + self.colours)[rows]
        order = np.argsort(cells, kind="stable")
        marks: dict[int, list[Mark]] = {}
        for members in np.split(rows[order], np.flatnonzero(np.diff(cells[order])) + 1):
            drawn, tone = draw(members), int(self.colours[members[0]])
            if self.is_coloured:
                drawn = [mark._replace(label=self.labels[tone], tone=tone) for mark in drawn]
            marks.setdefault(self.places[members[0]], []).extend(drawn)
        notes = []
        if left_out := len(usable) - len(rows):
            notes.append(f"Missing or infinite, so left out: {left_out:,}.")
        if len(self.labels) > MOST_TONES:
            notes.append(f"The {len(self.labels):,} groups are too many for a colour each.")
        panels = [Panel(each, x, y, self.titles[place]) for place, each in marks.items()]
        is_multiple = any(self.titles)
        return Chart(panels, tuple(notes), is_grouped=self.is_coloured, is_multiple=is_multiple)


def groups_of(count: int, by: Subject | None, panels: Subject | None) -> Groups:
    alike = np.zeros(count, int), [""]
    colours, places = (categories(column) if column else alike for column in (by, panels))
    require_few(len(colours[1]), _MOST_GROUPS, "groups")
    require_few(len(places[1]), MOST_PANELS, "panels")
    return Groups(*colours, *places)


def points(
    look: Look, x: Subject, y: Subject, by: Subject | None = None, panels: Subject | None = None
) -> Chart:
    groups = groups_of(x.plain.shape[0], by, panels)
    if isinstance(y.plain, Distribution):
        return _uncertain(look, x, y, groups, is_joined=False)
    (xs, across), (ys, upright) = placed(x), placed(y)
    spread = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(xs))
    if across.names:
        xs = _dodged(xs + spread / len(groups.labels), groups)
    elif upright.names:
        ys = ys + spread
    axes = across._replace(claim=1), upright._replace(claim=1)
    return groups.chart(lambda rows: [Dots(xs[rows], ys[rows])], *axes, np.isfinite(xs + ys))


def line(
    look: Look, x: Subject, y: Subject, by: Subject | None = None, panels: Subject | None = None
) -> Chart:
    groups = groups_of(x.plain.shape[0], by, panels)
    if isinstance(y.plain, Distribution):
        return _uncertain(look, x, y, groups, is_joined=True)
    (xs, across), (ys, upright) = placed(x), placed(y)

    def draw(rows: Array) -> list[Mark]:
        rows = rows[np.argsort(xs[rows], kind="stable")]
        is_thin = len(rows) > FEW_DOTS or len(groups.labels) > MOST_TONES
        lone = [Dots(xs[rows], ys[rows])] * (len(rows) == 1)
        return [Line(*thinned(xs[rows], ys[rows], look), is_thin=is_thin), *lone]

    return groups.chart(draw, across, upright, np.isfinite(xs))


def curve(look: Look, x: Subject, y: Subject, by: Subject | None, panels: Subject | None) -> Chart:
    chart, xs = line(look, x, y, by, panels), numbers_of(x.value)
    across = Axis(x.title, (xs.min(), xs.max()), claim=-1)
    drawn = [p._replace(x=across, y=Axis(y.title, claim=-1)) for p in chart.panels]
    cut = drawn if isinstance(y.plain, Distribution) else list(map(_without_poles, drawn))
    runs_off = any(np.isfinite(panel.y.limits).any() for panel in cut)
    return chart._replace(
        panels=cut, notes=chart.notes + ("The curve runs off the picture.",) * runs_off
    )


def _without_poles(panel: Panel) -> Panel:
    """The axis leaves out the far ends of a pole, and the line breaks there."""
    lines = [mark for mark in panel.marks if isinstance(mark, Line)]
    (bottom, top), ys = panel.limits(1), np.array([mark.y for mark in lines])
    low, high = np.quantile(ys[np.isfinite(ys)], [0.03, 0.97])
    steepest = np.nan_to_num(np.abs(np.diff(ys)), posinf=0).max()
    if steepest < (top - bottom) / 3 or not 0 < 8 * (high - low) < top - bottom:
        return panel
    bottom, top = max(np.nanmin(ys), 2 * low - high), min(np.nanmax(ys), 2 * high - low)

    def broken(mark: Line) -> Line:
        leaps = np.flatnonzero(np.abs(np.diff((mark.y > top) * 1 - (mark.y < bottom))) == 2) + 1
        return mark._replace(x=np.insert(mark.x, leaps, np.nan), y=np.insert(mark.y, leaps, np.nan))

    return panel._replace(marks=list(map(broken, lines)), y=panel.y._replace(limits=(bottom, top)))


def _uncertain(look: Look, x: Subject, y: Subject, groups: Groups, is_joined: bool) -> Chart:
    """Medians with bands; or with intervals, where they are not joined or x is words."""
    xs, across = placed(x)
    order, notes = np.lexsort((xs, groups.colours, groups.places)), []
    if len(xs) > _MOST_RANDOM:
        order = order[np.linspace(0, len(xs) - 1, _MOST_RANDOM).astype(int)]
        notes = [f"Of {len(xs):,} values, {_MOST_RANDOM:,} are shown."]
    draws, method = draws_of(y.plain.select(order))
    xs, levels = xs[order], band_levels(draws, look, axis=1)
    groups = groups._replace(colours=groups.colours[order], places=groups.places[order])
    is_joined, is_plain = is_joined and not across.names, look.is_layer or any(groups.labels)
    xs = _dodged(xs, groups) if across.names else xs

    def draw(rows: Array) -> list[Mark]:
        if is_joined:
            return banded(xs[rows], levels[:, rows], look._replace(is_layer=is_plain))
        x, low, median, high = np.unique([xs[rows], *levels[::2, rows]], axis=1)
        ends = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
        return [Line(np.repeat(x, 3), ends), Dots(x, median)]

    chart = groups.chart(draw, across, Axis(y.name), np.isfinite(xs))
    note = f"Dots are medians, with central {percent(look.level)} intervals."
    note = band_note(look._replace(is_layer=is_plain)) if is_joined else note
    return chart._replace(notes=(note, *notes, *chart.notes), method=method)


def _dodged(xs: Array, groups: Groups) -> Array:
    """The groups stand side by side at each name."""
    return xs + (groups.colours + 1) / (len(groups.labels) + 1) - 0.5


def band_levels(draws: Array, look: Look, axis: int) -> Array:
    """The ends of the outer band, of the inner one, and the median, from the lowest up."""
    tail = (1 - look.level) / 2
    return np.quantile(draws, [tail, 0.25, 0.5, 0.75, 1 - tail], axis=axis)


def bands(x: Array, levels: Array, look: Look, suffix: str = "") -> list[Mark]:
    outer = Band(x, levels[0], levels[4], percent(look.level) + suffix)
    inner = Band(x, levels[1], levels[3], f"50%{suffix}", is_pale=False)
    return [outer] if look.is_layer or look.level <= 0.5 else [outer, inner]


def banded(x: Array, levels: Array, look: Look) -> list[Mark]:
    """The median in its bands. A lone step gets a width, so that it shows."""
    if len(x) == 1:
        x, levels = x + [-0.5, 0.5], np.repeat(levels, 2, axis=1)
    return [*bands(x, levels, look), Line(x, levels[2], "median")]


def band_note(look: Look) -> str:
    if look.is_layer:
        return f"Lines in bands are medians, with central {percent(look.level)} intervals."
    return "The bands are central intervals."


def histogram(
    look: Look, x: Subject, by: Subject | None = None, panels: Subject | None = None
) -> Chart:
    values, groups = numbers_of(x.value), groups_of(x.plain.shape[0], by, panels)
    across = Axis(x.title, is_whole=is_whole(values), is_log=look.is_log_x, claim=1)
    usable = np.isfinite(values) & (values > 0 if look.is_log_x else True)
    inside = usable & (values >= look.xlim[0]) & (values <= look.xlim[1])
    require_few(int(inside.any()), 1, "finite numbers within the limits")
    each = inside.sum() // (len(groups.labels) * len(groups.titles))
    in_wholes = across.is_whole and not across.is_log
    edges = across.unscaled(bin_edges(across.scaled(values[inside]), in_wholes, each))
    widths = np.diff(edges)

    def draw(rows: Array) -> list[Mark]:
        heights = np.histogram(values[rows], edges)[0]
        heights = heights / (len(rows) * widths) if look.is_layer else heights
        if not any(groups.labels):
            return [Bars(edges[1:] - widths / 2, heights, 0.92 * widths, is_pale=look.is_layer)]
        outline, tops = np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)
        return [Band(outline, 0 * tops, tops), Line(outline, tops)]

    upright = Axis("density" if look.is_layer else "count", (0, np.inf), is_whole=not look.is_layer)
    return groups.chart(draw, across, upright, usable)


def in_order(look: Look, y: Subject, position: Subject) -> Chart:
    """A known vector against its positions and, when it is long enough, its histogram."""
    chart = line(look, position, y)
    values, (panel,) = numbers_of(y.value), chart.panels
    finite = np.isfinite(values)
    if finite.sum() < _FEWEST_FOR_BINS:
        dots = Dots(numbers_of(position.value)[finite], values[finite])
        chart = chart._replace(panels=[panel._replace(marks=[*panel.marks, dots])])
    elif not look.is_layer:
        chart = chart._replace(panels=[panel, *histogram(look, y).panels])
    missing = counted(int((~finite).sum()), "missing or infinite value")
    return chart._replace(notes=(f"Left out: {missing}.",) * (not finite.all()))


def bars(values: Array, names: Sequence[str], label: str) -> Chart:
    require_few(len(names), MOST_ROWS, "bars")
    ends = np.fmin(values, 0), np.fmax(values, 0)
    mark = Spans(np.arange(len(names)), *ends, is_bar=True)
    return Chart([Panel([mark], Axis(label), Axis(names=names))])


def thinned(x: Array, y: Array, look: Look) -> tuple[Array, Array]:
    """A long line keeps the least and the greatest value of each stretch, so it looks the same."""
    if len(x) <= _MOST_POINTS:
        return x, y
    places = Axis(is_log=look.is_log_x).scaled(x)
    inside = places[(x >= look.xlim[0]) & (x <= look.xlim[1]) & ((x > 0) | (not look.is_log_x))]
    edges = np.linspace(inside[0], inside[-1], _MOST_POINTS // 2) if len(inside) else inside
    starts = np.union1d(0, np.searchsorted(places, edges))
    starts = np.union1d(starts, min(starts[-1] + 1, len(x) - 1))  # the rest lies out of sight
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def bin_edges(values: Array, in_wholes: bool, count: int) -> Array:
    """Equal bins over the values, for `count` of them. Whole numbers share bins evenly."""
    finite = values[np.isfinite(values)]
    low, high = finite.min(), finite.max()
    bins = int(np.clip(2.5 * count ** (1 / 3) + 3, 5, _MOST_BINS))
    if in_wholes and high - low < 1e9:
        width = 1 if high - low < 1.5 * bins else np.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    room = (high - low) * 1e-9 or max(abs(low) / 10, 0.5)  # so that no rounding loses an end
    return np.linspace(low - room, high + room, bins + 1)
