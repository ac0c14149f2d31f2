"""Several quantities together: a pair's joint density, and slices through a peak."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import LEVEL, quantiles
from bayeslang.display.numbers import number, percent
from bayeslang.display.plots.laws import Function, bulk, heights, law_of, role_of
from bayeslang.display.plots.marks import (
    INK,
    MOST_PANELS,
    MUTED,
    Axis,
    Chart,
    Dots,
    Field,
    Line,
    Panel,
    require_few,
)
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.model import cells_of
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.queries.belief import Belief

_DRAWS = 10_000
_INTEGRAL = 200  # evaluations that it takes to integrate one parameter out
_WORK = 3e8  # terms of the log density that a grid may cost
_CELLS, _COSTLY_CELLS = 141, 61  # along each side; a costly one takes an integral or a sum
_SDS_ACROSS = 7  # a side of the grid, roughly
_DECADES = 6  # that a log scale shows below the peak


def draws_of(dist: Distribution, count: int) -> tuple[Array, str]:
    """Along a last axis, and the method behind them."""
    if isinstance(dist, Belief):
        points = dist.posterior.draws([dist.node], count)
        draws, method = points.evaluate(dist.node), points.method.name
    else:
        draws, method = dist.sample(np.random.default_rng(0), count), "independent draws"
    if np.isnan(draws := draws.astype(float)).any():
        message = "This quantity has no value for some of its parameters' values."
        raise Problem("undefined", message, "Look for a root or logarithm of a negative number.")
    return draws, method


def pair_chart(
    pair: Distribution,
    names: Sequence[str],
    level: float = LEVEL,
    log: bool = False,
    is_raised: bool = False,
) -> Chart:
    draws, method = draws_of(pair, _DRAWS)
    if _lacks_density(draws):
        return _scatter(draws, names, pair.levels or (), "has no joint density", method)
    log_density, cells = _exact(pair)
    if np.sqrt(1 - np.corrcoef(draws)[0, 1] ** 2) < _SDS_ACROSS / cells:
        return _scatter(draws, names, (), "lies on a ridge too narrow for contours", method)
    bounds = [_bounds(pair, i) for i in (0, 1)]
    x, y = (_grid(row, ends, cells, level) for row, ends in zip(draws, bounds, strict=True))
    points = np.stack(np.meshgrid(x, y)).reshape(2, -1)
    if log_density:
        z = np.nan_to_num(np.exp(log_density(points)), posinf=0)
        masses = z * (x[1] - x[0]) * (y[1] - y[0])
        caption = f"Method: {pair.method}" if isinstance(pair, Belief) else ""
    else:
        z = _smoothed(draws, bounds, points)
        edges = [np.append(e, 2 * e[-1] - e[-2]) - (e[1] - e[0]) / 2 for e in (y, x)]
        masses = np.histogram2d(draws[1], draws[0], edges)[0].ravel() / draws.shape[1]
        caption = f"Smoothed from draws. Method: {method}"
    order = np.argsort(-z)[: np.count_nonzero(z)]
    threshold = z[order[np.searchsorted(np.cumsum(masses[order])[:-1], level)]]
    scale = f"{role_of(pair)} density".strip()
    if log:
        floor = min(z.max() / 10**_DECADES, threshold / 10)
        z, threshold, scale = np.log10(z.clip(floor)), np.log10(threshold), f"log10 {scale}"
    region = f"{percent(level)} HPD region"
    field = Field(x, y, z.reshape(len(y), -1), threshold, region, scale, is_raised)
    panel = Panel([field], Axis(names[0], (x[0], x[-1])), Axis(names[1], (y[0], y[-1])))
    return Chart([panel], caption)


def _lacks_density(draws: Array) -> bool:
    """Whether one of the pair is discrete or has an atom, or the two lie on a line."""
    if not np.isfinite(draws.std(1)).all():
        raise Problem("value", "This pair is spread too widely to plot.", "Plot its logarithm.")
    commonest = max(np.unique(row, return_counts=True)[1].max(initial=1) for row in draws)
    is_whole = (draws == draws.round()).all(1).any()
    return is_whole or commonest > draws.shape[1] / 20 or abs(np.corrcoef(draws)[0, 1]) > 1 - 1e-9


def _scatter(
    draws: Array, names: Sequence[str], words: Sequence[str], why: str, method: str
) -> Chart:
    rng, spread = np.random.default_rng(0), draws[:, :: -(-draws.shape[1] // 2000) or 1].copy()
    axes = [
        Axis(n, None, words, is_whole=all(row % 1 == 0))
        for n, row in zip(names, draws, strict=True)
    ]
    for row, axis in zip(spread, axes, strict=True):
        row += axis.is_whole * rng.uniform(-0.3, 0.3, len(row))
    jitter = ", with whole numbers spread a little" * any(axis.is_whole for axis in axes)
    caption = f"This pair {why}, so these are draws{jitter}. Method: {method}"
    return Chart([Panel([Dots(*spread)], axes[0], axes[1])], caption)


def _exact(pair: Distribution) -> tuple[Function | None, int]:
    """The density itself, where a grid of it is affordable, and the size of that grid."""
    if (law := pair.law if isinstance(pair, Belief) else pair) is not None:
        point = g.Variable("point", (2,))
        program = g.Program([point], [g.total(law.log_density(point))])
        return lambda at: program(at)[0], _CELLS
    assert isinstance(pair, Belief)
    with suppress(Problem):  # expressions in the parameters have no joint density to evaluate
        value, joint = pair.posterior.joint_behind(pair.node)
        if pair.method.is_deterministic:
            joint = eliminate(joint, g.in_order(value.free)).core
        terms = max(node.size for node in g.walk([joint.log_density]))
        cost = terms * {2: 1, 3: _INTEGRAL}.get(joint.dimension, np.inf)
        for cells in (_CELLS, _COSTLY_CELLS)[joint.dimension > 2 :]:
            if cost * cells**2 < _WORK:
                return joint_log_density(pair.posterior, pair.node), cells
    return None, _COSTLY_CELLS


def _bounds(pair: Distribution, i: int) -> g.Bounds:
    if isinstance(pair, Belief):
        return pair.posterior.resolve(g.take(pair.node, i)).bounds
    return pair.support.bounds


def _smoothed(draws: Array, bounds: list[g.Bounds], points: Array) -> Array:
    """A kernel estimate. What spills over a limit of the support is reflected back."""
    from scipy.stats import gaussian_kde

    distances = np.abs(draws.T - points.mean(1)) / np.ptp(points, axis=1)
    is_near = (distances < 0.6).all(1)  # a far tail would widen the kernel
    distinct, counts = np.unique(draws[:, is_near], axis=1, return_counts=True)
    estimate = gaussian_kde(distinct, lambda kde: 1.25 * kde.scotts_factor(), counts)
    density = estimate(points)
    for side, limits in enumerate(bounds):
        for limit in limits:
            near = np.abs(points[side] - limit) < 4 * np.sqrt(estimate.covariance[side, side])
            mirrored = points[:, near]
            mirrored[side] = 2 * limit - mirrored[side]
            density[near] += estimate(mirrored) if near.any() else 0
    return density * is_near.mean()


def _grid(draws: Array, bounds: g.Bounds, cells: int, level: float) -> Array:
    """The middles of equal cells, which cover the bulk and the region."""
    low, high = bulk(partial(np.quantile, draws), 0.002)
    needed = np.quantile(draws, [(1 - level) / 4, 1 - (1 - level) / 4])
    low, high = min(low, needed[0]), max(high, needed[1])
    low, high = np.clip([low - (high - low) / 12, high + (high - low) / 12], *bounds)
    return low + (np.arange(cells) + 0.5) * (high - low) / cells


def slices_chart(belief: Belief, names: Sequence[str]) -> Chart:
    """Each parameter's density with the others held at their estimates, beside its marginal."""
    require_few(belief.node.size, MOST_PANELS, "slices")
    if not cells_of(belief.node):
        message = "Slices need parameters, not expressions in them."
        raise Problem("type", message, "Write slices([a, b]), with a and b declared by param.")
    try:
        estimate, kind = belief.mode(), "joint mode"
    except Problem:
        estimate, kind = belief.mean(), "mean"
    point, flat = g.value_of(estimate).ravel(), g.flatten(belief.node)
    panels = []
    for i, name in enumerate(names):
        others = np.delete(np.arange(len(point)), i)
        fixed = belief.posterior.given(g.equal(g.take(flat, others), point[others]))
        laws = [law_of(Belief(p, g.take(flat, i))) for p in (belief.posterior, fixed)]
        grids = [np.linspace(*bulk(partial(quantiles, law)), 200) for law in laws]
        is_whole = laws[0].support.discrete
        x = np.unique(np.round(grids) if is_whole else grids)
        marginal, sliced = (heights(law, x) for law in laws)
        top = 1.06 * np.nan_to_num([marginal, sliced], posinf=0).max()
        marks = [
            Line(point[[i, i]], np.array([0, top]), kind, INK, is_thin=True),
            Line(x, marginal, "marginal", MUTED, is_dashed=True),
            Line(x, sliced, "slice"),
        ]
        panels.append(Panel(marks, Axis(name, is_whole=is_whole), Axis("density", (0, top))))
    held = ", ".join(
        f"{name} = {number(x, digits=4)}" for name, x in zip(names, point, strict=True)
    )
    return Chart(panels, f"A slice holds the others at the {kind}: {held}. Method: {belief.method}")
