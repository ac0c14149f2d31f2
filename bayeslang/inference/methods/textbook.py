"""Chains as the books describe them: each runs by itself, and its first draws are thrown away.

Nothing restarts a chain that lags, or carries one between peaks, so they can be seen to fail.
"""

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Improper
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.chains import require_proper_at, starting_points, survey
from bayeslang.inference.methods.options import Request, start_of
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import normalised
from bayeslang.numerics.optimise import Mode
from bayeslang.provenance import Accuracy, Provenance

OPTIONS = ("chains", "warmup", "check")
_CHAINS, _WARMUP, _DRAWS = 4, 1000, 4000  # as is customary
_NEGLIGIBLE = 0.01  # the mass of the peaks that chains may leave unvisited
_STARTS = 32  # draws from which an improper direction is looked for


def run(sampler_at: Callable[..., Sampler], joint: Joint, request: Request) -> MonteCarlo:
    """`sampler_at` takes the target, its modes, the generator, the goal and the starting points."""
    (options, rng, goal), is_checked = request, request.options.get("check", True)
    try:
        target, modes = survey(joint)
    except Improper:
        if is_checked:
            raise
        target, modes = Target(joint), []
    count = int(options.get("chains", _CHAINS))
    g.require_size([count, target.size])
    points = starting_points(target, modes, rng, count, start_of(options, target))
    sampler = sampler_at(target, modes, rng, goal, points)
    for _ in range(int(options.get("warmup", _WARMUP))):
        goal.budget.report(sampler.method, "warming up")
        sampler.advance()
    if is_checked:
        fit = having_visited(modes, run_chains(sampler, goal, rng), target)
        require_proper_at(joint, fit.points.resampled(rng, _STARTS), rng)
        return fit
    try:
        return _unchecked(run_chains(sampler, goal._replace(draws=goal.draws or _DRAWS), rng))
    except Handover as failure:
        assert isinstance(failure.fit, MonteCarlo)
        return failure.fit


def _unchecked(fit: MonteCarlo) -> MonteCarlo:
    fit.method = fit.points.method = Provenance(Accuracy.UNCHECKED, f"{fit.method} (unchecked)")
    return fit


def having_visited(modes: list[Mode], fit: MonteCarlo, target: Target) -> MonteCarlo:
    """Chains that all stay at one peak agree with each other, so R-hat cannot tell."""
    peaks = [mode for mode in modes if mode.is_regular]
    if len(peaks) < 2:
        return fit
    points, masses = target.points(fit.points.values), np.array([m.log_mass for m in peaks])
    scores = [np.linalg.solve(m.factor, points - m.point[:, None]) for m in peaks]
    visited = np.unique(np.square(scores).sum(1).argmin(0))
    if normalised(masses)[visited].sum() > 1 - _NEGLIGIBLE:
        return fit
    cause = f"the chains of {fit.method} do not cross between the peaks of {target.joint.names}"
    raise Handover(cause, _unchecked(fit))
