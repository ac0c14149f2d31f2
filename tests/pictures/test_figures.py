"""Groups, panels, layers and settings; and the library's figures, which are made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayeslang.display.plots.marks import Band, Bars, Dots, Line, Spans

TABLE = """
data d = {x: [3, 1, 2, 4, 5], y: [6, 2, 4, missing, 1], g: ["b", "b", "a", "a", "c"]}
"""


def of(kind, panel):
    return {mark.label: mark for mark in panel.marks if isinstance(mark, kind)}


def test_rows_go_to_their_groups_and_gaps_are_counted(chart):
    found = chart(TABLE + "plot points(d.x, d.y, by = d.g)")
    rows = {label: list(mark.x) for label, mark in of(Dots, found.panels[0]).items()}
    assert rows == {"a": [2], "b": [3, 1], "c": [5]} and "left out: 1" in found.caption


def test_a_line_follows_x(chart):
    line = of(Line, chart(TABLE + "plot line(d.x, d.y, by = d.g)").panels[0])["b"]
    assert (list(line.x), list(line.y)) == ([1, 3], [2, 6])


def test_a_group_has_one_colour_in_every_layer(chart):
    (panel,) = chart(
        TABLE + "plot [points(d.x, d.y, by = d.g), "
        'curve(fn(x, g) = {b: 2, c: 3}[g] * x, 0, 1, by = ["c", "b"])]'
    ).panels
    dots, lines = of(Dots, panel), of(Line, panel)
    assert len({mark.tone for mark in dots.values()}) == 3
    for name, slope in (("b", 2), ("c", 3)):
        assert lines[name].tone == dots[name].tone
        assert_allclose(lines[name].y, slope * lines[name].x)


def test_panels_share_limits_and_repeat_a_layer_that_has_none(chart):
    found = chart(TABLE + "plot {data: points(d.x, d.y, panels = d.g), fit: curve(sqrt, 0, 4)}")
    assert [panel.title for panel in found.panels] == ["a", "b", "c"]
    assert [list(of(Dots, panel)["data"].y) for panel in found.panels] == [[4], [6, 2], [1]]
    assert all("fit" in of(Line, panel) for panel in found.panels)
    ((low, high),) = {panel.limits(1) for panel in found.panels}
    assert low <= 0 and high >= 6


def test_too_many_groups_for_colours_are_still_drawn_apart(chart):
    found = chart("plot line(1..40, 1..40, by = ceil((1..40) / 2))")
    assert len(found.panels[0].marks) == 20 and not found.legend() and "20 groups" in found.caption


def test_layers_with_one_name_keep_their_own_colours(chart):
    found = chart("plot [curve(fn(x) = k * x, 0, 1) for k in 1..3]")
    assert len({marks[0].tone for marks in found.legend().values()}) == 3


def test_layers_line_up_words_by_name(chart):
    (panel,) = chart(
        'plot {one: forest(by(["b", "c"], [1, 2])), two: forest(by(["a", "c"], [3, 4]))}'
    ).panels
    rows = {key: [panel.y.names[round(y)] for y in m.y] for key, m in of(Dots, panel).items()}
    assert rows == {"one": ["b", "c"], "two": ["a", "c"]}


def test_a_histogram_under_a_density_has_an_area_of_one(chart):
    (panel,) = chart("plot [histogram(sample(Gamma(3, 1), 500)), Gamma(3, 1)]").panels
    (bars,), (curve,) = of(Bars, panel).values(), of(Line, panel).values()
    assert bars.y.sum() * np.diff(bars.x)[0] == pytest.approx(1)
    assert_allclose(curve.y, stats.gamma.pdf(curve.x, 3), atol=1e-12)


def test_a_log_axis_gets_bins_of_equal_ratio(chart):
    found = chart('plot histogram(concat(0, 10 ^ seq(0, 6, 0.01))) with {log: "x"}')
    (bars,) = found.panels[0].marks
    assert_allclose(np.diff(np.log(bars.x), 2), 0, atol=1e-9)
    assert bars.y.sum() == 601 and "left out: 1" in found.caption


def test_a_long_line_keeps_its_detail_within_the_limits(chart):
    (line,) = (
        chart("data x = 1..100000\nplot line(x, sin(x)) with {xlim: [10, 50]}").panels[0].marks
    )
    inside = (line.x >= 10) & (line.x <= 50)
    assert set(line.x[inside]) == set(range(10, 51))
    assert_allclose(line.y[inside], np.sin(line.x[inside]))


def test_limits_widen_a_density_and_may_fix_one_end(chart):
    found = chart(
        'plot Normal(0, 1) with {xlim: [-9, 9], ylim: [-1, inf], title: "T", caption: "C"}'
    )
    (panel,) = found.panels
    assert panel.limits(0) == (-9, 9) == tuple(of(Line, panel)[""].x[[0, -1]])
    assert panel.limits(1)[0] == -1 and 0.399 < panel.limits(1)[1] < 0.5
    assert (found.title, found.caption) == ("T", "C")


def test_a_function_labels_axes_with_the_scripts_names(chart):
    (panel,) = chart(TABLE + "fn cloud(u, v) = points(u, v)\nplot cloud(d.y, d.x)").panels
    assert (panel.x.label, panel.y.label) == ("y", "x")


@pytest.mark.parametrize("seed", range(3))
def test_kaplan_meier_with_ties_and_groups(chart, seed):
    rng = np.random.default_rng(seed)
    times, failed, group = rng.integers(1, 9, 40), rng.integers(0, 2, 40), rng.integers(0, 2, 40)
    columns = (column.tolist() for column in (times, failed, group))
    found = chart("import figures\nplot kaplan_meier({}, {}, by = {})".format(*columns))
    for k, steps in enumerate(of(Line, found.panels[0]).values()):
        lives = stats.CensoredData.right_censored(times[group == k], failed[group == k] == 0)
        between = np.arange(0.5, steps.x[-1])
        assert_allclose(
            np.interp(between, steps.x, steps.y), stats.ecdf(lives).sf.evaluate(between)
        )
    assert k == 1


def test_shrinkage_pairs_each_estimate_with_its_posterior(chart):
    (panel,) = chart(
        "import figures\ndata y = [4, -2, 1]\nparam e[3] ~ Normal(0, 1)\n"
        "observe y ~ Normal(e, 1)\nplot shrinkage(y, e)"
    ).panels
    alone, pooled = of(Dots, panel).values()
    assert list(panel.y.names) == ["2", "3", "1"] and "pooled" in of(Spans, panel)
    assert_allclose(pooled.x, alone.x / 2)
    assert_allclose(pooled.y.round(), alone.y.round())


def test_a_terms_effect_lies_over_its_partial_residuals(chart):
    (panel,) = chart(
        "import figures\ndata x = [1, 2]\ndata y = [5, 9]\nparam a ~ Normal(3, 1)\n"
        "param b ~ Normal(2, 1)\nplot term_effect(x, b * x, y - a - b * x)"
    ).panels
    assert_allclose(of(Dots, panel)["data"].y, [5 - 3, 9 - 3])
    assert_allclose(of(Band, panel)["effect"].high, stats.norm.ppf(0.975, [2, 4], [1, 2]), 0.05)


def test_risk_functions_side_by_side(chart):
    (panel,) = chart(
        "import figures\nparam mu ~ Normal(0, 1)\npredict y ~ Normal(mu, 1)\nplot {\n"
        "plain: risk_curve((y - mu) ^ 2, mu, -2, 2)\n"
        "bayes: risk_plot(decide a in (-inf, inf) given y loss (a - mu) ^ 2)\n}"
    ).panels
    plain, bayes = of(Line, panel).values()
    assert_allclose(plain.y, 1, rtol=1e-4)
    assert_allclose(bayes.y, (1 + bayes.x**2) / 4, rtol=1e-3)
