"""How an observation moved the posterior, where that is cheap to say."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.display.numbers import number, to_step
from bayeslang.errors import Problem
from bayeslang.inference.diagnostics import kish_ess
from bayeslang.inference.engine import Choice, Engine
from bayeslang.inference.model import Model, Unknown
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief

MOST_SHOWN = 4  # parameters
_MOST_ELEMENTS = 50  # of all parameters, for a closed form to be looked for
_MOST_INTEGRATED = 2
_MOST_ROWS = 5_000
_FINITE = r"\S*\d ± \S*\d"
_SURPRISE = 1e-4  # a mean likelihood this far below its peak may favour values beyond the nodes
_FEWEST_NODES = 10  # that carry the weight
_PRECISION = 1e-3  # in sds; two digits of the sd are shown


class _Knowledge(NamedTuple):
    model: Model
    words: dict[Unknown, tuple[str, str]]  # each belief and its method; or "", and a problem's kind
    rule: Points | None = None  # the nodes of a quadrature, weighted for this model


class Follower:
    """Remembers the latest posterior, which the next observation starts from."""

    def __init__(self) -> None:
        self._latest = _Knowledge(Model(), {})

    @np.errstate(all="ignore")
    def movement(self, before: Model, after: Model) -> list[str]:
        """A line for each scalar parameter that moved. No sampler runs for this."""
        rows = sum(observation.log_likelihood.size for observation in after.observations)
        size = sum(v.size for v in _parameters(after))
        if before is after or size > _MOST_ELEMENTS or rows > _MOST_ROWS:
            return []
        old = self._latest if self._latest.model is before else _fitted(before)
        self._latest = _reweighed(old, after) or _fitted(after)
        lines = []
        for unknown, (new, method) in self._latest.words.items():
            if method == "impossible":
                return [
                    "The observations are now impossible under the model. :undo takes this back."
                ]
            was = old.words.get(unknown, ("",))[0]
            if new and new != was:
                meaning = "likeliest value" if hasattr(unknown, "levels") else "mean ± sd"
                lines.append(
                    f"{unknown.name}: {was}{' → ' * bool(was)}{new}  ({meaning}; {method})"
                )
        return lines


def _parameters(model: Model) -> list[Unknown]:
    return [v for v in model.unknowns if not v.is_prediction]


def _fitted(model: Model) -> _Knowledge:
    engine = Engine()  # of its own, so that later answers are those that a script would get
    parameters = _parameters(model)
    is_small = sum(v.size for v in parameters) <= _MOST_INTEGRATED
    methods = ["exact", "quadrature"] if is_small else ["exact"]
    shown = [v for v in parameters if not v.shape][:MOST_SHOWN]
    words = {v: _state(engine, model, v, methods) for v in shown}
    is_integrated = all(m == "quadrature" and re.fullmatch(_FINITE, w) for w, m in words.values())
    if not (shown and shown == parameters and is_integrated):
        return _Knowledge(model, words)
    rule = Posterior(engine, model, Choice("quadrature")).points(shown, fine=True)
    return _Knowledge(model, words, None if rule.is_random else rule)


def _reweighed(old: _Knowledge, model: Model) -> _Knowledge | None:
    """By the likelihood of one more observation, while the old nodes are still fine enough."""
    rule, added = old.rule, model.observations[-1:]
    if rule is None or model != old.model._replace(observations=(*old.model.observations, *added)):
        return None
    if added[0].dist is None or not added[0].log_likelihood.free <= old.words.keys():
        return None
    log = rule.evaluate(g.total(added[0].log_likelihood))
    gains = np.exp(log - log.max())
    weights, *others = [w * gains / (w @ gains) for w in (rule.weights, *rule.others)]
    if not (rule.weights @ gains > _SURPRISE and others and kish_ess(weights) > _FEWEST_NODES):
        return None
    rule, words = replace(rule, weights=weights, rivals=others.copy), {}
    for unknown in old.words:
        values = rule.evaluate(unknown)
        mean = rule.average(values)
        variance = rule.average(np.square(values - mean.value))
        sd = math.sqrt(variance.value)
        if not max(mean.error / sd, variance.error / sd**2) < _PRECISION:
            return None
        words[unknown] = _mean_and_sd(float(mean.value), sd), "quadrature"
    return _Knowledge(model, words, rule)


def _state(engine: Engine, model: Model, unknown: Unknown, methods: list[str]) -> tuple[str, str]:
    """The belief in a few words, and its method; or no words, and the kind of problem."""
    for method in methods:
        try:
            belief = Belief(Posterior(engine, model, Choice(method)), unknown)
            return _words(belief, getattr(unknown, "levels", ())), belief.method.name
        except Problem as problem:
            kind = problem.kind
            if kind in ("impossible", "improper"):
                break
    return "improper" if kind == "improper" else "", kind


def _words(belief: Belief, levels: tuple[str, ...]) -> str:
    if levels:
        shares = g.value_of(belief.posterior.expect(g.equal(belief.node, np.arange(len(levels)))))
        return f"{levels[shares.argmax()]} {number(100 * shares.max(), digits=3)}%"
    mean, sd = float(g.value_of(belief.mean())), math.sqrt(g.value_of(belief.variance()))
    return _mean_and_sd(mean, sd) if math.isfinite(mean) else "no finite mean"


def _mean_and_sd(mean: float, sd: float) -> str:
    return f"{to_step(mean, sd / 10)} ± {to_step(sd, sd / 10)}"
