"""Summing out a chain of discrete states, as in a hidden Markov model, by forward recursion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.support import finite
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.rewrites.summation import MAX_WORK, by_element, widest_of
from bayeslang.numerics.logs import log_sum_exp

_FEW_STATES = 6  # joining two links takes this many times the arithmetic of passing one


def _forward(links: Array, combine: np.ufunc = np.logaddexp) -> Array:
    """links[t, now, before] is the log weight of a step; the first has no state before it."""
    messages = np.empty(links[:, :, 0].shape)
    messages[0] = links[0, :, 0]
    for t in range(1, len(links)):
        messages[t] = combine.reduce(links[t] + messages[t - 1], axis=1)
    return messages


def _log_total(links: Node) -> Node:
    """Of all paths. Two links join into one, so a chain of few states is halved again and again,
    in few calls (Hassan, Särkkä and García-Fernández 2021)."""
    length, count, _ = links.shape
    first, rest = g.take_last(g.take(links, 0), 0), g.take(links, np.arange(1, length))
    while count <= _FEW_STATES and (length := rest.shape[0]) > 1:
        early, late = (g.take(rest, np.arange(start, length - length % 2, 2)) for start in (0, 1))
        joined = g.log_sum_exp(
            g.reshape(late, (length // 2, count, 1, count))
            + g.reshape(g.transpose(early), (length // 2, 1, count, count))
        )
        rest = g.concatenate([joined, g.take(rest, [length - 1])]) if length % 2 else joined
    message, link = Variable("message", (count,)), Variable("link", (count, count))
    messages = g.scan(g.log_sum_exp(link + message), message, first, {link: rest})
    return g.log_sum_exp(g.take(messages, rest.shape[0]))


def _chances(links: Array) -> Array:
    """The probability of each state at each time."""
    logs, ahead = _forward(links), np.zeros(links[0, 0].shape)
    for t in range(len(links) - 1, 0, -1):
        ahead = np.logaddexp.reduce(links[t] + ahead[:, None], axis=0)
        logs[t - 1] += ahead
    return np.exp(logs - log_sum_exp(logs, 1)[:, None])


def _random_path(rng: np.random.Generator, size: Shape, links: Array) -> Array:
    """Forward filtering, backward sampling (Chib 1996), by inverting distribution functions."""
    messages, (length, count, _, points) = _forward(links), links.shape
    # logs[t, now, next]; the last state has no next, so every such column is alike.
    onward = np.concatenate([links[1:].swapaxes(1, 2), np.zeros_like(links[:1])])
    logs = messages[:, :, None] + onward
    below = np.exp(logs - logs.max(1, keepdims=True)).cumsum(1).reshape(length, count, -1)
    below = below[:, :-1] / below[:, -1:]
    levels, point = rng.random((length, size[-1])), np.arange(points)
    path = np.zeros((length + 1, size[-1]), int)
    for t in reversed(range(length)):
        path[t] = (below[t].take(path[t + 1] * points + point, 1) <= levels[t]).sum(0)
    return path[:-1]


def _best_path(links: Array) -> Array:
    """Viterbi's algorithm."""
    messages, batch = _forward(links, np.maximum), np.arange(links.shape[-1])
    path = np.empty((len(links), len(batch)), int)
    onward: Array = 0.0
    for t in reversed(range(len(links))):
        path[t] = np.argmax(messages[t] + onward, 0)
        onward = links[t][path[t], :, batch].T
    return path


class StateChain(Distribution):
    ranks = (3,)

    def __init__(self, links: Node, values: Array) -> None:
        self.args, self.links, self.values = (links,), links, values
        self.event_shape, self.support = links.shape[:1], finite(values)

    def with_args(self, args: Sequence[Node]) -> StateChain:
        return StateChain(args[0], self.values)

    def marginals(self) -> Distribution:
        chances = g.opaque(_chances, self.links.shape[:2], self.links, bounds=g.UNIT)
        return Categorical(chances, self.values)

    def log_density(self, x: Node) -> Node:
        now, count = g.lookup(x, self.values), len(self.values)
        before = g.take(now, np.maximum(np.arange(x.size) - 1, 0))
        steps = g.pick(g.reshape(self.links, (x.size, count**2)), now * count + before)
        return g.total(steps) - _log_total(self.links)

    def mean(self) -> Node:
        return self.marginals().mean()

    def variance(self) -> Node:
        return self.marginals().variance()

    def mode(self) -> Node:
        return g.take(g.constant(self.values), g.opaque(_best_path, self.event_shape, self.links))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return g.take(g.constant(self.values), noise.draw(_random_path, shape, self.links))


def sum_chain(joint: Joint, x: Variable) -> Step | None:
    """When each term holds at most two neighbours, giving the even elements one value and the odd
    ones another fills in the table of every link at once."""
    support, terms = joint.supports[x], joint.involving([x])
    if x.ndim != 1 or not support.discrete or joint.bounds_others(x):
        return None
    widest = widest_of(terms, x)
    split = by_element(terms, x, back=1) if support.count**2 * widest <= MAX_WORK else None
    if split is None:
        return None
    values = support.enumerate()
    even, odd = (grid.reshape(-1, 1) for grid in np.meshgrid(values, values, indexing="ij"))
    is_even = np.arange(x.size) % 2 == 0
    states = g.constant(np.where(is_even, even, odd))
    table = g.transpose(g.vectorise(g.guard(support.contains(x), split[0]), {x: states}))
    cells = np.arange(table.size).reshape(x.size, len(values), len(values))
    links = g.take(g.flatten(table), np.where(is_even[:, None, None], cells, cells.swapaxes(1, 2)))
    log_integral = _log_total(links) + g.substitute(split[1], {x: g.take(states, 0)})
    note = f"summed out the chain {x.name} by the forward recursion"
    return Step(joint.without([x], log_integral), x, StateChain(links, values), note)
