"""The effects that a group has to itself, such as its intercept and slope, integrated out together.

For each draw of the other unknowns, Newton's method finds the effects' conditional mode in all
groups at once, and importance sampling about it corrects Laplace's approximation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import end_to_end, parents_first, places_of
from bayeslang.inference.model import Unknown
from bayeslang.inference.points import Points, Values
from bayeslang.numerics.logs import log_student
from bayeslang.queries.dependence import ancestors, parents, unknowns_in
from bayeslang.queries.rows import Rows

_SHARED, _UNUSED = -1, -2  # in place of a cell's owner
_PROBES = 8  # draws at which ownership is tried
_SAME = 1e-7  # a ratio of gradients this near a group's mark is that mark
_MOST_EFFECTS = 40  # of one group; each Newton step takes a gradient for each
_STEPS, _STRIDES = 3, (1.0, 0.3)  # of Newton's method; a poor mode adds noise but no bias
_PROBE = 1e-4  # of an effect's spread, the step for a difference of gradients
_TRIALS, _DEGREES = 8, 8  # from a Student proposal, whose degrees of freedom grow with its size
_BLOCK = 2_000_000  # numbers in the Hessians that are held at once


class _Term(NamedTuple):
    logs: Node
    owner: Array  # the group that each element belongs to


class OwnEffects:
    def __init__(self, rows: Rows, count: int) -> None:
        """`count` is that of the posterior draws which the caller uses too."""
        self.unknowns = unknowns_in(*ancestors(rows.posterior, unknowns_in(rows.logs)))
        self._states = rows.posterior.draws(self.unknowns, count)
        self._terms, self._owners = _ownership(rows, self.unknowns, self._states)
        owners = np.concatenate([[_SHARED], *self._owners.values()])
        sizes = np.bincount(owners + 1, minlength=rows.logs.size + 1)[1:]
        self.has_any = (sizes > 0) & (sizes <= _MOST_EFFECTS)
        # From here on, each effect stands for its unconstrained coordinate.
        self._coordinates: dict[Variable, Node] = {u: u for u in self.unknowns}
        values, jacobians = {}, []
        for z, owner in self._owners.items():
            law = rows.posterior.prior_of(z)
            assert law
            values[z], log_jacobian = law.support.constrain(z)
            self._coordinates[z] = law.support.unconstrain(z)
            jacobians.append(_Term(g.flatten(log_jacobian), owner))
        self._terms = [
            _Term(g.substitute(logs, values), at) for logs, at in self._terms
        ] + jacobians

    def covers(self, z: Unknown) -> bool:
        """Whether every element of z is some group's own, and can be integrated out here."""
        owner = self._owners.get(z, np.array([_SHARED]))
        return bool((owner >= 0).all() and self.has_any[owner].all())

    def _at(self, states: Points) -> Values:
        found = states.evaluate_all(list(self._coordinates.values()))
        return dict(zip(self._coordinates, found, strict=True))

    def log_likelihoods(self, groups: Array, states: Points, saw_them: bool) -> Array:
        """Estimates for these groups, at each state of the other unknowns.

        If the states' posterior saw the groups, each state's own effects are one of the trials.
        That makes the reciprocal unbiased (Andrieu, Doucet and Holenstein 2010), which is what
        reweighting needs; otherwise the likelihood itself is.
        """
        density = _Conditional(self._terms, self._owners, groups)
        effects, drawn = density.gathered(self._at(self._states)), self._at(states)
        start, spread = effects.mean(0, keepdims=True), effects.std(0, keepdims=True)
        rng, step, found = np.random.default_rng(0), max(_BLOCK // density.hessian_size, 1), []
        for first in range(0, states.count, step):
            values = {u: x[..., first : first + step] for u, x in drawn.items()}
            mode, factor = density.laplace(values, start, spread)
            own = density.gathered(values) if saw_them else None
            found.append(density.integral(values, mode, factor, own, rng))
        return np.vstack(found).T


def _plain_law(rows: Rows, z: Unknown) -> Distribution | None:
    """Its prior, if that is a proper density between limits that are known."""
    law = rows.posterior.prior_of(z)
    if law is None or z.domain or not law.is_proper or law.atoms():
        return None
    support = law.support
    return None if support.discrete or support.structure or support.free else law


def _ownership(
    rows: Rows, unknowns: list[Unknown], states: Points
) -> tuple[list[_Term], dict[Unknown, Array]]:
    """The terms of the rows and of the effects' priors, and the owner of each effect's cells.

    Children come first, so that a school's effect belongs where its classes' effects do.
    """
    posterior, owners = rows.posterior, {}
    used = ancestors(posterior, unknowns_in(rows.logs, *rows.penalties))
    left = [p for p in posterior.whole_model(used)[1].priors if not used.isdisjoint(p.cells)]
    barred = g.free_in([*rows.penalties, *dict(posterior.model.seen), *_steps_in(rows.each)])
    barred = barred.union(*[u.domain.free for u in used if u.domain])
    draws = zip(unknowns, states.evaluate_all(unknowns), strict=True)
    probes: Values = {u: x[..., :: -(-states.count // _PROBES)] for u, x in draws}
    order: list[Any] = parents_first(unknowns, lambda v: parents(posterior, [v]))
    terms = [_Term(rows.each, np.where(rows.counts[rows.group] > 1, _SHARED, rows.group))]
    for z in reversed(order):
        law = None if z in barred else _plain_law(rows, z)
        if law is None or any(z in prior.source.free for prior in left):
            continue
        logs = g.flatten(law.log_density(z))
        cells = _users(z, terms, rows.logs.size, probes).reshape(logs.size, -1)
        owner = cells.max(1)
        is_own = ((cells == owner[:, None]) | (cells == _UNUSED)).all(1) & (owner >= 0)
        if is_own.any():
            terms.append(_Term(logs, np.where(is_own, owner, _SHARED)))
            owners[z] = np.repeat(terms[-1].owner, cells.shape[1])
            left = [prior for prior in left if z not in prior.cells]
    return terms, owners


def _users(z: Unknown, terms: list[_Term], count: int, probes: Values) -> Array:
    """The group that alone uses each cell: weighting every term by a mark of its group multiplies
    the gradient there by that mark. The last mark is for shared terms."""
    marks = 1 + (np.arange(count + 1) + np.random.default_rng(0).random(count + 1) / 2) / count
    plain = g.add_all(g.total(logs) for logs, _ in terms)
    marked = g.add_all(g.total(logs * marks[owner]) for logs, owner in terms)
    gradients = [g.flatten(g.gradient(total, [z])[0]) for total in (plain, marked)]
    slopes, scaled = g.evaluate(gradients, probes)
    size = np.square(slopes).sum(1)
    guess = np.floor(np.nan_to_num((slopes * scaled).sum(1) / size - 1) * count + 0.25)
    guess = guess.clip(0, count).astype(int)
    fits = np.square(scaled - marks[guess, None] * slopes).sum(1) < _SAME**2 * size
    is_unused = ~scaled.any(1) & ~slopes.any(1)
    return np.select([is_unused, fits & (guess < count)], [_UNUSED, guess], _SHARED)


def _steps_in(root: Node) -> Iterator[Node]:
    """The parts through which unknowns act with no gradient to show it."""
    for node in g.walk([root]):
        if node.op in ("floor", "ceil", "sign", "argmax", "argsort"):
            yield node
        elif not (node.is_truth or g.is_guard(node)):
            yield from (arg for arg in node.args if arg.is_truth)


class _Conditional:
    """The log density of some groups' effects and rows, given the other unknowns.

    A point has the axes (state, group, effect). Groups with fewer effects are padded with standard
    Normal ones, which integrate to 1.
    """

    def __init__(self, terms: list[_Term], owners: dict[Unknown, Array], groups: Array) -> None:
        def among(owner: Array) -> tuple[Array, Array]:
            """The elements that belong to the groups, and to which of them."""
            at = np.flatnonzero(np.isin(owner, groups))
            return at, np.searchsorted(groups, owner[at])

        cells, group = among(np.concatenate(list(owners.values())))
        order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
        self._is_real = np.arange(sizes.max()) < sizes[:, None]
        self._cells = np.zeros(self._is_real.shape, int)
        self._cells[self._is_real] = cells[order]
        self._effects, point = list(owners), Variable("effects", self._cells.shape)
        self.hessian_size = point.size * sizes.max()

        flat = end_to_end(owners)
        source = np.arange(flat.size)
        source[cells[order]] = flat.size + np.flatnonzero(self._is_real)
        both = end_to_end([flat, point])
        moved = {z: g.take(both, source[at]) for z, at in places_of(owners).items()}
        parts = [g.sum_last(~self._is_real * (-g.square(point) / 2 - g.LOG_ROOT_TAU))]
        for term, owner in terms:
            at, group = among(owner)
            parts.append(g.scatter(g.substitute(g.take(term, at), moved), group, len(groups)))
        log = g.add_all(parts)
        self._inputs = g.in_order(log.free - {point})
        self._log = g.Program([point, *self._inputs], [log])
        self._gradient = g.Program([point, *self._inputs], g.gradient(log, [point]))

    def gathered(self, values: Values) -> Array:
        flat = np.vstack([values[z].reshape(z.size, -1) for z in self._effects])
        return np.moveaxis(flat[self._cells], -1, 0)

    def _run(self, program: g.Program, point: Array, values: Values) -> Array:
        (found,) = program(np.moveaxis(point, 0, -1), *[values[v] for v in self._inputs])
        return np.moveaxis(found, -1, 0)

    def laplace(self, values: Values, start: Array, spread: Array) -> tuple[Array, Array]:
        """The modes, and factors of the covariances there."""
        point = np.repeat(start * self._is_real, g.batch_of(values.values()), axis=0)
        spread, log = np.where(self._is_real, spread, 1), self._run(self._log, point, values)
        for _ in range(_STEPS):
            gradient = self._run(self._gradient, point, values)
            moves = [_PROBE * spread * unit for unit in np.eye(point.shape[-1])]
            slopes = [gradient - self._run(self._gradient, point + x, values) for x in moves]
            hessian = np.nan_to_num(spread[..., None] * np.stack(slopes, -1) / _PROBE)
            curvatures, axes = np.linalg.eigh(hessian)
            factor = spread[..., None] * axes / np.abs(curvatures[..., None, :]).clip(_PROBE) ** 0.5
            step = (factor @ (gradient[..., None, :] @ factor).swapaxes(-1, -2))[..., 0]
            for trial in [point + stride * step for stride in _STRIDES]:
                is_better = (higher := self._run(self._log, trial, values)) > log
                point = np.where(is_better[..., None], trial, point)
                log = np.where(is_better, higher, log)
        return point, factor

    def integral(
        self, values: Values, mode: Array, factor: Array, own: Array | None,
        rng: np.random.Generator,
    ) -> Array:  # fmt: skip
        """The log of the mean importance weight."""
        size = mode.shape[-1]
        df, total = _DEGREES + 2 * size, np.full(mode.shape[:-1], -np.inf)
        for trial in range(_TRIALS):
            scales = np.sqrt(df / rng.chisquare(df, (*total.shape, 1)))
            standard = (rng.standard_normal(mode.shape) * scales)[..., None]
            if own is not None and not trial:
                offset = np.where(self._is_real, own, rng.standard_normal(mode.shape)) - mode
                standard = np.linalg.solve(factor, offset[..., None])
            log = self._run(self._log, mode + (factor @ standard)[..., 0], values)
            log = log - log_student(np.square(standard).sum((-1, -2)), df, size)
            total = g.log_added(total, np.fmax(log, -np.inf))
        return total + np.linalg.slogdet(factor)[1] - math.log(_TRIALS)
