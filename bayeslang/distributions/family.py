"""Families: making their members from checked arguments, and the list of those built in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.definition import Definition, Form, Range, Requirement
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
        for form in self.forms:
            if not positional and named.keys() == form.arguments.keys():
                return self._in_form(form, named)
        self._reject_part_of_a_form(named)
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

    def _reject_part_of_a_form(self, named: Mapping[str, Node]) -> None:
        for word in sorted(named.keys() - self.arguments.keys() - self.spellings.keys()):
            ways = [" =, ".join(form.arguments) for form in self.forms if word in form.arguments]
            if ways:
                hint = "Write " + " or ".join(f"{self.name}({way} =)" for way in ways) + "."
                raise Problem("type", f"The {word} of {self.name} needs its partner.", hint)

    def _in_form(self, form: Form, named: Mapping[str, Node]) -> Member:
        needs = [Requirement(named[w], span, self.name, w) for w, span in form.arguments.items()]
        for need in needs:
            _check(f"The {need.argument} of {self.name}", need.value, need.range)
        values = [need.value for need in needs]
        self._require_equal_sizes(values)
        args = form.convert(*values)
        if not all(arg.free or (g.value_of(arg) > 0).all() for arg in args):
            message = f"No {self.name} has this {' and this '.join(form.arguments)}."
            raise Problem("value", message, "Lower the sd." if "sd" in named else "")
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
