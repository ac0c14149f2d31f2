"""A family with its arguments: its own formulas where it has them, and numerical ones elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.base import Distribution, Noise
from bayeslang.distributions.definition import Definition, Formula, Requirement
from bayeslang.distributions.functions import intact
from bayeslang.distributions.support import Support
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape

_LARGE = 1e6  # an argument above this costs a plain log density its ninth decimal


class Member(Distribution):
    family: Definition

    def __init__(
        self,
        family: Definition,
        args: Sequence[Node],
        needs: Sequence[Requirement] = (),
        as_spelled: bool = False,
    ) -> None:
        self.family, self.name, self.args, self._needs = family, family.name, tuple(args), needs
        self._as_spelled = as_spelled  # the arguments are still those that `needs` spells
        self.ranks = tuple(allowed.rank for allowed in family.arguments.values())
        self.event_shape = family.event_shape(*args) if family.event_shape else ()
        self.is_proper = not family.improper or all(a.free or a.bounds[0] > 0 for a in args)

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        support = self.family.support
        return support if isinstance(support, Support) else support(*self.args)

    @cached_property
    def is_unimodal(self) -> bool:  # type: ignore[override]
        if not self.family.mode or self.family.is_circular:
            return False
        mode = g.as_node(self.family.mode(*self.args))
        return not mode.free and not np.isnan(g.value_of(mode)).any()

    def with_args(self, args: Sequence[Node]) -> Member:
        return self if tuple(args) == self.args else Member(self.family, args, self._needs)

    def parameters(self) -> dict[str, Any]:
        if self.family.parameters:
            return self.family.parameters(*self.args)
        return dict(zip(self.family.arguments, self.args, strict=True))

    def requirements(self) -> Iterator[Requirement]:
        return iter(self._needs)

    def _is_valid(self) -> Node:
        """Whether random arguments lie in their ranges; where not, the density is zero."""
        valid: Node = g.constant(True)
        for arg, allowed in zip(self.args, self.family.arguments.values(), strict=True):
            if arg.free or arg.size < 10_000:
                inside = (allowed.low <= arg) & (arg <= allowed.high)
                valid = valid & _for_all(inside, allowed.rank)
        return valid & self.family.relation[1](*self.args) if self.family.relation else valid

    def log_density(self, x: Node) -> Node:
        inside = _for_all(self.support.contains(x), len(self.event_shape))
        if self.support.structure in ("covariance", "correlation") and not x.free:
            inside = inside & (g.log_det(x) > -math.inf)
        shape = g.broadcast_shapes(self.batch_shape, x.shape[: x.ndim - len(self.event_shape)])
        return g.broadcast(g.guard(self._is_valid(), g.guard(inside, self._log_inside(x))), shape)

    def _log_inside(self, x: Node) -> Node:
        family = self.family
        if family.improper and not self.is_proper:
            return family.improper(x, *self.args)
        if family.large_log_density and self._may_be_sharp(x):
            return self._apply(family.large_log_density, x)
        plain = self._apply(family.log_density, x)
        is_kernel = bool(x.free) and not self.support.discrete
        if not family.large_log_density or not self.is_large(shapes_only=is_kernel):
            return plain
        large = self._apply(family.large_log_density, x)
        return intact(large) if is_kernel else g.where(g.absolute(large) < math.inf, large, plain)

    def _may_be_sharp(self, x: Node) -> bool:
        """Whether x leaves room for a random shape at which the plain log density has no digits.

        Values that share their arguments and yet differ rule that out, and so keep their kernel.
        """
        pairs = zip(self.args, self.family.arguments.values(), strict=True)
        shapes = [arg for arg, allowed in pairs if allowed.is_shape and not g.is_discrete(arg)]
        if all(shape.bounds[1] <= _LARGE for shape in shapes):
            return False
        if x.free:
            return True
        low, high = self.support.bounds
        if not low < x.bounds[0] <= x.bounds[1] < high:  # only the plain one has a value at an end
            return False
        groups = self._groups()
        return groups is None or not _differ_within(g.value_of(x), groups, len(self.event_shape))

    def _groups(self) -> g.Array:
        """For each member, a number that those with the same arguments share; None if unknown."""
        batched = [arg for arg, rank in zip(self.args, self.ranks, strict=True) if arg.ndim > rank]
        places = {arg.args[1] if arg.op == "take" else arg for arg in batched}
        if not batched:
            return np.zeros((), int)
        is_shared = len(places) == 1 and batched[0].op == "take" and not g.free_in(places)
        return g.value_of(places.pop()) if is_shared and batched[0].args[1].ndim == 1 else None

    def is_large(self, shapes_only: bool = True) -> bool:
        """Whether known arguments cost the plain log density, which shows its kernel, digits."""
        pairs = zip(self.args, self.family.arguments.values(), strict=True)
        sizes = [arg.bounds[1] for arg, allowed in pairs if allowed.is_shape or not shapes_only]
        return not self.free and any(_LARGE < size < math.inf for size in sizes)

    def near(self, low: Node, high: Node) -> tuple[Member, Callable[[Node], Node]] | None:
        """By its family's `Tether`: the member that stands in for it, and the tilt at a point."""
        tether = self.family.tether
        if not tether or not (args := tether.held(low, high, *self.args)):
            return None
        return Member(self.family, args), partial(self._apply, tether.tilt, low, high)

    def _apply(self, formula: Formula, *first: Any) -> Node:
        """A known logit enters the formula as it was given: its p may have been rounded to 1."""
        spelled = [need for need in self._needs if need.argument in self.family.spellings]
        if not (spelled and self._as_spelled) or self.free:
            return g.as_node(formula(*first, *self.args))
        need = spelled[0]
        holder = g.Variable("spelled", need.value.shape, need.bounds)
        given = [n._replace(value=holder) if n is need else n for n in self._needs]
        value = g.as_node(formula(*first, *self.family.converted(given)))
        return g.substitute(value, {holder: need.value})

    def _formula(self, name: str, shape: Shape, *first: Any) -> Node | None:
        if not self.is_proper:
            raise Problem("improper", f"This {self.name} is improper: it cannot be normalised.")
        formula = getattr(self.family, name)
        if formula is None:
            return None
        value = self._apply(formula, *first)
        return g.broadcast(value, g.broadcast_shapes(shape, value.shape))

    def _answer(self, name: str, shape: Shape, *first: Any) -> Node:
        """By the family's formula of that name, or else as for any distribution."""
        found = self._formula(name, shape, *first)
        return getattr(Distribution, name)(self, *first) if found is None else found

    def _tail(self, x: Node, upper: bool) -> Node | None:
        if self.event_shape:
            return self.marginals().sf(x) if upper else self.marginals().cdf(x)
        (low, high), discrete = self.support[:2], self.support.discrete
        inside = self._formula("sf" if upper else "cdf", self.shape, g.floor(x) if discrete else x)
        if inside is None:
            return None
        if self.support.has_high or not x.free:
            inside = g.where(x >= high, float(not upper), inside)
        return g.where(x < low, float(upper), inside) if self.support.has_low else inside

    def cdf(self, x: Node) -> Node:
        found = self._tail(x, upper=False)
        return super().cdf(x) if found is None else found

    def sf(self, x: Node) -> Node:
        found = self._tail(x, upper=True)
        return super().sf(x) if found is None else found

    def _log_tail(self, x: Node, upper: bool) -> Node:
        point = g.Variable("point", x.shape)  # the logarithm must meet the formula before it folds
        if (tail := self._tail(point, upper)) is None:
            return numeric.log_either_tail(self, x, upper)
        log = g.substitute(_log_by_branch(tail), {point: x})
        if x.free:
            return log
        return g.where(x >= math.inf, -math.inf if upper else 0.0, log)  # a formula may fail there

    def log_cdf(self, x: Node) -> Node:
        return self._log_tail(x, upper=False)

    def log_sf(self, x: Node) -> Node:
        return self._log_tail(x, upper=True)

    def quantile(self, q: Node) -> Node:
        if self.event_shape:
            return self.marginals().quantile(q)
        return self._quantile(q, upper=False)

    def upper_quantile(self, q: Node) -> Node:
        return self._quantile(q, upper=True)

    def _quantile(self, q: Node, upper: bool) -> Node:
        family = self.family
        if family.cdf and family.sf and not (family.quantile or self.support.discrete):
            return numeric.invert(self, q, upper=upper, is_smooth=True)
        return self._answer("upper_quantile" if upper else "quantile", self.shape, q)

    def mean(self) -> Node:
        return self._answer("mean", self.shape)

    def variance(self) -> Node:
        if self.event_shape and not self.family.variance:
            return self.marginals().variance()
        return self._answer("variance", self.shape)

    def covariance(self) -> Node:
        return self._answer("covariance", ())

    def mode(self) -> Node:
        if self.event_shape and not self.family.mode:
            raise Problem("type", f"The mode of {self.name} is not available.")
        return self._answer("mode", self.shape)

    def entropy(self) -> Node:
        return self._answer("entropy", self.batch_shape)

    def marginals(self) -> Distribution:
        return self.family.marginals(*self.args) if self.family.marginals else super().marginals()

    def landmarks(self) -> list[Node]:
        mean, mode = self.family.mean, self.family.mode
        centre = (mean or mode) if self.support.has_low else (mode or mean)
        return [g.as_node(centre(*self.args))] if centre else []

    def draw(self, noise: Noise, shape: Shape) -> Node:
        return self._answer("draw", shape, noise, shape)


def _differ_within(x: g.Array, groups: g.Array, rank: int) -> bool:
    """Whether in every group some values lie further apart than a large shape allows."""
    rows = x[..., 0] if rank else x
    if groups.shape not in ((), rows.shape):
        return False
    values, groups = rows.ravel(), np.broadcast_to(groups, rows.shape).ravel()
    one = np.zeros(groups.max() + 1)
    one[groups] = values
    is_apart = np.abs(values - one[groups]) > _LARGE**-0.5 * values
    return bool(np.bincount(groups, is_apart)[groups].all())


def _for_all(holds: Node, rank: int) -> Node:
    return g.reduce("min", holds, range(-rank, 0)) > 0 if rank else holds


def _log_by_branch(probability: Node) -> Node:
    """The logarithm, taken inside the branches, where it can cancel against an exponential."""
    if probability.op == "where":
        condition, *branches = probability.args
        return g.where(condition, *map(_log_by_branch, branches))
    return g.log(probability)
