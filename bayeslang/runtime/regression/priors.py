"""The priors that the user gave, and the list of all those that a regression took."""

from __future__ import annotations

from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.inference.model import Special, label_text
from bayeslang.runtime import coerce, text
from bayeslang.runtime.regression.script import Script, spelled
from bayeslang.runtime.values import Labelled, Record, is_random, unlabelled

WIDTH = 2.5  # of a default prior, in sds of the outcome or units of the link (Gelman et al. 2008)
_LISTED_DIGITS = 3


class Priors:
    """The keys of an inner record, as in `{zero: {x: F}}`, are read as `zero.x`."""

    def __init__(self, script: Script, given: Record) -> None:
        self._script, self._given = script, {}
        for key, value in given.fields.items():
            inner = value.fields if isinstance(value, Record) else {"": value}
            for part, each in inner.items():
                self._given[".".join(map(label_text, filter(None, [key, part])))] = each
        self._asked: dict[str, None] = {}
        self._names: dict[str, str] = {}  # in the script, of those that were used
        self.listed: dict[str, str] = {}

    def _first_given(self, keys: tuple[str, ...]) -> str | None:
        self._asked |= dict.fromkeys(keys)
        return next((key for key in keys if key in self._given), None)

    def law(self, *keys: str) -> str | None:
        """The script's name for the prior under the first of these keys that has one."""
        if (key := self._first_given(keys)) is None:
            return None
        if key not in self._names:
            value = self._given[key]
            if not isinstance(unlabelled(value), Distribution | Special):
                raise coerce.wrong(value, f"The prior of {key}", "a distribution")
            if is_random(value) or unlabelled(value).free:
                raise Problem("type", f"The prior of {key} must have known arguments.")
            self._names[key] = self._script.give(self._script.name(key, "prior"), value)
        return self._names[key]

    def number(self, *keys: str) -> float | None:
        found = self._first_given(keys)
        if found and isinstance(self._given[found], Distribution):
            message = f"The prior of {found} is a number, the eta of LKJ."
            raise Problem("type", message, "Write corr: 2 to favour weak correlations.")
        return None if found is None else coerce.number(self._given[found], f"The prior of {found}")

    def in_order(self, law: str, labels: list[str]) -> str:
        """The prior itself or, if it has labels, the name of its elements that have these."""
        if not isinstance(self._script.value(law), Labelled):
            return law
        picked = self._script.value(f"{law}[{spelled(labels)}]")
        return self._script.give(self._script.name(law), picked)

    def allows_negatives(self, law: str) -> bool:
        prior = unlabelled(self._script.value(law))
        return isinstance(prior, Special) or prior.support.bounds[0] < 0

    def of_scale(self, title: str, law: str) -> str:
        """What follows the name in the `param` of something positive."""
        is_cut = self.allows_negatives(law)
        self.note(title, law, ", above 0" * is_cut)
        return f"{'in (0, inf) ' * is_cut}~ {law}"

    def note(self, title: str, law: str, remark: str = "") -> None:
        self.listed[title] = spelled(self._script.value(law), _LISTED_DIGITS) + remark

    def require_all_used(self) -> None:
        for key in [key for key in self._given if key not in self._asked]:
            problem = text.unknown_label(key, list(self._asked), "prior")
            problem.message = problem.message.replace(
                "There is no prior", "The model has no prior called"
            )
            raise problem
