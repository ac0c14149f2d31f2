"""Replacing an array by the one or two numbers that a question uses, so that quadrature applies."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.composite import Point
from bayeslang.distributions.multivariate import Dirichlet, MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.answers.network import Network
from bayeslang.inference.compound import compound, linear_spread

Scalars = tuple[list[Node], dict[Variable, Distribution]]
_DETERMINED = 1e-12  # the share of a variance that is left by rounding alone


def narrowed(network: Network, nodes: Sequence[Node]) -> tuple[Network, list[Node]]:
    for v in reversed(network.ancestry(nodes)):
        if not v.shape or v not in network.conditionals:
            continue
        needed = network.conditionals_behind(nodes)
        roots = [*nodes, *[arg for dist in needed.values() for arg in dist.args]]
        if found := _narrow(v, network.conditionals[v], roots):
            replacements, scalars = found
            kept = {w: dist.substitute(replacements) for w, dist in needed.items()}
            network = network.altered(kept | scalars, network.fits)
            nodes = g.substitute_all(nodes, replacements)
    free = g.free_in(nodes)
    for v in g.in_order(free) if len(free) <= 2 else ():
        is_apart = set(network.ancestry([v])).isdisjoint(network.ancestry(free - {v}))
        alone = compound(v, network.conditionals) if is_apart and not v.shape else None
        if alone and not isinstance(alone, Point):  # its ancestors may have been absorbed
            network = network.altered(network.conditionals | {v: alone}, network.fits)
    return network, list(nodes)


def _narrow(
    v: Variable, dist: Distribution, roots: list[Node]
) -> tuple[dict[Node, Node], dict[Variable, Distribution]] | None:
    """Replacements for the uses of v, and the conditionals of the scalars in them."""

    def outermost(accept: Callable[[Node], bool]) -> list[Node]:
        reached = g.walk(roots, lambda n: v in n.free and not accept(n))
        return [n for n in reached if v in n.free and accept(n)]

    is_normal = dist.family in (Normal, MvNormal)
    uses = outermost(lambda n: g.positions_in(n, [v]) is not None)
    if not uses:
        return None
    cells: list[Array] = [g.positions_in(n, [v]) for n in uses]
    used = g.distinct(np.concatenate([at.ravel() for at in cells]))
    if 0 < len(used) <= 2:
        rows = g.take(g.flatten(v), used)
        places: list[Array] = [np.searchsorted(used, at) for at in cells]
    else:  # linear combinations of Normal elements are Normal too
        uses = outermost(lambda n: n.free == {v} and g.is_affine(n, [v])) if is_normal else []
        if not 0 < sum(n.size for n in uses) <= 2:
            return None
        rows = g.concatenate([g.flatten(n) for n in uses])
        places = [i + np.arange(n.size).reshape(n.shape) for i, n in enumerate(uses)]
    scalars = _normal_scalars(rows, v, dist) if is_normal else _other_scalars(used, v, dist)
    if scalars is None:
        return None
    values = g.stack(scalars[0])
    return {n: g.take(values, at) for n, at in zip(uses, places, strict=True)}, scalars[1]


def _normal_scalars(rows: Node, v: Variable, dist: Distribution) -> Scalars | None:
    mean = g.substitute(rows, {v: g.broadcast(dist.mean(), v.shape)})
    covariance = linear_spread(rows, v, dist, full=rows.size > 1)
    if covariance is None:
        return None
    first = Variable(v.name)
    (m1, *m2), spread = [g.take(mean, i) for i in range(rows.size)], g.flatten(covariance)
    conditionals: dict[Variable, Distribution] = {first: Normal(m1, g.sqrt(g.take(spread, 0)))}
    if not m2:
        return [first], conditionals
    slope = g.take(spread, 1) / g.take(spread, 0)
    expected = m2[0] + slope * (first - m1)
    rest = g.take(spread, 3) - slope * g.take(spread, 1)
    if not rest.free and not g.value_of(rest / g.take(spread, 3)) > _DETERMINED:
        return [first, expected], conditionals
    second = Variable(v.name)
    return [first, second], conditionals | {second: Normal(expected, g.sqrt(rest))}


def _other_scalars(used: Array, v: Variable, dist: Distribution) -> Scalars | None:
    if not dist.event_shape:
        members = [dist.select(at, v.shape) for at in used]
    elif dist.family is Dirichlet and v.ndim == 1:
        alpha = [g.take(dist.args[0], at) for at in used]
        rest = g.total(g.take(dist.args[0], np.delete(np.arange(v.size), used)))
        first = Variable(v.name, bounds=g.UNIT)
        conditionals: dict[Variable, Distribution] = {
            first: Beta(alpha[0], g.add_all([rest, *alpha[1:]]))
        }
        if len(used) == 1 or v.size == 2:
            return [first, 1 - first][: len(used)], conditionals
        share = Variable(v.name, bounds=g.UNIT)
        return [first, (1 - first) * share], conditionals | {share: Beta(alpha[1], rest)}
    else:
        return None
    scalars = [Variable(v.name, (), m.support.bounds, m.support.discrete) for m in members]
    return list(scalars), dict(zip(scalars, members, strict=True))
