"""A script as one page of prose, code, results and plots."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from bayeslang import __version__
from bayeslang.display.distributions import belief_phrase
from bayeslang.display.fragments import output_html, plain_html, problem_html
from bayeslang.display.phrases import MOST_IN_LINE, cell, hpd_phrase, origin_of, phrase
from bayeslang.display.prose import prose_html
from bayeslang.display.terminal import harmless
from bayeslang.errors import Problem, Source, Span
from bayeslang.graph import Constant
from bayeslang.runtime.context import guarding
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.values import Output, Result, Text, Value, is_belief
from bayeslang.scripts import is_expression
from bayeslang.syntax import parse, tree

_DIGITS = 4  # of a number in a sentence
_LONGEST_TITLE = 100  # letters
_OPENING = re.compile(r"<(h[12]|p)>(.*?)</\1>", re.S)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = """
body { max-width: 48rem; margin: 2.5rem auto; padding: 0 1rem; color: #1f2328; background: #fff;
  font: 16px/1.55 system-ui, sans-serif; overflow-wrap: break-word }
h1 { font-size: 1.8rem; line-height: 1.2 } h2 { font-size: 1.3rem; margin-top: 2rem }
pre, code { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
code { font-size: .88em; background: #f3f5f7; padding: .1em .3em; border-radius: 3px }
pre { font-size: 13px; line-height: 1.45; margin: 0; padding: .6rem .9rem; overflow-x: auto }
pre code { font-size: inherit; background: none; padding: 0 }
blockquote { margin-left: 0; padding-left: 1rem; border-left: 3px solid #d8dee4 }
table { display: block; width: max-content; max-width: 100%; overflow-x: auto; margin: .6rem 0;
  border-collapse: collapse; font-variant-numeric: tabular-nums;
  /* A shadow at the edge, while there are columns to scroll to. */
  background: linear-gradient(#fff, #fff) right / 1rem 100% no-repeat local,
    linear-gradient(to left, #0003, #0000) right / .8rem 100% no-repeat }
thead, tbody { border: solid #59636e; border-width: 1px 0 }
th, td { padding: .15rem .6rem; vertical-align: top } tbody th { font-weight: normal }
math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", "DejaVu Math TeX Gyre",
  math }
.math { max-width: 100%; overflow: auto hidden } span.math { display: inline-flex; padding: .3em 0;
  margin: -.3em 0 }
div.math { padding: .5rem 0 }
mtd[columnalign=left] { text-align: -webkit-left }
mtd[columnalign=right] { text-align: -webkit-right }
.result { margin: .7rem 0; font-size: .93rem } .result pre { padding: .3rem 0 }
.code pre { margin-top: .9rem; background: #f3f5f7; border-radius: 5px; line-height: 1.45 }
.asked { margin: .9rem 0 -.7rem; color: #59636e; font-size: .85rem }
.problem { border-left: 3px solid #d1342f; background: #fdf3f2; margin-top: .4rem }
.unrun { opacity: .5 }
img { display: block; margin: 1rem auto } img, tr { break-inside: avoid }
footer { margin-top: 2.5rem; padding-top: .6rem; border-top: 1px solid #d8dee4; color: #59636e;
  font-size: .85rem }
@media (max-width: 30rem) { table { font-size: .78rem } th, td { padding: .15rem .3rem } }
@media print { pre { white-space: pre-wrap } }
"""


class _Cell(NamedTuple):
    """Statements that share lines, and the comments and blank lines above them."""

    above: Span
    code: str = ""
    statements: tuple[tree.Statement, ...] = ()


class _Body:
    """The blocks of a page, in order. Code runs on in one until prose or a result comes between."""

    def __init__(self, interpreter: Interpreter, folder: Path, shows_code: bool) -> None:
        self._interpreter, self._folder, self._shows_code = interpreter, folder, shows_code
        self._blocks: list[str] = []
        self._code = ""
        self.failure: Problem | None = None

    def html(self) -> str:
        self._flush()
        return "\n".join(self._blocks)

    def fail(self, problem: Problem) -> None:
        self._add(problem_html(problem))
        self.failure = problem

    def write(self, cell: _Cell) -> None:
        """After a problem, cells are shown but not run."""
        notes: list[str] = []
        try:
            values = None if self.failure else lambda text: self._value(text, cell.above, notes)
            self._add(prose_html(cell.above.text, values))
        except Problem as problem:
            self._add(prose_html(cell.above.text))
            self.fail(problem)
        if notes:
            self._add(output_html(Output(cell.above, None, notes=tuple(notes), kind="note")))
        self._code += ("\n" * bool(cell.above.text) + cell.code) * self._shows_code
        if self.failure:
            return
        try:
            for output in self._interpreter.run(cell.above.source, self._folder, cell.statements):
                shown = output_html(output, self._interpreter.protected, for_phones=True)
                self._add(self._question(output) + shown)
        except Problem as problem:
            self.fail(problem)

    def _question(self, output: Output) -> str:
        """Without the code, a bare number or distribution would not say what it is of."""
        is_bare = isinstance(output.value, Constant | Text) or (
            is_belief(output.value) and not output.value.shape
        )
        if self._shows_code or output.kind != "value" or not is_bare:
            return ""
        return f'<p class="asked">{plain_html(output.span.text)}</p>'

    def _value(self, text: str, comments: Span, notes: list[str]) -> str:
        """Of an expression in a comment. It changes nothing for the statements after it."""
        script, interpreter = comments.source, self._interpreter
        start = comments.start + max(comments.text.find(f"`= {text}") + len("`= "), 0)
        place = Span(script, start, start)
        source = Source(script.name, "\n" * (place.line - 1) + " " * (place.column - 1) + text)
        outputs, before = [], interpreter.snapshot()
        if is_expression(source):
            outputs = list(interpreter.run(source, self._folder))
            interpreter.restore(before)
        if [output.kind for output in outputs] != ["value"]:
            message = "Only an expression with a value can be set into the prose."
            span = Span(source, len(source.text) - len(text), len(source.text))
            raise Problem("type", message, "Write it like `= E(p)`.", span)
        (output,) = outputs
        notes += [note for note in output.notes if note not in notes]
        with guarding(output.span):
            words, origin = _words(output.value), origin_of(output.value, output.method)
        return f'<span title="{plain_html(origin)}">{plain_html(words)}</span>'

    def _add(self, html: str) -> None:
        if html:
            self._flush()
            self._blocks.append(html)

    def _flush(self) -> None:
        from pygments import highlight
        from pygments.formatters.html import HtmlFormatter

        from bayeslang.syntax.highlighting import BayesLangLexer

        code, self._code = harmless(self._code, keep_layout=True), ""
        if code.strip():
            look = HtmlFormatter(
                style="friendly", noclasses=True, nobackground=True, cssclass="code"
            )
            self._blocks.append(highlight(code, BayesLangLexer(), look))


def page(
    source: Source, folder: Path, interpreter: Interpreter, settings: str, shows_code: bool = True
) -> tuple[str, Problem | None]:
    """The page, and the problem that stopped the script, if one did. Its foot gives `settings`."""
    ran, unrun = (_Body(interpreter, folder, shows_code) for _ in range(2))
    try:
        cells = _cells(source)
    except Problem as problem:
        cells = []
        ran.write(_Cell(Span(source, 0, 0), source.text))
        ran.fail(problem)
    for each in cells:
        unrun.failure = ran.failure
        (unrun if ran.failure else ran).write(each)
    body, name = ran.html(), plain_html(Path(source.name).name)
    if rest := unrun.html():
        body += f'\n<p><em>What follows did not run.</em></p>\n<div class="unrun">{rest}</div>'
    heading, body = _titled(body, name) if cells and cells[0].above.text.strip() else (name, body)
    html = f"""<!DOCTYPE html>
<html><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_untagged(heading)}</title>
<style>{_CSS}</style></head>
<body><h1>{heading}</h1>
{body}
<footer>Made from {name} by BayesLang {__version__}, with {plain_html(settings)}.</footer>
</body></html>
"""
    return html, ran.failure


def _titled(body: str, name: str) -> tuple[str, str]:
    """The title is a heading at the very top, or a short first paragraph that is no sentence."""
    if opening := _OPENING.match(body):
        words = _untagged(opening[2])
        if opening[1] != "p" or (len(words) <= _LONGEST_TITLE and not words.endswith((".", ":"))):
            return opening[2], body[opening.end() :]
    return name, body


def _untagged(html: str) -> str:
    return re.sub("<[^>]*>", "", html)


def _cells(source: Source) -> list[_Cell]:
    """The last holds only the comments that end the script."""
    text, cells, end = source.text, list[_Cell](), 0
    for statement in parse(source):
        start = text.rfind("\n", 0, statement.span.start) + 1
        above, _, earlier = cells.pop() if start < end else _Cell(Span(source, end, start))
        end = text.find("\n", statement.span.end - 1) + 1 or len(text)
        cells.append(_Cell(above, text[above.end : end], (*earlier, statement)))
    return [*cells, _Cell(Span(source, end, len(text)))]


def _words(value: Value) -> str:
    """A value as it reads in a sentence."""
    match value:
        case Constant(shape=()) | Text(shape=()):
            return cell(value, digits=_DIGITS)
        case Constant(shape=[size]) if size <= MOST_IN_LINE:
            return f"[{', '.join(cell(value, (i,), _DIGITS) for i in range(size))}]"
        case Result(kind="hpd"):
            return hpd_phrase(value.report, _DIGITS)
    return belief_phrase(value) if is_belief(value) else phrase(value)
