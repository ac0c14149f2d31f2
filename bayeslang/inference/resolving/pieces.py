"""What each statement adds to the joint density, and how those pieces hang together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import Joint, parents_among, parents_first
from bayeslang.inference.resolving.equalities import Equality, solved
from bayeslang.inference.rewrites.squares import sufficient


class Piece(NamedTuple):
    """`normalisation` says what the evidence must do about the piece's normalising constant."""

    supports: dict[Variable, Support]  # the variables that it brings
    terms: tuple[Node, ...]
    constant: float
    conditionals: Mapping[Variable, Distribution] = {}  # when the terms are just their densities
    hints: Mapping[Variable, Distribution] = {}  # where to look for mass, if not the conditionals
    may_diverge: bool = False
    normalisation: Literal["included", "missing", "arbitrary"] = "included"
    equality: Equality | None = None  # an observation that is yet to be solved for a variable

    @staticmethod
    def of(supports: dict[Variable, Support], logs: Iterable[Node], **traits: Any) -> Piece:
        total = g.Sum(logs)
        short = g.Sum(sufficient(total))
        return Piece(supports, tuple(short.parts()), total.constant + short.constant, **traits)

    @staticmethod
    def drawn(conditionals: dict[Variable, Distribution], **traits: Any) -> Piece:
        supports = {v: dist.support for v, dist in conditionals.items()}
        logs = [dist.log_density(v) for v, dist in conditionals.items()]
        return Piece.of(supports, logs, conditionals=conditionals, **traits)

    @property
    def free(self) -> frozenset[Variable]:
        limits = [end for support in self.supports.values() for end in support[:2]]
        args = [arg for dist in self.conditionals.values() for arg in dist.args]
        return g.free_in([*self.terms, *self.supports, *limits, *args, *(self.equality or ())])


class Part(NamedTuple):
    variables: frozenset[Variable]
    pieces: list[Piece]


def join(pieces: list[Piece]) -> tuple[Joint, dict[Variable, Node]]:
    """Their density, and the variables that equalities have turned into expressions."""
    supports: dict[Variable, Support] = {}
    priors: dict[Variable, Distribution] = {}
    logs: list[Node] = []
    possibly_improper: set[Variable] = set()
    for piece in pieces:
        supports |= piece.supports
        priors |= {**piece.conditionals, **piece.hints}
        logs += [*piece.terms, g.constant(piece.constant)]
        if piece.may_diverge:
            possibly_improper |= set(piece.supports) or piece.free
    supports = {v: supports[v] for v in g.in_order(supports)}
    joint = Joint.of(supports, logs, priors=priors, possibly_improper=frozenset(possibly_improper))
    return solved(joint, [piece.equality for piece in pieces if piece.equality])


def independent(pieces: list[Piece]) -> list[Part]:
    """Groups of pieces that share no variable. Those with no variable at all form one."""
    leader: dict[Variable | None, Variable | None] = {}

    def find(v: Variable | None) -> Variable | None:
        while leader.setdefault(v, v) is not v:
            leader[v] = leader[leader[v]]
            v = leader[v]
        return v

    frees = [piece.free for piece in pieces]
    for free in frees:
        first, *rest = free or [None]
        for v in rest:
            leader[find(v)] = find(first)
    groups: dict[Variable | None, list[int]] = {}
    for i, free in enumerate(frees):
        groups.setdefault(find(next(iter(free), None)), []).append(i)
    return [
        Part(frozenset().union(*[frees[i] for i in at]), [pieces[i] for i in at])
        for at in groups.values()
    ]


def require_acyclic(conditionals: Mapping[Variable, Distribution]) -> None:
    order = parents_first(conditionals, parents_among(conditionals))
    place = {v: i for i, v in enumerate(order)}
    for v, dist in conditionals.items():
        if any(place[parent] > place[v] for parent in dist.free):
            raise circular(v.name)


def circular(name: str) -> Problem:
    return Problem("value", f"The prior of {name} depends on {name} itself, through other priors.")
