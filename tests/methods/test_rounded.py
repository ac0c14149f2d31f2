"""Log densities in single precision, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayeslang import graph as g
from bayeslang.distributions.support import REAL
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.rounded import Rounded
from bayeslang.inference.target import Target

X = np.random.default_rng(0).normal(size=3000)


def rounded(log_density):
    a = g.Variable("a")
    target = Target(Joint.of({a: REAL}, [g.total(log_density(a))]))
    return Rounded(target, target.node), target.constant


@pytest.mark.parametrize("offset", [0, 1e3, 1e7])
def test_a_weight_keeps_its_digits_however_many_cancel(offset):
    found, constant = rounded(lambda a: -g.softplus((a - offset) * X))
    slopes = np.linspace(-0.1, 0.1, 200)
    right = special.log_expit(-np.outer(slopes, X)).sum(1)
    assert_allclose(found(offset + slopes[None]) + constant, right, atol=0.03, rtol=0)


def test_a_draw_that_overflows_is_evaluated_in_full():
    found, constant = rounded(lambda a: -((1.5 + g.exp(a + X)) ** 0.01))
    shifts = np.append(np.linspace(-0.01, 0.01, 199), 200)
    right = -((1.5 + np.exp(shifts[:, None] + X)) ** 0.01).sum(1)
    assert_allclose(found(shifts[None]) + constant, right, atol=0.03, rtol=0)


@pytest.mark.parametrize(
    ("function", "right"),
    [
        (g.softplus, lambda x: np.logaddexp(0, x)),
        (lambda x: g.log1p(x * x), lambda x: np.log1p(x * x)),
    ],
)
def test_single_precision_keeps_its_relative_accuracy(function, right):
    x, values = g.Variable("x"), np.array([-60, -20, -1e-9, 0, 1e-4, 3, 85, 500], np.float32)
    with np.errstate(all="ignore"):
        (found,) = g.Program([x], [function(x)], np.float32)(values)
    assert_allclose(found, right(values.astype(float)), rtol=1e-6)
