"""The options of `use`, checked and put in the form that the methods take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.declared import Declared
from bayeslang.inference.target import Target

Options = Mapping[str, Any]
_LEAST_DRAWS = 100  # fewer say nothing of their own error
_LEAST_POINTS = 3


class Request(NamedTuple):
    """All that a method is given, beside the density."""

    options: Options
    rng: np.random.Generator
    goal: Goal


def points_of(options: Options) -> int:
    return _whole(options, "points", _LEAST_POINTS)


def draws_of(options: Options, joint: Joint) -> int:
    draws = _whole(options, "draws", _LEAST_DRAWS)
    g.require_size([draws, sum(v.size for v in joint.supports)])
    return draws


def start_of(options: Options, target: Target) -> Array:
    if "start" not in options:
        return None
    if np.asarray(options["start"]).dtype.kind not in "fib":
        raise Problem("type", "A start is a number or a list of numbers.", "Write start = [0, 1].")
    return Declared(target).start(options["start"])


def proposal_of(options: Options) -> Distribution | None:
    proposal = options.get("proposal")
    if proposal is not None and not isinstance(proposal, Distribution):
        raise Problem(
            "type",
            "This method's proposal must be a distribution.",
            "Write, for example, proposal = StudentT(4, 0, 2).",
        )
    return proposal


def step_of(options: Options) -> Any:
    """A proposal as a function of the current value."""
    if callable(options.get("proposal")):
        return options["proposal"]
    fixed = proposal_of(options)
    return fixed and (lambda _: fixed)


def _whole(options: Options, name: str, least: int) -> int:
    """Zero when the option is absent."""
    if name not in options:
        return 0
    number = np.asarray(options[name])
    if number.shape or number.dtype.kind not in "fi" or not least <= number == np.floor(number):
        raise Problem(
            "value",
            f"The number of {name} must be a whole number, {least} or more.",
            f"Write, for example, {name} = {10 * least}.",
        )
    return g.require_size([float(number)])
