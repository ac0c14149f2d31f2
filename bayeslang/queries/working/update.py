"""Prior times likelihood in letters, and then each elimination that the rewrites recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sympy

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.limited import Truncated
from bayeslang.distributions.multivariate import Multinomial, MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import end_to_end
from bayeslang.inference.model import Observation, Prior, Unknown
from bayeslang.inference.posterior import Posterior
from bayeslang.inference.resolving.jeffreys import information_behind
from bayeslang.inference.resolving.pieces import Piece
from bayeslang.inference.rewrites.step import Step
from bayeslang.queries.working.kernels import arguments, factored, integrated, kernel
from bayeslang.queries.working.letters import Expr, Letters, Unwritable, total
from bayeslang.queries.working.writing import Line, Listing, Total, line, numbers

# The usual letters for arguments: those of a prior, and those of the data's distribution.
_PRIOR = {"mean": "m", "loc": "m", "sd": "s", "shape": "a", "rate": "b", "scale": "b", "df": "nu"}
_DATA = {"mean": "mu", "loc": "mu", "sd": "sigma", "shape": "k", "scale": "sigma", "df": "nu"}
_MOST_STATEMENTS = 12  # more do not fit on a blackboard
_MOST_ELIMINATED = 2  # after more, the formulas are too long to read
_MOST_COEFFICIENTS = 8
_MEAN = sympy.Function("solve")(sympy.Symbol("P") + sympy.Symbol("I"), sum(sympy.symbols("h k")))
_SAME = 1e-6  # the most by which two forms of one log density differ through rounding


class Sample(NamedTuple):
    values: Node
    dist: Distribution


def family_in_numbers(dist: Distribution) -> Expr:
    if isinstance(dist, Truncated):
        ends = [numbers(g.value_of(end)) for end in (dist.low, dist.high)]
        return sympy.Function("Truncated")(family_in_numbers(dist.whole), *ends)
    known = [x for x in dist.parameters().values() if isinstance(x, g.Constant)]
    return sympy.Function(dist.name)(*[numbers(x.value) for x in known])


def _pooled(samples: list[Sample]) -> list[Sample]:
    """Statements that differ only in known numbers are rows of one sample."""
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        dist = sample.dist
        is_plain = isinstance(dist, Member) and not any(dist.ranks)
        is_plain = is_plain and not any(arg.free and arg.shape for arg in dist.args)
        key = (dist.family, *[arg if arg.free else None for arg in dist.args])
        groups.setdefault(key if is_plain else id(sample), []).append(sample)

    def pool(group: list[Sample]) -> Sample:
        args = list(group[0].dist.args)
        for i, arg in enumerate(args):
            if any(dist.args[i] is not arg for _, dist in group) or arg.shape:
                args[i] = end_to_end(g.broadcast(dist.args[i], y.shape) for y, dist in group)
        return Sample(end_to_end(y for y, _ in group), group[0].dist.with_args(args))

    return [pool(group) if group[1:] else group[0] for group in groups.values()]


class Update:
    """The statements that bear on a node. `lines` writes them out."""

    def __init__(self, posterior: Posterior, node: Node) -> None:
        self.posterior, self.node = posterior, node
        self.resolver = resolver = posterior.resolver([node])
        parts = posterior.parts_behind(node)
        variables = g.in_order(frozenset().union(*[part.variables for part in parts]))
        owners = {resolver.owner[v] for v in variables if v in resolver.owner}
        self.pieces = [piece for part in parts for piece in part.pieces]

        def bears(piece: Piece) -> bool:
            return not set(resolver.ancestry(piece.free)).isdisjoint(variables)

        model = resolver.model
        self.observations = [o for o in model.observations if bears(resolver.likelihood(o))]
        self.seen = [x for x in model.seen if any(map(bears, self._pieces_of(x[0])))]
        data = [*map(resolver.likelihood, self.observations)]
        data += [piece for unknown, _ in self.seen for piece in self._pieces_of(unknown)]
        needed = resolver.ancestry(frozenset().union(*[piece.free for piece in data]))
        forecasts = [p for p in owners if any(u.is_prediction for u in p.cells)]
        self.forecasts = [p for p in forecasts if p not in map(resolver.owner.get, needed)]
        self.priors = sorted(
            owners - {*self.forecasts}, key=lambda p: min(u.serial for u in p.cells)
        )
        self.letters = Letters({v.name: v for v in variables})
        self.lower_limits: dict[Expr, list[Expr]] = {}
        self._lines: list[Line] = []
        self._product: Expr = None  # the log of prior times likelihood, once that is written
        self.result: Expr = None  # the node's posterior in letters, if that is found

    def _pieces_of(self, unknown: Unknown) -> list[Piece]:
        return [self.resolver.piece(prior) for prior in self.resolver.priors_of(unknown)]

    def lines(self) -> list[Line]:
        samples, factors = self._data()
        if len(self.priors) + len(samples) + len(factors) > _MOST_STATEMENTS:
            return [line("model", "{}", "it has too many statements to write out")]
        declared = [u for prior in self.priors for u in prior.cells]
        if not all(isinstance(self.resolver.resolve(u), Variable) for u in declared):
            return [line("model", "{}", "a prior that is made of parts is not written out")]
        prior = sympy.Add(*map(self._prior, self.priors))
        likelihood = sympy.Add(*map(self._sample, samples), *map(self._factor, factors))
        unknowns = list(self.letters.unknowns.values())
        names = Listing(*map(self.letters.formula, declared))
        if known := [x for x in self.letters.values.items() if not np.ndim(x[1])]:
            self._say_values("with", known)
        self._say("prior", "π({}) ∝ {}", names, kernel(prior, unknowns))
        if likelihood != 0:
            self._say("likelihood", "L({}) ∝ {}", names, kernel(likelihood, unknowns))
            product = kernel(prior + likelihood, unknowns)
            self._say("product", "π({} | {}) ∝ {}", names, "data", product)
            self._product = prior + likelihood
        return self._lines

    def _say(self, label: str, template: str, *parts: Expr) -> None:
        self._lines.append(line(label, template, *parts))

    def _say_values(self, label: str, pairs: list[tuple[Expr, g.Array]]) -> None:
        parts = [part for name, value in pairs for part in (name, numbers(value))]
        self._say(label, ", ".join(["{} = {}"] * len(pairs)), *parts)

    def _data(self) -> tuple[list[Sample], list[Piece]]:
        """The values that were drawn from a distribution, and the rest of the likelihood."""
        samples, told = [], [*map(self.resolver.piece, [*self.priors, *self.forecasts])]
        for observation in self.observations:
            piece = self.resolver.likelihood(observation)
            if observation.dist and observation.sample is not None:
                samples.append(Sample(observation.sample, observation.dist))
                told.append(piece)
            elif piece.equality and (found := self._statistic(observation, piece.equality.value)):
                samples.append(found[0])
                told.append(found[1])
        for unknown, values in self.seen:
            dist = self.posterior.prior_of(unknown)
            if dist and not np.isnan(g.value_of(values)).any():
                samples.append(Sample(values, dist))
                told += self._pieces_of(unknown)
        return _pooled(samples), [p for p in self.pieces if id(p) not in map(id, told)]

    def _statistic(self, observation: Observation, value: Node) -> tuple[Sample, Piece] | None:
        """An observed total or mean as a draw from its own law, and the piece that says so."""
        quantity = next(side for side in observation.log_likelihood.args[0].args if side.free)
        law = self.posterior.prior().conditional(
            quantity, [u for prior in self.priors for u in prior.cells]
        )
        if not isinstance(law, Member):
            return None
        own = self.resolver.resolve(law.log_density(value))
        for piece in self.pieces:
            gap = g.add_all(piece.terms) - own
            if piece.free == own.free and not piece.supports and np.ptp(g.probes(gap, 4)) < _SAME:
                return Sample(value, law), piece
        return None

    def _formula(self, node: Node) -> Expr:
        return self.letters.formula_or_name(self.resolver.resolve(node))

    def _added_up(self, logs: tuple[Node, ...]) -> Expr:
        return sympy.Add(*map(self.letters.formula_or_name, g.Sum(logs).parts()))

    def _drawn(self, label: str, x: Expr, shape: g.Shape, dist: Distribution) -> Expr:
        """States that x has this distribution, and gives the log density."""
        usual, args = _PRIOR if label == "model" else _DATA, []
        named = dist.family.arguments if isinstance(dist, Member) else {}
        for name, arg in zip(named, dist.args, strict=False):
            if arg.free or g.equals(arg, 0):
                args.append(self._formula(arg))
            else:
                args.append(self.letters.letter(usual.get(name, name), g.value_of(arg)))
        self._say(label, "{} ~ {}", x, sympy.Function(dist.name)(*args) if args else dist.name)
        try:
            log = self.letters.log_density(dist, x, args)
        except Unwritable:
            given = map(self.letters.formula, g.in_order(dist.free))
            return sympy.log(sympy.Function(dist.name)(x, *given))
        for end, arg in zip(dist.args, args, strict=True):
            if end is dist.support.low and label == "model":
                self.lower_limits.setdefault(x, []).append(arg)
            if end is dist.support.high and end.free and label == "data":
                self._say("range", "{} ≤ {}", x, arg)
                self.lower_limits.setdefault(arg, []).append(
                    sympy.Function("max")(x) if shape else x
                )
        if shape == dist.event_shape:
            return log
        rows = int(np.prod(shape[: len(shape) - len(dist.event_shape)]))
        return total(log, self.letters.letter("N" if "n" in named else "n", rows))

    def _sample(self, sample: Sample) -> Expr:
        if (
            isinstance(dist := sample.dist, Categorical)
            and isinstance(dist.args[0], Unknown)
            and not dist.shape
        ):
            counts = g.value_of(sample.values).reshape(-1, 1) == dist.support.enumerate()
            sample = Sample(g.constant(counts.sum(0)), Multinomial(len(counts), dist.args[0]))
        y = self.letters.letter("y", g.value_of(sample.values))
        return self._drawn("data", y, sample.values.shape, sample.dist)

    def _factor(self, piece: Piece) -> Expr:
        """The formula of a guard leaves out its condition, so an event is named beside it."""
        log = self._added_up(piece.terms)
        if log.free_symbols:
            return log
        return sympy.log(
            sympy.Function("holds")(*map(self.letters.formula, g.in_order(piece.free)))
        )

    def _prior(self, prior: Prior) -> Expr:
        if isinstance(prior.source, Distribution):
            x = self._formula(prior.target)
            log = self._drawn("model", x, prior.target.shape, prior.source)
            if (domain := getattr(prior.target, "domain", None)) and not domain.free:
                self._say("range", "{1} ≤ {0} ≤ {2}", x, *map(numbers, domain.bounds))
            return log
        if prior.kind == "jeffreys":
            self._lines += self._fisher(prior)
        return self._added_up(self.resolver.piece(prior).terms)

    def _fisher(self, prior: Prior) -> Iterator[Line]:
        information = information_behind(self.resolver.declared, prior)[0]
        names = [self.letters.formula(unknown) for unknown in prior.cells]
        about, flat = sympy.Function("I")(*names), g.flatten(information)
        try:
            sums = [g.Sum([g.take(flat, i)]) for i in range(flat.size)]
            cells = [g.add_all([g.constant(each.constant), *each.parts()]) for each in sums]
            entries = [factored(self.letters.formula(cell)) for cell in cells]
            found = sympy.ImmutableMatrix(*information.shape, entries) if cells[1:] else entries[0]
            yield line("Fisher information", "{} = {}", about, found)
        except Unwritable:
            yield line("Fisher information", "{} {}", about, "is found numerically")
        size = sympy.Function("det")(about) if flat.size > 1 else about
        yield line("Jeffreys", "{} ∝ {}", "the prior", sympy.sqrt(size))

    def eliminations(self) -> list[Line]:
        """Follows the steps of the rewrites for as long as each has a formula."""
        log, self._lines = self._product, []
        if log is None:
            return []
        solutions = self.posterior.network([self.node])[2]
        steps = [step for solution in solutions for step in solution.plan.steps]
        left = [self.letters.unknowns.get(u.name) for prior in self.priors for u in prior.cells]
        for place, step in enumerate(steps):
            variables, like = list(step.parts or [step.variable]), step.conditional
            x = self.letters.unknowns.get(variables[0].name)
            like = like.whole if isinstance(like, Truncated) else like
            if step.parts and sum(v.size for v in variables) == 1:
                like = Normal(Variable("mean"), Variable("sd"))
            args = None
            if (
                log is not None
                and x in left
                and isinstance(like, Member)
                and place < _MOST_ELIMINATED
            ):
                with suppress(Unwritable):
                    args = arguments(log, x, like, self.letters)
            if args is not None and (limits := self.lower_limits.get(x)):
                ends = [arg is like.support.low for arg in like.args]
                args = [sympy.Max(*limits) if end else a for a, end in zip(args, ends, strict=True)]
            if args is None or not self._agrees(args, step):
                if like.family is MvNormal and not place:
                    self._lines += self._information(variables)
                self._say("then", "{}", step.note)
                log = None
                continue
            assert isinstance(like, Member)
            left.remove(x)
            self._recognised(x, sympy.Function(like.name)(*args), left, step.conditional)
            log = None if step.variable.size > 1 else integrated(log, x, like, args, self.letters)
        return self._lines

    def _agrees(self, args: list[Expr], step: Step) -> bool:
        """Whether the letters give the step's own numbers, with the other unknowns at 1."""
        law = step.conditional
        law = law.whole if isinstance(law, Truncated) else law
        own = [law.mean(), g.sqrt(law.variance())] if step.parts else list(law.args)
        own = g.substitute_all(own, {v: g.broadcast(1.0, v.shape) for v in law.free})
        pairs = zip(map(self.letters.value, args), map(g.value_of, own), strict=True)
        return all(np.size(x) in (1, y.size) and np.allclose(x, y) for x, y in pairs)

    def _recognised(self, x: Expr, law: Expr, given: list[Expr], found: Distribution) -> None:
        condition = "".join(", {}" for _ in given)
        self._say("kernel", "{} | {}" + condition + " ~ {}", x, "data", *given, law)
        sums = [each for each in law.atoms(Total) if not each.has(*self.letters.unknowns.values())]
        if sums:
            self._say_values("where", [(s, self.letters.value(s)) for s in sorted(sums, key=str)])
        is_asked = x.name.removesuffix("_i") == getattr(self.node, "name", "")
        if is_asked and not found.free and not isinstance(found, Truncated):
            self.result = law

    def _information(self, variables: list[Variable]) -> Iterator[Line]:
        """Of Normal coefficients: the matrices that add up to their posterior precision."""
        if sum(v.size for v in variables) > _MOST_COEFFICIENTS:
            return
        declared = [u.name for prior in self.priors for u in prior.cells]
        variables = [v for name in declared for v in variables if v.name == name]
        own = [id(self.resolver.piece(prior)) for prior in self.priors]
        later = [id(self.resolver.piece(prior)) for prior in self.forecasts]
        sides = []
        for is_prior in (True, False):
            pieces = [p for p in self.pieces if id(p) not in later and (id(p) in own) == is_prior]
            slope = end_to_end(g.gradient(g.add_all(t for p in pieces for t in p.terms), variables))
            rows = [end_to_end(g.gradient(-g.take(slope, i), variables)) for i in range(slope.size)]
            sides += [self._scaled(g.at_zero(x, variables)) for x in (g.stack(rows), slope)]
        if all(sides):
            yield line("prior precision", "P = {} {}, h = {} {}", *sides[0], *sides[1])
            yield line("information", "I = {} {}, k = {} {}", *sides[2], *sides[3])
            words = f"{', '.join(v.name for v in variables)}: Normal with precision "
            yield line("kernel", "{}P + I{}{}", words, " and mean ", _MEAN)

    def _scaled(self, array: Node) -> tuple[Expr, ...]:
        """As a power of one unknown times known numbers; nothing if it is not that."""
        if not array.free:
            return numbers(g.value_of(array) + 0.0), ""
        scale, *others = array.free
        if others or scale.shape:
            return ()
        one, two = (g.value_of(g.substitute(array, {scale: g.constant(x)})) for x in (1, 2))
        power = np.log2(np.abs(two).sum() / np.abs(one).sum()) if one.any() else 0
        if not np.allclose(one * 2.0 ** round(power), two):
            return ()
        factor = self.letters.formula(scale) ** round(power)
        return numbers(one + 0.0), factor if round(power) else ""
