"""A joint density as a batched function of unconstrained numbers, for the numerical methods."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Noise, Support
from bayeslang.distributions.composite import Mixture
from bayeslang.distributions.support import between
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.budget import work_for
from bayeslang.inference.funnels import location_and_scale, standardise
from bayeslang.inference.joint import Joint, differenced, guarded_sum, is_opaque, parents_first
from bayeslang.inference.points import Values
from bayeslang.numerics.ode.solution import solutions_in, solved_once, with_systems
from bayeslang.numerics.rays import Axis
from bayeslang.numerics.roots import EPSILON, TINY

_TILE = 4096  # rows; a longer sum is cut up, so that many points share each pass over the data
_FEW = 8  # dimensions up to which a Hessian may be taken from densities alone
_HESSIAN_WORK = 3e5  # element operations that it may then cost
_SPREADS = (1.0, 3.0, 10.0)  # the sds of starting points that have no prior to come from
_VAGUE = 30  # the distance between two draws of a prior that says little about a start
_STEP, _RELATIVE_STEP = 1e-5, 1e-9  # of a central difference; the second outlasts rounding far out


class Target:
    """Points are columns. A variable in `centring` is standardised by its prior combined with a
    Normal of that precision around its `guesses`; with a precision of 0, by its prior alone.

    The density of the variables in `plain` is taken on their own scale, as a mode needs it. A
    discrete variable is spread evenly over a unit interval for each of its values.
    """

    def __init__(
        self,
        joint: Joint,
        centring: Mapping[Variable, Array] = {},
        plain: Collection[Variable] = (),
        guesses: Mapping[Variable, Array] = {},
    ) -> None:
        self.joint, self._settings = joint, (centring, plain, guesses)
        self.funnels = [
            v
            for v, support in joint.supports.items()
            if location_and_scale(joint.priors.get(v)) and joint.priors[v].support == support
        ]

        def parents(v: Variable) -> frozenset[Variable]:
            prior = joint.priors[v].free if v in joint.priors else frozenset()
            return g.free_in(joint.supports[v][:2]) | prior

        self.variables = parents_first(joint.supports, parents)
        self.coordinates: dict[Variable, Variable] = {}
        self.slices: dict[Variable, slice] = {}
        self.definitions: dict[Variable, Node] = {}
        self.inverses: dict[Variable, Node] = {}  # the coordinates, in terms of the variables
        log_jacobians, self.size = [], 0
        offsets: dict[Node, Node] = {}  # kept whole, as (location + offset) - location loses digits
        for v in self.variables:
            declared = _spread(joint.supports[v])
            support = declared.with_limits(*g.substitute_all(declared[:2], self.definitions))
            u = self.coordinates[v] = Variable(v.name, support.free_shape(v.shape))
            self.slices[v] = slice(self.size, self.size + u.size)
            self.size += u.size
            free: Node = u
            inverse = declared.unconstrain(_from_discrete(joint.supports[v], v))
            if v in centring:
                data = g.constant(centring[v]), g.constant(guesses.get(v, 0))
                placed = standardise(joint.priors[v], inverse, u, *data)
                location, offset, log_jacobian = self.express(placed[:3])
                offsets[inverse - placed.location], inverse = offset, placed.inverse
                log_jacobians.append(g.broadcast(log_jacobian, v.shape))
                free = location + offset
            value, log_jacobian = support.constrain(free)
            self.definitions[v] = _to_discrete(joint.supports[v], value)
            self.inverses[v] = inverse
            log_jacobians += [] if v in plain else [log_jacobian]
        total = g.Sum([*g.substitute_all(joint.terms, offsets | self.definitions), *log_jacobians])
        self.constant = joint.constant + total.constant
        self.terms = total.terms  # each with its weight
        logs = [g.total(g.times(weight, term)) for term, weight in self.terms.items()]
        logs = g.with_tables(logs) if self.size > 2 else logs  # quadrature must see each corner
        merged = g.Sum(g.without_repeats(logs))
        self.constant += merged.constant
        linked = {term.args[0] for term in merged.terms if term.op in ("softplus", "exp")}
        self.node = guarded_sum(
            piece
            for term, weight in merged.terms.items()
            for piece in _tiles(weight, term, g.dot if term in linked else g.weighted)
        )

    def uncentred(self) -> Target:
        """Where a funnel has a peak, and a scale that can shrink for ever shows as a level ray."""
        centring = {v: np.zeros(v.shape) for v in self.funnels}
        return Target(self.joint, centring) if centring else self

    def hasty(self) -> Target:
        """With any differential equations solved roughly, and not at all where that is slow."""
        if not solutions_in(self.joint.terms):
            return self
        terms = with_systems(self.joint.terms, lambda system: system.hasty)
        return Target(self.joint._replace(terms=tuple(terms)), *self._settings)

    def in_both_centrings(self) -> list[Target]:
        """Far out, an effect follows its scale if its data are weak, and stays put if not."""
        return list(dict.fromkeys([self, self.uncentred()]))

    def express(self, nodes: Sequence[Node]) -> list[Node]:
        return g.substitute_all(nodes, self.definitions)

    def compile(
        self, outputs: Sequence[Node], dtype: Any = float
    ) -> Callable[[Array], list[Array]]:
        """A function of points, from expressions in the coordinates."""
        program = g.Program(list(self.coordinates.values()), outputs, dtype)
        cuts = [(self.slices[v], u.shape) for v, u in self.coordinates.items()]
        return lambda points: program(*[points[at].reshape(*shape, -1) for at, shape in cuts])

    @cached_property
    def _program(self) -> g.Program:
        return g.Program(list(self.coordinates.values()), [self.node])

    @property
    def cost(self) -> int:
        """Element operations for one point."""
        return self._program.cost

    def work(self, batch: int) -> float:
        return work_for(self._program, batch)

    @cached_property
    def _density(self) -> Callable[[Array], list[Array]]:
        return self.compile([self.node])

    def log_density(self, points: Array) -> Array:
        """Without `constant`. NaN means that the density cannot be computed there."""
        return self._density(points)[0]

    def rounding(self, points: Array) -> Array:
        """The error of the log density, from the size of the terms that cancel in it."""
        return EPSILON * np.nan_to_num(self._size_of_terms(points)[0])

    @cached_property
    def _size_of_terms(self) -> Callable[[Array], list[Array]]:
        sizes = [g.total(g.absolute(w * term)) for term, w in self.terms.items()]
        return self.compile([g.add_all(sizes)])

    @cached_property
    def gradients(self) -> list[Node]:
        coordinates = list(self.coordinates.values())
        hidden = [arg.size for arg in differenced([self.node])]
        if sum(hidden) > 2 * self.size:  # fewer differences than through the opaque arguments
            return [_differences(self.node, u) for u in coordinates]
        return solved_once(g.gradient(self.node, coordinates), self.node)

    @cached_property
    def _gradient(self) -> Callable[[Array], list[Array]]:
        return self.compile(self.gradients)

    def gradient(self, points: Array) -> Array:
        return np.vstack([part.reshape(-1, points.shape[1]) for part in self._gradient(points)])

    @cached_property
    def is_opaque(self) -> bool:
        return is_opaque([self.node])

    @cached_property
    def has_gradient(self) -> bool:
        """One that needs no finite differences."""
        return not differenced([self.node])

    @property
    def prefers_gradients(self) -> bool:
        """Whether a Hessian is cheaper from differences of gradients than of densities."""
        is_large = self.size > _FEW or (self.size > 3 and self.size**2 * self.cost > _HESSIAN_WORK)
        is_large &= self.size > _FEW or not solutions_in([self.node])  # sensitivities cost as much
        return is_large and self.has_gradient

    @cached_property
    def is_concave(self) -> bool:
        """Whether the log density is provably concave, so that it has one peak."""
        coordinates = self.coordinates.values()
        for term, weight in self.terms.items():
            known, powers = g.powers_of(term)
            (base, power), *others = powers.items() or [(term, 1)]
            convex = power == 2 or (power == 1 and base.op in ("softplus", "exp", "abs"))
            inner = base.args[0] if convex and power == 1 else base
            falls = convex and (weight * known).bounds[1] <= 0
            is_linear = power == 1 and not convex
            if others or not (falls or is_linear) or not g.is_affine(inner, coordinates):
                return False
        return True

    @cached_property
    def _values(self) -> Callable[[Array], list[Array]]:
        return self.compile(list(self.definitions.values()))

    def values(self, points: Array) -> Values:
        """A positive one that underflows stays above zero, so that it can still divide."""
        found = zip(self.definitions, self._values(points), strict=True)
        return {v: x.clip(TINY) if v.bounds[0] == 0 and not v.discrete else x for v, x in found}

    def points(self, values: Values) -> Array:
        return np.concatenate(g.evaluate([*map(g.flatten, self.inverses.values())], values))

    def rows_of(self, variables: Iterable[Variable]) -> Array:
        """The numbers of these variables' coordinates."""
        return np.array([i for v in variables for i in range(self.size)[self.slices[v]]], int)

    @cached_property
    def axes(self) -> list[Axis]:
        supports = self.joint.supports
        return [supports[v].axis for v, u in self.coordinates.items() for _ in range(u.size)]

    @property
    def logarithmic(self) -> Array:
        """A column that says which coordinates are the logarithms of something."""
        return np.array([[axis.logarithmic] for axis in self.axes])

    @property
    def is_scale(self) -> Array:
        """Which coordinates are those of a positive number that is no mere share."""
        return np.concatenate(
            [
                np.full(u.size, v.bounds[0] == 0 and v.bounds[1] > 1)
                for v, u in self.coordinates.items()
            ]
        )

    def name_of(self, coordinate: int) -> str:
        return next(v.name for v, at in self.slices.items() if at.start <= coordinate < at.stop)

    def scatter(
        self, rng: np.random.Generator, count: int, may_ignore_vague: bool = False
    ) -> Array:
        """Starting points: from the priors where there are any, and widely spread elsewhere."""
        spread = rng.choice(_SPREADS, count) * rng.standard_normal((self.size, count))
        values, noise = self.values(spread), Noise(rng)
        for v in self.variables:
            prior = self.joint.priors.get(v)
            if prior and _is_quick_to_draw(prior):
                drawn = noise.run(prior.draw(noise, v.shape), values, count)
                is_ordered = self.joint.supports[v].structure == "ordered"
                values[v] = np.sort(drawn, -2) if is_ordered else drawn
        points = self.points(values)
        is_lost = ~np.isfinite(points)
        if may_ignore_vague:  # their draws mostly lie on a plateau, which shows no way to the peak
            is_lost[:, 1::2] |= np.abs(np.diff(points)[:, ::2]) > _VAGUE
        return np.where(is_lost, spread, points)


def _differences(node: Node, u: Variable) -> Node:
    step = _STEP + _RELATIVE_STEP * g.absolute(u)
    steps = step * np.eye(u.size).reshape(u.size, *u.shape)
    change = g.vectorise(node, {u: u + steps}) - g.vectorise(node, {u: u - steps})
    return g.reshape(change, u.shape) / (2 * step)


def _is_quick_to_draw(prior: Distribution) -> bool:
    if isinstance(prior, Mixture):
        return all(map(_is_quick_to_draw, prior.parts))
    return isinstance(prior, Member) and bool(prior.family.draw or prior.family.quantile)


def _spread(support: Support) -> Support:
    if not support.discrete:
        return support
    ends = (0, len(support.values)) if support.values else np.add(support.bounds, [0, 1])
    return between(*ends)


def _to_discrete(support: Support, spread: Node) -> Node:
    if not support.discrete:
        return spread
    if support.values:
        place = g.minimum(g.floor(spread), len(support.values) - 1)
        return g.take(g.constant(support.values), place)
    return g.minimum(g.floor(spread), support.bounds[1])


def _from_discrete(support: Support, value: Node) -> Node:
    if not support.discrete:
        return value
    return (g.lookup(value, support.values) if support.values else value) + 0.5


def _tiles(weight: Node, term: Node, weigh: Callable[[Node, Node], Node]) -> list[Node]:
    """A linear predictor is weighed whole, zeros too, since its link needs every row anyway."""
    rows = term.shape[0] if term.shape else 1
    if rows < 4 * _TILE:
        return [weigh(weight, term)]
    cuts = [np.arange(start, min(start + _TILE, rows)) for start in range(0, rows, _TILE)]
    first = g.take(term, cuts[0])
    if any(node.free and node.size >= term.size for node in g.walk([first])):
        return [weigh(weight, term)]  # something needs all rows at once
    return [weigh(g.take(weight, at), g.take(term, at)) for at in cuts]
