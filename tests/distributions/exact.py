"""The scalar families in mpmath, with digits enough for arguments from 1e-300 to 1e300."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath

mp = mpmath.mp.clone()
mp.dps = 360
log, exp, lgamma, psi, inf, pi = mp.log, mp.exp, mp.loggamma, mp.digamma, mp.inf, mp.pi
HALF, BEYOND = mp.mpf(0.5), mp.mpf("1e310")


class TooSlow(Exception):
    """A continued fraction in the very bulk of a huge shape."""


class Exact(NamedTuple):
    """`tails` gives P(X <= x) and P(X > x); a moment is a function, so that it is made if asked."""

    log_density: Callable
    tails: Callable
    mean: Callable = None
    variance: Callable = None
    entropy: Callable = None


def lbeta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def lchoose(n, k):
    return -log(n + 1) - lbeta(k + 1, n - k + 1)


def _area(front, first, terms):
    """front / (first + a1 / (b1 + …)) and its complement, by Lentz's method."""
    value, c, d = first, first, 0
    for m in range(1, 1500):
        a, b = terms(m)
        d, c = 1 / (b + a * d), b + a / c
        value *= c * d
        if abs(c * d - 1) < 1e-75 * min(1, abs(1 - front / value)):
            return front / value, 1 - front / value
    raise TooSlow


def gamma_tails(a, x):
    """DLMF 8.9.1 and 8.9.2."""
    front = exp(a * log(x) - x - lgamma(a))
    if x > a + 1:
        return _area(front, x + 1 - a, lambda m: (m * (a - m), x + 2 * m + 1 - a))[::-1]
    return _area(front, a, lambda m: (-(a + m // 2) * x if m % 2 else m // 2 * x, a + m))


def beta_tails(a, b, x, y):
    """DLMF 8.17.22, for y = 1 - x, with its terms taken two at a time."""
    if x * (b + 1) > y * (a + 1):
        return beta_tails(b, a, y, x)[::-1]

    def odd(m):
        return -(a + m) * (a + b + m) * x / (a + 2 * m) / (a + 2 * m + 1)

    def terms(m):
        even = m * (b - m) * x / (a + 2 * m - 1) / (a + 2 * m)
        return -odd(m - 1) * even, 1 + even + odd(m)

    return _area(exp(a * log(x) + b * log(y) - lbeta(a, b)) / a, 1 + odd(0), terms)


def _symmetric(z, both):
    return (both / 2, 1 - both / 2)[:: 1 if z < 0 else -1]


def _surviving(hazard):
    if hazard > BEYOND:
        return mp.one, mp.zero
    return -mp.expm1(-hazard), exp(-hazard)


def _placed(m, s, log_density, tails, mean, variance, entropy):
    return Exact(
        lambda x: log_density((x - m) / s) - log(s),
        lambda x: tails((x - m) / s),
        lambda: m + s * mean,
        lambda: s**2 * variance,
        lambda: log(s) + entropy(),
    )


def Normal(m, s):
    def tails(z):
        return _symmetric(z, gamma_tails(HALF, z**2 / 2)[1] if z else mp.one)

    return _placed(
        m, s, lambda z: -(z**2 + log(2 * pi)) / 2, tails, 0, 1, lambda: log(2 * pi * mp.e) / 2
    )


def StudentT(df, m, s):
    def tails(z):
        shares = df / (df + z**2), z**2 / (df + z**2)
        return _symmetric(z, beta_tails(df / 2, HALF, *shares)[0] if z else mp.one)

    half, top = (df + 1) / 2, -lbeta(df / 2, HALF) - log(df) / 2
    return _placed(
        m, s, lambda z: top - half * mp.log1p(z**2 / df), tails,
        0 if df > 1 else mp.nan, df / (df - 2) if df > 2 else inf if df > 1 else mp.nan,
        lambda: half * (psi(half) - psi(df / 2)) - top,
    )  # fmt: skip


def Cauchy(m, s):
    return StudentT(mp.one, m, s)


def Laplace(m, s):
    def tails(z):
        return _symmetric(z, _surviving(abs(z))[1])

    return _placed(m, s, lambda z: -abs(z) - log(2), tails, 0, 2, lambda: 1 + log(2))


def Logistic(m, s):
    return _placed(
        m, s, lambda z: -abs(z) - 2 * mp.log1p(exp(-abs(z))),
        lambda z: (1 / (1 + exp(-z)), 1 / (1 + exp(z))), 0, pi**2 / 3, lambda: 2,
    )  # fmt: skip


def Gumbel(m, s):
    return _placed(
        m, s, lambda z: -z - exp(-z), lambda z: _surviving(exp(-z))[::-1],
        mp.euler, pi**2 / 6, lambda: 1 + mp.euler,
    )  # fmt: skip


def Uniform(lo, hi):
    return _placed(lo, hi - lo, lambda z: 0, lambda z: (z, 1 - z), HALF, HALF / 6, lambda: 0)


def GenGamma(a, s, p):
    def moment(k):
        return s**k * exp(lgamma(a + k / p) - lgamma(a)) if a + k / p > 0 else inf

    def tails(x):
        z = (x / s) ** p
        return (gamma_tails(a, z) if z < BEYOND else (mp.one, mp.zero))[:: 1 if p > 0 else -1]

    return Exact(
        lambda x: a * p * log(x / s) - (x / s) ** p + log(abs(p) / x) - lgamma(a),
        tails,
        lambda: moment(1),
        lambda: moment(2) - moment(1) ** 2 if moment(2) < inf else inf,
        lambda: a + lgamma(a) + (1 / p - a) * psi(a) + log(s / abs(p)),
    )


def Gamma(a, rate=None, scale=None, mean=None):
    return GenGamma(a, scale or (mean / a if mean else 1 / rate), mp.one)


def InvGamma(a, scale):
    return GenGamma(a, scale, -mp.one)


def ChiSquared(df):
    return Gamma(df / 2, HALF)


def ScaledInvChiSquared(df, scale):
    return InvGamma(df / 2, df * scale**2 / 2)


def FisherF(m, n):
    a, b = m / 2, n / 2
    return Exact(
        lambda x: a * log(m * x / n) - log(x) - (a + b) * mp.log1p(m * x / n) - lbeta(a, b),
        lambda x: beta_tails(a, b, m * x / (m * x + n), n / (m * x + n)),
        lambda: n / (n - 2) if n > 2 else inf,
        lambda: 2 * n**2 * (m + n - 2) / (m * (n - 2) ** 2 * (n - 4)) if n > 4 else inf,
    )


def Exponential(rate=None, mean=None):
    return Gamma(mp.one, rate or 1 / mean)


def Weibull(shape, scale=None, rate=None):
    return GenGamma(mp.one, scale or rate ** (-1 / shape), shape)


def HalfNormal(scale):
    return GenGamma(HALF, scale * mp.sqrt(2), mp.mpf(2))


def HalfCauchy(s):
    return Exact(
        lambda x: log(2 / pi / s / (1 + (x / s) ** 2)),
        lambda x: (2 / pi * mp.atan(x / s), 2 / pi * mp.atan(s / x)),
        lambda: inf, lambda: inf, lambda: log(2 * pi * s),
    )  # fmt: skip


def LogNormal(m, s):
    normal = Normal(m, s)
    return Exact(
        lambda x: normal.log_density(log(x)) - log(x), lambda x: normal.tails(log(x)),
        lambda: exp(m + s**2 / 2), lambda: mp.expm1(s**2) * exp(2 * m + s**2),
        lambda: m + normal.entropy(),
    )  # fmt: skip


def Pareto(a, s):
    return Exact(
        lambda x: log(a / x) + a * log(s / x), lambda x: _surviving(a * log(x / s)),
        lambda: a * s / (a - 1) if a > 1 else inf,
        lambda: (s / (a - 1)) ** 2 * a / (a - 2) if a > 2 else inf,
        lambda: log(s / a) + 1 + 1 / a,
    )  # fmt: skip


def Beta(a, b):
    return Exact(
        lambda x: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - lbeta(a, b),
        lambda x: beta_tails(a, b, x, 1 - x),
        lambda: a / (a + b),
        lambda: a * b / (a + b) ** 2 / (a + b + 1),
        lambda: lbeta(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b),
    )


def _chances(p=None, logit=None, probit=None, cloglog=None):
    if logit is not None:
        return Logistic(0, 1).tails(logit)
    if probit is not None:
        return Normal(0, 1).tails(probit)
    return (p, 1 - p) if cloglog is None else _surviving(exp(cloglog))


def Binomial(n, p=None, **link):
    p, q = _chances(p, **link)
    return Exact(
        lambda k: lchoose(n, k) + k * log(p) + (n - k) * log(q),
        lambda k: beta_tails(n - k, k + 1, q, p) if k < n else (mp.one, mp.zero),
        lambda: n * p,
        lambda: n * p * q,
        (lambda: -p * log(p) - q * log(q)) if n == 1 else None,
    )


def Bernoulli(p=None, **link):
    return Binomial(mp.one, p, **link)


def Poisson(rate=None, log_rate=None):
    rate = exp(log_rate) if rate is None else rate
    return Exact(
        lambda k: k * log(rate) - rate - lgamma(k + 1),
        lambda k: gamma_tails(k + 1, rate)[::-1],
        lambda: rate,
        lambda: rate,
    )


def NegBinomial(r, p=None, mean=None):
    p, q = (p, 1 - p) if mean is None else (r / (r + mean), mean / (r + mean))
    log_p = log(p) if p < q else mp.log1p(-q)
    return Exact(
        lambda k: -log(k + r) - lbeta(r, k + 1) + r * log_p + k * log(q),
        lambda k: beta_tails(r, k + 1, p, q),
        lambda: r * q / p,
        lambda: r * q / p**2,
    )


def Geometric(p):
    return NegBinomial(mp.one, p)


def _listed(log_mass, low, high):
    masses = {k: exp(log_mass(mp.mpf(k))) for k in range(int(low), int(high) + 1)}

    def expect(function):
        return mp.fsum(mass * function(k) for k, mass in masses.items())

    return Exact(
        log_mass,
        lambda x: (expect(lambda k: k <= x), expect(lambda k: k > x)),
        lambda: expect(lambda k: k),
        lambda: expect(lambda j: expect(lambda k: (j - k) ** 2)) / 2,
        lambda: -expect(lambda k: log(masses[k])),
    )


def BetaBinomial(n, a, b):
    return _listed(lambda k: lchoose(n, k) + lbeta(k + a, n - k + b) - lbeta(a, b), 0, n)


def Hypergeometric(size, good, n):
    def log_mass(k):
        return lchoose(good, k) + lchoose(size - good, n - k) - lchoose(size, n)

    return _listed(log_mass, max(n + good - size, 0), min(n, good))


def DiscreteUniform(lo, hi):
    n = hi - lo + 1
    return Exact(
        lambda k: -log(n), lambda k: ((k - lo + 1) / n, (hi - k) / n),
        lambda: (lo + hi) / 2, lambda: (n**2 - 1) / 12, lambda: log(n),
    )  # fmt: skip
