"""How an observation moved the posterior, where that is cheap to say."""

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.display.numbers import number, to_step
from bayeslang.errors import Problem
from bayeslang.inference.engine import Choice, Engine
from bayeslang.inference.model import Model, Unknown
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief

MOST_SHOWN = 4  # parameters
_MOST_ELEMENTS = 50  # of all parameters, for a closed form to be looked for
_MOST_INTEGRATED = 2
_MOST_ROWS = 5_000


@np.errstate(all="ignore")
def movement(before: Model, after: Model) -> list[str]:
    """A line for each scalar parameter that moved. No sampler runs for this."""
    parameters = [v for v in after.unknowns if not v.is_prediction]
    size = sum(v.size for v in parameters)
    rows = sum(observation.log_likelihood.size for observation in after.observations)
    if before is after or size > _MOST_ELEMENTS or rows > _MOST_ROWS:
        return []
    engine = Engine()  # of its own, so that later answers are those that a script would get
    methods = ["exact", "quadrature"] if size <= _MOST_INTEGRATED else ["exact"]
    lines = []
    for unknown in [v for v in parameters if not v.shape][:MOST_SHOWN]:
        new, method = _state(engine, after, unknown, methods)
        if method == "impossible":
            return ["The observations are now impossible under the model. :undo takes this back."]
        old = _state(engine, before, unknown, methods)[0] if unknown in before.unknowns else ""
        if new and new != old:
            meaning = "likeliest value" if hasattr(unknown, "levels") else "mean ± sd"
            lines.append(f"{unknown.name}: {old}{' → ' * bool(old)}{new}  ({meaning}; {method})")
    return lines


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
    if not math.isfinite(mean):
        return "no finite mean"
    return f"{to_step(mean, sd / 10)} ± {to_step(sd, sd / 10)}"
