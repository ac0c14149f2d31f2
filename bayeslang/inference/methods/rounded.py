"""Log densities of many draws in single precision, whose exp and log are several times quicker.

A weight needs only two or three digits, but a density may lose more than the seven that it has.
So some draws of every batch are evaluated in full too, and the first that disagrees ends it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.budget import CALL
from bayeslang.inference.joint import is_opaque
from bayeslang.inference.target import Target

_CHECKED = np.linspace(0, 1, 4)  # quantiles of a batch's densities
_HARMLESS = 0.01  # nats of error at the highest draw, and as much more for each nat below it
_WORTHWHILE = 4  # times the fixed cost of its calls, the arithmetic of a batch that repays a check


class Rounded:
    """Of a log density in a target's coordinates, or of a vector of its shares."""

    def __init__(self, target: Target, node: Node) -> None:
        self._target, self._node, self._work = target, node, g.work_of([node])
        self._full, self._is_sound = target.compile([node]), not is_opaque([node])

    @cached_property
    def _single(self) -> Callable[[Array], list[Array]]:
        with np.errstate(over="ignore"):
            return self._target.compile([self._node], np.float32)

    def __call__(self, points: Array) -> Array:
        (calls, operations), count = self._work, points.shape[1]
        if not self._is_sound or count * operations < _WORTHWHILE * CALL * calls:
            return self._full(points)[0]
        (logs,) = self._single(points.astype(np.float32))
        totals = logs.reshape(-1, count).sum(0)
        lost, kept = np.flatnonzero(~np.isfinite(totals)), np.flatnonzero(np.isfinite(totals))
        if 2 * len(kept) > count:
            checked = kept[np.argsort(totals[kept])[(_CHECKED * (len(kept) - 1)).astype(int)]]
            (full,) = self._full(points[:, np.append(checked, lost)])
            right, logs = full[..., : len(checked)], logs.astype(float)
            allowed = _HARMLESS * (1 + right.max(-1, keepdims=True) - right)
            if (np.abs(logs[..., checked] - right) < allowed).all():
                logs[..., lost] = full[..., len(checked) :]
                return logs
        self._is_sound = False
        return self._full(points)[0]
