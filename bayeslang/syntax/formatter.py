"""Lays a script out in one style. Only spaces and line breaks change."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from bayeslang.errors import Source
from bayeslang.syntax.lexer import CLOSERS, OPENERS, VALUE_ENDS, Token, normalized, tokenize
from bayeslang.syntax.parser import parse

INDENT = "  "
# A longer line keeps its comment beside it, and does not push those of its neighbours out.
WIDEST_ALIGNED = 60


class _Line(NamedTuple):
    code: str
    comment: str


def format_source(source: Source) -> str:
    """The script, tidied. One that does not parse raises its Problem."""
    parse(source)
    lines = _render(_split(tokenize(normalized(source))))
    paragraphs = (list(run) for has_text, run in groupby(lines, key=any) if has_text)
    return "\n".join(_with_comments(paragraph) for paragraph in paragraphs)


def _split(tokens: list[Token]) -> list[list[Token]]:
    """The tokens of each line. A block that spans lines shares none with its braces."""
    tall_blocks = _tall_blocks(tokens)
    lines: list[list[Token]] = [[]]
    for token in tokens:
        line = lines[-1]
        if token.kind in ("NEWLINE", "BREAK"):
            lines.append([])
        elif line and token.kind != "COMMENT" and _parts_from(line[-1], token, tall_blocks):
            lines.append([token])
        elif token.kind == "else" and not line and lines[-2] and lines[-2][-1].ends_block:
            lines.pop()
            lines[-1].append(token)
        else:
            line.append(token)
    return lines


def _tall_blocks(tokens: list[Token]) -> set[Token]:
    opened_on: dict[Token, int] = {}
    tall = set()
    line = 0
    for token in tokens:
        if token.kind in ("NEWLINE", "BREAK"):
            line += 1
        elif token.kind == "BLOCK":
            opened_on[token] = line
        elif token.kind == "}" and token.within and opened_on.get(token.within, line) < line:
            tall.add(token.within)
    return tall


def _parts_from(previous: Token, token: Token, tall_blocks: set[Token]) -> bool:
    return previous in tall_blocks or (token.kind == "}" and token.within in tall_blocks)


def _render(lines: list[list[Token]]) -> list[_Line]:
    rendered = []
    outside: dict[Token | None, int] = {None: -1}  # the level of the line that opened a bracket
    latest: dict[Token | None, int] = {}  # the level of the latest line inside a bracket
    previous: Token | None = None
    for line in lines:
        if not line:
            rendered.append(_Line("", ""))
            continue
        lead = line[0]
        level = outside[lead.within]
        if lead.kind not in CLOSERS:
            level += 1 + _continues(previous, lead)
        latest[lead.within] = level
        comment = line.pop().text.rstrip() if line[-1].kind == "COMMENT" else ""
        pieces = [INDENT * level]
        is_glued = True
        for token in line:
            if previous and not is_glued and _is_spaced(previous, token):
                pieces.append(" ")
            pieces.append(token.text)
            if token.kind in OPENERS:
                outside[token] = latest[token] = latest[token.within]
            is_glued = _is_sign(previous, token)
            previous = token
        rendered.append(_Line("".join(pieces), comment))
    return rendered


def _continues(previous: Token | None, lead: Token) -> bool:
    """Whether a line carries on the statement or entry above it."""
    if lead.kind == "then" or (lead.kind == "else" and not (previous and previous.ends_block)):
        return True
    inside = lead.within.kind if lead.within else "BLOCK"
    if previous is None or inside in ("(", "[") or (inside == "{" and previous.kind == ","):
        return False
    return previous.awaits_more and previous.kind not in OPENERS


def _is_sign(previous: Token | None, token: Token) -> bool:
    if token.kind not in ("+", "-"):
        return False
    if previous is None or previous.kind not in VALUE_ENDS:
        return True
    text = token.span.source.text
    starts_line = text.find("\n", previous.span.end, token.span.start) >= 0
    return starts_line and not (token.within and token.within.kind in ("(", "["))


def _is_spaced(left: Token, right: Token) -> bool:
    if left.kind == "NUMBER" and (right.kind == "." or (right.kind, left.text[-1]) == ("..", ".")):
        return True  # or the dot would be read as part of the number
    if right.kind == "}":
        return right.ends_block and left.kind != "BLOCK"
    if right.kind == ":":
        return left.kind == ","
    if left.kind == ":" and left.within and left.within.kind == "(":  # an interaction, `a:b`
        return False
    if left.kind in ("(", "[", "{", ".", "..") or right.kind in (")", "]", ",", ";", ".", ".."):
        return False
    if right.kind in ("(", "["):
        return left.kind not in VALUE_ENDS and left.kind not in ("fn", "TEST_CALL", "DECIDE_CALL")
    return True


def _with_comments(paragraph: list[_Line]) -> str:
    """A run of lines, with the comments that follow code in one column."""
    widths = (len(code) for code, comment in paragraph if comment and code.strip())
    column = max((width for width in widths if width <= WIDEST_ALIGNED), default=0)
    return "".join(
        f"{code:{column}}  {comment}\n" if comment and code.strip() else f"{code}{comment}\n"
        for code, comment in paragraph
    )
