"""Families, supports and the forms that a result can take, all behind one interface."""

from bayeslang.distributions import discrete, multivariate, positive, real
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.family import FAMILIES, Family
from bayeslang.distributions.member import Member
from bayeslang.distributions.support import Support

__all__ = ["FAMILIES", "Distribution", "Family", "Member", "Noise", "Support"]
__all__ += ["discrete", "multivariate", "positive", "real"]  # they fill FAMILIES
