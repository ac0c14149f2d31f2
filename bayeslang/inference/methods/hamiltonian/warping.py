"""Straightening a large block of tied variables, such as the states of a time series.

The block is written in the axes of its own curvature, and each axis shifts and stretches with the
few parameters that govern the block, as far as the curvature says that it should.
"""

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import REAL
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint, end_to_end, shared_out
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target

_LEAST_SIZE = 8  # of a variable in the block; smaller ones govern it
_MAX_BLOCK = 1500  # its curvature is a dense matrix
_MAX_GOVERNING = 24
_NUDGE = 0.1  # of a coordinate's spread


class Warp(NamedTuple):
    joint: Joint  # with one new variable in place of the block
    definitions: dict[Variable, Node]  # of every old variable
    inverses: dict[Variable, Node]  # of every new one

    def old_values(self, new: Target, points: Array) -> Values:
        return _evaluated(self.definitions, new.values(points))

    def new_values(self, old: Values) -> Values:
        return _evaluated(self.inverses, old)


def _evaluated(nodes: dict[Variable, Node], values: Values) -> Values:
    return dict(zip(nodes, g.evaluate(list(nodes.values()), values), strict=True))


def warp(target: Target, points: Array) -> Warp | None:
    """Fitted to typical points; None when there is no block to straighten."""
    joint = target.joint
    plain = [v for v in joint.continuous if v not in target.funnels]
    block = [v for v in plain if joint.supports[v] == REAL and v.size >= _LEAST_SIZE]
    small = [v for v in plain if v.size < _LEAST_SIZE and target.inverses[v].free.isdisjoint(block)]
    rows, governing = target.rows_of(block), target.rows_of(small)
    if not 0 < len(rows) <= _MAX_BLOCK or not 0 < len(governing) <= _MAX_GOVERNING:
        return None
    centre, nudges = points.mean(1), _NUDGE * points.std(1)
    fitted = _fit(target, centre, nudges, rows, governing)
    if fitted is None:
        return None
    mode, shifts, axes, log_jacobians = fitted
    change = end_to_end(target.inverses[v] for v in small) - centre[governing]
    location, log_scale = mode + g.matmul(shifts, change), g.matmul(log_jacobians, change)
    flat = Variable(block[0].name, (len(rows),))
    whole = location + g.matmul(axes, g.exp(log_scale) * flat)
    parts = shared_out(whole, block)
    changed = joint.substitute(parts, {flat: REAL})
    logs = [*changed.terms, log_scale]
    inverse = g.matmul(np.linalg.inv(axes), end_to_end(block) - location)
    return Warp(
        Joint.of(changed.supports, logs, priors=changed.priors),
        {v: parts.get(v, v) for v in target.variables},
        {v: inverse / g.exp(log_scale) if v is flat else v for v in changed.supports},
    )


def _fit(
    target: Target, centre: Array, nudges: Array, rows: Array, governing: Array
) -> tuple[Array, Array, Array, Array] | None:
    """The block's mode, how that moves, its axes, and how their log lengths move."""

    def curvature(point: Array, columns: Array) -> Array:
        moved = np.repeat(point[:, None], len(columns) + 1, axis=1)
        moved[columns, np.arange(len(columns))] += nudges[columns]
        gradients = target.gradient(moved)[rows]
        return (gradients[:, -1:] - gradients[:, :-1]) / nudges[columns]

    steps = [nudges * (np.arange(len(centre)) == i) for i in governing]
    hessian, *nearby = (curvature(centre + step, rows) for step in [0, *steps])
    if not np.isfinite([hessian, *nearby]).all():
        return None
    unit = nudges[rows, None]
    values, vectors = np.linalg.eigh(unit * (hessian + hessian.T) / 2 * unit.T)
    if not values[0] > 0:
        return None
    axes = unit * vectors / np.sqrt(values)
    changes = [axes.T @ (other - hessian) @ axes for other in nearby]
    largest = max(changes, key=lambda change: float((change**2).sum()))
    turn = np.linalg.eigh(largest + largest.T)[1]
    growth = np.array([(turn * (change @ turn)).sum(0) for change in changes]).T
    spread = axes @ axes.T
    return (
        centre[rows] + spread @ target.gradient(centre[:, None])[rows, 0],
        -spread @ curvature(centre, governing),
        axes @ turn,
        -0.5 * np.log1p(growth.clip(-0.9)) / nudges[governing],
    )
