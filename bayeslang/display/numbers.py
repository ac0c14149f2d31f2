"""Numbers, written with no more digits than their error supports."""

import math

from bayeslang.provenance import Accuracy, Provenance

DIGITS = 7  # significant ones, for a number with no error
ROUNDING = 1e-12  # a smaller error is not worth a mention
_WHOLE_UP_TO = 1e15
_PLAIN_DOWN_TO = 1e-4


def number(value: float, error: float = 0.0, digits: int = DIGITS) -> str:
    """At most `digits` significant digits, and none beyond the first digit of the error."""
    if not math.isfinite(value):
        return "missing" if math.isnan(value) else f"{value}"
    if value == 0:
        return "0"
    place = _place(value) - digits + 1
    if abs(value) < _WHOLE_UP_TO:
        place = min(place, -1 if digits >= DIGITS else 0)
    error = float(f"{error:.0e}")  # as it is shown
    if 0 < error < math.inf and _place(error) >= place:
        return to_step(value, error)
    mantissa, mark, exponent = _to_place(value, place).partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + mark + exponent


def to_step(value: float, step: float) -> str:
    """The value, down to the place of the step's first digit. Trailing zeros stay."""
    if not (math.isfinite(value) and 0 < step < math.inf):
        return number(value)
    return _to_place(value, max(_place(step), _place(value or step) - 15))


def digits_apart(low: float, high: float, fewest: int) -> int:
    """Enough significant digits to show the first three of the difference."""
    if not 0 < high - low < math.inf:
        return fewest
    return max(fewest, min(_place(max(abs(low), abs(high))) - _place(high - low) + 3, 15))


def doubt(method: Provenance | None, error: float) -> float:
    """The error that makes digits meaningless. An approximation's is a bias, which does not."""
    return 0.0 if method and method.accuracy == Accuracy.APPROXIMATE else error


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def provenance(method: Provenance, error: float | None) -> str:
    """How an inferred number was made, and how far off it may be."""
    if not error or (method.is_exact and error < ROUNDING):
        return method.name
    return f"{method}, error {number(error, digits=1)}"


def _place(value: float) -> int:
    """The power of ten of the first significant digit."""
    return int(f"{value:.14e}".partition("e")[2])


def _to_place(value: float, place: int) -> str:
    rounded = round(float(value), -place) + 0.0 if abs(value) < 1e308 else value  # never minus zero
    if rounded == 0:
        return f"{0:.{max(-place, 0)}f}" if place > -7 else "0"
    if _PLAIN_DOWN_TO <= abs(rounded) < _WHOLE_UP_TO:
        return f"{rounded:.{max(-place, 0)}f}"
    mantissa, _, exponent = f"{rounded:.{max(_place(rounded) - place, 0)}e}".partition("e")
    return f"{mantissa}e{int(exponent)}"
