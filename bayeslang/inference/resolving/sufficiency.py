"""A sample that is known only by statistics, such as its mean and sd.

If they are sufficient, every sample that has them gives the same likelihood up to a constant
(the factorisation theorem), so one such sample is made up, and observed in their place.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from itertools import combinations

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Member
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Model, Observation, Prior

Statistics = dict[Observation, tuple[Node, Node]]  # each is a quantity and its value
_SAMPLES = 8  # with the same statistics, whose likelihoods are compared
_AGREEMENT = 1e-7  # relative to the log likelihood; the statistics are met far more closely
_MET = 1e-11
_USUAL: dict[str, Callable[[Array], Array]] = {
    "sum({})": lambda y: y.sum(0),
    "sum({} ^ 2)": lambda y: np.square(y).sum(0),
    "sum(log({}))": lambda y: np.log(y).sum(0),
    "sum(log({}) ^ 2)": lambda y: np.square(np.log(y)).sum(0),
    "sum(log(1 - {}))": lambda y: np.log1p(-y).sum(0),
    "sum(1 / {})": lambda y: (1 / y).sum(0),
    "min({})": lambda y: y.min(0),
    "max({})": lambda y: y.max(0),
}
_UNDEFINED = 1e3  # stands for the miss of a statistic that has no value; a true one is less
_TOLERANCE, _MOST_STEPS = 1e-15, 200  # of the bending, which goes on to rounding error
_PROBES = 24  # values of the family's arguments, at which the likelihoods are compared
_ACCOUNTED = 1e-5  # the share of their differences that the lacking statistics may leave


def summarised(model: Model, asked: Collection[Variable]) -> dict[Prior, Statistics]:
    """The continuous samples of which nothing is used but the statistics that were observed.

    Linear statistics alone have a distribution of their own, and need no stand-in.
    """
    found: dict[Variable, Statistics] = {}
    used = set(asked)
    for observation in model.observations:
        event = observation.log_likelihood.args[0] if observation.is_event else None
        if event is not None and event.op == "equal" and not event.shape and len(event.free) == 1:
            quantity, value = sorted(event.args, key=lambda side: not side.free)
            is_of_whole = all(node.op != "take" for node in g.walk([quantity]))
            if is_of_whole and not value.free and np.isfinite(g.value_of(value)):
                found.setdefault(next(iter(event.free)), {})[observation] = quantity, value
                continue
        used |= observation.log_likelihood.free
    if not found:
        return {}
    used = used.union(dict(model.seen), *[prior.source.free for prior in model.priors])
    return {
        prior: found[y]
        for prior in model.priors
        if isinstance(y := prior.target, Variable)
        and y in found.keys() - used
        and _is_sample(prior)
        if not all(g.is_affine(quantity, [y]) for quantity, _ in found[y].values())
    }


def _is_sample(prior: Prior) -> bool:
    law, (y,) = prior.source, prior.cells
    is_plain = isinstance(law, Member) and not (law.shape or law.support.discrete)
    return is_plain and y.is_prediction and y.ndim == 1 and y.size > 1


def with_stand_ins(model: Model, samples: dict[Prior, Statistics]) -> Model:
    for prior, statistics in samples.items():
        stand_in = prior.derived(tuple(statistics), partial(_stand_in, prior, statistics))
        if stand_in is not None:
            kept = [o for o in model.observations if o not in statistics]
            model = model._replace(observations=(*kept, stand_in))
    return model


def _stand_in(prior: Prior, statistics: Statistics) -> Observation | None:
    """None if the statistics do not suffice, but are equations that can be solved instead."""
    law, (y,) = prior.source, prior.cells
    assert isinstance(law, Member)
    samples = _samples(y, law, statistics)
    if not samples.shape[1]:
        message = f"No {y.size} values from {law.name} were found that have these statistics."
        raise Problem("impossible", message, "Check the statistics and the size of the sample.")
    unexplained = _differences(law, samples)
    if not unexplained.any():
        sample = g.constant(samples[:, 0])
        observation = Observation(g.total(law.log_density(sample)), None, law)
        observation.sample = sample
        return observation
    folding = ("max", "min", "square", "power", "abs", "argsort")  # they have no inverse
    if not any(node.op in folding for node in g.walk(x for x, _ in statistics.values())):
        return None
    lacking = listed(name.format(y.name) for name in _lacking(samples, unexplained))
    message = f"These statistics of {y.name} are not sufficient for its {law.name} distribution."
    hint = f"Observe {lacking} too." if lacking else "Observe the values themselves."
    raise Problem("value", message, hint)


def _samples(y: Variable, law: Member, statistics: Statistics) -> Array:
    """A column for each, made by bending random numbers until they have the statistics."""
    from scipy.optimize import least_squares

    u, rng = Variable("u", y.shape), np.random.default_rng(0)
    values = law.support.widest().constrain(u)[0]
    quantities, wanted = (g.stack(side) for side in zip(*statistics.values(), strict=True))
    program = g.Program([u], [g.substitute(quantities, {y: values}), values])
    target = g.value_of(wanted)
    sizes = np.where(target == 0, 1, np.abs(target))

    def misses(weights: Array, basis: Array) -> Array:
        found = program((basis @ weights)[:, None])[0][:, 0]
        return np.nan_to_num(np.arcsinh(found / sizes) - np.arcsinh(target / sizes), nan=_UNDEFINED)

    columns = []
    for _ in range(_SAMPLES):
        basis = np.vander(rng.uniform(-1, 1, y.size), len(target) + 1, increasing=True)
        start = np.append(rng.uniform(-1, 0), np.eye(len(target))[0] / 2)
        tolerances = {"xtol": _TOLERANCE, "ftol": _TOLERANCE, "gtol": None, "x_scale": "jac"}
        fitted = least_squares(misses, start, args=(basis,), max_nfev=_MOST_STEPS, **tolerances)
        if np.abs(fitted.fun).max() < _MET * max(1, np.abs(fitted.x).max() / sizes.min()):
            columns.append(program((basis @ fitted.x)[:, None])[1][:, 0])
    return np.reshape(columns, (-1, y.size)).T


def _differences(law: Member, samples: Array) -> Array:
    """How the samples' likelihoods differ by more than a constant; a row for each sample."""
    ranges = law.family.arguments.values()
    args = [
        Variable("argument", (), (each.low, each.high)) if arg.free else arg
        for arg, each in zip(law.args, ranges, strict=True)
    ]
    log = g.broadcast(law.family.log_density(g.constant(samples), *args), samples.shape)
    logs = g.probes(g.total(log, (-2,)), _PROBES)
    logs = logs[:, np.isfinite(logs).all(0)]
    extremes = samples.min(0), samples.max(0)
    ends = [x for x, end in zip(extremes, law.support[:2], strict=True) if end.free]
    sizes = np.column_stack([np.abs(logs) + np.abs(logs[:, :1]), *np.abs(ends)]).max(0)
    gaps = np.column_stack([logs - logs[:, :1], *ends])
    gaps -= gaps.mean(0)
    return gaps[:, np.abs(gaps).max(0) > _AGREEMENT * sizes]


def _lacking(samples: Array, unexplained: Array) -> tuple[str, ...]:
    """The fewest of the usual statistics that account for the differences."""
    values = {name: statistic(samples) for name, statistic in _USUAL.items()}
    usable = {name: x - x.mean() for name, x in values.items() if np.isfinite(x).all()}
    for names in [*combinations(usable, 1), *combinations(usable, 2)]:
        columns = np.column_stack([usable[name] ** power for name in names for power in (1, 2)])
        columns -= columns.mean(0)  # with their squares, since a variance holds that of the mean
        left = unexplained - columns @ np.linalg.lstsq(columns, unexplained)[0]
        if np.abs(left).max() < _ACCOUNTED * np.abs(unexplained).max():
            return names
    return ()
