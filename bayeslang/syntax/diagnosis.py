"""Says why the parser stopped, in the user's terms and with a next step."""

from __future__ import annotations

from collections.abc import Iterator

from bayeslang.errors import Problem, did_you_mean
from bayeslang.syntax.checks import mismatched_brackets, partner, reserved_word
from bayeslang.syntax.foreign import FOREIGN_OPENINGS, foreign_text
from bayeslang.syntax.lexer import (
    CLAUSE_WORDS,
    CLOSERS,
    KEYWORDS,
    OPERATOR_WORDS,
    OPERATORS,
    QUERY_WORDS,
    RESERVED,
    STATEMENT_WORDS,
    VALUE_ENDS,
    Token,
)

_FORMS = {
    "let": "let x = 2 * y",
    "data": "data y = [1, 2, 3]",
    "param": "param p in (0, 1) ~ Beta(1, 1)",
    "prior": "prior p ~ Beta(1, 1)",
    "observe": "observe y ~ Normal(mu, 1)",
    "predict": "predict y ~ Normal(mu, 1)",
    "factor": "factor 3 * log(p)",
    "for": "for i in 1..n { … }",
    "if": "if c then a else b` or `if c { … } else { … }",
    "fn": "fn f(x) = x ^ 2",
    "logdensity": "logdensity Decay(x in (0, inf) | rate) = log(rate) - rate * x",
    "model": "model m { … }",
    "import": 'import timeseries` or `import "file.bayes"',
    "use": "use hmc(draws = 4000)",
    "assert": "assert x > 0",
    "plot": 'plot posterior p to "p.png"',
    "explain": "explain p",
    "posterior": "posterior a given b > 0",
    "hpd": "hpd p at 95%",
    "test": "test p < 0.5 against p > 0.7 at 95% loss [1, 4]",
    "decide": "decide loss {go: 10 * p, stay: 3}` or `decide a in (0, 1) loss (a - p) ^ 2",
}
_CLAUSE_FORMS = {
    "at": "hpd p at 95%`, `hpd(p, 95%)` or `test p < 0.5 at 95% loss [1, 4]",
    "given": "P(a given b)` or `posterior a given b",
    "to": 'plot p to "p.png"`; a range is `1..n',
    "with": 'plot p with {title: "A coin"} to "p.png"',
    "against": _FORMS["test"],
    "loss": "test p < 0.5 loss [1, 4]` or `decide loss {go: 10 * p, stay: 3}",
    "utility": "decide utility {go: 10 * p, stay: 3}",
    "weights": "observe y ~ Poisson(rate) weights w",
    "then": "if c then a else b",
    "else": _FORMS["if"],
}
_COMPARISONS = "The comparisons are `<`, `<=`, `>`, `>=`, `==` and `!=`."
_SEPARATORS = ("NEWLINE", ";", "BLOCK")
_ENDS = ("NEWLINE", "$END")
_LONGEST_QUOTE = 40


class _Scene:
    """The token that the parser could not take, and what surrounds it."""

    def __init__(self, tokens: list[Token], index: int, expected: set[str]) -> None:
        self.expected = expected
        self.token = tokens[index]
        self.previous = tokens[index - 1] if index else tokens[-1]
        self.following = tokens[min(index + 1, len(tokens) - 1)]
        start = index
        while start and tokens[start - 1].kind not in _SEPARATORS:
            start -= 1
        self.statement = tokens[start:index]  # the part of it that was accepted
        self.opening = tokens[start]
        self.after_value = self.previous.kind in VALUE_ENDS
        self.wants_value = "NUMBER" in expected
        self.touching = self.previous.span.end == self.token.span.start
        self.bracket = self.token.within.kind if self.token.within else "BLOCK"

    def problem(self, message: str, hint: str, at: Token | None = None) -> Problem:
        at = at or (self.previous if self.token.kind in _ENDS else self.token)
        return Problem("syntax", message, hint, at.span)

    def open_brackets(self) -> Iterator[Token]:
        bracket = self.token.within
        while bracket:
            yield bracket
            bracket = bracket.within

    def lacks_clause(self) -> bool:
        """Whether the statement could still take a word such as `at`, or a `~`."""
        kinds = {token.kind for token in self.statement}
        return "~" not in kinds and not kinds.isdisjoint(QUERY_WORDS | {"observe", "plot", "if"})

    def form(self) -> str:
        """A hint that shows the construct in hand written rightly."""
        nearby = (t for t in reversed(self.statement) if t.within is self.token.within)
        for token in (*nearby, *self.statement):
            if token.text in _FORMS and token.kind != "NAME":
                return f"Write it like `{_FORMS[token.text]}`."
        if self.bracket == "{":
            return "Write a record as `{a: 1, b: 2}`, and a set as `{1, 2}`."
        return "Complete the expression, or remove what is left over."


def diagnose(tokens: list[Token], index: int, expected: set[str]) -> Problem:
    scene = _Scene(tokens, index, expected)
    for cause in (_terms, _foreign, _brackets, _opening, _keyword, _sign, _adjacent_values):
        if problem := cause(scene):
            return problem
    return _unexpected(scene)


def _terms(scene: _Scene) -> Problem | None:
    """A slip among the terms of a regression, outside the arguments of any function."""
    token, kind = scene.token, scene.token.kind
    if kind == "|" and scene.bracket == "(" and not token.formula and _precedes_tilde(token):
        hint = "Say more of the outcome with trials =, weights = or censored =, after the table."
        return scene.problem("`|` cannot stand before the `~` of a formula.", hint)
    if not token.formula or "[" in scene.expected and scene.wants_value or ".." in scene.expected:
        return None
    if kind in ("|", "||") and scene.after_value:
        message = f"`{kind}` needs a pair of parentheses of its own."
        return scene.problem(message, f"Write the term as `(1 + x {kind} group)`.")
    if kind in OPERATORS | OPERATOR_WORDS | {"if"} and kind not in ("=", "~", "+"):
        hint = "Put a calculation inside I(…), as in `I(x > 3)` or `I(-x)`."
        return scene.problem(f"`{kind}` cannot stand here among the terms of a formula.", hint)
    if scene.after_value and kind in ("NAME", "NUMBER", "STRING"):
        message = f"Something is missing between {_quote(scene.previous)} and {_quote(token)}."
        return scene.problem(message, 'Join terms with `+`, and quote a name like "body mass".')
    if scene.wants_value and kind in (",", ")", ".", "+"):
        message = f"Here comes {_quote(token)}, where a term should be."
        return scene.problem(message, "Name each predictor, as in `y ~ x + z`, or write `y ~ 1`.")
    return None


def _precedes_tilde(token: Token) -> bool:
    return "~" in token.span.source.text[token.span.end :].partition("\n")[0]


def _foreign(scene: _Scene) -> Problem | None:
    token = scene.token
    is_bar = token.kind == "||" or (token.kind == "|" and scene.opening.kind != "logdensity")
    if token.kind == "FOREIGN" or is_bar:
        return foreign_text(token)
    return None


def _brackets(scene: _Scene) -> Problem | None:
    token, opener = scene.token, scene.token.within
    if token.kind in CLOSERS:
        if opener is None:
            hint = "Remove it, or add the opening bracket that it belongs to."
            return scene.problem(f"This `{token.text}` closes nothing.", hint)
        return mismatched_brackets(opener, token) if token.text != partner(opener) else None
    for bracket in scene.open_brackets():
        if bracket.closer and (bracket.closer.text == "}") == (bracket.text == "{"):
            continue
        # An open bracket swallows line ends, so the parser only stumbles further down.
        ran_on = bracket.kind != "BLOCK" and bracket.span.line < token.span.line
        if ran_on or token.kind == "$END":
            hint = f"Add the `{partner(bracket)}` that ends it."
            return scene.problem(f"This `{bracket.text}` is never closed.", hint, bracket)
    return None


def _opening(scene: _Scene) -> Problem | None:
    """A statement that lacks its keyword, or starts with a wrong one."""
    token, opening = scene.token, scene.opening
    if opening.kind != "NAME" or scene.bracket != "BLOCK":
        return None
    if opening.text in FOREIGN_OPENINGS and token.kind not in ("=", "~"):
        message = f"No statement starts with `{opening.text}`."
        return scene.problem(message, FOREIGN_OPENINGS[opening.text], opening)
    alone = len(scene.statement) == 1
    target = opening.span._replace(end=scene.previous.span.end)
    name = _shortened(target.text)
    if token.kind == "=" and scene.following.kind not in ("<", ">") and scene.after_value:
        if not alone and scene.previous.kind == ")":
            message = "A function's definition starts with `fn`."
            return scene.problem(message, f"Write `fn {name} = …`.", opening)
        if not alone:
            hint = "Build it whole, as in `let x = [f(i) for i in 1..n]`, or compare with `==`."
            return scene.problem("`=` cannot change a part of a value.", hint)
        hint = f"Write `let {name} = …` to name a new value, or `==` to compare."
        return scene.problem("A statement that gives a value needs `let` or `data`.", hint, opening)
    if token.kind == "~" and scene.after_value:
        hint = f"Write `observe {name} ~ …` for data, or `param {name} ~ …` for an unknown."
        return scene.problem("A statement with `~` needs a keyword in front.", hint, opening)
    if alone and opening.text in CLAUSE_WORDS:
        message = f"The statement above has ended, so `{opening.text}` cannot continue it."
        return scene.problem(message, "Move it to the end of the line above.", opening)
    if alone and token.kind in ("NAME", "NUMBER", "[", "CONSTANT"):
        guess = did_you_mean(opening.text, _FORMS) if len(opening.text) > 2 else ""
        if guess:
            return scene.problem(f"No statement starts with {_quote(opening)}.", guess, opening)
    return None


def _keyword(scene: _Scene) -> Problem | None:
    """A keyword where a name was meant, or away from the construct that it belongs to."""
    token, previous = scene.token, scene.previous
    is_keyword = token.text in KEYWORDS and token.kind != "NAME"
    if is_keyword and "NAME" in scene.expected and not scene.wants_value:
        return reserved_word(token.span)
    if previous.kind in RESERVED and scene.statement == [previous] and token.kind in ("=", "."):
        return reserved_word(previous.span)
    if not is_keyword:
        return None
    if token.kind in _CLAUSE_FORMS and not (scene.wants_value and scene.statement):
        hint = f"It is used as in `{_CLAUSE_FORMS[token.kind]}`."
        return scene.problem(f"`{token.text}` does not belong here.", hint)
    if scene.wants_value and token.kind in QUERY_WORDS | {"if", "fn", "not"}:
        if scene.following.kind in CLOSERS | {",", *_ENDS}:
            return reserved_word(token.span)
        message = f"`{token.text}` needs parentheses here, to show how far it reaches."
        return scene.problem(message, f"Write `({token.text} …)`.")
    if token.kind in STATEMENT_WORDS and scene.wants_value:
        if _starts_line(scene) and previous.kind in OPERATORS:
            message = f"The line ends after `{previous.text}`, where a value should follow."
            return scene.problem(message, "Finish the expression.", previous)
        if scene.following.kind != "NAME":
            return reserved_word(token.span)
    if token.kind in STATEMENT_WORDS - {"for"} and scene.after_value and scene.bracket == "BLOCK":
        message = f"`{token.text}` starts a new statement, but the last one has not ended."
        return scene.problem(message, "Put it on a line of its own, or after a `;`.")
    if token.kind == "if" and scene.after_value:
        return scene.problem("A condition comes before its values.", "Write `if c then a else b`.")
    return None


def _sign(scene: _Scene) -> Problem | None:
    """Punctuation that means something else in another language."""
    kind, previous, opening = scene.token.kind, scene.previous, scene.opening.kind
    is_declaring = scene.bracket == "BLOCK" and all(t.kind != "=" for t in scene.statement)
    if kind == "=" and scene.following.kind in ("<", ">"):
        return scene.problem(f"`={scene.following.kind}` is not an operator.", _COMPARISONS)
    if kind == "~" and opening in ("let", "data") and is_declaring:
        hint = "Use `param` for an unknown, `observe` for data, or `=` to give a value."
        return scene.problem(f"`{opening}` names a value, so it takes `=` and not `~`.", hint)
    if kind == "=" and opening in ("prior", "predict", "observe") and is_declaring:
        hint = "Write `~` before a distribution" + (
            ", or `==` to compare." if opening == "observe" else "."
        )
        return scene.problem(f"`{opening}` does not take `=`.", hint)
    if kind == "=" and scene.bracket == "{":
        return scene.problem("A record's key is followed by `:`.", "Write `{a: 1, b: 2}`.")
    if kind == "=" and scene.after_value and "==" in scene.expected:
        return scene.problem("A single `=` does not compare.", "Write `==` to test for equality.")
    if kind in ("<", ">", "=") and previous.kind in ("=", "<", "==") and scene.touching:
        message = f"`{previous.text}{kind}` is not an operator."
        return scene.problem(message, _COMPARISONS)
    if kind == ">" and previous.kind == "-":
        return scene.problem("`->` is not an operator.", "Write a function as `fn(x) = x ^ 2`.")
    is_slice = kind == ":" and scene.after_value or previous.kind == ":" and scene.bracket == "["
    if is_slice and scene.bracket != "{":
        if opening in ("for", "if", "fn", "model") and scene.bracket == "BLOCK":
            hint = f"Write a range as `1..n`, and a body in braces. {scene.form()}"
        else:
            hint = "Write a range as `1..n`, with both ends, and a named argument as `sd = 1`."
        if opening == "param" and scene.bracket == "BLOCK":
            hint = f"Write a range as `1..n`, and a domain after `in`. {scene.form()}"
        return scene.problem("`:` only follows a record's key, or stands alone as an index.", hint)
    is_declaration = opening in ("param", "import") or (
        opening == "predict" and previous.kind == "NAME"
    )
    if kind == "," and scene.bracket == "BLOCK" and is_declaration:
        hint = f"Give each one its own `{opening}` statement."
        return scene.problem("A comma cannot start another declaration here.", hint)
    if kind == "," and scene.bracket == "BLOCK" and scene.after_value:
        hint = (
            "Write decimals with a point, several values as `[a, b]`, and `;` between statements."
        )
        return scene.problem("A comma cannot stand here, outside brackets.", hint)
    if kind == ";" and scene.bracket != "BLOCK":
        hint = "Separate values with commas, and write a matrix as `[[1, 2], [3, 4]]`."
        return scene.problem("`;` separates statements, not values.", hint)
    if previous.kind == "." and kind in OPERATORS:
        hint = f"Write `{kind}` alone: arithmetic already works element by element."
        return scene.problem(f"`.{kind}` is not an operator.", hint)
    return None


def _adjacent_values(scene: _Scene) -> Problem | None:
    token, previous = scene.token, scene.previous
    starts_value = token.kind in ("NAME", "NUMBER", "STRING", "CONSTANT")
    if not (starts_value and scene.after_value and scene.expected & {"*", "else"}):
        return None
    message = f"Something is missing between {_quote(previous)} and {_quote(token)}."
    if scene.touching and previous.text.endswith("%"):
        return foreign_text(Token("FOREIGN", previous.span._replace(start=previous.span.end - 1)))
    if token.text == "elif":
        return scene.problem("`elif` is not a keyword.", FOREIGN_OPENINGS["elif"])
    if scene.touching and token.text.startswith(".") and previous.kind != "NUMBER":
        hint = 'Write `x[1]` for an element, or `d["2020"]` for a column named by a number.'
        return scene.problem("A field's name cannot start with a digit.", hint)
    if scene.touching and previous.kind == "NUMBER" and token.kind != "STRING":
        hint = "Write a product with `*`, as in `2 * x`, and a number as `1000`, `0.5` or `1e-3`."
    elif scene.touching and previous.kind == "STRING":
        hint = 'Inside a text, write a quotation mark as `\\"`.'
    elif scene.bracket != "BLOCK":
        hint = "Put a comma or an operator between them."
    elif scene.lacks_clause():
        hint = scene.form()
    else:
        hint = "Put an operator such as `*` between them, or start a new line."
    return scene.problem(message, hint)


def _unexpected(scene: _Scene) -> Problem:
    token, previous = scene.token, scene.previous
    if not scene.statement and token.kind not in _ENDS:
        hint = "To continue a statement, end the line above with the operator."
        return scene.problem(f"A statement cannot start with {_quote(token)}.", hint)
    wanted = _wanted(scene)
    hint = scene.form()
    if token.kind == "NEWLINE" and scene.following.kind == "{":
        hint = "Put the `{` on the same line."
    if wanted and token.kind in _ENDS:
        return scene.problem(f"The line ends after {_quote(previous)}, without {wanted}.", hint)
    if wanted:
        return scene.problem(f"Here comes {_quote(token)}, where {wanted} should be.", hint)
    if token.kind in _ENDS:
        return scene.problem(f"The statement is unfinished after {_quote(previous)}.", hint)
    return scene.problem(f"{_quote(token)} cannot follow {_quote(previous)} here.", hint)


def _wanted(scene: _Scene) -> str:
    """What would have been right, when that is short enough to say."""
    if scene.wants_value:
        return "a value"
    words = {
        "NAME": "a name",
        "STRING": "a text in quotes",
        "BLOCK": "`{`",
        "NEWLINE": "a new line",
    }
    unsaid = {"$END", ";", "or"} | (set() if scene.bracket == "{" else {"}"})
    wanted = sorted(words.get(kind, f"`{kind}`") for kind in scene.expected - unsaid)
    return " or ".join(wanted) if len(wanted) <= 4 else ""


def _starts_line(scene: _Scene) -> bool:
    return scene.previous.span.line < scene.token.span.line


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


def _quote(token: Token) -> str:
    return f"`{_shortened(token.text)}`"
