"""`(terms | group)`: effects that vary between groups, and those of groups not seen yet."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.runtime import text
from bayeslang.runtime.context import Context
from bayeslang.runtime.modelling import own_model
from bayeslang.runtime.regression import design, terms
from bayeslang.runtime.regression.design import ONES, Column
from bayeslang.runtime.regression.frame import Columns
from bayeslang.runtime.regression.predictor import Effects, Predictor
from bayeslang.runtime.regression.script import Script, column, remark, spelled
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Labelled, Record, Value, labels_of, unlabelled
from bayeslang.syntax import tree

_ETA = 1  # of the default LKJ prior, under which all correlation matrices are equally likely


def add_effects(to: Predictor, node: tree.Binary, scope: Scope) -> None:
    columns = design.columns_of(to.frame, terms.with_intercept(node.left), scope)
    groupings = terms.expanded(node.right)
    if not columns or not groupings or terms.INTERCEPT in groupings:
        raise Problem("value", "This needs a term and a group.", "Write (1 | g) or (1 + x | g).")
    for grouping in groupings.values():
        group = to.frame.add_crossing([design.variable(to.frame, x, scope) for x in grouping])
        taken = {label for each in to.effects if each.group == group for label in each.labels}
        for label in taken.intersection(each.label for each in columns):
            message = f"{label} varies by {group} twice."
            raise Problem("value", message, f"Leave an intercept out with (0 + x | {group}).")
        for block in [columns] if node.operator == "|" else [[each] for each in columns]:
            to.effects.append(_declared(to, group, block))


def _declared(to: Predictor, group: str, columns: list[Column]) -> Effects:
    """Default priors are for predictors about their means, so that no origin matters."""
    script, frame, size = to.script, to.frame, len(columns)
    labels, codes = [each.label for each in columns], [each.code for each in columns]
    values = [np.broadcast_to(script.numbers(code), frame.size) for code in codes]
    given = to.priors.law(*to.places(f"sd({group})", "sd"))
    eta = to.priors.number(*to.places(f"corr({group})", "corr")) if size > 1 else None
    unshift, declared = np.eye(size), labels
    title = group if columns[0] == ONES else f"{group}, {labels[0]}"
    if size > 1 and columns[0] == ONES and given is None and eta is None:
        for j in range(1, size):
            unshift[0, j] = -frame.mean(values[j])
            codes[j] = f"({codes[j]} - {spelled(-unshift[0, j])})"
        title, declared = f"{group}, centred", ["Intercept at the means", *labels[1:]]
    scales = [to.scale / frame.spread(x) for x in values]
    default = f"Exponential(mean = {spelled(scales if size > 1 else scales[0])})"
    prior = to.priors.of_scale(to.title(f"sd({title})"), given or default) + remark(declared)
    sd, name, index = to.name("sd", group), to.name("effects", group), column(group)
    if size == 1:
        law, corr, picks = f"Normal(0, {sd})", "[[1]]", [f"{name}[{index}]"]
        script.say(f"param {sd} {prior}", f"param {name}[{index}] ~ {law}")
    else:
        corr, lkj = to.name("corr", group), f"LKJ({size}, {spelled(_ETA if eta is None else eta)})"
        law = f"MvNormal(rep(0, {size}), diag({sd}) @ {corr} @ diag({sd}))"
        picks = [f"{name}[{index}, {j + 1}]" for j in range(size)]
        script.say(
            f"param {sd}[{size}] {prior}",
            f"param {corr} ~ {lkj}",
            f"param {name}[{index}, {size}] ~ {law}",
        )
        to.priors.note(to.title(f"corr({title})"), lkj)
    effects = script.value(name)
    axes = (effects.labels[0], tuple(declared))[: len(effects.shape)]
    to.folded[to.title(title.removesuffix(", centred"))] = effects._replace(labels=axes)
    summand = " + ".join(
        f"{x} * {y}".removesuffix(" * 1") for x, y in zip(picks, codes, strict=True)
    )
    sds, corrs = g.flatten(script.value(sd)), script.value(corr)
    return Effects(group, labels, name, law, sds, corrs, unshift, summand)


def fields_of(to: Predictor) -> Columns:
    """For each grouping: `sd`, `corr` and `effects`, over all the terms that vary by it."""
    found = {}
    for group in dict.fromkeys(each.group for each in to.effects):
        blocks = [each for each in to.effects if each.group == group]
        labels = tuple(label for each in blocks for label in each.labels)
        sds, corrs, effects = zip(*[_as_written(to.script, each) for each in blocks], strict=True)
        places = np.split(np.eye(len(labels)), np.cumsum([sd.size for sd in sds])[:-1])
        corr = g.add_all(
            g.matmul(g.matmul(at.T, x), at) for at, x in zip(places, corrs, strict=True)
        )
        whole = g.transpose(g.concatenate([g.transpose(each) for each in effects]))
        names = labels_of(to.script.value(blocks[0].name))[0]
        found[group] = Record({
            "sd": Labelled(g.concatenate(sds), (labels,)),
            "corr": Labelled(corr if corrs[1:] else corrs[0], (labels, labels)),
            "effects": Labelled(whole, (names, labels)),
        })  # fmt: skip
    return found


def spreads(to: Predictor) -> dict[str, Value]:
    """For the summary: each grouping's sds, and each pair of its terms that are correlated."""
    found = {}
    for group, record in fields_of(to).items():
        found[to.title(f"sd({group})")] = sd = record.fields["sd"]
        blocks = [each.labels for each in to.effects if each.group == group]
        if pairs := [pair for labels in blocks for pair in combinations(labels, 2)]:
            at = np.array([[sd.labels[0].index(label) for label in pair] for pair in pairs])
            cells = g.take(g.flatten(record.fields["corr"].value), at @ [sd.shape[0], 1])
            found[to.title(f"corr({group})")] = Labelled(cells, (tuple(map(", ".join, pairs)),))
    return found


def _as_written(script: Script, block: Effects) -> tuple[Node, Node, Node]:
    sd, corr, effects = block.sd, block.corr, unlabelled(script.value(block.name))
    effects = g.reshape(effects, (effects.shape[0], sd.size))
    if not block.unshift[0, 1:].any():
        return sd, corr, effects
    cov = g.matmul(g.matmul(block.unshift, corr * g.outer(sd, sd)), block.unshift.T)
    sd = g.sqrt(g.maximum(g.diagonal(cov), 0))
    corr = g.minimum(g.maximum(cov / g.outer(sd, sd), -1), 1)
    corr = g.where(np.eye(sd.size, dtype=bool), 1.0, corr)
    return sd, corr, g.matmul(effects, block.unshift.T)


class Levels:
    """The effects of every group met so far. One that is new keeps its draw from call to call."""

    def __init__(self, script: Script, block: Effects) -> None:
        self._scope, self._law = script.scope, block.law
        fitted = script.value(block.name)
        self._arrays = [unlabelled(fitted)]
        self._places = {label_text(x): (0, i) for i, x in enumerate(labels_of(fitted)[0] or ())}

    def effects_for(self, run: Context, groups: Value) -> Value:
        labels = text.distinct_labels(groups)
        words = list(map(label_text, labels))
        if unseen := [word for word in words if word not in self._places]:
            script, shape = Script(run, self._scope), [len(unseen), *self._arrays[0].shape[1:]]
            with own_model(run, is_closed=False):
                script.say(f"predict unseen_group{shape} ~ {self._law}")
            self._places |= {word: (len(self._arrays), i) for i, word in enumerate(unseen)}
            self._arrays.append(script.value("unseen_group"))
        owners, places = np.array([self._places[word] for word in words]).T
        used, owners = np.unique(owners, return_inverse=True)
        arrays = [self._arrays[k] for k in used]
        starts = np.cumsum([0, *[each.shape[0] for each in arrays]])
        picked = g.take(g.concatenate(arrays), starts[owners] + places)
        return Labelled(picked, (labels, *[None] * (picked.ndim - 1)))
