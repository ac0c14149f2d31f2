"""Metropolis moves by which chains cross between peaks, in any number of dimensions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Noise
from bayeslang.distributions.composite import Mixture
from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.importance import Proposal
from bayeslang.inference.mode_search.modes import find_modes
from bayeslang.inference.mode_search.starts import NEGLIGIBLE
from bayeslang.inference.mode_search.symmetries import Involution, involutions
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target

Move = Callable[[Values, np.random.Generator], tuple[Values, Array]]  # with its log Hastings ratio
_GOVERNING = 8  # dimensions of the smallest variables, among which peaks are looked for
_APART = 6  # sds from the chains, at which a peak is another one


class Crossings:
    """Symmetries, changes of a prior's component, and jumps of the few variables that govern the
    rest among their own peaks."""

    def __init__(self, joint: Joint, values: Values, is_surveyed: bool) -> None:
        self._joint, self._log = joint, joint.compiled()
        self._involutions = involutions(joint, values, NEGLIGIBLE)
        self.moves: list[Move] = [partial(_mirrored, each) for each in self._involutions]
        self._jump = None if is_surveyed else self._jumps(values)
        self.moves += [self._jump] if self._jump else []
        self.moves += [
            partial(_redrawn, v, prior)
            for v, prior in joint.priors.items()
            if isinstance(prior, Mixture) and not prior.event_shape
        ]

    def move(self, values: Values, rng: np.random.Generator) -> Values:
        return self._tried(self.moves[rng.integers(len(self.moves))], values, rng)

    def _tried(self, move: Move, values: Values, rng: np.random.Generator) -> Values:
        trial, log_ratio = move(values, rng)
        gain = self._log(trial) - self._log(values) + log_ratio
        return _either(np.log(rng.random(len(gain))) < gain, trial, values)

    def gathered(self, values: Values, rng: np.random.Generator) -> Values:
        """With each chain at its image that is nearest to the best chain, if that is as likely."""
        for jump in [self._jump] * 8 if self._jump else ():
            values = self._tried(jump, values, rng)
        here, best = self._log(values), self._best(values)

        def distance(found: Values) -> Array:
            return sum(np.square(x - best[v]).reshape(v.size, -1).sum(0) for v, x in found.items())

        for involution in self._involutions * 3:
            image = involution(values)
            is_likely = self._log(image) > here - NEGLIGIBLE
            values = _either(is_likely & (distance(image) < distance(values)), image, values)
        return values

    def _best(self, values: Values) -> Values:
        chain = self._log(values).argmax()
        return {v: x[..., [chain]] for v, x in values.items()}

    def _jumps(self, values: Values) -> Move | None:
        """The peaks are those given the best chain's values of the other variables."""
        joint, best = self._joint, self._best(values)
        by_size = sorted(joint.supports, key=lambda v: v.size)
        few = by_size[: np.searchsorted(np.cumsum([v.size for v in by_size]), _GOVERNING, "right")]
        held = {v: g.constant(x[..., 0]) for v, x in best.items() if v not in few}
        if not few or any(g.free_in(support[:2]) for support in joint.supports.values()):
            return None
        priors = {v: joint.priors[v].substitute(held) for v in few if v in joint.priors}
        supports = {v: joint.supports[v] for v in few}
        target = Target(Joint.of(supports, g.substitute_all(joint.terms, held), priors=priors))
        try:
            modes = [mode for mode in find_modes(target, precision=0.05) if mode.is_regular]
        except Problem:
            return None
        own = target.points(best)[:, 0]
        if all(np.abs(np.linalg.lstsq(m.factor, own - m.point)[0]).max() < _APART for m in modes):
            return None
        proposal = Proposal.at(modes)

        def log_proposal(points: Array) -> Array:
            """Of the values, rather than of their coordinates."""
            log_jacobian = target.log_density(points) - self._log(best | target.values(points))
            return proposal.log_density(points) - log_jacobian

        def jump(values: Values, rng: np.random.Generator) -> tuple[Values, Array]:
            here = target.points(values)
            there = proposal.draw(rng, here.shape[1])
            return values | target.values(there), log_proposal(here) - log_proposal(there)

        return jump


def _mirrored(
    involution: Involution, values: Values, rng: np.random.Generator
) -> tuple[Values, Array]:
    """Only half of the chains try, or an exact symmetry would merely alternate."""
    return involution(values), rng.choice([0, -np.inf], g.batch_of(values.values()))


def _redrawn(
    v: Variable, prior: Mixture, values: Values, rng: np.random.Generator
) -> tuple[Values, Array]:
    """One element of each chain comes anew from its prior, and so may change its component."""
    noise, count = Noise(rng), g.batch_of(values.values())
    is_chosen = np.arange(v.size).reshape(*v.shape, 1) == rng.integers(v.size, size=count)
    drawn = noise.run(prior.draw(noise, v.shape), values, count)
    trial = values | {v: np.where(is_chosen, drawn, values[v])}
    here, there = (g.evaluate([g.total(prior.log_density(v))], x)[0] for x in (values, trial))
    return trial, here - there


def _either(is_first: Array, first: Values, second: Values) -> Values:
    return {v: np.where(is_first, first[v], x) for v, x in second.items()}
