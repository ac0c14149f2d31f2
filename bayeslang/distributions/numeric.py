"""Tails, quantiles, moments and modes of any one-dimensional distribution, from its density."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import sums
from bayeslang.distributions.measure import Measure
from bayeslang.distributions.support import Support, between, may_be_infinite
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.quadrature import Integration, integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.roots import find_maxima, find_roots, first_whole
from bayeslang.numerics.series import Series, every_term, reaching, series

MAX_SWITCHES = 64  # more corners than this are left to adaptive refinement
_OWNERS_AT_ONCE = 1000
_ALL_ROUNDING = -1e12  # a log density too low to integrate, beside which a length is nothing
_LOG_FLOATS = (-746.0, 709.7)  # from below the least float to the greatest
_NEAR = 1e-3  # relative: where a search in the logarithm gives way to one in the value
_LEAST_TABLED = 1e-25  # a table of terms leaves out some tails that are smaller


def one_member(dist: Measure) -> tuple[Measure, dict[Variable, Node]]:
    """A single member whose batched arguments are variables, and what those stand for."""
    held: dict[Variable, Node] = {}
    args = []
    for arg, rank in zip(dist.args, dist.ranks, strict=True):
        if arg.ndim > rank:
            holder = Variable("held", arg.shape[arg.ndim - rank :], arg.bounds)
            held[holder], arg = arg, holder
            for end in held[holder].bounds if may_be_infinite(held[holder]) else ():
                # A support must still see that this limit can be infinite.
                arg = g.where(g.equal(holder, end), end, arg) if math.isinf(end) else arg
        args.append(arg)
    return dist.with_args(args), held


def integral(
    log_weight: Callable[[Node], Node],
    support: Support,
    values: Sequence[Callable[[Node], Node]],
    read: Callable[..., Array],
    extra: Sequence[Node] = (),
    landmarks: Sequence[Node] = (),
    bounds: g.Bounds = g.ANYWHERE,
    shape: g.Shape = (),
) -> Node:
    """A node that integrates over `support` at each point and reads off an answer of this shape."""
    u = Variable("u")
    x, log_jacobian = support.constrain(u)
    inner = Variable("x", bounds=support.bounds)
    outputs = g.substitute_all([f(inner) for f in (log_weight, *values)], {inner: x})
    outputs[0] = outputs[0] + log_jacobian
    guesses = [support.unconstrain(point) for point in landmarks] or [g.constant(0)]
    nodes, stand_for = g.hoist([*outputs, *guesses], u)
    outputs, guesses, inputs = nodes[: len(outputs)], nodes[len(outputs) :], list(stand_for)
    corners = [s for s in g.switches(outputs) if u in s.free]
    program, guess = g.Program([u, *inputs], outputs), g.Program(inputs, guesses)
    switch = g.Program([u, *inputs], [g.concatenate([g.flatten(s) for s in corners or [u]])])
    has_corners = 0 < sum(s.size for s in corners) <= MAX_SWITCHES

    def block(*given: Array) -> Array:
        known, owners = given[: len(inputs)], g.batch_of(given)

        def at(owner: Array) -> list[Array]:
            return [value[..., owner] for value in known]

        centres = np.array([g.widen(c, owners) for c in guess(*known)])
        found = integrate(
            lambda t, owner: weighted(*program(t, *at(owner))),
            np.nan_to_num(centres, nan=0, posinf=0, neginf=0),
            np.ones(centres.shape),
            support.axis,
            switches=(lambda t, owner: switch(t, *at(owner))[0]) if has_corners else None,
        )
        return read(found, *given[len(inputs) :])

    def run(*given: Array) -> Array:
        batch = g.batch_of(given)
        if any(value.shape[-1] == 0 for value in given):
            return np.zeros((*shape, 0))
        parts = [slice(i, i + _OWNERS_AT_ONCE) for i in range(0, batch, _OWNERS_AT_ONCE)]
        blocks = [block(*[g.widen(v, batch)[..., part] for v in given]) for part in parts]
        return np.concatenate(blocks, axis=-1)

    return g.opaque(
        run, shape, *stand_for.values(), *extra, bounds=bounds, cost=600 * (program.cost + 100)
    )


def log_integral(found: Integration) -> Array:
    return found.integrals.log + np.log(found.integrals.value[0])


def mean_of(found: Integration) -> Array:
    """The sum of the functions' means. Parts that diverge in opposite directions give NaN."""
    value, size, error = (x[1:] for x in found.integrals[1:])
    scale = np.where(np.isfinite(size), size, 0).sum(0)
    return np.where(error > 1e-4 * scale, value * np.inf, value).sum(0)


def expect(dist: Measure, function: Callable[[Node], Node]) -> Node:
    member, held = one_member(dist)
    shape = dist.batch_shape or function(Variable("x")).shape
    if shape:  # the function may hold the batch too: give it one element at a time
        place = Variable("place", bounds=(0, math.prod(shape) - 1))
        held[place] = g.constant(np.arange(math.prod(shape)).reshape(shape))
        whole = function

        def function(x: Node) -> Node:
            return g.take(g.flatten(g.broadcast(whole(x), shape)), place)

    if member.support.discrete:
        mean = sums.mean(member, function)
    else:
        parts = [lambda x: g.maximum(function(x), 0), lambda x: g.minimum(function(x), 0)]
        marks = member.landmarks()
        mean = integral(member.log_density, member.support, parts, mean_of, (), marks)
    return g.for_each_element(mean, held) if held else mean


def log_tail(dist: Measure, x: Node, upper: bool) -> Node:
    member, held = one_member(dist)
    (low, high), point = member.support[:2], Variable("point")
    if member.support.discrete:
        return g.for_each_element(sums.log_tail(member, point, upper), held | {point: x})
    part = between(point, high) if upper else between(low, point)
    edge = member.log_density(point)

    def read(found: Integration, log_edge: Array) -> Array:
        log = log_integral(found)
        is_lost = (log_edge < _ALL_ROUNDING) & ~(log < np.inf)
        return np.minimum(np.where(is_lost, log_edge, np.where(log < np.inf, log, np.nan)), 0)

    inside = integral(
        member.log_density, part, [], read, [edge], member.landmarks(), (-math.inf, 0)
    )
    at_ends = g.where(point <= low if upper else point >= high, 0.0, -math.inf)
    tail = g.where((low < point) & (point < high), inside, at_ends)
    return g.for_each_element(tail, held | {point: x})


def log_either_tail(dist: Measure, x: Node, upper: bool) -> Node:
    """From the smaller tail, if that can be told: an integral from afar may miss the bulk."""
    wanted = log_tail(dist, x, upper)
    if wanted.free or dist.support.discrete:
        return wanted
    other = log_tail(dist, x, not upper)
    both_empty = g.equal(g.maximum(wanted, other), -math.inf)
    is_larger = g.where(both_empty, x < 0 if upper else x > 0, (wanted > other) | g.is_nan(wanted))
    return g.where(is_larger, g.log1p(-g.exp(other)), wanted)


def quantile(dist: Measure, q: Node) -> Node:
    if dist.support.discrete:
        return sums.listed_quantile(dist, q)
    member, held = one_member(dist)
    support, level = member.support, Variable("level")
    marks = member.landmarks()
    if not dist.free and not held:  # one table serves every level
        tables: list[Cumulative] = []

        def keep(found: Integration) -> Array:
            tables.append(Cumulative(found))
            return np.zeros(1)

        integral(dist.log_density, support, [], keep, (), marks)
        u = g.opaque(tables[0].inverse, q.shape, q)
        return _with_ends(support, q, support.constrain(u)[0])

    def read(found: Integration, levels: Array) -> Array:
        return Cumulative(found).inverse(levels, np.arange(levels.shape[-1]))

    if not held:  # one table at each point
        u = integral(member.log_density, support, [], read, [q], marks, shape=q.shape)
        return _with_ends(support, q, support.constrain(u)[0])
    u = integral(member.log_density, support, [], read, [level], marks)
    return g.for_each_element(
        _with_ends(support, level, support.constrain(u)[0]), held | {level: q}
    )


def whole_quantile(dist: Measure, q: Node, upper: bool) -> Node:
    """One table of a known distribution beats a search for many levels, or on a summed tail."""
    if dist.free or dist.shape or (not q.free and 0 < q.bounds[0] < _LEAST_TABLED):
        return invert(dist, q, upper=upper)
    is_summed = any(map(g.stated_cost, g.walk([dist.log_cdf(Variable("x"))])))
    if not (q.free or is_summed) or (terms := terms_of(dist)).tails:
        return invert(dist, q, upper=upper)
    found = g.opaque(lambda levels: reaching(terms, levels, upper), q.shape, q)
    return _with_ends(dist.support, q, found, upper)


def _with_ends(support: Support, q: Node, inside: Node, upper: bool = False) -> Node:
    first, last = (support.high, support.low) if upper else support[:2]
    return g.where(q <= 0, first, g.where(q >= 1, last, inside))


def _bracket_of(excess: Callable[[Array], Array], low: Array, high: Array) -> list[Array]:
    """Close around a root of any size, by a search in its logarithm."""

    def point(w: Array) -> Array:
        return np.clip(np.sign(w) * np.exp(np.abs(w) + _LOG_FLOATS[0]), low, high)

    reach = np.full(low.shape, _LOG_FLOATS[1] - _LOG_FLOATS[0])
    found = find_roots(lambda w: excess(point(w)), -reach, reach, _NEAR / 10)
    return [point(found - _NEAR), point(found + _NEAR)]


def invert(
    dist: Measure,
    q: Node,
    bracket: Sequence[Node] = (),
    upper: bool = False,
    is_smooth: bool = False,
) -> Node:
    """The points with probability q below them, or above, by a search on the smaller tail."""
    shape = g.broadcast_shapes(dist.batch_shape, q.shape)
    x, level = Variable("x", shape), Variable("level", shape)
    inputs = g.in_order(dist.free)
    below, above = (1 - level, level) if upper else (level, 1 - level)
    gap = g.where(below < 0.5, dist.log_cdf(x) - g.log(below), g.log(above) - dist.log_sf(x))
    program = g.Program([x, level, *inputs], [gap])

    def search(levels: Array, low: Array, high: Array, *known: Array) -> Array:
        batch = g.batch_of([levels, low, high, *known])
        levels, low, high = (g.widen(v, batch) for v in (levels, low, high))
        levels = np.where((levels > 0) & (levels < 1), levels, 0.5)  # the ends need no search
        if (low == high).all():
            return low

        def excess(at: Array) -> Array:
            return program(at, levels, *known)[0].clip(-1e3, 1e3)

        if dist.support.is_whole_range:
            return first_whole(lambda k: excess(k) >= -1e-12, low, high)
        if is_smooth:
            low, high = _bracket_of(excess, low, high)
        elif not np.isfinite(high - low).all():
            whole = first_whole(lambda k: excess(k) >= 0, np.floor(low), np.ceil(high))
            low, high = np.clip(whole - 1, low, high), np.clip(whole, low, high)
        return np.where(excess(low) >= 0, low, find_roots(excess, low, high))

    ends = [g.broadcast(end, shape) for end in (q, *(bracket or dist.support[:2]))]
    found = g.opaque(search, shape, *ends, *inputs)
    if atoms := dist.atoms():  # the search ends beside a jump, not on it
        fractional = [atom for atom in atoms if atom.free or (g.value_of(atom) % 1).any()]
        for atom in [g.floor(found + 0.5), *fractional]:
            is_beside = g.absolute(found - atom) <= 1e-14 * g.absolute(atom) + 1e-40
            found = g.where(is_beside & dist.is_atom(atom), atom, found)
    return _with_ends(dist.support, q, found, upper)


def function_of(build: Callable[[Node], Node]) -> Callable[[Array], Array]:
    """Compile a scalar function of one variable, to be called on arrays of any shape."""
    x = Variable("x")
    program = g.Program([x], [build(x)])
    return lambda at: program(np.asarray(at, float).ravel())[0].reshape(np.shape(at))


def terms_of(dist: Measure) -> Series:
    """The values of a known discrete distribution that matter, with their log probabilities."""
    log_mass = function_of(dist.log_density)
    if dist.support.values is None:
        return series(log_mass, *dist.support.bounds)
    return every_term(log_mass, dist.support.enumerate())


def no_density() -> Problem:
    message = "This quantity has no density: it is infinite, or too narrow to tell from one point."
    return Problem("undefined", message, "Ask for a probability or a quantile.")


def outline(dist: Measure) -> tuple[Array, Array]:
    """Points across a known continuous distribution, its turning points among them, with the
    log density at each."""
    levels = 1 / (1 + np.exp(-np.sinh(np.linspace(-3.7, 3.7, 161))))
    marks = [g.value_of(point) for point in dist.landmarks()]
    x = g.distinct(np.append(g.value_of(dist.quantile(g.constant(levels))), marks))
    x = x[np.isfinite(x)]
    ends = [end for end in dist.support.bounds if math.isfinite(end)]
    x = g.distinct(np.concatenate([x, (x[1:] + x[:-1]) / 2, ends]))
    if len(x) < 3:
        raise no_density()
    f = function_of(dist.log_density)
    log = f(x)
    for edge, inner in ((0, 1), (-1, -2)):
        if np.isnan(log[edge]):
            log[edge] = log[inner]
    log = np.where(np.isnan(log), -np.inf, log)
    rises = np.sign(np.where(np.abs(np.diff(log)) > 1e-12, np.diff(log), 0))
    is_turn = (rises[:-1] != 0) & (rises[:-1] != rises[1:]) & (log[1:-1] > -np.inf)
    turns = np.flatnonzero(is_turn) + 1
    if len(turns):
        best = find_maxima(lambda t: rises[turns - 1] * f(t), x[turns - 1], x[turns + 1], 7)
        x, order = np.unique(np.append(x, best), return_index=True)
        log = np.append(log, f(best))[order]
    return x, log


def mode(dist: Measure) -> Node:
    """Of a single known distribution."""
    if atoms := dist.atoms():
        return g.take(g.stack(atoms), g.argmax(dist.log_mass(g.stack(atoms))))
    if dist.support.discrete:
        terms = terms_of(dist)
        return g.constant(terms.points[np.argmax(terms.log - np.log(terms.widths))])
    x, log = outline(dist)
    best = int(np.argmax(log))
    if log[best] - np.min(log[1:-1]) < 1e-9:
        raise Problem("undefined", "The density is flat, so it has no single mode.")
    for edge in (0, -1):  # a maximum that rounding cannot tell from the boundary is on it
        near = abs(x[edge] - x[best]) < 1e-5 * (x[len(x) * 2 // 3] - x[len(x) // 3])
        if x[edge] in dist.support.bounds and near and log[edge] > log[best] - 1e-7:
            return g.constant(x[edge])
    return g.constant(x[best])
