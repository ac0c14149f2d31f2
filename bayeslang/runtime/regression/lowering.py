"""From formulas and options to the statements of a model."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.runtime import text
from bayeslang.runtime.context import Context, blaming
from bayeslang.runtime.regression import design, groups, terms
from bayeslang.runtime.regression.coefficients import add_coefficients
from bayeslang.runtime.regression.families import (
    COUNTS,
    FAMILIES,
    INVERSE_LINKS,
    ZERO_PARTS,
    Outcomes,
)
from bayeslang.runtime.regression.frame import Frame
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.priors import WIDTH, Priors
from bayeslang.runtime.regression.requests import Request
from bayeslang.runtime.regression.script import ROWS, Script, column, spelled
from bayeslang.runtime.regression.special_terms import SPECIAL_TERMS, Use
from bayeslang.runtime.values import Label, Quoted, Record, Text
from bayeslang.syntax import tree

_MOST_CATEGORIES = 100  # of an outcome; with more, it is surely a measurement
_SIDES = {"left": -1.0, "none": 0.0, "right": 1.0}


class Lowering:
    """Writes the statements, and runs them in the model at hand."""

    def __init__(self, run: Context, request: Request) -> None:
        self.request, self.family = request, FAMILIES[request.family]
        self.script = script = Script(run, run.prelude)
        written = [request.formula, *_right_sides(request.others), *request.options.values()]
        self.frame = frame = Frame(run, request.table, written)
        self.priors = Priors(script, request.priors)
        script.give(ROWS, Record(frame.rows))
        for name in ("n", "cuts", "sigma", "shape", *ZERO_PARTS):
            script.name(name)
        self.options = {
            name: design.variable(frame, *each) for name, each in request.options.items()
        }
        self.zero_part = next((part for part in ZERO_PARTS if part in request.others), "")
        self.levels: tuple[Label, ...] = ()  # of an outcome that is a category
        self.main: list[
            Predictor
        ] = []  # one for each category but the first, if they have no order
        self.others: dict[str, Predictor] = {}
        self._weigh()
        with blaming(request.formula.node.outcome.span):
            self.key = design.variable(frame, request.formula.node.outcome, request.formula.scope)
            self.outcome = self._outcome()
        script.say(f"data n = len({ROWS})")
        self._add_main()
        self._add_arguments()
        self.priors.require_all_used()
        self._observe()

    def _weigh(self) -> None:
        if key := self.options.get("weights"):
            with blaming(self.request.options["weights"].node.span):
                self.frame.weights = weights = self.frame.numbers(key)
                self._require(weights >= 0, weights, "A weight must be 0 or more")
                if not weights.any():
                    raise Problem("value", "There are no rows to fit: every weight is 0.")

    def _require(self, fits: Array, values: Array, rule: str, hint: str = "") -> None:
        if not fits.all():
            at = fits.argmin()
            message = f"{rule}, but row {self.frame.kept[at] + 1:,} has {values[at]:.10g}."
            raise Problem("value", message, hint)

    def _outcome(self) -> str:
        """The code for its numbers; those of categories count from 1."""
        frame, key, allowed = self.frame, self.key, self.family.outcomes
        code, value = column(key), self.frame.vector(key)
        if not isinstance(allowed, Outcomes):
            self.levels = frame.ranks(key) if allowed == "ordered" else frame.levels(key)
            if len(self.levels) > _MOST_CATEGORIES:
                message = (
                    f"{key} has {len(self.levels):,} categories, of at most {_MOST_CATEGORIES}."
                )
                raise Problem("limit", message, "Group them with cut, or choose another family.")
            return f"codes({code}, {spelled(self.levels)})"
        rule = f"With family = {self.request.family}, {key} must hold {allowed.words}"
        if isinstance(value, Text) and not value.stray:
            if self.request.family != "Bernoulli" or len(levels := frame.levels(key)) > 2:
                hint = "For two words the family is Bernoulli, and for more Categorical."
                raise Problem("type", f"{rule}.", hint)
            self.script.run.notes.append(f"The model is for {key} == {spelled(levels[1])}.")
            return f"{code} == {spelled(levels[1])}"
        y = frame.numbers(key)
        has_zeros = allowed.allows_zero_part and not allowed.test(y[y == 0]).all()
        hint = "To allow zeros, add the formula hurdle ~ 1." * (has_zeros and not self.zero_part)
        self._require(allowed.test(y) | (y == 0) & bool(self.zero_part), y, rule, hint)
        return code

    def _guess(self) -> Array:
        """The linear predictor of each row as the outcome alone suggests it."""
        link, frame = self.request.link, self.frame
        if link not in ("identity", "log"):
            return np.zeros(frame.size)
        y = self._measured()
        if link == "identity":
            return y
        return np.full(frame.size, np.log(abs(frame.mean(y)) or 1 / frame.weights.sum()))

    def _measured(self) -> Array:
        y = self.script.numbers(self.outcome)
        if not self.family.is_logged:
            return y
        return np.log(np.where(y > 0, y, np.exp(np.log(y[y > 0]).mean()) if y.any() else 1))

    def _add_main(self) -> None:
        is_unordered = self.family.outcomes == "unordered"
        for part in map(label_text, self.levels[1:]) if is_unordered else [""]:
            predictor = Predictor(self.script, self.frame, self.priors, part)
            predictor.is_main, predictor.has_cuts = True, self.family.outcomes == "ordered"
            has_units = self.request.link == "identity"
            _add_terms(predictor, self.request.formula, self._guess(), has_units)
            self.main.append(predictor)
        if self.family.outcomes == "ordered":
            law = self.priors.law("cuts") or f"StudentT(3, 0, {WIDTH})"
            self.priors.note("cuts, centred" if self.main[0].centres.size else "cuts", law)
            self.script.say(f"param cuts[{len(self.levels) - 1}] in ordered ~ {law}")

    def _add_arguments(self) -> None:
        usual = dict.fromkeys(filter(None, [self.zero_part]), 0.0)
        for name, argument in self.family.arguments.items():
            has_units = self.request.link == "identity"
            scale = self.main[0].scale if has_units else self.frame.spread(self._measured())
            if name in self.request.others:
                usual[name] = np.log(argument.usual if argument.prior else scale)
            else:
                law = (
                    self.priors.law(name)
                    or argument.prior
                    or f"Exponential(mean = {spelled(scale)})"
                )
                self.script.say(f"param {name} {self.priors.of_scale(name, law)}")
        for name, centre in usual.items():
            self.others[name] = predictor = Predictor(self.script, self.frame, self.priors, name)
            _add_terms(predictor, self.request.others[name], np.full(self.frame.size, centre))
            self.script.say(self._argument_line(name))

    def _argument_line(self, name: str) -> str:
        link = INVERSE_LINKS["logit" if name in ZERO_PARTS else "log"]
        return f"let {name} = {link.format(self.others[name].eta)}"

    @property
    def predictors(self) -> list[Predictor]:
        return [*self.main, *self.others.values()]

    def lines_for_rows(self, with_groups: bool) -> list[str]:
        """The statements that make the arguments of `law` from the rows."""
        lines = [line for each in self.predictors for line in each.lines(with_groups)]
        return lines + [self._argument_line(name) for name in self.others]

    def _filled(self, template: str) -> str:
        eta, link = ", ".join(each.eta for each in self.main), self.request.link
        trials = column(self.options.get("trials", ""))
        mean = INVERSE_LINKS[link].format(eta)
        return template.format(eta=eta, mean=mean, link=link, trials=trials)

    @property
    def _is_cut_at_zero(self) -> bool:
        return self.zero_part == "hurdle" and self.family.outcomes is COUNTS

    @property
    def law(self) -> str:
        law, part = self._filled(self.family.law), self.zero_part
        if not part:
            return law
        rest = f"Truncated({law}, 1, inf)" if self._is_cut_at_zero else law
        shares = f"{part}, 1 - {part}"
        weights = f"columns({shares})" if self.script.value(part).shape else f"[{shares}]"
        return f"Mixture({weights}, [Point(0), {rest}])"

    @property
    def mean(self) -> str:
        mean = self._filled(self.family.mean)
        if self._is_cut_at_zero:
            mean += f" / -expm1(logpdf({self._filled(self.family.law)}, 0))"
        return f"(1 - {self.zero_part}) * {mean}" if self.zero_part else mean

    def _observe(self) -> None:
        law = self.law
        if key := self.options.get("censored"):
            with blaming(self.request.options["censored"].node.span):
                law = f"Censored({law}, {self._flags(key)})"
        if key := self.options.get("trials"):
            trials, y = self.frame.numbers(key), self.script.numbers(self.outcome)
            self._require(COUNTS.test(trials), trials, f"The trials must be {COUNTS.words}")
            self._require(y <= trials, y, f"{self.key} cannot exceed the trials")
        weights = f" weights {column(self.options['weights'])}" if "weights" in self.options else ""
        self.script.say(f"observe {self.outcome} ~ {law}{weights}")

    def _flags(self, key: str) -> str:
        value = self.frame.vector(key)
        found = text.distinct_labels(value)
        sides: dict[str, Label] = {x: x for x in _SIDES} if isinstance(value, Text) else {**_SIDES}
        if self.family.outcomes == "unordered" or not set(found) <= set(sides.values()):
            hint = (
                'It is true, 1 or "right" where the value is at least y, and -1 or "left" at most.'
            )
            raise Problem("value", f"censored cannot be {text.listing(found)} here.", hint)
        used = [side for side in ("left", "right") if sides[side] in found]
        flags = [f"{side} = {column(key)} == {spelled(sides[side])}" for side in used]
        return ", ".join(flags) or "right = false"


def _right_sides(formulas: dict[str, Quoted]) -> list[Quoted]:
    return [each._replace(node=each.node.terms) for each in formulas.values()]


def _add_terms(to: Predictor, formula: Quoted, guess: Array, has_units: bool = False) -> None:
    frame, scope = to.frame, formula.scope
    plain, special = _sorted_out(terms.with_intercept(formula.node.terms))
    for node in special.pop("offset", []):
        with blaming(node.span):
            key = design.variable(frame, design.arguments_of(node, "offset(e)")["e"], scope)
            guess = guess - frame.numbers(key)
            to.summands.append(column(key))
    to.centre, to.scale = float(frame.mean(guess)), frame.spread(guess) if has_units else 1.0
    if to.has_cuts:
        plain = {terms.INTERCEPT: ()} | plain
    columns = design.columns_of(frame, plain, scope)
    to.terms += [[design.variable(frame, node, scope) for node in term] for term in plain.values()]
    varying = special.pop("|", [])
    for node in chain(*special.values()):
        signature, definition = SPECIAL_TERMS[word := terms.word_of(node)]
        with blaming(node.span):
            columns += definition(Use(to, scope, word, design.arguments_of(node, signature))) or []
    add_coefficients(to, columns)
    for node in varying:
        with blaming(node.span):
            if any(_sorted_out(terms.expanded(side))[1] for side in (node.left, node.right)):
                raise Problem("type", "Only plain terms and columns can stand around a |.")
            groups.add_effects(to, node, scope)
    to.script.say(to.lines()[-1])


def _sorted_out(whole: terms.Terms) -> tuple[terms.Terms, dict[str, list[Any]]]:
    """The plain terms; and the others by their word, which is | for those that vary by group."""
    plain, special = dict(whole), defaultdict(list)
    for names, term in whole.items():
        for node in term:
            word = "|" if isinstance(node, tree.Binary) else terms.word_of(node)
            if word not in ("|", "offset", *SPECIAL_TERMS):
                continue
            if len(term) > 1:
                hint = "For a curve in each group, write g + s(x, by = g)."
                raise Problem("type", "This cannot be part of an interaction.", hint, node.span)
            special[word] += plain.pop(names)
    return plain, special
