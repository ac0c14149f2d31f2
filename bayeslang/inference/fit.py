"""What a method hands back: a way to average over the core of a posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.diagnostics import kish_ess, pareto_tail
from bayeslang.inference.events import settle_equalities
from bayeslang.inference.joint import Joint
from bayeslang.inference.mode_search.tails import DIVERGENT, tail_indices
from bayeslang.inference.target import Values

TOLERANCE = 1e-7  # asked of quadrature, relative; the contract is ten times looser
GROUPS = 32  # stretches of draws that count as independent when an error is estimated
ASK_FOR_LESS = "Ask for a median, an interval or a probability instead."
_HALVES = 16
_JUDGED = 200  # elements; the tails of a larger array are not looked into
_TAIL_DRAWS = 8000  # that are searched for a heavy tail
_KEPT = 25_000_000  # numbers that one set of points remembers


class Estimate(NamedTuple):
    value: Array
    error: Array


class Handover(Exception):
    """A method missed its accuracy; the message says how."""


class Points(NamedTuple):
    """Weighted points. Each of `others` weighs them in a way that differs by about the error."""

    values: Values
    weights: Array
    others: Callable[[], list[Array]] = list
    evaluator: Evaluator | None = None

    def evaluate(self, nodes: Sequence[Node]) -> list[Array]:
        return self.evaluator(nodes) if self.evaluator else g.evaluate(nodes, self.values)


class Evaluator:
    """Evaluates nodes at fixed points, and keeps the costly parts for the next question."""

    def __init__(self, values: Values) -> None:
        self.values = dict(values)
        self._kept: dict[Node, Variable] = {}

    def __call__(self, nodes: Sequence[Node]) -> list[Array]:
        batch = g.batch_of([np.zeros(1), *self.values.values()])
        for node in g.walk(nodes, lambda n: n.op != "opaque"):
            room = _KEPT - batch * sum(kept.size for kept in self._kept)
            is_costly = node.op == "opaque" and sum(arg.size for arg in node.args) > 100
            if is_costly and node not in self._kept and node.size * batch <= room:
                holder = Variable("kept", node.shape, node.bounds)
                self.values[holder] = g.evaluate([node], self.values)[0]
                self._kept[node] = holder
        return g.evaluate(g.substitute_all(nodes, self._kept), self.values)


class Fit:
    method: str
    joint: Joint
    is_random = False
    log_mass: float  # the log evidence to four digits, from the deterministic methods

    def __init__(self, method: str, joint: Joint, **diagnostics: Any) -> None:
        self.method, self.joint, self.diagnostics = method, joint, diagnostics

    def log_evidence(self) -> Estimate:
        raise NotImplementedError

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        """Ever finer sets of points; take them until one is good enough."""
        raise NotImplementedError

    def expect(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        """Infinite where the mean diverges, and NaN where it does not exist."""
        raise NotImplementedError

    def allowing_for_rarity(self, chance: Estimate) -> Estimate:
        """The estimate of a probability, given that a rare event may have had no draw at all."""
        return chance

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        """The marginal of one scalar variable, if the method knows more than its points say."""
        return None

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError


def roughness(method: str) -> tuple[bool, bool]:
    """Orders methods from exact to sampled: an answer is named after the roughest that it used."""
    return method != "exact", method != "quadrature"


def average(values: Array, weights: Array) -> Array:
    mean = values @ weights
    return mean if np.isfinite(mean).all() else np.where(weights != 0, values, 0) @ weights


def resample(weights: Array, rng: np.random.Generator, count: int) -> Array:
    """Systematic resampling, which keeps the order."""
    running = np.cumsum(weights.clip(0))
    return np.searchsorted(running, (np.arange(count) + rng.random()) / count * running[-1])


class Sample(Fit):
    """Draws, perhaps weighted. Those of `chains` Markov chains lie chain after chain."""

    is_random = True

    def __init__(
        self,
        method: str,
        joint: Joint,
        values: Values,
        weights: Array = None,
        chains: int = 0,
        evidence: Callable[[], Estimate] | None = None,
        **diagnostics: Any,
    ) -> None:
        super().__init__(method, joint, **diagnostics)
        self.values, self.chains, self._evidence = values, chains, evidence
        self.count = next(iter(values.values())).shape[-1] if weights is None else len(weights)
        self.weights = np.full(self.count, 1 / self.count) if weights is None else weights
        self._starts = np.linspace(0, self.count, GROUPS + 1).astype(int)
        self.measured: dict[Variable, tuple[Array, Array]] = {}  # effective sizes and R-hats

    @cached_property
    def evaluate(self) -> Evaluator:
        return Evaluator(self.values)

    @cached_property
    def _log_evidence(self) -> Estimate:
        assert self._evidence
        return self._evidence()

    def log_evidence(self) -> Estimate:
        return self._log_evidence

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        yield Points(self.values, self.weights, self._halves, self.evaluate)

    def _halves(self) -> list[Array]:
        """Half of the groups at a time: such a half is one standard error off the whole."""
        rng = np.random.default_rng(0)
        masks = [rng.permutation(GROUPS) % 2 for _ in range(_HALVES)]
        halves = [self.weights * np.repeat(mask, np.diff(self._starts)) for mask in masks]
        return [half / half.sum() for half in halves]

    def expect(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        values = self.evaluate([node])[0]
        mean = average(values, self.weights)
        terms = np.where(self.weights > 0, (values - mean[..., None]) * self.weights, 0)
        error = self._standard_error(terms)
        if node.is_truth:
            return self.allowing_for_rarity(Estimate(mean, error + self._tied_share(node)))
        if (np.isfinite(mean) & ~np.isfinite(error)).any():
            raise Problem("unreliable", "This average is too large for its error to be found.")
        error = np.where(np.isfinite(mean), error, 0)
        is_share = np.abs(node.bounds).max() <= 1  # no draw that is missed could count for much
        if is_share or node.size > _JUDGED or not np.isfinite(mean).all():
            return Estimate(mean, error)
        indices = self.tail_indices(node, values)
        below, above = np.where(indices < DIVERGENT, np.inf, 0)
        error = self._widened(terms.reshape(-1, self.count), error.ravel(), indices.min(0))
        return Estimate(mean + (above - below).reshape(node.shape), error.reshape(node.shape))

    def _standard_error(self, terms: Array) -> Array:
        """Of a sum with a term for each draw, from the spread of its groups."""
        sums = np.add.reduceat(terms, self._starts[:-1], axis=-1)
        error = 1.1 * np.sqrt((sums**2).sum(-1) * GROUPS / (GROUPS - 1))
        return error if self.chains else np.maximum(error, np.sqrt((terms**2).sum(-1)))

    def allowing_for_rarity(self, chance: Estimate) -> Estimate:
        size = min(kish_ess(self.weights), self.diagnostics.get("ess", np.inf))
        # A chain stays in a tail for several draws once it gets there.
        one_more = max((4 if self.chains else 2) / size, self.weights.max())
        is_rare = np.minimum(chance.value, 1 - chance.value) < 10 * one_more
        return Estimate(chance.value, np.hypot(chance.error, one_more * is_rare))

    def _tied_share(self, event: Node) -> Array:
        """Of draws in which rounding has made the two sides of a comparison equal."""
        comparisons = [n for n in g.walk([event]) if n.op in ("less", "at_most") and not n.shape]
        sides = [n.args for n in comparisons if not settle_equalities(g.equal(*n.args)).free]
        ties = [~((a < b) | (b < a)) for a, b in sides]
        return sum(tie @ self.weights for tie in self.evaluate(ties)) if ties else 0.0

    def tail_indices(self, node: Node, draws: Array, order: int = 1) -> Array:
        """See `tails.tail_indices`; the draws are the node's."""
        chosen = resample(self.weights, np.random.default_rng(0), min(self.count, _TAIL_DRAWS))
        values = {v: x[..., chosen] for v, x in self.values.items()}
        return tail_indices(self.joint, node, values, draws[..., chosen], order)

    def _widened(self, terms: Array, error: Array, index: Array) -> Array:
        """The errors of averages with these tail indices. One that a few draws rule is refused."""
        sizes = np.abs(terms)
        largest, whole = sizes.max(-1), sizes.sum(-1)
        shape = np.where(index >= DIVERGENT, 1 / index, 0)  # Pareto's k
        has_outlier = largest**2 > 0.02 * (sizes**2).sum(-1)
        for row in np.flatnonzero(np.isnan(index) & has_outlier):  # only the draws can tell
            if np.count_nonzero(np.diff(np.sort(sizes[row])[-50:])) >= 8:  # not a few repeats
                shape[row] = pareto_tail(sizes[row])[0]
        error = np.hypot(error, 1.5 * largest) * (1 + 8 * (shape - 0.3).clip(0))
        error = np.where(index < DIVERGENT, 0, error)
        is_ruled = (shape > 0.75) & (largest > 0.02 * whole)
        is_vague = error > 0.25 * whole
        if self.method == "importance" and (is_ruled | is_vague).any():  # perhaps by the weights
            raise Handover("a few of the weighted draws rule this average")
        if not (is_ruled | (is_vague & (shape > 0.5))).any():
            return error
        raise Problem(
            "unreliable",
            f"This average is ruled by a few extreme draws (Pareto k = {shape.max():.2f}), "
            "so it may not exist.",
            ASK_FOR_LESS,
        )

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        chosen = resample(self.weights, rng, count)
        return {v: x[..., chosen] for v, x in self.values.items()}
