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
from bayeslang.inference.budget import Budget
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.proposals import PEAK_PRECISION, Proposal
from bayeslang.inference.mode_search.modes import find_modes
from bayeslang.inference.mode_search.starts import NEGLIGIBLE
from bayeslang.inference.mode_search.symmetries import (
    Angles,
    Involution,
    angles_in,
    involutions,
    log_density_of,
)
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Batched, Mode

Move = Callable[[Values, np.random.Generator], Values]
Trial = Callable[[Values, np.random.Generator], tuple[Values, Array]]  # and its log Hastings ratio
_GOVERNING = 8  # dimensions of the smallest variables, among which peaks are looked for
_TURNED = 32  # angles in one move, which then costs about as much as a trajectory
_APART = 6  # sds from the chains, at which a peak is another one
_GATHERING_JUMPS, _GATHERING_ROUNDS = 8, 3  # after which nearly every chain has had its chance


def jump(log_density: Batched, modes: list[Mode], rng: np.random.Generator, points: Array) -> Array:
    """An independence move, which lets chains cross between peaks in the right proportions."""
    if len(modes) < 2 or not all(mode.is_regular for mode in modes):
        return points
    return _independence(log_density, Proposal.at(modes), rng, points)


def _independence(
    log_density: Batched, proposal: Proposal, rng: np.random.Generator, points: Array
) -> Array:
    trial = proposal.draw(rng, points.shape[1])
    here, there = (log_density(x) - proposal.log_density(x) for x in (points, trial))
    return np.where(_accepts(there - here, rng), trial, points)


def _accepts(gain: Array, rng: np.random.Generator) -> Array:
    return (np.log(rng.random(len(gain))) < gain) & (gain < np.inf)


class Crossings:
    """Symmetries, changes of a prior's component, and jumps of the few variables that govern the
    rest among their own peaks."""

    def __init__(self, joint: Joint, values: Values, is_surveyed: bool, budget: Budget) -> None:
        self._joint, self._log = joint, log_density_of(joint)
        self._involutions = involutions(joint, values, NEGLIGIBLE)
        self._jump = None if is_surveyed else self._jumps(values, budget)
        trials: list[Trial] = [partial(_mirrored, each) for each in self._involutions]
        trials += [
            partial(_redrawn, v, prior)
            for v, prior in joint.priors.items()
            if isinstance(prior, Mixture) and not prior.event_shape
        ]
        self.moves: list[Move] = [partial(self._tried, each) for each in trials]
        self.moves += [partial(self._turned, each) for each in angles_in(joint)]
        self.moves += [self._jump] if self._jump else []

    def move(self, values: Values, rng: np.random.Generator) -> Values:
        return self.moves[rng.integers(len(self.moves))](values, rng)

    def _tried(self, propose: Trial, values: Values, rng: np.random.Generator) -> Values:
        trial, log_ratio = propose(values, rng)
        gain = self._log(trial) - self._log(values) + log_ratio
        return _either(_accepts(gain, rng), trial, values)

    def _turned(self, angles: Angles, values: Values, rng: np.random.Generator) -> Values:
        """One angle after another is mirrored in a crest of its wave."""
        v, here = angles.variable, self._log(values)
        image = angles.mirrored(values, rng.integers(2, size=values[v].shape))
        for element in rng.permutation(v.size)[:_TURNED]:
            there = self._log(trial := _with_element(v, element, image, values))
            moves = _accepts(there - here, rng)
            values, here = _either(moves, trial, values), np.where(moves, there, here)
        return values

    def gathered(self, values: Values, rng: np.random.Generator) -> Values:
        """With each chain at its image that is nearest to the best chain, if that is as likely."""
        for move in [self._jump] * _GATHERING_JUMPS if self._jump else ():
            values = move(values, rng)
        here, best = self._log(values), self._best(values)

        def distance(found: Values) -> Array:
            return sum(np.square(x - best[v]).reshape(v.size, -1).sum(0) for v, x in found.items())

        for involution in self._involutions * _GATHERING_ROUNDS:
            image = involution(values)
            is_likely = self._log(image) > here - NEGLIGIBLE
            values = _either(is_likely & (distance(image) < distance(values)), image, values)
        return values

    def _best(self, values: Values) -> Values:
        chain = self._log(values).argmax()
        return {v: x[..., [chain]] for v, x in values.items()}

    def _jumps(self, values: Values, budget: Budget) -> Move | None:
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
            modes = [m for m in find_modes(target, PEAK_PRECISION, budget=budget) if m.is_regular]
        except Problem:
            return None
        own = target.points(best)[:, 0]
        if all(np.abs(np.linalg.lstsq(m.factor, own - m.point)[0]).max() < _APART for m in modes):
            return None
        proposal = Proposal.at(modes)

        def move(values: Values, rng: np.random.Generator) -> Values:
            def log_density(points: Array) -> Array:
                """The target's, but given each chain's own values of the other variables."""
                moved = target.values(points)
                change = self._log(values | moved) - self._log(best | moved)
                return target.log_density(points) + change

            here = target.points(values)
            there = _independence(log_density, proposal, rng, here)
            return _either((there != here).any(0), values | target.values(there), values)

        return move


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
    drawn = noise.run(prior.draw(noise, v.shape), values, count)
    trial = _with_element(v, rng.integers(v.size, size=count), drawn, values)
    here, there = (g.evaluate([g.total(prior.log_density(v))], x)[0] for x in (values, trial))
    return trial, here - there


def _with_element(v: Variable, element: Array, new: Array, values: Values) -> Values:
    return values | {v: np.where(np.arange(v.size).reshape(*v.shape, 1) == element, new, values[v])}


def _either(is_first: Array, first: Values, second: Values) -> Values:
    return {v: np.where(is_first, first[v], x) for v, x in second.items()}
