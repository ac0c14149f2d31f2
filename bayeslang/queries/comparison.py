"""Comparing models by their evidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Impossible, Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Model, Observation, as_written
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.logs import normalised
from bayeslang.provenance import EXACT, TIE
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


def copies_of(observation: Observation) -> Array:
    """How many rows each of its terms stands for: its weight, if that is whole."""
    if observation.weights is None:
        return np.ones(observation.log_likelihood.size)
    return np.where(observation.weights % 1, 1, observation.weights).ravel()


def observed_values(model: Model, imputed: bool = False) -> tuple[Array, Array]:
    """As they were written, and the weight of each."""
    known = {o: o.value for o in model.observations if o.value is not None and not o.value.free}
    parts = list(known.values())
    parts += [value for u, value in model.seen if u.is_prediction or (imputed and u.is_imputed)]
    given = [o.weights for o in known] + [None] * (len(parts) - len(known))
    weights = [np.ones(1) if each is None else each.ravel() for each in given]
    cells = [np.repeat(w, part.size // w.size) for w, part in zip(weights, parts, strict=True)]
    order = as_written(list(known), [part.size for part in parts])
    values = np.concatenate([[], *[g.value_of(part).ravel() for part in parts]])[order]
    return values[~np.isnan(values)], np.concatenate([[], *cells])[order][~np.isnan(values)]


def require_comparable(models: Sequence[Model], imputed: bool = False) -> None:
    """They saw the same values, in any order. A `factor` or an observed event shows none."""
    if not models:
        raise Problem("value", "There are no models to compare.")
    shown = [
        (number, observed_values(model, imputed))
        for number, model in enumerate(models, 1)
        if all(observation.value is not None for observation in model.observations)
    ]
    for number, values in shown[1:]:
        if gap := _difference(shown[0][1], values):
            raise Problem(
                "value",
                f"Models {shown[0][0]} and {number} observed different values ({gap}), "
                "so comparing them means nothing.",
                "Observe the same values in each: say, y ~ LogNormal(…) for log(y) ~ Normal(…).",
            )


def _difference(*samples: tuple[Array, Array]) -> str:
    """In words, the first one between two weighted samples."""
    values = [np.sort(x) for x, _ in samples]
    running = [np.cumsum(weights[np.argsort(x)]) for x, weights in samples]
    first, second = (weights.sum() for _, weights in samples)
    if not np.isclose(first, second, rtol=TIE):
        return f"{second:.10g} of them against {first:.10g}"
    places = np.concatenate(running) - TIE * first * 2
    ours, theirs = (
        x[np.searchsorted(upto, places)] for x, upto in zip(values, running, strict=True)
    )
    at = np.flatnonzero(~np.isclose(ours, theirs, rtol=TIE, atol=0))
    return f"{theirs[at[0]]:.10g} against {ours[at[0]]:.10g}" if len(at) else ""
