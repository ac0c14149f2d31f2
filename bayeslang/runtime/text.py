"""Text and labels are positions in a list of levels; these functions move between lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem, did_you_mean
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce
from bayeslang.runtime.context import Context
from bayeslang.runtime.missing import is_missing
from bayeslang.runtime.values import (
    Items,
    Label,
    OrderedLabels,
    OrderedLevels,
    Record,
    Text,
    Value,
    unlabelled,
)

_LISTED = 8  # labels in a hint


def recoded(text: Text, levels: Sequence[Label]) -> Node:
    """The positions of the words among other levels; -1 where absent or missing."""
    if text.levels == levels[: len(text.levels)]:
        return text.codes
    places = {level: i for i, level in enumerate(levels)}
    table = [places.get(level, -1) for level in text.levels]
    if isinstance(text.codes, g.Constant) and not text.codes.method:
        codes = text.codes.value.astype(np.intp, copy=False)
        return g.shared(np.asarray(np.array([*table, -1])[codes]))
    return g.take(g.constant([-1, *table]), text.codes + 1)


def merged(texts: Sequence[Text], in_order: bool = False) -> tuple[list[Node], tuple[str, ...]]:
    """The texts' codes in one list of levels: their own ordered one, if it has all their words."""
    distinct = list({id(text.levels): text.levels for text in texts}.values())
    found = dict.fromkeys(level for levels in distinct for level in levels)
    levels = tuple(sorted(found) if in_order else found)
    if ordered := [each for each in distinct if isinstance(each, OrderedLevels)]:
        longest = max(ordered, key=len)
        if (conflict := _order_conflict(longest, ordered, found)) is None:
            levels = longest
        elif in_order:
            raise conflict
    places = {level: i for i, level in enumerate(levels)}

    def codes(text: Text) -> Node:
        if len(text.levels) == 1 and not text.shape and g.equals(text.codes, 0):
            return text.codes + places[text.levels[0]]  # a long list of words stays linear
        return recoded(text, levels)

    return [codes(text) for text in texts], levels


def _order_conflict(
    order: OrderedLevels, others: Sequence[OrderedLevels], words: Iterable[str]
) -> Problem | None:
    places = {level: i for i, level in enumerate(order)}
    for word in words:
        if word not in places:
            return unknown_label(word, order)
    for other in others:
        if list(other) != sorted(other, key=places.__getitem__):
            message = f"These categories have different orders: {listing(order)}; {listing(other)}."
            return Problem("value", message, "Compare their codes(column, levels) instead.")
    return None


def gaps_in(value: Value) -> Node:
    node, levels = coerce.codes_or_numbers(value)
    return is_missing(node) if levels is None else node < 0


def missing_as_nan(run: Context, positions: Node) -> Node:
    """From positions, where -1 is missing, to numbers."""
    if not run.is_known(positions) or positions.bounds[0] >= 0:
        return positions
    return g.where(positions < 0, np.nan, positions)


def distinct_labels(value: Value, role: str = "The labels") -> tuple[Label, ...]:
    """The values that occur in a known column, sorted, or in their own order."""
    if isinstance(value, Items | Record):
        hint = "Give one column, as in d.g."
        raise coerce.wrong(value, role, "a vector of text or of numbers", hint)
    node, levels = coerce.codes_or_numbers(value, role)
    values = g.distinct(coerce.known(node, role))
    if levels is None:
        return tuple(values[~np.isnan(values)].tolist())
    words = [levels[int(code)] for code in values[values >= 0]]
    if not isinstance(levels, OrderedLevels):
        return tuple(sorted(words))
    labels = OrderedLabels(words)
    labels.levels = levels
    return labels


def listed(value: Value, role: str) -> list[Label]:
    """Known values that all differ, in the order given."""
    words = coerce.codes_or_numbers(value, role)[1]
    values = coerce.present_codes(value, role).ravel().tolist()
    found = values if words is None else [words[int(code)] for code in values]
    if len(set(found)) < len(found):
        raise Problem("value", f"{role} name a value twice.")
    return found


def spelled(column: Value, row: int) -> str:
    """One cell of a known column, for a message."""
    node, levels = coerce.codes_or_numbers(column)
    if g.value_of(gaps_in(column))[row]:
        return "missing"
    cell = float(g.value_of(node)[row])
    return label_text(cell) if levels is None else f'"{levels[int(cell)]}"'


def label_vector(labels: Sequence[Label]) -> Value:
    if isinstance(labels, OrderedLabels):
        among_themselves = Text(g.constant(np.arange(len(labels))), labels)
        return Text(recoded(among_themselves, labels.levels), labels.levels)
    if all(isinstance(label, float) for label in labels):
        return g.constant(labels)
    return Text(g.constant(np.arange(len(labels))), tuple(map(label_text, labels)))


def listing(labels: Sequence[Label]) -> str:
    return ", ".join(map(label_text, labels[:_LISTED])) + (", …" if len(labels) > _LISTED else "")


def unknown_label(label: Label, labels: Sequence[Label], noun: str = "label") -> Problem:
    near = did_you_mean(label, map(label_text, labels)) if isinstance(label, str) else ""
    spelled = f'"{label}"' if isinstance(label, str) else label_text(label)
    hint = "" if near else f"The {noun}s are {listing(labels)}."
    message = f"There is no {noun} {spelled}. {near}".strip()
    return Problem("value" if noun == "label" else "name", message, hint)


def require_spelled_alike(run: Context, word: str, levels: Sequence[str]) -> None:
    """A column need not hold a word that it is compared with, but a variant of it is a slip.

    A variant differs in case, in spaces around it, or in a few letters with accents.
    """
    if word in levels:
        return
    plain = word.strip().casefold()
    for level in levels:
        other = level.strip().casefold()
        pairs = [a + b for a, b in zip(plain, other, strict=False) if a != b]
        if len(plain) == len(other) > 2 * len(pairs) and not any(map(str.isascii, pairs)):
            raise Problem(
                "value",
                f'No element is "{word}", but some are "{level}".',
                "Spell it the same way. If a file's letters were misread, give read an encoding.",
            )
    run.notes.append(f'No element is "{word}"; they are {listing(levels)}.')


def positions_of(run: Context, key: Value, labels: Sequence[Label], noun: str = "label") -> Node:
    """Where each key lies among the labels; -1 where the key is missing."""
    key = unlabelled(key)
    numeric = [i for i, label in enumerate(labels) if isinstance(label, float)]
    if isinstance(key, Text) and not (key.stray and len(numeric) == len(labels)):
        at = recoded(key, labels)
        if not run.is_known(at):
            for level in set(key.levels) - set(labels):
                raise unknown_label(level, labels, noun)
        elif at.bounds[0] < 0 and (bad := run.offence((at < 0) & (key.codes >= 0), key.codes)):
            raise unknown_label(key.levels[int(bad.value)], labels, noun)
        return at
    node = coerce.numbers(key, "The index")
    if not numeric:
        hint = f'Index by {noun}, as in x["{labels[0]}"].' if labels else ""
        raise Problem("type", f"The {noun}s here are words, but the index is a number.", hint)
    numeric.sort(key=lambda i: labels[i])
    at = g.lookup(node, [labels[i] for i in numeric])
    if bad := run.offence((at < 0) & ~is_missing(node), node):
        raise unknown_label(bad.value, labels, noun)
    return at if numeric == list(range(len(labels))) else g.take(g.constant([-1, *numeric]), at + 1)
