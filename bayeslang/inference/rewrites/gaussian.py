"""Integrating out the variables that enter a log density only through squares of linear forms."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import Joint, listed, shared_out
from bayeslang.inference.rewrites.affine import Term, affine_terms
from bayeslang.inference.rewrites.normal_equations import Quadratic, normal_equations, scattered
from bayeslang.inference.rewrites.squares import Squares, as_squares, root_of
from bayeslang.inference.rewrites.step import Step
from bayeslang.numerics.matrices import triangle
from bayeslang.numerics.roots import EPSILON
from bayeslang.numerics.sparse import Factorised, Pattern

_SMALL = 40  # up to this many unknowns, a dense QR factorisation is both fast and the most stable
WIDE = 60  # rows with more terms than this make a sparse factorisation pointless
FAR = 1e3  # a solution beyond this is solved again, as a change from the first
_FEW_TERMS = 24  # in a row whose variance is summed from covariances, pair by pair
_LEAST_PIVOT = 1e-13  # relative to its column
_ROUNDING = 10 * EPSILON  # of the largest residual; it hides a smaller misfit
_SEASONS = 8  # a wide row with less than one in so many of the unknowns is just a long season
_MAX_DENSE = 2e7  # numbers in the table of a dense factorisation


class _Dense:
    """The QR factorisation of the weighted rows [design | offset], for each point."""

    def __init__(self, table: Array) -> None:
        self.rows = rows = np.moveaxis(table, -1, 0)
        factor = triangle(np.nan_to_num(rows))
        self.upper, self.shift = factor[:, :-1, :-1], -factor[:, :-1, -1].T
        pivots = np.abs(np.diagonal(self.upper, 0, 1, 2))
        sound = (pivots > _LEAST_PIVOT * np.abs(self.upper).max(1)).all(1)
        sound &= np.isfinite(rows).all((1, 2))
        self.log_det = np.where(sound, 2 * np.log(pivots).sum(1), np.nan)
        floor = _ROUNDING * np.abs(rows[..., -1]).max(1)
        is_lost = (floor > 1) & (np.abs(factor[:, -1, -1]) < floor)
        self.misfit = np.where(is_lost, np.nan, factor[:, -1, -1] ** 2)

    @cached_property
    def inverse(self) -> Array:
        return g.each_matrix(np.linalg.inv, self.upper)

    def whiten(self, b: Array) -> Array:
        """Of several vectors for each point."""
        return (b.T @ self.inverse).T

    def colour(self, z: Array) -> Array:
        return (self.inverse @ z.T[:, :, None])[..., 0].T

    def selected_inverse(self) -> Array:
        """Only the diagonal."""
        return (self.inverse**2).sum(-1).T

    def integral(self) -> Array:
        return np.stack([self.misfit, self.log_det])

    def pull_back(self, cotangent: Array) -> Array:
        """From `integral` to the table."""
        solution = np.pad(self.colour(self.shift).T, [(0, 0), (0, 1)], constant_values=1)
        slopes = (cotangent[0, :, None] * solution)[:, None] * (self.rows @ solution[..., None])
        of_log_det = self.rows[..., :-1] @ self.inverse @ self.inverse.swapaxes(1, 2)
        slopes[..., :-1] += cotangent[1, :, None, None] * of_log_det
        return 2 * np.moveaxis(slopes, 0, -1)


class _Sparse(Factorised):
    def __init__(self, pattern: Pattern, system: Array) -> None:
        super().__init__(pattern, system[: pattern.given])
        self.shift = self.whiten(system[pattern.given :])

    def integral(self) -> Array:
        """The solution, from which the misfit is summed, and the log determinant."""
        return np.vstack([self.colour(self.shift), self.log_det])

    def pull_back(self, cotangent: Array) -> Array:
        """To the system. Nothing passes through the solution, as the misfit is least there."""
        slopes = self.selected_inverse() * cotangent[-1]
        slopes[self.pattern.size :] *= 2  # each stands for two entries
        return np.pad(slopes, [(0, self.pattern.size), (0, 0)])


class ImplicitNormal(Distribution):
    """A Normal vector whose covariance is never formed. A common factor `spread` is kept apart."""

    name, family = MvNormal.name, MvNormal
    support = REAL
    spread: Node

    def marginals(self) -> Distribution:
        return Normal(self.mean(), g.sqrt(self.variance()))

    def loadings(self, rows: Node) -> Node:
        """Z such that rows @ x has the covariance spread² Z Z'."""
        raise NotImplementedError

    def variances(self, rows: Node) -> Node:
        """The diagonal of Z Z'."""
        return g.sum_last(g.square(self.loadings(rows)))

    def sparse_variances(self, rows: Node, v: Variable) -> tuple[Node, Array]:
        """The same for a vector that is affine in v, where no Jacobian is needed for that; and
        the rows that do need one, which are left at zero."""
        return g.broadcast(0.0, rows.shape), np.arange(rows.size)


class GaussianBlock(ImplicitNormal):
    """One that is given by its linear system."""

    def __init__(self, pattern: Pattern | None, system: Node, spread: Node):
        """With no pattern, the system is a table of rows."""
        self.args, self.ranks = (system, spread), (system.ndim, 0)
        self.pattern, self.system, self.spread = pattern, system, spread
        size = pattern.size if pattern else system.shape[1] - 1
        self.event_shape = (size,)
        self._factorise: Callable[[Array], Any] = partial(_Sparse, pattern) if pattern else _Dense
        if not system.free:
            fixed = self._factorise(g.value_of(system)[..., None])
            self._factorise = lambda _: fixed

    def with_args(self, args: Sequence[Node]) -> GaussianBlock:
        return self if tuple(args) == self.args else GaussianBlock(self.pattern, *args)

    @cached_property
    def _moments(self) -> Node:
        """The means, and then the covariances in the pattern's slots."""
        (size,) = self.event_shape
        shape = (size + (self.pattern.given if self.pattern else size),)
        return self.read(lambda f: np.vstack([f.colour(f.shift), f.selected_inverse()]), shape)

    def read(self, what: Callable[..., Array], shape: Shape, *more: Node, **traits: Any) -> Node:
        def run(system: Array, *rest: Array) -> Array:
            batch = g.batch_of([system, *rest])
            wide = g.widen(system, batch) if self.system.free else system
            return what(self._factorise(wide), *[g.widen(x, batch) for x in rest])

        return g.opaque(run, shape, self.system, *more, **traits)

    def integral(self, length: int) -> Node:
        """What the block's integral is made of. Its gradient costs about one more factorisation."""

        def pullback(node: Node, cotangent: Node, _: int) -> Node:
            block = self.with_args([node.args[0], self.spread])
            return block.read(lambda f, x: f.pull_back(x), self.system.shape, cotangent)

        return self.read(lambda f: f.integral(), (length,), pullback=pullback)

    def mean(self) -> Node:
        return g.take(self._moments, np.arange(self.event_shape[0]))

    def variance(self) -> Node:
        (size,) = self.event_shape
        return g.take(self._moments, size + np.arange(size)) * self.spread**2

    def sparse_variances(self, rows: Node, v: Variable) -> tuple[Node, Array]:
        """Elements that share a row of the system have their covariance in the pattern."""
        terms = affine_terms(rows, lambda node: v in node.free)
        terms = [t for t in terms if t.atom is not None and v in t.atom.free]
        if not self.pattern or len(terms) > _FEW_TERMS or any(t.atom is not v for t in terms):
            return super().sparse_variances(rows, v)
        pairs, is_lacking = [], np.zeros(rows.size, bool)
        for a, b in combinations_with_replacement(terms, 2):
            weight = np.broadcast_to(a.weight * b.weight * (1 if a is b else 2), rows.shape)
            slots = np.broadcast_to(self.pattern.find(a.index, b.index), rows.shape)
            is_lacking |= (weight != 0) & (slots >= self.pattern.given)
            pairs.append(
                (weight, v.size + slots.clip(0, self.pattern.given - 1), a.scale * b.scale)
            )
        parts = [~is_lacking * w * g.take(self._moments, at) * x for w, at, x in pairs if w.any()]
        return g.broadcast(g.maximum(g.add_all(parts), 0), rows.shape), np.flatnonzero(is_lacking)

    def loadings(self, rows: Node) -> Node:
        return g.transpose(self.read(lambda f, b: f.whiten(b), rows.shape[::-1], g.transpose(rows)))

    def draw(self, noise: Noise, shape: Shape) -> Node:
        jitter = self.spread * noise.normal(self.event_shape)
        return self.read(lambda f, z: f.colour(f.shift + z), self.event_shape, jitter)


def integrate_gaussian(joint: Joint, keep: Collection[Variable] = ()) -> Step | None:
    chosen = linear_variables(joint, keep)
    if not chosen:
        return None
    variables, rows = chosen
    starts, size = starts_of(variables), sum(v.size for v in variables)
    common = rows[0][0].precision if rows else g.constant(1)
    if common.shape or any(squares.precision is not common for squares, _ in rows):
        common = g.constant(1)
    else:
        rows = [(squares._replace(precision=g.constant(1)), terms) for squares, terms in rows]
    widest = max([len(terms) for _, terms in rows], default=0)
    height = sum(squares.residual.size for squares, _ in rows)
    flat = Variable(listed(v.name for v in variables), (size,))
    parts = shared_out(flat, variables)
    is_wide = widest > size / 2 or widest > max(WIDE, size / _SEASONS)
    has_roots = not any(squares.is_signed for squares, _ in rows)
    if (size <= _SMALL or is_wide) and height * size < _MAX_DENSE and has_roots:
        block = GaussianBlock(None, _table(rows, starts, size), common**-0.5)
        found = block.integral(2)
        misfit, log_det = g.take(found, 0), g.take(found, 1)
    else:
        pattern, system = _normal_equations(rows, starts, size)
        if not pattern.is_practical:
            return None
        trial = _Sparse(pattern, g.probes(system, 1))
        origin = np.nan_to_num(trial.colour(trial.shift)[:, 0])
        if np.abs(origin).max() > FAR:  # the normal equations would lose the digits of an offset
            rows = [(s, _moved(terms, starts, origin, s.residual.size)) for s, terms in rows]
            pattern, system = _normal_equations(rows, starts, size)
            parts = shared_out(flat + origin, variables)
        block = GaussianBlock(pattern, system, common**-0.5)
        found = block.integral(size + 1)
        log_det = g.take(found, size)
        misfit = g.add_all(_misfit(squares, terms, starts, found) for squares, terms in rows)
    if not joint.possibly_improper.isdisjoint(variables) and _is_singular(log_det):
        names = listed(v.name for v in variables if v in joint.possibly_improper)
        raise Problem(
            "improper",
            f"The posterior of {names} is improper: it is flat along some direction, which the "
            "data do not pin down.",
            "Give these parameters proper priors, or remove a predictor that repeats others.",
        )
    if not log_det.free and np.isnan(g.value_of(log_det)):
        return None
    log_integral = size * g.LOG_ROOT_TAU - 0.5 * (log_det + size * g.log(common) + misfit * common)
    kind = "dense" if block.system.ndim == 2 else "sparse"
    note = f"integrated out {flat.name} as a {kind} linear-Gaussian block of {size}"
    return Step(joint.without(variables, log_integral), flat, block, note, parts)


Rows = list[tuple[Squares, list[Term]]]


def starts_of(variables: Sequence[Variable]) -> dict[Any, int]:
    return dict(zip(variables, np.cumsum([0] + [v.size for v in variables]), strict=False))


def linear_variables(
    joint: Joint, keep: Collection[Variable] = ()
) -> tuple[list[Variable], Rows] | None:
    """The largest set that is jointly Gaussian given the other variables, and its squares."""
    real = [v for v, s in joint.supports.items() if s == REAL and v not in keep]
    candidates = [v for v in real if not joint.bounds_others(v)]
    terms = g.Sum(joint.involving(candidates)).terms
    block = frozenset(candidates)
    while block:
        rows: Rows = []
        unfit: frozenset[Variable] = frozenset()
        for term, weight in terms.items():
            inside = term.free & block
            squares = as_squares(term, weight, inside) if inside else None
            if inside and squares is None:
                unfit = frozenset(v for v in inside if not as_squares(term, weight, frozenset([v])))
                unfit = unfit or frozenset([min(inside, key=lambda v: (v.size, v.serial))])
            elif squares:
                parts = affine_terms(squares.residual, partial(_involves, block))
                atoms = [t.atom for t in parts if t.atom is not None and t.atom not in block]
                unfit = g.free_in(atoms) & block or g.free_in(t.scale for t in parts) & block
                rows.append((squares, parts))
            if unfit:
                break
        if not unfit:
            return g.in_order(block), rows
        block -= unfit
    return None


def _involves(variables: frozenset[Variable], node: Node) -> bool:
    return not node.free.isdisjoint(variables)


def _split(
    terms: list[Term], starts: dict[Any, int], rows: int
) -> tuple[list[tuple[Array, Node]], Node]:
    """The design, as a column and a coefficient for each row and term, and the offset."""
    design = [
        (np.broadcast_to(starts[t.atom] + t.index, rows), g.constant(t.weight) * t.scale)
        for t in terms
        if t.atom in starts
    ]
    return design, g.add_all(t.node() for t in terms if t.atom not in starts)


def _moved(terms: list[Term], starts: dict[Any, int], origin: Array, rows: int) -> list[Term]:
    """The same residual in variables that are measured from the origin."""
    design, offset = _split(terms, starts, rows)
    at_origin = g.add_all([offset, *[value * origin[column] for column, value in design]])
    rest = affine_terms(g.broadcast(at_origin, (rows,)), lambda _: False)
    return [term for term in terms if term.atom in starts] + rest


def _misfit(squares: Squares, terms: list[Term], starts: dict[Any, int], solution: Node) -> Node:
    """Summed from the residuals at the solution, which keeps its digits."""
    design, offset = _split(terms, starts, squares.residual.size)
    residual = g.add_all([offset, *[value * g.take(solution, at) for at, value in design]])
    return g.total(squares.weight * g.square(residual) * squares.precision)


def _table(rows: Rows, starts: dict[Any, int], size: int) -> Node:
    pieces, top = [], 0
    for squares, terms in rows:
        count = squares.residual.size
        design, offset = _split(terms, starts, count)
        root = root_of(squares.precision)
        cells = (top + np.arange(count)) * (size + 1)
        for column, value in [*design, (size, offset)]:
            pieces.append((cells + column, np.sqrt(squares.weight) * value * root))
        top += count
    height = max(top, size + 1)
    return g.reshape(scattered(pieces, height * (size + 1)), (height, size + 1))


def _normal_equations(rows: Rows, starts: dict[Any, int], size: int) -> tuple[Pattern, Node]:
    parts = [Quadratic(terms, s.residual.size, s.weight * s.precision) for s, terms in rows]
    return normal_equations(parts, starts, size)[:2]


def _is_singular(log_det: Node) -> bool:
    """Whether the system is singular wherever the other variables are."""
    has_matrices = any(v.ndim > 1 for v in log_det.free)  # a probe would not be positive definite
    return not has_matrices and np.isnan(g.probes(log_det, 4)).all()
