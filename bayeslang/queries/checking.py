"""How well a model predicts rows that it has not seen."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Improper, Problem, Unreliable
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.diagnostics import pareto_tail
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.joint import listed
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import Accuracy, Provenance
from bayeslang.queries.comparison import require_comparable
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.integrated_loo import (
    decisive_rows,
    effects_of,
    integrated,
    with_gaussians_integrated,
)
from bayeslang.queries.rows import Rows
from bayeslang.queries.states import most_accurate, states_of

# Pareto k: past the first the weights have no variance, and past the second smoothing fails too.
_DOUBTFUL, _HEAVY_TAIL = 0.5, 0.7
_CELLS, _BLOCK = 20_000_000, 1_000_000  # rows by draws: in all, and smoothed at once
_LEAST_DRAWS, _MOST_DRAWS = 640, 4000
_INTEGRATION_COST = 20  # of a row whose effect is integrated out, in plain rows
# By the accuracy of the fit: the rows of a model so small that all are refitted, in a moment; and
# the most that are refitted because their weights fail, in about a minute.
_SMALL = {Accuracy.EXACT: 40, Accuracy.SOLVED: 10, Accuracy.QUADRATURE: 10}
_MOST_REFITS, _MOST_SAMPLED_REFITS = 200, 30
_GOOD_ENOUGH = 0.1  # nats of error in a refitted row, beyond which another estimate is tried too
_WIDE = 0.4  # the variance of a log likelihood at which waic fails (Vehtari et al. 2017)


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


class _Estimates(NamedTuple):
    """Of each row's score. The arrays are overwritten as better estimates are found."""

    values: Array
    gaps: Array  # their changes under each of the draws' other weights
    extra: Array  # error that those do not show
    shapes: Array  # Pareto k

    def improve(self, rows: Array, new: _Estimates) -> None:
        is_better = ~(new.shapes >= self.shapes[rows])
        for own, better in zip(self, new, strict=True):
            own[..., rows[is_better]] = better[..., is_better]


def _draw_count(rows: int) -> int:
    return int(np.clip(_CELLS // rows, _LEAST_DRAWS, _MOST_DRAWS))


def loo(posterior: Posterior) -> Score:
    """By Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017). Where that fails,
    a row's effect is integrated out; where that fails too, or it is cheap, the row is refitted."""
    rows = Rows(posterior)
    posterior, logs, unknowns = rows.posterior, rows.logs, unknowns_in(rows.logs)
    if not logs.free:  # nothing is learnt from the rows, so leaving one out changes nothing
        return waic(posterior)._replace(criterion="loo")
    effects = list(effects_of(rows))
    is_own = np.any([np.zeros(logs.size), *[effect.is_own for effect in effects]], axis=0)
    count = _draw_count(logs.size + _INTEGRATION_COST * is_own.sum())
    states = posterior.draws(unknowns, count)
    found, fitted = _by_weights(posterior, logs, count)
    found.shapes[is_own | rows.is_event] = np.inf
    for effect in effects:
        if len(at := effect.sharing(found.shapes > _DOUBTFUL)):
            found.improve(at, _by_weights(posterior, integrated(rows, effect, at), count)[0])
    for at, closed in with_gaussians_integrated(rows) if (found.shapes > _HEAVY_TAIL).any() else ():
        found.improve(at, _by_weights(posterior, closed, count)[0])
    method = posterior.ask(unknowns, lambda net, *nodes: net.method_with(*net.fits_behind(nodes)))
    redone = _rows_to_refit(posterior, found.shapes, method)
    for row in redone:
        score = _refitted(rows, row)
        found.values[row], found.extra[row] = score.value, g.error_of(score)
        found.gaps[:, row], found.shapes[row] = 0, np.nan
    if len(redone) == logs.size and g.method_of(score).is_deterministic:
        fitted = fitted + np.log(posterior.expect(g.exp(logs - fitted)).value)
        states = replace(states, method=g.method_of(score), is_random=False)
        return _score("loo", found, fitted, states)
    shapes = Constant(found.shapes, None, states.method)
    return _score("loo", found, fitted, states)._replace(pareto_k=shapes)


def _by_weights(posterior: Posterior, logs: Node, count: int) -> tuple[_Estimates, Array]:
    """Also the log of each row's mean likelihood, with no row left out."""
    states = posterior.draws(unknowns_in(logs), count)
    table = states.evaluate(logs)
    blocks = [_left_out(b, states) for b in np.array_split(table, -(-table.size // _BLOCK))]
    fitted, shapes, scores = map(np.hstack, zip(*blocks, strict=True))
    if logs.free:
        shapes[decisive_rows(posterior, logs) | ~np.isfinite(scores[0])] = np.inf
    # Heavy tails make every such row too high, so these errors add up rather than average out.
    share = np.nan_to_num((shapes - _DOUBTFUL) / (1 - _DOUBTFUL)).clip(0, 1)
    bias = (fitted - scores[0]).clip(0) * share + TOLERANCE
    return _Estimates(scores[0], scores[1:] - scores[0], bias, shapes), fitted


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


def _rows_to_refit(posterior: Posterior, shapes: Array, method: Provenance) -> Array:
    # Jeffreys's prior would be derived anew from the rows that are left.
    is_derived = any(prior.kind == "jeffreys" for prior in posterior.model.priors)
    if len(shapes) <= _SMALL.get(method.accuracy, 0) and not is_derived:
        return np.arange(len(shapes))
    failed = np.flatnonzero(shapes > _HEAVY_TAIL)
    if len(failed) > (_MOST_REFITS if method.is_deterministic else _MOST_SAMPLED_REFITS):
        raise Problem(
            "unreliable",
            f"The posterior changes so much without any one of {_rows_text(failed)} "
            "that loo would need a new fit for each.",
            "Hold out some rows and score the model on those, or compare by bayes_factor.",
        )
    return failed


def _refitted(rows: Rows, row: int) -> Constant:
    """A ratio of evidences, or the mean of the row's likelihood without it."""
    whole, rest, found = rows.posterior, rows.posterior.with_model(rows.without(row)), []
    if not any(prior.kind in ("empirical", "jeffreys") for prior in whole.model.priors):
        with suppress(Improper, Unreliable):
            ratio = whole.log_evidence(is_relative=True) - rest.log_evidence(is_relative=True)
            if g.error_of(ratio) < _GOOD_ENOUGH:
                return g.as_constant(ratio)
            found.append(ratio)
    try:
        return most_accurate(*found, g.log(rest.expect(g.exp(g.take(rows.logs, row)))))
    except Improper:
        message = f"Without row {row + 1} the posterior is improper, so it cannot be predicted."
        raise Problem("improper", message, "Use proper priors.") from None


def waic(posterior: Posterior) -> Score:
    """Watanabe's criterion (2010), on the scale of a log density."""
    rows = Rows(posterior)
    logs, count = _without_own_effects(rows)
    states = states_of(rows.posterior, [logs], count)
    table = states.evaluate(logs)
    weights = np.array([states.weights, *states.others]).T
    top = table.max(1, keepdims=True)
    table = np.where(table > -np.inf, table - top, -1e3)  # only where rounding left a weight
    fitted = np.log(np.exp(table) @ weights) + top
    table -= table @ weights[:, :1]
    spread = table**2 @ weights - (table @ weights) ** 2
    values, *others = (fitted - spread).T
    wide = np.flatnonzero(spread[:, 0] > _WIDE)
    note = (
        f"The log likelihood has a posterior variance above {_WIDE} in {_rows_text(wide)}, "
        "where waic is a poor guide; prefer loo."
    )
    gaps = np.reshape(others, (-1, logs.size)) - values
    score = _score(
        "waic", _Estimates(values, gaps, np.zeros(logs.size), None), fitted[:, 0], states
    )
    return score._replace(notes=(note,) if len(wide) else ())


def _without_own_effects(rows: Rows) -> tuple[Node, int]:
    """The rows' log likelihoods, and how many draws of them are affordable."""
    if rows.is_event.any():
        message = f"The event in {_rows_text(np.flatnonzero(rows.is_event))} is not a plain range."
        raise Problem("value", f"{message} So waic has no likelihood for it.", "Use loo.")
    parts, places, is_left = [], [], np.ones(rows.logs.size, bool)
    for effect in effects_of(rows):
        if len(at := np.flatnonzero(effect.is_own & is_left)):
            parts.append(integrated(rows, effect, at))
            places.append(at)
            is_left[at] = False
    left = np.flatnonzero(is_left)
    count = _draw_count(len(is_left) + _INTEGRATION_COST * (~is_left).sum())
    if not parts:
        return rows.logs, count
    return g.assemble([*parts, g.take(rows.logs, left)], [*places, left], rows.logs.shape), count


def _rows_text(rows: Array) -> str:
    return f"row{'s' * (len(rows) > 1)} {listed(str(row + 1) for row in rows)}"


def _spread_of_sum(values: Array) -> Array:
    """The standard error of a sum over the rows; NaN when there is only one."""
    count = values.shape[-1]
    return np.sqrt(values.var(-1) * count**2 / np.float64(count - 1))


def _score(criterion: str, found: _Estimates, fitted: Array, states: Points) -> Score:
    values, gaps, extra, _ = found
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


def _paired(scores: list[Array], values: list[Array]) -> Array:
    """The models' scores, with the same observation in each column."""
    if len({len(row) for row in scores}) > 1:
        raise Problem(
            "value",
            "These models divide their observations into rows differently.",
            "Observe the same rows, in the same order, in each.",
        )
    order = np.argsort(values, kind="stable")
    ordered = np.take_along_axis(np.array(values), order, 1)
    are_matched = np.allclose(ordered, ordered[0], atol=0)
    return np.take_along_axis(np.array(scores), order, 1) if are_matched else np.array(scores)


def compare_predictions(posteriors: Mapping[str, Posterior]) -> Ranking:
    require_comparable([posterior.model for posterior in posteriors.values()])
    scores = [loo(posterior) for posterior in posteriors.values()]
    values = [Rows(posterior).values for posterior in posteriors.values()]
    rows = _paired([score.pointwise.value for score in scores], values)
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
    )
