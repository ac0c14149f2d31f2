"""The arguments of `regress`, checked against each other."""

from __future__ import annotations

from typing import NamedTuple

from bayeslang.errors import Problem
from bayeslang.runtime import coerce
from bayeslang.runtime.context import Context
from bayeslang.runtime.regression.families import FAMILIES, INVERSE_LINKS, ZERO_PARTS
from bayeslang.runtime.regression.terms import name_of
from bayeslang.runtime.values import Function, Quoted, Record, Value
from bayeslang.syntax import tree

_USAGE = "Write regress(y ~ x, table, family = Poisson)."


class Request(NamedTuple):
    formula: Quoted
    others: dict[str, Quoted]  # by the argument that each is for
    table: Record | None
    family: str
    link: str
    options: dict[str, Quoted]  # trials, weights and censored, as far as they were given
    priors: Record


def checked(
    run: Context, parts: list[Value], family: Value, link: Quoted | None,
    options: dict[str, Quoted | None], priors: Value,
) -> Request:  # fmt: skip
    formula, *rest = parts
    if not isinstance(formula, Quoted):
        raise coerce.wrong(formula, "The first argument of regress", "a formula", _USAGE)
    tables = [each for each in rest if not isinstance(each, Quoted)]
    for place, table in enumerate(tables):
        if place or not isinstance(table, Record):
            raise Problem("type", "After its formulas, regress takes one table.", _USAGE)
    if not isinstance(priors, Record | None):
        hint = "Write priors = {coef: Normal(0, 1), sigma: HalfNormal(1)}."
        raise coerce.wrong(priors, "The priors of regress", "a record", hint)
    name = "Normal" if family is None else _family(run, family)
    given = {key: each for key, each in options.items() if each}
    if ("trials" in given) != ("{trials}" in FAMILIES[name].law):
        hint = "For successes out of n, write family = Binomial, trials = n."
        raise Problem(
            "type", f"{name} {'takes no' if 'trials' in given else 'needs'} trials.", hint
        )
    if "censored" in given and FAMILIES[name].outcomes == "unordered":
        raise Problem("type", "Categories with no order cannot be censored.")
    others = _by_argument([each for each in rest if isinstance(each, Quoted)], name)
    table = tables[0] if tables else None
    return Request(
        formula, others, table, name, _link(run, link, name), given, priors or Record({})
    )


def _family(run: Context, family: Value) -> str:
    hint = f"It takes the built-in {', '.join(FAMILIES)}."
    if not isinstance(family, Function):
        raise coerce.wrong(family, "The family of regress", "a family's bare name", hint)
    if family.name not in FAMILIES or family is not run.prelude.function(family.name):
        raise Problem("value", f"regress does not take this family, {family.name}.", hint)
    return family.name


def _link(run: Context, written: Quoted | None, family: str) -> str:
    """Its name may go without quotes."""
    links = FAMILIES[family].links
    if written is None:
        return links[0]
    link = name_of(written.node)
    if link not in INVERSE_LINKS:
        link = run.read(*written, coerce.words, "The link")
    if link not in links:
        message = f"{family} has no link {link}; it takes {', '.join(links)}."
        hint = "Write family = OrderedProbit." * ((family, link) == ("OrderedLogistic", "probit"))
        raise Problem("value", message, hint, written.node.span)
    return link


def _by_argument(formulas: list[Quoted], family: str) -> dict[str, Quoted]:
    response = FAMILIES[family]
    has_zeros = getattr(response.outcomes, "allows_zero_part", False)
    allowed = [*response.arguments, *ZERO_PARTS * has_zeros]
    found: dict[str, Quoted] = {}
    for each in formulas:
        assert isinstance(each.node, tree.Formula)
        name, span = name_of(each.node.outcome), each.node.outcome.span
        if name not in allowed:
            hint = f"It may be for {', '.join(allowed)}." if allowed else "It takes one formula."
            raise Problem("name", f"{family} has no {name} to give a formula to.", hint, span)
        if name in found or {name, *found} >= set(ZERO_PARTS):
            subject = "the zeros" if name in ZERO_PARTS else name
            raise Problem("value", f"This is a second formula for {subject}.", "", span)
        found[name] = each
    return found
