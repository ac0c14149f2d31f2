"""Adaptive panels around every peak of a density; in two dimensions, one rule inside another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.numeric import MAX_SWITCHES
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.fit import ASK_FOR_LESS, ROUGH, TOLERANCE, Estimate, Handover
from bayeslang.inference.joint import differenced, end_to_end
from bayeslang.inference.mode_search.modes import nowhere_possible
from bayeslang.inference.mode_search.propriety import improper
from bayeslang.inference.target import Target
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.quadrature import Integration, integrate
from bayeslang.numerics.rays import Integrand, Weighted, weighted
from bayeslang.numerics.roots import EPSILON
from bayeslang.numerics.vertices import find_vertices

Guesses = tuple[Array, Array]  # centres and scales: a row for each peak, a column for each integral
Placing = Callable[[Array, Array], Array]  # whole points, from one coordinate and its owners
COSTLY = 20_000  # element operations for one point, above which nested rules are too slow
MARGIN = 30  # a rule is asked for this much more, since each of its panels has an error
_ACCEPTABLE = 1e-5  # relative; a rule that ends above this has failed
_MAX_CELLS = 1100  # into which the peaks cut the space; each gets its own rules
_CONDITIONALS = 4000  # beyond this many draws, neighbours share their first coordinate
_NEAR, _ALIKE = 3, 4  # in widths, and as a ratio of widths: one peak's first panels see the other
_WIDTHS = np.geomspace(1e-9, 1, 19)  # tried at a corner; a wider peak is found from the last
_IRREGULAR = 8  # of the searches that ended on a ridge or at a corner, so many will do
_MAX_NOISE = 0.01  # relative; a density that rounding spoils more than this is not integrated
_AT_ONCE = 400  # inner integrals
_SETTLED = 100  # times its tolerance: a mean with a larger error may not exist
_ROUNDING = 1e-13  # of the largest element of an array
_WEIGHTLESS = 1e-15  # of the mass, at a node that is left out
_LINEAR = 30  # standard deviations, beyond which a peak's Normal says nothing
_FREE_CORNERS = 5  # beyond so many, the panels of their own that corners need set the cost
# The roundings that a value and a log density carry, and the most noise that is put down to each.
_VALUE_ROUNDINGS, _VALUE_NOISE, _LOG_ROUNDINGS, _LOG_NOISE = 100, 1e-4, 10, 0.1


class Adaptive:
    """`first` is always the coordinate of the outer integral."""

    def __init__(self, target: Target, modes: list[Mode]) -> None:
        if sum(mode.is_regular for mode in modes) ** target.size > _MAX_CELLS:
            raise Handover("the posterior has too many peaks for quadrature")
        self.modes = [mode for i, mode in enumerate(modes) if mode.is_regular or i < _IRREGULAR]
        self.target, self._noise = target, _noise(target, modes[0])
        self._widths = np.array([_widths(target, mode) for mode in self.modes])
        self._wholes: dict[int, Integration] = {}
        self._marginals = [_remembered(partial(self._marginal, i)) for i in range(target.size)]

    def guesses(self, coordinate: int) -> Guesses:
        centres = np.array([[mode.point[coordinate]] for mode in self.modes])
        return _without_repeats(centres, self._widths[:, [coordinate]])

    def whole(self, first: int = 0, log_mass: float | None = None) -> Integration:
        """The integral of the density, which must come to `log_mass` if that is known."""
        if first not in self._wholes:
            found, joint = self._outer([], first, TOLERANCE), self.target.joint
            log, value, _, error = (x.ravel()[0] for x in found.integrals)
            if log == -np.inf:
                raise nowhere_possible(joint.names)
            if not np.isfinite(value) and joint.possibly_improper:
                raise improper(joint.names)
            if not error < max(_ACCEPTABLE, min(self._noise, _MAX_NOISE)):
                raise Handover(f"quadrature stopped at a relative error of {error:.1g}")
            gap = 0 if log_mass is None else abs(self.target.constant + log - log_mass)
            if not gap < ROUGH + self._noise:
                raise Handover("quadrature gives different answers in two orders of integration")
            self._wholes[first] = found
        return self._wholes[first]

    def average(self, value: Node, tolerance: float, offset: Array) -> Estimate:
        """Of an expression in the coordinates, less an offset."""
        found = self._outer([value - offset], min(self._rows_in([value]), default=0), tolerance)
        means, sizes, errors = (x[:, 0] for x in found.integrals[1:])
        mean, size, error = means[1:], sizes[1:], errors[1:] + errors[0] * sizes[1:]
        if self.target.size == 2:  # the inner integrals' errors do not show in the outer one
            error = np.maximum(error, tolerance / 3 * size)
        allowed = max(_SETTLED * _ACCEPTABLE, _SETTLED * tolerance, self._noise) * size
        # An element that is nothing but rounding counts against the others, or the offset.
        allowed += TOLERANCE * np.abs(offset).ravel() + _ROUNDING * size[size < np.inf].max(
            initial=0
        )
        if (np.isfinite(mean) & (error > allowed)).any():
            message = "The integral for this average does not settle, so it may not exist."
            raise Problem("unreliable", message, ASK_FOR_LESS)
        error = np.nan_to_num(error, posinf=0)
        return Estimate(mean.reshape(value.shape), error.reshape(value.shape))

    def log_marginal(self, first: int) -> Callable[[Array], Array]:
        if self.target.size == 1:
            return lambda u: self.target.log_density(u[None])
        return lambda u: self._marginals[first](u)[0]

    def _marginal(self, first: int, u: Array) -> Array:
        """Rows of the fields of the inner integrals."""
        return np.vstack(_in_blocks(self._inner([], first, TOLERANCE))(u, u))

    def points(self, pieces: int) -> tuple[Array, Array, Array]:
        """The nodes, with each panel cut into pieces; their weights, and those of a coarse rule."""
        u, fine, coarse, _ = self.whole().nodes(pieces)
        points = u[None]
        if self.target.size == 2:
            second, inner_fine, inner_coarse, owner = self._inner([], 0, _ACCEPTABLE)(u).nodes()
            points = np.array([u[owner], second])
            fine, coarse = fine[owner] * inner_fine, coarse[owner] * inner_coarse
        log = self.target.log_density(points)
        density = np.nan_to_num(np.exp(log - np.nanmax(log)))
        fine, coarse = fine * density, coarse * density
        used = fine > _WEIGHTLESS * fine.sum()
        return points[:, used], fine[used] / fine.sum(), coarse[used] / coarse.sum()

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """By the inverse transform: of the first coordinate, then of the second given the first."""
        if self.target.size == 1:
            return Cumulative(self.whole()).inverse(rng.random(count))[None]
        outer = Cumulative(self.whole()).inverse(rng.random(min(count, _CONDITIONALS)))
        owner = np.arange(count) * len(outer) // count
        second = Cumulative(self._inner([], 0, ROUGH)(outer)).inverse(rng.random(count), owner)
        return np.array([outer[owner], second])

    def _outer(self, values: Sequence[Node], first: int, tolerance: float) -> Integration:
        def through_mode(u: Array, _: Array) -> Array:
            """In two dimensions, only a switch in the outer coordinate alone marks a corner."""
            points = np.repeat(self.modes[0].point[:, None], len(u), axis=1)
            points[first] = u
            return points

        def over_marginal(u: Array, owner: Array) -> Weighted:
            """Functions of the outer coordinate alone share the density's inner integrals."""
            log, *inner = self._marginals[first](u)
            found = weighted(log, *program(through_mode(u, owner)))
            return Weighted(log, found.value * inner[0], *[found.size * x for x in inner[1:]])

        nested: Integrand | None = None
        cuts = np.empty(0)
        if self.target.size > 1:
            self._require_affordable(values)
            if (self._rows_in(values) == first).all():
                nested, program = over_marginal, self.target.compile(values)
            else:
                nested = _in_blocks(self._inner(values, first, tolerance))
                cuts = self._vertices(values)[first]
        rule = self._rule(values, first, tolerance, nested, cuts)
        return rule(through_mode, self.guesses(first))

    def _vertices(self, values: Sequence[Node]) -> Array:
        """Where the edges of a region meet or turn. The outer integrand has its corners there, and
        a small region lies wholly between them."""
        if (corners := corners_of(values)) is None:
            return np.empty((2, 0))
        edges = self.target.compile([corners])
        centre, unit = self.modes[0].point[:, None], self._widths[0][:, None]
        return centre + unit * find_vertices(lambda z: edges(centre + unit * z)[0])

    def _rows_in(self, values: Sequence[Node]) -> Array:
        used = g.free_in(values)
        return self.target.rows_of(v for v, u in self.target.coordinates.items() if u in used)

    def _require_affordable(self, values: Sequence[Node]) -> None:
        corners = sum(switch.size for switch in g.switches([self.target.node]))
        cost = self.target.cost * max(corners / _FREE_CORNERS, 1)
        if max(cost, sum(map(g.stated_cost, g.walk([self.target.node, *values])))) > COSTLY:
            raise Handover("the density is too costly and too irregular for nested quadrature")

    def _inner(
        self, values: Sequence[Node], first: int, tolerance: float
    ) -> Callable[[Array], Integration]:
        """The integral over the other coordinate, at given values of the first."""
        rule = self._rule(values, 1 - first, tolerance)
        return lambda outer: rule(
            lambda u, owner: np.array([u, outer[owner]] if first else [outer[owner], u]),
            self._guesses_given(first, outer),
        )

    def _guesses_given(self, first: int, outer: Array) -> Guesses:
        """For the other coordinate, from the Normal at each peak."""
        centres, scales = [], []
        for mode, width in zip(self.modes, self._widths[:, 1 - first], strict=True):
            lower = mode.lower([first, 1 - first])
            offset = (
                np.clip((outer - mode.point[first]) / lower[0, 0], -_LINEAR, _LINEAR)
                * mode.is_regular
            )
            scale = min(abs(lower[1, 1]), width) if mode.is_regular else width
            centres.append(mode.point[1 - first] + lower[1, 0] * offset)
            scales.append(np.full(len(outer), scale))
        return _without_repeats(np.array(centres), np.array(scales))

    def _rule(
        self,
        values: Sequence[Node],
        along: int,
        tolerance: float,
        nested: Integrand | None = None,
        cuts: Array = (),
    ) -> Callable[[Placing, Guesses], Integration]:
        """Integration along one coordinate, of the density with these values or of `nested`, which
        has further corners at `cuts`."""
        nodes = [self.target.node, *values]
        program, corners = self.target.compile(nodes), corners_of(nodes)
        switch = None if corners is None else self.target.compile([corners])

        def switches(place: Placing, u: Array, owner: Array) -> Array:
            own = switch(place(u, owner)) if switch else []
            return np.vstack([*own, np.subtract.outer(cuts, u)])

        return lambda place, guesses: integrate(
            nested or (lambda u, owner: weighted(*program(place(u, owner)))),
            *guesses,
            self.target.axes[along],
            max(tolerance, self._noise) / MARGIN,
            partial(switches, place) if switch or len(cuts) else None,
        )


def around(mode: Mode) -> Array:
    """The peak, and a point one standard deviation away in each direction."""
    return mode.point[:, None] + np.column_stack([0 * mode.point, mode.factor * mode.is_regular])


def corners_of(nodes: Sequence[Node]) -> Node | None:
    """A vector whose signs change where the nodes have corners or jumps."""
    switches = [*g.switches(nodes), *g.poles(nodes)]
    if not 0 < sum(x.size for x in switches) <= MAX_SWITCHES:
        return None
    return end_to_end([*switches, *_turns(switches)])


def _turns(switches: Sequence[Node]) -> list[Node]:
    """The slopes of those that may turn, and so change sign twice between two nodes."""
    plain = [x for x in switches if not x.shape and x.op != "sin" and not differenced([x])]
    slopes = [slope for x in plain for slope in g.gradient(x, g.in_order(x.free))]
    return [slope for slope in slopes if slope.free and slope.bounds[0] < 0 < slope.bounds[1]]


def _noise(target: Target, mode: Mode) -> float:
    """A value or a density far from zero is rounded coarsely, and no rule can beat that error."""
    offsets = [np.abs(x[..., 0]) / np.ptp(x, axis=-1) for x in target.values(around(mode)).values()]
    offset = max(np.nan_to_num(x, posinf=0).max() for x in offsets)
    of_values = min(_VALUE_ROUNDINGS * EPSILON * offset, _VALUE_NOISE)
    return max(of_values, min(_LOG_ROUNDINGS * EPSILON * abs(mode.logp), _LOG_NOISE))


def _widths(target: Target, mode: Mode) -> Array:
    """Along each axis. At a corner, how far the density keeps within a nat on its better side."""
    if mode.is_regular:
        return mode.sds
    moves = np.multiply.outer(np.eye(target.size), np.outer([1, -1], _WIDTHS))
    logps = target.log_density(mode.point[:, None] + moves.reshape(target.size, -1))
    is_level = (logps.reshape(moves.shape[1:]) > mode.logp - 1).any(1)
    return np.where(is_level, _WIDTHS, _WIDTHS[0]).max(1)


def _without_repeats(centres: Array, scales: Array) -> Guesses:
    """Peaks that lie over each other on this axis, and are about as wide, share their rays."""
    kept: list[int] = []
    for i, (centre, scale) in enumerate(zip(centres, scales, strict=True)):
        is_near = np.abs(centres[kept] - centre) < _NEAR * np.minimum(scales[kept], scale)
        is_alike = np.abs(np.log(scales[kept] / scale)) < np.log(_ALIKE)
        if not (is_near & is_alike).all(1).any():
            kept.append(i)
    return centres[kept], scales[kept]


def _remembered(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """f gives a column for each point; successive integrals ask for mostly the same points."""
    known: dict[float, Array] = {}

    def recall(u: Array) -> Array:
        points = np.nan_to_num(u).tolist()
        if new := list(dict.fromkeys(x for x in points if x not in known)):
            known.update(zip(new, f(np.array(new)).T, strict=True))
        return np.array([known[x] for x in points]).T

    return recall


def _in_blocks(inner: Callable[[Array], Integration]) -> Integrand:
    def outer(u: Array, _: Array) -> Weighted:
        parts = [inner(u[i : i + _AT_ONCE]).integrals for i in range(0, len(u), _AT_ONCE)]
        return Weighted(*[np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)])

    return outer
