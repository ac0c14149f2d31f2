"""What frames and series know besides their values, and answers that cross processes."""

import multiprocessing
import pickle

import numpy as np
import pandas as pd
import pytest

import bayeslang
from bayeslang.graph.program import in_parallel

DOSES = ["low", "mid", "high"]


@pytest.fixture
def session(tmp_path):
    dose = pd.Categorical(["high", "low", "mid", "low"], DOSES, ordered=True)
    backwards = dose.reorder_categories(DOSES[::-1])
    frame = pd.DataFrame({"dose": dose, "backwards": backwards, "y": [3, 1, 2, 1]})
    return bayeslang.Session({"d": frame}, folder=tmp_path)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("codes(d.dose)", [3, 1, 2, 1]),
        ("codes(d[d.y != 2].dose)", [3, 1, 1]),
        ("codes(unique(d[d.y != 2].dose))", [1, 3]),
        ("[codes(k) for k in d.dose]", [3, 1, 2, 1]),
        ('codes(concat(d.dose[1], "mid"))', [3, 2]),
        ('codes(if d.y > 2 then "mid" else d.dose)', [2, 1, 2, 1]),
        ('d.dose >= "mid"', [True, False, True, False]),
        ('"mid" > d.dose', [False, True, False, True]),
        ("d.dose == d.backwards", [True] * 4),
        ("sort(d.dose)", ["low", "low", "mid", "high"]),
        ("order(d.dose)", [2, 4, 3, 1]),
        ("labels(by(d.dose, d.y))", DOSES),
        ("dummies(d.dose)[1]", [0, 1]),
    ],
)
def test_ordered_categories_keep_their_order(session, expression, expected):
    assert list(session[expression]) == expected


def test_a_parameter_is_labelled_in_that_order(session):
    session.run("param m[d.dose] ~ flat\nobserve d.y ~ Normal(m[d.dose], 1)")
    answer = session.ask("E(m)")
    assert answer.labels == (tuple(DOSES),)
    assert answer.value == pytest.approx([1, 2, 3])


def test_parquet_keeps_that_order(session):
    session.run('save(d, "d.parquet")')
    assert list(session['codes(read("d.parquet").dose)']) == [3, 1, 2, 1]


@pytest.mark.parametrize(
    ("expression", "words"), [('d.dose > "medium"', "medium"), ("d.dose < d.backwards", "orders")]
)
def test_comparisons_that_have_no_order(session, expression, words):
    with pytest.raises(bayeslang.Problem, match=words):
        session[expression]


def test_series_are_paired_by_their_labels():
    hits, tries = pd.Series({"b": 1.0, "a": 6.0}), pd.Series({"a": 8, "b": 4})
    session = bayeslang.Session(
        {"hits": hits, "tries": tries, "other": pd.Series({"c": 1, "a": 2})}
    )
    hits.iloc[0] = 99
    share = session.ask("hits / tries")
    assert (share.labels, share.value.tolist()) == ((("b", "a"),), [0.25, 0.75])
    assert session["all(hits < tries)"] and session['hits["a"]'] == 6
    with pytest.raises(bayeslang.Problem, match="different labels"):
        session["hits + other"]


def test_series_whose_numbered_rows_are_in_different_orders_are_refused():
    y = pd.Series([3.0, 1.0, 2.0])
    with pytest.raises(bayeslang.Problem, match="different orders"):
        bayeslang.Session({"x": y, "y": y.sort_values()})
    assert bayeslang.Session({"x": y, "y": y.sort_values().to_numpy()})["x @ y"] == 11


@pytest.mark.parametrize("question", ["E(m)", "posterior", "posterior m", 'hpd(m["low"])', "d"])
def test_answers_can_be_pickled(session, question):
    session.run("param m[d.dose] ~ Normal(0, 9)\nobserve d.y ~ Normal(m[d.dose], 1)")
    answer = session.ask(question)
    copy = pickle.loads(pickle.dumps(answer))
    np.testing.assert_equal(copy.value, answer.value)
    assert (str(copy), copy._repr_html_()) == (str(answer), answer._repr_html_())
    assert (copy.labels, copy.method) == (answer.labels, answer.method)


def threaded_sum(numbers):
    return bayeslang.Session({"x": in_parallel(abs, numbers)}).ask("sum(x)")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_has_threads_of_its_own():
    threaded_sum(range(50))
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    worker = context.Process(target=lambda: answers.put(threaded_sum([-1, -2])), daemon=True)
    worker.start()
    assert answers.get(timeout=60).value == 3
    worker.join()
