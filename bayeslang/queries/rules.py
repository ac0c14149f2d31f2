"""Dominance and minimax, when states, outcomes and actions are all finite.

`risks[k, a, s]` is what taking action a after outcome k adds to the risk in state s.
"""

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.fit import TOLERANCE
from bayeslang.provenance import TIE

_FEW_RULES, _MAX_RULES = 1000, 20_000  # that no other dominates, at any stage
_MAX_NODES = 20_000
_FINITE = 1e200  # a larger risk stands for an infinite one
_SCALE = 1e4  # of the largest risk that the solver sees, whose tolerances are absolute


def undominated(risks: Array) -> Array:
    """The positions of the rows that no other beats somewhere and at least matches everywhere."""
    slack = TIE * np.abs(np.where(np.abs(risks) < _FINITE, risks, 0)).max(0)
    kept = np.ones(len(risks), bool)
    for i in np.argsort(risks.sum(1)):
        if kept[i]:
            kept &= ~((risks >= risks[i] - slack).all(1) & (risks > risks[i] + slack).any(1))
    return np.flatnonzero(kept)


def admissible_rules(risks: Array) -> Array:
    """A row for each, with its action after each outcome."""
    found = _frontier(risks, _MAX_RULES)
    if found is None:
        raise Problem(
            "limit",
            f"More than {_MAX_RULES:,} rules would have to be compared.",
            "Use an experiment with fewer outcomes, or ask for minimax_rule.",
        )
    return found[0]


def minimax_rule(risks: Array) -> Array:
    """The action for each outcome that makes the largest risk least."""
    found = _frontier(risks, _FEW_RULES)
    if found is None:
        return _by_integer_programming(risks)
    rules, totals = found
    return rules[totals.max(1).argmin()]


def _frontier(risks: Array, most: int) -> tuple[Array, Array] | None:
    """The admissible rules and their risks, an outcome at a time: part of one is admissible too."""
    rules, totals = np.zeros((1, 0), int), np.zeros((1, risks.shape[2]))
    for added in risks:
        if len(rules) * len(added) > most:
            return None
        totals = (totals[:, None] + added).reshape(-1, totals.shape[1])
        kept = undominated(totals)
        earlier, action = np.divmod(kept, len(added))
        rules, totals = np.column_stack([rules[earlier], action]), totals[kept]
    return rules, totals


def _by_integer_programming(risks: Array) -> Array:
    from scipy.optimize import milp

    outcomes, actions, states = risks.shape
    flat = risks.reshape(-1, states).T
    allowed = (flat < _FINITE).all(0)
    flat = np.where(allowed, flat, 0)
    flat = flat * (_SCALE / (np.abs(flat).max() or 1))
    one_each = np.pad(np.repeat(np.eye(outcomes), actions, axis=1), ((0, 0), (0, 1)))
    is_choice = np.arange(outcomes * actions + 1) < outcomes * actions  # the last is the worst risk
    found = milp(
        1.0 * ~is_choice,
        integrality=is_choice,
        bounds=(np.where(is_choice, 0, -np.inf), np.append(allowed, np.inf)),
        constraints=[(one_each, 1, 1), (np.column_stack([flat, -np.ones(states)]), -np.inf, 0)],
        options={"mip_rel_gap": TOLERANCE, "node_limit": _MAX_NODES},
    )
    if not found.success:
        raise Problem(
            "limit",
            f"The minimax rule was not settled after trying {_MAX_NODES:,} branches.",
            "Use an experiment with fewer outcomes.",
        )
    return found.x[:-1].reshape(outcomes, actions).argmax(1)
