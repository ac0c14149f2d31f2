"""A posterior in factorised form: fitted cores, and every other variable given its parents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Impossible, Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.engine import Choice, Engine
from bayeslang.inference.fit import ROUGH, Fit, Handover
from bayeslang.inference.joint import Joint, parents_among, parents_first
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.rewrites.gaussian import ImplicitNormal
from bayeslang.inference.rewrites.plan import apply_rules, is_finite_sum, sums
from bayeslang.provenance import EXACT, Provenance, roughest

_LONGEST = 24  # elements of a variable whose values might still be listed
_ROUNDING = 1e-14  # relative, of a log constant that is the sum of many terms


@dataclass(eq=False)
class Network:
    engine: Engine
    choice: Choice
    conditionals: dict[Variable, Distribution]
    fits: dict[Variable, Fit]
    method: Provenance = EXACT  # that behind the conditionals themselves
    priors: Mapping[Variable, Distribution] = field(default_factory=dict)  # as they were declared
    last_words: Set[Fit] = frozenset()  # fits after which no better one is to come

    def altered(
        self, conditionals: dict[Variable, Distribution], fits: dict[Variable, Fit]
    ) -> Network:
        return replace(self, conditionals=conditionals, fits=fits)

    def parents(self, v: Variable) -> frozenset[Variable]:
        return parents_among(self.conditionals)(v)

    def ancestry(self, nodes: Iterable[Node]) -> list[Variable]:
        return parents_first(g.free_in(nodes), self.parents)

    def fits_behind(self, nodes: Iterable[Node]) -> list[Fit]:
        return list(dict.fromkeys(self.fits[v] for v in self.ancestry(nodes) if v in self.fits))

    def conditionals_behind(self, nodes: Iterable[Node]) -> dict[Variable, Distribution]:
        """Each after those of its parents."""
        return {v: self.conditionals[v] for v in self.ancestry(nodes) if v in self.conditionals}

    def is_leaf(self, v: Variable, nodes: Sequence[Node]) -> bool:
        return v in self.conditionals and all(
            v not in self.parents(w) for w in self.ancestry(nodes)
        )

    def is_random(self, nodes: Iterable[Node]) -> bool:
        return any(fit.is_random for fit in self.fits_behind(nodes))

    def is_fitted(self, nodes: Sequence[Node]) -> bool:
        """Whether one fit holds all that the nodes depend on."""
        return g.free_in(nodes) <= self.fits.keys() and len(self.fits_behind(nodes)) == 1

    def method_with(self, *fits: Fit) -> Provenance:
        return roughest([self.method, *[fit.method for fit in fits]])

    def fixing(self, values: Mapping[Variable, Node]) -> Network:
        """Given these values of variables that have no parents."""
        kept = {v: d.substitute(values) for v, d in self.conditionals.items() if v not in values}
        return self.altered(kept, {v: fit for v, fit in self.fits.items() if v not in values})

    def joint_behind(self, nodes: Sequence[Node]) -> Joint | None:
        """The density of all that the nodes depend on, up to a constant, if it is a plain one."""
        fits, drawn = self.fits_behind(nodes), self.conditionals_behind(nodes)
        if any(isinstance(d, ImplicitNormal) or d.atoms() for d in drawn.values()):
            return None
        supports = {v: s for fit in fits for v, s in fit.joint.supports.items()}
        priors = {v: p for fit in fits for v, p in fit.joint.priors.items()} | drawn
        logs = [term for fit in fits for term in fit.joint.terms]
        logs += [d.log_density(v) for v, d in drawn.items()]
        return Joint.of(supports | {v: d.support for v, d in drawn.items()}, logs, priors=priors)

    def joint_of(self, nodes: Sequence[Node]) -> Joint | None:
        """The same normalised, if quadrature can take it."""
        fits = self.fits_behind(nodes)
        is_long = any(v.size > _LONGEST for v in self.conditionals_behind(nodes))
        if is_long or not all(fit.method.is_deterministic for fit in fits):
            return None
        joint = self.joint_behind(nodes)
        if joint is None or joint.dimension > 2:
            return None
        return joint._replace(
            constant=joint.constant + sum(f.joint.constant - f.log_mass for f in fits)
        )

    def integrated(self, nodes: Sequence[Node]) -> Network | None:
        """The same distribution as one deterministic fit, and finite variables outside it."""
        joint = self.joint_of(nodes)
        if joint is None or (joint.continuous and any(v.shape for v in joint.discrete)):
            return None

        def solve() -> Network | None:
            plan = apply_rules(joint, [sums] if joint.continuous else [])
            if not is_finite_sum(plan.core) and plan.core.discrete:
                return None
            fit = FiniteSum(plan.core) if is_finite_sum(plan.core) else self.quadrature(plan.core)
            steps = {step.variable: step.conditional for step in plan.steps}
            return self.altered(steps, dict.fromkeys(plan.core.supports, fit)) if fit else None

        key = ("integrated", joint.terms, *joint.supports, self.method, self.choice.name)
        return self.engine.remember(key, solve)

    def quadrature(self, joint: Joint, log_mass: float = 0.0) -> Fit | None:
        """The joint's mass is known beforehand, so a rule that misses or invents some is caught."""
        from bayeslang.inference.methods.quadrature import Quadrature

        self.require_numerical()
        try:
            fit = Quadrature(joint)
        except (Handover, Impossible):
            return None
        return (
            fit if abs(fit.log_mass - log_mass) < ROUGH + _ROUNDING * abs(joint.constant) else None
        )

    def require_numerical(self) -> None:
        if self.choice.is_exact:
            raise Problem(
                "unreliable",
                "This quantity has no closed form or finite sum, which the method exact needs.",
                "Write use auto to get it numerically.",
            )
