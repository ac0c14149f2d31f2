"""Random scripts: some built from the grammar and the catalogue, some mutated from real ones."""

import random
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from bayeslang.errors import Problem, Source
from bayeslang.inference.methods.registry import METHODS
from bayeslang.runtime.catalogue import CATALOGUE
from bayeslang.runtime.regression.families import FAMILIES
from bayeslang.runtime.walking import descendants
from bayeslang.syntax import parse, tree

ROOT = Path(__file__).parents[2]

# A script that mentions one of these names starts with its declaration.
DECLARATIONS = {
    "P_": "param P_ ~ Beta(2, 3)",
    "M_": "param M_ ~ Normal(0, 1); observe [0.5, 1] ~ Normal(M_, 1)",
    "V_": "param V_[2] ~ Normal(0, 1)",
    "K_": "param K_ ~ Categorical([0.2, 0.8])",
    "W_": "param W_ ~ Categorical({a: 0.3, b: 0.7})",
    "L_": 'param L_[["a", "b"]] ~ Bernoulli(0.4)',
    "Y_": "predict Y_ ~ Binomial(2, 0.5)",
    "U_": "param U_",
    "D_": 'data D_ = {x: [1, missing, 3], g: ["a", "b", "a"]}',
    "B_": "model B_ { param k ~ Bernoulli(0.5); observe 1 ~ Poisson(k + 1) }",
    "T_": "model T_(y) { param p ~ Beta(1, 1); observe y ~ Bernoulli(p) }",
    "F_": "fn F_(x, k = 2) = x * k",
    "G_": "let G_ = regress(y ~ log(x) + g, {y: [1, 3, 2, 5], x: 1..4, g: [0, 1, 0, 1] > 0})",
    "R_": "let R_ = decide loss {a: 1, b: 2}",
    "S_": "param c[2] ~ Normal(0, 1); let S_ = posterior {a: c[1], b: c}",
    "C_": "model C_ { param k ~ Bernoulli(0.5); observe [1, 0, 2] ~ Poisson(k + 1) weights 1..3 }",
}
NUMBERS = ["0", "1", "2", "3", "0.5", "-1", "2.5", "90%", "true"]
VECTORS = ["[1, 2]", "[0.3, 0.7]", "[3, 1, 2]", "(1..3)", "[true, false]", "[[2, 1], [1, 2]]"]
LAWS = ["Normal(0, 1)", "Poisson(2)", "Beta(2, 3)", "Bernoulli([0.2, 0.6])", "Dirichlet([1, 2])"]
ODD_NUMBERS = [
    "inf", "-inf", "missing", "1e308", "-1e308", "1e-320", "1e18", "-0", "false", "[]", "[[]]",
    "[[], []]", "[1]", "[[1]]", "[0, 0]", "[-1, 2]", "[1, missing]", "[missing]", "[inf, -inf]",
    "[1, inf]", "[[1, 2, 3], [4, 5, 6]]", "[[0, 0], [0, 0]]", "[[[1, 2]], [[3, 4]]]",
    "[[1, missing], [inf, 1]]", "([1, missing] > 0)", "(missing > 0)", "([] > 0)", "P_", "K_",
]  # fmt: skip
AWKWARD = [
    *ODD_NUMBERS, '"a"', '""', '["a", "b"]', '["a", missing]', '["a", missing][2]', '["a"][2..1]',
    '[["a"]]', '[1, "a"]', "{}", "{a: 1, b: 2}", "{1: 0.5, 2: 0.5}", "{a: []}", "{a: {b: 1}}",
    '{a: 1, 2: "b"}', "{1, 2}", '{"a", "b"}', "(0, 1)", "(1..inf)", "ordered", "flat", "jeffreys",
    "print()", 'by(["a", "b"], [1, 2])', 'by([1, 2], ["a", "b"])', "sum", "Normal", "(fn(x) = x)",
    "(fn(x) = [x, x])", "(fn(a, b) = a + b)", '(fn(x) = "a")', "(fn() = 1)", "(fn(x) = missing)",
    "Beta(0, 0)", "Point(1)", "Normal([], 1)", "Categorical({a: 0.5, b: 0.5})", "Normal(P_, 1)",
    "[Normal(0, 1), Poisson(1)]", "MvNormal([0, 0], eye(2))", "hpd(Poisson(1))", "posterior(P_)",
    "posterior(W_)", "(P_ > 0.5)", "(K_ == 1)", "T_(1)", "B_.k", "[B_, B_]", "D_.x", "D_.g",
    "simplex", '["2024-02-29", missing]', "cut([1, 2], [0, 1, 2])", *DECLARATIONS,
]  # fmt: skip
OPERATORS = ["+", "-", "*", "/", "^", "@", "<", ">=", "==", "!=", "and", "or", "..", "in", "not in"]
FIELDS = ["x", "a", "p", "k", "values", "intervals", "action", "expected", "rule", "probability"]

# E is an expression, F a distribution, D a domain, N a name, S a statement, O an operator and K
# a setting of a plot.
EXPRESSIONS = [
    *["(<E> <O> <E>)"] * 5, *["<E>[<E>]"] * 3, "<E>[<E>, <E>]", "<E>[:, <E>]", "(-<E>)",
    "(not <E>)", "[<E>, <E>]", "{a: <E>, b: <E>}", "{<E>, <E>}", "(<E> in <D>)", "<E>(<E>)",
    *["(if <E> then <E> else <E>)"] * 2, "(if [true, false] then <E> else <E>)",
    "[<E> for i in <E>]", "[(i <O> <E>) for i in <E>]", "[<E>[i] for i in 1..2 if <E>]",
    "[[i, j] for i in <E> for j in <E>]", "(fn(x) = x <O> <E>)", "P(<E> given <E>)",
    "E(<E> given <E>)",
]  # fmt: skip
# R is the right side of a formula, T a term and A the options of regress.
TABLE = '{y: [1, 0, 2, 1, 4], x: [0.5, 2, 1, 3, missing], g: ["a", "b", "a", "c", "b"], z: 1..5}'
TERMS = [*["x", "y", "g", "z"] * 4, "I(<E>)", "log(z)", "C(<T>)", "C(g, base = <E>)", "I(z > <E>)"]
RIGHT_SIDES = [
    *["<T>"] * 10, "0", "1", *["<R> + <R>"] * 3, "<R> - <T>", "<R> * <T>", "<T>:<T>", "<T> / <T>",
    "(<R>) ^ 2", "(<R> | <T>)", "(<R> || <T>)", "(1 | <R>)", "s(<T>)", "s(z, k = <E>, by = <T>)",
    "gp(<T>)", "mo(<T>)", "offset(<T>)",
]  # fmt: skip
OPTIONS = [
    "", ", weights = <T>", ", censored = <T>", ", link = <E>", ", priors = {coef: <F>, sd: <F>}",
    ", priors = {x: <F>, sigma: <E>}", ", priors = {corr: <E>}",
    ", family = Binomial, trials = <T>", ", hurdle ~ <R>, family = Gamma",
    ", zero ~ <R>, family = Poisson", *[f", family = {name}" for name in FAMILIES],
]  # fmt: skip
STATEMENTS = [
    "let <N> = <E>", "data <N> = <E>", "param <N> ~ <F>", "param <N> in <D>",
    "param <N>[<E>] ~ <F>", "param <N> in <D> ~ <F>", "param <N> = impute(<E>) ~ <F>",
    "prior <E> ~ <F>", "observe <E> ~ <F>", "observe <E>", "predict <N> ~ <F>",
    "predict <N>[<E>] ~ <F>", "factor <E>", "assert <E>", "for i in <E> { <S> }",
    "for i in 1..2 { observe <E>[i] ~ <F> }", "if <E> { <S> } else { <S> }",
    "fn f(x = <E>) { <S>; x }; f()", "logdensity G(x in <D> | a) = <E>; G(<E>)", "explain <E>",
    "model m { <S>; <S> }; m", "plot <E>", "test <E> against <E>", "test <E> at <E> loss <E>",
    "decide loss <E>", "decide given <E> utility {a: <E>, b: <E>}",
    "decide a in <D> loss a <O> <E>", "posterior <E>", "prior <E>", "hpd <E> at <E>",
    "observe <E> ~ <F> weights <E>", "let n = G_.expected({x: <E>, g: <E>})",
    "let n = G_.predict(<E>)", "let n = G_.effect(<E>)", "source(<E>)",
    *["let n = regress(<T> ~ <R>, " + TABLE + "<A>); let p = [n.expected(), n.predict()]"] * 8,
    "let n = regress(y ~ <R>, sigma ~ <R>, " + TABLE + "); n.expected(<E>)",
    "posterior {a: <E>, b: <E>}", "S_[<E>]", "S_[<E>, <E>]", "plot <E> with {<K>: <E>}",
    "plot Normal(0, 1) with {<K>: <E>}", "extend(D_, x = <E>, z = <E>)", "crossing(D_, z = <E>)",
    "param n[3] ~ <F>; observe [1, 0, 2] ~ Normal(n, 1)",
    "ode(fn(t, y) = y <O> <E>, <E>, [1, 2])",
    'save(<E>, "out.csv")', 'save(<E>, "out.json")',
]  # fmt: skip
SETTINGS = ["title", "x", "level", "log", "xlim", "size"]
DOMAINS = [
    "(<E>, <E>)",
    "[<E>, <E>]",
    "<E>..<E>",
    "{<E>, <E>}",
    "set(<E>)",
    "<E>",
    "(0, 1)",
    "1..2",
]
DEBRIS = [*"()[]{},;:~=|&\"'#\\.%\n\t\0é−“", "<-", "..", "fn", "else", "given", "1e", "\ufeff"]

_TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|\s+|.', re.DOTALL)
_LEAVES_FOLDER = re.compile(r"""["'][/~\\]|\.\.[/\\]""")
_CALLABLE = [entry for entry in CATALOGUE.values() if entry.kind in ("function", "family")]
_FAMILIES = [entry for entry in _CALLABLE if entry.kind == "family"]
_TABLES = ["D_", TABLE, '{g: ["a", "b"], w: [1, 2]}']
_FITTING = {
    **dict.fromkeys(["table", "tables…", "a", "b"], [*_TABLES, *NUMBERS]),
    "model =": ["B_", "C_", "G_"],
    "models": ["[C_, C_]", "[G_, G_]"],
    "by =": ["[1, 1, 2]", '["a", "b"]', "D_.g"],
    "axis =": ["1", "2", "3"],
    "dates": ['"2024-02-29"', '["2024-02-30", "1999-01-01T10:00"]'],
    "of": LAWS,
    "f": [each for each in AWKWARD if each.startswith("(fn")],
    "family": [entry.name for entry in _FAMILIES],
}
_VALUES = (tree.Number, tree.String, tree.Name, tree.Vector, tree.Call, tree.Binary, tree.Record)


def script(seed):
    """The same seed gives the same script, while the project's own scripts stay the same."""
    rng = random.Random(seed)
    while True:
        text = rng.choice([_generated, _generated, _mutated])(rng)
        if not _LEAVES_FOLDER.search(text):
            return "\n".join([line for name, line in DECLARATIONS.items() if name in text] + [text])


def _generated(rng):
    kind = rng.random()
    if kind < 0.4:
        return _seldom_inferred(rng, _call(rng, rng.choice(_CALLABLE), 0))
    if kind < 0.7:
        return _seldom_inferred(rng, _filled(rng, rng.choice(EXPRESSIONS), rng.choice([0, 0, 1])))
    if kind < 0.71:
        name, method = rng.choice(list(METHODS.items()))
        options = [f"{key} = {_expression(rng, 0)}" for key in method.options if rng.random() < 0.6]
        return f"use {name}({', '.join(options)})"
    text = _filled(rng, rng.choice(STATEMENTS), 0)
    asks = text.startswith(("param", "predict")) and rng.random() < 0.3
    return text + (rng.choice(["\nE(n)", "\nn", "\nposterior"]) if asks else "")


def _seldom_inferred(rng, expression):
    """Showing a continuous random quantity costs as much as a thousand other scripts."""
    is_costly = re.search("[PMV]_", expression) and rng.random() < 0.85
    return f"let n = {expression}" if is_costly else expression


def _filled(rng, template, depth):
    makers = {
        "E": lambda: _expression(rng, depth),
        "F": lambda: _law(rng),
        "D": lambda: _filled(rng, rng.choice(DOMAINS), 0),
        "S": lambda: _filled(rng, rng.choice(STATEMENTS), 0),
        "R": lambda: _filled(rng, rng.choice(RIGHT_SIDES), 0),
        "T": lambda: _filled(rng, rng.choice(TERMS), 0),
        "A": lambda: _filled(rng, rng.choice(OPTIONS), 0),
        "K": lambda: rng.choice(SETTINGS),
        "N": lambda: "n",
        "O": lambda: rng.choice(OPERATORS),
    }
    return re.sub("<([A-Z])>", lambda hole: makers[hole[1]](), template)


def _law(rng):
    if rng.random() < 0.3:
        return _call(rng, rng.choice(_FAMILIES), 0)
    return rng.choice(rng.choice([LAWS, LAWS, AWKWARD]))


def _expression(rng, depth):
    if depth and rng.random() < 0.5:
        return rng.choice(
            [
                _call(rng, rng.choice(_CALLABLE), depth - 1),
                _filled(rng, rng.choice(EXPRESSIONS), depth - 1),
                f"{_expression(rng, 0)}.{rng.choice(FIELDS)}",
            ]
        )
    return rng.choice(rng.choices([NUMBERS, VECTORS, ODD_NUMBERS, AWKWARD], [6, 3, 5, 6])[0])


def _call(rng, entry, depth):
    arguments = []
    for formal in entry.signature.partition("(")[2].split(","):
        names = re.findall(r"[a-z_]\w*(?= ?=)", formal)
        is_optional = bool(names) and "|" not in formal
        if not is_optional or rng.random() < 0.3:
            named = names and (is_optional or rng.random() < 0.3)
            fitting = _FITTING.get(formal.strip()) if rng.random() < 0.7 else None
            value = rng.choice(fitting) if fitting else _expression(rng, depth)
            arguments.append(f"{rng.choice(names)} = {value}" if named else value)
    return f"{entry.name}({', '.join(arguments)})"


def _mutated(rng):
    text, places = rng.choice(originals())
    if places and rng.random() < 0.65:
        start, end = rng.choice(places)
        awkward = rng.choice([rng.choice(ODD_NUMBERS), rng.choice(AWKWARD), _expression(rng, 1)])
        return text[:start] + awkward + text[end:]
    tokens = _TOKEN.findall(text)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(tokens)), rng.choice(tokens)
        debris = rng.choice(DEBRIS)
        tokens[at] = rng.choice(
            ["", other, debris, tokens[at] + debris, tokens[at] * 2, debris * 200]
        )
    return "".join(tokens)


@cache
def originals():
    """Short scripts from the catalogue, tests and examples, with the places of their values."""
    texts = [entry.example for entry in CATALOGUE.values() if "use " not in entry.example]
    for path in sorted(ROOT.glob("tests/language/programs/*.bayes")):
        texts += re.sub(r"(?m)^.*#!.*$", "", path.read_text("utf-8")).split("\n## ")
    texts += [path.read_text("utf-8") for path in sorted(ROOT.glob("examples/*.bayes"))]
    found = []
    for text in texts:
        with suppress(Problem):
            found += _excerpts(parse(Source("", text)))
    return [(text, _places(text)) for text in dict.fromkeys(found) if len(text) < 200]


def _excerpts(statements):
    """Each statement, after the earlier ones that concern its names."""
    names = [{n.name for n in descendants(s) if isinstance(n, tree.Name)} for s in statements]
    for last, statement in enumerate(statements):
        needed, kept = set(names[last]), [statement]
        for earlier, own in zip(statements[:last][::-1], names[:last][::-1], strict=True):
            concerns = (own - CATALOGUE.keys()) & needed and not isinstance(earlier, tree.Show)
            if concerns or isinstance(earlier, tree.Import):
                needed |= own
                kept.insert(0, earlier)
        yield "\n".join(each.span.text for each in kept)


def _places(text):
    nodes = descendants(tuple(parse(Source("", text))))
    return [node.span[1:] for node in nodes if isinstance(node, _VALUES)]
