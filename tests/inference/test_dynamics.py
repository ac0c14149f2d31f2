"""Models with a differential equation, against the same models with its solution written out."""

import numpy as np
import pytest
from language.scripting import outputs

from bayeslang import graph as g

LOGISTIC = """
param r ~ LogNormal(0, 1); data t = [1, 2, 4, 7]; let y = {}
observe [0.19, 0.33, 0.69, 0.96] ~ Normal(y, 0.05)
"""
GROWTH = ("ode(fn(t, n) = r * n * (1 - n), 0.1, t)", "1 / (1 + 9 * exp(-r * t))")
# Each is a script with a gap, and the two ways to fill it.
MODELS = {
    "a rate": (LOGISTIC + "[E(r), E(y[3]), P(y[2] > 0.3), log_evidence()]", *GROWTH),
    "chains": (LOGISTIC + "use hmc; E(r)", *GROWTH),
    "a vague rate": (
        "param k ~ LogNormal(0, 50); observe 0.01 ~ Normal({}, 0.1); E(log(k))",
        "ode(fn(t, y) = -k * y, 1, 1)",
        "exp(-k)",
    ),
    "a start and its time": (
        "param a ~ Normal(1, 1); param s ~ Uniform(-2, 0); observe 0 ~ Normal({}, 0.1); E([a, s])",
        "ode(fn(t, y) = -y, a, 1, from = s)",
        "a * exp(s - 1)",
    ),
    "a lag": (
        "param lag ~ Uniform(0, 3); observe [0.5, 0.8] ~ Normal({}, 0.1); E(lag)",
        "ode(fn(t, y) = if t > lag then 1 - y else 0, 0, [2, 3])",
        "1 - exp(-max([2, 3] - lag, 0))",
    ),
    "a finite choice": (
        "param k ~ DiscreteUniform(1, 3); observe 0.2 ~ Normal({}, 0.1); P(k == 2)",
        "ode(fn(t, y) = -k * y, 1, 1)",
        "exp(-k)",
    ),
    "a known solution in a conjugate model": (
        "param a ~ Normal(0, 1); observe [1, 0.5] ~ Normal(a * {}, 1); [E(a), log_evidence()]",
        "ode(fn(t, y) = -y, 1, [1, 2])",
        "exp(-[1, 2])",
    ),
    "a known solution in a prior": (
        "param a ~ Normal({}, 1); observe 1 ~ Normal(a, 1); E(a)",
        "ode(fn(t, y) = -y, 1, 1)",
        "exp(-1)",
    ),
    "subjects in a loop": (
        """param k[3] ~ LogNormal(-1, 0.5); data y = [[0.7, 0.5], [0.6, 0.3], [0.8, 0.7]]
        for j in 1..3 {{ observe y[j] ~ Normal({}, 0.1) }}
        E(k)""",
        "ode(fn(t, y) = -k[j] * y, 1, [1, 2])",
        "exp(-k[j] * [1, 2])",
    ),
    "a thin, curved ridge": (
        """param a, b, c ~ LogNormal(0, 0.5); observe [0.1, 0.6] ~ Normal([{}, c - a / 2], 0.004)
        E([a, b, c])""",
        "ode(fn(t, y) = -(1 / a + 1 / b) * y, 1, 1)",
        "exp(-1 / a - 1 / b)",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_its_closed_form(name):
    script, *ways = MODELS[name]
    found, right = (outputs(script.format(way))[-1].value for way in ways)
    assert not found.method.is_exact and (g.error_of(found) > 0).all()
    assert (np.abs(found.value - right.value) <= 3 * np.hypot(found.error, g.error_of(right))).all()
