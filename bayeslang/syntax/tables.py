"""The grammar's LALR tables.

Lark works them out, and they are kept in the user's cache folder as plain data, so that later runs
need not even import it.
"""

import json
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bayeslang import __version__
from bayeslang.files import replace_whole, user_file
from bayeslang.resources import GRAMMAR


class Tables(NamedTuple):
    """The first state is the start. A move is the next state, or `~k` to apply rule k."""

    moves: list[dict[str, int]]  # in each state, by the kind of the next token
    jumps: list[dict[str, int]]  # in each state, the next one by the rule just applied
    rules: list[tuple[str, int, str]]  # its name, its number of parts, and its builder if any


@cache
def load_tables() -> Tables:
    grammar = (GRAMMAR / "bayeslang.lark").read_text(encoding="utf-8")
    name = f"tables-{zlib.crc32(f'{grammar}{__version__}'.encode()):08x}.json"
    with suppress(OSError, RuntimeError, ValueError, TypeError):  # absent or damaged
        return Tables(*json.loads(_cached(name).read_bytes()))
    tables = _build(grammar)
    with suppress(OSError, RuntimeError):
        replace_whole(_cached(name), json.dumps(tables, separators=(",", ":")).encode())
    return tables


def _cached(name: str) -> Path:
    return user_file("XDG_CACHE_HOME", ".cache", name)


def _build(grammar: str) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(grammar, parser="lalr", lexer="basic", keep_all_tokens=True)
    automaton = lark.parse_interactive("").parser_state.parse_conf
    kinds = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    states = sorted(automaton.states, key=lambda state: state != automaton.start_state)
    tables = Tables([], [], [])
    for rule in lark.rules:
        name, size = str(rule.origin.name), len(rule.expansion)
        is_inlined = rule.options.expand1 and size == 1  # `?rule` hands its one part on
        tables.rules.append((name, size, str(rule.alias or ("" if is_inlined else name))))
    for state in states:
        row = {
            str(symbol): states.index(target) if action is Shift else ~lark.rules.index(target)
            for symbol, (action, target) in automaton.states[state].items()
        }
        tables.moves.append({kinds.get(s, s): move for s, move in row.items() if s.isupper()})
        tables.jumps.append({s: move for s, move in row.items() if s.islower()})
    return tables
