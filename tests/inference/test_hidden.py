"""What draws and scattered starts do not show: narrow peaks, many peaks, and far tails."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslang


def answer(script, seed=0, **data):
    return bayeslang.run(script, data=data, seed=seed).answers[-1]


def is_near(found, truth, slack=1e-9):
    return abs(found.value - truth) <= 3 * found.error + slack


@pytest.mark.parametrize("seed", range(6))
def test_a_narrow_component_puts_a_peak_at_each_observation(seed):
    rng = np.random.default_rng(seed)
    y, width = rng.normal(0, 5, 2 + seed), 10 ** rng.uniform(-7, -4)
    found = answer(
        """param x ~ Normal(0, 10)
        observe y ~ Mixture([0.5, 0.5], [Normal(x, width), Normal(0, 5)])
        E(x)""",
        y=y,
        width=width,
    )
    # Beside the case in which no row is narrow, just one is: two would have to coincide.
    odds = stats.norm.pdf(y, 0, np.hypot(10, width)) / stats.norm.pdf(y, 0, 5)
    assert is_near(found, odds @ y / (1 + odds.sum()), 1e-7)


def test_narrow_peaks_are_found_in_three_dimensions():
    y = np.array([1.3, 7.7, -4.1])
    found = answer(
        """param x ~ Normal(0, 10); param a, b ~ Logistic(0, 1)
        observe y ~ Mixture([0.5, 0.5], [Normal(x + a + b, 0.1), Normal(0, 5)])
        P(x + a + b > 7)""",
        y=y,
    )
    prior = stats.norm(0, np.sqrt(100 + 2 * np.pi**2 / 3))  # the sum is all but Normal
    odds = prior.pdf(y) / stats.norm.pdf(y, 0, 5)
    assert is_near(found, (prior.sf(7) + odds[1]) / (1 + odds.sum()), 1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_every_alias_of_a_frequency_counts(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 30 * 4**seed, 10)
    y = np.sin(2 * np.pi * 0.731 * t) + rng.normal(0, 0.3, 10)
    found = answer(
        "param f ~ Uniform(0.1, 3); observe y ~ Normal(sin(2 * pi * f * t), 0.3); E(f)", t=t, y=y
    )
    f = 0.1 + 2.9 * (np.arange(600_000) + 0.5) / 600_000
    weights = special.softmax(-0.5 * ((y - np.sin(2 * np.pi * np.outer(f, t))) ** 2).sum(1) / 0.09)
    assert is_near(found, weights @ f, 1e-7)


def test_the_rounding_of_offset_data_makes_no_peaks():
    script = """param m in (c - 1, inf) ~ Normal(c + 0.41, 1.05); param s ~ Weibull(4.55, 0.628)
    observe c + y ~ Gumbel(m, s); P(s < 0.3)"""
    y = np.array([1.1, 0.8, 1.7, 0.4, 0.9, 0.7, 1.5, 0.5, 0.7, 1.1, 0.8, 1.2])
    m, s = np.meshgrid(np.arange(-0.999, 3, 0.002), np.arange(0.0505, 1.2, 0.001))
    log = stats.gumbel_r.logpdf(y[:, None, None], m, s).sum(0) + stats.norm.logpdf(m, 0.41, 1.05)
    weights = special.softmax(log + stats.weibull_min.logpdf(s, 4.55, 0, 0.628))
    assert is_near(answer(script, c=1e9, y=y), weights[s < 0.3].sum(), 1e-5)


SEPARATED = """param b[3] ~ Cauchy(0, 2.5)
let eta = b[1] + b[2] * [-3, -2, -1, 1, 2, 3] + b[3] * [1, 0, 1, 0, 1, 1]
observe [0, 0, 0, 1, 1, 1] ~ Bernoulli(logit = eta)
"""
FEW_ROWS = """param a, b ~ flat; param s in (0, inf) ~ density(1 / s)
observe [1, 2.5, 3, 4.7] ~ Logistic(a + b * [1, 2, 3, 4], s)
"""


@pytest.mark.parametrize(
    "script",
    [
        SEPARATED + "E(b[2])",  # the likelihood levels off, which leaves the prior's tail
        "use hmc; param m ~ flat; param s in (0, inf) ~ flat; param t[3] ~ Normal(m, s)\n"
        "observe [1, 5, -3] ~ Normal(t, 2); E(s)",  # its density falls like 1 / s ^ 2
        FEW_ROWS + "sd(b)",  # as in a Normal regression, the tail of a t with 4 - 2 degrees
        "param m[3] ~ flat; observe [1, 2, 3] ~ StudentT(1.5, m + 0.01 * sum(m), 1); var(m[1])",
    ],
)
@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_sampler_finds_that_a_moment_is_infinite(script, seed):
    assert answer(script, seed).value == np.inf


@pytest.mark.parametrize("seed", range(5, 15))
def test_rounding_far_out_is_not_taken_for_the_end_of_a_tail(seed):
    assert answer(SEPARATED + "E(b[2])", seed).value == np.inf  # a Cauchy tail


@pytest.mark.parametrize("seed", range(8))
def test_a_sampler_finds_that_a_mean_does_not_exist(seed):
    script = "param m[3] ~ flat; observe [1, 2, 3] ~ Cauchy(m + 0.01 * sum(m), 1); E(m[1])"
    with pytest.raises(bayeslang.Problem) as raised:
        answer(script, seed)
    assert raised.value.kind == "undefined"


@pytest.mark.parametrize(
    "script",
    [
        "param x ~ Normal(0, 15); E(exp(x))",
        "param x ~ Pareto(1.015, 1); E(x)",
        "param x ~ StudentT(2.03, 0, 1); var(x)",
        "param x ~ HalfCauchy(1); observe x < 1e12; E(x)",
        "param x ~ HalfCauchy(1); observe 0 ~ Normal(x, 1e40); E(x)",
        "param x ~ Uniform(0, 1); E(1 / (x + 1e-12))",
        "param m[3] ~ Normal(0, 1e30); observe 1..3 ~ Cauchy(m + 0.01 * sum(m), 1); E(abs(m[1]))",
    ],
)
def test_a_finite_moment_that_lies_beyond_the_draws_is_refused(script):
    with pytest.raises(bayeslang.Problem) as raised:
        answer("use hmc; " + script)
    assert raised.value.kind == "unreliable"


@pytest.mark.parametrize("size", [2, 3])
def test_a_component_that_is_narrow_in_every_direction(size):
    y = np.array([7.0, 1, -3])[:size]
    found = answer(
        """param x[n] ~ Normal(0, 10)
        observe y ~ Mixture([0.5, 0.5], [MvNormal(x, 1e-4 * eye(n)), MvNormal(0 * y, 100 * eye(n))])
        E(x[1])""",
        y=y,
        n=size,
    )
    assert is_near(found, y[0] / 2, 1e-4)


def test_each_element_may_have_either_sign():
    found = answer(
        "param a[6] ~ Normal(0.3, 3); observe rep(4, 6) ~ Normal(a ^ 2, 0.1); P(a[1] > 0)"
    )
    assert is_near(found, special.expit(2 * 2 * 0.3 / 9), 1e-4)


COUNTS = np.arange(2000)


@pytest.mark.parametrize(
    ("prior", "mass", "seen"),
    [
        ("Poisson(300)", stats.poisson.pmf(COUNTS, 300), 100),
        (
            "Mixture([0.5, 0.5], [Poisson(5), Poisson(300)])",
            stats.poisson.pmf(COUNTS, 5) + stats.poisson.pmf(COUNTS, 300),
            4,
        ),
    ],
)
def test_a_count_is_summed_wherever_it_has_mass(prior, mass, seen):
    found = answer(
        f"param n ~ {prior}; param e ~ Logistic(0, 1); observe k ~ Binomial(n, logit = e); E(n)",
        k=seen,
    )
    weights = mass * (seen <= COUNTS) / (COUNTS + 1)  # the chance of success is uniform
    assert is_near(found, weights @ COUNTS / weights.sum())


def test_a_heavy_tail_keeps_the_mean_that_it_has():
    found = answer("param m[3] ~ flat; observe [1, 2, 3] ~ StudentT(3, m + sum(m), 1); E(m[1])")
    assert is_near(found, 1 - 6 / 4)


def test_rounding_in_a_density_gives_no_infinite_probability():
    model = """data x = -2..2; param a, b
    let w = logistic(a + b * x) * logistic(-a - b * x)
    prior [a, b] ~ {}
    observe [0, 0, 0, 4, 4] ~ Binomial(4, logistic(a + b * x))
    P(-a / b > 0.5)"""
    x, (middle, log_b) = np.arange(-2, 3), np.meshgrid(*[np.arange(-4.99, 5, 0.02)] * 2)
    b = np.exp(log_b)  # with a = -b * (middle + 0.5); a negative slope has no mass to speak of
    eta = b[..., None] * (x - middle[..., None] - 0.5)
    w = special.expit(eta) * special.expit(-eta)
    pairs = np.einsum("...i,ij,...j", w, (x[:, None] - x) ** 2, w)
    weights = np.sqrt(pairs) * np.exp(4 * special.log_expit(np.sign(x - 0.5) * eta).sum(-1)) * b**2
    truth = weights[middle > 0].sum() / weights.sum()
    for prior in ("jeffreys", "density(sqrt(sum(w) * sum(w * x ^ 2) - sum(w * x) ^ 2))"):
        assert is_near(answer(model.format(prior)), truth, 1e-4)


CLUSTERS = "data y = concat(sin(1..150) - 4, sin(1..150), sin(1..150) + 5)\n"


@pytest.mark.parametrize(
    "model",
    [
        """param m[3] ~ Normal(0, 5); param s[3] ~ HalfNormal(2); param w[3] ~ Dirichlet([1, 1, 1])
        observe y ~ Mixture(w, [Normal(m[k], s[k]) for k in 1..3])
        P(m[1] < m[2] < m[3]) * 6""",
        """param a, b ~ Normal(0, 5); param s, t ~ HalfNormal(2); param w ~ Beta(2, 2)
        observe y[1..300] ~ Mixture([w, 1 - w], [Normal(a, s), Normal(b, t)])
        P(a < b) * 2""",
    ],
)
def test_every_labelling_of_a_mixture_is_equally_likely(model):
    found = answer(CLUSTERS + model)
    assert is_near(found, 1) and found.error < 0.1
