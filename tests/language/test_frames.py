"""Shaping tables, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from language.scripting import agrees, outputs, value
from scipy import special

import bayeslang
from bayeslang.errors import Problem

SHOP = (
    'data d = {town: ["b", "a", "b", "c"], sales: [5, 8, 7, 1], note: [1, missing, 2, 3]}\n'
    'data sizes = {town: ["c", "b", "a"], size: [30, 20, 10]}\n'
)


def random_frame(seed, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "g": rng.choice(list("abcdefgh"), rows, p=rng.dirichlet(np.full(8, 3))),
            "k": rng.integers(40, size=rows).astype(float),
            "x": rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["mean", "median", "max", "sum"])
@pytest.mark.parametrize("key", ["g", "k"])
def test_by_agrees_with_groupby(seed, name, key):
    frame = random_frame(seed)
    found = bayeslang.Session({"d": frame}).ask(f"by(d.{key}, d.x, {name})")
    expected = frame.groupby(key).x.agg(name)
    assert list(found.labels[0]) == list(expected.index)
    np.testing.assert_allclose(found.value, expected)


def test_by_takes_rows_of_a_table_and_gives_one():
    frame = random_frame(0)
    found = bayeslang.Session({"d": frame})["by(d.k, d, fn(t) = {n: len(t), top: max(t.x * t.k)})"]
    np.testing.assert_array_equal(found["n"], frame.groupby("k").size())
    np.testing.assert_allclose(found["top"], (frame.x * frame.k).groupby(frame.k).max())


def test_by_of_random_values_is_random():
    model = SHOP + "param y[4] ~ Normal(d.sales, 2)\n"
    assert agrees(value(model + "var(posterior by(d.town, y, mean))"), [4, 2, 4])
    assert agrees(value(model + "by(d.town, y, fn(v) = E(sum(v)))"), [8, 12, 1])


@pytest.mark.parametrize("seed", range(3))
def test_join_agrees_with_merge(seed):
    frame = random_frame(seed)
    lookup = frame.drop_duplicates(["g", "k"]).sample(frac=1, random_state=seed)
    lookup = lookup.rename(columns={"x": "z"}).reset_index(drop=True)
    found = bayeslang.Session({"a": frame, "b": lookup})['join(a, b, on = ["g", "k"]).z']
    np.testing.assert_array_equal(found, frame.merge(lookup, "left", ["g", "k"]).z)


@pytest.mark.parametrize("right", [True, False])
def test_cut_agrees_with_pandas(right):
    frame, breaks = random_frame(1), [-1, 5, 6, 20, 50]
    session = bayeslang.Session({"d": frame})
    found = session[f"codes(cut(d.k, {breaks}, right = {str(right).lower()}))"]
    np.testing.assert_array_equal(found, pd.cut(frame.k, breaks, right=right).cat.codes + 1)


def test_dates_agree_with_pandas():
    dates = pd.Series(pd.date_range("1899-12-25", "2101-03-01", freq="2411h"))
    session = bayeslang.Session({"t": dates})
    np.testing.assert_allclose(session["days(t)"], (dates - pd.Timestamp(0)) / pd.Timedelta("1D"))
    np.testing.assert_array_equal(session["year(t)"], dates.dt.year)
    np.testing.assert_array_equal(session["month(t)"], dates.dt.month)
    np.testing.assert_array_equal(session["weekday(t)"], dates.dt.day_of_week + 1)


ALONG = {
    "sum": np.sum, "prod": np.prod, "mean": np.mean, "median": np.median, "min": np.min,
    "max": np.max, "cumsum": np.cumsum, "sort": np.sort, "reverse": np.flip,
    "logsumexp": special.logsumexp, "softmax": special.softmax,
    "sd": lambda x, axis: x.std(axis, ddof=1),
    "argmax": lambda x, axis: x.argmax(axis) + 1,
    "order": lambda x, axis: x.argsort(axis) + 1,
}  # fmt: skip


@pytest.mark.parametrize("name", ALONG)
def test_an_axis_agrees_with_numpy(name):
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    session = bayeslang.Session()
    session.run(f"let X = {x.tolist()}")
    for axis in range(3):
        found = session[f"{name}(X, axis = {axis + 1})"]
        np.testing.assert_allclose(found, ALONG[name](x, axis=axis))


def test_an_axis_with_gaps_needs_no_pass_for_each_row():
    x = np.random.default_rng(0).normal(size=(100_001, 3))
    x[x > 2] = np.nan
    found = bayeslang.Session({"X": x})["median(X, axis = 2) + sum(X, axis = 2)"]
    np.testing.assert_allclose(found, np.median(x, 1) + x.sum(1))


ROWS = {
    "tally(d.town)": [1, 2, 1],
    'tally(d.town)["b"]': 2,
    "tally(d.note)": [1, 1, 1],
    "by(d.town, d.note, mean)": [None, 1.5, 3],
    "by(d.town, d.note > 1, any)": [None, True, True],
    'extend(d, sales = 2 * d.sales, table = "x")[["sales", "table"]]': {
        "sales": [10, 16, 14, 2],
        "table": ["x"] * 4,
    },
    "join(d, sizes).size": [20, 10, 20, 30],
    'crossing(age = 1..2, sex = ["f", "m"])': {"age": [1, 1, 2, 2], "sex": ["f", "m", "f", "m"]},
    "crossing(sizes, x = [0, 1]).size": [30, 30, 20, 20, 10, 10],
    'concat(sizes, {size: 5, town: "e"}).town': ["c", "b", "a", "e"],
    "concat(sizes, extend(sizes, town = missing)).town": ["c", "b", "a", None, None, None],
    'len(dropna(d, "sales"))': 4,
    'dropna(d, ["sales", "note"]).sales': [5, 7, 1],
    "cut(d.note, [1, 2, inf])": ["[1, 2]", None, "[1, 2]", "(2, inf]"],
    'cut(d.sales, [0, 6, 9], ["low", "high"]) > "low"': [False, True, True, False],
    'dummies(["a", "c"], levels = ["c", "b", "a"])': [[0, 1], [0, 0]],
    'days(["1970-02", "1970-01-02T12:00+02:00", missing])': [31, 1.5, None],
    "count([[1, 5], [7, 9]] > 3, axis = 2)": [1, 2],
    'param X[d.town, 2] ~ Normal(1, 2)\nvar(mean(X, axis = 2)["a"])': 2,
    "let days = 2\nfn cut(join) = join * days\nlet year = cut(3)\nyear": 6,
}


@pytest.mark.parametrize("call", ROWS)
def test_value(call):
    found = value(SHOP + call)
    assert agrees(found, ROWS[call]), found


REFUSALS = {
    "join(d, sizes[1..2])": 'no row with town = "a", which row 2',
    "join(d, concat(sizes, sizes))": '2 rows with town = "b"',
    'join(d, {note: [1, missing, 2, 3]}, on = "note")': "no row with note = missing",
    'join(d, d, on = "sales")': "Two columns would be called town",
    "join(d, {town: [1, 2]})": "text in one table",
    "extend(d, x = [1, 2])": "4 rows, but the column x has 2",
    "extend(sizes, x = tally(d.town))": "labels",
    "concat(d, sizes)": "Table 1 has no column size",
    'dropna(d, "sale")': 'no column "sale"',
    "cut(d.sales, [2, 8])": "1 at position 4 is outside 2 to 8",
    "cut(d.sales, [9, 0])": "rise",
    'dummies(d.town, levels = ["a", "b"])': 'no label "c"',
    'days(["2024-02-29", "2023-02-29"])': '"2023-02-29" at position 2',
    "sum(d.sales, axis = 2)": "no axis 2",
    "sum([[1, 2], [inf, -inf]], axis = 2)": "no value",
    'by("town", d, len)': "must be a vector, but it is text",
    "by(d, d.town, len)": "a vector of text or of numbers, but it is a record",
    "by(d.town, d.sales, sort)": "one shape",
}


@pytest.mark.parametrize("call", REFUSALS)
def test_refusal(call):
    with pytest.raises(Problem) as caught:
        outputs(SHOP + call)
    assert REFUSALS[call] in caught.value.message
