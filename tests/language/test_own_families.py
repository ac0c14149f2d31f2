"""A family of one's own keeps its formula, whichever built-in family shares its name."""

import numpy as np
import pytest
from language.scripting import agrees, value
from scipy import integrate, stats

from bayeslang.distributions import FAMILIES

OWN = stats.triang(1, 0, 2)  # the density 2 x / top², on (0, top)
SCRIPT = """
let Counts = Poisson
logdensity {name}(x in (0, top) | spare, top) = log(2 * x) - 2 * log(top)
param a ~ {name}(3, 2)
param v[2] ~ {name}(3, 2)
predict y ~ Counts(a)
[E(a), E(a ^ 2), E(exp(a)), P(y == 0), E(sum(v)), kl({name}(3, 2), {name}(3, 4))]
"""


@pytest.mark.parametrize("name", [*FAMILIES, "Categorical", "Mixture", "Truncated", "Censored"])
def test_a_family_named_as_a_built_in_keeps_its_own_formula(name):
    def mean(function):
        return integrate.quad(lambda x: function(x) * OWN.pdf(x), 0, 2)[0]

    right = [4 / 3, 2, mean(np.exp), mean(lambda x: np.exp(-x)), 8 / 3, np.log(4)]
    assert agrees(value(SCRIPT.format(name=name)), right, 1e-5)
