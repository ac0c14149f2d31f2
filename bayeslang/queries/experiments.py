"""A planned experiment: the likelihood of its result, and the outcomes to weigh."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.numeric import terms_of
from bayeslang.errors import Impossible, Improper, Problem, Undefined, Unreliable
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.joint import end_to_end, places_of
from bayeslang.inference.model import Unknown, cells_of
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.logs import log_sum_exp, normalised, possible
from bayeslang.numerics.panels import Function
from bayeslang.numerics.rules import gauss_hermite
from bayeslang.provenance import QUADRATURE
from bayeslang.queries.actions import combinations
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import ancestors, observed, parents, passes_through, unknowns_in
from bayeslang.queries.outcomes import CELLS, SLICES, Kind, Table, grouped, of_joint, sliced
from bayeslang.queries.states import SEED_LEVELS, most_accurate, rule_for, states_of

Laws = list[tuple[Node, Distribution]]  # the parts of a reading, each with its law

_MAX_OUTCOMES = 5000  # more are simulated
_MAX_PAIRS = 4 * CELLS
_SIMULATED = 2000
_DEPTH = 36.0  # an outcome less likely than exp(-36) is left out
_FEW = 40  # outcomes, at each of which the model can be fitted anew
_LUMPY = 0.007  # a count with a value as likely as this cannot pass for continuous
_ROUGH = 1e-5  # a relative error that is worth such fits
_COUNTED_ONCE = np.ones((2, 1))  # the widths of outcomes that are no rule's nodes
_READINGS = 20  # of a node's outermost parts, that are tried as its reading
_AT_ONCE = 2048  # elements of the readings that are weighed together
_STATE_WORK, _STATES = 30_000_000, (1000, 4000)  # elements by outcomes by states; their limits
_SEEN_DRAWS = 40_000  # of an experiment with no likelihood, which are grouped by outcome
_UNSEEN = 1e-14  # of the likeliest outcome's chance, below which one in a window is dropped
_HEAVY = 1e-11  # the chance of an outcome that is worth a fit of its own
_RULES = (16, 11)  # the points of the rule over such fits, and of the one that checks it
_WHOLE_ERROR = 1e-4  # relative, from rounding those points to whole numbers
_MOVING = 0.9  # the share of a monotone function's steps that rounding must leave unlevelled
_STRIDES = 1.3 ** np.arange(40)  # sds past the draws, at which the end of a range is sought
_UPPER_MARGIN = 1.5  # times the lower one of a window, as counts are skewed upwards


def _laws_of(posterior: Posterior, reading: Node, causes: set[Unknown]) -> Laws:
    """Empty unless every part has a proper law."""
    cells = cells_of(reading) or []
    laws: dict[Node, Distribution | None]
    if cells and all(np.array_equal(at, np.arange(v.size)) for v, at in cells):
        laws = {v: posterior.prior_of(v) for v, _ in cells}
    else:
        laws = {reading: posterior.conditional(reading, causes)}
    proper = [(part, law) for part, law in laws.items() if law and law.is_proper]
    return proper if sum(part.size for part, _ in proper) == reading.size else []


def _sum_suffices(laws: Laws) -> bool:
    (part, law), *rest = laws
    needed = law.family.sum_suffices if law.family else None
    if rest or not part.shape or needed is None or law.shape:
        return False
    return not any(law.parameters()[name].free for name in needed)


class Experiment:
    """What is seen is `node`, a function of a `reading` whose likelihood is known.

    Without one (the node is a statistic with no law, or `stakes` depend on it directly), the node
    is drawn along with the states. With `whole`, a vector is not reduced to its sum.
    """

    def __init__(
        self, posterior: Posterior, node: Node, stakes: Sequence[Node], whole: bool = False
    ) -> None:
        if not node.free:
            raise Problem(
                "type",
                "An experiment must be a result that is not known yet.",
                "Declare it with predict, and ask before observing it.",
            )
        self.node, self.reading, self.stakes = node, node, list(stakes)
        self.laws: Laws = []
        seen = [*unknowns_in(*stakes), *observed(posterior, [node, *stakes])]
        if ancestors(posterior, seen).isdisjoint(node.free):
            self._find_laws(posterior, whole)
        self.outcome = Variable("outcome", self.reading.shape)
        self.is_discrete = posterior.is_discrete(self.node)

    def _find_laws(self, posterior: Posterior, whole: bool) -> None:
        """The reading is the outermost part of the node that has a law."""
        node, causes = self.node, parents(posterior, unknowns_in(self.node))
        inner = [part for part in reversed(g.walk([node])) if part.free == node.free][:_READINGS]
        together = end_to_end(unknowns_in(node))
        for reading in [*[part for part in inner if passes_through([node], part)], together]:
            if laws := _laws_of(posterior, reading, causes):
                self.reading, self.laws = reading, laws
                break
        if self.has_likelihood and not whole and _sum_suffices(self.laws):
            total = g.total(node)
            if law := posterior.conditional(total, causes):
                self.node, self.reading, self.laws = total, total, [(total, law)]

    @property
    def _parts(self) -> dict[Node, Node]:
        """Each part of the reading, in terms of the outcome."""
        parts: list[Any] = [part for part, _ in self.laws]
        if len(parts) == 1:
            return {parts[0]: g.reshape(self.outcome, parts[0].shape)}
        return {x: g.take(g.flatten(self.outcome), at) for x, at in places_of(parts).items()}

    @property
    def log_likelihood(self) -> Node:
        values = self._parts
        logs = [law.substitute(values).log_density(values[part]) for part, law in self.laws]
        return g.add_all(g.total(log) for log in logs)

    @property
    def has_likelihood(self) -> bool:
        """Whether any value of the node can be weighed, and not only those in a table."""
        return bool(self.laws) and self.reading is self.node

    @property
    def _has_counts(self) -> bool:
        return all(law.support.discrete for _, law in self.laws)

    @property
    def is_finite(self) -> bool:
        """Whether it has few enough outcomes to list."""
        is_step = bool(self.laws) and self.node.is_truth and not self.reading.shape
        return is_step or self.all_readings() is not None

    def all_readings(self) -> Array | None:
        """Every value of the reading, when there are few."""
        supports = [law.support for part, law in self.laws for _ in range(part.size)]
        every = combinations(supports, _MAX_OUTCOMES) if supports else None
        return None if every is None else every.reshape(*self.reading.shape, -1)

    def _log_likelihoods(self, states: Points, readings: Array) -> Array:
        """A row for each reading, and a column for each state."""
        node, rows = states.express(self.log_likelihood), np.moveaxis(readings, -1, 0)
        if not rows.size:
            message = "The outcomes of this experiment are too narrowly spread to be weighed."
            raise Problem("unreliable", message, "Give the experiment more noise.")
        blocks = np.array_split(rows, -(-rows.size // max(_AT_ONCE, self.reading.size)))
        logs = [states.evaluate(g.vectorise(node, {self.outcome: g.constant(b)})) for b in blocks]
        return possible(np.concatenate(logs))

    def weigh(self, states: Points, readings: Array) -> tuple[Array, Array]:
        """The states' weights after each reading, and its log probability or density."""
        log = self._log_likelihoods(states, readings) + np.log(states.weights)
        totals = log_sum_exp(log, 1)
        return np.where(totals[:, None] > -np.inf, np.exp(log - totals[:, None]), 0), totals

    def states(self, posterior: Posterior, fineness: int = 1) -> Points:
        most = int(np.clip(_STATE_WORK // (_SIMULATED * self.reading.size), *_STATES))
        return states_of(posterior, [*self.stakes, self.log_likelihood], most, fineness)

    def table(
        self, posterior: Posterior, states: Points | None = None, regime: Function | None = None
    ) -> Table:
        """`regime` labels continuous outcomes, and changes where the terms to measure jump."""
        return self.weighed(posterior, states, regime) or self._seen_in_states(posterior)

    def weighed(
        self, posterior: Posterior, states: Points | None = None, regime: Function | None = None
    ) -> Table | None:
        """The table, if it can be had from the likelihood."""
        if self.has_likelihood:
            return self._of_readings(posterior, states or self.states(posterior), regime)
        if not self.laws or (self.reading.shape and not self._has_counts):
            return None
        seen = g.Program([self.outcome], [g.substitute(self.node, self._parts)])
        regime = (lambda y: seen(y)[0].reshape(-1, len(y))) if self.is_discrete else None
        table = self._of_readings(posterior, states or self.states(posterior), regime)
        labels = seen(table.outcomes)[0].astype(float)
        if self.is_discrete and table.kind != "simulated":
            return table.merged(labels)
        is_number = labels.ndim == 1 and not self.reading.shape
        loses_nothing = is_number and _is_monotone(labels[np.argsort(table.outcomes)])
        return table._replace(outcomes=labels) if loses_nothing else None

    def _of_readings(self, posterior: Posterior, states: Points, regime: Function | None) -> Table:
        kind, readings, widths = self._readings(posterior, states, regime)
        if readings.shape[-1] * len(states.weights) > _MAX_PAIRS:
            raise Problem(
                "limit",
                f"This needs {readings.shape[-1]:,} outcomes in each of {len(states.weights):,} "
                f"states; the limit is {_MAX_PAIRS:,} pairs.",
                "Plan for a summary of the result, such as its sum.",
            )
        given, log = self.weigh(states, readings)
        masses = widths * (log > -np.inf if kind == "simulated" else np.exp(log - log.max()))
        kept = masses[0] > (_UNSEEN if kind == "window" else 0)
        chances, coarse = masses[:, kept] / masses[:, kept].sum(1, keepdims=True)
        missed = abs(np.expm1(log_sum_exp(log))) if kind == "window" else 0.0
        return Table(readings[..., kept], chances, given[kept], states, kind, coarse, missed)

    def _readings(
        self, posterior: Posterior, states: Points, regime: Function | None
    ) -> tuple[Kind, Array, Array]:
        """The kind of the readings, the readings, and their widths by a fine and a coarse rule."""
        if (listed := self.all_readings()) is not None:
            return "listed", listed, _COUNTED_ONCE
        draws = posterior.draws([self.reading], _SIMULATED).evaluate(self.reading)
        law, shape = self.laws[0][1], self.reading.shape

        def log_marginal(y: Array) -> Array:
            return self.weigh(states, y)[1]

        if not shape and not law.support.discrete and not law.atoms():
            seeds = np.quantile(draws, SEED_LEVELS[::2])
            return "panels", *rule_for(log_marginal, law.support.bounds, seeds, regime, 1, _DEPTH)
        if not shape and law.support.discrete and law.support.values is None:
            low, high = _likely_range(log_marginal, law.support.bounds, draws)
            if high - low < _MAX_OUTCOMES:
                return "listed", np.arange(low, high + 1), _COUNTED_ONCE
        if shape and self._has_counts:
            window = _window(draws.reshape(self.reading.size, -1))
            if window is not None and window.size * len(states.weights) < _MAX_PAIRS:
                return "window", window.reshape(*shape, -1), _COUNTED_ONCE
        return "simulated", draws, _COUNTED_ONCE

    def _seen_in_states(self, posterior: Posterior) -> Table:
        """States that settle the node too, grouped by its value or by its quantiles."""
        states = states_of(posterior, [self.node, *self.stakes]) if self.is_discrete else None
        if states is None or not (states.method.is_exact or states.can_refine):
            states = posterior.draws([self.node, *unknowns_in(*self.stakes)], _SEEN_DRAWS)
        values = states.evaluate(self.node)
        outcomes, group = grouped(values)
        is_listed = outcomes.shape[-1] <= max(
            4 * SLICES, states.method.is_exact * CELLS // len(group)
        )
        if not is_listed and self.node.shape:
            raise Problem(
                "limit",
                "The likelihood of this experiment is not known, and it has too many "
                "outcomes to tell apart by simulation.",
                "Use the predict variables themselves, or one number computed from them.",
            )
        if not is_listed:
            outcomes, group = sliced(values, states.weights)
        joint = (group == np.arange(outcomes.shape[-1])[:, None]) * states.weights
        return of_joint(outcomes, joint, states, "listed" if is_listed else "sliced")

    def after(self, posterior: Posterior, outcomes: Array) -> list[Posterior]:
        return [posterior.given(g.equal(self.node, y)) for y in np.moveaxis(outcomes, -1, 0)]

    def few_outcomes(self, posterior: Posterior) -> list[tuple[Array, Array]]:
        """Of one number, with their chances: all of them, or by two Gauss-Hermite rules."""
        law = None if self.node.shape or not self.has_likelihood else posterior.law(self.node)
        if law is None or law.atoms():
            return []
        scores = [gauss_hermite(points) for points in _RULES]
        rules = [(g.normal_cdf(z), w / w.sum()) for z, w in scores]
        if not law.support.discrete:
            return [(g.value_of(law.quantile(levels)), chances) for levels, chances in rules]
        terms = terms_of(law)
        order = np.argsort(terms.points)
        points, mass = terms.points[order], normalised(terms.log[order])
        if (heavy := mass > _HEAVY).sum() <= _FEW:
            return [(points[heavy], mass[heavy])]
        if (mass / terms.widths[order]).max() > _LUMPY:
            return []
        below = np.cumsum(mass) - mass / 2
        return [(np.interp(g.value_of(q), below, points).round(), chances) for q, chances in rules]

    def improved(
        self, found: Constant, posterior: Posterior, term: Callable[[Posterior], Node]
    ) -> Constant:
        """A rough mean over the outcomes, or a better one from fitting anew at a few of them.

        That serves when an experiment is too sharp for any fixed states, and the term is smooth.
        """
        is_rough = not found.error <= _ROUGH * abs(found.value) and not self.node.shape
        if not is_rough or not Belief(posterior, self.node).method.is_deterministic:
            return found
        try:
            means = [
                g.as_constant(
                    g.dot(chances, g.stack([term(p) for p in self.after(posterior, outcomes)]))
                )
                for outcomes, chances in self.few_outcomes(posterior)
            ]
        except (Impossible, Improper, Undefined, Unreliable):  # a far outcome defeated the engine
            return found
        if not means:
            return found
        value = means[0].value
        share = _WHOLE_ERROR if self.is_discrete and len(means) > 1 else TOLERANCE
        error = g.error_of(means[0]) + 2 * abs(value - means[-1].value) + share * abs(value)
        return most_accurate(found, Constant(value, error, QUADRATURE))


def _is_monotone(values: Array) -> bool:
    """Rounding may level a few steps."""
    steps = np.diff(values)
    return (steps != 0).mean() > _MOVING and ((steps >= 0).all() or (steps <= 0).all())


def _likely_range(log_chance: Function, bounds: g.Bounds, draws: Array) -> Array:
    """Whole numbers on either side of the draws, past which next to nothing lies."""
    steps = np.ceil((1 + draws.std()) * _STRIDES)
    sides = np.clip([draws.min() - steps, draws.max() + steps], *bounds)
    return [side[np.argmax(np.append(log_chance(side[:-1]) < -_DEPTH, True))] for side in sides]


def _window(draws: Array) -> Array | None:
    """Vectors of whole numbers in a box well past the draws, unless there are too many."""
    margin = 2 + 2 * draws.std(1)
    low = np.maximum(np.floor(draws.min(1) - margin), np.where(draws.min(1) < 0, -np.inf, 0))
    sides = np.ceil(draws.max(1) + _UPPER_MARGIN * margin) - low + 1
    if (draws % 1).any() or sides.prod() > 2 * _MAX_OUTCOMES:
        return None
    return low[:, None] + np.indices(sides.astype(int)).reshape(len(low), -1)
