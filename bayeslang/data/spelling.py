"""How a cell spells a number, a missing value or a piece of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from math import isnan

import numpy as np

OTHER_MARK = {".": ",", ",": "."}
MISSING = frozenset({"", "NA"})
# These are missing only among numbers: in a column of text, "None" is a label.
MISSING_NUMBER = MISSING | {
    *("na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN"),
    *("null", "NULL", "None", "missing", "."),
}
TRUTHS = {"true": 1.0, "false": 0.0}

_GAPS = "'\u2019\u00a0\u2009\u202f"  # between thousands, whatever the decimal mark
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,%"}  # as typed in East Asia
_PLAIN_SIGNS = str.maketrans(dict.fromkeys(_GAPS, " ") | {"\u2212": "-"} | _FULL_WIDTH)
_FORMULA = r"['\s]*[-=+@]"
_BLOCK = 500  # cells; an odd one slows down only its own block


@cache
def _pattern(mark: str) -> re.Pattern[str]:
    """Matches a number whose decimal mark is given, once its gaps and minus are plain."""
    whole = rf"[0-9]++|[1-9][0-9]?[0-9]?(?:(?: [0-9]{{3}})+|(?:[{OTHER_MARK[mark]}][0-9]{{3}})+)"
    digits = rf"(?:{whole})(?:[{mark}][0-9]*+)?|[{mark}][0-9]++"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]++| ?%)?|[iI]nf(?:inity)?)")


def _number(cell: str, mark: str) -> float:
    """The value of a cell, or NaN if it is not a number."""
    if cell[:1].isalpha() and cell[0] not in "iI":  # most text is told at a glance
        return np.nan
    cell = cell.strip().translate(_PLAIN_SIGNS)
    if not _pattern(mark).fullmatch(cell):
        return np.nan
    digits = cell.replace(" ", "").replace(OTHER_MARK[mark], "")
    return float(digits.replace(mark, ".").replace("%", "e-2"))


def numbers(cells: Sequence[str], mark: str) -> np.ndarray:
    """The values of cells under a decimal mark, with NaN for each that is not a number."""
    values = np.empty(len(cells))
    for start in range(0, len(cells), _BLOCK):
        values[start : start + _BLOCK] = _block(cells[start : start + _BLOCK], mark)
    return values


def _block(cells: Sequence[str], mark: str) -> list[float]:
    """On digits, signs and the mark alone, `float` agrees with the pattern and is much faster."""
    if (
        not "".join(cells)
        .encode(errors="replace")
        .translate(None, f"0123456789+-eE{mark}".encode())
    ):
        with suppress(ValueError):
            return list(map(float, cells if mark == "." else (c.replace(",", ".") for c in cells)))
    return [_number(cell, mark) for cell in cells]


def is_number(cell: str, marks: str = ".,") -> bool:
    """Whether the cell is a number under one of the decimal marks."""
    return any(not isnan(_number(cell, mark)) for mark in marks)


def is_word(cell: str) -> bool:
    """Whether the cell is neither a number nor a missing one."""
    return cell.strip() not in MISSING_NUMBER and not is_number(cell)


def is_name(cell: str) -> bool:
    """Whether the cell is a word that is not a spoilt number, as <0.5 and 2.9x may be."""
    return is_word(cell) and not re.match(r"[<>=~\s]*[-+]?[.,]?[0-9]", cell)


def shows_mark(cell: str, mark: str) -> bool:
    """Whether the cell is a fraction that only this decimal mark explains: 1.5, not 1.500."""
    return mark in cell and is_number(cell, mark) and not is_number(cell, OTHER_MARK[mark])


def _needs_escape(text: str, is_header: bool) -> bool:
    return bool(re.match(_FORMULA, text)) or (is_header and not is_name(text.lstrip("'")))


def escape(text: str, is_header: bool = False) -> str:
    """Puts an apostrophe before a would-be formula, and before a name that looks like data."""
    return "'" + text if _needs_escape(text, is_header) else text


def unescape(text: str, is_header: bool = False) -> str:
    return text[1:] if text[:1] == "'" and _needs_escape(text, is_header) else text
