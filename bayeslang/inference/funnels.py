"""Standardising a variable whose prior has a random scale, so that the two form no funnel.

Given the scale, the variable is placed by its prior combined with a Normal that stands for its
data. With weak data that is the non-centred form, and with strong data the centred one.
"""

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.limited import Truncated
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.positive import Gamma, LogNormal
from bayeslang.graph import Node

_FEW_ELEMENTS = 12  # of an MvNormal, up to which they are placed one by one, with no matrices


def location_and_scale(prior: Distribution | None) -> tuple[Node, Node] | None:
    """Of the unconstrained value, for a prior with a random scale; or a random Cholesky factor."""
    if isinstance(prior, Truncated):
        return _of_truncated(prior)
    if isinstance(prior, Member) and prior.family in (Beta, Gamma) and prior.args[0].free:
        a, b = prior.args  # the logit or the log is nearly Normal when the shapes are large
        return g.log(a) - g.log(b), g.sqrt(1 / a + 1 / b if prior.family is Beta else 1 / a)
    if not isinstance(prior, Member) or not prior.args[-1].free:
        return None
    if prior.family.is_location_scale or prior.family is LogNormal:
        return prior.args[-2], prior.args[-1]
    if prior.family is MvNormal and prior.args[1].ndim == 2:
        return prior.args[0], g.cholesky(prior.args[1])
    return None


def _of_truncated(prior: Truncated) -> tuple[Node, Node] | None:
    """For the log of the distance from a known lower limit."""
    family = prior.whole.family
    found = location_and_scale(prior.whole) if family and family.is_location_scale else None
    if found is None or prior.low.free or prior.support.has_high or not prior.support.has_low:
        return None
    z = (found[0] - prior.low) / found[1]
    log_typical = g.sign(z) * g.log((g.absolute(z) + g.sqrt(g.square(z) + 4)) / 2)  # in scales
    return g.log(found[1]) + log_typical, 1 / g.sqrt(1 + g.exp(2 * log_typical))


class Standardised(NamedTuple):
    location: Node
    offset: Node  # of the value from the location, in terms of the coordinate
    log_jacobian: Node  # the log Jacobian, element by element
    inverse: Node  # the coordinate, in terms of the value


def standardise(
    prior: Distribution, value: Node, u: Node, precision: Node, guess: Node
) -> Standardised:
    """The data are taken to be a Normal of this precision around the guess."""
    placing = location_and_scale(prior)
    assert placing
    location, scale = placing

    def blend(centre: Node, spread: Node, precision: Node, guess: Node) -> tuple[Node, Node]:
        """The prior's own standard value is kept * (u + pull)."""
        kept = 1 / g.sqrt(1 + precision * g.square(spread))
        return kept, precision * (guess - centre) * spread * kept

    if not prior.event_shape:
        kept, pull = blend(location, scale, precision, guess)
        offset, inverse = scale * (kept * (u + pull)), (value - location) / (scale * kept) - pull
        return Standardised(location, offset, g.log(scale) + g.log(kept), inverse)
    if prior.event_shape[0] > _FEW_ELEMENTS:
        return _long_vector(prior, value, u, precision, guess)
    # Each element is placed given those before it, as the rows of the Cholesky factor say.
    spreads, z = g.diagonal(scale), g.row_times(value - location, g.whitener(prior.args[1]))
    kept, pull = blend(value - spreads * z, spreads, precision, guess)
    standard: list[Node] = []
    offsets = []
    for k in range(prior.event_shape[0]):
        row = [g.take(g.take(scale, k), j) for j in range(k + 1)]
        mean, own, *data = (
            g.take_last(g.broadcast(x, u.shape), k) for x in (location, u, precision, guess)
        )
        earlier = g.add_all(a * b for a, b in zip(row, standard, strict=False))
        own_kept, own_pull = blend(mean + earlier, row[k], *data)
        standard.append(own_kept * (own + own_pull))
        offsets.append(earlier + row[k] * standard[k])
    log_jacobian = g.log(spreads) + g.log(kept)
    return Standardised(location, g.stack_last(offsets), log_jacobian, z / kept - pull)


def _long_vector(
    prior: Distribution, value: Node, u: Node, precision: Node, guess: Node
) -> Standardised:
    """The innovations behind an MvNormal, placed by their joint distribution given the data."""
    (mean, covariance), size = prior.args, prior.event_shape[0]
    lower = g.cholesky(covariance)
    information = np.eye(size) + g.matmul(g.transpose(lower), g.expand(precision) * lower)
    white = g.whitener(information)
    pull = g.row_times(g.row_times(precision * (guess - mean), lower), white)
    offset = g.row_times(g.row_times(u + pull, g.transpose(white)), g.transpose(lower))
    innovations = g.row_times(value - mean, g.whitener(covariance))
    inverse = g.row_times(innovations, g.cholesky(information)) - pull
    return Standardised(mean, offset, g.log(g.diagonal(lower) * g.diagonal(white)), inverse)
