"""The actions that a decision chooses among, and the forms of loss that spare a search."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Support
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable

RUINOUS = 1e290  # stands for an infinite loss, so that a weight of zero still silences it
FINITE = 1e-30 * RUINOUS  # an expected loss above this met an infinite one in some state
TIED_LOSS = 1e-13  # relative; expected losses that only rounding tells apart
_MAX_LISTED = 2000  # a domain with more actions is searched
_PINNINGS = 20  # guesses at which elements of an action rest on a limit


def combinations(supports: Sequence[Support], most: int) -> Array | None:
    """Every way to take a value from each support, a column for each, unless there are more."""
    if sum(np.log(support.count) for support in supports) > np.log(most + 0.5):
        return None
    return np.array(list(itertools.product(*[support.enumerate() for support in supports]))).T


class Options:
    """A loss, as a function of an action that lies in a domain and of the unknowns.

    Actions are flat columns: an array of them has the shape (size, ...).
    """

    def __init__(self, action: Variable, domain: Support, loss: Node) -> None:
        self.action, self.domain, self.loss = action, domain, loss
        self.low, self.high = (
            g.value_of(g.broadcast(end, action.shape)).ravel() for end in domain[:2]
        )
        self._rewritten: dict[Node, Options] = {loss: self}

    def with_loss(self, loss: Node) -> Options:
        """Remembered, since the same loss is weighed many times and its form is costly to find."""
        if loss not in self._rewritten:
            self._rewritten[loss] = Options(self.action, self.domain, loss)
        return self._rewritten[loss]

    @cached_property
    def listed(self) -> Array | None:
        every = combinations([self.domain] * self.action.size, _MAX_LISTED)
        if every is None:
            return None
        return every[:, ((self.low <= every.T) & (self.high >= every.T)).all(1)]

    @cached_property
    def quadratic(self) -> tuple[Node, Node] | None:
        """The gradient at zero and the Hessian, when they are all there is to the loss."""
        a, nodes = self.action, g.walk([self.loss])
        steps = [n for n in nodes if n.is_truth or n.op in ("floor", "ceil", "sign", "opaque")]
        if self.domain.discrete or a in g.free_in([*steps, *g.switches([self.loss])]):
            return None
        gradient = g.gradient(self.loss, [a])[0]
        if not g.is_affine(gradient, [a]):
            return None
        hessian = g.reshape(g.jacobian(gradient, [a])[0], (a.size, a.size))
        return g.at_zero(g.flatten(gradient), [a]), g.at_zero(hessian, [a])

    @cached_property
    def parts(self) -> list[Options]:
        """A decision for each element, when the loss is a sum over them; or else none."""
        a, parts = self.action, []
        terms = {t: weights for t, weights in g.Sum([self.loss]).terms.items() if a in t.free}
        if a.size == 1 or any(term.shape != a.shape for term in terms):
            return []
        element = Variable(a.name, (), a.bounds, a.discrete)
        for i in range(a.size):
            loss = g.add_all(
                g.times(g.elements(weights, i, a.shape), self._element_of(term, i, element))
                for term, weights in terms.items()
            )
            if a in loss.free:
                return []
            parts.append(Options(element, self.domain.select(i, a.shape), loss))
        return parts

    def _element_of(self, term: Node, i: int, element: Variable) -> Node:
        """It still holds the action if it draws on any other element of that."""
        shape = self.action.shape

        def is_elementwise(node: Node) -> bool:
            return self.action in node.free and bool(node.args) and node.primitive.elementwise

        picked: dict[Node, Node] = {self.action: element}
        for node in g.walk([term], is_elementwise):
            if is_elementwise(node):
                picked[node] = g.rebuild(node, [picked[arg] for arg in node.args])
            elif node is not self.action:
                picked[node] = g.elements(node, i, shape)
        return picked[term]

    @property
    def needs_search(self) -> bool:
        return self.listed is None and self.quadratic is None

    def at_each(self, actions: Array) -> Node:
        rows = g.constant(actions.T.reshape(-1, *self.action.shape))
        return g.vectorise(self.loss, {self.action: rows})

    def at(self, action: Array) -> Node:
        return g.substitute(self.loss, {self.action: g.constant(action.reshape(self.action.shape))})

    def nearest(self, x: Array, i: int) -> Array:
        """The values of element i that the domain allows."""
        if self.domain.values:
            values = np.array(self.domain.values)
            return values[np.searchsorted((values[1:] + values[:-1]) / 2, x)]
        return (np.round(x) if self.domain.discrete else x).clip(self.low[i], self.high[i])

    def least_of_quadratic(self, gradient: Array, hessian: Array) -> Array | None:
        """The minimum inside the limits, if there is just one; leading axes are a batch.

        An element that the loss presses against a limit is pinned there, and the rest are solved.
        """
        if not np.isfinite(hessian).all() or (np.linalg.eigvalsh(hessian) <= 0).any():
            return None
        action, is_pinned = np.zeros(gradient.shape), np.zeros(gradient.shape, bool)
        for _ in range(_PINNINGS):
            system = np.where(is_pinned[..., None], np.eye(self.action.size), hessian)
            solved = np.linalg.solve(system, np.where(is_pinned, action, -gradient)[..., None])[
                ..., 0
            ]
            solved = np.where(is_pinned, action, solved)
            action = solved.clip(self.low, self.high)
            pull = gradient + (hessian @ action[..., None])[..., 0]
            is_pressed = np.where(pull > 0, action <= self.low, action >= self.high)
            if (action == solved).all() and (is_pressed >= is_pinned).all():
                return action + 0.0  # never -0
            is_pinned = is_pressed
        return None


def first_least(costs: Array) -> Array:
    """Along the first axis. Costs that only rounding tells apart are tied."""
    least = costs.min(0)
    return np.argmax((costs == least) | (costs <= least + TIED_LOSS * np.abs(least)), axis=0)


def require_finite(cost: Array) -> None:
    """Of the best action."""
    if not np.all(np.abs(cost) < FINITE):
        raise Problem(
            "undefined",
            "No action has a finite expected loss, so none is best.",
            "Use a loss that grows more slowly, such as the absolute error.",
        )
