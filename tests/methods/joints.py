"""Small models built by hand, with answers from algebra or from SciPy's integration."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES
from bayeslang.distributions.support import POSITIVE, REAL, between
from bayeslang.inference.answers.expectation import expectation
from bayeslang.inference.answers.network import Network
from bayeslang.inference.budget import Goal
from bayeslang.inference.engine import AUTO, Engine
from bayeslang.inference.fit import Estimate
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.options import Request, draws_of
from bayeslang.inference.methods.registry import METHODS

Normal, Gamma, Beta = (FAMILIES[name] for name in ("Normal", "Gamma", "Beta"))
Bernoulli, Poisson, StudentT = (FAMILIES[name] for name in ("Bernoulli", "Poisson", "StudentT"))


class Builder:
    def __init__(self):
        self.supports, self.logs, self.priors, self.possibly_improper = {}, [], {}, set()

    def flat(self, name, support=REAL, shape=()):
        v = g.Variable(name, shape, support.bounds, support.discrete)
        self.supports[v] = support
        self.possibly_improper |= set() if support.discrete else {v}
        return v

    def param(self, name, prior, shape=()):
        v = self.flat(name, prior.support, shape)
        self.possibly_improper.discard(v)
        self.priors[v] = prior
        self.observe(v, prior)
        return v

    def observe(self, value, dist):
        self.logs.append(dist.log_density(g.as_node(value)))

    def joint(self):
        possibly_improper = frozenset(self.possibly_improper)
        return Joint.of(
            self.supports, self.logs, priors=self.priors, possibly_improper=possibly_improper
        )


class Case(NamedTuple):
    joint: Joint
    quantity: g.Node
    mean: float
    log_evidence: float


def by_integration(density, low, high, points=None):
    mass, moment = (
        integrate.quad(lambda x, k=k: x**k * density(x), low, high, points=points, epsabs=0)[0]
        for k in (0, 1)
    )
    return moment / mass, np.log(mass)


@cache
def counts():
    """The posterior is Gamma(8, 3.5)."""
    b, y = Builder(), np.array([4, 1])
    rate = b.param("rate", Gamma(3, 1.5))
    b.observe(y, Poisson(rate))
    evidence = 3 * np.log(1.5) - special.gammaln([3, *(y + 1)]).sum() + special.gammaln(8)
    return Case(b.joint(), rate, 8 / 3.5, evidence - 8 * np.log(3.5))


@cache
def outlier():
    b, y = Builder(), np.array([0.4, 1.1, 0.7, 6.0])
    m = b.param("m", Normal(0, 4))
    b.observe(y, StudentT(3, m, 0.6))
    truth = by_integration(
        lambda x: stats.norm.pdf(x, 0, 4) * stats.t.pdf(y, 3, x, 0.6).prod(), -40, 40, [1, 6]
    )
    return Case(b.joint(), m, *truth)


@cache
def two_peaks():
    b = Builder()
    x = b.param("x", Normal(0.7, 2))
    b.observe(4, Normal(x**2, 0.3))
    truth = by_integration(
        lambda x: stats.norm.pdf(x, 0.7, 2) * stats.norm.pdf(4, x**2, 0.3), -4, 4, [-2, 2]
    )
    return Case(b.joint(), x, *truth)


@cache
def line():
    """A correlated pair."""
    b, x, y = Builder(), np.array([3.0, 4, 5, 6]), np.array([1.0, 2.5, 2.0, 4.0])
    intercept, slope = b.param("intercept", Normal(0, 3)), b.param("slope", Normal(0, 3))
    b.observe(y, Normal(intercept + slope * x, 0.5))
    design = np.column_stack([np.ones(4), x])
    spread = 9 * design @ design.T + 0.25 * np.eye(4)
    mean = 9 * x @ np.linalg.solve(spread, y)
    return Case(b.joint(), slope, mean, stats.multivariate_normal(cov=spread).logpdf(y))


@cache
def nested():
    """One parameter bounds the other."""
    b = Builder()
    top = b.param("top", FAMILIES["Uniform"](0, 6))
    inner = b.param("inner", FAMILIES["Uniform"](0, top))
    return Case(b.joint(), inner, 1.5, 0.0)


@cache
def shares():
    b, y = Builder(), np.array([5, 1, 3])
    p = b.param("p", FAMILIES["Dirichlet"](np.full(3, 2.0)), (3,))
    b.observe(y, FAMILIES["Multinomial"](9, p))
    evidence = stats.dirichlet_multinomial.logpmf(y, [2, 2, 2], 9)
    return Case(b.joint(), g.take(p, 0), 7 / 15, evidence)


@cache
def trials():
    """An unknown count: the failures are Poisson(3)."""
    b = Builder()
    n = b.param("n", Poisson(5))
    b.observe(2, FAMILIES["Binomial"](n, 0.4))
    return Case(b.joint(), n, 5.0, stats.poisson.logpmf(2, 2))


def hierarchy(noise, proper=True):
    """Centred; with much noise, the groups form a funnel with their scale."""
    b, y = Builder(), np.array([2.1, 0.6, -0.4, 0.9, -0.2, 0.1, 1.7, 1.2])
    mu = b.param("mu", Normal(0, 2))
    tau = b.param("tau", FAMILIES["HalfNormal"](2)) if proper else b.flat("tau", POSITIVE)
    b.logs += [] if proper else [-g.log(tau)]
    b.observe(y, Normal(b.param("theta", Normal(mu, tau), (8,)), noise))

    def density(t):
        spread = 4 + (t**2 + noise**2) * np.eye(8)
        return stats.halfnorm.pdf(t, 0, 2) * stats.multivariate_normal(cov=spread).pdf(y)

    return Case(b.joint(), tau, *by_integration(density, 0, 20))


def hidden_states(length, moves, seed=0):
    """A hidden Markov model, and each state's probabilities by the forward-backward recursion."""
    b, count = Builder(), len(moves)
    levels = np.arange(count, dtype=float)
    y = np.random.default_rng(seed).normal(levels[np.arange(length) // 5 % count], 0.7)
    z = b.flat("z", between(0, count - 1, True), (length,))
    before, after = g.take(z, np.arange(length - 1)), g.take(z, np.arange(1, length))
    b.logs.append(g.log(g.pick(g.take(g.constant(moves), before), after)))
    b.observe(y, Normal(z, 0.7))
    fits = stats.norm.pdf(y[:, None], levels, 0.7)
    forward, backward = fits.copy(), np.ones_like(fits)
    for t in range(1, length):
        forward[t] *= forward[t - 1] @ moves / forward[t - 1].sum()
        backward[-t - 1] = moves @ (fits[-t] * backward[-t]) / backward[-t].sum()
    both = forward * backward
    return b.joint(), z, both / both.sum(1, keepdims=True)


def run(method, joint, seed=0, **options):
    goal = Goal.of(options)._replace(draws=draws_of(options, joint))
    return METHODS[method].run(joint, Request(options, np.random.default_rng(seed), goal))


def mean_in(fit, node):
    network = Network(Engine(), AUTO, {}, dict.fromkeys(fit.joint.supports, fit))
    found = expectation(network, node)
    return Estimate(found.value, found.error)
