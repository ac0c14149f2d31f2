"""The summary table. It needs only the digits that it prints, so it takes cheaper routes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Point
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.answers.expectation import expectation, variance
from bayeslang.inference.answers.laws import clouds, law
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import INDEPENDENT, simulate
from bayeslang.inference.compound import compound
from bayeslang.inference.diagnostics import convergence, kish_ess, pareto_tail
from bayeslang.inference.fit import Sample, resample, roughness
from bayeslang.inference.mode_search.tails import DIVERGENT, SUSPECT_REACH
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.blends import Blends
from bayeslang.queries.hpd import densest_intervals, likeliest_range, shortest
from bayeslang.queries.sampled_hpd import shortest_of_draws

LEVEL = 0.95
_TOLERANCE = 1e-4
_FEW, _MANY = 4, 200  # elements: a few each get their own density, and many never do


class Row(NamedTuple):
    mean: float | None
    sd: float | None
    median: float | None
    hpd: tuple[float, float] | None  # with several peaks, from the first interval to the last
    ess: float | None = None
    rhat: float | None = None
    error: float | None = None  # of the mean


class Summary(NamedTuple):
    rows: dict[str, Row]
    method: str
    diagnostics: list[tuple[str, dict[str, float]]]


class _Columns(NamedTuple):
    mean: Array
    sd: Array
    median: Array
    ends: Array
    error: Array
    method: str
    ess: Array = np.nan
    rhat: Array = np.nan

    def select(self, at: Array) -> _Columns:
        return _Columns._make(x[at] if np.ndim(x) else x for x in self)

    def rows(self, count: int) -> Iterator[Row]:
        """A number that does not apply or does not exist becomes None."""
        low, high = np.reshape(self.ends, (-1, 2)).T
        numbers = [self.mean, self.sd, self.median, low, high, self.ess, self.rhat, self.error]
        table = np.column_stack([np.broadcast_to(x, count) for x in numbers])
        cells = table.astype(object)
        cells[np.isnan(table)] = None
        for mean, sd, median, low, high, *rest in cells.tolist():
            yield Row(mean, sd, median, None if None in (low, high) else (low, high), *rest)


def summarise(posterior: Posterior, items: Sequence[tuple[list[str], Node]]) -> Summary:
    nodes = [g.flatten(node) if node.shape else node for _, node in items]
    found = posterior.ask(nodes, lambda network, *values: _all(network, values))
    rows: dict[str, Row] = {}
    for (names, _), columns in zip(items, found, strict=True):
        rows.update(zip(names, columns.rows(len(names)), strict=True))
    methods = [columns.method for columns in found]
    method = max(methods, key=lambda name: (roughness(name), name != INDEPENDENT), default="exact")
    diagnostics = posterior.diagnostics(g.concatenate(list(map(g.flatten, nodes)))) if nodes else []
    return Summary(rows, method, diagnostics)


def _all(network: Network, nodes: Sequence[Node]) -> list[_Columns]:
    """Parameters that come from one Gaussian block are summarised together, in one pass over it."""
    found: dict[int, _Columns] = {}
    for block in [v for v, dist in network.conditionals.items() if dist.family is MvNormal]:
        places = {i: g.positions_in(node, [block]) for i, node in enumerate(nodes)}
        members = {i: np.ravel(at) for i, at in places.items() if at is not None}
        if len(members) > 1:
            whole = _columns(network, g.flatten(block))
            found |= {i: whole.select(at) for i, at in members.items()}
    return [found[i] if i in found else _columns(network, node) for i, node in enumerate(nodes)]


def _columns(network: Network, node: Node) -> _Columns:
    """By the cheapest route that gives the digits."""
    dist = compound(node, network.conditionals)
    is_random = any(fit.is_random for fit in network.fits_behind([node]))
    if isinstance(dist, Point):
        if not dist.free:
            return _named(network, dist)
        if node.size > _FEW:
            return _drawn(network, node)
    elif isinstance(dist, Member) and not dist.support.discrete:
        if not dist.free and dist.is_unimodal:
            return _named(network, dist)
        is_cheap = dist.family is Normal or (node.size > _FEW and not is_random)
        if dist.free and dist.family.cdf and is_cheap and (found := _blended(network, node, dist)):
            return found
    if is_random or node.size > _MANY:
        return _drawn(network, node)
    elements = [_single(network, g.elements(node, i, node.shape)) for i in range(node.size)]
    fields = [np.array(column) for column in zip(*elements, strict=True)]
    return _Columns._make(fields)._replace(method=max((e.method for e in elements), key=roughness))


def _named(network: Network, dist: Distribution) -> _Columns:
    """Of a known distribution with one peak. One too narrow for an interval gets its median."""
    mean, spread = g.value_of(dist.mean()), g.value_of(dist.variance())
    median = g.value_of(dist.quantile(g.constant(0.5)))
    ends = np.full(2, np.nan) if isinstance(dist, Point) else shortest(dist, LEVEL)
    ends = np.where(np.isnan(ends), median[..., None], ends)
    return _Columns(mean, np.sqrt(spread), median, ends, 0.0, network.method())


def _single(network: Network, node: Node) -> _Columns:
    dist, method = law(network, node, _TOLERANCE)
    if method == INDEPENDENT:
        return _drawn(network, node).select(0)
    mean, spread = (_if_sure(moment, network, node) for moment in (expectation, variance))
    region = (likeliest_range if dist.support.discrete else densest_intervals)(dist, LEVEL)
    median, ends = g.value_of(dist.quantile(g.constant(0.5))), [region.min(), region.max()]
    return _Columns(mean.value, np.sqrt(spread.value), median, ends, mean.error, method)


def _if_sure(moment: Callable[..., g.Constant], network: Network, node: Node) -> g.Constant:
    """A moment that cannot be settled is left blank; the rest of the table still stands."""
    try:
        return moment(network, node, _TOLERANCE)
    except Problem as problem:
        if problem.kind != "unreliable":
            raise
        return g.Constant(np.full(node.shape, np.nan), np.nan)


def _drawn(network: Network, node: Node) -> _Columns:
    sample = simulate(network, [node])
    draws = g.widen(g.evaluate([node], sample.values)[0], sample.count)
    draws = draws.astype(float).reshape(node.size, -1)
    mean = draws @ sample.weights
    squares = (draws - mean[:, None]) ** 2
    sd = np.sqrt(squares @ sample.weights)
    ess, rhat = _worth(sample, node, draws)
    error = sd / np.sqrt(ess)
    if not sample.chains and np.ptp(sample.weights) > 0:
        error = np.sqrt(squares @ sample.weights**2)
        draws = draws[:, resample(sample.weights, np.random.default_rng(0), 2 * sample.count)]
    ordered = np.sort(draws, axis=1)
    if not np.isfinite(node.bounds).all():
        mean, sd = _as_far_as_they_exist(sample, node, ordered, mean, sd)
    median, ends = ordered[:, ordered.shape[1] // 2], shortest_of_draws(ordered, LEVEL)
    return _Columns(mean, sd, median, ends, error, sample.method, ess, rhat)


def _as_far_as_they_exist(
    sample: Sample, node: Node, ordered: Array, mean: Array, sd: Array
) -> tuple[Array, Array]:
    """Moments that diverge become infinite, and those that a few draws leave in doubt, NaN."""
    low, middle, high = (ordered[:, k * ordered.shape[1] // 4, None] for k in (1, 2, 3))
    reach = np.abs(ordered[:, [0, -1]] - middle)
    wild = np.flatnonzero((reach > SUSPECT_REACH * (high - low)).any(1))
    if len(wild) and not g.is_discrete(node):
        rows = g.take(g.flatten(node), wild)
        below, above = indices = sample.tail_indices(rows, sample.evaluate([rows])[0], order=2)
        shape = pareto_tail(np.abs(ordered[wild] - middle[wild]))[0] * np.isnan(indices).any(0)
        mean[wild] += np.where(above < DIVERGENT, np.inf, 0) - np.where(
            below < DIVERGENT, np.inf, 0
        )
        sd[wild[indices.min(0) < 2 * DIVERGENT]] = np.inf
        mean[wild[shape > 0.85]] = sd[wild[shape > 0.6]] = np.nan
        sd[np.isnan(mean)] = np.nan
    return mean, sd


def _worth(sample: Sample, node: Node, draws: Array) -> tuple[Array, Array]:
    """The effective size and the R-hat of each row of draws."""
    if not sample.chains:
        return min(kish_ess(sample.weights), sample.diagnostics.get("ess", np.inf)), np.nan
    variable = node.args[0] if node.op == "reshape" else node
    if isinstance(variable, g.Variable) and variable in sample.measured:
        return sample.measured[variable]
    whole = draws[:, : sample.count - sample.count % sample.chains]
    ess, _, rhat = convergence(whole.reshape(len(draws), sample.chains, -1), tails=False)
    if node.free.isdisjoint(sample.measured):  # drawn afresh from the chains, so no worse than they
        ess = np.maximum(ess, sample.diagnostics["ess"])
    return ess, rhat


def _blended(network: Network, node: Node, dist: Member) -> _Columns | None:
    """Moments by averaging the conditional ones; quantiles from the averaged density on a grid."""
    flat = [g.broadcast(arg, (node.size,)) for arg in dist.args]
    member = dist.with_args(flat)
    cloud = next(clouds(network, [member.mean(), member.variance(), *flat], _TOLERANCE))
    means, variances, *args = (g.widen(x, len(cloud.weights)) for x in cloud.values)
    if not variances.all():  # an atom, as under a spike-and-slab prior
        return None
    chains = [fit.diagnostics for fit in network.fits_behind(flat) if fit.is_random]
    worth = min([kish_ess(cloud.weights), *[found.get("ess", np.inf) for found in chains]])
    blends = Blends(dist, args, means, variances, cloud.weights)
    (mean, sd), (median, ends) = blends.moments(), blends.median_and_interval(LEVEL)
    if _is_heavy(variances, cloud.weights):  # the points alone cannot tell that a moment diverges
        mean, sd = (_if_sure(m, network, node).value for m in (expectation, variance))
        sd = np.sqrt(sd)
    error = sd / np.sqrt(worth) if cloud.is_random else _TOLERANCE * sd
    rhat = max([found.get("rhat", np.nan) for found in chains], default=np.nan)
    return _Columns(
        mean, sd, median, ends, error, cloud.method, worth if cloud.is_random else np.nan, rhat
    )


def _is_heavy(variances: Array, weights: Array) -> bool:
    """Whether much of the variance comes from points with next to no weight."""
    sizes = variances[:: -(-len(variances) // 50)].sum(0)
    order = np.argsort(-sizes)
    far = order[np.cumsum(weights[order]) < 1e-3]
    return bool(sizes[far] @ weights[far] > 0.03 * (sizes @ weights))
