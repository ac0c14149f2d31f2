import csv

from bayeslang.cli import main

COIN = "param p ~ Beta(1, 1)\nobserve 3 ~ Binomial(10, p)\n"
SCRIPTS = {
    "key": COIN + "data n = 10\nlet centre = E(p)\nlet law = posterior p\nlet low = E(p) < 0.5",
    "by_hand": "let centre = 0.333\nlet law = Beta(4, 8)\nlet low = true",
    "sampled": COIN + 'use hmc\nlet centre = E(p)\nsave([1], "a.csv")\nplot p to "a.png"',
    "broken": "let centre = 0.3\nlet low = true\nlet law = nothing",
    "copied": 'import "key.bayes"\nlet mine = centre',
}


def test_answers_are_compared_within_their_errors_and_no_file_is_written(tmp_path, capsys):
    paths = [tmp_path / f"{name}.bayes" for name in SCRIPTS]
    for path, text in zip(paths, SCRIPTS.values(), strict=True):
        path.write_text(text)
    assert main(["mark", "--csv", *map(str, paths)]) == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["script", "centre", "law", "low", "score", "problem"]
    assert [row[1:5] for row in rows] == [
        ["right", "right", "right", "3 of 3"],
        ["right", "absent", "absent", "1 of 3"],
        ["wrong", "absent", "right", "1 of 3"],
        ["absent", "absent", "absent", "0 of 3"],
    ]
    assert "name problem in line 3" in rows[2][-1] and "imports the key" in rows[3][-1]
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_a_key_needs_answers(tmp_path, capsys):
    (key := tmp_path / "key.bayes").write_text(COIN)
    assert main(["mark", str(key), str(key)]) == 1
    assert "names no answers" in capsys.readouterr().err
