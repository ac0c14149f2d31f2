"""One row for each primitive, and the checks that every primitive must pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as sp
from scipy import stats as st

from bayeslang import graph as g
from bayeslang.distributions.structured import sparse_matrix
from bayeslang.graph.replay import Replay
from bayeslang.numerics.ode.solution import solved
from bayeslang.numerics.ode.systems import system_of
from bayeslang.numerics.sparse import Pattern
from bayeslang.runtime.catalogue import CATALOGUE

ANY, POS, UNIT, NEG = (-2, 2), (0.3, 3), (0.1, 0.9), (-3, -0.3)
A, B, M, CUBE = ((2, 3), ANY), ((3,), ANY), ((3, 3), ANY), ((2, 3, 3), ANY)
AT, KNOWN = np.array([2, 0, 2, 1]), np.arange(9.0).reshape(3, 3) - 2


def pointwise(name, reference, *ranges):
    shapes = [(2, 3), (3,), ()]
    return name, lambda *x: g.apply(name, *x), reference, *zip(shapes, ranges, strict=False)


def definite(name, reference):
    def build(x):
        return g.apply(name, g.matmul(x, g.transpose(x)) + np.eye(3))

    return name, build, lambda x: reference(x @ x.mT + np.eye(3)), CUBE


def recurrence(first, xs, rate):
    state, x = g.Variable("state", first.shape), g.Variable("x")
    return g.scan(g.tanh(rate * state + g.sin(x * rate)) * x, state, first, {x: xs})


def loop(first, xs, rate):
    states = [first]
    for x in xs:
        states.append(np.tanh(rate * states[-1] + np.sin(x * rate)) * x)
    return np.array(states)


def decay(times, origin, start, rate):
    t, y = g.Variable("t"), g.Variable("y", start.shape)
    system, held = system_of(-rate * t * y**2, t, y, g.ANYWHERE, 1e-12, 100)
    return solved(system, times, origin, start, *held)


def decayed(times, origin, start, rate):
    return 1 / (1 / start + rate * (times[:, None] ** 2 - origin**2) / 2)


def affine_recurrence(first, slopes, shifts):
    state, a, b = (g.Variable("x", shape) for shape in (first.shape, slopes.shape[1:], ()))
    return g.scan(g.matmul(a, state) + b, state, first, {a: slopes, b: shifts})


def affine_loop(first, slopes, shifts):
    states = [first]
    for a, b in zip(slopes, shifts, strict=True):
        states.append(a @ states[-1] + b)
    return np.array(states)


def chain_log_det(x):
    pattern = Pattern(2, np.array([1]), np.array([0]))
    return sparse_matrix.log_det(pattern, x + np.array([3, 3, 0]))


UNARY = {
    ANY: {"negative": np.negative, "square": np.square, "abs": abs, "sign": np.sign, "exp": np.exp,
          "expm1": np.expm1, "logistic": sp.expit, "softplus": lambda x: np.logaddexp(0, x),
          "sin": np.sin, "cos": np.cos, "arctan": np.arctan, "tanh": np.tanh, "floor": np.floor,
          "is_nan": np.isnan,
          "ceil": np.ceil, "normal_cdf": sp.ndtr, "log_normal_cdf": sp.log_ndtr},
    POS: {"sqrt": np.sqrt, "log": np.log, "log1p": np.log1p, "lgamma": sp.gammaln,
          "digamma": sp.digamma, "factorial": sp.factorial},
    UNIT: {"tan": np.tan, "ndtri": sp.ndtri, "erfinv": sp.erfinv},
}  # fmt: skip
BINARY = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "times": np.multiply,
    "log_add_exp": np.logaddexp, "minimum": np.minimum, "maximum": np.maximum, "less": np.less,
    "at_most": np.less_equal, "equal": np.equal,
}  # fmt: skip
SPECIAL = {
    "zeta": [(2, 4), POS], "stdtrit": [(2, 5), UNIT], "gammaincinv": [POS, UNIT],
    "gammainccinv": [POS, UNIT], "betaincinv": [POS, POS, UNIT], "betainccinv": [POS, POS, UNIT],
}  # fmt: skip


def gamma_tail(name, area):
    def build(a, x):
        return g.apply(name, a, x, g.log(x))

    return name, build, lambda a, x: np.log(area(a, x)), ((2, 3), POS), ((3,), POS)


def by_mean(name, right):
    def build(k, mean):
        return g.apply(name, k, mean - k, g.log(mean))

    return name, build, right, ((2, 3), POS), ((3,), POS)


def log_arc(x, loc, k):
    return np.log(st.vonmises.cdf(x, k, loc) - st.vonmises.cdf(-np.pi, k, loc))


ROWS = [
    *[pointwise(name, f, r) for r, table in UNARY.items() for name, f in table.items()],
    *[pointwise(name, f, ANY, ANY) for name, f in BINARY.items()],
    *[pointwise(name, getattr(sp, name), *ranges) for name, ranges in SPECIAL.items()],
    pointwise("divide", np.divide, ANY, NEG),
    pointwise("power", np.power, POS, ANY),
    pointwise("lbeta", sp.betaln, POS, POS),
    pointwise("log_multichoose", lambda t, k: np.log(sp.binom(np.exp(t) + k - 1, k)), ANY, POS),
    pointwise("log_betainc", lambda a, b, t: np.log(sp.betainc(a, b, sp.expit(t))), POS, POS, ANY),
    pointwise("log_stdtr", lambda df, z: np.log(sp.stdtr(df, z)), POS, ANY),
    pointwise("log_exponential_cdf", lambda t: np.log(1 - np.exp(-np.exp(t))), ANY),
    pointwise("digamma_step", lambda a, b: sp.digamma(a + b) - sp.digamma(a), POS, POS),
    pointwise("scaled_bessel", lambda order, r: r**order * sp.kv(order, r), POS, POS),
    pointwise("signed_square", lambda weight, x: weight * x**2, ANY, ANY),
    ("sparse_log_det", chain_log_det, lambda x: np.log((x[0] + 3) * (x[1] + 3) - x[2] ** 2),
     ((3,), UNIT)),
    pointwise("direction", lambda x: np.angle(np.exp(1j * x)), ANY),
    pointwise("intact", lambda x: x, ANY),
    pointwise("held_below", np.minimum, ANY, ANY),
    pointwise("normal_hazard", lambda x: st.norm.pdf(x) / st.norm.sf(x), ANY),
    pointwise("mean_excess", lambda x: st.truncnorm.mean(x, np.inf) - x, ANY),
    pointwise("log_carried", lambda z, k: st.exponnorm.logpdf(z, 1 / k) - np.log(k), ANY, POS),
    pointwise("scaled_exp1", lambda x: np.exp(x) * sp.exp1(x), POS),
    pointwise("log_skew_normal_cdf", st.skewnorm.logcdf, UNIT, ANY),
    pointwise("straightened", lambda z, k: np.log1p(k * z) / k, POS, POS),
    pointwise("bent", lambda y, k: np.expm1(k * y) / k, ANY, ANY),
    pointwise("circular_variance", lambda k: 1 - sp.i1(k) / sp.i0(k), POS),
    pointwise("log_von_mises", lambda k: -st.vonmises.logpdf(0, k), POS),
    pointwise("log_von_mises_cdf", log_arc, ANY, ANY, POS),
    by_mean("log_poisson", lambda k, mean: k * np.log(mean) - mean - sp.gammaln(k + 1)),
    by_mean("poisson_slope", lambda k, mean: np.log(mean) - sp.digamma(k + 1)),
    gamma_tail("log_gammainc", sp.gammainc),
    gamma_tail("log_gammaincc", sp.gammaincc),
    ("power", lambda x: (-x) ** -1, lambda x: -1 / x, ((3,), (-2, 0))),
    ("times", lambda x: g.times(x > 0, g.log(x)), lambda x: np.log(np.where(x > 0, x, 1)), A),
    ("number", lambda x: g.number(x > 0), lambda x: x > 0, A),
    ("and", lambda x, y: (x > 0) & (y > 0), lambda x, y: (x > 0) & (y > 0), A, B),
    ("or", lambda x, y: (x > 0) | (y > 0), lambda x, y: (x > 0) | (y > 0), A, B),
    ("not", lambda x: ~(x > 0), lambda x: x <= 0, A),
    ("where", lambda x, y: g.where(x > 0, g.sqrt(x), y),
     lambda x, y: np.where(x > 0, x**0.5, y), A, B),
    ("reshape", lambda x: g.reshape(x, (3, 2)), lambda x: x.reshape(3, 2), A),
    ("broadcast", lambda x: g.broadcast(x, (2, 3)), lambda x: np.tile(x, (2, 1)), B),
    ("transpose", lambda x: g.move_axis(x, 0, -1), lambda x: np.moveaxis(x, 0, -1), CUBE),
    ("take", lambda x: g.take(x, AT), lambda x: x[AT], M),
    ("take", lambda x: g.take(x, 1), lambda x: x[1], M),
    ("take", lambda x: g.take_last(x, AT), lambda x: x[..., AT], CUBE),
    ("take", lambda x, i: g.take(x, g.floor(i)), lambda x, i: x[i.astype(int)], M, ((2,), POS)),
    ("take", lambda x, i: g.pick(x, g.floor(i)), lambda x, i: x[[0, 1], i.astype(int)],
     A, ((2,), POS)),
    ("scatter", lambda x: g.scatter(x, AT, 4), lambda x: np.eye(4)[AT].T @ x, ((4, 2), ANY)),
    ("scatter", lambda x, i: g.scatter(x, g.floor(i), 3),
     lambda x, i: np.bincount(i.astype(int), x, 3), B, ((3,), POS)),
    ("concatenate", lambda x, y: g.concatenate([x, g.constant(KNOWN), y]),
     lambda x, y: np.vstack([x, KNOWN, y]), A, M),
    ("sum", g.total, np.sum, A),
    ("sum", lambda x: g.total(x, (-2,)), lambda x: x.sum(-2), CUBE),
    ("max", lambda x: g.reduce("max", x, (-1,)), lambda x: x.max(-1), A),
    ("max", lambda x: g.reduce("max", g.take(x, [0, 0, 1, 1])), lambda x: x[:2].max(), B),
    ("min", lambda x: g.reduce("min", x), np.min, A),
    ("log_sum_exp", g.log_sum_exp, lambda x: sp.logsumexp(x, -1), A),
    ("log_sum_exp", lambda x: g.reduce("log_sum_exp", x, (-2,)), lambda x: sp.logsumexp(x, -2), A),
    ("cumsum", g.cumsum, lambda x: x.cumsum(-1), A),
    ("cumsum", g.cumsum, lambda x: x.cumsum(-1), ((50, 3), (-0.1, 0.1))),
    ("sum", g.sum_last, lambda x: x.sum(-1), ((2, 20), ANY)),
    ("rank_in", lambda x: g.rank_in(x, [-1, 1]), lambda x: np.searchsorted([-1, 1], x), A),
    ("argsort", g.argsort, np.argsort, A),
    ("argmax", g.argmax, lambda x: x.argmax(-1), A),
    ("lookup", lambda x: g.lookup(g.floor(x), [-1, 1]),
     lambda x: np.select([np.floor(x) == -1, np.floor(x) == 1], [0, 1], -1), A),
    *[("matmul", g.matmul, np.matmul, a, b) for a, b in [(A, M), (M, B), (CUBE, CUBE)]],
    *[("matmul", g.matmul, np.matmul, a, b) for a, b in [(B, CUBE), (CUBE, M), (B, B)]],
    ("matmul", lambda x: g.matmul(KNOWN, x), lambda x: KNOWN @ x, M),
    ("matmul", lambda x: g.matmul(x, KNOWN), lambda x: x @ KNOWN, A),
    ("matmul", lambda x: g.matmul(np.stack([KNOWN, -KNOWN]), x),
     lambda x: np.stack([KNOWN, -KNOWN]) @ x, CUBE),
    definite("inverse", np.linalg.inv),
    definite("cholesky", np.linalg.cholesky),
    definite("whitener", lambda x: np.linalg.inv(np.linalg.cholesky(x)).mT),
    definite("log_det", lambda x: np.linalg.slogdet(x)[1]),
    ("determinant", g.determinant, np.linalg.det, CUBE),
    ("opaque", lambda x: g.opaque(lambda v: np.sin(v).sum(0), (3,), x),
     lambda x: np.sin(x).sum(0), A),
    ("ode", decay, decayed, ((3,), (1, 2)), ((1,), UNIT), ((2,), POS), ((), POS)),
    ("scan", recurrence, loop, ((2,), ANY), ((4,), ANY), ((), UNIT)),
    ("scan", recurrence, loop, ((2, 3), ANY), ((4,), ANY), ((3,), UNIT)),
    *[("affine_scan", affine_recurrence, affine_loop, ((2,), ANY), ((n, 2, 2), (-0.6, 0.6)),
       ((n,), ANY)) for n in (1, 8, 11)],
]  # fmt: skip
LANES = 3


class Case:
    def __init__(self, name, build, reference, *inputs):
        rng = np.random.default_rng(1)
        self.name, self.build, self.reference = name, build, reference
        self.variables = [g.Variable("v", shape, bounds) for shape, bounds in inputs]
        self.values = [rng.uniform(*bounds, (*shape, LANES)) for shape, bounds in inputs]
        self.node = build(*self.variables)
        self.lanes = [[value[..., i] for value in self.values] for i in range(LANES)]
        self.expected = np.stack([reference(*lane) for lane in self.lanes], -1).astype(float)

    def run(self, node, values=None):
        return g.evaluate([node], dict(zip(self.variables, values or self.values, strict=True)))[0]

    def check_gradient(self, node, tolerance):
        """Compare slopes along a random direction; give those slopes as a node."""
        rng, slopes = np.random.default_rng(2), []
        root = g.total(g.sin(node + rng.normal(size=node.shape)))
        for i, found in enumerate(g.gradient(root, self.variables)):
            assert found.shape == self.variables[i].shape
            way = rng.normal(size=found.shape)
            moved = [
                [x + h * way[..., None] if i == j else x for j, x in enumerate(self.values)]
                for h in (1e-5, -1e-5)
            ]
            change = (self.run(root, moved[0]) - self.run(root, moved[1])) / 2e-5
            slopes.append(g.total(found * way))
            assert_allclose(self.run(slopes[-1]), change, rtol=tolerance, atol=tolerance)
        return g.add_all(slopes)


@pytest.fixture(params=ROWS, ids=lambda row: row[0])
def case(request):
    return Case(*request.param)


def test_every_primitive_has_a_row():
    assert CATALOGUE, "Loading it defines the primitives of the families and the built-ins."
    assert set(g.PRIMITIVES) == {row[0] for row in ROWS}


def test_value_and_bounds(case):
    unbounded = case.build(*[g.Variable("v", v.shape) for v in case.variables])
    assert case.name in {node.op for node in g.walk([unbounded])}
    assert_allclose(case.run(case.node), case.expected, rtol=1e-10)
    low, high = case.node.bounds
    assert low <= case.expected.min() and case.expected.max() <= high


def test_constants_fold_to_the_same_value(case):
    for i, lane in enumerate(case.lanes):
        folded = case.build(*map(g.constant, lane))
        assert_allclose(g.value_of(folded), case.expected[..., i], rtol=1e-10)


@pytest.mark.parametrize("copies", [1, 2000])
def test_few_normal_values_and_many_agree(copies):
    q, z = np.tile([0, 1e-300, 0.3, 1, 2], copies), np.tile([-np.inf, -37, 0.3, np.nan], copies)
    assert_allclose(g.value_of(g.normal_quantile(q)), sp.ndtri(q), rtol=1e-14)
    assert_allclose(g.value_of(g.normal_cdf(z)), sp.ndtr(z), rtol=1e-12)


@pytest.mark.parametrize("batch", [LANES, 300])
def test_a_replay_gives_the_value_and_the_gradient(case, batch):
    values = [np.tile(x, batch // LANES) for x in case.values]
    outputs = [case.node, *g.gradient(g.sin(case.node), case.variables)]
    expected = [case.run(node, values).reshape(-1, batch) for node in outputs]
    assert_allclose(expected[0][:, :LANES], case.expected.reshape(-1, LANES), rtol=1e-10)
    replay, points = Replay(case.variables, outputs, batch), [x.reshape(-1, batch) for x in values]
    replay(np.vstack(points)[:, ::-1])  # it must leave no trace
    assert_allclose(replay(np.vstack(points)), np.vstack(expected), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_a_matrix_that_is_not_positive_definite_has_no_factor(size):
    x = g.Variable("x", (size, size))
    matrices = np.eye(size)[..., None] * np.ones(3)
    matrices[0, 0] = 4, 0, -1
    for found in g.evaluate([g.cholesky(x), g.whitener(x), g.log_det(x)], {x: matrices}):
        assert np.isfinite(found[..., 0]).all() and np.isnan(found[..., 1:]).reshape(-1, 2)[0].all()


def test_first_and_second_derivatives(case):
    case.check_gradient(case.check_gradient(case.node, 1e-5), 3e-3)


def test_vectorise_matches_a_loop(case):
    everything = range(len(case.variables))
    for chosen in [everything, *[[i] for i in everything]]:
        rows = {i: g.Variable("rows", (LANES, *case.variables[i].shape)) for i in chosen}
        node = g.vectorise(case.node, {case.variables[i]: rows[i] for i in chosen})
        given = dict(zip(case.variables, case.values, strict=True))
        for i in chosen:
            given[rows[i]] = g.widen(np.moveaxis(case.values[i], -1, 0)[..., None], LANES)
        found = g.evaluate([node], given)[0]
        for row, lane in np.ndindex(LANES, LANES):
            args = [case.lanes[row if i in chosen else lane][i] for i in everything]
            assert_allclose(found[row, ..., lane], case.reference(*args), rtol=1e-10)
