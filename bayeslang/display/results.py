"""The answers of queries that have fields: a table, and a verdict in a sentence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslang.display.layout import GAP, ends, fields, table
from bayeslang.display.naming import listed_in
from bayeslang.display.numbers import DIGITS, digits_apart, number, percent
from bayeslang.display.phrases import figure, hpd_phrase, level, origin_of, phrase
from bayeslang.display.summaries import method_lines
from bayeslang.display.terminal import Terminal
from bayeslang.errors import Problem, Span, counted
from bayeslang.graph import Constant, error_of
from bayeslang.inference.joint import listed
from bayeslang.inference.model import label_text
from bayeslang.provenance import TIE, Provenance
from bayeslang.runtime.values import Items, Labelled, Result

if TYPE_CHECKING:
    from bayeslang.queries.hypotheses import TestResult
    from bayeslang.queries.steps import Steps

_DIGITS = 4  # a field, asked for by name, gives more
_MOST_ROWS = 30


class _Sheet:
    """Lines being written, and the inferred numbers that went into them."""

    def __init__(self, terminal: Terminal, span: Span | None = None) -> None:
        self.terminal, self.span = terminal, span
        self.lines: list[str] = []
        self.numbers: list[Constant] = []

    def figure(self, value: Any, at: tuple[int, ...] = (), digits: int = _DIGITS) -> str:
        if not isinstance(value, Constant):
            return str(value)
        self.numbers.append(value)
        return phrase(value) if value.ndim > len(at) else figure(value, at, digits)

    def finished(self, method: Provenance | None = None) -> list[str]:
        origin = origin_of(Items(tuple(self.numbers)), method)
        return self.lines + method_lines(origin, self.terminal)

    def say(self, sentence: str) -> None:
        self.lines += self.terminal.wrap(sentence, "strong")

    def table(self, header: list[str] | None, count: int, row: Callable[[int], list[str]]) -> None:
        rows = [None if i is None else row(i) for i in ends(count, _MOST_ROWS)]
        gap = [GAP] * len(rows[0] or []) if rows else []
        self.lines += table(header, [cells or gap for cells in rows], self.terminal)

    def fields(self, report: Any, meanings: dict[str, str], digits: int = _DIGITS) -> None:
        """Fields that are computed when read; one that cannot be shows why not."""
        pairs = []
        for name, meaning in meanings.items():
            try:
                value = getattr(report, name)
                each = value if type(value) is list else [value]
                text = ", ".join(self.figure(x, digits=digits) for x in each)
                pairs.append((name, f"{text}  ({meaning})" if meaning else text))
            except Problem as problem:
                pairs.append((name, f"{problem.kind}: {problem.message}"))
        self.lines += fields(pairs, self.terminal)


def result_lines(
    result: Result, terminal: Terminal, method: Provenance | None = None, span: Span | None = None
) -> list[str]:
    sheet = _Sheet(terminal, span)
    _WRITERS[result.kind](sheet, result)
    return sheet.finished(method)


def hpd_lines(results: Sequence[Result], names: Sequence[str], terminal: Terminal) -> list[str]:
    """The regions of a vector's elements, as one table."""
    sheet, regions = _Sheet(terminal), [result.report for result in results]
    sheet.numbers += [r.values if r.intervals is None else r.intervals for r in regions]
    header = ["", f"{percent(regions[0].level)} HPD"]
    sheet.table(header, len(regions), lambda i: [names[i], hpd_phrase(regions[i], _DIGITS)])
    return sheet.finished()


def _hpd(sheet: _Sheet, result: Result) -> None:
    region = result.report
    sheet.numbers.append(region.values if region.intervals is None else region.intervals)
    subject = f" of {result.subject}" if result.subject else ""
    sentence = f"{percent(region.level)} HPD{subject}: {hpd_phrase(region)}"
    if abs(region.probability.value - region.level) > 5e-4:
        sentence += f", with probability {sheet.figure(region.probability)}"
    sheet.say(sentence)


def _region(sheet: _Sheet, result: Result) -> None:
    subject = f" of {result.subject}" if result.subject else ""
    sheet.say(f"{percent(result.report.level)} joint HPD region{subject}")
    sheet.fields(result.report, {"volume": "", "threshold": "the density on its boundary"})


def _test(sheet: _Sheet, result: Result) -> None:
    test: TestResult = result.report
    sheet.say(_verdict(test, result.subject or "the hypothesis", sheet))
    names = {"probability": "", "prior_probability": "", "bayes_factor": _strength(test)}
    sheet.fields(test, names)


def _verdict(test: TestResult, hypothesis: str, sheet: _Sheet) -> str:
    rejects = bool(test.reject.value)
    verdict = f"{'Reject' if rejects else 'Do not reject'} {hypothesis}"
    if test.losses is not None:
        rejecting = sheet.figure(test.probability * test.losses[0])
        keeping = sheet.figure(test.alternative_probability * test.losses[1])
        return f"{verdict}: the expected loss is {rejecting} if rejected and {keeping} if kept."
    if test.hpd is not None:
        meets = "contains" if test.is_point else "overlaps"
        relation = "excludes" if rejects else "lies within" if test.accept.value else meets
        region = f"the {percent(test.level)} HPD region, {hpd_phrase(test.hpd, _DIGITS)},"
        return f"{verdict}: {region} {relation} it."
    relation = "below" if rejects else "at least"
    return f"{verdict}: its probability is {relation} {percent(1 - test.level)}."


def _strength(test: TestResult) -> str:
    factor = float(test.bayes_factor.value)
    if np.isnan(factor):
        return "not defined under this prior"
    if abs(factor - 1) < 1e-3:
        return "the data favour neither side"
    side = "the hypothesis" if factor > 1 else "the alternative"
    return f"the data favour {side}{'; a ratio of densities' * test.is_point}"


def _decision(sheet: _Sheet, result: Result) -> None:
    decision = result.report
    noun = "expected utility" if decision.is_utility else "expected loss"
    try:
        _best_action(sheet, decision, noun)
    except Problem as problem:  # a rule may exist where the prior alone settles nothing
        if decision.experiment is None:
            raise
        sheet.say(f"No action is best without the experiment. {problem.message}")
    if "outcomes" in decision.fields and (outcomes := decision.outcomes):
        levels = result.levels.get("rule")

        def row(i: int) -> list[str]:
            outcome = level(levels, float(outcomes[i].value)) if levels else phrase(outcomes[i])
            return [outcome, sheet.figure(decision.rule(outcomes[i]))]

        sheet.say("With the experiment, choose by its outcome.")
        sheet.table(["outcome", "rule"], len(outcomes), row)
    elif steps := _thresholds(decision):
        sheet.say("With the experiment, choose by its outcome.")
        name = result.subject if steps.quantity is decision.experiment else f"sum({result.subject})"
        actions, ranges = list(decision.loss_functions()), _ranges(name, steps)
        rows = [[x, label_text(actions[i])] for x, i in zip(ranges, steps.labels, strict=True)]
        sheet.table(["outcome", "rule"], len(rows), rows.__getitem__)
    meanings = {
        "evpi": "the value of knowing the truth before acting",
        "admissible": "not dominated by another action",
        "minimax": "best in the worst case",
        "bayes_risk": f"the {noun} when acting on the experiment",
        "evsi": "the value of the experiment",
        "minimax_risk": "of the rule that is best in the worst case",
    }
    sheet.fields(decision, {name: m for name, m in meanings.items() if name in decision.fields})


def _thresholds(decision: Any) -> Steps | None:
    from bayeslang.queries.foresight import thresholds

    if decision.experiment is None or not decision.is_named or not decision.method.is_deterministic:
        return None
    try:
        return thresholds(decision)
    except Problem:  # the rest of the decision stands without them
        return None


def _ranges(name: str, steps: Steps) -> list[str]:
    cuts = [number(cut, digits=DIGITS) for cut in steps.cuts]
    inner = [f"{low} < {name} <= {high}" for low, high in pairwise(cuts)]
    return [f"{name} <= {cuts[0]}", *inner, f"{name} > {cuts[-1]}"] if cuts else ["any"]


def _best_action(sheet: _Sheet, decision: Any, noun: str) -> None:
    action, expected = sheet.figure(decision.action), decision.expected
    opening = "Choose" if decision.experiment is None else "Without the experiment, choose"
    best = f"{opening} {action}: it has the {'highest' if decision.is_utility else 'lowest'} {noun}"
    if not isinstance(expected, dict):
        return sheet.say(f"{best}, {sheet.figure(expected)}.")
    actions, values = list(expected), list(expected.values())
    sizes = [float(value.value) for value in values]
    top = values[int(np.argmax(sizes) if decision.is_utility else np.argmin(sizes))]
    tied = [label_text(a) for a, x in expected.items() if _are_tied(x, top)]
    sheet.say(f"{best}." + f" It is a tie between {listed(tied)}." * (len(tied) > 1))
    digits = digits_apart(min(sizes), max(sizes), _DIGITS)

    def row(i: int) -> list[str]:
        return [label_text(actions[i]), sheet.figure(values[i], digits=digits)]

    return sheet.table(["action", noun], len(actions), row)


def _are_tied(first: Constant, second: Constant) -> bool:
    """Whether they differ by no more than their errors."""
    slack = error_of(first) + error_of(second)
    return bool(np.isclose(first.value, second.value, rtol=TIE, atol=slack))


def _score(sheet: _Sheet, result: Result) -> None:
    score = result.report
    noun = "group" if isinstance(score.pointwise, Labelled) else "row"
    title = result.subject or result.kind.upper()
    sheet.say(f"{title} over {counted(score.pointwise.shape[0], noun)}")
    meanings = {
        "elpd": "the expected log predictive density; higher is better",
        "se": f"its standard error over the {noun}s",
        "effective_parameters": "",
    }
    sheet.fields(score, meanings, _digits_for(score.elpd))


def _digits_for(scores: Constant) -> int:
    """Scores matter by their differences, so they keep a decimal however large they are."""
    return max(_DIGITS, len(f"{np.abs(scores.value).max():.0f}") + 1)


def _comparison(sheet: _Sheet, result: Result) -> None:
    ranking = result.report
    names = ranking.model
    gaps = np.abs(ranking.difference.value)
    errors = np.hypot(ranking.difference_se.value, ranking.difference.error)

    def within(count: int) -> str:
        return ", ".join(
            name for i, name in enumerate(names) if i and not gaps[i] > count * errors[i]
        )

    if within(1):
        sheet.say(f"No winner: {names[0]} is within one standard error of {within(1)}.")
    else:
        doubt = f", but within two standard errors of {within(2)}" if within(2) else ""
        sheet.say(f"{names[0]} predicts best{doubt}.")
    header = ["model", "elpd", "se", "difference", "difference_se"]
    _columns(sheet, ranking, header, names, _digits_for(ranking.elpd))


def _sensitivity(sheet: _Sheet, result: Result) -> None:
    report = result.report
    if isinstance(report.verdict, str):
        sheet.say(f"Sensitivity of {result.subject}: {report.verdict}.")
        meanings = {
            "prior": "0.05 or more counts as sensitive",
            "likelihood": "",
            "mean_shift": "in sds, when the prior's weight doubles",
        }
        sheet.fields(report, meanings)
        return
    count = len(report.verdict)
    names = listed_in(sheet.span, count) or [f"{result.subject}[{i + 1}]" for i in range(count)]
    _columns(sheet, report, ["", "prior", "likelihood", "mean_shift"], names)
    verdicts = list(zip(names, report.verdict, strict=True))
    sheet.lines += fields(verdicts[:_MOST_ROWS], sheet.terminal)


def _columns(
    sheet: _Sheet, report: Any, header: list[str], names: list[str], digits: int = _DIGITS
) -> None:
    """The names, under the first heading; and the report's field for each of the others."""
    columns = [getattr(report, name) for name in header[1:]]

    def row(i: int) -> list[str]:
        at = tuple(map(int, np.unravel_index(i, columns[0].shape)))
        return [names[i], *[sheet.figure(column, at, digits) for column in columns]]

    sheet.table(header, len(names), row)


def _working(sheet: _Sheet, result: Result) -> None:
    for is_table, lines in groupby(result.report.lines, lambda line: bool(line.cells)):
        if not is_table:
            sheet.lines += fields([(line.label, line.text) for line in lines], sheet.terminal)
            continue
        for header, *rows in (line.cells for line in lines):
            sheet.lines += table(header, rows, sheet.terminal)


_WRITERS: dict[str, Callable[[_Sheet, Result], None]] = {
    "hpd": _hpd,
    "region": _region,
    "test": _test,
    "decision": _decision,
    "loo": _score,
    "kfold": _score,
    "waic": _score,
    "comparison": _comparison,
    "sensitivity": _sensitivity,
    "working": _working,
}
