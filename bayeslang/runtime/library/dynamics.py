"""Differential equations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.model import Unknown
from bayeslang.numerics.ode.solution import solved
from bayeslang.numerics.ode.systems import FINEST, ROUGHEST, STEPS, TOLERANCE, System, system_of
from bayeslang.runtime import coerce, shapes
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.missing import require_present
from bayeslang.runtime.values import Function, Value, labels_of, size_words, with_labels

MAX_STATES = 1000  # a stiff step inverts matrices this wide


@built_in("ode(fn(t, y) = -0.5 * y, 10, [1, 2, 4])")
def ode(
    run: Context,
    f: Function,
    start: Value,
    times: Node,
    from_: Node = 0,  # type: ignore[assignment]
    tolerance: float = TOLERANCE,
    steps: int = STEPS,
) -> Value:
    """The solution of y' = f(t, y) that has the value start at the time from: a row for each of
    the times. It may be stiff, and anything but the tolerance and the limit on steps may be random.
    """
    first, origin = coerce.numbers(start, "The start of ode") + 0.0, g.as_node(from_) + 0.0
    _require_sound(run, first, times, origin)
    if not FINEST <= tolerance <= ROUGHEST or not steps:
        message = f"ode needs some steps, and a tolerance from {FINEST:g} to {ROUGHEST:g}."
        raise Problem("value", message)
    time, state = Variable("t"), Variable("y", (first.size,))
    slope = _slope(run, f, time, with_labels(g.reshape(state, first.shape), labels_of(start)))
    stops, places = g.flatten(times + 0.0), np.arange(times.size)
    if not stops.free and not g.error_of(stops).any():
        distinct, places = np.unique(g.value_of(stops), return_inverse=True)
        stops = g.constant(distinct)
    span = origin.bounds[0], stops.bounds[1]
    system, held = system_of(slope, time, state, span, tolerance, steps)
    args = stops, g.flatten(origin), g.flatten(first), *held
    if not all(isinstance(v, Unknown) or v in run.passes for v in first.free):
        run.require_untraced()  # in a traced scan, the solver's checks could not reach it
    path = solved(system, *args)
    if run.offence(g.is_nan(path)):
        run.require_untraced()
        raise _failure(system, args)
    rows = g.reshape(g.take(path, places), times.shape + first.shape)
    return with_labels(rows, (None,) * times.ndim + labels_of(start))


def _failure(system: System, args: Sequence[Node]) -> Problem:
    _, paths = system.finer.follow(*[g.value_of(arg)[:, None] for arg in args])
    place = f"t = {paths.reached[0]:.6g}"
    if paths.is_exhausted[0]:
        message = f"ode ran out of steps at {place}: the solution changes too often."
        return Problem("limit", message, "Ask for earlier times, or allow more with steps =.")
    hint = "Check the signs, and any division, root or logarithm in the function."
    return Problem("value", f"The solution blows up or stops being defined at {place}.", hint)


def _require_sound(run: Context, start: Node, times: Node, origin: Node) -> None:
    if not 0 < start.size <= MAX_STATES:
        message = f"The start of ode must hold from 1 to {MAX_STATES:,} numbers."
        raise Problem("limit" if start.size else "value", message)
    if times.ndim > 1 or not times.size:
        raise coerce.wrong(times, "The times of ode", "a number or a vector of some")
    if origin.shape:
        raise coerce.wrong(origin, "The from of ode", "a single number")
    require_present(run, start, times, origin)
    for word, node in {"start": start, "times": times, "from": origin}.items():
        if bad := run.offence(g.absolute(node) >= np.inf, node):
            message = f"The {word} of ode must be finite, but there is {bad.value}{bad.place}."
            raise Problem("value", message)
    if bad := run.offence(times < origin, times):
        message = f"The time {bad.value:.10g}{bad.place} lies before the start of the solution."
        raise Problem("value", message, "Say when the start holds with from =; it is 0 otherwise.")


def _slope(run: Context, f: Function, time: Variable, state: Value) -> Node:
    role, shape = "The result of the function in ode", coerce.numbers(state).shape
    with run.rearranging():
        try:
            result = f.call(run, [time, state], {})
        except Problem as problem:
            if problem.kind == "type" and not problem.span:
                problem.hint = "The function takes the time and the state, as in fn(t, y) = -y."
            raise
    slope = coerce.numbers(result, role)
    if slope.shape != shape:
        sizes = f"{size_words(slope.shape)}, but the start is {size_words(shape)}"
        raise Problem("type", f"{role} is {sizes}.", "Give one derivative for each state.")
    shapes.common_labels([labels_of(result), labels_of(state)])
    return g.flatten(slope + 0.0)
