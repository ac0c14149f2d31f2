"""`bayeslang report`, read back as a browser would read it."""

import os
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser

import pytest

from bayeslang.cli import main
from bayeslang.display.report import output_html
from bayeslang.scripts import REPLACES_NAMES

SCRIPT = """# A coin
#
# We learn `p`
# from throws.
param p ~ Beta(1, 1)  # vague
observe 7 ~ Binomial(10, p)
posterior p; E(p)

## Pictures
# - first
# - second
plot p to "p.png"
# The end.
"""
TAGS = {"html", "head", "meta", "title", "style", "body", "footer", "h1", "h2", "p", "ul", "li"}
TAGS |= {"div", "pre", "span", "code", "img"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.text = html, [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def assert_order(self, *parts):
        rest = self.text
        for part in parts:
            assert part in rest
            rest = rest.partition(part)[2]


@pytest.fixture
def report(tmp_path):
    def run(script, *options, status=0):
        (tmp_path / "a.bayes").write_bytes(script.encode())
        files = [str(tmp_path / "a.bayes"), "-o", str(tmp_path / "a.html")]
        assert main(["report", *files, *options]) == status
        return Page((tmp_path / "a.html").read_text("utf-8"))

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_prose_code_results_and_plots_come_in_order(report, tmp_path, newline):
    page = report(SCRIPT.replace("\n", newline))
    page.assert_order(
        "We learn p from throws.", "Beta(1, 1)  # vague\n", "posterior p; E(p)",
        "Beta(a = 8, b = 4)", "exact", "0.6666667", "Pictures", "plot p", "The end.",
    )  # fmt: skip
    for markup in ("<h1>A coin</h1>", "<h2>Pictures</h2>", "<code>p</code>", "<li>second</li>"):
        assert markup in page.html
    (address,) = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert b"likelihood" in b64decode(address.removeprefix("data:image/svg+xml;base64,"))
    assert (tmp_path / "p.png").exists()


def test_text_stays_text_everywhere(report):
    words = "</pre></title><script>x</script><b onclick='x'>&amp;"
    script = '## @\n# @ `@`\n#     @\nprint("@") # @\n{"@": 1}\nplot {"@": 1}\nread("@.csv")'
    page = report(script.replace("@", words), status=1)
    assert {tag for tag, _ in page.tags} <= TAGS
    assert not any("onclick" in attributes for _, attributes in page.tags)
    assert page.text.count(words) >= 10


@pytest.mark.parametrize("slip", ["nothing + 1", "plot 3", "f(-1)"])
def test_a_problem_stands_where_it_occurs(report, slip):
    page = report(f"fn f(x) = Normal(0, x)\n6 * 7\nlet a = 1\n{slip}\n# Later.\n9 * 111", status=1)
    page.assert_order("42", "let a", slip, "problem", "did not run", "Later.", "9 * 111")
    assert "999" not in page.text


def test_what_a_function_prints_stands_at_its_call(report):
    page = report("fn f(x) { print(x * 111); x }\n# Between.\nlet a = f(9)")
    page.assert_order("Between.", "f(9)", "999")


def test_the_command_line_gives_values_and_the_page_records_them(report, tmp_path):
    (tmp_path / "d.csv").write_text("y\n100\n11\n")
    options = ["--data", f"d={tmp_path / 'd.csv'}", "--set", "k=9", "--set", 'word="<b>"']
    page = report("data k = 1\nk * sum(d.y)\nword", *options)
    page.assert_order("999", "d from", "d.csv", "k = 9", 'word = "<b>"')


def test_a_saved_conversation_may_declare_a_name_again(report):
    script = "let a = 1\nlet a = 9\na * 111"
    assert "Name problem" in report(script, status=1).text
    page = report(f"{REPLACES_NAMES}\n{script}")
    assert "999" in page.text
    assert "as at the prompt" not in page.text


def test_a_syntax_error_shows_under_the_whole_script(report):
    report("1 + 1\nparam ~ 3", status=1).assert_order("1 + 1\nparam ~ 3", "Syntax problem")


@pytest.mark.parametrize("script", ["", "# Only words.", "\n\n"])
def test_a_script_with_no_statements(report, script):
    assert script.strip("#\n ") in report(script).text


@pytest.mark.parametrize("names", [("a.html", "a.html"), ("a.bayes", "data.csv")])
def test_the_page_overwrites_neither_script_nor_data(tmp_path, names):
    script, target = (tmp_path / name for name in names)
    for path in (script, target):
        path.write_text("1")
    assert main(["report", str(script), "-o", str(target)]) == 1
    assert target.read_text() == "1"


def test_one_output_is_a_fragment(last_output):
    page = Page(output_html(last_output("param p ~ Beta(2, 3)\nposterior p")))
    assert "Beta(a = 2, b = 3)" in page.text and "\x1b" not in page.html
    assert {tag for tag, _ in page.tags} == {"pre", "span"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_plot(report, tmp_path):
    from matplotlib.image import imread

    report("plot Normal(0, 1)")
    flags = ["headless", "disable-gpu", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "disable-quic", "window-size=900,900"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", f"screenshot={tmp_path / 'shot.png'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *[f"--{flag}" for flag in flags], (tmp_path / "a.html").as_uri()]
    subprocess.run(command, capture_output=True, check=True, timeout=120)
    pixels = imread(tmp_path / "shot.png")
    assert (pixels[..., 2] - pixels[..., 0] > 0.1).mean() > 0.03  # the blue of the HPD region
