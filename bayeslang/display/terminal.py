"""What a terminal can show, and text made safe to show there."""

import os
from contextlib import suppress
from typing import Literal, NamedTuple, TextIO

Style = Literal["strong", "faint", "accent", "alarm"]

_CODES: dict[Style, int] = {"strong": 1, "faint": 2, "accent": 36, "alarm": 31}
BLOCKS = " ▁▂▃▄▅▆▇█"
_ASCII = str.maketrans(
    dict(zip(BLOCKS, " _.:-=+*#", strict=True))
    | {"…": "...", "±": "+/-", "→": "->", "×": "x", "−": "-", "–": "-", "·": "*", "│": "|"}
    | {"≤": "<=", "≥": ">=", "“": '"', "”": '"', "‘": "'", "’": "'"}
    | {"∝": "oc", "∫": "integral", "π": "pi", "∑": "sum"}
)
# Control characters, and the marks that reverse the direction of text.
_UNSAFE = [*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
_ESCAPES_BUT_LAYOUT = {code: text for code, text in _ESCAPES.items() if chr(code) not in "\n\t"}
_NARROWEST = 20


class Terminal(NamedTuple):
    """The default is a pipe's: no colour."""

    width: int = 100
    colour: bool = False
    unicode: bool = True
    is_page: bool = False  # a table then keeps its cells apart, for a web page to lay out

    def paint(self, text: str, style: Style) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and text else text

    def spell(self, text: str) -> str:
        """The text, with ASCII for the signs that this terminal lacks."""
        return text if self.unicode else text.translate(_ASCII)

    def wrap(self, text: str, style: Style | None = None, indent: str = "") -> list[str]:
        """A paragraph as lines that fit. A long word, such as a path, stays whole."""
        text = self.spell(harmless(text))
        lines = [text]
        if len(text) > self.width:
            from textwrap import wrap

            lines = wrap(
                text,
                self.width,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return [self.paint(line, style) for line in lines] if style else lines


def terminal_of(stream: TextIO) -> Terminal:
    columns = os.environ.get("COLUMNS", "")
    width = int(columns) if columns.isdecimal() else 0
    with suppress(OSError):  # On Windows, NUL passes for a terminal but has no size.
        if stream.isatty():
            width = width or os.get_terminal_size(stream.fileno()).columns
    return Terminal(
        width=max(width or Terminal().width, _NARROWEST),
        colour=is_live(stream) and not os.environ.get("NO_COLOR"),
        unicode=(stream.encoding or "utf-8").lower().startswith("utf"),
    )


def is_live(stream: TextIO) -> bool:
    """Whether someone watches the stream, on a terminal that can redraw a line."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def harmless(text: str, keep_layout: bool = False) -> str:
    """A user's text with its control characters spelled out, so that it cannot drive a terminal."""
    return text.translate(_ESCAPES_BUT_LAYOUT if keep_layout else _ESCAPES)


def width_of(text: str) -> int:
    """How many columns the text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcwidth

    return sum(max(wcwidth(letter), 0) for letter in text)
