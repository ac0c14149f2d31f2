"""The summary table. It needs only the digits that it prints, so it takes cheaper routes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Point
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.numeric import terms_of
from bayeslang.distributions.real import Normal
from bayeslang.errors import Unreliable
from bayeslang.graph import Array, Node
from bayeslang.inference.answers.expectation import expectation, variance
from bayeslang.inference.answers.laws import law
from bayeslang.inference.answers.moments.judge import existence
from bayeslang.inference.answers.monte_carlo import sampled_spread
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.point_sets import point_sets
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.compound import compound
from bayeslang.inference.diagnostics import convergence
from bayeslang.inference.joint import end_to_end, is_opaque
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.series import Series, every_term
from bayeslang.provenance import Accuracy, Provenance, roughest
from bayeslang.queries.hpd import densest_intervals, likeliest_runs
from bayeslang.queries.mixtures import Mixtures
from bayeslang.queries.roles import repeated_cells
from bayeslang.queries.sampled_hpd import densest_of_draws, in_order
from bayeslang.queries.summary import Row, Summary

LEVEL = 0.95
_TOLERANCE = 1e-4
_FEW, _MANY = 4, 200  # elements: a few each get their own density, and many never do
_SLICE = 500_000  # draws that are sorted at once, so that no whole copy of a long array is made
_AT_ONCE = 500  # elements whose tables are held together, unless they share costly arguments
_REMOTE = "A moment is left blank, as it comes from values too far out for any sampler to reach."
_RANKING_ROWS = 50  # elements that are enough to sort the points by their variance
_FAR, _HEAVY = 1e-3, 0.03  # points of so little weight may hold this share of the variance


class _Rows(NamedTuple):
    rows: list[Row]
    method: Provenance


def _rows(method: Provenance, regions: list[Array], *columns: Array) -> _Rows:
    """The columns are the mean, its error, the sd and the median; then perhaps the sd's error,
    ESS and R-hat."""
    numbers = np.full((len(regions), 7), np.nan)
    for i, column in enumerate(columns):
        numbers[:, i] = np.ravel(column)
    cells, rows = np.where(np.isnan(numbers), np.array(None), numbers).tolist(), []
    for (mean, error, sd, median, sd_error, ess, rhat), region in zip(cells, regions, strict=True):
        pieces = tuple((low, high) for low, high in region.tolist() if low <= high)
        ends = (pieces[0][0], pieces[-1][1]) if pieces else None
        rows.append(Row(mean, sd, median, ends, ess, rhat, error, pieces, sd_error if sd else None))
    return _Rows(rows, method)


def summarise(posterior: Posterior, items: Sequence[tuple[list[str], Node]]) -> Summary:
    nodes = [g.flatten(node) if node.shape else node for _, node in items]
    found = posterior.ask(nodes, lambda network, *values: _all(network, values))
    rows: dict[str, Row] = {}
    repeats: frozenset[str] = frozenset()
    for (names, node), part in zip(items, found, strict=True):
        rows.update(zip(names, part.rows, strict=True))
        repeats |= {names[i] for i in repeated_cells(node, part.rows)}
    diagnostics = posterior.diagnostics(end_to_end(nodes)) if nodes else []
    return Summary(rows, roughest(part.method for part in found), diagnostics, repeats=repeats)


def _all(network: Network, nodes: Sequence[Node]) -> list[_Rows]:
    """Parameters that come from one Gaussian block are summarised together, in one pass over it."""
    found: dict[int, _Rows] = {}
    for block in [v for v, dist in network.conditionals.items() if dist.family is MvNormal]:
        places = {i: g.positions_in(node, [block]) for i, node in enumerate(nodes)}
        members = {i: np.ravel(at) for i, at in places.items() if at is not None}
        if len(members) > 1:
            rows, method = _of_array(network, g.flatten(block))
            found |= {i: _Rows([rows[k] for k in at], method) for i, at in members.items()}
    return [found[i] if i in found else _of_array(network, node) for i, node in enumerate(nodes)]


def _of_array(network: Network, node: Node) -> _Rows:
    """By the cheapest route that gives the digits."""
    dist, is_random = compound(node, network.conditionals), network.is_random([node])
    if isinstance(dist, Point):
        if not dist.free:
            return _named(network, dist)
        if node.size > _FEW:
            return _drawn(network, node)
    elif isinstance(dist, Member) and not dist.support.discrete:
        if node.size > _AT_ONCE and not (is_random or is_opaque(dist.args)):
            stretches = np.array_split(np.arange(node.size), -(-node.size // _AT_ONCE))
            parts = [_of_array(network, g.take(node, at)) for at in stretches]
            return _Rows([r for x in parts for r in x.rows], roughest(x.method for x in parts))
        if not dist.free and dist.is_unimodal:
            return _named(network, dist)
        is_cheap = dist.family is Normal or (node.size > _FEW and not is_random)
        if dist.free and dist.family.cdf and is_cheap and (found := _mixed(network, node, dist)):
            return found
    if is_random or node.size > _MANY:
        return _drawn(network, node)
    each = [_single(network, g.elements(node, i, node.shape)) for i in range(node.size)]
    return _Rows([one.rows[0] for one in each], roughest(one.method for one in each))


def _named(network: Network, dist: Distribution) -> _Rows:
    """Of a known distribution with one peak."""
    mean, spread = g.value_of(dist.mean()), g.value_of(dist.variance())
    median = g.value_of(dist.quantile(g.constant(0.5)))
    if isinstance(dist, Point):
        regions = list(np.repeat(np.reshape(median, (-1, 1, 1)), 2, axis=2))
    else:
        regions = densest_intervals(dist, LEVEL, _TOLERANCE**2)
    return _rows(network.method, regions, mean, 0.0, np.sqrt(spread), median)


def _single(network: Network, node: Node) -> _Rows:
    dist, method = law(network, node, _TOLERANCE)
    if method.accuracy == Accuracy.SIMULATED:
        return _drawn(network, node)
    mean, spread = (_if_sure(moment, network, node) for moment in (expectation, variance))
    if dist.support.discrete:
        regions = [likeliest_runs(terms_of(dist), LEVEL)]
    else:
        regions = densest_intervals(dist, LEVEL, _TOLERANCE**2)
    median, method = g.value_of(dist.quantile(g.constant(0.5))), _noted(method, mean, spread)
    return _rows(method, regions, mean.value, g.error_of(mean), np.sqrt(spread.value), median)


def _noted(method: Provenance, *moments: g.Constant) -> Provenance:
    return method.noting(*roughest(moment.method for moment in moments).notes)


def _if_sure(moment: Callable[..., g.Constant], network: Network, node: Node) -> g.Constant:
    """A moment that cannot be settled is left blank; the rest of the table still stands."""
    try:
        return moment(network, node, _TOLERANCE)
    except Unreliable as problem:
        unsettled = network.method.noting(f"A moment is left blank. {problem.message}")
        return g.Constant(np.full(node.shape, np.nan), np.nan, unsettled)


def _judged(
    network: Network, node: Node, method: Provenance, mean: Array, sd: Array
) -> tuple[Provenance, Array, Array]:
    """Moments that were read off points, as far as they exist and the points can tell them."""
    if (second := existence(network, node, 2)).is_plain:
        return method.noting(*second.notes), mean, sd
    first = existence(network, node, 1)
    mean, sd = (
        np.where(
            verdict.exists,
            np.where(verdict.is_remote, np.nan, x.reshape(node.shape)),
            verdict.excess,
        )
        for verdict, x in ((first, mean), (second, sd))
    )
    is_blank = (first.is_remote & first.exists) | (second.is_remote & second.exists)
    notes = [_REMOTE] if is_blank.any() else []
    return method.noting(*first.notes, *notes), mean, sd


def _drawn(network: Network, node: Node) -> _Rows:
    points = simulate(network, [node])
    draws = points.evaluate(node).reshape(node.size, -1)
    slices = np.array_split(draws, min(-(-draws.size // _SLICE), len(draws)))
    regions, *columns = zip(*[_of_draws(points, node, part) for part in slices], strict=True)
    mean, error, sd, median, sd_error = map(np.concatenate, columns)
    method, mean, sd = _judged(network, node, points.method, mean, sd)
    worth = _convergence(points, node, draws)
    return _rows(method, list(chain(*regions)), mean, error, sd, median, sd_error, *worth)


def _of_draws(points: Points, node: Node, draws: Array) -> tuple[Array, ...]:
    """The regions of some of the node's elements, and the columns that their draws fill."""
    mean, ordered = points.average(draws), in_order(draws, points.weights)
    squares = np.square(draws - mean.value[:, None])
    error, sd, sd_error = sampled_spread(points, squares, mean.error)
    if g.is_discrete(node):
        regions = [likeliest_runs(_tally(row), LEVEL) for row in ordered]
    else:
        regions = densest_of_draws(ordered, LEVEL, node.bounds, points.ess)
    return regions, mean.value, error, sd, ordered[:, points.count // 2].copy(), sd_error


def _tally(draws: Array) -> Series:
    values, counts = np.unique(draws, return_counts=True)
    return every_term(lambda _: np.log(counts / len(draws)), values)


def _convergence(points: Points, node: Node, draws: Array) -> tuple[Array, Array]:
    """The effective size and the R-hat of each row of draws."""
    if not points.chains:
        return points.ess, np.nan
    sampled = [v for v in g.in_order(node.free) if v in points.convergence]
    if (at := g.positions_in(node, sampled)) is not None:
        ess, rhat = (
            np.concatenate([points.convergence[v][i].ravel() for v in sampled]) for i in (0, 1)
        )
        return ess[at], rhat[at]
    whole = draws[:, : points.count - points.count % points.chains]
    ess, _, rhat = convergence(whole.reshape(len(draws), points.chains, -1), tails=False)
    if node.free.isdisjoint(points.convergence):  # drawn afresh, so no worse than the chains
        ess = np.maximum(ess, points.ess)
    return ess, rhat


def _mixed(network: Network, node: Node, dist: Member) -> _Rows | None:
    """Moments by averaging the conditional ones; quantiles from the averaged density on a grid."""
    flat = [g.broadcast(arg, (node.size,)) for arg in dist.args]
    parts = [dist.with_args(flat).mean(), dist.with_args(flat).variance(), *flat]
    points = _few_points(network, parts) or next(point_sets(network, parts, _TOLERANCE))
    means, variances, *args = points.evaluate_all(parts)
    is_known = ~variances.any(1) & (np.ptp(means, axis=1) == 0)  # as is the effect of an island
    if is_known.any() and not is_known.all():
        others, method = _of_array(network, g.take(node, np.flatnonzero(~is_known)))
        rows = others + _named(network, Point(g.constant(means[is_known, 0]))).rows
        return _Rows([rows[i] for i in np.argsort(np.argsort(is_known, kind="stable"))], method)
    if not variances.all():  # an atom, as under a spike-and-slab prior
        return None
    mixtures = Mixtures(dist, args, means, variances, points.weights)
    median, regions = mixtures.medians_and_regions(LEVEL)
    method, mean, sd = _judged(network, node, points.method, *mixtures.moments())
    if not points.is_random:
        if _is_heavy(variances, points.weights):  # the rule's own points do not reach far enough
            mean, spread = (_if_sure(m, network, node).value for m in (expectation, variance))
            sd = np.sqrt(spread)
        return _rows(method, regions, mean, np.nan_to_num(_TOLERANCE * sd, posinf=0), sd, median)
    rhat = max([rhat.max() for _, rhat in points.convergence.values()], default=np.nan)
    error, spread, sd_error = sampled_spread(
        points, mixtures.squares(), points.average(means).error
    )
    error = np.hypot(error, _TOLERANCE * spread)
    return _rows(method, regions, mean, error, sd, median, sd_error, points.ess, rhat)


def _few_points(network: Network, parts: list[Node]) -> Points | None:
    """Where each draw costs a factorisation: a few of them, if the conditional means and variances
    (the first two parts) vary so little that those few give the accuracy of all."""
    if not (network.is_fitted(parts) and network.is_random(parts) and is_opaque(parts)):
        return None
    points = simulate(network, parts).few
    means, variances, *_ = found = points.evaluate_all(parts)
    within = variances.mean(1)
    scatter = np.maximum(means.var(1) / within, variances.var(1) / (2 * within**2))
    return points.holding(parts, found) if (scatter < points.count / points.ess).all() else None


def _is_heavy(variances: Array, weights: Array) -> bool:
    """Whether much of the variance comes from points with next to no weight."""
    sizes = variances[:: -(-len(variances) // _RANKING_ROWS)].sum(0)
    order = np.argsort(-sizes)
    far = order[np.cumsum(weights[order]) < _FAR]
    return bool(sizes[far] @ weights[far] > _HEAVY * (sizes @ weights))
