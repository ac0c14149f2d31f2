"""Regression by formula. The work is in `runtime/regression`, which is imported when needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from bayeslang.errors import Problem
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import BuiltIn, Table, built_in
from bayeslang.runtime.modelling import own_model
from bayeslang.runtime.values import NamedModel, Quoted, Value, word
from bayeslang.syntax.parser import MAX_CHARACTERS

if TYPE_CHECKING:
    from bayeslang.runtime.regression.fitted import Regression

_FIT = "let m = regress(y ~ x, {x: 1..5, y: [1.2, 1.9, 3.2, 3.8, 5.1]})\n"


@built_in(_FIT + "E(m.coef)")
def regress(
    run: Context, formula: Value, *more: Value, data: Table | None = None,
    family: Value = None, link: Quoted | None = None, trials: Quoted | None = None,
    weights: Quoted | None = None, censored: Quoted | None = None, priors: Value = None,
) -> NamedModel:  # fmt: skip
    """A regression model, from a formula such as y ~ x + (1 | g), formulas for the family's other
    arguments, and a table. It has .coef, .groups, .expected(rows), .predict(rows), .effect(x)."""
    from bayeslang.runtime.regression import requests
    from bayeslang.runtime.regression.fitted import Regression
    from bayeslang.runtime.regression.lowering import Lowering

    options = {"trials": trials, "weights": weights, "censored": censored}
    parts = [formula, *more, *filter(None, [data])]
    request = requests.checked(run, parts, family, link, options, priors)
    with own_model(run):
        fitted = Regression(Lowering(run, request))
        model = run.model
    frame, title = fitted.frame, " ".join(formula.node.span.text.split())
    kept = frame.kept[frame.weights > 0], frame.given
    return NamedModel(
        title, model, fitted.fields() | _methods(fitted), fitted.layout(), kept, fitted
    )


def _methods(fitted: Regression) -> dict[str, Value]:
    from bayeslang.runtime.regression.pictures import effects

    def expected(run: Context, rows: Table | None = None, groups: bool = True) -> Value:
        return fitted.expected(run, rows, groups)

    def predict(run: Context, rows: Table | None = None, groups: bool = True) -> Value:
        return fitted.predict(run, rows, groups)

    def effect(run: Context, column: str) -> Value:
        return fitted.effect(run, column)

    def picture(run: Context) -> Value:
        return effects(run, fitted)

    bodies: list[Callable[..., Value]] = [expected, predict, effect, picture]
    return {f.__name__: BuiltIn(f.__name__, f, "", False, False).function for f in bodies}


@built_in(_FIT + "source(m)")
def source(model: NamedModel, rows: bool = True) -> Value:
    """The statements that regress ran, as a script. With rows = false it leaves out the table,
    which is model.rows."""
    if not model.regression:
        raise Problem("type", f"The model {model.name} was not made by regress.")
    script = model.regression.script.text(rows) + "posterior\n"
    if len(script) > MAX_CHARACTERS:
        hint = 'Write source(m, rows = false), and save(m.rows, "rows.parquet").'
        raise Problem("limit", "With its rows, this script would be too long to run.", hint)
    return word(script)
