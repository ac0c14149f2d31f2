import ast
import math
import random

import pytest
from syntax.scripts import TOUR, meaning, mutations, shape, statements

from bayeslang.errors import Problem, Span
from bayeslang.syntax import KEYWORDS, is_incomplete, tree
from bayeslang.syntax.lexer import CLAUSE_WORDS, MAX_NESTING, RESERVED
from bayeslang.syntax.parser import MAX_CHARACTERS


def only(text):
    (statement,) = statements(text)
    return statement


def value(text):
    return only(text).value


def texts(*nodes):
    return [node and node.span.text for node in nodes]


def nodes(node):
    if isinstance(node, tuple) and not isinstance(node, Span):
        if hasattr(node, "span"):
            yield node
        for part in node:
            yield from nodes(part)


@pytest.mark.parametrize(
    ("short", "spelt_out"),
    [
        ("-2 ^ 2", "-(2 ^ 2)"),
        ("2 ^ 3 ^ 2", "2 ^ (3 ^ 2)"),
        ("2 ^ -1 * 3", "(2 ^ (-1)) * 3"),
        ("a - b - c", "(a - b) - c"),
        ("a + X @ b / c", "a + ((X @ b) / c)"),
        ("2..n-1", "(2) .. (n - 1)"),
        ("1..3", "(1) .. (3)"),
        ("x < -3", "x < (-3)"),
        ("0 < p <= q < 1", "((0 < p) and (p <= q)) and (q < 1)"),
        ("not a == b and c or d", "((not (a == b)) and c) or d"),
        ("k not in 1..3", "not (k in (1..3))"),
        ("if c then a else b + 1", "if c then a else (b + 1)"),
        ("if c then prior a else prior b", "if c then prior(a) else prior(b)"),
        ("-f(x).y[1] ^ 2", "-((((f(x)).y)[1]) ^ 2)"),
        ("posterior", "posterior()"),
        ("posterior (a + b) / 2", "posterior((a + b) / 2)"),
        ("posterior(a) / 2", "(posterior a) / 2"),
        ("posterior -a", "posterior(-a)"),
        ("prior p ^ 2", "prior(p ^ 2)"),
        ("hpd a given b at 90%", "hpd(a given b, 0.9)"),
        ("hpd prior p at 90%", "hpd(prior(p), 0.9)"),
        ("kl(posterior a given b, prior a)", "kl(posterior(a given b), prior(a))"),
        ("test(p < 1 loss w).reject", "(test p < 1 loss w).reject"),
        ("test(p < 1, 90%)", "test p < 1 at 90%"),
        ("decide(given y loss e).evsi", "(decide given y loss e).evsi"),
        ("plot posterior to f", "plot posterior() to f"),
        ("plot posterior with {x: 1} to f", "plot posterior() with ({x: 1}) to f"),
        ("plot posterior with style", "plot posterior() with style"),
        ("plot posterior with to f", "plot posterior(with) to f"),
        ("plot posterior with\nx", "plot posterior(with); x"),
        ("plot with with with", "plot (with) with (with)"),
        ("use grid(200)", "use grid(points = 200)"),
        ("fn f(x) = { let y = x; y }", "fn f(x) { let y = x; y }"),
        ("fn f(x) = { x + 1 }", "fn f(x) { x + 1 }"),
        ("fn f(x) = {\n# keys\na: x}", "fn f(x) = ({a: x})"),
        ("fn f() = {-1, 1}", "fn f() = ({-1, 1})"),
        ("f(a, b = [1, {c: 2,},],)[1,]", "f(a, b = [1, {c: 2}])[1]"),
        ("a;;b\n\n# note\n;c", "a; b; c"),
        ("let a =\n1 +  # more\n\n2", "let a = 1 + 2"),
        ("f(1\n+ 2\n, [3\n- 4])", "f(1 + 2, [3 - 4])"),
        ("f({\na: 1\nb:\n2,\nc: 3\n})", "f({a: 1, b: 2, c: 3})"),
        ("f(fn(x) {\nlet y = x\n-y\n})", "f(fn(x) { let y = x; -y })"),
        ("if c { a }\n# or\nelse { b }", "if c { a } else { b }"),
        ("if c\nthen {a: 1}\nelse {a: 2}", "if c then ({a: 1}) else ({a: 2})"),
        ("hpd p at\n90%", "hpd p at 90%"),
        ("let a = 1\n-a", "let a = 1; -a"),
        ("\ufeffa\r\nb\rc", "a; b; c"),
        ("vy\u0301s\u030cka + x\u0304 + σ²", "výška + x\u0304 + σ²"),
    ],
)
def test_spellings_that_mean_the_same(short, spelt_out):
    assert meaning(short) == meaning(spelt_out)


def test_arithmetic_groups_as_python_does():
    signs = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@"}

    def bracketed(node):
        if isinstance(node, ast.BinOp):
            sign = signs.get(type(node.op), "^")
            return f"({bracketed(node.left)} {sign} {bracketed(node.right)})"
        return f"(-{bracketed(node.operand)})" if isinstance(node, ast.UnaryOp) else node.id

    chance = random.Random(1)
    for _ in range(200):
        terms = (chance.choice(["", "-"]) + name + chance.choice("+-*/@^") for name in "abcde")
        text = "".join(terms) + "f"
        python = ast.parse(text.replace("^", "**"), mode="eval").body
        assert meaning(text) == meaning(bracketed(python))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".5", 0.5),
        ("2.", 2),
        ("1e-3", 0.001),
        ("12.5%", 0.125),
        ("1.1%", 0.011),
        (".7%", 0.007),
        ("250%", 2.5),
        ("1E-1%", 0.001),
        ("inf", math.inf),
        ("false", False),
        ('"a # b"', "a # b"),
        (r'"C:\new\table.csv"', r"C:\new\table.csv"),
        (r'"\\server\share"', r"\\server\share"),
        (r'"a \"b\""', 'a "b"'),
        (r'"\t"', "\t"),
    ],
)
def test_literals(text, expected):
    assert value(text).value == expected


def test_missing_is_not_a_number():
    assert math.isnan(value("missing").value)


@pytest.mark.parametrize("text", ["(0, 1)", "[0, 1)", "(0, 1]"])
def test_interval_ends(text):
    interval = value(text)
    assert (interval.includes_low, interval.includes_high) == ("[" in text, "]" in text)


def test_record_keys():
    record = value('{a: 1, "b c": 2, -1: 3, 50%: 4}')
    assert [key for key, _ in record.entries] == ["a", "b c", -1, 0.5]


def test_a_colon_takes_a_whole_axis():
    assert texts(*value("X[:, j]").indices) == [None, "j"]


def test_parts_of_declarations():
    param = only("param a, b[3, g] in (0, 1) ~ F")
    assert [(t.name.name, texts(*t.axes)) for t in param.targets] == [("a", []), ("b", ["3", "g"])]
    assert texts(*param[2:]) == ["(0, 1)", "F", None]
    assert texts(*only("param x = impute(v) ~ F")[2:]) == [None, "F", "v"]
    assert [only(f"{word} x = 1").is_data for word in ("data", "let")] == [True, False]
    assert only('import "a.bayes"')[1:] == ("a.bayes", True)
    assert only("import a")[1:] == ("a", False)
    assert [only(f"model m{formals} {{}}").formals for formals in ("", "()")] == [None, ()]


def test_parts_of_definitions():
    family = only("logdensity F(x in D | a, b = 2) { let c = a; c * x }")
    assert texts(family.name, family.variable, family.domain) == ["F", "x", "D"]
    assert [texts(*formal) for formal in family.formals] == [["a", None], ["b", "2"]]
    assert texts(*family.body.statements, family.body.result) == ["let c = a", "c * x"]
    assert only("logdensity F(x) = x").formals == ()
    (inner,) = only("if a { 1 } else if b { 2 } else { 3 }").otherwise
    assert texts(inner.condition, *inner.then, *inner.otherwise) == ["b", "2", "3"]


def test_parts_of_queries():
    assert texts(*value("test h against g at l loss w")[1:]) == ["h", "g", "l", "w"]
    assert texts(*value("test h loss w")[1:]) == ["h", None, None, "w"]
    decision = value("decide a[k] in D given y utility e")
    assert texts(decision.action.name, *decision.action.axes, *decision[2:5]) == list("akDye")
    assert decision.is_utility
    plain = value("decide loss loss")
    assert (plain.action, plain.outcome.name, plain.is_utility) == (None, "loss", False)


def test_prior_is_a_statement_only_with_a_tilde():
    assert isinstance(only("prior [a, b] ~ F"), tree.Prior)
    assert isinstance(only("prior [a, b]"), tree.Show)


@pytest.mark.parametrize("word", sorted(KEYWORDS))
def test_any_keyword_is_a_label(word):
    assert value(f"d.{word}").field.name == word
    assert [key for key, _ in value(f"{{a: 1\n{word}: 2}}").entries] == ["a", word]
    assert value(f"f(1, {word} = 2)").keywords[0][0].name == word
    assert len(statements(f"d.{word}\nx")) == 2


@pytest.mark.parametrize("word", sorted(CLAUSE_WORDS))
def test_clause_words_are_names(word):
    template = "let X = 1\nX\nfn f(X) = X * X\nhpd X at X\ntest X loss X\nP(X given X)"
    expected = str(meaning(template)).replace("'X'", f"'{word}'")
    assert str(meaning(template.replace("X", word))) == expected


@pytest.mark.parametrize("word", sorted(RESERVED))
@pytest.mark.parametrize("form", ["data X = 1", "param X", "fn X(a) = 1", "fn f(X = 1) = 1"])
def test_declaring_a_reserved_word_says_so(word, form):
    with pytest.raises(Problem) as caught:
        statements(form.replace("X", word))
    assert "cannot be used as a name" in caught.value.message
    assert caught.value.span.text == word


def test_a_statement_spans_exactly_its_text():
    lines = ["param a, b[2]", "(a + b) * (c)", "hpd p", "test a < (1)", "use exact", "if a { b }"]
    found = statements("  " + "  # note\r\n  ".join(lines))
    assert texts(*found) == lines
    assert [(s.span.line, s.span.column) for s in found] == [(n, 3) for n in range(1, 7)]


def test_the_text_of_a_span_parses_to_its_node():
    every = list(nodes(statements(TOUR)))
    # Terms have a grammar of their own, and a later `for` clause has no text of its own.
    terms = [part for node in every if isinstance(node, tree.Formula) for part in nodes(node.terms)]
    later = [node.element for node in every if getattr(node, "has_later_clause", False)]
    for node in [each for each in every if each not in terms + later]:
        if isinstance(node, tree.Statement):
            assert shape(only(node.span.text)) == shape(node)
        elif isinstance(node, tree.Name):
            assert node.span.text == node.name
        elif not isinstance(node, tree.Block) and node.span.text != "k not in 1..3":
            assert shape(value(f"f({node.span.text})").arguments[0]) == shape(node)


@pytest.mark.parametrize(
    "text", ["f(1,", "[1", "model m {\n  a\n", "1 +", "let x =  # next", "if c then", "hpd p at"]
)
def test_incomplete(text):
    assert is_incomplete(text)


@pytest.mark.parametrize(
    "text", ["", "f(1)", "posterior", "let x", "f(1))", "f(1 2", '"(', "a # (", "loss", "d.in"]
)
def test_complete_or_past_mending(text):
    assert not is_incomplete(text)


def test_long_flat_chains():
    assert value(" + ".join(["x"] * 5000)).right.span.start == 4 * 4999
    assert len(value(f"[{', '.join(['1'] * 100_000)}]").items) == 100_000
    assert len(statements("a\n" * 5000)) == 5000


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("f(1 + -", ")"), ("if a {", "}")])
def test_nesting_is_refused_just_past_the_limit(opening, closing):
    assert statements(opening * MAX_NESTING + "x" + closing * MAX_NESTING)
    with pytest.raises(Problem) as caught:
        statements(opening * (MAX_NESTING + 1) + "x" + closing * (MAX_NESTING + 1))
    assert caught.value.kind == "limit"


@pytest.mark.parametrize(
    ("piece", "count"),
    [("- ", 5000), ("2 ^ ", 5000), ("if a then b else ", 5000), (" ", MAX_CHARACTERS)],
)
def test_other_limits(piece, count):
    with pytest.raises(Problem) as caught:
        statements(piece * count + "x")
    assert caught.value.kind == "limit"


def test_damaged_scripts_give_a_tree_or_a_problem():
    problems = []
    for text in mutations(seed=2, count=3000):
        try:
            statements(text)
        except Problem as problem:
            problems.append(problem)
    assert 500 < len(problems) < 3000
    for problem in problems:
        assert problem.kind == "syntax"
        assert problem.message.endswith(".") and problem.hint.endswith((".", "?"))
        assert 0 <= problem.span.start < problem.span.end <= len(problem.span.source.text)
