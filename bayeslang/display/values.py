"""Any value as lines of text."""

from typing import Any

from bayeslang import graph as g
from bayeslang.display.distributions import distribution_lines
from bayeslang.display.grids import MOST_ROWS, grid_lines, table_lines
from bayeslang.display.layout import GAP, aside, ends, fields, table
from bayeslang.display.naming import listed_in
from bayeslang.display.phrases import cell, origin_of, phrase
from bayeslang.display.results import hpd_lines, result_lines
from bayeslang.display.summaries import method_lines, summary_lines
from bayeslang.display.terminal import Terminal, harmless
from bayeslang.distributions import Distribution
from bayeslang.errors import Span, counted
from bayeslang.inference.model import label_text
from bayeslang.provenance import Provenance
from bayeslang.queries.summary import Summary
from bayeslang.runtime import values as v

MOST_ELEMENTS = 60  # the middle of a longer vector is left out


def value_lines(
    value: Any, terminal: Terminal, method: Provenance | None = None, span: Span | None = None
) -> list[str]:
    """`method` names the inference behind a value that does not carry one itself.

    `span` is the statement, whose words name the elements of a list.
    """
    inner = v.unlabelled(value)
    if isinstance(inner, Distribution):
        return distribution_lines(value, terminal, span)
    if isinstance(value, Summary):
        return summary_lines(value, terminal)
    if isinstance(value, v.Result):
        return result_lines(value, terminal, method, span)
    if isinstance(inner, v.Items) and _are_regions(inner.values):
        labels = v.labels_of(value)[0]
        names = [*map(label_text, labels)] if labels else [r.subject for r in inner.values]
        names = listed_in(span, len(names)) or names
        return hpd_lines(inner.values, names, terminal)
    if isinstance(inner, v.Record | v.Items) and _needs_lines(inner):
        return _nested(_members(inner), terminal)
    if isinstance(value, v.Text) and _is_known(value) and not value.shape and "\n" in cell(value):
        return terminal.spell(harmless(cell(value), keep_layout=True)).splitlines()
    origin = origin_of(value, method)
    if lines := _laid_out(value, terminal):
        return lines + method_lines(origin, terminal)
    shape = inner.shape if _is_known(value) else ()
    size = counted(shape[0], "value") if shape and shape[0] > MOST_ELEMENTS else ""
    remark = "; ".join(filter(None, [size, origin]))
    text = phrase(value, MOST_ELEMENTS if len(shape) < 2 else 4)
    return terminal.wrap(text + aside(remark), indent=" ")


def row_count(record: v.Record) -> int | None:
    """The length of its columns, if it is a table."""
    shapes: list[g.Shape] = [
        field.shape if _is_known(field) else () for field in record.fields.values()
    ]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        return None
    return shapes[0][0] if len(set(map(v.labels_of, record.fields.values()))) == 1 else None


def _laid_out(value: Any, terminal: Terminal) -> list[str]:
    """A matrix, a labelled vector, a table or a record; nothing for what reads well as a phrase."""
    if isinstance(value, v.Record) and value.fields:
        columns = {label_text(name): field for name, field in value.fields.items()}
        if (count := row_count(value)) is not None:
            return table_lines(columns, count, terminal)
        return fields([(name, phrase(field)) for name, field in columns.items()], terminal)
    inner = v.unlabelled(value)
    if not _is_known(value) or 0 in inner.shape:
        return []
    if len(inner.shape) == 2:
        return grid_lines(inner, v.labels_of(value), terminal)
    if len(inner.shape) == 1 and (labels := v.labels_of(value)[0]):
        rows = [
            [GAP, GAP] if i is None else [label_text(labels[i]), cell(inner, (i,))]
            for i in ends(len(labels), MOST_ELEMENTS)
        ]
        size = [counted(len(labels), "value")] if len(labels) > MOST_ELEMENTS else []
        return table(None, rows, terminal) + size
    return []


def _is_known(value: Any) -> bool:
    inner = v.unlabelled(value)
    return isinstance(inner.codes if isinstance(inner, v.Text) else inner, g.Constant)


def _are_regions(items: tuple[Any, ...]) -> bool:
    levels = {x.report.level if getattr(x, "kind", "") == "hpd" else None for x in items}
    return len(levels) == 1 and None not in levels


def _members(value: v.Record | v.Items) -> dict[str, Any]:
    if isinstance(value, v.Items):
        return {f"[{i}]": item for i, item in enumerate(value.values, 1)}
    return {label_text(name): field for name, field in value.fields.items()}


def _needs_lines(value: Any) -> bool:
    """Whether it is, or holds, the answer of a query that a phrase would not do justice."""
    inner = v.unlabelled(value)
    if isinstance(inner, v.Record | v.Items):
        return any(map(_needs_lines, _members(inner).values()))
    return isinstance(inner, v.Result | Summary) or v.is_belief(inner)


def _nested(members: dict[str, Any], terminal: Terminal) -> list[str]:
    inside = terminal._replace(width=max(terminal.width - 2, 16))
    names, lines = list(members), []
    for i in ends(len(names), MOST_ROWS):
        lines += terminal.wrap(GAP if i is None else f"{names[i]}:", "accent")
        if i is not None:
            lines += [f"  {line}" for line in value_lines(members[names[i]], inside)]
    return lines
