"""A joint density over some variables: what rewrites transform and methods integrate."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.graph import Node, Variable

_COUNTED = 24  # elements of an array; so many already have too many states to list


class Joint(NamedTuple):
    supports: dict[Variable, Support]
    terms: tuple[Node, ...]  # scalars that add up to the log density, with `constant`
    constant: float = 0.0
    priors: Mapping[Variable, Distribution] = {}  # those that are proper and still stand alone
    possibly_improper: frozenset[Variable] = (
        frozenset()
    )  # nothing guarantees that these can be integrated

    @staticmethod
    def of(supports: dict[Variable, Support], logs: Iterable[Node], **rest: Any) -> Joint:
        total = g.Sum(logs)
        return Joint(supports, tuple(total.parts()), total.constant, **rest)

    @property
    def log_density(self) -> Node:
        """Without the constant."""
        return guarded_sum(self.terms)

    @property
    def continuous(self) -> list[Variable]:
        return [v for v, support in self.supports.items() if not support.discrete]

    @property
    def discrete(self) -> list[Variable]:
        return [v for v, support in self.supports.items() if support.discrete]

    @property
    def dimension(self) -> int:
        """Of the continuous part."""
        return sum(g.require_size(self.supports[v].free_shape(v.shape)) for v in self.continuous)

    @property
    def states(self) -> float:
        """Of the discrete part."""
        count = 1.0
        for v in self.discrete:
            count *= float(self.supports[v].count) ** min(v.size, _COUNTED)
        return count

    @property
    def names(self) -> str:
        return listed([v.name for v in self.supports])

    def involving(self, variables: Collection[Variable]) -> list[Node]:
        return [term for term in self.terms if not term.free.isdisjoint(variables)]

    def bounds_others(self, variable: Variable) -> bool:
        return any(variable in s.free for s in self.supports.values())

    def without(self, variables: Collection[Variable], log_integral: Node) -> Joint:
        """After integrating out the variables: their terms give way to the integral."""
        total = g.Sum([*(t for t in self.terms if t.free.isdisjoint(variables)), log_integral])
        supports = {v: s for v, s in self.supports.items() if v not in variables}
        priors = {
            v: prior
            for v, prior in self.priors.items()
            if v in supports and prior.free.isdisjoint(variables)
        }
        possibly_improper = (
            frozenset(supports)
            if self.possibly_improper & set(variables)
            else self.possibly_improper
        )
        return Joint(
            supports,
            tuple(total.parts()),
            self.constant + total.constant,
            priors,
            possibly_improper,
        )

    def substitute(self, values: Mapping[Variable, Node], new: dict[Variable, Support]) -> Joint:
        """Replace some variables by expressions, perhaps in new ones."""
        supports = new | {
            v: s.substitute(values) for v, s in self.supports.items() if v not in values
        }
        priors = {v: p.substitute(values) for v, p in self.priors.items() if v not in values}
        possibly_improper = frozenset(supports) if self.possibly_improper else frozenset()
        logs = [*g.substitute_all(self.terms, values), g.constant(self.constant)]
        return Joint.of(supports, logs, priors=priors, possibly_improper=possibly_improper)

    def split(self, v: Variable, cells: Sequence[g.Array]) -> tuple[Joint, list[Variable], Node]:
        """With one variable for each set of v's flat positions; and v in terms of those."""
        parts = [Variable(v.name, np.shape(at), v.bounds, v.discrete) for at in cells]
        supports = [self.supports[v].select(at, v.shape)._replace(structure="") for at in cells]
        whole, joint = g.assemble(parts, cells, v.shape), self
        if self.supports[v].structure == "ordered":
            later = np.arange(1, v.shape[-1])
            rising = g.take_last(v, later - 1) <= g.take_last(v, later)
            joint = self._replace(terms=(*self.terms, g.total(g.guard(rising, 0.0))))
        return joint.substitute({v: whole}, dict(zip(parts, supports, strict=True))), parts, whole


def guarded_sum(terms: Iterable[Node]) -> Node:
    """Where a guard fails the density is zero, even if another term is undefined there."""
    parts = list(terms)
    guards = g.add_all(p for p in parts if is_guards(p))
    return g.guard(guards > -math.inf, g.add_all(parts))


def is_guards(part: Node) -> bool:
    while part.op in ("sum", "multiply", "matmul", "reshape", "take"):
        varying = [arg for arg in part.args if arg.free]
        if len(varying) > 1:
            return False
        part = varying[0]
    return g.is_guard(part)


def is_opaque(nodes: Iterable[Node]) -> bool:
    return any(node.op == "opaque" for node in g.walk(nodes))


def differenced(nodes: Iterable[Node]) -> list[Node]:
    """The arguments through which a gradient would need finite differences."""
    blind = [node for node in g.walk(nodes) if node.op == "opaque" and not g.pullback_of(node)]
    return [arg for node in blind for arg in node.args]


def end_to_end(nodes: Iterable[Node]) -> Node:
    return g.concatenate([g.flatten(node) for node in nodes])


def places_of(variables: Iterable[Variable]) -> dict[Variable, g.Array]:
    """Where each variable's elements lie when all are laid end to end, in its own shape."""
    places, start = {}, 0
    for v in variables:
        places[v] = start + np.arange(v.size).reshape(v.shape)
        start += v.size
    return places


def shared_out(whole: Node, variables: Iterable[Variable]) -> dict[Variable, Node]:
    """The reverse of `end_to_end`."""
    places = places_of(variables)
    return {v: g.reshape(g.take(g.flatten(whole), at.ravel()), v.shape) for v, at in places.items()}


def parents_among(
    conditionals: Mapping[Variable, Distribution],
) -> Callable[[Variable], frozenset[Variable]]:
    return lambda v: conditionals[v].free if v in conditionals else frozenset()


def listed(names: Iterable[str], most: int = 5) -> str:
    words = list(dict.fromkeys(names))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def parents_first(roots: Iterable[Variable], parents: Any) -> list[Variable]:
    """The roots and their ancestors, each after its parents; `parents` gives a variable's."""
    order: dict[Variable, None] = {}
    entered: set[Variable] = set()
    stack = [(v, False) for v in reversed(g.in_order(roots))]
    while stack:
        variable, finished = stack.pop()
        if finished:
            order[variable] = None
        elif variable not in entered:
            entered.add(variable)
            stack.append((variable, True))
            stack += [(v, False) for v in reversed(g.in_order(parents(variable)))]
    return list(order)
