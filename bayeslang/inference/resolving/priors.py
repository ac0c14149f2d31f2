"""Each kind of prior as a piece of the joint density."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support, numeric
from bayeslang.distributions.composite import Mixture, Point, choose
from bayeslang.distributions.discrete import Categorical, DiscreteUniform
from bayeslang.distributions.limited import Censored, Truncated, require_unflagged
from bayeslang.distributions.multivariate import Dirichlet
from bayeslang.distributions.real import Uniform
from bayeslang.distributions.structured.base import Structured
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape, Variable
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Inherited, Prior, Unknown
from bayeslang.inference.resolving.equalities import as_equality
from bayeslang.inference.resolving.pieces import Piece

Supports = dict[Variable, Support]


class Kernel(NamedTuple):
    """A special prior's log density, up to a constant; None when it is level."""

    kind: str
    log_density: Node | None = None


def as_piece(
    prior: Prior,
    target: Node,
    source: Distribution | Kernel,
    supports: Supports,
    domains: dict[Unknown, Support],
    is_seen: bool,
) -> Piece:
    """The target, the source and the domains are the prior's, in resolved variables."""
    limits = [s.contains(v) for v, s in supports.items() if s.free]
    if is_seen:
        limits += [domain.contains(prior.share_of(u, target)) for u, domain in domains.items()]
    guards = [g.guard(limit, 0.0) for limit in limits]
    domain = next(iter(domains.values()), None) if len(prior.cells) == 1 else None
    if prior.kind == "flat" and domain and domain.has_low and domain.has_high:
        source = _uniform(domain, target.shape)
    if isinstance(source, Kernel):
        return _special(source, supports, guards, is_seen)
    dist = source
    if not is_seen:
        require_unflagged(dist)
    if not dist.is_proper:
        logs = [dist.log_density(target), *guards]
        normalisation = "missing" if domains and supports else "arbitrary"
        return Piece.of(supports, logs, may_diverge=True, normalisation=normalisation)
    if domain and not dist.event_shape and dist.support.discrete >= domain.discrete:
        dist = dist if domain.covers(dist.support) else Truncated(dist, *domain[:2])
        if domain.structure and not dist.shape:  # every order of the elements is equally likely
            orders = math.lgamma(target.shape[-1] + 1) * math.prod(target.shape[:-1])
            logs = [dist.log_density(target), g.constant(orders)]
            return Piece.of(supports, logs, hints=dict.fromkeys(supports, dist))
    if prior.kind != "flat" and any(_cuts_unevenly(d, dist) for d in domains.values()):
        return _unnormalised(supports, [dist.log_density(target), *guards], is_seen, False)
    if isinstance(target, Variable) and target in supports and target not in dist.free:
        return Piece.drawn({target: dist})
    is_partly_seen = is_seen and len(prior.cells) == len(supports) == 1
    if is_partly_seen and not (dist.event_shape or dist.free & target.free):
        return _with_gaps(dist, target, supports, guards)
    return Piece.of(supports, [dist.log_density(target), *guards])


def _with_gaps(dist: Distribution, target: Node, supports: Supports, guards: list[Node]) -> Piece:
    """The elements that were not seen keep a prior of their own, for rewrites to integrate."""
    (v,) = supports
    values = g.value_of(g.substitute(target, {v: g.broadcast(math.nan, v.shape)})).ravel()
    gaps, seen = np.flatnonzero(np.isnan(values)), np.flatnonzero(~np.isnan(values))
    own, known = (dist.select(at, target.shape) for at in (gaps, seen))
    logs = [own.log_density(v), known.log_density(g.constant(values[seen])), *guards]
    return Piece.of(supports, logs, hints={v: own})


def _special(source: Kernel, supports: Supports, guards: list[Node], is_seen: bool) -> Piece:
    if source.log_density is None:
        return Piece.of(supports, guards, may_diverge=True, normalisation="arbitrary")
    logs = [source.log_density, *guards]
    if source.kind == "density":
        return _unnormalised(supports, logs, is_seen, True)
    normalisation = "missing" if supports and g.free_in(logs) <= set(supports) else "arbitrary"
    return Piece.of(supports, logs, may_diverge=True, normalisation=normalisation)


def _uniform(domain: Support, shape: Shape) -> Distribution:
    if domain.structure == "simplex":
        return Dirichlet(np.ones(shape[-1]))
    if domain.values:
        count = len(domain.values)
        return Categorical(g.constant(np.full(count, 1 / count)), np.array(domain.values))
    return (DiscreteUniform if domain.discrete else Uniform)(*domain[:2])


def _cuts_unevenly(domain: Support, dist: Distribution) -> bool:
    """Whether the mass left in the domain is more than a difference of two tail areas."""
    if domain.values:
        return not dist.support.values or not set(dist.support.values) <= set(domain.values)
    if dist.event_shape and not domain.covers(dist.support):
        return True
    return bool(domain.structure) or domain.discrete > dist.support.discrete


def _unnormalised(supports: Supports, logs: list[Node], is_seen: bool, may_diverge: bool) -> Piece:
    """A constant can wait for the evidence, unless it varies with other parameters."""
    others = g.free_in(logs) - set(supports)
    if not others:
        normalisation = "arbitrary" if is_seen else "missing"
        return Piece.of(supports, logs, may_diverge=may_diverge, normalisation=normalisation)
    if is_seen or [v.shape for v in supports] != [()]:
        raise Problem(
            "type",
            f"The prior of {listed(v.name for v in supports) or 'this parameter'} cannot be "
            f"normalised for every value of {listed(v.name for v in g.in_order(others))}.",
            "Define it as a family with logdensity, or give it known arguments.",
        )
    ((x, support),), log = supports.items(), g.add_all(map(g.total, logs))
    if support.discrete:
        log_mass = g.log_sum_exp(g.vectorise(log, {x: g.constant(support.enumerate())}))
    else:
        log_mass = numeric.integral(
            lambda t: g.substitute(log, {x: t}), support, [], numeric.log_integral
        )
    if g.probes(log_mass, 1)[0] == np.inf:
        return Piece.of(supports, logs, may_diverge=True, normalisation="arbitrary")
    return Piece.of(supports, [*logs, -log_mass])


def expand_mixture(unknown: Unknown, shape: Shape, dist: Distribution) -> tuple[Piece, Node] | None:
    """A prior with atoms, or a mixture within one family, as variables that have densities."""
    conditionals: dict[Variable, Distribution] = {}
    domain = unknown.domain
    is_inside = not domain or (
        not domain.discrete and not domain.free and domain.covers(dist.support)
    )

    def variable(source: Distribution, name: str = unknown.name) -> Variable:
        v = Variable(name, shape, source.support.bounds, source.support.discrete)
        conditionals[v] = source
        return v

    def label(mixture: Mixture) -> Variable:
        return variable(Categorical(mixture.weights), f"the component of {unknown.name}")

    def value(source: Distribution) -> Node:
        if isinstance(source, Point):
            return g.broadcast(source.x, shape)
        if not source.atoms():
            return variable(source)
        if isinstance(source, Censored) and is_inside:
            return g.minimum(g.maximum(value(source.whole), source.low), source.high)
        if isinstance(source, Mixture) and is_inside:
            return choose(label(source), [value(part) for part in source.parts])
        raise Problem(
            "type",
            f"The prior of {unknown.name} truncates a distribution with atoms.",
            "Truncate its continuous part instead.",
        )

    if not dist.event_shape and dist.atoms():
        result = value(dist)
        return Piece.drawn(conditionals), result
    if not isinstance(dist, Mixture) or shape or unknown.is_prediction or not is_inside:
        return None
    first = dist.parts[0]
    kinds = {(isinstance(p, Member) and p.is_proper, p.family, p.support) for p in dist.parts}
    if kinds != {(True, first.family, first.support)}:
        return None
    chosen = label(dist)
    args = [choose(chosen, options) for options in zip(*[p.args for p in dist.parts], strict=True)]
    result = variable(first.with_args(args))
    return Piece.drawn(conditionals, hints={result: dist}), result


def expand_structured(
    prior: Prior, dist: Structured, seen: dict[Unknown, Node]
) -> tuple[Piece, Node]:
    """A parameter in the variables that keep it sparse; a forecast in its innovations, which can
    be drawn after the fit. Elements that were seen become equations."""
    name, batch = listed(u.name for u in prior.cells), prior.target.shape[:-1]
    laws: dict[Variable, Distribution] = {}
    supports: Supports = {}

    def supply(law: Distribution | None, shape: Shape) -> Variable:
        support = law.support if law else REAL
        supports[v := Variable(name, shape, support.bounds)] = support
        laws.update({v: law} if law else {})
        return v

    is_forecast = all(u.is_prediction for u in prior.cells)
    value, log = (
        (dist.innovate(supply, batch), g.constant(0))
        if is_forecast
        else dist.declare(supply, batch)
    )
    if len(laws) == len(supports) and not seen:
        return Piece.drawn(laws), value
    piece = Piece.of(supports, [log, *[law.log_density(v) for v, law in laws.items()]], hints=laws)
    if not dist.is_proper:
        piece = piece._replace(may_diverge=True, normalisation="arbitrary")
    if seen:
        gaps = {u: g.broadcast(math.nan, u.shape) for u in prior.cells}
        known = g.value_of(g.substitute(prior.target, gaps | seen)).ravel()
        at = np.flatnonzero(~np.isnan(known))
        sides = g.take(g.flatten(value), at), g.constant(known[at])
        if not (equality := as_equality(*sides)):
            raise Problem("value", f"{dist.name} has already fixed some of these values of {name}.")
        piece = piece._replace(equality=equality)
    return piece, value


def inherit(prior: Prior, source: Inherited) -> tuple[Piece, Node]:
    """A copy of the model behind a posterior, in fresh variables, and the quantity in it."""
    value, joint = source.posterior.joint_behind(source.value)
    fresh = {v: Variable(v.name, v.shape, v.bounds, v.discrete) for v in joint.supports}
    supports = {fresh[v]: support.substitute(fresh) for v, support in joint.supports.items()}
    value = g.reshape(g.substitute(value, fresh), prior.target.shape)
    logs = g.substitute_all(joint.terms, fresh)
    for unknown in prior.cells:
        if domain := unknown.domain:
            if domain.structure or domain.free:
                message = f"A posterior as the prior of {unknown.name} needs a plain, known domain."
                raise Problem("type", message)
            inside = domain.select(prior.places(unknown), unknown.shape)
            logs.append(g.guard(inside.contains(prior.share_of(unknown, value)), 0.0))
    hints = {fresh[v]: dist.substitute(fresh) for v, dist in joint.priors.items()}
    return Piece.of(supports, logs, hints=hints, normalisation="missing"), value
