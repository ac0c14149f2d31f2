"""Families on the real line."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions import tails
from bayeslang.distributions.base import Noise
from bayeslang.distributions.definition import (
    ABOVE_ZERO,
    ANY,
    FORMULAS,
    SCALE,
    Formula,
    Range,
    Spelling,
    Tether,
)
from bayeslang.distributions.family import Family, exists, family
from bayeslang.distributions.support import REAL, between
from bayeslang.graph import Node, Shape


def placed(at: int, **standard: Formula) -> dict[str, Any]:
    """A family's formulas from those of its standard member, which take its other arguments.

    Its location is the argument at this position, and its scale the next.
    """

    def split(args: Sequence[Node]) -> tuple[Node, Node, list[Node]]:
        return args[at], args[at + 1], [*args[:at], *args[at + 2 :]]

    def whole(key: str, *given: Any) -> Node:
        count = {"draw": 2, "mean": 0, "variance": 0, "mode": 0, "entropy": 0}.get(key, 1)
        first, (loc, scale, shape) = given[:count], split(given[count:])
        if key in ("log_density", "cdf", "sf"):
            value = standard[key]((first[0] - loc) / scale, *shape)
            return value - g.log(scale) if key == "log_density" else value
        value = standard[key](*first, *shape)
        if key == "entropy":
            return g.log(scale) + value
        return scale * (scale * value) if key == "variance" else loc + scale * value

    return {key: partial(whole, key) for key in standard}


def _location_scale(
    name: str, doc: str, arguments: dict[str, Range], symmetric: bool = True, **standard: Any
) -> Family:
    """One whose location, which is its mode, and scale come last. Its spellings and traits are
    those of the whole family."""
    if symmetric:
        standard.setdefault("sf", lambda z, *shape: standard["cdf"](-z, *shape))
        standard["upper_quantile"] = lambda q, *shape: -standard["quantile"](q, *shape)

    def affine(shift: Node, scale: Node, *args: Node) -> tuple[Node, ...] | None:
        moved = (*args[:-2], shift + scale * args[-2], g.absolute(scale) * args[-1])
        return moved if symmetric or g.is_nonnegative(scale) else None

    return family(
        name,
        doc,
        arguments,
        REAL,
        mode=lambda *args: args[-2],
        is_location_scale=True,
        is_symmetric=symmetric,
        affine=affine,
        **placed(len(arguments) - 2, **{key: standard[key] for key in FORMULAS & standard.keys()}),
        **{key: standard[key] for key in standard.keys() - FORMULAS},
    )


def _held_place(low: Node, high: Node, loc: Node, scale: Node) -> list[Node] | None:
    """Only an exponential takes a location so far, and any other keeps its linear structure."""
    if not loc.free or not any(node.op in ("exp", "power") for node in g.walk([loc])):
        return None
    below = f.held_below(loc, high + _REMOTE * scale)
    return [-f.held_below(-below, _REMOTE * scale - low), scale]


def _normal_tilt(low: Node, high: Node, x: Node, mean: Node, sd: Node) -> Node:
    """So far out it is an Exponential from the nearer limit, whose rate grows with the distance."""
    tilts = []
    for beyond, inside in ((mean - high, high - x), (low - mean, x - low)):
        excess = -f.held_below(_REMOTE - beyond / sd, 0)
        tilts.append(g.log1p(excess / _REMOTE) - g.times(excess / sd, inside))
    ends = zip(tilts, (high, -low), strict=True)
    return g.add_all(tilt for tilt, end in ends if not g.equals(end, math.inf))


_REMOTE = 1e5  # scales, where the square of a distance still has six decimals
_LEVEL = Tether(_held_place, lambda *_: 0)  # an exponential tail looks the same from any distance
_PLACE = {"loc": ANY, "scale": SCALE}

Normal = _location_scale(
    "Normal",
    "The bell curve. Its second argument is the standard deviation.",
    {"mean": ANY, "sd": SCALE},
    spellings={
        "var": Spelling("sd", ABOVE_ZERO, lambda var, _: g.sqrt(var)),
        "precision": Spelling("sd", ABOVE_ZERO, lambda precision, _: precision**-0.5),
    },
    log_density=lambda z: -0.5 * z**2 - g.LOG_ROOT_TAU,
    cdf=g.normal_cdf,
    quantile=g.normal_quantile,
    mean=lambda: 0,
    variance=lambda: 1,
    entropy=lambda: g.LOG_ROOT_TAU + 0.5,
    draw=lambda noise, shape: noise.normal(shape),
    sum_suffices=("sd",),
    tether=Tether(_held_place, _normal_tilt),
    kl=lambda m, s, m2, s2: g.log(s2 / s) + ((s / s2) ** 2 + ((m - m2) / s2) ** 2 - 1) / 2,
)


def student_stretch(noise: Noise, shape: Shape, df: Node) -> Node:
    """The random factor that makes a Normal draw a Student-t one."""
    half = f.capped(df) / 2
    return g.sqrt(half / noise.gamma(shape, half))


StudentT = _location_scale(
    "StudentT",
    "A bell curve with heavy tails; the fewer the degrees of freedom, the heavier.",
    {"df": ABOVE_ZERO, **_PLACE},
    defaults={"loc": 0, "scale": 1},
    log_density=lambda z, df: f.student_log_density(z, f.capped(df)),
    cdf=lambda z, df: tails.student_cdf(f.capped(df), z),
    quantile=lambda q, df: f.student_quantile(f.capped(df), q),
    mean=lambda df: exists(df > 1, 0, math.nan),
    variance=lambda df: exists(df > 2, 1 + 2 / (df - 2), exists(df > 1, math.inf, math.nan)),
    entropy=lambda df: f.student_surprise(df, 1) - f.student_log_density(g.constant(0), df),
    draw=lambda noise, shape, df: noise.normal(shape) * student_stretch(noise, shape, df),
    tail_index=lambda df, loc, scale: df,
)

Cauchy = _location_scale(
    "Cauchy",
    "A bell curve with tails so heavy that it has no mean.",
    _PLACE,
    log_density=lambda z: -f.log1p_square(z) - math.log(math.pi),
    cdf=lambda z: g.where(z < -1, g.arctan(-1 / z), math.pi / 2 + g.arctan(z)) / math.pi,
    quantile=lambda q: g.sign(q - 0.5) / g.tan(math.pi * g.minimum(q, 1 - q)),
    mean=lambda: math.nan,
    variance=lambda: math.nan,
    entropy=lambda: math.log(4 * math.pi),
    tail_index=lambda loc, scale: 1,
)

Laplace = _location_scale(
    "Laplace",
    "The double exponential: a sharp peak with exponential tails.",
    _PLACE,
    log_density=lambda z: -g.absolute(z) - math.log(2),
    cdf=lambda z: g.where(z < 0, g.exp(z - math.log(2)), 1 - g.exp(-z) / 2),
    quantile=lambda q: g.where(q < 0.5, g.log(2 * q), -g.log(2 * (1 - q))),
    mean=lambda: 0,
    variance=lambda: 2,
    entropy=lambda: 1 + math.log(2),
    tether=_LEVEL,
    maximum_likelihood=lambda x: (np.median(x), np.abs(x - np.median(x)).mean()),
)

Logistic = _location_scale(
    "Logistic",
    "The distribution whose cdf is the logistic function.",
    _PLACE,
    log_density=lambda z: -g.softplus(z) - g.softplus(-z),
    cdf=g.logistic,
    quantile=lambda q: g.log(q) - g.log1p(-q),
    mean=lambda: 0,
    variance=lambda: math.pi**2 / 3,
    entropy=lambda: 2,
    tether=_LEVEL,
)

Gumbel = _location_scale(
    "Gumbel",
    "The distribution of a maximum: skewed to the right.",
    _PLACE,
    symmetric=False,
    log_density=lambda z: -z - g.exp(-z),
    cdf=lambda z: g.exp(-g.exp(-z)),
    sf=lambda z: tails.exponential_cdf(-z),
    quantile=lambda q: -g.log(-g.log(q)),
    upper_quantile=lambda q: -g.log(-g.log1p(-q)),
    mean=lambda: np.euler_gamma,
    variance=lambda: math.pi**2 / 6,
    entropy=lambda: 1 + np.euler_gamma,
)

Uniform = family(
    "Uniform",
    "Every value between two limits is equally likely.",
    {"lo": ANY, "hi": ANY},
    between,
    log_density=lambda x, lo, hi: -g.log(hi - lo),
    cdf=lambda x, lo, hi: (x - lo) / (hi - lo),
    sf=lambda x, lo, hi: (hi - x) / (hi - lo),
    quantile=lambda q, lo, hi: lo + q * (hi - lo),
    upper_quantile=lambda q, lo, hi: hi - q * (hi - lo),
    mean=lambda lo, hi: (lo + hi) / 2,
    variance=lambda lo, hi: (hi - lo) ** 2 / 12,
    entropy=lambda lo, hi: g.log(hi - lo),
    relation=("lo must be below hi", lambda lo, hi: lo <= hi if lo.free | hi.free else lo < hi),
    affine=lambda shift, scale, lo, hi: (
        shift + g.minimum(scale * lo, scale * hi),
        shift + g.maximum(scale * lo, scale * hi),
    ),
    maximum_likelihood=lambda x: (x.min(), x.max()),
)
