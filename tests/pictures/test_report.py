"""`bayeslang report`, read back as a browser would read it."""

import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from html import escape, unescape
from html.parser import HTMLParser

import pytest

from bayeslang.cli import main
from bayeslang.course.examples import analyses
from bayeslang.display.fragments import output_html
from bayeslang.display.prose import mathml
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
TAGS |= {
    "div",
    "pre",
    "span",
    "code",
    "img",
    "picture",
    "source",
    "table",
    "tbody",
    "tr",
    "th",
    "td",
}
TAGS |= {"thead", "math", "mrow", "mtext"}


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
        "We learn p\nfrom throws.", "Beta(1, 1)  # vague\n", "posterior p; E(p)",
        "Beta(a = 8, b = 4)", "exact", "0.6666667", "Pictures", "plot p", "The end.",
    )  # fmt: skip
    for markup in ("<h1>A coin</h1>", "<h2>Pictures</h2>", "<code>p</code>", "<li>second</li>"):
        assert markup in page.html
    (address,) = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert b"likelihood" in b64decode(address.removeprefix("data:image/svg+xml;base64,"))
    assert (tmp_path / "p.png").exists()


def test_text_stays_text_everywhere(report):
    words = "</pre></title><script>x</script><b onclick='x'>&amp;"
    script = (
        '## @\n# @ `@` `= "@"` $\\text{@}$\n#\n#     @\nprint("@") # @\n{"@": ["@"]}\n'
        'plot {"@": 1} with {title: "@"}\nread("@.csv")'
    )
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
    assert {tag for tag, _ in page.tags} == {"div", "pre", "span"}


def tables(html):
    return [
        [re.findall("<t[hd].*?>(.*?)</t[hd]>", row) for row in re.findall("<tr>.*?</tr>", table)]
        for table in re.findall("<table>.*?</table>", html, re.S)
    ]


def test_a_summary_is_a_table(last_output):
    (table,) = tables(output_html(last_output("param a, b ~ Normal(2.5, 0.125)\nposterior")))
    assert table[0][:3] == ["", "mean", "sd"]
    assert [row[:3] for row in table[1:]] == [[name, "2.500", "0.125"] for name in "ab"]


def test_tables_that_follow_each_other_stay_apart(last_output):
    script = "param p ~ Beta(1, 3)\ndecide loss {go: 4 * p, stay: 2}"
    actions, fields = tables(output_html(last_output(script)))
    assert actions == [["action", "expected loss"], ["go", "1"], ["stay", "2"]]
    assert fields[0][0] == "evpi"


def test_comments_are_markdown(report):
    html = report(
        "# Words *leaning* and **bold**, for $5 or $10.\n### Small\n# 1. one\n#\n"
        "# | a | b |\n# |---|---|\n# | 1 | 2 |\n# ------\n# A [paper](https://example.org/p)."
    ).html
    for markup in ("<em>leaning</em>", "<strong>bold</strong>", "$5 or $10", "<h3>Small</h3>"):
        assert markup in html
    for markup in ("<ol>", "<td>2</td>", '<a href="https://example.org/p">paper</a>'):
        assert markup in html


def test_prose_loads_and_runs_nothing(report):
    page = report(
        "# A [link](javascript:x), <javascript:y>, [a file](file:a.txt) and ![a](data:image/png;z)."
        "\n# $\\href{javascript:x}{y} \\style{position:fixed}{z} \\class{unrun}{w}$"
    )
    assert "[link](javascript:x)" in page.text and "<math" in page.html
    assert not any({"href", "src", "style"} & attributes.keys() for _, attributes in page.tags)


def test_formulas_become_mathml(report):
    html = report("# So $x_i \\sim y < 1$, and\n#\n# $$\\frac{a}{b}$$").html
    assert "<msub><mi>x</mi><mi>i</mi></msub><mo>∼</mo><mi>y</mi><mo>&lt;</mo>" in html
    assert '<math display="block"><mrow><mfrac>' in html
    assert mathml(r"\begin{aligned} a &= b \\ c &= d \end{aligned}").count("<mtr>") == 2


@pytest.mark.parametrize("latex", [r"<^a^b", r"\def\a{\a\a}\a"])
def test_a_formula_that_cannot_be_set_is_shown_as_written(latex):
    assert mathml(latex) == f"<code>{escape(latex)}</code>"


def test_values_in_prose_see_the_statements_above_them(report):
    page = report(
        "param p ~ Beta(1, 1)\n# Before, `= E(p)`.\nobserve 7 ~ Binomial(10, p)\n"
        '# After, `= E(p)`, or `= [1, 2] / 3`, `= "words"` and `E(p)`.'
    )
    page.assert_order("Before, 0.5.", "After, 0.6667, or [0.3333, 0.6667], words and E(p).")


def test_a_value_in_prose_changes_no_later_answer(report):
    draw = "sample(Uniform(0, 1))"
    plain, valued = (report(f"# A `{lead}{draw}`.\n{draw}").html for lead in ("", "= "))
    assert plain.partition("</p>")[2] == valued.partition("</p>")[2]


@pytest.mark.parametrize("slip", ["nothing", "let b = 1", "print(1)", "1 +"])
def test_a_slip_in_prose_is_a_problem_at_its_line(report, slip):
    page = report(f"6 * 7\n\n# Here `= {slip}`.\n9 * 111", status=1)
    page.assert_order("42", f"Here = {slip}", "problem in", "a.bayes:3:")
    assert "999" not in page.text


def test_hidden_code_leaves_prose_and_results(report):
    page = report(SCRIPT, "--hide-code")
    page.assert_order("We learn", "Beta(a = 8, b = 4)", "E(p)", "0.6666667", "The end.")
    assert not any(code in page.html for code in ("observe", "vague", "plot p", "p.png"))


MEASURE = """
const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
const share = (image) => image.width / image.naturalWidth;
document.body.append(JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: all("img").map(share),
  fractions: all("mfrac").map((f) => f.children[1].getBoundingClientRect().top
    - f.children[0].getBoundingClientRect().bottom),
  tables: all("table").length,
  loaded: page.scripts.length + this.contentWindow.performance.getEntriesByType("resource").length,
}) + "\\n")
"""
WIDE = f"""# A page with wide parts: {"word" * 30}.
#
# $$\\frac{{a}}{{b}} {" + x" * 60}$$
param e[["{"long name " * 9}", "b"]] ~ Normal(0, 1)  # {"remark " * 30}
posterior
posterior e["b"]
plot e
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1200, 375])
def test_a_browser_shows_reports_at_desktop_and_phone_widths(report, tmp_path, width):
    """A frame gives the width, since a headless window cannot be as narrow as a phone."""
    pages = [report(WIDE).html]
    assert main(["report", str(analyses()[0]), "--hide-code", "-o", str(tmp_path / "b.html")]) == 0
    pages.append((tmp_path / "b.html").read_text("utf-8"))
    frame = '<iframe width="{}" srcdoc="{}" onload="{}"></iframe>'
    frames = [frame.format(width, escape(page), escape(MEASURE)) for page in pages]
    (host := tmp_path / "host.html").write_text(f'<meta charset="utf-8">{"".join(frames)}', "utf-8")
    flags = ["headless", "disable-gpu", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "disable-quic", "dump-dom"]
    flags += [f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *[f"--{flag}" for flag in flags], host.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    found = [json.loads(unescape(each)) for each in re.findall(r'\{"overflow".*\}', shown)]
    assert len(found) == len(pages)
    for page in found:
        assert page["overflow"] == page["loaded"] == 0 and page["tables"]
        assert page["images"] and min(page["images"]) > 0.8  # so their labels can be read
    (gap,) = [gap for page in found for gap in page["fractions"]]
    assert gap > 0  # the denominator stands under the numerator
