"""The value of `posterior e`: a distribution whose answers carry their method and their error."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Noise, Support, numeric
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.definition import Definition
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.multivariate import Dirichlet, MvNormal, MvStudentT
from bayeslang.distributions.results import Density, Empirical, RaoBlackwellMixture, with_variants
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Shape
from bayeslang.inference.answers.expectation import expectation, variance
from bayeslang.inference.answers.laws import Law, drawn_laws, law
from bayeslang.inference.answers.monte_carlo import one_more
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.compound import compound
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.points import error_from
from bayeslang.inference.posterior import Posterior
from bayeslang.provenance import Accuracy, Provenance, roughest

_ONE_BY_ONE = 50  # elements of an array that each get their own density; more share one sample
_POOL = 20_000  # draws from which those of an array with no law of its own are taken


_FEW = 0.01  # of the draws, in a tail where their density says little
_UNDERFLOWING = 1e-280  # a smaller tail is integrated again in logs, before floats run out
_FEW_PLACES = 8  # at each of which a density or a tail is worth an average of its own
_TABLED = 3e-11  # the error of a tail that is read from a table, however small the tail
_DRAWN = (Accuracy.SIMULATED, Accuracy.SAMPLED)


def _mean_density(x: Node, network: Network, value: Node) -> Node | None:
    """Averaging a conditional density is far more accurate than smoothing draws."""
    dist = compound(value, network.conditionals)
    return None if isinstance(dist, Point) else expectation(network, g.exp(dist.log_density(x)))


class Belief(Distribution):
    """`found` is its law, when that is known already."""

    def __init__(
        self,
        posterior: Posterior,
        node: Node,
        levels: tuple[str, ...] | None = None,
        found: Law | None = None,
    ) -> None:
        self.posterior, self.node, self.levels = posterior, node, levels
        self.event_shape = node.shape
        if found:
            self._found = found

    @cached_property
    def _found(self) -> Law | None:
        if self.node.shape:
            dist = self.posterior.law(self.node)
            return Law(dist, self.posterior.network([self.node])[0].method) if dist else None
        dist, method = self.posterior.ask([self.node], law)
        if self.levels:
            chances = g.exp(dist.log_density(g.constant(np.arange(len(self.levels)))))
            dist = with_variants(Categorical(chances, levels=self.levels), dist.variants)
        elif method.accuracy == Accuracy.APPROXIMATE and isinstance(dist, Member) and not dist.free:
            dist = with_variants(dist, partial(_off_by_errors, dist))
        return Law(dist, method)

    @property
    def law(self) -> Distribution | None:
        return self._found.dist if self._found else None

    @property
    def method(self) -> Provenance:
        return self._found.method if self._found else self.fit_method

    @property
    def fit_method(self) -> Provenance:
        """That of the fits behind it, which can be told without finding its whole law."""
        return roughest(solution.fit.method for solution in self.posterior.network([self.node])[2])

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.law.name if self.law else "numeric"

    @property
    def family(self) -> Definition | None:  # type: ignore[override]
        return self.law.family if self.law else None

    @property
    def support(self) -> Support:  # type: ignore[override]
        if self.law:
            return self.law.support
        value = self.posterior.resolve(self.node)
        return between(*value.bounds, g.is_discrete(value))

    @property
    def is_unimodal(self) -> bool:  # type: ignore[override]
        return bool(self.law and self.law.is_unimodal)

    def parameters(self) -> dict[str, Any]:
        found = self.law.parameters() if self.law else {}
        return {k: self._tagged(v) if isinstance(v, Node) else v for k, v in found.items()}

    def atoms(self) -> list[Node]:
        return self.law.atoms() if self.law else []

    def landmarks(self) -> list[Node]:
        return self.law.landmarks() if self.law else []

    def variants(self) -> list[Distribution]:
        return self.law.variants() if self.law else []

    def select(self, index: Any, shape: Shape | None = None) -> Distribution:
        if not self.node.shape:
            return self
        return Belief(self.posterior, g.take(g.flatten(self.node), index), self.levels)

    def marginals(self) -> Distribution:
        return self

    def _tagged(self, value: Node) -> Node:
        return (
            value if value.free else Constant(g.value_of(value), np.zeros(value.shape), self.method)
        )

    def measure(self, read: Callable[[Distribution], Array]) -> Constant:
        """An answer from the law, with the spread of the same answer over the law's variants."""
        assert self._found
        dist, method = self._found
        value = np.asarray(read(dist), float)
        others = [np.asarray(read(variant), float) for variant in dist.variants()]
        if gaps := [np.where(x == value, 0, x - value) for x in others if x.shape == value.shape]:
            return Constant(value, error_from(gaps, not method.is_deterministic), method)
        share = 0 if method.is_exact else TOLERANCE
        return Constant(value, share * np.where(np.isfinite(value), np.abs(value), 0), method)

    def _each(self, ask: Callable[[Distribution, Node], Node], x: Node) -> Node:
        """An answer for each element."""
        if not self.node.shape:
            assert self.law
            return (
                ask(self.law, x) if x.free else self.measure(lambda dist: g.value_of(ask(dist, x)))
            )
        each = self.posterior.ask([self.node], lambda net, value: compound(value, net.conditionals))
        if not each.free:
            return self._tagged(ask(each, x))
        if x.shape not in ((), self.shape):
            raise Problem("type", "For a vector, give one value, or one for each element.")
        points = g.flatten(g.broadcast(x, self.shape))
        return g.reshape(
            g.stack([m._each(ask, g.take(points, i)) for i, m in enumerate(self._elements)]),
            self.shape,
        )

    @cached_property
    def _elements(self) -> list[Belief]:
        flat, is_many = g.flatten(self.node), self.node.size > _ONE_BY_ONE
        laws = self.posterior.ask([self.node], drawn_laws) if is_many else [None] * flat.size
        return [Belief(self.posterior, g.take(flat, i), None, each) for i, each in enumerate(laws)]

    def cdf(self, x: Node) -> Node:
        return self._tail(x, upper=False)

    def sf(self, x: Node) -> Node:
        return self._tail(x, upper=True)

    def _tail(self, x: Node, upper: bool) -> Node:
        is_single = not (x.free or self.node.shape or self._is_named)
        if is_single and not x.shape:
            return self.posterior.expect(self.node > x if upper else self.node <= x)
        if is_single and 0 < x.size <= _FEW_PLACES:
            places = [g.take(g.flatten(x), i) for i in range(x.size)]
            return g.reshape(g.stack([self._tail(at, upper) for at in places]), x.shape)
        found = self._each(lambda dist, at: dist.sf(at) if upper else dist.cdf(at), x)
        return self._no_surer_than(self._resolution, found) if is_single else found

    @cached_property
    def _resolution(self) -> float:
        """The least probability that its law can tell from 0."""
        if self.method.accuracy in _DRAWN:
            return self.posterior.ask([self.node], lambda net, x: one_more(simulate(net, [x])))
        return 0 if self.method.is_exact else _TABLED

    def _no_surer_than(self, error: float | Array, found: Node) -> Constant:
        return Constant(g.value_of(found), np.maximum(g.error_of(found), error), self.method)

    @property
    def _is_named(self) -> bool:
        return isinstance(self.law, Member | Mixture)

    def log_cdf(self, x: Node) -> Node:
        return self._log_tail(x, upper=False)

    def log_sf(self, x: Node) -> Node:
        return self._log_tail(x, upper=True)

    def _log_tail(self, x: Node, upper: bool) -> Node:
        if self._is_named:
            return self._each(lambda dist, at: dist.log_sf(at) if upper else dist.log_cdf(at), x)
        chance = self._tail(x, upper)
        if (
            isinstance(self.law, Density | RaoBlackwellMixture)
            and not chance.free
            and chance.bounds[0] < _UNDERFLOWING
        ):
            return self._each(lambda dist, at: numeric.log_tail(dist, at, upper), x)
        return self._doubting_zeros(x, g.log(chance))

    def _doubting_zeros(self, x: Node, log: Node) -> Node:
        """Draws cannot show that a value within the bounds is impossible."""
        if log.free or self.method.accuracy not in _DRAWN:
            return log
        (low, high), at = self.posterior.resolve(self.node).bounds, g.value_of(x)
        is_unseen = (g.value_of(log) == -np.inf) & (low < at) & (at < high)
        return self._no_surer_than(np.where(is_unseen, np.inf, 0), log)

    def quantile(self, q: Node) -> Node:
        return self._each(lambda dist, at: dist.quantile(at), q)

    def log_mass(self, x: Node) -> Node:
        return self._each(lambda dist, at: dist.log_mass(at), x)

    def density(self, x: Node) -> Node:
        """Where few draws lie, the error of a logarithm says nothing of that of the density."""
        is_drawn = not (x.free or self.node.shape) and self.method.accuracy in _DRAWN
        if not is_drawn or (self.is_smoothed and x.size <= _FEW_PLACES):
            return super().density(x)
        width = 1.0
        if self.is_smoothed:
            width = float(np.ptp(g.value_of(self.quantile(g.constant([0.25, 0.75])))))
        found = self._each(lambda dist, at: dist.density(at), x)
        return self._no_surer_than(self._resolution / width, found)

    def log_density(self, x: Node) -> Node:
        if self.node.shape:
            return self._tagged(self._joint_log_density(x))
        is_few = not x.free and x.size <= _FEW_PLACES
        if is_few and self.is_smoothed:
            density = self.posterior.ask([self.node], partial(_mean_density, x))
            log = (
                self._each(lambda dist, at: dist.log_density(at), x)
                if density is None
                else g.log(density)
            )
            return self._beyond_draws(x, log)
        if x.free:
            return self._each(lambda dist, at: dist.log_density(at), x)
        log = self._each(lambda dist, at: dist.uninterpolated(is_few).log_density(at), x)
        return self._doubting_zeros(x, log)

    def _beyond_draws(self, x: Node, log: Node) -> Node:
        """Where few draws lie, a density is better found as a ratio of evidences."""
        found = [g.take(g.flatten(log), i) for i in range(x.size)]
        share = g.value_of(self.cdf(x)).ravel()
        low, high = self.posterior.resolve(self.node).bounds
        for i, at in enumerate(g.value_of(x).ravel()):
            if low < at < high and not _FEW < share[i] < 1 - _FEW:
                with suppress(Problem):
                    at_point = self.posterior.given(g.equal(self.node, at))
                    found[i] = at_point.log_evidence() - self.posterior.log_evidence()
        return g.reshape(g.stack(found), x.shape)

    def rules_out(self, value: float) -> bool:
        """Whether a discrete value is impossible, and not just too unlikely to have been met.
        Draws cannot show that."""
        if not self.method.is_deterministic:
            return False
        try:
            at_value = self.posterior.given(g.equal(self.node, value))
            return bool(g.value_of(at_value.log_evidence()) == -np.inf)
        except Problem as problem:
            return problem.kind == "impossible"

    def _joint_log_density(self, x: Node) -> Node:
        if self.law:
            return g.total(self.law.log_density(x), range(-len(self.law.batch_shape), 0))
        from bayeslang.inference.maximisation import joint_log_density

        joint, point = joint_log_density(self.posterior, self.node), g.Variable("point", self.shape)
        template = g.opaque(lambda at: joint(at.reshape(self.node.size, -1)), (), point)
        return g.for_each_element(template, {point: x})

    @property
    def is_smoothed(self) -> bool:
        """Whether its density is a kernel estimate from draws."""
        return isinstance(self.law, Empirical) and not self.atoms()

    def expect(self, function: Callable[[Node], Node]) -> Node:
        return self.posterior.ask([function(self.node)], expectation)

    def mean(self) -> Node:
        return self.posterior.ask([self.node], expectation)

    def variance(self) -> Node:
        return self.posterior.ask([self.node], variance)

    def covariance(self) -> Node:
        if self.law:
            return self._tagged(self.law.covariance())
        centre = g.value_of(self.mean())

        def total_covariance(network: Network, value: Node) -> Node:
            dist = compound(value, network.conditionals, jointly=True)
            if dist.family not in (MvNormal, Dirichlet):
                return expectation(network, g.outer(value - centre, value - centre))
            shift = dist.mean() - centre
            return expectation(network, dist.covariance() + g.outer(shift, shift))

        return self.posterior.ask([self.node], total_covariance)

    def mode(self) -> Node:
        from bayeslang.inference.maximisation import joint_mode

        if not self.node.shape:
            if self.is_smoothed:
                try:
                    return joint_mode(self.posterior, self.node)
                except Problem as problem:
                    if problem.kind not in ("type", "unreliable", "undefined"):
                        raise
            return self.measure(lambda dist: g.value_of(dist.mode()))
        if self.law and self.law.family in (MvNormal, MvStudentT, Dirichlet):
            return self._tagged(self.law.mode())
        return joint_mode(self.posterior, self.node)

    def entropy(self) -> Node:
        if self._found:
            found: Node = self.measure(lambda dist: g.value_of(g.total(dist.entropy())))
        else:
            found = -self.posterior.ask([self.log_density(self.node)], expectation)
        if not (found.free or isinstance(self.law, Member) or np.isfinite(g.value_of(found))):
            raise Problem(
                "unreliable",
                "This entropy is out of reach: the values pile up at a point, or spread too far.",
                "Ask for the entropy on another scale, such as that of the parameter itself.",
            )
        return found

    def draw(self, noise: Noise, shape: Shape) -> Node:
        if self.law:
            return self.law.draw(noise, shape)
        pool = g.constant(
            np.moveaxis(self.posterior.draws([self.node], _POOL).evaluate(self.node), -1, 0)
        )
        rows = shape[: len(shape) - self.node.ndim]
        return g.take(pool, g.floor(noise.uniform(rows) * pool.shape[0]))


def _off_by_errors(dist: Member) -> list[Distribution]:
    """With the last argument, a spread, too large by its error, and the others off either way."""
    shifts = [0 if (error := g.as_constant(arg).error) is None else error for arg in dist.args]
    moved = [[sign * shift for shift in shifts[:-1]] + shifts[-1:] for sign in (1, -1)]
    return [
        dist.with_args([g.constant(g.value_of(a) + x) for a, x in zip(dist.args, by, strict=True)])
        for by in moved
    ]
