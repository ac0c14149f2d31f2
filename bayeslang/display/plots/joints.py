"""Several quantities together: joint densities, clouds of draws, and slices through a peak."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.display.distributions import quantiles
from bayeslang.display.naming import Subject
from bayeslang.display.numbers import number, percent
from bayeslang.display.plots import beliefs
from bayeslang.display.plots.densities import density
from bayeslang.display.plots.laws import bulk, heights, law_of
from bayeslang.display.plots.marks import (
    INK,
    MOST_PANELS,
    MOST_TONES,
    MUTED,
    Axis,
    Chart,
    Dots,
    Field,
    Line,
    Look,
    Panel,
    require_few,
)
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.model import cells_of
from bayeslang.queries.sampled_hpd import level_at

_DRAWS = 10_000
_CLOUD = 2000  # draws that are shown as dots
_WORK = 3e8  # terms of the log density that a grid may cost
_CELLS, _COSTLY_CELLS = 141, 61  # along each side; a costly one takes an integral or a sum
_SDS_ACROSS = 7  # a side of the grid, roughly
_DECADES = 6  # that a log scale shows below the peak


def contours(
    look: Look,
    subject: Subject,
    level: float | None = None,
    log: bool = False,
    is_raised: bool = False,
) -> Chart:
    pair, names, level = subject.plain, subject.element_names(), level or look.level
    if is_raised and look.is_layer:
        raise Problem("type", "A surface cannot share its axes.", "Use contours in its place.")
    draws, method = beliefs.draws_of(pair, _DRAWS)
    if _lacks_density(draws):
        return _scatter(draws, names, pair.levels or (), "has no joint density", method)
    log_density, cost = beliefs.pair_density(pair, _WORK / _COSTLY_CELLS**2)
    cells = _CELLS if cost * _CELLS**2 < _WORK else _COSTLY_CELLS
    if np.sqrt(1 - np.corrcoef(draws)[0, 1] ** 2) < _SDS_ACROSS / cells:
        return _scatter(draws, names, (), "lies on a ridge too narrow for contours", method)
    bounds = [beliefs.bounds_of(pair, i) for i in (0, 1)]
    x, y = (_grid(row, ends, cells, level) for row, ends in zip(draws, bounds, strict=True))
    points = np.stack(np.meshgrid(x, y)).reshape(2, -1)
    if log_density:
        z = np.nan_to_num(np.exp(log_density(points)), posinf=0)
        masses = z * (x[1] - x[0]) * (y[1] - y[0])
        method = beliefs.method_of(pair)
    else:
        z = _smoothed(draws, bounds, points)
        edges = [np.append(e, 2 * e[-1] - e[-2]) - (e[1] - e[0]) / 2 for e in (y, x)]
        masses = np.histogram2d(draws[1], draws[0], edges)[0].ravel() / draws.shape[1]
    threshold = level_at(z[z > 0], masses[z > 0], level)
    scale = f"{beliefs.role_of(pair)} density".strip()
    if log:
        floor = min(z.max() / 10**_DECADES, threshold / 10)
        z, threshold, scale = np.log10(z.clip(floor)), np.log10(threshold), f"log10 {scale}"
    region = f"{percent(level)} HPD region"
    field = Field(x, y, z.reshape(len(y), -1), threshold, region, scale, is_raised)
    panel = Panel([field], Axis(names[0], (x[0], x[-1])), Axis(names[1], (y[0], y[-1])))
    return Chart([panel], ("Smoothed from draws.",) * (not log_density), method)


def _lacks_density(draws: Array) -> bool:
    """Whether one of the pair is discrete or has an atom, or the two lie on a line."""
    if not np.isfinite(draws.std(1)).all():
        raise Problem("value", "This pair is spread too widely to plot.", "Plot its logarithm.")
    commonest = max(np.unique(row, return_counts=True)[1].max(initial=1) for row in draws)
    is_whole = (draws == draws.round()).all(1).any()
    return is_whole or commonest > draws.shape[1] / 20 or abs(np.corrcoef(draws)[0, 1]) > 1 - 1e-9


def _cloud(draws: Array, names: Sequence[str], words: Sequence[str]) -> tuple[Array, list[Axis]]:
    """Some of the draws, with whole numbers spread a little; and an axis for each row."""
    rng, spread = np.random.default_rng(0), draws[:, :: -(-draws.shape[1] // _CLOUD)].copy()
    axes = [
        Axis(name, names=words, is_whole=all(row % 1 == 0))
        for name, row in zip(names, draws, strict=True)
    ]
    for row, axis in zip(spread, axes, strict=True):
        row += axis.is_whole * rng.uniform(-0.3, 0.3, len(row))
    return spread, axes


def _jitter_note(axes: Sequence[Axis]) -> str:
    return "Whole numbers are spread a little." * any(axis.is_whole for axis in axes)


def _scatter(
    draws: Array, names: Sequence[str], words: Sequence[str], why: str, method: str
) -> Chart:
    spread, axes = _cloud(draws, names, words)
    notes = f"This pair {why}, so these are draws.", _jitter_note(axes)
    return Chart([Panel([Dots(*spread)], axes[0], axes[1])], notes, method)


def pairs(look: Look, subject: Subject) -> Chart:
    """The lower half of a grid."""
    count = subject.plain.node.size
    require_few(count, int(MOST_PANELS**0.5) + 1, "quantities")
    if count == 1:
        raise Problem("type", "pairs needs two quantities or more.", "Write pairs([a, b, c]).")
    draws, method = beliefs.draws_of(subject.plain)
    spread, axes = _cloud(draws, subject.element_names(), subject.plain.levels or ())
    r = np.corrcoef(draws)
    panels = [
        Panel([Dots(spread[j], spread[i])], axes[j], axes[i], f"r = {r[i, j]:z.2f}")
        if j < i
        else Panel([])
        for i in range(1, count)
        for j in range(count - 1)
    ]
    notes = "Each dot is a draw, and r is the correlation.", _jitter_note(axes)
    return Chart(panels, notes, method, columns=count - 1)


def _smoothed(draws: Array, bounds: list[g.Bounds], points: Array) -> Array:
    """A kernel estimate. What spills over a limit of the support is reflected back."""
    from scipy.stats import gaussian_kde

    distances = np.abs(draws.T - points.mean(1)) / np.ptp(points, axis=1)
    is_near = (distances < 0.6).all(1)  # a far tail would widen the kernel
    distinct, counts = np.unique(draws[:, is_near], axis=1, return_counts=True)
    estimate = gaussian_kde(distinct, lambda kde: 1.25 * kde.scotts_factor(), counts)
    found = estimate(points)
    for side, limits in enumerate(bounds):
        for limit in limits:
            near = np.abs(points[side] - limit) < 4 * np.sqrt(estimate.covariance[side, side])
            mirrored = points[:, near]
            mirrored[side] = 2 * limit - mirrored[side]
            found[near] += estimate(mirrored) if near.any() else 0
    return found * is_near.mean()


def _grid(draws: Array, bounds: g.Bounds, cells: int, level: float) -> Array:
    """The middles of equal cells, which cover the bulk and the region."""
    low, high = bulk(partial(np.quantile, draws), 0.002)
    needed = np.quantile(draws, [(1 - level) / 4, 1 - (1 - level) / 4])
    low, high = min(low, needed[0]), max(high, needed[1])
    low, high = np.clip([low - (high - low) / 12, high + (high - low) / 12], *bounds)
    return low + (np.arange(cells) + 0.5) * (high - low) / cells


def slices(look: Look, subject: Subject) -> Chart:
    """Each parameter's density with the others held at their estimates, beside its marginal."""
    if (belief := subject.plain).node.size == 1:
        return density(look, subject._replace(value=belief.select(0)))
    require_few(belief.node.size, MOST_TONES, "slices")
    if not cells_of(belief.node):
        message = "Slices need parameters, not expressions in them."
        raise Problem("type", message, "Write slices([a, b]), with a and b declared by param.")
    try:
        estimate, kind = belief.mode(), "joint mode"
    except Problem:
        estimate, kind = belief.mean(), "mean"
    point, names = g.value_of(estimate).ravel(), subject.element_names()
    panels = []
    for i, name in enumerate(names):
        laws = [law_of(belief.select(i)), law_of(beliefs.sliced(belief, i, point))]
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
    return Chart(panels, (f"A slice holds the others at the {kind}: {held}.",), belief.method.name)
