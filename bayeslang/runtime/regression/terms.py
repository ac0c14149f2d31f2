"""The algebra of a formula's terms (Wilkinson and Rogers 1973)."""

from __future__ import annotations

from bayeslang.errors import Problem
from bayeslang.syntax import tree

MAX_TERMS = 10_000  # a product of predictors doubles them with each one

Term = tuple[tree.Expression, ...]  # the predictors that it multiplies; none for the intercept
Terms = dict[frozenset[str], Term]  # by their names, so that a:b is b:a
INTERCEPT: frozenset[str] = frozenset()


def name_of(predictor: tree.Expression) -> str:
    """As it was written, on one line. A column's name may be quoted."""
    if isinstance(predictor, tree.String):
        return predictor.value
    if isinstance(predictor, tree.Name):
        return predictor.name
    return " ".join(predictor.span.text.split())


def word_of(predictor: tree.Expression) -> str:
    """The name of the function, if it is a call."""
    return name_of(predictor.function) if isinstance(predictor, tree.Call) else ""


def with_intercept(node: tree.Expression) -> Terms:
    """The terms of a formula's right side, with the main effects before the interactions."""
    terms = _added({INTERCEPT: ()}, node)
    return dict(sorted(terms.items(), key=lambda pair: len(pair[0])))


def expanded(node: tree.Expression) -> Terms:
    return _added({}, node)


def _added(terms: Terms, node: tree.Expression) -> Terms:
    match node:
        case tree.Binary(_, "+", left, right):
            return _added(_added(terms, left), right)
        case tree.Binary(_, "-", left, right):
            return _without(_added(terms, left), expanded(right))
        case tree.Unary(_, _, operand):
            return _without(terms, expanded(operand))
        case tree.Number(_, 0):
            return _without(terms, {INTERCEPT: ()})
        case tree.Number(_, 1):
            return terms | {INTERCEPT: ()}
        case tree.Number():
            raise _arithmetic("The only numbers among a formula's terms are 0 and 1.", node)
        case tree.Binary(_, ":" | "*" | "/" | "^"):
            return terms | _without(_combined(node), terms)
    return terms | {frozenset([name_of(node)]): (node,)}


def _without(terms: Terms, others: Terms) -> Terms:
    return {names: term for names, term in terms.items() if names not in others}


def _combined(node: tree.Binary) -> Terms:
    left = expanded(node.left)
    if node.operator == "^":
        return _up_to_order(left, node)
    right = expanded(node.right)
    if node.operator == ":":
        return _products(left, right)
    if node.operator == "*":
        return left | right | _products(left, right)
    outer = _product(*left.values())
    return left | _products({frozenset(map(name_of, outer)): outer}, right)


def _up_to_order(terms: Terms, node: tree.Binary) -> Terms:
    """`(a + b + c) ^ 2`. R reads `x ^ 2` as plain x, which is never what was meant."""
    order = node.right.value if isinstance(node.right, tree.Number) else 0
    if len(terms) < 2 or order < 1 or order % 1:
        raise _arithmetic("In a formula, ^ gives the interactions of a sum, up to an order.", node)
    found = terms
    for _ in range(int(min(order, len(terms))) - 1):
        found = found | _without(_products(found, terms), found)
    return found


def _products(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > MAX_TERMS:
        raise Problem("limit", f"This formula has more than {MAX_TERMS:,} interactions.")
    found: Terms = {}
    for names, term in left.items():
        for other_names, other in right.items():
            found.setdefault(names | other_names, _product(term, other))
    return found


def _product(*terms: Term) -> Term:
    return tuple({name_of(each): each for term in terms for each in term}.values())


def _arithmetic(message: str, node: tree.Expression) -> Problem:
    return Problem("syntax", message, "Put a calculation inside I(…), as in I(x ^ 2).", node.span)
