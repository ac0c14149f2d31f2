import io

import pytest

from bayeslang.cli import main
from bayeslang.course.examples import lessons
from bayeslang.course.lesson import Step, steps_of
from bayeslang.course.tutor import teach
from bayeslang.errors import Source
from bayeslang.runtime.statements import read_source

LESSON = """\
# A coin
#
# It is tossed
# ten times.
param p ~ Beta(1, 1)
observe 3 ~ Binomial(10, p)

# Now think.
# Question: What is
# its mean?
# Hint: Add one to each count.
E(p)
assert abs(E(p) - 1 / 3) < 0.000001

# The end.
"""


@pytest.fixture
def answering(tmp_path, capsys):
    def run(*answers, lesson=LESSON):
        script = tmp_path / "lesson.bayes"
        script.write_text(lesson)
        left = list(answers)
        teach(script, lambda: left.pop(0))
        assert not left
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_comments_become_prose_questions_and_hints(line_end):
    steps = steps_of(Source("", LESSON.replace("\n", line_end)))
    assert steps[0] == Step(["A coin", "It is tossed ten times."], "", "", "param p ~ Beta(1, 1)")
    assert steps[2] == Step(["Now think."], "What is its mean?", "Add one to each count.", "E(p)")
    assert steps[-1] == Step(["The end."], "", "", "")


@pytest.mark.parametrize("answer", ["0.333", "33.3%", "4 / 12", "E(p)", "mean(Beta(4, 8))"])
def test_a_number_or_an_expression_is_accepted(answering, answer):
    assert "You solved 1 of" in answering(answer).out


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("0.3", "0.3 is not right. Hint: Add one"),
        ("missing", "is not right"),
        ("", "Hint: Add one"),
        (":hint", "Hint: Add one"),
        (":what", "Type :hint"),
        ("p", "The answer is a number"),
        ("posterior p", "that is a distribution"),
        ("[1 / 3, 1 / 3]", "that is a vector of length 2"),
        ("true", "that is true or false"),
        ('"a third"', "that is text"),
        ("print(1 / 3)", "that is nothing"),
        ("E(q)", "Name problem"),
        ("1 +", "Syntax problem"),
        ("observe 9 ~ Binomial(9, p); E(p)", "0.6190476"),
        (":try 1 / 3", "0.3333333"),
    ],
)
def test_a_wrong_answer_is_explained_and_changes_nothing(answering, answer, reply):
    shown = answering(answer, ":show")
    assert reply in " ".join((shown.out + shown.err).split())
    assert "You solved 0 of" in shown.out


def test_the_solution_is_shown_only_after_the_answer(answering):
    shown = answering("1 / 3").out
    assert shown.index("Question:") < shown.index("Right.") < shown.index("> E(p)")


def test_truth_values_and_vectors_are_checked(answering):
    lesson = "# Question: Is it?\n1 < 2\n# Question: Which?\n[1, 200]\n"
    shown = answering("false", "1", "true", "[1.1, 200]", "[1, 200.1]", lesson=lesson).out
    assert "That is not right." in shown
    assert "The answer is true or false" in shown
    assert "[1.1, 200] is not right." in shown
    assert "You solved 2 of" in shown


@pytest.mark.parametrize("script", lessons(), ids=lambda script: script.stem)
def test_every_question_has_a_hint_and_accepts_its_solution(script, capsys):
    asked = [step for step in steps_of(read_source(script)) if step.question]
    assert len(asked) >= 2
    assert all(step.hint for step in asked)
    teach(script, iter([step.code for step in asked]).__next__)
    assert capsys.readouterr().out.count("Right.") == len(asked)


@pytest.mark.parametrize("leaving", ["", ":quit\n"])
def test_a_learner_who_leaves_is_told_how_to_come_back(leaving, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("0.3065\n3.1%\n0.075\n0.23\n" + leaving))
    assert main(["learn"]) == 0
    shown = capsys.readouterr().out
    assert "You solved 4 of this lesson's 4 questions." in shown
    assert shown.endswith("bayeslang learn 2\n")


def test_the_course_can_start_at_any_lesson(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(":show\n" * 3))
    assert main(["learn", "dynamic_models"]) == 0
    assert "That is the whole course." in capsys.readouterr().out
    assert main(["learn", "survival"]) == 1


@pytest.mark.parametrize("method", ["laplace", "hermite(points = 3)", "grid(points = 5)"])
def test_the_answer_that_an_approximation_shows_is_accepted(answering, method):
    lesson = f"""param rate ~ LogNormal(1, 0.5)
observe [6, 3, 7] ~ Poisson(rate)
use {method}
# Question: What is its mean?
mean(rate)
"""
    lines = answering(":show", lesson=lesson).out.splitlines()
    shown = lines[lines.index("> mean(rate)") + 1].split()[0]
    assert "You solved 1 of" in answering(shown, lesson=lesson).out


def test_scratch_work_serves_an_answer_and_is_then_undone(answering):
    shown = answering("let mine = 4 / 12", "observe 9 ~ Binomial(9, p)", "mine").out
    assert "You solved 1 of" in shown
    assert "0.3333333" in shown.partition("> E(p)")[2]
    assert "assert" not in shown


def test_a_learner_can_skip_a_question_and_come_back_to_it(answering):
    lesson = LESSON + 'observe 1 ~ Bernoulli(p)\n# Question: Who?\n"Bayes"\n'
    shown = answering(":skip", ":back", "1 / 3", '"Bayes"', lesson=lesson).out
    assert shown.count("> E(p)") == 1
    assert "You solved 2 of this lesson's 2" in shown


def test_a_teachers_file_is_a_lesson(tmp_path, monkeypatch, capsys):
    (script := tmp_path / "mine.bayes").write_text(LESSON.replace("E(p)\n", "posterior p\n", 1))
    monkeypatch.setattr("sys.stdin", io.StringIO("Beta(4, 7)\nBeta(4, 8)\n"))
    assert main(["learn", str(script)]) == 0
    shown = capsys.readouterr().out
    assert shown.index("That is not right.") < shown.index("Right.")
