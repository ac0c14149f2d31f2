"""The rows of a model: what `loo` leaves out, one at a time.

A row is an observed value, a known cell of an imputed column, an element of an event about
predictions, or an element of a vector `factor` of data. Every other term is a penalty, which stays
in the model. A whole weight stands for that many rows; with any other, a row is one power.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.limited import log_between
from bayeslang.errors import Improper, Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.joint import end_to_end, listed
from bayeslang.inference.model import Model, Observation, Unknown, as_written, cells_of
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.resolving.sufficiency import summarised, with_stand_ins
from bayeslang.inference.rewrites.summation import reach_of
from bayeslang.queries.comparison import copies_of
from bayeslang.queries.dependence import ancestors, observed, parents, unknowns_in

MAX_ROWS = 100_000
_MAX_COUNTED = 10_000_000  # with those that weights stand for, which each get a score


class _Part(NamedTuple):
    """The rows that come from one statement, or from the events about the same predictions."""

    logs: Node  # of one row each, however many a weight stands for
    values: Array  # a number for each row, by which another model's rows can be matched to it
    without: Callable[[Model, Array], Model]  # takes how many of each are left out
    is_kept: Array  # of the rows as they were written, in their shape
    counts: Array = 1
    is_event: bool = False  # the logs only say whether an event holds, and not how likely it is


class Rows:
    """`posterior` is the same for the parameters, but without predictions that only ranges use.

    With `labels`, which are whole numbers, the rows of each label are left out and scored as one.
    `logs`, `counts`, `values` and `is_event` are then of those groups.
    """

    def __init__(self, posterior: Posterior, labels: Array = None, imputed: bool = True) -> None:
        self.given, self._labels = posterior, labels
        if samples := summarised(posterior.model, ()):
            posterior = posterior.with_model(with_stand_ins(posterior.model, samples))
        for (t, *others), events in _events_by_subject(posterior.model).items():
            posterior = posterior if others else _with_ranges_integrated(posterior, t, events)
        self.posterior, model = posterior, posterior.model
        self.penalties: list[Node] = []
        scored = []
        for each in model.observations:
            if each.value is not None or _is_of_data(posterior, each):
                scored.append(each)
            elif not (_is_event(each) and _predictions(each.log_likelihood)):
                self.penalties.append(each.log_likelihood)
        self._parts = parts = list(map(_observed_rows, scored))
        parts += [_seen_part(posterior, u, x) for u, x in model.seen if u.is_prediction]
        parts += map(_event_rows, _events_by_subject(model).values())
        parts += [_seen_part(posterior, u, x) for u, x in model.seen if u.is_imputed and imputed]
        sizes = [part.logs.size for part in parts]
        if not sum(sizes):
            raise _no_rows([prior.target for prior in samples], bool(self.penalties))
        self._starts = np.cumsum([0, *sizes])
        self._order = order = as_written(scored, sizes)
        places = np.split(np.argsort(order), self._starts[1:-1])
        self.observations = list(zip(scored, places, strict=False))  # each with its rows
        self.logs = g.take(g.concatenate([part.logs for part in parts]), order)
        self.values = np.concatenate([part.values for part in parts])[order]
        self.is_event = np.repeat([part.is_event for part in parts], sizes)[order]
        counts = [np.broadcast_to(part.counts, part.logs.shape) for part in parts]
        self._copies = np.concatenate(counts)[order]
        self.imputes = imputed and any(u.is_imputed for u, _ in model.seen)
        self.row_count = _required_count(self._copies)
        self.counts = self._copies.astype(int)
        self.each = self.logs * self._copies  # the log likelihood, term by term
        self.group = np.arange(len(order))  # of each row
        self.labels: Array = None  # of each group
        if labels is not None:
            self._group_by(self._label_of_each(labels))

    def _label_of_each(self, labels: Array) -> Array:
        """They may be given for the rows of all statements together, or for those of each."""
        masks, flat = [part.is_kept for part in self._parts], labels.ravel()
        if flat.size == self.each.size:
            return flat
        if flat.size == sum(mask.size for mask in masks) and (np.diff(self._order) > 0).all():
            return flat[np.concatenate([mask.ravel() for mask in masks])]
        if all(mask.shape[: labels.ndim] == labels.shape for mask in masks):
            each = [np.repeat(flat, mask.size // flat.size)[mask.ravel()] for mask in masks]
            return np.concatenate(each)[self._order]
        message = f"There are {flat.size:,} labels, but the model has {self.each.size:,} rows."
        raise Problem("type", message, "Give a label for each row, in the order of the statements.")

    def _group_by(self, labels: Array) -> None:
        if (labels < 0).any():
            raise Problem(
                "data", f"The label of {self.text(np.flatnonzero(labels < 0))} is missing."
            )
        self.labels, self.group = np.unique(labels, return_inverse=True)
        self.logs = g.scatter(self.each, self.group, len(self.labels))
        self.counts, self.values = np.ones(len(self.labels), int), self.labels.astype(float)
        self.is_event = np.bincount(self.group, self.is_event) > 0

    @property
    def is_grouped(self) -> bool:
        return self.labels is not None

    @property
    def noun(self) -> str:
        return "group" if self.is_grouped else "row"

    @property
    def source(self) -> Array:
        """Each position, as often as its weight says."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def text(self, at: Array) -> str:
        return f"{self.noun}{'s' * (len(at) > 1)} {listed(str(i + 1) for i in at)}"

    def without_imputed(self) -> Rows:
        return Rows(self.given, self._labels, imputed=False) if self.imputes else self

    def without(self, gone: Array) -> Posterior:
        """Without that many of each."""
        if not gone.any():
            return self.posterior
        model, each = self.posterior.model, np.zeros(len(self._order))
        each[self._order] = gone[self.group] * self._copies if self.is_grouped else gone
        for part, own in zip(self._parts, np.split(each, self._starts[1:-1]), strict=True):
            model = part.without(model, own) if own.any() else model
        return self.posterior.with_model(model)

    @contextmanager
    def predicting(self, gone: Array) -> Iterator[None]:
        """For questions to the posterior without these."""
        try:
            yield
        except Improper:
            message = f"Without {self.text(np.flatnonzero(gone))} the posterior is improper"
            raise Problem(
                "improper", f"{message}, so it predicts nothing.", "Use proper priors."
            ) from None

    def reach(self, z: Unknown) -> tuple[Array, Array]:
        """The first and the last element of z that each may use; the last is -1 for none."""
        first, last = np.full(self.logs.size, z.size), np.full(self.logs.size, -1)
        own = reach_of(self.each, z)
        np.minimum.at(first, self.group, own[0])
        np.maximum.at(last, self.group, own[1])
        return first, last


def _no_rows(samples: list[Any], has_penalties: bool) -> Problem:
    if samples:
        names = listed(y.name for y in samples)
        message = f"Only statistics of {names} were observed, so there is no row to leave out."
        return Problem(
            "value", message, "Observe the values themselves, or compare by bayes_factor."
        )
    hint = (
        "A scalar factor, or a penalty on parameters, is no row. "
        "Give factor a vector with an element for each row, or write observe y ~ F."
    )
    message = "The model has observed no values, so it has no row to predict."
    return Problem("value", message, hint if has_penalties else "")


def _required_count(copies: Array) -> int:
    for count, most, note in (
        (len(copies), MAX_ROWS, ""),
        (copies.sum(), _MAX_COUNTED, " by weight"),
    ):
        if count > most:
            raise Problem(
                "limit",
                f"The model has {count:,.0f} rows{note}; the limit for loo and waic is {most:,}.",
                "With this many, hold out some rows and score the model on those.",
            )
    return int(copies.sum())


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


def _only(observation: Observation, left: Array) -> Observation | None:
    """With each of its elements so many times."""
    logs, value, dist = observation.log_likelihood, observation.value, observation.dist
    kept = np.flatnonzero(left)
    if not len(kept):
        return None
    if _is_event(observation):
        return Observation(g.guard(g.elements(logs.args[0], kept, logs.shape), 0.0))
    if dist is None or value is None:
        return Observation(g.elements(logs, kept, logs.shape))
    value = g.take(g.reshape(value, (logs.size, *dist.event_shape)), kept)
    dist = dist.select(kept, logs.shape)
    if observation.weights is None:
        return Observation(dist.log_density(value), value, dist)
    weights = (left * observation.weights.ravel() / copies_of(observation))[kept]
    return Observation(g.constant(weights) * dist.log_density(value), value, dist, weights=weights)


def _observed_rows(observation: Observation) -> _Part:
    logs, counts = observation.log_likelihood, copies_of(observation)
    is_kept = np.ones(logs.shape, bool) if observation.is_kept is None else observation.is_kept

    def without(model: Model, gone: Array) -> Model:
        return _replaced(model, {observation: _only(observation, counts - gone)})

    values = np.full(logs.size, np.nan)
    if observation.value is not None:
        values = g.value_of(observation.value).reshape(logs.size, -1).sum(1)
    return _Part(g.flatten(logs) / counts, values, without, is_kept, counts)


def seen_rows(posterior: Posterior, unknown: Unknown, value: Node) -> tuple[Node, Array]:
    """The log likelihood of each row of an unknown that was seen, and the cells in each."""
    law = posterior.prior_of(unknown)
    if law is None:
        return g.constant(np.zeros(0)), np.zeros((0, 1), int)
    cells = np.arange(unknown.size).reshape(-1, math.prod(law.event_shape))
    rows = np.flatnonzero(~np.isnan(g.value_of(value).ravel()[cells]).any(1))
    return g.take(g.flatten(law.log_density(value)), rows), cells[rows]


def _seen_part(posterior: Posterior, unknown: Unknown, value: Node) -> _Part:
    """A cell that other statements use stays known to them, as a predictor does."""
    logs, cells = seen_rows(posterior, unknown, value)
    known, statements = g.value_of(value).ravel(), posterior.model
    used = g.free_in(each.log_likelihood for each in statements.observations)
    is_used = unknown in used.union(
        parents(posterior, ancestors(posterior, observed(posterior, [])))
    )

    def without(model: Model, gone: Array) -> Model:
        if is_used and unknown.is_imputed:
            return model.observe(Observation(-g.take(logs, np.flatnonzero(gone))))
        seen, values = dict(model.seen), known.copy()
        values[cells[gone > 0]] = np.nan
        del seen[unknown]
        if not np.isnan(values).all():
            seen[unknown] = g.constant(values.reshape(unknown.shape))
        return model._replace(seen=tuple(seen.items()))

    is_kept = np.isin(np.arange(unknown.size)[:: cells.shape[1]], cells[:, 0])
    is_kept = is_kept.reshape(unknown.shape) if cells.shape[1] == 1 else is_kept
    return _Part(logs, known[cells].sum(1), without, is_kept)


def _event_rows(events: list[Observation]) -> _Part:
    """What several events say about the same cells, as the two ends of a range do, is one row."""
    guards = end_to_end(each.log_likelihood for each in events)
    first, last = np.array([reach_of(guards, t) for t in _predictions(guards)]).swapaxes(0, 1)
    sizes = [each.log_likelihood.size for each in events]
    place = np.concatenate([np.arange(size) for size in sizes])
    is_mixed = (first < last).any(0)  # its cells are not known exactly, so its place counts too
    keys, row_of = np.unique(np.vstack([last, first, place * is_mixed]), False, True, axis=1)
    rows = dict(zip(events, np.split(row_of.ravel(), np.cumsum(sizes)[:-1]), strict=True))

    def without(model: Model, gone: Array) -> Model:
        touched = {each: at for each, at in rows.items() if gone[at].any()}
        return _replaced(model, {each: _only(each, 1 - gone[at]) for each, at in touched.items()})

    logs = g.scatter(guards, row_of.ravel(), keys.shape[1])
    return _Part(logs, np.full(logs.size, np.nan), without, np.ones(logs.size, bool), is_event=True)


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
    named = cells_of(g.broadcast(side, condition.shape))
    if t in ends.free or side.free != {t} or not named or np.bincount(named[0][1]).max() > 1:
        return None
    if law.support.discrete and is_upper == (condition.op == "less"):
        ends = g.ceil(ends) - 1
    return _Limit(named[0][1], is_upper, g.broadcast(ends, condition.shape))
