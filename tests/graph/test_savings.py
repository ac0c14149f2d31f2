"""Rewrites that only save work: each keeps the value, against NumPy, and does save."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayeslang import graph as g
from bayeslang.graph.replay import Replay


def operations(node):
    return g.work_of([node]).operations


@pytest.mark.parametrize("seed", range(10))
def test_repeated_rows_are_evaluated_once(seed):
    rng = np.random.default_rng(seed)
    group, count = rng.integers(0, rng.integers(1, 8), (2, 900))
    design = rng.integers(0, 2, (900, 2)).astype(float)
    a, b = g.Variable("a", (8,)), g.Variable("b", (2,))
    linear = g.take(a, group) + g.matmul(design, b)
    mixed = g.log_sum_exp(g.expand(g.sin(linear * count)) * b)
    node = mixed + g.lgamma(g.exp(g.take(b, 0)) + count)
    (merged,) = g.without_repeats([node])
    x, y = rng.normal(size=8), rng.normal(size=2)
    expected = special.logsumexp(np.outer(np.sin((x[group] + design @ y) * count), y), 1)
    expected += special.gammaln(np.exp(y[0]) + count)
    point = {a: x[:, None], b: y[:, None]}
    assert_allclose(g.evaluate([merged], point)[0][:, 0], expected)
    slopes = [g.evaluate(g.gradient(each, [a, b]), point) for each in (node, merged)]
    assert_allclose(*map(np.vstack, slopes))
    assert operations(merged) < operations(node) / 2


def test_a_formula_of_one_repeated_number_is_evaluated_once():
    a = g.Variable("a")
    assert g.without_repeats([g.sin(g.broadcast(a, (500,)))]) == [g.broadcast(g.sin(a), (500,))]


def test_distinct_rows_are_left_alone():
    node = g.exp(g.Variable("a") * np.arange(500.0))
    assert g.without_repeats([node]) == [node]


HINGES = [
    lambda m, x, knots: m.maximum(x - knots, 0),
    lambda m, x, knots: m.minimum(m.maximum((x - knots) / (1 + knots**2), 0), 1),
    lambda m, x, knots: m.absolute(m.absolute(knots - x * knots**2) - 1) + x,
]


@pytest.mark.parametrize("hinge", HINGES)
@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_sum_of_hinges_is_looked_up(hinge, shape):
    rng, x = np.random.default_rng(0), g.Variable("x", shape)
    knots, weights = rng.normal(size=(2, 80))
    node = g.sum_last(hinge(g, g.expand(x), knots) * weights)
    (table,) = g.with_tables([node])
    points = 3 * rng.standard_t(2, (*shape, 200))
    found, slope = g.evaluate([table, *g.gradient(table, [x])], {x: points})
    below, at, above = (hinge(np, points[..., None] + h, knots) @ weights for h in (-1e-7, 0, 1e-7))
    assert_allclose(found, at, atol=1e-10)
    assert_allclose(slope, (above - below) / 2e-7, atol=1e-4)
    assert operations(table) < operations(node) / 10


def test_a_curved_sum_is_not_looked_up():
    node = g.total(g.square(g.maximum(g.Variable("x") - np.arange(80.0), 0)))
    assert g.with_tables([node]) == [node]


@pytest.mark.parametrize("seed", range(20))
def test_sums_by_group_in_a_replay(seed):
    rng = np.random.default_rng(seed)
    rows, length = rng.integers(1, 300), rng.integers(1, 60)
    index = (length * rng.random(rows) ** rng.choice([1, 4])).astype(int)
    x = g.Variable("x", (2, rows))
    node = g.scatter(g.exp(g.transpose(x)), index, length)
    points = rng.normal(size=(2, rows, 5))
    expected = np.einsum("rg,krb->gkb", np.eye(length)[index], np.exp(points))
    assert_allclose(g.evaluate([node], {x: points})[0], expected)
    found = Replay([x], [node], 5)(points.reshape(-1, 5))
    assert_allclose(found.reshape(expected.shape), expected)


def test_one_backward_scan_gives_every_derivative():
    state, t, *rates = [g.Variable("state", (6,)), *map(g.Variable, "tabc")]
    step = g.sin(rates[0] * state + t) * rates[1] + g.tanh(state * rates[2])
    states = g.scan(step, state, g.constant(np.ones(6)), {t: g.constant(np.arange(50))})
    nodes = g.walk(g.gradient(g.square(states), rates))
    assert sum(node.op == "scan" for node in nodes) == 2


def random_formula(rng, variables, depth):
    """Of shape (120, 3), from pieces whose rows repeat."""
    a, b = variables
    if not depth:
        leaves = [
            a,
            g.take(b, rng.integers(0, 4, 120)),
            g.matmul(rng.integers(0, 2, (120, 4)).astype(float), b),
            g.constant(rng.integers(0, 3, (120, 3))),
            g.constant(rng.random((120, 1)) < 0.5),
        ]
        return g.broadcast(leaves[rng.integers(len(leaves))], (120, 3))
    x, y = (random_formula(rng, variables, d) for d in (depth - 1, rng.integers(depth)))
    forms = [
        lambda: g.logistic(x) * y,
        lambda: g.where(x > 0.1, y, g.sin(x)),
        lambda: g.log_add_exp(x, y),
        lambda: g.expand(g.log_sum_exp(x)) - y,
        lambda: g.expand(g.sum_last(x)) + g.cumsum(y),
        lambda: g.scatter(x, rng.integers(0, 120, 120), 120),
        lambda: g.take(g.concatenate([x, y]), rng.integers(0, 240, 120)),
        lambda: g.reshape(g.transpose(x), (120, 3)),
    ]
    return forms[rng.integers(len(forms))]()


@pytest.mark.parametrize("seed", range(60))
def test_a_replay_without_repeats_keeps_values_and_gradients(seed):
    rng, variables = np.random.default_rng(seed), [g.Variable("a"), g.Variable("b", (4, 3))]
    root = g.total(g.sin(random_formula(rng, variables, 3)))
    (merged,) = g.without_repeats([root])
    points = rng.normal(size=(13, 8))
    values = dict(zip(variables, [points[0], points[1:].reshape(4, 3, 8)], strict=True))
    expected = g.evaluate([root, *g.gradient(root, variables)], values)
    found = Replay(variables, [merged, *g.gradient(merged, variables)], 8)(points)
    assert_allclose(found, np.vstack([x.reshape(-1, 8) for x in expected]), atol=1e-8)


def test_a_large_matrix_is_factorised_once_to_the_same_values():
    rng, n = np.random.default_rng(0), 70
    root, rows, s = rng.normal(size=(n, n)), rng.normal(size=(2, n)), g.Variable("s")
    matrix = root @ root.T + s * np.eye(n)
    nodes = [g.log_det(matrix), g.matmul(rows, g.whitener(matrix)), g.whitener(matrix)]
    log_dets, whitened, whiteners = g.evaluate(nodes, {s: np.array([0.5, 2, -1e3])})
    for i, shift in enumerate([0.5, 2]):
        white = np.linalg.inv(np.linalg.cholesky(root @ root.T + shift * np.eye(n))).T
        assert np.isclose(log_dets[i], -2 * np.log(np.diag(white)).sum())
        assert np.allclose(whitened[..., i], rows @ white) and np.allclose(whiteners[..., i], white)
    assert np.isnan(log_dets[2])
