"""Integrating out a long Normal vector through its covariance, in the space of the rows.

The linear-Gaussian block would invert the covariance of a Gaussian process, which is often singular
but for rounding. For a wide regression, or a running sum, it would factorise a full matrix.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.distributions.support import REAL
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.affine import one_element_each, slopes_of, widest_product
from bayeslang.inference.rewrites.gaussian import WIDE, ImplicitNormal
from bayeslang.inference.rewrites.squares import as_squares
from bayeslang.inference.rewrites.step import Step

_LEAST_SIZE = 13  # a shorter vector does as well in the block
_MAX_ROWS = 3000  # whose eigendecomposition takes some seconds
_MAX_RATIO = 1e9  # of a prior variance to that of the noise, whose digits are lost in their sum


class _Measurements(NamedTuple):
    residual: Node  # linear in the vector
    noise: Node  # its variance, a scalar or one for each row
    rest: Node  # with -residual² / (2 noise) and the prior, it makes up the terms in the vector


def integrate_process(joint: Joint, keep: Collection[Variable] = ()) -> Step | None:
    for v, prior in joint.priors.items():
        rule = _process if prior.family is MvNormal else _ridge if prior.family is Normal else None
        is_long = v.ndim == 1 and v.size >= _LEAST_SIZE and v not in keep
        if not (rule and is_long and joint.supports[v] == REAL) or joint.bounds_others(v):
            continue
        seen = _measurements(joint, v, prior)
        if seen and (found := rule(v, seen, *prior.args)):
            logs = g.total(g.broadcast(g.log(seen.noise), seen.residual.shape)) / 2
            rest = joint.without([v], seen.rest + logs + found[0])
            return Step(rest, v, found[1], f"integrated out {v.name} through its covariance")
    return None


def _measurements(joint: Joint, v: Variable, prior: Distribution) -> _Measurements | None:
    """If nothing but these and the prior involves v, and they are not many more than v."""
    terms = joint.involving([v])
    if prior.family is Normal and widest_product(terms) <= WIDE:
        return None
    likelihood = g.Sum([*terms, -g.total(prior.log_density(v))])
    found, rest = [], [g.as_node(likelihood.constant)]
    for term, weight in likelihood.terms.items():
        if v not in term.free or g.equals(weight, 0):
            rest += [] if v in term.free else [g.weighted(weight, term)]
            continue
        squares = as_squares(term, weight, frozenset([v]))
        if not (squares and g.is_affine(squares.residual, [v]) and squares.is_noise):
            return None
        found.append((squares.residual, 1 / (squares.weight * squares.precision)))
    if not 0 < sum(residual.size for residual, _ in found) <= 2 * v.size:
        return None
    noises = [g.broadcast(noise, residual.shape) for residual, noise in found]
    noise = found[0][1] if all(x is found[0][1] for _, x in found) else g.concatenate(noises)
    return _Measurements(g.concatenate([residual for residual, _ in found]), noise, g.add_all(rest))


def _is_swamped(ratios: Node) -> bool:
    return bool((g.probes(ratios, 4).max(0) > _MAX_RATIO).all())


def _process(
    v: Variable, seen: _Measurements, mean: Node, covariance: Node
) -> tuple[Node, Distribution] | None:
    """The log density of the rows, but for its power of 2π, and v given them."""
    residual, noise, _ = seen
    cells, at = one_element_each(residual, v), None
    if cells is None:
        slopes = slopes_of(residual, v)
        spread = g.matmul(g.matmul(slopes, covariance), g.transpose(slopes))
    else:  # each row measures one element, so no product of matrices is needed
        at, slopes = (
            np.broadcast_to(cells[0], residual.shape),
            g.broadcast(cells[1], residual.shape),
        )
        spread = g.take_last(g.take(covariance, at), at)
        spread = spread * (g.expand(cells[1]) * cells[1])
    if _is_swamped(g.diagonal(spread) / noise):
        return None
    gap, root = g.substitute(residual, {v: mean}), g.broadcast(g.sqrt(noise), residual.shape)
    marginal = MvNormal(np.zeros(gap.size), spread + np.eye(gap.size) * noise)
    design = slopes / (root if cells else g.expand(root))
    conditional = _Process(at, mean, covariance, design, gap / root)
    return marginal.log_density(gap) + gap.size * g.LOG_ROOT_TAU, conditional


class _Process(ImplicitNormal):
    """mean + F z for a standard Normal z, given that gap + design @ F z is standard Normal noise.

    F is the pivoted Cholesky factor of the covariance, which for a smooth process has few columns
    (Harbrecht, Peters and Schneider 2012). With `at`, row i of the design has one slope, there.
    """

    spread = g.constant(1)

    def __init__(self, at: Array | None, *args: Node) -> None:
        self._at, self.args, self.ranks = at, args, tuple(arg.ndim for arg in args)
        self.event_shape = args[0].shape
        self._moments = self._read(
            lambda shift, loadings: np.array([shift, np.square(loadings).sum(1)]), (2, *self.shape)
        )

    def with_args(self, args: Sequence[Node]) -> _Process:
        return self if tuple(args) == self.args else _Process(self._at, *args)

    def _given_rows(self, covariance: Array, design: Array, gap: Array) -> tuple[Array, Array]:
        """The change in the mean, and a factor of the covariance that is left."""
        from scipy.linalg import blas, lapack

        lower, order, rank, _ = lapack.dpstrf(covariance.T, lower=True)
        factor = np.tril(lower[:, : max(rank, 1)])[np.argsort(order)]
        rows = design @ factor if self._at is None else design[:, None] * factor[self._at]
        upper = lapack.dpotrf(np.eye(rows.shape[1]) + rows.T @ rows)[0]
        loadings = blas.dtrsm(1, upper, factor.T, trans_a=True).T
        return -loadings @ blas.dtrsv(upper, gap @ rows, trans=True), loadings

    def _read(self, what: Callable[..., Array], shape: Shape, *more: Node) -> Node:
        def run(*values: Array) -> Array:
            given, rest = values[:3], values[3:]
            found = np.empty((*shape, batch := g.batch_of(values)))
            for i in range(batch):
                if i < g.batch_of(given):
                    factors = self._given_rows(*[x[..., i % x.shape[-1]] for x in given])
                found[..., i] = what(*factors, *[x[..., i % x.shape[-1]] for x in rest])
            return found

        return g.opaque(run, shape, *self.args[1:], *more)

    def mean(self) -> Node:
        return self.args[0] + g.take(self._moments, 0)

    def variance(self) -> Node:
        return g.take(self._moments, 1)

    def loadings(self, rows: Node) -> Node:
        def padded(_: Array, loadings: Array, rows: Array) -> Array:
            return np.pad(rows @ loadings, [(0, 0), (0, len(loadings) - loadings.shape[1])])

        return self._read(padded, rows.shape, rows)

    def draw(self, noise: Noise, shape: Shape) -> Node:
        def drawn(shift: Array, loadings: Array, z: Array) -> Array:
            return shift + loadings @ z[: loadings.shape[1]]

        return self.args[0] + self._read(drawn, self.shape, noise.normal(self.shape))


def _ridge(
    v: Variable, seen: _Measurements, mean: Node, sd: Node
) -> tuple[Node, Distribution] | None:
    """The same for independent coefficients. Where the design, their sds and the noise each vary
    by one factor at most, a single eigendecomposition serves every value of those."""
    if (size := seen.residual.size) > _MAX_ROWS:
        return None
    slope, design = _factored(slopes_of(seen.residual, v))
    (scale, sds), (common, noise) = g.scalar_and_array(sd), g.scalar_and_array(seen.noise)
    ratio = g.product_of(g.powers_of(g.square(slope * scale) / common)[1])
    if sds.free or (size >= v.size and (design.free or noise.free or not ratio.free)):
        return None
    design, noise = design * sds, g.broadcast(noise, (size,))
    gram = g.matmul(design, g.transpose(design))
    if _is_swamped(ratio * g.diagonal(gram) / noise):
        return None
    if gram.free or noise.free:
        spread = ratio * gram + np.eye(size) * noise
        basis, variances, log_det = g.whitener(spread), g.as_node(np.ones(size)), g.log_det(spread)
    else:
        root = np.sqrt(g.value_of(noise))
        values, vectors = np.linalg.eigh(g.value_of(gram) / np.outer(root, root))
        basis, variances = g.constant(vectors / root[:, None]), 1 + ratio * values.clip(0)
        log_det = g.total(g.log(variances)) + 2 * np.log(root).sum()
    mean = g.broadcast(mean, v.shape)
    gap = g.matmul(g.substitute(seen.residual, {v: mean}), basis)
    turned, errors = g.matmul(g.transpose(basis), design), g.transpose(basis) * g.sqrt(noise)
    unit = g.product_of(g.powers_of(scale / g.sqrt(common))[1])
    own = mean, g.broadcast(sds, v.shape), unit, slope, turned, errors, variances, gap
    misfit = g.total(g.square(gap) / variances / common)
    return -(log_det + size * g.log(common) + misfit) / 2, _Coefficients(*own, g.sqrt(common))


def _factored(node: Node) -> tuple[Node, Node]:
    """As `scalar_and_array`, but also through products of matrices."""
    scalar, array = g.scalar_and_array(node)
    if array.op not in ("matmul", "cumsum", "reshape", "transpose", "take", "scatter"):
        return scalar, array
    (first, *others), arrays = zip(*map(_factored, array.args), strict=True)
    return math.prod(others, start=scalar * first), g.rebuild(array, arrays)


class _Coefficients(ImplicitNormal):
    """mean + spread * unit * sds * z for a standard Normal z, given that another, e, makes
    gap / spread + slope * unit * design @ z + errors @ e vanish. Those rows are independent, with
    these variances. Draws and loadings follow Bhattacharya, Chakraborty and Mallick (2016)."""

    def __init__(self, *args: Node) -> None:
        self.args, self.ranks = args, tuple(arg.ndim for arg in args)
        self._mean, self._sds, self._unit, slope, self._design, self._errors = args[:6]
        self._variances, self._gap, self.spread = args[6:]
        self.event_shape, self._slope = self._sds.shape, self._unit * slope

    def with_args(self, args: Sequence[Node]) -> _Coefficients:
        return _Coefficients(*args)

    def _pull(self, rows: Node) -> Node:
        """The mean of z, when the rows take these values."""
        return self._slope * g.matmul(rows / self._variances, self._design)

    def mean(self) -> Node:
        return self._mean - self._unit * self._sds * self._pull(self._gap)

    def variance(self) -> Node:
        return g.square(self._sds) * self._left(1, self._design) * self.spread**2

    def variances(self, rows: Node) -> Node:
        scalar, rows = _factored(rows)
        rows = rows * self._sds
        seen = g.matmul(self._design, g.transpose(rows))
        return scalar**2 * self._left(g.sum_last(g.square(rows)), seen)

    def _left(self, before: g.Like, seen: Node) -> Node:
        """Of these variances, once the rows are known."""
        learnt = self._slope**2 * g.matmul(1 / self._variances, g.square(seen))
        return self._unit**2 * g.maximum(before - learnt, 0)

    def loadings(self, rows: Node) -> Node:
        rows = rows * self._unit * self._sds
        seen = self._slope * g.matmul(rows, g.transpose(self._design))
        parts = rows - self._pull(seen), g.matmul(seen / self._variances, self._errors)
        return g.transpose(g.concatenate([g.transpose(part) for part in parts]))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        z, e = noise.normal(self.event_shape), noise.normal(self._gap.shape)
        rows = self._slope * g.matmul(self._design, z) + g.matmul(self._errors, e)
        return self.mean() + self.spread * self._unit * self._sds * (z - self._pull(rows))
