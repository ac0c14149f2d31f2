"""The queries that are written as calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import Unknown, cells_of, label_text
from bayeslang.runtime import coerce, domains, inquiries, shapes, summaries, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.inquiries import asked
from bayeslang.runtime.library import statistics
from bayeslang.runtime.library.define import Known, Level, Subject, built_in
from bayeslang.runtime.missing import has_gaps
from bayeslang.runtime.values import (
    Conditioned,
    Interval,
    Items,
    Labelled,
    NamedModel,
    Record,
    Value,
    is_belief,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
)

if TYPE_CHECKING:
    from bayeslang.queries.rows import Rows
    from bayeslang.queries.scores import Score

COIN = "param p ~ Beta(2, 2)\nobserve 7 ~ Binomial(10, p)\n"
PAIR = "param a ~ Normal(0, 1)\nparam b ~ Normal(a, 0.5)\n"
_MEAN = "param m ~ Normal(0, 5)\nobserve [2.1, 3.4, 1.9, 4.5, 2.8] ~ Normal(m, 1)\n"
_MODELS = (
    "data y = [2.1, 3.4, 1.9, 4.5, 2.8]\n"
    "model near { param m ~ Normal(3, 1); observe y ~ Normal(m, 1) }\n"
    "model far { param m ~ Normal(0, 1); observe y ~ Normal(m, 1) }\n"
)


def _answer(run: Context, found: Node) -> Node:
    run.method = getattr(found, "method", None)
    return found


def _knowledge(run: Context, e: Value, with_data: bool) -> Value:
    if e is None or isinstance(e, NamedModel):
        model, layout = (run.model, None) if e is None else (e.model, e.layout)
        return summaries.of_model(run, model, layout, with_data)
    if isinstance(e, Record) and any(isinstance(x, NamedModel) for x in e.fields.values()):
        return e.map(lambda each: _knowledge(run, each, with_data))
    if isinstance(e.subject if isinstance(e, Conditioned) else e, Record):
        return summaries.of_record(run, e, with_data)
    if isinstance(unlabelled(e), Distribution):
        hint = "Ask about a parameter, or a quantity declared with predict."
        raise Problem("type", "This is a distribution already.", hint)
    return inquiries.belief(run, e, with_data)


@built_in(COIN + "posterior p\nposterior {p: p, odds: odds(p)}")
def posterior(run: Context, e: Subject = None) -> Value:
    """The distribution of e given the data so far; alone, or of a model or record, a summary."""
    return _knowledge(run, e, with_data=True)


@built_in(COIN + "mean(prior p)")
def prior(run: Context, e: Subject = None) -> Value:
    """The distribution of e before the data."""
    return _knowledge(run, e, with_data=False)


@built_in(COIN + "P(p > 0.5)\nP(p > 0.8 given p > 0.5)")
def P(run: Context, event: Subject) -> Value:
    """The posterior probability of an event, or of one given another."""
    subject = event.subject if isinstance(event, Conditioned) else event
    truth = with_labels(domains.event(run, subject, "The argument of P"), labels_of(subject))
    return E(run, event._replace(subject=truth) if isinstance(event, Conditioned) else truth)


@built_in(COIN + "E(p / (1 - p))")
def E(run: Context, e: Subject) -> Value:
    """The posterior expectation, element by element."""
    if isinstance(unlabelled(e), Distribution) or (isinstance(e, Conditioned) and e.is_unseen):
        return statistics.mean(run, e)
    if isinstance(e, Record):
        return e.map(lambda each: E(run, each))
    coerce.numbers(
        coerce.joined(e.subject if isinstance(e, Conditioned) else e), "The argument of E"
    )
    knowledge, node, _, labels = asked(run, e)
    found = _answer(run, knowledge.expect(node))
    if has_gaps(found):
        raise Problem("undefined", "This expectation does not exist.", "Ask for the median.")
    return with_labels(found, labels)


def _law(run: Context, e: Value, name: str) -> Value:
    plain = unlabelled(e)
    if isinstance(plain, Distribution):
        if plain.free:
            hint = "Write predict y ~ F, and ask about y."
            raise Problem("type", f"{name} needs known arguments.", hint)
        return e
    if isinstance(plain, Node) and plain.shape and not is_random(plain):
        hint = "For an interval of known values, write quantile(v, [2.5%, 97.5%])."
        raise coerce.wrong(e, f"The argument of {name}", "random, or a distribution", hint)
    return inquiries.belief(run, e)


@built_in(COIN + "hpd p at 90%")
def hpd(run: Context, e: Subject, level: Level = 0.95) -> Value:
    """The smallest region with this probability: .intervals, or .values for a discrete e."""
    from bayeslang.queries.hpd import hpd as region_of

    run.require_untraced()
    found, subject = _law(run, e, "hpd"), inquiries.subject_text(run)
    dist = unlabelled(found)

    def region(scalar: Distribution, name: str) -> Value:
        return inquiries.result(run, "hpd", region_of(scalar, level), name, values=dist.levels)

    if not dist.shape:
        return region(dist, subject)
    each = dist if is_belief(dist) else dist.marginals()
    names = Unknown(subject, dist.shape).element_names()
    regions = [region(each.select(i, dist.shape), name) for i, name in enumerate(names)]
    return with_labels(Items(tuple(regions)), labels_of(found) if len(dist.shape) == 1 else ())


@built_in(COIN + "interval(p, 90%)")
def interval(run: Context, e: Subject, level: Level = 0.95) -> Value:
    """The equal-tailed interval [lo, hi]; for a vector, a row for each element."""
    tails = g.constant([(1 - level) / 2, (1 + level) / 2])
    ends = statistics.quantile(run, _law(run, e, "interval"), tails)
    is_one = isinstance(ends, g.Constant) and ends.ndim == 1
    return Interval(ends.value, ends.error, ends.method) if is_one else ends


@built_in(PAIR + "[1, 1] in hpd_region([a, b], 90%)")
def hpd_region(run: Context, e: Subject, level: Level = 0.95) -> Value:
    """The smallest joint region with this probability: .volume, .threshold, and point in region."""
    from bayeslang.queries import regions

    knowledge, node = asked(run, e)[:2]
    found = regions.hpd_region(knowledge, node if node.shape else g.flatten(node), level)
    return inquiries.result(run, "region", found, inquiries.subject_text(run))


@built_in(COIN + "len(draws(p))")
def draws(run: Context, e: Subject, n: int | None = None) -> Value:
    """Posterior draws of e, a row for each, in chain order."""
    is_record = isinstance(e, Record) and e.fields
    each = [asked(run, part) for part in (e.fields.values() if is_record else [e])]
    nodes = [one.node for one in each]
    points = each[0].posterior.draws(nodes, n)
    arrays, run.method = points.evaluate_all(nodes), points.method
    columns = []
    for one, array in zip(each, arrays, strict=True):
        node = g.Constant(np.moveaxis(array, -1, 0), None, run.method)
        columns.append(with_labels(with_levels(node, one.levels), (None, *one.labels)))
    return Record(dict(zip(e.fields, columns, strict=True))) if is_record else columns[0]


def _of_model(run: Context, model: NamedModel | None) -> Any:
    return run.posterior(None if model is None else model.model)


def _models(models: Value, name: str) -> dict[str, NamedModel]:
    role = f"What {name} compares"
    if isinstance(models, Record):
        return {label_text(key): coerce.named_model(m, role) for key, m in models.fields.items()}
    if not isinstance(models, Items):
        hint = f"Write {name}([m1, m2])."
        raise coerce.wrong(models, f"The argument of {name}", "a list of models", hint)
    listed = [coerce.named_model(m, role) for m in models.values]
    is_distinct = len({m.name for m in listed}) == len(listed)
    return {m.name if is_distinct else f"{i}: {m.name}": m for i, m in enumerate(listed, 1)}


@built_in(COIN + "log_evidence()")
def log_evidence(run: Context, model: NamedModel | None = None) -> Node:
    """The log of the marginal likelihood, with all its constants."""
    return _answer(run, _of_model(run, model).log_evidence())


@built_in(_MODELS + "bayes_factor(near, far)")
def bayes_factor(run: Context, first: NamedModel, second: NamedModel) -> Node:
    """How many times more probable the data are under the first model than under the second."""
    from bayeslang.queries import comparison

    return _answer(run, comparison.bayes_factor(_of_model(run, first), _of_model(run, second)))


@built_in(_MODELS + "compare([near, far])")
def compare(run: Context, models: Value, weights: Known | None = None) -> Value:
    """The posterior probabilities of the models, from prior weights that are equal by default."""
    from bayeslang.queries import comparison

    listed = _models(models, "compare")
    found = _answer(run, comparison.compare([_of_model(run, m) for m in listed.values()], weights))
    return _for_each_model(models, found)


def _for_each_model(models: Value, found: Node) -> Value:
    if isinstance(models, Record):
        return Record({key: g.take(found, i) for i, key in enumerate(models.fields)})
    return found


def _rows(run: Context, model: NamedModel | None, by: Value) -> Rows:
    from bayeslang.queries.rows import Rows

    if by is None:
        return Rows(_of_model(run, model))
    labels = text.distinct_labels(by, "The by of this query")
    if not by.shape:
        hint = "Give the column itself, as in by = d.subject."
        raise coerce.wrong(by, "The by of this query", "a label for each row", hint)
    codes = coerce.known(text.positions_of(run, by, labels)).astype(int)
    if model and model.kept and codes.shape == (model.kept[1],):
        codes = codes[model.kept[0]]
    return Rows(_of_model(run, model), codes)


def _scorer(k: int | None) -> Callable[[Rows], Score]:
    from bayeslang.queries import checking, folds

    return checking.loo if k is None else partial(folds.kfold, k=k)


def _validated(run: Context, model: NamedModel | None, by: Value, k: int | None) -> Value:
    rows = _rows(run, model, by)
    score: Any = _scorer(k)(rows)
    if rows.labels is not None:
        labels = text.distinct_labels(by)
        groups = (tuple(labels[i] for i in rows.labels),)
        each = {"pointwise": score.pointwise, "pareto_k": score.pareto_k}
        score = score._replace(
            **{key: Labelled(x, groups) for key, x in each.items() if x is not None}
        )
    if k is None:
        return inquiries.result(run, "loo", score)
    return inquiries.result(run, "kfold", score, f"{k}-fold cross-validation")


@built_in(_MEAN + "loo().elpd\nloo(by = [1, 1, 2, 2, 3]).elpd")
def loo(run: Context, model: NamedModel | None = None, by: Value = None) -> Value:
    """How well each row, or each group, is predicted from the others: .elpd, .se and .pointwise."""
    return _validated(run, model, by, None)


@built_in(_MODELS + "kfold(near, 2).elpd")
def kfold(run: Context, model: Value = None, k: int = 10, by: Value = None) -> Value:
    """As loo, from k new fits that each leave out a random fold of the rows, or of the groups."""
    if isinstance(model, Node):  # kfold(5) is about the script's own model
        model, k = None, coerce.count(model, "The k of kfold")
    return _validated(run, model and coerce.named_model(model, "The model of kfold"), by, k)


@built_in(_MEAN + "waic().elpd")
def waic(run: Context, model: NamedModel | None = None) -> Value:
    """The widely applicable information criterion, as a log predictive density: .elpd and .se."""
    from bayeslang.queries import checking

    return inquiries.result(run, "waic", checking.waic(_rows(run, model, None)))


@built_in(_MODELS + "compare_loo([near, far])")
def compare_loo(run: Context, models: Value, by: Value = None, k: int | None = None) -> Value:
    """The models ranked by loo, or with k by kfold, with each one's difference from the best."""
    from bayeslang.queries import ranking

    named = {name: _rows(run, m, by) for name, m in _models(models, "compare_loo").items()}
    return inquiries.result(run, "comparison", ranking.compare_predictions(named, _scorer(k)))


@built_in(_MODELS + "stacking([near, far])")
def stacking(run: Context, models: Value, by: Value = None, k: int | None = None) -> Value:
    """The weights of the mixture of the models that predicts best, by loo or with k by kfold."""
    from bayeslang.queries import ranking

    each = [_rows(run, m, by) for m in _models(models, "stacking").values()]
    return _for_each_model(models, _answer(run, ranking.stacking(each, _scorer(k))))


@built_in(COIN + "sensitivity(p)")
def sensitivity(run: Context, e: Value) -> Value:
    """How much the posterior of e moves when the prior, or the likelihood, gets more weight."""
    from bayeslang.queries.sensitivity import sensitivity as measured

    found = measured(*asked(run, e)[:2])
    return inquiries.result(run, "sensitivity", found, inquiries.subject_text(run))


@built_in(COIN + "predict y ~ Binomial(5, p)\ninformation(p, y)")
def information(run: Context, e: Value, experiment: Value) -> Node:
    """The mutual information, in nats, between e and data that are still to come."""
    from bayeslang.queries.information import information as expected_gain

    knowledge, node = asked(run, e)[:2]
    return _answer(run, expected_gain(knowledge, node, asked(run, experiment).node))


def _parameters_at(run: Context, parameters: Value, point: Known) -> tuple[Any, Node, Known]:
    knowledge, node = asked(run, parameters)[:2]
    if cells_of(node) is None:
        hint = "Write them as in [a, b]."
        raise Problem("type", "This must list parameters, not expressions.", hint)
    if node.size != point.size:
        raise shapes.unequal(node.shape, point.shape)
    return knowledge, node, point.reshape(node.shape)


@built_in("param p ~ Beta(1, 1)\npredict y ~ Binomial(10, p)\nfisher(y, [p], [0.5])")
def fisher(run: Context, experiment: Value, parameters: Value, point: Known) -> Node:
    """The Fisher information matrix of a predict variable, at a value of the parameters."""

    from bayeslang.queries.information import fisher as matrix

    knowledge, node, point = _parameters_at(run, parameters, point)
    return _answer(run, matrix(knowledge, asked(run, experiment).node, node, point))


@built_in(COIN + "mle(p)")
def mle(run: Context, e: Value) -> Value:
    """The maximum likelihood estimate of e."""
    from bayeslang.inference.likelihood import maximum_likelihood

    knowledge, node, levels, labels = asked(run, e)
    found = _answer(run, maximum_likelihood(knowledge, node) if node.free else node)
    return with_labels(with_levels(found, levels), labels)


@built_in(COIN + "loglik([p], [0.5])")
def loglik(run: Context, parameters: Value, point: Known) -> Node:
    """The log likelihood at a value of the parameters."""
    from bayeslang.inference.likelihood import log_likelihood

    knowledge, node, point = _parameters_at(run, parameters, point)
    return _answer(run, log_likelihood(knowledge, node, point))
