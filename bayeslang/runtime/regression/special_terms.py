"""The terms that are more than columns with coefficients. Each is one definition here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.runtime import coerce
from bayeslang.runtime.regression import design
from bayeslang.runtime.regression.design import Column
from bayeslang.runtime.regression.predictor import Predictor
from bayeslang.runtime.regression.priors import WIDTH
from bayeslang.runtime.regression.script import column, spelled
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Labelled
from bayeslang.syntax import tree

Definition = TypeVar("Definition", bound=Callable[..., Any])
SPECIAL_TERMS: dict[str, tuple[str, Callable[..., list[Column] | None]]] = {}

_MOST_BASES = 500  # functions in one curve; their algebra is dense
_BOUNDARY = 1.25  # ranges from the middle of the data to where a Gaussian process is pinned at 0
_REACH = 1.0  # and to the furthest prediction, which that pinning leaves alone


class Use(NamedTuple):
    """One place where a special term stands."""

    to: Predictor
    scope: Scope
    word: str
    arguments: dict[str, tree.Expression]

    def key(self, argument: str = "x") -> str:
        return design.variable(self.to.frame, self.arguments[argument], self.scope)

    @property
    def title(self) -> str:
        return f"{self.word}({self.key()})"

    def name(self, what: str) -> str:
        return self.to.name(what, self.word, self.key())

    def bases(self, default: int) -> int:
        if "k" not in self.arguments:
            return default
        role = f"The k of {self.word}"
        k = self.to.script.run.read(self.arguments["k"], self.scope, coerce.count, role, 4)
        if k > _MOST_BASES:
            raise Problem("limit", f"{role} may be {_MOST_BASES} at most.")
        return k

    def ends(self) -> tuple[float, float]:
        x = self.to.frame.numbers(self.key())
        if len(g.distinct(x)) < 3:
            message = f"{self.title} needs three or more values of {self.key()}."
            raise Problem("value", message, f"Write {self.key()} as a plain term.")
        return x.min(), x.max()

    def curves(self) -> list[list[Column]]:
        """What multiplies each of its curves: with `by`, there is one for each level."""
        keys = [self.key(each) for each in ("x", "by") if each in self.arguments]
        self.to.terms.append(keys)
        if "by" not in self.arguments:
            return [[]]
        return [[each] for each in design.coded(self.to.frame, self.arguments["by"], self.scope)]

    def scale(self, what: str, default: str) -> str:
        """Declares a positive parameter, which the summary shows, and gives its name."""
        by = f":{self.key('by')}" if "by" in self.arguments else ""
        to, title, name = self.to, f"{what}({self.title}{by})", self.name(what)
        law = to.priors.law(*to.places(title)) or default
        to.script.say(f"param {name} {to.priors.of_scale(to.title(title), law)}")
        to.shown[to.title(title)] = to.script.value(name)
        return name

    def add_curve(self, by: list[Column], size: int, law: str, curve: str) -> None:
        """`curve` has a … in place of the name of its weights."""
        to, name = self.to, self.name("weights")
        to.script.say(f"param {name}[{size}] ~ {law}")
        whole = design.times(Column(self.title, f"({curve.replace('…', name, 1)})"), *by)
        to.summands.append(whole.code)
        to.folded[to.title(whole.label)] = to.script.value(name)


def special_term(signature: str) -> Callable[[Definition], Definition]:
    """The definition adds to the predictor, and gives any columns that need coefficients."""

    def register(definition: Definition) -> Definition:
        SPECIAL_TERMS[signature.partition("(")[0]] = signature, definition
        return definition

    return register


@special_term("s(x, k = 20, by =)")
def smooth(use: Use) -> list[Column]:
    """A P-spline (Eilers and Marx 1996) as a mixed model: a straight line, plus the directions that
    the penalty on second differences acts on, with Normal weights (Wood 2017)."""
    to, x, k = use.to, column(use.key()), use.bases(20)
    splines = f"spline({spelled(use.ends())}, {k}, at = {x})"
    basis = to.script.numbers(splines)
    bends = np.linalg.pinv(np.diff(np.eye(k), 2, axis=0))
    lines, root = np.vander(np.arange(k), 2), np.sqrt(to.frame.weights)[:, None]
    # The bends are orthogonal to any straight line over the data, and add the variance sd².
    bends -= lines @ np.linalg.lstsq(root * basis @ lines, root * basis @ bends)[0]
    bends /= np.sqrt(to.frame.mean(np.square(basis @ bends).sum(1)))
    matrix, given = use.name("basis"), to.script.give(use.name("bends"), g.constant(bends))
    to.say_for_rows(f"data {matrix} = {splines} @ {given}")
    sd = use.scale("sd", f"Exponential(mean = {spelled(WIDTH * to.scale)})")
    curves = use.curves()
    for by in curves:
        use.add_curve(by, k - 2, f"Normal(0, {sd})", f"{matrix} @ …")
    return [design.times(Column(use.title, x), *by) for by in curves]


@special_term("gp(x, k = 40, by =)")
def gaussian_process(use: Use) -> None:
    """A squared-exponential process, as a sum of k sine waves (Solin and Särkkä 2020)."""
    to, k, (low, high) = use.to, use.bases(40), use.ends()
    middle, width = (low + high) / 2, high - low
    half, start = _BOUNDARY * width, spelled(middle - _BOUNDARY * width)
    to.reach[use.key()] = middle - _REACH * width, middle + _REACH * width
    waves, matrix, spectrum = map(use.name, ("frequencies", "basis", "spectrum"))
    to.script.say(f"data {waves} = (1..{k}) * {spelled(np.pi / 2 / half)}")
    to.say_for_rows(f"data {matrix} = sin(outer({column(use.key())} - {start}, {waves}))")
    sd = use.scale("sd", f"Exponential(mean = {spelled(to.scale)})")
    length = use.scale("length", f"LogNormal({spelled(np.log(width / 5))}, 0.7)")
    height = f"{sd} * sqrt({length} * {spelled(np.sqrt(2 * np.pi) / half)})"
    to.script.say(f"let {spectrum} = {height} * exp(-({length} * {waves}) ^ 2 / 4)")
    for by in use.curves():
        use.add_curve(by, k, "Normal(0, 1)", f"{matrix} @ ({spectrum} * …)")


@special_term("mo(x)")
def monotonic(use: Use) -> None:
    """A mean step from level to level, and each step's share (Bürkner and Charpentier 2020)."""
    to, levels = use.to, use.to.frame.ranks(use.key())
    steps, slope, shares = len(levels) - 1, use.name("step"), use.name("shares")
    if steps < 2:
        raise Problem("value", f"{use.title} needs three or more levels.", "Write a plain term.")
    rank = f"codes({column(use.key())}, {spelled(levels)})"
    law = to.given_for_coefficient(use.title)
    if not law:
        law = f"Normal(0, {spelled(WIDTH * to.scale / to.frame.spread(to.script.numbers(rank)))})"
        to.priors.note(to.title(use.title), law)
    title = f"shares({use.title})"
    shares_law = to.priors.law(*to.places(title)) or f"Dirichlet(rep(1, {steps}))"
    to.priors.note(to.title(title), shares_law)
    to.script.say(f"param {slope} ~ {law}", f"param {shares}[{steps}] ~ {shares_law}")
    to.summands.append(f"{slope} * {steps} * concat(0, cumsum({shares}))[{rank}]")
    to.coefficients.append(([use.title], to.script.value(slope)))
    to.shown[to.title(title)] = Labelled(to.script.value(shares), (tuple(levels[1:]),))
    to.terms.append([use.key()])
