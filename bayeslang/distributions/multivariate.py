"""Families of vectors and matrices."""

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions.base import Noise
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.definition import ABOVE_ZERO, COUNT, SHARES, Range, Spelling
from bayeslang.distributions.discrete import Binomial
from bayeslang.distributions.family import exists, family
from bayeslang.distributions.real import Normal, StudentT, student_stretch
from bayeslang.distributions.support import REAL, UNIT, between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape


def _is_covariance(x: Array) -> Array:
    if x.shape[-1] != x.shape[-2]:
        return np.zeros(x.shape, bool)
    scales = np.sqrt(np.abs(np.diagonal(x, 0, -1, -2)))
    symmetric = np.abs(x - x.swapaxes(-1, -2)) <= 1e-8 * scales[..., None] * scales[..., None, :]
    return symmetric & np.isfinite(g.each_matrix(np.linalg.cholesky, x[None])[0])


VECTOR = Range("a vector of finite numbers", rank=1)
COVARIANCE = Range("a symmetric, positive definite matrix", check=_is_covariance, rank=2)
_MATRICES = REAL._replace(structure="covariance")


def _distance(x: Node, centre: Node, spread: Node) -> Node:
    return g.sum_last(g.square(g.row_times(x - centre, g.whitener(spread))))


def _correlated(noise: Noise, shape: Shape, spread: Node) -> Node:
    return g.row_times(noise.normal(shape), g.transpose(g.cholesky(spread)))


def _normal_kl(m: Node, cov: Node, m2: Node, cov2: Node) -> Node:
    trace = g.total(g.inverse(cov2) * cov, (-2, -1))
    return (trace + _distance(m, m2, cov2) - m.shape[-1] + g.log_det(cov2) - g.log_det(cov)) / 2


MvNormal = family(
    "MvNormal",
    "A vector of correlated Normal values.",
    {"mean": VECTOR, "cov": COVARIANCE},
    REAL,
    spellings={"precision": Spelling("cov", COVARIANCE, lambda precision, _: g.inverse(precision))},
    event_shape=lambda m, cov: m.shape[-1:],
    log_density=lambda x, m, cov: (
        -0.5 * _distance(x, m, cov) - 0.5 * g.log_det(cov) - m.shape[-1] * g.LOG_ROOT_TAU
    ),
    mean=lambda m, cov: m,
    mode=lambda m, cov: m,
    covariance=lambda m, cov: cov,
    marginals=lambda m, cov: Normal(m, g.sqrt(g.diagonal(cov))),
    entropy=lambda m, cov: 0.5 * g.log_det(cov) + m.shape[-1] * (g.LOG_ROOT_TAU + 0.5),
    draw=lambda noise, shape, m, cov: m + _correlated(noise, shape, cov),
    kl=_normal_kl,
    maximum_likelihood=lambda x: (x.mean(0), np.atleast_2d(np.cov(x.T, ddof=0))),
)


def _student_constant(df: Node, scale: Node) -> Node:
    half = scale.shape[-1] / 2
    ratio = math.lgamma(half) - g.lbeta(df / 2, half)
    return ratio - half * g.log(math.pi * df) - 0.5 * g.log_det(scale)


def _student_log_density(x: Node, df: Node, m: Node, s: Node) -> Node:
    return _student_constant(df, s) - (df + m.shape[-1]) / 2 * g.log1p(_distance(x, m, s) / df)


MvStudentT = family(
    "MvStudentT",
    "A vector of correlated Student-t values; scale is a matrix.",
    {"df": ABOVE_ZERO, "loc": VECTOR, "scale": COVARIANCE},
    REAL,
    event_shape=lambda df, m, s: m.shape[-1:],
    log_density=lambda x, df, m, s: _student_log_density(x, f.capped(df), m, s),
    mean=lambda df, m, s: exists(g.expand(df) > 1, m, math.nan),
    mode=lambda df, m, s: m,
    covariance=lambda df, m, s: g.as_matrices(exists(df > 2, 1 + 2 / (df - 2), math.nan)) * s,
    marginals=lambda df, m, s: StudentT(g.expand(df), m, g.sqrt(g.diagonal(s))),
    entropy=lambda df, m, s: f.student_surprise(df, m.shape[-1]) - _student_constant(df, s),
    draw=lambda noise, shape, df, m, s: (
        m + _correlated(noise, shape, s) * g.expand(student_stretch(noise, shape[:-1], df))
    ),
)


def _whole(x: Node) -> Node:
    return g.expand(g.sum_last(x))


def _share_covariance(p: Node) -> Node:
    return g.expand(p) * np.eye(p.shape[-1]) - g.outer(p, p)


def _adds_up(x: Node, whole: g.Like) -> Node:
    return g.constant(True) if x.free else g.absolute(g.sum_last(x) - whole) < 1e-8


def _large_dirichlet(x: Node, alpha: Node) -> Node:
    whole = g.sum_last(alpha)
    each = f.log_gamma_of_log(alpha, _whole(alpha) * x, g.log(_whole(alpha)) + g.log(x)) - g.log(x)
    return g.guard(_adds_up(x, 1), g.sum_last(each) - f.log_poisson_peak(whole) - g.log(whole))


def _dirichlet_entropy(alpha: Node) -> Node:
    whole = g.sum_last(alpha)
    gammas = g.sum_last(f.gamma_entropy(alpha)) - f.gamma_entropy(whole)
    return gammas - (alpha.shape[-1] - 1) * g.digamma(whole)


Dirichlet = family(
    "Dirichlet",
    "Shares that add up to 1: the conjugate prior of a Multinomial or a Categorical.",
    {"alpha": Range("a vector of numbers, zero or more", 0, rank=1, is_shape=True)},
    UNIT._replace(structure="simplex"),
    event_shape=lambda alpha: alpha.shape[-1:],
    log_density=lambda x, a: g.guard(
        _adds_up(x, 1), g.sum_last(g.xlogy(a - 1, x)) - f.log_beta_of(f.trusted(a))
    ),
    large_log_density=_large_dirichlet,
    improper=lambda x, a: g.sum_last(g.xlogy(a - 1, x)),
    mean=lambda a: a / _whole(a),
    mode=lambda a: g.where(_whole(a < 1) > 0, math.nan, (a - 1) / _whole(a - 1)),
    covariance=lambda a: _share_covariance(a / _whole(a)) / g.as_matrices(g.sum_last(a) + 1),
    marginals=lambda a: Beta(a, _whole(a) - a),
    entropy=_dirichlet_entropy,
    draw=lambda noise, shape, a: g.softmax(noise.log_gamma(shape, a)),
    kl=f.dirichlet_kl,
)


def _multinomial_draw(noise: Noise, shape: Shape, n: Node, p: Node) -> Node:
    def draw(rng: np.random.Generator, size: Shape, count: Array, shares: Array) -> Array:
        shares = np.moveaxis(shares / shares.sum(-2, keepdims=True), -2, -1)
        return np.moveaxis(
            rng.multinomial(count.astype(int), shares, size[:-2] + size[-1:]), -1, -2
        )

    return noise.draw(draw, shape, n, p)


Multinomial = family(
    "Multinomial",
    "How n trials fall into categories.",
    {"n": COUNT, "p": SHARES},
    lambda n, p: between(0, g.expand(n), True),
    event_shape=lambda n, p: p.shape[-1:],
    log_density=lambda x, n, p: g.guard(
        g.equal(g.sum_last(x), n), g.lgamma(n + 1) + g.sum_last(g.xlogy(x, p) - g.lgamma(x + 1))
    ),
    large_log_density=lambda x, n, p: g.guard(
        g.equal(g.sum_last(x), n),
        g.sum_last(f.log_poisson(x, g.expand(n) * p - x, g.log(g.expand(n)) + g.log(p)))
        - f.log_poisson_peak(n),
    ),
    mean=lambda n, p: g.expand(n) * p,
    covariance=lambda n, p: g.as_matrices(n) * _share_covariance(p),
    marginals=lambda n, p: Binomial(g.expand(n), p),
    draw=_multinomial_draw,
    kl=lambda n, p, n2, q: exists(g.equal(n, n2), n * g.sum_last(f.relative_entropy(p, q))),
    maximum_likelihood=lambda x: (x[0].sum(), x.sum(0) / x.sum()),
)


def wishart_constant(df: Node, n: int) -> Node:
    """The log normaliser of a Wishart whose scale is the identity."""
    gammas = g.sum_last(g.lgamma(g.expand(df) / 2 - np.arange(n) / 2))
    return df * (n * math.log(2) / 2) + n * (n - 1) / 4 * math.log(math.pi) + gammas


def _trace_of_product(a: Node, b: Node) -> Node:
    return g.total(a * b, (-2, -1))


def _diagonal_products(x: Node) -> Node:
    return g.outer(g.diagonal(x), g.diagonal(x))


def _wishart_draw(noise: Noise, shape: Shape, df: Node, scale: Node) -> Node:
    """Bartlett's decomposition."""
    n = shape[-1]
    lengths = g.sqrt(2 * noise.gamma(shape[:-1], (g.expand(df) - np.arange(n)) / 2))
    bartlett = noise.normal(shape) * np.tri(n, k=-1) + g.expand(lengths) * np.eye(n)
    factor = g.matmul(g.cholesky(scale), bartlett)
    return g.matmul(factor, g.transpose(factor))


def _inverse_wishart_variance(df: Node, s: Node) -> Node:
    k = g.as_matrices(df - s.shape[-1])
    spread = (k + 1) * s**2 + (k - 1) * _diagonal_products(s)
    return exists(k > 3, spread / (k * (k - 1) ** 2 * (k - 3)))


def _spare_df(df: Node, s: Node) -> Node:
    spare = df - s.shape[-1] - 1
    return g.as_matrices(exists(spare > 0, spare, math.nan))


_ENOUGH_DF = ("df must exceed the size of the matrix less 1", lambda df, s: df > s.shape[-1] - 1)

Wishart = family(
    "Wishart",
    "A positive definite matrix: the conjugate prior of a precision matrix.",
    {"df": ABOVE_ZERO, "scale": COVARIANCE},
    _MATRICES,
    event_shape=lambda df, s: s.shape[-2:],
    log_density=lambda x, df, s: (
        (df - s.shape[-1] - 1) / 2 * g.log_det(x) - 0.5 * _trace_of_product(g.inverse(s), x)
        - df / 2 * g.log_det(s) - wishart_constant(df, s.shape[-1])
    ),
    mean=lambda df, s: g.as_matrices(df) * s,
    variance=lambda df, s: g.as_matrices(df) * (s**2 + _diagonal_products(s)),
    mode=lambda df, s: _spare_df(df, s) * s,
    draw=_wishart_draw,
    relation=_ENOUGH_DF,
)  # fmt: skip

InvWishart = family(
    "InvWishart",
    "The inverse of a Wishart: the conjugate prior of a covariance matrix.",
    {"df": ABOVE_ZERO, "scale": COVARIANCE},
    _MATRICES,
    event_shape=lambda df, s: s.shape[-2:],
    log_density=lambda x, df, s: (
        -(df + s.shape[-1] + 1) / 2 * g.log_det(x) - 0.5 * _trace_of_product(s, g.inverse(x))
        + df / 2 * g.log_det(s) - wishart_constant(df, s.shape[-1])
    ),
    mean=lambda df, s: s / _spare_df(df, s),
    variance=_inverse_wishart_variance,
    tail_index=lambda df, s: (df - s.shape[-1] + 1) / 2,
    mode=lambda df, s: s / g.as_matrices(df + s.shape[-1] + 1),
    draw=lambda noise, shape, df, s: g.inverse(_wishart_draw(noise, shape, df, g.inverse(s))),
    relation=_ENOUGH_DF,
)  # fmt: skip


def _side(size: Node) -> int:
    if size.free or size.shape or size.bounds[0] < 2:
        raise Problem("value", "The size of LKJ must be a known whole number, 2 or more.")
    return int(g.value_of(size))


def _lkj_log_density(x: Node, size: Node, eta: Node) -> Node:
    """The normaliser is that of Lewandowski, Kurowicka and Joe (2009)."""
    rest = np.arange(1, _side(size))
    b = g.expand(eta) + (rest - 1) / 2
    volume = g.sum_last(rest * g.lbeta(b, 0.5))
    unit = g.constant(True) if x.free else g.sum_last(g.absolute(g.diagonal(x) - 1)) < 1e-8
    return g.guard(unit, g.times(eta - 1, g.log_det(x)) - volume)


def _lkj_draw(noise: Noise, shape: Shape, size: Node, eta: Node) -> Node:
    """The correlations of a Wishart matrix with 2 eta + size - 1 degrees of freedom."""
    matrix = _wishart_draw(noise, shape, 2 * eta + size - 1, g.constant(np.eye(shape[-1])))
    return matrix / g.sqrt(_diagonal_products(matrix))


LKJ = family(
    "LKJ",
    "A correlation matrix. With eta = 1 all are equally likely; a larger eta favours weak ones.",
    {"size": COUNT, "eta": ABOVE_ZERO},
    REAL._replace(structure="correlation"),
    event_shape=lambda size, eta: (_side(size),) * 2,
    log_density=_lkj_log_density,
    mean=lambda size, eta: np.eye(_side(size)),
    variance=lambda size, eta: (1 - np.eye(_side(size))) / g.as_matrices(2 * eta + size - 1),
    mode=lambda size, eta: exists(g.as_matrices(eta) > 1, np.eye(_side(size)), math.nan),
    draw=_lkj_draw,
)
