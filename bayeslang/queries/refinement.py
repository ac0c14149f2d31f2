"""The best action under a posterior, to the accuracy of the engine's own expectations."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant
from bayeslang.inference.points import Points
from bayeslang.inference.posterior import Posterior
from bayeslang.queries.actions import Options, require_finite
from bayeslang.queries.chooser import Chooser
from bayeslang.queries.states import combined, states_of

_NEWTON_STEPS = 20
_MAX_POLISHED = 8  # elements
_DISTANCES = 3.0 ** np.arange(-90, 90)


def best_action(posterior: Posterior, options: Options) -> Constant:
    """A flat vector."""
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
            action, error[0] = _best_whole(posterior, options, action)
        elif states.others and not states.is_random:
            action = _best_neighbour(posterior, options, chooser, action)
    elif not states.others:
        error = 3e-8 * np.abs(action)  # a smooth minimum is flat to rounding error over this much
    elif states.is_random:
        error = states.error(_shifts(options, states, states.others, action))
    else:
        action, error = _polished(posterior, options, chooser, action)
    return Constant(action, error, states.method)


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


def _shifts(options: Options, states: Points, weighings: list[Array], action: Array) -> Array:
    """A row for each weighing of the states: how it moves the best action."""
    return Chooser(options, states, np.array(weighings)).best(action).T - action


def _best_neighbour(
    posterior: Posterior, options: Options, chooser: Chooser, action: Array
) -> Array:
    """Weighted states can misjudge a near tie between discrete actions."""
    rivals = options.listed
    if rivals is None:
        unit = np.eye(len(action))
        rivals = (action + np.vstack([0 * unit[0], unit, -unit])).T
        rivals = np.array([options.nearest(row, i) for i, row in enumerate(rivals)])
    rivals = rivals[:, np.sort(np.argsort(chooser.cost_of_each(rivals)[:, 0], kind="stable")[:3])]
    costs = _expected_losses(posterior, options, rivals)
    # Draws would judge it worse than the states do.
    return rivals[:, np.nanargmin(costs.value)] if g.method_of(costs).is_deterministic else action


def _best_whole(posterior: Posterior, options: Options, action: Array) -> tuple[Array, float]:
    """Ever finer grids on the true expected loss; and how far off lie the last rivals that tie."""
    step, gap = 1 + abs(action[0]) // 4, 0.0
    while step:
        tried = np.unique(options.nearest(action[0] + step * np.arange(-4, 5), 0))
        costs = _expected_losses(posterior, options, tried[None])
        if not g.method_of(costs).is_deterministic:
            break
        best = np.nanargmin(costs.value)
        is_tied = costs.value < costs.value[best] + g.error_of(costs).max()
        action, gap = tried[[best]], np.abs(tried - tried[best]).max(where=is_tied, initial=0)
        step = 0 if step == 1 else np.ceil(step / 4)
    return action + 0.0, gap  # never -0


def _polished(
    posterior: Posterior, options: Options, chooser: Chooser, action: Array
) -> tuple[Array, Array]:
    """Newton's steps on the true expected loss, which is smooth where the states' is jagged."""
    states, reach = chooser.states, _reach(chooser, action)
    bulk = states.weights * (states.weights > 1e-22)
    shifts = _shifts(options, states, [bulk, *states.others[:8]], action)
    # A search by turns stops short along a level valley.
    error = np.maximum(states.error(shifts), 1e-4 * reach * (len(action) > 1))
    for _ in range(_NEWTON_STEPS):
        steps = np.minimum(reach / 60, np.minimum(action - options.low, options.high - action) / 3)
        moving = np.flatnonzero(steps > 1e-7 * reach)
        frame = np.diag(steps)[moving]
        if (found := _newton_step(posterior, options, action, frame)) is None:
            break
        move, noise = found
        action = (action + move.clip(-100, 100) @ frame).clip(options.low, options.high)
        error[moving] = (np.abs(move) + noise + 1e-5) * steps[moving]
        if (np.abs(move) < 1e-3 + noise).all():
            return action, error
    if (np.abs(shifts[0]) > reach / 10 + 1e-6 * np.abs(action)).any():
        require_finite(posterior.expect(options.at(action)).value)
        raise Problem(
            "unreliable",
            "The expected loss is ruled by the far tail of the posterior, and may be infinite.",
            "Use a loss that grows more slowly, such as the absolute error.",
        )
    # No bowl, so a corner or a limit, which the states place only to within their spacing.
    for i in np.flatnonzero((options.low < action) & (action < options.high))[:_MAX_POLISHED]:
        width = max(reach[i] / 4, 1e-4 * abs(action[i]))
        action, gap = _narrowed(posterior, options, action, i, width)
        error[i] = gap if len(action) == 1 else max(gap, error[i])
    return action, error


def _narrowed(
    posterior: Posterior, options: Options, action: Array, i: int, width: float
) -> tuple[Array, float]:
    """Ever finer grids of element i, on the true expected loss; and how far off it may be."""
    finest, gap = 1e-8 * width, width
    for _ in range(_NEWTON_STEPS):
        tried = np.unique(options.nearest(action[i] + width * np.linspace(-1, 1, 9), i))
        actions = np.repeat(action[:, None], len(tried), 1)
        actions[i] = tried
        found = posterior.expect(options.at_each(actions))
        if not g.method_of(found).is_deterministic:
            break
        costs = np.nan_to_num(found.value, nan=np.inf)
        is_tied = costs <= costs.min() + g.error_of(found).max()
        best = costs.argmin()
        if not is_tied[np.searchsorted(tried, action[i])] or is_tied.sum() == 1:
            action = actions[:, best]
        gap = np.abs(tried[is_tied] - action[i]).max() + width / 4
        if width < finest or is_tied.sum() > 2:
            break
        is_outermost = is_tied.sum() == 1 and best in (0, len(tried) - 1)
        width *= 4 if is_outermost and options.low[i] < action[i] < options.high[i] else 1 / 4
    return action, gap


def _expected_losses(posterior: Posterior, options: Options, actions: Array) -> Constant:
    """One by one: alone, an event such as a == z is read off the law itself."""
    each = [posterior.expect(options.at(action)) for action in actions.T]
    return combined(g.stack(each), each)


def _newton_step(
    posterior: Posterior, options: Options, action: Array, frame: Array
) -> tuple[Array, Array] | None:
    """The move and its error, in units of the frame's rows; None where the loss is no bowl."""
    count = len(frame)
    if not 0 < count <= _MAX_POLISHED:
        return None
    i, j = np.triu_indices(count, 1)
    offsets = np.vstack([frame, 2 * frame, frame[i] + frame[j]])
    costs = posterior.expect(
        options.at_each((action + np.vstack([offsets, -offsets, 0 * action])).T)
    )
    ahead, behind = np.split(costs.value[:-1] - costs.value[-1], 2)
    gradient, far_gradient, _ = np.split((ahead - behind) / 2, [count, 2 * count])
    straight, far_straight, mixed = np.split(ahead + behind, [count, 2 * count])
    hessian = np.diag(straight)
    hessian[i, j] = hessian[j, i] = (mixed - straight[i] - straight[j]) / 2
    is_smooth = np.allclose(far_straight, 4 * straight, rtol=0.1, atol=0)
    if not is_smooth or not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian)[0] <= 0:
        return None
    inverse = np.linalg.inv(hessian)
    return -inverse @ (8 * gradient - far_gradient) / 6, np.abs(inverse).sum(1) * g.error_of(
        costs
    ).max()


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
