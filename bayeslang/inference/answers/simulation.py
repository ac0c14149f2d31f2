"""Joint draws from a network: the fits' own, and then each other variable given its parents."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.answers.network import Network
from bayeslang.inference.budget import ESS
from bayeslang.inference.fit import ROUGH, MonteCarlo
from bayeslang.inference.joint import is_opaque
from bayeslang.inference.points import FEW, GROUPS, Points, Values, resample
from bayeslang.provenance import SIMULATION, roughest

_LEAST_DRAWS, _MOST_DRAWS = 4000, 100_000  # when no sampler sets their number
_DRAWN_ELEMENTS = 400_000
_OPERATIONS = 200_000_000  # on the elements of all draws, to evaluate what was asked
_KEPT_ELEMENTS = 2_000_000  # larger draws are made again rather than remembered
_SPARE = 1.5  # times the effective size that was asked for
_BLOCK_ELEMENTS = 500_000


def simulate(network: Network, nodes: Sequence[Node], count: int = 0) -> Points:
    """Draws of all that the nodes depend on; of equal weight when a count is given."""
    fits, ancestry = network.fits_behind(nodes), network.ancestry(nodes)
    samples = {fit: fit.points for fit in fits if isinstance(fit, MonteCarlo)}
    weakest = min(samples.values(), key=lambda points: points.ess, default=None)
    if not count:
        network.require_numerical()
        if weakest and len(fits) == 1 and network.conditionals.keys().isdisjoint(ancestry):
            return weakest
    # A lone sampler's draws are used as they are; several are resampled to a common size.
    intact = weakest if len(samples) == 1 else None
    if intact and count and not (intact.chains and count == intact.count):
        intact = None
    if intact and not (count or intact.chains):
        intact = weakest = _enough_of(intact, network, ancestry)
    count = count or max([x.count for x in ([intact] if intact else samples.values())], default=0)
    count = count or _affordable(network, ancestry, nodes)
    uses: Counter[str] = Counter()

    def stream(name: str) -> tuple[str, ...]:
        uses[name] += 1
        return "draws", name, str(uses[name])

    engine, values = network.engine, dict(intact.values) if intact else {}
    for i, fit in enumerate(fits):
        if not (intact and fit in samples):
            purpose = stream(fit.joint.names)
            found = engine.remember(
                (fit, count, purpose), partial(fit.draw, engine.rng(*purpose), count)
            )
            # Samplers may have shared random numbers; a shift keeps their draws independent.
            values |= {v: np.roll(x, i * (count // GROUPS), -1) for v, x in found.items()}
    history: tuple[object, ...] = (count, intact, *fits)
    for v, dist in network.conditionals_behind(nodes).items():
        purpose = stream(v.name)
        history += (v, dist.args, purpose)
        draw = partial(_draw, Noise(engine.rng(*purpose)), dist, v, values, count)
        values[v] = engine.remember(history, draw) if v.size * count <= _KEPT_ELEMENTS else draw()
    return Points(
        values,
        intact.weights if intact else np.full(count, 1 / count),
        roughest([weakest.method if weakest else None, network.method_with(*fits), SIMULATION]),
        is_random=True,
        ess=min(weakest.ess, count) if weakest else count,
        chains=weakest.chains if weakest else 0,
        convergence={v: found for x in samples.values() for v, found in x.convergence.items()},
    )


def _enough_of(points: Points, network: Network, variables: list[Variable]) -> Points:
    """A cheap density gets many more weighted draws than were asked for. The first of them do, if
    each must be joined by a large array."""
    size = sum(v.size for v in variables if v in network.conditionals)
    asked = network.choice.options
    needed = points.count * _SPARE * asked.get("ess", ESS) / points.ess
    count = int(max(needed, _KEPT_ELEMENTS / (size + 1), asked.get("draws", 0)))
    if count >= points.count:
        return points
    weights, values = points.weights[:count], {v: x[..., :count] for v, x in points.values.items()}
    return Points.drawn(values, points.method, weights / weights.sum())


def rough_draws(network: Network, nodes: Sequence[Node], count: int) -> Values:
    """Quick ones, that only show where the mass lies: a rule's nodes stand for their cells."""
    rng, values, needed = np.random.default_rng(0), Values(), set(network.ancestry(nodes))
    for fit in network.fits_behind(nodes):
        order, points = rng.permutation(count), next(fit.point_sets(ROUGH))
        at = resample(points.weights, rng, count)[order]
        values |= {v: x[..., at] for v, x in points.values.items() if v in needed}
    for v, dist in network.conditionals_behind(nodes).items():
        values[v] = _draw(Noise(rng), dist, v, values, count)
    return values


def rough_sample(
    network: Network, node: Node, count: int, beside: Sequence[Variable] = ()
) -> tuple[Values, Array]:
    """The same, and the node at each. A costly one is read at its fit's own points, if those are
    few or a sampler's: they remember it for the answer."""
    is_costly = is_opaque([node]) and network.is_fitted([node])
    points = next(network.fits_behind([node])[0].point_sets(ROUGH)) if is_costly else None
    if points is None or not (points.is_random or points.count <= 2 * count):
        draws = rough_draws(network, [node, *beside], count)
        return draws, g.widen(g.evaluate([node], draws)[0], count)
    points = points.few if points.is_random and count <= 2 * FEW else points
    at = resample(points.weights, np.random.default_rng(0), count)
    return {v: x[..., at] for v, x in points.values.items()}, points.evaluate(node)[..., at]


def _affordable(network: Network, variables: list[Variable], nodes: Sequence[Node]) -> int:
    cheap = min(_DRAWN_ELEMENTS // (sum(v.size for v in variables) + 1), _MOST_DRAWS)
    cheap = min(cheap, _OPERATIONS // g.work_of(nodes).operations)
    noise = Noise(np.random.default_rng(0))
    draws = [d.draw(noise, v.shape) for v in variables if (d := network.conditionals.get(v))]
    cheap *= not any(map(g.stated_cost, g.walk(draws)))
    return max(_LEAST_DRAWS, 4 * int(network.choice.options.get("ess", 0)), cheap)


def _draw(noise: Noise, dist: Distribution, v: Variable, values: Values, count: int) -> Array:
    """In blocks of draws, so that the working arrays of a large variable stay small."""
    g.require_size((v.size, count))
    node = dist.draw(noise, v.shape)
    step = max(64, _BLOCK_ELEMENTS // max(n.size for n in [v, *dist.args]))
    blocks = []
    for start in range(0, count, step):
        parents = {w: values[w][..., start : start + step] for w in dist.free}
        blocks.append(noise.run(node, parents, min(step, count - start)))
    return np.concatenate(blocks, axis=-1)
