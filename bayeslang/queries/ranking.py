"""Models ranked and weighted by their predictive scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.points import GROUPS, error_from
from bayeslang.numerics.roots import EPSILON
from bayeslang.provenance import roughest
from bayeslang.queries.comparison import require_comparable
from bayeslang.queries.rows import Rows
from bayeslang.queries.scores import Estimates, Score, spread_of_sum

_SETTLED = 1e-7  # the error that the search leaves in a stacking weight
_TOLERANCE = 1e-16  # of the loss, which is level at the optimum: about the square of that error


class Ranking(NamedTuple):
    """A table of models, the best first; differences are from the best."""

    model: list[str]
    elpd: Constant
    se: Constant
    difference: Constant
    difference_se: Constant


def _paired(
    models: Sequence[Rows], scorer: Callable[[Rows], Score]
) -> tuple[list[Score], list[Estimates], Array]:
    """The scores; their estimates, with the same observation in each column; and how many rows
    each column stands for."""
    # A model that imputes a predictor can be compared with one that does without it.
    are_alike = len({rows.row_count for rows in models}) == 1
    models = models if are_alike else [rows.without_imputed() for rows in models]
    require_comparable([rows.given.model for rows in models], imputed=are_alike)
    if len({len(rows.source) for rows in models}) > 1:
        raise Problem(
            "value",
            "These models divide their observations into rows differently.",
            "Observe the same rows, in the same order, in each.",
        )
    scores = [scorer(rows) for rows in models]
    estimates, places = zip(*[score.basis for score in scores if score.basis], strict=True)
    values = np.array([rows.values[rows.source] for rows in models])
    order, columns = np.argsort(values, kind="stable"), np.array(places)
    ordered = np.take_along_axis(values, order, 1)
    if np.allclose(ordered, ordered[0], atol=0):
        columns = np.take_along_axis(columns, order, 1)
    columns, counts = np.unique(columns, return_counts=True, axis=1)
    return scores, [each.at(at) for each, at in zip(estimates, columns, strict=True)], counts


def compare_predictions(models: Mapping[str, Rows], scorer: Callable[[Rows], Score]) -> Ranking:
    scores, estimates, counts = _paired(list(models.values()), scorer)
    order = np.argsort([-score.elpd.value for score in scores], kind="stable")
    table, scores = np.array([estimates[i].values for i in order]), [scores[i] for i in order]
    errors = np.array([score.elpd.error for score in scores])
    method = scores[int(errors.argmax())].elpd.method
    between = np.hypot(errors, errors[0]) * (np.arange(len(errors)) > 0)
    return Ranking(
        [list(models)[i] for i in order],
        Constant(table @ counts, errors, method),
        Constant(spread_of_sum(table, counts), np.array([s.se.error for s in scores]), method),
        Constant((table - table[0]) @ counts, between, method),
        Constant(spread_of_sum(table - table[0], counts), between / 2, method),
    )


def stacking(models: Sequence[Rows], scorer: Callable[[Rows], Score]) -> Constant:
    """The weights of the mixture of the models that scores best (Yao et al. 2018).

    The error comes from finding them again with the scores moved by their own errors.
    """
    scores, estimates, counts = _paired(models, scorer)
    table, rng = np.array([each.values for each in estimates]), np.random.default_rng(0)
    if not np.isfinite(table.max(0)).all():
        raise Problem(
            "undefined", "Every one of the models rules out some row that it has not seen."
        )

    def moved(each: Estimates) -> Array:
        """Errors that the draws do not show may be independent, or all alike."""
        drawn = (
            each.gaps[rng.integers(len(each.gaps))] * rng.choice([-1, 1]) if len(each.gaps) else 0
        )
        unseen = each.extra * (rng.standard_normal() + rng.standard_normal(len(counts)))
        return each.values + drawn + unseen

    best = _best_mixture(table, counts)
    gaps = [_best_mixture(np.array([*map(moved, estimates)]), counts) - best for _ in range(GROUPS)]
    method = roughest(score.elpd.method for score in scores)
    return Constant(best, error_from(gaps, is_random=True) + _SETTLED, method)


def _best_mixture(logs: Array, counts: Array) -> Array:
    """With their sum as a penalty, weights that are merely positive add up to 1 at the optimum."""
    from scipy.optimize import minimize

    chances, shares = np.exp(logs - logs.max(0)), counts / counts.sum()

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ chances + EPSILON
        return weights.sum() - shares @ np.log(mixed), 1 - chances @ (shares / mixed)

    start, limits = np.full(len(logs), 1 / len(logs)), [(0, None)] * len(logs)
    found = minimize(loss, start, method="SLSQP", jac=True, bounds=limits, tol=_TOLERANCE).x
    return found / found.sum()
