"""From formulas and options to the statements of a model."""

from __future__ import annotations

import re

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.runtime.context import Context, blaming
from bayeslang.runtime.regression import design, outcomes
from bayeslang.runtime.regression.families import (
    COUNTS,
    FAMILIES,
    INVERSE_LINKS,
    ZERO_PARTS,
)
from bayeslang.runtime.regression.frame import Frame
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.priors import WIDTH, Priors
from bayeslang.runtime.regression.requests import Request
from bayeslang.runtime.regression.right_side import add_terms
from bayeslang.runtime.regression.script import ROWS, Script, column, spelled
from bayeslang.runtime.values import Record


class Lowering:
    """Writes the statements, and runs them in the model at hand."""

    def __init__(self, run: Context, request: Request) -> None:
        self.request, self.family = request, FAMILIES[request.family]
        (formula, scope), others = request.formula, request.others
        right_sides = [each._replace(node=each.node.terms) for each in others.values()]
        written = [request.formula, *right_sides, *request.options.values()]
        self.frame = frame = Frame(run, request.table, written)
        self.options = {name: design.variable(frame, *x) for name, x in request.options.items()}
        if "weights" in self.options:
            frame.weights = outcomes.weights(frame, self.options["weights"])
        self.zero_part = next((part for part in ZERO_PARTS if part in others), "")
        with blaming(formula.outcome.span):
            self.key = design.variable(frame, formula.outcome, scope)
            found = outcomes.coded(frame, self.key, request.family, bool(self.zero_part))
        self.outcome, self.levels = found

        self.script = Script(run, run.prelude)
        self.priors = Priors(self.script, request.priors)
        self.script.give(ROWS, Record(frame.rows))
        self.script.say(f"data n = len({ROWS})")
        self.main = self._main_predictors()
        self.others: dict[str, Predictor] = {}  # of the arguments that have a formula
        self._add_arguments()
        self.priors.require_all_used()
        self._observe()

    def _guess(self) -> Array:
        """The linear predictor of each row as the outcome alone suggests it."""
        link, frame = self.request.link, self.frame
        if link not in ("identity", "log"):
            return np.zeros(frame.size)
        y = self.script.numbers(self.outcome)
        if link == "log":  # with nothing but zeros, as if there had been one count
            return np.full(frame.size, np.log(abs(frame.mean(y)) or 1 / frame.weights.sum()))
        if self.family.is_logged and y.any():  # the zeros of a hurdle say nothing of the rest
            return np.where(y > 0, np.log(y), np.log(y[y > 0]).mean())
        return y

    def _main_predictors(self) -> list[Predictor]:
        """One; or one for each category but the first, if they have no order."""
        kind, found = self.family.outcomes, []
        for part in map(label_text, self.levels[1:]) if kind == "unordered" else [""]:
            found.append(each := Predictor(self.script, self.frame, self.priors, part))
            each.is_main, each.has_cuts = True, kind == "ordered"
            add_terms(each, self.request.formula, self._guess(), self.request.link == "identity")
        return found

    def _add_arguments(self) -> None:
        main, priors = self.main[0], self.priors
        if main.has_cuts:
            law = priors.law("cuts") or f"StudentT(3, 0, {WIDTH})"
            priors.note("cuts, centred" if main.centres.size else "cuts", law)
            self.script.say(f"param cuts[{len(self.levels) - 1}] in ordered ~ {law}")
        if self.zero_part:
            self._add_formula(self.zero_part, 0)
        for name, (default, usual) in self.family.arguments.items():
            if not default:
                is_linear = self.request.link == "identity"
                usual = main.scale if is_linear else self.frame.spread(self.frame.numbers(self.key))
                default = f"Exponential(mean = {spelled(usual)})"
            if name in self.request.others:
                self._add_formula(name, np.log(usual))
            else:
                prior = priors.of_scale(name, priors.law(name) or default)
                self.script.say(f"param {name} {prior}")

    def _add_formula(self, name: str, centre: float) -> None:
        self.others[name] = predictor = Predictor(self.script, self.frame, self.priors, name)
        add_terms(predictor, self.request.others[name], np.full(self.frame.size, centre))
        self.script.say(self._argument_line(name))

    def _argument_line(self, name: str) -> str:
        link = INVERSE_LINKS["logit" if name in ZERO_PARTS else "log"]
        return f"let {name} = {link.format(self.others[name].eta)}"

    @property
    def predictors(self) -> list[Predictor]:
        return [*self.main, *self.others.values()]

    def predictors_of(self, code: str) -> list[Predictor]:
        """Those that `law` or `mean` rests on."""
        words = re.findall(r"\w+", code)
        return [*self.main, *[each for name, each in self.others.items() if name in words]]

    def lines_for_rows(self, code: str, with_groups: bool) -> list[str]:
        """The statements that make the arguments of `law` or `mean` from the rows."""
        predictors = self.predictors_of(code)
        lines = [line for each in predictors for line in each.lines(with_groups)]
        return lines + [self._argument_line(each.part) for each in predictors if not each.is_main]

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
        law, options = self.law, self.options
        if "trials" in options:
            outcomes.require_trials(self.frame, options["trials"], self.key)
        if "censored" in options:
            law = outcomes.censored(self.frame, options["censored"], law)
        clause = f" weights {column(options['weights'])}" if "weights" in options else ""
        self.script.say(f"observe {self.outcome} ~ {law}{clause}")
