"""A script's state, fed and questioned from Python."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from bayeslang.api.answers import Answer, Note, answer_of
from bayeslang.api.host import Guest, Visit, require_same_row_order, value_of
from bayeslang.display.outputs import output_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Source
from bayeslang.scripts import is_expression, read_script, replaces_names, require_takers

_CALLER = 3  # frames from `_remark` up to the code that called the API


class Session:
    """Takes statements piece by piece. As at the prompt, a name declared again is replaced.

    `data` supplies names, or takes the place of the values that `data` and `let` first give them.
    Paths in statements start at `folder`.
    """

    __iter__ = None  # or `[]` would be tried with 0, 1, 2, …

    def __init__(
        self,
        data: Mapping[str, object] | None = None,
        *,
        seed: int = 0,
        folder: str | PathLike[str] = ".",
    ) -> None:
        with Visit():
            if not isinstance(seed, Integral) or seed < 0:
                message = f"The seed is {seed!r}."
                raise Problem("value", message, "Give a whole number, zero or more.")
            if not isinstance(data, Mapping | None):
                hint = 'Write data={"d": frame}, and d.column in the script.'
                raise Problem("type", "The data must be a dict from names to values.", hint)
            require_same_row_order(data or {})
            values = {name: value_of(name, thing) for name, thing in (data or {}).items()}
            self.interpreter: Guest = Guest(int(seed), interactive=True, overrides=values)
        self.folder: Path = Path(folder)
        self.answers: list[Answer] = []  # of the latest call of `run`

    def run(self, source: str | PathLike[str]) -> list[Answer]:
        """Runs text, or a file, and returns what it showed.

        A statement that fails changes nothing; those above it keep their effect.
        """
        notes: list[str] = []
        try:
            with Visit():
                self.answers = []
                script, folder = _script(source, self.folder)
                self._run(script, folder, self.answers, notes)
        finally:
            _remark(notes)
        return self.answers

    def ask(self, expression: str) -> Answer:
        """The value of one expression or query, with its method and its error."""
        answers: list[Answer] = []
        with Visit():
            source = Source("", str(expression))
            if not is_expression(source):
                hint = "Give statements to the method run."
                raise Problem("syntax", "A question is one expression, such as E(p).", hint)
            self._run(source, self.folder, answers, [])
            if not answers:
                raise Problem("type", "This expression has no value.", "Give it to the method run.")
        return answers[-1]

    def __getitem__(self, expression: str) -> Any:
        """The value alone: `session["E(p)"]`."""
        return self.ask(expression).value

    def __setitem__(self, name: str, thing: object) -> None:
        """Does what the statement `data name = …` would."""
        with Visit():
            notes = self.interpreter.supply(name, value_of(name, thing))
        _remark(notes)

    def __contains__(self, name: object) -> bool:
        return name in self.interpreter.names()

    def __repr__(self) -> str:
        return f"<bayeslang.Session: {', '.join(self.interpreter.names()) or 'empty'}>"

    def to_arviz(
        self,
        names: Iterable[str] | None = None,
        *,
        model: str | None = None,
        log_likelihood: bool = True,
        posterior_predictive: bool = False,
    ) -> Any:
        """Draws of the named quantities, or of every unknown, in the installed ArviZ's own type.

        `model` names a `model` block to export in place of the script's own model.
        """
        from bayeslang.api.export import to_arviz

        with Visit():
            return to_arviz(self.interpreter, names, model, log_likelihood, posterior_predictive)

    def _run(self, source: Source, folder: Path, answers: list[Answer], notes: list[str]) -> None:
        for output in self.interpreter.run(source, folder):
            if output.kind not in ("plot", "note"):
                answers.append(answer_of(output))
                continue
            notes += output.notes
            if output.path:
                output_text(output, Terminal(), self.interpreter.protected)


def run(
    source: str | PathLike[str], data: Mapping[str, object] | None = None, *, seed: int = 0
) -> Session:
    """Runs a whole script, given as text or as a `Path`.

    The session that comes back holds the script's `answers`, and takes further questions.
    """
    session, notes = Session(data, seed=seed), list[str]()
    interpreter = session.interpreter
    with Visit():
        script, session.folder = _script(source, session.folder)
        require_takers(script, data or ())
        interpreter.allow_replacing(replaces_names(script))
        session._run(script, session.folder, session.answers, notes)
        interpreter.allow_replacing(True)
    unused = sorted(interpreter.unused_overrides())
    _remark(notes + [f"The script did not use the value given for {name}." for name in unused])
    return session


def _script(source: str | PathLike[str], folder: Path) -> tuple[Source, Path]:
    """The script, and the folder that its paths start at."""
    if isinstance(source, PathLike):
        path = folder / source
        return read_script(path), path.parent
    if not isinstance(source, str):
        message = f"A script cannot be of type {type(source).__name__}."
        raise Problem("type", message, "Give its text, or its file as a pathlib.Path.")
    if source.endswith(".bayes") and not {"#", "\n"} & set(source):
        hint = f"For a file, give pathlib.Path({source!r})."
        raise Problem("type", "A string is taken as the text of a script, not as its name.", hint)
    return Source("", source), folder


def _remark(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, Note, stacklevel=_CALLER)
