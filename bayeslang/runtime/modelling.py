"""The statements that declare unknowns and give them priors: param, predict and prior."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.discrete import Categorical
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape
from bayeslang.inference.model import Inherited, Model, Prior, Special, Unknown
from bayeslang.runtime import coerce, domains, names, shapes, text
from bayeslang.runtime.context import Context, Untraceable, handles
from bayeslang.runtime.missing import admitted, is_missing
from bayeslang.runtime.observing import (
    admitted_law,
    after_tilde,
    require_fit,
    require_model_level,
    require_support,
)
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import (
    Domain,
    Label,
    Labels,
    Text,
    TextUnknown,
    Value,
    is_belief,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
)
from bayeslang.runtime.walking import mentions
from bayeslang.syntax import tree


@contextmanager
def own_model(run: Context, is_closed: bool = True) -> Iterator[None]:
    """The statements run in here make a model of their own. A closed one builds on no other."""
    run.require_untraced()
    start = g.Variable("start").serial if is_closed else -1
    # A module may declare unknowns, so a model imports it anew. Cycles are still seen.
    modules = {path: module for path, module in run.modules.items() if module is None}
    fresh = {"model": Model(), "choice": run.choice, "masks": (), "modules": modules}
    with run.within(model_start=start, in_function=False, **fresh):
        yield
        for unknown in run.model.unknowns:
            unknown.home = run.model


def _law(value: Distribution) -> Distribution | Inherited:
    """A posterior stands for its family when it has one."""
    from bayeslang.distributions.composite import Mixture

    if not is_belief(value):
        return value
    if isinstance(value.law, Member | Mixture | Categorical):
        return value.law
    return Inherited(value.posterior, value.node)


def _renumbered(dist: Distribution, levels: tuple[str, ...] | None, subject: str) -> Distribution:
    """The distribution with its words numbered as the unknown numbers them."""
    own = dist.levels
    if (own is None) != (levels is None):
        kinds = ["numbers", "words"] if levels else ["words", "numbers"]
        message = f"This distribution is over {kinds[0]}, but {subject} holds {kinds[1]}."
        hint = "Declare words as in param x ~ Categorical({a: 0.3, b: 0.7})."
        raise Problem("type", message, hint)
    if own is None or levels is None or own == levels:
        return dist
    for level in own:
        if level not in levels:
            raise text.unknown_label(level, levels)
    codes = [g.constant(own.index(level)) if level in own else None for level in levels]
    shares = [0.0 if code is None else g.exp(dist.log_density(code)) for code in codes]
    return Categorical(g.stack_last(shares), levels=levels)


def _give_prior(run: Context, target: Value, source: Value, subject: str) -> None:
    node, levels = coerce.codes_or_numbers(target, "What has a prior")
    source = shapes.fitted(source, target)
    require_fit(node.shape, labels_of(target), source, subject)
    given = unlabelled(source)
    if isinstance(given, Special):
        if given.density is not None:
            run.require_untraced()
            given = given._replace(density=admitted(run, [given.density])[0])
    else:
        given = _law(_renumbered(given, levels, subject))
    if isinstance(given, Distribution):
        if run.passes:
            given = given.vectorise(run.passes, node.ndim - len(given.event_shape))
        given = admitted_law(run, given)
    if isinstance(given, Inherited) and (run.passes or given.value.shape != node.shape):
        run.require_untraced()
        copies = g.reshape(node, (node.size // given.value.size, *given.value.shape))
        for i in range(copies.shape[0]):
            run.model = run.model.with_prior(Prior(g.take(copies, i), given))
    elif node.size:
        prior = Prior(admitted(run, [run.across(node)])[0], given)
        if run.passes:
            if any(other.without(prior.cells) is not other for other in run.traced_priors):
                raise Untraceable  # which one holds depends on the order of the passes
            run.traced_priors.append(prior)
        run.model = run.model.with_prior(prior)


def axes_of(run: Context, target: tree.Declared, scope: Scope) -> tuple[Shape, Labels]:
    axes = [run.read(axis, scope, _axis, target.name.name) for axis in target.axes]
    return tuple(size for size, _ in axes), tuple(labels for _, labels in axes)


def _axis(value: Value, name: str) -> tuple[int, tuple[Label, ...] | None]:
    if not coerce.codes_or_numbers(value, "A size or a column of labels")[0].shape:
        return coerce.count(value, "The size", least=1), None
    if not (labels := text.distinct_labels(value)):
        raise Problem("value", f"There are no labels here, so {name} would be empty.")
    return len(labels), labels


def _support(domain: Domain, dist: Value, shape: Shape, labels: Labels) -> Support:
    domains.require_limits_fit(domain, shape, labels)
    support = domain.support
    if support.structure and not shape:
        hint = f"Give it a size: param x[3] in {support.structure}."
        kind = "ordered" if support.structure == "ordered" else "shares"
        raise Problem("type", f"Only a vector can be {kind}.", hint)
    if isinstance(dist, Distribution) and dist.support.discrete and not support.discrete:
        whole = dist.support.values is None
        support = support.with_limits(
            support.low if domain.includes_low else _inside(support.low, whole),
            support.high if domain.includes_high else -_inside(-support.high, whole),
        )
    is_empty = support.high < support.low if support.discrete else support.high <= support.low
    if g.equals(is_empty, True):
        raise Problem("value", "This domain is empty.", "Write the lower end first.")
    return support


def _inside(low: Node, whole: bool) -> Node:
    """A closed limit that keeps the same discrete values as this open one."""
    return g.floor(low) + 1 if whole else low + 1e-12


def _new_unknown(
    run: Context, scope: Scope, target: tree.Declared, source: Value,
    domain: Domain | None = None, like: Value = None, is_prediction: bool = False,
) -> Value:  # fmt: skip
    dist = unlabelled(source)
    shape, labels = axes_of(run, target, scope)
    if like is not None:
        shape, labels = like.shape, labels_of(like)
    elif not target.axes and isinstance(dist, Distribution):
        shape, labels = dist.shape, labels_of(source)
    levels = domain.levels if domain else getattr(dist, "levels", None)
    name = target.name.name + (f"#{len(run.model.unknowns) + 1}" if scope.is_loop else "")
    kind = TextUnknown if levels else Unknown
    unknown = kind(name, shape, domain and _support(domain, dist, shape, labels), is_prediction)
    unknown.labels = labels
    unknown.first_prior = dist if isinstance(dist, Distribution) else None
    if isinstance(unknown, TextUnknown):
        unknown.levels = levels or ()
    value = with_labels(with_levels(unknown, levels), labels)
    names.declare(run, scope, target.name, value)
    if any(other.name == name for other in run.model.unknowns):
        message = f"The name {name} is declared twice: the model has such an unknown already."
        raise Problem("name", message, "Choose another name.", target.name.span)
    run.model = run.model.declare(unknown)
    return value


@handles(tree.Param)
def _param(run: Context, node: tree.Param, scope: Scope) -> None:
    require_model_level(run, "param")
    run.require_untraced()
    if scope.is_loop:
        name = node.targets[0].name.name
        hint = f"Declare param {name}[n] above the loop, and write prior {name}[i] ~ F in it."
        raise Problem("name", f"The loop would declare the name {name} twice.", hint)
    domain = domains.domain_of(run, node.domain, scope) if node.domain else None
    if domain:
        admitted(run, domain.support[:2])
    imputed = run.read(node.imputed, scope, _imputed) if node.imputed else None
    own = {target.name.name for target in node.targets}
    # A density mentions the parameter itself, so it waits until that is declared.
    is_density = (
        isinstance(node.prior, tree.Call)
        and mentions(node.prior.function, {"density"})
        and mentions(node.prior, own)
    )
    source = None
    if node.prior and not is_density:
        source = run.read(node.prior, scope, after_tilde, True)
        dist = unlabelled(source)
        if node.domain and domain and isinstance(dist, Distribution) and dist.support.discrete:
            domains.refuse_bracketed_integers(node.domain, domain)
    declared = [
        _new_unknown(run, scope, target, source, domain, imputed) for target in node.targets
    ]
    if is_density:
        parts = [coerce.codes_or_numbers(value)[0] for value in declared]
        joint = parts[0] if len(parts) == 1 else g.concatenate([g.flatten(part) for part in parts])
        _give_prior(run, joint, run.read(node.prior, scope, after_tilde, True), "the parameter")
    elif source is not None:
        for target, value in zip(node.targets, declared, strict=True):
            _give_prior(run, value, source, target.name.name)
    if imputed is not None:
        values = unlabelled(imputed)
        if isinstance(dist := unlabelled(source), Distribution) and not dist.event_shape:
            with run.masked(~is_missing(values)):
                require_support(run, values, dist)
        run.model.unknowns[-len(declared)].is_imputed = True
        run.model = run.model.see(coerce.numbers(declared[0]), g.value_of(values))


def _imputed(value: Value) -> Value:
    if not (values := coerce.known(value, "What is imputed")).size:
        raise Problem("value", "There is nothing to impute: this vector is empty.")
    return with_labels(g.constant(values), labels_of(value))


@handles(tree.Predict)
def _predict(run: Context, node: tree.Predict, scope: Scope) -> None:
    require_model_level(run, "predict")
    run.require_untraced()
    source = run.read(node.distribution, scope, after_tilde)
    if not unlabelled(source).is_proper:
        raise Problem("improper", "A result cannot be drawn from an improper distribution.")
    value = _new_unknown(run, scope, node.target, source, is_prediction=True)
    _give_prior(run, value, source, node.target.name.name)


@handles(tree.Prior)
def _prior(run: Context, node: tree.Prior, scope: Scope) -> None:
    require_model_level(run, "prior")
    target = run.read(node.target, scope, coerce.joined)
    if isinstance(unlabelled(target), Node | Text) and unlabelled(target).shape == (0,):
        return
    if not is_random(target):
        message = f"{node.target.span.text} is known, so it cannot have a prior."
        hint = "Declare an unknown with param; for data, write observe."
        raise Problem("type", message, hint, node.target.span)
    source = run.read(node.distribution, scope, after_tilde, True)
    _give_prior(run, target, source, node.target.span.text)
