"""Chains of discrete states, against sums over every path."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslang
from bayeslang import graph as g
from bayeslang.inference.rewrites.chain import StateChain


def every_path(links):
    """The paths, and the log weight of each."""
    length, count, _ = links.shape
    paths = np.array(list(product(range(count), repeat=length)))
    before = np.column_stack([np.zeros(len(paths), int), paths[:, :-1]])
    return paths, links[np.arange(length), paths, before].sum(1)


def random_links(length, count):
    """Some steps are impossible; the first does not depend on a state before it."""
    rng = np.random.default_rng(length)
    links = rng.normal(size=(length, count, count))
    links[1:, 0, 1:] = -np.inf
    links[0] = links[0, :, :1]
    return links


@pytest.mark.parametrize(("length", "count"), [(1, 2), (2, 3), (7, 3), (10, 2), (4, 8)])
def test_the_density_of_a_path_and_its_gradient(length, count):
    links, holder = random_links(length, count), g.Variable("links", (length, count, count))
    paths, logs = every_path(links)
    chances, best = special.softmax(logs), np.argmax(logs)
    log = StateChain(holder, np.arange(count), np.arange(length)).log_density(
        g.constant(paths[best])
    )
    found, slopes = g.evaluate([log, *g.gradient(log, [holder])], {holder: links[..., None]})
    assert_allclose(found, np.log(chances[best]))
    visits = paths[..., None] == np.arange(count)
    assert_allclose(slopes.sum((2, 3)), visits[best] - np.tensordot(chances, visits, 1), atol=1e-12)


def test_drawn_paths_have_their_probabilities():
    links, draws = random_links(3, 3), 20_000
    chances = special.softmax(every_path(links)[1])
    drawn = StateChain(g.constant(links), np.arange(3), np.arange(3)).sample(
        np.random.default_rng(0), draws
    )
    counts = np.bincount(([9, 3, 1] @ drawn).astype(int), minlength=27)
    possible = chances > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], draws * chances[possible]).pvalue > 0.003


SEEN = np.array([[1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 0, 1], [1, 1, 0, 0]])


@pytest.mark.parametrize(
    "priors",
    [
        "for t in 2..4 { prior z[:, t] ~ Bernoulli(z[:, t - 1] * keep) }",
        "for i in 1..5 { for t in 2..4 { prior z[i, t] ~ Bernoulli(z[i, t - 1] * keep) } }",
        "prior z[:, 2..4] ~ Bernoulli(z[:, 1..3] * keep)",
    ],
    ids=["by time", "by animal", "at once"],
)
@pytest.mark.parametrize("method", ["auto", "hmc"])
def test_a_chain_for_each_row_however_it_was_declared(priors, method):
    """The dead stay dead, so some steps are impossible."""
    script = f"""use {method}; param keep ~ Beta(2, 2); param z[5, 4] in 0..1
    prior z[:, 1] ~ Bernoulli(1); {priors}
    observe y ~ Bernoulli(0.6 * z); E(keep); E(z[3, 2]); explain"""
    keep, last = np.linspace(0, 1, 2001)[:, None, None], np.arange(4)
    alive = last[:, None] >= np.arange(4)
    chances = stats.bernoulli.pmf(SEEN[:, None], 0.6 * alive).prod(-1)
    paths = chances * keep**last * (1 - keep) ** (last < 3)
    weights = (keep * (1 - keep)).ravel() * paths.sum(-1).prod(-1)
    second = np.nan_to_num(paths[:, 2, 1:].sum(-1) / paths[:, 2].sum(-1))
    *answers, why = bayeslang.run(script, data={"y": SEEN}).answers
    assert "forward recursion" in str(why)
    for answer, values in zip(answers, [keep.ravel(), second], strict=True):
        assert abs(answer.value - weights @ values / weights.sum()) < 3 * answer.error + 1e-5
