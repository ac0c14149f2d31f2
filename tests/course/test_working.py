"""The working says what algebra gives, in text, in LaTeX and on a page."""

import subprocess
import sys

import numpy as np
import pytest
from language.scripting import agrees, outputs, value
from scipy import special, stats

from bayeslang.display.fragments import output_html
from bayeslang.errors import Problem

X = "data X = columns(rep(1, 3), [1, 2, 3])\n"
# A model of x, and a line of its working.
WORKINGS = {
    "param x ~ Beta(2, 38); observe 12 ~ Binomial(120, x)":
        "Beta(a + y, b + n − y) = Beta(14, 146)",
    "param x ~ Gamma(3, 1); observe 5 ~ Poisson(x); observe [2, 6] ~ Poisson(x)":
        "Gamma(a + sum(y_i), b + n) = Gamma(16, 4)",
    "param x ~ Pareto(1, 5); observe [4, 11, 7] ~ Uniform(0, x)":
        "Pareto(a + n, max(b, max(y_i))) = Pareto(4, 11)",
    "param x ~ Dirichlet([2, 2]); observe [3, 1] ~ Multinomial(4, x)":
        "Dirichlet(alpha_i + y_i) = Dirichlet([5, 3])",
    "param x ~ Dirichlet([1, 1, 1]); observe [1, 3, 3] ~ Categorical(x)":
        "Dirichlet(alpha_i + y_i) = Dirichlet([2, 1, 3])",
    "param x ~ flat; observe [1, 2, 3, 6] ~ Normal(x, 2)":
        "Normal(sum(y_i)/n, sigma/sqrt(n)) = Normal(3, 1)",
    "param x ~ flat; predict z[4] ~ Normal(x, 2); observe mean(z) == 3":
        "Normal(y, sigma) = Normal(3, 1)",
    "param m ~ flat; param x ~ Gamma(2, 1); observe [1, 3] ~ Normal(m, precision = x)":
        "= Gamma(2.5, 2)",
    "logdensity Own(y in (0, inf) | r) = log(2 * r * y) - r * y ^ 2\n"
    "param x ~ Gamma(2, 1); observe [1, 2] ~ Own(x)":
        "Gamma(a + n, b + sum(y_i^2)) = Gamma(4, 6)",
    "param x in (0, 1) ~ jeffreys; observe 3 ~ Binomial(10, x)": "I(x) = 10/(x (1 − x))",
    "param x in (0, inf) ~ jeffreys; predict y ~ Normal(0, x)": "π(x) ∝ 1/x",
    "param p ~ Beta(1, 1); observe 3 ~ Binomial(10, p); predict x ~ Binomial(5, p)":
        "BetaBinomial(5, 4, 8)",
    X + "param x[2] ~ Normal(0, 1); observe [1, 3, 2] ~ Normal(X @ x, 1)":
        "I = [[3, 6], [6, 14]], k = [6, 13]",
    "param x ~ Cauchy(0, 1); observe 2 ~ Normal(x, 1)": "the method is quadrature",
    "param s ~ Bernoulli(0.25); let x = decide loss {go: 4 * s, stay: 2}": "go, 0, 4, 1;",
}  # fmt: skip


@pytest.mark.parametrize("model", WORKINGS)
def test_a_working_has_its_line_and_can_be_typeset(model):
    steps, page = outputs(f"{model}\nworking(x).steps\nworking(x)")
    assert any(WORKINGS[model] in step for step in steps.value.levels)
    html = output_html(page)
    assert "<math" in html and "<code>" not in html and "\\" not in html


def test_letters_that_do_not_give_the_posterior_are_not_shown():
    model = "param x[2] ~ Beta(1, 1); observe [1, 0, 1] ~ Bernoulli(x[[1, 2, 1]]); working(x).steps"
    assert not any(step.startswith("kernel") for step in value(model))
    assert "Beta([3, 1], [1, 2])" in value(model)[-1]


def test_a_mixture_is_weighed_by_its_components_evidence():
    model = "param x ~ Mixture([0.9, 0.1], [Beta(16, 4), Beta(3, 7)]); observe 3 ~ Binomial(10, x)"
    weights = [0.9, 0.1] * np.exp(
        special.betaln([19, 6], [11, 14]) - special.betaln([16, 3], [4, 7])
    )
    first, second = weights / weights.sum()
    wanted = f"posterior: {first:.6g} × Beta(19, 11) + {second:.6g} × Beta(6, 14)"
    assert value(f"{model}; working(x).steps")[-1] == wanted


def test_the_table_integrates_a_nuisance_out_and_ignores_other_data():
    table = value(
        "param k ~ Categorical({1: 0.25, 3: 0.75}); param m ~ Normal(0, 1)\n"
        "observe 2 ~ Normal(m + k / 2, k); param z ~ Beta(1, 1); observe 1 ~ Bernoulli(z)\n"
        "working(k).table"
    )
    assert agrees(table["likelihood"], stats.norm([0.5, 1.5], np.sqrt([2, 10])).pdf(2))


def test_the_shape_of_a_prior():
    model = "param x in (0, inf) ~ jeffreys; observe [3, 5] ~ Poisson(x)\n"
    assert agrees(value(model + "working(x).prior_shape([-1, 1, 4])"), [0, 1, 0.5])


@pytest.mark.parametrize("answer", ["pi", "sqrt(2)", "1 / 0", "E(sin(x))"])
def test_only_an_exact_ratio_is_a_fraction(answer):
    assert value("param x ~ Beta(3, 4); fraction(var(x))") == "3/98"
    with pytest.raises(Problem, match="not exact|not recognisable"):
        value(f"param x ~ Beta(3, 4); fraction({answer})")


def test_sympy_is_loaded_only_for_a_working():
    script = (
        "import sys; from bayeslang.cli import main; main(['examples', 'run', '2']);"
        "sys.exit('sympy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
