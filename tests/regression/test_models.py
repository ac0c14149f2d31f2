"""Terms, default priors, predictions and `source`, against the algebra of Normal models."""

import json

import numpy as np
import pytest
from language.scripting import agrees, outputs, value
from regression.calibration import ranks
from scipy import interpolate, special, stats

from bayeslang.display.outputs import output_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import from_python

N, RNG = 40, np.random.default_rng(5)
X, Z, K = RNG.uniform(0, 4, N), RNG.normal(size=N), np.arange(N) % 5 + 1
G, H = np.array(list("bac"))[np.arange(N) % 3], np.array(list("uv"))[np.arange(N) // 3 % 2]
Y = np.sin(2 * X) + (G == "b") + 0.3 * K + RNG.normal(0, 0.5, N)
COLUMNS = {"y": Y, "x": X, "z": Z, "k": K, "g": G, "h": H}
KNOWN = "coef: Normal(0, 2), sigma: Point(0.5)"


def table(**changes):
    entries = [f"{key}: {json.dumps(x.tolist())}" for key, x in (COLUMNS | changes).items()]
    return f"{{{', '.join(entries)}}}".replace("NaN", "missing")


def fit(call, query, **changes):
    return value(f"data d = {table(**changes)}\nlet m = regress({call})\n{query}")


def same(column):
    return np.equal.outer(column, column)


ONE = {"Intercept": np.ones(N)}
GB, GC, HV = G == "b", G == "c", H == "v"
BY_G = {f"g[{level}]": level == G for level in "abc"}
# The right side; its coefficients with their columns; the covariance that unit group effects add.
TERMS = {
    "1": (ONE, 0),
    "x + g": (ONE | {"x": X, "g[b]": GB, "g[c]": GC}, 0),
    "x:h + x * z - z": (ONE | {"x": X, "x:h[v]": X * HV, "x:z": X * Z}, 0),
    "g * h": (
        ONE | {"g[b]": GB, "g[c]": GC, "h[v]": HV, "g[b]:h[v]": GB & HV, "g[c]:h[v]": GC & HV},
        0,
    ),
    "0 + g + h": (BY_G | {"h[v]": HV}, 0),
    "-1 + h / x": ({"h[u]": ~HV, "h[v]": HV, "h[u]:x": X * ~HV, "h[v]:x": X * HV}, 0),
    "(x + z + k) ^ 2 - z:x": (ONE | {"x": X, "z": Z, "k": K, "x:k": X * K, "z:k": Z * K}, 0),
    'log(x) + I(z > 0) + "k"': (ONE | {"log(x)": np.log(X), "I(z > 0)": Z > 0, "k": K}, 0),
    "C(k, base = 2)": (ONE | {f"C(k)[{j}]": j == K for j in (1, 3, 4, 5)}, 0),
    "0 + columns(x, z)": ({"columns(x, z)[1]": X, "columns(x, z)[2]": Z}, 0),
    "(1 | k)": (ONE, same(K)),
    "(1 | g / h)": (ONE, same(G) * (1 + same(H))),
    "(x || k) + (0 + z | g)": (ONE, same(K) * (1 + np.outer(X, X)) + same(G) * np.outer(Z, Z)),
}


@pytest.mark.parametrize("terms", TERMS)
def test_terms_give_their_columns(terms):
    columns, groups = TERMS[terms]
    design, priors = (
        np.column_stack([*columns.values()]) * 1.0,
        KNOWN + ", sd: Point(1)" * ("|" in terms),
    )
    cov = 4 * design @ design.T + groups + 0.25 * np.eye(N)
    query = "[labels(m.coef), concat(values(E(m.coef)), log_evidence(m))]"
    labels, found = fit(f"y ~ {terms}, d, priors = {{{priors}}}", query)
    coef = 4 * design.T @ np.linalg.solve(cov, Y)
    assert labels == list(columns)
    assert agrees(found, [*coef, stats.multivariate_normal(cov=cov).logpdf(Y)])


def test_an_offset_has_no_coefficient():
    found = fit(f"y ~ offset(2 * z), d, priors = {{{KNOWN}}}", 'E(m.coef["Intercept"])')
    assert agrees(found, np.sum(Y - 2 * Z) / (N + 1 / 16))


def test_a_smooth_is_a_penalised_spline():
    found = fit(
        'y ~ s(x, k = 9), d, priors = {coef: flat, sigma: Point(0.5), "sd(s(x))": Point(1)}',
        "E(m.expected())",
    )
    knots = X.min() + np.ptp(X) / 6 * np.arange(-3, 10)
    basis = interpolate.BSpline.design_matrix(X, knots, 3, extrapolate=True).toarray()
    bends = np.diff(np.eye(9), 2, axis=0)
    pull, penalty = basis.T @ (Y - found), bends.T @ bends @ np.linalg.lstsq(basis, found)[0]
    assert (pull / penalty).min() > 0 and np.allclose(pull / penalty, pull[0] / penalty[0])


def test_gp_is_close_to_the_exact_process():
    priors, new = (
        '"sd(gp(x))": Point(1.5), "length(gp(x))": Point(0.8), sigma: Point(0.5)',
        [0.3, 2, 5],
    )
    found = fit(f"y ~ 0 + gp(x), d, priors = {{{priors}}}", f"E(m.expected({{x: {new}}}))")
    cross, own = (2.25 * np.exp(-(np.subtract.outer(x, X) ** 2) / 1.28) for x in (new, X))
    assert np.allclose(found, cross @ np.linalg.solve(own + 0.25 * np.eye(N), Y), atol=1e-4)


def test_mo_shares_out_a_rise():
    priors = '"mo(k)": Point(0.5), "shares(mo(k))": Dirichlet([1, 2, 3, 4]), sigma: Point(1e9)'
    found = fit(f"y ~ 0 + mo(k), d, priors = {{{priors}}}", "mean(prior m.expected({k: 1..5}))")
    assert np.allclose(found, [0, 0.2, 0.6, 1.2, 2], atol=0.01)


def test_the_default_is_a_g_prior():
    design = np.column_stack([np.ones(N), X, HV, X * HV])
    shrunk = 1 / (1 + 0.25 / (N * 2.5**2 * Y.var()))
    coef = np.linalg.lstsq(design, Y.mean() + shrunk * (Y - Y.mean()))[0]
    assert agrees(fit("y ~ x * h, d, priors = {sigma: Point(0.5)}", "values(E(m.coef))"), coef)


def test_a_named_prior_leaves_the_others_as_they_were():
    query = 'let p = prior m.coef\n[sd(p["Intercept"]), sd(p["z"]), sd(p["x"])]'
    *before, _ = fit("y ~ x + z, d", query)
    assert agrees(fit("y ~ x + z, d, priors = {x: Normal(0, 7)}", query), [*before, 7])


@pytest.mark.parametrize(
    "call",
    [
        "y ~ x * h + I(x ^ 2), d",
        "y ~ s(x), d",
        "y ~ x + (x | k), d",
        "y ~ gp(x, k = 8), d",
        "y ~ x, sigma ~ x, d, family = StudentT",
    ],
)
def test_default_priors_do_not_depend_on_units_or_origins(call):
    query = 'E(m.effect("x"))'
    first, second = (
        outputs(f"data d = {table(**columns)}\nlet m = regress({call})\n{query}")[-1].value
        for columns in ({}, {"x": 5 + X / 1000, "y": 3e9 + 1e7 * Y})
    )
    error = np.hypot(first.error, second.error / 1e10)
    assert abs(first.value - second.value / 1e10) < 3 * error + 1e-5


def test_default_priors_are_calibrated():
    for name in ("linear", "logistic"):
        found = [ranks(name, seed)["coef[4]"] for seed in range(20)]
        assert stats.kstest(found, "uniform").pvalue > 0.001


def test_weights_are_repeated_rows():
    weights = np.arange(N) % 4
    repeated = {key: np.repeat(column, weights) for key, column in COLUMNS.items()}
    query = 'concat(values(E(m.coef)), log_evidence(m), E(m.effect("x")))'
    found = fit("y ~ x * h, d, weights = w", query, w=weights)
    assert agrees(found, fit("y ~ x * h, d", query, **repeated), 1e-6)


def test_rows_with_a_gap_in_a_used_column_are_left_out():
    script = "data d = {y: [1, 2, missing, 3, 5], x: [0, 1, 2, missing, 4], z: rep(missing, 5)}\n"
    note, coef = outputs(
        script + "let m = regress(y ~ x, d, priors = {coef: flat, sigma: Point(1)})\nE(m.coef)"
    )
    assert note.notes == ("Left out 2 of 5 rows for a gap in y or x.",)
    assert np.allclose(coef.value.value.value, [1, 1])


def test_a_word_is_not_taken_for_the_column_of_that_name():
    call = 'y ~ I(h == "v") + log("x"), d, priors = {coef: Point(1)}'
    assert agrees(fit(call, "E(m.expected())", v=np.full(N, np.nan)), 1 + HV + np.log(X))


def test_a_posterior_is_a_prior_by_label():
    first = f"regress(y ~ z + x, d[1..20], priors = {{{KNOWN}}})"
    call = f"y ~ x + z, d[21..40], priors = {{coef: posterior({first}.coef), sigma: Point(0.5)}}"
    design = np.column_stack([np.ones(N), X, Z])
    coef = np.linalg.solve(design.T @ design + np.eye(3) / 16, design.T @ Y)
    assert agrees(fit(call, "E(m.coef)"), coef)


def test_new_rows_are_scaled_as_the_fitted_ones():
    call = "y ~ I(standardize(x) ^ 2) + I(z - mean(z)) + g, d, priors = {coef: Point(1)}"
    expected = 1 + ((np.array([1, 9]) - X.mean()) / X.std(ddof=1)) ** 2 + 5 - Z.mean() + 1
    assert agrees(fit(call, 'E(m.expected({x: [1, 9], z: 5, g: "c"}))'), expected)


def test_an_unseen_group_is_one_new_draw():
    call = "y ~ x + (1 | k), d, priors = {coef: Point(1), sd: Point(3), sigma: Point(4)}"
    query = """fn at(x, k) = m.expected({x: x, k: k})[1]
        [sd(at(0, 9)), sd(at(0, 9) + at(1, 9)), sd(at(0, 9) + at(1, "other")),
        sd(m.predict({x: 0, k: 9})[1]), sd(at(0, 2)), E(m.expected({x: 2}, groups = false)[1])]"""
    assert agrees(fit(call, query), [3, 6, 18**0.5, 5, (1 / 9 + 8 / 16) ** -0.5, 3])


def test_centred_groups_are_reported_as_written():
    query = """let g = m.groups.k; let new = m.expected({x: [0, 1], k: 9}) - m.coef["Intercept"]
        let rise = m.expected({x: 3, k: 2})[1] - m.expected({x: 3}, groups = false)[1]
        let shared = g.sd["Intercept"] * (g.sd["Intercept"] + g.corr["x", "Intercept"] * g.sd["x"])
        E([rise - g.effects[2, "Intercept"] - 3 * g.effects[2, "x"], new[1] * new[2] - shared])"""
    found = outputs(f"data d = {table()}\nlet m = regress(y ~ (x | k), d)\n{query}")[-1].value
    assert (np.abs(found.value) <= 3 * found.error + 1e-9).all()


def test_effects_are_averages_on_the_scale_of_the_outcome():
    call = "y > 1 ~ log(x) + g + I(z > 0), d, family = Bernoulli, priors = {coef: Point(0.5)}"
    rest = 0.5 * (1 + np.log(X) + (Z > 0))
    share = special.expit(rest + 0.5 * (G != "a"))
    contrast = np.mean(special.expit(rest + 0.5) - special.expit(rest))
    expected = {"x": np.mean(share * (1 - share) * 0.5 / X), "g": [contrast, contrast]}
    assert agrees(fit(call, '{x: E(m.effect("x")), g: E(m.effect("g"))}'), expected, 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        "y ~ f(x) * g + (1 | g:h), d, priors = {sd: Truncated(Normal(0, 1), 0, 2)}, weights = k",
        'y ~ "x\\")\\n#" + s(x, k = 6), d, priors = {coef: Laplace(0, 1)}',
        "k ~ x, d, family = OrderedLogistic",
    ],
)
def test_the_source_runs_alone_and_has_the_same_evidence(call):
    words = np.array(['") + 1 #', "ends in \\", "two\nlines"])[np.arange(N) % 3]
    columns = {key: x.tolist() for key, x in (COLUMNS | {"g": words, 'x")\\n#': Z}).items()}
    session = Interpreter(overrides={"d": from_python(columns, "d")})
    script = f"fn f(x) = x ^ 2\nlet m = regress({call})\nlog_evidence(m)\nsource(m)"
    first, source = (output.value for output in outputs(script, interpreter=session))
    second = outputs(source.levels[0].replace("\nposterior", "\nlog_evidence()"))[-1].value
    assert abs(first.value - second.value) <= 3 * np.hypot(first.error, second.error) + 1e-9


def test_the_summary_names_coefficients_and_lists_priors():
    call = "y ~ g + (x | k), d, priors = {corr: 3, sd: HalfNormal(2)}"
    shown = output_text(outputs(f"data d = {table()}\nposterior regress({call})")[-1], Terminal())
    for words in ("g[b]", "sd(k)[x]", "corr(k)[Intercept, x]", "HalfNormal(2)", "LKJ(2, 3)"):
        assert shown.count(f"\n{words}") or words in shown.partition("Priors")[2]
    assert "[x, Intercept]" not in shown


@pytest.mark.parametrize(
    "call",
    ["y ~ x * g, d", "g ~ x, d, family = Categorical", "k ~ x, d, family = Binomial, trials = 5"],
)
def test_the_picture_has_a_panel_for_each_predictor(call, tmp_path):
    script = f'data d = {table()}\nplot regress({call}) to "m.svg"'
    output = outputs(script, tmp_path)[-1]
    output_text(output, Terminal())
    assert (tmp_path / "m.svg").read_text().count('<g id="axes_') == 1 + ("*" in call)


def test_the_mean_needs_no_column_that_only_the_spread_takes():
    se = np.linspace(0.5, 2, N)
    call = "y ~ 1, sigma ~ 0 + offset(log(se)), d, priors = {coef: Normal(0, 2)}"
    right = (Y / se**2).sum() / (1 / 4 + (1 / se**2).sum())
    assert fit(call, "E(m.expected({x: 1}))[1]", se=se) == pytest.approx(right)


@pytest.mark.parametrize("term", ["floor(k / 2)", "I(k * (k > 3))"])
def test_an_effect_is_refused_where_a_row_lies_on_a_jump(term):
    with pytest.raises(Problem, match="jumps at k = [23], so the outcome has no slope"):
        fit(f"y ~ k + {term}, d", 'm.effect("k")')


def test_an_effect_at_a_kink_is_the_mean_of_both_slopes():
    found = fit("y ~ 0 + max(k - 3, 0), d, priors = {coef: Point(2)}", 'E(m.effect("k"))')
    assert found == pytest.approx(2 * np.mean((K > 3) + (K == 3) / 2))
