"""Random models with no oracle: the routes are compared with each other, and calibrated."""

import numpy as np
from scipy import special, stats

from tests.trust import parts
from tests.trust.oracle import Axis
from tests.trust.parts import Case, pick, positive_prior, size, text, unit_prior


def _case(rng, lines, quantities):
    name = pick(rng, list(quantities))
    value = float(quantities[name])
    return Case("\n".join(lines), name, None, Axis(value), value)


def _design(rng, width):
    """Correlated predictors, with an intercept."""
    x = rng.normal(size=(size(rng, 15, 50), width)) + rng.normal(size=(1, width)) / 2
    x[:, 0], x[:, -1] = 1, (x[:, -1] + x[:, 1]) / 2
    return np.round(x, 2), rng.normal(0, 0.7, width)


def generalised(rng):
    (x, b), family = _design(rng, size(rng, 3, 8)), pick(rng, parts.OF_REAL)
    y = family.draw(rng, len(x), x @ b)
    lines = [
        f"param b[{len(b)}] ~ Normal(0, 0.7)",
        f"observe {text(y)} ~ " + family.written.format(f"{text(x)} @ b"),
    ]
    return _case(
        rng, lines, {"b[2]": b[1], "sum(b)": b.sum(), "logistic(b[1])": special.expit(b[0])}
    )


def robust(rng):
    (x, b), s = _design(rng, size(rng, 2, 5)), positive_prior(rng)
    family = pick(rng, parts.LOCATION_SCALE[2:4])
    y = family.draw(rng, len(x), x @ b, 0.2 + s.value)
    lines = [
        f"param b[{len(b)}] ~ Normal(0, 0.7)",
        f"param s {s.text}",
        f"observe {text(y)} ~ " + family.written.format(f"{text(x)} @ b", "0.2 + s"),
    ]
    return _case(
        rng, lines, {"b[2]": b[1], "s": s.value, "b[1] / (0.2 + s)": b[0] / (0.2 + s.value)}
    )


def crossed(rng):
    """Effects of rows and of columns, with three unknown scales."""
    counts, (sa, sb, s) = (size(rng, 3, 7), size(rng, 3, 7)), rng.lognormal(-0.3, 0.5, 3)
    i, j = (rng.integers(count, size=30) for count in counts)
    a, b = rng.normal(0, sa, counts[0]), rng.normal(0, sb, counts[1])
    y = rng.normal(a[i] + b[j], s)
    lines = [
        "param sa, sb, s ~ LogNormal(-0.3, 0.5)",
        f"param a[{counts[0]}] ~ Normal(0, sa)",
        f"param b[{counts[1]}] ~ Normal(0, sb)",
        f"observe {text(y)} ~ Normal(a[{text(i + 1)}] + b[{text(j + 1)}], s)",
    ]
    return _case(
        rng, lines, {"sa": sa, "s": s, "a[1] - a[2]": a[0] - a[1], "a[1] * b[1]": a[0] * b[0]}
    )


def covariance(rng):
    spread, m = stats.invwishart.rvs(8, 5 * np.eye(2), random_state=rng), rng.normal(0, 2, 2)
    y = rng.multivariate_normal(m, spread, size(rng, 3, 25))
    lines = [
        "param S[2, 2] ~ InvWishart(8, 5 * eye(2))",
        "param m[2] ~ Normal(0, 2)",
        f"observe {text(y)} ~ MvNormal(m, S)",
    ]
    return _case(
        rng, lines, {"m[1]": m[0], "S[1, 2]": spread[0, 1], "log(S[2, 2])": np.log(spread[1, 1])}
    )


def ordinal(rng):
    cuts, b, x = np.sort(rng.normal(0, 1.5, 3)), rng.normal(), np.round(rng.normal(size=25), 2)
    y = 1 + np.searchsorted(cuts, b * x + rng.logistic(size=len(x)))
    lines = [
        "param cuts[3] in ordered ~ Normal(0, 1.5)",
        "param b ~ Normal(0, 1)",
        f"observe {text(y)} ~ OrderedLogistic(b * {text(x)}, cuts)",
    ]
    return _case(rng, lines, {"b": b, "cuts[2]": cuts[1]})


def extra_zeros(rng):
    w, (x, b) = unit_prior(rng), _design(rng, 2)
    y = rng.poisson(np.exp(1 + x @ b)) * (rng.random(len(x)) > w.value)
    lines = [
        f"param w {w.text}",
        "param b[2] ~ Normal(0, 0.7)",
        f"observe {text(y)} ~ Mixture([w, 1 - w], [Point(0), Poisson(exp(1 + {text(x)} @ b))])",
    ]
    return _case(rng, lines, {"w": w.value, "b[1]": b[0]})


def selection(rng):
    """A discrete switch for each coefficient."""
    (x, b), used, s = _design(rng, 3), rng.random(3) < 0.5, rng.lognormal(0.3, 0.3)
    lines = [
        "param used[3] ~ Bernoulli(0.5)",
        "param b[3] ~ Normal(0, 0.7)",
        "param s ~ LogNormal(0.3, 0.3)",
        f"observe {text(rng.normal(x @ (used * b), s))} ~ Normal({text(x)} @ (used * b), s)",
    ]
    return _case(rng, lines, {"s": s, "b[2]": b[1]})


def proportions(rng):
    mean, weight, trials = rng.beta(4, 4), rng.gamma(8, 2), rng.integers(5, 40, size(rng, 3, 8))
    p = rng.beta(mean * weight, (1 - mean) * weight, len(trials))
    lines = [
        "param m ~ Beta(4, 4)",
        "param k ~ Gamma(8, 0.5)",
        f"param p[{len(p)}] ~ Beta(m * k, (1 - m) * k)",
        f"observe {text(rng.binomial(trials, p))} ~ Binomial({text(trials)}, p)",
    ]
    return _case(rng, lines, {"m": mean, "p[1]": p[0], "p[1] - p[2]": p[0] - p[1]})


def count_walk(rng):
    s, length = rng.lognormal(-1.5, 0.4), size(rng, 10, 60)
    level = np.cumsum(rng.normal(0, np.append(1, np.full(length - 1, s))))
    lines = [
        "param s ~ LogNormal(-1.5, 0.4)",
        f"param level[{length}]",
        "prior level[1] ~ Normal(0, 1)",
        f"prior level[2..{length}] ~ Normal(level[1..{length - 1}], s)",
        f"observe {text(rng.poisson(np.exp(1 + level)))} ~ Poisson(log_rate = 1 + level)",
    ]
    return _case(rng, lines, {"s": s, f"level[{length}]": level[-1]})


def factor(rng):
    """Only the first loading's sign tells the posterior from its mirror image."""
    f, loadings = rng.normal(size=size(rng, 20, 80)), rng.normal(0, 0.6, 3)
    loadings[0] = abs(loadings[0])
    lines = [
        f"param f[{len(f)}] ~ Normal(0, 1)",
        "param first ~ HalfNormal(0.6)",
        "param rest[2] ~ Normal(0, 0.6)",
        f"let y = {text(rng.poisson(np.exp(1 + np.outer(f, loadings))))}",
        "observe y ~ Poisson(log_rate = 1 + outer(f, concat(first, rest)))",
    ]
    return _case(rng, lines, {"first": loadings[0], "rest[1]": loadings[1]})
