"""Tests of hypotheses."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Literal, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Impossible, Improper, Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.events import Region, just_below, region_of
from bayeslang.inference.joint import end_to_end
from bayeslang.inference.model import Model
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.actions import TIED_LOSS
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.hpd import Hpd, hpd
from bayeslang.queries.rare_events import chance_of

_MISSING = g.constant(np.nan)
_MAX_FIXED = 1000  # elements of a point hypothesis


class TestResult(NamedTuple):
    """A number that an improper prior leaves undefined is NaN."""

    probability: Constant
    prior_probability: Constant
    bayes_factor: Constant
    reject: Constant
    alternative_probability: Constant
    accept: Constant  # the HPD region, or `level` of the probability, lies wholly in the hypothesis
    basis: Literal["loss", "hpd", "probability"]  # what `reject` rests on
    level: float
    losses: tuple[float, float] | None
    hpd: Hpd | None  # of the tested quantity, when the basis is "hpd"
    is_point: bool  # the Bayes factor is a ratio of densities


class _Claim(NamedTuple):
    """One side of a test. A point is a set of values that has a density but no probability."""

    probability: Constant
    prior_probability: Constant
    log_after: Node  # its probability or density, up to a factor that both sides share
    log_before: Node
    is_point: bool


def test(
    posterior: Posterior,
    hypothesis: Node,
    alternative: Node | None = None,
    level: float = 0.95,
    losses: Array | None = None,
) -> TestResult:
    alternative = ~hypothesis if alternative is None else alternative
    claim, rival = _weigh_both(posterior, hypothesis, alternative)
    probability, region, interval = claim.probability, region_of(hypothesis), None
    basis: Literal["loss", "hpd", "probability"] = "probability"
    reject, accept = bool(probability.value < 1 - level), bool(probability.value >= level)
    if losses is not None:
        basis, losses = "loss", (float(losses[0]), float(losses[1]))
        _require_possible(claim, rival)
        rejecting, keeping = np.log(losses) + [g.value_of(x.log_after) for x in (claim, rival)]
        reject = bool(rejecting < keeping - TIED_LOSS)
        accept &= not reject
    elif region and not _is_label(posterior, region.quantity):
        basis, interval = "hpd", hpd(Belief(posterior, region.quantity), level)
        meets, accept = _overlap(region, interval)
        reject, interval = not meets, _unshifted(interval, region.quantity)
    return TestResult(
        probability,
        claim.prior_probability,
        _bayes_factor(claim, rival),
        Constant(np.bool_(reject), None, probability.method),
        rival.probability,
        Constant(np.bool_(accept), None, probability.method),
        basis,
        level,
        losses,
        interval,
        claim.is_point or rival.is_point,
    )


def _bayes_factor(claim: _Claim, rival: _Claim) -> Constant:
    """Missing where a probability is known only to be small; a note then gives the bound."""
    found = g.exp((claim.log_after - claim.log_before) - (rival.log_after - rival.log_before))
    for side, other, word in ((claim, rival, "below"), (rival, claim, "above")):
        chance = side.probability
        if chance.value == 0 and g.error_of(chance) > 0 and g.equals(side.log_after, -np.inf):
            log = (
                np.log(3 * g.error_of(chance))
                - side.log_before
                - other.log_after
                + other.log_before
            )
            bound = float(np.exp(g.value_of(log if side is claim else -log)))
            note = f"The Bayes factor is {word} {bound:.2g}: no draw met one of the two hypotheses."
            return Constant(np.nan, None, g.method_of(chance).noting(note))
    return g.as_constant(found)


def _weigh_both(posterior: Posterior, hypothesis: Node, alternative: Node) -> list[_Claim]:
    """Far in a tail both probabilities round to zero, but not given that one of them holds."""
    events = hypothesis, alternative
    claims = [_weigh(posterior, event) for event in events]
    if any(x.is_point or x.probability.value > 0 or x.prior_probability.value == 0 for x in claims):
        return claims
    either = posterior.given(hypothesis | alternative)
    chances = [_unless(Impossible, partial(either.expect, event)) for event in events]
    return [x._replace(log_after=g.log(p)) for x, p in zip(claims, chances, strict=True)]


def _weigh(posterior: Posterior, event: Node) -> _Claim:
    if not event.is_truth or event.shape:
        raise Problem(
            "type",
            "A hypothesis must be one statement that is true or false.",
            "Write a comparison, such as p <= 0.1; join several with all or any.",
        )
    prior, point = posterior.prior(), _point_of(posterior, event)
    if point is None:
        probability = chance_of(posterior, event)
        before = _unless(Improper, lambda: chance_of(prior, event))
        return _Claim(probability, g.as_constant(before), g.log(probability), g.log(before), False)
    before = _unless(Improper, lambda: _log_density(prior, *point))
    after = g.as_constant(_log_density(posterior, *point))
    nothing = Constant(0.0, 0.0, after.method)
    return _Claim(nothing, nothing, after, before, True)


def _unless(kind: type[Problem], compute: Callable[[], Node]) -> Node:
    """Missing, where this kind of problem stands in the way."""
    try:
        return compute()
    except kind:
        return _MISSING


def _point_of(posterior: Posterior, event: Node) -> tuple[Node, Array] | None:
    """A continuous number and the values that the event allows it, or a vector and its value."""
    equalities = _equalities(event)
    if sum(leaf.size for leaf in equalities) < 2 and (region := region_of(event)):
        values = np.array([high for _, high in region.intervals])
        if not len(values) or any(low < just_below(high) for low, high in region.intervals):
            return None
        law = Belief(posterior, region.quantity).law
        assert law is not None
        has_mass = (
            law.support.discrete or np.isin([g.value_of(a) for a in law.atoms()], values).any()
        )
        return None if has_mass else (region.quantity, values)
    fixed = reduce(Model.given, equalities, Model())
    if fixed.observations or not fixed.seen:
        return None
    values = np.concatenate([g.value_of(value).ravel() for _, value in fixed.seen])
    cells = end_to_end(dict(fixed.seen))
    node = g.take(cells, np.flatnonzero(~np.isnan(values)))
    if any(v.discrete for v in posterior.resolve(node).free) or posterior.expect(event).value > 0:
        return None
    return node, values[~np.isnan(values)]


def _equalities(event: Node) -> list[Node]:
    """The equalities, if the event says that every element of every one of them holds."""
    leaves = [node for node in g.walk([event], lambda n: n.op != "equal") if node.op == "equal"]
    holds = {leaf: g.Variable("holds", leaf.shape) for leaf in leaves}
    plain, count = g.substitute(event, holds), sum(leaf.size for leaf in leaves)
    if plain.free != set(holds.values()) or not 0 < count <= _MAX_FIXED:
        return []
    rows = np.split(1 - np.eye(count, count + 1), np.cumsum([leaf.size for leaf in leaves])[:-1])
    trials = {v: x.reshape(*v.shape, -1) for v, x in zip(holds.values(), rows, strict=True)}
    verdicts = g.evaluate([plain], trials)[0]  # with each element false in turn, then with none
    return leaves if verdicts[-1] and not verdicts[:-1].any() else []


def _log_density(posterior: Posterior, node: Node, values: Array) -> Node:
    belief = Belief(posterior, node)
    log = belief.log_density(g.constant(values))
    if not node.shape and belief.is_smoothed and g.equals(log, -np.inf):
        return _MISSING
    return log if node.shape else g.log_sum_exp(log)


def _require_possible(claim: _Claim, rival: _Claim) -> None:
    for side, name, fate in ((claim, "hypothesis", "reject"), (rival, "alternative", "keep")):
        if side.prior_probability.value == 0:
            raise Problem(
                "value",
                f"The {name} has prior probability zero, so a test with losses would always "
                f"{fate} the hypothesis.",
                "Test a range such as abs(x) < 0.1, or give the point a probability of its own "
                "with a prior such as Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]).",
            )


def _is_label(posterior: Posterior, quantity: Node) -> bool:
    """Whether the quantity is a word or a truth value, for which an HPD region says little."""
    priors = [posterior.prior_of(v) for v in unknowns_in(quantity)]
    is_code = len(priors) == 1 and priors[0] is not None and priors[0].levels is not None
    return quantity.is_truth or (is_code and quantity.op in ("variable", "take"))


def _unshifted(found: Hpd, quantity: Node) -> Hpd:
    """For abs(p - 0.5) < 0.1, the region to show is that of p, not that of p - 0.5."""
    if quantity.op != "subtract" or quantity.args[1].free:
        return found
    intervals, values = (
        None if x is None else g.as_constant(x + quantity.args[1])
        for x in (found.intervals, found.values)
    )
    return found._replace(intervals=intervals, values=values)


def _overlap(region: Region, found: Hpd) -> tuple[bool, bool]:
    """Whether the HPD region meets the hypothesis, and whether it lies wholly inside it."""
    low, high = np.reshape(region.intervals, (-1, 2)).T
    spans = np.zeros((0, 2)) if found.intervals is None else found.intervals.value
    values = np.zeros(0) if found.values is None else found.values.value
    start, stop = spans.T[:, :, None]
    meets = ((low < stop) & (high >= start)).any()
    covered = ((low <= start) & (just_below(stop) <= high)).any(1).all()
    held = ((low < values[:, None]) & (values[:, None] <= high)).any(1)
    return bool(meets or held.any()), bool(covered and held.all())
