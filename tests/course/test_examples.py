import runpy

import pytest

from bayeslang.cli import main
from bayeslang.course.examples import analyses, everything, find, lessons
from bayeslang.resources import EXAMPLES
from bayeslang.runtime.statements import read_source
from bayeslang.syntax import parse, tree

every_example = pytest.mark.parametrize("script", everything(), ids=lambda script: script.stem)


def test_the_course_is_numbered_without_gaps():
    assert [int(script.name[:2]) for script in lessons()] == list(range(1, 12))
    assert len(analyses()) >= 5


@every_example
def test_an_example_passes_its_own_assertions(script, capsys):
    assert sum(isinstance(s, tree.Assert) for s in parse(read_source(script))) >= 3
    status = main(["examples", "run", script.stem])
    shown = capsys.readouterr()
    assert (status, shown.err) == (0, "")
    assert shown.out


def test_the_data_are_what_the_generator_writes(tmp_path):
    runpy.run_path(str(EXAMPLES / "data" / "simulate.py"))["write_all"](tmp_path)
    made, kept = (
        {file.name: file.read_text() for file in folder.glob("*.csv")}
        for folder in (tmp_path, EXAMPLES / "data")
    )
    assert made == kept


def test_the_list_gives_a_name_that_finds_each_example(capsys):
    assert main(["examples"]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    assert [find(row.split()[0], everything()) for row in rows] == everything()
    assert "Choosing a prior" in rows[3]


@pytest.mark.parametrize("name", ["4", "04", "priors", "04_priors", "04_priors.bayes"])
def test_a_lesson_answers_to_its_number_or_topic(name, capsys):
    assert main(["examples", "show", name]) == 0
    assert capsys.readouterr().out == (EXAMPLES / "04_priors.bayes").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "hint"),
    [("survivl", "Did you mean survival?"), ("0", "Choose"), ("12", "Choose"), ("", "Choose")],
)
def test_an_unknown_example_gets_a_hint(name, hint, capsys):
    assert main(["examples", "run", name]) == 1
    assert hint in capsys.readouterr().err


def test_a_copy_runs_with_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["examples", "copy"]) == 0
    assert len(list(tmp_path.rglob("*.bayes"))) == len(everything())
    assert main(["run", "examples/analyses/survival.bayes"]) == 0


def test_a_copy_never_overwrites(tmp_path, capsys):
    edited, link = tmp_path / lessons()[0].name, tmp_path / lessons()[1].name
    edited.write_text("my notes")
    link.symlink_to(tmp_path / "elsewhere")
    assert main(["examples", "copy", str(tmp_path)]) == 0
    assert edited.read_text() == "my notes"
    assert not (tmp_path / "elsewhere").exists()
    assert (tmp_path / lessons()[2].name).read_bytes() == lessons()[2].read_bytes()
    assert "unchanged" in capsys.readouterr().out


def test_a_copy_onto_a_file_is_refused(tmp_path, capsys):
    (tmp_path / "taken").write_text("kept")
    assert main(["examples", "copy", str(tmp_path / "taken")]) == 1
    assert "cannot be copied" in capsys.readouterr().err
    assert (tmp_path / "taken").read_text() == "kept"
