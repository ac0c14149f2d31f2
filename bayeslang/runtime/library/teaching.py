"""What a course asks for: the working, exact fractions, joint tables and a method's coverage."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.inference.model import label_of
from bayeslang.runtime import coerce, inquiries
from bayeslang.runtime.context import Context
from bayeslang.runtime.inquiries import asked
from bayeslang.runtime.library.define import Known, Level, built_in
from bayeslang.runtime.library.queries import COIN
from bayeslang.runtime.values import (
    Record,
    Result,
    Value,
    is_random,
    with_labels,
    with_levels,
    word,
)

# Fractions with denominators up to this lie 1e-12 apart or more, so that rounding picks out one.
_LARGEST_DENOMINATOR = 1_000_000
_ROUNDING = 2e-14  # relative, of an exact answer
_MOST_COMBINATIONS = 5000


@built_in(COIN + "working(p)")
def working(run: Context, x: Value) -> Value:
    """How the posterior of x, or a decision, comes about: .steps, .latex, .posterior, .prior_shape
    and, if x has few values, .table."""
    from bayeslang.queries.belief import Belief
    from bayeslang.queries.working import derivation

    name = inquiries.subject_text(run)
    if isinstance(x, Result) and x.kind == "decision":
        return inquiries.result(run, "working", derivation.working_of_decision(x.report), name)
    if not is_random(x):
        raise coerce.wrong(x, "The argument of working", "a random quantity or a decision")
    belief = Belief(*asked(run, x)[:3])
    found = derivation.working(belief, name)
    if found.table:
        values, columns = found.table
        labels = tuple(label_of(v, belief.levels) for v in values)
        table = Record({key: with_labels(column, (labels,)) for key, column in columns.items()})
        found = found._replace(table=table)
    return inquiries.result(run, "working", found, name)


@built_in(COIN + "fraction(E(p))")
def fraction(run: Context, e: Value) -> Value:
    """An exact answer as a ratio of whole numbers, in text."""
    value = coerce.number(e, "The argument of fraction")
    if not (method := g.method_of(coerce.numbers(e))).is_exact:
        raise Problem("value", f"This answer is not exact: its method is {method}.")
    ratio = Fraction(value if np.isfinite(value) else 0).limit_denominator(_LARGEST_DENOMINATOR)
    # Any number lies within 1 / denominator ^ 2 of some ratio, so a true one must be far closer.
    allowed = min(_ROUNDING * abs(value), 1e-3 / ratio.denominator**2)
    if not abs(ratio - value) <= allowed:
        message = f"{value:.10g} is not recognisable as a ratio of small whole numbers."
        raise Problem("value", message)
    return word(str(ratio))


@built_in("param a, b ~ Bernoulli(0.5)\nobserve a + b >= 1\njoint_table(a, b)")
def joint_table(run: Context, *quantities: Value) -> Record:
    """A row for each possible combination of discrete quantities, with its probability."""
    from bayeslang.queries import joint_tables

    each = [asked(run, quantity) for quantity in quantities]
    names = [written.span.text for written in run.written]
    if not each or any(one.node.shape for one in each):
        hint = "Write joint_table(a, b), or joint_table(v[1], v[2])."
        raise Problem("type", "joint_table takes single quantities.", hint)
    found = joint_tables.joint_table(each[0].posterior, [x.node for x in each], _MOST_COMBINATIONS)
    if found is None:
        message = f"A joint table needs at most {_MOST_COMBINATIONS:,} combinations of values."
        raise Problem("limit", message, "Group the values by a condition, such as x > 0.")
    run.method = found[1].method
    columns = [
        with_levels(g.constant(x.astype(bool) if one.node.is_truth else x), one.levels)
        for x, one in zip(found[0], each, strict=True)
    ]
    return Record(dict(zip(names, columns, strict=True)) | {"probability": found[1]})


@built_in("param p ~ Beta(1, 1)\npredict k ~ Binomial(10, p)\ncoverage(p, k, 0.2)")
def coverage(run: Context, x: Value, y: Value, value: Known, level: Level = 0.95) -> Value:
    """The probability that the HPD region of x after the experiment y holds the true value."""
    from bayeslang.queries import foresight

    posterior, node = asked(run, x)[:2]
    if node.shape or not node.free:
        raise coerce.wrong(x, "The x of coverage", "one random number")
    found = foresight.coverage(posterior, node, asked(run, y).node, value, level)
    run.method = g.method_of(found)
    return found
