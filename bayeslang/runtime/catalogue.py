"""Everything that a script can name, described from the same definitions that run."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bayeslang.distributions import FAMILIES, Family
from bayeslang.distributions.definition import Range
from bayeslang.inference.methods.registry import METHODS
from bayeslang.resources import STDLIB
from bayeslang.runtime.calls import signature_of
from bayeslang.runtime.library.define import BUILT_INS
from bayeslang.runtime.library.queries import COIN
from bayeslang.runtime.statements import read_source
from bayeslang.syntax import parse, tree

Kind = Literal["statement", "family", "function", "method", "prior"]


class Entry(NamedTuple):
    name: str
    kind: Kind
    signature: str
    doc: str
    example: str  # a whole script


_STATEMENTS = [
    ("data", "data x = e", "Names a known value.", "data y = [4.1, 5.3, 3.8]\nmean(y)"),
    (
        "let",
        "let x = e",
        "Gives a name to a value, which may depend on parameters.",
        COIN + "let odds = p / (1 - p)\nE(odds)",
    ),
    (
        "param",
        "param x[size or labels] in D ~ F",
        "Declares an unknown. The size, the domain and the prior are each optional; with a "
        "domain and a prior, the prior is cut to the domain.",
        'param sigma in (0, inf) ~ Normal(0, 2)\nparam effect[["a", "b"]] ~ Normal(0, 1)\nE(sigma)',
    ),
    (
        "impute",
        "param x = impute(v) ~ F",
        "The known cells of v are observed, and its missing ones are unknowns.",
        "param x = impute([1, missing, 3]) ~ Normal(2, 1)\nE(x)",
    ),
    (
        "prior",
        "prior x ~ F",
        "Gives or replaces the prior of a parameter, of some of its elements, or of several. As "
        "a query, prior e is the distribution of e before the data.",
        "param p in (0, 1)\nprior p ~ Beta(2, 38)\nprior p",
    ),
    (
        "observe",
        "observe e ~ F",
        "Enters e as data drawn from F. Without ~ F, it takes an event to be true.",
        COIN + "observe p > 0.5\nE(p)",
    ),
    (
        "predict",
        "predict y[n] ~ F",
        "Declares data still to come, for forecasting or for weighing up an experiment.",
        COIN + "predict next ~ Bernoulli(p)\nP(next == 1)",
    ),
    (
        "factor",
        "factor e",
        "Multiplies the likelihood by exp(e).",
        "param p ~ Beta(1, 1)\nfactor 3 * log(p)\nE(p)",
    ),
    (
        "for",
        "for i in v { … }",
        "Repeats statements for each item of v.",
        "data y = [1, 3, 2]\nparam rate ~ Gamma(1, 1)\n"
        "for i in 1..3 { observe y[i] ~ Poisson(rate) }\nE(rate)",
    ),
    (
        "if",
        "if c { … } else { … }",
        "Chooses statements by a known condition. if c then a else b chooses values, element by "
        "element.",
        'if 2 > 1 { print("yes") } else { print("no") }',
    ),
    (
        "fn",
        "fn f(x, k = 2) = e",
        "Defines a function. It works on random quantities too.",
        "fn scaled(x, by = 2) = x * by\nscaled(4)",
    ),
    (
        "logdensity",
        "logdensity Name(x in D | a, b) = e",
        "Defines a family by its normalised log density.",
        "logdensity Ramp(x in (0, top) | top) = log(2 * x / top ^ 2)\nmean(Ramp(3))",
    ),
    (
        "model",
        "model m(args) { … }",
        "Groups statements into a model of their own, whose x is m.x. Arguments make it reusable.",
        "model coin(heads) { param p ~ Beta(1, 1); observe heads ~ Binomial(10, p) }\nE(coin(7).p)",
    ),
    (
        "import",
        'import name, import "file.bayes"',
        "Brings in the definitions of a library module or of another script.",
        "import empirical\nrobbins([0, 0, 1, 1, 2], 1)",
    ),
    (
        "use",
        "use method(options)",
        "Sets how later queries are computed.",
        COIN + "use quadrature\nE(p)",
    ),
    ("assert", "assert e", "Stops the script unless e is true.", "assert 0.1 + 0.2 < 0.31"),
    (
        "plot",
        'plot e with {title: "…"} to "file.png"',
        "Draws e: to a file, or without to in the terminal.",
        COIN + "plot posterior p",
    ),
    (
        "explain",
        "explain e",
        "Says how the posterior, or the part that e depends on, is computed.",
        COIN + "explain",
    ),
    (
        "test",
        "test H against H1 at 95% loss [w0, w1]",
        "Tests a hypothesis: .probability, .prior_probability, .bayes_factor and .reject. Every "
        "clause after H is optional.",
        COIN + "test p <= 0.5",
    ),
    (
        "decide",
        "decide a in D given y loss e",
        "The action with the least expected loss, or the most utility, out of a record or a "
        "domain: .action, .expected and .evpi. given y adds .rule, .bayes_risk and .evsi.",
        COIN + "decide loss {bet: 1 - 2 * p, pass: 0}",
    ),
    ("given", "e given condition", "Asks a query under a condition.", COIN + "E(p given p > 0.5)"),
    (
        "simplex",
        "param x[k] in simplex",
        "The domain of shares: positive numbers that add up to 1.",
        "param share[3] in simplex ~ flat\nE(share)",
    ),
    (
        "ordered",
        "param x[k] in ordered",
        "The domain of vectors whose elements rise.",
        "param cut[2] in ordered ~ Normal(0, 1)\nE(cut)",
    ),
]
_PRIORS = [
    (
        "flat",
        "A constant density; on a bounded domain, the uniform distribution.",
        "param p in (0, 1) ~ flat\nobserve 3 ~ Binomial(10, p)\nposterior p",
    ),
    (
        "jeffreys",
        "Jeffreys's prior, worked out from the Fisher information of what is observed.",
        "param p in (0, 1) ~ jeffreys\nobserve 3 ~ Binomial(10, p)\nposterior p",
    ),
    (
        "empirical",
        "Empirical Bayes: plugs in the value under which the data are most probable.",
        "param tau in (0, inf) ~ empirical\nparam theta[3] ~ Normal(0, tau)\n"
        "observe [-2, 4, 1] ~ Normal(theta, 1)\nE(tau)",
    ),
]

# A value for each argument name, from which every family's example is made.
_SAMPLE_ARGUMENTS = {
    "p": "0.3", "n": "10", "lo": "0", "hi": "5", "df": "5", "mean": "0", "loc": "0", "meanlog": "0",
    "population": "20", "successes": "8", "draws": "5", "cuts": "[-1, 1]", "alpha": "[1, 2, 3]",
    "shape": "3", "b": "5",
}  # fmt: skip
_SAMPLE_ARRAYS = {1: "[0.3, 0.7]", 2: "[[2, 1], [1, 2]]"}


def _family_example(family: Family) -> str:
    def sample(name: str, allowed: Range) -> str:
        listed, rank = _SAMPLE_ARGUMENTS.get(name, "2"), allowed.rank
        listed = "2" if listed == "0" and allowed.low == 0 else listed
        return listed if not rank or listed.startswith("[") else _SAMPLE_ARRAYS[rank]

    given = [f"{name} = {sample(name, allowed)}" for name, allowed in family.arguments.items()]
    return f"sample({family.name}({', '.join(given)}), 3)"


def _prelude() -> Iterator[Entry]:
    """Above each definition stand a comment that describes it, and one with an example."""
    for statement in parse(read_source(STDLIB / "prelude.bayes")):
        if isinstance(statement, tree.Function):
            name = statement.name.name
            above = statement.span.source.text[: statement.span.start].splitlines()[-2:]
            doc, example = (line.removeprefix("#").strip() for line in above)
            yield Entry(name, "function", signature_of(name, statement.formals), doc, example)


def _entries() -> Iterator[Entry]:
    for name, each in BUILT_INS.items():
        doc = " ".join((inspect.getdoc(each.body) or "").split())
        kind: Kind = "prior" if name == "density" else each.kind
        yield Entry(name, kind, each.signature, doc, each.example)
    yield from _prelude()
    for name, family in FAMILIES.items():
        yield Entry(name, "family", family.signature, family.doc, _family_example(family))
    for name, method in METHODS.items():
        options = ", ".join(f"{option} =" for option in method.options)
        signature = f"use {name}({options})" if options else f"use {name}"
        yield Entry(name, "method", signature, method.doc, f"{COIN}use {name}\nE(p)")
    for name, doc, example in _PRIORS:
        yield Entry(name, "prior", f"param x ~ {name}", doc, example)
    for name, signature, doc, example in _STATEMENTS:
        yield Entry(name, "statement", signature, doc, example)


CATALOGUE = {entry.name: entry for entry in _entries()}
