"""The prompt's commands and completions, without a terminal."""

import io
import json
import sys
from pathlib import Path

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from scipy import stats

from bayeslang.repl.completion import SessionCompleter, signature_hint
from bayeslang.repl.session import Session

COIN = "param p ~ Beta(1, 1)\nobserve 7 ~ Binomial(10, p)\n"


def last(done):
    return done.out.splitlines()[-1]


def test_an_entry_may_span_lines(piped):
    rows = "".join(f"[{i}, 1],\n" for i in range(200))
    assert piped(f"let x = 1 +\n2\nlet m = [\n{rows}]\nx + sum(m)") == (0, "20103\n", "")


def test_an_unfinished_entry_is_a_problem(piped):
    done = piped("1\nlet x = (1 +\n")
    assert (done.status, done.out) == (1, "1\n") and "Syntax problem" in done.err


def test_an_observation_shows_how_the_belief_moved(piped):
    after = f"{8 / 12:.2f} ± {stats.beta.std(8, 4):.2f}"
    assert piped(COIN).out == f"p: 0.50 ± {12**-0.5:.2f} → {after}  (mean ± sd; exact)\n"


def test_the_live_line_covers_words_improper_priors_and_impossible_data(piped):
    words = "param s ~ Categorical({a: 0.6, b: 0.4})\n"
    words += 'observe 1 ~ Bernoulli(if s == "a" then 1/6 else 1)'
    assert "s: a 60% → b 80%" in piped(words).out
    assert "m: improper → 3.0 ± 2.0" in piped("param m ~ flat\nobserve 3 ~ Normal(m, 2)").out
    assert ":undo" in piped("param k ~ Binomial(3, 0.5)\nobserve k > 1\nobserve k < 1").out


def test_the_live_line_never_samples(piped):
    model = "param a, b, c ~ Cauchy(0, 1)\nobserve 1 ~ Bernoulli(logit = a + b * c)"
    assert piped(model) == (0, "", "")


def test_a_failed_entry_changes_nothing(piped):
    done = piped(COIN + "observe 1 ~ Bernoulli(p); let z = 1; nope\n:vars\nparameters(posterior p)")
    assert done.status == 1
    assert done.out.splitlines()[1:] == ["p  a parameter", "[8, 4]  (exact)"]


def test_undo_passes_over_queries_and_takes_back_a_reset(piped):
    assert last(piped(COIN + "E(p)\n:undo\nE(p)")) == "0.5  (exact)"
    assert last(piped(COIN + ":reset\n:vars")) == "Nothing is declared yet."
    assert last(piped(COIN + ":reset\n:undo\nparameters(posterior p)")) == "[8, 4]  (exact)"
    assert last(piped(":undo")) == "There is nothing to undo."


def test_the_model_names_arguments_and_drops_what_was_replaced(piped):
    entries = (
        "param s ~ Gamma(2, 1)\nparam m\nprior m ~ flat\nprior m ~ Normal((1 + 1) * 2, var = 9)\n"
        "let wide = 2 * s\nobserve 1 ~ Normal(m, wide)\nparam s ~ Exponential((3))\n"
        "let k = 5\nlet shifted = m + k\n:model"
    )
    assert piped(entries).out.splitlines()[-4:] == [
        "param m",
        "prior m ~ Normal(mean = (1 + 1) * 2, var = 9)",
        "param s ~ Exponential(rate = (3))",
        "let shifted = m + k",
    ]


def test_a_saved_script_replays_from_another_folder(piped, command):
    Path("in").mkdir(), Path("out").mkdir()
    Path("in/d.csv").write_text("y\n1\n0\n1\n")
    Path("in/first.bayes").write_text('data d = read("d.csv")\n')
    entries = COIN + (
        "E(p)\noops\nparam p ~ Beta(2, 2)\nobserve 0 ~ Bernoulli(p)\n:undo\n"
        'observe d.y ~ Bernoulli(p)\nE(p)\nlen(read("in/d.csv").y)\n:save out/all.bayes'
    )
    piped(entries, "-i", "in/first.bayes")
    shown = command("run", "--json", "out/all.bayes").out.splitlines()
    assert [json.loads(line)["value"] for line in shown] == pytest.approx([8 / 12, 4 / 7, 3])


def test_save_replaces_a_file_only_when_told_and_never_one_that_was_read(piped):
    Path("old.bayes").write_text("1\n")
    assert ":save! old.bayes" in piped("2\n:save old.bayes").err
    assert piped(":load old.bayes\n2\n:save! old.bayes").status == 1
    assert Path("old.bayes").read_text() == "1\n"
    assert piped("2\n:save! old.bayes\n3\n:save old.bayes").status == 0
    assert Path("old.bayes").read_text() == "2\n3\n"


def test_loading_keeps_what_came_before_a_problem(piped):
    Path("f.bayes").write_text("let a = 4\nlet b = nope\nlet c = 1\n")
    done = piped(":load f.bayes\n:vars\n:save g.bayes")
    assert "f.bayes:2:9" in done.err and done.out.startswith("a  4\nSaved")
    assert Path("g.bayes").read_text() == "let a = 4\n"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (":help", ":undo"),
        (":help families", "NegBinomial"),
        (":help Gamma", "Gamma(shape, rate"),
        (":help observe", "Example:"),
        (":help Gama", "Did you mean Gamma?"),
        (":modle", "Did you mean :model?"),
        (":load", "Write :load FILE."),
        (":undo 2", "takes no argument"),
        (":time 1 + 1", "2\nTook "),
        (":time\n3", "3\nTook "),
    ],
)
def test_commands_answer(piped, entry, words):
    done = piped(entry)
    assert words in done.out + done.err


def test_quit_reads_no_further(piped):
    assert piped("1\n:quit\n2").out == "1\n"


@pytest.fixture
def session():
    Path("people.csv").write_text("výška,body mass\n170,60\n180,80\n", encoding="utf-8")
    made = Session()
    made.enter('data d = read("people.csv"); fn twice(x, by = [1, 2], again = 0) = x * by')
    made.enter('model m { param slope ~ Normal(0, 1) }; param effect[["Brno", "Zlín"]]')
    return made


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("1 + eff", "1 + effect"),
        ("obs", "observe"),
        ("twi", "twice"),
        ("param x ~ gam", "param x ~ Gamma"),
        ("Normal(0, prec", "Normal(0, precision = "),
        ("twice(1, ag", "twice(1, again = "),
        ("mean(d.", "mean(d.výška"),
        ('d["bo', 'd["body mass'),
        ("m.s", "m.slope"),
        ('effect["Z', 'effect["Zlín'),
        ('read("pe', 'read("people.csv'),
        ("regress(vý", "regress(výška"),
        ("regress(y ~ x + (1 | vý", "regress(y ~ x + (1 | výška"),
        ("regress(y ~ off", "regress(y ~ offset"),
        ("regress(y ~ x, d, tri", "regress(y ~ x, d, trials = "),
        ("regress(y ~ x, d, family = Neg", "regress(y ~ x, d, family = NegBinomial"),
        ("use her", "use hermite"),
        ("import times", "import timeseries"),
        (":un", ":undo"),
        (":load peo", ":load people.csv"),
        (":help Poi", ":help Point"),
        ("1 # obs", None),
        ("let eff", None),
    ],
)
def test_completion(session, typed, first):
    event = CompleteEvent(completion_requested=True)
    offers = SessionCompleter(session).get_completions(Document(typed), event)
    texts = [typed[: len(typed) + offer.start_position] + offer.text for offer in offers]
    assert texts[:1] == [first] * bool(first)


@pytest.mark.parametrize(
    ("typed", "marked"),
    [
        ("Beta(", "a"),
        ("Beta(max(1, 2), (3 + ", "b"),
        ("Normal(var = ", "sd | var = | precision ="),
        ("twice([1, 2], [3, ", "by = [1, 2]"),
        ('twice("a,b", 1, ', "again = 0"),
        ("Beta(1, 2)", ""),
    ],
)
def test_the_hint_marks_the_argument_being_typed(session, typed, marked):
    assert "".join(text for style, text in signature_hint(typed, session) if style) == marked


def test_a_load_keeps_what_stands_above_an_answer_that_cannot_be_shown(piped):
    Path("a.bayes").write_text('let x = 41\nplot [1, 2] to "x.bmp"\nlet y = 1\n')
    done = piped(":load a.bayes\nx + 1\ny\n")
    assert "42" in done.out and "x.bmp" in done.err and "y is not declared" in done.err


def test_a_pipe_in_another_encoding_is_refused(command, monkeypatch):
    content = '"Plzeň"\n1 + 1\n'.encode("cp1250")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    done = command()
    assert (done.status, done.out) == (1, "2\n") and "not UTF-8" in done.err
