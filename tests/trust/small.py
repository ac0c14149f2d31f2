"""Random models with one or two continuous parameters."""

import numpy as np
from scipy import special, stats

from tests.trust import parts
from tests.trust.oracle import Axis
from tests.trust.parts import (
    Case,
    between,
    pick,
    positive_prior,
    prior,
    real_prior,
    rows,
    size,
    text,
    unit_prior,
    units,
)


def either(rng, script, log_joint, first, second, row_logs=None, **rest):
    """A case about one of two parameters, each given as (name, prior, shift, scale)."""
    swapped = rng.random() < 0.5
    (name, asked, shift, scale), other = (second, first[1]) if swapped else (first, second[1])

    def log_density(x, y):
        return asked.log(x) + other.log(y) + (log_joint(y, x) if swapped else log_joint(x, y))

    if row_logs:
        rest["row_logs"] = (lambda x, y: row_logs(y, x)) if swapped else row_logs
    return Case(
        script, name, log_density, asked.axis, asked.value, other.axis, shift, scale, **rest
    )


def in_units(y, shift, scale):
    """The data as text, what the oracle sees of them after rounding, and what that changes."""
    written = shift + scale * y
    effects = {"log_units": -y.size * np.log(scale), "rounding": np.spacing(abs(shift)) / scale}
    return text(written), (written - shift) / scale, effects


def one_parameter(rng):
    make, families = pick(
        rng,
        [(positive_prior, parts.OF_POSITIVE)] * 2
        + [(unit_prior, parts.OF_UNIT), (real_prior, parts.OF_REAL)],
    )
    x, family = make(rng), pick(rng, families)
    y = family.draw(rng, size(rng, 1, 60), x.value)
    script = f"param x {x.text}\nobserve {text(y)} ~ {family.written.format('x')}"
    case = Case(script, "x", lambda v: x.log(v) + family.log(y, rows(v)), x.axis, x.value)
    return case._replace(row_logs=lambda v: family.each(y, rows(v)))


def location(rng):
    """With Cauchy data there may be several peaks, and with Laplace data there are corners."""
    shift, scale = units(rng)
    m, family = real_prior(rng, shift, scale, 8), pick(rng, [*parts.LOCATION_SCALE, parts.LAPLACE])
    written, y, effects = in_units(family.draw(rng, size(rng, 1, 12), m.value, 1), shift, scale)
    script = f"param m {m.text}\nobserve {written} ~ {family.written.format('m', scale)}"
    return Case(
        script,
        "m",
        lambda v: m.log(v) + family.log(y, rows(v), 1),
        m.axis,
        m.value,
        None,
        shift,
        scale,
        **effects,
    )


def location_and_scale(rng):
    shift, scale = units(rng)
    m, s = real_prior(rng, shift, scale), positive_prior(rng, scale)
    family = pick(rng, parts.LOCATION_SCALE)
    written, y, effects = in_units(
        family.draw(rng, size(rng, 4, 20), m.value, s.value), shift, scale
    )
    effects["rounding"] /= min(s.value, 1)
    script = (
        f"param m {m.text}\nparam s {s.text}\nobserve {written} ~ {family.written.format('m', 's')}"
    )
    return either(
        rng,
        script,
        lambda m, s: family.log(y, rows(m), rows(s)),
        ("m", m, shift, scale),
        ("s", s, 0, scale),
        **effects,
    )


def reference_priors(rng):
    """Improper priors, which leave Student-t tails."""
    shift, scale = units(rng)
    written, y, effects = in_units(rng.normal(size=size(rng, 5, 20)), shift, scale)
    sigma, power = pick(rng, [("density(1 / s)", 1), ("jeffreys", 1), ("flat", 0)])
    m, s = (
        parts.Prior("", np.zeros_like, Axis(y.mean())),
        parts.Prior("", lambda s: -power * np.log(s), Axis(1, 0)),
    )
    script = f"param m ~ flat\nparam s in (0, inf) ~ {sigma}\nobserve {written} ~ Normal(m, s)"
    normal = parts.LOCATION_SCALE[0]
    case = either(
        rng,
        script,
        lambda m, s: normal.log(y, rows(m), rows(s)),
        ("m", m, shift, scale),
        ("s", s, 0, scale),
        **effects,
    )
    return case._replace(drawn=None, log_units=None)


def vague_priors(rng):
    """Those of the BUGS tradition, which are proper but reach absurd values."""
    tiny, wide = pick(rng, [0.1, 0.01, 0.001]), pick(rng, [30, 1000])
    m = parts.Prior(f"~ Normal(0, {wide})", stats.norm(0, wide).logpdf, Axis(1))
    written, law = pick(
        rng,
        [
            (f"Gamma({tiny}, {tiny})", stats.gamma(tiny, scale=1 / tiny)),
            (f"Exponential({tiny})", stats.expon(scale=1 / tiny)),
            (f"HalfNormal({wide})", stats.halfnorm(scale=wide)),
        ],
    )
    t, family = parts.Prior(f"~ {written}", law.logpdf, Axis(1, 0)), pick(rng, parts.OF_TWO)
    y = family.draw(rng, size(rng, 10, 30), 1, 2)
    script = f"param m {m.text}\nparam t {t.text}\n"
    script += f"observe {text(y)} ~ {family.written.format('m', 't')}"
    case = either(
        rng, script, lambda m, t: family.log(y, rows(m), rows(t)), ("m", m, 0, 1), ("t", t, 0, 1)
    )
    return case._replace(drawn=None)


def link(rng):
    a, b, family = real_prior(rng, widest=1), real_prior(rng, widest=1), pick(rng, parts.OF_REAL)
    x = np.round(rng.normal(pick(rng, [0, 1]), 0.6, size(rng, 4, 25)), 2)
    y = family.draw(rng, len(x), a.value + b.value * x)
    script = f"""
        param a {a.text}
        param b {b.text}
        data x = {text(x)}
        observe {text(y)} ~ {family.written.format("a + b * x")}
    """
    return either(
        rng,
        script,
        lambda a, b: family.log(y, rows(a) + rows(b) * x),
        ("a", a, 0, 1),
        ("b", b, 0, 1),
        lambda a, b: family.each(y, rows(a) + rows(b) * x),
    )


def ratio(rng):
    """A function of two parameters that are independent given the data."""
    a, b, counts = positive_prior(rng), positive_prior(rng), parts.OF_POSITIVE[0]
    ya, yb = (counts.draw(rng, size(rng, 3, 12), p.value) for p in (a, b))
    script = f"""
        param a {a.text}
        param b {b.text}
        observe {text(ya)} ~ Poisson(3 * a)
        observe {text(yb)} ~ Poisson(3 * b)
    """

    is_a_sharper = ya.sum() > yb.sum()  # integrating over that one, the oracle meets no ridge

    def log_density(x, other):
        u, v = (other, other / np.exp(x)) if is_a_sharper else (other * np.exp(x), other)
        log_jacobian = np.log(u * v / other)
        return (
            a.log(u) + b.log(v) + counts.log(ya, rows(u)) + counts.log(yb, rows(v)) + log_jacobian
        )

    drawn = np.log(a.value / b.value)
    return Case(script, "log(a / b)", log_density, Axis(drawn), drawn, Axis(1, 0))


def forecast(rng):
    m, family = (
        real_prior(rng),
        pick(rng, [f for f in parts.LOCATION_SCALE if f.scipy is not stats.cauchy]),
    )
    new, *y = family.draw(rng, size(rng, 3, 12), m.value, 1)
    written = family.written.format("m", 1)
    script = f"param m {m.text}\nobserve {text(y)} ~ {written}\npredict next ~ {written}"

    def log_density(x, v):
        return m.log(v) + family.log(y, rows(v), 1) + family.log(rows(x), rows(v), 1)

    return Case(script, "next", log_density, Axis(new), new, m.axis)


def censored(rng):
    """Lifetimes known only to exceed a limit: as a family, or as events about forecasts."""
    s, shape, limit = positive_prior(rng), between(rng, 0.8, 3), between(rng, 0.5, 2)
    family, lifetime = pick(
        rng,
        [
            (f"Weibull({shape}, s)", stats.weibull_min),
            (f"LogNormal(log(s), {shape})", stats.lognorm),
        ],
    )
    y = lifetime.rvs(shape, 0, s.value, size(rng, 3, 15), random_state=rng)
    seen, late = y[y < limit], int((y >= limit).sum())
    script = f"param s {s.text}\n"
    if late and len(seen) and rng.random() < 0.6:
        script += f"""
            observe {text(seen)} ~ {family}
            predict late[{late}] ~ {family}
            observe late > {limit}
        """
    else:
        script += f"observe {text(y.clip(0, limit))} ~ Censored({family}, 0, {limit})"

    def log_density(v):
        beyond = late * lifetime.logsf(limit, shape, 0, v)
        return s.log(v) + lifetime.logpdf(seen, shape, 0, rows(v)).sum(-1) + beyond

    return Case(script, "s", log_density, s.axis, s.value)


def truncated(rng):
    m, low = prior(rng, "~ Normal(0, 1.5)", stats.norm, scale=1.5), round(rng.normal(), 1)
    family = parts.Family("", stats.truncnorm, lambda m: (low - m, np.inf, m))
    y = family.draw(rng, size(rng, 2, 10), m.value)
    script = f"param m {m.text}\nobserve {text(y)} ~ Truncated(Normal(m, 1), {low}, inf)"
    return Case(script, "m", lambda v: m.log(v) + family.log(y, rows(v)), m.axis, m.value)


def endpoint(rng):
    """The data bound the parameter."""
    shape = between(rng, 3, 8)
    top = pick(rng, [prior(rng, f"~ Pareto({shape}, 1)", stats.pareto, shape), positive_prior(rng)])
    y = rng.uniform(0, top.value, size(rng, 2, 20))
    script = f"param top {top.text}\nobserve {text(y)} ~ Uniform(0, top)"
    axis = top.axis._replace(low=max(top.axis.low, y.max()))
    return Case(script, "top", lambda v: top.log(v) - len(y) * np.log(v), axis, top.value)


def ordered(rng):
    """Two means, whose order is known."""
    low, high = np.sort(rng.normal(0, 2, 2))
    ya, yb = (rng.normal(m, 1, size(rng, 1, 6)) for m in (low, high))
    script = f"""
        param m[2] in ordered ~ Normal(0, 2)
        observe {text(ya)} ~ Normal(m[1], 1)
        observe {text(yb)} ~ Normal(m[2], 1)
    """
    normal = parts.LOCATION_SCALE[0]

    def log_density(gap, m):
        priors = np.log(2) + stats.norm.logpdf(m, 0, 2) + stats.norm.logpdf(m + gap, 0, 2)
        return priors + normal.log(ya, rows(m), 1) + normal.log(yb, rows(m + gap), 1)

    return Case(script, "m[2] - m[1]", log_density, Axis(high - low, 0), high - low, Axis(low))


def two_peaks(rng):
    """Only the square is seen, so each sign has a peak, of its own weight."""
    centre, noise = round(rng.uniform(0, 1), 2), between(rng, 0.3, 2)
    m = prior(rng, f"~ Normal({centre}, 2)", stats.norm, loc=centre, scale=2)
    y = rng.normal(m.value**2, noise, size(rng, 1, 5))
    script = f"param m {m.text}\nobserve {text(y)} ~ Normal(m ^ 2, {noise})"
    normal = parts.LOCATION_SCALE[0]
    return Case(
        script, "m", lambda v: m.log(v) + normal.log(y, rows(v) ** 2, noise), Axis(0), m.value
    )


def mixture(rng):
    """As a family, or with a label for each row."""
    w, m = unit_prior(rng), prior(rng, "~ Normal(2, 1.5)", stats.norm, loc=2, scale=1.5)
    count = size(rng, 4, 20)
    y = rng.normal(m.value * (rng.random(count) < w.value), 1)
    script = f"param w {w.text}\nparam m {m.text}\n" + pick(
        rng,
        [
            f"observe {text(y)} ~ Mixture([w, 1 - w], [Normal(m, 1), Normal(0, 1)])",
            f"param z[{count}] ~ Bernoulli(w)\nobserve {text(y)} ~ Normal(z * m, 1)",
        ],
    )

    def log_joint(w, m):
        return np.log(rows(w) * stats.norm.pdf(y, rows(m)) + rows(1 - w) * stats.norm.pdf(y)).sum(
            -1
        )

    return either(rng, script, log_joint, ("w", w, 0, 1), ("m", m, 0, 1))


def change_point(rng):
    count, shape = size(rng, 6, 30), between(rng, 1.5, 5)
    k, rates, steps = rng.integers(1, count), rng.gamma(shape, 1, 2), np.arange(1, count)
    y = rng.poisson(np.where(np.arange(count) < k, *rates))
    script = f"""
        param k ~ DiscreteUniform(1, {count - 1})
        param early, late ~ Gamma({shape}, 1)
        observe {text(y)} ~ Poisson(if (1..{count}) <= k then early else late)
    """
    before = np.cumsum(y)[:-1]

    def stretch(total, length):
        return (
            special.gammaln(shape + total)
            - special.gammaln(shape)
            - (shape + total) * np.log1p(length)
        )

    logs = stretch(before, steps) + stretch(y.sum() - before, count - steps)
    logs -= np.log(count - 1) + special.gammaln(y + 1).sum()
    if rng.random() < 0.5:
        return Case(script, "k", lambda _: logs, steps, k)

    def log_density(x):
        return special.logsumexp(
            logs + stats.gamma.logpdf(rows(x), shape + before, 0, 1 / (1 + steps)), -1
        )

    return Case(script, "early", log_density, Axis(rates[0], 0), rates[0])


def population(rng):
    """An unknown number of trials, with no upper limit."""
    rate, a, b = between(rng, 5, 40), between(rng, 2, 8), between(rng, 2, 8)
    n = rng.poisson(rate)
    y = rng.binomial(n, rng.beta(a, b), size(rng, 1, 6))
    script = (
        f"param n ~ Poisson({rate})\nparam p ~ Beta({a}, {b})\nobserve {text(y)} ~ Binomial(n, p)"
    )

    def log_mass(n):
        ways = np.log(special.comb(rows(n), y)).sum(-1)
        beta = special.betaln(a + y.sum(), b + len(y) * n - y.sum()) - special.betaln(a, b)
        return stats.poisson.logpmf(n, rate) + ways + beta

    return Case(script, "n", log_mass, np.arange(y.max(), 300), n)
