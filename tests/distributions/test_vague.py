"""Every function of every scalar family against mpmath, at the arguments that vague priors reach.

Each test takes a few seeded members; VAGUE_MEMBERS=100 in the environment takes that many.
"""

import math
import os
import zlib
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from distributions import exact
from distributions.exact import TooSlow, mp

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES, Noise
from bayeslang.distributions.limited import Censored, Truncated

MEMBERS = int(os.environ.get("VAGUE_MEMBERS", 2))
TINY, HUGE = [1e-300, 1e-120, 1e-30, 1e-12, 1e-3], [700, 3e4, 1e7, 1e11, 1e17, 1e40, 1e120]
SCALE = [*TINY, 0.3, 1, 4.5, *HUGE]
SIZE = [*SCALE, 1e300]
PLACE, LOGIT = [0, -2.5, 300], [-800, -45, -3, 0.5, 20, 45, 800]
PROBIT, CLOGLOG = [-300, -9, -3, 0.5, 6, 9, 300], [-800, -45, -3, 0.5, 4, 30]
CHANCE, POWER = [*TINY, 0.3, 0.9, 1 - 1e-12], [0.01, 0.7, 2, 40, 1e4]
BEND = [0, 1e-300, -1e-12, 1e-7, -9e-4, 2e-3, 0.3, -0.6, 0.9, -4.5, 40]
ARGUMENTS = {
    "Normal": {"mean": PLACE, "sd": SCALE},
    "Normal var": {"mean": PLACE, "var": SIZE},
    "Normal precision": {"mean": PLACE, "precision": SIZE},
    "StudentT": {"df": SIZE, "loc": PLACE, "scale": SCALE},
    **dict.fromkeys(["Cauchy", "Laplace", "Logistic"], {"loc": PLACE, "scale": SCALE}),
    "Gumbel": {"loc": PLACE, "scale": SCALE},
    "SkewNormal": {
        "loc": PLACE,
        "scale": SCALE[:-4],
        "shape": [0, 1e-12, -0.3, 4.5, -700, 1e7, 1e40],
    },
    "ExGaussian": {"mean": PLACE, "sd": SCALE[1:], "rate": SCALE[1:]},
    **dict.fromkeys(["GEV", "GenPareto"], {"loc": PLACE, "scale": SCALE, "shape": BEND}),
    "VonMises": {"loc": [*PLACE, 3.14], "concentration": SCALE[:-2]},
    "InvGaussian": dict.fromkeys(["mean", "shape"], SCALE[1:]),
    "LogLogistic": {"shape": [1e-12, *POWER, 1e7], "scale": SIZE},
    "Uniform": {"lo": [0, -1e-300, -1e120], "hi": SCALE},
    "Gamma": {"shape": SCALE, "rate": SIZE},
    "Gamma scale": {"shape": SCALE, "scale": SIZE},
    "Gamma mean": {"shape": SCALE[1:], "mean": SCALE[1:]},
    "InvGamma": {"shape": SCALE, "scale": SIZE},
    "GenGamma": {"shape": SCALE, "scale": SCALE[1:], "power": [*POWER, -2, -0.1]},
    "ChiSquared": {"df": SIZE},
    "Exponential": {"rate": SIZE},
    "Exponential mean": {"mean": SIZE},
    "ScaledInvChiSquared": {"df": SCALE[2:], "scale": SCALE[2:-1]},
    "FisherF": dict.fromkeys(["df1", "df2"], [0.3, 1, 4.5, 700, 3e4, 1e7]),
    "Weibull": {"shape": [1e-12, 0.05, *POWER[1:]], "scale": SCALE[1:]},
    "Weibull rate": {"shape": POWER[1:], "rate": SCALE[1:]},
    "HalfNormal": {"scale": SIZE},
    "HalfCauchy": {"scale": SIZE},
    "LogNormal": {"meanlog": PLACE, "sdlog": SCALE},
    "Pareto": {"shape": SIZE, "scale": SIZE},
    "Beta": {"a": SCALE, "b": SCALE},
    "Bernoulli": {"p": CHANCE},
    "Bernoulli logit": {"logit": LOGIT[1:-1]},
    "Bernoulli probit": {"probit": PROBIT[1:-1]},
    "Bernoulli cloglog": {"cloglog": CLOGLOG[1:-1]},
    "Binomial": {"n": [7, 3000, 1e7, 1e14], "p": CHANCE},
    "Binomial logit": {"n": [7, 3000, 1e7], "logit": LOGIT},
    "Binomial probit": {"n": [7, 3000, 1e7], "probit": PROBIT},
    "Binomial cloglog": {"n": [7, 3000, 1e7], "cloglog": CLOGLOG},
    "Poisson": {"rate": SIZE},
    "Poisson log_rate": {"log_rate": LOGIT[:-1]},
    "Geometric": {"p": CHANCE},
    "NegBinomial": {"r": SIZE, "p": CHANCE},
    "NegBinomial mean": {"r": SIZE, "mean": [*TINY, 0.3, 50, 3e4, 1e11]},
    "BetaBinomial": {"n": [1, 6], "a": SIZE, "b": SIZE},
    "Hypergeometric": {"population": [30, 1e7, 1e15], "successes": [3, 25], "draws": [4, 9]},
    "DiscreteUniform": {"lo": [0, -1e7], "hi": [1, 1e7]},
}
POINTS = [1e-300, 1e-40, 1e-5, 0.4, 1 - 1e-9, 1, 2, 5, 60, 1e4, 1e9, 1e15, 1e40, 1e200]
LEVELS = [1e-100, 1e-9, 0.02, 0.45]
STEP = mp.mpf(1e-55)  # of a central difference
each_family = pytest.mark.parametrize("spelling", ARGUMENTS)


class Case:
    """One member, with known arguments, with random ones that take the same values, and exact."""

    def __init__(self, spelling, rng, reach):
        self.name, self.rng, self.reach = spelling.split()[0], rng, reach
        self.given = {
            word: float(rng.choice(self.within(x))) for word, x in ARGUMENTS[spelling].items()
        }
        family = FAMILIES[self.name]
        self.known = family.bind([], {word: g.constant(x) for word, x in self.given.items()})
        self.variables = {
            word: g.Variable(word, bounds=need.bounds)
            for word, need in zip(self.given, self.known.requirements(), strict=True)
            if not need.range.is_whole
        }
        nodes = {word: self.variables.get(word, g.constant(x)) for word, x in self.given.items()}
        self.random = family.bind([], nodes)

    def __repr__(self):
        return f"{self.name}{self.given}"

    def within(self, values):
        return np.array([x for x in values if x == 0 or 1 / self.reach <= abs(x) <= self.reach])

    def exact(self, **factors):
        args = {word: mp.mpf(x) * factors.get(word, 1) for word, x in self.given.items()}
        if "var" in args or "precision" in args:
            return exact.Normal(args["mean"], mp.sqrt(args.get("var") or 1 / args["precision"]))
        make, *plain = getattr(exact, self.name), *args.values()
        last = list(args)[-1]
        is_spelled = last in FAMILIES[self.name].spellings
        return make(*plain[:-1], **{last: plain[-1]}) if is_spelled else make(*plain)

    def value(self, node):
        values = {v: np.array([self.given[word]]) for word, v in self.variables.items()}
        return g.evaluate([node], values or {g.Variable("none"): np.zeros(1)})[0][..., 0]

    def keeps_digits(self, x):
        """With random arguments a count's log density shows its kernel, whose terms cancel."""
        if self.known.support.discrete:
            return abs(x) <= 1e7
        if self.name == "StudentT":  # z² / df must be a float
            return (
                abs(x - self.given["loc"]) / self.given["scale"] < 1e150 * self.given["df"] ** 0.5
            )
        return True

    def points(self, count):
        """Inside the support: some in the bulk, wherever that is, and some anywhere."""
        (low, high), discrete = self.known.support.bounds, self.known.support.discrete
        bulk = g.value_of(self.known.quantile(g.constant([1e-6, 0.3, 0.99])))
        x = self.within([*bulk, *POINTS, *np.negative(POINTS), 0])
        x = np.floor(x[np.abs(x) < 2e15]) if discrete else x
        x = np.unique(x[(low <= x) & (x <= high) if discrete else (low < x) & (x < high)])
        if scale := self.given.get("scale"):
            z = np.abs(x - self.given.get("loc", 0)) / scale
            x = x[(z > 1e-150) & (z < (1e5 if self.name == "Gumbel" else 1e150))]
        return self.rng.permutation(x)[:count].tolist()

    def check(self, what, found, right, x=1.0, floor=1.0, tolerance=1e-7):
        """`right` takes the exact member and x. Rounding of an input may move it, as it does."""
        with suppress(TooSlow):
            wanted = right(self.exact(), mp.mpf(x))
            if float(wanted) == found or (math.isnan(found) and mp.isnan(wanted)):
                return
            error, allowed = abs(found - wanted), tolerance * max(floor, abs(wanted), 1e-290)
            if not error <= allowed:
                nudge = 1 - mp.mpf(1e-13)
                moved = [right(self.exact(**{word: nudge}), mp.mpf(x)) for word in self.variables]
                if not self.known.support.discrete:
                    moved.append(right(self.exact(), x * nudge))
                allowed += sum(abs(other - wanted) for other in moved)
            assert error <= allowed < mp.inf, (what, self, x, found, float(wanted))

    def area(self, x, side):
        """The exact probability below x, or above it, for any x."""
        (low, high), discrete = self.known.support.bounds, self.known.support.discrete
        x = np.floor(x) if discrete else x
        if x >= high or x < low or (x == low and not discrete):
            return float((x >= high) != side)
        return self.exact().tails(mp.mpf(float(x)))[side]


def cases(spelling, salt, reach=1e300):
    rng = np.random.default_rng([zlib.crc32(spelling.encode()), salt])
    return [Case(spelling, rng, reach) for _ in range(MEMBERS)]


def test_every_scalar_family_and_spelling_has_a_row():
    scalar = [f for f in FAMILIES.values() if not any(a.rank for a in f.arguments.values())]
    wanted = {f"{f.name} {word}".strip() for f in scalar for word in ("", *f.spellings)}
    assert wanted - set(ARGUMENTS) == {"LKJ"}


LOGS = {
    "log_density": lambda member, x: member.log_density(x),
    "log_cdf": lambda member, x: mp.log(member.tails(x)[0]),
    "log_sf": lambda member, x: mp.log(member.tails(x)[1]),
}


@each_family
def test_densities_and_tails(spelling):
    for case in cases(spelling, 1):
        for x in case.points(3):
            for name, right in LOGS.items():
                for kind, dist in (("known", case.known), ("random", case.random)):
                    found = case.value(getattr(dist, name)(g.constant(x)))
                    if kind == "known" or name != "log_density" or case.keeps_digits(x):
                        case.check(f"{kind} {name}", found, right, x)


@each_family
@pytest.mark.parametrize("name", ["quantile", "upper_quantile"])
def test_quantiles(spelling, name):
    side = name == "upper_quantile"
    for i, case in enumerate(cases(spelling, 2)):
        level, dist = case.rng.choice(LEVELS), case.random if i % 2 else case.known
        x = np.clip(case.value(getattr(dist, name)(g.constant(level))), -1e300, 1e300)
        slack = 1e-9 * abs(x) + 1e-300 + 1e-15 * abs(case.given.get("lo", 0))
        ends = [x - 1, x] if dist.support.discrete and abs(x) < 1e9 else [x - slack, x + slack]
        if abs(x) == 1e300 or abs(x) > 1e300 * case.given.get("scale", 1):  # it must overflow
            ends = [np.sign(x) * min(1e299, 1e299 * case.given.get("scale", 1)), x * np.inf]
        with suppress(TooSlow):
            least, most = sorted(case.area(end, side) for end in ends)
            assert least * (1 - 1e-7) <= level <= most * (1 + 1e-7), (case, level, x)


@each_family
@pytest.mark.parametrize(("name", "floor"), [("mean", 0), ("variance", 0), ("entropy", 1)])
def test_moments_and_entropy(spelling, name, floor):
    for case in cases(spelling, 3):
        for dist in (case.known, case.random) if getattr(case.exact(), name) else ():
            found = case.value(getattr(dist, name)())
            case.check(name, found, lambda member, _: getattr(member, name)(), floor=floor)


@each_family
def test_draws(spelling):
    """The share of the draws below one of them, which rounding may move a little either way."""
    for case in cases(spelling, 4):
        noise = Noise(case.rng)
        values = {v: np.array([case.given[word]]) for word, v in case.variables.items()}
        drawn = noise.run(case.random.draw(noise, ()), values, 4000)
        assert not np.isnan(drawn).any(), case
        x = np.clip(np.sort(drawn)[1200], -1e120, 1e120)
        below, above = x + np.array([-1, 1]) * (1e-9 * abs(x) + 1e-300)
        with suppress(TooSlow):
            assert np.mean(drawn <= above) > case.area(below, 0) - 0.04, case
            assert np.mean(drawn <= below) < case.area(above, 0) + 0.04, case


def log_slope(case, name, word, _, x):
    ends = [LOGS[name](case.exact(**{word: 1 + sign * STEP}), x) for sign in (1, -1)]
    return (ends[0] - ends[1]) / (2 * STEP)


@each_family
@pytest.mark.parametrize("name", LOGS)
def test_gradients(spelling, name):
    """In the logarithm of each argument, which is the scale that a sampler moves on."""
    for case in cases(spelling, 5, reach=1e40):  # a derivative holds squares and cubes
        if name != "log_density" and case.known.is_large():
            continue  # a tail's slope in a shape is a difference, whose step would span the peak
        for x in filter(case.keeps_digits, case.points(1)):
            node = getattr(case.random, name)(g.constant(x))
            size = abs(case.value(node))
            for word, v in case.variables.items() if size < 1e4 else ():
                found = case.value(v * g.gradient(node, [v])[0])
                right = partial(log_slope, case, name, word)
                case.check(f"the slope in {word}", found, right, x, 1 + size, 1e-4)


def log_truncated(case, low, high, member, x):
    before = low - case.known.support.discrete
    side = case.area(before, 0) > 0.5
    return member.log_density(x) - mp.log(abs(case.area(high, side) - case.area(before, side)))


@each_family
def test_truncated_and_censored(spelling):
    for case in cases(spelling, 6, reach=1e40):
        if len(points := case.points(3)) < 3 or case.given.get("df", 1) < 1e-6:
            continue
        low, x, high = sorted(points)
        limits, step = (g.constant(low), g.constant(high)), case.known.support.discrete
        for dist in (case.known, case.random) if case.keeps_digits(x) else (case.known,):
            if case.value(dist.log_density(g.constant(x))) > -1e6:
                found = case.value(Truncated(dist, *limits).log_density(g.constant(x)))
                right = partial(log_truncated, case, low, high)
                case.check(f"cut to {low}, {high}", found, right, x, tolerance=1e-6)
            found = case.value(Censored(dist, *limits).log_density(limits[1]))
            case.check("censored", found, LOGS["log_sf"], high - step)
