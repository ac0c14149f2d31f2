"""Product rules with a chosen number of points: a grid, and Gauss-Hermite at the peak."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.results import Density, with_variants
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.fit import FAINT, ROUGH, TOLERANCE, Estimate, Fit, Handover
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.points import Points, Values
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, normalised, possible
from bayeslang.numerics.matrices import triangle
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.rules import gauss_hermite
from bayeslang.provenance import TIE, approximation

MAX_NODES = 4_000_000
_USUAL_NODES, _ROUGH_NODES = 1e5, 2e4  # of a rule whose points are not given; of a pilot grid
_SPREADING_STEPS, _SPREADING_STRIDE = 12, 0.6  # in sds: enough to forget which node a draw was
_LINEAR = 3.0  # a grid is even in t, which lies _LINEAR * sinh(t / _LINEAR) standard deviations out
_MAX_REACH = 45.0  # in t: millions of standard deviations
_NEGLIGIBLE = 1e-12  # of the mass, which a grid may leave out
_DEPTH = 60  # nats below the whole, where a row says nothing that a spline could use
_MAX_DISAGREEMENT = 2  # nats of evidence between rules, past which none of them sees the peak
_MINOR = 1e-4  # of the mass, which other peaks may hold and still be ignored
# The rules that measure the error: their share of the points, and how far they lean to one side.
_CHECKS = ((0.99, 0.0), (0.8, 1.0), (0.65, -1.0), (0.5, 0.0))
_MOST_HERMITE, _MOST_EVEN = 30, 1000  # points an axis by default; more gain no digits
_LEAN, _FULL_LEAN = 0.4, 20  # by which a leaning Hermite rule is wider, from so many points on
_GRID_LEAN = 0.1  # of its range, by which a leaning grid reaches further
_ROUGH_POINTS = 400  # the most on an axis of the pilot grid
_FIRST_REACH, _GROWTH = 6.0, 1.3  # of the pilot grid, in t; and its growth at a rim with mass


class _Axis(NamedTuple):
    """Nodes in standard deviations, and the logs of the widths that they stand for."""

    nodes: Array
    log_widths: Array


class _Table:
    """The log mass at each node. Rows add up to the marginal of the coordinate `first`."""

    def __init__(self, target: Target, mode: Mode, axes: list[_Axis], first: int) -> None:
        self.target, self.mode, self.axes, self.first = target, mode, axes, first
        self.centre, self.scale = mode.point[first], mode.sds[first]
        self.points, self.log = self._rows(axes[0])
        self.log_total = float(log_sum_exp(self.log))
        self.weights = np.nan_to_num(normalised(self.log.ravel()))

    def _rows(self, outer: _Axis) -> tuple[Array, Array]:
        axes = [outer, *self.axes[1:]]
        z = np.array(np.meshgrid(*[axis.nodes for axis in axes], indexing="ij"))
        points = self.mode.place(z.reshape(len(z), -1), self.first)
        widths = sum(np.meshgrid(*[axis.log_widths for axis in axes], indexing="ij", sparse=True))
        log = self.target.log_density(points).reshape(z.shape[1:]) + widths
        return points, possible(log) + self.mode.log_volume

    def row_at(self, u: Array) -> Array:
        """The log marginal from rows laid at these very places, so that no step is smoothed."""
        blocks = np.array_split((u - self.centre) / self.scale, 1 + len(u) // len(self.log))
        rows = [self._rows(_Axis(z, 0 * z))[1].reshape(len(z), -1) for z in blocks if len(z)]
        return log_sum_exp(np.vstack(rows), 1) - self.log_total

    def log_marginal(self) -> Callable[[Array], Array] | None:
        """A spline through the rows; None if some are empty, as at a hard limit."""
        from scipy.interpolate import CubicSpline

        rows = log_sum_exp(self.log.reshape(len(self.log), -1), 1) - self.log_total
        used = np.flatnonzero(rows > -_DEPTH)
        span = slice(max(used[0] - 1, 0), used[-1] + 2)
        z, logs = self.axes[0].nodes[span], (rows - self.axes[0].log_widths)[span]
        if len(z) < 4 or not np.isfinite(logs).all() or np.abs(np.diff(logs, 2)).max() > _DEPTH:
            return None
        spline = CubicSpline(z, logs)

        def log_weight(u: Array) -> Array:
            place = (u - self.centre) / self.scale
            inside = place.clip(z[0], z[-1])
            fall = np.maximum(np.abs(spline(inside, 1)), 1)
            return spline(inside) - fall * np.abs(place - inside)

        return log_weight


class _ProductRule(Fit):
    def __init__(self, method: str, target: Target, mode: Mode, points: int) -> None:
        if points**target.size > MAX_NODES:
            raise Problem(
                "limit",
                f"With {points:,} points for each of {target.size} dimensions, {method} would need "
                f"more than {MAX_NODES:,} nodes.",
                "Ask for fewer points, or write use auto.",
            )
        super().__init__(
            approximation(method), target.joint, points=points, nodes=points**target.size
        )
        self.target, self.mode, self.count = target, mode, points
        self.tables = self._tables(0)
        if not self.log_evidence().error < _MAX_DISAGREEMENT:
            raise Handover(f"{method} gives very different answers with {points} points and fewer")

    def axes(self, count: int, lean: float, first: int) -> list[_Axis]:
        raise NotImplementedError

    def _tables(self, first: int) -> list[_Table]:
        """The rule asked for, then those that check it."""
        sizes = [(self.count, 0.0)] + [(int(share * self.count), lean) for share, lean in _CHECKS]
        return [
            _Table(self.target, self.mode, self.axes(max(count, 2), lean, first), first)
            for count, lean in sizes
        ]

    def log_evidence(self) -> Estimate:
        own, *others = (table.log_total for table in self.tables)
        return Estimate(self.target.constant + own, np.abs(np.subtract(others, own)).max() + TIE)

    @cached_property
    def _points(self) -> Points:
        used = [table.weights > FAINT for table in self.tables]
        points = np.hstack([t.points[:, at] for t, at in zip(self.tables, used, strict=True)])
        pooled = np.concatenate([t.weights[at] for t, at in zip(self.tables, used, strict=True)])
        rule = np.repeat(np.arange(len(used)), [at.sum() for at in used])
        return Points(
            self.target.values(points),
            pooled * (rule == 0),
            self.method,
            lambda: [pooled * (rule == k) for k in range(1, len(used))],
        )

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        yield self._points

    def integrate(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        found = self._points.average(self._points.evaluate(node))
        mean, error = found.value, found.error
        if node.is_truth:  # the event's edge can fall anywhere between two nodes, in every rule
            table = self.tables[0]
            inside = g.evaluate([node], self.target.values(table.points))[0].astype(float)
            inside = inside.reshape(*node.shape, *table.log.shape)
            edge: Array = sum(
                np.abs(np.gradient(inside, axis=-1 - k)) for k in range(table.log.ndim)
            )
            error = np.maximum(error, edge.reshape(*node.shape, -1) @ table.weights / 4)
            unseen = np.minimum(mean, 1 - mean) < _NEGLIGIBLE  # it may lie between any two nodes
            error = np.where(unseen, table.weights.max() / 3, error)
        return Estimate(mean, error)

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        support = self.joint.supports[variable]
        if variable.shape or g.free_in(support[:2]):
            return None
        first = self.target.slices[variable].start
        tables = self._tables(first) if first else self.tables
        u, corners = self.target.coordinates[variable], g.switches([self.target.node])
        steps = [g.flatten(corner) for corner in corners if corner.free == {u}]
        switch = g.Program([u], [g.concatenate(steps)]) if steps else None
        found = [table.row_at if switch else table.log_marginal() for table in tables]
        curves = [curve for curve in found if curve]
        if len(curves) < len(tables):
            return None
        guess = np.full((1, 1), tables[0].centre), np.full((1, 1), tables[0].scale)

        def law(curve: Callable[[Array], Array]) -> Density:
            whole = integrate(
                lambda u, _: weighted(curve(u)),
                *guess,
                support.axis,
                ROUGH if switch and self.target.size > 1 else TOLERANCE,  # such rows are jagged
                switch and (lambda u, _: switch(u)[0]),
            )
            return Density(curve, support, whole)

        return with_variants(law(curves[0]), lambda: [law(curve) for curve in curves[1:]])

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """Nodes by their weights, and then some Metropolis steps to spread them between nodes."""
        table = self.tables[0]
        points = table.points[:, rng.choice(table.log.size, count, p=table.weights)]
        logp = self.target.log_density(points)
        for _ in range(_SPREADING_STEPS):
            trial = points + _SPREADING_STRIDE * self.mode.factor @ rng.standard_normal(
                points.shape
            )
            tried = self.target.log_density(trial)
            moved = np.log(rng.random(count)) < tried - logp
            points, logp = np.where(moved, trial, points), np.where(moved, tried, logp)
        return self.target.values(points)


class Hermite(_ProductRule):
    """Centred and scaled at the mode (Naylor and Smith 1982)."""

    def __init__(self, target: Target, modes: list[Mode], points: int = 0) -> None:
        usual = int(min(_MOST_HERMITE, _USUAL_NODES ** (1 / target.size)))
        super().__init__("hermite", target, only_mode(modes, "hermite"), points or usual)

    def axes(self, count: int, lean: float, first: int) -> list[_Axis]:
        nodes, weights = gauss_hermite(count)
        nodes, weights = nodes[weights > 0], weights[weights > 0]
        wider = 1 + _LEAN * abs(lean) * min(count / _FULL_LEAN, 1)
        log_widths = np.log(weights * wider) + nodes**2 / 2
        return [_Axis(wider * nodes + (wider - 1) * lean, log_widths)] * self.target.size


def only_mode(modes: list[Mode], method: str) -> Mode:
    shares = np.sort(normalised(np.array([mode.log_mass for mode in modes])))
    if shares[:-1].sum() > _MINOR:
        raise Handover(f"the posterior has {len(modes)} peaks, and {method} describes only one")
    return max(modes, key=lambda mode: mode.log_mass)


class Grid(_ProductRule):
    """Even near the centre, and thinning out for as far as the tails hold mass."""

    def __init__(self, target: Target, modes: list[Mode], points: int = 0) -> None:
        shares, centres, factors, _ = Proposal.at(modes)
        centre = shares @ centres
        offsets = np.concatenate([factors, (centres - centre)[:, :, None]], axis=2)
        factor = np.hstack(list(np.sqrt(shares)[:, None, None] * offsets))
        whole = Mode(centre, modes[0].logp, triangle(factor.T).T, True)
        self._ends: dict[int, Array] = {}
        usual = int(min(_MOST_EVEN, _USUAL_NODES ** (1 / target.size)))
        super().__init__("grid", target, whole, points or usual)
        for mode in modes if len(modes) > 1 else ():
            z = np.linalg.solve(mode.factor, self.tables[0].points - mode.point[:, None])
            if (z**2).sum(0).min() > 2 * target.size:
                raise Handover("the grid is too coarse to see every peak of the posterior")

    def axes(self, count: int, lean: float, first: int) -> list[_Axis]:
        if first not in self._ends:
            self._ends[first] = self._reach(first)
        ends = self._ends[first]
        ends = ends + _GRID_LEAN * np.diff(ends) * [min(lean, 0), max(lean, 0)]
        return [_even(low, high, count) for low, high in ends]

    def _reach(self, first: int) -> Array:
        """The range of t on each axis, from a rough grid that grows while its rim holds mass."""
        size = self.target.size
        count = int(min(_ROUGH_POINTS, _ROUGH_NODES ** (1 / size)))
        ends = np.tile([-_FIRST_REACH, _FIRST_REACH], (size, 1))
        negligible = max(_NEGLIGIBLE, math.exp(-self.count))
        while True:
            table = _Table(self.target, self.mode, [_even(a, b, count) for a, b in ends], first)
            weights = table.weights.reshape(table.log.shape)
            held = np.array(
                [np.moveaxis(weights, k, 0).reshape(count, -1).sum(1) for k in range(size)]
            )
            is_open = (held[:, [0, -1]] > negligible) & (np.abs(ends) < _MAX_REACH)
            if not is_open.any():
                break
            ends = np.where(is_open, _GROWTH * ends, ends)
        inside = held > negligible
        cells = np.column_stack([inside.argmax(1) - 0.5, count + 0.5 - inside[:, ::-1].argmax(1)])
        return ends[:, :1] + np.diff(ends) * cells / count


def _even(low: float, high: float, count: int) -> _Axis:
    step = (high - low) / count
    t = (low + step * (np.arange(count) + 0.5)) / _LINEAR
    return _Axis(_LINEAR * np.sinh(t), np.log(step * np.cosh(t)))
