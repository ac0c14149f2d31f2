"""Log densities in SymPy: as a product to show, and matched with a family's own."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import sympy

from bayeslang import graph as g
from bayeslang.distributions import Member
from bayeslang.queries.working.letters import Expr, Letters, terms
from bayeslang.queries.working.writing import Product, Total


def _coefficients(parts: Collection[Expr], unknowns: Collection[Expr]) -> dict[Expr, Expr]:
    """Of each function of the unknowns; that of 1 is all the rest."""
    found: dict[Expr, Expr] = {}
    for term in parts:
        fixed, statistic = sympy.factor_terms(term).as_independent(*unknowns, as_Add=False)
        found[statistic] = found.get(statistic, 0) + fixed
    return found


def kernel(log: Expr, unknowns: Collection[Expr]) -> Expr:
    """The density, without the factors that hold no unknown."""
    powers, exponent = [], sympy.Integer(0)
    by_row: dict[tuple[Expr, Expr], Expr] = {}
    for statistic, weight in _coefficients(terms(log), unknowns).items():
        if isinstance(statistic, sympy.log):
            powers.append(sympy.Pow(statistic.args[0], weight))
        elif isinstance(statistic, Total) and (found := _logarithm_in(statistic, unknowns)):
            key = (found[1].args[0], statistic.args[1])
            by_row[key] = by_row.get(key, 0) + weight * found[0]
        elif statistic != 1:
            exponent += sympy.factor_terms(weight) * statistic
    powers += [Product(base**power) for (base, _), power in by_row.items()]
    factors = [*sorted(powers, key=sympy.count_ops), sympy.exp(exponent, evaluate=False)]
    return sympy.Mul(*factors[: None if exponent != 0 else -1], evaluate=False)


def _logarithm_in(total: Expr, unknowns: Collection[Expr]) -> tuple[Expr, Expr] | None:
    """A known factor and a logarithm, if each row of the sum is their product."""
    fixed, rest = total.args[0].as_independent(*unknowns, as_Add=False)
    return (fixed, rest) if isinstance(rest, sympy.log) else None


def _statistics(log: Expr, x: Expr) -> dict[Expr, Expr]:
    """For a vector x, those of its element i."""
    if x.name.endswith("_i"):
        log = sympy.Add(*terms(log, fully=True))
        log = log.replace(Total, lambda row, rows: row if row.has(x) else Total(row, rows))
    found = _coefficients(terms(log, fully=True), [x])
    return {statistic: weight for statistic, weight in found.items() if weight != 0}


def arguments(log: Expr, x: Expr, like: Member, letters: Letters) -> list[Expr] | None:
    """Those that give the family of `like` this kernel in x, by equating coefficients.

    One that no coefficient holds, such as the end of a range, keeps its value in `like`.
    """
    ranges = like.family.arguments.values()
    args = [sympy.Dummy(x.name, positive=each.low >= 0 or None, real=True) for each in ranges]
    own = _statistics(letters.log_density(like, x, args), x)
    own.pop(1, None)
    solvable = sympy.Tuple(*own.values()).free_symbols - sympy.Tuple(*own).free_symbols
    for i, known in enumerate(like.args):
        if args[i] not in solvable:
            if known.free or known.shape:
                return None
            args[i] = letters.formula(g.constant(g.value_of(known)))
    own, given = (_statistics(each, x) for each in (letters.log_density(like, x, args), log))
    if not given.keys() <= {*own, 1}:
        return None
    holders = {statistic: sympy.Dummy() for statistic in own if statistic != 1}
    equations = [own[statistic] - holder for statistic, holder in holders.items()]
    weights = {holder: given.get(statistic, sympy.S.Zero) for statistic, holder in holders.items()}
    wanted = [arg for arg in args if arg in solvable]
    for solution in sympy.solve(equations, wanted, dict=True, check=False, simplify=False):
        found = [_tidy(arg.xreplace(solution).xreplace(weights)) for arg in args]
        values = zip(map(letters.value, found), ranges, strict=True)
        if all(np.isrealobj(value) and np.all(value >= each.low) for value, each in values):
            return found
    return None


def _tidy(expr: Expr) -> Expr:
    """The shortest of a few equal forms."""
    sums = {each: sympy.Dummy(real=True) for each in expr.atoms(Total)}
    bare = expr.xreplace(sums)
    over = sympy.sift(terms(bare), lambda term: sympy.denom(term).as_content_primitive()[1])
    grouped = [sympy.Add(*v) if k == 1 else sympy.factor(sympy.Add(*v)) for k, v in over.items()]
    forms = [sympy.Add(*grouped), sympy.factor_terms(bare), sympy.factor(bare)]
    return min(forms, key=sympy.count_ops).xreplace({v: k for k, v in sums.items()})


def factored(expr: Expr) -> Expr:
    """With 1 - p where SymPy would write -(p - 1)."""
    sign, factors = sympy.factor(expr).as_coeff_mul()
    for base, power in (factor.as_base_exp() for factor in factors):
        if sign < 0 and base.is_Add and power.is_odd:
            rest = [factor for factor in factors if factor != base**power]
            return sympy.Mul(-sign, *rest, sympy.Pow(-base, power))
    return sympy.Mul(sign, *factors)


def integrated(log: Expr, x: Expr, like: Member, args: list[Expr], letters: Letters) -> Expr:
    """What is left of the log density when x, which has this distribution, is integrated out."""
    rest = _statistics(log, x).get(1, sympy.S.Zero)
    holders = [sympy.Dummy(positive=True) for _ in args]
    constant = _statistics(letters.log_density(like, x, holders), x).get(1, sympy.S.Zero)
    return rest - constant.xreplace(dict(zip(holders, map(sympy.factor, args), strict=True)))
