"""What a planned experiment is expected to tell: mutual information, and Fisher's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.positive import HalfNormal, LogNormal
from bayeslang.distributions.real import Normal
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.joint import end_to_end, listed
from bayeslang.inference.model import Unknown, cells_of
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.resolving.jeffreys import fisher_information
from bayeslang.provenance import EXACT
from bayeslang.queries.belief import Belief
from bayeslang.queries.dependence import (
    are_independent,
    cells_read,
    law_given,
    passes_through,
    unknowns_in,
)
from bayeslang.queries.divergence import kl
from bayeslang.queries.experiments import Experiment, Laws
from bayeslang.queries.nuisance import crossed_states
from bayeslang.queries.outcomes import SLICES, Table, grouped, sharpened, sliced
from bayeslang.queries.states import states_of

_MAX_GAUSSIAN = 2000
_WORST_ERROR = 0.25  # nats; past this, the states are too few to tell the outcomes apart
_NOISELESS = 1e-10  # unexplained variance, too faint for a covariance to show
_LEAST_SD = 1e-150  # whose square is still a float
_REPEATED = 1e-14  # for each element, an eigenvalue of the correlations that is only rounding
_BULK = 1e-10  # the least weight of the states on which a function must be monotone
_FEW_VALUES = 8 * SLICES  # of a drawn quantity, that each get a group of their own


def information(posterior: Posterior, quantity: Node, experiment: Node) -> Constant:
    """The mutual information, in nats (Lindley 1956)."""
    plan = Experiment(posterior, experiment, [quantity])
    if are_independent(posterior, unknowns_in(quantity), unknowns_in(experiment)):
        return Constant(0.0, 0.0, EXACT)
    if (found := _of_gaussians(posterior, quantity, plan.node)) is not None:
        return found
    quantity = _simplest(posterior, quantity)
    if _settles_likelihood(posterior, quantity, plan):
        found = _about_the_states(posterior, plan)
    if found is None:
        found = _despite_nuisance(posterior, quantity, plan)
    if not quantity.shape and cells_of(quantity):
        before = Belief(posterior, quantity)
        found = plan.improved(found, posterior, lambda after: kl(Belief(after, quantity), before))
    if not found.error < _WORST_ERROR:
        raise Problem(
            "unreliable",
            f"The experiment tells too much to be measured: about {found.value:.2g} nats or more.",
            "Ask about one parameter at a time, or use fisher for a large experiment.",
        )
    return Constant(found.value.clip(0), found.error, found.method)


def _of_gaussians(posterior: Posterior, quantity: Node, seen: Node) -> Constant | None:
    both = end_to_end([quantity, seen])
    priors = [posterior.prior_of(v) for v in unknowns_in(seen)]
    is_normal = all(p and p.family in (Normal, MvNormal, LogNormal, HalfNormal) for p in priors)
    if both.size > _MAX_GAUSSIAN or not is_normal:
        return None
    belief = Belief(posterior, both)
    if belief.law is None or belief.law.family not in (Normal, MvNormal):
        return None
    cov, k = g.value_of(belief.law.covariance()), quantity.size
    coupling = _whitener(cov[:k, :k]).T @ cov[:k, k:] @ _whitener(cov[k:, k:])
    explained = np.linalg.svd(coupling, compute_uv=False) ** 2  # the canonical correlations
    if (explained > 1 - _NOISELESS).any():
        return Constant(np.inf, 0.0, belief.method) if quantity.free & seen.free else None
    return Constant(-np.log1p(-explained).sum() / 2, 0.0, belief.method)


def _whitener(cov: Array) -> Array:
    """Columns that make independent standard values of a vector, whose elements may repeat."""
    sds = np.sqrt(np.diag(cov)).clip(_LEAST_SD)
    spreads, axes = np.linalg.eigh(cov / np.outer(sds, sds))
    kept = spreads > _REPEATED * len(cov)
    return axes[:, kept] / np.outer(sds, np.sqrt(spreads[kept]))


def _simplest(posterior: Posterior, quantity: Node) -> Node:
    """A monotone function of one continuous parameter tells as much as the parameter."""
    unknown, *others = unknowns_in(quantity)
    if others or quantity.shape or unknown.shape or quantity is unknown:
        return quantity
    states = states_of(posterior, [unknown])
    bulk = np.flatnonzero(states.weights > _BULK)
    x, y = (states.evaluate(node)[bulk] for node in (unknown, quantity))
    steps = np.diff(y[np.unique(x, return_index=True)[1]])
    return unknown if (steps > 0).all() or (steps < 0).all() else quantity


def _settles_likelihood(posterior: Posterior, quantity: Node, plan: Experiment) -> bool:
    """Whether it does, perhaps once the plan has the other parameters integrated out."""
    if not plan.laws:
        return False
    cells = cells_read(quantity) if cells_of(quantity) else set()
    if cells >= cells_read(plan.log_likelihood) or passes_through([plan.log_likelihood], quantity):
        return True
    whole = set(unknowns_in(quantity))
    if len(cells) < sum(v.size for v in whole):
        return False
    if (law := law_given(posterior, plan.reading, whole)) is not None:
        plan.laws = [(plan.reading, law)]
    return law is not None


def _about_the_states(posterior: Posterior, plan: Experiment) -> Constant | None:
    """About all that the likelihood depends on, if the outcomes can be weighed by it."""
    plan.stakes = []
    if (first := plan.weighed(posterior)) is None:
        return None

    def measure(fineness: int) -> tuple[Constant, Table]:
        table = first if fineness == 1 else plan.table(posterior, plan.states(posterior, fineness))
        return table.measure(_gains), table

    return sharpened(measure)


def _gains(table: Table, groups: Array = None) -> Array:
    """How far each outcome moves the belief about the states, or about their groups."""
    after, before = table.given, table.states.weights
    if groups is not None:
        add = g.Grouping(groups, groups.max() + 1)
        after, before = add(after.T).T, add(before[:, None])[:, 0]
    return np.where(after > 0, after * np.log(after / before), 0).sum(1)


def _despite_nuisance(posterior: Posterior, quantity: Node, plan: Experiment) -> Constant:
    """Group the states by the quantity's value, or else by its quantiles."""
    plan.stakes = [quantity]
    is_discrete = posterior.is_discrete(quantity)
    can_cross = not is_discrete and cells_of(quantity) and plan.has_likelihood
    crossed = crossed_states(posterior, quantity, plan) if can_cross else None
    table = plan.table(posterior, crossed)
    values = table.states.evaluate(quantity)
    groups = grouped(values)[1]
    is_few = groups.max() < _FEW_VALUES or table.states.method.is_exact
    if table.states is crossed or (is_discrete and is_few):
        return table.measure(partial(_gains, groups=groups))
    if quantity.shape:
        raise Problem(
            "limit",
            "The information about this vector cannot be separated from that about the rest.",
            "Ask about one number, or about all the parameters that the experiment depends on.",
        )
    groups = sliced(values, table.states.weights)[1]
    found = table.measure(partial(_gains, groups=groups))
    # Slices of twice the width lose four times as much, which tells what these ones lose.
    lost = found.value - _gains(table, groups // 2) @ table.chances
    return Constant(found.value + lost / 3, found.error + abs(lost), found.method)


def fisher(posterior: Posterior, experiment: Node, parameters: Node, point: Array) -> Constant:
    """A matrix for a vector of parameters, and a number for one."""
    cells = cells_of(parameters)
    if cells is None or parameters.ndim > 1:
        hint = "Write fisher(y, [a, b], [1, 2])."
        raise Problem("type", "fisher needs a list of parameters.", hint)
    if np.size(point) != parameters.size:
        raise Problem("type", f"The point needs {parameters.size} values, one for each parameter.")
    at = Variable("point", (parameters.size,))
    values, fixed = _in_terms_of(at, cells), {at: g.constant(np.ravel(point).astype(float))}
    laws = _laws_given(posterior, experiment, set(values))
    for _, law in laws:
        _require_in_range(law, {v: g.substitute(x, fixed) for v, x in values.items()})
    parts = [fisher_information(law.substitute(values), part.shape, [at]) for part, law in laws]
    matrix = g.value_of(g.substitute(g.add_all(parts), fixed))
    if np.isnan(matrix).any():
        raise Problem(
            "undefined",
            "The Fisher information does not exist at this point.",
            "Take a point inside the domain, and list every element that matters.",
        )
    return Constant(matrix.reshape(parameters.shape * 2) + 0.0, 0.0, EXACT)


def _in_terms_of(point: Variable, cells: Sequence[tuple[Unknown, Array]]) -> dict[Unknown, Node]:
    """Each unknown, with the point's elements in the listed cells and NaN in the others."""
    places, start = {v: np.full(v.size, point.size) for v, _ in cells}, 0
    for v, flat in cells:
        places[v][flat], start = start + np.arange(len(flat)), start + len(flat)
    padded = g.concatenate([point, g.constant([np.nan])])
    return {v: g.reshape(g.take(padded, place), v.shape) for v, place in places.items()}


def _laws_given(posterior: Posterior, experiment: Node, parameters: set[Unknown]) -> Laws:
    plan = Experiment(posterior, experiment, [], whole=True)
    laws = plan.laws if plan.has_likelihood else []
    if missing := [v.name for v in unknowns_in(plan.log_likelihood) if v not in parameters]:
        law = law_given(posterior, experiment, parameters)
        laws = [] if law is None else [(experiment, law)]
    if not laws or not all(parameters.issuperset(law.free) for _, law in laws):
        raise Problem(
            "value",
            f"The distribution of this experiment also depends on {listed(missing)}."
            if missing
            else "The likelihood of this experiment is not known.",
            "Give a predict variable, and list every parameter that it depends on.",
        )
    return laws


def _require_in_range(law: Distribution, point: dict[Unknown, Node]) -> None:
    for need in law.requirements():
        value, (low, high) = g.substitute(need.value, point), need.bounds
        if not value.free and (value.bounds[0] < low or value.bounds[1] > high):
            message = f"At this point the {need.argument} of {need.family} is out of its range."
            raise Problem("value", message, "Take a point inside the domain.")
