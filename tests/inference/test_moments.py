"""One verdict on a moment, however the quantity is written and whichever route takes it."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeslang
from bayeslang.inference.answers.moments import judge

PRIORS = "param a ~ Gamma(5, 2); param b ~ Gamma(4, 3); param m ~ Normal(0, 1)\n"
SIZES = np.exp(np.random.default_rng(0).normal(1, 0.6, 40))


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def next_size(prior, method="auto"):
    script = f"""use {method}; param mu ~ Normal(0, 10); param s ~ {prior}
    observe y ~ LogNormal(mu, s); predict z ~ LogNormal(mu, s); E(z)"""
    return answer(script, y=SIZES)


@pytest.mark.parametrize(
    ("query", "right"),
    [
        ("E(exp(a * b))", np.inf),
        ("E(3 - exp(a ^ 2 / 5))", -np.inf),
        ("E(2 ^ (a ^ 2 / 3))", np.inf),
        ("E(exp(m ^ 3 / 5) / (1 + a))", np.inf),
        ("E(exp([1, 0] * a ^ 2 / 5))", [np.inf, 1]),
        ("param k ~ Poisson(2); E(exp(k ^ 2 / 5))", np.inf),
        ("E(1 / exp(-a ^ 2 / 5))", np.inf),
        ("E(abs(exp(a ^ 2 / 5) - 2))", np.inf),
        ("E(max(exp(a ^ 2 / 5) - 2, 0))", np.inf),
        ("E(if a > 1 then exp(a ^ 2 / 5) else 0)", np.inf),
        ("param v[2] ~ Gamma(5, 2); E(mean(exp(v ^ 2 / 5)))", np.inf),
        ("param v[3] ~ Gamma(5, 2); E(prod(exp(v ^ 2 / 5)))", np.inf),
        ("param v[3] ~ Gamma(5, 2); E(exp(v ^ 2 / 5) @ [1, 1, 1])", np.inf),
        ("E(1 / (m + 5) ^ 2)", np.inf),
        ("E(max(-exp(a ^ 2), exp(a)))", 2**5),
        ("E(exp(a + b))", 2**5 * 1.5**4),
        ("E(exp(0.49 * m ^ 2))", 50**0.5),
    ],
)
def test_means_of_exponentials(query, right):
    assert answer(PRIORS + query).value == pytest.approx(right, rel=1e-5)


def test_a_mean_that_runs_away_on_both_sides_does_not_exist():
    with pytest.raises(bayeslang.Problem) as raised:
        answer(PRIORS + "E(m * exp(m ^ 4 / 20))")
    assert raised.value.kind == "undefined"


@pytest.mark.parametrize(
    ("text", "of"),
    [
        ("e / (1 + e)", lambda a, e: e / (1 + e)),
        ("min(e, 3)", lambda a, e: min(e, 3)),
        ("log(1 + e)", lambda a, e: np.log1p(e)),
        ("sqrt(e ^ 2 + 1) - e", lambda a, e: 1 / (np.hypot(e, 1) + e)),
        ("(a < 10) * e", lambda a, e: (a < 10) * e),
    ],
)
def test_an_exponential_that_is_held_in_check(text, of):
    def integrand(a):
        return of(a, np.exp(a**2 / 100)) * stats.gamma.pdf(a, 5, scale=0.5)

    right = integrate.quad(integrand, 0, 40, points=[10, 10 * np.log(3) ** 0.5])[0]
    found = answer(f"{PRIORS}let e = exp(a ^ 2 / 100); E({text})")
    assert found.value == pytest.approx(right, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "of", "law", "span"),
    [
        ("exp(a ^ 2 / 100)", lambda a: np.exp(a**2 / 100), stats.gamma(5, scale=0.5), (0, 25)),
        ("1 / (m + 8.5)", lambda m: 1 / (m + 8.5), stats.norm(), (-8, 9)),
        ("1 / (m + 25) ^ 2", lambda m: (m + 25) ** -2, stats.norm(), (-9, 9)),
        ("if m > 9 then inf else m + 1", lambda m: m + 1, stats.norm(), (-9, 9)),
    ],
)
def test_a_divergence_of_negligible_probability_is_left_out_with_a_note(text, of, law, span):
    found = answer(f"{PRIORS}E({text})")
    assert found.value == pytest.approx(law.expect(of, lb=span[0], ub=span[1]), rel=1e-6)
    assert "under 1e-15" in found.notes[0]


@pytest.mark.parametrize("method", ["auto", "hmc", "importance"])
@pytest.mark.parametrize("ratio", ["1 / (m + 5)", "m / (m + a + 4)", "sum(1 / [m + 5, a + 1])"])
def test_a_pole_that_no_draw_meets_leaves_no_mean(ratio, method):
    with pytest.raises(bayeslang.Problem) as raised:
        answer(f"use {method}; {PRIORS}E({ratio})")
    assert raised.value.kind == "undefined"


@pytest.mark.parametrize("method", ["auto", "hmc"])
@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("HalfCauchy(1)", stats.halfcauchy.pdf),
        ("Exponential(1)", stats.expon.pdf),
        ("Uniform(0, 5)", np.ones_like),
    ],
)
def test_a_lognormal_forecast_from_plenty_of_data_has_a_mean(prior, density, method):
    mu, s = np.meshgrid(np.linspace(-1, 3, 400), np.linspace(0.2, 2, 400))
    log = stats.norm.logpdf(np.log(SIZES)[:, None, None], mu, s).sum(0)
    weights = np.exp(log) * stats.norm.pdf(mu, 0, 10) * density(s)
    found = next_size(prior, method)
    right = np.average(np.exp(mu + s**2 / 2), weights=weights)
    assert found.value == pytest.approx(right, rel=1e-5, abs=3 * found.error)


@pytest.mark.parametrize("method", ["auto", "hmc"])
@pytest.mark.parametrize(("rows", "is_finite"), [(4, False), (60, True)])
def test_every_spelling_and_the_table_give_one_verdict(rows, is_finite, method):
    script = f"""use {method}; param s ~ Exponential(1)
    observe exp(0.4 * sin(1..{rows})) ~ LogNormal(0, s); predict z[3] ~ LogNormal(0, s)
    E(z[1]); E(sum(z)); E(z @ [1, 1, 1]); mean(posterior max(z)); E(abs(z[2] - 1))"""
    means = [each.value for each in bayeslang.run(script).answers]
    table = "param s ~ Exponential(1); param z ~ LogNormal(0, s); observe y ~ LogNormal(0, s)"
    shown = answer(f"use {method}; {table}; posterior", y=np.exp(0.4 * np.sin(1 + np.arange(rows))))
    assert np.isfinite([*means, shown.value["z"]["mean"]]).tolist() == [is_finite] * 6


@pytest.mark.parametrize(
    "script",
    [
        """param s in (0, 3) ~ flat; param m ~ Normal(0, 2); param a[8] ~ Normal(m, s)
        observe [3, 9, 4, 7, 5, 6, 2, 8] ~ Binomial(12, logit = a)""",
        """param s, t, u ~ HalfNormal(1); param m ~ Normal(0, 2); param a[4] ~ Normal(m, s)
        param b[4] ~ Normal(0, t); observe sin(1..8) ~ Normal(concat(a + b, a - b), u)""",
        """param a, b ~ Normal(0, 2); param s ~ Exponential(1); param k ~ DiscreteUniform(1, 8)
        observe sin(1..8) ~ Normal(a + b * (1..8 > k), s)""",
    ],
)
def test_bounds_and_priors_settle_a_table_without_any_search(monkeypatch, script):
    monkeypatch.delattr(judge, "Chart")
    assert all(0 < row["sd"] < 3 for row in answer(script + "; posterior").value.values())


def test_an_expression_that_uses_each_step_twice():
    def grown(m):
        x = np.exp(m)
        for _ in range(40):
            x += x * np.exp(-x) / 10
        return x

    step = "fn f(x, n) = if n == 0 then x else f(x + x * exp(-x) / 10, n - 1)\n"
    found = answer(PRIORS + step + "E(f(exp(m), 40))")
    assert found.value == pytest.approx(stats.norm.expect(grown, lb=-12, ub=12), rel=1e-5)


@pytest.mark.parametrize(
    "script",
    [
        "param S ~ InvWishart(4, eye(2)); E(S[1, 1] ^ 2 + S[2, 2] * sin(S[1, 2]) ^ 2)",
        "param x[3] ~ GenGamma(1, 1, -1.5); E(sum(x ^ 2))",
        "param x[3] ~ MvStudentT(3, [0, 0, 0], eye(3)); E(sum(x ^ 4))",
    ],
)
def test_a_power_tail_of_any_family_is_not_taken_for_a_light_one(script):
    try:
        assert answer(script).value == np.inf
    except bayeslang.Problem as problem:
        assert problem.kind == "unreliable"


@pytest.mark.parametrize("method", ["auto", "hmc"])
def test_the_table_shows_the_pieces_that_hpd_finds(method):
    script = f"use {method}; param m ~ Normal(0.3, 2); observe 4 ~ Normal(m ^ 2, 0.5)"
    table, region = bayeslang.run(script + "; posterior; hpd m").answers
    assert len(region.value["intervals"]) == 2
    np.testing.assert_allclose(table.value["m"]["intervals"], region.value["intervals"], atol=1e-3)


def test_each_of_many_elements_has_its_own_verdict():
    shapes, signs = np.repeat([0.5, 6, 0.5], 15), np.repeat([1, 1, -1], 15)
    found = answer("param r[45] ~ Gamma(a, 1); E(sign * (1 / r + r))", a=shapes, sign=signs)
    right = np.repeat([np.inf, 1 / 5 + 6, -np.inf], 15)
    np.testing.assert_allclose(found.value, right, atol=3 * found.error.max() + 1e-6)


@pytest.mark.parametrize(
    "script",
    ["param a ~ Uniform(0, pi / 2); E(tan(a))", "param x ~ Uniform(1, 2); E(1 / (x - 1))"],
)
def test_a_pole_at_a_limit_where_digits_run_out(script):
    assert answer(script).value == np.inf


def test_the_poles_of_a_tangent_leave_no_mean():
    with pytest.raises(bayeslang.Problem) as caught:
        answer("param a ~ Normal(1.3, 0.2); E(tan(a))")
    assert caught.value.kind == "undefined"


@pytest.mark.parametrize("seed", [5, 79])  # whose chains reach only a little way
def test_a_slope_whose_variance_lies_on_a_ridge_that_chains_do_not_follow(seed):
    y, n, centres = [21, 20, 15], [48, 34, 21], np.array([12, 27, 42])
    script = """param a, b ~ Normal(0, 30); param x[3] ~ Normal(centres, 9)
    observe y ~ Binomial(n, logit = a + b * x); sd(b)"""
    # Given b the three logits are jointly Normal, and the likelihoods are logit-Beta densities.
    logits = special.logit(stats.beta.rvs(y, np.subtract(n, y), size=(20_000, 3), random_state=0))
    t = np.linspace(-8, 8, 120)
    slopes = 0.02 * np.sinh(t)
    laws = [stats.multivariate_normal(b * centres, 900 + 81 * b**2 * np.eye(3)) for b in slopes]
    weights = [law.pdf(logits).mean() for law in laws] * np.cosh(t) * stats.norm.pdf(slopes, 0, 30)
    right = np.cov(slopes, aweights=weights, ddof=0) ** 0.5
    data = {"y": y, "n": n, "centres": centres}
    try:
        (found,) = bayeslang.run(script, data=data, seed=seed).answers
        assert found.value == pytest.approx(right, abs=3 * found.error)
    except bayeslang.Problem as problem:
        assert problem.kind == "unreliable"
