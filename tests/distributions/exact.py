"""The scalar families in mpmath, with digits enough for arguments from 1e-300 to 1e300."""

import functools
import itertools
import math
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


def LogLogistic(k, s):
    logistic = Logistic(log(s), 1 / k)

    def moment(n):
        return s**n / mp.sincpi(n / k) if k > n else inf

    return Exact(
        lambda x: logistic.log_density(log(x)) - log(x), lambda x: logistic.tails(log(x)),
        lambda: moment(1), lambda: moment(2) - moment(1) ** 2 if k > 2 else inf,
        lambda: log(s) + logistic.entropy(),
    )  # fmt: skip


def _bent(m, s, shape, straight, mean, variance, entropy):
    """The family in which log(1 + shape z) / shape is `straight`."""

    def y(z):
        return mp.log1p(shape * z) / shape if shape else z

    def tails(z):
        return straight.tails(y(z)) if shape * z > -1 else (mp.mpf(shape < 0), mp.mpf(shape > 0))

    def log_density(z):
        return straight.log_density(y(z)) - shape * y(z) if shape * z > -1 else -inf

    mean, variance = mean() if shape < 1 else inf, variance() if shape < HALF else inf
    return _placed(m, s, log_density, tails, mean, variance, lambda: entropy)


def GEV(m, s, shape):
    k = shape if abs(shape) > 1e-100 else mp.mpf(1e-100)
    return _bent(
        m, s, shape, Gumbel(0, 1), lambda: (mp.gamma(1 - k) - 1) / k,
        lambda: (mp.gamma(1 - 2 * k) - mp.gamma(1 - k) ** 2) / k**2, 1 + mp.euler * (1 + shape),
    )  # fmt: skip


def GenPareto(m, s, shape):
    return _bent(
        m, s, shape, Exact(lambda y: -y, _surviving), lambda: 1 / (1 - shape),
        lambda: 1 / (1 - shape) ** 2 / (1 - 2 * shape), 1 + shape,
    )  # fmt: skip


def _erfc(x):
    """mpmath's own overflows far out."""
    if abs(x) < 1e50:
        return mp.erfc(x)
    series = mp.fsum(mp.rf(HALF, n) / (-x * x) ** n for n in range(12))
    return 2 * (x < 0) + exp(-x * x) / x / mp.sqrt(pi) * series


def ExGaussian(m, s, rate):
    def carried(x):
        z, k = (x - m) / s, rate * s
        with mp.extradps(700):
            return exp(k * k / 2 - k * z) * _erfc((k - z) / mp.sqrt(2)) / 2

    def tails(x):
        with mp.extradps(700):
            below, above = (_erfc(sign * (m - x) / s / mp.sqrt(2)) / 2 for sign in (1, -1))
            return below - carried(x), above + carried(x)

    return Exact(
        lambda x: log(rate * carried(x)), tails, lambda: m + 1 / rate, lambda: s**2 + rate**-2
    )


def InvGaussian(m, shape):
    twice = 2 * shape / m

    def tails(x):
        with mp.extradps(700):
            a, b = (mp.sqrt(shape / x / 2) * (x / m + sign) for sign in (-1, 1))
            mirrored = exp(2 * shape / m) * _erfc(b) / 2
            return _erfc(-a) / 2 + mirrored, _erfc(a) / 2 - mirrored

    return Exact(
        lambda x: log(shape / (2 * pi * x**3)) / 2 - shape * (x - m) ** 2 / (2 * m**2 * x),
        tails, lambda: m, lambda: m**3 / shape,
        lambda: log(2 * pi * mp.e * m**3 / shape) / 2 - 1.5 * exp(twice) * mp.e1(twice),
    )  # fmt: skip


@functools.cache
def _gauss():
    nodes = mpmath.calculus.quadrature.GaussLegendre(mp).calc_nodes(3, 100)
    return [((x + 1) / 2, w / 2) for x, w in nodes]


def _falling_area(f, length):
    """Under a function that falls from 0 to this length, on panels that grow fourfold."""
    with mp.workdps(80):
        start, width, total = mp.zero, min(length, mp.one), mp.zero
        while f(width) < f(0) / 3:
            width /= 1024
        while width:
            part = width * mp.fsum(w * f(start + x * width) for x, w in _gauss())
            start, total = start + width, total + part
            width = min(3 * start, length - start) if part > 1e-14 * total else 0
        return total


def SkewNormal(m, s, shape):
    """Its tails are by Owen's integral."""

    def below(z, a):
        rest = _falling_area(
            lambda d: exp(-z * z * d * (abs(a) + d / 2)) / (1 + (abs(a) + d) ** 2), inf
        )
        wedge = exp(-z * z * (1 + a * a) / 2) * rest / pi
        outside = 2 * Normal(0, 1).tails(-abs(z))[0]
        return (wedge if a >= 0 else outside - wedge) + (1 - outside) * (z > 0)

    lean = mp.sqrt(2 / pi) * shape / mp.hypot(1, shape)
    return _placed(
        m, s, lambda z: Normal(0, 1).log_density(z) + log(2 * Normal(0, 1).tails(shape * z)[0]),
        lambda z: (below(z, shape), below(-z, -shape)), lean, 1 - lean**2, None,
    )._replace(entropy=None)  # fmt: skip


def VonMises(loc, k):
    log_scale = log(2 * pi * mp.besseli(0, k))

    def slope(a, b):
        top = min(abs(mp.arg(mp.expj(end - loc))) for end in (a, b))
        area = _falling_area(lambda d: exp(k * (mp.cos(top + d) - mp.cos(top))), b - a)
        return exp(k * mp.cos(top) - log_scale) * area

    def arc(a, b):
        turns = [x for x in (loc % pi - pi, loc % pi) if a < x < b]
        return mp.fsum(itertools.starmap(slope, itertools.pairwise([a, *turns, b])))

    return Exact(
        lambda x: k * mp.cos(x - loc) - log_scale,
        lambda x: (arc(-mp.mpf(math.pi), x), arc(x, mp.mpf(math.pi))),
        entropy=lambda: log_scale - k * mp.besseli(1, k) / mp.besseli(0, k),
    )  # fmt: skip
