"""Bytes to text, by a web browser's rules."""

import re
from io import BytesIO
from itertools import filterfalse, islice

import webencodings
from chardetng_py import EncodingDetector

from bayeslang.data.columns import quoted
from bayeslang.errors import Problem

_SAMPLE_LINES, _SAMPLE_BYTES = 500, 1 << 18  # The detector is slow, and sure by then.
_HINT = 'Give its encoding, such as encoding = "windows-1250", "windows-1252" or "utf-16le".'


def decode(content: bytes, file: str, encoding: str | None, notes: list[str]) -> str:
    """The text, with plain line ends. A byte-order mark outranks the encoding given.

    No file states its code page, so one that was inferred is named in the notes.
    """
    sample = _sample(content)
    label = encoding or _likeliest(sample)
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
        notes.append(_remark(file, used.name, sample.decode(used.codec_info.name, "ignore")))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _sample(content: bytes) -> bytes:
    """The first lines that are not plain ASCII, since only those tell encodings apart."""
    lines = () if content.isascii() else filterfalse(bytes.isascii, BytesIO(content))
    return b"".join(islice(lines, _SAMPLE_LINES))[:_SAMPLE_BYTES]


def _likeliest(sample: bytes) -> str:
    detector = EncodingDetector()
    detector.feed(sample, last=len(sample) < _SAMPLE_BYTES)
    return detector.guess(tld=None, allow_utf8=True)


def _remark(file: str, encoding: str, sample: str) -> str:
    words = dict.fromkeys(filterfalse(str.isascii, re.findall(r'[^\s,;|"]+', sample)))
    shown = ", ".join(map(quoted, islice(words, 3)))
    return f"{file} was read as {encoding}. If that misspells {shown}, give its encoding."
