"""A script never overwrites a file that it reads, wherever the `read` stands."""

import pytest

import bayeslang

SAVE = 'save({y: [9, 9]}, "in.csv")\n'


@pytest.fixture
def session(tmp_path):
    (tmp_path / "in.csv").write_text("y\n1\n2\n")
    (tmp_path / "other.csv").write_text("file,k\nin.csv,1\n")
    (tmp_path / "loader.bayes").write_text('data d = read("in.csv")')
    return bayeslang.Session({"given": "in.csv"}, folder=tmp_path)


@pytest.mark.parametrize(
    "script",
    [
        SAVE + 'read("in.csv")',
        SAVE + 'read(path = "./in.csv")',
        SAVE + 'let f = "in.csv"\nlet g = f\nread(g)',
        SAVE + '[read(f) for f in ["other.csv", "in.csv"]]',
        SAVE + 'fn load(n, f) = read(f)\nload(1, "in.csv")',
        SAVE + 'let load = fn(f = "in.csv") = read(f)\nload()',
        SAVE + 'import "loader.bayes"',
        SAVE + "read(given)",
        f'data files = read("other.csv")\n{SAVE}read(files.file[1])',
    ],
)
def test_a_save_before_the_read_is_refused(session, script):
    with pytest.raises(bayeslang.Problem, match="would overwrite"):
        session.run(script)
    assert (session.folder / "in.csv").read_text() == "y\n1\n2\n"


def test_an_old_result_is_replaced(session):
    session.run('let out = "in.csv"\nlet source = "other.csv"\nsave({y: 9}, out)\nread(source)')
    assert (session.folder / "in.csv").read_text() == "y\n9\n"


def test_a_script_that_reads_what_it_made_runs_twice(tmp_path):
    for _ in range(2):
        [answer] = bayeslang.Session(folder=tmp_path).run(SAVE + 'sum(read("in.csv").y)')
        assert answer.value == 18
