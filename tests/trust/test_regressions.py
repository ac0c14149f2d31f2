"""Kinds of wrong answer that the random models have shown."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.trust.oracle import Axis, Continuous, integrated
from tests.trust.parts import rows, text
from tests.trust.trials import ask, start

FROZEN = tomllib.loads(Path(__file__).with_name("regressions.toml").read_text())


def holds(script, question, truth, slack=1e-10):
    found = ask(start(script), question).value
    return abs(found.value - truth) <= 3 * found.error + slack


@pytest.mark.parametrize("name", FROZEN)
def test_quadrature_claims_no_digits_that_it_lacks(name):
    interpreter = start(FROZEN[name]["script"])
    for question, truth, slack in FROZEN[name]["questions"]:
        found = ask(interpreter, question).value
        assert np.all(np.abs(found.value - truth) <= 3 * found.error + slack), question


def test_rounding_far_out_in_a_logistic_likelihood_is_not_mass():
    x, y = np.array([-0.98, 0.8, -0.41, -0.62, -0.14]), np.array([1, 0, 0, 1, 0])

    def log_joint(a, b):
        likelihood = special.log_expit((2 * y - 1) * (rows(a) + rows(b) * x)).sum(-1)
        return stats.t.logpdf(a, 7, -0.41, 0.677) + stats.t.logpdf(b, 7, 0.09, 0.406) + likelihood

    cut = Continuous(integrated(log_joint, Axis(0), Axis(0)), Axis(0)).quantile(0.99)
    script = f"""
        param a ~ StudentT(7, -0.41, 0.677); param b ~ StudentT(7, 0.09, 0.406)
        observe {text(y)} ~ Bernoulli(logit = a + b * {text(x)})
    """
    assert holds(script, f"P(a > {cut})", 0.01)


@pytest.mark.parametrize("seed", range(6))
def test_flat_priors_on_a_mean_and_its_sd_are_not_called_improper(seed):
    y = np.array([0.965, -1.082, 0.867, -0.168, -0.19, 1.121, -0.437, -1.28])
    script = (
        f"param m ~ flat; param s in (0, inf) ~ flat; observe {text(y)} ~ Normal(m, s); use hmc"
    )
    found = ask(start(script, seed), f"P(m < {y.mean()})").value
    assert abs(found.value - 0.5) < 3 * found.error


def test_a_variance_about_a_sampled_mean_is_not_exact():
    y = np.array([0, 1, 2])

    def log_joint(w, m):
        mixed = rows(w) * stats.norm.pdf(y, rows(m)) + rows(1 - w) * stats.norm.pdf(y)
        return stats.norm.logpdf(m, 2, 1.5) + np.log(mixed).sum(-1)

    axis = Axis(0.5, 0.125, 0.75)
    script = """
        param w in (0.125, 0.75) ~ flat; param z[3] ~ Bernoulli(w); param m ~ Normal(2, 1.5)
        observe [0, 1, 2] ~ Normal(z * m, 1)
    """
    assert holds(script, "sd(w)", Continuous(integrated(log_joint, axis, Axis(2)), axis).sd)
