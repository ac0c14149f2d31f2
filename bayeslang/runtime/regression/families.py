"""The families and links of a regression. Each is one row here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from bayeslang.graph import Array

# From the linear predictor to the mean.
INVERSE_LINKS = {
    "identity": "{}",
    "log": "exp({})",
    "logit": "logistic({})",
    "probit": "cdf(Normal(0, 1), {})",
    "cloglog": "-expm1(-exp({}))",
}
_SHARES = ("logit", "probit", "cloglog")
ZERO_PARTS = ("zero", "hurdle")  # the chance of an extra zero, and that of any zero


class Outcomes(NamedTuple):
    words: str
    test: Callable[[Array], Array]
    allows_zero_part: bool = True


_ANY = Outcomes("numbers", np.isfinite, False)
_POSITIVE = Outcomes("numbers above 0", lambda y: y > 0)
_PROPORTIONS = Outcomes("numbers between 0 and 1", lambda y: (y > 0) & (y < 1))
_BINARY = Outcomes("0 and 1, true and false, or two words", lambda y: np.isin(y, (0, 1)), False)
COUNTS = Outcomes("whole numbers from 0", lambda y: (y >= 0) & (y % 1 == 0))


class Argument(NamedTuple):
    """A positive one. A formula for it is on the log scale, with default priors around `usual`.

    Both are in the outcome's units if there is no `prior`.
    """

    prior: str = ""
    usual: float = 1


class Response(NamedTuple):
    """In `law` and `mean`, {eta} is the linear predictor and {mean} its inverse link."""

    law: str
    links: tuple[str, ...]
    outcomes: Outcomes | Literal["ordered", "unordered"]
    arguments: Mapping[str, Argument] = {}
    mean: str = "{mean}"
    is_logged: bool = False  # the predictor and sigma are on the scale of the outcome's log


_SIGMA = {"sigma": Argument()}
_SHAPE = {"shape": Argument("LogNormal(1, 2)", 3)}

FAMILIES = {
    "Normal": Response("Normal({mean}, sigma)", ("identity", "log"), _ANY, _SIGMA),
    "StudentT": Response(
        "StudentT(shape, {mean}, sigma)",
        ("identity", "log"),
        _ANY,
        _SIGMA | {"shape": Argument("Truncated(Gamma(2, 0.1), 1, inf)", 10)},
    ),
    "LogNormal": Response(
        "LogNormal({eta}, sigma)",
        ("identity",),
        _POSITIVE,
        _SIGMA,
        "exp({eta} + sigma ^ 2 / 2)",
        is_logged=True,
    ),
    "Gamma": Response("Gamma(shape, mean = {mean})", ("log",), _POSITIVE, _SHAPE),
    "Weibull": Response(
        "Weibull(shape, {mean})",
        ("log",),
        _POSITIVE,
        {"shape": Argument("LogNormal(0, 1)")},
        "exp({eta} + lgamma(1 + 1 / shape))",
    ),
    "Beta": Response(
        "Beta(mean = {mean}, size = shape)",
        _SHARES,
        _PROPORTIONS,
        {"shape": Argument("LogNormal(2, 2)", 7)},
    ),
    "Bernoulli": Response("Bernoulli({link} = {eta})", _SHARES, _BINARY),
    "Binomial": Response(
        "Binomial({trials}, {link} = {eta})", _SHARES, COUNTS, mean="{trials} * {mean}"
    ),
    "Poisson": Response("Poisson({mean})", ("log",), COUNTS),
    "NegBinomial": Response("NegBinomial(shape, mean = {mean})", ("log",), COUNTS, _SHAPE),
    "OrderedLogistic": Response("OrderedLogistic({eta}, cuts)", ("logit",), "ordered"),
    "OrderedProbit": Response("OrderedProbit({eta}, cuts)", ("probit",), "ordered"),
    "Categorical": Response(
        "Categorical(logit = columns(rep(0, n), {eta}))", ("logit",), "unordered"
    ),
}
