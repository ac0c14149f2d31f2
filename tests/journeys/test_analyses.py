"""Whole analyses of many kinds, against values that were worked out with NumPy and SciPy."""

import numpy as np
import pytest

import bayeslang

# Each entry is a script and its queries' values. The comment says how the values were found.
ANALYSES = {
    # A sum over N, with p integrated as a Beta.
    "capture_recapture": (
        """
        data caught = [30, 22, 29, 26]
        data distinct = 71
        param N in distinct..inf ~ density(1 / N)
        param p ~ Beta(1, 1)
        factor lgamma(N + 1) - lgamma(N - distinct + 1)
        factor sum(caught) * log(p) + (4 * N - sum(caught)) * log(1 - p)
        """,
        {
            "E(N)": 99.965743,
            "P(N > 120)": 0.03659312,
            "E(p)": 0.2713474,
            "median(N)": 99.0,
            "E(N * p)": 26.864326,
        },
    ),
    # A sum over the 32 states.
    "bayesian_network": (
        """
        param old ~ Bernoulli(0.3)
        param leak ~ Bernoulli(if old then 0.2 else 0.03)
        param clog ~ Bernoulli(if old then 0.25 else 0.1)
        param low ~ Bernoulli(1 - 0.98 * 0.2 ^ leak * 0.4 ^ clog)
        param damp ~ Bernoulli(if leak then 0.7 else 0.1)
        param alarm ~ Bernoulli(if low or damp then 0.9 else 0.05)
        observe alarm == 1
        """,
        {
            "P(leak)": 0.26173069,
            "P(leak given clog and not damp)": 0.061495519,
            "E(leak + clog given old)": 0.87901833,
            "log_evidence()": -1.3279421,
        },
    ),
    # x integrated by algebra, then Gauss-Legendre over a, b and s.
    "measurement_error": (
        """
        data w = [-1.9, -1.1, -0.6, 0.1, 0.4, 0.9, 1.3, 2.2]
        data y = [-1.4, -1.2, 0.5, 0.6, 1.9, 1.5, 3.1, 3.6]
        param x[8] ~ Normal(0, 1.5)
        param a, b ~ Normal(0, 3)
        param s ~ HalfNormal(1)
        observe w ~ Normal(x, 0.4)
        observe y ~ Normal(a + b * x, s)
        """,
        {
            "E(b)": 1.4000435,
            "E(s)": 0.34418544,
            "E(x[8])": 1.9873331,
            "log_evidence()": -25.433397,
        },
    ),
    # Gauss-Legendre over mu and sigma.
    "truncated_sample": (
        """
        data height = [171, 174, 170.5, 178, 183, 172, 176, 175, 181, 173]
        param mu ~ Normal(170, 10)
        param sigma ~ LogNormal(2, 0.4)
        observe height ~ Truncated(Normal(mu, sigma), lo = 170)
        predict anyone ~ Normal(mu, sigma)
        predict recruit ~ Truncated(Normal(mu, sigma), lo = 170)
        """,
        {
            "E(mu)": 166.9779,
            "E(sigma)": 7.9888042,
            "P(anyone < 170)": 0.58572394,
            "E(recruit)": 175.70827,
            "P(recruit > 185)": 0.047084871,
            "log_evidence()": -27.574536,
        },
    ),
    # For each k and each side, m by algebra and s by Gauss-Legendre.
    "change_of_level_and_spread": (
        """
        data y = [5.1, 4.8, 5.3, 4.9, 5.2, 5.0, 6.1, 4.2, 7.3, 5.9, 7.8, 4.6]
        param k ~ DiscreteUniform(2, 10)
        param m[2] ~ Normal(5, 2)
        param s[2] ~ HalfNormal(2)
        let regime = if (1..12) <= k then 1 else 2
        observe y ~ Normal(m[regime], s[regime])
        """,
        {
            "P(k == 6)": 0.72591682,
            "E(s[2])": 1.6592713,
            "E(m[2] - m[1])": 0.81094509,
            "log_evidence()": -18.327444,
        },
    ),
    # Gauss-Legendre over a, b and log s.
    "robust_regression": (
        """
        data x = [-4, -3, -2, -1, 0, 1, 2, 3, 4]
        data y = [-1.1, -0.4, 0.3, 1.4, 1.9, 2.9, 3.4, -3.0, 5.2]
        param a, b ~ Normal(0, 5)
        param s ~ Exponential(1)
        observe y ~ StudentT(3, a + b * x, s)
        predict next ~ StudentT(3, a + b * 5, s)
        """,
        {
            "E(b)": 0.78067332,
            "E(s)": 0.30664679,
            "P(next > 6.5)": 0.092393088,
            "log_evidence()": -19.432848,
        },
    ),
    # SciPy's quad over a.
    "dose_finding": (
        """
        data skeleton = [0.05, 0.12, 0.25, 0.4, 0.55]
        param a ~ Normal(0, 1.16)
        let toxicity = skeleton ^ exp(a)
        observe [0, 0, 1, 2] ~ Binomial([3, 3, 6, 3], toxicity[1..4])
        """,
        {
            "E(toxicity)": [0.051179771, 0.11136802, 0.2248608, 0.3629785, 0.50957543],
            "P(toxicity[4] > 0.33)": 0.59606413,
            "P(argmin(abs(toxicity - 0.25)) == 3)": 0.44203937,
            "decide(d in 1..5 loss (toxicity[d] - 0.25) ^ 2).expected": 0.012117026,
        },
    ),
    # A Kalman filter at each Gauss-Legendre node of q and r.
    "local_linear_trend": (
        """
        data y = [10.2, 11.1, 12.5, 13.1, missing, 16.4, 18.3, 19.6, 22.0, 23.9]
        param level[12]
        param slope[12]
        param q ~ HalfNormal(0.5)
        param r ~ HalfNormal(1)
        prior level[1] ~ Normal(10, 5)
        prior slope[1] ~ Normal(0, 2)
        for t in 2..12 {
          prior slope[t] ~ Normal(slope[t - 1], q)
          prior level[t] ~ Normal(level[t - 1] + slope[t - 1], 0.2)
        }
        observe y ~ Normal(level[1..10], r)
        """,
        {
            "E(q)": 0.35462476,
            "E(level[12])": 27.745536,
            "sd(level[12])": 1.223061,
            "P(slope[12] > 2)": 0.44985637,
            "log_evidence()": -12.916694,
        },
    ),
    # Each ward's effect on an even grid, inside Gauss-Legendre over mu and tau.
    "multilevel_rates_with_exposure": (
        """
        data d = {
          ward: ["a", "b", "c", "d", "e", "f"]
          falls: [2, 11, 4, 19, 0, 7]
          days: [410, 950, 820, 1010, 230, 760]
        }
        param mu ~ Normal(-5, 1)
        param tau ~ HalfNormal(0.7)
        param u[d.ward] ~ Normal(0, tau)
        observe d.falls ~ Poisson(d.days * exp(mu + u[d.ward]))
        """,
        {
            "E(mu)": -4.8291297,
            "E(tau)": 0.58031775,
            'E(1000 * exp(mu + u["e"]))': 6.150717,
            "log_evidence()": -17.351865,
        },
    ),
    # Gauss-Legendre over the two differences from ash.
    "paired_comparisons": (
        """
        data games = {
          home: ["ash", "ash", "elm"], away: ["elm", "oak", "oak"]
          won: [6, 4, 2], played: [8, 9, 7]
        }
        param skill[["ash", "elm", "oak"]] ~ Normal(0, 1)
        let edge = skill[games.home] - skill[games.away]
        observe games.won ~ Binomial(games.played, logit = edge)
        predict rematch ~ Bernoulli(logit = skill["ash"] - skill["elm"])
        """,
        {
            'E(skill["ash"])': 0.24340516,
            "P(rematch == 1)": 0.68454303,
            'P(argmax(skill) == "ash")': 0.41563862,
            "log_evidence()": -5.8084747,
        },
    ),
    # Beta-binomial sums, and the Normal loss integral.
    "value_of_a_pilot_study": (
        """
        fn profit(p) = 1000 * (p - 0.32)
        model pilot(n) {
          param p ~ Beta(3, 7)
          predict sold ~ Binomial(n, p)
          let choice = decide given sold utility {launch: profit(p), drop: 0}
        }
        param gain ~ Normal(1, 4)
        predict trial ~ Normal(gain, 10 / sqrt(25))
        """,
        {
            "[pilot(n).choice.evsi - 0.3 * n for n in [5, 20, 40, 80]]": [
                22.975524,
                31.34091,
                29.37903,
                20.136546,
            ],
            "pilot(5).choice.evpi": 47.303595,
            "decide(given trial utility {adopt: gain, keep: 0}).evsi": 0.98269301,
        },
    ),
    # For each of the four models, the coefficients by algebra and s by Gauss-Legendre.
    "model_averaging": (
        """
        data x1 = [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]
        data x2 = [-1, -1.2, 0.3, -0.2, 0.9, 0.1, 1.1]
        data y = [0.2, 0.1, 1.3, 0.8, 1.9, 1.4, 2.3]
        param use1, use2 ~ Bernoulli(0.5)
        param a, b1, b2 ~ Normal(0, 2)
        param s ~ HalfNormal(1)
        observe y ~ Normal(a + use1 * b1 * x1 + use2 * b2 * x2, s)
        """,
        {
            "P(use1)": 0.17276338,
            "E(use1 * b1)": 0.030599291,
            "E(a + use1 * b1 * 2 + use2 * b2)": 2.0982075,
            "E(b1 given use1 == 1)": 0.17711676,
            "log_evidence()": -5.8977138,
        },
    ),
    # v integrated by algebra, then Gauss-Legendre over nu and log typical.
    "hierarchical_variances": (
        """
        data lab = [1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4]
        data error = [0.3, -0.5, 0.1, 1.9, -2.4, 0.8, -1.1, 0.7, -0.9, 0.2, 3.1, -1.6]
        param nu ~ Gamma(4, 1)
        param typical ~ LogNormal(0, 1)
        param v[4] ~ InvGamma(nu / 2, nu * typical / 2)
        observe error ~ Normal(0, var = v[lab])
        """,
        {
            "E(nu)": 3.6800799,
            "E(v[2])": 2.9463981,
            "P(v[2] > v[1])": 0.9018862,
            "log_evidence()": -21.692522,
        },
    ),
    # The closed-form survival function, and Gauss-Legendre over log a and b.
    "censored_family_of_ones_own": (
        """
        logdensity Gompertz(t in (0, inf) | a, b) = log(a) + b * t - a / b * (exp(b * t) - 1)
        param a ~ LogNormal(-3, 1)
        param b ~ Gamma(2, 5)
        data years = [3.1, 5.4, 6.2, 7.7, 4.9, 8, 8]
        observe years ~ Censored(Gompertz(a, b), hi = 8)
        predict life ~ Gompertz(a, b)
        """,
        {
            "E(b)": 0.31742682,
            "P(life > 10)": 0.1368503,
            "median(life)": 6.4662381,
            "E(life)": 6.5517346,
            "log_evidence()": -15.207005,
        },
    ),
    # Gauss-Legendre over m and s, with both days' data at once.
    "sequential_updating": (
        """
        model monday {
          param m ~ Cauchy(0, 2)
          param s ~ HalfNormal(2)
          observe [1.2, 2.9, 2.1] ~ Normal(m, s)
        }
        model tuesday {
          param m
          param s in (0, inf)
          prior [m, s] ~ posterior([monday.m, monday.s])
          observe [3.3, 1.7, 2.6, 2.4] ~ Normal(m, s)
        }
        """,
        {
            "E(tuesday.m)": 2.2513794,
            "E(tuesday.s)": 0.89515715,
            "log_evidence(tuesday)": -5.2916645,
        },
    ),
    # A forward filter over a fine grid of h, at each Gauss-Legendre node of s.
    "random_walk_behind_counts": (
        """
        param h[30]
        param s ~ HalfNormal(0.5)
        prior h[1] ~ Normal(1, 1)
        prior h[2..30] ~ Normal(h[1..29], s)
        observe round(3 + 2 * sin((1..30) ^ 2) + sin((1..30) / 4)) ~ Poisson(exp(h))
        """,
        {"E(s)": 0.10356, "log_evidence()": -59.952},
    ),
}


@pytest.mark.filterwarnings("ignore::bayeslang.Note")
@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_agrees_with_independent_values(name):
    script, expected = ANALYSES[name]
    fit = bayeslang.run(script)
    for query, value in expected.items():
        answer = fit.ask(query)
        error = 0 if answer.error is None else answer.error
        size = np.abs(value)
        assert np.all(np.abs(answer.value - np.array(value)) <= 3 * error + 1e-6 * size), query
        assert np.all(error <= 0.07 * size), f"{query} is too rough to be of use"
