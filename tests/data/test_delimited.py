import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

from bayeslang.data import bulk, delimited, read, reading, spelling
from bayeslang.errors import Problem


@pytest.fixture(autouse=True, params=["numpy", "arrow", "csv"])
def splitter(request, monkeypatch):
    """Every test runs under each of the three ways to split rows, which must agree."""
    if request.param == "arrow":
        monkeypatch.setattr(bulk, "ARROW_FROM", 0)
    if request.param == "csv":
        monkeypatch.setattr(delimited, "split_columns", lambda *_: None)


SITES = {"site": ["A", "B"], "y": [1.5, 2.25]}


@pytest.mark.parametrize(
    "text",
    [
        "site,y\nA,1.5\nB,2.25",
        "site,y\r\nA,1.5\r\nB,2.25\r\n",
        "site,y\rA,1.5\rB,2.25\r",
        "site,y\r\r\nA,1.5\r\r\nB,2.25\r\r\n",
        "site;y\nA;1,5\nB;2,25\n",
        "site;y\nA;1.5\nB;2.25\n",
        "site\ty\nA\t1,5\nB\t2,25\n",
        "site|y\nA|1.5\nB|2.25\n",
        "site   y\n  A  1.5\n  B \t2.25 \n",
        "site, y\nA, 1.5\nB, 2.25\n",
        '"site","y"\n"A","1,5"\n"B","2,25"\n',
        "site,y,\nA,1.5,\nB,2.25,\n",
        "site,y\nA,1.5,\nB,2.25,\n",
        "site,y,\nA,1.5\nB,2.25\n",
        ",site,y\n,A,1.5\n,B,2.25\n",
        '\n\nsite,y\n\nA,1.5\n,\n"",""\n \nB,2.25\n,\n',
        "Spring\nsite,y\nA,1.5\nB,2.25\n",
        "Spring,\nsite,y\nA,1.5\nB,2.25\n",
        "Yield, spring\nsite,y\nA,1.5\nB,2.25\n",
        "Yield,spring\n\nsite,y\nA,1.5\nB,2.25\n",
        "Úroda, jaro\nBrno, pole\nsite;y\nA;1,5\nB;2,25\n",
        "sep=;\nsite;y\nA;1,5\nB;2,25\n",
        "# a, b\n" * 70 + "site,y\nA,1.5\n# pause\nB,2.25\n",
        "site,y\nA,1.5\nB,2.25\n\nSource: the farm\n",
        "site,y\nA,1.5\nB,2.25\n,\nSource: the farm,\n",
        "site,y\nA,1.5\nB,2.25\nTotal,3.75\n",
    ],
)
def test_one_table_in_many_forms(load, plain, text):
    assert plain(load(text)) == SITES


@pytest.mark.parametrize(
    ("text", "table"),
    [
        (" 1.5\n 2\n", {"x1": [1.5, 2]}),
        ("7", {"x1": [7]}),
        ("1 2\n3 4\n", {"x1": [1, 3], "x2": [2, 4]}),
        ("1,5 2,5\n3,5 4,5\n", {"x1": [1.5, 3.5], "x2": [2.5, 4.5]}),
        ("1,5;2,5\n3,5;4,5\n", {"x1": [1.5, 3.5], "x2": [2.5, 4.5]}),
        ("1,2,3\n4,5,6\n", {"x1": [1, 4], "x2": [2, 5], "x3": [3, 6]}),
        ("1,\n2,3.5\n4,5\n", {"x1": [1, 2, 4], "x2": [None, 3.5, 5]}),
        ("A,\nB,3.5\nC,5\n", {"x1": ["A", "B", "C"], "x2": [None, 3.5, 5]}),
        ("NA\n2\n3\n", {"x1": [None, 2, 3]}),
        ("Title\n1.5,2\n3,4\n", {"x1": [1.5, 3], "x2": [2, 4]}),
        ("y\n1,5\n2,25\n", {"y": [1.5, 2.25]}),
        ("1,5\n2\n3,5\n", {"x1": [1.5, 2, 3.5]}),
        ("y\n1 500\n2 250\n", {"y": [1500, 2250]}),
        ("x,y\n1,5\n2,25\n", {"x": [1, 2], "y": [5, 25]}),
        ("x, y\n1, 2.5\n2, 3\n", {"x": [1, 2], "y": [2.5, 3]}),
        ('x, g\n1, "a, b"\n2, "c"\n', {"x": [1, 2], "g": ["a, b", "c"]}),
        ("Body weight\n1.5\n2\n", {"Body weight": [1.5, 2]}),
        ("Spring yield\ny\n1.5\n2\n", {"y": [1.5, 2]}),
        ('Spring yield\n""\ny\n""\n2\n', {"y": [None, 2]}),
        ("sep=,\ny\n1.5\n2\n", {"y": [1.5, 2]}),
        ('y\n1.5\n""\n\n2\n', {"y": [1.5, None, 2]}),
        ("group\nDose 1\nDose 2\n", {"group": ["Dose 1", "Dose 2"]}),
        ("# of cases,y\n1,2.5\n3,4\n", {"# of cases": [1, 3], "y": [2.5, 4]}),
        ("x,y\n,\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("A title\nx\ty\n1\t2\n", {"x": [1], "y": [2]}),
        ("tags,y\n1;2;3,4\n5;6;7,8\n", {"tags": ["1;2;3", "5;6;7"], "y": [4, 8]}),
        ("h, cm;m, kg\n1,5;2,5\n3,5;4,5\n", {"h, cm": [1.5, 3.5], "m, kg": [2.5, 4.5]}),
        (",y\n0,1.5\n1,2\n", {"x1": [0, 1], "y": [1.5, 2]}),
        (",g\n0,a\n1,b\n", {"x1": [0, 1], "g": ["a", "b"]}),
        ("y,y,y_1\n1,2,3\n", {"y_1_": [1], "y_2": [2], "y_1": [3]}),
        ("x,y\n", {"x": [], "y": []}),
        ("a,b\nu,v\nw,z\n", {"a": ["u", "w"], "b": ["v", "z"]}),
        ('g,y\n"a\nb",1\n"c ""d""",2\n', {"g": ["a\nb", 'c "d"'], "y": [1, 2]}),
        ("x,y\nNA,NA\n1.5,n/a\n2,#N/A\n3,4\n", {"x": [None, 1.5, 2, 3], "y": [None] * 3 + [4]}),
        ("g,y\nNone,1\nNA,2\n,3\nLow,4\n", {"g": ["None", None, None, "Low"], "y": [1, 2, 3, 4]}),
        ("a,b\nTRUE,true\nFALSE,\n", {"a": [True, False], "b": [1, None]}),
        ("id,y\n007,1\n7,2\n", {"id": ["007", "7"], "y": [1, 2]}),
        ("id\n9007199254740993\n1\n", {"id": ["9007199254740993", "1"]}),
        ("y\n1_0\n2.5\n0x1\n", {"y": ["1_0", "2.5", "0x1"]}),
        ("y\n-inf\n1e3\n+.5\n−2\n12.5%\n", {"y": [-math.inf, 1000, 0.5, -2, 0.125]}),
        ("a;b\n1,234;2\n", {"a": [1.234], "b": [2]}),
        ("a;b\n1.234;2,5\n", {"a": [1234], "b": [2.5]}),
        ("a;b\n1.234;2.5\n", {"a": [1.234], "b": [2.5]}),
        ("a;b\n1\u00a0234,5;1.234,5\n", {"a": [1234.5], "b": [1234.5]}),
        ('a,b\n"1,234",2.5\n', {"a": [1234], "b": [2.5]}),
        ("year,y\n2019,1\n2020,2\nTotal,3\n", {"year": [2019, 2020], "y": [1, 2]}),
        ("# made by the rig\n1 2.5\n% a pause\n3 4\n", {"x1": [1, 3], "x2": [2.5, 4]}),
        ('"g" "y"\n"1" "a" 2.5\n"2" "b" 4\n', {"x1": [1, 2], "g": ["a", "b"], "y": [2.5, 4]}),
        ("Body weight\n<0.5\n2\n3\n", {"Body weight": ["<0.5", "2", "3"]}),
        ("2024 survey\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("dose,10mg\na,1\nb,2\n", {"dose": ["a", "b"], "10mg": [1, 2]}),
        ("ve\u030ck,g\n1,e\u0301\n2,é\n", {"věk": [1, 2], "g": ["é", "é"]}),
        ("g,y\na,1\nb,2\nTotal,9\n", {"g": ["a", "b", "Total"], "y": [1, 2, 9]}),
    ],
)
def test_tables(load, plain, text, table):
    assert plain(load(text)) == table


@pytest.mark.parametrize(
    ("text", "words", "options", "table"),
    [
        ("1,5\n2,5\n", ["Row 1", '"1,5"'], {"decimal": ","}, {"x1": [1.5, 2.5]}),
        ("1,5\n2,5\n", ["Row 1"], {"sep": ","}, {"x1": [1, 2], "x2": [5, 5]}),
        (
            "a;b\n1;5\n2;1.234\n",
            ["row 3", "1.234"],
            {"decimal": ","},
            {"a": [1, 2], "b": [5, 1234]},
        ),
        ("a\tb\n1\t1,234\n", ["row 2", "1,234"], {"decimal": ","}, {"a": [1], "b": [1.234]}),
        ('a,b\n1,"1,234"\n', ["row 2", "1,234"], {"decimal": "."}, {"a": [1], "b": [1234]}),
        ("g,2020\na,1.5\n", ["Row 1", "2020"], {"header": True}, {"g": ["a"], "2020": [1.5]}),
        ("2.9x\n2\n3\n", ["Row 1", "2.9x"], {"header": False}, {"x1": ["2.9x", "2", "3"]}),
        ("1,x,3\n4,5,6\n", ["Row 1"], {"header": True}, {"1": [4], "x": [5], "3": [6]}),
        ("a,b\n1,2\nx,y,z\n1,2,3\n", ["Row "], {"skip": 2}, {"x": [1], "y": [2], "z": [3]}),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(load, plain, text, words, options, table):
    with pytest.raises(Problem) as caught:
        load(text)
    assert caught.value.kind == "data"
    assert all(word in caught.value.message for word in words)
    assert next(iter(options)) in caught.value.hint
    assert plain(load(text, **options)) == table


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no data"),
        ("\n,\n", "no data"),
        ("x,y\n1,2\n3\n4,5\n", "Row 3"),
        ("x,y\n1,2\n3,4\n5,6,7\n8,9\n", "Row 4"),
        ("x,y\n1,2,5\n3,4,5\n6,7,5\n", "Row "),
        ("g,y,z\na,1,2\nb,3,4\nc", "Row 4"),
        ('y,g\n1,a\n2,"b\n3,c\n4,d\n', "Row 3"),
        ('y,g\n1,a\n2,"b\n3,c\n4,"d\n', "Row 3"),
        (b"\x00\x01\x02\x00", "not text"),
    ],
)
def test_broken_files(load, content, words):
    with pytest.raises(Problem, match=words):
        load(content)


def test_a_stray_cell_is_named_however_late_it_comes(load):
    table = load("Title\nx,y\n\n" + "1,2.5\n" * 100 + "2,2.9x\n3,oops\n")
    assert table["x"].sum() == 105
    assert (
        table["y"].stray == 'In d.csv, row 104 of column "y" holds "2.9x", which is not a number.'
    )


def test_a_stray_cell_is_named_in_a_table_without_gaps(load):
    assert "row 703 " in load("Title\nx,y\n" + "1,2.5\n" * 700 + "2,2.9x\n3,1\n")["y"].stray


def test_a_late_leading_zero_is_kept(load):
    column = load("id,y\n" + "12,2.5\n" * 100 + "007,1\n")["id"]
    assert column.levels == ("007", "12")
    assert "row 102" in column.stray


def test_mixed_decimal_marks_are_not_numbers(load):
    assert '"3.5"' in load("x;y\n1;1,5\n2;2,5\n3;3.5\n")["y"].stray


def test_ordinary_text_has_no_stray(load):
    assert load("g,y\na,1\nb,2\n3,3\n")["g"].stray == ""


def test_a_very_wide_table(load):
    row = ",".join(["0." + "5" * 200] * 1000)
    assert len(load(f"{row}\n{row}\n")) == 1000


@pytest.mark.parametrize(
    ("encoding", "name", "label"),
    [
        ("cp1250", "příjem", "Žďár"),
        ("cp1250", "dĺžka", "Ľubovňa"),
        ("cp1252", "Größe", "Köln"),
        ("cp1252", "durée", "Genève"),
        ("cp1251", "город", "Москва"),
        ("utf-8", "θ", "é"),
        ("utf-8-sig", "věk", "a"),
        ("utf-16", "věk", "a"),
    ],
)
def test_encodings(load, plain, encoding, name, label):
    assert plain(load(f"{name};y\n{label};1\n".encode(encoding))) == {name: [label], "y": [1]}


@pytest.mark.parametrize(
    ("saved", "given", "count"),
    [("cp1250", None, 1), ("cp1250", "windows-1250", 0), ("utf-8", None, 0), ("utf-16", None, 0)],
)
def test_an_inferred_code_page_is_named(load, saved, given, count):
    notes = []
    load("příjem;g\n1;Žďár\n".encode(saved), encoding=given, notes=notes)
    assert len(notes) == count
    assert all("windows-1250" in note and '"příjem", "Žďár"' in note for note in notes)


@pytest.mark.parametrize("mark", ".,")
def test_a_cell_reads_the_same_among_plain_and_odd_neighbours(mark):
    rng = random.Random(2)
    for _ in range(3000):
        cell = "".join(rng.choices("0123+-eE" + mark, k=rng.randint(0, 5)))
        alone, beside = spelling.numbers([cell], mark), spelling.numbers([cell, "x"], mark)
        assert str(alone[0]) == str(beside[0]), cell


def test_plain_ascii_gets_no_note(load):
    load("x\n1\n", notes=(notes := []))
    assert notes == []


def test_a_code_page_is_found_however_late_its_letters_come(load):
    content = "g,y\n" + "a,1\n" * 300_000 + "Žďár nad Sázavou,2\n"
    assert load(content.encode("cp1250"))["g"].levels == ("a", "Žďár nad Sázavou")


def test_a_wrong_encoding_names_the_line(load):
    with pytest.raises(Problem, match="Line 3"):
        load("g,y\na,1\nč,2\n".encode("cp1250"), encoding="utf-8")


@pytest.mark.parametrize(
    "options",
    [{"sep": ";;"}, {"decimal": ";"}, {"sheet": 1}, {"encoding": "klingon"}],
)
def test_bad_options(load, options):
    with pytest.raises(Problem, match=next(iter(options))):
        load("x\n1\n", **options)


def test_files_that_cannot_be_opened(tmp_path, load, monkeypatch):
    load("x\n1\n", "heights.csv")
    with pytest.raises(Problem, match="hieghts.csv") as caught:
        read(tmp_path / "hieghts.csv")
    assert "heights.csv" in caught.value.hint
    with pytest.raises(Problem, match="not an ordinary file"):
        read(tmp_path)
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 3)
    with pytest.raises(Problem) as caught:
        read(tmp_path / "heights.csv")
    assert caught.value.kind == "limit"


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_in_random_dialects(load, plain, seed):
    rng = random.Random(seed)
    sep, mark = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    makers = [
        lambda: rng.gauss(0, 10 ** rng.randint(-8, 8)),
        lambda: rng.randint(-50, 5000),
        lambda: rng.choice(["Plzeň", "a b", "c,d", "e;f", 'g "h"']),
    ]
    count = rng.randint(3, 60)
    table = {"row": list(range(count))}
    for i, make in enumerate(rng.choices(makers, k=rng.randint(1, 5))):
        table[f"c{i}"] = [None if rng.random() < 0.15 else make() for _ in range(count)]

    def spell(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return rng.choice(["", "NA"]) if value is None else repr(value).replace(".", mark)

    lines = [sep.join(map(spell, row)) for row in zip(*table.values(), strict=True)]
    lines.insert(rng.randrange(count), rng.choice(["", sep * (len(table) - 1)]))
    lines = [rng.choice(["", "A title", "A title" + sep]), sep.join(table), *lines]
    assert plain(load(rng.choice(["\n", "\r\n"]).join(lines))) == table


def test_noise_gives_a_table_or_a_problem(load):
    rng = random.Random(1)
    pieces = [*',,;\t "\n\n\n.-#%', "1", "25", "007", "a", "NA", "é", "# ", "Total", "1e5"]
    for _ in range(400):
        try:
            table = load("".join(rng.choices(pieces, k=rng.randint(1, 25))))
        except Problem as problem:
            assert problem.hint
        else:
            assert len({len(getattr(column, "codes", column)) for column in table.values()}) <= 1


def test_a_small_file_imports_no_heavy_library(tmp_path):
    path = tmp_path / "d.csv"
    path.write_text("g,y\nPlzeň,1.5\nb,\n", encoding="utf-8")
    script = (
        "import sys, pathlib, bayeslang.data as d;"
        "d.read(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    root = Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", script, path], cwd=root, text=True)
    assert not {"pandas", "polars", "pyarrow", "scipy", "openpyxl"} & set(modules.split())
