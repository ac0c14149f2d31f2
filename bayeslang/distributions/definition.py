"""What a family declares: its arguments, its support, its formulas and its traits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import MAX_WHOLE, Support
from bayeslang.graph import Node

Formula = Callable[..., Any]
FORMULAS = (
    "log_density", "cdf", "sf", "quantile", "upper_quantile", "mean", "variance", "mode", "entropy",
    "large_log_density", "draw",
)  # fmt: skip


class Limit(NamedTuple):
    """A size beyond which floats cannot do justice to an argument."""

    size: float
    reason: str
    hint: str


class Range(NamedTuple):
    """What an argument may be. `check` is a further condition on a known value."""

    words: str
    low: float = -math.inf
    high: float = math.inf
    check: Callable[[g.Array], g.Array] = np.isfinite
    rank: int = 0
    limit: Limit | None = None
    is_whole: bool = False
    is_shape: bool = False  # a large value makes the density narrow, and its terms cancel


ANY = Range("a finite number")
ABOVE_ZERO = Range("positive", 0, check=lambda x: (x > 0) & np.isfinite(x))
AT_LEAST_ZERO = Range("zero or more", 0)
PROBABILITY = Range("between 0 and 1", 0, 1)
SHAPE = AT_LEAST_ZERO._replace(
    limit=Limit(1e150, "its square overflows", "For a value that is certain, write Point(x)."),
    is_shape=True,
)
SCALE = ABOVE_ZERO._replace(
    limit=Limit(1e150, "its square overflows", "Use larger units, or the prior flat.")
)
WHOLE = Range(
    "a whole number",
    check=lambda x: (x == np.floor(x)) & np.isfinite(x),
    limit=Limit(MAX_WHOLE, "whole numbers are not exact", "Use a continuous family."),
    is_whole=True,
)
COUNT = WHOLE._replace(words="a whole number, zero or more", low=0)
SHARES = Range(
    "a vector of probabilities that add up to 1",
    0,
    1,
    lambda p: np.abs(p.sum(-1, keepdims=True) - 1) < 1e-8,
    1,
)


class Requirement(NamedTuple):
    """An argument, and the range that its family needs it in."""

    value: Node
    range: Range
    family: str
    argument: str

    @property
    def bounds(self) -> g.Bounds:
        return self.range.low, self.range.high


class Spelling(NamedTuple):
    """Another way to give an argument: `var` for `sd`. `convert` also gets the other arguments."""

    replaces: str
    range: Range
    convert: Callable[..., Node]


class Form(NamedTuple):
    """Another way to give all the arguments, by name: a mean and an sd."""

    arguments: dict[str, Range]
    convert: Callable[..., Sequence[Node]]


class EndArea(NamedTuple):
    """The log probability between a point and an end of the support, valid where `is_near`."""

    is_near: Node
    log: Node
    upper: bool


class Tether(NamedTuple):
    """For a member that may lie so far beyond two limits that its density between them, and the
    probability of being there, would lose all their digits. Both take the limits first."""

    held: Formula  # of the arguments: those of one that is merely very far, or None if it is near
    tilt: Formula  # of a point and the arguments: what that one's log density there lacks


@dataclass(frozen=True, eq=False)
class Definition:
    """Formulas take the point, if there is one, and then the arguments in order.

    Only the density is required. It, `cdf` and `sf` are asked only within the support.
    """

    name: str
    doc: str
    arguments: dict[str, Range]
    support: Support | Callable[..., Support]
    log_density: Formula
    cdf: Formula | None = None
    sf: Formula | None = None
    quantile: Formula | None = None
    upper_quantile: Formula | None = None
    mean: Formula | None = None
    variance: Formula | None = None
    mode: Formula | None = None  # giving it also says that there is one peak, where it is a number
    entropy: Formula | None = None
    large_log_density: Formula | None = None  # one that keeps its digits at huge known arguments
    draw: Formula | None = None  # of the noise and the shape, then the arguments
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    defaults: Mapping[str, float] = field(default_factory=dict)
    forms: Sequence[Form] = ()
    restated: Formula | None = None  # of the arguments by name: a member that keeps more digits
    parameters: Formula | None = None  # the arguments to show, by name, if not its own
    relation: tuple[str, Formula] | None = None  # a condition among the arguments, in words too
    improper: Formula | None = None  # the density to use when an argument is zero
    affine: Formula | None = None  # the arguments of shift + scale * x, or None
    event_shape: Formula | None = None
    covariance: Formula | None = None
    marginals: Formula | None = None

    # Traits, which let inference and queries take a short cut.
    is_location_scale: bool = False  # the last two arguments shift and stretch it
    is_symmetric: bool = False  # about that location
    is_circular: bool = False  # its ends meet, and its first argument turns it round
    tail_index: Formula | None = None  # P(X > x) falls as x to minus this power
    as_gamma: Formula | None = None  # (shape, rate, power): x ^ power is Gamma(shape, rate)
    sum_of: Formula | None = None  # a sum's law, or None; given first what adds up an argument
    sum_suffices: tuple[str, ...] | None = None  # for a sample, once these arguments are known
    kl: Formula | None = None  # of one member's arguments and then another's
    maximum_likelihood: Formula | None = None  # of an array, where a search would be rough or slow
    tether: Tether | None = None
    end_areas: Formula | None = None  # an EndArea for each end that floats cannot resolve

    def converted(self, given: Sequence[Requirement]) -> list[Node]:
        """The arguments themselves, from whichever of their spellings were given."""
        args: list[Node] = []
        for value, _, _, word in given:
            spelling = self.spellings.get(word)
            args.append(spelling.convert(value, *args) if spelling else value)
        return args
