"""A distribution: its family or method, a summary, and a small picture of its density."""

from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.display.grids import grid_lines
from bayeslang.display.layout import aside, table
from bayeslang.display.naming import as_written
from bayeslang.display.numbers import digits_apart, number, percent, to_step
from bayeslang.display.phrases import cell, family_phrase, figure, hpd_phrase, is_named, level
from bayeslang.display.summaries import method_phrase, summary_lines
from bayeslang.display.terminal import BLOCKS, Terminal
from bayeslang.distributions import Distribution
from bayeslang.distributions.discrete import Categorical
from bayeslang.errors import Problem, Span
from bayeslang.graph import Array, Node
from bayeslang.queries.belief import Belief
from bayeslang.queries.hpd import hpd
from bayeslang.queries.joint_tables import table_of_elements
from bayeslang.queries.table import summarise
from bayeslang.runtime.values import Value, unlabelled

LEVEL = 0.95
MOST_BARS = 12  # values of a discrete distribution that each get a line
_CELLS = 40  # across a density
_LONGEST_BAR = 24
_TAIL = 0.002  # the probability that a picture leaves out on each side


def distribution_lines(value: Value, terminal: Terminal, span: Span | None = None) -> list[str]:
    """Of a distribution, which may have labels."""
    dist = unlabelled(value)
    if isinstance(dist, Belief) and dist.shape:
        family = terminal.wrap(family_phrase(dist, 4), "strong") if is_named(dist) else []
        names = as_written(value, span).element_names()
        return family + _elements(dist, names, terminal) + _joint(dist, names, terminal)
    lines = _heading(dist, terminal)
    if dist.shape or dist.free or not dist.is_proper:
        return lines
    if dist.levels is None:
        lines += _statistics(dist, terminal)
    try:
        return lines + _picture(dist, terminal)
    except Problem:  # the answer stands without its picture
        return lines


def belief_phrase(belief: Belief) -> str:
    """For the middle of a line: the family, or else the median and the HPD region."""
    if is_named(belief) or belief.shape:
        return family_phrase(belief)
    median, digits = belief.quantile(g.constant(0.5)), _digits_for(belief)
    region = hpd_phrase(hpd(belief, LEVEL), digits)
    return f"median {cell(median, digits=digits)}, {percent(LEVEL)} HPD {region}"


def _heading(dist: Distribution, terminal: Terminal) -> list[str]:
    if not isinstance(dist, Belief):
        return terminal.wrap(family_phrase(dist), "strong", "  ")
    method = method_phrase(dist.method, dist.posterior.diagnostics(dist.node))
    family = family_phrase(dist) if is_named(dist) else "Numeric distribution"
    if isinstance(dist.law, Categorical) and len(family + aside(method)) > terminal.width:
        family = dist.name  # the bars give the probabilities
    return terminal.wrap(family + aside(method), "strong", "  ")


def _elements(belief: Belief, names: list[str], terminal: Terminal) -> list[str]:
    node = belief.node
    if belief.levels is None:
        return summary_lines(summarise(belief.posterior, [(names, node)]), terminal)
    shares = belief.posterior.expect(
        g.equal(g.expand(g.flatten(node)), np.arange(len(belief.levels)))
    )
    lines = grid_lines(shares, (tuple(names), belief.levels), terminal)
    return lines + terminal.wrap(f"Probabilities. Method: {belief.method}", "faint")


def _joint(belief: Belief, names: list[str], terminal: Terminal) -> list[str]:
    if (found := table_of_elements(belief)) is None:
        return []
    rows = [
        [*[level(belief.levels, x) for x in values], cell(found[1], (i,), 4)]
        for i, values in enumerate(found[0].T)
    ]
    return table([*names, "joint probability"], rows, terminal)


def _statistics(dist: Distribution, terminal: Terminal) -> list[str]:
    digits = _digits_for(dist)

    def written(node: Node, digits: int = digits) -> str:
        assert isinstance(node, g.Constant)
        return "undefined" if np.isnan(node.value) else figure(node, digits=digits)

    figures: dict[str, Callable[[], str]] = {
        "mean": lambda: written(dist.mean()),
        "sd": lambda: written(g.sqrt(dist.variance()), 4),
        "median": lambda: written(dist.quantile(g.constant(0.5))),
        f"{percent(LEVEL)} HPD": lambda: hpd_phrase(hpd(dist, LEVEL), digits),
    }
    lines = [""]
    for name, compute in figures.items():
        try:
            text = terminal.spell(f"{name} {compute()}")
        except Problem as problem:
            text = f"{name} {problem.kind}"
        if lines[-1] and len(lines[-1]) + 3 + len(text) > terminal.width:
            lines.append("")
        lines[-1] += "   " * bool(lines[-1]) + text
    return [part for line in lines for part in terminal.wrap(line)]


def _digits_for(dist: Distribution) -> int:
    """Four significant digits, and more when the distribution lies far from zero for its width."""
    low, high = quantiles(dist, [0.25, 0.75])
    return digits_apart(low, high, 4)


def quantiles(dist: Distribution, levels: Array) -> Array:
    return g.value_of(dist.quantile(g.constant(levels))).astype(float)


def _picture(dist: Distribution, terminal: Terminal) -> list[str]:
    support = dist.support
    if support.count <= MOST_BARS:
        return _bars(dist, support.enumerate(), terminal)
    if dist.levels is not None or support.values is not None:
        values = support.enumerate()
        likeliest = np.argsort(-g.value_of(dist.log_density(g.constant(values))), kind="stable")
        lines = _bars(dist, np.sort(values[likeliest[:MOST_BARS]]), terminal)
        return lines + terminal.wrap(f"The likeliest of {len(values):,} values.", "faint")
    low, first, third, high = quantiles(dist, [_TAIL, 0.25, 0.75, 1 - _TAIL])
    if support.discrete and high - low < MOST_BARS:
        return _bars(dist, np.unique(low + np.arange(high - low + 1)), terminal)
    if reach := 4 * (third - first):  # heavy tails would squeeze the bulk into one cell
        low, high = max(low, first - reach), min(high, third + reach)
    return _density(dist, low, high, terminal) if 0 < high - low < np.inf else []


def _bars(dist: Distribution, values: Array, terminal: Terminal) -> list[str]:
    masses = g.exp(dist.log_density(g.constant(values)))
    rows = [[level(dist.levels, x), cell(masses, (i,), 3)] for i, x in enumerate(values)]
    lines = table(None, rows, terminal)
    room = min(_LONGEST_BAR, terminal.width - max(map(len, lines)) - 2)
    lengths = np.nan_to_num(room * g.value_of(masses) / g.value_of(masses).max()).round()
    bars = [terminal.paint(terminal.spell(BLOCKS[-2] * int(n)), "accent") for n in lengths]
    return [f"{line}  {bar}".rstrip() for line, bar in zip(lines, bars, strict=True)]


def _density(dist: Distribution, low: float, high: float, terminal: Terminal) -> list[str]:
    discrete = dist.support.discrete
    step = max((high - low) / 10, discrete)
    left, right = (number(end) if discrete else to_step(end, step) for end in (low, high))
    cells = max(min(_CELLS, terminal.width - len(left + right) - 2), 4)
    if discrete:
        each = np.ceil((high - low + 1) / cells)
        edges = low - 1 + each * np.arange(np.ceil((high - low + 1) / each) + 1)
    else:
        edges = np.linspace(np.nextafter(low, -np.inf), high, cells + 1)
    if discrete or dist.atoms():
        heights = np.diff(g.value_of(dist.cdf(g.constant(edges))))
    else:
        heights = np.exp(g.value_of(dist.log_density(g.constant(edges[:-1] + np.diff(edges) / 2))))
    rows = np.ceil(np.nan_to_num(heights / np.nanmax(heights)) * 8 - 0.02).clip(0, 8)
    shape = terminal.spell("".join(BLOCKS[int(row)] for row in rows))
    ends = [terminal.paint(end, "faint") for end in (left, right)]
    return [f"{ends[0]} {terminal.paint(shape, 'accent')} {ends[1]}"]
