"""What to write in place of the notation of other languages, and of print."""

import unicodedata

from bayeslang.errors import Problem, Span
from bayeslang.syntax.lexer import Token, foreign_offset

_FUNCTION = "Define a function as `fn f(x) = x ^ 2`."
_VALUE = "Name a value with `let x = …`."
_UNKNOWN = "Declare an unknown with `param x ~ …`, or a known value with `data x = …`."
FOREIGN_OPENINGS = {
    "def": _FUNCTION,
    "function": _FUNCTION,
    "var": _VALUE,
    "const": _VALUE,
    "real": _UNKNOWN,
    "int": _UNKNOWN,
    "parameters": _UNKNOWN,
    "return": "A function's value is its last line, so leave `return` out.",
    "while": "Repeat with `for i in 1..n { … }`, or write a recurrence with `scan`.",
    "elif": "Write `else if`.",
    "from": "Load a module with `import name`.",
    "print": "Write `print(x)`, or just `x` on a line of its own.",
}

_ADVICE = {
    ("<-",): "Write `let x = 3` to name a value, or `x < -3`, with a space, to compare.",
    ("|",): "Write `a given b` for a condition, or `a or b` for either.",
    ("||", "∨"): "Write `or`.",
    ("&", "&&", "∧"): "Write `and`.",
    ("!", "¬"): "Write `not a` to negate, or `factorial(n)` for a factorial.",
    ("**",): "Write a power with `^`, as in `x ^ 2`.",
    ("%",): "A percentage touches its number, as in `95%`; a remainder is `mod(a, b)`.",
    ("%*%",): "Write the matrix product with `@`.",
    ("//",): "Start a comment with `#`; for whole-number division write `floor(a / b)`.",
    ("/*",): "Start each line of a comment with `#`.",
    ("+=", "-=", "*=", "/="): "A value never changes: name a new one with `let`, "
    "or add to the log likelihood with `factor`.",
    ("$",): "Write a field or column with a dot, as in `d.x`.",
    ("?",): "Write a choice as `if c then a else b`.",
    ("\\",): "To continue a statement, end its line with an operator or use parentheses.",
    ("'",): 'Put text in double quotes, as in `"abc"`; a transpose is `transpose(X)`.',
    tuple("`‘’‚“”„«»"): 'Put text in straight double quotes, as in `"abc"`.',
    tuple("−–—"): "Write the plain minus sign, `-`.",
    tuple("×⋅"): "Write `*`.",
    ("÷",): "Write `/`.",
    ("≤",): "Write `<=`.",
    ("≥",): "Write `>=`.",
    ("≠",): "Write `!=`.",
    tuple("∼˜"): "Write the plain tilde, `~`.",
    ("∈",): "Write `in`.",
    ("∞",): "Write `inf`.",
    ("√",): "Write `sqrt(x)`.",
    tuple("⁰¹²³⁴⁵⁶⁷⁸⁹⁻"): "Write a power with `^`, as in `x ^ 2`.",
    ("…",): "Write a range with two dots, as in `1..n`.",
}


def foreign_text(token: Token) -> Problem:
    """The problem with a token that the language has no use for."""
    span = token.span
    if span.text.startswith('"'):
        hint = 'End it with `"` on the same line; `\\"` is a quotation mark inside the text.'
        return Problem("syntax", "This text is never closed.", hint, span)
    if not span.text.isascii():
        start = span.start + (foreign_offset(span.text) or 0)
        span = Span(span.source, start, start + 1)
    text = span.text
    hint = next((advice for signs, advice in _ADVICE.items() if text in signs), "Remove it.")
    if text.isascii() and text.isprintable():
        shown = "A backtick" if text == "`" else f"`{text}`"
    else:
        shown = f"The character U+{ord(text):04X} ({unicodedata.name(text, 'unnamed').lower()})"
    return Problem("syntax", f"{shown} has no meaning here.", hint, span)
