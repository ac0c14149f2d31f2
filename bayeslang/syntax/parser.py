"""Runs a script's tokens through the LALR tables."""

from __future__ import annotations

from typing import Any

from bayeslang.errors import Problem, Source, Span
from bayeslang.syntax import builder
from bayeslang.syntax.lexer import LAYOUT, MAX_NESTING, OPENERS, Token, normalized, tokenize
from bayeslang.syntax.tables import load_tables
from bayeslang.syntax.tree import Statement

# Tokens and tree take some hundred bytes for each character; bulk data belongs in a file.
MAX_CHARACTERS = 5_000_000
# Bounds what nests without brackets (`- - - x`, `else if`), in entries of the parser's stack.
MAX_PENDING = 1500


class _Stuck(Exception):
    """The parser cannot take the token at this index."""

    def __init__(self, tokens: list[Token], index: int, expected: set[str]) -> None:
        self.tokens = tokens
        self.index = index
        self.expected = expected


def parse(source: Source) -> tuple[Statement, ...]:
    """The statements of a script. Their spans lie in its text as `normalized` gives it."""
    try:
        return _run(source)
    except _Stuck as stuck:
        from bayeslang.syntax.diagnosis import diagnose

        raise diagnose(stuck.tokens, stuck.index, stuck.expected) from None


def is_incomplete(text: str) -> bool:
    """Whether the text is right so far, but an open bracket or an operator awaits another line."""
    try:
        _run(Source("", text))
    except _Stuck as stuck:
        return stuck.tokens[stuck.index].kind == "$END"
    except Problem:
        pass
    return False


def _run(source: Source) -> tuple[Statement, ...]:
    if len(source.text) > MAX_CHARACTERS:
        message = f"This script is longer than {MAX_CHARACTERS:,} characters."
        hint = "Keep its data in a file, and load that with `read`."
        raise Problem("limit", message, hint, Span(source, 0, 0))
    everything = tokenize(normalized(source))
    tokens = [token for token in everything if token.kind not in LAYOUT]
    tokens.append(Token("$END", everything[-1].span, everything[-1].within))
    return _shift_and_reduce(tokens)


def _shift_and_reduce(tokens: list[Token]) -> tuple[Statement, ...]:
    moves, jumps, rules = load_tables()
    states = [0]
    parts: list[Any] = []  # the token or tree that led to each state but the first
    for index, token in enumerate(tokens):
        while (move := moves[states[-1]].get(token.kind)) is not None and move < 0:
            rule, size, built_by = rules[~move]
            start = len(parts) - size
            if built_by:
                parts[start:] = [getattr(builder, built_by)(parts[start:])]
            del states[start + 1 :]
            states.append(jumps[states[-1]][rule])
            if rule == "start":
                return parts[0]
        if move is None:
            raise _Stuck(tokens, index, set(moves[states[-1]]))
        states.append(move)
        parts.append(token)
        depth = token.depth + (token.kind in OPENERS)
        if depth > MAX_NESTING or len(states) > MAX_PENDING:
            raise _too_deep(token, depth)
    raise AssertionError("the last token ends the script, or is refused")


def _too_deep(token: Token, depth: int) -> Problem:
    if depth > MAX_NESTING:
        message = f"Brackets and blocks are nested more than {MAX_NESTING} deep here."
    else:
        message = "Too many operators or conditions are nested inside one another here."
    return Problem("limit", message, "Name some of the inner parts with `let`.", token.span)
