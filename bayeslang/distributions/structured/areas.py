"""Effects on a map, whose neighbours are alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.structured.base import (
    STANDARD,
    Structured,
    Supply,
    increments_density,
    is_zero,
    subspace_density,
)
from bayeslang.distributions.structured.sparse_matrix import colour
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape
from bayeslang.numerics.sparse import Factorised, Pattern

# The two ends of each border, counted from 0, given the number of areas and their labels.
Borders = Callable[[int, Sequence[Any] | None], Array]


class Map:
    """Areas and their borders. One that is listed twice, in either direction, counts once."""

    def __init__(self, size: int, ends: Array) -> None:
        from scipy.sparse import csgraph, csr_array

        keys = g.distinct((ends.max(0) * size + ends.min(0))[ends[0] != ends[1]])
        self.size, (self.a, self.b) = size, np.divmod(keys, size)
        links = csr_array((np.ones(len(keys)), (self.a, self.b)), shape=(size, size))
        self.part = csgraph.connected_components(links, directed=False)[1].astype(int)
        _, self.roots, self.counts = np.unique(self.part, return_index=True, return_counts=True)
        self.rank = size - len(self.roots)

    @cached_property
    def _parents(self) -> Array:
        """Of a spanning tree of each part; negative at its root. It joins areas that have much
        the same neighbours, since a sum along it ties the neighbours of both together."""
        from scipy.sparse import csgraph, csr_array, eye_array

        a, b, shape = self.a, self.b, (self.size, self.size)
        links = csr_array((np.ones(len(a)), (a, b)), shape=shape)
        near = links + links.T + eye_array(self.size)
        unshared = abs(near[a] - near[b]).sum(1)
        tree = csgraph.minimum_spanning_tree(csr_array((unshared + 1, (a, b)), shape=shape))
        return csgraph.dijkstra(tree, False, self.roots, True, min_only=True)[1]

    @cached_property
    def factor(self) -> Factorised:
        """Of the Laplacian, with one area of each part tied to zero by a unit spring."""
        degrees = np.bincount(np.concatenate([self.a, self.b, self.roots]))
        entries = np.append(degrees, -np.ones(len(self.a)))
        pattern = Pattern(self.size, self.a, self.b)
        if not pattern.is_practical:
            message = "These borders tie too many distant areas together for a map."
            raise Problem("limit", message, "List only those between adjacent areas.")
        return Factorised(pattern, entries[:, None])

    def sums(self, x: Node) -> Node:
        """Of each part, along the last axis."""
        return g.move_axis(g.scatter(g.move_axis(x, -1, 0), self.part, len(self.roots)), 0, -1)

    def from_subtree_sums(self, sums: Node) -> Node:
        """The effects with these sums over the subtrees, and 0 over each whole part. Siblings hang
        from one another, so each effect takes at most three sums and sparse terms stay sparse."""
        areas = np.argsort(self._parents, kind="stable")[len(self.roots) :]  # one for each sum
        parents = self._parents[areas]
        is_eldest = np.diff(parents, prepend=-1) != 0
        eldest, younger = np.flatnonzero(is_eldest), np.flatnonzero(~is_eldest)
        terms = []
        for sign, users, used in (
            (1, areas, np.arange(self.rank)),
            (-1, parents[eldest], eldest),
            (-1, areas[younger - 1], younger),
        ):
            weights, places = np.zeros(self.size), np.zeros(self.size, int)
            weights[users], places[users] = sign, used
            terms += [weights * g.take_last(sums, places)] * bool(len(users))
        return g.add_all(terms)

    def log_density(self, x: Node, sd: Node) -> Node:
        """On the subspace where each part adds up to zero. The product of the Laplacian's positive
        eigenvalues is the number of spanning trees times that of areas (Kirchhoff's theorem)."""
        log_det = self.factor.log_det[0] + np.log(self.counts).sum()
        differences = g.take_last(x, self.a) - g.take_last(x, self.b)
        return subspace_density(differences, self.rank, sd) + log_det / 2

    @cached_property
    def scales(self) -> Array:
        """For each area, the geometric mean of the sds in its part; 0 for an island."""
        factor, counts = self.factor, self.counts[self.part]
        with_mean = factor.colour(factor.whiten(np.ones((self.size, 1))))[:, 0] / counts
        of_mean = np.bincount(self.part, with_mean)[self.part] / counts
        variances = np.where(counts > 1, factor.variances()[:, 0] - 2 * with_mean + of_mean, 1)
        return (counts > 1) * np.exp(
            np.bincount(self.part, np.log(variances))[self.part] / counts / 2
        )

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """Of the covariance of the scaled effects, in which an island has the variance 1."""
        g.require_size([self.size, self.size])
        laplacian = np.zeros((self.size, self.size))
        laplacian[self.a, self.b] = laplacian[self.b, self.a] = -1
        laplacian -= np.diag(laplacian.sum(1))
        precision = laplacian * np.square(self.scales) + np.diag(self.scales == 0)
        values, vectors = np.linalg.eigh(precision)
        values[: np.count_nonzero(self.counts > 1)] = np.inf  # the sums, which do not vary
        return 1 / values, vectors


class ICAR(Structured):
    """The intrinsic autoregression of Besag, York and Mollié (1991)."""

    name = "ICAR"
    words: tuple[str, ...] = ("sd",)
    is_degenerate = True

    def __init__(self, size: int, borders: Borders, *args: Node) -> None:
        super().__init__(size, *args)
        self._borders = borders

    @cached_property
    def map(self) -> Map:
        return Map(self.size, self._borders(self.size, None))

    def fitted_to(self, shape: Shape, labels: Sequence[Any] | None) -> Structured:
        """Areas past the last that has a border are islands."""
        fitted = copy(self)
        fitted.event_shape = shape[-1:] or self.event_shape
        fitted.map = Map(fitted.size, self._borders(fitted.size, labels))
        return fitted

    def log_density(self, x: Node) -> Node:
        return g.guard(is_zero(self.map.sums(x), x), self.map.log_density(x, self.args[0]))

    def curvatures(self) -> tuple[Node, Array]:
        degrees = np.bincount(np.append(self.map.a, self.map.b), minlength=self.size)
        return degrees / g.square(self.args[0]), self.map.part

    def _drawn(self, supply: Supply, batch: Shape) -> Node:
        """With an sd of 1."""
        x = colour(self.map.factor, supply(STANDARD, (*batch, self.size)))
        return x - g.take_last(self.map.sums(x) / self.map.counts, self.map.part)

    def _declared(self, supply: Supply, batch: Shape, sd: Node) -> tuple[Node, Node]:
        areas = self.map
        if not areas.rank:
            return g.broadcast(0.0, (*batch, self.size)), g.constant(0)
        x = areas.from_subtree_sums(supply(None, (*batch, areas.rank)))
        log_volume = np.log(areas.counts).sum() / 2  # of the subspace, for a unit of those sums
        return x, areas.log_density(x, sd) + log_volume

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        return g.expand(self.args[0]) * self._drawn(supply, batch)

    def declare(self, supply: Supply, batch: Shape) -> tuple[Node, Node]:
        return self._declared(supply, batch, self.args[0])


class BYM2(ICAR):
    """An ICAR whose typical variance is 1, mixed with independent effects (Riebler et al. 2016).
    Each part is scaled by itself, and an island is independent (Freni-Sterrantino et al. 2018)."""

    name, words = "BYM2", ("sd", "share")

    @property
    def is_degenerate(self) -> bool:  # type: ignore[override]
        return g.equals(self.args[1], 1)

    def _mixed(self, smooth: Node, rough: Node) -> Node:
        (sd, share), scales = map(g.expand, self.args), self.map.scales
        is_island = scales == 0
        smooth = smooth * (~is_island / (scales + is_island))
        x = sd * g.sqrt(share) * smooth + sd * g.sqrt(1 - share) * (~is_island * rough)
        return x + sd * (is_island * rough)

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        return self._mixed(self._drawn(supply, batch), supply(STANDARD, (*batch, self.size)))

    def declare(self, supply: Supply, batch: Shape) -> tuple[Node, Node]:
        smooth, log = self._declared(supply, batch, g.constant(1))
        return self._mixed(smooth, supply(STANDARD, (*batch, self.size))), log

    def _spectrum(self) -> tuple[Node, Array]:
        """The sds along the eigenvectors, and those. With the two kinds of effect taken together
        the precision is full, but its eigenvectors are the map's."""
        (sd, share), (values, vectors) = map(g.expand, self.args), self.map.spectrum
        return sd * g.sqrt(1 - share + share * values), vectors

    def log_density(self, x: Node) -> Node:
        sds, vectors = self._spectrum()
        return increments_density(g.matmul(x, vectors), sds)

    def curvatures(self) -> tuple[Node, Array]:
        sds, vectors = self._spectrum()
        return g.matmul(1 / g.square(sds), np.square(vectors.T)), np.full(self.size, -1)
