"""Summaries of a distribution, of a random number (its posterior), or across a vector."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Family
from bayeslang.distributions.limited import require_unflagged
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.joint import listed
from bayeslang.inference.model import label_of, label_text
from bayeslang.numerics.roots import EPSILON
from bayeslang.provenance import SIMULATION, TIE, roughest
from bayeslang.runtime import coerce, inquiries, operators, results, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library import families
from bayeslang.runtime.library.arrays import nonempty
from bayeslang.runtime.library.define import Known, Subject, built_in, existing
from bayeslang.runtime.missing import ever_has_gaps, has_gaps, is_missing
from bayeslang.runtime.values import (
    Conditioned,
    Function,
    Record,
    Text,
    Value,
    is_belief,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
    word,
)

_MOST_COMPARED = 10_000  # values that may tie with a mode; among more, only its neighbours


def _as_distribution(run: Context, x: Value) -> Value | None:
    """The distribution that x is or stands for; None for values to summarise across."""
    plain = unlabelled(x)
    is_random_scalar = isinstance(plain, Node | Text) and not plain.shape and is_random(x)
    if is_random_scalar or isinstance(x, Conditioned):
        return inquiries.belief(run, x)
    if isinstance(plain, Distribution):
        run.method = getattr(plain, "fit_method", None) or run.method
        return x
    return None


def distribution(run: Context, x: Value, name: str, allow_words: bool = False) -> Value:
    found = _as_distribution(run, x)
    if found is None:
        hint = "For a random vector, write posterior x." if is_random(x) else ""
        needed = "a distribution or a random number"
        raise coerce.wrong(x, f"The first argument of {name}", needed, hint)
    if unlabelled(found).levels and not allow_words:
        message = f"{name} needs numbers, but this quantity is one of several words."
        raise Problem("type", message, 'Ask for a probability, as in P(x == "a"), or for the mode.')
    return found


def _defined(run: Context, result: Node, name: str, dist: Distribution) -> Node:
    family = dist.name if has_gaps(result) else "numeric"  # finding a posterior's family is work
    subject = "this distribution" if family == "numeric" else f"this {family}"
    hint = "Ask for the median, or for an interval." if name in ("mean", "sd", "var") else ""
    problem = Problem("undefined", f"The {name} of {subject} does not exist.", hint)
    return existing(run, result, [], problem)


def _summary(
    run: Context, x: Value, name: str,
    of_law: Callable[[Distribution], Node], across: Callable[[Node], Node],
) -> Value:  # fmt: skip
    if isinstance(x, Conditioned) and x.is_unseen:
        return of_law(inquiries.foreseen(run, x))
    if (found := _as_distribution(run, x)) is not None:
        dist = unlabelled(distribution(run, found, name))
        return with_labels(_defined(run, of_law(dist), name, dist), labels_of(found))
    values = g.flatten(nonempty(coerce.numbers(x, f"The argument of {name}"), name))
    problem = Problem("undefined", f"The {name} of these values does not exist.")
    return existing(run, across(values), [x], problem)


def _average(x: Node) -> Node:
    return g.total(x) / x.size


def _covariance(x: Node, y: Node) -> Node:
    if x.size < 2:
        raise Problem("undefined", "A spread needs at least two values.")
    return g.total((x - _average(x)) * (y - _average(y))) / (x.size - 1)


def _sample_quantile(run: Context, x: Node, q: Node) -> Node:
    """Linear between the order statistics, as NumPy and R do by default."""
    rising, place = g.take(x, g.argsort(x)), q * (x.size - 1)
    below, above = g.take(rising, g.floor(place)), g.take(rising, g.ceil(place))
    found = below + g.times(place - g.floor(place), above - below)
    return g.where(g.total(is_missing(x)) > 0, math.nan, found) if ever_has_gaps(run, x) else found


@built_in("mean([1, 2, 6])\nmean(Gamma(3, 2))", has_axis=True)
def mean(run: Context, x: Subject) -> Value:
    """The mean of a distribution, of a random number, or across the elements of a vector."""
    return _summary(run, x, "mean", lambda d: d.mean(), _average)


@built_in("var([1, 2, 6])\nvar(Gamma(3, 2))", has_axis=True)
def var(run: Context, x: Subject) -> Value:
    """The variance. Across the n elements of a vector, the divisor is n - 1."""
    return _summary(run, x, "var", lambda d: d.variance(), lambda v: _covariance(v, v))


@built_in("sd([1, 2, 6])\nsd(Gamma(3, 2))", has_axis=True)
def sd(run: Context, x: Subject) -> Value:
    """The standard deviation. Across the n elements of a vector, the divisor is n - 1."""
    return _summary(
        run, x, "sd", lambda d: g.sqrt(d.variance()), lambda v: g.sqrt(_covariance(v, v))
    )


@built_in("standardize([1, 2, 3])")
def standardize(run: Context, v: Value) -> Value:
    """The values at mean 0 and sd 1; a matrix, column by column. A missing cell stays missing."""
    x = nonempty(coerce.numbers(v, "The argument of standardize"), "standardize")
    if not x.shape:
        return (x - mean(run, v)) / sd(run, v)
    is_present = ~is_missing(x) if ever_has_gaps(run, x) else g.broadcast(True, x.shape)

    def by_column(each: Node) -> Node:
        return g.total(g.where(is_present, each, 0.0), (-x.ndim,))

    count = g.total(is_present, (-x.ndim,))
    centred = x - by_column(x) / count
    spread = g.sqrt(by_column(centred**2) / (count - 1))
    # The mean of equal values may be rounded, which leaves them a spread of that size.
    if run.offence(~(spread > 10 * EPSILON * by_column(g.absolute(x)) / count)):
        message = "standardize needs finite values that differ, in every column."
        raise Problem("value", message, "Add a column of ones after standardizing the others.")
    return with_labels(centred / spread, labels_of(v))


@built_in("median([1, 2, 6])\nmedian(Exponential(1))", has_axis=True)
def median(run: Context, x: Subject) -> Value:
    """The value with half of the probability, or half of the elements, below it."""
    return _quantile(run, x, "median", g.constant(0.5))


@built_in("quantile(Normal(0, 1), [2.5%, 97.5%])", has_axis=True)
def quantile(run: Context, x: Subject, q: Node) -> Value:
    """The value with probability q at or below it. Between a vector's elements it is linear."""
    if bad := run.offence((q < 0) | (q > 1) | is_missing(q), q):
        raise Problem("value", f"A quantile's q must lie between 0 and 1, but it is {bad.value:g}.")
    if q.shape and (found := _as_distribution(run, x)) is not None and unlabelled(found).shape:
        return _quantiles(run, found, coerce.vector(q, "The q of quantile"))
    return _quantile(run, x, "quantile", q)


def _quantile(run: Context, x: Value, name: str, q: Node) -> Value:
    return _summary(run, x, name, lambda d: d.quantile(q), lambda v: _sample_quantile(run, v, q))


def _quantiles(run: Context, x: Value, q: Node) -> Value:
    """Each element's quantiles, along a new last axis."""
    each = operators.gather([unlabelled(quantile(run, x, g.take(q, i))) for i in range(q.size)])
    return with_labels(g.move_axis(each, 0, -1), (*labels_of(x), None))


@built_in("mode(Beta(3, 2))")
def mode(run: Context, x: Subject) -> Value:
    """The most probable value; of a random vector, the joint one; of data, the commonest."""
    if isinstance(x, Conditioned) or is_random(x) and not isinstance(unlabelled(x), Distribution):
        x = inquiries.belief(run, x)
    if (found := _as_distribution(run, x)) is not None:
        dist = unlabelled(found)
        peak = _defined(run, dist.mode(), "mode", dist)
        if rivals := _rivals(dist, g.value_of(peak)) if not peak.free else None:
            _note_tie(run, *rivals, dist.levels)
        return with_labels(with_levels(peak, dist.levels), labels_of(found))
    node, levels = coerce.codes_or_numbers(x, "The argument of mode")
    nonempty(node, "mode")
    values, counts = np.unique(coerce.present_codes(x, "The argument of mode"), return_counts=True)
    _note_tie(run, values, counts, levels)
    return with_levels(g.constant(values[np.argmax(counts)]), levels)


def _rivals(dist: Distribution, peak: Array) -> tuple[Array, Array] | None:
    """The values that may tie with a discrete mode, along the last axis, and their masses."""
    if is_belief(dist) and dist.shape:
        from bayeslang.queries.joint_tables import table_of_elements

        found = table_of_elements(dist)
        return found and (found[0], found[1].value)
    if dist.shape or not (support := dist.support).discrete:
        return None
    near = support.enumerate() if support.count <= _MOST_COMPARED else peak + np.arange(-1, 2)
    return near, np.exp(g.value_of(dist.log_density(g.constant(near))))


def _note_tie(run: Context, values: Array, heights: Array, levels: tuple[str, ...] | None) -> None:
    def spelled(x: Array) -> str:
        if np.ndim(x):
            return f"[{', '.join(map(spelled, x))}]"
        return label_text(label_of(x, levels))

    if len(tied := values.T[np.isclose(heights, heights.max(), rtol=TIE, atol=0)]) > 1:
        run.notes.append(f"The mode is a tie between {listed(map(spelled, tied))}.")


def _covariances(run: Context, x: Value, y: Value, name: str) -> Node:
    """The covariance matrix: of the pair, of a distribution, or of a matrix's columns."""
    if y is not None:
        a, b = (coerce.numbers(each, f"An argument of {name}") for each in (x, y))
        shapes.conforming([x, y])
        if a.shape != b.shape:
            raise shapes.unequal(a.shape, b.shape)
        if a.size != max(a.shape, default=1):
            hint = f"For the columns of matrices, write {name}(columns(x, y))."
            raise coerce.wrong(x, f"Each of two arguments of {name}", "a vector", hint)
        if a.shape:
            x = g.stack_last([g.flatten(a), g.flatten(b)])
        else:
            x = inquiries.belief(run, g.stack([a, b]))
    if (found := _as_distribution(run, x)) is not None:
        dist = unlabelled(distribution(run, found, name))
        return _defined(run, dist.covariance() if dist.shape else dist.variance(), name, dist)
    rows = coerce.numbers(x, f"The argument of {name}")
    if rows.ndim != 2 or rows.shape[0] < 2 or not rows.size:
        hint = f"Write {name}(x, y) for two vectors, or {name}(posterior x) for a random one."
        raise coerce.wrong(x, f"The argument of {name}", "a distribution or a matrix of rows", hint)
    centred = rows - g.total(rows, (-2,)) / rows.shape[0]
    return g.matmul(g.transpose(centred), centred) / (rows.shape[0] - 1)


@built_in("cov([1, 2, 3], [2, 4, 7])\ncov(Dirichlet([1, 2]))")
def cov(run: Context, x: Value, y: Value = None) -> Node:
    """The covariance of two vectors or random numbers; the matrix of a law or of columns."""
    matrix = _covariances(run, x, y, "cov")
    return matrix if y is None else g.take(g.flatten(matrix), 1)


@built_in("corr([1, 2, 3], [2, 4, 7])")
def corr(run: Context, x: Value, y: Value = None) -> Node:
    """The correlation of two vectors or random numbers; the matrix of a law or of columns."""
    matrix = _covariances(run, x, y, "corr")
    scales = g.sqrt(g.diagonal(matrix) if matrix.shape else matrix)
    scaled = matrix / (g.outer(scales, scales) if matrix.shape else scales**2)
    problem = Problem("undefined", "The correlation does not exist: a spread is zero or infinite.")
    return existing(run, scaled if y is None else g.take(g.flatten(scaled), 1), [matrix], problem)


def _at_point(name: str, compute: Callable[[Distribution, Node], Node], doc: str) -> None:
    is_density = "pdf" in name

    def body(run: Context, of: Value, x: Value) -> Value:
        found = distribution(run, of, name, allow_words=is_density)
        found = shapes.fitted(found, x) if isinstance(unlabelled(x), Node) else found
        dist = unlabelled(found)
        if not dist.is_proper:
            raise Problem("improper", f"This {dist.name} is improper: it cannot be normalised.")
        if dist.levels:
            point = text.missing_as_nan(run, text.positions_of(run, x, dist.levels))
        else:
            point = coerce.numbers(x, f"The x of {name}")
        rank = len(dist.event_shape) if is_density else 0
        rows, own = (shape[: len(shape) - rank] for shape in (point.shape, dist.shape))
        if point.shape[len(rows) :] != dist.shape[len(own) :] or (rows and own and rows != own):
            raise shapes.unequal(dist.shape, point.shape)
        labels = shapes.common_labels([labels_of(x)[: len(rows)], labels_of(found)[: len(own)]])
        if run.passes and dist.support.discrete and run.offence(g.floor(point) < point):
            run.require_untraced()  # a discrete family takes a variable to be whole
        result = compute(dist, point + 0.0)
        if ever_has_gaps(run, point):
            gaps = g.total(is_missing(point), range(-rank, 0)) > 0
            result = g.where(gaps, math.nan, result)
        problem = Problem("value", f"The {name} of {dist.name} has no value here.")
        return with_labels(existing(run, result, [point], problem), labels)

    body.__name__, body.__doc__ = name, doc
    built_in(f"{name}(Normal(0, 1), 1.96)", elementwise=True)(body)


_at_point("pdf", lambda d, x: d.density(x), "The density at x, or the probability of a discrete x.")
_at_point("logpdf", lambda d, x: d.log_density(x), "The logarithm of pdf.")
_at_point("cdf", lambda d, x: d.cdf(x), "The probability of x or less.")
_at_point("logcdf", lambda d, x: d.log_cdf(x), "The logarithm of cdf, accurate far in the tail.")
_at_point("sf", lambda d, x: d.sf(x), "The probability of more than x.")
_at_point("logsf", lambda d, x: d.log_sf(x), "The logarithm of sf, accurate far in the tail.")


def _law_or_shares(run: Context, x: Value, name: str) -> Distribution:
    if isinstance(plain := unlabelled(x), g.Constant) and plain.ndim == 1:
        x = families.Categorical(run, x)
    return unlabelled(distribution(run, x, name, allow_words=True))


@built_in("entropy(Bernoulli(0.5))")
def entropy(run: Context, of: Value) -> Node:
    """The entropy of a distribution, or of a vector of probabilities, in nats."""
    dist = _law_or_shares(run, of, "entropy")
    return _defined(run, dist.entropy(), "entropy", dist)


@built_in("kl(Normal(0, 1), Normal(1, 2))")
def kl(run: Context, f: Value, other: Value) -> Node:
    """The Kullback-Leibler divergence of f from the other: the mean under f of their log ratio."""
    from bayeslang.queries import divergence

    run.require_untraced()
    first, second = (_law_or_shares(run, x, "kl") for x in (f, other))
    if 0 in first.shape + second.shape:
        raise Problem("value", "kl needs at least one distribution, but these arguments are empty.")
    return _defined(run, divergence.kl(first, second), "divergence", first)


@built_in("sample(Poisson(3), 5)")
def sample(run: Context, of: Value, n: int | None = None) -> Value:
    """n independent draws, or a single one. They repeat from run to run; --seed varies them."""
    run.require_untraced()
    found = distribution(run, of, "sample", allow_words=True)
    dist = unlabelled(found)
    if dist.free:
        hint = "Write predict y ~ F, then draws(y)."
        raise Problem("type", "sample needs known arguments.", hint)
    require_unflagged(dist)
    count = 1 if n is None else n
    g.require_size((*dist.shape, count))
    run.samples_drawn += 1
    rng = run.engine.rng("sample", str(run.samples_drawn))
    drawn = np.moveaxis(dist.sample(rng, max(count, 1))[..., :count], -1, 0)
    node = g.constant(np.array(drawn[0] if n is None else drawn))
    if run.method or is_belief(dist):  # what rests on draws is not as exact as their source
        run.method = roughest([run.method, SIMULATION])
        node = g.Constant(node.value, None, run.method)
    labels = labels_of(found) if n is None else (None, *labels_of(found))
    return with_labels(with_levels(node, dist.levels), labels)


@built_in("family(Beta(2, 3))")
def family(run: Context, of: Value) -> Text:
    """The name of a distribution's family, or "numeric" when it has none."""
    dist = unlabelled(distribution(run, of, "family", allow_words=True))
    return word(dist.name, getattr(dist, "method", None))


@built_in("parameters(Gamma(3, scale = 2))")
def parameters(run: Context, of: Value) -> Value:
    """A distribution's arguments, in the order in which its family takes them."""
    dist = unlabelled(distribution(run, of, "parameters", allow_words=True))
    found = [results.lift(each) for each in dist.parameters().values()]
    if not found:
        hint = "Summarise it with mean, sd or hpd."
        raise Problem("undefined", "This distribution belongs to no named family.", hint)
    if len(found) == 1 and isinstance(found[0], Record):
        return found[0]
    return operators.gather(found, ragged=True)


def _family(run: Context, given: Function) -> Family:
    run.require_untraced()
    if given.family is None:
        raise coerce.wrong(given, "The family", "one with a fixed list of arguments, such as Beta")
    return given.family(run)


@built_in("fit(Exponential, [1, 2, 6])")
def fit(run: Context, family: Function, values: Known) -> Value:
    """The member of a family under which the values are most likely."""
    from bayeslang.queries import fitting

    return fitting.fit(_family(run, family), values)


@built_in("elicit(Normal, [10, 20], [2.5%, 97.5%])")
def elicit(run: Context, family: Function, values: Known, probabilities: Known) -> Value:
    """The member of a family that has these probabilities at or below these values."""
    from bayeslang.queries import fitting

    return fitting.elicit(_family(run, family), np.atleast_1d(values), np.atleast_1d(probabilities))
