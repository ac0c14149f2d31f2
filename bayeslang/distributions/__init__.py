"""Families, supports and the forms that a result can take, all behind one interface."""

from bayeslang.distributions import (
    beta,
    circular,
    discrete,
    extremes,
    multivariate,
    positive,
    real,
    skewed,
)
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.family import FAMILIES, Family
from bayeslang.distributions.member import Member
from bayeslang.distributions.support import Support

__all__ = ["FAMILIES", "Distribution", "Family", "Member", "Noise", "Support"]
# These fill FAMILIES.
__all__ += [
    "beta",
    "circular",
    "discrete",
    "extremes",
    "multivariate",
    "positive",
    "real",
    "skewed",
]
