"""The rows of a model: what `loo` leaves out, one at a time.

A row is an observed value, an element of an event about predictions, or an element of a vector
`factor` of data. Every other term is a penalty, which stays in the model.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.limited import log_between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.joint import end_to_end
from bayeslang.inference.model import Model, Observation, Unknown, as_written, cells_of
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.summation import reach_of
from bayeslang.queries.dependence import ancestors, observed, parents, unknowns_in

MAX_ROWS = 100_000


class _Part(NamedTuple):
    """The rows that come from one statement, or from the events about the same predictions."""

    logs: Node
    values: Array  # a number for each row, by which another model's rows can be matched to it
    without: Callable[[int], Model]
    is_event: bool = False  # the logs only say whether an event holds, and not how likely it is


class Rows:
    """`posterior` is the same for the parameters, but without predictions that only ranges use."""

    def __init__(self, posterior: Posterior) -> None:
        for (t, *others), events in _events_by_subject(posterior.model).items():
            posterior = posterior if others else _with_ranges_integrated(posterior, t, events)
        self.posterior, model = posterior, posterior.model
        self.penalties: list[Node] = []
        self._parts: list[_Part] = []
        scored = []
        for each in model.observations:
            if each.value is not None or _is_of_data(posterior, each):
                scored.append(each)
                self._parts.append(_observed_rows(model, each))
            elif not (_is_event(each) and _predictions(each.log_likelihood)):
                self.penalties.append(each.log_likelihood)
        self._parts += [
            _seen_part(posterior, *pair) for pair in model.seen if pair[0].is_prediction
        ]
        self._parts += [_event_rows(model, events) for events in _events_by_subject(model).values()]
        sizes = [part.logs.size for part in self._parts]
        _require_count(sum(sizes), bool(self.penalties))
        self._starts = np.cumsum([0, *sizes])
        self._order = order = as_written(scored, sizes)
        places = np.split(np.argsort(order), self._starts[1:-1])
        self.observations = list(zip(scored, places, strict=False))  # each with its rows
        self.logs = g.take(g.concatenate([part.logs for part in self._parts]), order)
        self.values = np.concatenate([part.values for part in self._parts])[order]
        self.is_event = np.repeat([part.is_event for part in self._parts], sizes)[order]

    def without(self, row: int) -> Model:
        row = self._order[row]
        k = int(np.searchsorted(self._starts, row, "right")) - 1
        return self._parts[k].without(row - self._starts[k])


def _require_count(count: int, has_penalties: bool) -> None:
    if not count:
        hint = (
            "A scalar factor, or a penalty on parameters, is no row. "
            "Give factor a vector with an element for each row, or write observe y ~ F."
        )
        message = "The model has observed no values, so it has no row to predict."
        raise Problem("value", message, hint if has_penalties else "")
    if count > MAX_ROWS:
        raise Problem(
            "limit",
            f"The model has {count:,} rows; the limit for loo and waic is {MAX_ROWS:,}.",
            "With this many, hold out some rows and score the model on those.",
        )


def _is_event(observation: Observation) -> bool:
    return observation.is_event and g.equals(observation.log_likelihood.args[1], 0)


def _predictions(node: Node) -> tuple[Unknown, ...]:
    return tuple(u for u in unknowns_in(node) if u.is_prediction)


def _events_by_subject(model: Model) -> dict[tuple[Unknown, ...], list[Observation]]:
    found: dict[tuple[Unknown, ...], list[Observation]] = {}
    for event in filter(_is_event, model.observations):
        if subject := _predictions(event.log_likelihood):
            found.setdefault(subject, []).append(event)
    return found


def _is_of_data(posterior: Posterior, factor: Observation) -> bool:
    """Data show as known numbers that differ from row to row.

    Where those are only positions, as in p[y], the rows outnumber what they choose among. So may
    the differences between neighbours that stand in for a prior, but then there is no other.
    """
    term = factor.log_likelihood
    if not term.shape or _is_event(factor):
        return False
    if not term.free or any(np.ptp(numbers) != 0 for numbers in _known_numbers(term)):
        return True
    unknowns = unknowns_in(term)
    return term.size > sum(u.size for u in unknowns) and all(map(posterior.prior_of, unknowns))


def _known_numbers(term: Node) -> Iterator[Array]:
    for node in g.walk([term]):
        operands = node.args[:1] if node.op in ("take", "scatter") else node.args
        yield from (g.value_of(arg).astype(float) for arg in operands if not arg.free)


def _replaced(model: Model, changes: dict[Observation, Observation | None]) -> Model:
    kept = [changes.get(each, each) for each in model.observations]
    return model._replace(observations=tuple(filter(None, kept)))


def _only(observation: Observation, kept: Array) -> Observation | None:
    """With just these of its elements."""
    logs, value, dist = observation.log_likelihood, observation.value, observation.dist
    if len(kept) in (0, logs.size):
        return observation if len(kept) else None
    if _is_event(observation):
        return Observation(g.guard(g.elements(logs.args[0], kept, logs.shape), 0.0))
    if dist is None or value is None:
        return Observation(g.elements(logs, kept, logs.shape))
    value = g.take(g.reshape(value, (logs.size, *dist.event_shape)), kept)
    dist = dist.select(kept, logs.shape)
    return Observation(dist.log_density(value), value, dist)


def _observed_rows(model: Model, observation: Observation) -> _Part:
    logs = g.flatten(observation.log_likelihood)

    def without(row: int) -> Model:
        kept = np.delete(np.arange(logs.size), row)
        return _replaced(model, {observation: _only(observation, kept)})

    if observation.value is None:
        return _Part(logs, np.full(logs.size, np.nan), without)
    return _Part(logs, g.value_of(observation.value).reshape(logs.size, -1).sum(1), without)


def seen_rows(posterior: Posterior, unknown: Unknown, value: Node) -> tuple[Node, Array]:
    """The log likelihood of each row of an unknown that was seen, and the cells in each."""
    law = posterior.prior_of(unknown)
    if law is None:
        return g.constant(np.zeros(0)), np.zeros((0, 1), int)
    cells = np.arange(unknown.size).reshape(-1, math.prod(law.event_shape))
    rows = np.flatnonzero(~np.isnan(g.value_of(value).ravel()[cells]).any(1))
    return g.take(g.flatten(law.log_density(value)), rows), cells[rows]


def _seen_part(posterior: Posterior, unknown: Unknown, value: Node) -> _Part:
    logs, cells = seen_rows(posterior, unknown, value)
    without = partial(_without_seen, posterior.model, unknown, cells)
    return _Part(logs, g.value_of(value).ravel()[cells].sum(1), without)


def _without_seen(model: Model, unknown: Unknown, cells: Array, row: int) -> Model:
    seen = dict(model.seen)
    values = g.value_of(seen.pop(unknown)).flatten()
    values[cells[row]] = np.nan
    if not np.isnan(values).all():
        seen[unknown] = g.constant(values.reshape(unknown.shape))
    return model._replace(seen=tuple(seen.items()))


def _event_rows(model: Model, events: list[Observation]) -> _Part:
    """What several events say about the same cells, as the two ends of a range do, is one row."""
    guards = end_to_end(each.log_likelihood for each in events)
    first, last = np.array([reach_of(guards, t) for t in _predictions(guards)]).swapaxes(0, 1)
    sizes = [each.log_likelihood.size for each in events]
    place = np.concatenate([np.arange(size) for size in sizes])
    is_mixed = (first < last).any(0)  # its cells are not known exactly, so its place counts too
    keys, row_of = np.unique(np.vstack([last, first, place * is_mixed]), False, True, axis=1)
    rows = dict(zip(events, np.split(row_of.ravel(), np.cumsum(sizes)[:-1]), strict=True))

    def without(row: int) -> Model:
        changes = {each: _only(each, np.flatnonzero(at != row)) for each, at in rows.items()}
        return _replaced(model, changes)

    logs = g.scatter(guards, row_of.ravel(), keys.shape[1])
    return _Part(logs, np.full(logs.size, np.nan), without, is_event=True)


def _with_ranges_integrated(
    posterior: Posterior, t: Unknown, events: list[Observation]
) -> Posterior:
    """Events that only set limits on cells of t give way to the probabilities of those ranges."""
    model, law = posterior.model, posterior.prior_of(t)
    kept = [each for each in model.observations if each not in events]
    used = g.free_in(each.log_likelihood for each in kept)
    used |= parents(posterior, ancestors(posterior, observed(posterior, [t])) - {t})
    if law is None or law.event_shape or t.domain or t in used | law.free:
        return posterior
    limits = [found for each in events if (found := _limit(each.log_likelihood.args[0], t, law))]
    if len(limits) < len(events):
        return posterior
    cells = g.distinct(np.concatenate([limit.cells for limit in limits]))
    low, high = (g.as_node(np.full(len(cells), end)) for end in (-np.inf, np.inf))
    for at, is_upper, ends in limits:
        source = np.full(t.size, len(at))  # a cell that it does not mention gets no limit
        source[at] = np.arange(len(at))
        end = g.take(end_to_end([ends, g.constant(np.inf if is_upper else -np.inf)]), source[cells])
        low, high = (low, g.minimum(high, end)) if is_upper else (g.maximum(low, end), high)
    logs = g.broadcast(log_between(law.select(cells, t.shape), low, high), cells.shape)
    ranges = Observation(logs, g.constant(np.full(len(cells), np.nan)) if low.free else low)
    return posterior.with_model(model._replace(observations=(*kept, ranges)))


class _Limit(NamedTuple):
    cells: Array
    is_upper: bool
    ends: Node  # a lower end is itself ruled out, and an upper one allowed


def _limit(condition: Node, t: Unknown, law: Distribution) -> _Limit | None:
    if condition.op not in ("less", "at_most"):
        return None
    is_upper = t in condition.args[0].free
    side, ends = condition.args if is_upper else condition.args[::-1]
    listed = cells_of(g.broadcast(side, condition.shape))
    if t in ends.free or side.free != {t} or not listed or np.bincount(listed[0][1]).max() > 1:
        return None
    if law.support.discrete and is_upper == (condition.op == "less"):
        ends = g.ceil(ends) - 1
    return _Limit(listed[0][1], is_upper, g.broadcast(ends, condition.shape))
