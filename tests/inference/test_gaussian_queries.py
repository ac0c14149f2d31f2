"""Every query, on every route of a linear-Gaussian model, on both sides of each size threshold."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import bayeslang
from bayeslang.inference.methods.crossed import structure


class Shape(NamedTuple):
    """y ~ Normal(design @ x, 0.7). x begins with `a`, and has the covariance fixed + s² varied."""

    script: str
    data: dict
    design: np.ndarray
    fixed: np.ndarray
    varied: np.ndarray


def groups(rng, size):
    i, rest = np.tile(np.arange(size), 2), np.zeros((size, size))
    script = f"param m ~ Normal(0, 2); param a[{size}] ~ Normal(m, s); let mean_y = a[i]"
    return Shape(script, {"i": i + 1}, np.eye(size)[i], rest + 4, np.eye(size))


def walk(rng, size):
    steps = np.minimum.outer(np.arange(size), np.arange(size))
    script = f"""param a[{size}]; prior a[1] ~ Normal(0, 1)
    prior a[2..{size}] ~ Normal(a[1..{size - 1}], s); let mean_y = a[1..{size - 3}]"""
    return Shape(script, {}, np.eye(size - 3, size), np.ones((size, size)), steps)


def seasons(rng, size):
    sums = np.tri(size) - np.tri(size, k=-12)
    sums[:11] = np.eye(11, size)
    first, later = np.split(np.linalg.inv(sums), [11], axis=1)
    script = f"""param a[{size}]; prior a[1..11] ~ Normal(0, 1); let mean_y = a
    for t in 12..{size} {{ prior a[t] ~ Normal(-sum(a[t - 11..t - 1]), s) }}"""
    return Shape(script, {}, np.eye(size), first @ first.T, later @ later.T)


def regression(rng, size):
    x = rng.normal(size=(66, size)) / size**0.5
    script = f"""param a[{size}] ~ Normal(0, s); param m ~ Normal(0, 2); let mean_y = m + X @ a"""
    own = np.arange(size + 1) < size
    return Shape(script, {"X": x}, np.c_[x, np.ones(66)], np.diag(4.0 * ~own), np.diag(1.0 * own))


def crossed(rng, size):
    i, j = rng.integers(size, size=(2, 4 * size))
    script = f"""param a[{size}] ~ Normal(0, s); param b[{size}] ~ Normal(0, 1)
    let mean_y = a[i] + b[j]"""
    own, design = np.arange(2 * size) < size, np.c_[np.eye(size)[i], np.eye(size)[j]]
    return Shape(script, {"i": i + 1, "j": j + 1}, design, np.diag(1.0 * ~own), np.diag(1.0 * own))


def process(rng, size):
    at = np.linspace(0, 5, size)
    kernel = np.exp(-np.abs(at[:, None] - at))
    script = f"param a[{size}] ~ MvNormal(rep(0, {size}), s ^ 2 * K); let mean_y = a"
    return Shape(script, {"K": kernel}, np.eye(size), 0 * kernel, kernel)


SIZES = {
    groups: (39, 40),  # a dense block of 40, and a sparse one
    walk: (12, 130),  # one front, and levels
    seasons: (60, 170),  # one front, and many
    regression: (60, 61, 90),  # a block; the rows' space with fewer columns than rows, and more
    crossed: (34, 35),  # a block, and collapsed Gibbs
    process: (12, 13),  # a block, and through the covariance
}
GRID = np.exp(np.linspace(-2.7, 1.3, 25))
SCALES = {
    "known": ("let s = 0.5", np.array([0.5]), np.ones(1)),
    "listed": ("param s in {0.3, 0.8} ~ flat", np.array([0.3, 0.8]), np.full(2, 0.5)),
    "continuous": ("param s ~ LogNormal(-0.7, 0.3)", GRID, stats.norm.pdf(np.log(GRID), -0.7, 0.3)),
}
SCALES["weighted"] = (
    SCALES["continuous"][0] + "; use importance",
    *SCALES["continuous"][1:],
)
CASES = [
    *[(shape, size, "known") for shape, sizes in SIZES.items() for size in sizes],
    *[(shape, SIZES[shape][0], "listed") for shape in (walk, process)],
    *[(shape, SIZES[shape][-1], "continuous") for shape in (groups, regression, crossed, process)],
    (groups, 40, "weighted"),
]


class Truth:
    """By dense algebra at each scale. Its arrays have the scales first."""

    def __init__(self, shape, y, scales, prior):
        x = shape.design
        before = shape.fixed + scales[:, None, None] ** 2 * shape.varied
        white = np.linalg.inv(x @ before @ x.T + 0.49 * np.eye(len(y)))
        gain, pull = before @ x.T @ white, white @ y
        self.means, self.covariances = gain @ y, before - gain @ x @ before
        logs = (np.linalg.slogdet(white / (2 * np.pi))[1] - pull @ y) / 2
        logs += np.log(prior / prior.sum())
        self.evidence, self.weights = special.logsumexp(logs), special.softmax(logs)
        sd = np.diagonal(white, 0, 1, 2) ** -0.5
        self.loo = -np.log(self.weights @ (1 / stats.norm.pdf(pull * sd**2, 0, sd))).sum()
        self.mean = self.weights @ self.means
        gaps = self.means - self.mean
        self.covariance = np.tensordot(self.weights, self.covariances, 1)
        self.covariance += gaps.T * self.weights @ gaps

    def below(self, x, *slopes):
        row = np.pad(slopes, (0, len(self.mean) - len(slopes)))
        sd = np.sqrt(self.covariances @ row @ row)
        return self.weights @ stats.norm.cdf(x, self.means @ row, sd)

    def quantile(self, q):
        x = self.mean[0] + self.covariance[0, 0] ** 0.5 * np.linspace(-4, 4, 4001)
        sd = self.covariances[:, 0, 0] ** 0.5
        return np.interp(q, stats.norm.cdf(x[:, None], self.means[:, 0], sd) @ self.weights, x)


QUERIES = {
    "E(a)[2]": lambda t: t.mean[1],
    "var(posterior a)[2]": lambda t: t.covariance[1, 1],
    "cov(posterior a)[1, 2]": lambda t: t.covariance[0, 1],
    "cov(a[1], a[3])": lambda t: t.covariance[0, 2],
    "var(a[1] + a[2] + a[3])": lambda t: t.covariance[:3, :3].sum(),
    "P(a[1] < a[2])": lambda t: t.below(0, 1, -1),
    "interval(a[1..3])[1]": lambda t: t.quantile([0.025, 0.975]),
    "median(a[1])": lambda t: t.quantile(0.5),
    "log_evidence()": lambda t: t.evidence,
    "loo().elpd": lambda t: t.loo,
}


@pytest.mark.filterwarnings("ignore::bayeslang.Note")
@pytest.mark.parametrize(("make", "size", "scale"), CASES)
def test_queries(make, size, scale, monkeypatch):
    monkeypatch.setattr(structure, "LARGE", SIZES[crossed][-1])
    rng, (prior, *grid) = np.random.default_rng(size), SCALES[scale]
    shape = make(rng, size)
    x = rng.multivariate_normal(np.zeros(len(shape.fixed)), shape.fixed + shape.varied / 4)
    y = rng.normal(shape.design @ x, 0.7)
    script = f"{prior}\n{shape.script}\nobserve y ~ Normal(mean_y, 0.7)"
    session, truth = bayeslang.run(script, data=shape.data | {"y": y}), Truth(shape, y, *grid)
    misses = []
    for query, expected in QUERIES.items():
        found = session.ask(query)
        if np.any(np.abs(found.value - expected(truth)) > 3 * found.error + 1e-5):
            misses.append((query, found.method))
    # Of so many sampled answers, one may lie beyond its three errors.
    assert len(misses) <= 1 and not any(method in ("exact", "quadrature") for _, method in misses)
    row = session.run("posterior")[0].value["a[2]"]
    sd = truth.covariance[1, 1] ** 0.5
    assert [row["mean"], row["sd"]] == pytest.approx([truth.mean[1], sd], abs=0.15 * sd)


def test_the_table_of_a_long_process_under_three_unknowns():
    rng = np.random.default_rng(4)
    x = np.linspace(0, 10, 150)
    y = rng.normal(np.sin(x), 0.3)
    script = """param length ~ Uniform(1.4, 1.8); param size ~ Uniform(0.8, 1.2)
    param noise ~ Uniform(0.25, 0.35)
    param f[150] ~ MvNormal(rep(0, 150), squared_exponential(x, length, size))
    observe y ~ Normal(f, noise); posterior"""
    row = bayeslang.run(script, data={"x": x, "y": y}).answers[-1].value["f[70]"]
    nodes, rule = np.polynomial.legendre.leggauss(6)
    logs, moments = [], []
    for at in np.ndindex(6, 6, 6):
        length, size, noise = np.array([1.6, 1, 0.3]) + [0.2, 0.2, 0.05] * nodes[[*at]]
        prior = size**2 * np.exp(-0.5 * np.square((x - x[:, None]) / length))
        whole = prior + noise**2 * np.eye(150)
        pulls = np.linalg.solve(whole, np.column_stack([y, prior[69]]))
        logs.append(np.log(rule[[*at]]).sum() - (y @ pulls[:, 0] + np.linalg.slogdet(whole)[1]) / 2)
        mean, learnt = prior[69] @ pulls
        moments.append([mean, mean**2 + size**2 - learnt])
    weights = np.exp(logs - np.max(logs))
    mean, square = weights @ moments / weights.sum()
    assert abs(row["mean"] - mean) < 3 * row["error"]
    assert row["sd"] == pytest.approx(np.sqrt(square - mean**2), rel=0.02)
