"""What a statement showed, in Python's own types."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayeslang.display.outputs import error_of, output_text
from bayeslang.display.terminal import Terminal
from bayeslang.graph import Array, Constant
from bayeslang.runtime import values as v
from bayeslang.runtime.context import blaming
from bayeslang.runtime.plain import to_plain


class Note(UserWarning):
    """A remark of a statement that shows no value, such as that missing rows were left out."""


class _Shown(NamedTuple):
    """How an output looks. This can be pickled, as the model behind the output cannot."""

    text: str
    html: str


@dataclass(frozen=True, eq=False)
class Answer:
    """One value that a script showed. `print(answer)` gives it as the command line does."""

    value: Any
    method: str | None  # None where no inference ran
    error: Any  # numerical or Monte Carlo, in the shape of a number or an array; otherwise None
    labels: v.Labels | None = field(repr=False)  # of each axis
    notes: tuple[str, ...] = field(repr=False)
    line: int = field(repr=False)
    statement: str = field(repr=False)
    _output: v.Output | _Shown = field(repr=False)

    def __str__(self) -> str:
        if isinstance(self._output, _Shown):
            return self._output.text
        return output_text(self._output, Terminal())

    def _repr_html_(self) -> str:
        from bayeslang.display.fragments import output_html

        return self._output.html if isinstance(self._output, _Shown) else output_html(self._output)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_output": _Shown(str(self), self._repr_html_())}


def answer_of(output: v.Output) -> Answer:
    with blaming(output.span), np.errstate(all="ignore"):
        value = _python(output.value)
    return Answer(
        value,
        output.method and output.method.name,
        None if (error := error_of(output.value)) is None else _own(error),
        output.value.labels if isinstance(output.value, v.Labelled) else None,
        output.notes,
        output.span.line,
        output.span.text,
        output,
    )


def _python(value: v.Value) -> Any:
    match value:
        case Constant():
            return _own(value.value)
        case v.Labelled():
            return _python(value.value)
        case v.Record():
            return {key: _python(each) for key, each in value.fields.items()}
        case v.Items():
            return [_python(each) for each in value.values]
        case v.Text():  # the word "inf" stays a word
            return to_plain(value)
    return _with_infinities(to_plain(value))


def _own(array: Array) -> Any:
    """A number, or an array that the caller may change."""
    return array.copy() if array.shape else array.item()


def _with_infinities(plain: Any) -> Any:
    """Undoes JSON's spelling of them."""
    match plain:
        case dict():
            return {key: _with_infinities(each) for key, each in plain.items()}
        case list():
            return [_with_infinities(each) for each in plain]
        case "inf" | "-inf":
            return float(plain)
    return plain
