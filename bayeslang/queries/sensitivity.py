"""How far an answer leans on the prior, by power scaling (Kallioinen et al. 2024)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.model import Inherited, Prior
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.logs import normalised
from bayeslang.queries.dependence import log_prior_of
from bayeslang.queries.rows import seen_rows

THRESHOLD = 0.05
_POWER = 1.01
_VERDICTS = {
    (False, False): "the prior hardly matters",
    (False, True): "the prior hardly matters",
    (True, True): "the prior and the data both matter, and may pull apart",
    (True, False): "the prior decides, as the data say little",
}
_DRAWS = 8000  # that are reweighed


class Sensitivity(NamedTuple):
    """For each element of the quantity; THRESHOLD or more counts as sensitive."""

    prior: Constant
    likelihood: Constant
    mean_shift: Constant  # of the posterior mean, in sds, for each doubling of the prior's weight
    verdict: str | list[str]


def sensitivity(posterior: Posterior, node: Node) -> Sensitivity:
    """The prior of a vector that depends on other parameters is structure, and is not scaled."""
    if not node.free:
        raise Problem("type", "sensitivity needs a random quantity, and this one is known.")
    model = posterior.whole_model([node])[1]
    logs = [g.total(observation.log_likelihood) for observation in model.observations]
    logs += [g.total(seen_rows(posterior, *pair)[0]) for pair in model.seen]
    priors = [_scaled_part(posterior, prior) for prior in model.priors]
    both = g.stack([g.add_all(priors), g.add_all(logs)])
    states = posterior.draws([node, both], _DRAWS)
    values, scaled = states.evaluate(node).reshape(node.size, -1), states.evaluate(both)
    scaled = np.where(np.isfinite(scaled), scaled, np.median(scaled, axis=1, keepdims=True))
    found = _measures(values, scaled)
    parts = [_measures(values[:, half > 0], scaled[:, half > 0]) for half in states.others]
    errors = states.error([part - found for part in parts])
    prior, likelihood, shift = (
        Constant(x.reshape(node.shape), error.reshape(node.shape), states.method)
        for x, error in zip(found, errors, strict=True)
    )
    verdicts = [_VERDICTS[bool(a >= THRESHOLD), bool(b >= THRESHOLD)] for a, b in found[:2].T]
    return Sensitivity(prior, likelihood, shift, verdicts if node.shape else verdicts[0])


def _scaled_part(posterior: Posterior, prior: Prior) -> Node:
    source, target = prior.source, prior.target
    if any(v.is_prediction for v in prior.cells):
        return g.constant(0)
    if isinstance(source, Inherited):
        density = joint_log_density(source.posterior, g.flatten(source.value))
        return g.opaque(density, (), g.flatten(target))
    is_structure = isinstance(source, Distribution) and source.free and target.shape
    log = None if is_structure else log_prior_of(prior)
    return g.constant(0) if log is None else log


def _measures(values: Array, logs: Array) -> Array:
    """The sensitivity to each of the two log densities, and the shift of the mean by the first."""
    order = np.argsort(values, axis=1)
    widths = np.diff(np.take_along_axis(values, order, 1))
    found = []
    for log in logs:
        weighings = [normalised((power - 1) * log)[order] for power in (_POWER, 1 / _POWER)]
        moved = [
            np.maximum(_distance(widths, w), _distance(widths[:, ::-1], w[:, ::-1]))
            for w in weighings
        ]
        found.append(np.mean(moved, axis=0) / np.log2(_POWER))
    scores = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
    return np.nan_to_num([*found, np.log(2) * scores @ (logs[0] - logs[0].mean()) / len(logs[0])])


def _distance(widths: Array, weights: Array) -> Array:
    """The cumulative Jensen-Shannon distance between sorted draws and the same draws reweighted."""
    q = np.cumsum(weights, axis=1)[:, :-1]
    p = np.arange(1, weights.shape[1]) / weights.shape[1]
    gaps = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
    return np.sqrt(((widths * gaps).sum(1) / (widths * (p + q)).sum(1)).clip(0))
