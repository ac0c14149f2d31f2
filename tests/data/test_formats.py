import datetime
import io
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from openpyxl import Workbook
from scipy.io import savemat
from scipy.sparse import csc_matrix

from bayeslang.data import to_column
from bayeslang.errors import Problem


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def test_a_workbook_with_a_title_and_a_margin(load, plain):
    rows = [
        ["Spring"],
        [],
        ["id", "y", "typed", "day", "ok"],
        ["007", 1.125, "1,5", datetime.date(2024, 3, 1), True],
        [],
        ["012", None, "2,25", datetime.date(2024, 3, 2), False],
    ]
    assert plain(load(workbook(a=[[None, *row] for row in rows]), "d.xlsx")) == {
        "id": ["007", "012"],
        "y": [1.125, None],
        "typed": [1.5, 2.25],
        "day": ["2024-03-01", "2024-03-02"],
        "ok": [True, False],
    }


def test_stored_and_typed_numbers_in_one_column(load, plain):
    content = workbook(a=[["y"], [1.125], [-2.5e-9], ["2,5"]])
    assert plain(load(content, "d.xlsx")) == {"y": [1.125, -2.5e-9, 2.5]}
    content = workbook(a=[["y"], [1.5], ["1,250"]])
    with pytest.raises(Problem, match="decimal mark"):
        load(content, "d.xlsx")
    assert plain(load(content, "d.xlsx", decimal=",")) == {"y": [1.5, 1.25]}


def test_an_error_cell_is_a_stray(load):
    stray = load(workbook(a=[["y"], [1], ["#DIV/0!"], [2]]), "d.xlsx")["y"].stray
    assert "row 3" in stray and "#DIV/0!" in stray


def test_sheets(load, plain):
    assert plain(load(workbook(notes=[["Hello"]], a=[["y"], [1]]), "d.xlsx")) == {"y": [1]}
    content = workbook(a=[["y"], [1]], b=[["y"], [2]])
    assert plain(load(content, "d.xlsx", sheet="b")) == {"y": [2]}
    assert plain(load(content, "d.xlsx", sheet=np.float64(2))) == {"y": [2]}
    for sheet in (None, "c", 3):
        with pytest.raises(Problem) as caught:
            load(content, "d.xlsx", sheet=sheet)
        assert caught.value.hint == 'Give sheet = "a" or sheet = "b".'


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ('{"n": 2, "X": [[1, 2], [3, null]]}', {"n": 2, "X": [[1, 2], [3, None]]}),
        ('[{"g": "a", "y": 1}, {"y": 2}]', {"g": ["a", None], "y": [1, 2]}),
        ('{"rows": [{"y": 1}, {"y": 2}]}', {"y": [1, 2]}),
        ('{"n": 1, "prior": {"sd": 2}}', {"n": 1, "prior.sd": 2}),
        ('\ufeff{"y": [1, "-inf", "n/a"], "g": "007"}', {"y": [1, -math.inf, None], "g": "007"}),
        ("[1, 2]", {"x1": [1, 2]}),
    ],
)
def test_json(load, plain, text, table):
    assert plain(load(text, "d.json")) == table


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ('{"y":\n[1,]}', "data", "line 2"),
        ('{"y": 1, "y": 2}', "data", "twice"),
        ('{"y": [[1, 2], [3]]}', "data", "differ in length"),
        ('[{"y": 1}, 2]', "data", "dict"),
        ("[" * 100_000, "limit", "deep"),
        ('{"n": 1, "a":' * 50 + "1" + "}" * 50, "limit", "deep"),
    ],
    ids=range(6),
)
def test_bad_json(load, text, kind, words):
    with pytest.raises(Problem, match=words) as caught:
        load(text, "d.json")
    assert caught.value.kind == kind


def test_matlab(load, plain):
    content = io.BytesIO()
    variables = {
        "n": [[3]],
        "y": [[1.5], [2], [np.nan]],
        "X": [[1, 2], [3, 4]],
        "S": csc_matrix(np.eye(2)),
        "g": np.array(["a", "bc"], object),
        "s": {"k": 2},
    }
    savemat(content, variables)
    assert plain(load(content.getvalue(), "d.mat")) == {
        "n": 3,
        "y": [1.5, 2, None],
        "X": [[1, 2], [3, 4]],
        "S": [[1, 0], [0, 1]],
        "g": ["a", "bc"],
        "s.k": 2,
    }


GAPPED = {"g": ["b", None, "a"], "k": [1, None, 3], "ok": [True, None, False]}


def test_parquet(load, plain):
    content = io.BytesIO()
    table = GAPPED | {"X": [[1, 2], [3, 4], [5, 6]]}
    pl.DataFrame(table).with_columns(pl.col("g").cast(pl.Categorical)).write_parquet(content)
    assert plain(load(content.getvalue(), "d.parquet")) == table


@pytest.mark.parametrize("name", ["d.xlsx", "d.mat", "d.parquet", "d.xls"])
def test_a_file_that_is_not_what_its_name_says(load, name):
    with pytest.raises(Problem, match=name):
        load("x,y\n1,2\n" * 30, name)


@pytest.mark.parametrize(
    "frame",
    [dict, pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes()],
)
def test_frames(plain, frame):
    assert plain(to_column(frame(GAPPED), "d")) == GAPPED
    assert plain(to_column(frame(GAPPED)["g"], "g")) == GAPPED["g"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (3, 3),
        ("a", "a"),
        (None, None),
        ([], []),
        ([Decimal("1.5"), Fraction(1, 4)], [1.5, 0.25]),
        (range(3), [0, 1, 2]),
        ([["a", "b"], ["b", None]], [["a", "b"], ["b", None]]),
        (np.array(["b", "a"]), ["b", "a"]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (pl.Series([2**53 + 1, None]), [str(2**53 + 1), None]),
        (pd.Series([2**53 + 1, None], dtype="Int64"), [str(2**53 + 1), None]),
        (pd.Series([1e300, None]), [1e300, None]),
        (np.array([2**53 + 1, 1]), [str(2**53 + 1), "1"]),
        (np.array(["2024-03-01", "NaT"], "M8[ns]"), ["2024-03-01", None]),
        (pd.Series([90, None], dtype="m8[s]"), [90, None]),
        (pd.Categorical(["b", None]), ["b", None]),
        (pd.DataFrame({"g": ["a"], "y": [1]}).set_index("g"), {"g": ["a"], "y": [1]}),
        (np.array([(1, "a")], [("y", int), ("g", "U1")]), {"y": [1], "g": ["a"]}),
    ],
)
def test_python_values(plain, values, expected):
    assert plain(to_column(values, "v")) == expected


def test_floats_are_not_copied():
    values = np.arange(3.0)
    assert to_column(values, "v") is values


def test_a_word_among_numbers_is_a_stray():
    assert to_column([1, 2, "x"], "v").stray == 'Element 3 of v is "x", which is not a number.'


@pytest.mark.parametrize("values", [object(), {1, 2}, [1j], np.array([1j]), [[1], [2, 3]], b"a"])
def test_values_that_are_not_data(values):
    with pytest.raises(Problem, match="heights"):
        to_column(values, "heights")
