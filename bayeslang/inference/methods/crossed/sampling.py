"""Collapsed Gibbs sampling (Papaspiliopoulos, Roberts and Zanella 2020), linear in the rows.

Given the other effects, a block's scales move with the block integrated out. It is then drawn.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayeslang.graph import Array, each_matrix, inverted_lower
from bayeslang.inference.budget import CALL, Goal
from bayeslang.inference.diagnostics import SUPERCHAINS
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.chains import require_proper_at
from bayeslang.inference.methods.crossed.forms import Forms
from bayeslang.inference.methods.crossed.structure import Crossed
from bayeslang.inference.methods.importance import require_little_lost
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.points import Values
from bayeslang.inference.rewrites.gaussian import FAR, starts_of
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import possible
from bayeslang.numerics.optimise import Batched, Mode, newton
from bayeslang.numerics.sparse import Factorised, Pattern
from bayeslang.provenance import LOOSE_TIE, sampler

_CHAINS = 16
_TRIALS = 2  # of a block's hyperparameters in a sweep; one costs less than keeping a draw
_CLIMBS, _SETTLED = 12, 3.0  # rounds of moving to the modes, and the move in sds that ends them
_WINDOWS, _WINDOW = 3, 12  # of the warm-up, and the sweeps in each
_WIDE_START = 4.0  # beside the present values, modes are sought from far larger and smaller scales
_PRECISION = 0.3  # of those modes, which only centre a proposal
_CALLS_A_STAGE = 100  # of a block's factorisation, over all the trials of a sweep


class _Block:
    """The effects in `at`, given the others. `moved` are the hyperparameters that go with them."""

    moved: Array
    proposal: Proposal

    def __init__(self, at: Array, forms: Forms, hyper: Target) -> None:
        self.at, self.forms, self.hyper = at, forms, hyper
        inner = [sparse.tril(form[at][:, at]).tocoo() for form in forms.matrices]
        rows, columns = np.hstack([np.array(form.coords, int) for form in inner])
        self.pattern = pattern = Pattern(len(at), rows, columns)
        if not pattern.is_practical:
            raise Handover("the precision matrix of one factor's effects fills in too far")
        self.counts = np.array([form.nnz for form in inner])
        cells = pattern.slot_of(rows, columns), np.repeat(np.arange(len(inner)), self.counts)
        values = np.concatenate([form.data for form in inner])
        self._entries = sparse.csr_array((values, cells), (pattern.given, len(inner)))
        self._others = np.delete(np.arange(forms.size + 1), at)
        outer = sparse.vstack([form[:, self._others] for form in forms.matrices], "csr")
        used = np.flatnonzero(np.diff(outer.indptr))
        is_own = np.isin(used % (forms.size + 1), at)
        self._links, self._rest = outer[used[is_own]], outer[used[~is_own]]
        self._link_form, row = np.divmod(used[is_own], forms.size + 1)
        self._to_rows = _adding(np.searchsorted(at, row), len(at))
        form, self._rest_row = np.divmod(used[~is_own], forms.size + 1)
        self._to_forms = _adding(form, len(inner))
        self.cost = (1 + _TRIALS) * pattern.cost + outer.nnz

    def given(self, x: Array) -> tuple[Array, Array]:
        """What the other effects add to each form's linear and constant parts."""
        others = x[self._others]
        return self._links @ others, self._to_forms @ (x[self._rest_row] * (self._rest @ others))

    def collapsed(
        self, given: tuple[Array, Array], theta: Array
    ) -> tuple[Array, Factorised, Array]:
        """The log density with the block integrated out, its precision, and its whitened mean."""
        c = self.forms.coefficients(theta)
        factor = Factorised(self.pattern, self._entries @ c)
        shift = -factor.whiten(self._to_rows @ (c[self._link_form] * given[0]))
        misfit = (c * given[1]).sum(0) - np.einsum("ij,ij->j", shift, shift)
        log = self.hyper.log_density(theta) - (factor.log_det + misfit) / 2
        return possible(log), factor, shift

    def draw(self, x: Array, theta: Array, noise: Array) -> None:
        _, factor, shift = self.collapsed(self.given(x), theta)
        x[self.at] = factor.colour(shift + noise)

    def _log_density(self, x: Array, theta: Array) -> Batched:
        """Of the hyperparameters that move with the block, given the rest of one chain."""
        given = self.given(x)

        def log_density(own: Array) -> Array:
            points = np.repeat(theta, own.shape[1], axis=1)
            points[self.moved] = own
            return self.collapsed(given, points)[0]

        return log_density

    def modes(self, x: Array, theta: Array, offsets: Array) -> list[Mode]:
        """For one chain, from these offsets of its hyperparameters."""
        starts = theta[self.moved] + offsets
        found = newton(self._log_density(x, theta), starts, precision=_PRECISION)
        modes = sorted([mode for mode in found if mode.is_regular], key=lambda m: -m.log_mass)
        if not modes:
            raise Handover("the scales of the crossed effects have no smooth peak")
        return modes

    def move(self, x: Array, theta: Array, rng: np.random.Generator) -> float:
        """In place. It gives the share of the trials that were accepted."""
        given, noise = self.given(x), rng.standard_normal((len(self.at), theta.shape[1]))
        here, factor, shift = self.collapsed(given, theta)
        drawn, rate = factor.colour(shift + noise), 0.0
        for _ in range(_TRIALS):
            trial = theta.copy()
            trial[self.moved], back = self.proposal.trial(rng, theta[self.moved])
            there, factor, shift = self.collapsed(given, trial)
            for lost in np.flatnonzero(np.isnan(factor.log_det)):
                self._require_little_lost(*[each[:, [lost]] for each in (x, theta, trial)])
            accepted = np.log(rng.random(len(here))) < there - here + back
            for old, new in ((theta, trial), (here, there), (drawn, factor.colour(shift + noise))):
                np.copyto(old, new, where=accepted)
            rate += accepted.mean() / _TRIALS
        x[self.at] = drawn
        return rate

    def _require_little_lost(self, x: Array, theta: Array, trial: Array) -> None:
        """One chain's trial is rejected, as its matrix is singular to working precision."""
        start = Mode(theta[self.moved, 0], 0.0, np.eye(len(self.moved)), True)
        require_little_lost(self._log_density(x, theta), start, trial[self.moved])


class _Shifts:
    """An exact draw of how far each factor moves as a whole (Liu and Sabatti 2000). The data fix
    only the sum of those levels, so blocks alone would trade them slowly."""

    def __init__(self, labels: Array, forms: Forms) -> None:
        distinct, self.which = np.unique(labels, return_inverse=True)
        self.forms, together = forms, _adding(self.which, len(distinct))
        pulls = [together @ form[:-1] for form in forms.matrices]
        self._precisions = np.array([(pull[:, :-1] @ together.T).toarray() for pull in pulls])
        self._pulls = sparse.vstack(pulls, "csr")

    def draw(self, x: Array, theta: Array, rng: np.random.Generator) -> None:
        c = self.forms.coefficients(theta)
        pull = np.einsum("kb,kib->bi", c, (self._pulls @ x).reshape(len(c), -1, x.shape[1]))
        lower = each_matrix(np.linalg.cholesky, np.tensordot(c.T, self._precisions, 1))
        white = inverted_lower(lower)
        z = rng.standard_normal(pull.shape) - np.einsum("bij,bj->bi", white, pull)
        x[:-1] += np.nan_to_num(np.einsum("bji,bj->ib", white, z))[self.which]


def _adding(index: Array, length: int) -> sparse.csr_array:
    """The matrix that sums rows by their index."""
    places = np.arange(len(index))
    return sparse.csr_array((np.ones(len(index)), (index, places)), (length, len(index)))


class _Chains(Sampler):
    method = sampler("gibbs")

    def __init__(
        self, joint: Joint, crossed: Crossed, rng: np.random.Generator, goal: Goal
    ) -> None:
        super().__init__(Target(joint), [], _CHAINS)
        self.hyper, self.rng, self.budget = Target(crossed.rest), rng, goal.budget
        self.starts, self.forms = starts_of(crossed.variables), Forms(crossed, self.hyper)
        self.theta, self.rates = np.zeros((self.hyper.size, 1)), list[float]()
        self._begin(crossed)
        if np.abs(self.x).max() > FAR:
            self.forms.measure_from(self.x[:-1, 0])
            self._begin(crossed)
        self._share_out()
        self._climb()
        self._warm_up()

    def _begin(self, crossed: Crossed) -> None:
        self.blocks = [_Block(at, self.forms, self.hyper) for at in crossed.blocks]
        self.shifts = _Shifts(crossed.shifts, self.forms)
        self.x = np.append(np.zeros(self.forms.size), 1)[:, None]
        for block in self.blocks:
            block.draw(self.x, self.theta, 0)
        self.shifts.draw(self.x, self.theta, self.rng)

    def _share_out(self) -> None:
        """A hyperparameter moves with the blocks whose precision it sets, or else with all."""
        point = self.rng.standard_normal(self.theta.shape)
        c = self.forms.coefficients(point + np.eye(len(point), len(point) + 1))
        changes = ~np.isclose(c[:, :-1], c[:, -1:], LOOSE_TIE, 0)
        sets = np.array([changes[block.counts > 0].any(0) for block in self.blocks])
        for block, own in zip(self.blocks, sets | ~sets.any(0), strict=True):
            block.moved = np.flatnonzero(own if own.any() else ~own)

    def _climb(self) -> None:
        """One chain goes to the modes of its hyperparameters, by stochastic EM."""
        for turn in range(_CLIMBS):
            distances = []
            for block in self.blocks:
                offsets = _WIDE_START * np.array([0, 1, -1] if turn == 0 else [0])
                best, *_ = modes = block.modes(self.x, self.theta, offsets)
                move = best.point - self.theta[block.moved, 0]
                distances.append(np.abs(np.linalg.solve(best.factor, move)).max())
                self.theta[block.moved, 0], block.proposal = best.point, Proposal.at(modes)
                block.draw(self.x, self.theta, self.rng.standard_normal((len(block.at), 1)))
            self.shifts.draw(self.x, self.theta, self.rng)
            if max(distances) < _SETTLED:
                break

    def _warm_up(self) -> None:
        self.x, self.theta = (np.tile(each, self.count) for each in (self.x, self.theta))
        seen: list[Array] = []
        for _ in range(_WINDOWS):
            seen += [self.advance()[: self.hyper.size] for _ in range(_WINDOW)]
            later = np.hstack(seen[len(seen) // 3 :])
            for block in self.blocks:
                block.proposal = block.proposal.refit(later[block.moved], np.ones(later.shape[1]))
        starts = np.repeat(np.arange(SUPERCHAINS), self.count // SUPERCHAINS)
        self.x, self.theta = self.x[:, starts], self.theta[:, starts]
        for _ in range(_WINDOW // 2):
            self.advance()
        self.rates.clear()

    def advance(self) -> Array:
        for block in self.blocks:
            self.rates.append(block.move(self.x, self.theta, self.rng))
            self.budget.spend(
                _CALLS_A_STAGE * CALL * block.pattern.stages + self.count * block.cost
            )
        self.shifts.draw(self.x, self.theta, self.rng)
        return np.vstack([self.theta, self.x[:-1] + self.forms.origin[:, None]])

    def read(self, draws: Array) -> Values:
        theta, x = np.split(draws, [self.hyper.size])
        own = {v: x[at : at + v.size].reshape(*v.shape, -1) for v, at in self.starts.items()}
        return self.hyper.values(theta) | own

    def report(self) -> dict[str, float]:
        return {"acceptance": float(np.mean(self.rates))}

    def evidence(self, values: Values, rng: np.random.Generator) -> Estimate:
        raise Handover("the evidence is not available from draws of so many effects")


def collapsed_gibbs(
    joint: Joint, crossed: Crossed, rng: np.random.Generator, goal: Goal
) -> MonteCarlo:
    goal.budget.report(_Chains.method, "warming up")
    chains = _Chains(joint, crossed, rng, goal)
    require_proper_at(joint, chains.read(chains.advance()), rng)
    return run_chains(chains, goal, rng)
