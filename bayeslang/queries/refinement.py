"""The best action under a posterior, to the accuracy of the engine's own expectations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node
from bayeslang.inference.answers.monte_carlo import corners_in
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.points import FEW_OTHERS, Points
from bayeslang.inference.posterior import Posterior
from bayeslang.numerics.optimise import local_quadratic
from bayeslang.queries.actions import Options, first_least, require_finite
from bayeslang.queries.chooser import Chooser
from bayeslang.queries.states import combined, states_of

_MAX_STEPS = 20  # of Newton's method, or of narrowing a grid
_MAX_POLISHED = 8  # elements; a Hessian takes as many expectations as their square
_DISTANCES = 3.0 ** np.arange(-90, 90)
_FLAT = 3e-8  # relative; over this much a smooth minimum is level to rounding error
_STEPS_IN_REACH = 60  # differences span little of the bowl, yet more than the integrals' errors
_BULK = 1e-22  # of a state's weight; an action that fainter ones move is ruled by the tail
_LEAST_RIVALS = 3
# Of the mean difference between two losses. An ordinary sample leaves a tenth in doubt.
_MATERIAL = 0.25
_MORE_DRAWS = "Ask for more draws, with use auto(ess = 100000)."
_VALLEY = 1e-4  # of the reach, by which a search by turns stops short along a level valley
_AT_LIMIT = 1e-7  # of the reach, a step so short that its element is held at a limit
_LONGEST, _SETTLED, _LEAST_ERROR = 100, 1e-3, 1e-5  # of Newton's moves, in steps
_RULED, _UNMOVED = 0.1, 1e-6  # of the reach, a shift that the tail rules; of the action, no shift
_NARROWEST, _FINEST = 1e-4, 1e-8  # a first grid's width over the action; the last step over its own
_GRID = np.arange(-4, 5)  # in steps, each a quarter of the width


def best_action(posterior: Posterior, options: Options) -> Constant:
    """A flat vector."""
    options = _without_exact_hits(posterior, options)
    if options.quadratic and (solved := _of_quadratic(posterior, options)) is not None:
        return solved
    if options.parts:
        each = [best_action(posterior, part) for part in options.parts]
        return combined(g.concatenate(each), each)
    states = states_of(posterior, [options.loss])
    chooser = Chooser(options, states, states.weights[None])
    action = chooser.best()[:, 0]
    require_finite(chooser.cost_of_one(action))
    if chooser.is_runaway(action):
        raise Problem(
            "undefined",
            "The action keeps getting better the further out it goes, so none is best.",
            "Give it a bounded domain, and check the sign: loss is minimised, utility maximised.",
        )
    if options.domain.discrete:
        error = np.zeros(action.shape)
        if states.is_thinned and options.listed is None and len(action) == 1:
            action, error[0] = _narrowed(posterior, options, action, 0, 4 + abs(action[0]))
        elif states.others:
            action = _best_neighbour(posterior, options, chooser, action)
    elif not states.others:
        error = _FLAT * np.abs(action)
    elif states.is_random:
        _require_sampled(posterior, options, states, action)
        error = states.error(_shifts(options, states, states.others, action))
    else:
        action, error = _polished(posterior, options, chooser, action)
    return Constant(action, error, states.method)


def _without_exact_hits(posterior: Posterior, options: Options) -> Options:
    """An action never equals a continuous quantity, though it may equal one of the states."""
    a = options.action
    known = {a: g.Variable(a.name, a.shape, discrete=True)}
    misses: dict[Node, Node] = {}
    for node in [node for node in g.walk([options.loss]) if node.is_truth and node.free > {a}]:
        is_distance = node.op == "less" and g.equals(node.args[0], 0) and node.args[1].op == "abs"
        test = ~g.equal(node.args[1].args[0], 0) if is_distance else node
        if not (settled := posterior.resolve(g.substitute(test, known))).free:
            misses[node] = settled
    loss = g.substitute(options.loss, misses)
    if misses and a not in loss.free:
        raise Problem(
            "undefined",
            f"{a.name} equals a continuous quantity with probability zero, so every action has the "
            "same expected loss and none is best.",
            f"Allow a margin, as in abs({a.name} - x) > 0.05, or ask for the mode.",
        )
    return options.with_loss(loss)


def least_of(posterior: Posterior, losses: Sequence[Node], costs: Sequence[Constant]) -> int:
    """Which expected loss is least; refused if another may well be materially less."""
    values, errors = np.array([(cost.value, g.error_of(cost)) for cost in costs], float).T
    best = int(first_least(np.fmin(values, np.inf)))
    doubts = values[best] - values + 3 * (errors + errors[best])
    for i in [int(i) for i in np.flatnonzero(doubts > 0) if i != best]:
        saving = losses[best] - losses[i]
        stakes = np.abs(posterior.draws([saving]).evaluate(saving)).mean()
        if doubts[i] > _MATERIAL * stakes + TOLERANCE * abs(values[best]):
            paired = posterior.expect(saving)  # what the two losses share cancels in this
            if paired.value + 3 * g.error_of(paired) > _MATERIAL * max(stakes, abs(paired.value)):
                both = " against ".join(f"{values[k]:.4g} ± {errors[k]:.2g}" for k in (best, i))
                raise Problem(
                    "unreliable",
                    f"The expected losses are too uncertain to name an action: {both}.",
                    f"A rare event may rule them. {_MORE_DRAWS}",
                )
    return best


def _of_quadratic(posterior: Posterior, options: Options) -> Constant | None:
    gradient, hessian = (posterior.expect(node) for node in options.quadratic or ())
    require_finite(np.append(gradient.value, hessian.value))
    action = options.least_of_quadratic(gradient.value, hessian.value)
    if action is None:
        return None
    error = np.abs(np.linalg.inv(hessian.value)) @ (
        g.error_of(gradient) + g.error_of(hessian) @ np.abs(action)
    )
    return combined(Constant(action, error), [gradient, hessian])


def _require_sampled(posterior: Posterior, options: Options, states: Points, action: Array) -> None:
    """An action that steps just clear of the last draw ignores the losses beyond it."""
    loss = options.at(action)
    if corners_in(loss) and ((options.low < action) & (action < options.high)).all():
        losses, found = states.evaluate(loss), posterior.expect(loss)
        stakes = np.abs(losses - losses @ states.weights) @ states.weights
        if g.error_of(found) > _MATERIAL * stakes + TOLERANCE * abs(found.value):
            message = "The best action turns on losses that few draws or none have met."
            raise Problem("unreliable", message, _MORE_DRAWS)


def _shifts(options: Options, states: Points, weighings: list[Array], action: Array) -> Array:
    """A row for each weighing of the states: how it moves the best action."""
    return Chooser(options, states, np.array(weighings)).best(action).T - action


def _best_neighbour(
    posterior: Posterior, options: Options, chooser: Chooser, action: Array
) -> Array:
    """Weighted states can misjudge a near tie between discrete actions, or miss a rare loss."""
    rivals = options.listed
    if rivals is None:
        unit = np.eye(len(action))
        rivals = (action + np.vstack([0 * unit[0], unit, -unit])).T
        rivals = np.array([options.nearest(row, i) for i, row in enumerate(rivals)])
    rough, costs = chooser.cost_of_each(rivals)[:, 0], dict[int, Constant]()
    for i in np.argsort(rough, kind="stable"):
        if len(costs) >= _LEAST_RIVALS:
            doubt = 3 * np.ptp([rough[k] - cost.value for k, cost in costs.items()])
            if rough[i] - np.nan_to_num(doubt, posinf=0) >= min(c.value for c in costs.values()):
                break
        costs[i] = posterior.expect(options.at(rivals[:, i]))
        if not (g.method_of(costs[i]).is_deterministic or chooser.states.is_random):
            return action  # draws would judge it worse than the states do
    tried = sorted(costs)
    losses = [options.at(rivals[:, i]) for i in tried]
    return rivals[:, tried[least_of(posterior, losses, [costs[i] for i in tried])]]


def _polished(
    posterior: Posterior, options: Options, chooser: Chooser, action: Array
) -> tuple[Array, Array]:
    """Newton's steps on the true expected loss, which is smooth where the states' is jagged."""
    states, reach = chooser.states, _reach(chooser, action)
    bulk = states.weights * (states.weights > _BULK)
    shifts = _shifts(options, states, [bulk, *states.others[:FEW_OTHERS]], action)
    error = np.maximum(states.error(shifts), _VALLEY * reach * (len(action) > 1))
    for _ in range(_MAX_STEPS):
        steps = np.minimum(
            reach / _STEPS_IN_REACH, np.minimum(action - options.low, options.high - action) / 3
        )
        moving = np.flatnonzero(steps > _AT_LIMIT * reach)
        factor = np.diag(steps)[moving]
        if (found := _newton_step(posterior, options, action, factor)) is None:
            break
        move, noise = found
        action = (action + move.clip(-_LONGEST, _LONGEST) @ factor).clip(options.low, options.high)
        error[moving] = (np.abs(move) + noise + _LEAST_ERROR) * steps[moving]
        if (np.abs(move) < _SETTLED + noise).all():
            return action, error
    if (np.abs(shifts[0]) > _RULED * reach + _UNMOVED * np.abs(action)).any():
        require_finite(posterior.expect(options.at(action)).value)
        raise Problem(
            "unreliable",
            "The expected loss is ruled by the far tail of the posterior, and may be infinite.",
            "Use a loss that grows more slowly, such as the absolute error.",
        )
    # No bowl, so a corner or a limit, which the states place only to within their spacing.
    for i in np.flatnonzero((options.low < action) & (action < options.high))[:_MAX_POLISHED]:
        width = max(reach[i] / 4, _NARROWEST * abs(action[i]))
        action, gap = _narrowed(posterior, options, action, i, width)
        error[i] = gap if len(action) == 1 else max(gap, error[i])
    return action, error


def _narrowed(
    posterior: Posterior, options: Options, action: Array, i: int, width: float
) -> tuple[Array, float]:
    """Ever finer grids of element i, on the true expected loss; and how far off it may be."""
    is_whole = options.domain.discrete
    step, gap = width / 4, 0.0 if is_whole else width
    finest = 1 if is_whole else _FINEST * step
    for _ in range(_MAX_STEPS):
        step = np.ceil(step) if is_whole else step
        tried = np.unique(options.nearest(action[i] + step * _GRID, i))
        actions = np.repeat(action[:, None], len(tried), 1)
        actions[i] = tried
        found = _expected_losses(posterior, options, actions)
        if not g.method_of(found).is_deterministic:
            break
        costs = np.nan_to_num(found.value, nan=np.inf)
        is_tied = costs <= costs.min() + g.error_of(found).max()
        best = costs.argmin()
        if is_whole or not is_tied[np.searchsorted(tried, action[i])]:
            action = actions[:, best] + 0.0  # never -0
        gap = np.abs(tried[is_tied] - action[i]).max() + step - is_whole
        if step <= finest or (is_tied.sum() > 2 and not is_whole):
            break
        is_outermost = is_tied.sum() == 1 and best in (0, len(tried) - 1)
        step *= 4 if is_outermost and options.low[i] < action[i] < options.high[i] else 1 / 4
    return action, gap


def _expected_losses(posterior: Posterior, options: Options, actions: Array) -> Constant:
    """Discrete actions one by one: alone, an event such as a == z is read off the law itself."""
    if not options.domain.discrete:
        return posterior.expect(options.at_each(actions))
    each = [posterior.expect(options.at(action)) for action in actions.T]
    return combined(g.stack(each), each)


def _newton_step(
    posterior: Posterior, options: Options, action: Array, factor: Array
) -> tuple[Array, Array] | None:
    """The move and its error, in units of the factor's rows; None where the loss is no bowl."""
    count, errors = len(factor), []

    def gain(z: Array) -> Array:
        costs = _expected_losses(posterior, options, action[:, None] + factor.T @ z)
        errors.append(g.error_of(costs).max())
        return -costs.value

    if not 0 < count <= _MAX_POLISHED:
        return None
    if not (found := local_quadratic(gain, np.zeros(count), np.eye(count), 1)):
        return None
    inverse = np.linalg.inv(found[1])
    return -inverse @ found[0], np.abs(inverse).sum(1) * max(errors)


def _reach(chooser: Chooser, action: Array) -> Array:
    """How far each element must move for the expected loss to rise noticeably."""
    weights, losses = chooser.states.weights, chooser.states.evaluate(chooser.options.at(action))
    mean = losses @ weights
    noticeable = mean + np.abs(losses - mean) @ weights / 4
    found = []
    for unit in np.eye(len(action)):
        ahead, behind = (
            chooser.cost_of_each(action[:, None] + np.outer(side, _DISTANCES))[:, 0]
            for side in (unit, -unit)
        )
        found.append(_DISTANCES[np.argmax(np.maximum(ahead, behind) > noticeable)])
    return np.array(found)
