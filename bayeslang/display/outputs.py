"""What a statement showed, as text or as a JSON object."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from bayeslang import graph as g
from bayeslang.display.layout import aside
from bayeslang.display.terminal import Terminal, harmless
from bayeslang.graph import Array, Constant
from bayeslang.runtime.context import guarding
from bayeslang.runtime.plain import to_plain
from bayeslang.runtime.values import Output, Text, Value, is_belief, unlabelled


def output_text(output: Output, terminal: Terminal, protected: Collection[Path] = ()) -> str:
    """A plot that has a file is written to it, unless the file is protected.

    Some answers are computed only when they are shown; a problem there is the statement's.
    """
    with guarding(output.span):
        lines = _lines(output, terminal, protected)
    notes = [line for note in output.notes for line in terminal.wrap(f"Note: {note}", "faint")]
    return "\n".join(lines + notes)


def output_object(output: Output, protected: Collection[Path] = ()) -> dict[str, Any] | None:
    """The line that `run --json` writes. A plot is saved if it has a file, and shows no value."""
    with guarding(output.span):
        if output.kind == "plot":
            if output.path:
                _lines(output, Terminal(), protected)
            return None
        shown = {
            "line": output.span.line,
            "value": to_plain(output.value),
            "method": output.method and output.method.name,
            "error": _json_error(output.value),
            "seconds": round(output.seconds, 6),
        }
    return shown | {"notes": list(output.notes)} if output.notes else shown


def error_of(value: Value) -> Array | None:
    """The error of each element, if the value is numbers."""
    numbers = unlabelled(value)
    if not isinstance(numbers, Constant) or numbers.is_truth:
        return None
    return g.error_of(numbers).astype(float)


def _json_error(value: Value) -> Any:
    if (error := error_of(value)) is None:
        return None
    return to_plain(Constant(error)) if error.any() else 0


def _lines(output: Output, terminal: Terminal, protected: Collection[Path]) -> list[str]:
    match output.kind:
        case "plot":
            from bayeslang.display.plots import render

            return [render(output.value, output.path, protected, terminal, output.span)]
        case "print":
            return [_print_line(output, terminal)]
        case "explain":
            return [part for line in output.value for part in terminal.wrap(line, indent="    ")]
        case "value":
            from bayeslang.display.values import value_lines

            return value_lines(output.value, terminal, output.method, output.span)
    return []


def _print_line(output: Output, terminal: Terminal) -> str:
    from bayeslang.display.distributions import belief_phrase
    from bayeslang.display.phrases import cell, origin_of, phrase

    def printed(value: Any) -> str:
        if isinstance(value, Text) and not value.shape:
            return cell(value)
        return belief_phrase(value) if is_belief(value) else phrase(value)

    line = harmless(" ".join(map(printed, output.value.values)), keep_layout=True)
    origin = origin_of(output.value, output.method)
    return terminal.spell(line) + terminal.paint(aside(origin), "faint")
