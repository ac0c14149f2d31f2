"""Which models part into latent values and hyperparameters."""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.discrete import Poisson
from bayeslang.distributions.real import Normal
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
