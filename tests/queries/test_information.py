import numpy as np
import pytest
from queries.worlds import World, assert_close, dist
from scipy import integrate, special, stats

from bayeslang import graph as g
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.results import Empirical
from bayeslang.errors import Problem
from bayeslang.queries.belief import Belief
from bayeslang.queries.divergence import kl
from bayeslang.queries.information import fisher, information

c = g.constant


@pytest.mark.parametrize(
    ("first", "second", "p", "q"),
    [
        (("Normal", 1, 2), ("Normal", 0, 3), stats.norm(1, 2), stats.norm(0, 3)),
        (("Gamma", 3, 2), ("Gamma", 2, 0.5), stats.gamma(3, scale=0.5), stats.gamma(2, scale=2)),
        (("InvGamma", 3, 2), ("InvGamma", 4, 5), stats.invgamma(3, 0, 2), stats.invgamma(4, 0, 5)),
        (("Beta", 2, 5), ("Beta", 3, 1), stats.beta(2, 5), stats.beta(3, 1)),
        (("Exponential", 2), ("Exponential", 5), stats.expon(0, 0.5), stats.expon(0, 0.2)),
        (("Exponential", 2), ("Cauchy", 0, 1), stats.expon(0, 0.5), stats.cauchy()),
        (("Normal", 0, 1), ("Gumbel", 0, 1), stats.norm(), stats.gumbel_r()),
        (("Uniform", 0, 1), ("Uniform", -1, 3), stats.uniform(), stats.uniform(-1, 4)),
        (("Poisson", 3), ("Poisson", 5), stats.poisson(3), stats.poisson(5)),
        (("Geometric", 0.3), ("Geometric", 0.6), stats.geom(0.3, -1), stats.geom(0.6, -1)),
        (("Binomial", 9, 0.3), ("Poisson", 2), stats.binom(9, 0.3), stats.poisson(2)),
    ],
)
def test_divergences(first, second, p, q):
    if hasattr(p, "pmf"):
        truth = special.rel_entr(p.pmf(np.arange(150)), q.pmf(np.arange(150))).sum()
    else:
        ends = p.ppf(1e-14), p.isf(1e-14)
        inner = [p.ppf(0.01), p.median(), p.isf(0.01), p.isf(1e-6)]
        truth = integrate.quad(
            lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *ends, points=inner
        )[0]
    assert g.value_of(kl(dist(*first), dist(*second))) == pytest.approx(truth, rel=1e-6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (dist("Normal", 0, 1), dist("Uniform", -100, 100)),
        (dist("Poisson", 2), dist("Binomial", 500, 0.1)),
        (dist("Poisson", 2), dist("Normal", 0, 1)),
        (dist("Uniform", 0, 1), dist("Bernoulli", 0.5)),
        (dist("Bernoulli", 0.5), dist("Bernoulli", 0)),
        (dist("Cauchy", 0, 1), dist("Normal", 0, 1)),
        (Mixture(c([0.5, 0.5]), [Point(c(0)), dist("Normal", 0, 1)]), dist("Normal", 0, 1)),
        (
            dist("Uniform", 0, 3),
            Mixture(c([0.5, 0.5]), [dist("Uniform", 0, 1), dist("Uniform", 2, 3)]),
        ),
    ],
)
def test_infinite_divergences(first, second):
    assert g.value_of(kl(first, second)) == np.inf


def test_words_are_matched_by_name():
    p = Categorical(c([0.2, 0.8]), levels=("a", "b"))
    q = Categorical(c([0.5, 0.1, 0.4]), levels=("b", "c", "a"))
    assert_close(kl(p, q), stats.entropy([0.2, 0.8, 0], [0.4, 0.5, 0.1]))


def test_the_information_gained_about_a_vector():
    world = World()
    a = world.param("a", dist("Normal", 0, 1))
    b = world.param("b", dist("Laplace", 0, 1))
    world.observe(1.5, dist("Normal", a + b, 1))
    pair = g.stack([a, b])
    sum_of = stats.laplace().expect

    def moment(f):
        return sum_of(lambda t: stats.norm.pdf(1.5, t, 2**0.5) * f(t))

    evidence = moment(lambda t: 1)
    squares = moment(lambda t: (1.5 - t) ** 2 / 4 + 0.5) / evidence
    truth = -squares / 2 - np.log(2 * np.pi) / 2 - np.log(evidence)
    assert_close(
        kl(Belief(world.posterior, pair), Belief(world.posterior.prior(), pair)), truth, 0.03
    )


def binomial_information(n, a, b):
    k = np.arange(n + 1)
    return (
        stats.beta(a, b).entropy()
        - stats.betabinom.pmf(k, n, a, b) @ stats.beta(a + k, b + n - k).entropy()
    )


@pytest.mark.parametrize(("n", "a", "b"), [(1, 1, 1), (7, 0.5, 0.5), (100, 2, 3), (1000, 30, 2)])
def test_trials_tell_what_their_sum_tells(n, a, b):
    world = World()
    p = world.param("p", dist("Beta", a, b))
    y = world.predict("y", dist("Bernoulli", p), (n,))
    for quantity, seen in ((p, y), (p, g.total(y)), (p / (1 - p), y)):
        assert_close(
            information(world.posterior, quantity, seen), binomial_information(n, a, b), 1e-6
        )


def mutual(joint):
    return special.rel_entr(joint, np.outer(joint.sum(1), joint.sum(0))).sum()


def test_coarse_quantities_and_coarse_results():
    world = World()
    p = world.param("p", dist("Beta", 2, 3))
    y = world.predict("y", dist("Bernoulli", p), (6,))
    k = np.arange(7)
    low = stats.beta.cdf(0.3, 2 + k, 9 - k)
    joint = stats.betabinom.pmf(k, 6, 2, 3) * np.array([low, 1 - low])
    assert_close(information(world.posterior, p > 0.3, y), mutual(joint))
    merged = np.column_stack([joint[:, :4].sum(1), joint[:, 4:].sum(1)])
    assert_close(information(world.posterior, p > 0.3, g.total(y) > 3), mutual(merged))


def test_gaussians_with_a_nuisance_and_independent_ones():
    world = World()
    a, b, other = (world.param(name, dist("Normal", 0, 2)) for name in ("a", "b", "other"))
    y = world.predict("y", dist("Normal", a + b, 1), (3,))
    assert_close(information(world.posterior, a, y), np.log(1 + 4 / (4 + 1 / 3)) / 2)
    assert_close(information(world.posterior, g.stack([a, b]), y), np.log(25) / 2)
    assert information(world.posterior, other, y).value == 0


def test_a_continuous_result():
    world = World()
    rate = world.param("rate", dist("Gamma", 3, 2))
    y = world.predict("y", dist("Exponential", rate))
    truth = stats.lomax(3, scale=2).entropy() - 1 + special.digamma(3) - np.log(2)
    assert_close(information(world.posterior, rate, y), truth)
    assert_close(information(world.posterior, rate, g.log(y)), truth, 1e-6)


def test_a_nuisance_with_no_closed_form():
    world = World()
    a, b = world.param("a", dist("Beta", 2, 2)), world.param("b", dist("Beta", 3, 2))
    y = world.predict("y", dist("Binomial", 5, a * b))
    x, w = np.polynomial.legendre.leggauss(60)
    x, w = (x + 1) / 2, w / 2
    chances = stats.binom.pmf(np.arange(6)[:, None, None], 5, np.outer(x, x))
    joint = chances @ (w * stats.beta.pdf(x, 3, 2)) * w * stats.beta.pdf(x, 2, 2)
    assert_close(information(world.posterior, a, y), mutual(joint), 1e-5)


def test_a_nuisance_that_the_data_tie_to_the_quantity():
    world = World()
    a, b = (world.param(name, dist("Normal", 0, 1)) for name in "ab")
    world.observe(0.0, dist("Normal", a - b, 1))
    y = world.predict("y", dist("LogNormal", a + b, 1))
    assert_close(information(world.posterior, a, y), -np.log(1 - 1 / (2 / 3 * 3)) / 2, 1e-3)
    assert_close(information(world.posterior, 2 * a + b, y), -np.log(1 - 9 / 14) / 2, 0.05)


def test_simulated_results_have_an_error():
    world = World()
    slope, x = world.param("slope", dist("Normal", 0, 1)), np.array([1, -2, 0.5])
    y = world.predict("y", dist("LogNormal", slope * x, 1))
    assert_close(information(world.posterior, slope, y), np.log(1 + x @ x) / 2, 0.06)


def test_a_statistic_with_no_known_law():
    world = World()
    k = world.param("k", dist("Bernoulli", 0.5))
    y = world.predict("y", dist("Normal", k, 1), (5,))
    below = stats.norm.cdf([1.5, 0.5]) ** 5
    found = information(world.posterior, k, g.reduce("max", y) > 1.5)
    assert_close(found, mutual(np.array([below, 1 - below]) / 2), 0.01)


def test_fisher_information():
    world = World()
    beta = world.param("beta", dist("Normal", 0, 1), (2,))
    x = np.array([[1, 0.5], [1, -1], [1, 2]])
    y = world.predict("y", dist("Poisson", g.exp(g.matmul(x, beta))))
    truth = x.T * np.exp(x @ [0.2, -0.3]) @ x
    assert_close(fisher(world.posterior, y, beta, [0.2, -0.3]), truth)
    assert_close(fisher(world.posterior, y, g.take(beta, [1, 0]), [-0.3, 0.2]), truth[::-1, ::-1])
    p = world.param("p", dist("Beta", 1, 1))
    z = world.predict("z", dist("Binomial", 10, p))
    assert_close(fisher(world.posterior, z, p, 0.2), 10 / 0.16)
    for parameters, point in ((p, 1.5), (p, [0.1, 0.2]), (2 * p, 0.1)):
        with pytest.raises(Problem):
            fisher(world.posterior, z, parameters, point)


def test_some_elements_of_a_vector():
    world = World()
    share = world.param("share", dist("Dirichlet", [2, 3, 4]))
    counts = world.predict("counts", dist("Multinomial", 8, share))
    found = information(world.posterior, g.take(share, 0), counts)
    assert_close(found, binomial_information(8, 2, 7), 0.02)
    p = world.param("p", dist("Beta", 2, 2), (3,))
    y = world.predict("y", dist("Binomial", 4, g.take(p, [0, 2])))
    assert_close(
        information(world.posterior, g.take(p, [0, 2]), y), 2 * binomial_information(4, 2, 2), 0.01
    )


def test_a_result_that_reveals_the_quantity_is_refused():
    world = World()
    p = world.param("p", dist("Beta", 2, 2))
    with pytest.raises(Problem, match="too much"):
        information(world.posterior, p, p)


def test_a_huge_sample_tells_what_fisher_information_foresees():
    world = World()
    p = world.param("p", dist("Beta", 4, 6))
    y = world.predict("y", dist("Binomial", 1e6, p))
    log_spread = special.digamma([4, 6]).sum() - 2 * special.digamma(10)
    truth = stats.beta(4, 6).entropy() + (np.log(1e6 / (2 * np.pi * np.e)) - log_spread) / 2
    assert_close(information(world.posterior, p, y), truth, 1e-3)


def test_gaussians_that_repeat_or_have_next_to_no_noise():
    world = World()
    m, wide = world.param("m", dist("Normal", 0, 1)), world.param("wide", dist("Normal", 0, 1e9))
    y, sharp = (world.predict("y", dist("Normal", mean, 1)) for mean in (m, wide))
    assert_close(information(world.posterior, g.stack([m, 2 * m]), y), np.log(2) / 2)
    assert_close(information(world.posterior, m, g.stack([y, y])), np.log(2) / 2)
    assert_close(information(world.posterior, wide, sharp), np.log(1e9), 1e-5)


def test_a_function_of_the_quantity_tells_its_own_entropy():
    world = World()
    k = world.param("k", dist("Binomial", 5, 0.3))
    truth = stats.bernoulli(stats.binom.sf(2, 5, 0.3)).entropy()
    assert_close(information(world.posterior, k, k > 2), truth)


def test_a_divergence_that_a_few_draws_rule_is_refused():
    with pytest.raises(Problem, match="may be infinite"):
        kl(dist("MvStudentT", 1, [0, 0], np.eye(2)), dist("MvNormal", [0, 0], np.eye(2)))


def belief_in(function, *law):
    world = World()
    x = world.param("x", dist(*law))
    return Belief(world.posterior, function(x))


def test_the_entropy_of_a_function_that_turns():
    assert_close(belief_in(g.square, "Normal", 0, 1).entropy(), stats.chi2(1).entropy())

    # With s = sqrt(1 - 4y), the density of y = p(1 - p) is 12 y / s, and dy = s ds / 2.
    def term(s):
        return -1.5 * (1 - s * s) * np.log(3 * (1 - s * s) / s)

    found = belief_in(lambda p: p * (1 - p), "Beta", 2, 3).entropy()
    assert_close(found, integrate.quad(term, 0, 1)[0], 1e-6)


def test_the_entropy_of_a_function_that_rounds_to_its_limit():
    x = stats.norm(0, 10)
    stretch = integrate.quad(lambda t: 2 * x.pdf(t) * (t + 2 * np.log1p(np.exp(-t))), 0, 150)[0]
    assert_close(belief_in(g.logistic, "Normal", 0, 10).entropy(), x.entropy() - stretch)


def test_an_entropy_out_of_reach_is_refused():
    with pytest.raises(Problem) as caught:
        belief_in(g.logistic, "Normal", 0, 1000).entropy()
    assert caught.value.kind == "unreliable"


@pytest.mark.parametrize("truth", [stats.norm(), stats.expon(), stats.cauchy(), stats.chi2(1)])
def test_the_entropy_of_draws(truth):
    draws = truth.rvs(100_000, random_state=0)
    found = Empirical(draws, np.ones(len(draws)), truth.support()).entropy()
    assert g.value_of(found) == pytest.approx(truth.entropy(), abs=0.015)


def test_the_density_where_a_function_folds():
    found = belief_in(g.absolute, "Normal", 0.5, 1).log_density(c(0.0))
    assert_close(found, stats.foldnorm(0.5).logpdf(0))
    assert belief_in(g.square, "Normal", 0.5, 1).log_density(c(0.0)).value == np.inf


@pytest.mark.parametrize("fold", [g.absolute, g.square])
@pytest.mark.parametrize(("first", "second"), [(1, 10), (10, 1)])
def test_a_fold_keeps_the_divergence_of_symmetric_laws(fold, first, second):
    found = kl(belief_in(fold, "Normal", 0, first), belief_in(fold, "Normal", 0, second))
    assert_close(found, np.log(second / first) + ((first / second) ** 2 - 1) / 2, 1e-6)


def test_the_density_of_a_difference_at_its_corner():
    world = World()
    a, b = (world.param(name, dist("Gamma", 1, 1)) for name in "ab")
    assert_close(Belief(world.posterior, a - b).log_density(c(0.0)), stats.laplace.logpdf(0))
