import re
from base64 import b64decode

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from bayeslang import Problem, Session

PRIOR = "%%bayes\nparam p ~ Beta(1, 1)"
DATA = "%%bayes\nobserve 3 ~ Binomial(8, p)"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Config({"HistoryManager": {"enabled": False}})
    made = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    made.run_line_magic("load_ext", "bayeslang")
    yield made
    made.restore_sys_module_state()
    InteractiveShell.clear_instance()


def shown(shell, cell, cell_id=None):
    with capture_output() as captured:
        shell.run_cell(cell, cell_id=cell_id).raise_error()
    return [output.data for output in captured.outputs]


def value(shell, expression):
    return shell.run_line_magic("bayes", expression)


def test_cells_share_a_model_and_show_rich_answers(shell):
    assert shown(shell, PRIOR) == []
    law, plot = shown(shell, DATA + "\nposterior p\nplot p")
    assert "Beta(a = 4, b = 6)" in law["text/plain"]
    assert "<pre" in law["text/html"] and "Beta(a = 4, b = 6)" in law["text/html"]
    assert b"<svg" in b64decode(re.search('base64,([^"]+)', plot["text/html"])[1])
    assert isinstance(value(shell, ""), Session)


def test_a_summary_is_a_table_that_jupyter_does_not_typeset(shell):
    (summary,) = shown(shell, '%%bayes\nparam e[["$5", "$6"]] ~ Normal(0, 1)\nposterior')
    assert re.search(r"mathjax_ignore.*<table>.*>e\[\$5\]</th>", summary["text/html"])


def test_values_pass_both_ways(shell):
    shell.run_cell("import pandas as pd\nd, n = pd.DataFrame({'k': [1, 2]}), 4")
    model = "param p ~ Beta(1, 1)\nobserve d.k ~ Binomial(n, p)\nlet m = E(p)"
    shown(shell, "%%bayes -i d,n -o m -o p\n" + model)
    assert shell.user_ns["m"] == pytest.approx(0.4)
    assert shell.user_ns["p"]["parameters"] == {"a": 4, "b": 6}
    shell.run_cell("record = %bayes {n: n}")
    assert shell.user_ns["record"] == {"n": 4}


def test_a_cell_run_again_does_not_count_its_data_twice(shell):
    shown(shell, PRIOR, "a")
    shown(shell, "%%bayes\nE(p)", "question")
    for _ in range(3):
        assert shown(shell, DATA, "b") == []
    shown(shell, "%%bayes\nE(p)", "question")
    assert value(shell, "E(p)") == pytest.approx(4 / 10)
    shown(shell, DATA, "c")
    assert value(shell, "E(p)") == pytest.approx(7 / 18)
    (note,) = shown(shell, DATA.replace("3", "5"), "b")
    assert "1 later cell" in note["text/plain"]
    assert value(shell, "E(p)") == pytest.approx(6 / 10)


def test_cells_without_identifiers_add_up(shell):
    for cell in (PRIOR, DATA, DATA):
        shown(shell, cell)
    assert value(shell, "E(p)") == pytest.approx(7 / 18)


def test_a_reset_forgets_and_a_seed_varies(shell):
    shown(shell, PRIOR)
    draws = []
    for options in ("--reset", "--seed 0", "--seed 1"):
        shown(shell, f"%%bayes {options} -o x\nlet x = sum(sample(Normal(0, 1), 2))")
        draws.append(shell.user_ns["x"])
    assert draws[0] == draws[1] != draws[2]
    assert "p" not in value(shell, "")


def test_text_stays_text(shell):
    shell.user_ns["word"] = "<script>alert(1)</script>"
    (output,) = shown(shell, "%%bayes -i word\nword")
    assert "&lt;script&gt;" in output["text/html"] and "<script" not in output["text/html"]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%bayes\nlet rate = 1\nrte", "Did you mean rate?"),
        ("%%bayes -i nothing\n1", "no Python variable called nothing"),
        ("%bayes 1 +", "Syntax problem"),
    ],
)
def test_a_problem_fails_the_cell_without_a_traceback(shell, cell, words):
    with capture_output() as captured:
        result = shell.run_cell(cell)
    assert isinstance(result.error_in_exec, Problem)
    assert words in captured.stdout and "Traceback" not in captured.stdout
