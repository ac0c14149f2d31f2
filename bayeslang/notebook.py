"""The `%%bayes` and `%bayes` magics of IPython and Jupyter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import publish_display_data

from bayeslang.api import Session
from bayeslang.api.host import Visit, value_of
from bayeslang.display.fragments import output_html
from bayeslang.display.outputs import output_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Source, Span, counted, did_you_mean
from bayeslang.runtime.values import Output
from bayeslang.scripts import only_show
from bayeslang.syntax import parse


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


_NAMES: dict[str, Any] = {"type": _names, "action": "extend", "default": [], "metavar": "NAMES"}


@magics_class
class BayesMagics(Magics):
    """All the cells of a notebook share one session."""

    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._session = Session()
        self._cell: str | None = None  # the identifier that Jupyter sends with a cell
        self._before: dict[str, object] = {}  # the state that each changing cell found, in order
        shell.events.register("pre_run_cell", self._note_cell)

    @no_var_expand
    @magic_arguments()
    @argument("-i", "--input", help="Python variables to take as data, as in y,frame", **_NAMES)
    @argument("-o", "--output", help="names whose values become Python variables", **_NAMES)
    @argument("--reset", action="store_true", help="forget the earlier cells")
    @argument("--seed", type=int, metavar="N", help="forget them, and vary the random numbers")
    @line_cell_magic
    def bayes(self, line: str, cell: str | None = None) -> Any:
        """`%%bayes` runs a cell of BayesLang. `%bayes E(p)` gives the value of an expression,
        and `%bayes` alone the session."""
        with _without_traceback():
            if cell is None:
                return self._session[line] if line.strip() else self._session
            options = parse_argstring(self.bayes, line)
            with Visit():
                source = Source("", cell)
                only_asks = only_show(parse(source))
                inputs = {name: value_of(name, self._variable(name)) for name in options.input}
            if options.reset or options.seed is not None:
                self._session, self._before = Session(seed=options.seed or 0), {}
            with Visit():
                self._run(source, inputs, changes_state=bool(inputs) or not only_asks)
            self.shell.user_ns.update({name: self._session[name] for name in options.output})
        return None

    def _note_cell(self, info: Any) -> None:
        self._cell = info.cell_id

    def _variable(self, name: str) -> object:
        if name not in self.shell.user_ns:
            hint = did_you_mean(name, self.shell.user_ns) or "Run the cell that defines it."
            raise Problem("name", f"The notebook has no Python variable called {name}.", hint)
        return self.shell.user_ns[name]

    def _run(self, source: Source, inputs: dict[str, Any], changes_state: bool) -> None:
        interpreter, notes = self._session.interpreter, self._take_back()
        if changes_state and self._cell:
            self._before[self._cell] = interpreter.snapshot()
        self._cell = None  # a cell of Python may call the magic many times
        for name, value in inputs.items():
            notes += interpreter.supply(name, value)
        if notes:
            self._show(Output(Span(source, 0, 0), None, notes=tuple(notes), kind="note"))
        for output in interpreter.run(source, self._session.folder):
            self._show(output)

    def _take_back(self) -> list[str]:
        """A cell that is run again replaces its earlier run, or its data would count twice."""
        cells = list(self._before)
        if self._cell not in cells:
            return []
        undone = [self._before.pop(cell) for cell in cells[cells.index(self._cell) :]]
        self._session.interpreter.restore(undone[0])
        later = counted(len(undone) - 1, "later cell")
        return [f"Running this cell again took back what {later} did."] if len(undone) > 1 else []

    def _show(self, output: Output) -> None:
        protected = self._session.interpreter.protected
        html = output_html(output, protected)
        text = output_text(output._replace(path=None), Terminal())
        publish_display_data({"text/html": html, "text/plain": text})


@contextmanager
def _without_traceback() -> Iterator[None]:
    """The cell still fails, so that running all cells stops at it."""
    try:
        yield
    except Problem as problem:
        vars(problem)["_render_traceback_"] = str(problem).splitlines
        raise
