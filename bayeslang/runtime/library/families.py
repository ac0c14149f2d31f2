"""Calling a family, and the distributions that are built from others."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES, Distribution, Family, discrete
from bayeslang.distributions.multivariate import Multinomial, MvNormal
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import Special, cells_of
from bayeslang.runtime import coerce, domains, operators, ranges, shapes
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.library.structured import kept_sparse
from bayeslang.runtime.missing import has_gaps, missing_predictor, require_present
from bayeslang.runtime.values import (
    Function,
    Items,
    Labels,
    Record,
    Value,
    is_belief,
    labels_of,
    unlabelled,
    with_labels,
)

MAX_BUILT_DEPTH = 6  # of Mixture, Truncated and Censored; each level multiplies the work


def named_families() -> dict[str, Function]:
    def function(family: Family) -> Function:
        def call(run: Context, arguments: list[Value], named: dict[str, Value]) -> Value:
            return bind(run, family, arguments, named)

        return Function(family.name, family.signature, call, "family", lambda _: family)

    return {name: function(family) for name, family in FAMILIES.items()}


def bind(run: Context, family: Family, arguments: list[Value], named: dict[str, Value]) -> Value:
    """A member of the family, with the labels of its arguments."""
    words = [*list(family.arguments)[: len(arguments)], *named]
    values = [*arguments, *named.values()]
    roles = [f"The {word} of {family.name}" for word in words] + ["An argument"] * len(values)
    nodes = [coerce.numbers(value, role) for value, role in zip(values, roles, strict=False)]
    nodes = [g.number(node) if node.is_truth else node for node in nodes]

    def checked(nodes: list[Node]) -> Distribution:
        by_name = dict(zip(named, nodes[len(arguments) :], strict=True))
        try:
            return family.bind(nodes[: len(arguments)], by_name)
        except Problem as problem:
            if problem.kind == "data" and run.gap:
                problem.message += f" It comes from {run.gap}."
            raise

    try:
        member = checked(nodes)
    except Problem:  # perhaps only in a branch not taken
        nodes = [_where_taken(run, node) for node in nodes]
        member = checked(nodes)
    varies = any(node.free and run.is_known(node) for node in nodes)
    if varies and not checked(_in_passes_taken(run, nodes)).is_proper:
        run.require_untraced()
    if family is MvNormal:
        member = kept_sparse(member)
    if family is Multinomial:
        _require_shares(run, member.args[1], "The p of Multinomial")
    ranks = [family.arguments[w].rank if w in family.arguments else 0 for w in words]
    return with_labels(member, _labels(member, values, ranks))


def _where_taken(run: Context, node: Node) -> Node:
    """In the rows that do not matter, a known argument repeats one that does."""
    taken = run.taken(node.shape)
    if node.free or taken.free or not taken.shape or taken.bounds != (0, 1):
        return node
    return g.where(taken, node, g.take(g.flatten(node), np.argmax(g.value_of(taken))))


def _in_passes_taken(run: Context, nodes: list[Node]) -> list[Node]:
    """Those that vary in the traced loops get a first axis, of the passes that reach here."""
    taken = np.flatnonzero(g.value_of(run.across(run.taken(()))))
    passes = {v: g.take(x, taken) for v, x in run.passes.items()}
    return [x if x.free.isdisjoint(passes) else g.vectorise(x, passes) for x in nodes]


def _labels(dist: Distribution, values: Sequence[Value], ranks: Sequence[int]) -> Labels:
    each = [labels_of(value) for value in values]
    batch = shapes.common_labels([x[: len(x) - r] for x, r in zip(each, ranks, strict=True)])
    events = [x[-1:] for x, rank in zip(each, ranks, strict=True) if rank == 1 and x[-1]]
    is_vector = len(dist.event_shape) == 1
    return batch + (events[0] if events and is_vector else (None,) * len(dist.event_shape))


def _share_fault(run: Context, shares: Node) -> str:
    """What is wrong with probabilities that must add up to 1 on their last axis, if anything."""
    shares = run.across(shares) if not shares.free.isdisjoint(run.passes) else shares
    if cells_of(shares) and [v.shape[-1:] for v in shares.free] == [shares.shape[-1:]]:
        return ""  # rows of a parameter, which inference keeps on the simplex
    for (probe,) in ranges.probes(run, [shares]):
        values = g.value_of(probe).astype(float)
        if not shares.free and has_gaps(probe):
            raise missing_predictor(run)
        if not shares.free and (values < 0).any():
            return f"cannot be negative, but one is {values.min():.6g}"
        sums = values.sum(-1).ravel()
        if (off := np.abs(sums - 1) > domains.SUM_TOLERANCE).any():
            verb = "can add" if shares.free else "add"
            return f"must add up to 1, but {verb} up to {sums[off][0]:.10g}"
    return ""


def _require_shares(run: Context, shares: Node, role: str) -> None:
    if not shares.shape or not shares.shape[-1]:
        raise coerce.wrong(shares, role, "a vector of probabilities")
    if fault := _share_fault(run, shares):
        raise Problem("value", f"{role} {fault}.", "Divide them by their sum, or use softmax.")


def _distribution(value: Value, role: str, scalar: bool = False) -> Distribution:
    dist = unlabelled(value)
    if not isinstance(dist, Distribution):
        raise coerce.wrong(value, role, "a distribution")
    if not dist.is_proper:
        hint = "For limits, write param x in (lo, hi)."
        raise Problem("improper", f"{role} must be proper.", hint)
    if scalar and (dist.event_shape or dist.levels):
        raise Problem("type", f"{role} must be a distribution of single numbers.")
    if _depth(dist) >= MAX_BUILT_DEPTH:
        message = f"These distributions nest more than {MAX_BUILT_DEPTH} deep."
        raise Problem("limit", message, "List all the components in one Mixture.")
    return dist.law if is_belief(dist) and dist.law else dist


def _depth(dist: Distribution) -> int:
    return max([1 + _depth(part) for part in getattr(dist, "parts", ())], default=0)


def _softmax(logits: Node) -> Node:
    role = "The logit of Categorical"
    if not logits.shape or not logits.shape[-1]:
        raise coerce.wrong(logits, role, "a vector, with a number for each outcome")
    if not logits.free and np.isinf(g.value_of(logits).max(-1)).any():
        raise Problem("value", f"{role} must have a finite largest value.")
    return g.softmax(logits)


@built_in("Categorical([0.2, 0.8])\nCategorical({firm: 60%, weak: 40%})", elementwise=True)
def Categorical(run: Context, p: Value = None, logit: Value = None) -> Value:
    """One of several outcomes: 1..K from a vector of probabilities, or the keys of a record.
    With logit, the probabilities are its softmax."""
    if (p is None) == (logit is None):
        hint = "Write Categorical(p) or Categorical(logit = scores)."
        raise Problem("type", "Categorical takes either p or logit.", hint)
    given, word = (p, "p") if logit is None else (logit, "logit")
    if isinstance(given, Record) and given.fields:
        keys, parts = tuple(given.fields), list(given.fields.values())
        nodes = [coerce.numbers(part, f"Each {word} of Categorical") for part in parts]
        labels = shapes.conforming(parts)
        shares = g.stack_last(nodes)
    else:
        shares = coerce.numbers(given, f"The {word} of Categorical")
        keys, labels = (labels_of(given) or (None,))[-1] or (), labels_of(given)[:-1]
    if logit is not None:
        shares = _softmax(shares)
    _require_shares(run, shares, "The probabilities of Categorical")
    words = tuple(key for key in keys if isinstance(key, str))
    if words and len(words) < len(keys):
        raise Problem("type", "The keys of Categorical must be all words or all numbers.")
    if words or not keys:
        return with_labels(discrete.Categorical(shares, levels=words or None), labels)
    order = np.argsort(keys)
    rising = discrete.Categorical(g.take_last(shares, order), np.array(keys)[order])
    return with_labels(rising, labels)


@built_in("Mixture([0.7, 0.3], [Normal(0, 1), Normal(5, 2)])", elementwise=True)
def Mixture(run: Context, weights: Value, components: Value) -> Value:
    """A draw from one of the components, picked by weight. The weights may vary by row."""
    from bayeslang.distributions import composite

    if not isinstance(listed := unlabelled(components), Items):
        hint = "List them, as in [Normal(0, 1), Normal(5, 2)]."
        raise coerce.wrong(components, "The components of Mixture", "a list of distributions", hint)
    parts = [_distribution(part, "A component of Mixture") for part in listed.values]
    operators.require_alike(parts)
    shares, weight_labels = _weights_by_row(run, weights, len(parts))
    for part in parts:
        if shares.ndim > 1 and part.batch_shape not in ((), shares.shape[:-1]):
            raise shapes.unequal(shares.shape[:-1], part.batch_shape)
    shapes.common_labels([weight_labels[-1:], labels_of(components)])
    own = shapes.common_labels([labels_of(part) for part in listed.values])
    split = len(own) - len(parts[0].event_shape)
    labels = shapes.common_labels([weight_labels[:-1], own[:split]]) + own[split:]
    return with_labels(composite.Mixture(shares, parts), labels)


def _weights_by_row(run: Context, weights: Value, count: int) -> tuple[Node, Labels]:
    """With the components on the last axis; `[w, 1 - w]`, for a vector w, has them on the first."""
    role = "The weights of Mixture"
    shares, labels = coerce.numbers(weights, role), labels_of(weights)
    by_column = shares.ndim == 2 and shares.shape[0] == count
    if by_column and (shares.shape[1] != count or _share_fault(run, shares)):
        shares, labels = g.transpose(shares), labels[::-1]
    if shares.shape[-1:] != (count,):
        raise Problem("type", f"Mixture has {count} components, so it needs {count} weights.")
    _require_shares(run, shares, role)
    return shares, labels


def _limits(run: Context, name: str, of: Value, lo: Value, hi: Value) -> tuple[Node, Node, Labels]:
    ends = [g.constant(-math.inf) if lo is None else lo, g.constant(math.inf) if hi is None else hi]
    low, high = (coerce.numbers(end, f"A limit of {name}") for end in ends)
    labels = shapes.conforming([of, *ends])
    require_present(run, low, high)
    if run.offence(high < low):
        raise Problem("value", f"In {name}, lo may not exceed hi.")
    return low, high, labels


@built_in("Truncated(Normal(0, 1), 0, inf)", elementwise=True)
def Truncated(run: Context, of: Value, lo: Value = None, hi: Value = None) -> Value:
    """A distribution cut to the values from lo to hi, and scaled up to probability 1."""
    from bayeslang.distributions import limited

    whole = _distribution(of, "What is truncated", scalar=True)
    low, high, labels = _limits(run, "Truncated", of, lo, hi)
    cut = limited.Truncated(whole, low, high)
    if not cut.free and run.offence(cut.log_kept <= -math.inf):
        raise Problem("value", f"{whole.name} has no probability between these limits.")
    return with_labels(cut, labels)


@built_in(
    "Censored(Exponential(1), 0, 4)\nCensored(Exponential(1), right = [false, true])",
    elementwise=True,
)
def Censored(
    run: Context,
    of: Value,
    lo: Value = None,
    hi: Value = None,
    right: Value = None,
    left: Value = None,
) -> Value:
    """Values clipped to lo and hi. With flags instead, a flagged value is only known to be at
    least (right) or at most (left) what was recorded."""
    from bayeslang.distributions import limited

    whole = _distribution(of, "What is censored", scalar=True)
    has_limits, has_flags = (any(x is not None for x in pair) for pair in ((lo, hi), (left, right)))
    if has_limits == has_flags:
        hint = "Write Censored(F, lo, hi) or Censored(F, right = flags)."
        raise Problem("type", "Censored takes either limits or flags.", hint)
    if has_limits:
        low, high, labels = _limits(run, "Censored", of, lo, hi)
        return with_labels(limited.Censored(whole, low, high), labels)
    given = [g.constant(False) if side is None else side for side in (left, right)]
    flags = [domains.event(run, side, "A flag of Censored") for side in given]
    labels = shapes.conforming([of, *given])
    require_present(run, *flags)
    flags = [operators.holds(flag) for flag in flags]
    if bad := run.offence(flags[0] & flags[1]):
        raise Problem("value", f"The value{bad.place} is flagged as censored on both sides.")
    return with_labels(limited.Flagged(whole, *flags), labels)


@built_in("Mixture([0.3, 0.7], [Point(0), Poisson(4)])", elementwise=True)
def Point(run: Context, x: Value) -> Value:
    """All the probability on one value."""
    from bayeslang.distributions import composite

    node = coerce.numbers(x, "The value of Point")
    require_present(run, node)
    return with_labels(composite.Point(node + 0.0), labels_of(x))


@built_in("param sigma in (0, inf) ~ density(1 / sigma)")
def density(e: Node) -> Special:
    """A prior given by its shape e alone; the constant is supplied when there is one."""
    return Special("density", e)
