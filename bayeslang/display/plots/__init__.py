"""`plot`: a value becomes a chart of plain data, drawn as text or as an image."""

from collections.abc import Collection
from pathlib import Path

from bayeslang.display.plots.choice import chart_of
from bayeslang.display.plots.marks import Chart
from bayeslang.display.plots.text import chart_text
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Span
from bayeslang.files import write_atomically
from bayeslang.runtime.values import Value

__all__ = ["chart_of", "render", "save"]

_FORMATS = ("png", "svg", "pdf")


def render(
    value: Value,
    path: Path | None,
    protected: Collection[Path],
    terminal: Terminal,
    span: Span | None = None,
) -> str:
    """The picture as text; or, once it is written to `path`, a line that says so."""
    if path is None:
        return chart_text(chart_of(value, span), terminal)
    save(chart_of(value, span), path, protected)
    return "\n".join(terminal.wrap(f"Saved the plot to {path}."))


def save(chart: Chart, path: Path, protected: Collection[Path]) -> None:
    if (format := path.suffix.lower()[1:]) not in _FORMATS:
        message = f"The name {path.name} does not end in a format that plot writes."
        raise Problem("value", message, "End it in .png, .svg or .pdf.")
    from bayeslang.display.plots.figures import image

    write_atomically(path, image(chart, format), protected)
