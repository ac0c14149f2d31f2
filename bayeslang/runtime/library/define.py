"""A built-in function is one Python definition, with its doc and an example that runs.

Its annotations say how each argument is checked and converted. A first argument called `run`
receives the context. A trailing underscore is dropped from a name. One that `has_axis` is written
for a vector, and `axis =` applies it to each vector along an axis of its first argument.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.runtime import coerce, mapping
from bayeslang.runtime.context import Context
from bayeslang.runtime.missing import has_gaps, is_missing
from bayeslang.runtime.values import Function, Record, Value, parts_of
from bayeslang.signatures import match_arguments

Subject: TypeAlias = Any  # a value, or one with `given` and a condition
Square: TypeAlias = Node
Known: TypeAlias = Any  # an array with nothing missing
Table: TypeAlias = Record
Level: TypeAlias = float
Definition = TypeVar("Definition", bound=Callable[..., Value])

_CONVERSIONS: dict[str, Callable[[Value, str], Any]] = {
    "Value": lambda value, _: value,
    "Subject": lambda value, _: value,
    "Quoted": lambda value, _: value,
    "Node": coerce.numbers,
    "Square": coerce.square,
    "Known": coerce.present,
    "Table": coerce.table,
    "Level": coerce.level,
    "float": coerce.number,
    "int": coerce.count,
    "bool": coerce.flag,
    "str": coerce.words,
    "Function": coerce.function,
    "NamedModel": coerce.named_model,
}
BUILT_INS: dict[str, BuiltIn] = {}


class BuiltIn:
    def __init__(
        self, name: str, body: Callable[..., Value], example: str, elementwise: bool, has_axis: bool
    ) -> None:
        self.name, self.body, self.example, self.elementwise = name, body, example, elementwise
        self.has_axis = has_axis
        is_family = name[0].isupper() and len(name) > 1
        self.kind: Literal["family", "function"] = "family" if is_family else "function"
        code = body.__code__
        declared = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.takes_context = declared[:1] == ("run",)
        self.formals = {each.rstrip("_"): each for each in declared[self.takes_context :]}
        has_rest = code.co_flags & inspect.CO_VARARGS
        self.rest = code.co_varnames[len(declared)] if has_rest else None
        self.places = code.co_argcount - self.takes_context  # the formals after them need a name
        self.takes_any_name = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        defaults = (*(body.__defaults__ or ()), *(body.__kwdefaults__ or {}).values())
        self.defaults = dict(zip(reversed(self.formals), reversed(defaults), strict=False))
        self.required = [each for each in self.formals if each not in self.defaults]

    @cached_property
    def signature(self) -> str:
        def spelled(name: str) -> str:
            if name not in self.defaults:
                return name
            default = self.defaults[name]
            return f"{name} =" if default is None else f"{name} = {str(default).lower()}"

        parts = [*map(spelled, self.formals)]
        parts[self.places : self.places] = [f"{self.rest}…"] if self.rest else []
        parts += ["axis ="] * self.has_axis + ["name = …"] * self.takes_any_name
        return f"{self.name}({', '.join(parts)})"

    @cached_property
    def function(self) -> Function:
        elementwise_from = 2 if self.rest else 0  # `max(v)` reduces, while `max(a, b)` pairs
        return Function(
            self.name,
            self.signature,
            self.call,
            self.kind,
            elementwise_from=elementwise_from if self.elementwise else math.inf,
            takes_condition="Subject" in self.body.__annotations__.values(),
            quoted=[key for key, kind in self.body.__annotations__.items() if "Quoted" in kind],
        )

    def _converted(self, formal: str, value: Value) -> Any:
        convert = _CONVERSIONS[self.body.__annotations__[formal].removesuffix(" | None")]
        is_only = len(self.formals) == 1 or formal == self.rest
        return convert(value, f"The {'argument' if is_only else formal.rstrip('_')} of {self.name}")

    def call(self, run: Context, arguments: list[Value], named: dict[str, Value]) -> Value:
        if self.has_axis and "axis" in named and arguments:
            (x, *others), options = arguments, {k: v for k, v in named.items() if k != "axis"}
            return mapping.along(
                run, x, named["axis"], lambda v: self.call(run, [v, *others], options)
            )
        named, extra = ({}, named) if self.takes_any_name else (named, {})
        listed = arguments[: self.places] if self.rest else arguments
        given = match_arguments(self.signature, list(self.formals), self.required, listed, named)
        values = [
            self._converted(formal, given[name]) if name in given else self.defaults[name]
            for name, formal in self.formals.items()
        ]
        extra |= dict(list(zip(self.formals.values(), values, strict=True))[self.places :])
        values[self.places :] = [
            self._converted(self.rest or "", x) for x in arguments[len(listed) :]
        ]
        return self.body(*[run] * self.takes_context, *values, **extra)


def built_in(
    example: str, elementwise: bool = False, has_axis: bool = False
) -> Callable[[Definition], Definition]:
    def register(body: Definition) -> Definition:
        name = body.__name__.rstrip("_")
        BUILT_INS[name] = BuiltIn(name, body, example, elementwise, has_axis)
        return body

    return register


def existing(run: Context, result: Node, inputs: list[Value], problem: Problem) -> Node:
    """The result, unless it holds a NaN that no missing input explains."""
    if not run.is_known(result) or not has_gaps(run.across(result)):
        return result
    is_unexplained = is_missing(result)
    for part in [part for each in inputs for part in parts_of(each) if isinstance(part, Node)]:
        is_unexplained = is_unexplained & g.equal(g.total(is_missing(part)), 0)
    if g.value_of(run.across(is_unexplained)).any():
        run.require_untraced()
        raise problem
    return result
