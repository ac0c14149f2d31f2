"""Marks as rows of characters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang.display.plots.marks import (
    Band,
    Bars,
    Dots,
    Field,
    Line,
    Mark,
    Panel,
    Spans,
    is_cloud,
)
from bayeslang.display.terminal import BLOCKS, Terminal
from bayeslang.graph import Array

# As a terminal numbers them.
_COLOURS = (36, 33, 32, 35, 31, 34, 96, 93, 92, 95, 91, 94)
_GREYS = (1, 2)
_BRAILLE = np.array([chr(0x2800 + dots) for dots in range(256)])
_BITS = np.array([[64, 128], [4, 32], [2, 16], [1, 8]])  # of a Braille cell's dots, from below
_PENS = ".+xo%@=~#&$"
_DOTS = "●○◆◇▲△■□▼▽◉◊"
_ASCII = str.maketrans(
    dict(zip(BLOCKS, " ___#####", strict=True))
    | dict(zip(f"░▒▓─│┤└┬·{_DOTS}", ":=%-|+++.Oo@xAa#nVvQq", strict=True))
)


def spelled(text: str, terminal: Terminal) -> str:
    return text if terminal.unicode else terminal.spell(text.translate(_ASCII))


def _series(mark: Mark) -> tuple[type, int, bool]:
    return type(mark), mark.tone, isinstance(mark, Line) and mark.is_dashed


class Canvas:
    """The inside of a panel. Row 0 is the lowest. Pens differ among the marks of one legend."""

    def __init__(
        self, panel: Panel, columns: int, rows: int, terminal: Terminal, peers: Sequence[Mark]
    ) -> None:
        self._terminal, self._sizes, self._axes = terminal, (columns, rows), panel.axes
        self._limits = [axis.scaled(panel.limits(side)) for side, axis in enumerate(panel.axes)]
        self._limits[1] = self._limits[1][:: -1 if panel.y.names else 1]
        self._cells = np.full((rows, columns), " ")
        self._tones = np.zeros((rows, columns), int)
        self._dots = np.zeros((rows, columns), int)
        self._series = dict.fromkeys(map(_series, peers[::-1]))
        self._is_cloud = is_cloud(panel.marks)
        for mark in panel.marks:
            self._draw(mark)

    def lines(self) -> list[str]:
        return list(map(self._line, self._cells, self._tones))[::-1]

    def key(self, mark: Mark) -> str:
        """A sample of the mark, for the legend."""
        if isinstance(mark, Field):
            return self._painted("░▒▓█", 0)
        return self._painted((self._pen(mark) or "⠒") * (1 + isinstance(mark, Line)), mark.tone)

    def place(self, values: Array, side: int) -> Array:
        """In cells, from the left or from below."""
        low, high = self._limits[side]
        return (self._axes[side].scaled(values) - low) / (high - low) * (self._sizes[side] - 1e-6)

    def _line(self, cells: Array, tones: Array) -> str:
        starts = np.flatnonzero(np.diff(tones)) + 1
        runs = map("".join, np.split(cells, starts))
        return "".join(map(self._painted, runs, tones[[0, *starts]]))

    def _painted(self, text: str, tone: int) -> str:
        code = _GREYS[tone] if tone < 0 else _COLOURS[tone % len(_COLOURS)]
        text = spelled(text, self._terminal)
        return f"\x1b[{code}m{text}\x1b[0m" if self._terminal.colour and text.strip() else text

    def _pen(self, mark: Line | Dots | Band | Bars | Spans) -> str:
        """Nothing stands for Braille. Without colour, only the last tone of a kind gets that."""
        match mark:
            case Band():
                return "░" if mark.is_pale else "▒"
            case Bars():
                return "░" if mark.is_pale else "█"
            case Spans(is_bar=False):
                return "─"
        tones = [series for series in self._series if series[0] is type(mark)]
        rank = tones.index(_series(mark))
        if isinstance(mark, Spans):
            return "░" if mark.is_pale else "█▒▓░"[rank % 4]
        if isinstance(mark, Dots) and not self._is_cloud:
            return _DOTS[rank % len(_DOTS)]
        if self._terminal.unicode and (self._terminal.colour or not rank):
            return ""
        return _PENS[(len(tones) - 1 - rank) % len(_PENS)] if rank else "*"

    def _middles(self, side: int) -> Array:
        low, high = self._limits[side]
        shares = (np.arange(self._sizes[side]) + 0.5) / self._sizes[side]
        return self._axes[side].unscaled(low + shares * (high - low))

    def _draw(self, mark: Mark) -> None:
        if isinstance(mark, Field):
            self._field(mark)
            return
        pen = self._pen(mark)
        match mark:
            case Dots():
                self._points(self.place(mark.x, 0), self.place(mark.y, 1), pen, mark.tone)
            case Line():
                self._points(*self._along(mark.x, mark.y), pen, mark.tone)
            case Spans():
                gaps = np.full(len(mark.y), np.nan)
                x = np.column_stack([mark.low, mark.high, gaps]).ravel()
                x[np.repeat(mark.low == mark.high, 3)] = np.nan
                x = x.clip(*self._axes[0].unscaled(self._limits[0]))
                self._points(*self._along(x, np.repeat(mark.y, 3)), pen, mark.tone)
            case Band() if len(mark.x):
                low, high = (
                    np.interp(self._middles(0), mark.x, edge, np.nan, np.nan)
                    for edge in (mark.low, mark.high)
                )
                levels = self._middles(1)[:, None]
                self._put((low <= levels) & (levels <= high), pen, mark.tone)
            case Bars():
                self._bars(mark, pen)

    def _put(self, where: Array, glyphs: Array, tone: int) -> None:
        self._cells[where], self._tones[where] = glyphs, tone

    def _along(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Points on the strokes between these, less than a Braille dot apart."""
        ends = np.stack([self.place(x, 0), self.place(y, 1)]).clip(-50, max(self._sizes) + 50)
        ends[:, ~np.isfinite(x + y)] = np.nan
        lengths = np.nan_to_num(np.abs(np.diff(ends)).max(0, initial=0))
        counts = (5 * lengths).astype(int) + 1
        stroke = np.repeat(np.arange(len(counts)), counts)
        share = (np.arange(len(stroke)) - (np.cumsum(counts) - counts)[stroke]) / counts[stroke]
        across, up = np.hstack([ends[:, stroke] + share * np.diff(ends)[:, stroke], ends])
        return across, up

    def _points(self, across: Array, up: Array, pen: str, tone: int) -> None:
        inside = (across >= 0) & (across < self._sizes[0]) & (up >= 0) & (up < self._sizes[1])
        across, up = across[inside], up[inside]
        where = up.astype(int), across.astype(int)
        if pen:
            self._put(where, pen, tone)
            return
        self._dots[(self._tones != tone)] = 0
        bits = _BITS[(4 * up).astype(int) % 4, (2 * across).astype(int) % 2]
        np.bitwise_or.at(self._dots, where, bits)
        self._put(where, _BRAILLE[self._dots[where]], tone)

    def _bars(self, bars: Bars, pen: str) -> None:
        heights = np.zeros(self._sizes[0])
        left, right = (self.place(bars.x + half, 0) for half in (-bars.width / 2, bars.width / 2))
        width = int(np.nan_to_num(np.median(right - left)).clip(1, self._sizes[0]))  # all alike
        starts = np.nan_to_num((left + right - width) / 2).round()
        starts = starts.clip(-width, self._sizes[0]).astype(int)
        for start, y in zip(starts, self.place(bars.y, 1), strict=True):
            cells = slice(max(start, 0), start + width)
            heights[cells] = np.fmax(heights[cells], y)
        eighths = (8 * (heights - np.arange(self._sizes[1])[:, None])).round().clip(0, 8)
        glyphs = np.array(list(BLOCKS))[eighths.astype(int)]
        if bars.is_pale:
            glyphs[eighths > 2] = pen
        self._put(eighths > 0, glyphs[eighths > 0], bars.tone)

    def _field(self, field: Field) -> None:
        """The region is shaded, and what lies just outside it is dotted."""
        columns, rows = (
            np.abs(grid - self._middles(side)[:, None]).argmin(1)
            for side, grid in enumerate((field.x, field.y))
        )
        z, bottom = field.z[rows][:, columns], field.z.min()
        steps = np.linspace(field.threshold, field.z.max(), 5)[:-1]
        shades = np.searchsorted([bottom + (field.threshold - bottom) / 5, *steps], z)
        self._cells[:] = np.array(list(" ·░▒▓█"))[shades]
