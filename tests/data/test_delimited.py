import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

from bayeslang.data import delimited, read, reading, spelling
from bayeslang.errors import Problem


@pytest.fixture(autouse=True, params=["csv", "arrow"])
def splitter(request, monkeypatch):
    """Every test runs under both ways to split rows, which must agree."""
    monkeypatch.setattr(delimited, "ARROW_FROM", 0 if request.param == "arrow" else math.inf)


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
        ("y\n2 500\n1 250\n", {"y": [2500, 1250]}),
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
        ('"y"\n"1" 150\n"2" 250\n', {"x1": [1, 2], "y": [150, 250]}),
        ('"y"\n"7",1.5\n"2",3\n', {"x1": [7, 2], "y": [1.5, 3]}),
        ('"g" "h"\nTRUE "a b"\nFALSE "c"\n', {"g": [True, False], "h": ["a b", "c"]}),
        ("y g\n2 1.5 a\n5 4 b\n", {"x1": [2, 5], "y": [1.5, 4], "g": ["a", "b"]}),
        ("u\tv\nab c\t1\t2\nd\t3\t4\n", {"x1": ["ab c", "d"], "u": [1, 3], "v": [2, 4]}),
        (",0\n0,5.5\n1,6\n", {"x1": [0, 1], "0": [5.5, 6]}),
        (",0.5,1\nu,12,15\nv,11,17\n", {"x1": ["u", "v"], "0.5": [12, 11], "1": [15, 17]}),
        (";5\n3;6\n3;7\n", {"x1": [None, 3, 3], "x2": [5, 6, 7]}),
        ("2024-05-01 1\n2024-05-02 2\n", {"x1": ["2024-05-01", "2024-05-02"], "x2": [1, 2]}),
        ('k,s\n1,"a\nb"\n2,"c\nd\ne"\n3,4\n', {"k": [1, 2, 3], "s": ["a\nb", "c\nd\ne", "4"]}),
        ('y,ticks\n2.5,"1,3"\n3,"1,10"\n', {"y": [2.5, 3], "ticks": ["1,3", "1,10"]}),
        ("k,y,g\n1,.,.\n.,2.5,a\n3,4,b\n", {"k": [1, None, 3], "y": [None, 2.5, 4], "g": [*".ab"]}),
        ("k;y\n1;.\n.;2,5\n", {"k": [1, None], "y": [None, 2.5]}),
        ("mass (in kg)\n1,5\n2,25\n", {"mass (in kg)": [1.5, 2.25]}),
        ("y\n１．５\n２\n", {"y": [1.5, 2]}),
        ("g,y\na,1\nb,2\nTotal,9\n", {"g": ["a", "b", "Total"], "y": [1, 2, 9]}),
    ],
)
def test_tables(load, plain, text, table):
    assert plain(load(text)) == table


@pytest.mark.parametrize(
    ("text", "words", "options", "table"),
    [
        ("1,5\n2,5\n", ["Row 1", '"1,5"'], {"decimal": ","}, {"x1": [1.5, 2.5]}),
        ("Seed counts\n3,10\n5,12\n", ["Row 2"], {"sep": ","}, {"x1": [3, 5], "x2": [10, 12]}),
        ("Seed mass\n3,10\n5,12\n", ["Row 2"], {"decimal": ","}, {"Seed mass": [3.1, 5.12]}),
        ("y\n1 150\n2 250\n", ["1 150"], {"sep": " "}, {"x1": [1, 2], "y": [150, 250]}),
        ("y\n1 150\n2 250\n", ["1 150"], {"sep": ";"}, {"y": [1150, 2250]}),
        (";5\n3;6\n4;7\n", ["Row 1"], {"header": True}, {"x1": [3, 4], "5": [6, 7]}),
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


def test_a_file_has_one_decimal_mark(load):
    table = load("y;version\n1,5;1.2\n2,5;1.10\n")
    assert table["y"].tolist() == [1.5, 2.5]
    assert "decimal" in table["version"].stray


def test_a_row_of_units_is_named_with_its_option(load):
    assert "skip" in load("g,y\n,kg\na,1\nb,2\nc,3\n")["y"].stray


COUNTS = "g,n,y\na,10,1.5\nb,20,2.5\nc,70,8\n"


@pytest.mark.parametrize(
    "below",
    [
        "Total,100,12",
        "Grand total:,100,",
        "Total,100,4",  # a sum beside a mean
        "Total,100,6.25",  # and beside a mean weighted by it
        "All,100,12",
        ",100,12",
        "\nMean,33.3,4\nStd. dev.,32.1,3.5\nN,3,3",
        "Min,10,1.5\nMax,70,8",
    ],
)
def test_summary_rows_are_left_out_and_named(load, plain, below):
    table = load(f"{COUNTS}{below}\n", notes=(notes := []))
    assert plain(table) == {"g": ["a", "b", "c"], "n": [10, 20, 70], "y": [1.5, 2.5, 8]}
    [note] = notes
    for number, line in enumerate(below.split("\n"), 5):
        assert (f"{number} (" in note) == bool(line)
    whole = load(f"{COUNTS}{below}\n", totals=True, notes=(notes := []))
    assert len(whole["n"]) == 3 + len(below.strip().split("\n")) and not notes


@pytest.mark.parametrize(
    "last", ["Total,100,1.7", "Total,0,0", "d,100,12", "d,,12", "Max,70,8", "All Saints,33,4"]
)
def test_rows_that_only_resemble_summaries_are_kept(load, last):
    assert len(load(f"{COUNTS}{last}\n")["y"]) == 4


def test_a_total_that_is_kept_is_named(load):
    load(f"{COUNTS}Total,100,1.7\n", notes=(notes := []))
    assert notes == [
        'Row 5 ("Total") of d.csv was kept as data, since it does not sum up every column above it.'
    ]


def test_a_category_called_total_is_data(load):
    assert len(load("g,n\nTotal,1\na,2\nb,3\nTotal,6\n")["n"]) == 4


def test_a_total_in_any_language_under_numbers(load, plain):
    assert plain(load("k,n\n1,5\n2,6\n3,9\nYhteensä,20\n")) == {"k": [1, 2, 3], "n": [5, 6, 9]}


def test_titles_and_closing_notes_are_named(load):
    load(f"Spring\n{COUNTS}\nSource: the farm\n", notes=(notes := []))
    assert notes == [
        'Row 1 ("Spring") of d.csv was left out as a title.',
        'Row 7 ("Source: the farm") of d.csv was left out as a note under the table.',
    ]


def test_utf8_is_recognised_from_any_few_letters(load):
    rng = random.Random(3)
    for _ in range(150):
        word = "".join(rng.choices("abéñüßřůőµθЖя東京한ก€°", k=rng.randint(1, 4)))
        assert load(f"g,y\n{word},1\n")["g"].levels == (word,)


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
        ("cp932", "年齢", "東京"),
        ("gbk", "年龄", "北京"),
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
