"""Families that a script defines with `logdensity`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Family, Member, Support, numeric
from bayeslang.distributions.definition import Range
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape, Variable
from bayeslang.runtime import calls, coerce, domains, ranges
from bayeslang.runtime.context import Context, Untraceable
from bayeslang.runtime.library.families import bind
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Function, Value, unknowns_in
from bayeslang.syntax import tree

_CHECKED_USES = 5  # of each family: an integral for every call would slow a loop down
_TOLERANCE = 1e-3  # in the log of the total probability
_MAX_READINGS = 1000
_MAX_GUESSED_LENGTH = 8
_REDUCTIONS = {"sum", "log_sum_exp", "max", "min"}


class OwnFamily:
    """The body is traced on placeholders, once for each set of argument shapes.

    An argument keeps as many of its axes as the body reduces to one number; the others make a
    batch. The outcome is a number, or a vector if only that gives a density.
    """

    def __init__(self, node: tree.LogDensity, home: Scope) -> None:
        self.node, self.home, self.name = node, home, node.name.name
        self.names = [formal.name.name for formal in node.formals]
        self._traced: dict[tuple[Shape, ...], Family] = {}
        self._traced_at = home.replacements
        self._uses = 0

    def function(self) -> Function:
        def member(run: Context, scope: Scope) -> Value:
            values = [scope.values[name] for name in self.names]
            roles = [f"The {name} of {self.name}" for name in self.names]
            family = self._family(run, list(map(coerce.numbers, values, roles)))
            return bind(run, family, values, {})

        def of_scalars(run: Context) -> Family:
            return self._trace(run, (), [()] * len(self.names))

        called = calls.closure(self.name, self.node.formals, self.home, member)
        return called._replace(kind="family", family=of_scalars)

    def _family(self, run: Context, args: list[Node]) -> Family:
        if self._traced_at != self.home.replacements:  # the body may mention a replaced name
            self._traced, self._traced_at = {}, self.home.replacements
        shapes = tuple(arg.shape for arg in args)
        if shapes not in self._traced:
            self._traced[shapes] = self._first_reading(run, args)
        elif self._uses < _CHECKED_USES:
            self._require_normalised(run, self._traced[shapes], args)
        return self._traced[shapes]

    def _first_reading(self, run: Context, args: list[Node]) -> Family:
        failures: list[Problem] = []
        doubtful = None  # for a vector outcome, unless the body also works for a single number
        for outcome, kept in itertools.islice(_readings([x.shape for x in args]), _MAX_READINGS):
            if outcome and doubtful:
                continue
            try:
                family = self._trace(run, outcome, kept)
            except Problem as problem:
                if problem.kind == "limit":
                    raise
                if problem.kind == "name" or not (outcome or any(kept)):
                    failures.append(problem)
                continue
            if outcome and _pools_rows(family, outcome, kept):
                doubtful = family
                continue
            try:
                self._require_normalised(run, family, args)
            except Problem as problem:
                if not any(kept):
                    raise
                failures.insert(0, problem)
                continue
            return family
        if doubtful:
            return doubtful
        raise failures[0]

    def _trace(self, run: Context, outcome: Shape, kept: Sequence[Shape]) -> Family:
        scope = Scope(self.home)
        holders = [Variable(name, shape) for name, shape in zip(self.names, kept, strict=True)]
        scope.values = dict(zip(self.names, holders, strict=True))
        with run.within(passes={}, masks=(), in_function=True):
            support = REAL
            if self.node.domain:
                domain = domains.domain_of(run, self.node.domain, scope)
                if domain.levels:
                    raise Problem("type", f"The values of {self.name} must be numbers.")
                support = domain.support
                domains.require_limits_fit(domain, outcome, ())
            x = scope.values[self.node.variable.name] = Variable(self.node.variable.name, outcome)
            try:
                body = run.read(self.node.body, scope, coerce.numbers, "A log density")
            except Untraceable:
                raise Problem("type", f"The body of {self.name} must be one formula.") from None
        if body.shape:
            raise coerce.wrong(body, f"The log density of {self.name}", "a single number")
        if outer := g.in_order(g.free_in([body, *support[:2]]) - {x, *holders}):
            message = f"{self.name} uses {outer[0].name}, which is not known."
            raise Problem("name", message, "Pass it as an argument.", self.node.body.span)

        body = g.guard(_has_value(body, x), body)

        def applied(template: Node, variables: list[Variable], values: Sequence[Node]) -> Node:
            return g.for_each_element(template, dict(zip(variables, values, strict=True)))

        def support_at(*args: Node) -> Support:
            ends = [applied(end, holders, args) if end.free else end for end in support[:2]]
            return support.with_limits(*ends)

        return Family(
            self.name,
            "",
            {v.name: Range("a number", check=lambda a: ~np.isnan(a), rank=v.ndim) for v in holders},
            support_at if g.free_in(support[:2]) else support,
            lambda *values: applied(body, [x, *holders], values),
            event_shape=(lambda *_: outcome) if outcome else None,
        )

    def _require_normalised(self, run: Context, family: Family, args: list[Node]) -> None:
        self._uses += 1
        member = Member(family, args)
        if member.event_shape or not math.prod(member.batch_shape):
            return
        first = {v: g.take(values, 0) for v, values in run.passes.items()}
        one = member.substitute(first).select(0)
        totals = [_log_total(Member(family, at)) for at in ranges.probes(run, list(one.args))]
        if unknowns_in(one):  # a probe may fall where the arguments make no sense
            totals = [total for total in totals if total > -math.inf]
        if totals and not any(abs(total) < _TOLERANCE for total in totals):
            if math.isnan(totals[0]) or totals[0] == -math.inf:
                hint = "Check the arguments, and give the outcome a domain: x in (0, inf)."
                raise Problem("value", f"The log density of {self.name} has no value here.", hint)
            raise Problem(
                "value",
                f"The density of {self.name} adds up to {np.exp(totals[0]):.4g}, not to 1.",
                "Subtract the log of its normalising constant, and check its domain. "
                "For a prior known up to a constant, write density(…).",
            )


def _readings(shapes: Sequence[Shape]) -> Iterator[tuple[Shape, tuple[Shape, ...]]]:
    """The shapes that the outcome and the arguments may have in the body, likeliest first."""
    tails = [[shape[i:] for i in range(len(shape) + 1) if 0 not in shape[i:]] for shape in shapes]
    choices = list(itertools.islice(itertools.product(*tails), _MAX_READINGS))
    choices.sort(key=lambda kept: -sum(map(len, kept)))
    lengths = [shape[-1] for shape in shapes if shape] + list(range(2, _MAX_GUESSED_LENGTH + 1))
    for kept in choices:
        for outcome in [(), *[(length,) for length in dict.fromkeys(lengths)]]:
            yield outcome, kept


def _pools_rows(family: Family, outcome: Shape, kept: Sequence[Shape]) -> bool:
    """Whether a list of terms, each a vector like the outcome, is reduced to one number at once.

    That is what `logsumexp([a, b])`, written for one row, does when it is handed all the rows.
    """
    x = Variable("x", outcome)
    body = family.log_density(x, *[Variable("argument", shape) for shape in kept])
    for node in g.walk([body]):
        if node.op in _REDUCTIONS and not node.shape and x in node.free:
            terms = node.args[0].args[0] if node.args[0].op == "reshape" else node.args[0]
            is_joined = terms.op == "concatenate" and any(part.size > 1 for part in terms.args)
            if terms.ndim > 1 or is_joined:
                return True
    return False


def _has_value(body: Node, x: Variable) -> Node:
    """Where x leaves no logarithm or root of a negative number: the rest is off the support."""
    holds: Node = g.constant(True)
    for node in g.walk([body], lambda part: x in part.free and part.op != "where"):
        if node.op not in ("log", "log1p", "sqrt", "power") or node.shape:
            continue
        base, *exponent = node.args
        is_defined = base >= (-1 if node.op == "log1p" else 0)
        if exponent:
            is_defined = is_defined | g.equal(exponent[0], g.floor(exponent[0]))
        holds = holds & is_defined if x in base.free else holds
    return holds


def _log_total(member: Member) -> float:
    if member.support.discrete:
        return float(np.logaddexp.reduce(numeric.terms_of(member).log))
    total = numeric.integral(member.log_density, member.support, [], numeric.log_integral)
    return float(g.value_of(total))
