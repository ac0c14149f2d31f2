"""Gibbs sampling (Gelfand and Smith 1990): each variable in turn, exactly if the rewrites can."""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Noise
from bayeslang.graph import Array
from bayeslang.inference.budget import CALL, Budget, Goal
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.joint import Joint, places_of
from bayeslang.inference.methods.chains import (
    has_settled,
    require_proper_at,
    restarts,
    starting_points,
    superchain_starts,
)
from bayeslang.inference.methods.crossings import jump
from bayeslang.inference.methods.exchanges import Exchanges
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.methods.sites import Sites
from bayeslang.inference.points import Values
from bayeslang.inference.rewrites.gaussian import integrate_gaussian
from bayeslang.inference.rewrites.kernels import integrate_kernel
from bayeslang.inference.rewrites.step import Step
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import possible
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.roots import TINY
from bayeslang.provenance import sampler

_WINDOW = 40
_MAX_WINDOWS = 25
_TUNING = 200  # sweeps in which a single chain finds its step sizes
_OVERHEAD = 3.5  # the work of an update, over that of its evaluations alone
_CHAINS, _COSTLY = 32, 20_000  # half as many chains, from so many element operations a density
_MEDIAN_OF = 5  # draws of the priors, so that no chain starts far out in a tail
_FAR_LIKELIER, _FAR_LIKELIER_EACH = 100, 10  # nats, and more for each dimension
_LABELS_A_DIMENSION = 50  # elements that count as one more, when a chain is judged to lag


class _Conditional:
    """An exact draw of one variable, or of a Gaussian block of several."""

    evaluations = 1

    def __init__(self, step: Step, rng: np.random.Generator) -> None:
        noise = Noise(rng)
        drawn = step.conditional.draw(noise, step.variable.shape)
        parts = step.parts or {step.variable: step.variable}
        self.variables = list(parts)
        outputs = g.substitute_all(list(parts.values()), {step.variable: drawn})
        self._others = g.in_order(drawn.free - {noise.batch})
        self._program = g.Program([noise.batch, *self._others], outputs)
        self.cost, self.calls = self._program.cost, len(g.walk(outputs))

    def update(self, state: Values, tuning: bool) -> None:
        batch = state[self.variables[0]].shape[-1]
        drawn = self._program.run(np.zeros(batch), *[state[v] for v in self._others])
        for v, value in zip(self.variables, drawn, strict=True):
            inside = np.clip(value, *np.nextafter(v.bounds, v.bounds[::-1]))  # after an underflow
            state[v] = np.where(np.isfinite(value), inside, state[v])


def _updates(
    joint: Joint, state: Values, rng: np.random.Generator, in_blocks: bool
) -> list[_Conditional | Sites]:
    """The discrete variables come first, since they start with the least regard for the data."""
    exact: list[_Conditional] = []
    done: list[g.Variable] = []
    while in_blocks and (step := integrate_gaussian(joint, done)):
        exact.append(_Conditional(step, rng))
        done += step.parts
    for v in joint.continuous:
        if v in done:
            continue
        alone = None if in_blocks else integrate_gaussian(joint, joint.supports.keys() - {v})
        if step := alone or integrate_kernel(joint, v):
            exact.append(_Conditional(step, rng))
            done.append(v)
    rest = [v for v in [*joint.discrete, *joint.continuous] if v not in done]
    return [*[Sites(joint, v, state, rng) for v in rest], *exact]


def _first_points(target: Target, rng: np.random.Generator, count: int) -> Array:
    """From the middle of the priors; but near the origin, where that is far likelier."""
    drawn = np.median([target.scatter(rng, count) for _ in range(_MEDIAN_OF)], axis=0)
    near = rng.uniform(-2, 2, drawn.shape)
    gain = target.log_density(near) - np.nan_to_num(target.log_density(drawn), nan=-np.inf)
    return np.where(gain > _FAR_LIKELIER + _FAR_LIKELIER_EACH * target.size, near, drawn)


class _Chains(Sampler):
    method = sampler("gibbs")

    def __init__(
        self,
        target: Target,
        modes: list[Mode],
        points: Array,
        rng: np.random.Generator,
        budget: Budget,
        in_blocks: bool = True,
    ) -> None:
        super().__init__(target, modes, points.shape[1])
        self.joint, self.rng, self.budget = target.joint, rng, budget
        self.state = target.values(points)
        self.updates = _updates(self.joint, self.state, rng, in_blocks)
        self.sites = [update for update in self.updates if isinstance(update, Sites)]
        inside = [g.guard(s.contains(v), 0.0) for v, s in self.joint.supports.items()]
        total = g.add_all([self.joint.log_density, *map(g.total, inside)])
        self._logp = g.Program(list(self.state), [total])
        self._calls = len(g.walk([total]))
        listed = [each for each in self.sites if each.options is not None and each.x.size > 1]
        self.exchanges = [Exchanges(each, self._log_density) for each in listed if in_blocks]

    def _log_density(self, state: Values) -> Array:
        self.budget.spend(_OVERHEAD * (CALL * self._calls + self.count * self._logp.cost))
        return possible(self._logp(*state.values())[0])

    def sweep(self, tuning: bool = False) -> Array:
        """While tuning, gives the log densities, with listed values roughly summed out."""
        for exchanges in self.exchanges:
            exchanges.update(self.state)
        for update in self.updates:
            update.update(self.state, tuning)
            work = CALL * update.calls + self.count * update.cost
            self.budget.spend(_OVERHEAD * update.evaluations * work)
        if not tuning:
            return None
        return possible(self._log_density(self.state) + sum(s.surprise for s in self.sites))

    def warm_up(self, size: int) -> None:
        for window in range(_MAX_WINDOWS):
            logps = np.array([self.sweep(tuning=True) for _ in range(_WINDOW)])
            dimension = self.joint.dimension + size // _LABELS_A_DIMENSION
            chosen = restarts(logps[_WINDOW // 2 :].mean(0), dimension, self.rng)
            self.state = {v: x[..., chosen] for v, x in self.state.items()}
            if window and len(set(chosen)) == len(chosen) and has_settled(logps, size):
                break
        if not np.isfinite(logps[-1, chosen]).all():
            raise Handover(f"gibbs found no values of {self.joint.names} that the data allow")
        draws = self._flat()
        starts = superchain_starts(draws / (draws.std(1, keepdims=True) + TINY))
        self.state = {v: x[..., starts] for v, x in self.state.items()}
        for _ in range(_WINDOW):
            self.advance()
        for sites in self.sites:
            sites.rates.clear()

    def _flat(self) -> Array:
        return np.concatenate([x.reshape(-1, self.count) for x in self.state.values()])

    def advance(self) -> Array:
        self.sweep()
        if len(self.modes) > 1:
            points = jump(
                self.target.log_density, self.modes, self.rng, self.target.points(self.state)
            )
            self.state = self.target.values(points)
        return self._flat()

    def read(self, draws: Array) -> Values:
        return {v: draws[at] for v, at in places_of(self.state).items()}

    def report(self) -> dict[str, float]:
        rates = [np.mean(sites.rates) for sites in self.sites if sites.rates]
        exact = {"exact_conditionals": len(self.updates) - len(rates)}
        return exact | ({"acceptance": float(np.mean(rates))} if rates else {})


def gibbs(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    start: Array = None,
) -> MonteCarlo:
    """The target's coordinates serve only to start the chains and to move them between peaks."""
    count = _CHAINS if target.cost < _COSTLY else _CHAINS // 2
    if start is not None or (modes and modes[0].is_regular):
        points = starting_points(target, modes, rng, count, start)
    else:
        points = _first_points(target, rng, count)
    goal.budget.report(_Chains.method, "warming up")
    chains = _Chains(target, modes, points, rng, goal.budget)
    chains.warm_up(target.size)
    require_proper_at(target.joint, chains.state, rng)
    return run_chains(chains, goal, rng)


def plain_gibbs(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal, points: Array
) -> Sampler:
    """One declared variable at a time. Those with no exact draw are tuned beforehand."""
    chains = _Chains(target, [], points, rng, goal.budget, in_blocks=False)
    for _ in range(_TUNING * bool(chains.sites)):
        chains.sweep(tuning=True)
    chains.state.update(target.values(points))
    return chains
