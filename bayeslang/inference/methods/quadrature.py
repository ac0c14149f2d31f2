"""Deterministic integration in one or two dimensions: a lattice first, then adaptive panels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.distributions.numeric import MAX_SWITCHES
from bayeslang.distributions.results import Density
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.fit import TOLERANCE, Estimate, Fit, Handover, Points
from bayeslang.inference.joint import Joint
from bayeslang.inference.landscape.peaks import find_peaks, nowhere_possible
from bayeslang.inference.landscape.propriety import improper, require_proper_around
from bayeslang.inference.landscape.target import Target, Values
from bayeslang.inference.methods.lattice import Lattice
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.optimise import Summit
from bayeslang.numerics.quadrature import Integration, integrate
from bayeslang.numerics.rays import Weighted, weighted
from bayeslang.numerics.roots import EPSILON
from bayeslang.numerics.rules import HALF_WEIGHTS, NODES, WEIGHTS

OfPoints = Callable[[Array], Any]
_STEPS = (0.55, 0.275, 0.1375)
_LATTICE_WORK = 1e8  # element operations; a finer lattice that would cost more is skipped
_ADAPTIVE_WORK = 2e5  # element operations for one point, above which two nested rules are too slow
_COSTLY = 20_000  # element operations for one point, above which interpolation pays
_ACCEPTABLE = 1e-5  # relative; an adaptive rule that ends above this has failed
_MAX_CELLS = 1100  # into which the peaks cut the space; each gets its own rules
_CONDITIONALS = 4000  # beyond this many draws, neighbours share their first coordinate


class Quadrature(Fit):
    def __init__(self, joint: Joint) -> None:
        super().__init__("quadrature", joint, dimensions=joint.dimension)
        self.target = target = Target(joint)
        self.peaks = _to_follow(find_peaks(target), target.size)
        require_proper_around(target, self.peaks)
        self._axes = [
            joint.supports[v].axis for v, u in target.coordinates.items() for _ in range(u.size)
        ]
        self._is_smooth = len(self.peaks) == 1 and self.peaks[0].is_round
        self._is_smooth &= not g.switches([target.node])
        near = target.values(_around(self.peaks[0])).values()
        offsets = [np.abs(x[..., 0]) / np.ptp(x, axis=-1) for x in near]
        # A value far from zero is rounded coarsely, and no rule can beat that noise.
        self._noise = min(
            100 * EPSILON * max(np.nan_to_num(x, posinf=0).max() for x in offsets), 1e-4
        )
        self._noise = max(self._noise, min(10 * EPSILON * abs(self.peaks[0].height), 0.1))
        self._lattices: dict[tuple[float, int], Lattice] = {}
        self._whole: dict[int, Integration] = {}
        self.log_mass = float(self._evidence(1e-4).value)

    def _lattices_for(self, tolerance: float, first: int = 0) -> Iterator[Lattice]:
        for step in _STEPS if self._is_smooth else ():
            if (
                step < _STEPS[1]
                and (14 / step) ** self.target.size * self.target.cost > _LATTICE_WORK
            ):
                return
            if (step, first) not in self._lattices:
                self._lattices[step, first] = Lattice(self.target, self.peaks[0], step, first)
            lattice = self._lattices[step, first]
            if lattice.weights[lattice.on_rim].sum() > tolerance:
                return
            if lattice.measure(np.ones(len(lattice.weights)))[1] <= tolerance:
                yield lattice

    def _evidence(self, tolerance: float) -> Estimate:
        for lattice in self._lattices_for(tolerance):
            error = lattice.measure(np.ones(len(lattice.weights)))[1]
            return Estimate(self.target.known + lattice.log_total, error)
        found = self._adaptive().integrals
        return Estimate(self.target.known + found.log[0], found.error[0, 0])

    def log_evidence(self) -> Estimate:
        return self._evidence(TOLERANCE)

    def _adaptive(self, first: int = 0) -> Integration:
        if first not in self._whole:
            found = self._integrate([], first)
            log, value, _, error = (x.ravel()[0] for x in found.integrals)
            if log == -np.inf:
                raise nowhere_possible(self.joint.names)
            if not np.isfinite(value) and self.joint.doubtful:
                raise improper(self.joint.names)
            if not error < max(_ACCEPTABLE, min(self._noise, 0.01)):
                raise Handover(f"quadrature stopped at a relative error of {error:.1g}")
            if first and not abs(self.target.known + log - self.log_mass) < 1e-3 + self._noise:
                raise Handover(
                    "quadrature gives different answers in the two orders of integration"
                )
            self._whole[first] = found
        return self._whole[first]

    def expect(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        """The rules take an infinity for an overflow, so a stated one is weighed apart."""
        branching = [n for n in g.walk([node]) if n.op == "where" and any(map(_is_wild, n.args))]
        if not branching:
            return self._finite_mean(node, tolerance)
        tamed = node
        for where in reversed(branching):
            tame = g.rebuild(where, [g.constant(0) if _is_wild(x) else x for x in where.args])
            tamed = g.substitute(tamed, {where: tame})
        is_tame = g.absolute(tamed) < np.inf
        signs = [is_tame & ~(node < np.inf), is_tame & ~(node > -np.inf)]
        above, below = np.where(self._finite_mean(g.stack(signs), 1e-3).value > 0, np.inf, 0)
        if (above + below).all():
            return Estimate(above - below, np.zeros(node.shape))
        mean, error = self._finite_mean(tamed, tolerance)
        return Estimate(mean + (above - below), error)

    def _finite_mean(self, node: Node, tolerance: float) -> Estimate:
        """An offset far larger than the spread is taken out first: it would hide the error."""
        if not g.switches([node]):
            for lattice in self._lattices_for(tolerance):
                values = lattice.evaluate([node])[0].astype(float)
                offset = _offset(values[..., np.argsort(-lattice.weights)[:9]])
                mean, error, size = lattice.measure(values - offset[..., None])
                if (error <= tolerance * size).all():
                    # Singularities near the real line can slow the rule's convergence down.
                    cautious = (
                        np.clip(size * (error / size) ** 0.67, None, 5 * TOLERANCE * size) + error
                    )
                    return Estimate(mean + offset, cautious + 4 * EPSILON * np.abs(offset))
        if (found := self._over_marginal(node, tolerance)) is not None:
            return found
        (value,) = self.target.express([node])
        offset = _offset(self.target.compile([value])(_around(self.peaks[0]))[0].astype(float))
        mean, error = self._average(value - offset, tolerance)
        if np.isfinite(node.bounds).all() and np.isinf(mean).any():
            raise Handover("quadrature found mass far out, where the density is only rounding")
        return Estimate(mean + offset, error + 4 * EPSILON * np.abs(offset))

    def _over_marginal(self, node: Node, tolerance: float) -> Estimate | None:
        """A bounded or gently growing function of one variable needs only its marginal."""
        (v, *others), is_costly = node.free, self.target.size == 2 or self.target.cost > _COSTLY
        if others or v.shape or self.joint.supports[v].free or not is_costly:
            return None
        first = self.target.slices[v].start
        lattice = self._smooth_marginal(first, tolerance)
        if lattice is None:
            return None
        u = self.target.coordinates[v]
        (value,) = self.target.express([node])
        program, corners = g.Program([u], [value]), _corners([value])
        switch = None if corners is None else g.Program([u], [corners])
        _, mean, size, error = integrate(
            lambda t, _: weighted(lattice.log_marginal(t), *program(t)),
            *self._guesses(first),
            self._axes[first],
            tolerance / 30,
            switch and (lambda t, _: switch(t)[0]),
        ).integrals
        # The interpolation cannot vouch for an answer that comes from the far tails.
        far = lattice.centre + lattice.scale * np.array([-7.0, 7.0])
        outside = 1e-10 * np.abs(program(far)[0].astype(float)).max(-1).ravel()
        if not (
            (size[1:, 0] > 0) & (outside <= tolerance * size[1:, 0]) & (size[1:, 0] < np.inf)
        ).all():
            return None
        # The rows are less accurate far from the peak, which is where a rare event lies.
        error = error[1:] + tolerance * size[1:] ** (
            0.3 if corners is not None and node.bounds == g.UNIT else 1
        )
        return Estimate(mean[1:].reshape(node.shape), error.reshape(node.shape))

    def _smooth_marginal(self, first: int, tolerance: float) -> Lattice | None:
        """A lattice whose rows give the marginal of this coordinate accurately enough."""
        for lattice in self._lattices_for(tolerance, first):
            probes = lattice.centre + lattice.scale * np.linspace(-3, 3, 25)
            fine, rough = (np.exp(lattice.log_marginal(probes, stride)) for stride in (1, 2))
            if np.abs(fine - rough).max() < 30 * tolerance * fine.max():
                return lattice
        return None

    def _average(self, value: Node, tolerance: float) -> Estimate:
        _, mean, size, error = (x[..., 0] for x in self._integrate([value], 0, tolerance).integrals)
        error = error[1:] + error[0] * size[1:]
        if self.target.size == 2:  # the inner integrals' errors do not show in the outer one
            error = np.maximum(error, tolerance / 3 * size[1:])
        if (error > max(100 * max(_ACCEPTABLE, tolerance), self._noise) * size[1:])[
            np.isfinite(mean[1:])
        ].any():
            raise Problem(
                "unreliable",
                "The integral for this average does not settle, so it may not exist.",
                "Ask for a median, an interval or a probability instead.",
            )
        return Estimate(
            mean[1:].reshape(value.shape), np.nan_to_num(error, posinf=0).reshape(value.shape)
        )

    def _guesses(self, first: int) -> tuple[Array, Array]:
        centres = np.array([[peak.point[first]] for peak in self.peaks])
        scales = np.array([[np.linalg.norm(peak.frame[first])] for peak in self.peaks])
        sound = np.array([[peak.is_round] for peak in self.peaks])
        return centres, np.where(sound, scales, np.clip(scales, 1e-6 * np.abs(centres) + 1e-9, 1))

    def _integrate(
        self, values: Sequence[Node], first: int, tolerance: float = TOLERANCE
    ) -> Integration:
        def along(u: Array, _: Array) -> Array:
            """In two dimensions, only a switch in the outer coordinate alone marks a corner."""
            points = np.repeat(self.peaks[0].point[:, None], len(u), axis=1)
            points[first] = u
            return points

        f, switches = self._integrand(values)
        if self.target.size == 2:
            outer = partial(_in_blocks, self._inner(values, first, tolerance))
        return integrate(
            outer if self.target.size == 2 else _composed(f, along),
            *self._guesses(first),
            self._axes[first],
            max(tolerance, self._noise) / 30,
            switches and _composed(switches, along),
        )

    def _integrand(self, values: Sequence[Node]) -> tuple[OfPoints, OfPoints | None]:
        """The density with these values, and the rows whose signs change at its corners."""
        nodes = [self.target.node, *values]
        program, corners = self.target.compile(nodes), _corners(nodes)
        switch = None if corners is None else self.target.compile([corners])
        return lambda at: weighted(*program(at)), switch and (lambda at: switch(at)[0])

    def _inner(
        self, values: Sequence[Node], first: int, tolerance: float
    ) -> Callable[[Array], Integration]:
        """The integral over the other coordinate, at given values of coordinate `first`."""
        nodes = g.walk([self.target.node, *values])
        if self.target.cost > _ADAPTIVE_WORK or sum(map(g.stated_cost, nodes)) > _COSTLY:
            raise Handover("the density is too costly and too irregular for nested quadrature")
        f, switches = self._integrand(values)

        def inner(outer: Array) -> Integration:
            def points(u: Array, owner: Array) -> Array:
                return np.array([u, outer[owner]] if first else [outer[owner], u])

            centres, scales = [], []
            for peak, (width,) in zip(self.peaks, self._guesses(1 - first)[1], strict=True):
                lower = peak.lower([first, 1 - first])
                offset = np.clip((outer - peak.point[first]) / lower[0, 0], -30, 30) * peak.is_round
                centres.append(peak.point[1 - first] + lower[1, 0] * offset)
                scales.append(
                    np.full(len(outer), min(abs(lower[1, 1]), width) if peak.is_round else width)
                )
            return integrate(
                _composed(f, points),
                np.array(centres),
                np.array(scales),
                self._axes[1 - first],
                max(tolerance, self._noise) / 30,
                switches and _composed(switches, points),
            )

        return inner

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        for lattice in self._lattices_for(tolerance):
            values = {v: lattice.evaluate.values[v] for v in self.joint.supports}
            yield Points(values, lattice.weights, lattice.coarse, lattice.evaluate)
        for pieces in (1, 4, 16) if self.target.size == 1 else (1,):
            u, weights, coarse = self._panel_points(pieces)
            yield Points(self.target.values(u), weights, [coarse].copy)

    def _panel_points(self, pieces: int) -> tuple[Array, Array, Array]:
        u, fine, coarse, _ = _nodes(self._adaptive(), pieces)
        points = u[None]
        if self.target.size == 2:
            second, inner_fine, inner_coarse, owner = _nodes(self._inner([], 0, 1e-5)(u), 1)
            points = np.array([u[owner], second])
            fine, coarse = fine[owner] * inner_fine, coarse[owner] * inner_coarse
        log = self.target.log_density(points)
        height = np.nan_to_num(np.exp(log - np.nanmax(log)))
        fine, coarse = fine * height, coarse * height
        used = fine > 1e-15 * fine.sum()
        return points[:, used], fine[used] / fine.sum(), coarse[used] / coarse.sum()

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        support = self.joint.supports[variable]
        if variable.shape or g.free_in(support[:2]):
            return None
        first = self.target.slices[variable].start
        is_costly = self.target.size == 2 or self.target.cost > _COSTLY
        if is_costly and (lattice := self._smooth_marginal(first, tolerance)):
            return self._interpolated(lattice, support, first, tolerance)
        if self.target.size == 1:
            costly = self.target.is_opaque
            return Density(
                lambda u: self.target.log_density(u[None]), support, self._adaptive(), costly
            )
        inner = self._inner([], first, TOLERANCE)
        return Density(
            lambda u: inner(u).integrals.log, support, self._adaptive(first), costly=True
        )

    def _interpolated(
        self, lattice: Lattice, support: Support, first: int, tolerance: float
    ) -> Density:
        def log_weight(u: Array) -> Array:
            log = lattice.log_marginal(u)
            far = log + np.log(lattice.scale) < -16
            if (
                tolerance <= TOLERANCE and far.sum() > 0 and len(u) <= 4
            ):  # a density asked in a tail
                exact = (
                    self.target.log_density(u[None, far])
                    if self.target.size == 1
                    else self._inner([], first, TOLERANCE)(u[far]).integrals.log
                )
                log[far] = exact - lattice.log_total
            return log

        found = integrate(
            lambda u, _: weighted(lattice.log_marginal(u)),
            *self._guesses(first),
            support.axis,
            tolerance,
        )
        return Density(log_weight, support, found)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """By the inverse transform: of the first coordinate, then of the second given the first."""
        is_cheap = self.target.cost <= (_COSTLY if self.target.size == 1 else _COSTLY / 20)
        for lattice in () if is_cheap else self._lattices_for(1e-6):
            return self.target.values(lattice.draw(rng, count))
        distinct = count if self.target.size == 1 else min(count, _CONDITIONALS)
        outer = Cumulative(self._adaptive()).inverse(rng.random(distinct))
        if self.target.size == 1:
            return self.target.values(outer[None])
        owner = np.arange(count) * distinct // count
        second = Cumulative(self._inner([], 0, 1e-3)(outer)).inverse(rng.random(count), owner)
        return self.target.values(np.array([outer[owner], second]))


def _is_wild(node: Node) -> bool:
    return not node.free and not np.isfinite(g.value_of(node)).any()


def _to_follow(peaks: list[Summit], size: int) -> list[Summit]:
    """Every smooth peak, and a few of the searches that ended on a ridge or at a corner."""
    if sum(peak.is_round for peak in peaks) ** size > _MAX_CELLS:
        raise Handover("the posterior has too many peaks for quadrature")
    return [peak for i, peak in enumerate(peaks) if peak.is_round or i < 8]


def _around(peak: Summit) -> Array:
    """The peak, and a point one standard deviation away in each direction."""
    return peak.point[:, None] + np.column_stack([0 * peak.point, peak.frame * peak.is_round])


def _offset(probes: Array) -> Array:
    """Nearly the first of some values near the peak, where they hardly differ; otherwise zero."""
    spread = np.ptp(probes, axis=-1)
    return np.where(
        (np.abs(probes[..., 0]) > 1000 * spread) & (spread > 0), probes[..., 0] * (1 - 1e-7), 0
    )


def _corners(nodes: Sequence[Node]) -> Node | None:
    found = [g.flatten(switch) for switch in g.switches(nodes)]
    return (
        g.concatenate(found) if 0 < sum(switch.size for switch in found) <= MAX_SWITCHES else None
    )


def _composed(
    f: OfPoints, points: Callable[[Array, Array], Array]
) -> Callable[[Array, Array], Any]:
    return lambda u, owner: f(points(u, owner))


def _in_blocks(inner: Callable[[Array], Integration], u: Array, _: Array) -> Weighted:
    parts = [inner(u[start : start + 400]).integrals for start in range(0, len(u), 400)]
    return Weighted(*[np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)])


def _nodes(found: Integration, pieces: int) -> tuple[Array, Array, Array, Array]:
    """The nodes of an integration's panels, their two sets of weights, and their owners."""
    rays, panels = found.rays, found.panels
    width = np.repeat((panels.stop - panels.start) / pieces, pieces)[:, None]
    ray = np.repeat(panels.ray, pieces)[:, None]
    start = (
        np.repeat(panels.start, pieces)[:, None]
        + width * np.tile(np.arange(pieces), len(panels.ray))[:, None]
    )
    t = start + width * NODES
    step = width * np.abs(rays.scale[ray]) * np.cosh(t)
    owner = np.broadcast_to(rays.owner[ray], t.shape)
    fine, coarse = step * WEIGHTS, step * HALF_WEIGHTS
    # What lies past a ray's end, an exponential tail of this length, is put on its last node.
    ends = np.zeros(len(rays.owner))
    np.maximum.at(ends, ray[:, 0], t[:, -1])
    length = np.nan_to_num(found.beyond.value[0][ray], posinf=0) * (t == ends[ray])
    return (
        rays.point(ray, t).ravel(),
        (fine + length).ravel(),
        (coarse + length).ravel(),
        owner.ravel(),
    )
