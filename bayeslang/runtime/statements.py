"""The statements that declare, import, choose a method or show something."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem, Source, did_you_mean
from bayeslang.graph import Node
from bayeslang.inference.engine import Choice
from bayeslang.resources import STDLIB
from bayeslang.runtime import calls, coerce, domains, inquiries, modelling, names, plotting
from bayeslang.runtime.context import Context, blaming, handles
from bayeslang.runtime.missing import is_missing
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Function, NamedModel, Picture, Value, is_random, unlabelled
from bayeslang.syntax import parse, tree

MAX_MODULE_BYTES = 20_000_000
MAX_OPTION = 10_000_000  # draws or points that a method is asked for
_ACROSS_OR_EACH = {"mean", "sd", "var", "median"}


@handles(tree.Let)
def _let(run: Context, node: tree.Let, scope: Scope) -> None:
    name = node.name.name
    if scope is run.script and name in run.overrides and name not in scope.values:
        run.used_overrides.add(name)
        value = run.overrides[name]
    else:
        value = run.evaluate(node.value, scope)
    if node.is_data and is_random(value):
        hint = f"Write let {name} = … to name a random quantity."
        raise Problem("type", f"Data must be known, but {name} is random.", hint, node.value.span)
    if run.gap and isinstance(plain := unlabelled(value), Node) and plain.free:
        run.gaps[plain] = run.gap
    if isinstance(value, Function) and value.name == "fn":
        value = value._replace(name=name)
    if isinstance(value, NamedModel) and value.regression and isinstance(node.value, tree.Call):
        value = value._replace(name=name)
    names.declare(run, scope, node.name, value, node.is_data)


@handles(tree.Function)
def _function(run: Context, node: tree.Function, scope: Scope) -> None:
    names.define(run, scope, node.name, calls.function_of(node.name.name, node, scope))


@handles(tree.LogDensity)
def _log_density(run: Context, node: tree.LogDensity, scope: Scope) -> None:
    from bayeslang.runtime.own_families import OwnFamily

    names.define(run, scope, node.name, OwnFamily(node, scope).function())


@handles(tree.Model)
def _model(run: Context, node: tree.Model, scope: Scope) -> None:
    def build(run: Context, inner: Scope) -> NamedModel:
        name = node.name.name
        if node.formals is not None and len(written := _arguments_text(inner)) < 30:
            name += f"({written})"
        with modelling.own_model(run):
            for statement in node.body:
                run.evaluate(statement, inner)
            return NamedModel(name, run.model, inner.functions | inner.values)

    if node.formals is None:
        names.declare(run, scope, node.name, build(run, Scope(scope)))
    else:
        template = calls.closure(node.name.name, node.formals, scope, build)
        template = template._replace(kind="template", elementwise_from=math.inf)
        names.define(run, scope, node.name, template)


def _arguments_text(scope: Scope) -> str:
    def spelled(name: str, value: Value) -> str:
        is_number = isinstance(value, g.Constant) and not value.shape
        return f"{float(value.value):g}" if is_number else name

    return ", ".join(spelled(name, value) for name, value in scope.values.items())


def read_source(path: Path) -> Source:
    try:
        if not path.is_file():
            hint = "Paths start at the script's folder."
            raise Problem("data", f"There is no file {path.name} to import.", hint)
        if path.stat().st_size > MAX_MODULE_BYTES:
            raise Problem("limit", f"{path.name} is larger than {MAX_MODULE_BYTES:,} bytes.")
        return Source(path.name, path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise Problem("data", f"{path.name} cannot be imported: {reason}.") from None


def _module_path(run: Context, node: tree.Import) -> Path:
    if node.is_file:
        if "\0" in node.module:
            raise Problem("data", "A file's name cannot hold a null character.")
        return (run.folder / node.module).resolve()
    modules = sorted(path.stem for path in STDLIB.glob("*.bayes"))
    if node.module not in modules:
        message = f"There is no module {node.module}. {did_you_mean(node.module, modules)}".strip()
        hint = f'For a file, write import "{node.module}.bayes".'
        raise Problem("name", message, f"The modules are {', '.join(modules)}. {hint}")
    return STDLIB / f"{node.module}.bayes"


@handles(tree.Import)
def _import(run: Context, node: tree.Import, scope: Scope) -> None:
    run.require_untraced()
    path = _module_path(run, node)
    if path not in run.modules:
        run.protected.add(path)
        run.modules = run.modules | {path: None}
        fresh = Scope(run.prelude)
        try:
            with run.within(folder=path.parent):
                for statement in parse(read_source(path)):
                    run.evaluate(statement, fresh)
        except Problem as problem:
            calls.bring_home(run, problem, node.span)
            raise
        run.modules = run.modules | {path: fresh}
    if (module := run.modules[path]) is None:
        message = f"{path.name} imports itself, directly or through another file."
        raise Problem("value", message, "Move what the files share into a third file.")
    scope.imports = tuple(dict.fromkeys((module, *module.imports, *scope.imports)))


@handles(tree.Use)
def _use(run: Context, node: tree.Use, scope: Scope) -> None:
    from bayeslang.inference.methods.registry import METHODS

    run.require_untraced()
    name = node.method.name
    if name not in METHODS:
        message = f"There is no method called {name}. {did_you_mean(name, METHODS)}".strip()
        raise Problem("name", message, f"The methods are {', '.join(METHODS)}.", node.method.span)
    allowed, options = METHODS[name].options, {}
    for key, value in node.options:
        if key.name not in allowed:
            hint = f"Its options are {', '.join(allowed)}." if allowed else "It takes none."
            raise Problem("name", f"{name} has no option called {key.name}.", hint, key.span)
        options[key.name] = run.read(value, scope, _option, key.name, name, run)
    run.choice = Choice(name, options)


def _option(value: Value, key: str, method: str, run: Context) -> Any:
    role = f"The {key} of {method}"
    if key == "start":
        return coerce.present(value, role)
    if key == "check":
        return coerce.flag(value, role)
    if key != "proposal":
        if coerce.number(value, role) > MAX_OPTION:
            raise Problem("limit", f"{role} may be {MAX_OPTION:,} at most.")
        return float(coerce.count(value, role, least=int(key != "warmup")))
    if method == "metropolis" and isinstance(value, Function):
        return lambda x: _proposal(value.call(run, [x], {}), role)
    fixed = _proposal(value, role)
    return (lambda _: fixed) if method == "metropolis" else fixed


def _proposal(value: Value, role: str) -> Distribution:
    if not isinstance(value, Distribution) or is_random(value):
        raise coerce.wrong(value, role, "a distribution with known arguments")
    return value


@handles(tree.Assert)
def _assert(run: Context, node: tree.Assert, scope: Scope) -> None:
    value = run.evaluate(node.condition, scope)
    with blaming(node.condition.span):
        condition = domains.event(run, value, "What is asserted")
        if is_random(condition):
            hint = "Assert something of its posterior, as in assert P(x > 0) > 0.9."
            raise Problem("type", "What is asserted must be known, but it is random.", hint)
        if bad := run.offence(is_missing(condition) | (condition < 1)):
            raise Problem("value", f"The assertion {node.condition.span.text} fails{bad.place}.")


@handles(tree.Show)
def _show(run: Context, node: tree.Show, scope: Scope) -> None:
    run.method = None
    value = run.evaluate(node.value, scope)
    if isinstance(value, Picture):
        raise Problem("type", f"{value.kind} makes a picture.", f"Write plot {node.span.text}.")
    if is_random(value):
        _refuse_ambiguous_moment(run, node.value, scope)
    if value is not None:
        shown = inquiries.shown(run, value)
        run.emit(node.span, shown, method=inquiries.method_of(shown) or run.method)


def _refuse_ambiguous_moment(run: Context, node: tree.Expression, scope: Scope) -> None:
    match node:
        case tree.Call(_, tree.Name(_, name), [argument], []) if name in _ACROSS_OR_EACH:
            is_built_in = scope.function(name) is run.prelude.function(name)
            if is_built_in and isinstance(unlabelled(run.evaluate(argument, scope)), Node):
                x = argument.span.text
                raise Problem(
                    "type",
                    f"{name}({x}) could mean across the elements of {x}, or for each of them.",
                    f"For each element write {name}(posterior {x}); "
                    f"across them, posterior {name}({x}).",
                )


@handles(tree.Plot)
def _plot(run: Context, node: tree.Plot, scope: Scope) -> None:
    subject = plotting.subject_of(run, node.subject, scope)
    if node.settings:
        subject = Picture("figure", (subject,), run.read(node.settings, scope, plotting.settings))
    path = node.path and run.folder / run.read(node.path, scope, coerce.words, "The file's name")
    run.emit(node.span, subject, "plot", path=path)


@handles(tree.Explain)
def _explain(run: Context, node: tree.Explain, scope: Scope) -> None:
    from bayeslang.inference.explain import explanation
    from bayeslang.inference.resolving.sufficiency import summarised

    subject = run.evaluate(node.subject, scope) if node.subject else None
    if subject is None or isinstance(subject, NamedModel):
        posterior = run.posterior(subject and subject.model)
        replaced = {prior.target for prior in summarised(posterior.model, ())}
        lines = explanation(posterior, [v for v in posterior.model.unknowns if v not in replaced])
    else:
        posterior, quantity = inquiries.asked(run, subject)[:2]
        lines = explanation(posterior, [quantity])
    run.emit(node.span, lines, "explain")
