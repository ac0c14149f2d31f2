"""The exact sum over a core that is discrete, or empty."""

from collections.abc import Iterator

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.fit import FAINT, TOLERANCE, Estimate, Fit
from bayeslang.inference.joint import Joint, end_to_end
from bayeslang.inference.mode_search.modes import nowhere_possible
from bayeslang.inference.mode_search.propriety import improper
from bayeslang.inference.points import Points, Values, average, resample
from bayeslang.numerics.roots import EPSILON
from bayeslang.numerics.series import Series, add_up, series
from bayeslang.provenance import EXACT

_COMPARISONS = ("less", "at_most", "equal")
_MAX_STRETCH, _MAX_CELLS = 200_000, 20  # of those that are summed term by term around jumps
_UNDERFLOWING = 1e-280  # a weight at which a function that is summable may overflow


class FiniteSum(Fit):
    def __init__(self, joint: Joint) -> None:
        super().__init__(EXACT, joint)
        values, self.terms = states_and_terms(joint)
        log = self.terms.log
        top = log.max(initial=-np.inf)
        if not top + joint.constant > -np.inf:
            raise nowhere_possible(joint.names)
        total, error = add_up(self.terms, np.exp(log - top))
        if not total < np.inf:
            raise improper(joint.names)
        self.values, self.weights = values, np.exp(log - top) / total
        self._log_total = top + np.log(total)
        # The far values of a long range are summed from a few that stand for their neighbours.
        self.is_thinned = bool((self.terms.widths > 1).any())
        self._evidence = Estimate(joint.constant + self._log_total, error / total)
        self.log_mass = float(self._evidence.value)
        if joint.supports:
            self.diagnostics["terms"] = len(log)

    def log_evidence(self) -> Estimate:
        return self._evidence

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        used = self.weights > 0
        yield Points({v: x[..., used] for v, x in self.values.items()}, self.weights[used], EXACT)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        chosen = rng.permutation(resample(self.weights, rng, count))
        values = {v: x[..., chosen] for v, x in self.values.items()}
        if not self.is_thinned:
            return values
        drawn = self.terms.firsts[chosen] + np.floor(rng.random(count) * self.terms.widths[chosen])
        return {v: drawn.reshape(x.shape) for v, x in values.items()}

    def density(self, variable: Variable, tolerance: float = TOLERANCE) -> Distribution | None:
        if not self.is_thinned or variable.shape:
            return None
        return _Count(
            variable, self.joint.supports[variable], self.joint.log_density - self._log_total
        )

    def integrate(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        values = g.evaluate([node], self.values)[0]
        shares = np.where(self.weights > _UNDERFLOWING, values * self.weights, 0)
        mean, error = add_up(self.terms, shares)
        if not self.terms.tails and self.joint.states == np.inf and len(self.values) == 1:
            rest = self._past_last_term(shares)
            mean, error = mean + rest, error + np.nan_to_num(np.abs(rest), posinf=0) / 3
        return Estimate(mean + (self._at_jumps(node, shares) if self.is_thinned else 0), error)

    def _past_last_term(self, shares: Array) -> Array:
        """The sum stops where the mass does, but a function such as 3 ^ k may not have."""
        used = np.flatnonzero(self.weights > _UNDERFLOWING)
        last = used[np.argsort(self.terms.points[used])[-2:]]
        if len(last) < 2 or self.weights[last[1]] > FAINT:
            return np.zeros(shares.shape[:-1])
        before, final = np.moveaxis(shares[..., last] / self.terms.widths[last], -1, 0)
        ratio = np.abs(final / before) ** (1 / np.diff(self.terms.points[last])[0])
        rest = final * np.where(ratio < 1, ratio / (1 - ratio), np.inf)
        return np.where(np.abs(final) > EPSILON * np.abs(shares).sum(-1), rest, 0)

    def _at_jumps(self, node: Node, shares: Array) -> Array:
        """What changes when the stretches in which a comparison turns are summed term by term."""
        gaps = [n.args[0] - n.args[1] for n in g.walk([node]) if n.op in _COMPARISONS]
        if not gaps:
            return 0.0
        order, (v,) = np.argsort(self.terms.points), self.values
        signs = np.sign(g.evaluate([end_to_end(gaps)], self.values)[0][:, order])
        turns = np.flatnonzero(np.diff(signs).any(0))
        cells = g.distinct(order[np.append(turns, turns + 1)])
        cells = cells[(self.terms.widths[cells] > 1) & (self.terms.widths[cells] < _MAX_STRETCH)]
        if not 0 < len(cells) <= _MAX_CELLS:
            return 0.0
        each = np.concatenate(
            [self.terms.firsts[i] + np.arange(self.terms.widths[i]) for i in cells]
        )
        values, log = g.evaluate([node, self.joint.log_density], {v: each.reshape(*v.shape, -1)})
        return average(values, np.nan_to_num(np.exp(log - self._log_total))) - shares[
            ..., cells
        ].sum(-1)


class _Count(Distribution):
    """A whole number with these log probabilities."""

    def __init__(self, variable: Variable, support: Support, log_mass: Node) -> None:
        self._variable, self.support, self._log_mass = variable, support, log_mass

    def log_density(self, x: Node) -> Node:
        log = g.for_each_element(self._log_mass, {self._variable: x})
        return g.guard(self.is_atom(x) & (log > -np.inf), log)


def states_and_terms(joint: Joint) -> tuple[Values, Series]:
    """The states that matter, and their log terms without the known constant."""
    variables = list(joint.supports)
    program = g.Program(variables, [joint.log_density])
    if [v.size for v in variables] == [1] and not joint.supports[variables[0]].values:
        (only,) = variables
        low, high = joint.supports[only].bounds
        terms = series(lambda k: program(k.reshape(*only.shape, -1))[0], low, high)
        values = {only: terms.points.reshape(*only.shape, -1)}
    else:
        values = _all_states(joint)
        log = program(*values.values())[0]
        terms = Series(np.arange(len(log)), np.ones(len(log)), log, [])
    return values, terms._replace(log=np.where(np.isnan(terms.log), -np.inf, terms.log))


def _all_states(joint: Joint) -> Values:
    count, stride, values = int(joint.states), 1, {}
    for v, support in joint.supports.items():
        options = support.enumerate()
        g.require_size((v.size, count))
        strides = stride * len(options) ** np.arange(v.size)
        digits = np.arange(count) // strides[:, None] % len(options)
        values[v] = options[digits].reshape(*v.shape, count)
        stride *= len(options) ** v.size
    return values
