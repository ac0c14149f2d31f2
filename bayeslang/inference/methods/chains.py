"""What every Markov chain method shares: where to start, and when to stop."""

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import Budget, Goal
from bayeslang.inference.diagnostics import SUPERCHAINS, convergence
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.joint import Joint, places_of
from bayeslang.inference.methods.centring import recentred
from bayeslang.inference.methods.importance import Proposal, bridge
from bayeslang.inference.mode_search.modes import DENSE, find_modes, not_found
from bayeslang.inference.mode_search.propriety import require_proper, require_proper_around
from bayeslang.inference.mode_search.starts import held_widths
from bayeslang.inference.points import Points, Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.rules import leading_directions
from bayeslang.provenance import Accuracy, Provenance

_MAX_RHAT, _FEW = 1.01, 50  # for up to this many quantities
_PLAINLY_APART = 1.1  # an R-hat that no short run explains
_TAIL_SHARE = 0.4  # of the bulk effective size, what the tails need
_SPREAD_ERROR = 3.0  # over the root of the effective size; a Normal posterior has 0.7
_WATCHED = 12  # slowest quantities, which alone are checked until they are done
_MAX_KEPT = 60_000_000  # numbers held as draws
_FIRST_LENGTH = 40  # the least from which a chain's autocorrelation can be told
_JUDGED_LENGTH = 400  # from here on, the progress so far foretells the work still needed
_NEARLY = 0.6  # of the accuracy: a run that has come so far is all but done
_OVERDRAFT, _HOPEFUL_OVERDRAFT = 2, 4  # times its share of the budget, if that will finish a run


def survey(
    joint: Joint, rough: bool = False, budget: Budget | None = None
) -> tuple[Target, list[Mode]]:
    """A target without funnels, and its peaks as far as they can be found.

    With `rough`, the caller fits the centring itself unless there are several peaks.
    """
    target = Target(joint).uncentred()
    if joint.discrete or target.size > DENSE:
        return target, []
    modes = find_modes(target, budget=budget)
    require_proper_around(target, modes)
    if modes and target.funnels and (len(modes) > 1 or not rough or _is_pinched(target, modes[0])):
        rng, points = np.random.default_rng(0), np.tile(modes[0].point[:, None], 64)
        target = recentred(target, points, target.gradient(points), rng)
        modes = find_modes(target, budget=budget)
    smooth = [mode for mode in modes if mode.is_regular]
    return target, smooth if len(smooth) > 1 else modes[:1]


def _is_pinched(target: Target, mode: Mode) -> bool:
    """Whether standardised effects are held so tightly that the peak lies far from the mass."""
    widths = [held_widths(mode)[target.slices[v]] for v in target.funnels]
    return bool(np.median(np.concatenate(widths)) < 0.05)


def require_proper_at(joint: Joint, values: Values, rng: np.random.Generator) -> None:
    """From where the chains are, along the directions in which they may be drifting."""
    if joint.possibly_improper:
        loose = Target(joint).uncentred()
        points = loose.points(values)
        offsets = np.nan_to_num(points - points.mean(1, keepdims=True))
        directions = np.column_stack([leading_directions(offsets, 1, rng), points[:, 0]])
        require_proper(loose, points[:, :2], directions)


def restarts(log_masses: Array, size: int, rng: np.random.Generator) -> Array:
    """Each chain's own number; but one in a region of no mass restarts from one of the others."""
    margin = 12 + 6 * math.sqrt(size)  # many times the scatter of a log density among draws
    behind = ~(log_masses > np.quantile(log_masses, 0.75, method="higher") - margin)
    if behind.all():
        behind = log_masses < log_masses.max()
    own = np.arange(len(log_masses))
    return np.where(behind, rng.choice(own[~behind], len(own)), own)


def superchain_starts(points: Array) -> Array:
    """For each chain, the one whose place it takes, so that those of a superchain start together.

    The places lie as far apart as can be (Gonzalez 1985), so a mode that any chain found is kept.
    """
    chosen = [0]
    while len(chosen) < SUPERCHAINS:
        distances = [np.square(points - points[:, [i]]).sum(0) for i in chosen]
        chosen.append(int(np.nan_to_num(np.min(distances, axis=0)).argmax()))
    return np.repeat(chosen, points.shape[1] // SUPERCHAINS)


def has_settled(logps: Array, size: int) -> bool:
    """Whether the log densities (a row for each move) have stopped rising or falling."""
    third = len(logps) // 3
    drift = np.median(logps[-third:]) - np.median(logps[:third])
    return bool(abs(drift) < 0.5 + 0.3 * math.sqrt(size))


def starting_points(
    target: Target, modes: list[Mode], rng: np.random.Generator, count: int, start: Array = None
) -> Array:
    """Spread over every peak that was found; without any, near the origin or the priors."""
    if start is not None:
        return np.tile(start.reshape(-1, 1), count)
    if modes and modes[0].is_regular:
        pool = Proposal.at([mode for mode in modes if mode.is_regular]).draw(rng, 2 * count)
    else:
        origin = modes[0].point[:, None] if modes else 0
        pool = origin + rng.uniform(-1, 1, (target.size, 2 * count)) * (0.1 if modes else 1)
    for _ in range(4):
        usable = np.flatnonzero(np.isfinite(target.log_density(pool)))
        if len(usable):
            return pool[:, np.resize(usable, count)]
        pool = np.column_stack([target.scatter(rng, 20 * count), *[mode.point for mode in modes]])
    raise not_found(target)


class Sampler:
    """Chains that have warmed up. `modes` are those that they jump between."""

    method: Provenance
    patience = math.inf  # draws for each effective one, beyond which another route is better

    def __init__(self, target: Target, modes: list[Mode], count: int) -> None:
        self.target, self.modes, self.count = target, modes, count

    def advance(self) -> Array:
        """The next draw, a column for each chain. Its work is charged to the budget."""
        raise NotImplementedError

    def read(self, draws: Array) -> Values:
        return self.target.values(draws)

    def report(self) -> dict[str, float]:
        raise NotImplementedError

    def evidence(self, values: Values, rng: np.random.Generator) -> Estimate:
        return bridge(self.target, _points_behind(self.target, values, rng), self.modes, rng)

    def fault(self) -> str:
        """What is wrong with the run so far, however long it might go on."""
        return ""


class _Record:
    """The draws so far, and what they are worth."""

    def __init__(self, sampler: Sampler, goal: Goal) -> None:
        self.sampler, self.goal, self.kept, self.done = sampler, goal, list[Array](), 0.0
        self._spent_before = goal.budget.spent

    def extend(self, length: float) -> None:
        start, sampler = len(self.kept), self.sampler
        for i in range(start, int(length)):
            share = self.done * i / start if start else None
            self.goal.budget.report(sampler.method, "sampling", share)
            self.kept.append(sampler.advance())
        self.values = sampler.read(np.stack(self.kept, axis=-1).reshape(len(self.kept[0]), -1))
        rows = [x.reshape(v.size, sampler.count, -1) for v, x in self.values.items()]
        self.flat = np.concatenate(rows)

    def progress(self, rows: Array = slice(None)) -> Array:
        """Of each quantity towards the accuracy contract, which 1 meets."""
        self.bulk, tail, self.rhat = convergence(self.flat[rows])
        # The largest of many R-hats grows by chance, as the log of their number.
        allowed = (_MAX_RHAT - 1) * max(1, math.log(len(self.flat), _FEW))
        agreement = allowed / (self.rhat - 1)
        return np.min([self.bulk / self.goal.ess, tail / _TAIL_SHARE / self.goal.ess, agreement], 0)

    def spread_error(self) -> float:
        """The largest relative error of an sd. Ranks do not show one chain's trip into a tail."""
        squares = ((self.flat - self.flat.mean((1, 2), keepdims=True)) ** 2).mean(2)
        is_continuous = np.concatenate([np.full(v.size, not v.discrete) for v in self.values])
        errors = squares.std(1) / squares.mean(1) / (2 * np.sqrt(squares.shape[1]))
        return float(np.nan_to_num(errors[is_continuous]).max(initial=0))

    def work_of(self, length: float) -> float:
        """That of going on to this length."""
        return (self.goal.budget.spent - self._spent_before) * (length / len(self.kept) - 1)

    def longest(self) -> float:
        """The length that the budget and the memory allow."""
        each, budget = self.work_of(len(self.kept) + 1), self.goal.budget
        affordable = len(self.kept) + budget.left / each
        useful = self.sampler.patience * self.goal.ess / self.sampler.count
        return min(affordable, useful, _MAX_KEPT * budget.effort / self.kept[0].size)

    def run_to_goal(self) -> bool:
        """Whether the contract was met. The slowest quantities are watched until they meet it."""
        watched, longest = None, self.longest()
        while not self.sampler.fault():
            length = len(self.kept)
            self.done = 1 if watched is None else self.progress(watched).min()
            if self.done >= 1:
                progress = self.progress()
                self.done = progress.min()
                watched = np.argsort(progress)[:_WATCHED] if len(progress) > _WATCHED else None
            if self.done >= 1:
                return True
            needed = length * max(1.05 / self.done, 1.1)
            is_judged = length >= min(_JUDGED_LENGTH, longest / 4)
            # Short runs understate their progress, so only a hopeless one stops before its time.
            is_hopeful = length < longest or self.done > _NEARLY
            allowed = longest * (_HOPEFUL_OVERDRAFT if is_hopeful else _OVERDRAFT)
            if is_judged and not needed <= allowed:
                break
            stop = longest if length < longest else allowed
            self.extend(min(needed, (2 if self.done > 0.15 else 5) * length, stop + 1))
        self.done = self.progress().min()
        return False

    def shortfall(self) -> tuple[str, float]:
        """Why the chains are not good enough, and the effort that would do, if any would."""
        names = [v.name for v in self.values for _ in range(v.size)]
        ess, rhat = self.bulk.min(), self.rhat.max()
        chains, figures = f"the chains of {self.sampler.method}", f"ESS {ess:.0f}, R-hat {rhat:.3f}"
        if not np.ptp(self.flat, axis=(1, 2)).any():
            return f"{chains} never moved", 0
        if rhat > _PLAINLY_APART:
            where = f"settle in different places for {names[self.rhat.argmax()]} ({figures})"
            return f"{chains} {where}: they do not cross between peaks, or out of a funnel", 0
        pace = f"too slowly in {names[self.bulk.argmin()]} ({figures})"
        work = self.work_of(len(self.kept) / max(self.done, 0.01))
        return f"{chains} ran out of budget, moving {pace}", self.goal.budget.effort_for(work)


def run_chains(sampler: Sampler, goal: Goal, rng: np.random.Generator) -> MonteCarlo:
    """Draw until the accuracy contract is met, or as often as the goal says."""
    record, count = _Record(sampler, goal), sampler.count
    if goal.draws:
        record.extend(max(-(-goal.draws // count), 8))
        record.progress()
        is_stuck = record.bulk.min() < 1.2 * count < len(record.kept) * count / 50
        is_sound = record.rhat.max() <= _PLAINLY_APART and not is_stuck
    else:
        g.require_size((sampler.target.size, goal.ess))
        record.extend(max(1.5 * goal.ess / count, _FIRST_LENGTH))
        is_sound = record.run_to_goal()
        if is_sound and record.spread_error() > _SPREAD_ERROR / goal.ess**0.5:
            # Once only: a tail may be so heavy that no number of draws would settle the sd.
            record.extend(min(2.5 * len(record.kept), record.longest()))
            is_sound = record.run_to_goal()
    has_moved = np.ptp(record.flat, axis=(1, 2)).any() or not sampler.target.joint.continuous
    if is_sound and has_moved and not sampler.fault():
        return _fit(record, sampler.method, rng)
    cause, effort = (sampler.fault(), 0) if sampler.fault() else record.shortfall()
    unchecked = Provenance(Accuracy.UNCHECKED, f"{sampler.method} (unchecked)")
    raise Handover(cause, _fit(record, unchecked, rng), 0 if goal.draws else effort)


def _fit(record: _Record, method: Provenance, rng: np.random.Generator) -> MonteCarlo:
    sampler, values, bulk, rhat = record.sampler, record.values, record.bulk, record.rhat
    target, points = sampler.target, Points.drawn(values, method)
    points.chains, points.ess = sampler.count, bulk.min()
    points.convergence = {
        v: (bulk[at.ravel()], rhat[at.ravel()]) for v, at in places_of(values).items()
    }
    figures = {"ess": bulk.min(), "rhat": rhat.max(), **sampler.report()}
    return MonteCarlo(target.joint, points, lambda: sampler.evidence(values, rng), **figures)


def _points_behind(target: Target, values: Values, rng: np.random.Generator) -> Array:
    """A discrete value lies anywhere in its unit interval."""
    discrete = target.joint.discrete
    if any(target.joint.supports[v].values for v in discrete):
        raise Handover("the evidence is not available from draws of these discrete parameters")
    spread = {v: values[v] + rng.uniform(-0.5, 0.5, values[v].shape) for v in discrete}
    return target.points(values | spread)
