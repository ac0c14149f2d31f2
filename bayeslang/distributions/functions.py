"""The special functions behind the families' tails and quantiles."""

import math
from collections.abc import Callable

from bayeslang import graph as g
from bayeslang.graph import Node


def _special(name: str, *partials: g.Partial | None, **traits: g.Bounds) -> Callable[..., Node]:
    return g.elementwise(name, g.special(name), *partials, **traits)  # type: ignore[arg-type]


def _gamma_density(a: Node, x: Node, _: Node) -> Node:
    return g.exp(g.xlogy(a - 1, x) - x - g.lgamma(a))


def _beta_density(a: Node, b: Node, x: Node, _: Node) -> Node:
    return g.exp(g.xlogy(a - 1, x) + g.xlogy(b - 1, 1 - x) - g.lbeta(a, b))


student_cdf = _special("stdtr", bounds=g.UNIT)
student_quantile = _special("stdtrit")
gamma_cdf = _special("gammainc", None, _gamma_density, bounds=g.UNIT)
gamma_sf = _special("gammaincc", None, lambda *args: -_gamma_density(*args), bounds=g.UNIT)
gamma_quantile = _special("gammaincinv", bounds=g.POSITIVE)
gamma_upper_quantile = _special("gammainccinv", bounds=g.POSITIVE)
beta_cdf = _special("betainc", None, None, _beta_density, bounds=g.UNIT)
beta_sf = _special("betaincc", None, None, lambda *args: -_beta_density(*args), bounds=g.UNIT)
beta_quantile = _special("betaincinv", bounds=g.UNIT)
beta_upper_quantile = _special("betainccinv", bounds=g.UNIT)


def trusted(shape: Node) -> Node:
    """NaN for a random shape so large that differences of log-gamma are mostly rounding."""
    return (
        g.where(shape < 1e10, shape, math.nan) if shape.free and not g.is_discrete(shape) else shape
    )


def log_choose(n: Node, k: Node) -> Node:
    return g.constant(0) if g.equals(n, 1) else -g.log1p(n) - g.lbeta(n - k + 1, k + 1)
