"""The graph of a model: what each quantity is drawn from."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from bayeslang.display.plots.marks import Chart, Look, Vertex, require_few
from bayeslang.errors import Problem
from bayeslang.graph import Shape, Variable
from bayeslang.inference.model import Model

_MOST_VERTICES = 60


class _Quantity(NamedTuple):
    parents: Collection[Variable]
    rows: Shape
    is_observed: bool


def _quantities(model: Model) -> dict[str, _Quantity]:
    """By name. Statements that observe the same kind of value from the same unknowns are one."""
    found, seen = {}, dict(model.seen)
    for unknown in model.unknowns:
        priors = [prior for prior in model.priors if unknown in prior.cells]
        parents = {v for prior in priors for v in prior.source.free if v not in prior.cells}
        parents |= unknown.domain.free if unknown.domain else set()
        rank = max((len(getattr(prior.source, "event_shape", ())) for prior in priors), default=0)
        found[unknown.name] = _Quantity(
            parents, unknown.shape[: unknown.ndim - rank], unknown in seen
        )
    rows: dict[tuple[str, frozenset[Variable]], int] = {}
    for each in model.observations:
        name = each.name.partition("[")[0].rpartition(".")[2]
        unnamed = "data" if each.dist else "event" if each.is_event else "factor"
        key = (name if name.isidentifier() else unnamed, each.log_likelihood.free)
        rows[key] = rows.get(key, 0) + each.log_likelihood.size
    for (name, free), count in rows.items():
        name = f"{name} {len(found)}" if name in found else name
        found[name] = _Quantity(free, (count,) * (count > 1), True)
    return found


def graph(look: Look, model: Model) -> Chart:
    """Each quantity stands below its parents, and each plate has a band of its own."""
    quantities = _quantities(model)
    require_few(len(quantities), _MOST_VERTICES, "quantities")
    parents = {
        name: [other for other in quantities if any(v.name == other for v in each.parents)]
        for name, each in quantities.items()
    }
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:
        raise Problem("value", "These priors depend on each other in a circle.") from None
    depth: dict[str, int] = {}
    bands: dict[Shape, dict[int, list[str]]] = {}
    for name in order:
        depth[name] = max((depth[parent] + 1 for parent in parents[name]), default=0)
        bands.setdefault(quantities[name].rows, {}).setdefault(depth[name], []).append(name)
    x, left = dict[str, float](), 0.0
    for levels in bands.values():
        width = max(map(len, levels.values()))
        for names in levels.values():
            x |= {name: left + (width - len(names)) / 2 + i for i, name in enumerate(names)}
        left += width + 0.1

    def vertex(name: str) -> Vertex:
        above, (_, rows, is_observed) = tuple(map(order.index, parents[name])), quantities[name]
        return Vertex(name, above, " × ".join(map(str, rows)), is_observed, x[name], depth[name])

    return Chart([], graph=list(map(vertex, order)))
