"""Matching the arguments of a call to their names, for families and functions alike."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from bayeslang.errors import Problem, counted, did_you_mean

T = TypeVar("T")


def match_arguments(
    signature: str,
    formals: Sequence[str],
    required: Collection[str],
    arguments: Sequence[T],
    named: Mapping[str, T],
    aliases: Mapping[str, str] = {},
) -> dict[str, T]:
    """The given arguments, by their formal names. An alias is another word for one of them."""
    name, usage = signature.partition("(")[0], f"Write {signature}."
    if len(arguments) > len(formals):
        count = counted(len(formals), "argument")
        raise Problem("type", f"{name} takes {count}, but was given {len(arguments)}.", usage)
    given = dict(zip(formals, arguments, strict=False))
    for word, value in named.items():
        key = aliases.get(word, word)
        if key not in formals:
            hint = did_you_mean(word, [*formals, *aliases]) or usage
            raise Problem("name", f"{name} has no argument called {word}.", hint)
        if key in given:
            raise Problem("type", f"The {key} of {name} is given twice.", usage)
        given[key] = value
    for key in required:
        if key not in given:
            raise Problem("type", f"{name} needs its argument {key}.", usage)
    return given
