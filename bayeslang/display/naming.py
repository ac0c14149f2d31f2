"""What a shown value and its elements are called."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslang.errors import Source, Span
from bayeslang.inference.model import Unknown, cells_of
from bayeslang.runtime import values as v
from bayeslang.syntax import parse, tree

_ELEMENT_BY_ELEMENT = ("posterior", "prior", "hpd", "sensitivity")


class Subject(NamedTuple):
    """A value, with how the user wrote it and, if it was a list, each of its items."""

    value: v.Value
    title: str = ""
    items: tuple[str, ...] = ()

    @property
    def plain(self) -> v.Value:
        return v.unlabelled(self.value)

    @property
    def name(self) -> str:
        node = getattr(self.plain, "node", None)
        if isinstance(node, Unknown):
            return node.name
        return self.title or ("" if self.plain.shape else "".join(self._declared()))

    def element_names(self) -> list[str]:
        """A different one for each element."""
        shape = self.plain.shape
        if shape == (len(self.items),) and _are_distinct(self.items):
            return list(self.items)
        if not isinstance(self.value, v.Labelled) and _are_distinct(declared := self._declared()):
            return declared
        namer = Unknown(self.name if self.name.isidentifier() or not shape else "", shape)
        namer.labels = v.labels_of(self.value)
        return namer.element_names()

    def _declared(self) -> list[str]:
        """The names of the parameters' elements, if it only lists some."""
        cells = cells_of(self.plain.node) if v.is_belief(self.plain) else None
        return [str(name) for u, at in cells or () for name in np.array(u.element_names())[at]]


def _are_distinct(names: Sequence[str]) -> bool:
    return 0 < len(names) == len(set(names))


def as_written(value: v.Value, span: Span | None) -> Subject:
    """`span` is the statement that shows or plots the value."""
    match parse(Source("", span.text)) if span else None:
        case [tree.Plot(subject=written) | tree.Show(_, written)] if written:
            match written:
                case tree.Call(_, tree.Name(_, name), [inner, *_]) if name in _ELEMENT_BY_ELEMENT:
                    written = inner.subject if isinstance(inner, tree.Given) else inner
            items = written.items if isinstance(written, tree.Vector) else ()
            return Subject(value, written.span.text, tuple(item.span.text for item in items))
    return Subject(value)


def listed_in(span: Span | None, count: int) -> list[str]:
    """The items of the list that the statement asks about, if it has this many."""
    items = as_written(None, span).items
    return list(items) if len(items) == count else []
