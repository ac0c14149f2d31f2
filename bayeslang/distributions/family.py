"""A family is one definition: its arguments, its support and whichever formulas it has."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.base import Requirement
from bayeslang.distributions.member import Member
from bayeslang.distributions.support import MAX_WHOLE, Support
from bayeslang.errors import Problem
from bayeslang.graph import Like, Node
from bayeslang.signatures import match_arguments

Formula = Callable[..., Any]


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


ANY = Range("a finite number")
ABOVE_ZERO = Range("positive", 0, check=lambda x: (x > 0) & np.isfinite(x))
AT_LEAST_ZERO = Range("zero or more", 0)
PROBABILITY = Range("between 0 and 1", 0, 1)
SHAPE = AT_LEAST_ZERO._replace(
    limit=Limit(1e150, "its square overflows", "For a value that is certain, write Point(x).")
)
SCALE = ABOVE_ZERO._replace(
    limit=Limit(1e150, "its square overflows", "Use larger units, or the prior flat.")
)
WHOLE = Range(
    "a whole number",
    check=lambda x: (x == np.floor(x)) & np.isfinite(x),
    limit=Limit(MAX_WHOLE, "whole numbers are not exact", "Use a continuous family."),
)
COUNT = WHOLE._replace(words="a whole number, zero or more", low=0)


class Spelling(NamedTuple):
    """Another way to give an argument: `var` for `sd`. `convert` also gets the other arguments."""

    replaces: str
    range: Range
    convert: Callable[..., Node]


class Family(NamedTuple):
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
    spellings: Mapping[str, Spelling] = {}
    relation: tuple[str, Formula] | None = None  # a condition among the arguments, in words too
    improper: Formula | None = None  # the density to use when an argument is zero
    affine: Formula | None = None  # the arguments of shift + scale * x, or None
    event_shape: Formula | None = None
    covariance: Formula | None = None
    marginals: Formula | None = None

    def __call__(self, *args: Like) -> Member:
        """A member, unchecked."""
        return Member(self, [g.as_node(arg) for arg in args])

    def bind(self, positional: Sequence[Node], named: Mapping[str, Node]) -> Member:
        """A member from a user's arguments, checked."""
        formals, needs = list(self.arguments), []
        aliases = {word: spelling.replaces for word, spelling in self.spellings.items()}
        given = match_arguments(self.signature, formals, formals, positional, named, aliases)
        for name in formals:
            word = next((word for word in named if aliases.get(word) == name), name)
            value = given[name]
            allowed = self.arguments[name] if word == name else self.spellings[word].range
            _check(f"The {word} of {self.name}", value, allowed)
            needs.append(Requirement(value, (allowed.low, allowed.high), self.name, word))
        self._require_equal_sizes([need.value for need in needs])
        args = self.converted(needs)
        member = Member(self, args, needs, as_spelled=True)
        if self.relation:
            words, formula = self.relation
            if not (holds := formula(*args)).free and not g.value_of(holds).all():
                raise Problem("value", f"In {self.name}, {words}.")
        return member

    def converted(self, given: Sequence[Requirement]) -> list[Node]:
        """The arguments themselves, from whichever of their spellings were given."""
        args: list[Node] = []
        for value, _, _, word in given:
            spelling = self.spellings.get(word)
            args.append(spelling.convert(value, *args) if spelling else value)
        return args

    def _require_equal_sizes(self, args: list[Node]) -> None:
        pairs = list(zip(args, self.arguments.values(), strict=True))
        batches = {arg.shape[: arg.ndim - allowed.rank] for arg, allowed in pairs} - {()}
        sides = {n for arg, allowed in pairs for n in arg.shape[arg.ndim - allowed.rank :]}
        if len(batches) > 1 or len(sides) > 1:
            sizes = " and ".join(" by ".join(map(str, arg.shape)) for arg in args if arg.shape)
            raise Problem("type", f"The arguments of {self.name} have unequal sizes: {sizes}.")

    @property
    def signature(self) -> str:
        def spelled(name: str) -> str:
            others = [f"{word} =" for word, s in self.spellings.items() if s.replaces == name]
            return " | ".join([name, *others])

        return f"{self.name}({', '.join(map(spelled, self.arguments))})"


def _check(subject: str, value: Node, allowed: Range) -> None:
    if value.ndim < allowed.rank or (allowed.rank and not value.shape[-1]):
        raise Problem("type", f"{subject} must be {allowed.words}.")
    if value.free:
        return
    x = g.value_of(value).astype(float, copy=False)
    good = (x >= allowed.low) & (x <= allowed.high) & allowed.check(x)
    if not good.all():
        at = np.unravel_index(np.argmin(good), good.shape)
        place = f" at position {', '.join(str(i + 1) for i in at)}" if at else ""
        if np.isnan(x[at]):
            raise Problem("data", f"{subject} is missing{place}.", "Use dropna or impute.")
        found = "" if allowed.rank else f", but it is {x[at]:.10g}{place}"
        raise Problem("value", f"{subject} must be {allowed.words}{found}.")
    if (limit := allowed.limit) and np.abs(x).max(initial=0) > limit.size:
        message = f"{subject} is beyond {limit.size:.4g}, where {limit.reason}."
        raise Problem("limit", message, limit.hint)


FAMILIES: dict[str, Family] = {}


def family(*fields: Any, **formulas: Any) -> Family:
    defined = Family(*fields, **formulas)
    FAMILIES[defined.name] = defined
    return defined


def exists(condition: Node, value: Like, otherwise: Like = math.inf) -> Node:
    """A moment that is finite only under a condition on the arguments."""
    return g.where(condition, value, otherwise)
