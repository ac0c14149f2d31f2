"""Values and problems as text."""

import math
import os
import random
import re
from decimal import Decimal

import pytest
from scipy import stats

from bayeslang.display.layout import table
from bayeslang.display.numbers import number, to_step
from bayeslang.display.problems import problem_text
from bayeslang.display.summaries import summary_lines
from bayeslang.display.terminal import Terminal, terminal_of, width_of
from bayeslang.errors import Problem, Source, Span
from bayeslang.provenance import sampler
from bayeslang.queries.summary import Row, Summary

COIN = "param p ~ Beta(2, 38)\nobserve 7 ~ Binomial(120, p)\n"


def test_a_terminal_without_a_size_gets_the_usual_width(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    with open(os.devnull, "w") as null:
        null.isatty = lambda: True  # as on Windows
        assert terminal_of(null).width == Terminal().width


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.1 + 0.2, 0, "0.3"),
        (1 / 3, 0, "0.3333333"),
        (-0.0, 0, "0"),
        (123456789, 0, "123456789"),
        (1e9 + 0.5, 0, "1000000000.5"),
        (2.5e-9, 0, "2.5e-9"),
        (1e300, 0, "1e300"),
        (-math.inf, 0, "-inf"),
        (math.nan, 0, "missing"),
        (0.12049, 0.002, "0.120"),
        (0.3501, 0.0097, "0.35"),
        (12345.6, 200, "12300"),
        (-0.0004, 0.02, "0.00"),
    ],
)
def test_number(value, error, text):
    assert number(value, error) == text


def test_a_number_is_rounded_at_the_first_digit_of_its_step():
    rng = random.Random(1)
    for _ in range(2000):
        place = rng.randint(-30, 30)
        step = rng.uniform(1.01, 9.9) * 10.0**place
        value = rng.uniform(-1, 1) * step * 10 ** rng.uniform(-1, 8)
        text = to_step(value, step)
        assert abs(float(text) - value) <= 0.50001 * 10.0**place
        assert Decimal(text).scaleb(-place) % 1 == 0


def test_the_summary_prints_only_digits_that_the_error_supports():
    row = Row(1.23456, 0.98765, 1.22222, (-0.71234, 3.14159), 1089.3, 1.0021, 0.03)
    row = row._replace(intervals=(row.hpd,))
    lines = summary_lines(
        Summary({"m": row}, sampler("hmc"), [(sampler("hmc"), {"draws": 4000})]), Terminal()
    )
    assert " ".join(lines[1].split()) == "m 1.23 0.03 0.99 1.22 [-0.71, 3.14] 1089 1.002"
    assert lines[2] == "Method: hmc (4,000 draws)"


def test_a_narrow_posterior_far_from_zero_keeps_its_digits(script):
    assert "1000000000.2500" in script("param m ~ Normal(1e9 + 0.25, 0.01)\nposterior").out


MIXED = "param p ~ Mixture([0.5, 0.5], [Beta(2, 8), Beta(8, 2)])\nobserve 6 ~ Binomial(10, p)\n"


@pytest.mark.parametrize("query", ["posterior p", "mle(p)", "print(mle(p))", "use hmc; p"])
def test_a_remark_holds_no_brackets_of_its_own(script, query):
    remarks = re.findall(r"  \((.*)", script(MIXED + query).out)
    assert remarks
    assert not any("(" in remark for remark in remarks)


def test_a_mixture_of_nameless_parts_has_no_name(script):
    assert script(MIXED + "posterior p / (1 - p)").out.splitlines()[1].startswith("Numeric")


@pytest.mark.parametrize("query", ["posterior {}", "{}", "hpd {} at 90%", "sensitivity({})"])
def test_the_rows_of_a_list_are_named_as_written(script, query):
    model = "param a, b ~ Normal(0, 1)\nobserve 1 ~ Normal(a + b, 1)\n"
    lines = script(model + query.format("[b, a - b]")).out.splitlines()
    assert {"b", "a - b"} <= {line.split("  ")[0] for line in lines}


@pytest.mark.parametrize("query", ["t[[1, 2, 1]]", "[t[1], t[2], t[1]]"])
def test_an_element_listed_twice_gets_two_rows(script, query):
    out = script(f"param t[2] ~ Normal(0, 1)\n{query}").out
    assert out.count(f"{stats.norm.ppf(0.975):.2f}]") == 3


@pytest.mark.parametrize("pair", ["[p, p]", "rep(p, 2)", "v[1..2]", "v[[3, 3]]", "[u, u]"])
def test_elements_that_share_one_law_each_get_a_row(script, pair):
    model = "param p ~ Beta(2, 3); param v[3] ~ Beta(2, 3)\n"
    model += "param u ~ Mixture([0.5, 0.5], [Beta(2, 3), Beta(2, 3)])\n"
    assert script(model + pair).out.count(f" {stats.beta.median(2, 3):.3f} ") == 2
    assert script(f"{model}interval({pair})").out.count(f" {stats.beta.ppf(0.975, 2, 3):.7f}") == 2


def test_categories_that_share_their_probabilities_each_get_a_median(script):
    assert "[2, 2, 2]" in script("param v[3] ~ Categorical([0.2, 0.8]); median(posterior v)").out


def test_a_method_and_its_figures_share_one_bracket(script):
    model = "param s ~ HalfNormal(1); param a[2] ~ Normal(0, s); observe [1, 2] ~ Normal(a, 1)\n"
    out = script(model + "posterior {first: argmax(a) == 1}").out
    assert "(independent draws, 1 dimension)" in out


def test_the_picture_of_counts_beyond_the_reach_of_steps_of_one(script):
    assert script("Mixture([0.3, 0.7], [Point(1e308), Poisson(4)])").status == 0


def test_a_plot_names_an_expression_as_written(script):
    assert "100 * p" in script(COIN + "plot 100 * p").out.partition("\n")[2]


def test_a_posterior_shows_its_family_summary_and_density(script):
    _, family, summary, density = script(COIN + "posterior p").out.splitlines()
    beta = stats.beta(9, 151)
    assert family == "Beta(a = 9, b = 151)  (exact)"
    assert f"mean {beta.mean():.4g}   sd {beta.std():.4g}   median {beta.median():.4g}" in summary
    shape = density.split()[1]
    assert shape[0] == shape[-1] == "▁" and "█" in shape[: len(shape) // 2]


def test_a_sampled_number_names_its_method_and_error(script):
    out = script(COIN + "use metropolis\nE(p)").out
    value, error = re.search(r"([\d.]+)  \(metropolis.*, error ([\d.e-]+)\)", out).groups()
    assert abs(float(value) - 9 / 160) < 5 * float(error)


@pytest.mark.parametrize(
    ("statement", "pieces"),
    [
        ("test p <= 0.1", ["Do not reject p <= 0.1:", f"{stats.beta.cdf(0.1, 9, 151):.4g}"]),
        ("test p > 0.2", ["Reject p > 0.2: the 95% HPD region", "excludes it."]),
        ("test p > 0.2 loss [1, 3]", ["Reject p > 0.2:", "and 3 if kept."]),
        ("decide loss {ship: 1000 * p, rework: 60}", ["Choose ship:", "ship 56.25", "rework 60"]),
        ("decide a utility -(a - p)^2", ["Choose 0.05625:", "highest expected utility"]),
        (
            "predict y ~ Bernoulli(p)\ndecide given y loss {ship: 1000 * p, rework: 60}",
            ["outcome rule 0 ship 1 rework", "evsi"],
        ),
        ("hpd [p, 2 * p] at 90%", ["90% HPD", "2 * p ["]),
        ("Cauchy(0, 1)", ["mean undefined", f"{stats.cauchy.ppf(0.975):.4g}]"]),
        ("param s ~ Categorical({dry: 0.25, wet: 0.75})\ns", ["dry 0.25 ▇", "wet 0.75 ▇"]),
        ("param s[2] ~ Categorical({dry: 0.25, wet: 0.75})\ns", ["dry wet s[1] 0.25 0.75"]),
        ("Binomial(2, 0.5)", ["Binomial(n = 2, p = 0.5)", "1 0.5 ▇"]),
        ("Beta(0, 0)", ["Beta(a = 0, b = 0)"]),
        ('{x: [1, missing], t: ["a", "b"]}', ["x t 1 1 a 2 missing b"]),
        ('{n: 1, t: "a", ok: true}', ['n 1 t "a" ok true']),
        ('by(["b", "a"], [1, 2])', ["a 2 b 1"]),
        ("[[1, 2], [3, 4.5]]", ["1 1 2 2 3 4.5"]),
        ("1..100000", ["…", "100000] (100,000 values)"]),
        ("2..1", ["[]"]),
        ("param b[500] ~ Normal(0, 1)\nposterior b", ["b[500]", "470 more rows"]),
        ('print("mean", E(p))', ["mean 0.05625 (exact)"]),
        ("observe [1, missing] ~ Bernoulli(p)", ["Note: 1 missing outcome"]),
    ],
)
def test_values_read_well(script, statement, pieces):
    done = script(COIN + statement)
    assert (done.status, done.err) == (0, "")
    assert [piece for piece in pieces if piece not in " ".join(done.out.split())] == []


@pytest.mark.parametrize("width", [30, 45, 80])
def test_nothing_is_wider_than_the_terminal(script, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    queries = "posterior\np\ntest p < 0.1\ndecide loss {a: p, b: 0.1}\n1..90\neye(14) / 3\nqq"
    done = script(COIN + queries)
    assert max(map(len, (done.out + done.err).splitlines())) <= width


def test_columns_line_up_under_wide_letters():
    lines = table(["", "x"], [["東京", "1"], ["x̄", "22"], ["Brno", "333"]], Terminal())
    assert {width_of(line) for line in lines} == {9}


def test_text_from_a_file_cannot_drive_the_terminal(script, tmp_path):
    (tmp_path / "d.json").write_text('{"t\\u001b[2J": ["a\\u001b[31m", "b\\u009b"]}')
    done = script('data d = read("d.json")\nd\nprint(d)\nd.other # \x1b[2J')
    assert "a\\x1b[31m" in done.out
    assert not {"\x1b", "\x9b"} & set(done.out + done.err)


def test_a_problem_shows_its_place_cause_and_next_step():
    source = Source("a.bayes", "let rate = 1\n\tlet θ = rtae + 1\n")
    start = source.text.index("rtae")
    problem = Problem("name", "Unknown.", "Did you mean rate?", Span(source, start, start + 4))
    assert problem_text(problem, Terminal()).splitlines() == [
        "Name problem in a.bayes:2:10",
        "  2 |   let θ = rtae + 1",
        "                ^^^^",
        "Unknown.",
        "Did you mean rate?",
    ]


def test_the_caret_stays_under_its_cause_in_a_long_line():
    rng = random.Random(2)
    for _ in range(200):
        before, width = rng.randrange(300), rng.randrange(24, 120)
        source = Source("", "a" * before + "X" + "b" * rng.randrange(300))
        problem = Problem("value", "Bad.", span=Span(source, before, before + 1))
        terminal = Terminal(width, unicode=rng.random() < 0.5)
        _, line, caret, _ = problem_text(problem, terminal).splitlines()
        assert line.index("X") == caret.index("^") and len(line) <= width


def test_numbers_far_from_zero_keep_the_digits_that_tell_them_apart(script):
    done = script("param m ~ Normal(12345.678, 0.01)\nhpd [m, m]\ndecide loss {a: m, b: m + 0.125}")
    low, high = stats.norm(12345.678, 0.01).interval(0.95)
    assert f"[{low:.4f}, {high:.4f}]" in done.out
    assert "12345.678\n" in done.out and "12345.803\n" in done.out


def test_an_experiment_at_the_end_of_the_numbers_is_refused(script):
    model = "param m ~ Normal(0, 2); predict y ~ Normal(1e308, 1)\n"
    decision = "let d = decide a in (-inf, inf) given y loss (a - m) ^ 2; plot risk_plot(d)"
    assert "values beyond 1e+150" in script(model + decision).err
