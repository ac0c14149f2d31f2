"""What a statement showed, as HTML that needs no style sheet: for a report or a notebook."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Collection
from html import escape
from pathlib import Path
from typing import Any

from bayeslang.display.layout import BARE, CELL, HEADED
from bayeslang.display.outputs import output_text
from bayeslang.display.problems import problem_text
from bayeslang.display.terminal import BLOCKS, Style, Terminal, harmless
from bayeslang.errors import Problem
from bayeslang.runtime.context import guarding
from bayeslang.runtime.values import Output

_PAGE = Terminal(width=1000, colour=True, is_page=True)  # the browser does the wrapping
_PHONE = 3.9  # inches: the width of a figure's narrow version
# Inline, so that a fragment looks right in a notebook too, whatever its theme.
_INLINE: dict[Style, str] = {
    "strong": "font-weight:600",
    "faint": "opacity:.7",
    "accent": "color:#1a7fb8",
    "alarm": "color:#d1342f;font-weight:600",
}
_BLOCK = re.compile(f"( *[{HEADED}{BARE}].*(?:\\n *{CELL}.*)*)|(.+)")  # a table, or a line
_NUMBER = re.compile(r"(?:[-+\d\s.,e±%\[\]…]|inf|missing|and)*")
_UNTYPESET = "tex2jax_ignore mathjax_ignore"  # or Jupyter would take dollars for LaTeX


def output_html(output: Output, protected: Collection[Path] = (), for_phones: bool = False) -> str:
    """A plot is shown, and saved too if it has a file."""
    picture = ""
    if output.kind == "plot":
        picture, output = _picture(output, protected, for_phones), output._replace(kind="note")
    elif getattr(output.value, "kind", "") == "working":
        picture, output = _typeset(output.value.report.lines), output._replace(kind="note")
    text = output_text(output, _PAGE, protected)
    blocks = (_table(table) if table else _line(line) for table, line in _BLOCK.findall(text))
    return f'<div class="result {_UNTYPESET}">{picture}{"".join(blocks)}</div>'


def problem_html(problem: Problem) -> str:
    text = problem_text(problem, _PAGE._replace(width=92))
    return f'<div class="problem"><pre>\n{_styled(text)}</pre></div>'


def plain_html(text: str) -> str:
    """A user's words, on one line."""
    return escape(harmless(" ".join(text.split())))


def _picture(output: Output, protected: Collection[Path], for_phones: bool) -> str:
    from bayeslang.display.plots import chart_of, save
    from bayeslang.display.plots.figures import image

    def address(svg: bytes) -> str:
        return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"

    with guarding(output.span):
        chart = chart_of(output.value, output.span)
        if output.path:
            save(chart, output.path, protected)
        wide = address(image(chart, "svg"))
        narrow = address(image(chart, "svg", _PHONE)) if for_phones and not chart.size else ""
    axes = " against ".join(x.label for p in chart.panels[:1] for x in p.axes[::-1] if x.label)
    words = plain_html(
        chart.title or f"A plot of {axes or ('the model' if chart.graph else 'the results')}"
    )
    source = f'<source media="(max-width: 30rem)" srcset="{narrow}">' if narrow else ""
    return f'<picture>{source}<img style="max-width:100%" alt="{words}" src="{wide}"></picture>'


def _typeset(lines: list[Any]) -> str:
    from bayeslang.display.prose import mathml

    cell = '<{0} style="text-align:left">{1}</{0}>'.format
    rows = [cell("th", plain_html(x.label)) + cell("td", mathml(harmless(x.latex))) for x in lines]
    return f"<table><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _line(line: str) -> str:
    """A small picture of a density needs letters of one width."""
    if any(block in line for block in BLOCKS.strip()):
        return f"<pre>{_styled(line)}</pre>"
    return f'<div style="white-space:pre-wrap">{_styled(line)}</div>'


def _table(text: str) -> str:
    """The first cell names its row. Columns of numbers stand to the right."""
    has_header, rows = HEADED in text, [line.split(CELL)[1:] for line in text.split("\n")]
    columns = zip(*rows[has_header:], strict=True)
    are_numbers = [all(map(_NUMBER.fullmatch, column)) for column in columns]

    def row(cells: list[str], is_header: bool) -> str:
        parts = []
        for i, cell in enumerate(cells):
            tag = "th" if is_header or not i else "td"
            is_number = i and any(are_numbers[i : i + 1])
            look = "text-align:right;white-space:nowrap" if is_number else "text-align:left"
            parts.append(f'<{tag} style="{look}">{_styled(cell)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    head = f"<thead>{row(rows[0], True)}</thead>" if has_header else ""
    body = "\n".join(row(cells, False) for cells in rows[has_header:])
    return f"<table>{head}<tbody>{body}</tbody></table>"


def _styled(painted: str) -> str:
    """The terminal's styles become spans. A user's text holds no control characters by now."""
    html = escape(painted)
    for style, css in _INLINE.items():
        opening, closing = _PAGE.paint("|", style).split("|")
        html = html.replace(opening, f'<span style="{css}">').replace(closing, "</span>")
    return html
