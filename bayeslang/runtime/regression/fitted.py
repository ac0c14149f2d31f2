"""What a regression offers once its statements have run: fields, predictions and effects."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.runtime import coerce, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.modelling import own_model
from bayeslang.runtime.regression import groups
from bayeslang.runtime.regression.frame import Columns, picked
from bayeslang.runtime.regression.lowering import Lowering
from bayeslang.runtime.regression.new_rows import variables_at
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.script import ROWS, Script, keys_in
from bayeslang.runtime.values import (
    Label,
    Labelled,
    Layout,
    Record,
    Text,
    Value,
    is_truth,
    unlabelled,
    with_labels,
)

MOST_LEVELS = 100  # of a column whose effect is taken level by level
_STEP = 1e-5  # of a central difference, in sds; about the cube root of the rounding error
_CLOSER = 0.01  # of that step, for telling a jump from a slope


class Regression:
    def __init__(self, lowered: Lowering) -> None:
        self.lowered, self.frame, self.script = lowered, lowered.frame, lowered.script
        blocks = [block for each in lowered.predictors for block in each.effects]
        self._levels = {block.name: groups.Levels(self.script, block) for block in blocks}
        self._groups = {block.group for block in blocks}

    def fields(self) -> dict[str, Value]:
        lowered = self.lowered
        if lowered.family.outcomes == "unordered":
            parts: Columns = {each.part: Record(_fields(each)) for each in lowered.main}
            fields: Columns = {"outcomes": Record(parts)}
            if (labels := getattr(lowered.main[0].coef, "labels", None)) is not None:
                matrix = g.stack_last([unlabelled(each.coef) for each in lowered.main])
                fields["coef"] = Labelled(matrix, (*labels, tuple(lowered.levels[1:])))
        else:
            fields = _fields(lowered.main[0])
        others = {name: Record(_fields(each)) for name, each in lowered.others.items()}
        return fields | self._arguments() | others | {ROWS: self.script.value(ROWS)}

    def _arguments(self) -> dict[str, Value]:
        """Those that have no formula."""
        lowered, main = self.lowered, self.lowered.main[0]
        names = [name for name in lowered.family.arguments if name not in lowered.others]
        found = {name: self.script.value(name) for name in names}
        if main.has_cuts:
            shift = g.dot(main.centres, main.coefficients[0][1]) if main.centres.size else 0
            found["cuts"] = self.script.value("cuts") + shift
        return found

    def layout(self) -> Layout:
        main = {each.part: each.coef for each in self.lowered.predictors if each.coefficients}
        folded: dict[str, Value] = {}
        for each in self.lowered.predictors:
            main |= groups.spreads(each) | each.shown
            folded |= each.folded
        return Layout(main | self._arguments(), folded, tuple(self.lowered.priors.listed.items()))

    def _needed(self, code: str, with_groups: bool = True) -> list[str]:
        """The keys of the variables that the law, or the mean, takes."""
        return keys_in([*self.lowered.lines_for_rows(code, with_groups), code])

    def script_for(
        self, run: Context, code: str, table: Record | None, with_groups: bool
    ) -> Script:
        """One in which the arguments of the law, or of the mean, are those of other rows."""
        script = Script(run, self.script.scope)
        rows, size = self.frame.rows, self.frame.size
        if table is not None:
            rows, size = variables_at(run, self.frame, table, self._needed(code, with_groups))
        script.give(ROWS, Record(rows))
        script.give("n", g.constant(size))
        for each in self.lowered.predictors_of(code):
            for key, (low, high) in each.reach.items():
                if ((x := coerce.known(rows[key], key)) < low).any() or (x > high).any():
                    message = f"gp({key}) predicts only from {low:.4g} to {high:.4g}."
                    raise Problem("value", message, "Further out, use squared_exponential.")
            for block in each.effects if with_groups else ():
                levels = self._levels[block.name]
                script.give(block.name, levels.effects_for(run, rows[block.group]))
        with run.within(model_start=-1):
            script.say(*self.lowered.lines_for_rows(code, with_groups))
        return script

    def expected(self, run: Context, table: Record | None, with_groups: bool = True) -> Value:
        """For categories with no order, a row of probabilities; ordered words count from 1."""
        script = self.script_for(run, self.lowered.mean, table, with_groups)
        size, levels = int(script.numbers("n")), self.lowered.levels
        if not levels:
            return g.broadcast(script.value(self.lowered.mean), (size,))
        law = script.value(self.lowered.law)
        logs = [law.log_density(g.constant(np.full(size, k + 1.0))) for k in range(len(levels))]
        shares = g.exp(g.stack_last(logs))
        if self.lowered.family.outcomes == "unordered":
            return Labelled(shares, (None, tuple(levels)))
        return g.matmul(shares, self.scores)

    @property
    def scores(self) -> Array:
        levels = self.lowered.levels
        return np.arange(1.0, len(levels) + 1) if isinstance(levels[0], str) else np.array(levels)

    def predict(self, run: Context, table: Record | None, with_groups: bool = True) -> Value:
        script = self.script_for(run, self.lowered.law, table, with_groups)
        with own_model(run, is_closed=False):
            script.say(f"predict prediction[n] ~ {self.lowered.law}")
        drawn = script.value("prediction")
        levels = self.lowered.levels
        return picked(text.label_vector(levels), drawn - 1) if levels else drawn

    def levels_of(self, name: str) -> tuple[Label, ...] | None:
        """The values of a column, if the model takes it in steps rather than by degrees."""
        frame = self.frame
        values = text.distinct_labels(frame.columns[name])
        keys = [key for key in self._needed(self.lowered.law) if name in frame.sources([key])]
        steps = {*frame.categories, *self._groups}
        is_stepped = any(key in steps or is_truth(frame.rows[key]) for key in keys)
        is_words = isinstance(frame.columns[name], Text)
        return values if is_stepped or is_words or values == (0, 1) else None

    def effect(self, run: Context, name: str) -> Value:
        """The average marginal effect over the fitted rows."""
        frame, lowered = self.frame, self.lowered
        if name not in (names := frame.sources(self._needed(lowered.law))):
            raise text.unknown_label(name, names, "predictor")
        coerce.vector(coerce.codes_or_numbers(frame.columns[name])[0], name)
        outcomes = (tuple(lowered.levels),) if lowered.family.outcomes == "unordered" else ()
        shares = frame.weights / frame.weights.sum()

        def expected(value: Value) -> Node:
            return unlabelled(self.expected(run, Record({**frame.columns, name: value})))

        if (levels := self.levels_of(name)) is None:
            x = coerce.known(frame.columns[name])
            room = np.where(x == 0, np.inf, np.abs(x) / 100)  # so that log(x) still exists
            step = np.minimum(_STEP * frame.spread(x), room)
            low, high = x - step, x + step
            self._require_no_jump(run, name, x, step)
            rise = expected(g.constant(high)) - expected(g.constant(low))
            return with_labels(g.matmul(shares / (high - low), rise), outcomes)
        if len(levels) > MOST_LEVELS:
            message = f"The model takes {name} in steps, and it has {len(levels):,} values."
            raise Problem("limit", message, "Compare m.expected at the values that matter.")
        values = text.label_vector(levels)
        base, *others = (picked(values, np.full(frame.size, k)) for k in range(len(levels)))
        start = expected(base)
        contrasts = [g.matmul(shares, expected(each) - start) for each in others]
        if levels == (0, 1) and name not in frame.sources(frame.categories):
            return with_labels(contrasts[0], outcomes)
        return Labelled(g.stack(contrasts), (tuple(levels[1:]), *outcomes))

    def _require_no_jump(self, run: Context, name: str, x: Array, step: Array) -> None:
        """A variable that changes as much over a far shorter step has no slope in that row."""
        frame = self.frame
        keys = [key for key in self._needed(self.lowered.mean) if name in frame.sources([key])]
        tables = [
            Record({**frame.columns, name: g.constant(x + share * step)})
            for share in (-1, 1, -_CLOSER, _CLOSER)
        ]
        found = [variables_at(run, frame, table, keys)[0] for table in tables]
        for key in keys:
            low, high, below, above = (coerce.known(each[key], key) for each in found)
            jumps = np.abs(above - below) > np.abs(high - low) / 2 + _STEP * np.ptp(low)
            if jumps.any():
                message = f"{key} jumps at {name} = {x[np.nonzero(jumps)[0][0]]:.6g}"
                hint = "Compare m.expected at the values that matter."
                raise Problem("undefined", f"{message}, so the outcome has no slope there.", hint)


def _fields(predictor: Predictor) -> Columns:
    terms: Columns = {
        title.removeprefix(predictor.title("")): x for title, x in predictor.shown.items()
    }
    found = {"coef": predictor.coef, "groups": Record(groups.fields_of(predictor))}
    return found | ({"terms": Record(terms)} if terms else {})
