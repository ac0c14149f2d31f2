"""The density of some variables with the others integrated out, and its maximum."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayeslang.distributions import Support
from bayeslang.errors import Problem
from bayeslang.graph import Array, Variable
from bayeslang.inference.joint import Joint, listed
from bayeslang.inference.landscape.peaks import find_peaks
from bayeslang.inference.landscape.target import Target, Values
from bayeslang.inference.methods.importance import Proposal
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.numerics.optimise import climb, crawl
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted
from bayeslang.numerics.rules import log_sum_exp

_INNER_DRAWS = 3000


class Marginal:
    """The log density of the kept variables on their own scale, in their coordinates."""

    def __init__(self, joint: Joint, keep: list[Variable]) -> None:
        free = {
            v: s.widest()
            for v, s in joint.supports.items()
            if v in keep and not s.free <= set(keep)
        }
        core = eliminate(joint._replace(supports=joint.supports | free), keep).core
        if any(v not in keep for v in core.discrete):
            raise Problem(
                "unreliable",
                f"{listed(v.name for v in core.discrete)} cannot be summed out for this.",
            )
        self.target = target = Target(core, plain=keep)
        self.own = Target(Joint({v: core.supports[v] for v in keep}, ()))
        self.kept = np.concatenate(
            [np.arange(target.size)[target.slices[v]] for v in self.own.variables]
        )
        self.rest = np.setdiff1d(np.arange(target.size), self.kept)
        self.peaks = find_peaks(target, precision=1e-9, least_starts=12)
        self.method = (
            "exact (by optimisation)"
            if not len(self.rest)
            else "quadrature"
            if len(self.rest) == 1
            else "importance"
        )

    def _whole(self, kept: Array, rest: Array) -> Array:
        points = np.empty((self.target.size, kept.shape[1]))
        points[self.kept], points[self.rest] = kept, rest
        return self.target.log_density(points) + self.target.known

    def log_density(self, points: Array, half: slice = slice(None)) -> Array:
        if not len(self.rest):
            return self._whole(points, points[:0])
        if len(self.rest) == 1:
            (v,) = [v for v, at in self.target.slices.items() if at.start <= self.rest[0] < at.stop]
            guesses = [
                (
                    peak.point[self.rest[0]],
                    min(np.linalg.norm(peak.frame[self.rest[0]]), 1e3 if peak.is_round else 1),
                )
                for peak in self.peaks[:4]
            ]
            centres, scales = (
                np.repeat(np.array(x)[:, None], points.shape[1], 1)
                for x in zip(*guesses, strict=True)
            )
            return integrate(
                lambda u, owner: weighted(self._whole(points[:, owner], u[None])),
                centres,
                scales,
                self.target.joint.supports[v].axis,
                1e-11,
            ).integrals.log
        # One fixed set of draws, moved with the kept variables, makes the estimate smooth in them.
        peak, size = self.peaks[0], len(self.kept)
        lower = peak.lower(np.append(self.kept, self.rest))
        proposal = Proposal(np.ones(1), peak.point[None, self.rest], lower[None, size:, size:])
        draws = proposal.draw(np.random.default_rng(0), _INNER_DRAWS)[:, half]
        shift = lower[size:, :size] @ np.linalg.solve(
            lower[:size, :size], points - peak.point[self.kept, None]
        )
        rest = (shift[:, :, None] + draws[:, None, :]).reshape(len(draws), -1)
        log = self._whole(np.repeat(points, draws.shape[1], 1), rest).reshape(points.shape[1], -1)
        log = np.nan_to_num(log - proposal.log_density(draws), nan=-np.inf, neginf=-np.inf)
        return log_sum_exp(log, 1) - np.log(draws.shape[1])

    def require_sound(self, point: Array) -> None:
        if self.method == "importance":
            halves = [self.log_density(point[:, None], slice(i, None, 4))[0] for i in range(4)]
            if not self.peaks[0].is_round or not np.ptp(halves) < 0.3:
                raise Problem(
                    "unreliable",
                    f"The other parameters could not be integrated out accurately for "
                    f"{self.own.joint.names}.",
                    "Ask about all the parameters jointly, or about one at a time.",
                )

    def maximum(self) -> tuple[Values, Values, float]:
        """The maximiser, its error, and the maximum."""
        top = self.peaks[0]
        spread = 1e-7 * (np.linalg.norm(top.frame[self.kept], axis=1) if top.is_round else 1)
        if len(self.rest):
            starts = np.column_stack([peak.point[self.kept] for peak in self.peaks[:4]])
            top = climb(self.log_density, starts, precision=1e-7)[0]
            self.require_sound(top.point)
        if not top.is_round:
            top = crawl(self.log_density if len(self.rest) else self.target.log_density, top)
        point = top.point if len(self.rest) else top.point[self.kept]
        if self.method == "importance":
            quarters = [partial(self.log_density, half=slice(i, None, 4)) for i in range(4)]
            parts = [climb(quarter, point[:, None])[0].point for quarter in quarters]
            spread = np.std(parts, axis=0, ddof=1)
        if not top.is_round:
            self._require_attained(point)
        found, moved = (self.own.values(x[:, None]) for x in (point, point + spread))
        values = {
            v: _snapped(x[..., 0], self.own.joint.supports[v], top.is_round)
            for v, x in found.items()
        }
        return (
            values,
            {v: np.abs(moved[v] - x)[..., 0] for v, x in found.items()},
            float(self.log_density(point[:, None])[0]),
        )

    def _require_attained(self, point: Array) -> None:
        """A maximum may lie on a limit or at a corner, but not on a ridge or at infinity."""
        values = np.concatenate([x.ravel() for x in self.own.values(point[:, None]).values()])
        frame = self.peaks[0].frame[self.kept]
        axes = np.column_stack(
            [np.linalg.svd(frame)[0][:, 0], point / (np.abs(point).max() + 1e-300)]
        )
        steps = np.column_stack([axes, -axes]) * (1 + np.abs(point).max()) * 0.5
        top, *around = self.log_density(np.column_stack([point, point[:, None] + steps]))
        others = np.concatenate(
            [x.reshape(-1, 4) for x in self.own.values(point[:, None] + steps).values()]
        )
        moved = (np.abs(others - values[:, None]) > 1e-3 * (1 + np.abs(values[:, None]))).any(0)
        if (moved & (np.array(around) > top - 1e-7)).any() or np.abs(values).max() > 1e100:
            raise Problem(
                "undefined",
                f"There is no single maximum in {self.own.joint.names}: the function stays level, "
                "or keeps rising, along some direction.",
                "Separated outcomes, or parameters that the data cannot tell apart, cause this.",
            )


def _snapped(x: Array, support: Support, is_round: bool) -> Array:
    for end in support.bounds if not is_round else ():
        x = np.where(np.abs(x - end) < 1e-6, end, x)
    return x
