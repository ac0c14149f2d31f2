"""Summing out a chain of discrete states, as in a hidden Markov model, by forward recursion."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.support import finite
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.rewrites.summation import (
    MAX_WORK,
    by_element,
    by_label,
    reach_of,
    widest_of,
)
from bayeslang.numerics.logs import log_sum_exp

_FEW_STATES = 6  # joining two links takes this many times the arithmetic of passing one
_SHORT = 4  # links that are passed one by one, which lets like chains share their arithmetic
_FEW_LENGTHS = 12  # each needs calls of its own; chains of more are taken as one


def _forward(links: Array, combine: np.ufunc = np.logaddexp) -> Array:
    """links[t, now, before] is the log weight of a step; the first has no state before it."""
    messages = np.empty(links[:, :, 0].shape)
    messages[0] = links[0, :, 0]
    for t in range(1, len(links)):
        messages[t] = combine.reduce(links[t] + messages[t - 1], axis=1)
    return messages


def _log_total(links: Node) -> Node:
    """Of all paths, for chains of one length side by side: links[t, chain, now, before].

    Two links join into one, so a long chain of few states is halved again and again, in few calls
    (Hassan, Särkkä and García-Fernández 2021).
    """
    _, chains, count, _ = links.shape
    message, rest = g.take_last(g.take(links, 0), 0), g.take(links, np.arange(1, links.shape[0]))
    while count <= _FEW_STATES and (length := rest.shape[0]) > _SHORT:
        early, late = (g.take(rest, np.arange(start, length - length % 2, 2)) for start in (0, 1))
        joined = g.log_sum_exp(
            g.reshape(late, (length // 2, chains, count, 1, count))
            + g.reshape(g.transpose(early), (length // 2, chains, 1, count, count))
        )
        rest = g.concatenate([joined, g.take(rest, [length - 1])]) if length % 2 else joined

    def passed(message: Node, link: Node) -> Node:
        return g.log_sum_exp(link + g.reshape(message, (chains, 1, count)))

    if (length := rest.shape[0]) <= _SHORT:
        message = reduce(passed, [g.take(rest, t) for t in range(length)], message)
    else:
        before, link = Variable("message", message.shape), Variable("link", links.shape[1:])
        message = g.take(g.scan(passed(before, link), before, message, {link: rest}), length)
    return g.total(g.log_sum_exp(message))


def _log_totals(links: Node, starts: Array) -> Node:
    """Of the independent chains that begin at these places."""
    lengths = np.diff(starts, append=links.shape[0])
    if len(g.distinct(lengths)) > _FEW_LENGTHS:
        starts, lengths = starts[:1], lengths.sum(keepdims=True)
    groups = (np.arange(n)[:, None] + starts[lengths == n] for n in g.distinct(lengths))
    return g.add_all(_log_total(g.take(links, places)) for places in groups)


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
    """Several chains lie end to end. `places` says where in them each element is."""

    ranks = (3,)

    def __init__(self, links: Node, values: Array, places: Array) -> None:
        self.args, self.links, self.values, self.places = (links,), links, values, places
        self.event_shape, self.support = places.shape, finite(values)

    def with_args(self, args: Sequence[Node]) -> StateChain:
        return StateChain(args[0], self.values, self.places)

    def marginals(self) -> Distribution:
        chances = g.opaque(_chances, self.links.shape[:2], self.links, bounds=g.UNIT)
        return Categorical(g.take(chances, self.places), self.values)

    def log_density(self, x: Node) -> Node:
        in_order = g.take(g.flatten(x), np.argsort(self.places.ravel()))
        now, count = g.lookup(in_order, self.values), len(self.values)
        before = g.take(now, np.maximum(np.arange(x.size) - 1, 0))
        steps = g.pick(g.reshape(self.links, (x.size, count**2)), now * count + before)
        return g.total(steps) - _log_totals(self.links, np.zeros(1, int))

    def mean(self) -> Node:
        return self.marginals().mean()

    def variance(self) -> Node:
        return self.marginals().variance()

    def mode(self) -> Node:
        return self._read(g.opaque(_best_path, (self.places.size,), self.links))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self._read(noise.draw(_random_path, (self.places.size,), self.links))

    def _read(self, path: Node) -> Node:
        return g.take(g.constant(self.values), g.take(path, self.places))


def _places(terms: list[Node], x: Variable) -> Array:
    """An order in which each element comes straight after the earliest that it shares a term with,
    if the elements form chains at all."""
    own, split = np.arange(x.size), by_element(terms, x, back=x.size)
    head = np.minimum(reach_of(split[0], x)[0], own) if split else own
    for _ in range(x.size.bit_length()):
        head = head[head]
    return np.argsort(np.lexsort([own, head])).reshape(x.shape)


def sum_chain(joint: Joint, x: Variable) -> Step | None:
    """When each term holds at most two neighbours, giving the even elements one value and the odd
    ones another fills in the table of every link at once."""
    support, terms = joint.supports[x], joint.involving([x])
    if not x.shape or not support.discrete or joint.bounds_others(x):
        return None
    if support.count**2 * widest_of(terms, x) > MAX_WORK:
        return None
    places, terms = _places(terms, x), [*terms, g.total(g.guard(support.contains(x), 0.0))]
    split = by_label(terms, {x: places}, x.size, back=1)
    if split is None:
        return None
    values = support.enumerate()
    even, odd = (grid.reshape(-1, 1) for grid in np.meshgrid(values, values, indexing="ij"))
    states = g.constant(np.where(places.ravel() % 2 == 0, even, odd).reshape(-1, *x.shape))
    table = g.transpose(g.vectorise(split[0], {x: states}))
    own, cells = np.arange(x.size), np.arange(table.size).reshape(x.size, len(values), len(values))
    links = g.take(g.flatten(table), np.where(own[:, None, None] % 2, cells.swapaxes(1, 2), cells))
    starts = np.flatnonzero(reach_of(split[0], x, places)[0] >= own)
    log_integral = _log_totals(links, starts) + g.substitute(split[1], {x: g.take(states, 0)})
    note = f"summed out the chain {x.name} by the forward recursion"
    return Step(joint.without([x], log_integral), x, StateChain(links, values, places), note)
