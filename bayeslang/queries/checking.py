"""How well a model predicts rows that it has not seen."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.diagnostics import HEAVY_TAIL, pareto_tail, tail_size
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.queries import folds
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.integrated_loo import (
    decisive_rows,
    effects_of,
    integrated,
    with_gaussians_integrated,
)
from bayeslang.queries.own_effects import OwnEffects
from bayeslang.queries.rows import Rows
from bayeslang.queries.scores import DOUBTFUL, Estimates, Score, draw_count, score_of
from bayeslang.queries.states import states_of

_BLOCK = 1_000_000  # rows by draws that are smoothed at once
_WIDE = 0.4  # the variance of a log likelihood at which waic fails (Vehtari et al. 2017)
_RULED_OUT = -1e3  # stands for the log of zero, which only a weight left by rounding meets


def loo(rows: Rows) -> Score:
    """By Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017). Where that fails,
    a row's effects are integrated out; where that fails too, or it is cheap, it is refitted."""
    posterior, logs = rows.posterior, rows.logs
    if not logs.free:  # nothing is learnt from the rows, so leaving one out changes nothing
        return waic(rows)
    effects = list(effects_of(rows))
    is_own = np.any([np.zeros(logs.size), *[effect.is_own for effect in effects]], axis=0)
    count = draw_count(rows.each.size, rows.each.size if rows.is_grouped else is_own.sum())
    states = posterior.draws(unknowns_in(logs), count)
    found, fitted = _by_weights(posterior, logs, count)
    found.shapes[is_own | rows.is_event] = np.inf
    alone = folds.Folds.one_each(rows)
    if folds.is_small(rows, logs.size):
        found.shapes[:] = np.inf
        return folds.with_refits(rows, alone, found, fitted, states)
    together = OwnEffects(rows, count) if rows.is_grouped else None
    if together and len(at := np.flatnonzero(together.has_any & ~rows.is_event)):
        drawn = posterior.draws(together.unknowns, count)
        found.put(at, _reweighted(together.log_likelihoods(at, drawn, saw_them=True), drawn)[0])
    for effect in effects:
        is_done = together.covers(effect.z) if together else False
        if not is_done and len(at := effect.sharing(found.shapes > DOUBTFUL)):
            found.improve(at, _by_weights(posterior, integrated(rows, effect, at), count)[0])
    for at, closed in with_gaussians_integrated(rows) if (found.shapes > HEAVY_TAIL).any() else ():
        found.improve(at, _by_weights(posterior, closed, count)[0])
    failed = np.flatnonzero(found.shapes > HEAVY_TAIL)
    folds.require_few_refits(rows, failed, "Use kfold, or compare by bayes_factor.")
    if together and not folds.fit_method(rows).is_deterministic:  # cheaper than two evidences
        for row in failed:
            found.improve(
                np.array([row]), folds.by_draws(rows, alone.gone(int(row)), together, count)
            )
    return folds.with_refits(rows, alone, found, fitted, states)


def _by_weights(posterior: Posterior, logs: Node, count: int) -> tuple[Estimates, Array]:
    states = posterior.draws(unknowns_in(logs), count)
    found, fitted = _reweighted(states.evaluate(logs), states)
    if logs.free:
        found.shapes[decisive_rows(posterior, logs)] = np.inf
    return found, fitted


def _reweighted(table: Array, states: Points) -> tuple[Estimates, Array]:
    """From rows of log likelihoods. Also the log of each row's mean, with no row left out."""
    blocks = [_left_out(b, states) for b in np.array_split(table, -(-table.size // _BLOCK))]
    fitted, shapes, scores = map(np.hstack, zip(*blocks, strict=True))
    shapes[~np.isfinite(scores[0])] = np.inf
    # Heavy tails make every such row too high, so these errors add up rather than average out.
    share = np.nan_to_num((shapes - DOUBTFUL) / (1 - DOUBTFUL)).clip(0, 1)
    bias = (fitted - scores[0]).clip(0) * share + TOLERANCE
    return Estimates(scores[0], scores[1:] - scores[0], bias, shapes), fitted


def _left_out(logs: Array, states: Points) -> tuple[Array, Array, Array]:
    """For rows of log likelihoods: the log of their mean, the Pareto k, and the score without
    the row. That comes once for all the draws, and again for each of the other weights."""
    weighings, top = states.weighings, logs.max(1)
    chances = np.exp(logs - top[:, None])
    ratios, shapes = _smoothed(-logs)
    scores = np.log((weighings @ (ratios * chances).T) / (weighings @ ratios.T))
    return np.log(chances @ states.weights) + top, shapes, scores + top


def _smoothed(log_ratios: Array) -> tuple[Array, Array]:
    """Weights whose largest are replaced by the quantiles of a fitted tail, and its shape k."""
    ratios = np.exp(log_ratios - log_ratios.max(1, keepdims=True))
    count = ratios.shape[1]
    size = tail_size(count)
    shape, scale = pareto_tail(ratios)
    order = np.argpartition(ratios, count - size - 1, axis=1)[:, -size - 1 :]
    order = np.take_along_axis(order, np.take_along_axis(ratios, order, 1).argsort(1), 1)
    top = np.take_along_axis(ratios, order, 1)
    rise = np.expm1(-shape[:, None] * np.log1p(-(np.arange(size) + 0.5) / size)) / shape[:, None]
    tail = np.minimum(top[:, :1] + scale[:, None] * rise, 1)
    np.put_along_axis(ratios, order[:, 1:], np.where(np.isfinite(tail), tail, top[:, 1:]), 1)
    return ratios / ratios.sum(1, keepdims=True), shape


def waic(rows: Rows) -> Score:
    """Watanabe's criterion (2010), on the scale of a log density."""
    logs, count = _without_own_effects(rows)
    states = states_of(rows.posterior, [logs], count)
    table = states.evaluate(logs)
    weights = states.weighings.T
    top = table.max(1, keepdims=True)
    table = np.where(table > -np.inf, table - top, _RULED_OUT)
    fitted = np.log(np.exp(table) @ weights) + top
    table -= table @ weights[:, :1]
    spread = table**2 @ weights - (table @ weights) ** 2
    values, *others = (fitted - spread).T
    wide = np.flatnonzero(spread[:, 0] > _WIDE)
    note = (
        f"The log likelihood has a posterior variance above {_WIDE} in {rows.text(wide)}, "
        "where waic is a poor guide; prefer loo."
    )
    gaps = np.reshape(others, (-1, logs.size)) - values
    found = Estimates(values, gaps, np.zeros(logs.size), np.full(logs.size, np.nan))
    score = score_of(found, rows.source, fitted[:, 0], states)
    return score._replace(notes=(note,) if len(wide) else ())


def _without_own_effects(rows: Rows) -> tuple[Node, int]:
    """The rows' log likelihoods, and how many draws of them are affordable."""
    if rows.is_event.any():
        message = f"The event in {rows.text(np.flatnonzero(rows.is_event))} is not a plain range."
        raise Problem("value", f"{message} So waic has no likelihood for it.", "Use loo.")
    parts, places, is_left = [], [], np.ones(rows.logs.size, bool)
    for effect in effects_of(rows):
        if len(at := np.flatnonzero(effect.is_own & is_left)):
            parts.append(integrated(rows, effect, at))
            places.append(at)
            is_left[at] = False
    left = np.flatnonzero(is_left)
    count = draw_count(len(is_left), (~is_left).sum())
    if not parts:
        return rows.logs, count
    return g.assemble([*parts, g.take(rows.logs, left)], [*places, left], rows.logs.shape), count
