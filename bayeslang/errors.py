"""The one record that every failure becomes, and the wording that messages share."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

Kind = Literal[
    "syntax", "name", "type", "value", "data",
    "impossible", "improper", "undefined", "unreliable", "limit",
]  # fmt: skip

_LETTERS_PER_SLIP = 6  # a longer name may hold more than one


class Source(NamedTuple):
    """A script's text, and the name that messages give it."""

    name: str
    text: str


class Span(NamedTuple):
    """A stretch of a source, as character offsets."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(_line_ends(self.source.text), self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]


@lru_cache(4)
def _line_ends(text: str) -> list[int]:
    return list(accumulate(len(line) + 1 for line in text.split("\n")[:-1]))


class Problem(Exception):
    """What went wrong in the user's terms, what to try next, and where.

    Like OSError, it makes a subclass for the kinds that code may want to catch by themselves.
    """

    def __new__(cls, kind: Kind, *_: object, **__: object) -> "Problem":
        return super().__new__(_CLASSES.get(kind, cls))

    def __init__(self, kind: Kind, message: str, hint: str = "", span: Span | None = None) -> None:
        super().__init__(message)
        self.kind: Kind = kind
        self.message = message
        self.hint = hint
        self.span = span

    def __reduce__(self) -> tuple[object, ...]:
        return Problem, (self.kind, self.message, self.hint, self.span)


class Impossible(Problem):
    """An integral is zero: an error for a user, but an answer for code that weighs cases."""


class Improper(Problem):
    """Likewise, an integral is infinite."""


class Undefined(Problem):
    """What was asked for does not exist."""


class Unreliable(Problem):
    """No method reached its accuracy."""


_CLASSES = {each.__name__.lower(): each for each in (Impossible, Improper, Undefined, Unreliable)}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or nothing when none is near."""
    from difflib import get_close_matches

    spellings, typed = {name.casefold(): name for name in known}, word.casefold()
    near = get_close_matches(typed, spellings, n=5, cutoff=0.6)
    slips = [name for name in near if _is_slip(typed, name)]
    return f"Did you mean {spellings[slips[0]]}?" if slips else ""


def _is_slip(typed: str, name: str) -> bool:
    """Whether a hand or a memory could turn the name into this, and not mean something else.

    What is put before a name, such as inv or log, changes its meaning, and so does one letter in
    a short one.
    """
    from difflib import SequenceMatcher

    shorter, longer = sorted((typed, name), key=len)
    if longer.endswith(shorter) and len(longer) > len(shorter) + 1:
        return False
    if set(typed) == set(name) or (name.startswith(typed) and len(typed) > 2):
        return True
    shared = sum(block.size for block in SequenceMatcher(None, typed, name).get_matching_blocks())
    return len(name) > 3 and len(longer) - shared <= max(1, len(name) // _LETTERS_PER_SLIP)
