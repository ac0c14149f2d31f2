"""State between statements, outputs, files, and the cost of loops."""

import sys

import numpy as np
import pytest
from language.scripting import agrees, outputs, value

from bayeslang.errors import Problem, Source
from bayeslang.runtime import context
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import from_python, to_plain

COIN = "param p ~ Beta(1, 1)\nobserve 1 ~ Bernoulli(p)\n"


def test_a_failed_statement_changes_nothing():
    interpreter = Interpreter()
    outputs(COIN, interpreter=interpreter)
    model = interpreter.model
    with pytest.raises(Problem):
        outputs(
            "if true { let a = 1; observe 0 ~ Bernoulli(p); assert false }", interpreter=interpreter
        )
    assert interpreter.model is model
    assert list(interpreter.names()) == ["p"]


def test_what_was_printed_before_a_problem_is_kept(tmp_path):
    running = Interpreter().run(Source("", "for i in 1..3 { print(i); assert i < 2 }"), tmp_path)
    assert [to_plain(next(running).value) for _ in range(2)] == [[1], [2]]
    with pytest.raises(Problem):
        next(running)


def test_a_snapshot_undoes():
    interpreter = Interpreter()
    outputs(COIN, interpreter=interpreter)
    before = interpreter.snapshot()
    outputs("observe 1 ~ Bernoulli(p)\nlet a = 1", interpreter=interpreter)
    interpreter.restore(before)
    assert agrees(value("let a = E(p)\na", interpreter=interpreter), 2 / 3)


def test_a_snapshot_outlives_replaced_names():
    interpreter = Interpreter(interactive=True)
    outputs("let a = 1; fn f() = 10", interpreter=interpreter)
    before = interpreter.snapshot()
    for _ in range(2):
        outputs("let b = 0; let a = 2; fn f() = 20", interpreter=interpreter)
        interpreter.restore(before)
        assert value("a + f()", interpreter=interpreter) == 11
        assert list(interpreter.names()) == ["a"]


def test_deep_recursion_leaves_the_limit_of_python_as_it_was():
    before = sys.getrecursionlimit()
    assert value("fn depth(n) = if n == 0 then 0 else 1 + depth(n - 1)\ndepth(900)") == 900
    assert sys.getrecursionlimit() == before


def test_the_prompt_replaces_a_parameter_and_says_what_went_with_it():
    interpreter = Interpreter(interactive=True)
    outputs(COIN + "predict y ~ Bernoulli(p)\nlet a = 1\nlet a = a + 1", interpreter=interpreter)
    (note,) = outputs("param p ~ Beta(1, 3)", interpreter=interpreter)
    assert "y, 1 observation" in note.notes[0]
    assert agrees(value("[E(p), a]", interpreter=interpreter), [0.25, 2])


def test_overrides_replace_or_supply_names():
    given = {"y": [1, 2], "d": {"g": ["b", "a"]}, "spare": 0}
    interpreter = Interpreter(overrides={k: from_python(x, k) for k, x in given.items()})
    script = 'data y = read("absent.csv")\nsum(y[d.g == "a"])'
    assert value(script, interpreter=interpreter) == 2
    assert interpreter.unused_overrides() == {"spare"}


def test_outputs_name_their_method_and_count_rows_left_out():
    note, known, inferred = outputs(
        COIN + "observe [1, missing, missing] ~ Bernoulli(p)\n2\n2 * E(p)"
    )
    assert (note.kind, note.notes) == ("note", ("2 missing outcomes were left out.",))
    assert (known.method, inferred.method.name, inferred.span.line) == (None, "exact", 5)


def test_samples_repeat_with_the_seed():
    script = "[sample(Normal(0, 1)), sample(Normal(0, 1))]"
    first = value(script)
    assert first == value(script) != value(script, interpreter=Interpreter(seed=1))
    assert first[0] != first[1]


def test_files_import_relative_to_themselves_and_only_once(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.bayes").write_text('import "b.bayes"\nfn f(x) = g(x) + 1')
    (tmp_path / "lib/b.bayes").write_text(COIN + "fn g(x) = 2 * x")
    script = 'import "lib/a.bayes"\nimport "lib/b.bayes"\nfn g(x) = 0\n[f(1), g(1), E(p)]'
    assert agrees(value(script, tmp_path), [3, 0, 2 / 3])


def test_each_model_gets_its_own_copy_of_a_file(tmp_path):
    (tmp_path / "coin.bayes").write_text(COIN)
    script = """
    model a { import "coin.bayes" }
    model b { import "coin.bayes"; observe 1 ~ Bernoulli(p) }
    import "coin.bayes"
    exp([log_evidence(a), log_evidence(b), log_evidence()])
    """
    assert agrees(value(script, tmp_path), [1 / 2, 1 / 3, 1 / 2])


def test_a_family_follows_a_name_replaced_at_the_prompt():
    script = """
    let c = 2
    logdensity Wait(x in (0, inf)) = log(c) - c * x
    let before = mean(Wait())
    let c = 4
    [before, mean(Wait())]
    """
    assert agrees(value(script, interpreter=Interpreter(interactive=True)), [1 / 2, 1 / 4])


def test_a_circular_import_is_refused_at_its_line(tmp_path):
    (tmp_path / "a.bayes").write_text('\n\nimport "a.bayes"')
    with pytest.raises(Problem, match="imports itself") as caught:
        outputs('1\nimport "a.bayes"', tmp_path)
    assert (caught.value.span.source.name, caught.value.span.line) == ("test.bayes", 2)


def test_saving_and_reading_back(tmp_path):
    script = COIN + 'save(posterior, "s.csv")\nsave(p, "p.csv")\nsave({g: ["a"], y: [2]}, "t.csv")'
    outputs(script, tmp_path)
    assert agrees(value('read("s.csv").mean', tmp_path), [2 / 3])
    assert value('read("t.csv")', tmp_path) == {"g": ["a"], "y": [2]}
    assert agrees(value('mean(read("p.csv").p)', tmp_path), 2 / 3, 0.05)
    with pytest.raises(Problem, match="overwrite"):
        outputs('save(read("t.csv"), "t.csv")', tmp_path)


def test_a_long_sum_and_a_long_list():
    assert value(" + ".join(["1"] * 5000)) == 5000
    assert (
        value(f"len(unique([{', '.join(f'{chr(34)}w{i}{chr(34)}' for i in range(3000))}]))") == 3000
    )


def test_work_is_limited(monkeypatch):
    monkeypatch.setattr(context, "MAX_STEPS", 2000)
    with pytest.raises(Problem, match="steps") as caught:
        outputs("fn f(n) = if n == 0 then 1 else f(n - 1) + f(n - 1)\n[f(i) for i in 50..52]")
    assert caught.value.kind == "limit"


def test_large_arrays_count_as_work(monkeypatch):
    monkeypatch.setattr(context, "MAX_STEPS", 200)
    assert value("sum([sum(1..i) for i in 1..10])") == 220
    with pytest.raises(Problem, match="steps"):
        outputs("sum([sum(1..100000 * i) for i in 1..10])")


def test_a_nested_loop_of_observe_is_one_term_for_each_statement():
    interpreter = Interpreter()
    script = """
    data y = sin(1..5000)
    param b[3] ~ Normal(0, 1)
    for t in 4..5000 {
      for side in [-1, 1] {
        if y[t] * side > 0 { observe y[t] ~ Normal(sum([b[k] * y[t - k] for k in 1..3]), 1) }
      }
    }
    """
    outputs(script, interpreter=interpreter)
    assert [term.value.shape for term in interpreter.model.observations] == [(4997,)]


def random_formula(rng, depth):
    if not depth:
        return rng.choice(["i", "v[i]", "v[i - 1]", "gaps[i]", "2", "0", "sum(v[1..2] * i)"])
    forms = [
        "({} + {})", "({} * {})", "({} / {})", "({} - {})", "log({})", "sqrt({})", "max({}, {})",
        "(if {} > {} then {} else {})", "({} == {})", "(i > 1 and {} < {})", "abs({}) ^ 2",
        "sum([{} * k for k in 1..2])", "cdf(Normal({}, {}), 1)", "median([{}, {}, 1])",
        "pdf(Poisson(2), {} / 2)", "(1.5 in ({}, 9))", "sf(Gamma({}, 1), 1)", "choose(4, {})",
    ]  # fmt: skip
    return rng.choice(forms).format(*[random_formula(rng, rng.integers(depth)) for _ in range(4)])


@pytest.mark.parametrize("seed", range(8))
def test_a_traced_loop_agrees_with_its_passes_one_by_one(seed):
    rng = np.random.default_rng(seed)

    def outcome(script):
        try:
            return value(script)
        except Problem as problem:
            return problem.kind

    for _ in range(25):
        setup = "let v = [3, -1, 0]; let gaps = [1, missing, 2]\n"
        setup += f"fn f(i) = {random_formula(rng, 3)}\n"
        traced, listed = (
            outcome(setup + "[f(i) for i in 1..3]"),
            outcome(setup + "[f(1), f(2), f(3)]"),
        )
        assert agrees(traced, listed), setup


@pytest.mark.parametrize(
    ("again", "is_noted"),
    [("data y = [0, 0]", True), ("let y = [0, 0]", True), ("let other = [5, 6]", False)],
)
def test_replacing_observed_values_at_the_prompt_says_that_the_old_ones_stay(again, is_noted):
    interpreter = Interpreter(interactive=True)
    first = "data y = [1, 1]; let other = [3, 4]; param p ~ Beta(1, 1); observe y ~ Bernoulli(p)"
    outputs(first, interpreter=interpreter)
    notes = [note for out in outputs(again, interpreter=interpreter) for note in out.notes]
    assert any("keeps the old y" in note for note in notes) == bool(notes) == is_noted


@pytest.mark.parametrize("source", ["p", "posterior p", "Normal(E(p), 1)"])
def test_a_mean_of_draws_is_not_labelled_exact(source):
    shown = outputs(f"{COIN}mean(sample({source}, 9))\nlet s = sample({source}, 9)\nmean(s)")
    assert ["draws" in str(out.method) for out in shown] == [True, True]
