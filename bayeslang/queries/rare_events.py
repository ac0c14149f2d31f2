"""The probability of an event that few draws or none have met, by umbrella sampling (Torrie and
Valleau 1977): a soft copy of the event is observed, and the evidence says what that cost."""

from contextlib import suppress

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Impossible, Unreliable
from bayeslang.graph import Constant, Node
from bayeslang.inference.diagnostics import SD_LEVELS
from bayeslang.inference.events import each_of, opposite
from bayeslang.inference.posterior import Posterior

_VAGUE = 0.25  # a relative error from which a probability says little
_DRAWS = 1000
_SHARPENINGS = (1, 4, 16)


def chance_of(posterior: Posterior, event: Node) -> Constant:
    """With a small relative error, if that can be had."""
    plain = posterior.expect(event)
    if is_vague(plain):
        with suppress(Impossible, Unreliable, _NoSoftCopy):
            for sharpening in _SHARPENINGS:
                log = _softened(posterior, event, sharpening)
                tilted = posterior.weighted(log)
                within = tilted.expect(g.where(event, g.exp(-log), 0.0))
                if not is_vague(within):
                    cost = tilted.log_evidence(True) - posterior.log_evidence(True)
                    return g.as_constant(g.exp(cost) * within)
    return plain


def is_vague(chance: Constant) -> bool:
    return bool(g.error_of(chance) > _VAGUE * chance.value)


class _NoSoftCopy(Exception):
    """The event is not made of comparisons of quantities that vary."""


def _softened(posterior: Posterior, event: Node, sharpening: float) -> Node:
    """The log of a weight that is near 1 in the event, and falls steadily away from it."""
    if (each := each_of(event)) is not None:
        return g.total(_softened(posterior, each, sharpening))
    if event.op in ("and", "or"):
        first, second = (_softened(posterior, part, sharpening) for part in event.args)
        return first + second if event.op == "and" else g.log_add_exp(first, second)
    if event.op == "not" and event.args[0].op in ("and", "or"):
        first, second = map(opposite, event.args[0].args)
        either = first | second if event.args[0].op == "and" else first & second
        return _softened(posterior, either, sharpening)
    event = opposite(event.args[0]) if event.op == "not" else event
    if event.op not in ("less", "at_most"):
        raise _NoSoftCopy
    gap = event.args[0] - event.args[1]
    draws = posterior.draws([gap], _DRAWS).evaluate(gap)
    low, middle, high = np.quantile(draws, SD_LEVELS, axis=-1)
    if not ((sd := (high - low) / 2) > 0).all():
        raise _NoSoftCopy
    # A Normal that lies z sds away is drawn in by a slope of z for each sd.
    return -g.softplus(gap * (sharpening * (middle.clip(0) / sd + 2) / sd))
