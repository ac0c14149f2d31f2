"""The Beta family, and Fisher's F, which is a Beta's scaled odds."""

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions import tails
from bayeslang.distributions.definition import (
    ABOVE_ZERO,
    SHAPE,
    EndArea,
    Form,
    Range,
)
from bayeslang.distributions.family import exists, family
from bayeslang.distributions.positive import near_zero
from bayeslang.distributions.support import POSITIVE, UNIT
from bayeslang.graph import Node
from bayeslang.numerics.roots import TINY


def _beta_kernel(x: Node, a: Node, b: Node) -> Node:
    return g.xlogy(a - 1, x) + g.times(b - 1, f.log_rest(x))


def _beta_mode(a: Node, b: Node) -> Node:
    inside = g.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), a > b)
    return g.where(((a < 1) & (b < 1)) | (g.equal(a, 1) & g.equal(b, 1)), math.nan, inside)


def _beta_end_areas(x: Node, a: Node, b: Node) -> list[EndArea]:
    areas = near_zero(g.log(x), a, g.log(a) + g.lbeta(a, b))
    if x.free and x.bounds[1] <= 1 and not b.free and b.bounds[0] < 1:
        log = b * g.log1p(-x) - g.log(b) - g.lbeta(a, b)
        areas.append(EndArea(g.log1p(-x) < -21, log, upper=True))
    return areas


def _beta_by_size(mean: Node, size: Node) -> tuple[Node, Node]:
    return mean * size, (1 - mean) * size


_PROPORTION = Range("above 0 and below 1", 0, 1, lambda p: (p > 0) & (p < 1))

Beta = family(
    "Beta",
    "A proportion, as after a - 1 successes and b - 1 failures; also by mean = with sd = or "
    "size =, which is a + b. Beta(0, 0) is an improper prior.",
    {"a": SHAPE, "b": SHAPE},
    UNIT,
    log_density=lambda x, a, b: _beta_kernel(x, a, b) - g.lbeta(f.trusted(a), f.trusted(b)),
    large_log_density=lambda x, a, b: (
        f.log_beta_of_logit(a, b, g.log(x), f.log_rest(x)) - g.log(x) - f.log_rest(x)
    ),
    improper=_beta_kernel,
    cdf=lambda x, a, b: tails.beta_cdf(a, b, g.logit(x)),
    sf=lambda x, a, b: tails.beta_cdf(b, a, -g.logit(x)),
    quantile=lambda q, a, b: f.beta_quantile(a, b, q),
    upper_quantile=lambda q, a, b: f.beta_upper_quantile(a, b, q),
    mean=lambda a, b: a / (a + b),
    variance=lambda a, b: a / (a + b) * (b / (a + b)) / (a + b + 1),
    mode=_beta_mode,
    entropy=lambda a, b: (
        f.gamma_entropy(a) + f.gamma_entropy(b) - f.gamma_entropy(a + b) - g.digamma(a + b)
    ),
    draw=lambda noise, shape, *args: noise.draw(
        lambda rng, size, a, b: rng.beta(np.fmax(a, TINY), np.fmax(b, TINY), size), shape, *args
    ),
    affine=lambda shift, c, a, b: (b, a) if g.equals(shift, 1) and g.equals(c, -1) else None,
    kl=lambda a, b, a2, b2: f.dirichlet_kl(g.stack_last([a, b]), g.stack_last([a2, b2])),
    end_areas=_beta_end_areas,
    forms=[
        Form({"mean": _PROPORTION, "size": ABOVE_ZERO}, _beta_by_size),
        Form(
            {"mean": _PROPORTION, "sd": ABOVE_ZERO},
            lambda m, sd: _beta_by_size(m, m * (1 - m) / sd**2 - 1),
        ),
    ],
)


def _large_fisher(x: Node, m: Node, n: Node) -> Node:
    logit = g.log(m / n) + g.log(x)  # of a Beta(m / 2, n / 2)
    return f.log_beta_of_logit(m / 2, n / 2, -g.softplus(-logit), -g.softplus(logit)) - g.log(x)


FisherF = family(
    "FisherF",
    "The ratio of two ChiSquared values, each over its degrees of freedom.",
    dict.fromkeys(["df1", "df2"], ABOVE_ZERO._replace(is_shape=True)),
    POSITIVE,
    log_density=lambda x, m, n: (
        g.xlogy(m / 2 - 1, x)
        + m / 2 * g.log(m / n)
        - (m + n) / 2 * g.softplus(g.log(m / n) + g.log(x))
        - g.lbeta(f.trusted(m) / 2, f.trusted(n) / 2)
    ),
    large_log_density=_large_fisher,
    cdf=lambda x, m, n: tails.beta_cdf(m / 2, n / 2, g.log(m / n) + g.log(x)),
    sf=lambda x, m, n: tails.beta_cdf(n / 2, m / 2, -g.log(m / n) - g.log(x)),
    quantile=lambda q, m, n: (
        n / m * f.beta_quantile(m / 2, n / 2, q) / f.beta_upper_quantile(n / 2, m / 2, q)
    ),
    upper_quantile=lambda q, m, n: (
        n / m * f.beta_upper_quantile(m / 2, n / 2, q) / f.beta_quantile(n / 2, m / 2, q)
    ),
    mean=lambda m, n: exists(n > 2, n / (n - 2)),
    variance=lambda m, n: exists(n > 4, 2 * (n / (n - 2)) ** 2 * (m + n - 2) / m / (n - 4)),
    mode=lambda m, n: g.maximum(1 - 2 / m, 0) * n / (n + 2),
    tail_index=lambda m, n: n / 2,
)
