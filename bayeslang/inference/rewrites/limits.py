"""Turning inequalities into supports, so that a sampler's coordinates have no walls.

Each inequality limits the last of its variables, and what that implies for the earlier ones is
passed on to them (Fourier-Motzkin elimination). The guards stay in the density, so whatever
cannot be read is still a wall, and the result is the same distribution in any case.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.distributions.support import between
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint, listed, parents_first
from bayeslang.inference.rewrites.faces import along_faces, beyond_root
from bayeslang.inference.rewrites.inequalities import (
    Bound,
    Inequality,
    inequalities_in,
    isolated,
    per_element,
)
from bayeslang.inference.rewrites.plan import Plan

_BY_QUADRATURE = 2  # dimensions in which walls are followed as they are
_MAX_RANKS = 100  # in an order that is not one plain chain; each becomes a variable
_PROBES = 3


class _Order(NamedTuple):
    """x[later] > x[earlier] + gaps."""

    earlier: Array
    later: Array
    gaps: Array


def with_limits(plan: Plan) -> Plan:
    joint, definitions, names = plan.core, dict(plan.definitions), list[str]()
    if joint.dimension <= _BY_QUADRATURE or not (pending := list(inequalities_in(joint.terms))):
        return plan

    def parents(v: Variable) -> frozenset[Variable]:
        prior = plan.core.priors.get(v)
        return plan.core.supports[v].free | (prior.free if prior else frozenset())

    def adopt(v: Variable, found: tuple[Joint, Node]) -> None:
        nonlocal joint, definitions
        joint, value = found
        if value is not v:
            definitions = {w: g.substitute(x, {v: value}) for w, x in definitions.items()}
            definitions[v] = value
        names.insert(0, v.name)

    walls = []
    for v in reversed(parents_first(joint.supports, parents)):
        own = [each for each in pending if v in g.free_in(each)]
        pending = [each for each in pending if v not in g.free_in(each)]
        limits = _Limits(v, joint.supports[v])
        if v.discrete or limits.declared.structure:
            continue
        unread = [each for each in own if not limits.add(each)]
        if (unread or limits.ranks is None) and (found := along_faces(joint, v, own)):
            adopt(v, found)
        elif len(unread) < len(own):
            pending += limits.implied()
            adopt(v, limits.imposed_on(joint))
        walls += unread
    for small, large in walls:
        margin = g.substitute(large - small, definitions)
        for v in g.in_order(margin.free):
            if found := beyond_root(joint, v, margin):
                adopt(v, found)
                break
    note = f"made inequalities into limits of {listed(names)}"
    return Plan(joint, plan.steps, definitions, (*plan.notes, note)) if names else plan


class _Limits:
    """What is known of one variable. An upper limit is kept as a lower one of its negative."""

    def __init__(self, v: Variable, declared: Support) -> None:
        self.v, self.declared, self.cells = v, declared, np.arange(v.size)
        self.lows, self.highs = (
            [Bound(self.cells, g.elements(end, self.cells, v.shape))]
            for end in (declared.low, -declared.high)
        )
        self.order = _Order(self.cells[:0], self.cells[:0], np.zeros(0))

    def add(self, inequality: Inequality) -> bool:
        """Whether it could be read, and says something new."""
        if all(self.v in side.free for side in inequality):
            return self._add_order(*inequality)
        added = [self._add_bound(inequality, *each) for each in isolated(self.v, *inequality)]
        return any(added)

    def _add_bound(self, inequality: Inequality, side: Node, limit: Node, is_upper: bool) -> bool:
        v = self.v
        at, shape = g.positions_in(side, [v]), g.broadcast_shapes(side.shape, limit.shape)
        if at is None or (side is v and limit is self.declared[is_upper]):
            return False
        # Rows that mix parameters, as a positive linear predictor does, would bend the posterior.
        if limit.free and (not _is_finite(limit) or (shape and side not in inequality)):
            return False
        rows = g.flatten(g.broadcast(limit, shape)) if limit.shape else limit
        bound = Bound(np.broadcast_to(at, shape).ravel(), -rows if is_upper else rows)
        (self.highs if is_upper else self.lows).append(bound)
        return True

    def _add_order(self, small: Node, large: Node) -> bool:
        (before, plus), (after, less) = _shifted(small), _shifted(large)
        earlier, later = (g.positions_in(side, [self.v]) for side in (before, after))
        if earlier is None or later is None or not np.isfinite(plus - less).all():
            return False
        found = map(np.ravel, np.broadcast_arrays(earlier, later, plus - less))
        self.order = _Order(*map(np.concatenate, zip(self.order, found, strict=True)))
        return True

    @cached_property
    def ranks(self) -> Array | None:
        return _ranks(self.order, self.v.size)

    def implied(self) -> list[Inequality]:
        """That there is room between the limits that all the elements share."""
        lows, highs = (
            [end for bound in bounds if not (end := per_element(bound, self.v.size)).shape]
            for bounds in (self.lows, self.highs)
        )
        pairs = [Inequality(low, -high) for low, high in product(lows, highs)]
        return [pair for pair in pairs if all(map(_is_finite, pair))]

    def imposed_on(self, joint: Joint) -> tuple[Joint, Node]:
        """The joint with narrower supports, and the variable in terms of its parts there."""
        v, order = self.v, self.order
        low, high = _tightest(self.lows, v.size), -_tightest(self.highs, v.size)
        ranks = self.ranks
        if ranks is None or (low < high).bounds[1] == 0:  # no value is possible
            return joint, v
        is_chain = 0 < ranks.max() == v.size - 1
        if is_chain and not (low.shape or high.shape or order.gaps.any()):
            support = Support(low, high, structure="ordered")
            return _in_parts(joint, v, [np.argsort(ranks)], lambda *_: support)
        if ranks.max() > _MAX_RANKS:
            return joint, v
        high = high if high.free else _leaving_room(high, order, ranks)
        has_low, has_high = (~_is_endless(end, v.size) for end in (low, high))
        kinds = 4 * ranks + 2 * (has_low | (ranks > 0)) + has_high

        def support_of(cells: Array, earlier: Node) -> Support:
            lows = [g.elements(low, cells, (v.size,))] if has_low[cells].any() else []
            if len(edges := np.flatnonzero(np.isin(order.later, cells))):
                ends = g.take(earlier, order.earlier[edges]) + order.gaps[edges]
                at = np.searchsorted(cells, order.later[edges])
                lows.append(per_element(Bound(at, ends), len(cells)))
            top = g.elements(high, cells, (v.size,)) if has_high[cells[0]] else math.inf
            return between(reduce(g.maximum, lows) if lows else -math.inf, top)

        groups = [np.flatnonzero(kinds == kind) for kind in g.distinct(kinds)]
        return _in_parts(joint, v, groups, support_of)


def _in_parts(
    joint: Joint, v: Variable, groups: list[Array], support_of: Callable[[Array, Node], Support]
) -> tuple[Joint, Node]:
    """A variable for each group of flat positions, whose support may use the groups before it."""
    if np.array_equal(groups[0], np.arange(v.size)):
        support = support_of(groups[0], g.flatten(v))
        if v.ndim == 1 or not support.structure:
            ends = [g.reshape(end, v.shape) if end.shape else end for end in support[:2]]
            return joint._replace(supports=joint.supports | {v: support.with_limits(*ends)}), v
    parts = [Variable(v.name, cells.shape, v.bounds) for cells in groups]
    supports, priors, known = {}, {}, g.broadcast(0.0, (v.size,))
    prior = joint.priors.get(v)
    for part, cells in zip(parts, groups, strict=True):
        supports[part] = support_of(cells, known)
        known = known + g.scatter(part, cells, v.size)
        if prior and not prior.event_shape:
            priors[part] = prior.select(cells, v.shape)
    whole = g.assemble(parts, groups, v.shape)
    joint = joint.substitute({v: whole}, supports)
    return joint._replace(priors={**joint.priors, **priors}), whole


def _shifted(side: Node) -> tuple[Node, Array]:
    """As an expression, and the known number that is added to it."""
    if side.op in ("add", "subtract") and not side.args[1].free:
        return side.args[0], g.value_of(side.args[1]) * (1 if side.op == "add" else -1)
    if side.op == "add" and not side.args[0].free:
        return side.args[1], g.value_of(side.args[0])
    return side, np.zeros(())


def _is_finite(limit: Node) -> bool:
    """Whether it is a continuous limit at every point, as the map onto a support needs."""
    known = [node for node in g.walk([limit]) if not node.free]
    if any(v.discrete for v in limit.free) or not all(np.isfinite(x.bounds).all() for x in known):
        return False
    return not np.isinf(g.probes(limit, _PROBES)).any()


def _is_endless(limit: Node, size: int) -> Array:
    """For each element, whether it has no such limit."""
    return np.broadcast_to(np.isinf(g.probes(limit, _PROBES)).all(-1), size)


def _tightest(bounds: list[Bound], size: int) -> Node:
    return reduce(g.maximum, dict.fromkeys(per_element(bound, size) for bound in bounds))


def _ranks(order: _Order, size: int) -> Array | None:
    """The length of the longest chain below each element; None if the order runs in a circle."""
    before: list[list[int]] = [[] for _ in range(size)]
    for i, j in zip(order.earlier.tolist(), order.later.tolist(), strict=True):
        before[j].append(i)
    ranks = np.zeros(size, int)
    with suppress(CycleError):
        for j in TopologicalSorter({j: own for j, own in enumerate(before) if own}).static_order():
            ranks[j] = ranks[before[j]].max(initial=-1) + 1
        return ranks
    return None


def _leaving_room(high: Node, order: _Order, ranks: Array) -> Node:
    """Known upper limits, lowered until each element leaves room for those above it."""
    highs = np.broadcast_to(g.value_of(high), ranks.shape).copy()
    for _ in range(ranks.max()):
        np.minimum.at(highs, order.earlier, highs[order.later] - order.gaps)
    return g.constant(highs[0] if (highs == highs[0]).all() else highs)
