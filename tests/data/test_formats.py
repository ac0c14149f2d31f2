import datetime
import io
import math
import struct
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
import xlsxwriter
from openpyxl import Workbook
from scipy.io import savemat
from scipy.sparse import csc_matrix

from bayeslang.data import read, to_column
from bayeslang.data.formats import read_parquet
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


def written(rows, merged=(), is_calculated=False):
    """A workbook in which a pair is a formula and its saved value."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.calc_on_load = not is_calculated
        sheet = book.add_worksheet()
        for cells in merged:
            sheet.merge_range(cells, "")
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if isinstance(cell, tuple):
                    sheet.write_formula(i, j, cell[0], None, cell[1])
                else:
                    sheet.write(i, j, cell)
    return content.getvalue()


DOSES = [["dose", "y"], [1, 10], [2, 20], [3, 60]]


@pytest.mark.parametrize(
    "below",
    [
        [[None, ("=SUM(B2:B4)", 90)]],
        [[("=SUM(A2:A4)", 6), ("=SUM($B$2:$B$4)", 90)]],
        [[None, 90]],
        [["Whole", ("=SUBTOTAL(109,Doses[y])", 90)]],
        [[], ["Spread", ("=STDEV(B2:B4)", 26.5)], ["Error", ("=B6/SQRT(3)", 15.3)]],
    ],
)
def test_summaries_under_a_sheet(load, plain, below):
    table = load(written(DOSES + below), "d.xlsx", notes=(notes := []))
    assert plain(table) == {"dose": [1, 2, 3], "y": [10, 20, 60]}
    assert len(notes) == 1 and f"{len(DOSES + below)} (" in notes[0]
    whole = load(written(DOSES + below), "d.xlsx", totals=True)
    assert len(whole["y"]) == 3 + sum(map(bool, below))


def test_running_formulas_are_data(load, plain):
    rows = [["k", "y"], [1, 5], [("=A2+1", 2), ("=B2*2", 10)], [3, ("=SUM(B2:B3)", 15)]]
    assert plain(load(written(rows), "d.xlsx")) == {"k": [1, 2, 3], "y": [5, 10, 15]}


@pytest.mark.parametrize(("is_calculated", "y"), [(False, None), (True, 0)])
def test_formulas_that_were_never_calculated_are_missing(load, plain, is_calculated, y):
    rows = [["x", "y"], [1, ("=A2*0", 0)], [2, ("=A3*0", 0)]]
    table = load(written(rows, is_calculated=is_calculated), "d.xlsx", notes=(notes := []))
    assert plain(table) == {"x": [1, 2], "y": [y, y]}
    assert len(notes) == (not is_calculated)


def test_merged_cells_and_escapes(load, plain):
    rows = [
        ["g", "Mass"],
        [None, "at\r\nbirth", "now"],
        ["a\r\nb", 1, 2],
        [None, 3, 4],
        ["c", 5, 6],
    ]
    assert plain(load(written(rows, ["A1:A2", "B1:C1", "A3:A4", "A5:A9"]), "d.xlsx")) == {
        "g": ["a\nb", "a\nb", "c"],
        "at birth": [1, 3, 5],
        "now": [2, 4, 6],
    }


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
        ('{"prior": {"sd": 2}}', {"prior.sd": 2}),
        ('{"hi": "inf", "U": [1, "+inf"]}', {"hi": math.inf, "U": [1, math.inf]}),
        ('{"v": ["-Inf", "NaN"], "g": ["inf", "a"]}', {"v": [-math.inf, None], "g": ["inf", "a"]}),
        ('{"y": {"4": 1.5, "2": null}}', {"x1": [4, 2], "y": [1.5, None]}),
        ('{"y": 1}\n\n{"y": 2}\n', {"y": [1, 2]}),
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


@pytest.mark.parametrize("orient", ["columns", "records", "split", "table", "lines"])
def test_the_json_of_pandas(load, plain, orient):
    columns = {"g": list("abcdefghijkl"), "y": [None, *range(11)]}
    options = {
        "lines": {"orient": "records", "lines": True},
        "table": {"orient": "table", "index": False},
    }.get(orient, {"orient": orient})
    assert plain(load(pd.DataFrame(columns).to_json(**options), "d.json")) == columns


def test_one_line_of_json_lines_is_a_row(load, plain):
    assert plain(load('{"y": 1}\n', "d.jsonl")) == {"y": [1]}


def matlab_with_a_table(variables):
    """SciPy writes no objects, so this appends one: an opaque array around its reference."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def array(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    reference = array(
        13, element(5, struct.pack("<ii", 1, 1)), element(1, b""), element(6, bytes(4))
    )
    content = io.BytesIO()
    savemat(content, variables)
    names = (element(1, name) for name in (b"T", b"MCOS", b"table"))
    return content.getvalue() + array(17, *names, reference)


def test_a_matlab_table_is_named(load, plain):
    with pytest.raises(Problem, match="holds a table") as caught:
        load(matlab_with_a_table({}), "d.mat")
    assert "writetable" in caught.value.hint
    assert plain(load(matlab_with_a_table({"n": 3}), "d.mat", notes=(notes := []))) == {"n": 3}
    assert "writetable" in notes[0]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata(tmp_path, plain, suffix):
    columns = {"dose": [2, 1, None], "pain": [1, 3, 5], "g": ["a", "", "č"]}
    labels = {"dose": {1: "low", 2: "high", 9: "unknown"}, "pain": {1: "none", 5: "worst"}}
    path = tmp_path / f"d.{suffix}"
    write = getattr(pyreadstat, f"write_{suffix}")
    write(pd.DataFrame(columns), path, variable_value_labels=labels)
    table = read(path)
    assert plain(table) == {"dose": ["high", "low", None], "pain": [1, 3, 5], "g": ["a", None, "č"]}
    assert (table["dose"].levels, table["dose"].is_ordered) == (("low", "high"), True)
    assert plain(read(path, labels=False)["dose"]) == [2, 1, None]


def test_r(tmp_path, plain):
    path = tmp_path / "d.rds"
    frame = pd.DataFrame({"g": pd.Categorical(["b", "a"]), "y": [1.5, np.nan]})
    rdata.write_rds(path, frame.set_axis(pd.Index(["u", "v"], object)))
    assert plain(read(path)) == {"x1": ["u", "v"], "g": ["b", "a"], "y": [1.5, None]}
    rdata.write_rds(path, {"n": np.array([2.0]), "y": np.array([1.0, 3.0])})
    assert plain(read(path)) == {"n": 2, "y": [1, 3]}


@pytest.mark.parametrize(("name", "library"), [("d.sav", "pyreadstat"), ("d.rds", "rdata")])
def test_the_message_names_the_extra(load, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(Problem, match=library) as caught:
        load("x", name)
    assert "bayeslang[formats]" in caught.value.hint


def through_parquet(frame):
    content = io.BytesIO()
    frame.to_parquet(content, row_group_size=2)
    return read_parquet(content.getvalue(), "d.parquet", [])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table, through_parquet])
def test_times_keep_their_local_date(plain, form):
    times = pd.to_datetime(["2024-03-02", None, "2024-07-02"]).tz_localize("Asia/Tokyo")
    found = plain(to_column(form(pd.DataFrame({"t": times})), "d"))
    assert found == {"t": ["2024-03-02", None, "2024-07-02"]}


GRADES = ["low", "mid", "high"]
GRADED = pd.DataFrame({"g": pd.Categorical(["high", None, "low"], GRADES, ordered=True)})


@pytest.mark.parametrize(
    "frame",
    [
        GRADED,
        GRADED.set_index("g"),
        pa.table(GRADED),
        through_parquet(GRADED),
        pl.DataFrame({"g": ["high", None, "low"]}, {"g": pl.Enum(GRADES)}),
    ],
)
def test_ordered_categories(frame):
    column = to_column(frame, "d")["g"]
    assert column.is_ordered
    assert (column.codes.tolist(), list(column.levels)) == ([2, -1, 0], GRADES)


def test_odd_columns_do_not_refuse_a_frame(plain):
    columns = {
        "y": [1, 2],
        "bin": pd.cut([12, 7], [5, 10, 15]),
        "span": pd.interval_range(0, 2),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
        "lists": [[1], [2, 3]],
        "z": [1j, 2j],
    }
    table = to_column(pd.DataFrame(columns), "d")
    assert table["bin"].levels == ("(5, 10]", "(10, 15]")
    assert plain(table["month"]) == ["2024-01", "2024-02"]
    assert "differ in length" in table["lists"].stray and "complex" in table["z"].stray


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


@pytest.mark.parametrize(
    "name", ["d.xlsx", "d.mat", "d.parquet", "d.xls", "d.sav", "d.dta", "d.rds"]
)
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
