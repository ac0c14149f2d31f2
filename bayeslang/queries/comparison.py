"""Comparing models by their evidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Impossible, Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Model, as_written
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.rules import normalised
from bayeslang.provenance import EXACT
from bayeslang.queries.shared_priors import shared_priors


def bayes_factor(first: Posterior, second: Posterior) -> Constant:
    require_comparable([first.model, second.model])
    logs = _log_evidences([first, second])
    ratio = np.exp(logs.value[0] - logs.value[1])
    return Constant(
        ratio, np.nan_to_num(ratio * np.expm1(np.hypot(*logs.error)), posinf=0), logs.method
    )


def compare(posteriors: Sequence[Posterior], weights: Array | None = None) -> Constant:
    """The posterior probability of each model."""
    require_comparable([posterior.model for posterior in posteriors])
    weights = np.ones(len(posteriors)) if weights is None else np.asarray(weights, float)
    if weights.shape != (len(posteriors),):
        raise Problem("type", f"compare needs {len(posteriors)} weights, one for each model.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise Problem("value", "The weights of the models must be zero or more, and not all zero.")
    logs = _log_evidences(posteriors, weights > 0)
    shares = normalised(logs.value + np.log(weights))
    slopes = np.diag(shares) - np.outer(shares, shares)
    return Constant(shares, np.sqrt(slopes**2 @ np.expm1(logs.error) ** 2), logs.method)


def _log_evidences(posteriors: Sequence[Posterior], counted: Array = True) -> Constant:
    """A model that rules the observations out has no evidence, which is an answer, not a fault."""
    found, shared = [], shared_priors(posteriors)
    for posterior, own in zip(posteriors, shared, strict=True):
        try:
            log = posterior.log_evidence(shared=[piece for piece, _ in own])
            found.append(g.as_constant(log - sum(scale for _, scale in own)))
        except Impossible:
            found.append(Constant(-np.inf, 0.0, EXACT))
    values, errors = np.array([(log.value, g.error_of(log)) for log in found], float).T
    if not ((values > -np.inf) & counted).any():
        raise Problem(
            "impossible", "The observations are impossible under every one of the models."
        )
    method = found[int(errors.argmax())].method or EXACT
    if names := listed(v.name for piece, _ in shared[0] for v in piece.supports):
        method = method.noting(f"The shared improper prior of {names} cancels.")
    return Constant(values, errors, method)


def observed_values(model: Model) -> Array:
    known = {o: o.value for o in model.observations if o.value is not None and not o.value.free}
    parts = list(known.values())
    parts += [value for unknown, value in model.seen if unknown.is_prediction]
    values = np.concatenate([[], *[g.value_of(part).ravel() for part in parts]])
    values = values[as_written(list(known), [part.size for part in parts])]
    return values[~np.isnan(values)]


def require_comparable(models: Sequence[Model]) -> None:
    """They saw the same values, in any order. A `factor` or an observed event shows none."""
    if not models:
        raise Problem("value", "There are no models to compare.")
    shown = [
        (number, np.sort(observed_values(model)))
        for number, model in enumerate(models, 1)
        if all(observation.value is not None for observation in model.observations)
    ]
    for number, values in shown[1:]:
        first, theirs = shown[0]
        if len(values) != len(theirs):
            gap = f"{len(theirs)} of them against {len(values)}"
        elif len(at := np.flatnonzero(~np.isclose(values, theirs, rtol=1e-12, atol=0))):
            gap = f"{theirs[at[0]]:.10g} against {values[at[0]]:.10g}"
        else:
            continue
        raise Problem(
            "value",
            f"Models {first} and {number} observed different values ({gap}), "
            "so comparing them means nothing.",
            "Observe the same values in each: say, y ~ LogNormal(…) for log(y) ~ Normal(…).",
        )
