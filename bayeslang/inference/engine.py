"""What lasts from one query to the next: the seed, and the fits already made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
_REMEMBERED = 200


class Choice(NamedTuple):
    """What `use` said. Options are floats, arrays, distributions or functions of nodes."""

    name: str = "auto"
    options: Mapping[str, Any] = {}

    @property
    def is_automatic(self) -> bool:
        return self.name == "auto"

    @property
    def is_exact(self) -> bool:
        return self.name == "exact"

    @property
    def is_textbook(self) -> bool:
        """Whether chains are to run as the books describe them, over every parameter."""
        return (
            bool(self.options.keys() & {"chains", "warmup"}) or self.options.get("check") is False
        )

    @property
    def key(self) -> tuple[Any, ...]:
        values = [v if isinstance(v, float | int) else id(v) for v in self.options.values()]
        return (self.name, *self.options, *values)


AUTO = Choice()


class Engine:
    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._made: dict[Any, Any] = {}

    def rng(self, *purpose: str) -> np.random.Generator:
        """A stream that depends only on the seed and its purpose, not on earlier queries."""
        return np.random.default_rng([self.seed, *" ".join(purpose).encode()])

    def remember(self, key: Any, make: Callable[[], T]) -> T:
        found = self._made.pop(key) if key in self._made else make()
        self._made[key] = found
        while len(self._made) > _REMEMBERED:
            del self._made[next(iter(self._made))]
        return found
