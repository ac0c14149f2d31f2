"""Discrete values that cannot change one at a time, against sums over all their combinations."""

from itertools import combinations, product

import numpy as np
from scipy import special

import bayeslang


def assert_close(script, right, **data):
    found = bayeslang.run(script, data=data).answers[-1]
    assert found.method == "gibbs"
    assert (np.abs(found.value - right) < 3 * found.error).all()


def test_flags_with_a_known_total_trade_places():
    y = np.random.default_rng(0).normal(0.5, 1, 24)
    chosen = np.array(list(combinations(range(24), 3)))
    weights = special.softmax(y[chosen].sum(1))
    right = [weights @ (chosen == i).any(1) for i in range(3)]
    script = """param z[24] ~ Bernoulli(0.2); observe sum(z) == 3
    observe y ~ Normal(z, 1); E(z[1..3])"""
    assert_close(script, right, y=y)


def test_labels_that_hold_one_another_fast_change_together():
    i, j = np.triu_indices(8, 1)
    z = np.array(list(product([1, 2, 3], repeat=8)))
    shares = np.array([0.36, 0.33, 0.31])
    weights = special.softmax(2 * (z[:, i] == z[:, j]).sum(1) + np.log(shares)[z - 1].sum(1))
    script = """use gibbs; param z[8] ~ Categorical(shares)
    factor 2 * sum(z[i] == z[j]); E(z[1] == 1..3)"""
    right = weights @ (z[:, :1] == [1, 2, 3])
    assert_close(script, right, i=i + 1, j=j + 1, shares=shares)
