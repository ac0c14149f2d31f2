"""Places where a density may have peaks that a search from scattered starts would not meet."""

from collections.abc import Callable, Iterator
from itertools import permutations, product

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint, end_to_end
from bayeslang.inference.mode_search.symmetries import (
    MAX_COMPONENTS,
    angles_in,
    may_mix,
    reordered,
    sign_flips,
    signed,
    waves_in,
)
from bayeslang.inference.points import Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.roots import find_roots
from bayeslang.provenance import TIE

NEGLIGIBLE = 25  # nats of mass below the best peak
_GLANCE_WORK = 1e6  # element operations spent on seeing whether there are any spikes at all
_SCAN_WORK = 2e8  # and on finding all peaks of either kind
_MAX_STEPS = 200_000  # of one scan
_SCANNED_AXES = 4
_ANGLES = (1 / 8, 3 / 8, 5 / 8, 7 / 8)  # quantiles of their priors, at which other phases are held
_MARKS, _TURN = 500, 0.5  # places where phases are read, and the radians between steps of a scan
_HALF_TURNS = 12  # to either side, over which an angle's images are tried
_AT_ONCE = 200  # residuals
_MAX_COMBINED = 2048  # more peaks than a fit can follow
_APART = 3  # standard deviations beyond which a point is on another peak
_BETWEEN = (0.5, 0.77, 0.93)  # of the way to a hill, where a valley is sought; waves have crests
_DIP = 0.1  # nats, the least that make a valley
_LEVELLING = ("exp", "log", "log1p", "log_add_exp", "log_sum_exp", "divide")
_LADDER = np.sinh(np.linspace(-32, 32, 33))  # standard deviations from the peak
_ASIDE = np.array([[0], [0.003], [-0.003], [0.03], [-0.03], [0.3], [-0.3]])  # of the distance
POOL = 400  # scattered points, enough to show where the priors put a coordinate
_RIPPLE = 0.01  # nats; a lower crest may be rounding
_STEP = 0.01  # standard deviations, for the slope of a residual
_ROOT_STEPS = 6  # one would do for residuals that are linear
_LEVELS, _TENTH = np.linspace(0, 1, 41), 4  # of the quantiles that space a scan; the place of 0.1
_LEAST_STEPS, _LEAST_GLANCE = 200, 8  # of a scan, and residuals glanced at, whatever they cost


def line_scans(target: Target, mode: Mode, others: list[Mode]) -> Array:
    """The crests along the coordinates in which the known peaks lie farthest apart.

    A frequency, or the place of a line in a spectrum, can have hundreds.
    """
    widths = held_widths(mode)
    offsets = np.abs([other.point - mode.point for other in others])
    drawn = np.column_stack([target.scatter(np.random.default_rng(0), POOL), mode.point])
    phases = target.compile([end_to_end([g.constant([0.0]), *phases_in(target.node)])])
    turning = np.abs(
        _slopes(phases, mode._replace(factor=np.diag(drawn.std(1)), is_regular=True))
    ).max(0)
    axes = np.lexsort([-np.median(offsets, axis=0) / widths, -turning])[:_SCANNED_AXES]
    most = min(_SCAN_WORK / (len(axes) * target.cost), _MAX_STEPS)
    crests = []
    for axis in axes:
        steps = _steps(drawn[axis], widths[axis], most)
        if turning[axis]:  # peaks crowd where some phase turns quickly
            marks = steps[:: -(-len(steps) // _MARKS)]
            turns = np.abs(np.diff(phases(_along(mode.point, axis, marks))[0])).max(0)
            turned = np.append(0, np.cumsum(np.nan_to_num(turns, posinf=0)))
            even = np.linspace(0, turned[-1], int(min(turned[-1] / _TURN, most)))
            steps = np.union1d(steps, np.interp(even, turned, marks))
        # With a phase held at the wrong angle, a peak shows as a trough.
        turned_too = (turning > 0) & (np.arange(len(turning)) != axis) & bool(turning[axis])
        for other in np.quantile(drawn, _ANGLES, axis=1) if turned_too.any() else [mode.point]:
            points = _along(np.where(turned_too, other, mode.point), axis, steps)
            crests.append(points[:, _crests(target.log_density(points))])
    return np.column_stack(crests)


def phases_in(node: Node) -> list[Node]:
    return [wave.args[0] for wave in waves_in([node])]


def _along(point: Array, axis: int, steps: Array) -> Array:
    points = np.repeat(point[:, None], len(steps), axis=1)
    points[axis] = steps
    return points


def _crests(logps: Array) -> Array:
    """The places of the maxima that stand clear of rounding, above the dips on both sides."""
    tops = 1 + np.flatnonzero(logps[1:-1] > np.maximum(logps[:-2], logps[2:]))
    dips = np.fmin.reduceat(logps, np.append(0, tops))
    return tops[logps[tops] > np.maximum(dips[:-1], dips[1:]) + _RIPPLE]


def held_widths(mode: Mode) -> Array:
    """The standard deviation of each coordinate, with the others held."""
    return 1 / np.linalg.norm(np.linalg.pinv(mode.factor), axis=0)


def _steps(drawn: Array, width: float, most: float) -> Array:
    """About a width apart where the draws are dense, and reaching well beyond them."""
    marks = np.quantile(drawn, _LEVELS)
    spread = marks[-1 - _TENTH] - marks[_TENTH]
    marks = np.concatenate([marks[:1] - spread, marks, marks[-1:] + spread])
    count = int(max(min(2 * spread / width, most), _LEAST_STEPS))
    return np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(marks)), marks)


def symmetric_images(target: Target, mode: Mode) -> Array:
    """The peak's images when signs are flipped, or the components of a mixture change places."""
    joint, values = target.joint, target.values(mode.point[:, None])
    images = [values, *[flip(values) for flip in sign_flips(joint)]]
    images += _relabelled(joint, values) if may_mix(joint) else ()
    points = target.points({v: np.concatenate([image[v] for image in images], -1) for v in values})
    distances = np.linalg.norm(np.linalg.pinv(mode.factor) @ (points - mode.point[:, None]), axis=0)
    points = points[:, distances > _APART]
    return (
        points[:, _are_hills(target, mode, points - mode.point[:, None])[0]]
        if points.size
        else points
    )


def _are_hills(target: Target, mode: Mode, steps: Array) -> tuple[Array, Array]:
    """Whether each step from the peak crosses a valley and ends high; and its log density."""
    there = target.log_density(mode.point[:, None] + steps)
    is_hill = there > mode.logp - NEGLIGIBLE
    if is_hill.any():
        between = [
            target.log_density(mode.point[:, None] + x * steps[:, is_hill]) for x in _BETWEEN
        ]
        is_hill[is_hill] = ~(np.min(between, 0) > there[is_hill] - _DIP)
    return is_hill, there


def recombined(target: Target, mode: Mode, others: list[Mode]) -> Array:
    """Every combination of the changes that a coordinate can make alone, to land on another hill.

    Each tries its other sign, its images as an angle, and its values at the other peaks.
    """
    values, widths = target.values(mode.point[:, None]), held_widths(mode)
    mirrored = target.points(values | {v: -values[v] for v in signed(values)})
    images = [mirrored, *map(target.points, _turned(target.joint, values))]
    moves = np.column_stack([*images, *[other.point for other in others]]) - mode.point[:, None]
    axes, donors = np.nonzero(np.abs(moves) > _APART * widths[:, None])
    points, gaps = mode.point[:, None], np.zeros(1)
    if target.size < 2 or not len(axes):
        return points[:, 1:]
    steps = np.eye(target.size)[:, axes] * moves[axes, donors]
    is_hill, there = _are_hills(target, mode, steps)
    for axis in g.distinct(axes[is_hill]):
        own = np.flatnonzero(is_hill & (axes == axis))
        own = own[np.argsort(steps[axis, own])]
        hills = np.split(own, 1 + np.flatnonzero(np.diff(steps[axis, own]) > _APART * widths[axis]))
        tops = [hill[there[hill].argmax()] for hill in hills]
        points = np.hstack([points, *[points + steps[:, [top]] for top in tops]])
        gaps = np.concatenate([gaps, *[gaps + abs(mode.logp - there[top]) for top in tops]])
        kept = np.argsort(gaps, kind="stable")[:_MAX_COMBINED]
        points, gaps = points[:, kept], gaps[kept]
    return points[:, 1:]


def _turned(joint: Joint, values: Values) -> Iterator[Values]:
    for angles, side in product(angles_in(joint), (0, 1)):
        image = values
        for _ in range(_HALF_TURNS):
            yield (image := image | {angles.variable: angles.mirrored(image, side)})


def _relabelled(joint: Joint, values: Values) -> Iterator[Values]:
    """Components are listed along axes of one length, or as scalars that share a prior."""
    alike: dict[object, list[Variable]] = {}
    for v, support in joint.supports.items():
        if not v.shape:
            prior = joint.priors.get(v)
            law = prior and (type(prior), prior.family, prior.args)
            alike.setdefault((support, law), []).append(v)
    shares = {v: 1 - x for v, x in values.items() if not v.shape and v.bounds == g.UNIT}
    for count in {*map(len, alike.values()), *[n for v in values for n in v.shape]}:
        for order in permutations(range(count)) if 2 <= count <= MAX_COMPONENTS else ():
            image = reordered(order, values)
            for group in [group for group in alike.values() if len(group) == count]:
                image |= {v: values[group[i]] for v, i in zip(group, order, strict=True)}
            yield image
            yield from [image | {v: share} for v, share in shares.items() if count == 2]


def spikes(target: Target, mode: Mode) -> Array:
    """Narrow peaks, such as those of a narrow component in a mixture.

    Such a term is large only where some residual vanishes, so each is followed to its root.
    """
    bases = _residuals(target.node)
    if not bases:
        return np.zeros((target.size, 0))
    residuals = end_to_end(bases)
    each_costs = len(_ASIDE) * target.cost
    chosen = np.random.default_rng(0).permutation(residuals.size)
    glance = int(np.clip(_GLANCE_WORK / each_costs, _LEAST_GLANCE, _AT_ONCE))
    found = [_spikes_of(target, mode, g.take(residuals, chosen[:glance]))]
    if found[0].size:
        for start in range(glance, min(residuals.size, int(_SCAN_WORK / each_costs)), _AT_ONCE):
            batch = g.take(residuals, chosen[start : start + _AT_ONCE])
            found.append(_spikes_of(target, mode, batch))
    # A component that is narrow in several directions needs a whole row of residuals to vanish.
    scalars = [base for base in bases if not base.shape]
    for base in [*bases, g.stack(scalars)] if len(scalars) > 1 else bases:
        if base.shape and 2 <= base.shape[-1] <= max(target.size, len(scalars)):
            rows = g.reshape(base, (base.size // base.shape[-1], base.shape[-1]))
            few = np.arange(rows.shape[0])[:glance]
            found.append(_common_roots(target, mode, g.take(rows, few)))
    return np.column_stack(found)


def _residuals(log_density: Node) -> list[Node]:
    """What is squared inside a function that may level off, so that its pull is not felt afar."""
    inside = [arg for node in g.walk([log_density]) if node.op in _LEVELLING for arg in node.args]
    bases = [node.args[0] for node in g.walk(inside) if node.op in ("square", "abs")]
    return [base for base in bases if base.bounds[0] < 0 < base.bounds[1]]


def _frame(mode: Mode) -> Array:
    return mode.factor if mode.is_regular else np.eye(len(mode.point))


def _slopes(program: Callable[[Array], list[Array]], mode: Mode) -> Array:
    """Along the columns of the peak's frame, which make a last axis."""
    steps = np.column_stack([0 * mode.point, _STEP * _frame(mode)])
    (nearby,) = program(mode.point[:, None] + steps)
    return np.nan_to_num((nearby[..., 1:] - nearby[..., :1]) / _STEP, posinf=0, neginf=0)


def _stands_out(logps: Array) -> Array:
    """The rows are the heights at the offsets `_ASIDE`."""
    return (logps[0] > np.maximum(logps[1::2], logps[2::2]) + _DIP).any(0)


def _common_roots(target: Target, mode: Mode, rows: Node) -> Array:
    """By Gauss-Newton steps, all with the slopes at the peak."""
    program, each = target.compile([rows]), np.arange(rows.shape[0])
    inverses = _frame(mode) @ np.linalg.pinv(_slopes(program, mode))
    moves = np.zeros((target.size, len(each)))
    for _ in range(_ROOT_STEPS):
        residuals = program(mode.point[:, None] + moves)[0][each, :, each]
        moves -= np.einsum("rij,rj->ir", inverses, residuals)
    around = mode.point[:, None] + (moves[:, None] * (1 + _ASIDE)).reshape(target.size, -1)
    logps = target.log_density(around).reshape(len(_ASIDE), -1)
    return (mode.point[:, None] + moves)[:, _stands_out(logps)]


def _spikes_of(target: Target, mode: Mode, residuals: Node) -> Array:
    program, each = target.compile([residuals]), np.arange(residuals.size)
    gradients = _slopes(program, mode).T
    steepest = _frame(mode) @ np.nan_to_num(gradients / np.linalg.norm(gradients, axis=0))

    def points(distance: Array) -> Array:
        """Distances end in one for each residual, which has a line of its own."""
        moves = steepest[:, None, :] * np.atleast_2d(distance)
        return mode.point[:, None] + moves.reshape(target.size, -1)

    def values(distance: Array) -> Array:
        return program(points(distance))[0].reshape(len(each), -1, len(each))[each, :, each].T

    signs = np.sign(values(np.tile(_LADDER[:, None], len(each))))
    crossed = signs[1:] * signs[:-1] <= 0
    rung = np.where(crossed, np.abs(_LADDER[1:] + _LADDER[:-1])[:, None], np.inf).argmin(0)
    low, high = _LADDER[rung], _LADDER[rung + crossed.any(0)]
    root = find_roots(lambda distance: values(distance)[0], low, high, TIE)
    around = root + _ASIDE * (np.abs(root) + 1)
    logps = target.log_density(points(around)).reshape(around.shape)
    return points(root)[:, crossed.any(0) & _stands_out(logps)]
