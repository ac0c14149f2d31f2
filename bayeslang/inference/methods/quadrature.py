"""Deterministic integration in one or two dimensions: a lattice first, then adaptive panels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.results import Density
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.fit import CONTRACT, ROUGH, TOLERANCE, Estimate, Fit, Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.adaptive import COSTLY, MARGIN, Adaptive, around, corners_of
from bayeslang.inference.methods.lattice import CONVERGENCE, Lattice
from bayeslang.inference.mode_search.modes import find_modes
from bayeslang.inference.mode_search.propriety import require_proper_around
from bayeslang.inference.points import Points, Values
from bayeslang.inference.target import Target
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.roots import EPSILON
from bayeslang.provenance import QUADRATURE

_STEPS = (0.55, 0.275, 0.1375)  # in standard deviations; the first is exact for a Normal
_EVIDENCE = 1e-4  # the tolerance of `log_mass`
_REMOTE = -16  # the log of a standardised density, below which a lattice's rows lose digits
_REMEMBERED = 8  # means; a variance asks again for the one just found
_LATTICE_WORK = 1e9  # element operations; the finest lattice is skipped if it would cost more
_SPAN = 14  # standard deviations that a lattice usually covers
_SLACK = 10  # the contract is this many tolerances
_HALVED = 30  # an interpolation from every other row is worse by at least this factor
_UNSEEN = 1e-10  # the mass beyond a lattice's last rows, at least
_FAR_ROWS = 0.3  # the power of an event's probability by which their error grows
_STEADY = 1000  # times their spread: values so far from zero hide a rule's error
_NEAR_PEAK = 9  # the heaviest nodes, at which that is judged
_PROBES = np.linspace(-3, 3, 25)  # standard deviations, at which an interpolation is checked
_PIECES = (1, 4, 16)  # into which each panel is cut, for ever finer sets of points
_MOST_CAUTION = 5 * TOLERANCE  # added to a lattice's error, which stays within the contract


class Quadrature(Fit):
    def __init__(self, joint: Joint) -> None:
        super().__init__(QUADRATURE, joint, dimensions=joint.dimension)
        self.target = target = Target(joint)
        modes = find_modes(target)
        self._mode, self._adaptive = modes[0], Adaptive(target, modes)
        require_proper_around(target, modes)
        is_smooth = len(modes) == 1 and modes[0].is_regular and not g.switches([target.node])
        is_large = (_SPAN / _STEPS[-1]) ** target.size * target.cost > _LATTICE_WORK
        self._steps = _STEPS[: len(_STEPS) - is_large] if is_smooth else ()
        # Where nothing finer is affordable, the contract itself will do.
        self._slack = _SLACK if target.size == 2 and target.cost > COSTLY else 1
        self._lattices: dict[tuple[float, int], Lattice] = {}
        self._finite_mean = lru_cache(_REMEMBERED)(self._mean)
        self.log_mass = float(self._evidence(_EVIDENCE).value)

    def _lattices_for(self, tolerance: float, first: int = 0) -> Iterator[Lattice]:
        """Ever finer ones, of those that are accurate enough for the density itself."""
        for step in self._steps:
            if (step, first) not in self._lattices:
                self._lattices[step, first] = Lattice(self.target, self._mode, step, first)
            lattice = self._lattices[step, first]
            if lattice.weights[lattice.on_rim].sum() > tolerance:
                return
            if lattice.error <= self._slack * tolerance:
                yield lattice

    def _marginal_lattice(self, v: Variable, tolerance: float) -> Lattice | None:
        """One whose rows give the variable's marginal, where interpolating those pays."""
        if self.target.size == 1 and self.target.cost <= COSTLY:
            return None
        for lattice in self._lattices_for(tolerance, self.target.slices[v].start):
            probes = lattice.centre + lattice.scale * _PROBES
            fine, rough = (np.exp(lattice.log_marginal(probes, stride)) for stride in (1, 2))
            if np.abs(fine - rough).max() < _HALVED * tolerance * fine.max():
                return lattice
        return None

    def log_evidence(self) -> Estimate:
        return self._evidence(TOLERANCE)

    def _evidence(self, tolerance: float) -> Estimate:
        for lattice in self._lattices_for(tolerance):
            return Estimate(self.target.constant + lattice.log_total, _cautious(lattice.error))
        found = self._adaptive.whole().integrals
        return Estimate(self.target.constant + found.log[0], found.error[0, 0])

    def integrate(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        """The rules take an infinity for an overflow, so a stated one is weighed apart."""
        is_stated = _in_infinite_case(node)
        if not is_stated.free:
            return self._finite_mean(node, tolerance)
        signs = [is_stated & ~(node < np.inf), is_stated & ~(node > -np.inf)]
        above, below = np.where(self._finite_mean(g.stack(signs), ROUGH).value > 0, np.inf, 0)
        if (above + below).all():
            return Estimate(above - below, np.zeros(node.shape))
        mean, error = self._finite_mean(g.where(signs[0] | signs[1], 0.0, node), tolerance)
        return Estimate(mean + (above - below), error)

    def _mean(self, node: Node, tolerance: float) -> Estimate:
        if found := self._on_lattice(node, tolerance) or self._over_marginal(node, tolerance):
            return found
        (value,) = self.target.express([node])
        offset = _offset(self.target.compile([value])(around(self._mode))[0].astype(float))
        mean, error = self._adaptive.average(value, tolerance, offset)
        if np.isfinite(node.bounds).all() and np.isinf(mean).any():
            raise Handover("quadrature found mass far out, where the density is only rounding")
        return Estimate(mean + offset, error + 4 * EPSILON * np.abs(offset))

    def _on_lattice(self, node: Node, tolerance: float) -> Estimate | None:
        for lattice in (
            () if g.switches([node]) or g.poles([node]) else self._lattices_for(tolerance)
        ):
            values = lattice.nodes.evaluate(node)
            offset = _offset(values[..., np.argsort(-lattice.weights)[:_NEAR_PEAK]])
            mean, error, size = lattice.measure(values - offset[..., None])
            if (error <= self._slack * tolerance * size).all():
                error = size * _cautious(error / size)
                return Estimate(mean + offset, error + 4 * EPSILON * np.abs(offset))
        return None

    def _over_marginal(self, node: Node, tolerance: float) -> Estimate | None:
        """A bounded or gently growing function of one variable needs only its marginal."""
        v, *others = node.free
        is_alone = not (others or v.shape or self.joint.supports[v].free)
        lattice = self._marginal_lattice(v, tolerance) if is_alone else None
        if lattice is None:
            return None
        u, first = self.target.coordinates[v], self.target.slices[v].start
        (value,) = self.target.express([node])
        program, corners = g.Program([u], [value]), corners_of([value])
        switch = None if corners is None else g.Program([u], [corners])
        found = integrate(
            lambda t, _: weighted(lattice.log_marginal(t), *program(t)),
            *self._adaptive.guesses(first),
            self.target.axes[first],
            tolerance / MARGIN,
            switch and (lambda t, _: switch(t)[0]),
        )
        mean, size, error = (x[1:].reshape(node.shape) for x in found.integrals[1:])
        # The interpolation cannot vouch for an answer that comes from the far tails.
        far, masses = lattice.last_rows()
        sizes = np.abs(program(far.ravel())[0].astype(float)).reshape(*node.shape, 2, 2)
        last, before = np.moveaxis(sizes * masses, -1, 0)
        beyond = np.where(last < before, last**2 / (before - last), np.where(last, np.inf, 0))
        outside = np.maximum(beyond, _UNSEEN * sizes[..., 0]).max(-1)
        if not np.all((size > 0) & (outside <= tolerance * size) & (size < np.inf)):
            return None
        # The rows are less accurate far from the peak, which is where a rare event lies.
        is_event = corners is not None and node.bounds == g.UNIT
        return Estimate(mean, error + tolerance * (size**_FAR_ROWS if is_event else size))

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        for lattice in self._lattices_for(tolerance):
            yield lattice.nodes
        for pieces in _PIECES if self.target.size == 1 else (1,):
            points, weights, coarse = self._adaptive.points(pieces)
            yield Points(self.target.values(points), weights, QUADRATURE, [coarse].copy)

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        support, first = self.joint.supports[variable], self.target.slices[variable].start
        if variable.shape or g.free_in(support[:2]):
            return None
        lattice = self._marginal_lattice(variable, tolerance)
        if lattice is None:
            log_marginal = self._adaptive.log_marginal(first)
            whole = self._adaptive.whole(first, self.log_mass if first else None)
            is_costly = self.target.size == 2 or self.target.is_opaque
            return Density(log_marginal, support, whole, is_costly)

        def in_tails(u: Array) -> Array:
            log = lattice.log_marginal(u)
            far = log + np.log(lattice.scale) < _REMOTE
            if far.any():
                log[far] = self._adaptive.log_marginal(first)(u[far]) - lattice.log_total
            return log

        guesses = self._adaptive.guesses(first)
        whole = integrate(
            lambda u, _: weighted(lattice.log_marginal(u)), *guesses, support.axis, tolerance
        )
        return Density(lattice.log_marginal, support, whole, in_tails=in_tails)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        is_cheap = self.target.size == 1 and self.target.cost <= COSTLY
        lattice = None if is_cheap else next(self._lattices_for(CONTRACT), None)
        return self.target.values((lattice or self._adaptive).draw(rng, count))


def _cautious(error: Array) -> Array:
    """A lattice's relative error, if singularities near the real line slow its convergence down."""
    return error + np.minimum(error ** (1 / CONVERGENCE), _MOST_CAUTION)


def _in_infinite_case(node: Node) -> Node:
    """The event that an `if`, a comparison, `min` or `max` makes a part of the node infinite."""
    event: Node = g.constant(False)
    for part in () if np.isfinite(node.bounds).all() else g.walk([node]):
        flat: list[Node] = [g.constant(x) for x in (True, False)] if part.is_truth else []
        if part.op in ("minimum", "maximum"):
            flat = [arg for arg in part.args if not arg.free]
        for value in flat if part.free else ():
            case = g.substitute(node, {part: g.broadcast(value, part.shape)})
            reached = g.walk([case], lambda n: not n.is_truth and n.op != "opaque")
            known = [n for n in reached if not n.free]
            if not all(np.isfinite(g.value_of(n)).all() for n in known):
                holds = g.equal(part, value)
                if part.op in ("less", "at_most") and not g.is_discrete(
                    part.args[0] - part.args[1]
                ):
                    # A tie, as of 1 + x with 1, is only rounding.
                    holds = holds & ~g.equal(*part.args)
                event = event | (g.total(g.number(holds)) > 0)
    return event


def _offset(probes: Array) -> Array:
    """What to take out of values that hardly differ near the peak, lest it hide the error."""
    first, spread = probes[..., 0], np.ptp(probes, axis=-1)
    return np.where((np.abs(first) > _STEADY * spread) & (spread > 0), first * (1 - TOLERANCE), 0)
