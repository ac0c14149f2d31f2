"""Samples given by statistics, what an experiment will lead to, and chains as books have them."""

import numpy as np
import pytest
from language.scripting import agrees, outputs, value
from scipy import integrate, optimize, stats

from bayeslang.display.outputs import output_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem
from bayeslang.repl.session import Session

SPREAD = "param a ~ Normal(0, 3); param b ~ Gamma(2, 1)"
SHAPES = "param a, b ~ Gamma(2, 1)"
SUFFICIENT = [
    (SPREAD, "Normal(a, b)", ["mean({})", "sd({})"]),
    (SPREAD, "LogNormal(a, b)", ["sum(log({}))", "sum(log({}) ^ 2)"]),
    (SHAPES, "Gamma(a, b)", ["sum({})", "sum(log({}))"]),
    (SHAPES, "Beta(a, b)", ["sum(log({}))", "sum(log(1 - {}))"]),
    ("param a ~ Pareto(3, 0.1); let b = 0", "Uniform(0, a)", ["max({})"]),
]


def shown(script):
    return output_text(outputs(script)[-1], Terminal())


def is_near(script, truth):
    found = outputs(script)[-1].value
    return abs(found.value - truth) <= 3 * found.error + 1e-9


@pytest.mark.parametrize(("priors", "family", "statistics"), SUFFICIENT)
def test_sufficient_statistics_give_what_the_sample_does(priors, family, statistics):
    data = f"data z = {np.random.default_rng(len(family)).beta(2, 3, 9).tolist()}\n{priors}\n"
    seen = "".join(f"observe {s.format('y')} == {s.format('z')}\n" for s in statistics)
    found = value(f"{data}predict y[9] ~ {family}\n{seen}E([a, b])")
    assert agrees(found, value(f"{data}observe z ~ {family}\nE([a, b])"), 1e-5)


@pytest.mark.parametrize(
    ("family", "seen", "message"),
    [
        ("Normal(a, b)", "sd(y) == 1", "Observe sum(y) too"),
        ("Uniform(a, a + b)", "max(y) == 1", "Observe min(y) too"),
        ("Normal(a, b)", "mean(y) == 3 and sum(y ^ 2) == 1", "have these statistics"),
    ],
)
def test_statistics_that_will_not_do_are_explained(family, seen, message):
    with pytest.raises(Problem) as caught:
        value(f"{SPREAD}; predict y[9] ~ {family}; observe {seen}; E(a)")
    assert message in f"{caught.value} {caught.value.hint}"


def test_a_stand_in_is_never_taken_for_the_sample():
    with pytest.raises(Problem):
        value(
            "param v ~ Gamma(2, 1); predict y[9] ~ Normal(0, v); observe sum(y ^ 2) == 1; E(y[1])"
        )


NORMAL = "param m ~ Normal(0, 2); predict y ~ Normal(m, 1)\n"
STATES = "param t ~ Categorical({0: 0.7, 1: 0.3}); predict y ~ Normal(t, 0.5)\n"
TEST = STATES + "let d = decide given y loss {keep: 2 * (t == 1), reject: t == 0}\n"
CUT = 0.5 + np.log(7 / 6) / 4


@pytest.mark.parametrize(
    ("script", "truth"),
    [
        (NORMAL + "sd(E(m given y))", 0.8 * 5**0.5),
        (NORMAL + "sd(median(m given y))", 0.8 * 5**0.5),
        (NORMAL + "E(sd(m given y))", 0.8**0.5),
        (NORMAL + "E(P(m > 1 given y))", stats.norm.sf(0.5)),
        (STATES + "E(P(t == 1 given y))", 0.3),
        ("param p ~ Beta(2, 3); predict k ~ Binomial(30, p); var(E(p given k))", 0.04 * 30 / 35),
        (TEST + 'P(d.rule(y) == "reject" given t == 0)', stats.norm.sf(CUT / 0.5)),
        (NORMAL + "let d = decide a given y loss (a - m) ^ 2; E(d.rule(y) given m == 1)", 0.8),
        ("param m ~ flat; predict y[4] ~ Normal(m, 1); coverage(m, y, 2, 90%)", 0.9),
        (
            NORMAL + "coverage(m, y, 3)",
            np.diff(stats.norm(2.4, 0.8).cdf(stats.norm(3, 0.8**0.5).interval(0.95)))[0],
        ),
    ],
)
def test_what_an_experiment_will_lead_to(script, truth):
    assert agrees(value(script), truth, 1e-5)


HEDGE = "predict y ~ Normal(t, 1); let d = decide given y loss {low: t, wait: -0.004, high: -t}\n"
AROUND = np.array([-np.inf, -0.004, 0.004, np.inf])  # the posterior means at which its rule changes


@pytest.mark.parametrize(
    ("script", "truth"),
    [
        (
            f'param t ~ Normal(0.3, 1); {HEDGE}P(d.rule(y) == "wait")',
            np.diff(stats.norm(0.3, 0.5**0.5).cdf(AROUND))[1],
        ),
        (
            f"param t ~ flat; {HEDGE}d.risk(0.3)",
            np.diff(stats.norm(0.3).cdf(AROUND)) @ [0.3, -0.004, -0.3],
        ),
        (
            # The rule rounds y, which adds a twelfth to its variance (Sheppard).
            "param t ~ flat; predict y ~ Normal(t, 2)\n"
            "let d = decide a in -30..30 given y loss (a - t) ^ 2; d.risk(0.3)",
            4 + 1 / 12,
        ),
        (
            "param t ~ Normal(0, 1); predict y ~ Normal(t, 1); coverage(t, y, 0.25, 10%)",
            np.diff(stats.norm(0.125, 0.5).cdf(stats.norm(0.25, 0.5**0.5).interval(0.1)))[0],
        ),
    ],
)
def test_a_narrow_stretch_of_outcomes_is_not_passed_over(script, truth):
    assert agrees(value(script), truth, 1e-5)


def test_a_vague_prior_does_not_hide_an_action_between_two_stretches_of_another():
    variance = 1 / (1 + 100**-2)

    def lead(y):
        after = stats.norm(variance * (y + 20 / 100**2), variance**0.5)
        return after.cdf(1) - after.cdf(-1) - 0.5

    low, high = optimize.brentq(lead, -3, 0), optimize.brentq(lead, 0, 3)
    found = value(
        "param t ~ Normal(20, 100); predict y ~ Normal(t, 1)\n"
        "let d = decide given y loss {keep: abs(t) > 1, reject: abs(t) <= 1}\n"
        'P(d.rule(y) == "keep" given t == 0)'
    )
    assert agrees(found, stats.norm.cdf(high) - stats.norm.cdf(low), 1e-5)


def test_a_risk_is_not_found_from_thresholds_that_sampling_has_blurred():
    with pytest.raises(Problem, match="too rough"):
        value(f"param t ~ flat; use metropolis; {HEDGE}d.risk(0.3)")


def test_an_action_that_is_best_only_in_a_tie_gets_no_stretch():
    script = NORMAL + "decide given y loss {wait: 0, low: m - 0.3, high: 0.3 - m}"
    assert "< y <=" not in shown(script)


def test_a_rule_may_choose_between_a_number_and_a_word():
    script = (
        "param t ~ Beta(1, 1); predict y ~ Binomial(3, t)\n"
        'let d = decide given y loss {5: t, stay: 0.3}; P(d.rule(y) == "5")'
    )
    assert agrees(value(script), 0.25, 1e-6)


def test_a_result_of_zero_or_one_is_still_an_event():
    assert agrees(value("param p ~ Beta(1, 1); predict y ~ Bernoulli(p); E(p given y)"), 2 / 3)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (TEST + "d", f"y > {CUT:.7g}"),
        ("mode(Poisson(3))", "tie between 2 and 3"),
        ("param p ~ Beta(2, 2); decide loss {a: p, b: 1 - p, c: 2}", "tie between a and b"),
        ("param a, b ~ Bernoulli(0.5); observe a or b; posterior [a, b]", "0.3333"),
        ("param a, b ~ Bernoulli(0.5); observe a != b; mode([a, b])", "[0, 1] and [1, 0]"),
        (
            NORMAL + "data z = [1, 2]; observe z ~ Normal(y, 1); plot model",
            "y → z  (observed, plate",
        ),
    ],
)
def test_what_is_shown(script, words):
    assert words in shown(script)


def test_the_graph_is_drawn_to_a_file(tmp_path):
    script = (
        'model m { param a[3] ~ Normal(0, 1); observe [1, 2, 3] ~ Normal(a, 1) }\nplot m to "g.svg"'
    )
    output_text(outputs(script, tmp_path)[-1], Terminal())
    assert ">data<" in (tmp_path / "g.svg").read_text()


PAIR = "param a ~ Normal(0, 1); param b ~ Normal(a, 0.5)\n"
PEAKS = "param x ~ density(0.8 * exp(-2 * (x + 4) ^ 2) + 0.2 * exp(-2 * (x - 4) ^ 2))\n"


@pytest.mark.parametrize("method", ["metropolis", "gibbs", "hmc"])
def test_chains_have_their_number_their_start_and_their_label(method):
    script = f"{PAIR}use {method}(chains = 3, warmup = 0, draws = 300, check = false)\n"
    assert value(script + "len(draws(a))") == 300
    assert "unchecked" in shown(script + "E(a)")
    assert is_near(f"{PAIR}use {method}(chains = 3, warmup = 100)\nE(b ^ 2)", 1.25)


def test_gibbs_has_the_autocorrelation_of_the_squared_correlation():
    assert abs(value(PAIR + "use gibbs(chains = 8, draws = 16000); acf(a, 1)") - 0.8) < 0.02


def test_a_proposal_that_never_crosses_is_refused_unless_unchecked():
    options = "start = -4, proposal = fn(v) = Normal(v, 0.3)"
    with pytest.raises(Problem, match="do not cross"):
        value(f"{PEAKS}use metropolis({options}); E(x)")
    assert value(f"{PEAKS}use metropolis({options}, check = false); max(draws(x))") < 0


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("ln(2)", "Write log."),
        ("inv_logit(2)", "Write logistic."),
        ("merge(1, 2)", "Write join."),
        ("summary(1)", "posterior m"),
        ('tally(["a"]).a', '["a"]'),
        ("Pr(true)", "Write P."),
        ("N(0, 1)", "Write Normal."),
        ("qbinom(0.5, 3, 0.5)", "quantile(Binomial(…), p)"),
        ("quit()", ":quit"),
        ("help", ":help"),
        ("2²", "^"),
        ("Beta(0,5, 2)", "write 0.5"),
        ("Nromal(0, 1)", "Did you mean Normal?"),
        ("acos(1)", "Define it"),
        ("InvNormal(0, 1)", "Define it"),
    ],
)
def test_suggestions(typed, advice):
    with pytest.raises(Problem) as caught:
        value(typed)
    assert advice in f"{caught.value.message} {caught.value.hint}"


def test_the_prompt_follows_single_observations_even_past_an_outlier(capsys):
    session, values = Session(), [*np.random.default_rng(1).normal(3, 1, 12).round(2), 40, 41]
    session.enter("param m ~ Normal(0, 10)")
    grid = np.linspace(-60, 60, 24001)
    density = stats.norm(0, 10).pdf(grid)
    for y in values:
        session.enter(f"observe {y} ~ StudentT(4, m, 1)")
        density *= stats.t(4).pdf(y - grid)
        mean = integrate.trapezoid(grid * density) / integrate.trapezoid(density)
        if said := capsys.readouterr().out:
            found, _, sd = said.partition("→ ")[2].split()[:3]
            assert abs(float(found) - mean) <= float(sd) / 15


def test_an_improper_prior_cancels_only_between_models_that_share_it():
    def factor(second):
        first = "param s in (0, inf) ~ density(1 / s); observe [1, 3] ~ Normal(0, s)"
        return f"model a {{ {first} }}; model b {{ {second} }}; bayes_factor(a, b)"

    shared = factor("param s in (0, inf) ~ density(7 / s); observe [1, 3] ~ Normal(1, s)")
    assert agrees(value(shared), 4 / 10)  # the ratio of the sums of squares, to the power n / 2
    assert "cancels" in shown(shared)
    for name, prior in [("s", "flat"), ("t", "density(1 / t)")]:
        with pytest.raises(Problem, match="arbitrary constant"):
            value(factor(f"param {name} in (0, inf) ~ {prior}; observe [1, 3] ~ Normal(1, {name})"))
