"""Updating a variable element by element, and many elements at once when they share no term.

Which elements share a term is found by trial, and every update checks it again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.points import Values
from bayeslang.inference.rewrites.summation import scaled_sum
from bayeslang.provenance import LOOSE_TIE

_IMPOSSIBLE = -1e100  # finite, so that a chain can mend an impossible start one term at a time
_MAX_LISTED = 24  # with more values than this, a discrete element takes random steps
_MAX_STRIDE = 6
_TRIALS = 4  # for each chain, when looking for shared terms
_NUDGE = 0.1  # the step that parts those trials from one another
_ACCEPTANCE, _GAIN = 0.42, 1.5  # about the best for a walk in one dimension; how fast it is sought
_LEAST_WHOLE_STEP, _MAX_STEP = 0.7, 1e100  # a shorter one moves by 1 anyway; a longer may overflow


def _addends(terms: list[Node], x: Variable) -> Iterator[Node]:
    """Vectors whose elements add up to the terms, apart from what does not involve x."""
    for term, weight in g.Sum(terms).terms.items():
        if found := scaled_sum(term, x):
            yield from (weight * found[0] * part for part in _addends([found[1]], x))
        elif x in term.free:
            yield g.flatten(g.times(weight, term))


class _Colour(NamedTuple):
    """Elements that share no term, the one that each term belongs to, and sums by that owner."""

    members: Array
    owner: Array  # a position in `members`; one past the last for a term that has none
    add_up: Callable[[Array], Array]


def _single(element: int) -> _Colour:
    return _Colour(np.array([element]), np.zeros(1, int), lambda terms: terms.sum(0, keepdims=True))


class Sites:
    """Draws from a short list of values exactly; otherwise takes Metropolis steps."""

    def __init__(self, joint: Joint, x: Variable, state: Values, rng: np.random.Generator) -> None:
        support = joint.supports[x]
        self.x, self.rng, self.discrete = x, rng, support.discrete
        logs = joint.involving([x]) + [
            g.guard(s.contains(v), 0.0)
            for v, s in joint.supports.items()
            if x in s.low.free | s.high.free or (v is x and s.discrete)
        ]
        if support.discrete:  # unbounded, so that the guard on its range is kept
            free = Variable(x.name, x.shape, discrete=True)
            value = g.minimum(g.maximum(free, support.bounds[0]), support.bounds[1])
            inverse: Node = x
            logs = [*g.substitute_all(logs, {x: value}), g.guard(g.equal(free, value), 0.0)]
        else:
            free = Variable(x.name, support.free_shape(x.shape))
            (value, log_jacobian), inverse = support.constrain(free), support.unconstrain(x)
            logs = [*g.substitute_all(logs, {x: value}), log_jacobian]
        terms = g.concatenate([*_addends(logs, free), g.constant([0.0])])
        self._others = g.in_order((terms.free | value.free | inverse.free) - {free, x})
        self._terms, self._value = (g.Program([free, *self._others], [n]) for n in (terms, value))
        self._inverse = g.Program([x, *self._others], [inverse])
        self._shape, self._size = free.shape, free.size
        listed = support.values is not None or support.count <= _MAX_LISTED
        self.options: Array = support.enumerate() if listed else None
        self.step = np.ones((free.size, 1))
        self.rates: list[float] = []
        self.surprise: Array = 0.0  # minus the log probability of the last draws from the list
        self.colours = self._colouring(state)
        self.calls = len(g.walk([terms]))

    @property
    def evaluations(self) -> int:
        return len(self.colours) * (2 if self.options is None else len(self.options))

    @property
    def cost(self) -> int:
        return self._terms.cost

    def _evaluate(self, free: Array, others: list[Array]) -> Array:
        (terms,) = self._terms(free.reshape(*self._shape, -1), *others)
        return np.where(terms < np.inf, np.maximum(terms, _IMPOSSIBLE), _IMPOSSIBLE)

    def _read(self, state: Values) -> tuple[Array, list[Array]]:
        others = [state[v] for v in self._others]
        return self._inverse(state[self.x], *others)[0].reshape(self._size, -1), others

    def _stepped(self, free: Array, step: Array) -> Array:
        noise = self.rng.standard_normal(free.shape)
        if not self.discrete:
            return free + step * noise
        return free + np.copysign(np.ceil(step * np.abs(noise)), noise)

    def _colouring(self, state: Values) -> list[_Colour]:
        """Every element at once, or every second, third and so on; failing those, one at a time."""
        free, others = self._read(state)
        free, others = np.tile(free, _TRIALS), [np.tile(x, _TRIALS) for x in others]
        if self.options is None:
            here, there = self._stepped(free, _NUDGE), self._stepped(free, 1)
        else:
            here, there = self.rng.choice(self.options, (2, *free.shape))
        places = np.indices(self._shape).sum(0).ravel()
        for stride in range(1, min(_MAX_STRIDE + 1, self._size)):
            colours = []
            for members in (np.flatnonzero(places % stride == k) for k in range(stride)):
                if len(members):
                    colours.append(self._colour(members, here, there, others))
                    if not colours[-1]:
                        break
            else:
                return [colour for colour in colours if colour]
        return [_single(i) for i in range(self._size)]

    def _colour(
        self, members: Array, here: Array, there: Array, others: list[Array]
    ) -> _Colour | None:
        """Move half of the members at a time; a term that feels both halves is shared."""
        before = self._evaluate(here, others)
        owner = np.zeros(len(before), int)
        for bit in range(max(1, (len(members) - 1).bit_length())):
            felt = []
            for half in (0, 1):
                moved, chosen = here.copy(), members[np.arange(len(members)) >> bit & 1 == half]
                moved[chosen] = there[chosen]
                felt.append((self._evaluate(moved, others) != before).any(1))
            if (felt[0] & felt[1]).any():
                return None
            owner = np.where(felt[0] | felt[1], owner + (felt[1] << bit), len(members))
        owner = np.minimum(owner, len(members))
        add_up = g.Grouping(owner, len(members) + 1)
        return _Colour(members, owner, lambda terms: add_up(terms)[:-1])

    def update(self, state: Values, tuning: bool) -> None:
        start, others = self._read(state)
        free, terms, self.surprise = start, self._evaluate(start, others), 0.0
        for colour in self.colours:
            if self.options is None:
                free, terms = self._step(colour, free, terms, others, tuning)
            else:
                free, terms = self._draw(colour, free, terms, others)
            if len(colour.members) > 1 and not _agree(terms, self._evaluate(free, others)):
                self.colours = [_single(i) for i in range(self._size)]
                return
        (value,) = self._value(free.reshape(*self._shape, -1), *others)
        state[self.x] = np.where((free != start).any(0), value, state[self.x])

    def _step(
        self, colour: _Colour, free: Array, terms: Array, others: list[Array], tuning: bool
    ) -> tuple[Array, Array]:
        at, trial = colour.members, free.copy()
        trial[at] = self._stepped(free[at], self.step[at])
        after = self._evaluate(trial, others)
        moved = np.log(self.rng.random(free[at].shape)) < colour.add_up(after - terms)
        self.rates.append(moved.mean())
        if tuning:
            self.step[at] *= np.exp(_GAIN * (moved.mean(1, keepdims=True) - _ACCEPTANCE))
            self.step[at] = self.step[at].clip(_LEAST_WHOLE_STEP * self.discrete, _MAX_STEP)
        trial[at] = np.where(moved, trial[at], free[at])
        return trial, np.where(_by_term(colour, moved), after, terms)

    def _draw(
        self, colour: _Colour, free: Array, terms: Array, others: list[Array]
    ) -> tuple[Array, Array]:
        """Each other value in turn takes over with its share of the probability seen so far."""
        at, chosen, before = colour.members, free.copy(), terms
        place, seen = np.searchsorted(self.options, free[at]), np.zeros(free[at].shape)
        for shift in range(1, len(self.options)):
            trial = free.copy()
            trial[at] = self.options[(place + shift) % len(self.options)]
            after = self._evaluate(trial, others)
            gain = colour.add_up(after - before)
            seen = np.logaddexp(seen, gain)
            moved = self.rng.random(gain.shape) < np.exp(gain - seen)
            chosen[at] = np.where(moved, trial[at], chosen[at])
            terms = np.where(_by_term(colour, moved), after, terms)
        self.surprise = self.surprise + (seen - colour.add_up(terms - before)).sum(0)
        return chosen, terms


def _agree(first: Array, second: Array) -> bool:
    return np.allclose(first, second, LOOSE_TIE, LOOSE_TIE)


def _by_term(colour: _Colour, moved: Array) -> Array:
    return np.vstack([moved, np.zeros_like(moved[:1])])[colour.owner]
