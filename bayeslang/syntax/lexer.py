"""Splits a script into tokens, and settles what depends on layout or on a word's neighbours.

Nothing is refused here: text that belongs to no token becomes a FOREIGN one, so the parser
reports faults in reading order and a half-typed line can still be highlighted.
"""

from __future__ import annotations

import re

from bayeslang.errors import Source, Span

# Later passes recurse into brackets and blocks, so their depth is bounded here.
MAX_NESTING = 100

CONSTANTS = frozenset({"true", "false", "inf", "missing"})
STATEMENT_WORDS = frozenset({
    "data", "let", "param", "observe", "predict", "factor", "for", "logdensity", "model",
    "import", "use", "assert", "plot", "explain",
})  # fmt: skip
QUERY_WORDS = frozenset({"posterior", "prior", "hpd", "test", "decide"})
OPERATOR_WORDS = frozenset({"and", "or", "not", "in"})
# These start a clause after a value, and are ordinary names anywhere else.
CLAUSE_WORDS = frozenset({"at", "to", "with", "against", "given", "loss", "utility", "weights"})
RESERVED = CONSTANTS | STATEMENT_WORDS | QUERY_WORDS | OPERATOR_WORDS | {"fn", "if", "then", "else"}
KEYWORDS = RESERVED | CLAUSE_WORDS

OPERATORS = frozenset({
    "+", "-", "*", "/", "@", "^", "..", "<", "<=", ">", ">=", "==", "!=", "=", "~", "|", "||",
})  # fmt: skip
OPENERS = frozenset({"(", "[", "{", "BLOCK"})
CLOSERS = frozenset({")", "]", "}"})
VALUE_ENDS = CLOSERS | {"NAME", "NUMBER", "STRING", "CONSTANT"}
LAYOUT = frozenset({"COMMENT", "BREAK"})  # BREAK is a line end that separates nothing

_CONTINUING = OPERATORS | OPERATOR_WORDS | CLAUSE_WORDS | OPENERS | {"then", "else", ",", ":"}
_COLUMN_WORDS = (STATEMENT_WORDS | QUERY_WORDS) - {"for"}  # names in a formula, as `plot` may be
_CALLS = {"test": "TEST_CALL", "decide": "DECIDE_CALL"}

_NUMBER = r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?"
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_WORD = r"(?:\w|[^\x00-\x7f\s])++"  # \w alone would miss combining marks, as in x̄
_SETTINGS = r"[ \t]*(?:\{|(?!(?:to|with)\b)\w)"  # what follows `with`, unless that is a name
_TOKEN = re.compile(
    rf"""[^\S\n]*+(?:
      (?P<NUMBER>{_NUMBER}) | (?P<WORD>{_WORD}) | (?P<STRING>{_STRING})
    | (?P<NEWLINE>\n) | (?P<COMMENT>\#.*)
    | (?P<SYMBOL>(?!<-|\*\*|//|/\*|[-+*/]=(?!=))(?:\.\.|\|\||[<>=!]=|[-+*/@^<>=~|.,:;()\[\]{{}}]))
    | (?P<FOREIGN><-|\*\*|//|/\*|&&|%\*%|[-+*/]=|".*|.) | \Z)""",
    re.VERBOSE,
)


class Token:
    """A piece of text. Its kind is its spelling, or a class such as NAME."""

    __slots__ = ("closer", "depth", "formula", "kind", "span", "text", "within")

    def __init__(self, kind: str, span: Span, within: Token | None = None) -> None:
        self.kind = kind
        self.span = span
        self.text = span.text
        self.within = within  # the innermost open bracket; for a closing one, its partner
        self.depth: int = within.depth + 1 if within else 0
        self.closer: Token | None = None
        self.formula: Token | None = None  # the `~` of the regression whose terms it is among

    @property
    def awaits_more(self) -> bool:
        """Whether the statement goes on past a line end after this token."""
        return self.kind in _CONTINUING

    @property
    def ends_block(self) -> bool:
        return self.kind == "}" and self.within is not None and self.within.kind == "BLOCK"


def normalized(source: Source) -> Source:
    """The source without a byte-order mark, and with plain line ends."""
    text = source.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Source(source.name, text)


def tokenize(source: Source) -> list[Token]:
    """Every token in order, comments and line breaks included, up to the end or MAX_NESTING."""
    tokens: list[Token] = []
    earlier = previous = Token("NEWLINE", Span(source, 0, 0))
    within: Token | None = None
    for match in _TOKEN.finditer(source.text):
        group = match.lastgroup
        start = match.start(group) if group else match.end()
        token = Token(group or "NEWLINE", Span(source, start, match.end()), within)
        token.formula = _formula_around(token, previous)
        if group == "WORD":
            token.kind = _word_kind(token, previous, earlier)
        elif group == "SYMBOL":
            is_block = token.text == "{" and _opens_block(token, previous, earlier)
            token.kind = "BLOCK" if is_block else token.text
        elif token.kind == "NEWLINE" and not _separates(token, previous):
            token.kind = "BREAK"
        tokens.append(token)
        if group is None or token.depth > MAX_NESTING:
            break
        if token.kind in LAYOUT:
            continue

        if token.kind in OPENERS:
            within = token
        elif token.kind in CLOSERS and within:
            within.closer, within = token, within.within
        elif token.kind in ("then", "else", ",") and previous.kind == "NEWLINE":
            previous.kind, previous = "BREAK", earlier
        earlier, previous = previous, token
    return tokens


def foreign_offset(word: str) -> int | None:
    """Where the first character lies that cannot be part of a name."""
    if not word[0].isidentifier():
        return 0
    fits = (letter.isalnum() or f"_{letter}".isidentifier() for letter in word)
    return next((offset for offset, fit in enumerate(fits) if not fit), None)


def _formula_around(token: Token, previous: Token) -> Token | None:
    """The terms run from a `~` between parentheses to the end of that argument."""
    is_start = previous.kind == "~" and previous.within and previous.within.kind == "("
    tilde = previous.formula or (previous if is_start else None)
    is_over = tilde and previous.within is tilde.within and previous.kind in (",", ")")
    return None if is_over else tilde


def _separates(line_end: Token, previous: Token) -> bool:
    if line_end.within and line_end.within.kind in ("(", "["):
        return False
    return previous.kind != "NEWLINE" and not previous.awaits_more


def _word_kind(token: Token, previous: Token, earlier: Token) -> str:
    word = token.text
    if word not in KEYWORDS:
        return "NAME" if word.isascii() or foreign_offset(word) is None else "FOREIGN"
    if previous.kind == "." or _is_label(token, previous) or _is_column(token, previous):
        return "NAME"
    if word in CLAUSE_WORDS:
        return word if _starts_clause(token, previous, earlier) else "NAME"
    if word in QUERY_WORDS and token.span.source.text.startswith("(", token.span.end):
        return _CALLS.get(word, "NAME")
    return "CONSTANT" if word in CONSTANTS else word


def _is_label(token: Token, previous: Token) -> bool:
    """Whether a word is a record's key or an argument's name."""
    if token.within is None or previous.kind not in ("(", "{", ",", "NEWLINE"):
        return False
    if token.within.kind == "{":
        return _is_followed_by(token, r"\s*:")
    return token.within.kind == "(" and _is_followed_by(token, r"\s*=(?!=)")


def _is_column(token: Token, previous: Token) -> bool:
    if token.text not in _COLUMN_WORDS or token.within is None or token.within.kind != "(":
        return False
    return bool(token.formula) or (previous.kind == "(" and _is_followed_by(token, r"\s*~"))


def _starts_clause(token: Token, previous: Token, earlier: Token) -> bool:
    word = token.text
    if previous.kind == "decide" or earlier.kind == "DECIDE_CALL":
        return word in ("given", "loss", "utility")
    if earlier.kind == "plot" and previous.kind in ("posterior", "model"):
        return word == "to" or (word == "with" and _is_followed_by(token, _SETTINGS))
    return previous.kind in VALUE_ENDS


def _opens_block(brace: Token, previous: Token, earlier: Token) -> bool:
    if previous.kind == "else":
        return earlier.ends_block
    if (earlier.kind, previous.kind) == (")", "="):
        literal = rf"(?:\s|#.*)*+(?:}}|(?:[-+]?\s*{_NUMBER}|{_WORD}|{_STRING})\s*[:,])"
        return not _is_followed_by(brace, literal)
    return previous.kind in VALUE_ENDS


def _is_followed_by(token: Token, pattern: str) -> bool:
    return re.compile(pattern).match(token.span.source.text, token.span.end) is not None
