"""The structured priors: series, maps, and effects that add up to zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.definition import ABOVE_ZERO, ANY, PROBABILITY, Range, Requirement
from bayeslang.distributions.structured.base import Structured
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.model import Special
from bayeslang.runtime import coerce, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.missing import require_present
from bayeslang.runtime.values import Label, Text, Value, is_belief, unlabelled

_RANGES: dict[str, Range] = {"coef": ANY, "sd": ABOVE_ZERO, "mean": ANY, "share": PROBABILITY}
_LEAST_SPARSE, _SPARSE_SHARE = 40, 0.2  # a smaller or a fuller matrix is as quick when dense
_MAX_ORDER = 10  # differences of a higher order leave no digits in a series of any length


def _checked(run: Context, dist: Structured) -> Structured:
    """With each argument held to its range: at once if it is known, or else by its prior."""
    pairs = zip(dist.words, dist.args, dist.ranks, strict=False)
    dist.needs = [Requirement(x, _RANGES[word], dist.name, word) for word, x, _ in pairs]
    for (x, allowed, name, word), rank in zip(dist.needs, dist.ranks, strict=False):
        require_present(run, x)
        if x.ndim > rank:
            raise coerce.wrong(x, f"The {word} of {name}", "a vector" if rank else "one number")
        is_low = x <= allowed.low if allowed is ABOVE_ZERO else x < allowed.low
        if bad := run.offence(is_low | (x > allowed.high) | (g.absolute(x) >= np.inf), x):
            message = f"The {word} of {name} must be {allowed.words}, but it is {bad.value:.10g}."
            raise Problem("value", message)
    return dist


@built_in("param a[4] ~ ZeroSumNormal(2)\nvar(a[1])")
def ZeroSumNormal(run: Context, sd: Node, size: int | None = None) -> Value:
    """Normal(0, sd) values less their mean, so that they add up to zero."""
    from bayeslang.distributions.structured import zero_sum

    return _checked(run, zero_sum.ZeroSumNormal(size or 0, sd))


def _start(value: Value, name: str, count: int) -> Distribution | None:
    from bayeslang.distributions.composite import Point

    start, role = unlabelled(value), f"The start of {name}"
    if start is None or (isinstance(start, Special) and start.kind == "flat"):
        return None
    if not isinstance(start, Distribution):
        raise coerce.wrong(value, role, "a distribution", "For a certain value, write Point(x).")
    start = (start.law or start) if is_belief(start) else start
    is_smooth = start.is_proper and not (start.support.discrete or start.atoms())
    if start.event_shape or not (is_smooth or isinstance(start, Point)):
        raise Problem("type", f"{role} must be a Point, or a proper density of single numbers.")
    if start.batch_shape not in ((), (count,)):
        raise shapes.unequal((count,), start.batch_shape)
    return start


@built_in("param x[3] ~ RandomWalk(0.5)\nobserve [2, 3, 5] ~ Normal(x, 1)\nE(x)")
def RandomWalk(
    run: Context, sd: Node, order: int = 1, start: Value = None, size: int | None = None
) -> Value:
    """A series whose differences of that order are Normal(0, sd). Its first `order` values follow
    `start`, or are flat."""
    from bayeslang.distributions.structured import series

    if not 1 <= order <= _MAX_ORDER:
        raise Problem("value", f"The order of RandomWalk must lie in 1..{_MAX_ORDER}, not {order}.")
    return _checked(
        run, series.RandomWalk(size or 0, sd, order, _start(start, "RandomWalk", order))
    )


@built_in("sample(Seasonal(4, 0.1, start = Normal(0, 2), size = 8))")
def Seasonal(
    run: Context, period: int, sd: Node, start: Value = None, size: int | None = None
) -> Value:
    """A series whose sums over any `period` values in a row are Normal(0, sd). Its first
    period - 1 values follow `start`, or are flat."""
    from bayeslang.distributions.structured import series

    if period < 2:
        raise Problem("value", f"The period of Seasonal must be 2 or more, but it is {period}.")
    first = _start(start, "Seasonal", period - 1)
    return _checked(run, series.Seasonal(size or 0, sd, period - 1, first))


@built_in("logpdf(AR([0.7], 2), [2, 3, 5])")
def AR(
    run: Context, coef: Node, sd: Node, mean: Node | None = None, size: int | None = None
) -> Value:
    """A stationary autoregression with innovations Normal(0, sd), around a mean of 0, or another
    number or vector. Coefficients that are not stationary have probability zero."""
    from bayeslang.distributions.structured import series

    coef, mean = coef if coef.shape else g.flatten(coef), g.constant(0) if mean is None else mean
    if not coef.size or mean.ndim > 1:
        raise Problem("type", "AR needs some coefficients, and a number or a vector as its mean.")
    if mean.shape and size and size != mean.size:
        raise shapes.unequal(mean.shape, (size,))
    dist = series.AR(mean.size if mean.shape else size or 0, coef, sd, mean)
    _checked(run, dist)
    if run.offence(~dist.is_stationary()):
        hint = "For a series that wanders off, use RandomWalk."
        raise Problem(
            "value", "These coefficients give no stationary series, which AR needs.", hint
        )
    return dist


def _on_map(run: Context, kind: Any, ends: Sequence[Value], *args: Node) -> Value:
    """Areas are named as in an index: by label where the vector has labels, or else by number."""
    run.require_untraced()
    roles = [f"The {word} of {kind.name}" for word in ("from", "to")]
    first, second = map(coerce.present_codes, ends, roles)
    if first.ndim != 1 or first.shape != second.shape:
        message = f"The from and to of {kind.name} must be vectors of one length."
        raise Problem("type", message, "Each border has its two areas at one position in them.")
    has_words = any(isinstance(unlabelled(end), Text) for end in ends)

    def borders(size: int, labels: Sequence[Label] | None) -> Array:
        if labels:
            return np.array([g.value_of(text.positions_of(run, x, labels)) for x in ends], int)
        if has_words:
            message = f"The areas of this {kind.name} have names, so its vector needs labels."
            raise Problem("type", message, "Declare it as in param x[d.area].")
        both = np.array([first, second])
        if (is_bad := (both < 1) | (both > size) | (both % 1 != 0)).any():
            message = f"A border of {kind.name} names area {both[is_bad][0]:g}, outside 1..{size}."
            raise Problem("value", message)
        return both.astype(int) - 1

    size = 0 if has_words else g.require_size([np.max([first, second], initial=0)])
    return _checked(run, kind(size, borders, *args))


@built_in("param x[3] ~ ICAR([1, 2], [2, 3], 1)\nvar(x[1] - x[2])")
def ICAR(run: Context, from_: Value, to: Value, sd: Node) -> Value:
    """Effects on a map in which the areas from[i] and to[i] differ by Normal(0, sd). Each connected
    part adds up to zero, so an island has the effect 0."""
    from bayeslang.distributions.structured import areas

    return _on_map(run, areas.ICAR, [from_, to], sd)


@built_in("param x[3] ~ BYM2([1, 2], [2, 3], 1, 0.5)\nvar(x[1])")
def BYM2(run: Context, from_: Value, to: Value, sd: Node, share: Node) -> Value:
    """Effects on a map with the typical spread sd: that share of their variance is an ICAR's, and
    the rest independent. It scales each connected part itself; an island is Normal(0, sd)."""
    from bayeslang.distributions.structured import areas

    return _on_map(run, areas.BYM2, [from_, to], sd, share)


def kept_sparse(dist: Distribution) -> Distribution:
    """An MvNormal whose precision is large and mostly zero, by the entries that may not be."""
    given = [need.value for need in dist.requirements() if need.argument == "precision"]
    if not given or given[0].ndim != 2 or (size := given[0].shape[0]) < _LEAST_SPARSE:
        return dist
    from bayeslang.distributions.structured.sparse_matrix import SparseNormal
    from bayeslang.inference.rewrites.affine import affine_terms

    scalar, matrix = g.scalar_and_array(given[0])
    terms = affine_terms(g.broadcast(matrix, (size, size)), lambda node: bool(node.shape))
    is_used = np.zeros(size * size, bool)
    for term in terms:
        is_used |= np.not_equal(term.weight, 0)
    if is_used.mean() > _SPARSE_SHARE:
        return dist
    a, b = np.nonzero(np.tril(is_used.reshape(size, size), -1))
    cells = np.append(np.arange(size) * (size + 1), a * size + b)
    entries = scalar * g.add_all(term.rows(cells).node() for term in terms)
    sparse = SparseNormal(dist.args[0], entries, (a, b))
    return sparse if sparse.pattern.is_practical else dist
