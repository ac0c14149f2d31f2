"""How well a model predicts rows that it has not seen."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Improper, Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.diagnostics import pareto_tail
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Model, Observation, Unknown
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief
from bayeslang.queries.comparison import observed_values, require_comparable, seen_rows
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.integrated_loo import (
    decisive_rows,
    with_effects_integrated,
    with_labels_summed,
)
from bayeslang.queries.states import states_of

MAX_ROWS = 100_000
_HEAVY_TAIL = 0.7  # the Pareto k past which smoothed importance sampling fails
_CELLS, _BLOCK = 20_000_000, 1_000_000  # rows by draws
_EXACT_REFITS, _REFITS = 40, 10


class Score(NamedTuple):
    """The expected log predictive density of new rows like those observed."""

    elpd: Constant
    se: Constant  # over the rows; the numerical error is elpd's own
    effective_parameters: Constant
    pointwise: Constant
    pareto_k: Constant | None  # for each row, where importance sampling was used
    criterion: str  # "loo" or "waic"
    notes: tuple[str, ...]


class Ranking(NamedTuple):
    """A table of models, the best first; differences are from the best."""

    model: list[str]
    elpd: Constant
    se: Constant
    difference: Constant
    difference_se: Constant
    notes: tuple[str, ...]


class _Rows(NamedTuple):
    """Some of a model's rows: their log likelihoods, and the model without one of them."""

    logs: Node
    without: Callable[[int], Model]
    observation: Observation | None = None


def _without_observed(model: Model, place: int, row: int) -> Model:
    logs = g.flatten(model.observations[place].log_likelihood)
    kept = list(model.observations)
    kept[place : place + 1] = (
        [Observation(g.take(logs, np.delete(np.arange(logs.size), row)))] if logs.size > 1 else []
    )
    return model._replace(observations=tuple(kept))


def _without_seen(model: Model, unknown: Unknown, cells: Array, row: int) -> Model:
    seen = dict(model.seen)
    values = g.value_of(seen.pop(unknown)).flatten()
    values[cells[row]] = np.nan
    if not np.isnan(values).all():
        seen[unknown] = g.constant(values.reshape(unknown.shape))
    return model._replace(seen=tuple(seen.items()))


def row_log_likelihoods(posterior: Posterior) -> Node:
    """Of every observed row, as one vector."""
    return g.concatenate([part.logs for part in _rows_of(posterior)])


def _rows_of(posterior: Posterior) -> list[_Rows]:
    """An observed event is a condition on the model, not a row."""
    model = posterior.model
    found = [
        _Rows(g.flatten(each.log_likelihood), partial(_without_observed, model, place), each)
        for place, each in enumerate(model.observations)
        if not each.is_event
    ]
    for unknown, value in model.seen:
        if unknown.is_prediction:
            logs, cells = seen_rows(posterior, unknown, value)
            found.append(_Rows(logs, partial(_without_seen, model, unknown, cells)))
    count = sum(part.logs.size for part in found)
    if not count:
        hint = "An observed event is no row. For a range, write factor log(cdf(F, b) - cdf(F, a))."
        message = "The model has observed no values, so there is nothing to predict."
        raise Problem("value", message, hint if model.observations else "")
    if count > MAX_ROWS:
        raise Problem(
            "limit",
            f"The model has {count:,} rows; the limit for loo and waic is {MAX_ROWS:,}.",
            "With this many, hold out some rows and score the model on those.",
        )
    return found


def _draw_count(rows: int) -> int:
    return int(np.clip(_CELLS // rows, 640, 4000))


def loo(posterior: Posterior) -> Score:
    """By refitting where that is cheap, and otherwise by Pareto-smoothed importance sampling
    (Vehtari, Gelman and Gabry 2017)."""
    parts = _rows_of(posterior)
    logs = g.concatenate([part.logs for part in parts])
    if not logs.free:  # nothing is learnt from the rows, so leaving one out changes nothing
        return waic(posterior)._replace(criterion="loo")
    loose = [
        with_effects_integrated(posterior, part.observation) if part.observation else part.logs
        for part in parts
    ]
    summed = with_labels_summed(posterior, g.concatenate(list(map(g.flatten, loose))))
    states = posterior.draws(unknowns_in(logs, summed), _draw_count(logs.size))
    table = states.evaluate(summed)
    blocks = np.array_split(table, -(-table.size // _BLOCK))
    fitted, shapes, scores = map(
        np.hstack, zip(*[_left_out(b, states) for b in blocks], strict=True)
    )
    values, gaps, extra = scores[0], scores[1:] - scores[0], np.zeros(logs.size)
    if summed is not logs:
        fitted = g.log_total(states.evaluate(logs) + np.log(states.weights), 1)
    if summed.free:
        shapes[decisive_rows(posterior, summed)] = np.inf
    redone = _refit(posterior, parts, shapes)
    for row, found in redone.items():
        values[row], gaps[:, row], extra[row], shapes[row] = (
            found.value,
            0,
            g.error_of(found),
            np.nan,
        )
    if len(redone) == logs.size and g.method_of(found).is_deterministic:
        fitted = fitted + np.log(posterior.expect(g.exp(logs - fitted)).value)
        states = replace(states, method=g.method_of(found), is_random=False)
        return _score("loo", values, gaps, extra, fitted, states)
    heavy = np.flatnonzero(shapes > _HEAVY_TAIL)
    # Heavy tails make every such row too high, so these errors add up rather than average out.
    extra += (fitted - values).clip(0) * np.nan_to_num(1.5 * (shapes - 0.45).clip(0, 1 / 3))
    note = (
        f"Pareto k is above {_HEAVY_TAIL} in {_rows_text(heavy)}, so the score there is likely "
        "too high: the posterior changes much without such a row."
    )
    return _score("loo", values, gaps, extra, fitted, states)._replace(
        pareto_k=Constant(shapes, None, states.method), notes=(note,) if len(heavy) else ()
    )


def _left_out(logs: Array, states: Points) -> tuple[Array, Array, Array]:
    """For rows of log likelihoods: the log of their mean, the Pareto k, and the score without
    the row. That comes once for all the draws, and again for each of the other weights."""
    weighings, top = np.array([states.weights, *states.others]), logs.max(1)
    chances = np.exp(logs - top[:, None])
    ratios, shapes = _smoothed(-logs)
    scores = np.log((weighings @ (ratios * chances).T) / (weighings @ ratios.T))
    return np.log(chances @ states.weights) + top, shapes, scores + top


def _smoothed(log_ratios: Array) -> tuple[Array, Array]:
    """Weights whose largest are replaced by the quantiles of a fitted tail, and its shape k."""
    ratios = np.exp(log_ratios - log_ratios.max(1, keepdims=True))
    count = ratios.shape[1]
    size = int(min(count / 5, 3 * math.sqrt(count)))
    shape, scale = pareto_tail(ratios)
    order = np.argpartition(ratios, count - size - 1, axis=1)[:, -size - 1 :]
    order = np.take_along_axis(order, np.take_along_axis(ratios, order, 1).argsort(1), 1)
    top = np.take_along_axis(ratios, order, 1)
    rise = np.expm1(-shape[:, None] * np.log1p(-(np.arange(size) + 0.5) / size)) / shape[:, None]
    tail = np.minimum(top[:, :1] + scale[:, None] * rise, 1)
    np.put_along_axis(ratios, order[:, 1:], np.where(np.isfinite(tail), tail, top[:, 1:]), 1)
    return ratios / ratios.sum(1, keepdims=True), shape


def _refit(posterior: Posterior, parts: list[_Rows], shapes: Array) -> dict[int, Constant]:
    """The exact scores of as many rows as is cheap: all, or those with the heaviest tails."""
    unknowns = unknowns_in(*[part.logs for part in parts])
    method = Belief(posterior, g.concatenate([g.flatten(v) for v in unknowns])).method
    most = _EXACT_REFITS if method.is_exact else _REFITS
    rows, pinning = np.argsort(-shapes)[:most], np.flatnonzero(shapes == np.inf)
    # Jeffreys's prior would be derived anew from the rows that are left.
    if not method.is_deterministic or any(p.kind == "jeffreys" for p in posterior.model.priors):
        rows = pinning
    elif len(shapes) > most:
        rows = rows[shapes[rows] > _HEAVY_TAIL]
    if len(pinning) > most:
        raise Problem(
            "unreliable",
            f"Each of {_rows_text(pinning)} alone rules out some values of the parameters, so "
            "loo would need a new fit without each.",
            "Sum out discrete parameters with a Mixture, or compare by bayes_factor.",
        )
    starts = np.cumsum([0, *[part.logs.size for part in parts]])
    found = {}
    for row in rows:
        k = int(np.searchsorted(starts, row, "right")) - 1
        rest = posterior.with_model(parts[k].without(row - starts[k]))
        found[row] = _score_of_row(posterior, rest, g.take(parts[k].logs, row - starts[k]), row)
    return found


def _score_of_row(whole: Posterior, rest: Posterior, log: Node, row: int) -> Constant:
    """A ratio of evidences, or else the mean of the row's likelihood."""
    ways = [lambda: g.log(rest.expect(g.exp(log)))]
    if not any(prior.kind in ("empirical", "jeffreys") for prior in whole.model.priors):
        ways.insert(
            0, lambda: whole.log_evidence(is_relative=True) - rest.log_evidence(is_relative=True)
        )
    for way in ways:
        with suppress(Improper):
            return g.as_constant(way())
    raise Problem(
        "improper",
        f"Without row {row + 1} the posterior is improper, so that row cannot be predicted.",
        "Use proper priors.",
    )


def waic(posterior: Posterior) -> Score:
    """Watanabe's criterion, on the scale of a log density."""
    logs = row_log_likelihoods(posterior)
    states = states_of(posterior, [logs], _draw_count(logs.size))
    table = states.evaluate(logs)
    weights = np.array([states.weights, *states.others]).T
    top = table.max(1, keepdims=True)
    table = np.where(table > -np.inf, table - top, -1e3)  # only where rounding left a weight
    fitted = np.log(np.exp(table) @ weights) + top
    table -= table @ weights[:, :1]
    spread = table**2 @ weights - (table @ weights) ** 2
    values, *others = (fitted - spread).T
    wide = np.flatnonzero(spread[:, 0] > 0.4)
    note = (
        f"The log likelihood has a posterior variance above 0.4 in {_rows_text(wide)}, "
        "where waic is a poor guide; prefer loo."
    )
    gaps = np.reshape(others, (-1, logs.size)) - values
    score = _score("waic", values, gaps, np.zeros(logs.size), fitted[:, 0], states)
    return score._replace(notes=(note,) if len(wide) else ())


def _rows_text(rows: Array) -> str:
    return f"row{'s' * (len(rows) > 1)} {listed(str(row + 1) for row in rows)}"


def _spread_of_sum(values: Array) -> Array:
    """The standard error of a sum over the rows; NaN when there is only one."""
    count = values.shape[-1]
    return np.sqrt(values.var(-1) * count**2 / np.float64(count - 1))


def _score(
    criterion: str, values: Array, gaps: Array, extra: Array, fitted: Array, states: Points
) -> Score:
    """`gaps` are the changes of the rows' values under other weights; `extra` is further error."""
    error, method = states.error(gaps.sum(1)) + extra.sum(), states.method
    each, se = states.error(gaps) + extra, _spread_of_sum(values)
    return Score(
        Constant(values.sum(), error, method),
        Constant(se, states.error(_spread_of_sum(values + gaps) - se) + extra.max(), method),
        Constant((fitted - values).sum(), error + 0.02 * states.is_random, method),
        Constant(values, each, method),
        None,
        criterion,
        (),
    )


def _paired(rows: list[Array], seen: list[Array]) -> Array:
    """The models' scores, with the same observation in each column."""
    in_step = all(len(x) != len(seen[0]) or np.allclose(x, seen[0], 1e-12, 0) for x in seen)
    if not in_step and all(len(x) == len(row) for x, row in zip(seen, rows, strict=True)):
        rows = [row[np.argsort(x, kind="stable")] for x, row in zip(seen, rows, strict=True)]
    elif not in_step or len({len(row) for row in rows}) > 1:
        raise Problem(
            "value",
            "These models divide their observations into rows differently.",
            "Observe the same rows, in the same order, in each.",
        )
    return np.array(rows)


def compare_predictions(posteriors: Mapping[str, Posterior]) -> Ranking:
    models = [posterior.model for posterior in posteriors.values()]
    require_comparable(models)
    scores = [loo(posterior) for posterior in posteriors.values()]
    rows = _paired([score.pointwise.value for score in scores], list(map(observed_values, models)))
    order = np.argsort([-score.elpd.value for score in scores], kind="stable")
    names, table = [list(posteriors)[i] for i in order], rows[order]
    scores = [scores[i] for i in order]
    errors = np.array([score.elpd.error for score in scores])
    method = scores[int(errors.argmax())].elpd.method
    between = np.hypot(errors, errors[0]) * (np.arange(len(errors)) > 0)
    return Ranking(
        names,
        Constant(table.sum(1), errors, method),
        Constant(_spread_of_sum(table), np.array([score.se.error for score in scores]), method),
        Constant((table - table[0]).sum(1), between, method),
        Constant(_spread_of_sum(table - table[0]), between / 2, method),
        tuple(f"{name}: {note}" for name, s in zip(names, scores, strict=True) for note in s.notes),
    )
