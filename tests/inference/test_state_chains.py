"""Chains of discrete states, against sums over every path."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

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
    log = StateChain(holder, np.arange(count)).log_density(g.constant(paths[best]))
    found, slopes = g.evaluate([log, *g.gradient(log, [holder])], {holder: links[..., None]})
    assert_allclose(found, np.log(chances[best]))
    visits = paths[..., None] == np.arange(count)
    assert_allclose(slopes.sum((2, 3)), visits[best] - np.tensordot(chances, visits, 1), atol=1e-12)


def test_drawn_paths_have_their_probabilities():
    links, draws = random_links(3, 3), 20_000
    chances = special.softmax(every_path(links)[1])
    drawn = StateChain(g.constant(links), np.arange(3)).sample(np.random.default_rng(0), draws)
    counts = np.bincount(([9, 3, 1] @ drawn).astype(int), minlength=27)
    possible = chances > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], draws * chances[possible]).pvalue > 0.003
