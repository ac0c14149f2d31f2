"""Runs the manual's examples, and holds each page to what it says they give.

A block marked `bayes` is a script, as is an unmarked one that is not output. In a script, a
comment `# = 1.25` states a value to the digits shown, `# ≈ 1.25` a sampled value, and
`# type problem` a refusal. A page's `bayes>` transcripts form one conversation.
"""

import json
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from decimal import Decimal
from io import StringIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from manual.pages import PAGES, ROOT, blocks
from scipy import stats

from bayeslang.cli import main
from bayeslang.display.printers import TextPrinter
from bayeslang.errors import Problem
from bayeslang.repl.commands import respond
from bayeslang.repl.session import Session

BLOCKS = [block for page in PAGES for block in blocks(page)]
STATED = re.compile(r"\s# ([=≈]) (.+)")
REFUSED = re.compile(r"\s# (\w+) problem$")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
ROUNDING_ERROR = re.compile(r"error \de-\d+")
FAULTY_PARTS = "param p ~ Beta(2, 38)\nobserve 7 ~ Binomial(120, p)\n"
# Unmarked blocks that hold output, a shell command or a notebook's cell.
NOT_A_SCRIPT = re.compile(r"> |\w+ problem in |In \w+\.csv, |bayeslang |%%bayes")


def is_script(block):
    is_plain = not (block.language or block.is_transcript or NOT_A_SCRIPT.match(block.text))
    return is_plain or block.language in ("bayes", "bayeslang")


def is_python(block):
    return block.language == "python" or block.text.startswith("%%bayes")


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    """A folder with the files that the examples read."""
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "data")
    (tmp_path / "heights.csv").write_text("height,Body weight (kg),age\n171,70,28\n180,82,41\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")


def printed(action, *arguments):
    with redirect_stdout(StringIO()) as stream, redirect_stderr(stream):
        try:
            action(*arguments)
        except Problem as problem:
            TextPrinter().failure(problem)
    return stream.getvalue()


def run(text, *options):
    Path("example.bayes").write_text(text, encoding="utf-8")
    return printed(main, ["run", "example.bayes", *options])


def answers(text):
    return [json.loads(line) for line in run(text, "--json").splitlines()]


def stated_value(text):
    as_json = re.sub(r"-?\binf\b", r'"\g<0>"', text).replace("missing", "null")
    return json.loads(as_json, parse_float=Decimal)


def agrees(found, stated, slack=0.0):
    """A whole number is exact; one with decimals is right to the last of them."""
    if isinstance(stated, list):
        return len(found) == len(stated) and all(map(agrees, found, stated, [slack] * len(found)))
    if isinstance(stated, Decimal):
        return abs(found - float(stated)) <= 0.51 * 10.0 ** stated.as_tuple().exponent + slack
    if type(stated) is int:
        return abs(found - stated) <= 1e-7 + slack
    return type(found) is type(stated) and found == stated


def reads_as(found, shown):
    """The same words, and the same numbers but for a unit in the last decimal."""
    found, shown = (
        NUMBER.split(" ".join(ROUNDING_ERROR.sub("error", text).split())) for text in (found, shown)
    )
    return found[::2] == shown[::2] and all(
        a == b or ("." in b and abs(Decimal(a) - Decimal(b)).scaleb(-Decimal(b).as_tuple()[2]) <= 1)
        for a, b in zip(found[1::2], shown[1::2], strict=True)
    )


@pytest.mark.parametrize("block", [*filter(is_script, BLOCKS)], ids=lambda block: block.place)
def test_script(block):
    lines = block.text.splitlines()
    sound = ["" if REFUSED.search(line) else line for line in lines]
    by_line = {answer["line"]: answer for answer in answers("\n".join(sound))}
    assert not [answer for answer in by_line.values() if "problem" in answer]
    for number, line in enumerate(lines, 1):
        if stated := STATED.search(line):
            answer = by_line[number]
            slack = 4 * np.max(answer["error"] or 0) if stated[1] == "≈" else 0
            assert agrees(answer["value"], stated_value(stated[2]), slack), (line, answer)
        elif refused := REFUSED.search(line):
            last = answers("\n".join([*sound[: number - 1], line]))[-1]
            assert (last["line"], last.get("problem")) == (number, refused[1]), (line, last)


@pytest.mark.parametrize(
    "page", sorted({b.page for b in BLOCKS if b.is_transcript}), ids=lambda page: page.name
)
def test_transcripts(page):
    session = Session()
    for block in blocks(page):
        for typed, shown in block.exchanges() if block.is_transcript else ():
            reply = printed(respond, session, typed)
            assert reads_as(reply, shown), f"{block.place}: {typed}{reply}"


@pytest.mark.parametrize(
    "page", sorted({b.page for b in BLOCKS if is_python(b)}), ids=lambda page: page.name
)
def test_python_and_notebook_cells(page, tmp_path, monkeypatch):
    """In a process of their own, because IPython takes over the one that it runs in."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    cells = ["%load_ext bayeslang", *[block.text for block in blocks(page) if is_python(block)]]
    program = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell).raise_error()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_json_that_the_language_page_shows():
    found = blocks(ROOT / "docs" / "language.md")
    ((script, shown),) = [pair for pair in pairwise(found) if pair[1].language == "json"]
    timeless = {"seconds": None}
    assert [answer | timeless for answer in answers(script.text)] == [
        json.loads(line) | timeless for line in shown.text.splitlines()
    ]


@pytest.mark.parametrize(
    ("start", "script"),
    [
        ("> posterior p", FAULTY_PARTS + "posterior p\ntest p <= 0.1"),
        ("Name problem in", "param rate ~ Gamma(1, 1)\nobserve 3 ~ Poisson(rtae)"),
    ],
)
def test_output_that_is_shown_without_its_script(start, script):
    (block,) = [block for block in BLOCKS if block.text.startswith(start)]
    assert reads_as(run(script), block.text.replace("counts.bayes", "example.bayes"))


def test_the_comparisons_can_fail():
    assert agrees([0.66667, None], stated_value("[0.667, missing]"))
    assert not agrees(0.6664, stated_value("0.667"))
    assert not agrees(3.2, stated_value("3"))
    assert not agrees(1, stated_value("true"))
    assert reads_as("0.1235  (quadrature, error 2e-9)", "0.1234 (quadrature, error 4e-12)")
    assert not reads_as("0.1236 (exact)", "0.1234 (exact)")
    assert not reads_as("0.1234 (hmc)", "0.1234 (exact)")
    assert not reads_as("n = 8", "n = 9")


def test_the_additions_on_the_architecture_page_reach_scripts():
    (block,) = filter(is_python, blocks(ROOT / "docs" / "architecture.md"))
    script = """param s ~ Rayleigh(2); observe 1 ~ Normal(asinh(s), 1)
    E(s); use tempering(draws = 4000); E(s)"""
    program = f"""{block.text}
import bayeslang
print(*[answer.value for answer in bayeslang.run({script!r}).answers])"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    s = np.arange(0.0005, 20, 0.001)
    truth = np.average(s, weights=stats.rayleigh.pdf(s, 0, 2) * stats.norm.pdf(np.arcsinh(s), 1))
    by_quadrature, by_sampling = map(float, printed.split())
    assert by_quadrature == pytest.approx(truth, rel=1e-6)
    assert by_sampling == pytest.approx(truth, abs=0.1)
