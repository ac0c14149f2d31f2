"""Whole expressions keep their values when they are simplified, compiled or taken apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, gammaln

from bayeslang import graph as g
from bayeslang.errors import Problem

AT = np.array([1, 1, 3, 0])
DATA = np.array([2.0, 0.0, -1.0, 3.0])


def same(function):
    return function, function


STEPS = [
    same(lambda a, b: a + b), same(lambda a, b: a - b), same(lambda a, b: a * b),
    same(lambda a, b: -a), same(lambda a, b: 1 - a), same(lambda a, b: a**2),
    same(lambda a, b: a / (1 + b * b)), same(lambda a, b: 3 * a), same(lambda a, b: a - (a - b)),
    (lambda a, b: g.logistic(a), lambda a, b: expit(a)),
    (lambda a, b: g.exp(g.sin(a)) ** 3, lambda a, b: np.exp(np.sin(a)) ** 3),
    (lambda a, b: g.sqrt(a * a), lambda a, b: abs(a)),
    (lambda a, b: g.log((1 + a * a) / g.exp(g.cos(b))), lambda a, b: np.log1p(a * a) - np.cos(b)),
    (g.minimum, np.minimum), (g.maximum, np.maximum), (g.log_add_exp, np.logaddexp),
    (lambda a, b: g.where(a > 0.123, a, b), lambda a, b: np.where(a > 0.123, a, b)),
    (lambda a, b: (a > 0.123) + (b > 0.123), lambda a, b: 1.0 * (a > 0.123) + (b > 0.123)),
    (lambda a, b: g.total(a), lambda a, b: np.sum(a)),
    (lambda a, b: g.take(g.broadcast(a, (4,)), AT), lambda a, b: (a * np.ones(4))[AT]),
    (lambda a, b: g.take(a * DATA, 2), lambda a, b: (a * DATA)[2]),
    (lambda a, b: g.cumsum(a + DATA), lambda a, b: np.cumsum(a + DATA)),
]  # fmt: skip


def random_expressions(seed):
    rng = np.random.default_rng(seed)
    inputs = [g.Variable("x", (4,)), g.Variable("y", (), (0, 2)), g.Variable("z", (4,), (-2, 0))]
    values = [rng.normal(size=4), np.array(rng.uniform(0, 2)), rng.uniform(-2, 0, 4)]
    nodes = [*inputs, g.constant(0), g.constant(1), g.constant(DATA)]
    expected = [*values, np.array(0.0), np.array(1.0), DATA]
    for _ in range(25):
        build, reference = STEPS[rng.integers(len(STEPS))]
        i, j = len(nodes) - 1 - rng.integers(6), rng.integers(len(nodes))
        nodes.append(build(nodes[i], nodes[j]))
        expected.append(reference(expected[i], expected[j]))
    lanes = {v: np.stack([x, x], -1) for v, x in zip(inputs, values, strict=True)}
    return lanes, nodes, expected


@pytest.mark.parametrize("seed", range(100))
def test_random_expressions(seed):
    given, nodes, expected = random_expressions(seed)
    before = [value.copy() for value in given.values()]
    for outputs in (slice(None), slice(-1, None), slice(seed % 5, None, 5)):
        found = g.evaluate(nodes[outputs], given)
        for node, value, right in zip(nodes[outputs], found, expected[outputs], strict=True):
            assert node.shape == np.shape(right)
            assert_allclose(value[..., 1], right, rtol=1e-8, atol=1e-8)
            assert node.bounds[0] - 1e-8 <= value.min() <= value.max() <= node.bounds[1] + 1e-8
    for value, old in zip(given.values(), before, strict=True):
        assert_array_equal(value, old)
    whole = g.Sum(nodes[-8:])
    found = whole.constant + g.evaluate([g.add_all(whole.parts())], given)[0]
    assert_allclose(found, sum(map(np.sum, expected[-8:])), rtol=1e-8, atol=1e-8)
    for node, right in zip(nodes[-8:], expected[-8:], strict=True):
        scale, powers = g.powers_of(node)
        found = g.evaluate([scale * g.product_of(powers)], given)[0][..., 0]
        assert_allclose(found + 0 * right, right, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    ("build", "right"),
    [
        (lambda x: g.xlogy([0, 1, 2], x), np.log(2) + 2 * np.log(3)),
        (lambda x: g.take(g.log(x), [1, 2, 2]), np.log(18)),
        (lambda x: g.where(np.array([False, True, True]), g.log(x), 5.0), 5 + np.log(6)),
        (lambda x: g.guard(x >= 0, 2 * x + 1), 13),
        (lambda x: g.guard(x > 0, x), -np.inf),
        (lambda x: g.guard(x > 0, g.log(x - 1)), -np.inf),
        (lambda x: g.guard(g.total(x) > 9, g.log(4 - g.total(x)) + x), -np.inf),
        (lambda x: g.guard(np.array([True, False, True]), x), -np.inf),
    ],
)
def test_sum_with_guards_and_zero_weights(build, right):
    x = g.Variable("x", (3,))
    whole = g.Sum([build(x)])
    parts = [g.evaluate([part], {x: np.array([[0.0], [2], [3]])})[0][0] for part in whole.parts()]
    # A failed guard decides the total, whatever the terms that it guards come to.
    assert (-np.inf if -np.inf in parts else whole.constant + sum(parts)) == pytest.approx(right)


def test_sum_finds_sufficient_statistics():
    rate = g.Variable("rate", bounds=g.POSITIVE)
    terms = g.Sum([g.xlogy([1, 0, 4], rate) - rate]).terms
    assert {term: g.value_of(w) for term, w in terms.items()} == {g.log(rate): 5, rate: -3}


def test_a_few_zero_weights_do_not_copy_a_finite_formula():
    x, weights = g.Variable("x", (4,)), g.constant([1, 0, 2, 1])
    assert x * DATA in g.walk([g.weighted(weights, x * DATA)])
    at = {x: np.array([[1.0], [0], [2], [4]])}
    assert g.evaluate([g.weighted(weights, 1 / x)], at)[0] == 2.25


@pytest.mark.parametrize("lanes", [1, 40])
def test_sums_by_uneven_groups_keep_an_infinity_to_its_own(lanes):
    rng = np.random.default_rng(0)
    index, rows = rng.geometric(0.1, 500), rng.normal(size=(500, lanes))
    rows[np.argmin(index)], right = np.inf, np.zeros((200, lanes))
    np.add.at(right, index, rows)
    assert_allclose(g.Grouping(index, 200)(rows), right)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: 3 - 2 * g.exp(p),
        lambda p: p / (1 - p),
        lambda p: 2 / g.logit(p),
        lambda p: g.logistic(p + 3 * p) ** 3,
        lambda p: g.log1p(p**2),
    ],
)
def test_solving_undoes_a_function(function):
    p = g.Variable("p", bounds=g.UNIT)
    assert g.value_of(g.solved_for(p, function(p), function(g.constant(0.3)))) == pytest.approx(0.3)
    assert g.solved_for(p, function(p) + g.sin(p), g.constant(1)) is None


def test_equal_counts_share_a_costly_term():
    rng, r = np.random.default_rng(0), g.Variable("r")
    counts, weights = rng.poisson(3, 500), rng.normal(size=500)
    node = g.weighted(g.constant(weights), g.lgamma(r + counts))
    assert max(part.size for part in g.walk([node])) == len(set(counts))
    assert_allclose(g.evaluate([node], {r: np.array([1.5])})[0], weights @ gammaln(counts + 1.5))


def test_powers_of():
    x, y = g.Variable("x", bounds=g.POSITIVE), g.Variable("y")
    scale, powers = g.powers_of(-3 * y * y / g.sqrt(4 * x) * x**3)
    assert (g.value_of(scale), powers) == (-1.5, {x: 2.5, y: 2})


def test_many_lanes_run_in_blocks():
    x, values = g.Variable("x", (50,)), np.random.default_rng(0).normal(size=(50, 20_001))
    groups = np.arange(50) % 7
    found = g.evaluate([g.scatter(g.exp(x) + 1, groups, 8), g.total(x)], {x: values})
    assert_allclose(found[0], np.eye(8)[groups].T @ (np.exp(values) + 1))
    assert_allclose(found[1], values.sum(0), atol=1e-12)


def test_an_element_of_a_long_chain():
    x = node = g.Variable("x", (3,))
    right = np.arange(3.0)
    for _ in range(500):
        node, right = g.sin(node) + node / 2, np.sin(right) + right / 2
    assert_allclose(g.evaluate([g.take(node, 1)], {x: np.arange(3.0)[:, None]})[0], right[1])


@pytest.mark.parametrize("index", [3, -1, 0.5, np.nan])
@pytest.mark.parametrize("x", [g.Variable("x", (3,)), g.constant([1, 2, 3])])
def test_a_bad_index_is_refused(x, index):
    with pytest.raises(Problem, match="index"):
        g.take(x, g.constant(index))


def test_a_mapped_index_stays_in_its_own_row():
    row, at = g.Variable("row", (2,)), g.Variable("at")
    node = g.vectorise(g.take(row, at), {row: g.constant([[1, 2], [3, 4]])})
    assert_array_equal(g.evaluate([node], {at: np.array([1.0, 2])})[0], [[2, np.nan], [4, np.nan]])
