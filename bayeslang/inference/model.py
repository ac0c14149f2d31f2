"""A model as the user declared it. It is immutable: each statement makes a new one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.events import each_of, sides_taken, unclipped, unrounded

T = TypeVar("T")
_ELEMENTWISE = ("flat", "level", "empirical")  # special priors that treat each element alone
_SHAPES = ("flat", "density", "jeffreys")


class Unknown(Variable):
    """A parameter, or a result not seen yet. Its range is settled later, with its prior."""

    def __init__(
        self, name: str, shape: Shape, domain: Support | None = None, is_prediction: bool = False
    ) -> None:
        super().__init__(name, shape)
        self.domain, self.is_prediction = domain, is_prediction
        self.labels: tuple[tuple[Any, ...] | None, ...] = (None,) * len(shape)  # for each axis
        self.is_imputed = False  # its cells that were seen are data
        self.home: Model | None = None  # the finished `model` block that declared it
        self.first_prior: Distribution | None = None  # the one in its declaration

    def domain_under(self, prior: Prior) -> Support | None:
        """A prior that is only a shape has no support, so it keeps that of the first prior."""
        if self.domain or not self.first_prior or prior.kind not in _SHAPES:
            return self.domain
        return None if self.first_prior.support == REAL else self.first_prior.support

    def element_names(self) -> list[str]:
        axes = [
            [label_text(label) for label in labels or range(1, n + 1)]
            for n, labels in zip(self.shape, self.labels, strict=True)
        ]
        names = axes[0] if axes else []
        for axis in axes[1:]:
            names = [f"{name}, {label}" for name in names for label in axis]
        return [f"{self.name}[{name}]" for name in names] if axes else [self.name]


def label_of(value: float, levels: tuple[str, ...] | None) -> str | float:
    """A quantity with levels holds their positions."""
    return levels[int(value)] if levels else float(value)


def label_text(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:.15g}"


Cells = dict[Unknown, Array]  # flat positions


def cells_of(node: Node) -> list[tuple[Unknown, Array]] | None:
    """Which elements of which unknowns a node lists, in order; None if it computes anything."""
    unknowns = [v for v in g.in_order(node.free) if isinstance(v, Unknown)]
    places = g.positions_in(node, unknowns)
    if places is None:
        return None
    flat, starts = places.ravel(), np.cumsum([0] + [v.size for v in unknowns])
    owner = np.searchsorted(starts, flat, side="right") - 1
    runs = np.split(np.arange(len(flat)), np.flatnonzero(np.diff(owner)) + 1)
    return [
        (unknowns[owner[run[0]]], flat[run] - starts[owner[run[0]]]) for run in runs if len(run)
    ]


class Special(NamedTuple):
    """A prior that is not a distribution. `level` is flat with no constant, for a likelihood."""

    kind: Literal["flat", "density", "jeffreys", "empirical", "level"]
    density: Node | None = None
    within: Support | None = None
    estimate: Callable[..., Any] | None = None  # an empirical one's value, from a posterior

    @property
    def free(self) -> frozenset[Variable]:
        return self.density.free if self.density is not None else frozenset()


class Inherited(NamedTuple):
    """The posterior of `value` in another model, or an earlier state of this one, as a prior."""

    posterior: Any
    value: Node
    free: frozenset[Variable] = frozenset()


Source = Distribution | Special | Inherited


class Cached:
    """Remembers what was derived from a statement, for as long as the statement lives."""

    def __init__(self) -> None:
        self._derived: dict[Any, Any] = {}

    def derived(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]


class Prior(Cached):
    def __init__(self, target: Node, source: Source) -> None:
        super().__init__()
        listed = cells_of(target)
        if listed is None:
            raise Problem(
                "type",
                "A prior belongs to a parameter or to some of its elements, not to an expression.",
                "Make that expression the parameter, and compute the other quantity with let.",
            )
        self.target, self.source = target, source
        self.cells: Cells = {}
        for unknown, flat in listed:
            self.cells[unknown] = np.append(self.cells.get(unknown, flat[:0]), flat)
        for unknown, flat in self.cells.items():
            if np.bincount(flat).max() > 1:
                raise Problem("value", f"This gives an element of {unknown.name} two priors.")

    @property
    def kind(self) -> str:
        return self.source.kind if isinstance(self.source, Special) else ""

    def places(self, unknown: Unknown) -> Array:
        """The flat positions that it covers in the unknown, in the shape in which it has them."""
        cells = self.cells[unknown]
        if len(self.cells) == 1:
            return cells.reshape(self.target.shape)
        return cells if unknown.shape else cells[0]

    def share_of(self, unknown: Unknown, whole: Node) -> Node:
        """The unknown's part of a value that has the shape of the target."""
        if len(self.cells) == 1:
            return g.reshape(whole, self.target.shape)
        marks = {u: g.broadcast(float(u is unknown), u.shape) for u in self.cells}
        at = np.flatnonzero(g.value_of(g.substitute(self.target, marks)))
        return g.take(g.flatten(whole), at if unknown.shape else at[0])

    def apart(self) -> list[Prior]:
        """One prior for each unknown, when the elements are independent."""
        source, shape = self.source, self.target.shape
        is_plain = isinstance(source, Distribution) and not source.event_shape
        if len(self.cells) == 1 or not (is_plain or self.kind in _ELEMENTWISE):
            return [self]
        order, parts = g.constant(np.arange(self.target.size).reshape(shape)), []
        for unknown in self.cells:
            at = g.value_of(self.share_of(unknown, order)).astype(int)
            target = g.elements(unknown, self.places(unknown), unknown.shape)
            own = source.select(at, shape) if isinstance(source, Distribution) else source
            parts.append(Prior(target, own))
        return parts

    def without(self, taken: Cells) -> Prior | None:
        """What is left of this prior when a later one takes over some elements."""
        if taken.keys().isdisjoint(self.cells):
            return self
        listed = cells_of(self.target) or []
        left = np.concatenate([~np.isin(flat, taken.get(v, [])) for v, flat in listed])
        if left.all() or not left.any():
            return self if left.all() else None
        rest = g.take(g.flatten(self.target), np.flatnonzero(left))
        if isinstance(self.source, Distribution) and not self.source.event_shape:
            return Prior(rest, self.source.select(np.flatnonzero(left), self.target.shape))
        if self.kind in _ELEMENTWISE:
            return Prior(rest, self.source)
        if len(self.cells) > 1:
            return None  # the others are left without a prior, and a query will say so
        name = next(iter(self.cells)).name
        raise Problem("value", f"The joint prior of {name} cannot be replaced in part.")


class Observation(Cached):
    """A term of the log likelihood, row by row; with the values and their distribution, if any."""

    def __init__(
        self,
        log_likelihood: Node,
        value: Node | None = None,
        dist: Distribution | None = None,
        turns: Array = None,
        name: str = "",
        weights: Array = None,
    ) -> None:
        super().__init__()
        self.log_likelihood, self.value, self.dist = log_likelihood, value, dist
        self.turns = turns  # along its first axis, if it holds only some passes of a loop
        self.name = name  # of the values, as the user wrote it
        self.weights = weights  # above 0, one for each row, and already in the log likelihood
        self.is_kept: Array = None  # of the rows as written, if some were dropped
        # The values as independent draws, or ones that stand in for what statistics describe.
        self.sample = value if weights is None else None

    @property
    def is_event(self) -> bool:
        return self.dist is None and g.is_guard(self.log_likelihood)


def as_written(observations: Sequence[Observation], sizes: Sequence[int]) -> Array:
    """The order that puts arrays of these sizes, end to end, back as the loops went through them.

    The first arrays have elements for each row of the observations; any others stay last.
    """
    turns = [each.turns for each in observations] + [None] * (len(sizes) - len(observations))
    is_whole = np.array([each is None for each in turns], bool)
    stretches = np.repeat(2 * np.cumsum(is_whole) - is_whole, sizes)
    within = [
        np.zeros(size) if each is None else np.repeat(each, size // len(each))
        for each, size in zip(turns, sizes, strict=True)
    ]
    return np.lexsort([np.concatenate([[], *within]), stretches])


class Model(NamedTuple):
    unknowns: tuple[Unknown, ...] = ()
    priors: tuple[Prior, ...] = ()
    observations: tuple[Observation, ...] = ()
    seen: tuple[tuple[Unknown, Node], ...] = ()  # values observed directly; NaN where not

    @property
    def free(self) -> frozenset[Variable]:
        """The unknowns that its priors and observations mention."""
        observed = g.free_in([*[o.log_likelihood for o in self.observations], *dict(self.seen)])
        return observed.union(*[prior.source.free | prior.target.free for prior in self.priors])

    @property
    def pinned(self) -> dict[Node, Node]:
        """The expressions that were observed to equal known values."""
        events = [o.log_likelihood.args[0] for o in self.observations if o.is_event]
        sides = [pair for e in events if e.op == "equal" for pair in (e.args, e.args[::-1])]
        return {x: value for x, value in sides if x.shape == value.shape and not value.free}

    def declare(self, unknown: Unknown) -> Model:
        return self._replace(unknowns=(*self.unknowns, unknown))

    def with_prior(self, prior: Prior) -> Model:
        if all(old.cells.keys().isdisjoint(prior.cells) for old in self.priors):
            return self._replace(priors=(*self.priors, prior))
        kept = [rest for old in self.priors if (rest := old.without(prior.cells))]
        return self._replace(priors=(*kept, prior))

    def observe(self, observation: Observation) -> Model:
        return self._replace(observations=(*self.observations, observation))

    def see(self, target: Node, values: Array) -> Model:
        """Fix the listed elements at these values."""
        seen, done = dict(self.seen), 0
        flat_values = np.broadcast_to(values, target.shape).ravel().astype(float)
        for unknown, flat in cells_of(target) or []:
            known = np.full(unknown.size, np.nan)
            if unknown in seen:
                known[:] = g.value_of(seen[unknown]).ravel()
            new, done = flat_values[done : done + len(flat)], done + len(flat)
            if (np.abs(known[flat] - new) > 0).any():
                message = f"{unknown.name} was already seen to have another value."
                raise Problem("impossible", message)
            known[flat] = np.where(np.isnan(new), known[flat], new)
            seen[unknown] = g.constant(known.reshape(unknown.shape))
        return self._replace(seen=tuple(seen.items()))

    def given(self, event: Node) -> Model:
        """Condition on an event. An equality with a known value fixes the unknown at it."""
        if event.op == "and":
            return self.given(event.args[0]).given(event.args[1])
        if (each := each_of(event)) is not None:
            return self.given(each)
        if event.op in ("less", "at_most") and event.args[0].op == "abs":
            inner, limit = event.args[0].args[0], event.args[1]
            return self.given(g.rebuild(event, [inner, limit]) & g.rebuild(event, [-limit, inner]))
        if event.op == "equal":
            for target, value in (event.args, event.args[::-1]):
                if not value.free and target.shape == event.shape and cells_of(target):
                    return self.see(target, g.value_of(value))
                for as_range in () if value.free else (unrounded, sides_taken, unclipped):
                    if (within := as_range(target, value)) is not None:
                        return self.given(within)
        return self.observe(Observation(g.guard(event, 0.0)))

    def joined(self, other: Model) -> Model:
        """With another model's statements before this one's."""
        base = other
        for prior in self.priors:
            overlaps = any(v.home is other for v in prior.cells)
            base = (
                base.with_prior(prior) if overlaps else base._replace(priors=(*base.priors, prior))
            )
        seen = tuple((dict(other.seen) | dict(self.seen)).items())
        return Model(self.unknowns, base.priors, other.observations + self.observations, seen)
