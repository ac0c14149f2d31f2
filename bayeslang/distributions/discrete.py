"""Families of whole numbers, and distributions on a finite set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions import sums, tails
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.definition import (
    ABOVE_ZERO,
    ANY,
    AT_LEAST_ZERO,
    COUNT,
    PROBABILITY,
    SHARES,
    WHOLE,
    Formula,
    Range,
    Requirement,
    Spelling,
    Tether,
)
from bayeslang.distributions.family import Family, family
from bayeslang.distributions.member import Member
from bayeslang.distributions.support import COUNTS, between, finite
from bayeslang.graph import Array, Node, Shape

_LINKS = {
    "logit": Spelling("p", ANY, lambda eta, *_: g.logistic(eta)),
    "probit": Spelling("p", ANY, lambda eta, *_: g.normal_cdf(eta)),
    "cloglog": Spelling("p", ANY, lambda eta, *_: tails.exponential_cdf(eta)),
}
_REMOTE = 1e8  # a rate at which rounding costs as much as taking the limit does
_SUCCESS = PROBABILITY._replace(words="above 0 and at most 1", check=lambda p: p > 0)


def _trials(k: Node, n: Node, p: Node) -> Node:
    """log(p^k (1 - p)^(n - k)), with a symmetric link fused in."""
    if p.op == "logistic":
        return k * p.args[0] - n * g.softplus(p.args[0])
    if p.op == "normal_cdf" and g.equals(n, 1):
        return g.log_normal_cdf((2 * k - 1) * p.args[0])
    return g.xlogy(k, p) + g.times(n - k, f.log_rest(p))


def _large_binomial(k: Node, n: Node, p: Node) -> Node:
    return f.log_binomial(k, n - k, g.log(p), f.log_rest(p))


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
    spellings=_LINKS,
    sum_of=lambda added, p: None if p.shape else Binomial(added(1.0), p),
    sum_suffices=(),
    kl=_bernoulli_kl,
)


def _held_logit(p: Node) -> Node:
    return f.held_below(g.logit(p), _REMOTE / 100)


def _held_trials(low: Node, high: Node, n: Node, p: Node) -> list[Node] | None:
    """Only under a complementary log-log link do the log odds grow fast enough."""
    is_steep = p.op == "exp" and p.args[0].op == "log_exponential_cdf"
    return [n, g.logistic(_held_logit(p))] if is_steep and g.equals(high < n, True) else None


Binomial: Family = family(
    "Binomial",
    "The number of successes in n trials.",
    {"n": COUNT, "p": PROBABILITY},
    lambda n, p: between(0, n, True),
    log_density=lambda k, n, p: (0 if g.equals(n, 1) else f.log_choose(n, k)) + _trials(k, n, p),
    large_log_density=lambda k, n, p: _large_binomial(k, n, p),
    cdf=lambda k, n, p: tails.beta_cdf(n - k, k + 1, -g.logit(p)),
    sf=lambda k, n, p: tails.beta_cdf(k + 1, n - k, g.logit(p)),
    mean=lambda n, p: n * p,
    variance=lambda n, p: n * p * (1 - p),
    mode=lambda n, p: g.minimum(g.floor((n + 1) * p), n),
    draw=_binomial_draw,
    spellings=_LINKS,
    sum_of=lambda added, n, p: None if p.shape else Binomial(added(n), p),
    sum_suffices=("n",),
    tether=Tether(
        _held_trials,
        lambda low, high, k, n, p: g.times(k - g.floor(high), g.logit(p) - _held_logit(p)),
    ),
)


def _log_held(high: Node, rate: Node) -> Node:
    return f.held_below(
        g.log(rate), g.log(_REMOTE * g.sqrt(g.maximum(high, 0) + 1) + _REMOTE**0.5 * high)
    )


def _held_rate(low: Node, high: Node, rate: Node) -> list[Node] | None:
    is_near = g.equals(high, math.inf) or rate.bounds[1] < _REMOTE
    return None if is_near else [g.exp(_log_held(high, rate))]


Poisson: Family = family(
    "Poisson",
    "The number of events that come independently at a rate.",
    {"rate": AT_LEAST_ZERO},
    COUNTS,
    log_density=lambda k, rate: g.xlogy(k, rate) - rate - g.lgamma(k + 1),
    large_log_density=lambda k, rate: f.log_poisson(k, rate - k, g.log(rate)),
    cdf=lambda k, rate: tails.gamma_sf(k + 1, rate, g.log(rate)),
    sf=lambda k, rate: tails.gamma_cdf(k + 1, rate, g.log(rate)),
    mean=lambda rate: rate,
    variance=lambda rate: rate,
    mode=g.floor,
    draw=_poisson_draw,
    spellings={"log_rate": Spelling("rate", ANY, g.exp)},
    tether=Tether(
        _held_rate,
        lambda low, high, k, rate: g.times(g.log(rate) - _log_held(high, rate), k - g.floor(high)),
    ),
    sum_of=lambda added, rate: Poisson(added(rate)),
    sum_suffices=(),
    kl=lambda rate, to: f.log_poisson_peak(rate) - f.log_poisson(rate, to - rate, g.log(to)),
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


def _failures(terms: Formula) -> dict[str, Formula]:
    """A negative binomial's formulas; `terms` turns its arguments into r, log p and log(1 - p)."""

    def log_density(k: Node, r: Node, log_p: Node, log_q: Node) -> Node:
        return g.log_multichoose(g.log(r), k) + g.times(r, log_p) + g.times(k, log_q)

    def draw(noise: Noise, shape: Shape, r: Node, log_p: Node, log_q: Node) -> Node:
        return _poisson_draw(noise, shape, g.times(noise.gamma(shape, r), g.exp(log_q - log_p)))

    def of_arguments(formula: Formula) -> Formula:
        return lambda *given: formula(*given[:-2], *terms(*given[-2:]))

    formulas: dict[str, Formula] = {
        "log_density": log_density,
        "large_log_density": lambda k, r, *logs: f.log_binomial(r, k, *logs) - g.log1p(k / r),
        "cdf": lambda k, r, log_p, log_q: tails.beta_cdf(r, k + 1, log_p - log_q),
        "sf": lambda k, r, log_p, log_q: tails.beta_cdf(k + 1, r, log_q - log_p),
        "draw": draw,
    }
    return {name: of_arguments(formula) for name, formula in formulas.items()}


def _terms_by_mean(r: Node, mean: Node) -> tuple[Node, Node, Node]:
    r = f.capped(r)
    logit = g.log(r) - g.log(mean)
    return r, -g.softplus(-logit), -g.softplus(logit)


def _by_its_mean(r: Node, p: Node | None = None, mean: Node | None = None) -> Member | None:
    """Near the Poisson limit p is rounded to 1, so a mean is kept, also from r / (r + mean)."""
    if p is not None and p.op == "divide" and p.args[1].op == "add":
        share, whole = p.args[0], list(p.args[1].args)
        if share in whole:
            whole.remove(share)
            known, powers = g.powers_of(r * whole[0] / share)
            mean = known * g.product_of(powers)
    return None if mean is None else NegBinomialByMean(r, mean)


NegBinomial: Family = family(
    "NegBinomial",
    "The number of failures before success number r: a count more spread out than a Poisson.",
    {"r": ABOVE_ZERO, "p": _SUCCESS},
    COUNTS,
    mean=lambda r, p: r * (1 - p) / p,
    variance=lambda r, p: r * (1 - p) / p / p,
    mode=lambda r, p: g.floor(g.maximum(r - 1, 0) * (1 - p) / p),
    spellings={"mean": Spelling("p", AT_LEAST_ZERO, lambda mean, r: r / (r + mean))},
    restated=_by_its_mean,
    sum_of=lambda added, r, p: None if p.shape else NegBinomial(added(r), p),
    sum_suffices=("r",),
    **_failures(lambda r, p: (r, g.log(p), f.log_rest(p))),
)

NegBinomialByMean: Family = replace(
    NegBinomial,
    arguments={"r": ABOVE_ZERO, "mean": AT_LEAST_ZERO},
    spellings={},
    parameters=lambda r, mean: {"r": r, "p": r / (r + mean)},
    mean=lambda r, mean: mean,
    variance=lambda r, mean: mean + mean * (mean / r),
    mode=lambda r, mean: g.floor(g.maximum(mean - mean / r, 0)),
    sum_of=lambda added, r, mean: (
        None if r.shape or mean.shape else NegBinomialByMean(added(r), added(mean))
    ),
    **_failures(_terms_by_mean),  # type: ignore[arg-type]
)


def _beta_binomial(k: Node, n: Node, a: Node, b: Node) -> Node:
    ways = g.log_multichoose(g.log(a), k) + g.log_multichoose(g.log(b), n - k)
    return ways - g.log_multichoose(g.log_add_exp(g.log(a), g.log(b)), n)


def _large_beta_binomial(k: Node, n: Node, a: Node, b: Node) -> Node:
    """Likelihood times prior over posterior, at a p where none of them is tiny."""
    wins, losses = a + k, b + (n - k)
    logs = -g.log1p(losses / wins), -g.log1p(wins / losses)
    ratio = f.log_beta_of_logit(a, b, *logs) - f.log_beta_of_logit(wins, losses, *logs)
    return g.where(n > g.STIRLING, f.log_binomial(k, n - k, *logs) + ratio, math.nan)


def _beta_binomial_variance(n: Node, a: Node, b: Node) -> Node:
    return n / (1 + b / a) / (1 + a / b) * (1 + (n - 1) / (a + b + 1))


BetaBinomial = family(
    "BetaBinomial",
    "A Binomial whose p is itself drawn from Beta(a, b).",
    {"n": COUNT, "a": ABOVE_ZERO, "b": ABOVE_ZERO},
    lambda n, a, b: between(0, n, True),
    log_density=_beta_binomial,
    large_log_density=_large_beta_binomial,
    mean=lambda n, a, b: n * (a / (a + b)),
    variance=_beta_binomial_variance,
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
        _large_binomial(k, good, n / size)
        + _large_binomial(n - k, size - good, n / size)
        - _large_binomial(n, size, n / size)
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


def _logistic_grade(k: Node, eta: Node, cuts: Node) -> Node:
    below, above = _ordinal_edges(k, eta, cuts)
    first, last = k <= 1, k > cuts.shape[-1]
    width = _nearest(g.log(-g.expm1(-_gaps(cuts))), k - 1)
    inner = g.where(first | last, 0.0, width)
    return inner - g.where(first, 0.0, g.softplus(below)) - g.where(last, 0.0, g.softplus(-above))


def _probit_grade(k: Node, eta: Node, cuts: Node) -> Node:
    """The difference of two areas, taken in the tail where they are small."""
    below, above = _ordinal_edges(k, eta, cuts)
    first, last = k <= 1, k > cuts.shape[-1]
    is_upper = last | (~first & (below + above > 0))
    inner, outer = g.where(is_upper, -below, above), g.where(is_upper, -above, below)
    larger, smaller = g.log_normal_cdf(inner), g.log_normal_cdf(outer)
    return larger + g.log(-g.expm1(g.guard(~(first | last), smaller - larger)))


def _gaps(cuts: Node) -> Node:
    """Each cut less the one before it; the first gap is 1."""
    n = cuts.shape[-1]
    return g.where(np.arange(n) == 0, 1.0, g.matmul(cuts, np.eye(n) - np.eye(n, k=1)))


def _ordered(name: str, doc: str, cdf: g.Operation, log_density: Formula) -> Family:
    """The grades that cuts make of eta plus symmetric noise with this cdf."""
    return family(
        name,
        doc,
        {"eta": ANY, "cuts": Range("a vector of finite numbers", rank=1)},
        lambda eta, cuts: between(1, cuts.shape[-1] + 1, True),
        log_density=log_density,
        cdf=lambda k, eta, cuts: cdf(_ordinal_edges(k, eta, cuts)[1]),
        sf=lambda k, eta, cuts: cdf(-_ordinal_edges(k, eta, cuts)[1]),
        relation=("the cuts must rise", lambda eta, cuts: g.reduce("min", _gaps(cuts), (-1,)) >= 0),
    )


OrderedLogistic = _ordered(
    "OrderedLogistic",
    "A grade 1..K, with P(y <= k) = logistic(cuts[k] - eta).",
    g.logistic,
    _logistic_grade,
)

OrderedProbit = _ordered(
    "OrderedProbit",
    "A grade 1..K, with P(y <= k) = cdf(Normal(eta, 1), cuts[k]).",
    g.normal_cdf,
    _probit_grade,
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
