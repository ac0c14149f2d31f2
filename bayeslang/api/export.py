"""Draws for ArviZ: an InferenceData in its versions 0.x, and an xarray DataTree from 1.0 on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslang import __version__
from bayeslang import graph as g
from bayeslang.data.columns import distinct_names
from bayeslang.errors import Problem, did_you_mean
from bayeslang.graph import Array, Node
from bayeslang.inference.model import Model, Observation, Prior, Unknown, as_written
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.comparison import observed_values
from bayeslang.queries.rows import Rows
from bayeslang.runtime import coerce
from bayeslang.runtime import values as v
from bayeslang.runtime.interpreter import Interpreter

MAX_GROUP_SIZE = 50_000_000  # rows times draws: 400 MB
_LEAVE_OUT = "Export the draws with {}=False."
_OBSERVED = "observed"  # one variable for all rows, in the order in which `loo` scores them
_UNNAMED = "coef"  # for the quantity whose rows a summary calls by their labels alone
_SAMPLE_AXES = ("chain", "draw")


class _Quantity(NamedTuple):
    node: Node
    labels: v.Labels
    levels: tuple[str, ...] | None  # the words that the draws 0, 1, … stand for


def to_arviz(
    interpreter: Interpreter,
    names: Iterable[str] | None,
    block: str | None,
    log_likelihood: bool,
    replicates: bool,
) -> Any:
    try:
        import arviz
        import xarray
    except ImportError as error:
        message = f"Exporting draws needs ArviZ, which cannot be loaded ({error})."
        raise Problem("value", message, "Install it: pip install 'bayeslang[arviz]'") from None

    posterior, scope, layout = interpreter.posterior(), interpreter.names(), None
    if block is not None:
        named = coerce.named_model(_look_up(block, scope), block)
        posterior, scope, layout = posterior.with_model(named.model), named.names, named.layout
    if layout and names is None:
        keys = distinct_names([key or _UNNAMED for key in (*layout.main, *layout.folded)])
        names = scope = dict(
            zip(keys, (*layout.main.values(), *layout.folded.values()), strict=True)
        )
    wanted = _unknowns(posterior.model) if names is None else _named(names, scope)
    if not wanted:
        hint = 'Declare one with param. For a model block, write to_arviz(model="m").'
        raise Problem("value", "There is no parameter to export.", hint)
    rowwise = _row_logs(posterior) if log_likelihood else {}
    if replicates:
        posterior, rowwise["posterior_predictive"] = _with_replicates(posterior)
    groups, method = _groups(posterior, wanted, rowwise)
    origin = {
        "inference_library": "bayeslang",
        "inference_library_version": __version__,
        "method": method,
    }
    datasets: dict[str, Any] = {
        group: xarray.Dataset(
            {name: xarray.DataArray(**parts) for name, parts in arrays.items()}, attrs=origin
        )
        for group, arrays in groups.items()
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def _look_up(name: str, scope: Mapping[str, v.Value]) -> v.Value:
    if name not in scope:
        hint = did_you_mean(name, scope) or "Name the quantity with let first."
        raise Problem("name", f"There is nothing called {name}.", hint)
    return scope[name]


def _unknowns(model: Model) -> dict[str, _Quantity]:
    names = distinct_names([unknown.name for unknown in model.unknowns])
    return {
        name: _Quantity(unknown, unknown.labels, getattr(unknown, "levels", None))
        for name, unknown in zip(names, model.unknowns, strict=True)
    }


def _named(names: Iterable[str], scope: Mapping[str, v.Value]) -> dict[str, _Quantity]:
    found = {}
    for name in [names] if isinstance(names, str) else names:
        value = _look_up(name, scope)
        node, levels = coerce.codes_or_numbers(value, name)
        found[name] = _Quantity(node, v.labels_of(value), levels)
    return found


def _groups(
    posterior: Posterior, wanted: dict[str, _Quantity], rowwise: dict[str, Node]
) -> tuple[dict[str, dict[str, Any]], str]:
    """The arguments of each DataArray, group by group, and the method that made the draws."""
    nodes = [each.node for each in wanted.values()]
    observed = observed_values(posterior.model)[0]
    for group, node in rowwise.items():
        _require_room(group, node.size, posterior.draws(nodes).count)
    points = posterior.draws(drawn := [*nodes, *rowwise.values()])
    draws, method, chains = points.evaluate_all(drawn), points.method.name, points.chains or 1

    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for (name, quantity), values in zip(wanted.items(), draws, strict=False):
        is_forecast = getattr(quantity.node, "is_prediction", False)
        axes = {f"{name}_dim_{i}": labels for i, labels in enumerate(quantity.labels)}
        parts = _sampled(values, chains, axes)
        parts["attrs"] = {"levels": list(quantity.levels)} if quantity.levels else {}
        key = f"{name}_" if name in _SAMPLE_AXES else name  # xarray keeps one name space
        groups["predictions" if is_forecast else "posterior"][key] = parts
    are_rows = all(node.size == len(observed) for node in rowwise.values())
    cells = "row" if are_rows else "cell"  # a multivariate row has several
    for group, values in zip(rowwise, draws[len(nodes) :], strict=True):
        axis = "row" if group == "log_likelihood" else cells
        groups[group][_OBSERVED] = _sampled(values, chains, {axis: None})
    if len(observed):
        coords = {cells: _coordinates(None, len(observed))}
        groups["observed_data"][_OBSERVED] = {"data": observed, "dims": cells, "coords": coords}
    return groups, method


def _with_replicates(posterior: Posterior) -> tuple[Posterior, Node]:
    """Adds a fresh draw for each value that was observed to come from a distribution."""
    model = posterior.model
    replicates: dict[Observation, Node] = {}
    for observation in model.observations:
        if observation.dist and observation.value is not None and not observation.value.free:
            replicate = Unknown("replicate", observation.value.shape, is_prediction=True)
            model = model.declare(replicate).with_prior(Prior(replicate, observation.dist))
            replicates[observation] = g.flatten(replicate)
    sizes = [part.size for part in replicates.values()]
    if not replicates or sum(sizes) != len(observed_values(model)[0]):
        message = "Replicates need data that were all given as observe y ~ F."
        raise Problem("value", message, "Declare them with predict, and export its draws.")
    order = as_written(list(replicates), sizes)
    return posterior.with_model(model), g.take(g.concatenate(list(replicates.values())), order)


def _row_logs(posterior: Posterior) -> dict[str, Node]:
    """The log likelihood of every row as one vector, if the model has rows."""
    try:
        return {"log_likelihood": Rows(posterior, imputed=False).each}
    except Problem as problem:
        if problem.kind == "value":
            return {}
        problem.hint = _LEAVE_OUT.format("log_likelihood")
        raise


def _require_room(group: str, rows: int, draws: int) -> None:
    if rows * draws > MAX_GROUP_SIZE:
        message = f"{rows:,} rows in {draws:,} draws are more than {MAX_GROUP_SIZE:,} numbers."
        raise Problem("limit", message, _LEAVE_OUT.format(group))


def _sampled(draws: Array, chains: int, axes: dict[str, Any]) -> dict[str, Any]:
    """The draws lie along the last axis, chain after chain."""
    shape = draws.shape[:-1]
    data = np.moveaxis(draws.reshape(*shape, chains, -1), (-2, -1), (0, 1)).astype(float, order="C")
    coords = {axis: np.arange(size) for axis, size in zip(_SAMPLE_AXES, data.shape, strict=False)}
    for (axis, labels), size in zip(axes.items(), shape, strict=True):
        coords[axis] = _coordinates(labels, size)
    return {"data": data, "dims": list(coords), "coords": coords}


def _coordinates(labels: tuple[v.Label, ...] | None, size: int) -> Any:
    """Positions count from 1, as in a script, and whole numbers lose their decimals."""
    if labels is None:
        return np.arange(1, size + 1)
    is_whole = all(not isinstance(label, str) and label % 1 == 0 for label in labels)
    return [int(label) for label in labels] if is_whole else list(labels)
