"""Any value on one line, written much as the language writes it."""

from __future__ import annotations

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslang import graph as g
from bayeslang.display.layout import abridged
from bayeslang.display.numbers import DIGITS, ROUNDING, digits_apart, doubt, number, provenance
from bayeslang.distributions import Distribution
from bayeslang.graph import Constant, Node, Variable
from bayeslang.inference.model import Special, label_text
from bayeslang.provenance import Provenance, roughest
from bayeslang.runtime import values as v

if TYPE_CHECKING:
    from bayeslang.queries.hpd import Hpd

MOST_IN_LINE = 12  # elements along an axis; the middle of a longer one is left out


def phrase(value: Any, most: int = MOST_IN_LINE) -> str:
    match value:
        case Constant() | v.Text(codes=Constant()) | v.Labelled(value=Constant() | v.Text()):
            return v.describe(value) if v.is_random(value) else _array(value, (), most)
        case Variable():
            return value.name
        case Node():
            return v.describe(value)
        case str():
            return quoted(value)
        case float() | int():
            return number(value)
        case v.Labelled():
            return phrase(value.value, most)
        case Distribution():
            return family_phrase(value, most)
        case v.Record():
            return phrase(value.fields, most)
        case dict():
            pairs = list(value.items())
            return "{" + _listed(pairs, lambda p: f"{key(p[0])}: {phrase(p[1], most)}", most) + "}"
        case v.Items():
            return phrase(value.values, most)
        case v.Domain():
            return _domain(value, most)
        case v.Function():
            return value.signature
        case v.NamedModel():
            return f"the model {value.name}"
        case Special():
            return value.kind
        case _ if type(value) in (list, tuple):
            return f"[{_listed(value, lambda item: phrase(item, most), most)}]"
    return v.describe(value)


def is_named(dist: Distribution) -> bool:
    """Whether it has a family, as have all the distributions that it is built from."""
    if dist.name == Distribution.name and not dist.family:
        return False
    arguments = dist.parameters().values()
    parts = [part for arg in arguments for part in (arg if type(arg) in (list, tuple) else [arg])]
    return all(is_named(part) for part in parts if isinstance(part, Distribution))


def family_phrase(dist: Distribution, most: int = MOST_IN_LINE) -> str:
    """The family with its arguments named, such as `Beta(a = 9, b = 151)`."""
    if not is_named(dist):
        return "a distribution of no named family"
    arguments = (f"{name} = {phrase(arg, most)}" for name, arg in dist.parameters().items())
    return f"{dist.name}({', '.join(arguments)})"


def hpd_phrase(region: Hpd, digits: int = DIGITS) -> str:
    """Its intervals, or its values with runs of whole numbers written as ranges."""
    if (limits := region.intervals) is not None:
        parts = []
        for i, (low, high) in enumerate(limits.value):
            enough = digits_apart(low, high, digits)
            parts.append(f"[{cell(limits, (i, 0), enough)}, {cell(limits, (i, 1), enough)}]")
        return " and ".join(parts)
    assert region.values is not None
    values = region.values.value
    if region.levels is None and len(values) > 2 and (np.diff(values) == 1).all():
        return f"{number(values[0])}..{number(values[-1])}"
    return f"{{{_listed(values, partial(level, region.levels), MOST_IN_LINE)}}}"


def cell(value: Any, at: tuple[int, ...] = (), digits: int = DIGITS) -> str:
    """One element of known numbers, truth values or text; text goes without quotes."""
    value = v.unlabelled(value)
    if isinstance(value, v.Text):
        return level(value.levels, g.value_of(value.codes)[at])
    x = value.value[at]
    if value.is_truth or (isinstance(value, v.PartialTruth) and x == x):
        return "true" if x else "false"
    return number(float(x), doubt(value.method, float(g.error_of(value)[at])), digits)


def figure(value: Constant, at: tuple[int, ...] = (), digits: int = DIGITS) -> str:
    """An element, followed by its error where that reaches the digits shown."""
    text, error = cell(value, at, digits), float(g.error_of(value)[at])
    is_visible = error > max(abs(float(value.value[at])) * 10.0 ** (-digits - 1), ROUNDING)
    return f"{text} ± {number(error, digits=1)}" if is_visible else text


def origin_of(value: Any, method: Provenance | None = None) -> str:
    """The method behind a value, with its largest error; nothing where no inference ran."""
    inferred = [part for part in v.parts_of(value) if isinstance(part, Constant) and part.method]
    errors = [g.error_of(part).max(initial=0) for part in inferred]
    methods = [name for name in (method, *[part.method for part in inferred]) if name]
    return provenance(roughest(methods), float(max(errors, default=0))) if methods else ""


def level(levels: tuple[str, ...] | None, code: float) -> str:
    """The word that a code stands for, or the number itself where there are no words."""
    if levels is None:
        return number(code)
    return levels[int(code)] if code >= 0 else "missing"


def key(label: v.Label) -> str:
    text = label_text(label)
    return quoted(text) if isinstance(label, str) and not label.isidentifier() else text


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\\\\", "\\")  # a backslash is itself


def _array(value: Any, at: tuple[int, ...], most: int) -> str:
    inner = v.unlabelled(value)
    if len(at) == len(inner.shape):
        is_word = isinstance(inner, v.Text) and g.value_of(inner.codes)[at] >= 0
        return quoted(cell(inner, at)) if is_word else cell(inner, at)
    labels = v.labels_of(value)[len(at)]
    positions = range(inner.shape[len(at)])
    if labels:
        entries = _listed(
            positions, lambda i: f"{key(labels[i])}: {_array(value, (*at, i), most)}", most
        )
        return f"{{{entries}}}"
    return f"[{_listed(positions, lambda i: _array(value, (*at, i), most), most)}]"


def _listed(items: Any, write: Any, most: int) -> str:
    return ", ".join(abridged(items, write, most))


def _domain(domain: v.Domain, most: int) -> str:
    support = domain.support
    if support.structure:
        return support.structure
    if domain.levels:
        words = [domain.levels[int(code)] for code in support.enumerate()]
        return f"{{{_listed(words, quoted, most)}}}"
    if support.values is not None:
        return f"{{{_listed(support.values, number, most)}}}"
    low, high = phrase(support.low), phrase(support.high)
    if support.discrete:
        return f"{low}..{high}"
    return f"{'(['[domain.includes_low]}{low}, {high}{')]'[domain.includes_high]}"
