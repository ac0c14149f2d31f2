"""The trapezoid rule around one smooth peak: few points, and exponentially accurate
(Trefethen and Weideman 2014)."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.points import Points
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.roots import TINY
from bayeslang.numerics.rules import interpolate
from bayeslang.provenance import QUADRATURE

_LINEAR = 4.5  # t lies _LINEAR * sinh(t / _LINEAR) standard deviations from the peak
_REACH = 21.5  # in t: 270 standard deviations
_FIRST_RADIUS = 7.5  # standard deviations, within which a Normal has all the mass that counts
_NEGLIGIBLE = 1e-11  # of the mass at a node, far below the tolerance of any answer
_TRACE = 1e-14  # a mass so small that its logarithm is not worth interpolating
_DRAWING_STEP = 0.06  # in t; over this a density is flat enough to draw from evenly
CONVERGENCE = 1.5  # the power of the coarse rule's error that is claimed; about 2 is true
_FREQUENCY = 0.48  # cycles a step; at exactly a half, a wave can vanish at every point by chance
_GROWTH = 1.2  # in t: how far the rim moves at once, so that few batches are needed


class Lattice:
    """The first coordinate is the target's coordinate `first`, so rows add up to its marginal."""

    def __init__(self, target: Target, mode: Mode, step: float, first: int = 0) -> None:
        self.step, self.centre, self.scale = step, mode.point[first], mode.sds[first]
        self._place = partial(mode.place, first=first)
        last = round(_REACH / step)
        t = step * np.arange(-last, last + 1)
        z = np.array(np.meshgrid(*[_LINEAR * np.sinh(t / _LINEAR)] * target.size, indexing="ij"))
        log_jacobian = np.array(np.meshgrid(*[np.log(np.cosh(t / _LINEAR))] * target.size)).sum(0)
        log = np.full(log_jacobian.shape, np.nan)
        done = np.zeros(log.shape, bool)
        wanted = (z**2).sum(0) < _FIRST_RADIUS**2
        while wanted.any():  # spread outwards for as long as the rim holds mass
            log[wanted] = target.log_density(self._place(z[:, wanted])) + log_jacobian[wanted]
            done |= wanted
            wanted = _dilate(~done) & (log > np.nanmax(log) + np.log(_NEGLIGIBLE))
            for _ in range(round(_GROWTH / step)):
                wanted = _dilate(wanted)
            wanted &= ~done
        known = log < np.inf
        top = log[known].max()
        self.table = np.where(known, np.exp(log - top), 0)
        total = self.table.sum()
        self.table /= total
        self.log_total = top + np.log(total) + mode.log_volume + target.size * np.log(step)
        rim = _dilate(np.pad(~known, 1, constant_values=True))[(slice(1, -1),) * target.size]
        used = self.table > 0
        self.weights, self.on_rim = self.table[used], rim[used]
        values = target.values(self._place(z[:, used]))
        self.nodes = Points(values, self.weights, QUADRATURE, self.coarse)
        index = np.indices(log.shape)[:, used]
        self._parity = index % 2
        directions = np.array([[1]] if target.size == 1 else [[1, 0], [0, 1], [1, 1], [1, -1]])
        phases = 2 * np.pi * _FREQUENCY * (directions @ index).T
        self._waves = self.weights[:, None] * np.hstack([np.cos(phases), np.sin(phases)])
        self.error = self.measure(np.ones(len(self.weights)))[1]  # of the total, relative

    def coarse(self) -> list[Array]:
        """The weights with every other point left out along one axis."""
        return [self.weights * odd / (self.weights @ odd) for odd in self._parity]

    def measure(self, values: Array) -> tuple[Array, Array, Array]:
        """The means of the rows, their errors, and their scales.

        The rule's error is the integrand's amplitude at one cycle a step, which is about the
        square of that at half a cycle.
        """
        mean, size = values @ self.weights, np.abs(values) @ self.weights + TINY
        gap = 2 * np.hypot(*np.split(values @ self._waves, 2, axis=-1)).max(-1)
        outside = 3 * np.abs(values[..., self.on_rim]) @ self.weights[self.on_rim]
        return mean, size * (gap / size) ** CONVERGENCE + outside, size

    def last_rows(self) -> tuple[Array, Array]:
        """On each side, the outermost row that holds mass and the next: places, and masses."""
        rows = self.table.reshape(len(self.table), -1).sum(1)
        first, last = np.flatnonzero(rows > _NEGLIGIBLE)[[0, -1]]
        index = np.array([[first, first + 1], [last, last - 1]])
        t = self.step * (index - len(rows) // 2)
        return self.centre + self.scale * _LINEAR * np.sinh(t / _LINEAR), rows[index]

    def log_marginal(self, u: Array, stride: int = 1) -> Array:
        """The log density of the first coordinate, interpolated between rows."""
        rows = self.table.reshape(len(self.table), -1).sum(1)
        used = np.flatnonzero(rows > _TRACE)
        index = np.arange(used[0], used[-1] + 1)[::stride]
        nodes = self.step * (index - len(rows) // 2)
        logs = np.log(rows[index] / (self.step * self.scale * np.cosh(nodes / _LINEAR)))
        z, known = (u - self.centre) / self.scale, _LINEAR * np.sinh(nodes / _LINEAR)
        inside = z.clip(known[0], known[-1])
        return interpolate(logs, inside, nodes=known) - 3 * np.abs(z - inside)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """From the lattice interpolated to a much finer one, whose cells are nearly flat."""
        log = np.log(np.maximum(self.table, _TRACE))
        fine = np.arange(0, len(log) - 1, _DRAWING_STEP / self.step)
        basis = np.array([interpolate(row, fine, 4) for row in np.eye(len(log))])
        known = self.table > _TRACE
        for _ in range(log.ndim):
            log = np.tensordot(log, basis, (0, 0))
            known = np.tensordot(~known, np.abs(basis), (0, 0)) == 0
        running = np.cumsum(np.where(known, np.exp(log), 0))
        cells = np.unravel_index(
            np.searchsorted(running, rng.random(count) * running[-1]), log.shape
        )
        place = fine[np.array(cells)] + fine[1] * (rng.random((log.ndim, count)) - 0.5)
        return self._place(_LINEAR * np.sinh(self.step * (place - len(self.table) // 2) / _LINEAR))


def _dilate(mask: Array) -> Array:
    grown = mask.copy()
    for axis in range(mask.ndim):
        near, source = np.moveaxis(grown, axis, 0), np.moveaxis(mask, axis, 0)
        near[1:] |= source[:-1]
        near[:-1] |= source[1:]
    return grown
