"""An answer in a form that can be sent between processes, and compared with a key's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.provenance import Accuracy
from bayeslang.runtime.plain import to_plain
from bayeslang.runtime.values import (
    Result,
    Text,
    Value,
    describe,
    is_random,
    size_words,
    unlabelled,
)

_ROUNDING = 0.005  # relative; an answer rounded to three digits is always within it
_ERRORS = 3  # as the accuracy contract allows
_COMPARED = (0.1, 0.5, 0.9)  # the quantiles by which distributions are told apart


class Answer(NamedTuple):
    kind: str  # in words; only answers of one kind can agree
    values: Any = None  # numbers or words; None if it cannot be compared
    errors: Any = None  # of numbers

    def agrees_with(self, key: Answer) -> bool:
        if self.kind != key.kind or np.shape(self.values) != np.shape(key.values):
            return False
        if key.errors is None or self.errors is None:
            return bool(self.values == key.values)
        slack = _ERRORS * np.hypot(self.errors, key.errors) + 1e-12
        return bool(np.allclose(self.values, key.values, _ROUNDING, slack, equal_nan=True))


def answer_of(value: Value) -> Answer:
    value = unlabelled(value)
    if is_random(value):
        return Answer(describe(value))
    if isinstance(value, Text):
        return Answer("text", to_plain(value))
    if isinstance(value, g.Constant) and value.is_truth:
        kind = f"{size_words(value.shape)} of truth values" if value.shape else "true or false"
        return Answer(kind, value.value.tolist())
    if (numbers := _numbers_of(value)) is None:
        return Answer(describe(value))
    # A fit that failed its checks earns no allowance for its error.
    errors = g.error_of(numbers) * (g.method_of(numbers).accuracy < Accuracy.UNCHECKED)
    return Answer(describe(value), g.value_of(numbers).tolist(), np.nan_to_num(errors).tolist())


def _numbers_of(value: Value) -> g.Node | None:
    if isinstance(value, Distribution) and not value.shape and value.is_proper:
        if value.levels:
            return g.exp(value.log_density(g.constant(np.arange(len(value.levels)))))
        return value.quantile(g.constant(_COMPARED))
    if isinstance(value, Result) and value.kind == "hpd":
        return value.report.values if value.report.intervals is None else value.report.intervals
    return value if isinstance(value, g.Constant) else None
