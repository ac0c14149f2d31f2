import csv
import json
import math
import os
import random
from pathlib import Path

import numpy as np
import pytest

import bayeslang
from bayeslang.data import read, to_column, write
from bayeslang.errors import Problem
from bayeslang.files import write_atomically

FORMULAS = ["=1+1", "+a", "-a", "@a", "'=a"]
LABELS = [*FORMULAS, "Žďár", "a,b", "a;=b", "a\t=b", 'say "x"', "two\nlines", "007", "'a", "a b"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".parquet"])
@pytest.mark.parametrize("seed", range(25))
def test_round_trip(tmp_path, plain, suffix, seed):
    rng = random.Random(seed)
    makers = [
        lambda: rng.gauss(0, 1) * 10.0 ** rng.randint(-30, 30),
        lambda: rng.choice([1.234, 1e16, 2.0**53, math.inf, -math.inf, 5]),
        lambda: rng.random() < 0.5,
        lambda: rng.choice(LABELS),
    ]
    count = rng.randint(1, 40)
    table = {
        name: [None if rng.random() < 0.1 else make() for _ in range(count)]
        for name in rng.sample(["y", "=b", "2020", "0.5", "NA", "θ[1,2]", "a b"], rng.randint(1, 4))
        for make in [rng.choice(makers)]
    }
    path = tmp_path / f"d{suffix}"
    write(path, to_column(table, "d"), [])
    assert plain(read(path)) == table


# What the first release of save was given when it wrote the files in saved/.
SAVED = {
    "brand": ["Žďár", "=1+1", 'say "x"', "two\nlines", None, "Total"],
    "2020": [0.1, -2.5e-9, math.inf, None, 1e16, 1.234],
    "Body weight": [1, 2, 3, 4, 5, 1500],
    "ticked": ["1,3", "2,4", "1,10", "a;b", "007", "'a"],
    "ok": [True, False, True, True, False, False],
}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".parquet"])
def test_files_of_an_earlier_release_read_back(plain, suffix):
    assert plain(read(Path(__file__).parent / "saved" / f"table{suffix}")) == SAVED


def test_no_cell_is_a_formula(tmp_path):
    write(tmp_path / "d.csv", to_column({"=g": [*FORMULAS, " =a", "\t=a"], "y": [-1] * 7}, "d"), [])
    with (tmp_path / "d.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert all(row[0].startswith("'") for row in rows)
    assert [row[1] for row in rows[1:]] == ["-1"] * 7


def test_shapes(tmp_path):
    path = tmp_path / "d.csv"
    write(path, to_column({"X": [[1, 2], [3, 4.5]]}, "d"), [])
    assert path.read_text() == "X[1],X[2]\n1,2\n3,4.5\n"
    write(path, to_column({"mean": 0.5, "g": "a"}, "d"), [])
    assert path.read_text() == "mean,g\n0.5,a\n"
    uneven = {"n": 2, "g": "a", "y": [1, None]}
    with pytest.raises(Problem, match="1 and 2 rows"):
        write(path, to_column(uneven, "d"), [])
    write(tmp_path / "d.json", to_column(uneven, "d"), [])
    assert json.loads((tmp_path / "d.json").read_text()) == uneven


def test_an_unknown_extension(tmp_path):
    with pytest.raises(Problem, match="d.bayes"):
        write(tmp_path / "d.bayes", {"y": np.ones(1)}, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_protected_file_is_kept(tmp_path, link):
    source = tmp_path / "source.csv"
    source.write_text("kept")
    (tmp_path / "sub").mkdir()
    target = tmp_path / "sub" / ".." / "source.csv"
    if link:
        link(source, target := tmp_path / "other.csv")
    with pytest.raises(Problem, match="overwrite source.csv"):
        write(target, {"y": np.ones(1)}, [source])
    assert source.read_text() == "kept"


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "d.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(Problem, match="No space"):
        write_atomically(path, b"new", [])
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_links_and_permissions_survive(tmp_path):
    path, link = tmp_path / "d.csv", tmp_path / "link.csv"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    write_atomically(link, b"new", [tmp_path / "absent"])
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("name", ["absent/d.csv", "."])
def test_places_that_cannot_be_written(tmp_path, name):
    with pytest.raises(Problem):
        write_atomically(tmp_path / name, b"new", [])
    assert not list(tmp_path.iterdir())


def test_a_text_is_saved_as_it_is(tmp_path):
    (answer,) = bayeslang.Session({"t": "let a = 1\na"}, folder=tmp_path).run(
        'save(t, "m.bayes"); t'
    )
    assert (tmp_path / "m.bayes").read_text() == str(answer) == "let a = 1\na"
