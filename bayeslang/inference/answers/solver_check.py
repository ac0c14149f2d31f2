"""What the numerical solution of a differential equation does to an answer.

Its error is measured by solving again, more finely, where the posterior lies. A draw at which it
fails has no weight in a fit, so the answer is refused if the posterior reaches up to such draws.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import rough_draws
from bayeslang.inference.engine import Engine
from bayeslang.inference.fit import ROUGH, Fit
from bayeslang.inference.joint import end_to_end, listed
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target
from bayeslang.numerics.ode.solution import solutions_in, with_systems
from bayeslang.numerics.ode.stepping import FAINT
from bayeslang.provenance import EXACT, SOLVED, Accuracy, Provenance, roughest

_COMPARED, _TRIED = 64, 2000  # draws that are solved more finely; that are searched for a failure
_SHIFT = 0.01  # nats, or standard deviations, that the solver may be off: under a sampler's error
_CLOSE = 1e-6  # of the largest element: near enough for one that hardly varies
_REACH = 3  # times as far from the centre as the draws, to which failures are looked for
_DEPTH = 10  # nats below the median draw, where a posterior has run out
_HALVINGS = 12  # of the gap between a point that is solved and one that is not
_STAND_INS = (-1e30, 1e30)  # for what a failed solution might have been
_REMEDY = (
    "If the solution blows up or is undefined there, rule those values out by the priors. If it "
    "only changes very often, allow more steps, as in ode(f, start, times, steps = 20000)."
)


def method_of_known(roots: Sequence[Node]) -> Provenance:
    """That of any solutions which are known, and so are plain numbers to the methods."""
    known = [g.method_of(node) for node in g.walk(roots) if not node.free]
    is_solved = any(method.accuracy == Accuracy.SOLVED for method in known)
    return SOLVED if is_solved else EXACT


def solver_method(network: Network, values: Sequence[Node]) -> Provenance:
    """With the relative error that the solver adds to an answer about these values."""
    args = [arg for dist in network.conditionals_behind(values).values() for arg in dist.args]
    asked = [node for node in [*values, *args] if solutions_in([node])]
    fits = [fit for fit in network.fits_behind(values) if solutions_in(fit.joint.terms)]
    methods = [SOLVED if asked or fits else method_of_known([*values, *args])]
    for fit in fits:
        shift = density_error(network.engine, fit) * fit.method.is_deterministic
        methods.append(SOLVED._replace(least_error=shift))
    if asked:
        drawn = [(v, dist.args) for v, dist in network.conditionals_behind(asked).items()]
        key = ("solved", *asked, *drawn, *network.fits_behind(asked))
        error = network.engine.remember(key, partial(_relative_error, network, asked))
        methods.append(SOLVED._replace(least_error=error))
    return roughest(methods)


def _finer(nodes: Sequence[Node]) -> list[Node]:
    return with_systems(nodes, lambda system: system.finer)


def _relative_error(network: Network, nodes: Sequence[Node]) -> float:
    draws = rough_draws(network, nodes, _TRIED)
    _require_solved(nodes, draws)
    numbers = [*solutions_in(nodes), *[node for node in nodes if not g.is_discrete(node)]]
    few = {v: x[..., :_COMPARED] for v, x in draws.items()}
    pairs = zip(g.evaluate(numbers, few), g.evaluate(_finer(numbers), few), strict=True)
    errors = []
    for found, finer in pairs:
        size, gap = (np.nan_to_num(np.abs(x), posinf=0).mean(-1) for x in (finer, found - finer))
        if network.is_random(nodes):  # its error is a share of the spread, and takes no other
            allowed = _SHIFT * np.nan_to_num(finer.std(-1), nan=np.inf) + _CLOSE * size.max()
            _require_accurate(bool((gap <= allowed).all()), "this answer")
        errors.append(np.max(gap / (size + FAINT * size.max() + np.finfo(float).tiny)))
    return float(max(errors))


def _require_solved(nodes: Sequence[Node], draws: Values) -> None:
    """A failure is harmless if the nodes would be the same whatever stood in its place."""
    solutions, whole = solutions_in(nodes), end_to_end(nodes)
    found = g.evaluate(solutions, draws)
    if not any(np.isnan(x).any() for x in found):
        return
    holders = {node: g.Variable("solution", node.shape) for node in solutions}
    held = g.substitute(whole, holders)
    low, high = (
        g.evaluate([held], draws | dict(zip(holders.values(), filled, strict=True)))[0]
        for filled in ([np.nan_to_num(x, nan=stand_in) for x in found] for stand_in in _STAND_INS)
    )
    fails = np.any([np.isnan(x).reshape(-1, _TRIED).any(0) for x in found], axis=0)
    is_same = (low == high) & (np.abs(low) < _STAND_INS[1])
    if (matters := fails & ~is_same.all(0)).any():
        place = _described({v: x[..., matters.argmax()] for v, x in draws.items()})
        message = f"ode fails for {matters.mean():.2%} of the draws, as at {place}."
        raise Problem("unreliable", message, _REMEDY)


def _described(point: Values) -> str:
    def shown(x: Array) -> str:
        text = listed([f"{each:.4g}" for each in x.ravel()])
        return f"({text})" if x.shape else text

    return listed(f"{v.name} = {shown(x)}" for v, x in point.items())


def density_error(engine: Engine, fit: Fit) -> float:
    """That of a fit's log density. It bounds the relative error of a mean or a probability."""
    if not solutions_in(fit.joint.terms):
        return 0.0
    return engine.remember(("solved", fit), partial(_density_error, fit))


def _density_error(fit: Fit) -> float:
    draws = next(fit.point_sets(ROUGH)).resampled(np.random.default_rng(0), _COMPARED)
    _require_clear_of_failures(Target(fit.joint), draws)
    log = fit.joint.log_density
    found, finer = g.evaluate([log, *_finer([log])], draws)
    gaps = found - finer
    _require_accurate(gaps.std() < _SHIFT, f"the posterior of {fit.joint.names}")
    return float(2 * np.abs(gaps).mean())


def _require_accurate(is_accurate: bool, subject: str) -> None:
    if not is_accurate:
        hint = "Lower its tolerance, as in ode(f, start, times, tolerance = 1e-10)."
        raise Problem("unreliable", f"The error of ode changes {subject}.", hint)


def _require_clear_of_failures(target: Target, draws: Values) -> None:
    """Along rays through the draws, the density must fall away before the solver fails."""
    solutions = end_to_end(solutions_in([target.node]))
    program = target.compile([target.node, g.total(solutions)])

    def read(points: Array) -> tuple[Array, Array]:
        logp, total = program(points)
        return logp, np.isnan(total) & ~(logp > -np.inf)

    inner = target.points(draws)
    least = np.median(read(inner)[0]) - _DEPTH
    outer = inner + (_REACH - 1) * (inner - inner.mean(1, keepdims=True))
    is_open = read(outer)[1]
    for _ in range(_HALVINGS):
        if not is_open.any():
            return
        inner, outer = inner[:, is_open], outer[:, is_open]
        middle = (inner + outer) / 2
        logp, fails = read(middle)
        inner, outer = np.where(fails, inner, middle), np.where(fails, middle, outer)
        is_open = fails | (logp > least)
    if is_open.any():
        place = _described({v: x[..., 0] for v, x in target.values(outer[:, is_open]).items()})
        message = f"The posterior reaches values at which ode fails, such as {place}."
        raise Problem("unreliable", message, _REMEDY)
