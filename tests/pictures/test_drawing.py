"""The two back ends."""

import json
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import style

from bayeslang.display.plots import figures, render, save
from bayeslang.display.plots.figures import image
from bayeslang.display.plots.marks import Axis, Band, Bars, Chart, Dots, Field, Line, Panel, Spans
from bayeslang.display.plots.scales import ticks
from bayeslang.display.plots.text import chart_text
from bayeslang.display.terminal import Terminal, width_of
from bayeslang.errors import Problem

PAINT = re.compile(r"\x1b\[\d+m")
LINE = Chart([Panel([Line(np.arange(2.0), np.arange(2.0))])])


def random_chart(rng):
    scale, count = 10.0 ** rng.integers(-30, 30), rng.integers(2, 9)
    x = scale * (rng.integers(0, 2) * 1e6 + np.arange(count))
    y, rows = scale * rng.normal(size=count), np.arange(count)
    holed = np.append(y[:-1], rng.choice([np.nan, np.inf, 0]))
    grid = Field(x, x, rng.random((count, count)), 0.5, "region", "density")
    panels = [
        Panel([Band(x, y, y + scale, "band"), Line(x, holed, "a"), Line(x, -y, "b", 1)]),
        Panel([Bars(x, abs(y), scale, "bars"), Dots(x, y, "dots", -1)], Axis("x " * 60)),
        Panel([Spans(rows, y, holed, "a long label " * 9)], y=Axis(names=["name" * 20] * count)),
        Panel([grid], Axis("x", (x[0], x[-1])), Axis("y", (x[0], x[-1]))),
    ]
    return Chart(
        [panels[i] for i in rng.permutation(4)], ("some words " * 20,), title="a title " * 20
    )


@pytest.mark.parametrize("seed", range(25))
def test_text_fits_any_terminal(seed):
    rng = np.random.default_rng(seed)
    chart, width = random_chart(rng), int(rng.integers(20, 120))
    plain, painted = (chart_text(chart, Terminal(width, colour)) for colour in (False, True))
    simple = chart_text(chart, Terminal(width, unicode=False))
    assert "\x1b" not in plain and "\x1b" in painted and simple.isascii()
    for text in (plain, simple, PAINT.sub("", painted)):
        assert max(map(width_of, text.splitlines())) <= width


def test_a_dot_stands_at_its_ticks():
    panel = Panel([Dots(np.array([6.0]), np.array([40.0]))], Axis("", (0, 10)), Axis("", (0, 50)))
    lines = chart_text(Chart([panel]), Terminal(60)).splitlines()
    (row,) = [line for line in lines if "●" in line]
    assert row.startswith("40 ┤") and lines[-1][row.index("●")] == "6"


def test_a_dot_stands_at_its_ticks_on_log_axes():
    axis = Axis("", (1, 1000), is_log=True)
    panel = Panel([Dots(np.array([10.0]), np.array([100.0]))], axis, axis)
    lines = chart_text(Chart([panel]), Terminal(60)).splitlines()
    (row,) = [line for line in lines if "●" in line]
    assert row.startswith(" 100 ┤") and lines[-1][row.index("●") - 1 :].startswith("10 ")


@pytest.mark.parametrize(
    ("first", "last", "names"),
    [
        ("1987", "2024", ["1990", "2000", "2010", "2020"]),
        ("2023-11-15", "2024-10-15", ["2024-01", "2024-04", "2024-07", "2024-10"]),
        ("2024-02-27T12", "2024-03-01T12", ["2024-02-28", "2024-02-29", "2024-03-01"]),
    ],
)
def test_dates_get_round_ticks(first, last, names):
    def days(dates):
        return np.array(dates, "datetime64[h]").astype(float) / 24

    found = ticks(Axis(is_date=True), days([first, last]), 4)
    assert found == dict(zip(days(names), names, strict=True))


def test_the_size_is_in_inches(chart):
    root = ElementTree.fromstring(image(chart("plot Normal(0, 1) with {size: [4, 3]}"), "svg"))
    assert (root.get("width"), root.get("height")) == (f"{4 * 72}pt", f"{3 * 72}pt")


def test_a_large_cloud_makes_a_small_file(chart):
    found = chart("data x = sample(Normal(0, 1), 100000)\nplot points(x, sin(5 * x))")
    assert len(found.panels[0].marks[0].x) == 100_000 and len(image(found, "svg")) < 300_000


@pytest.mark.parametrize("width", [3.9, 7])
@pytest.mark.parametrize(
    "picture",
    ["points(x, x, by = g)", "line(x, x, panels = g)", "forest(by(g, x))", "points(g, x)"],
)
def test_long_labels_stay_on_the_page_and_apart(chart, picture, width):
    names = [f"the regional hospital and outpatient centre number {i}" for i in range(12)]
    settings = f'{{title: "{names[0] * 3}", x: "{names[1]}", caption: "{names[2] * 3}"}}'
    script = f"data g = {json.dumps(names)}\ndata x = 1..12\nplot {picture} with {settings}"
    with style.context(["default", figures._STYLE]):
        figure = figures._figure(chart(script), width)
        figure.draw_without_rendering()
        parts = [*figure.texts, *figure.legends, *figure.axes]
        boxes = [
            box for part in parts if part.get_visible() and (box := part.get_tightbbox()).width
        ]
        rows = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    page = figure.bbox.padded(1)
    assert all(page.contains(*corner) for box in boxes for corner in box.corners())
    for group in (boxes, rows):
        assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(group, 2))


def test_lines_differ_without_colour():
    x = np.arange(2.0)
    marks = [Line(x, x * 0 + tone, f"line{tone}", tone) for tone in range(4)]
    legend = chart_text(Chart([Panel(marks)]), Terminal()).splitlines()[-1]
    assert len(set(legend.split()[::2])) == 4


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_files_have_their_format_and_repeat_exactly(tmp_path, name, start):
    chart = random_chart(np.random.default_rng(0))
    save(chart, tmp_path / name, ())
    content = (tmp_path / name).read_bytes()
    assert content.startswith(start) and content == image(chart, name[2:].lower())


def test_a_surface_is_drawn_with_its_labels(chart):
    svg = image(chart("param a, b ~ Normal(0, 1)\nplot surface([a, b])"), "svg")
    assert {"a", "b", "prior density"} <= set(ElementTree.fromstring(svg).itertext())


def test_labels_stay_text():
    labels = [r"$\frac{1}{$", "<script>&", "_hidden", "漢字"]
    x = np.arange(2.0)
    marks = [Line(x, x, label) for label in [*labels, "\x1b[2J\0\uffff"]]
    chart = Chart([Panel(marks, Axis("$x$", names=["$a$", "<b>"]), title="$p$")], title="$t$")
    assert {*labels, "$x$", "$a$", "<b>", "$p$", "$t$"} <= set(
        ElementTree.fromstring(image(chart, "svg")).itertext()
    )
    assert image(chart, "png") and "\x1b" not in chart_text(chart, Terminal())


@pytest.mark.parametrize("name", ["kept.png", "a.gif", "absent/a.png"])
def test_a_refused_file_changes_nothing(tmp_path, name):
    kept = tmp_path / "kept.png"
    kept.write_text("data")
    with pytest.raises(Problem):
        save(LINE, tmp_path / name, [kept])
    assert list(tmp_path.iterdir()) == [kept] and kept.read_text() == "data"


@pytest.mark.parametrize(
    ("subject", "lacking"),
    [("[missing, missing]", "finite"), ("[-1, 0] with {log: true}", "positive")],
)
def test_data_with_no_numbers_is_a_problem(last_output, subject, lacking):
    with pytest.raises(Problem, match=f"no {lacking} number"):
        render(last_output(f"plot {subject}").value, None, (), Terminal())


def test_the_terminal_needs_no_matplotlib(tmp_path):
    (script := tmp_path / "a.bayes").write_text("plot Normal(0, 1)")
    command = [sys.executable, "-X", "importtime", "-m", "bayeslang", "run", script]
    done = subprocess.run(command, capture_output=True, check=True)
    assert b"95% HPD [-1.96, 1.96]" in done.stdout and b"matplotlib" not in done.stderr
