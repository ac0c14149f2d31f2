"""The one judge of whether a mean or a variance exists.

A moment is infinite when it diverges, and the absolute moment still grows where the probability
that is left has fallen to `NEGLIGIBLE`. The judge asks the bounds and priors first, then looks
along the axes of the density, and only then searches it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.base import Noise
from bayeslang.distributions.support import between
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.answers.moments.algebra import (
    UNKNOWN,
    ConditionalAlgebra,
    Tail,
    TailAlgebra,
)
from bayeslang.inference.answers.moments.search import (
    BORDERLINE,
    DIVERGENT,
    LEVEL,
    NEGLIGIBLE,
    Chart,
    Course,
    Search,
)
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import rough_draws, rough_sample
from bayeslang.inference.fit import MonteCarlo
from bayeslang.inference.joint import end_to_end, is_opaque
from bayeslang.inference.points import Values
from bayeslang.inference.rewrites.gaussian import ImplicitNormal
from bayeslang.inference.target import Target

NOTE = (
    f"Values whose total probability is under {NEGLIGIBLE:g} are left out of this moment; "
    "with them it might not be finite."
)
_DRAWS, _FEWEST_DRAWS = 2000, 200
_NUMBERS = 100_000  # in the draws of an array, whose many elements make up for fewer draws
# Samplers reach too little of a heavy tail, so one without a mean may end only this many
# interquartile ranges out.
_SUSPECT_REACH = 6
_SIZES = np.geomspace(1, 1e18, 19)  # times a typical one; beyond, a negligible chance still counts
_IMMATERIAL = 1e-4  # of a moment; growth that adds less in a decade does not count
_MAX_POLES = 4  # that are looked into, those nearest to the draws first
_AXES_MARGIN = 1.5  # a tail is heavier than along an axis, by the room that opens up around it
_NARROW = 0.2  # of its spread, the unit in which a divisor is followed to zero
_REMOTE = 0.04  # of a moment of the bulk, about the error of a sample; a tail that adds more counts
# Draws that reach so far may be missing much of a moment, though it is finite. Chains have no
# weights to hint at that, so theirs are suspect as soon as one draw adds `_REMOTE` to a variance.
_WILD_REACH, _WILD_FOR_CHAINS = 20, math.sqrt(_REMOTE * _DRAWS)
_SEARCHED = 12  # elements of an array; the rest share their verdict, if the tamest does


class Verdict(NamedTuple):
    """For each element of a quantity."""

    excess: Array  # 0 where the moment is finite; otherwise inf, -inf, or NaN for both
    is_remote: Array  # though finite, it comes largely from values that no sampler reaches
    notes: tuple[str, ...] = ()

    @property
    def exists(self) -> Array:
        return self.excess == 0

    @property
    def is_plain(self) -> bool:
        return bool(self.exists.all() and not self.is_remote.any())


def existence(network: Network, node: Node, order: int) -> Verdict:
    tail = _algebra(network, order, measuring=False).of(node)
    if not tail.has_moment(order):
        tail = _algebra(network, order, measuring=True).of(node)
    excess, is_remote = np.zeros(node.size), np.zeros(node.size, bool)
    tails = _tails_of(network, node)
    if not tail.has_moment(BORDERLINE * order) or tails.is_wild:
        for alike in tails.suspects_by_sign:
            for place, element in enumerate(alike):
                rest = alike[place:]
                found, growth = _read(tails.courses(element), order)
                is_remote[rest] = growth * tails.reach[element] ** order > _REMOTE * _DRAWS
                excess[rest] = 0 if tail.has_moment(order) else found
                if excess[element] == 0:
                    if not is_remote[element] or place >= _SEARCHED:
                        break
                elif place >= _SEARCHED and _read(tails.courses(alike[-1]), order)[0] != 0:
                    break
    if order == 2 and excess.any():  # without a mean there is no variance either
        no_mean = np.isnan(existence(network, node, 1).excess).ravel()
        excess = np.select([no_mean, excess != 0], [np.nan, np.inf])
    notes = (NOTE,) if tail.is_amplified and (excess == 0).any() else ()
    return Verdict(excess.reshape(node.shape), is_remote.reshape(node.shape), notes)


def _read(sides: Sequence[list[Course]], order: int) -> tuple[float, float]:
    """The excess and the growth, from the courses of the lower tail and of the upper."""
    excess, growth = 0.0, 0.0
    for sign, courses in zip((-1, 1), sides, strict=True):
        for course in courses:
            grows = course.within < DIVERGENT * order
            if grows[-1:].any() and course.diverges(order):
                excess += sign * math.inf
            growth = max(growth, course.growth(order))
    return excess, growth


def without_negligible(
    network: Network, node: Node, order: int, mean: Callable[[Node], Node]
) -> Node:
    """For a moment that an integral found to diverge: zero in place of sizes whose probability is
    negligible, if the moment has stopped growing there. `mean` gives the probabilities."""
    (draws,) = g.evaluate([g.absolute(node)], rough_draws(network, [node], _DRAWS))
    sizes = np.multiply.outer(_SIZES, np.where(np.isfinite(draws), draws, 0).mean(-1))
    beyond = g.value_of(mean(~(g.absolute(node) <= g.constant(sizes))))
    last = np.argmax(beyond < NEGLIGIBLE, axis=0)[None]
    (limit, chance), (size, more) = (
        [np.take_along_axis(x, at, 0)[0] for x in (sizes, beyond)]
        for at in (last, (last - 3).clip(0))
    )
    enough = np.maximum(more * size**order / 2, _IMMATERIAL * sizes[0] ** order)
    has_stopped = (chance < NEGLIGIBLE) & (chance * limit**order <= enough)
    is_left_out = ~(g.absolute(node) <= limit)  # as is 0 / 0, at a point that a rule may hit
    return g.where(is_left_out & has_stopped, 0.0, node)


def _algebra(network: Network, order: int, measuring: bool) -> TailAlgebra:
    def measure(node: Node) -> Tail:
        return _tails_of(network, node).measured if measuring else UNKNOWN

    priors = {v: fit.joint.priors[v] for v, fit in network.fits.items() if v in fit.joint.priors}
    prior = TailAlgebra({**network.priors, **priors}, network.fits.keys(), measure, order)
    return ConditionalAlgebra(network.conditionals, prior)


def _behind(network: Network, node: Node) -> tuple[object, ...]:
    """What identifies the density of all that a node depends on."""
    drawn = network.conditionals_behind([node])
    return *network.fits_behind([node]), *[(v, law.args) for v, law in drawn.items()]


def _tails_of(network: Network, node: Node) -> _Tails:
    key = ("tails", node, *_behind(network, node))
    return network.engine.remember(key, lambda: _Tails(network, node))


def _charts_of(network: Network, node: Node) -> list[Chart]:
    """That density in both centrings, which all questions share; none unless it is a plain one."""

    def make() -> list[Chart]:
        joint = network.joint_behind([node])
        if joint is None or not joint.continuous:
            return []
        draws = rough_draws(network, list(joint.supports), _FEWEST_DRAWS)
        return [Chart(target, draws) for target in Target(joint).in_both_centrings()]

    return network.engine.remember(("charts", *_behind(network, node)), make)


class _Tails:
    """What the density shows of the tails of a node's elements."""

    def __init__(self, network: Network, node: Node) -> None:
        self.network, self.node = network, g.flatten(node)
        self._courses: dict[int, list[list[Course]]] = {}

    @cached_property
    def _five_numbers(self) -> Array:
        count = _draws(self.node.size)
        laws = self.network.conditionals
        blocks = [v for v in self.node.free if isinstance(laws.get(v), ImplicitNormal)]
        if len(blocks) == 1 and (at := g.positions_in(self.node, blocks)) is not None:
            both = g.take_last(g.stack(laws[blocks[0]].marginals().args), at)  # cheaper than draws
            draws = np.random.default_rng(0).normal(*rough_sample(self.network, both, count)[1])
        else:
            draws = rough_sample(self.network, self.node, count)[1]
        ordered = np.sort(np.asarray(draws, float))
        return ordered[:, np.linspace(0, count - 1, 5, dtype=int)].T

    @cached_property
    def reach(self) -> Array:
        """Of each element's draws from their median, in interquartile ranges."""
        least, low, middle, high, most = self._five_numbers
        return np.nan_to_num(np.fmax(most - middle, middle - least) / (high - low), nan=0)

    @property
    def is_wild(self) -> bool:
        is_drawn = self.network.is_random([self.node]) and not np.isfinite(self.node.bounds).all()
        fits = self.network.fits_behind([self.node])
        by_chains = any(isinstance(fit, MonteCarlo) and fit.points.chains for fit in fits)
        return is_drawn and self.reach.max() > (_WILD_FOR_CHAINS if by_chains else _WILD_REACH)

    @cached_property
    def suspects(self) -> Array:
        """The elements, that whose draws reach farthest first."""
        return np.argsort(-self.reach, kind="stable")

    @property
    def suspects_by_sign(self) -> list[Array]:
        """Those whose draws are all negative, all positive, or neither."""
        least, *_, most = self._five_numbers[:, self.suspects]
        signs = (least > 0).astype(int) - (most < 0)
        return [self.suspects[signs == sign] for sign in g.distinct(signs)]

    @cached_property
    def measured(self) -> Tail:
        """A bound for all the elements, which depend only on fitted variables."""
        network, nodes = self.network, [self.node]
        charts = [] if any(v.discrete for v in self.node.free) else _charts_of(network, self.node)
        if not charts:
            return UNKNOWN
        centred = charts[0].target
        (value,) = centred.express(nodes)
        if centred.is_concave and g.is_affine(value, centred.coordinates.values()):
            return Tail(1, 0)  # a log-concave density falls at least exponentially
        pareto = _AXES_MARGIN * max(chart.pareto_along_axes(self.node) for chart in charts)
        # A ridge that no axis follows shows in a sampler's draws; an integral finds it by itself.
        # A Gaussian block's moments, which are opaque, follow its scales along the axes.
        is_drawn = network.is_random(nodes) and not is_opaque(nodes)
        if is_drawn and self.reach.max() > _SUSPECT_REACH:
            for course in chain(*self.courses(self.suspects[0])):
                pareto = max(pareto, DIVERGENT / course.within.min(initial=math.inf).clip(LEVEL))
        return Tail(math.inf, pareto)

    def courses(self, element: int) -> list[list[Course]]:
        if element not in self._courses:
            offset = g.take(self.node, element) - self._five_numbers[2, element]
            self._courses[element] = _follow(self.network, offset)
        return self._courses[element]


def _follow(network: Network, offset: Node) -> list[list[Course]]:
    """The lower tail of a scalar, and the upper; none where a tail cannot be followed."""
    if np.isfinite(offset.bounds).all():
        return [[], []]
    is_open = np.isinf(offset.bounds)
    network, (offset,) = narrowed(network, [offset])
    for v, law in reversed(network.conditionals_behind([offset]).items()):
        if law.support.count == math.inf and v.discrete:
            network, offset = _without_count(network, offset, v)
    charts = _charts_of(network, offset)
    if not charts:
        return [[], []]
    joint = charts[0].target.joint
    draws, x = rough_sample(network, offset, _draws(joint.dimension // 4 + 1), [*joint.supports])
    sides = zip((-offset, offset), (-x, x), is_open, strict=True)
    return [_upwards(charts, size, draws, sizes) if go else [] for size, sizes, go in sides]


def _without_count(network: Network, node: Node, v: Variable) -> tuple[Network, Node]:
    """A count's tail follows its mean's. In an exponent its own spread tells too, so there it is
    taken as continuous."""
    law = network.conditionals[v]
    exponents = [n.args[-1] for n in g.walk([node]) if n.op in ("exp", "expm1", "power")]
    if isinstance(law, Member) and law.free and v in g.free_in(exponents):
        x = Variable(v.name, v.shape, v.bounds)
        network = network.altered(network.conditionals | {x: _Continued(law)}, network.fits)
        return network.fixing({v: x}), g.substitute(node, {v: x})
    typical = {v: g.broadcast(law.mean() + g.sqrt(law.variance()), v.shape)}
    return network.fixing(typical), g.substitute(node, typical)


class _Continued(Distribution):
    """A count's log probability, read between the whole numbers too."""

    def __init__(self, count: Member) -> None:
        self.count, self.args, self.ranks = count, count.args, count.ranks
        self.support = between(*count.support[:2])

    def with_args(self, args: Sequence[Node]) -> Distribution:
        return _Continued(Member(self.count.family, args))

    def log_density(self, x: Node) -> Node:
        return self.count.family.log_density(x, *self.args)

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self.count.draw(noise, shape) + noise.uniform(shape)


def _upwards(charts: list[Chart], size: Node, draws: Values, sizes: Array) -> list[Course]:
    """Outwards from the largest draw, and into each pole from the draw that is nearest to it."""

    def search(chart: Chart, level: Node, farness: Array) -> Search:
        draw = np.nan_to_num(farness, nan=-np.inf, posinf=-np.inf).argmax()
        start = {v: x[..., [draw]] for v, x in draws.items()}
        return Search(chart, level, start, math.log(len(sizes)))

    found = [search(chart, g.log(size), sizes).along_tail() for chart in charts]
    if divisors := g.poles([size], in_arrays=True):
        (x,) = g.evaluate([flat := end_to_end(divisors)], draws)
        spreads = np.subtract(*np.quantile(x, [0.75, 0.25], axis=1))
        for i in np.argsort(np.abs(x).min(1) / spreads)[:_MAX_POLES]:
            level = g.take(flat, i) / (_NARROW * spreads[i])
            found.append(search(charts[0], level, -np.abs(x[i])).into_pole(size))
    return list(filter(None, found))


def _draws(size: int) -> int:
    return int(np.clip(_NUMBERS / size, _FEWEST_DRAWS, _DRAWS))
