"""Functions that take a function."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import numeric
from bayeslang.distributions.support import Support, between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.numerics.ode.solution import solutions_in
from bayeslang.numerics.roots import find_roots
from bayeslang.provenance import SOLVED
from bayeslang.runtime import coerce, loops, operators, shapes
from bayeslang.runtime.context import Context, Untraceable
from bayeslang.runtime.library.define import Known, built_in
from bayeslang.runtime.missing import has_gaps, is_missing, require_present
from bayeslang.runtime.values import Function, Record, Value

_SHORT_SCAN = 500  # known steps up to this many run one by one, which allows any function
MAX_NESTED_INTEGRALS = 3  # each costs some hundred times the one inside it
_SCAN_POINTS, _SCAN_WORK = 60_000, 20_000_000  # of a search for peaks: some milliseconds
_SCAN_REACH = 15.0  # on the unconstrained scale, so to within 3e-7 of a limit
_MAX_PEAKS = 50
MAX_HERMITE_POINTS = 10_000
MAX_CLIMBED = 200  # numbers; Newton's method stores a matrix of them


def formula(run: Context, f: Function, x: Node, name: str) -> Node:
    """The single number that f gives for x."""
    role = f"The result of the function in {name}"
    value = coerce.numbers(f.call(run, [x], {}), role)
    if value.shape:
        raise coerce.wrong(value, role, "a single number")
    return value + 0.0


@built_in("scan(fn(total, x) = total + x, 0, [1, 2, 3])")
def scan(run: Context, f: Function, first: Value, v: Value) -> Value:
    """A recurrence: [first, f(first, v[1]), f(that, v[2]), …]."""
    length = shapes.size_of(v)

    def trace() -> Value:
        if not isinstance(first, Node):
            raise Untraceable
        state = Variable("the state", first.shape)
        with loops.tracing(run, length) as position:
            step = f.call(run, [state, loops.item(run, v, position)], {})
        if not isinstance(step, Node) or step.shape != first.shape:
            raise Untraceable
        states = g.scan(step + 0.0, state, first + 0.0, {position: g.constant(np.arange(length))})
        if not states.free and (length <= _SHORT_SCAN or has_gaps(states)):
            raise Untraceable
        return states

    def repeat() -> Value:
        states = [first]
        for position in range(length):
            states.append(f.call(run, [states[-1], loops.item(run, v, g.constant(position))], {}))
        return operators.gather(states, ragged=True)

    return loops.traced_or_repeated(run, length, trace, repeat)


@built_in("root(fn(x) = cos(x) - x, 0, 1)")
def root(run: Context, f: Function, lo: float, hi: float) -> Node:
    """An x between lo and hi at which f is zero. f must change sign between them."""
    run.require_untraced()

    def at(x: float) -> Node:
        value = formula(run, f, g.constant(x), "root")
        coerce.number(value, "The result of the function in root")
        return value

    def heights(points: Array) -> Array:
        return g.value_of(at(points))

    if not (math.isfinite(hi - lo) and np.sign(heights(lo)) * np.sign(heights(hi)) <= 0):
        message = "root needs finite ends, at which the function has opposite signs."
        raise Problem("value", message, "Look for such ends with plot curve(f, lo, hi).")
    x = float(find_roots(heights, np.array(lo), np.array(hi)))
    height = g.as_constant(at(x))
    if not abs(height.value) <= max(abs(heights(lo)), abs(heights(hi))):
        raise Problem("value", f"The function changes sign at a pole near {x:.4g}, not at a zero.")
    if not height.method:
        return g.constant(x)
    # An inferred function is off by its error, which moves the root by that over the slope.
    near = np.clip(x + np.array([-1, 1]) * (hi - lo) / 100, min(lo, hi), max(lo, hi))
    slope = abs((heights(near[1]) - heights(near[0])) / (near[1] - near[0]))
    return g.Constant(x, g.error_of(height) / slope if slope else 0.0, height.method)


@built_in("integrate(fn(x) = exp(-x ^ 2), -inf, inf)")
def integrate(run: Context, f: Function, lo: Node, hi: Node) -> Node:
    """The integral of f from lo to hi. The limits may be infinite."""
    if lo.shape or hi.shape:
        raise Problem("type", "The limits of integrate must be single numbers.")
    require_present(run, lo, hi)
    if g.equals(g.equal(lo, hi), True):
        return g.constant(0)
    if g.equals(lo <= hi, True):
        return _rising_integral(run, f, lo, hi)
    total = _rising_integral(run, f, g.minimum(lo, hi), g.maximum(lo, hi))
    return g.where(lo <= hi, total, -total)


def _rising_integral(run: Context, f: Function, lo: Node, hi: Node) -> Node:
    x = Variable("x")
    if run.calls.count("integrate(") >= MAX_NESTED_INTEGRALS:
        message = f"These integrals nest more than {MAX_NESTED_INTEGRALS} deep."
        raise Problem("limit", message, "Declare the variables with param, and ask for E(…).")
    with run.within(calls=(*run.calls, "integrate(")):  # no function of a script has this name
        integrand = formula(run, f, x, "integrate")
    support = between(lo, hi)
    spread = g.constant(np.linspace(-6, 6, 25) + 0.0123)
    if run.offence(is_missing(g.vectorise(integrand, {x: support.constrain(spread)[0]}))):
        raise Problem("value", "The function has no value at some points between these limits.")

    def read(found: numeric.Integration) -> Array:
        log_size = numeric.log_integral(found)
        return np.where(log_size > -np.inf, np.exp(log_size), 0.0)

    def area(part: Node) -> Node:
        if part.bounds[1] <= 0:
            return g.constant(0)
        marks = _landmarks(part, x, support)
        return numeric.integral(
            lambda t: g.substitute(g.log(part), {x: t}), support, [], read, landmarks=marks
        )

    total = area(g.maximum(integrand, 0)) - area(g.maximum(-integrand, 0))
    if run.offence(is_missing(total)):
        raise Problem("undefined", "This integral does not exist: it diverges in both directions.")
    return _resting_on(integrand, total)


def _resting_on(formula: Node, found: Node) -> Node:
    """A known result, with the solver's error if the formula holds a differential equation."""
    if found.free or not solutions_in([formula]):
        return found
    return g.Constant(g.value_of(found), None, SOLVED)


def _named_points(size: Node, x: Variable) -> Node:
    """Those that the formula measures x from, as 30 in x - 30: a peak there may be of any width."""
    points: list[Node] = [g.constant(np.zeros(0))]
    for node in g.walk([size]):
        if node.op in ("add", "subtract") and x in node.free and g.is_affine(node, [x]):
            start, after = (g.substitute(node, {x: g.constant(at)}) for at in (0, 1))
            points.append(g.flatten(start / (start - after)))
    return g.concatenate(points)


def _landmarks(size: Node, x: Variable, support: Support) -> list[Node]:
    """Where the integrand may have a peak, since quadrature follows only those it is shown."""
    named = _named_points(size, x)
    if size.free - {x} or support.free:  # so it cannot be scanned
        spread = [support.constrain(g.constant(u))[0] for u in (-3, 0, 3) if named.size]
        return [*spread, *[g.take(named, i) for i in range(min(named.size, _MAX_PEAKS))]]
    u = Variable("u")
    point, log_jacobian = support.constrain(u)
    program = g.Program([u], [point, g.substitute(g.log(size), {x: point}) + log_jacobian])
    at = np.linspace(-_SCAN_REACH, _SCAN_REACH, min(_SCAN_POINTS, _SCAN_WORK // program.cost))
    at = at if support.axis.logarithmic else np.sinh(at)
    at = np.append(at, g.value_of(support.unconstrain(named)))
    points, log = program(g.distinct(at[np.isfinite(at)]))
    lower, higher = np.sort([log[:-2], log[2:]], axis=0)
    peaks = 1 + np.flatnonzero((log[1:-1] >= higher) & (log[1:-1] > lower + 1e-9))
    return list(map(g.constant, points[peaks[np.argsort(-log[peaks])[:_MAX_PEAKS]]]))


@built_in("maximize(fn(x) = 3 * log(x) - x, 1).at")
def maximize(run: Context, f: Function, start: Known) -> Record:
    """The peak of f that is reached by climbing from start: .at and .value."""
    from bayeslang.numerics.optimise import newton

    run.require_untraced()
    if not 0 < start.size <= MAX_CLIMBED:
        raise Problem("limit", f"maximize takes from 1 to {MAX_CLIMBED} numbers.")
    x = Variable("x", start.shape)
    objective = formula(run, f, x, "maximize")
    if objective.free - {x}:
        hint = "To maximise an expectation, write decide a in D utility e."
        raise Problem("type", "The function in maximize must be known, but it is random.", hint)

    def batched(node: Node) -> g.Program:
        return g.Program([x], [node])

    value, slope = batched(objective), batched(g.flatten(g.gradient(objective, [x])[0]))
    modes = newton(
        lambda points: value(points.reshape(*x.shape, -1))[0],
        start.reshape(-1, 1),
        lambda points: slope(points.reshape(*x.shape, -1))[0],
        precision=1e-8,
    )
    if not modes:
        raise Problem("value", "The function has no finite value at the start.", "Start elsewhere.")
    top = modes[0]
    if not math.isfinite(top.logp) or (not top.is_regular and np.abs(top.point).max() > 1e12):
        raise Problem("undefined", "The function rises without end, so it has no maximum.")
    found = {"at": top.point.reshape(x.shape), "value": top.logp}
    return Record({key: _resting_on(objective, g.constant(each)) for key, each in found.items()})


def _derivative(run: Context, f: Function, at: Node, order: int, name: str) -> Node:
    x = Variable("x", at.shape)
    found = g.gradient(formula(run, f, x, name), [x])[0]
    if order == 2:
        found = g.jacobian(found, [x])[0]
    value = g.substitute(found, {x: at + 0.0})
    if run.offence(is_missing(value)):
        raise Problem("value", f"The {name} has no value at this point.")
    return value


@built_in("derivative(fn(x) = x ^ 3, 2)")
def derivative(run: Context, f: Function, x: Node) -> Node:
    """The derivative of f at a number, or its gradient at a vector."""
    return _derivative(run, f, x, 1, "derivative")


@built_in("hessian(fn(v) = v[1] ^ 2 * v[2], [1, 3])")
def hessian(run: Context, f: Function, x: Node) -> Node:
    """The second derivative of f at a number, or the matrix of them at a vector."""
    return _derivative(run, f, x, 2, "hessian")


@built_in("gauss_hermite(3)")
def gauss_hermite(k: int) -> Record:
    """The .nodes and .weights of the k-point rule for the weight exp(-t ^ 2 / 2)."""
    from bayeslang.numerics import rules

    if not 1 <= k <= MAX_HERMITE_POINTS:
        raise Problem(
            "limit" if k else "value",
            f"gauss_hermite takes from 1 to {MAX_HERMITE_POINTS:,} points.",
        )
    nodes, weights = rules.gauss_hermite(k)
    return Record({"nodes": g.constant(nodes), "weights": g.constant(weights)})
