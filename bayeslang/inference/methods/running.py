"""Running Markov chains until their draws meet the accuracy contract."""

import math
from copy import deepcopy

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import SHORTEST, convergence, spread_error
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.joint import places_of
from bayeslang.inference.methods.bridge import bridge
from bayeslang.inference.points import Points, Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.provenance import Accuracy, Provenance

_MAX_RHAT, _FEW = 1.01, 50  # for up to this many quantities
_PLAINLY_APART = 1.1  # an R-hat that no short run explains
_STUCK, _LONG = 1.2, 50  # a chain of so many draws that is worth no more than this has not moved
_TAIL_SHARE = 0.4  # of the bulk effective size, what the tails need
_SPREAD_ERROR = 3.0  # over the root of the effective size; a Normal posterior has 0.7
_FOR_SPREAD = 2.5  # times as many draws, if an sd's error is larger than that
_FOR_TAILS = 6  # times the effective size, for a question that turns on a tail
_WATCHED = 12  # slowest quantities, which alone are checked until they are done
_MAX_KEPT = 180_000_000  # numbers held as draws
_FIRST_DRAWS = 1.5  # for each effective one that is wanted; good chains need no more
_FIRST_LENGTH = 40  # the least with sound diagnostics
_JUDGED_LENGTH = 400  # from here on, the progress so far foretells the work still needed
_MARGIN, _LEAST_GROWTH = 1.05, 1.1  # over the length that seems needed, and over the present one
_FAR, _GROWTH_IF_FAR, _GROWTH = 0.15, 5, 2  # the most at once, by whether progress is below that
_CAUTIOUS = 0.6  # the power of the growth that seems needed, which is made at once
_NEARLY = 0.3  # of the accuracy: a run that has come so far can be counted on to finish
_OVERDRAFT, _HOPEFUL_OVERDRAFT = 1.7, 3  # times its share of the budget, if that will finish a run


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

    def fault(self, length: int) -> str:
        """What is wrong with a run of this length, even if the rest of it goes well."""
        return ""


class _Record:
    """The draws so far, and what they are worth. `draws` has a row for each quantity, and in that
    a row for each chain."""

    def __init__(self, sampler: Sampler, goal: Goal) -> None:
        self.sampler, self.goal, self.done, self.fault = sampler, goal, 0.0, ""
        self.draws = np.empty(
            (sum(v.size for v in sampler.target.joint.supports), sampler.count, 0)
        )
        self._spent_before = goal.budget.spent

    @property
    def length(self) -> int:
        return int(self.draws.shape[-1])

    def extend(self, length: float, is_thrifty: bool = False) -> None:
        """It stops short at a fault, and if thrifty when the budget is spent. If it is interrupted,
        the draws stay as they were."""
        start, sampler, length = self.length, self.sampler, max(int(length), self.length)
        draws, more = np.pad(self.draws, [(0, 0), (0, 0), (0, length - start)]), []
        for i in range(start + 1, length + 1):
            share = self.done * i / start if start else None
            self.goal.budget.report(sampler.method, "sampling", share)
            more.append(sampler.advance())
            self.fault = sampler.fault(length) if i >= SHORTEST else ""
            is_over = self.fault or (is_thrifty and i >= SHORTEST and self.goal.budget.left < 0)
            if is_over or i == length or len(more) == SHORTEST:
                values = sampler.read(np.stack(more, axis=-1).reshape(len(more[0]), -1))
                self.places = places_of(values)
                for v, at in self.places.items():
                    chains = values[v].reshape(v.size, sampler.count, -1)
                    draws[at.ravel(), :, i - len(more) : i] = chains
                more = []
            if is_over:
                draws = draws[..., :i].copy()
                break
        self.draws = draws

    def progress(self, rows: Array = slice(None)) -> Array:
        """Of each quantity towards the accuracy contract, which 1 meets."""
        self.bulk, tail, self.rhat = convergence(self.draws[rows])
        # The largest of many R-hats grows by chance, as the log of their number.
        allowed = (_MAX_RHAT - 1) * max(1, math.log(len(self.draws), _FEW))
        agreement = allowed / (self.rhat - 1)
        return np.min([self.bulk / self.goal.ess, tail / _TAIL_SHARE / self.goal.ess, agreement], 0)

    def has_rough_spread(self) -> bool:
        is_continuous = np.concatenate([np.full(v.size, not v.discrete) for v in self.places])
        errors = spread_error(self.draws)[is_continuous]
        return bool((errors > _SPREAD_ERROR / self.goal.ess**0.5).any())

    def work_of(self, length: float) -> float:
        """That of going on to this length."""
        return (self.goal.budget.spent - self._spent_before) * (length / self.length - 1)

    def longest(self, overdraft: float = 1) -> float:
        """The length that so many times the budget, and the memory, allow."""
        each, budget = self.work_of(self.length + 1), self.goal.budget
        affordable = self.length + (budget.left + (overdraft - 1) * budget.share) / each
        useful = overdraft * self.sampler.patience * self.goal.ess / self.sampler.count
        return min(affordable, useful, _MAX_KEPT * budget.effort / self.draws[..., 0].size)

    def run_to_goal(self) -> bool:
        """Whether the contract was met. The slowest quantities are watched until they meet it."""
        watched, longest = None, self.longest()
        while not self.fault:
            self.done = 1 if watched is None else self.progress(watched).min()
            if self.done >= 1:
                progress = self.progress()
                self.done = progress.min()
                watched = np.argsort(progress)[:_WATCHED] if len(progress) > _WATCHED else None
            if self.done >= 1:
                return True
            length = self.length
            needed = length * max(_MARGIN / self.done, _LEAST_GROWTH)
            is_judged = length >= min(_JUDGED_LENGTH, longest / _HOPEFUL_OVERDRAFT)
            # Short runs understate their progress, so only a hopeless one stops before its time.
            is_hopeful = length < longest or self.done > _NEARLY
            allowed = self.longest(_HOPEFUL_OVERDRAFT if is_hopeful else _OVERDRAFT)
            if is_judged and not needed <= allowed:
                break
            stop = longest if length < longest else allowed
            growth = _GROWTH if self.done > _FAR else _GROWTH_IF_FAR
            # The least of many noisy figures overstates what is needed, so a step stops short.
            wanted = max(length * (needed / length) ** _CAUTIOUS, length * _LEAST_GROWTH)
            self.extend(min(wanted, growth * length, stop + 1))
        self.done = self.progress().min()
        return False

    def shortfall(self) -> tuple[str, float]:
        """Why the chains are not good enough, and the effort that would do, if any would."""
        names = [v.name for v in self.places for _ in range(v.size)]
        ess, rhat = self.bulk.min(), self.rhat.max()
        chains, figures = f"the chains of {self.sampler.method}", f"ESS {ess:.0f}, R-hat {rhat:.3f}"
        if self.fault:
            return self.fault, 0
        if not np.ptp(self.draws, axis=(1, 2)).any():
            return f"{chains} never moved", 0
        if rhat > _PLAINLY_APART and (self.length >= _FIRST_LENGTH or self.goal.draws):
            where = f"settle in different places for {names[self.rhat.argmax()]} ({figures})"
            return f"{chains} {where}: they do not cross between peaks, or out of a funnel", 0
        pace = f"too slowly in {names[self.bulk.argmin()]} ({figures})"
        work = self.work_of(self.length / max(self.done, 1 / _LONG))
        effort = 0 if self.goal.draws else self.goal.budget.effort_for(work)
        return f"{chains} ran out of budget, moving {pace}", effort


def run_chains(sampler: Sampler, goal: Goal, rng: np.random.Generator) -> MonteCarlo:
    """Draw until the accuracy contract is met, or as often as the goal says."""
    record, count = _Record(sampler, goal), sampler.count
    if goal.draws:
        record.extend(max(-(-goal.draws // count), SHORTEST))
        record.progress()
        is_stuck = record.bulk.min() < _STUCK * count and record.length > _STUCK * _LONG
        return _checked(record, record.rhat.max() <= _PLAINLY_APART and not is_stuck, rng)
    g.require_size((sampler.target.size, goal.ess))
    record.extend(max(_FIRST_DRAWS * goal.ess / count, _FIRST_LENGTH), is_thrifty=True)
    is_sound = record.run_to_goal()
    if is_sound and record.has_rough_spread():
        # Once only: a tail may be so heavy that no number of draws would settle the sd.
        record.extend(min(_FOR_SPREAD * record.length, record.longest()))
        is_sound = record.run_to_goal()
    fit = _checked(record, is_sound, rng)

    def longer(*_: object) -> MonteCarlo:
        record.goal = goal._replace(ess=_FOR_TAILS * max(goal.ess, fit.points.ess / 2))
        is_sound = record.run_to_goal() or record.done > 1 / _FOR_TAILS
        return _checked(record, is_sound, rng)

    fit.longer = longer
    return fit


def _checked(record: _Record, is_sound: bool, rng: np.random.Generator) -> MonteCarlo:
    sampler = record.sampler
    has_moved = np.ptp(record.draws, axis=(1, 2)).any() or not sampler.target.joint.continuous
    if is_sound and has_moved and not record.fault:
        return _fit(record, sampler.method, rng)
    cause, effort = record.shortfall()
    unchecked = Provenance(Accuracy.UNCHECKED, f"{sampler.method} (unchecked)")
    raise Handover(cause, _fit(record, unchecked, rng), effort)


def _fit(record: _Record, method: Provenance, rng: np.random.Generator) -> MonteCarlo:
    sampler, bulk, rhat, own = record.sampler, record.bulk, record.rhat, deepcopy(rng)
    rows = {v: slice(at.min(), at.max() + 1) for v, at in record.places.items()}
    values = {v: record.draws[at].reshape(*v.shape, -1) for v, at in rows.items()}
    points = Points.drawn(values, method)
    points.chains, points.ess = sampler.count, bulk.min()
    points.convergence = {v: (bulk[at], rhat[at]) for v, at in rows.items()}
    figures = {"ess": bulk.min(), "rhat": rhat.max(), **sampler.report()}
    return MonteCarlo(
        sampler.target.joint, points, lambda: sampler.evidence(values, deepcopy(own)), **figures
    )


def _points_behind(target: Target, values: Values, rng: np.random.Generator) -> Array:
    """A discrete value lies anywhere in its unit interval."""
    discrete = target.joint.discrete
    if any(target.joint.supports[v].values for v in discrete):
        raise Handover("the evidence is not available from draws of these discrete parameters")
    spread = {v: values[v] + rng.uniform(-0.5, 0.5, values[v].shape) for v in discrete}
    return target.points(values | spread)
