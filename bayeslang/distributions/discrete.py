"""Families of whole numbers, and distributions on a finite set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions import sums
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.definition import (
    ABOVE_ZERO,
    ANY,
    AT_LEAST_ZERO,
    COUNT,
    PROBABILITY,
    SHARES,
    WHOLE,
    Range,
    Requirement,
    Spelling,
)
from bayeslang.distributions.family import Family, family
from bayeslang.distributions.positive import Beta
from bayeslang.distributions.support import COUNTS, between, finite
from bayeslang.graph import Array, Node, Shape

_LOGIT = {"logit": Spelling("p", ANY, lambda logit, *_: g.logistic(logit))}
_SUCCESS = PROBABILITY._replace(words="above 0 and at most 1", check=lambda p: p > 0)


def _trials(k: Node, n: Node, p: Node) -> Node:
    """log(p^k (1 - p)^(n - k)), with a logistic link fused in."""
    if p.op == "logistic":
        return k * p.args[0] - n * g.softplus(p.args[0])
    return g.xlogy(k, p) + g.times(n - k, f.log_rest(p))


def _binomial_draw(noise: Noise, shape: Shape, *args: Node) -> Node:
    def draw(rng: np.random.Generator, size: Shape, n: Array, p: Array) -> Array:
        counts = np.nan_to_num(n).clip(0, 2**62).astype(np.int64)
        return rng.binomial(counts, np.nan_to_num(p).clip(0, 1), size)

    return noise.draw(draw, shape, *args)


def _poisson_draw(noise: Noise, shape: Shape, rate: Node) -> Node:
    def draw(rng: np.random.Generator, size: Shape, mean: Array) -> Array:
        return np.where(mean < 1e18, rng.poisson(np.nan_to_num(mean).clip(0, 1e18), size), mean)

    return noise.draw(draw, shape, rate)


def _bernoulli_kl(p: Node, q: Node) -> Node:
    return f.relative_entropy(p, q) + f.relative_entropy(1 - p, 1 - q)


Bernoulli = family(
    "Bernoulli",
    "One trial: 1 with probability p, and 0 otherwise.",
    {"p": PROBABILITY},
    between(0, 1, True),
    log_density=lambda k, p: _trials(k, g.constant(1), p),
    cdf=lambda k, p: 1 - p,
    sf=lambda k, p: p,
    quantile=lambda q, p: g.number(q > 1 - p),
    mean=lambda p: p,
    variance=lambda p: p * (1 - p),
    entropy=lambda p: -g.xlogy(p, p) - g.times(1 - p, f.log_rest(p)),
    spellings=_LOGIT,
    sum_of=lambda added, p: None if p.shape else Binomial(added(1.0), p),
    sum_suffices=(),
    kl=_bernoulli_kl,
)

Binomial: Family = family(
    "Binomial",
    "The number of successes in n trials.",
    {"n": COUNT, "p": PROBABILITY},
    lambda n, p: between(0, n, True),
    log_density=lambda k, n, p: f.log_choose(n, k) + _trials(k, n, p),
    large_log_density=lambda k, n, p: f.log_binomial(k, n - k, p),
    cdf=lambda k, n, p: f.beta_sf(k + 1, n - k, p),
    sf=lambda k, n, p: f.beta_cdf(k + 1, n - k, p),
    mean=lambda n, p: n * p,
    variance=lambda n, p: n * p * (1 - p),
    mode=lambda n, p: g.minimum(g.floor((n + 1) * p), n),
    draw=_binomial_draw,
    spellings=_LOGIT,
    sum_of=lambda added, n, p: None if p.shape else Binomial(added(n), p),
    sum_suffices=("n",),
)

Poisson: Family = family(
    "Poisson",
    "The number of events that come independently at a rate.",
    {"rate": AT_LEAST_ZERO},
    COUNTS,
    log_density=lambda k, rate: g.xlogy(k, rate) - rate - g.lgamma(k + 1),
    large_log_density=f.log_poisson,
    cdf=lambda k, rate: f.gamma_sf(k + 1, rate),
    sf=lambda k, rate: f.gamma_cdf(k + 1, rate),
    mean=lambda rate: rate,
    variance=lambda rate: rate,
    mode=g.floor,
    draw=_poisson_draw,
    spellings={"log_rate": Spelling("rate", ANY, g.exp)},
    sum_of=lambda added, rate: Poisson(added(rate)),
    sum_suffices=(),
    kl=lambda rate, rate2: f.relative_entropy(rate, rate2) - rate + rate2,
)

Geometric = family(
    "Geometric",
    "The number of failures before the first success.",
    {"p": _SUCCESS},
    COUNTS,
    log_density=lambda k, p: _trials(g.constant(1), k + 1, p),
    cdf=lambda k, p: -g.expm1((k + 1) * g.log1p(-p)),
    sf=lambda k, p: g.exp((k + 1) * g.log1p(-p)),
    mean=lambda p: (1 - p) / p,
    variance=lambda p: (1 - p) / p**2,
    mode=lambda p: 0,
    draw=lambda noise, shape, p: g.floor(g.log(noise.uniform(shape)) / g.log1p(-p)),
    sum_of=lambda added, p: None if p.shape else NegBinomial(added(1.0), p),
    sum_suffices=(),
    kl=lambda p, q: _bernoulli_kl(p, q) / p,
)

NegBinomial: Family = family(
    "NegBinomial",
    "The number of failures before success number r: a count more spread out than a Poisson.",
    {"r": ABOVE_ZERO, "p": _SUCCESS},
    COUNTS,
    log_density=lambda k, r, p: (
        g.xlogy(r, p) + g.times(k, f.log_rest(p)) - g.log(k + r) - g.lbeta(r, k + 1)
    ),
    large_log_density=lambda k, r, p: f.log_binomial(r, k, p) - g.log1p(k / r),
    cdf=lambda k, r, p: f.beta_cdf(r, k + 1, p),
    sf=lambda k, r, p: f.beta_sf(r, k + 1, p),
    mean=lambda r, p: r * (1 - p) / p,
    variance=lambda r, p: r * (1 - p) / p**2,
    mode=lambda r, p: g.floor(g.maximum(r - 1, 0) * (1 - p) / p),
    draw=lambda noise, shape, r, p: _poisson_draw(
        noise, shape, noise.gamma(shape, r) * (1 - p) / p
    ),
    spellings={"mean": Spelling("p", AT_LEAST_ZERO, lambda m, r: g.logistic(g.log(r) - g.log(m)))},
    sum_of=lambda added, r, p: None if p.shape else NegBinomial(added(r), p),
    sum_suffices=("r",),
)


def _large_beta_binomial(k: Node, n: Node, a: Node, b: Node) -> Node:
    """Likelihood times prior over posterior, at a p where none of them is tiny."""
    p = (a + k) / (a + b + n)
    return (
        f.log_binomial(k, n - k, p)
        + f.log_beta_density(p, a, b)
        - f.log_beta_density(p, a + k, b + (n - k))
    )


BetaBinomial = family(
    "BetaBinomial",
    "A Binomial whose p is itself drawn from Beta(a, b).",
    {"n": COUNT, "a": ABOVE_ZERO, "b": ABOVE_ZERO},
    lambda n, a, b: between(0, n, True),
    log_density=lambda k, n, a, b: (
        f.log_choose(n, k) + g.lbeta(k + a, n - k + b) - g.lbeta(f.trusted(a), f.trusted(b))
    ),
    large_log_density=_large_beta_binomial,
    mean=lambda n, a, b: n * a / (a + b),
    variance=lambda n, a, b: n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1),
    draw=lambda noise, shape, n, a, b: _binomial_draw(
        noise, shape, n, Beta(a, b).draw(noise, shape)
    ),
)

Hypergeometric = family(
    "Hypergeometric",
    "The number of successes among draws made without replacement.",
    {"population": COUNT, "successes": COUNT, "draws": COUNT},
    lambda size, good, n: between(g.maximum(n + good - size, 0), g.minimum(n, good), True),
    log_density=lambda k, size, good, n: (
        f.log_choose(good, k) + f.log_choose(size - good, n - k) - f.log_choose(size, n)
    ),
    large_log_density=lambda k, size, good, n: (
        f.log_binomial(k, good - k, n / size)
        + f.log_binomial(n - k, size - good - n + k, n / size)
        - f.log_binomial(n, size - n, n / size)
    ),
    mean=lambda size, good, n: n * good / g.maximum(size, 1),
    variance=lambda size, good, n: (
        n * good * (size - good) * (size - n) / g.maximum(size**2 * (size - 1), 1)
    ),
    mode=lambda size, good, n: g.floor((n + 1) * (good + 1) / (size + 2)),
    relation=(
        "neither successes nor draws may exceed the population",
        lambda size, good, n: (good <= size) & (n <= size),
    ),
)

DiscreteUniform = family(
    "DiscreteUniform",
    "Every whole number from lo to hi is equally likely.",
    {"lo": WHOLE, "hi": WHOLE},
    lambda lo, hi: between(lo, hi, True),
    log_density=lambda k, lo, hi: -g.log(hi - lo + 1),
    cdf=lambda k, lo, hi: (k - lo + 1) / (hi - lo + 1),
    sf=lambda k, lo, hi: (hi - k) / (hi - lo + 1),
    quantile=lambda q, lo, hi: g.maximum(lo + g.ceil(q * (hi - lo + 1) - 1e-9) - 1, lo),
    mean=lambda lo, hi: (lo + hi) / 2,
    variance=lambda lo, hi: ((hi - lo + 1) ** 2 - 1) / 12,
    entropy=lambda lo, hi: g.log(hi - lo + 1),
    relation=("lo may not exceed hi", lambda lo, hi: lo <= hi),
    maximum_likelihood=lambda x: (x.min(), x.max()),
)


def _nearest(row: Node, position: Node) -> Node:
    return g.pick(row, g.floor(g.minimum(g.maximum(position, 0), row.shape[-1] - 1)))


def _ordinal_edges(k: Node, eta: Node, cuts: Node) -> tuple[Node, Node]:
    return _nearest(cuts, k - 2) - eta, _nearest(cuts, k - 1) - eta


def _ordinal_log_density(k: Node, eta: Node, cuts: Node) -> Node:
    below, above = _ordinal_edges(k, eta, cuts)
    first, last = k <= 1, k > cuts.shape[-1]
    width = _nearest(g.log(-g.expm1(-_gaps(cuts))), k - 1)
    inner = g.where(first | last, 0.0, width)
    return inner - g.where(first, 0.0, g.softplus(below)) - g.where(last, 0.0, g.softplus(-above))


def _gaps(cuts: Node) -> Node:
    """Each cut less the one before it; the first gap is 1."""
    n = cuts.shape[-1]
    return g.where(np.arange(n) == 0, 1.0, g.matmul(cuts, np.eye(n) - np.eye(n, k=1)))


OrderedLogistic = family(
    "OrderedLogistic",
    "A grade 1..K, with P(y <= k) = logistic(cuts[k] - eta).",
    {"eta": ANY, "cuts": Range("a vector of finite numbers", rank=1)},
    lambda eta, cuts: between(1, cuts.shape[-1] + 1, True),
    log_density=_ordinal_log_density,
    cdf=lambda k, eta, cuts: g.logistic(_ordinal_edges(k, eta, cuts)[1]),
    sf=lambda k, eta, cuts: g.logistic(-_ordinal_edges(k, eta, cuts)[1]),
    relation=("the cuts must rise", lambda eta, cuts: g.reduce("min", _gaps(cuts), (-1,)) >= 0),
)


class Categorical(Distribution):
    """Probabilities, on the last axis, of a sorted list of values."""

    name = "Categorical"
    ranks = (1,)

    def __init__(
        self, p: Node, values: Array = None, levels: tuple[str, ...] | None = None
    ) -> None:
        self.args, self.p, self.levels = (p,), p, levels
        self.values = np.arange(p.shape[-1]) + (levels is None) if values is None else values
        self.support = finite(self.values)

    def with_args(self, args: Sequence[Node]) -> Categorical:
        return Categorical(args[0], self.values, self.levels)

    def parameters(self) -> dict[str, Any]:
        if self.p.ndim > 1 or (not self.levels and self.support.bounds == (1, self.p.size)):
            return {"p": self.p}
        keys = self.levels or self.values.tolist()
        return {"p": {key: g.take(self.p, i) for i, key in enumerate(keys)}}

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.p, SHARES, self.name, "p")

    def log_density(self, x: Node) -> Node:
        at = g.lookup(x, self.values)
        if self.p.op == "take":
            return g.guard(at >= 0, g.log(g.pick(self.p, g.maximum(at, 0))))
        return g.guard(at >= 0, g.pick(g.log(self.p), g.maximum(at, 0)))

    def cdf(self, x: Node) -> Node:
        return g.sum_last(self.p * (g.expand(x) >= self.values))

    def sf(self, x: Node) -> Node:
        return g.sum_last(self.p * (g.expand(x) < self.values))

    def log_cdf(self, x: Node) -> Node:
        return g.log(self.cdf(x))

    def log_sf(self, x: Node) -> Node:
        return g.log(self.sf(x))

    def quantile(self, q: Node) -> Node:
        return sums.first_reaching(self.p, self.values, q)

    def upper_quantile(self, q: Node) -> Node:
        return self.quantile(1 - q)

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return g.sum_last(g.times(self.p, sums.at_each(self.support, function)))

    def mode(self) -> Node:
        return g.take(g.constant(self.values), g.argmax(self.p))


def tally(values: Array, weights: Array, levels: tuple[str, ...] | None = None) -> Categorical:
    """The distribution of weighted values, which may repeat."""
    if levels:
        distinct, which = np.arange(len(levels), dtype=float), values.astype(int)
    else:
        distinct, which = np.unique(values.astype(float), return_inverse=True)
    mass = np.bincount(which, weights, len(distinct))
    return Categorical(g.constant(mass / math.fsum(mass)), distinct, levels)
