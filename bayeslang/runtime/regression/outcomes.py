"""The outcome of a regression, and the options that describe it row by row."""

from __future__ import annotations

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.runtime import text
from bayeslang.runtime.regression.families import (
    COUNTS,
    FAMILIES,
    Outcomes,
)
from bayeslang.runtime.regression.frame import Frame
from bayeslang.runtime.regression.script import column, spelled
from bayeslang.runtime.values import Label, Text

_MOST_CATEGORIES = 100  # of an outcome; with more, it is surely a measurement
_SIDES = {"left": -1.0, "none": 0.0, "right": 1.0}


def _require(frame: Frame, fits: Array, values: Array, rule: str, hint: str = "") -> None:
    if not fits.all():
        at = fits.argmin()
        message = f"{rule}, but row {frame.kept[at] + 1:,} has {values[at]:.10g}."
        raise Problem("value", message, hint)


def coded(frame: Frame, key: str, family: str, has_zeros: bool) -> tuple[str, tuple[Label, ...]]:
    """The code for the outcome's numbers; and any categories, which those count from 1."""
    code, value, allowed = column(key), frame.vector(key), FAMILIES[family].outcomes
    if not isinstance(allowed, Outcomes):
        levels = frame.ranks(key) if allowed == "ordered" else frame.levels(key)
        if len(levels) > _MOST_CATEGORIES:
            message = f"{key} has {len(levels):,} categories; the limit is {_MOST_CATEGORIES}."
            raise Problem("limit", message, "Group them with cut, or choose another family.")
        return f"codes({code}, {spelled(levels)})", levels
    rule = f"With family = {family}, {key} must hold {allowed.words}"
    if isinstance(value, Text) and not value.stray:
        if family != "Bernoulli" or len(levels := frame.levels(key)) > 2:
            hint = "For two words the family is Bernoulli, and for more Categorical."
            raise Problem("type", f"{rule}.", hint)
        frame.run.notes.append(f"The model is for {key} == {spelled(levels[1])}.")
        return f"{code} == {spelled(levels[1])}", ()
    y = frame.numbers(key)
    fits = allowed.test(y) | ((y == 0) & has_zeros)
    could_fit = allowed.allows_zero_part and not fits[y == 0].all()
    _require(frame, fits, y, rule, "To allow zeros, add the formula hurdle ~ 1." * could_fit)
    return code, ()


def weights(frame: Frame, key: str) -> Array:
    found = frame.numbers(key)
    _require(frame, found >= 0, found, "A weight must be 0 or more")
    if not found.any():
        raise Problem("value", "There are no rows to fit: every weight is 0.")
    return found


def require_trials(frame: Frame, key: str, outcome: str) -> None:
    trials, y = frame.numbers(key), frame.numbers(outcome)
    _require(frame, COUNTS.test(trials), trials, f"The trials must be {COUNTS.words}")
    _require(frame, y <= trials, y, f"{outcome} cannot exceed the trials")


def censored(frame: Frame, key: str, law: str) -> str:
    value = frame.vector(key)
    found = text.distinct_labels(value)
    marks = {side: side if isinstance(value, Text) else code for side, code in _SIDES.items()}
    if not set(found) <= set(marks.values()):
        hint = 'Write true, 1 or "right" for "at least", and -1 or "left" for "at most".'
        raise Problem("value", f"censored cannot be {text.listing(found)}.", hint)
    sides = [side for side in ("left", "right") if marks[side] in found]
    flags = [f"{side} = {column(key)} == {spelled(marks[side])}" for side in sides]
    return f"Censored({law}, {', '.join(flags)})" if flags else law
