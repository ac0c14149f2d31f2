"""Random models with many parameters, which algebra reduces to one or two for the oracle."""

import numpy as np
from scipy import special, stats
from scipy.linalg import eigh

from tests.trust import parts
from tests.trust.oracle import Axis, Continuous
from tests.trust.parts import Case, between, pick, positive_prior, rows, size, text, units
from tests.trust.small import either, in_units


def _normal(y, covariance, direction):
    """The log density of y ~ Normal(0, covariance + s² direction), as a function of s, and the
    bilinear form of that matrix's inverse."""
    values, vectors = eigh(direction, covariance)
    values[values < 1e-12 * values.max()] = 0
    constant = np.linalg.slogdet(2 * np.pi * covariance)[1]

    def form(a, b, s):
        return (a @ vectors * (b @ vectors) / (1 + rows(s) ** 2 * values)).sum(-1)

    return lambda s: -(constant + np.log1p(rows(s) ** 2 * values).sum(-1) + form(y, y, s)) / 2, form


def _gaussian(rng, script, y, spread, fixed, scaled, element, shift=0.0, scale=1.0, **effects):
    """A case about the one unknown sd s, or about an element that is Normal given s.

    The element is (name, value, variance, covariance with y); the last two are functions of s as
    pairs (fixed part, multiple of s²).
    """
    log_likelihood, form = _normal(y, fixed, scaled)
    if rng.random() < 0.4:
        return Case(
            script,
            "s",
            lambda s: spread.log(s) + log_likelihood(s),
            spread.axis,
            spread.value,
            None,
            0,
            scale,
            **effects,
        )
    name, value, (v0, v1), (c0, c1) = element

    def log_density(x, s):
        mean = form(c0, y, s) + s**2 * form(c1, y, s)
        explained = form(c0, c0, s) + 2 * s**2 * form(c0, c1, s) + s**4 * form(c1, c1, s)
        sd = np.sqrt(v0 + s**2 * v1 - explained)
        return spread.log(s) + log_likelihood(s) + stats.norm.logpdf(x, mean, sd)

    return Case(script, name, log_density, Axis(value), value, spread.axis, shift, scale, **effects)


def regression(rng):
    """The prior of the coefficients scales with the noise; two predictors may nearly coincide."""
    width, s, scale = size(rng, 2, 8), positive_prior(rng), units(rng)[1]
    x = rng.normal(size=(width + size(rng, 4, 40), width))
    x[:, 1] = x[:, 0] + pick(rng, [1, 1, 1e-2, 1e-6]) * x[:, 1]
    b = rng.normal(0, 2 * s.value, width)
    y = rng.normal(x @ b, s.value)
    script = f"""
        param s {s.text}
        param b[{width}] ~ Normal(0, {2 / scale!r} * s)
        observe {text(y)} ~ Normal({text(x * scale)} @ b, s)
    """
    covariance = np.linalg.inv(x.T @ x + np.eye(width) / 4)
    mean = covariance @ x.T @ y
    misfit = np.sum((y - x @ mean) ** 2) + mean @ mean / 4
    constant = np.linalg.slogdet(covariance / 4)[1] / 2 - len(y) * np.log(2 * np.pi) / 2

    def log_density(v, sd):
        evidence = constant - len(y) * np.log(sd) - misfit / (2 * sd**2)
        return s.log(sd) + evidence + stats.norm.logpdf(v, mean[0], sd * covariance[0, 0] ** 0.5)

    return Case(script, "b[1]", log_density, Axis(b[0]), b[0], s.axis, 0, 1 / scale)


def groups(rng):
    """A Normal hierarchy, written centred; with few rows in a group it is a funnel."""
    shift, scale = units(rng)
    count, s, noise = pick(rng, [4, 8, 8, 15, 45]), positive_prior(rng, scale), between(rng, 0.3, 3)
    group = np.repeat(np.arange(count), rng.integers(1, pick(rng, [2, 5]), count))
    effects = rng.normal(rng.normal(0, 2), s.value, count)
    written, y, rest = in_units(rng.normal(effects[group], noise), shift, scale)
    rest["rounding"] /= min(noise, 1)
    script = f"""
        param m ~ Normal({shift!r}, {2 * scale!r})
        param s {s.text}
        param a[{count}] ~ Normal(m, s)
        observe {written} ~ Normal(a[{text(group + 1)}], {noise * scale!r})
    """
    element = ("a[1]", effects[0], (4, 1), (np.full(len(y), 4.0), 1.0 * (group == 0)))
    return _gaussian(
        rng,
        script,
        y,
        s,
        4 + noise**2 * np.eye(len(y)),
        1.0 * (rows(group) == group),
        element,
        shift,
        scale,
        **rest,
    )


def random_walk(rng):
    count, s, noise = pick(rng, [6, 12, 44]), positive_prior(rng), between(rng, 0.3, 1)
    level = np.cumsum(np.append(rng.normal(0, 2), rng.normal(0, s.value, count - 1)))
    y, steps = rng.normal(level, noise), np.arange(count)
    script = f"""
        param s {s.text}
        param x[{count}]
        prior x[1] ~ Normal(0, 2)
        prior x[2..{count}] ~ Normal(x[1..{count - 1}], s)
        observe {text(y)} ~ Normal(x, {noise})
    """
    element = (f"x[{count}]", level[-1], (4, count - 1), (np.full(count, 4.0), 1.0 * steps))
    return _gaussian(
        rng,
        script,
        y,
        s,
        4 + noise**2 * np.eye(count),
        1.0 * np.minimum(rows(steps), steps),
        element,
    )


def rates(rng):
    """Poisson rates from one Gamma distribution, whose shape and rate are unknown."""
    a, b = (parts.prior(rng, f"~ Gamma({k}, 2)", stats.gamma, k, scale=0.5) for k in (8, 4))
    exposure = np.round(rng.uniform(0.5, 5, size(rng, 3, 10)), 1)
    y = rng.poisson(rng.gamma(a.value, 1 / b.value, len(exposure)) * exposure)
    script = f"""
        param a {a.text}
        param b {b.text}
        param r[{len(y)}] ~ Gamma(a, b)
        observe {text(y)} ~ Poisson(r * {text(exposure)})
    """
    counts = parts.Family("", stats.nbinom, lambda a, b: (a, b / (b + exposure)))

    def row_logs(a, b):
        return counts.each(y, rows(a), rows(b))

    pair = ("a", a, 0, 1), ("b", b, 0, 1)
    return either(rng, script, lambda a, b: row_logs(a, b).sum(-1), *pair, row_logs)


def shares(rng):
    alpha = np.array([between(rng, 0.8, 5) for _ in range(size(rng, 3, 6))])
    p, count = rng.dirichlet(alpha), size(rng, 3, 200)
    y = rng.multinomial(count, p)
    script = (
        f"param p[{len(p)}] ~ Dirichlet({text(alpha)})\nobserve {text(y)} ~ Multinomial({count}, p)"
    )
    evidence, after = stats.dirichlet_multinomial.logpmf(y, alpha, count), alpha + y
    return Case(
        script,
        "p[2]",
        lambda x: evidence + stats.beta.logpdf(x, after[1], after.sum() - after[1]),
        Axis(p[1], 0, 1),
        p[1],
    )


def rotated(rng):
    """A regression whose predictors are orthogonal, so that its rows are independent in secret."""
    width, family, sd = size(rng, 3, 30), pick(rng, parts.OF_REAL), between(rng, 0.5, 1.5)
    turn, eta = stats.ortho_group.rvs(width, random_state=rng), rng.normal(0, sd, width)
    repeats = size(rng, 1, 6)
    y = family.draw(rng, (repeats, width), eta)
    mean = f"eta[{text(np.tile(np.arange(width) + 1, repeats))}]"
    script = f"""
        param b[{width}] ~ Normal(0, {sd})
        let eta = {text(turn)} @ b
        observe {text(y.ravel())} ~ {family.written.format(mean)}
    """

    def row(j):
        return lambda x: stats.norm.logpdf(x, 0, sd) + family.log(y[:, j], rows(x))

    others = sum(Continuous(row(j), Axis(eta[j])).log_evidence for j in range(1, width))
    return Case(script, "eta[1]", lambda x: row(0)(x) + others, Axis(eta[0]), eta[0])


def tiny_groups(rng):
    """Many effects with a few binary outcomes each, where Laplace's approximation is poor."""
    count, trials = pick(rng, [30, 70, 200, 600, 2000]), pick(rng, [2, 3, 6])
    s = parts.prior(rng, "~ HalfNormal(1.5)", stats.halfnorm, scale=1.5)
    y = rng.binomial(trials, special.expit(rng.normal(-0.5, s.value, count)))
    script = f"""
        param s {s.text}
        param a[{count}] ~ Normal(-0.5, s)
        observe {text(y)} ~ Binomial({trials}, logit = a)
    """
    z, outcomes = np.linspace(-8, 8, 801), np.arange(trials + 1)

    def log_density(v):
        chances = stats.binom.pmf(
            outcomes, trials, rows(special.expit(rows(v) * z - 0.5).clip(1e-99))
        )
        each = np.log(stats.norm.pdf(z) * (z[1] - z[0]) @ chances)
        return s.log(v) + each @ np.bincount(y, minlength=trials + 1)

    return Case(script, "s", log_density, s.axis, s.value)


def logistic_groups(rng):
    """A funnel that no rewrite removes."""
    count, trials, sd = size(rng, 4, 14), size(rng, 3, 30), between(rng, 0.5, 1.2)
    s = parts.prior(rng, f"~ HalfNormal({sd})", stats.halfnorm, scale=sd)
    y = rng.binomial(trials, special.expit(rng.normal(0, s.value, count)))
    script = f"""
        param s {s.text}
        param a[{count}] ~ Normal(0, s)
        observe {text(y)} ~ Binomial({trials}, logit = a)
    """
    t, step = np.linspace(-4.5, 4.5, 181, retstep=True)
    z, weights = 0.2 * np.sinh(t), 0.2 * np.cosh(t) * step * stats.norm.pdf(0.2 * np.sinh(t))

    def row_logs(v):
        return np.log(weights @ stats.binom.pmf(y, trials, rows(special.expit(rows(v) * z))))

    case = Case(script, "s", lambda v: s.log(v) + row_logs(v).sum(-1), s.axis, s.value)
    return case._replace(row_logs=row_logs)


def wave(rng):
    """An unknown frequency. The weights of a sine and a cosine are Normal, and that is the same
    as a Weibull amplitude with an even phase."""
    w = parts.prior(rng, "~ Uniform(0.5, 3)", stats.uniform, loc=0.5, scale=2.5)
    t = np.round(rng.uniform(0, between(rng, 8, 25), size(rng, 10, 25)), 2)

    def design(v):
        return np.stack([np.sin(rows(v) * t), np.cos(rows(v) * t)], -1)

    y = rng.normal(design(w.value) @ rng.normal(size=2))
    priors, mean = pick(
        rng,
        [
            ("param a, b ~ Normal(0, 1)", "a * sin(w * t) + b * cos(w * t)"),
            ("param a ~ Weibull(2, sqrt(2)); param b ~ Uniform(0, 2 * pi)", "a * sin(w * t + b)"),
        ],
    )
    script = f"param w {w.text}; {priors}\ndata t = {text(t)}\n"
    script += f"observe {text(y)} ~ Normal({mean}, 1)"

    def log_density(v):
        x = design(v)
        precision, pull = x.swapaxes(1, 2) @ x + np.eye(2), y @ x
        fit = (pull * np.linalg.solve(precision, rows(pull))[..., 0]).sum(-1)
        return w.log(v) + stats.norm.logpdf(y).sum() + (fit - np.linalg.slogdet(precision)[1]) / 2

    return Case(script, "w", log_density, w.axis, w.value)


def angles(rng):
    """Each is seen only through its sine, so their peaks multiply."""
    count, sd, noise = size(rng, 2, 12), between(rng, 1.5, 3), between(rng, 0.15, 0.4)
    angle = rng.normal(0, sd, count)
    y = rng.normal(np.sin(angle), noise)
    script = f"param a[{count}] ~ Normal(0, {sd})\nobserve {text(y)} ~ Normal(sin(a), {noise})"

    def own(j):
        return lambda x: stats.norm.logpdf(x, 0, sd) + stats.norm.logpdf(y[j], np.sin(x), noise)

    others = sum(Continuous(own(j), Axis(0)).log_evidence for j in range(1, count))
    return Case(script, "a[1]", lambda x: own(0)(x) + others, Axis(0), angle[0])
