"""The subcommands, through their arguments and exit statuses."""

import json
from pathlib import Path

import pytest

from bayeslang import __version__

COIN = "param p ~ Beta(2, 38)\nobserve 7 ~ Binomial(120, p)\n"


def objects(done):
    return [json.loads(line) for line in done.out.splitlines()]


def values(done):
    assert done.status == 0, done
    return [shown["value"] for shown in objects(done)]


def test_json_has_one_object_for_each_value(script):
    mean, known = objects(script(COIN + 'E(\n p)\n{a: [inf, missing], t: "é", b: 1 < 2}', "--json"))
    assert mean.pop("seconds") >= 0
    assert mean == {"line": 3, "value": pytest.approx(9 / 160), "method": "exact", "error": 0}
    assert known["value"] == {"a": ["inf", None], "t": "é", "b": True}
    assert (known["line"], known["method"]) == (5, None)


def test_json_ends_at_the_first_problem_and_suggests_a_name(script):
    done = script("let rate = 2\nrate\n1 + rtae\nrate", "--json")
    shown, failure = objects(done)
    assert (done.status, done.err, shown["value"]) == (1, "", 2)
    assert "Did you mean rate?" in failure.pop("message")
    assert failure == {"line": 3, "column": 5, "problem": "name"}


def test_json_notes_go_with_the_next_value_or_stand_last(script):
    gap = "observe [1, missing] ~ Bernoulli(p)\n"
    first, second, last = objects(script(COIN + gap + "E(p)\nE(p)\n" + gap, "--json"))
    assert "1 missing" in first["notes"][0] and "notes" not in second
    assert (last["line"], last["value"], len(last["notes"])) == (6, None, 1)


def test_a_seed_repeats_and_another_varies(script):
    first, again, other = (
        values(script("sample(Normal(0, 1), 3)", "--json", "--seed", seed)) for seed in "112"
    )
    assert first == again != other


def test_a_byte_order_mark_and_windows_line_ends_are_ordinary(command):
    Path("a.bayes").write_bytes(b"\xef\xbb\xbflet x = 2\r\nx + 1\r\n")
    assert values(command("run", "--json", "a.bayes")) == [3]


@pytest.mark.parametrize("verb", ["run", "check", "fmt"])
@pytest.mark.parametrize("name", ["absent.bayes", ".", "latin.bayes"])
def test_a_script_that_cannot_be_read(command, verb, name):
    Path("latin.bayes").write_bytes(b"# v\xfd\x9aka\n")
    done = command(verb, name)
    assert done.status == 1 and done.err.startswith(f"Data problem\n{name} ")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("rnu a.bayes", "Did you mean run?"),
        ("a.bayes", "bayeslang run a.bayes"),
        ("run a.bayes --seed -1", "whole number"),
        ("run a.bayes --set n", "n=10"),
        ("run", "FILE"),
    ],
)
def test_misuse_says_what_to_write(command, arguments, words):
    done = command(*arguments.split())
    assert done.status == 2 and words in done.err


def test_help_and_version(command):
    assert command("--version").out == f"bayeslang {__version__}\n"
    assert all(f"  {name} " in command("--help").out for name in ("run", "check", "fmt", "lsp"))


def test_an_internal_fault_is_one_line_unless_debugging(script, monkeypatch):
    monkeypatch.setattr("bayeslang.display.outputs._lines", lambda *_: 1 // 0)
    done = script("1")
    assert done.status == 1 and done.err.count("\n") == 1
    assert done.err.startswith("Internal fault in BayesLang (ZeroDivisionError")
    monkeypatch.setenv("BAYESLANG_DEBUG", "1")
    assert "Traceback" in script("1").err


def test_data_and_set_replace_or_supply_names(script):
    Path("new.csv").write_text("y\n1\n5\n")
    text = 'data d = read("absent.csv")\nlet k = 1\nk * sum(d.y)\ntown\nv'
    options = "--data d=new.csv --set k=2*5% --set town=Brno --set v=[1,2] --json"
    assert values(script(text, *options.split())) == [pytest.approx(0.6), "Brno", [1, 2]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--set sise=1", "Did you mean size?"),
        ("--set p=0.5", "p cannot be set"),
        ("--set size=1 --set size=2", "twice"),
        ("--set size=1;2", "one expression"),
        ("--set size=1+", "For text"),
        ("--data size=absent.csv", "absent.csv"),
    ],
)
def test_a_setting_is_never_dropped_in_silence(script, options, words):
    done = script(COIN + "let size = 3\nsize", *options.split())
    assert (done.status, done.out) == (1, "") and words in done.err


@pytest.mark.parametrize("option", [("--data", "d=in.csv"), ("--set", 'd=read("in.csv")')])
def test_the_notes_on_a_file_from_the_command_line_are_shown(script, option):
    Path("in.csv").write_text("g,y\na,1\nb,2\nTotal,3\n")
    [shown] = objects(script("sum(d.y)", "--json", *option))
    assert shown["value"] == 3 and 'Row 4 ("Total")' in shown["notes"][0]


def test_a_file_given_with_data_is_not_overwritten(script):
    Path("in.csv").write_text("y\n1\n")
    assert script('save({y: 2 * d.y}, "in.csv")', "--data", "d=in.csv").status == 1
    assert Path("in.csv").read_text() == "y\n1\n"


@pytest.mark.parametrize(
    ("text", "kind", "line"),
    [
        ("E(p))", "syntax", 3),
        ("E(p)\nE(q)", "name", 4),
        ("print(E(p), q)", "name", 3),
        ("let m = E(p)\nm + q", "name", 4),
        ("E(p)\nobserve [1, 2] ~ Normal([p, p, p], 1)", "type", 4),
        ('E(p)\ndata d = read("absent.csv")', "data", 4),
    ],
)
def test_check_finds_mistakes_beyond_queries(script, text, kind, line):
    done = script(COIN + text, "--json", verb="check")
    assert [(o["problem"], o["line"]) for o in objects(done)] == [(kind, line)]
    assert done.status == 1


def test_check_runs_no_inference_and_writes_nothing(script, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "bayeslang.inference.posterior._routes", lambda *_: pytest.fail("it fitted")
    )
    text = COIN + (
        "let m = E(p)\nfn f(x, by = m) = [x * by * i for i in 1..2]\nf(2, by = 3)\n"
        "param q\nprior q ~ posterior(p)\nE(q)\nuse grid(points = 100 + round(m))\n"
        'decide a in (0, m) loss (a - q)^2\nsave({y: [1, 2]}, "out.csv")\nread("out.csv").y\n'
        'plot Normal(0, 1) to "out.png"'
    )
    assert script(text, verb="check") == (0, "a.bayes: no problems found.\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["a.bayes"]


def test_fmt_rewrites_only_when_asked_and_only_what_parses(script, command):
    assert script("let x=1+2 # sum", "--check", verb="fmt").status == 1
    assert Path("a.bayes").read_text() == "let x=1+2 # sum"
    Path("bad.bayes").write_text("let x=(")
    assert command("fmt", "bad.bayes", "a.bayes").status == 1
    assert Path("bad.bayes").read_text() == "let x=("
    assert Path("a.bayes").read_text() == "let x = 1 + 2  # sum\n"
    assert command("fmt", "--check", "a.bayes") == (0, "", "")


def test_a_file_read_by_a_setting_is_protected(script):
    Path("d.csv").write_text("y\n1\n")
    done = script('save({y: 2 * d.y}, "d.csv")', "--set", 'd=read("d.csv")')
    assert "overwrite" in done.err and Path("d.csv").read_text() == "y\n1\n"


def test_fmt_keeps_windows_line_ends(command):
    Path("a.bayes").write_bytes(b"let x=1\r\nx\r\n")
    assert command("fmt", "a.bayes").status == 0
    assert Path("a.bayes").read_bytes() == b"let x = 1\r\nx\r\n"
