"""Joint densities and joint modes of some parameters."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Impossible, Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.budget import Budget, Goal
from bayeslang.inference.joint import Joint, places_of
from bayeslang.inference.marginal import Marginal, no_maximum
from bayeslang.inference.methods.finite import states_and_terms
from bayeslang.inference.methods.routes import automatic
from bayeslang.inference.mode_search.modes import nowhere_possible
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.rewrites.chain import sum_chain
from bayeslang.inference.rewrites.plan import eliminate, is_finite_sum
from bayeslang.inference.rewrites.summation import sum_out
from bayeslang.provenance import EXACT

_MAX_CASES = 200  # values of discrete parameters that a maximisation tries one by one
_TIE = 1e-6  # nats; an endless tail that comes so near the best term has no maximum
_AT_ONCE = 400  # points, each with an integral of its own


def maximise(joint: Joint, keep: list[Variable]) -> tuple[dict[Variable, Node], float]:
    discrete = [v for v in keep if v.discrete]
    if not keep:
        return {}, _log_integral(joint, np.random.default_rng(0))
    if not discrete:
        marginal = Marginal(joint, keep)
        values, errors, logp = marginal.maximum()
        return {v: Constant(x, errors[v], marginal.method) for v, x in values.items()}, logp
    core = eliminate(joint, keep).core
    if is_finite_sum(core) and set(core.supports) == set(keep):
        states, terms = states_and_terms(core)
        logps = terms.log - np.log(terms.widths) + core.constant
        best = int(np.argmax(logps))
        if logps[best] == -np.inf:
            raise nowhere_possible(core.names)
        if any(logps[last].max() > logps[best] - _TIE for _, last in terms.tails):
            raise no_maximum(core.names)
        return {v: Constant(x[..., best], None, EXACT) for v, x in states.items()}, logps[best]
    v = discrete[0]
    if list(core.supports) == [v] and (step := sum_out(core, v) or sum_chain(core, v)):
        likeliest = step.conditional.mode()  # of independent elements, or along a chain
        logp = core.constant + g.value_of(g.substitute(core.log_density, {v: likeliest}))
        return {v: Constant(g.value_of(likeliest), None, EXACT)}, float(logp)
    if v.shape or joint.supports[v].count > _MAX_CASES:
        hint = "Fix the other parameters with given, or ask about one element at a time."
        raise Problem("limit", f"{v.name} has too many values to try them all.", hint)
    results, others = [], [w for w in keep if w is not v]
    for option in map(g.constant, joint.supports[v].enumerate()):
        with suppress(Impossible):
            rest, logp = maximise(joint.substitute({v: option}, {}), others)
            results.append((rest | {v: option}, logp))
    if not results:
        raise nowhere_possible(joint.names)
    return max(results, key=lambda result: result[1])


def _log_integral(joint: Joint, rng: np.random.Generator) -> float:
    return float(automatic(joint, rng, Goal(Budget())).solution().fit.log_evidence().value)


def _coordinates(posterior: Posterior, node: Node) -> tuple[Node, Joint, list[Variable]]:
    """The joint density, rearranged so that the node lists whole variables of it."""
    value, joint = posterior.joint_behind(node)
    if g.positions_in(value, g.in_order(value.free)) is None and value.free:
        raise Problem(
            "type",
            "A joint density is of parameters and their elements, not of expressions in them.",
            "Make those expressions the parameters.",
        )
    for v in g.in_order(value.free):
        places: Array = g.positions_in(value, [v, *(value.free - {v})])
        used = g.distinct(places[places < v.size])
        if len(used) < v.size:
            if joint.supports[v].structure not in ("", "ordered"):
                message = f"A joint density of only some elements of {v.name} is not available."
                raise Problem("type", message)
            joint, (_, rest), whole = joint.split(v, [used, np.delete(np.arange(v.size), used)])
            value = g.at_zero(g.substitute(value, {v: whole}), [rest])
    return value, joint, g.in_order(value.free)


def value_at(value: Node, point: dict[Variable, Node]) -> Constant:
    found = g.substitute(value, point)
    assert isinstance(found, Constant)
    return Constant(found.value, found.error, g.method_of(found))


def joint_mode(posterior: Posterior, node: Node) -> Constant:
    value, joint, keep = _coordinates(posterior, node)
    if joint.possibly_improper:
        posterior.network([node])  # an improper posterior has no mode
    return value_at(value, maximise(joint, keep)[0])


def joint_log_density(posterior: Posterior, node: Node) -> Callable[[Array], Array]:
    value, joint, keep = _coordinates(posterior, node)
    if any(v.discrete for v in keep) or value.size != sum(v.size for v in keep):
        raise Problem("type", "A joint density needs distinct continuous parameters.")
    marginal = Marginal(joint, keep)
    marginal.require_sound(marginal.modes[0].point[marginal.kept])
    total = _log_integral(joint, posterior.engine.rng("fit", joint.names))
    places: Array = g.positions_in(value, keep)
    order = np.argsort(places.ravel())

    def log_density(points: Array) -> Array:
        rows = np.asarray(points, float).reshape(len(order), -1)[order]
        free = marginal.own.points({v: rows[at] for v, at in places_of(keep).items()})
        inside = np.isfinite(free).all(0)
        log = np.full(len(inside), -np.inf)
        for part in np.array_split(np.flatnonzero(inside), 1 + inside.sum() // _AT_ONCE):
            if len(part):
                log[part] = marginal.log_density(free[:, part]) - total
        return np.nan_to_num(log, nan=-np.inf, neginf=-np.inf, posinf=np.inf)

    return log_density
