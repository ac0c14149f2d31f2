"""Each kind of picture is one row: what its axes and its legend say, in both back ends."""

from xml.etree import ElementTree

import pytest

from bayeslang.display.plots.choice import _DRAWINGS
from bayeslang.display.plots.figures import image
from bayeslang.display.plots.text import chart_text
from bayeslang.display.terminal import Terminal, width_of

SETUP = """
data d = {day: [1, 2, 3, 4], ms: [2, 3, 5, 4], arm: ["new", "old", "new", "old"]}
param a, b ~ Normal(0, 1)
observe d.ms ~ Normal(a + b * d.day, 1)
predict again ~ Normal(a + b * d.day, 1)
fn trend(t) = a + b * t
"""
BANDS = ["median", "95%", "50%"]
# The kind, a picture of it, the labels of its first panel's axes, and its legend.
KINDS = [
    ("points", "points(d.day, log(d.ms), by = d.arm)", "day", "log(ms)", ["new", "old"]),
    ("line", "line(d.day, again)", "day", "again", BANDS),
    ("curve", "curve(trend, 0, 5)", "t", "trend", BANDS),
    ("curve", "curve(fn(t) = sf(Weibull(2, exp(a + b + 0.5)), t), 0, 5)", "t", "f(t)", BANDS),
    ("curve", "curve(fn(x, k) = x ^ k, 0, 1, by = [2, 3])", "x", "x ^ k", ["k = 2", "k = 3"]),
    ("histogram", "histogram(d.ms, panels = d.arm)", "ms", "count", []),
    ("event", "b > 100", "b", "density", ["posterior", "P(b > 100) = 0"]),
    ("forest", "forest(again, by = d.arm)", "again", "", ["new", "old"]),
    ("contours", "contours([a, b], level = 50%)", "a", "b", ["50% HPD region"]),
    ("surface", "surface([a, b])", "a", "b", ["95% HPD region"]),
    ("slices", "slices([a, b])", "a", "density", ["joint mode", "marginal", "slice"]),
    ("pairs", "pairs([a, b, a * b])", "a", "b", []),
    ("trace", "trace(a)", "draw", "a", []),
    ("path", "path([a, b])", "a", "b", ["first draw"]),
    ("acf", "acf(sin(1..50))", "lag", "autocorrelation", []),
    ("forecast", "forecast(again, d.ms, d.day)", "day", "ms", ["history", *BANDS]),
    (
        "predictive_check", "predictive_check(again, d.ms, panels = d.arm)", "ms", "count",
        ["observed", "95% of replicates", "50% of replicates"],
    ),
    ("risk_plot", "risk_plot(decide loss {go: a, stay: 1})", "a", "loss", ["go", "stay"]),
    ("panels", "panels([points(d.day, d.ms), histogram(d.ms)])", "day", "ms", []),
    ("layers", "[curve(trend, 0, 5), points(d.day, d.ms)]", "day", "ms", ["trend", "ms"]),
    ("layers", "{data: histogram(d.ms), fit: Gamma(3, 1)}", "ms", "density", ["data", "fit"]),
    ("settings", 'points(d.day, d.ms) with {x: "Days", y: "Time"}', "Days", "Time", []),
]  # fmt: skip


def test_every_kind_has_a_row():
    assert _DRAWINGS.keys() - {"model"} <= {kind for kind, *_ in KINDS}


@pytest.mark.parametrize(("kind", "picture", "x", "y", "legend"), KINDS, ids=[k[0] for k in KINDS])
def test_a_kind_is_labelled_and_drawn(chart, kind, picture, x, y, legend):
    found = chart(f"{SETUP}plot {picture}")
    assert [axis.label for axis in found.panels[0].axes] == [x, y]
    assert list(found.legend()) == legend
    text, words = chart_text(found, Terminal(70)), {*filter(None, [x, y, *legend])}
    assert all(word in text for word in words) and max(map(width_of, text.splitlines())) <= 70
    assert words <= set(ElementTree.fromstring(image(found, "svg")).itertext())
