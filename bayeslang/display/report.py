"""A script as one page of prose, code, results and plots."""

from __future__ import annotations

import re
from base64 import b64encode
from bisect import bisect_right
from collections.abc import Collection, Iterator
from html import escape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayeslang import __version__
from bayeslang.display.outputs import output_text
from bayeslang.display.problems import problem_text
from bayeslang.display.terminal import Style, Terminal, harmless
from bayeslang.errors import Problem, Source, Span
from bayeslang.runtime.context import blaming
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.values import Output
from bayeslang.scripts import REPLACES_NAMES
from bayeslang.syntax import parse

_TERMINAL = Terminal(width=92, colour=True)
# Inline, so that a fragment looks right in a notebook too, whatever its theme.
_INLINE: dict[Style, str] = {
    "strong": "font-weight:600",
    "faint": "opacity:.7",
    "accent": "color:#1a7fb8",
    "alarm": "color:#d1342f;font-weight:600",
}
# A heading at the very top, or a short first paragraph that is no sentence.
_TITLE = re.compile(r"<h2>(.*?)</h2>|<p>(.{0,99}[^.:\n])</p>")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = """
body { max-width: 50rem; margin: 2.5rem auto; padding: 0 1rem; color: #1f2328; background: #fff;
  font: 16px/1.55 system-ui, sans-serif }
h1 { font-size: 1.8rem; line-height: 1.2 } h2 { font-size: 1.25rem; margin-top: 2rem }
h1, h2, p, li { overflow-wrap: anywhere }
pre, code { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
code { font-size: .88em; background: #f3f5f7; padding: .1em .3em; border-radius: 3px }
pre { font-size: 13px; line-height: 1.45; margin: 0; padding: .6rem .9rem; overflow-x: auto }
body > pre + pre { margin-top: -.8rem }
.code pre { margin-top: .9rem; background: #f3f5f7; border-radius: 5px; line-height: 1.45 }
.problem { border-left: 3px solid #d1342f; background: #fdf3f2; margin-top: .4rem }
.unrun { opacity: .5 }
img { display: block; margin: .6rem auto; break-inside: avoid }
footer { margin-top: 2.5rem; padding-top: .6rem; border-top: 1px solid #d8dee4; color: #59636e;
  font-size: .85rem }
@media print { pre { white-space: pre-wrap } }
"""


class _Cell(NamedTuple):
    """Statements that share lines, and the comments and blank lines above them."""

    start: int
    above: str
    code: str
    results: list[str]


def output_html(output: Output, protected: Collection[Path] = ()) -> str:
    """A fragment that needs no style sheet. A plot is shown, and saved too if it has a file."""
    if output.kind != "plot":
        return _preformatted(output_text(output, _TERMINAL, protected))
    from bayeslang.display.plots import chart_of, save
    from bayeslang.display.plots.figures import image

    with blaming(output.span), np.errstate(all="ignore"):
        chart = chart_of(output.value, output.span)
        if output.path:
            save(chart, output.path, protected)
        address = f"data:image/svg+xml;base64,{b64encode(image(chart, 'svg')).decode()}"
    picture = f'<img style="max-width:100%" alt="{_text(output.span.text)}" src="{address}">'
    return picture + (output_html(output._replace(kind="note")) if output.notes else "")


def problem_html(problem: Problem) -> str:
    return f'<div class="problem">{_preformatted(problem_text(problem, _TERMINAL))}</div>'


def page(
    source: Source, folder: Path, interpreter: Interpreter, settings: str
) -> tuple[str, Problem | None]:
    """The page, and the problem that stopped the script, if one did. Its foot gives `settings`."""
    cells, failure, at = [_Cell(0, "", source.text, [])], None, 0

    def cell_of(span: Span | None) -> int:
        """A span inside a function, or in another file, does not lead backwards."""
        if span is None or span.source != source:
            return at
        return max(at, bisect_right(cells, span.start, key=lambda cell: cell.start) - 1)

    try:
        cells = _cells(source)
        for output in interpreter.run(source, folder):
            at = cell_of(output.span)
            cells[at].results.append(output_html(output, interpreter.protected))
    except Problem as problem:
        at, failure = cell_of(problem.span), problem
        cells[at].results.append(problem_html(problem))
    ran = at + 1 if failure else len(cells)
    body = "\n".join(_blocks(cells[:ran]))
    if unrun := "\n".join(_blocks(cells[ran:])):
        body += f'\n<p><em>What follows did not run.</em></p>\n<div class="unrun">{unrun}</div>'
    name = _text(Path(source.name).name)
    opening = _TITLE.match(body)
    heading, body = (opening[1] or opening[2], body[opening.end() :]) if opening else (name, body)
    html = f"""<!DOCTYPE html>
<html><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{re.sub("</?code>", "", heading)}</title>
<style>{_CSS}</style></head>
<body><h1>{heading}</h1>
{body}
<footer>Made from {name} by BayesLang {__version__}, with {_text(settings)}.</footer></body></html>
"""
    return html, failure


def _cells(source: Source) -> list[_Cell]:
    """The last holds only the comments that end the script."""
    text, cells, end = source.text, list[_Cell](), 0
    for statement in parse(source):
        start = text.rfind("\n", 0, statement.span.start) + 1
        above = text[end:start]
        if start < end:
            start, above = cells.pop()[:2]
        end = text.find("\n", statement.span.end - 1) + 1 or len(text)
        cells.append(_Cell(start, above, text[start:end], []))
    return [*cells, _Cell(len(text) + 1, text[end:], "", [])]


def _blocks(cells: list[_Cell]) -> Iterator[str]:
    """Code runs on in one block until prose or a result comes between."""
    code = ""
    for cell in cells:
        if prose := "\n".join(_prose(cell.above)):
            yield from _code(code)
            yield prose
            code = ""
        code += "\n" * bool(cell.above) + cell.code
        if cell.results:
            yield from _code(code)
            yield from cell.results
            code = ""
    yield from _code(code)


def _code(code: str) -> Iterator[str]:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter

    from bayeslang.syntax.highlighting import BayesLangLexer

    if code.strip():
        style = HtmlFormatter(style="friendly", noclasses=True, nobackground=True, cssclass="code")
        shown = harmless(code.replace("\r\n", "\n"), keep_layout=True)
        yield highlight(shown, BayesLangLexer(), style)


def _prose(comments: str) -> Iterator[str]:
    """`##` starts a heading, `-` an item, and an indent keeps its layout; backticks mark code."""
    directives = ("#!", REPLACES_NAMES)
    lines = [line.strip() for line in comments.split("\n") if not line.startswith(directives)]
    for kind, group in groupby((line[1:].removeprefix(" ") for line in lines), _line_kind):
        run = list(group)
        if kind == "heading":
            yield from (f"<h2>{_inline(line.strip('# '))}</h2>" for line in run)
        elif kind == "layout":
            yield _preformatted(harmless("\n".join(run), keep_layout=True))
        elif kind == "text":
            lead, *items = re.split(r"(?m)^- ", "\n".join(run))
            if lead:
                yield f"<p>{_inline(lead)}</p>"
            if items:
                yield "<ul>" + "".join(f"<li>{_inline(item)}</li>" for item in items) + "</ul>"


def _line_kind(line: str) -> str:
    if not line.strip("#-= \t"):  # empty, or a rule
        return ""
    return "heading" if line[0] == "#" else "layout" if line.startswith("   ") else "text"


def _inline(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", _text(text))


def _text(text: str) -> str:
    return escape(harmless(" ".join(text.split())))


def _preformatted(painted: str) -> str:
    """The terminal's styles become spans. A user's text holds no control characters by now."""
    html = escape(painted)
    for style, css in _INLINE.items():
        opening, closing = _TERMINAL.paint("|", style).split("|")
        html = html.replace(opening, f'<span style="{css}">').replace(closing, "</span>")
    return f"<pre>\n{html}</pre>"
