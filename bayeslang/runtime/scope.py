"""Names. Values and functions have separate name spaces."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from bayeslang.runtime.values import Function, Value


class Scope:
    """Names are only added to its dicts. Call `renew` before replacing or dropping one."""

    def __init__(self, parent: Scope | None = None, is_loop: bool = False) -> None:
        self.parent, self.is_loop = parent, is_loop
        self.values: dict[str, Value] = {}
        self.functions: dict[str, Function] = {}
        self.imports: tuple[Scope, ...] = ()
        self.replacements = 0

    def chain(self) -> Iterator[Scope]:
        """The scopes to search, nearest first."""
        scope: Scope | None = self
        while scope:
            yield scope
            yield from scope.imports
            scope = scope.parent

    def value(self, name: str) -> Value | None:
        for scope in self.chain():
            if name in scope.values:
                return scope.values[name]
        return None

    def function(self, name: str) -> Function | None:
        for scope in self.chain():
            found = scope.functions.get(name) or scope.values.get(name)
            if isinstance(found, Function):
                return found
        return None

    def has_declared(self, name: str) -> bool:
        """Whether this body has the name already; a loop's body is part of the one around it."""
        if name in self.values:
            return True
        return self.is_loop and self.parent is not None and self.parent.has_declared(name)

    def mark(self) -> Any:
        """For `return_to`. It copies nothing, so that a long script takes linear time."""
        return [(names, len(names)) for names in (self.values, self.functions)], self.imports

    def return_to(self, mark: Any) -> None:
        held, self.imports = mark
        self.values, self.functions = (dict(islice(names.items(), n)) for names, n in held)
        self.replacements += 1

    def renew(self) -> None:
        """Moves to copies of the dicts, so that the marks already made stay true."""
        self.return_to(self.mark())

    def value_names(self) -> set[str]:
        return {name for scope in self.chain() for name in scope.values}

    def function_names(self) -> set[str]:
        return {name for scope in self.chain() for name in scope.functions}
