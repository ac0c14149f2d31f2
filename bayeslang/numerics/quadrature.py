"""Adaptive integration of many integrands over the real line at once, in log space.

A result has the form of an integrand, so that integrals nest. Each panel takes the rule of Clenshaw
and Curtis (1960).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.logs import possible
from bayeslang.numerics.rays import (
    RUNGS,
    Axis,
    Integrand,
    Rays,
    Weighted,
    cast_rays,
    farther,
    measure_rays,
)
from bayeslang.numerics.roots import EPSILON, find_roots
from bayeslang.numerics.rules import HALF_WEIGHTS, NODES, TO_SERIES, WEIGHTS

Switches = Callable[[Array, Array], Array]  # rows whose sign changes at the integrand's corners
_MAX_ROUNDS = 45
_MAX_PANELS = 500  # for one integral, and more for each peak; beyond, it is returned with its error
_MAX_IN_ALL = 150_000
_SHARP, _MATTERS = 8, 20  # nats: a fall between two nodes, and a depth below the whole integral
_PEAK_PANELS = 60  # what it takes to close in on a corner
_NARROWEST = 1e-13  # relative; the nodes of a narrower panel run together
_INSIDE = 1e-7  # of a panel's width; a corner nearer to an end is the one that made it


class Panels(NamedTuple):
    """Stretches of t along the rays, with the log weight at their nodes."""

    ray: Array
    start: Array
    stop: Array
    log: Array


class Integration(NamedTuple):
    integrals: Weighted  # a column for each owner, scaled so that value[0] is 1
    rays: Rays
    panels: Panels
    beyond: Weighted  # a column for each ray: what lies past its last panel

    def nodes(self, pieces: int = 1) -> tuple[Array, Array, Array, Array]:
        """With each panel cut into pieces: the nodes, their fine and coarse widths, and owners."""
        rays, panels = self.rays, self.panels
        panel, piece = np.divmod(np.arange(len(panels.ray) * pieces)[:, None], pieces)
        ray, width = panels.ray[panel], (panels.stop - panels.start)[panel] / pieces
        t = panels.start[panel] + width * piece + width * NODES
        step = width * np.abs(rays.scale[ray]) * np.cosh(t)
        # What lies past a ray's end, an exponential tail of this length, is put on its last node.
        ends = np.zeros(len(rays.owner))
        np.maximum.at(ends, ray[:, 0], t[:, -1])
        tails = np.array([self.beyond.value[0], self.beyond.error[0]])
        length, doubt = np.nan_to_num(tails[:, ray], posinf=0) * (t == ends[ray])
        fine, coarse = step * WEIGHTS + length, step * HALF_WEIGHTS + length + doubt
        owner = np.broadcast_to(rays.owner[ray], t.shape)
        return rays.point(ray, t).ravel(), fine.ravel(), coarse.ravel(), owner.ravel()


def integrate(
    f: Integrand,
    centres: Array,
    scales: Array,
    axis: Axis,
    tolerance: float = 1e-9,
    switches: Switches | None = None,
) -> Integration:
    """Integrate each owner's f; the guesses at its peaks have shape (peaks, owners)."""
    owners = centres.shape[1]
    rays = cast_rays(f, centres, scales, axis)
    end, beyond = measure_rays(f, rays, axis, owners)
    if (longer := farther(f, rays, beyond, axis)) != axis:
        return integrate(f, centres, scales, longer, tolerance, switches)
    edges = np.minimum(np.append(RUNGS[::3], np.inf), end[:, None])
    ray, column = np.nonzero(np.diff(edges, axis=1) > 0)
    start, stop = edges[ray, column], edges[ray, column + 1]
    kept: list[tuple[Panels, Weighted]] = []
    settled = _add_up(beyond, rays.owner, owners)
    counts = np.zeros(owners, int)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        if not len(ray):
            break
        if switches:
            ray, start, stop = _split_at_switches(switches, rays, ray, start, stop)
        owner, width = rays.owner[ray], stop - start
        found = rays.sample(f, ray[:, None], start[:, None] + width[:, None] * NODES)
        log = possible(found.log)
        parts, roughness = _panel_integrals(found._replace(log=log), width)
        totals = _merge(settled, _add_up(parts, owner, owners))
        share = np.nan_to_num(np.exp(parts.log - totals.log[owner]))
        noise = np.abs(parts.log) + np.abs(rays.centre / rays.scale)[ray]
        rough = roughness * share > totals.size[:, owner] * tolerance / 4
        rough &= roughness > 2 * parts.error + 10 * EPSILON * noise * parts.size
        split = rough.any(0) | _may_hide_peak(log, totals.log[owner])
        counts += np.bincount(owner, minlength=owners)
        split &= counts[owner] < _MAX_PANELS + _PEAK_PANELS * len(centres)
        split &= width > _NARROWEST * stop
        split &= rounds_left > 0 and counts.sum() < _MAX_IN_ALL
        done = Weighted(*[x[..., ~split] for x in parts._replace(error=parts.error + roughness)])
        kept.append((Panels(ray[~split], start[~split], stop[~split], log[~split]), done))
        settled = _merge(settled, _add_up(done, owner[~split], owners))
        pieces = 4 if split.sum() < 16 else 2
        cuts = start[split, None] + width[split, None] * np.linspace(0, 1, pieces + 1)
        ray, start, stop = np.repeat(ray[split], pieces), cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    empty = Panels(ray[:0], start[:0], stop[:0], np.zeros((0, len(NODES))))
    panels = Panels(*map(np.concatenate, zip(empty, *[p for p, _ in kept], strict=True)))
    mass = np.where((settled.value[0] > 0) & (settled.value[0] < np.inf), settled.value[0], 1)
    log = np.where(settled.value[0] > 0, settled.log + np.log(mass), -np.inf)
    if (log == -np.inf).any():  # no mass, or no telling?
        known = np.bincount(rays.owner, ~np.isnan(f(rays.centre, rays.owner).log), owners)
        log[(log == -np.inf) & (known == 0)] = np.nan
    return Integration(Weighted(log, *[x / mass for x in settled[1:]]), rays, panels, beyond)


def _panel_integrals(found: Weighted, width: Array) -> tuple[Weighted, Array]:
    """Each panel's integrals, and an estimate of their error from its last Chebyshev terms."""
    top = found.log.max(1)
    weights = np.nan_to_num(np.exp(found.log - top[:, None])) * width[:, None]
    value, size, error = (np.where(weights > 0, x * weights, 0) for x in found[1:])
    roughness = np.abs(value @ TO_SERIES[:, -3:]).sum(-1) / 2
    return Weighted(top, value @ WEIGHTS, size @ WEIGHTS, error @ WEIGHTS), roughness


def _may_hide_peak(log: Array, total: Array) -> Array:
    """Whether a sharp local maximum could rise to matter between two nodes."""
    middle = log[:, 1:-1]
    before, after = middle - log[:, :-2], middle - log[:, 2:]
    fall = np.maximum(before, after)
    sharp = (before >= 0) & (after >= 0) & (fall > _SHARP) & (fall < np.inf)
    return (sharp & (middle + fall > total[:, None] - _MATTERS)).any(1)


def _add_up(parts: Weighted, owner: Array, owners: int) -> Weighted:
    log = np.full(owners, -np.inf)
    np.fmax.at(log, owner, parts.log)
    share = np.nan_to_num(np.exp(parts.log - log[owner]))
    rows = len(parts.value)
    cells = (owner + owners * np.arange(rows)[:, None]).ravel()
    sums = [np.where(share > 0, x * share, 0).ravel() for x in parts[1:]]
    return Weighted(log, *[np.bincount(cells, x, rows * owners).reshape(rows, -1) for x in sums])


def _merge(a: Weighted, b: Weighted) -> Weighted:
    both = Weighted(*[np.concatenate(pair, axis=-1) for pair in zip(a, b, strict=True)])
    return _add_up(both, np.tile(np.arange(len(a.log)), 2), len(a.log))


def _split_at_switches(
    switches: Switches, rays: Rays, ray: Array, start: Array, stop: Array
) -> tuple[Array, Array, Array]:
    def at(panel: Array, t: Array) -> Array:
        return switches(rays.point(ray[panel], t), rays.owner[ray[panel]])

    width = stop - start
    t = start[:, None] + width[:, None] * np.clip(NODES, _INSIDE, 1 - _INSIDE)
    signs = np.sign(at(np.repeat(np.arange(len(ray)), len(NODES)), t.ravel())).reshape(-1, *t.shape)
    row, panel, gap = np.nonzero((signs[..., :-1] != signs[..., 1:]) & ~np.isnan(np.diff(signs)))
    if not len(row):
        return ray, start, stop
    each = np.arange(len(row))
    roots = find_roots(
        lambda x: at(panel, x)[row, each], t[panel, gap], t[panel, gap + 1], 1e-15 * width[panel]
    )
    parent, cuts = np.append(np.arange(len(ray)), panel), np.append(start, roots)
    order = np.lexsort((cuts, parent))
    parent, cuts = parent[order], cuts[order]
    ends = np.where(np.append(np.diff(parent) == 0, False), np.roll(cuts, -1), stop[parent])
    wide = ends > cuts
    return ray[parent[wide]], cuts[wide], ends[wide]
