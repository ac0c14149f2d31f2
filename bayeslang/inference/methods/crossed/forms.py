"""A sum of squares as a few fixed quadratic forms, whose coefficients alone vary."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.fit import Handover
from bayeslang.inference.methods.crossed.structure import Crossed
from bayeslang.inference.rewrites.gaussian import starts_of
from bayeslang.inference.rewrites.squares import root_of
from bayeslang.inference.target import Target

_MAX_MULTIPLIERS = 40  # the forms are as many as their pairs
_PROBES = 3


class Forms:
    """The squares add up to sum(c[k] * x @ A[k] @ x), where x ends in a 1.

    A residual is sum(m[i] * D[i] @ x) for known designs D, so each c is a product of two m.
    """

    def __init__(self, crossed: Crossed, hyper: Target) -> None:
        starts, self.size = starts_of(crossed.variables), sum(v.size for v in crossed.variables)
        self._probes = hyper.values(np.random.default_rng(0).normal(size=(hyper.size, _PROBES)))
        self._multipliers: dict[bytes, tuple[int, Node]] = {}
        self._designs: list[dict[int, Any]] = []
        for squares, terms in crossed.rows:
            height, cells = squares.residual.size, dict[int, list[Array]]()
            for term in terms:
                is_latent = term.atom in starts
                column = starts[term.atom] + term.index if is_latent else self.size
                factor = term.scale if is_latent else term._replace(weight=1.0).node()
                known, powers = g.powers_of(factor * root_of(squares.precision))
                value = term.weight * g.value_of(known) * np.sqrt(squares.weight)
                table = np.array(np.broadcast_arrays(value, np.arange(height), column))
                which = np.broadcast_to(self._numbered(g.product_of(powers)), height)
                for i in g.distinct(which):
                    cells.setdefault(i, []).append(table[:, (which == i) & (table[0] != 0)])
            shape = (height, self.size + 1)
            self._designs.append({i: _matrix(np.hstack(x), shape) for i, x in cells.items()})
        nodes = [node for _, node in self._multipliers.values()]
        self._program = hyper.compile(hyper.express([g.stack(nodes)]))
        self.measure_from(np.zeros(self.size))

    def _numbered(self, multiplier: Node) -> Array:
        """For each row, which m it has. Smooth ones that agree at random points are the same."""
        (values,) = g.evaluate([flat := g.flatten(multiplier)], self._probes)
        _, first, which = np.unique(values[:, 0], return_index=True, return_inverse=True)
        if g.switches([flat]) or len(first) + len(self._multipliers) > _MAX_MULTIPLIERS:
            raise Handover("the scales of the crossed effects differ from row to row")
        known = self._multipliers
        found = [
            known.setdefault(values[i].tobytes(), (len(known), g.take(flat, i))) for i in first
        ]
        return np.array([number for number, _ in found])[which]

    def measure_from(self, origin: Array) -> None:
        """Sums of products keep their digits only if x is measured from near its values."""
        self.origin, size = origin, self.size
        cells = np.array([origin, np.arange(size), np.full(size, size)])
        move = sparse.eye_array(size + 1) + _matrix(cells, (size + 1, size + 1))
        forms: dict[tuple[int, int], Any] = {}
        for designs in self._designs:
            moved = {i: design @ move for i, design in designs.items()}
            for i, j in combinations_with_replacement(sorted(moved), 2):
                if (product := moved[i].T @ moved[j]).nnz:
                    forms[i, j] = forms.get((i, j), 0) + (product + product.T) / (1 + (i == j))
        self.matrices = [sparse.csr_array(form) for form in forms.values()]
        self._pairs = np.transpose(list(forms))

    def coefficients(self, theta: Array) -> Array:
        return self._program(theta)[0][self._pairs].prod(0)


def _matrix(cells: Array, shape: tuple[int, int]) -> Any:
    """From rows of values, their rows and their columns."""
    return sparse.csr_array((cells[0], tuple(cells[1:].astype(int))), shape)
