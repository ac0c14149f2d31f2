"""Bytes to text, by a web browser's rules."""

import codecs
import re
from io import BytesIO
from itertools import filterfalse, islice

import webencodings

from bayeslang.data.columns import quoted
from bayeslang.errors import Problem

_SAMPLE_LINES = 500  # The detector is sure by then.
# What spreadsheets save in. Rarer encodings would only win some short samples by chance.
_CANDIDATES = (
    "utf-8", *(f"windows-{page}" for page in (874, *range(1250, 1258))),
    "iso-8859-2", "koi8-u", "shift_jis", "euc-jp", "euc-kr", "gb18030", "big5",
)  # fmt: skip
_HINT = 'Give its encoding, such as encoding = "windows-1250", "windows-1252" or "utf-16le".'


def decode(content: bytes, file: str, encoding: str | None, notes: list[str]) -> str:
    """The text, with plain line ends. A byte-order mark outranks the encoding given.

    No file states its code page, so one that was inferred is named in the notes.
    """
    words = _telling_words(content)
    label = encoding or (_likeliest(words) if words else "utf-8")
    try:
        text, used = webencodings.decode(content, label, errors="strict")
    except LookupError:
        raise Problem("data", f'There is no encoding named "{label}".', _HINT) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Problem("data", f"Line {line} of {file} is not {label} text.", _HINT) from None
    if "\0" in text:
        raise Problem("data", f"{file} is not text, or is in an unusual encoding.", _HINT)
    if not encoding and not used.name.startswith("utf"):
        shown = ", ".join(quoted(used.codec_info.decode(word)[0]) for word in words[:3])
        notes.append(
            f"{file} was read as {used.name}. If that misspells {shown}, give its encoding."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _telling_words(content: bytes) -> list[bytes]:
    """The first words that are not plain ASCII, since only those tell encodings apart."""
    lines = () if content.isascii() else filterfalse(bytes.isascii, BytesIO(content))
    words = re.findall(rb'[^\s,;"]+', b"".join(islice(lines, _SAMPLE_LINES)))
    return list(dict.fromkeys(filterfalse(bytes.isascii, words)))


def _likeliest(words: list[bytes]) -> str:
    from chardet import detect

    labels = {webencodings.lookup(label).codec_info.name: label for label in _CANDIDATES}
    found = detect(b" ".join(words) + b" ", include_encodings=labels, compat_names=False)
    return labels.get(codecs.lookup(found["encoding"] or "utf-8").name, "utf-8")
