"""Families: making their members from checked arguments, and the list of those built in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.definition import ABOVE_ZERO, Definition, Range, Requirement
from bayeslang.distributions.member import Member
from bayeslang.errors import Problem
from bayeslang.graph import Like, Node
from bayeslang.signatures import match_arguments


class Family(Definition):
    """A definition that makes its members. Families are compared as objects, never by name."""

    def __call__(self, *args: Like) -> Member:
        """A member, unchecked."""
        return Member(self, [g.as_node(arg) for arg in args])

    def bind(self, positional: Sequence[Node], named: Mapping[str, Node]) -> Member:
        """A member from a user's arguments, checked."""
        if self.by_moments and not positional and named.keys() == {"mean", "sd"}:
            return self._with_moments(named["mean"], named["sd"])
        formals, needs = list(self.arguments), []
        aliases = {word: spelling.replaces for word, spelling in self.spellings.items()}
        required = [name for name in formals if name not in self.defaults]
        given = match_arguments(self.signature, formals, required, positional, named, aliases)
        given = {name: g.as_node(x) for name, x in self.defaults.items()} | given
        for name in formals:
            word = next((word for word in named if aliases.get(word) == name), name)
            value = given[name]
            allowed = self.arguments[name] if word == name else self.spellings[word].range
            _check(f"The {word} of {self.name}", value, allowed)
            needs.append(Requirement(value, allowed, self.name, word))
        self._require_equal_sizes([need.value for need in needs])
        args = self.converted(needs)
        if self.relation:
            words, formula = self.relation
            if not (holds := formula(*args)).free and not g.value_of(holds).all():
                raise Problem("value", f"In {self.name}, {words}.")
        by_name = {need.argument: need.value for need in needs}
        if self.restated and (member := self.restated(**by_name)):
            return Member(member.family, member.args, needs)
        return Member(self, args, needs, as_spelled=True)

    def _with_moments(self, mean: Node, sd: Node) -> Member:
        assert self.by_moments
        needs = [Requirement(mean, ABOVE_ZERO, self.name, "mean")]
        needs += [Requirement(sd, ABOVE_ZERO, self.name, "sd")]
        for need in needs:
            _check(f"The {need.argument} of {self.name}", need.value, need.range)
        self._require_equal_sizes([mean, sd])
        args = self.by_moments(mean, sd)
        if not all(arg.free or (g.value_of(arg) > 0).all() for arg in args):
            raise Problem("value", f"No {self.name} has this mean and this sd.", "Lower the sd.")
        return Member(self, args, needs)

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
            default = f" = {self.defaults[name]:g}" if name in self.defaults else ""
            return " | ".join([name + default, *others])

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
