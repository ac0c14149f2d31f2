"""Which models part into latent values and hyperparameters."""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.discrete import Poisson
from bayeslang.distributions.real import Cauchy, Normal
from bayeslang.distributions.support import POSITIVE, REAL
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.latent.structure import structure_of
from bayeslang.inference.target import Target


def test_thousands_of_scaled_effects_under_counts_are_latent():
    z, s = g.Variable("z", (2500,)), g.Variable("s", (), POSITIVE.bounds)
    counts = Poisson(g.exp(s * z)).log_density(g.constant(1 + np.arange(z.size) % 5))
    joint = Joint.of({s: POSITIVE, z: REAL}, [-s, Normal(0, 1).log_density(z), counts])
    structure = structure_of(Target(joint))
    assert [u.size for u in structure.latent + structure.hyper] == [2500, 1]


def test_a_predictor_that_is_linear_only_while_a_residual_is_held_is_not_latent():
    a = g.Variable("a", (4,))
    first, second = g.take(a, 0), g.take(a, 1)
    rows = Cauchy(a + first * second, 0.3).log_density(g.constant([0.3, -0.2, 1, 2]))
    limit = g.guard(g.equal(g.floor(g.absolute(first * g.take(a, 2) * g.take(a, 3))), 14), 0.0)
    joint = Joint.of({a: REAL}, [Normal(0, 1).log_density(a), rows, limit])
    assert structure_of(Target(joint)) is None
