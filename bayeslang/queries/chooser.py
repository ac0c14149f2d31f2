"""The action of least expected loss, for many weighings of the same states at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.points import Points
from bayeslang.numerics.optimise import newton
from bayeslang.numerics.roots import find_maxima
from bayeslang.provenance import LOOSE_TIE
from bayeslang.queries.actions import FINITE, RUINOUS, Options, first_least

_BATCH = 60_000  # evaluated at once
_MOST_PAIRS = 1_000_000  # of a case and a state, for which each case can have its own tries
_FAINT = 1e-13  # of a case's weight; such a state changes its expected loss only by rounding
_SETTLED = 1e-10  # the relative gain of a sweep over the elements, at which a search ends
_SWEEPS, _SHARED_SWEEPS = 30, 4  # for one case, and for many, whose errors average out
_ENDLESS = 1e9  # times the typical loss: the regret of a search that ran as far as it could
_FEW_CASES = 10  # with more, each case leaves out its faintest states
_NEAREST, _FARTHEST = -12, 14.1  # powers of ten on the ladder; the last over the largest landmark
_HUGE = 1e100  # a larger landmark lengthens the ladder no further
_LAST_RUNGS = 0.4  # of the ladder's length, beyond which lie its last two rungs
_MAX_TARGET, _TARGETS_TRIED = 20, 40  # the elements of one target; the rows tried as actions
_FEW_STATES, _TYPICAL_STATES = 150, 60  # that all give landmarks; that do so if there are more
_LANDMARKS, _EVEN_TRIES = 300, 65  # in a scan: at the targets, and evenly between the limits
_APART = 1e-6  # of the distance moved, by which a bracket's ends differ from its middle
_DIVISIONS = 8  # of each bracket, on the grid that all cases share
_ZOOMS, _FEW_ZOOMS, _MANY_PAIRS = 13, 4, 30_000  # rounds of narrowing; fewer on so many pairs
_RUNG = 1 / 3  # powers of ten, so that each distance is about twice the last


class _Pairs(NamedTuple):
    """The pairs of a case and a state that matter, case after case."""

    case: Array
    weights: Array
    values: list[Array]  # of the unknowns
    loss: g.Program  # of the action and those values


def _tamed(losses: Array) -> Array:
    """An action whose loss is not a number is never chosen."""
    return np.maximum(np.fmin(losses, RUINOUS), -RUINOUS)


class Chooser:
    """`given` has a row of the states' weights for each case; None means each state for sure."""

    def __init__(self, options: Options, states: Points, given: Array | None) -> None:
        self.options = options.with_loss(states.express(options.loss))
        self.states, self.given = states, given
        self.cases = len(states.weights if given is None else given)

    def _average(self, values: Array) -> Array:
        return values if self.given is None else values @ self.given.T

    def cost_of_each(self, actions: Array) -> Array:
        """The expected loss of each action (a row) in each case (a column)."""
        return self._average(_tamed(self.states.evaluate(self.options.at_each(actions))))

    def cost_of_one(self, action: Array) -> Array:
        return self.cost_of_each(action[:, None])[0]

    def cost_of_own(self, actions: Array) -> Array:
        """In each case, of the action in that case's column."""
        if self.options.listed is not None and self.given is not None:
            distinct, which = np.unique(actions, axis=1, return_inverse=True)
            return self.cost_of_each(distinct)[which.ravel(), np.arange(self.cases)]
        if self.options.quadratic:  # expanded near the actions, so that little cancels
            centre, (gradient, hessian) = np.median(actions, axis=1), self._moments
            moves = actions.T - centre
            mean_gradient = gradient + (hessian @ (centre + moves / 2)[..., None])[..., 0]
            return self.cost_of_one(centre) + (mean_gradient * moves).sum(1)
        return self._cost_of_tries(actions[:, None])[0]

    def _cost_of_tries(self, actions: Array) -> Array:
        """The actions have the shape (size, tries, cases)."""
        pairs, tries, found = self._pairs, actions.shape[1], []
        starts = np.searchsorted(pairs.case, np.arange(self.cases))
        step = max(_BATCH // len(pairs.case), 1)
        for block in np.split(actions, range(step, tries, step), axis=1):
            batch = block[..., pairs.case].reshape(*self.options.action.shape, -1)
            losses = pairs.loss(batch, *[np.tile(x, block.shape[1]) for x in pairs.values])[0]
            terms = _tamed(losses).reshape(block.shape[1], -1) * pairs.weights
            found.append(np.add.reduceat(terms, starts, 1))
        return np.concatenate(found)

    @cached_property
    def _pairs(self) -> _Pairs:
        if self.given is None:
            case = state = np.arange(self.cases)
            weights = np.ones(self.cases)
        else:
            faint = _FAINT * (self.cases > _FEW_CASES) * self.given.max(1, keepdims=True)
            case, state = np.nonzero(self.given > faint)
            weights = self.given[case, state]
        inputs = [v for v in self.states.values if v in self.options.loss.free]
        loss = g.Program([self.options.action, *inputs], [self.options.loss])
        return _Pairs(case, weights, [self.states.values[v][..., state] for v in inputs], loss)

    @cached_property
    def _moments(self) -> list[Array]:
        """The two parts of a quadratic loss, with a first axis of the cases."""
        return [self._average(self.states.evaluate(n)).T for n in self.options.quadratic or ()]

    def best(self, start: Array | None = None) -> Array:
        """A column for each case. Of listed actions that tie, the first."""
        options = self.options
        if (listed := options.listed) is not None:
            return listed[:, first_least(self.cost_of_each(listed))]
        if options.quadratic and (solved := options.least_of_quadratic(*self._moments)) is not None:
            return solved.T
        if options.parts:
            return np.vstack([Chooser(p, self.states, self.given).best() for p in options.parts])
        return self._search(self._first_guess() if start is None else start)

    def is_runaway(self, actions: Array) -> Array:
        """Whether each action lies as far out as a search goes."""
        return np.abs(actions).max(0) > _LAST_RUNGS * self._ladder[-1]

    def _first_guess(self) -> Array:
        size = self.options.action.size
        guesses = np.array([self.options.nearest(np.array([1, 0.5, 0]), i) for i in range(size)])
        return guesses[:, self.cost_of_each(guesses).sum(1).argmin()]

    def _search(self, start: Array) -> Array:
        """One element at a time: first over its whole range, then near where it stands."""
        is_alone, is_discrete = self.cases == 1, self.options.domain.discrete
        best = np.repeat(start[:, None], self.cases, 1)
        if len(start) == 1:
            bracket = self._scan(0, start)
            found = self._best_on_grid(bracket) if self._is_dense else self._zoom(0, best, *bracket)
            return found[None]
        reach, cost = np.zeros(best.shape), np.inf
        for sweep in range(_SWEEPS if is_alone else _SHARED_SWEEPS):
            for i, old in enumerate(best.copy()):
                if is_alone or not sweep:
                    bracket = self._scan(i, best[:, 0] if is_alone else start)
                else:
                    bracket = old - reach[i], old, old + reach[i]
                best[i] = self._zoom(i, best, *bracket)
                reach[i] = 2 * np.abs(best[i] - old) + is_discrete
            if is_alone and not is_discrete:
                best = self._descend(best)
            before, cost = cost, self.cost_of_own(best)
            if (before - cost <= _SETTLED * np.abs(cost)).all():
                break
        return best

    @cached_property
    def _targets(self) -> Array:
        """Whatever the loss compares the action with: a row for each, a column for each state."""
        a = self.options.action
        users = [node for node in g.walk([self.options.loss]) if a in node.free]
        parts = [
            x for node in users for x in node.args if a not in x.free and x.size <= _MAX_TARGET
        ]
        rows = [self.states.evaluate(g.flatten(part)) for part in dict.fromkeys(parts)]
        table = np.vstack([np.zeros(len(self.states.weights)), *rows])
        return np.where(np.isfinite(table), table, 0)

    @cached_property
    def _landmarks(self) -> Array:
        """A few hundred of the targets, from typical states."""
        running = np.cumsum(self.states.weights)
        typical = np.searchsorted(
            running[:-1], (np.arange(_TYPICAL_STATES) + 0.5) / _TYPICAL_STATES
        )
        found = np.unique(
            self._targets[:, typical] if len(running) > _FEW_STATES else self._targets
        )
        return found[:: 1 + len(found) // _LANDMARKS]

    @cached_property
    def _ladder(self) -> Array:
        """Distances to try, up to where rounding would lose the largest landmark."""
        digits = np.log10(np.abs(self._landmarks).max().clip(1, _HUGE))
        return 10.0 ** np.arange(_NEAREST, _FARTHEST + np.floor(digits), _RUNG)

    def _scan(self, i: int, base: Array) -> tuple[Array, Array, Array]:
        """For each case, the best of many values of element i, between its two neighbours."""
        low, high, ladder = self.options.low[i], self.options.high[i], self._ladder
        around = [base[i] + ladder, base[i] - ladder, low + ladder, high - ladder]
        even = np.linspace(low, high, _EVEN_TRIES)
        tried = np.concatenate([*around, self._landmarks, even, base[[i]]])
        tried = np.unique(self.options.nearest(tried[np.isfinite(tried)], i))
        actions = np.repeat(base[:, None], len(tried), 1)
        actions[i] = tried
        costs, distances = self.cost_of_each(actions), np.abs(tried - base[i])
        at = np.where(costs <= costs.min(0), distances[:, None], np.inf).argmin(0)
        # Values a rounding error apart say nothing about which side the minimum lies on.
        gap = _APART * distances[at] + LOOSE_TIE * np.abs(tried[at])
        below = np.searchsorted(tried, tried[at] - gap) - 1
        above = np.searchsorted(tried, tried[at] + gap, "right")
        return tried[below.clip(0)], tried[at], tried[above.clip(max=len(tried) - 1)]

    @cached_property
    def _is_dense(self) -> bool:
        """Whether so many states matter to each case that the cases must share their tries."""
        return self.given is not None and (self.given > _FAINT).sum() > _MOST_PAIRS

    def _best_on_grid(self, brackets: Sequence[Array]) -> Array:
        """For an action of one number: the best on one grid that divides every case's bracket."""
        marks = np.unique(brackets)
        places = np.arange((len(marks) - 1) * _DIVISIONS + 1) / _DIVISIONS
        grid = np.interp(places, np.arange(len(marks)), marks)
        tried = np.unique(self.options.nearest(grid, 0))
        return tried[self.cost_of_each(tried[None]).argmin(0)]

    def _zoom(self, i: int, actions: Array, low: Array, guess: Array, high: Array) -> Array:
        """The best element i between these limits, with the others as they are."""

        def gain(x: Array) -> Array:
            tries = np.repeat(actions[:, None], len(x), 1)
            tries[i] = self.options.nearest(x, i)
            return -self._cost_of_tries(tries)

        rounds = _ZOOMS if len(self._pairs.case) < _MANY_PAIRS else _FEW_ZOOMS
        # A loss may dip at one point only.
        own = self._targets[:_TARGETS_TRIED] if self.given is None else ()
        tried = np.vstack([guess, find_maxima(gain, low, high, rounds), *own])
        return self.options.nearest(tried[gain(tried).argmax(0), np.arange(self.cases)], i)

    def _descend(self, best: Array) -> Array:
        """Newton's method, for elements that pull on each other."""
        low, high = self.options.low[:, None], self.options.high[:, None]
        cost = self.cost_of_each(best)[0, 0]
        scale = abs(cost) or 1.0
        modes = newton(lambda a: -self.cost_of_each(a.clip(low, high))[:, 0] / scale, best)
        found = modes[0].point[:, None].clip(low, high) if modes else best
        return found if self.cost_of_each(found)[0, 0] < cost else best


def regrets(options: Options, states: Points, action: Array) -> Array:
    """In each state, how much more the action loses than the best one; RUINOUS for no end."""
    certain = Chooser(options, states, None)
    best, own = certain.best(action), certain.cost_of_one(action)
    regret = (own - certain.cost_of_own(best)).clip(0)
    is_endless = certain.is_runaway(best) & (regret > _ENDLESS * (np.abs(own) @ states.weights))
    return np.where(is_endless | (regret > FINITE), RUINOUS, regret)
