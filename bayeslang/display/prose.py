"""Comments as Markdown, with LaTeX as MathML. Nothing in them can load or run anything."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from html import escape, unescape
from typing import Any
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from bayeslang.display.terminal import harmless
from bayeslang.scripts import REPLACES_NAMES

_VALUE = "= "  # starts a code span that stands for its value
_LINKS = ("https://", "http://", "mailto:")
_MACRO = re.compile(r"\\(?:def|(?:re)?new(?:command|environment)|DeclareMathOperator)\b")
# Those that lay a formula out. The rest, from \href, \style and \class, could lead elsewhere.
_MATH_ATTRIBUTES = {
    "accent", "columnalign", "columnspacing", "depth", "display", "displaystyle", "fence", "form",
    "height", "largeop", "linethickness", "lspace", "mathcolor", "mathsize", "mathvariant",
    "maxsize", "minsize", "movablelimits", "notation", "rowspacing", "rspace", "scriptlevel",
    "stretchy", "width",
}  # fmt: skip


def prose_html(comments: str, value_html: Callable[[str], str] | None = None) -> str:
    """`value_html` gives what stands for an expression; without it, that stays code."""
    lines = [line.strip() for line in harmless(comments, keep_layout=True).split("\n")]
    text = "\n".join(_uncommented(x) for x in lines if not x.startswith(("#!", REPLACES_NAMES)))
    return _markdown().render(text, {"value_html": value_html})


def mathml(latex: str, is_block: bool = False) -> str:
    """The one place where LaTeX is typeset. What cannot be is shown as it was written."""
    as_written = f"<code>{escape(latex)}</code>"
    if _MACRO.search(latex):  # a few of them can expand without end
        return as_written
    try:
        known = latex.replace("{aligned}", "{split}")  # the converter has only the second
        formula = convert_to_element(known, display="block" if is_block else "inline")
    except Exception:  # the converter's errors have no common class
        return as_written
    for element in formula.iter():
        # The converter writes symbols as entities, and its own text form escapes nothing.
        element.text = element.text and unescape(element.text)
        if (element.tag, element.text) == ("mi", "~"):  # it takes \sim for a letter
            element.tag, element.text = "mo", "∼"
        element.attrib = {k: v for k, v in element.attrib.items() if k in _MATH_ATTRIBUTES}
    return tostring(formula, encoding="unicode", short_empty_elements=False)


def _uncommented(line: str) -> str:
    """`## Results` is a comment and a heading at once. A row of signs only parts paragraphs."""
    if not line.strip("#-= \t"):
        return ""
    return re.sub(r"^(##+) ?", r"\1 ", line) if line[1] == "#" else line[1:].removeprefix(" ")


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False})
    parser.enable(["table", "strikethrough"]).disable(["image", "entity"])
    parser.validateLink = lambda url: url.lower().startswith(_LINKS)  # type: ignore[method-assign]
    parser.add_render_rule("code_inline", _code)
    return parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,  # with this and the next, "$5 to $10" is money
        allow_digits=False,
        double_inline=True,
        renderer=lambda latex, options: mathml(latex, options["display_mode"]),
    )


def _code(renderer: Any, tokens: Any, i: int, options: Any, env: dict[str, Any]) -> str:
    code = tokens[i].content
    if code.startswith(_VALUE) and env["value_html"]:
        return env["value_html"](code.removeprefix(_VALUE))
    return f"<code>{escape(code)}</code>"
