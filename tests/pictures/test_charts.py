"""What the pictures hold, against algebra and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayeslang.display.plots.columns import thinned
from bayeslang.display.plots.marks import Band, Bars, Dots, Line, Look
from bayeslang.errors import Problem

COIN = "param p ~ Beta(2, 38)\nobserve 12 ~ Binomial(120, p)\n"
# The posterior has precision [[2, 1], [1, 2]] and mean [1, 1].
PAIR = "param a, b ~ Normal(0, 1)\nobserve 3 ~ Normal(a + b, 1)\n"
COVARIANCE = np.array([[2, -1], [-1, 2]]) / 3


def marked(chart, start, panel=0):
    return next(mark for mark in chart.panels[panel].marks if mark.label.startswith(start))


def assert_proportional(mark, function):
    ratio = (mark.y / function(mark.x))[1:-1]
    assert_allclose(ratio, ratio[0], rtol=1e-5)


def test_a_parameter_shows_prior_likelihood_posterior_and_region(chart):
    found, exact = chart(COIN + "plot p"), stats.beta(14, 146)
    prior, posterior = marked(found, "prior"), marked(found, "posterior")
    assert_allclose(prior.y, stats.beta.pdf(prior.x, 2, 38), atol=1e-9)
    assert_allclose(posterior.y, exact.pdf(posterior.x), atol=1e-9)
    assert_proportional(marked(found, "likelihood"), lambda p: stats.binom.pmf(12, 120, p))
    low, high = marked(found, "95% HPD").x[[0, -1]]
    assert exact.cdf(high) - exact.cdf(low) == pytest.approx(0.95)
    assert exact.pdf(low) == pytest.approx(exact.pdf(high))


def test_the_likelihood_integrates_other_parameters_out(chart):
    likelihood = marked(chart(PAIR + "plot a"), "likelihood")
    assert_proportional(likelihood, lambda a: stats.norm.pdf(3, a, 2**0.5))


def test_a_sampler_leaves_prior_and_likelihood_exact(chart):
    found = chart(COIN + "use metropolis\nplot p")
    assert_proportional(marked(found, "prior"), stats.beta(2, 38).pdf)
    assert_proportional(marked(found, "likelihood"), lambda p: stats.binom.pmf(12, 120, p))


def test_an_improper_prior_shows_its_shape(chart):
    found = chart("param r in (0, inf) ~ jeffreys\nobserve [3, 1, 5] ~ Poisson(r)\nplot r")
    assert_proportional(marked(found, "prior (scaled)"), lambda r: r**-0.5)


@pytest.mark.parametrize("subject", ["p / (1 - p)", "posterior p / (1 - p)"])
def test_an_expression_is_named_as_written(chart, subject):
    assert chart(f"{COIN}plot {subject}").panels[0].x.label == "p / (1 - p)"


def test_a_small_far_peak_is_shown_and_shaded(chart):
    panel = chart("plot Mixture([0.92, 0.08], [Normal(0, 1), Normal(60, 1)])").panels[0]
    near, far = (mark for mark in panel.marks if isinstance(mark, Band))
    assert near.x[0] < 0 < near.x[-1] < far.x[0] < 60 < far.x[-1] < panel.limits(0)[1]


def test_bars_are_probabilities_and_the_likeliest_are_solid(chart):
    solid, pale = chart("plot Binomial(10, 0.5)").panels[0].marks
    assert list(solid.x) == [2, 3, 4, 5, 6, 7, 8] and pale.is_pale and not solid.is_pale
    assert_allclose(pale.y, stats.binom.pmf(pale.x, 10, 0.5))


def test_words_each_get_a_row(chart):
    found = chart(
        "param s ~ Categorical({firm: 0.6, weak: 0.4})\n"
        "observe 1 ~ Bernoulli({firm: 0.2, weak: 0.7}[s])\nplot s"
    )
    assert list(found.panels[0].y.names) == ["firm", "weak"]
    assert_allclose(marked(found, "posterior").high, [0.3, 0.7])
    assert_allclose(marked(found, "prior").x, [0.6, 0.4])


def test_an_atom_is_apart_from_the_density(chart):
    found = chart("plot Censored(Normal(0, 1), 0, inf)")
    curve = next(mark for mark in found.panels[0].marks if isinstance(mark, Line))
    assert_allclose(curve.y, stats.norm.pdf(curve.x))
    assert marked(found, "probability").label == "probability 0.5 at 0"


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_contours_of_a_normal_pair(chart, level):
    (field,) = chart(f"{PAIR}plot contours([a, b], level = {level})").panels[0].marks
    exact = stats.multivariate_normal([1, 1], COVARIANCE)
    assert_allclose(field.z, exact.pdf(np.dstack(np.meshgrid(field.x, field.y))))
    assert field.threshold == pytest.approx((1 - level) * exact.pdf([1, 1]), rel=0.02)


def test_a_log_surface_keeps_its_axes_apart(chart):
    script = "param a ~ Gamma(3, 1)\nparam b ~ Normal(a, 1)\nplot surface([a, b], log = true)"
    (field,) = chart(script).panels[0].marks
    a, b = np.meshgrid(field.x, field.y)
    exact = np.log10(stats.gamma.pdf(a, 3) * stats.norm.pdf(b, a))
    assert field.is_raised
    assert_allclose(field.z[exact > -5], exact[exact > -5], atol=1e-4)


def test_a_smoothed_region_holds_its_level_up_to_a_limit_of_the_support(chart):
    (field,) = chart("param a, b ~ Normal(0, 1)\nplot [abs(a), 2 * b]").panels[0].marks
    x, y = np.meshgrid(field.x, field.y)
    masses = stats.halfnorm.pdf(x) * stats.norm.pdf(y, 0, 2) * np.diff(x)[0, 0] * np.diff(y.T)[0, 0]
    assert masses[field.z >= field.threshold].sum() == pytest.approx(0.95, abs=0.015)
    assert field.z[:, 0].max() == pytest.approx(1 / (2 * np.pi), rel=0.2)


def test_a_slice_is_the_conditional_density(chart):
    found = chart(PAIR + "plot slices([a, b])")
    sliced, marginal = marked(found, "slice", 1), marked(found, "marginal", 1)
    assert_allclose(sliced.y, stats.norm.pdf(sliced.x, 1, 0.5**0.5), atol=1e-6)
    assert_allclose(marginal.y, stats.norm.pdf(sliced.x, 1, (2 / 3) ** 0.5), atol=1e-6)


def test_a_forest_keeps_labels(chart):
    found = chart('param e[["Zlín", "Brno", "Most"]] ~ Normal(1, 2)\nplot e')
    assert list(found.panels[0].y.names) == ["Brno", "Most", "Zlín"]
    assert found.panels[0].x.label == "e"
    assert_allclose(marked(found, "95%").high, stats.norm.ppf(0.975, 1, 2), rtol=1e-4)


def test_a_trace_shows_the_draws_of_separate_chains(chart, last_output):
    script = COIN + "use metropolis\n"
    first, second = chart(script + "plot trace(p)").panels[0].marks[:2]
    draws = last_output(script + "draws(p)").value.value
    assert_allclose(np.append(first.y, second.y), draws[: 2 * len(first.y)])


def test_the_bands_of_a_random_walk_widen_with_the_root_of_time(chart):
    found = chart("predict e[9] ~ Normal(0, 1)\nplot forecast(cumsum(e), history = [2, 1, 0])")
    band = marked(found, "95%")
    assert list(band.x) == list(range(3, 13))
    assert_allclose(band.high, 1.96 * np.sqrt(np.arange(10)), rtol=0.1)


def test_a_predictive_check_counts_both_and_leaves_out_what_is_missing(chart):
    found = chart(
        "predict z[41] ~ Bernoulli(0.5)\n"
        "plot predictive_check(z, concat(rep(1, 35), rep(0, 5), [missing]))"
    )
    assert list(marked(found, "observed").y) == [5, 35]
    assert_allclose(marked(found, "95%").high, stats.binom.ppf(0.975, 40, 0.5), atol=1)
    assert "mean: 0.00" in found.caption


def test_a_predictive_check_of_shares_has_bins_narrower_than_one(chart):
    found = chart("predict z[3] ~ Binomial(100, 0.5)\nplot predictive_check(z / 100, [.4, .5, .6])")
    observed = marked(found, "observed")
    assert_allclose(observed.x[observed.y > 0], [0.4, 0.5, 0.6], atol=0.03)


def test_the_risk_function_of_a_shrinkage_rule(chart):
    found = chart(
        "param mu ~ Normal(0, 1)\npredict y ~ Normal(mu, 1)\n"
        "plot risk_plot(decide a in (-inf, inf) given y loss (a - mu) ^ 2)"
    )
    rule, blind = marked(found, "Bayes rule"), marked(found, "always")
    assert_allclose(rule.y, (1 + rule.x**2) / 4, rtol=1e-3)
    assert_allclose(blind.y, blind.x**2, atol=1e-5)


def test_utilities_keep_their_sign(chart):
    sell = marked(chart(COIN + "plot decide utility {sell: 10 * p, keep: 1}"), "sell")
    assert_allclose(sell.y, 10 * sell.x)


def test_a_curve_breaks_at_a_pole(chart):
    panel = chart("plot curve(fn(x) = tan(x), 0, 3)").panels[0]
    (line,) = panel.marks
    (gap,) = np.flatnonzero(np.isnan(line.y))
    assert line.x[gap - 1] < np.pi / 2 < line.x[gap + 1]


@pytest.mark.parametrize(
    ("event", "name", "law", "spans"),
    [
        ("a > 1.5", "a", stats.norm(1, (2 / 3) ** 0.5), [(1.5, np.inf)]),
        ("0 < a < 1", "a", stats.norm(1, (2 / 3) ** 0.5), [(0, 1)]),
        ("a not in (0, 2)", "a", stats.norm(1, (2 / 3) ** 0.5), [(-np.inf, 0), (2, np.inf)]),
        ("a > b + 1", "a - (b + 1)", stats.norm(-1, 2**0.5), [(0, np.inf)]),
    ],
)
def test_an_event_is_shaded_under_its_quantity(chart, event, name, law, spans):
    (panel,) = chart(f"{PAIR}plot {event}").panels
    bands = [mark for mark in panel.marks if isinstance(mark, Band)]
    assert panel.x.label == name
    assert_allclose([b.x[[0, -1]] for b in bands], np.clip(spans, *panel.limits(0)), atol=1e-9)
    assert_allclose(bands[0].high, law.pdf(bands[0].x), rtol=1e-6)
    assert bands[0].label == f"P({event}) = {np.diff(law.cdf(spans)).sum():.3g}"


def test_an_event_about_whole_numbers_picks_bars(chart):
    solid, _ = chart("param k ~ Binomial(6, 0.5)\nplot k < 2 or k == 5").panels[0].marks
    assert list(solid.x) == [0, 1, 5] and solid.label.endswith(f"= {13 / 64:.3g}")


@pytest.mark.parametrize("event", ["posterior a > 0", "a > 0 and b > 0"])
def test_other_events_are_two_bars(chart, event):
    assert list(chart(f"{PAIR}plot {event}").panels[0].y.names) == ["false", "true"]


def test_the_level_sets_regions_intervals_and_bands(chart):
    ends = stats.norm.ppf([0.1, 0.9], 1, (2 / 3) ** 0.5)
    region, rows, band = (
        marked(chart(f"{PAIR}plot {picture} with {{level: 80%}}"), "80%")
        for picture in ("a", "forest([a, b])", "curve(fn(x) = a * x, 0, 1)")
    )
    assert_allclose(region.x[[0, -1]], ends, atol=1e-5)
    assert_allclose([rows.low[1], rows.high[1]], ends, atol=1e-5)
    assert_allclose([band.low[-1], band.high[-1]], ends, atol=0.07)


def test_a_sorted_forest_keeps_each_label_and_colour_with_its_row(chart):
    (panel,) = chart(
        'data g = ["a", "b", "c"]\nparam e[g] ~ Normal(by(g, [3, 1, 2]), 1)\n'
        'plot forest(e, sort = true, by = by(g, ["odd", "odd", "even"]))'
    ).panels
    dots = [mark for mark in panel.marks if isinstance(mark, Dots)]
    rows = {panel.y.names[int(y)]: (x, m.label) for m in dots for x, y in zip(*m[:2], strict=True)}
    assert list(panel.y.names) == ["b", "c", "a"]
    assert rows == {"a": (3, "odd"), "b": (1, "odd"), "c": (2, "even")}


def test_quantities_of_unequal_lengths_make_one_forest(chart):
    found = chart("param v[2] ~ Normal(0, 1)\nparam s ~ Normal(1, 1)\nplot [v, s]")
    assert list(found.panels[0].y.names) == ["v[1]", "v[2]", "s"]


def test_a_summary_parts_unlike_scales(chart):
    found = chart(
        "param level ~ Normal(251, 7)\nparam r ~ Uniform(-1, 1)\nparam u[2] ~ Normal(0, 1)\n"
        "plot posterior"
    )
    assert [list(panel.y.names) for panel in found.panels] == [["level"], ["r", "u[1]", "u[2]"]]


@pytest.mark.parametrize(
    ("dates", "last"),
    [
        ('"2024-02-19", "2024-02-26"', "2024-03-11"),
        ('"2024-01-01", "2024-01-02", "2024-01-05", "2024-01-09"', "2024-01-09"),
    ],
)
def test_a_forecast_runs_against_its_dates(chart, dates, last):
    found = chart(f"{PAIR}plot forecast([a, b], history = [0, 1], dates = [{dates}])")
    assert found.panels[0].x.is_date
    assert marked(found, "median").x[-1] == np.datetime64(last).astype(int)


def test_a_predictive_check_by_group_compares_means(chart):
    found = chart(
        "predict z[5] ~ Normal(0, 1)\n"
        'plot predictive_check(z, [1, 2, 3, 4, 7], by = ["u", "u", "u", "u", "v"])'
    )
    assert list(found.panels[0].y.names) == ["u", "v"]
    assert_allclose(marked(found, "observed").x, [2.5, 7])
    assert_allclose(marked(found, "95%").high, stats.norm.ppf(0.975, 0, [0.5, 1]), rtol=0.07)


def test_pairs_show_each_two_with_their_correlation(chart):
    ab, gap, a_sum, b_sum = chart(f"{PAIR}plot pairs([a, b, a + b])").panels
    assert not gap.marks and (b_sum.x.label, b_sum.y.label) == ("b", "a + b")
    assert_allclose([float(panel.title[4:]) for panel in (ab, a_sum)], [-0.5, 0.5], atol=0.05)
    assert_allclose(b_sum.marks[0].y, ab.marks[0].x + ab.marks[0].y)


@pytest.mark.parametrize("family", ["Poisson(2)", "Poisson(5000)", "Normal(0, 1)", "Point(0.5)"])
def test_a_histogram_counts_every_value(chart, family):
    (bars,) = chart(f"plot sample({family}, 300)").panels[1].marks
    assert isinstance(bars, Bars) and bars.y.sum() == 300


def test_thinning_keeps_the_extremes():
    y = np.random.default_rng(0).standard_cauchy(100_000)
    kept = thinned(np.arange(len(y)), y, Look())[1]
    assert len(kept) < 5000 and (kept.min(), kept.max()) == (y.min(), y.max())


@pytest.mark.parametrize(
    ("subject", "kind"),
    [
        ("3", "type"),
        ("fn(x) = x", "type"),
        ("Beta(0, 0)", "improper"),
        ("predictive_check([a, b], [1, 2, 3])", "type"),
        ("slices([a + b, a])", "type"),
        ("[log(a), b]", "undefined"),
        ("[exp(300 * a), b]", "value"),
        ("forest(rep(a, 500))", "limit"),
        ("[points([1], [2]), forest([a, b])]", "type"),
        ("[trace([a, b]), points([1], [2])]", "type"),
        ("points([1, 2], [1, 2, 3])", "type"),
        ("points(1..3, 1..3, by = [1, 2])", "type"),
        ("points(1..40, 1..40, panels = 1..40)", "limit"),
        ("[curve(fn(x) = k * x, 0, 1) for k in 1..13]", "limit"),
        ('forecast([a, b], history = [1, 2], dates = ["2024-02-01", "2024-01-01"])', "value"),
        ("forecast([a, b], history = [1, 2], dates = 1..3)", "type"),
        ("posterior with {level: 80%}", "value"),
        ("a with 3", "type"),
        ('a with {titel: "A"}', "name"),
        ("a with {xlim: [2, 1]}", "value"),
        ('a with {xlim: ["2024-01-01", "2024-02-01"]}', "type"),
        ("a with {size: [700, 400]}", "value"),
        ('forest([a, b]) with {log: "y"}', "value"),
    ],
)
def test_what_has_no_picture_is_refused_with_a_hint(chart, subject, kind):
    with pytest.raises(Problem) as caught:
        chart(f"{PAIR}plot {subject}")
    assert caught.value.kind == kind and caught.value.hint


@pytest.mark.parametrize("second", ["a", "a + b / 1000", "b > 0"])
def test_a_pair_that_no_grid_can_show_is_a_cloud_of_draws(chart, second):
    (dots,) = chart(f"{PAIR}plot [a, {second}]").panels[0].marks
    assert dots.x.mean() == pytest.approx(1, abs=0.1)
    assert dots.x.var() == pytest.approx(COVARIANCE[0, 0], rel=0.15)


def test_a_conflict_shows_the_peaks_of_both_prior_and_likelihood(chart):
    found = chart("param w ~ Normal(0, 1)\nobserve 12 ~ Normal(w, 1)\nplot w")
    peaks = [mark.x[mark.y.argmax()] for mark in (marked(found, "prior"), marked(found, "like"))]
    assert_allclose(peaks, [0, 12], atol=0.05)
