"""Where an inferred number came from: the method, and the kind of accuracy that it has."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

TIE = 1e-12  # exact numbers this close, relative to their size, differ only by rounding
LOOSE_TIE = 1e-9  # the same for the results of two long computations


class Accuracy(IntEnum):
    """From the finest to the roughest."""

    EXACT = 0
    SOLVED = 1  # exact, but for the numerical solution of a differential equation
    QUADRATURE = 2
    SIMULATED = 3  # independent draws from a distribution that is known accurately
    SAMPLED = 4
    APPROXIMATE = 5  # chosen by name; more work would not remove its error
    UNCHECKED = 6  # from a fit that failed its checks


class Provenance(NamedTuple):
    accuracy: Accuracy
    name: str
    notes: tuple[str, ...] = ()  # what a reader of the number should also be told
    least_error: float = 0.0  # relative: what a solver within the model adds to the method's own

    def __str__(self) -> str:
        return self.name

    @property
    def is_exact(self) -> bool:
        return self.accuracy == Accuracy.EXACT

    @property
    def is_deterministic(self) -> bool:
        """Accurate to many digits, and the same on every run."""
        return self.accuracy <= Accuracy.QUADRATURE

    def noting(self, *notes: str) -> "Provenance":
        return self._replace(notes=tuple(dict.fromkeys(self.notes + notes)))


EXACT = Provenance(Accuracy.EXACT, "exact")
SOLVED = Provenance(Accuracy.SOLVED, "ode solver", least_error=1e-8)  # its usual tolerance
QUADRATURE = Provenance(Accuracy.QUADRATURE, "quadrature")
SIMULATION = Provenance(Accuracy.SIMULATED, "inverse (independent draws)")
IMPORTANCE = Provenance(Accuracy.SAMPLED, "importance")


def sampler(name: str) -> Provenance:
    return Provenance(Accuracy.SAMPLED, name)


def approximation(name: str) -> Provenance:
    return Provenance(Accuracy.APPROXIMATE, name)


def roughest(methods: Iterable[Provenance | None]) -> Provenance:
    """An answer is named after the roughest method that it used, and keeps the notes of all."""
    used = [method for method in methods if method] or [EXACT]
    notes = [note for method in used for note in method.notes]
    named = max(used, key=lambda method: method.accuracy).noting(*notes)
    return named._replace(least_error=max(method.least_error for method in used))
