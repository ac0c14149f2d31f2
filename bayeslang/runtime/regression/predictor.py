"""A linear predictor, as its terms add to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.runtime.regression.frame import Frame
from bayeslang.runtime.regression.priors import Priors
from bayeslang.runtime.regression.script import Script
from bayeslang.runtime.values import Labelled, Value


class Effects(NamedTuple):
    """The effects of some terms in each group, which are correlated if there are several."""

    group: str  # a key of the frame
    labels: list[str]
    name: str
    law: str  # of one group's
    sd: Node
    corr: Node
    unshift: Array  # to the effects of the terms as written, if they were centred
    summand: str


class Predictor:
    """`part` is the argument or the outcome that it is for; nothing, for the main formula.

    The default priors are in units of `scale`, around the mean of `guess`.
    """

    def __init__(self, script: Script, frame: Frame, priors: Priors, part: str = "") -> None:
        self.script, self.frame, self.priors, self.part = script, frame, priors, part
        self.keys = [f"{part}.", ""] if part else [""]  # where its priors are looked for
        self.is_main = not part
        self.has_cuts = False
        self.centre, self.scale = 0.0, 1.0
        self.eta = self.name("eta")
        self.summands: list[str] = []
        self.coefficients: list[tuple[list[str], Node]] = []
        self.centres = np.zeros(0)  # what was taken from the design's columns
        self.effects: list[Effects] = []
        self.shown: dict[str, Value] = {}  # in the summary, besides coefficients and groups
        self.folded: dict[str, Value] = {}
        self.terms: list[list[str]] = []  # the keys of each term's variables, for pictures
        self.reach: dict[str, tuple[float, float]] = {}  # of variables that cannot go further
        self._for_rows: list[str] = []

    def name(self, *words: str) -> str:
        return self.script.name(self.part, *words)

    def title(self, words: str) -> str:
        return f"{self.part}: {words}" if self.part else words

    def places(self, *keys: str) -> list[str]:
        """The keys under which the user may give a prior, the most specific first."""
        return [start + key for start in self.keys for key in keys]

    def given_for_coefficient(self, label: str) -> str:
        """`coef` covers the main formula, and each other argument's name covers its formula."""
        own = self.places(label) if self.is_main else [f"{self.part}.{label}"]
        shared = self.places("coef") if self.is_main else [f"{self.part}.coef", self.part]
        single, common = self.priors.law(*own), self.priors.law(*shared)
        if common and not self.is_main and not self.priors.allows_negatives(common):
            message = f"{self.part} has a formula, so its prior is for that one's coefficients."
            raise Problem("value", message, "They are logs or log odds: try Normal(0, 2).")
        if law := single or common:
            self.priors.note(self.title(label if single else "coef"), law)
        return law or ""

    def say_for_rows(self, line: str) -> None:
        """A statement that is run again for new rows."""
        self._for_rows.append(line)
        self.script.say(line)

    def lines(self, with_groups: bool = True) -> list[str]:
        summands = self.summands + [each.summand for each in self.effects if with_groups]
        return [*self._for_rows, f"let {self.eta} = {' + '.join(summands) or 0}"]

    @property
    def coef(self) -> Value:
        labels = tuple(label for labels, _ in self.coefficients for label in labels)
        parts = [g.flatten(node) for _, node in self.coefficients]
        return Labelled(g.concatenate(parts), (labels,)) if parts else g.constant(np.zeros(0))
