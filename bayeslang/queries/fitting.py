"""The member of a family that best matches some values, or some quantiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Family, Member, Support
from bayeslang.distributions.definition import SHARES, WHOLE, Range
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.fit import CONTRACT
from bayeslang.numerics.optimise import corner_maximum, newton

_TRIED, _CLIMBED = 600, 4  # guesses, and the best of them that start a search
_LEVEL = 300  # a peak this many times wider than its distance from zero is a slope without end
_LAST_LOGIT, _LAST_LOG = 28, 250  # past these coordinates, rounding makes any slope level
_SHARPNESS = 1e4  # the search stops within a share of the width of the peak
_MISS = 0.05  # in probability, allowed when the quantiles cannot all be met
_PRECISION = 1e-9  # of that search; an argument so near a limit is tried at the limit
_RUNAWAY = 1e3  # times the largest datum: a whole argument beyond this has no best value


def fit(family: Family, values: Array) -> Member:
    """By maximum likelihood. Each row of `values` is one draw; missing ones are left out."""
    values = np.asarray(values, float)
    rank = max(allowed.rank for allowed in family.arguments.values()) if family.event_shape else 0
    axes = min(rank, 2 if getattr(family.support, "structure", "") == "covariance" else 1)
    if not values.ndim or values.shape[1:] != values.shape[-1:] * axes:
        wanted = "a matrix with one draw in each row" if rank else "a vector of values"
        wanted = "a list of square matrices" if axes == 2 else wanted
        raise Problem("type", f"To fit {family.name}, give {wanted}.")
    values = values[~np.isnan(values).any(tuple(range(1, values.ndim)))]
    if not values.size:
        raise Problem("value", "There are no values to fit.")

    def score(member: Member) -> Node:
        return g.total(member.log_density(g.constant(values)))

    if family.maximum_likelihood:
        member = family(*family.maximum_likelihood(values))
        found = (member, True) if np.isfinite(g.value_of(score(member))) else None
    else:
        found = _maximise(family, score, values)
    if found is not None and found[1]:
        return family.bind(found[0].args, {})
    if found is None and np.ptp(values) > 0:
        raise Problem(
            "impossible",
            f"No {family.name} can give all of these values, which run from "
            f"{values.min():.10g} to {values.max():.10g}.",
            "Choose a family whose support holds them.",
        )
    raise Problem(
        "undefined",
        f"No single {family.name} fits these values best.",
        "Give more distinct values, or choose a family with fewer arguments: the likelihood may "
        "keep rising towards a simpler family, as StudentT's does towards Normal.",
    )


def elicit(family: Family, values: Array, probabilities: Array) -> Member:
    """With more quantiles than arguments, the member that comes closest on the logit scale."""
    values, levels = (np.atleast_1d(np.asarray(x, float)) for x in (values, probabilities))
    count = len(family.arguments)
    if family.event_shape:
        raise Problem("type", f"{family.name} describes several numbers, so it has no quantiles.")
    if values.ndim > 1 or values.shape != levels.shape:
        raise Problem("type", "elicit needs one probability for each value.")
    if len(values) < count:
        raise Problem(
            "value", f"{family.name} has {count} arguments, so it needs {count} quantiles."
        )
    values, levels = values[np.argsort(levels)], np.sort(levels)
    if not ((levels > 0) & (levels < 1)).all():
        raise Problem(
            "value", "Each probability must lie strictly between 0 and 1.", "Write 90% or 0.9."
        )
    if (
        not (np.diff(values) > 0).all()
        or not np.diff(levels).all()
        or not np.isfinite(values).all()
    ):
        raise Problem(
            "value",
            "The values must be finite, and rise with their probabilities.",
            "Each probability is that of a result at or below its value.",
        )
    points, logits = g.constant(values), np.log(levels / (1 - levels))

    def score(member: Member) -> Node:
        return -_SHARPNESS * g.total((member.log_cdf(points) - member.log_sf(points) - logits) ** 2)

    found = _maximise(family, score, values)
    if found is not None:
        member = found[0]
        allowed = _MISS if len(values) > count or member.support.discrete else CONTRACT
        if np.abs(g.value_of(member.cdf(points)) - levels).max() <= allowed:
            return family.bind(member.args, {})
    raise Problem(
        "value",
        f"No {family.name} has these quantiles.",
        "Check that the values lie inside its support, or choose a more flexible family.",
    )


def _support(allowed: Range) -> Support:
    support = between(allowed.low, allowed.high)
    if allowed is SHARES or allowed.rank == 2:
        return support._replace(structure="simplex" if allowed is SHARES else "covariance")
    return support


def _guesses(allowed: Range, x: Array) -> list[Array]:
    """Values that an argument often has, on the scale of the data."""
    if allowed.rank:
        spread = x.mean(0) if x.ndim > 2 else np.atleast_2d(np.cov(x.T, bias=True))
        return [spread] if allowed.rank == 2 else [x.mean(0), np.ones(x.shape[-1])]
    mean, sd = x.mean(), x.std() or 1.0
    sharpness = (mean / sd) ** 2
    found = [0.5, 2, 20, mean, np.median(x), sd, 1 / mean, 1 / sd, sharpness, mean / sd**2]
    found += [mean / sd, mean * sharpness, (1 - mean) * mean / sd**2, mean / x.max()]
    found += [x.min() - sd, x.min() / 2, x.max() + sd, np.log(x).mean(), np.log(x).std()]
    return [value for value in found if allowed.low < value < allowed.high]


def _maximise(
    family: Family, score: Callable[[Member], Node], data: Array
) -> tuple[Member, bool] | None:
    """The best member, and whether it is a true maximum; None if no member has a score."""
    if not family.event_shape and any(a.rank for a in family.arguments.values()):
        message = f"The values do not tell how long the arguments of {family.name} are."
        raise Problem("type", message, "Declare them with param, and ask for mle.")
    whole = [i for i, a in enumerate(family.arguments.values()) if a.check is WHOLE.check]
    found = _search(family, score, data, {})
    if found is None or not whole:
        return found
    nearest = [round(float(g.value_of(found[0].args[i]))) for i in whole]
    rivals = [
        _search(family, score, data, dict(zip(whole, np.add(nearest, shift), strict=True)))
        for shift in itertools.product((-1, 0, 1), repeat=len(whole))
    ]
    scored = [rival for rival in rivals if rival and np.isfinite(g.value_of(score(rival[0])))]
    best = max(scored, key=lambda rival: g.value_of(score(rival[0])), default=None)
    return best and (best[0], best[1] and max(nearest) < _RUNAWAY * (1 + np.abs(data).max()))


def _search(
    family: Family, score: Callable[[Member], Node], data: Array, fixed: dict[int, float]
) -> tuple[Member, bool] | None:
    ranges = {i: a for i, a in enumerate(family.arguments.values()) if i not in fixed}
    supports = {i: _support(allowed) for i, allowed in ranges.items()}
    shapes = {i: supports[i].free_shape(data.shape[-1:] * a.rank) for i, a in ranges.items()}
    args: dict[int, Node] = {i: g.constant(value) for i, value in fixed.items()}
    u = Variable("u", (sum(map(math.prod, shapes.values())),))
    rows: list[Array] = []
    rng = np.random.default_rng(0)
    for i, support in supports.items():
        places = len(rows) + np.arange(math.prod(shapes[i]))
        args[i] = support.constrain(g.reshape(g.take(u, places), shapes[i]))[0]
        guesses = [support.unconstrain(g.constant(x)) for x in _guesses(ranges[i], data)]
        free = np.array([g.value_of(guess).ravel() for guess in guesses])
        rows += list(free[rng.integers(len(free), size=_TRIED)].T)
    member = family(*[args[i] for i in sorted(args)])
    if not rows:
        return member, True
    program = g.Program([u], [score(member)])

    def logp(points: Array) -> Array:
        return np.nan_to_num(program(points)[0], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    starts = np.unique(np.array(rows), axis=1)
    if (program(starts)[0] == np.inf).any():
        raise Problem(
            "undefined",
            f"A value on the edge of the support of {family.name} makes the likelihood infinite.",
            "Leave out the values on the edge, or model the counts behind them.",
        )
    optima = newton(logp, starts[:, np.argsort(-logp(starts))[:_CLIMBED]], precision=_PRECISION)
    if not optima:
        return None
    top = optima[0]
    is_maximum = bool(np.abs(top.factor).max() < _LEVEL * (1 + np.abs(top.point).max()))
    if not top.is_regular:
        top, is_maximum = corner_maximum(logp, top)
    values = [g.value_of(x) for x in g.substitute_all(member.args, {u: g.constant(top.point)})]
    for i, allowed in ranges.items():  # a maximum at a limit that the family allows, such as p = 0
        for limit in (allowed.low, allowed.high):
            if not allowed.rank and abs(values[i] - limit) < _PRECISION and allowed.check(limit):
                at_limit = family(*values[:i], limit, *values[i + 1 :])
                if at_limit.is_proper and g.value_of(score(at_limit)) >= optima[0].logp:
                    return at_limit, True
    for i, support in supports.items():  # or a slope that rounding has levelled
        if support.has_low:
            reach = np.abs(g.value_of(support.unconstrain(g.constant(values[i])))).max()
            is_maximum &= bool(reach < (_LAST_LOGIT if support.has_high else _LAST_LOG))
    return family(*values), is_maximum
