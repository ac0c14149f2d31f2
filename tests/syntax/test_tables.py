import os
import subprocess
import sys
from pathlib import Path

import lark

import bayeslang
from bayeslang.resources import GRAMMAR

PROBE = """
import sys
from bayeslang.errors import Source
from bayeslang.syntax import parse
print(parse(Source("", "let x = 1"))[0].name.name)
print([name for name in sys.argv[1:] if name in sys.modules])
"""


def start(cache, *modules):
    return subprocess.Popen(
        [sys.executable, "-c", PROBE, "numpy", "pygments", "bayeslang.syntax.formatter", *modules],
        cwd=Path(bayeslang.__file__).parent.parent,
        env={**os.environ, "XDG_CACHE_HOME": str(cache)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def works(process):
    return process.communicate()[0] == "x\n[]\n"


def test_the_grammar_has_no_conflicts(caplog):
    grammar = (GRAMMAR / "bayeslang.lark").read_text(encoding="utf-8")
    with caplog.at_level("DEBUG", logger="lark"):
        lark.Lark(grammar, parser="lalr", lexer="basic", keep_all_tokens=True)
        assert "conflict" not in caplog.text
        lark.Lark('start: e\ne: e "+" e | "x"', parser="lalr")
        assert "conflict" in caplog.text


def test_simultaneous_starts_leave_one_file_that_is_reused(tmp_path):
    processes = [start(tmp_path), start(tmp_path)]
    assert [works(process) for process in processes] == [True, True]
    (tables,) = (tmp_path / "bayeslang").iterdir()
    written = tables.stat().st_mtime_ns
    assert works(start(tmp_path))
    assert tables.stat().st_mtime_ns == written


def test_a_damaged_cache_is_rebuilt(tmp_path):
    assert works(start(tmp_path))
    (tables,) = (tmp_path / "bayeslang").iterdir()
    tables.write_bytes(tables.read_bytes()[:500])
    assert works(start(tmp_path))
    assert tables.stat().st_size > 500


def test_no_cache_folder_is_needed(tmp_path):
    (tmp_path / "file").touch()
    assert works(start(tmp_path / "file"))


def test_lark_is_imported_only_to_fill_the_cache(tmp_path):
    outputs = [start(tmp_path, "lark").communicate()[0] for _ in range(2)]
    assert outputs == ["x\n['lark']\n", "x\n[]\n"]
