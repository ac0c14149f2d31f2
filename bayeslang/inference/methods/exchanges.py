"""Metropolis moves that change several discrete values at once, where each alone is held fast."""

from collections.abc import Callable

import numpy as np

from bayeslang.graph import Array, Variable
from bayeslang.inference.methods.sites import Sites
from bayeslang.inference.points import Values

_TRADING = 0.5  # trades in a sweep for each element, which adds a quarter to its cost at most


class Exchanges:
    """For an array of listed values. Both kinds of trial are symmetric."""

    def __init__(self, sites: Sites, log_density: Callable[[Values], Array]) -> None:
        self.x, self.options, self.rng, self._log = sites.x, sites.options, sites.rng, log_density
        is_coupled = len(sites.colours) == self.x.size
        self.trials = [self._relabelled, *[self._traded] * int(_TRADING * self.x.size * is_coupled)]

    def update(self, state: Values) -> None:
        here = self._log(state)
        for propose in self.trials:
            there = self._log(state | (trial := propose(state)))
            moves = np.log(self.rng.random(len(here))) < there - here
            state.update({v: np.where(moves, x, state[v]) for v, x in trial.items()})
            here = np.where(moves, there, here)

    def _relabelled(self, state: Values) -> Values:
        """Two values change places throughout, as the names of two communities may."""
        x = state[self.x]
        first, second = self.rng.choice(self.options, (2, x.shape[-1]))
        return {self.x: np.where(x == first, second, np.where(x == second, first, x))}

    def _traded(self, state: Values) -> Values:
        """Two elements that differ change places, as two alike predictors may in a selection.
        Other arrays of that shape go along, such as the predictors' coefficients."""
        x = state[self.x].reshape(self.x.size, -1)
        chains, first = np.arange(x.shape[1]), self.rng.integers(len(x), size=x.shape[1])
        second = (self.rng.random(x.shape) + (x != x[first, chains])).argmax(0)
        order = np.repeat(np.arange(len(x))[:, None], len(chains), axis=1)
        order[first, chains], order[second, chains] = second, first

        def reordered(v: Variable) -> Array:
            return state[v].reshape(x.shape)[order, chains].reshape(state[v].shape)

        return {v: reordered(v) for v in state if v.shape == self.x.shape}
