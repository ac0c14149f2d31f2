"""Scoring rows by a new fit that has not seen them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Improper, Problem, Unreliable
from bayeslang.graph import Array, Constant
from bayeslang.inference.diagnostics import HEAVY_TAIL, pareto_tail
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.points import Points
from bayeslang.provenance import Accuracy, Provenance, roughest
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.own_effects import OwnEffects
from bayeslang.queries.rows import Rows
from bayeslang.queries.scores import Estimates, Score, draw_count, score_of
from bayeslang.queries.states import most_accurate

# By the accuracy of the fit: the rows of a model so small that all are refitted, in a moment; and
# the most that are refitted because their weights fail, in about a minute.
_SMALL = {Accuracy.EXACT: 40, Accuracy.SOLVED: 10, Accuracy.QUADRATURE: 10}
_MOST_REFITS, _MOST_SAMPLED_REFITS = 200, 30
_GOOD_ENOUGH = 0.1  # nats of error in a refitted row, beyond which another estimate is tried too
_BROAD = 0.1  # likelihoods that are worth this share of the draws have no tail that matters


def fit_method(rows: Rows) -> Provenance:
    return rows.posterior.ask(
        unknowns_in(rows.logs), lambda net, *nodes: net.method_with(*net.fits_behind(nodes))
    )


def is_small(rows: Rows, count: int) -> bool:
    """Whether that many refits take only a moment."""
    # Jeffreys's prior would be derived anew from the rows that are left.
    is_derived = any(prior.kind == "jeffreys" for prior in rows.posterior.model.priors)
    return count <= _SMALL.get(fit_method(rows).accuracy, 0) and not is_derived


def require_few_refits(rows: Rows, failed: Array, hint: str) -> None:
    if len(failed) > (_MOST_REFITS if fit_method(rows).is_deterministic else _MOST_SAMPLED_REFITS):
        message = f"The posterior changes so much without any one of {rows.text(failed)}"
        raise Problem("unreliable", f"{message} that each would need a new fit.", hint)


def _refitted(rows: Rows, gone: Array, row: int, typical: float) -> Constant:
    """The score of one row that is gone: a ratio of evidences, or else its mean likelihood.

    `gone` has the number left out of each row, and `typical` is near the row's log likelihood.
    """
    rest, found = rows.without(gone), []
    if not any(prior.kind in ("empirical", "jeffreys") for prior in rest.model.priors):
        with suppress(Improper, Unreliable):
            with_row = rows.without(gone - (np.arange(len(gone)) == row))
            ratio = with_row.log_evidence(is_relative=True) - rest.log_evidence(is_relative=True)
            # A few draws rule the mean likelihood of a whole group.
            if g.error_of(ratio) < _GOOD_ENOUGH or rows.is_grouped:
                return g.as_constant(ratio)
            found.append(ratio)
    with rows.predicting(gone), suppress(Unreliable):
        found.append(g.log(rest.expect(g.exp(g.take(rows.logs, row) - typical))) + typical)
    if not found:
        message = f"The fit without {rows.text(np.array([row]))} cannot score it accurately."
        raise Problem("unreliable", message, "Try another method, or tighter priors.")
    return most_accurate(*found)


def by_draws(rows: Rows, gone: Array, effects: OwnEffects, count: int) -> Estimates:
    """The scores of all that are gone, from draws of the posterior without them.

    No weights are used, so the shape is NaN; or infinite, where a few draws rule a score.
    """
    at = np.flatnonzero(gone)
    logs, own = g.take(rows.logs, at), effects.has_any[at]
    with rows.predicting(gone):
        states = rows.without(gone).draws([logs, *(effects.unknowns if own.any() else [])], count)
    table = states.evaluate(logs).copy()
    if own.any():
        table[own] = effects.log_likelihoods(at[own], states, saw_them=False)
    top = table.max(1)
    chances = np.exp(table - top[:, None])
    scores = np.log(states.weighings @ chances.T) + top
    ess = np.square(chances.sum(1)) / np.square(chances).sum(1)
    is_poor = (ess < _BROAD * count) & (pareto_tail(chances)[0] > HEAVY_TAIL)
    shapes = np.where(is_poor | ~np.isfinite(scores).all(0) | rows.is_event[at], np.inf, np.nan)
    bias = (1 / ess - 1 / count) / 2 * count / min(states.ess, count)  # of the log of a mean
    return Estimates(scores[0], scores[1:] - scores[0], bias + TOLERANCE, shapes)


class Folds(NamedTuple):
    """Pairs of a row and a fold that leaves out so many of its copies. Each pair gets a score."""

    row: Array
    fold: Array
    copies: Array
    source: Array  # the pair of each copy, in the order of the rows

    @staticmethod
    def one_each(rows: Rows) -> Folds:
        every = np.arange(len(rows.counts))
        return Folds(every, every, np.ones(len(every)), rows.source)

    @staticmethod
    def dealt(rows: Rows, k: int) -> Folds:
        fold = rows.posterior.engine.rng("folds").permutation(len(rows.source)) % k
        pairs, source, copies = np.unique(rows.source * k + fold, False, True, True)
        return Folds(pairs // k, pairs % k, copies, source)

    def gone(self, fold: int) -> Array:
        """How many of each row it leaves out."""
        return np.bincount(self.row, self.copies * (self.fold == fold))


def with_refits(rows: Rows, folds: Folds, found: Estimates, fitted: Array, states: Points) -> Score:
    """The score, once the estimates that failed are made anew.

    `fitted` is the log of each row's mean likelihood in the states, with nothing left out.
    """
    failed, methods = np.flatnonzero(found.shapes > HEAVY_TAIL), []
    for i, row in zip(failed, folds.row[failed], strict=True):
        score = _refitted(rows, folds.gone(folds.fold[i]), row, fitted[row])
        found.put(i, Estimates(score.value, 0.0, g.error_of(score), np.nan))
        methods.append(g.method_of(score))
    if len(failed) == len(folds.row) and roughest(methods).is_deterministic:
        fitted = fitted + np.log(rows.posterior.expect(g.exp(rows.logs - fitted)).value)
        states = replace(states, method=roughest(methods), is_random=False)
    return score_of(found, folds.source, fitted[folds.row], states)


def kfold(rows: Rows, k: int) -> Score:
    """The rows are shuffled and dealt into folds; each is scored by the fit without its fold."""
    total = rows.counts.sum()
    if not 2 <= k <= total:
        message = f"The number of folds must lie between 2 and that of the {rows.noun}s"
        hint = f"Give k = {total} to leave out one at a time." if 2 <= total < k else ""
        raise Problem("value", f"{message}, {total:,}, but it is {k:,}.", hint)
    folds, in_fold = Folds.dealt(rows, k), -(-rows.each.size // k)
    states = rows.posterior.draws(unknowns_in(rows.logs), draw_count(rows.each.size))
    fitted = g.log_total(states.evaluate(rows.logs) + np.log(states.weights), 1)
    values, extra, *gaps = np.zeros((2 + len(states.others), len(folds.row)))
    found = Estimates(values, np.array(gaps), extra, values + np.inf)
    if not is_small(rows, len(values)):
        effects = OwnEffects(rows, states.count)
        count = draw_count(in_fold, in_fold * effects.has_any.any())
        for fold in range(k):
            scores = by_draws(rows, folds.gone(fold), effects, count)
            found.put(np.flatnonzero(folds.fold == fold), scores)
        require_few_refits(rows, folds.row[found.shapes > HEAVY_TAIL], "Use more folds.")
    return with_refits(rows, folds, found, fitted, states)
