"""What goes into the summary of a model, or of named quantities."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import Model, Unknown, label_text
from bayeslang.queries.summary import Fold, Summary
from bayeslang.runtime import coerce, inquiries
from bayeslang.runtime.context import Context
from bayeslang.runtime.values import (
    Conditioned,
    Layout,
    Record,
    Value,
    labels_of,
    with_labels,
    with_levels,
)

if TYPE_CHECKING:
    from bayeslang.inference.posterior import Posterior

_FEW = 4  # elements, which take hardly more room than their folded line and its note


def of_model(run: Context, model: Model, layout: Layout | None, with_data: bool) -> Summary:
    posterior = run.posterior()  # which counts what the script has observed about a `model` block
    return _summary(run, posterior if with_data else posterior.prior(), layout or _layout(model))


def _layout(model: Model) -> Layout:
    from bayeslang.queries.roles import latent_arrays

    unknowns = [u for u in model.unknowns if not u.is_prediction] or model.unknowns
    if not unknowns:
        hint = "Declare one with param. For a model block, write posterior m."
        raise Problem("value", "There are no parameters to summarise.", hint)
    latent = latent_arrays(model)
    latent = set() if latent.issuperset(unknowns) else latent
    layout = Layout({}, {})
    for u in sorted(unknowns, key=latent.__contains__):
        value = with_labels(with_levels(u, getattr(u, "levels", None)), u.labels)
        (layout.folded if u in latent and u.size > _FEW else layout.main)[u.name] = value
    return layout


def of_record(run: Context, subject: Record | Conditioned, with_data: bool) -> Summary:
    record = subject.subject if isinstance(subject, Conditioned) else subject
    main = {}
    for name, value in _flattened(record):
        given = subject._replace(subject=value) if isinstance(subject, Conditioned) else value
        posterior, node, levels, labels = inquiries.asked(run, given, with_data)
        main[name] = with_labels(with_levels(node, levels), labels)
    if not main:
        raise Problem("value", "There is nothing to summarise: this record is empty.")
    return _summary(run, posterior, Layout(main))


def _flattened(record: Record, prefix: str = "") -> Iterator[tuple[str, Value]]:
    for key, value in record.fields.items():
        name = prefix + label_text(key)
        yield from _flattened(value, f"{name}.") if isinstance(value, Record) else [(name, value)]


def _summary(run: Context, posterior: Posterior, layout: Layout) -> Summary:
    from bayeslang.queries.table import summarise

    main, folded = ({k: _items(k, x) for k, x in part.items()} for part in layout[:2])
    items = [item for part in (*main.values(), *folded.values()) for item in part]
    found, folds = summarise(posterior, items), []
    for name, own in folded.items():
        node, levels = coerce.codes_or_numbers(layout.folded[name])
        rows, settled = [row for names, _ in own for row in names], None
        if levels or posterior.is_discrete(node):
            regions = [found.rows[row].hpd for row in rows]
            settled = sum(x == (1, 1) if levels else bool(x and x[0] == x[1]) for x in regions)
        folds.append(Fold(name, rows, node.size, settled))
    run.method = found.method
    return found._replace(folds=tuple(folds), priors=layout.priors)


def _items(name: str, value: Value) -> list[tuple[list[str], Node]]:
    """The names of its rows, with what they describe. A word has a row for each that it may be."""
    node, levels = coerce.codes_or_numbers(value)
    namer = Unknown(name, node.shape)
    namer.labels = labels_of(value)
    names = [each if name else each[1:-1] for each in namer.element_names()]
    if levels is None:
        return [(names, node)]
    return [
        ([f'{each} == "{level}"' for each in names], g.equal(node, code))
        for code, level in enumerate(levels)
    ]
