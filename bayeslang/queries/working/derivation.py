"""Which working a quantity gets: a table, a mixture's new weights, or an update in letters."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from bayeslang import graph as g
from bayeslang.distributions import Member
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.limited import Truncated
from bayeslang.errors import Impossible, Improper, Problem
from bayeslang.graph import Constant, Node, Variable
from bayeslang.inference.model import Model, Prior, Unknown, label_of, label_text
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.belief import Belief
from bayeslang.queries.decisions import Decision
from bayeslang.queries.dependence import unknowns_in
from bayeslang.queries.working.letters import Expr, Letters, Unwritable
from bayeslang.queries.working.update import Update, family_in_numbers
from bayeslang.queries.working.writing import Line, Listing, line, numbers, table, words_in_latex

_MOST_ROWS = 200  # values of a quantity that get a table; with more, its kernel says more
_MOST_STATES = 8  # columns of a table of losses


class Working(NamedTuple):
    lines: list[Line]
    steps: list[str]
    latex: str
    posterior: Belief | None = None
    table: Any = None  # the quantity's values, and the columns of Bayes's rule by name
    prior_shape: Callable[[Node], Node] | None = None

    @staticmethod
    def of(lines: list[Line], *fields: Any) -> Working:
        rows = [f"&{words_in_latex(each.label)} && {each.latex}" for each in lines]
        latex = "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
        return Working(lines, [f"{each.label}: {each.text}" for each in lines], latex, *fields)


def working(belief: Belief, name: str) -> Working:
    posterior, node, found = belief.posterior, belief.node, None
    update, shape = Update(posterior, node), partial(_prior_shape, posterior, node)
    prior = posterior.prior_of(node) if isinstance(node, Unknown) else None
    is_forecast = isinstance(node, Unknown) and node.is_prediction and bool(update.forecasts)
    values = None if is_forecast and update.priors else _values(belief)
    if values is not None:
        found = _bayes_table(update, values)
        labels = [_label(belief.levels, x) for x in found[0]]
        lines = [_table("Bayes's rule", name, labels, found[1])]
    elif isinstance(prior, Mixture) and not (prior.free or node.shape):
        lines = _mixture(update, prior)
    else:
        lines = update.lines()
        try:
            lines += [*update.eliminations(), *_conclusion(update, belief, name, is_forecast)]
        except Improper as problem:
            return Working.of([*lines, line("posterior", "{}", problem.message)], None, None, shape)
    return Working.of(lines, belief, found, shape)


def _label(levels: tuple[str, ...] | None, value: float) -> str:
    return label_text(label_of(value, levels))


def _values(belief: Belief) -> g.Array:
    """Of one quantity that has few; otherwise None."""
    resolved = belief.posterior.prior().resolve(belief.node)
    if belief.shape or not g.is_discrete(resolved) or not np.isfinite(resolved.bounds).all():
        return None
    support = Belief(belief.posterior.prior(), belief.node).support
    return support.enumerate() if support.count <= _MOST_ROWS else None


def _under(posterior: Posterior, model: Model) -> Posterior:
    """For a model that has the statements of its `model` blocks already."""
    return posterior.with_model(model._replace(unknowns=tuple(unknowns_in(*model.free))))


def _evidence(update: Update, prior: Prior | None = None) -> Node:
    """Of the data that bear on the quantity, up to the constants of improper priors."""
    posterior = update.posterior
    model = update.resolver.model._replace(
        observations=tuple(update.observations), seen=tuple(update.seen)
    )
    narrowed = _under(posterior, model.with_prior(prior) if prior else model)
    try:
        return g.exp(narrowed.log_evidence(is_relative=True))
    except Impossible:
        return g.constant(0)


def _columns(prior: Node, product: Node, posterior: Node) -> dict[str, Node]:
    return {
        "prior": prior,
        "likelihood": product / prior,
        "product": product,
        "posterior": posterior,
    }


def _bayes_table(update: Update, values: g.Array) -> tuple[g.Array, dict[str, Node]]:
    """Values that the prior rules out get no row."""
    prior = update.posterior.prior().expect(g.equal(update.node, values))
    kept = np.flatnonzero(prior.value > 0)
    after = update.posterior.expect(g.equal(update.node, values[kept]))
    return values[kept], _columns(g.take(prior, kept), after * _evidence(update), after)


def _table(label: str, name: str, rows: list[str], columns: dict[str, Node]) -> Line:
    cells = np.array([g.value_of(column) for column in columns.values()]).T
    body = [[row, *map(numbers, values)] for row, values in zip(rows, cells, strict=True)]
    prior, _, product, posterior = map(numbers, cells.sum(0))
    return table(label, [name, *columns], [*body, ["sum", prior, "", product, posterior]])


def _mixture(update: Update, prior: Mixture) -> list[Line]:
    """Each component is updated by itself, and weighed by how well it predicted the data."""
    posterior, node, lines = update.posterior, update.node, []
    model = posterior.whole_model([node])[1]
    alone = [Prior(node, part) for part in prior.parts]
    product = prior.weights * g.stack([_evidence(update, each) for each in alone])
    weights = product / g.total(product)
    parts: list[Expr] = []
    update_shown: list[Line] = []  # that of one component, which the others are like
    for i, (part, each) in enumerate(zip(prior.parts, alone, strict=True)):
        if not g.value_of(weights)[i]:
            continue
        after = Belief(_under(posterior, model.with_prior(each)), node)
        if not (update_shown or isinstance(part, Point)):
            own = Update(after.posterior, node)
            update_shown = [*own.lines(), *own.eliminations()]
        before = family_in_numbers(part)
        law = before if isinstance(part, Point) else _law(after)
        lines.append(line(f"component {i + 1}", "{} {} {}", before, " becomes ", law))
        parts += [
            numbers(g.value_of(weights)[i]),
            f"component {i + 1}" if isinstance(law, str) else law,
        ]
    rows = [str(i + 1) for i in range(len(alone))]
    lines.append(_table("weights", "component", rows, _columns(prior.weights, product, weights)))
    return [
        *update_shown,
        *lines,
        line("posterior", " + ".join(["{} × {}"] * (len(parts) // 2)), *parts),
    ]


def _law(belief: Belief) -> Expr:
    if isinstance(belief.law, Member | Truncated):
        return family_in_numbers(belief.law)
    if (values := _values(belief)) is not None and len(values) <= _MOST_STATES:
        chances = belief.posterior.expect(g.equal(belief.node, values)).value
        pairs = zip(values, chances, strict=True)
        return ", ".join(f"{_label(belief.levels, x)} with probability {p:.6g}" for x, p in pairs)
    return f"no named family; the method is {belief.method}"


def _conclusion(update: Update, belief: Belief, name: str, is_forecast: bool) -> list[Line]:
    x, law = update.letters.unknowns.get(name, sympy.Symbol(name)), _law(belief)
    lines = []
    if is_forecast and (causes := [u for prior in update.priors for u in prior.cells]):
        if len(causes) == 1:
            cause = Belief(belief.posterior, causes[0])
            symbol = update.letters.formula(causes[0])
            lines.append(_stated("posterior", symbol, _law(cause)))
        else:
            symbol = Listing(*map(update.letters.formula, causes))
        term = "f({0} | {2}) π({2} | {1})"
        is_sum = all(map(belief.posterior.is_discrete, causes))
        template = "f({0} | {1}) = " + (f"∑ {term}" if is_sum else f"∫ {term} d({{2}})")
        lines.append(line("average", template, x, "data", symbol))
    if update.result is not None and update.result.name == belief.name:
        return [line("posterior", "{} = {}", update.result, law)]
    return [*lines, _stated("predictive" if is_forecast else "posterior", x, law)]


def _stated(label: str, x: Expr, law: Expr) -> Line:
    return line(label, "{} | {}" + (": {}" if isinstance(law, str) else " ~ {}"), x, "data", law)


def _prior_shape(posterior: Posterior, node: Node, x: Node) -> Node:
    """The prior density; without its constant, if it is only a shape."""
    resolver, v = posterior.resolver([node]), posterior.resolve(node)
    if x.shape[x.ndim - node.ndim :] != node.shape:
        raise Problem("type", "The argument of prior_shape must be a value of the quantity.")
    if isinstance(v, Variable) and (piece := resolver.piece_of(v)).free == {v}:
        log = g.add_all([*piece.terms, g.constant(piece.constant)])
        outside = g.total(~piece.supports[v].contains(x), range(-node.ndim, 0))
        return g.where(outside > 0, 0.0, g.exp(g.for_each_element(log, {v: x})))
    return g.exp(Belief(posterior.prior(), node).log_density(x))


def working_of_decision(decision: Decision) -> Working:
    """The loss of each action in each state, if those are few, and its expectation."""
    posterior, losses = decision.posterior, decision.loss_functions()
    noun = "utility" if decision.is_utility else "loss"
    names = [_action(action) for action in losses]
    expected = [numbers(posterior.expect(loss).value) for loss in losses.values()]
    state, lines = decision.state, []
    levels = getattr(state, "levels", None)
    values = None if state is None else _values(Belief(posterior, state))
    if state is not None and values is not None and len(values) <= _MOST_STATES:
        chances = posterior.expect(g.equal(state, values)).value
        rows = [["probability", *map(numbers, chances), ""]]
        for name, loss, mean in zip(names, losses.values(), expected, strict=True):
            each = g.value_of(g.vectorise(loss, {state: g.constant(values)}))
            rows.append([name, *map(numbers, each), mean])
        header = [state.name, *[_label(levels, x) for x in values], f"expected {noun}"]
        lines.append(table(noun, header, rows))
    else:
        letters = Letters({})
        for name, loss, mean in zip(names, losses.values(), expected, strict=True):
            formula: Expr = noun
            with suppress(Unwritable):
                formula = letters.formula(loss)
            lines.append(line(name, "E({}) = {}", formula, mean))
    best = f"the {'highest' if decision.is_utility else 'lowest'} expected {noun}"
    return Working.of([*lines, line("choose", "{}", f"{_action(decision.action)}, with {best}")])


def _action(action: str | float | Constant) -> str:
    if isinstance(action, Constant):
        return ", ".join(f"{x:.6g}" for x in action.value.ravel())
    return label_text(action)
