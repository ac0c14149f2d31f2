"""Declaring a name: once in a script, and again at the prompt, which replaces it."""

from __future__ import annotations

from bayeslang.errors import Problem, counted
from bayeslang.graph import Constant, walk
from bayeslang.inference.model import Model, Unknown
from bayeslang.runtime import coerce
from bayeslang.runtime.context import Context
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Function, Text, Value, parts_of, unknowns_in, unlabelled
from bayeslang.syntax import tree


def declare(
    run: Context, scope: Scope, name: tree.Name, value: Value, is_data: bool = False
) -> None:
    if value is None:
        raise coerce.wrong(value, f"The value of {name.name}", "something")
    if scope.has_declared(name.name):
        _prepare_to_replace(run, scope, name)
        old = unlabelled(scope.values[name.name])
        old = old.codes if isinstance(old, Text) else old
        if isinstance(old, Unknown) and old.name == name.name and not old.home:
            _forget(run, scope, old, value)
        elif is_data or _is_observed(run.model, old):
            _note_kept(run, name.name)
    scope.values[name.name] = value


def define(run: Context, scope: Scope, name: tree.Name, function: Function) -> None:
    if name.name in scope.functions:
        _prepare_to_replace(run, scope, name)
    scope.functions[name.name] = function


def _prepare_to_replace(run: Context, scope: Scope, name: tree.Name) -> None:
    if not (run.interactive and scope is run.script):
        hint = "Choose another name. To change a prior, write prior x ~ F."
        if scope.is_loop:
            hint = "A value never changes. For a running result use sum, cumsum or scan."
        raise Problem("name", f"The name {name.name} is declared twice.", hint, name.span)
    scope.renew()


def _is_observed(model: Model, value: Value) -> bool:
    """Whether an observation holds this known array, or a column of this table, as it stands."""
    arrays = {part for part in parts_of(value) if isinstance(part, Constant) and part.shape}
    held = [x for o in model.observations for x in (o.value, o.log_likelihood) if x is not None]
    return not arrays.isdisjoint(walk(held))


def _note_kept(run: Context, name: str) -> None:
    """The new values may be a correction or a further batch, so the model is left as it is."""
    if run.model.observations or run.model.seen:
        run.notes.append(
            f"What was observed before keeps the old {name}, and observing again adds to it. "
            "To start over, declare the parameters again."
        )


def _forget(run: Context, scope: Scope, old: Unknown, new: Value) -> None:
    """Takes a replaced unknown out of the model, with everything that was built on it."""
    model, gone = run.model, {old}
    while more := {v for p in model.priors if p.source.free & gone for v in p.cells} - gone:
        gone |= more
    gone |= {
        v for v in model.unknowns if v.domain and (v.domain.low.free | v.domain.high.free) & gone
    }
    if unknowns_in(new) & gone:
        message = f"{old.name} cannot be replaced by something that depends on it."
        raise Problem("name", message, "Choose another name.")
    run.model = Model(
        tuple(v for v in model.unknowns if v not in gone),
        tuple(p for p in model.priors if gone.isdisjoint(p.cells)),
        tuple(o for o in model.observations if gone.isdisjoint(o.log_likelihood.free)),
        tuple(pair for pair in model.seen if pair[0] not in gone),
    )
    stale = [name for name, value in scope.values.items() if unknowns_in(value) & gone]
    for name in stale:
        del scope.values[name]
    dropped = [name for name in stale if name != old.name]
    if count := len(model.observations) - len(run.model.observations):
        dropped.append(counted(count, "observation"))
    if dropped:
        run.notes.append(f"Replacing {old.name} dropped what depended on it: {', '.join(dropped)}.")
