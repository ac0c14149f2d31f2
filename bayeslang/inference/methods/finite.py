"""The exact sum over a core that is discrete, or empty."""

from collections.abc import Iterator

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Node
from bayeslang.inference.fit import TOLERANCE, Estimate, Fit, Points, resample
from bayeslang.inference.joint import Joint
from bayeslang.inference.landscape.peaks import nowhere_possible
from bayeslang.inference.landscape.propriety import improper
from bayeslang.inference.landscape.target import Values
from bayeslang.numerics.series import Series, add_up, series


class FiniteSum(Fit):
    def __init__(self, joint: Joint) -> None:
        super().__init__("exact", joint)
        values, self.terms = terms_of(joint)
        log = self.terms.log
        top = log.max(initial=-np.inf)
        if not top + joint.known > -np.inf:
            raise nowhere_possible(joint.names)
        total, error = add_up(self.terms, np.exp(log - top))
        if not total < np.inf:
            raise improper(joint.names)
        self.values, self.weights = values, np.exp(log - top) / total
        self._evidence = Estimate(joint.known + top + np.log(total), error / total)
        self.log_mass = float(self._evidence.value)
        if joint.supports:
            self.diagnostics["terms"] = len(log)

    def log_evidence(self) -> Estimate:
        return self._evidence

    def point_sets(self, tolerance: float = TOLERANCE) -> Iterator[Points]:
        used = self.weights > 0
        yield Points({v: x[..., used] for v, x in self.values.items()}, self.weights[used])

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        points = next(self.point_sets())
        chosen = rng.permutation(resample(points.weights, rng, count))
        return {v: x[..., chosen] for v, x in points.values.items()}

    def expect(self, node: Node, tolerance: float = TOLERANCE) -> Estimate:
        values = g.evaluate([node], self.values)[0]
        return Estimate(*add_up(self.terms, np.where(self.weights > 0, values * self.weights, 0)))


def terms_of(joint: Joint) -> tuple[Values, Series]:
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
