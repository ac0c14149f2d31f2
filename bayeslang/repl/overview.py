"""What `:model`, `:vars` and `:help NAME` show."""

import re
from collections.abc import Iterator

from bayeslang.display.layout import fields
from bayeslang.display.phrases import phrase
from bayeslang.display.terminal import Terminal, harmless
from bayeslang.display.values import row_count
from bayeslang.errors import Problem, counted, did_you_mean
from bayeslang.inference.model import Unknown, label_text
from bayeslang.repl.session import Session
from bayeslang.repl.transcript import edited
from bayeslang.runtime import values as v
from bayeslang.runtime.catalogue import CATALOGUE
from bayeslang.runtime.walking import descendants, mentions
from bayeslang.scripts import MODELLING, declared_in
from bayeslang.syntax import tree


def model_lines(session: Session, terminal: Terminal) -> list[str]:
    texts = [_with_names(statement, session) for statement in _standing(session)]
    lines = harmless("\n".join(texts), keep_layout=True).splitlines()
    return lines or terminal.wrap("There is no model yet. Start one with param.")


def variable_lines(session: Session, terminal: Terminal) -> list[str]:
    pairs = [(name, _gist(value)) for name, value in session.interpreter.names().items()]
    pairs += [(name, f.signature) for name, f in session.interpreter.functions().items()]
    return fields(pairs, terminal) or ["Nothing is declared yet."]


def help_lines(name: str, session: Session, terminal: Terminal) -> list[str]:
    if own := session.interpreter.functions().get(name):
        return [*terminal.wrap(own.signature, "strong"), f"A {own.kind} defined or imported here."]
    if not (entry := CATALOGUE.get(name)):
        if name in session.interpreter.names():
            return fields([(name, _gist(session.interpreter.names()[name]))], terminal)
        hint = did_you_mean(name, CATALOGUE) or "Type :help for the topics."
        raise Problem("name", f"There is no help on {name}.", hint)
    return [
        *terminal.wrap(entry.signature, "strong", "  "),
        *terminal.wrap(entry.doc),
        terminal.paint("Example:", "faint"),
        *[f"  {line}" for line in entry.example.splitlines()],
    ]


def signature_of(name: str, session: Session) -> str | None:
    own = session.interpreter.functions().get(name) or session.interpreter.names().get(name)
    if isinstance(own, v.Function):
        return own.signature
    return CATALOGUE[name].signature if name in CATALOGUE else None


def argument_spans(signature: str) -> Iterator[tuple[int, int]]:
    """Where each argument lies in a signature, with its other spellings and its default."""
    depth = start = 0
    for mark in re.finditer(r'"(?:[^"\\]|\\.)*"|[(\[{,}\])]', signature):
        if depth == 1 and mark[0] in ",)" and mark.start() > start:
            yield start, mark.start()
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth == 1 and mark[0] in "(,":
            start = mark.end() + (mark[0] == ",")


def spellings(argument: str) -> list[str]:
    """The names in one argument of a signature, such as `sd | var = | precision =`."""
    return re.findall(r"(?:^|\| )(\w++)(?!…)", argument)


def _gist(value: v.Value) -> str:
    plain = v.unlabelled(value)
    node = plain.codes if isinstance(plain, v.Text) else plain
    if isinstance(node, Unknown):
        role = "a prediction" if node.is_prediction else "a parameter"
        return f"{role}, {v.size_words(node.shape)}" if node.shape else role
    if isinstance(value, v.Record) and (count := row_count(value)) is not None:
        return f"a table of {counted(count, 'row')}: {', '.join(map(label_text, value.fields))}"
    if v.is_belief(plain):  # naming its family could take inference
        return "a prior or posterior distribution"
    return phrase(value, 6)


def _standing(session: Session) -> list[tree.Statement]:
    """The statements that shape the model, without those that a later declaration replaced."""
    kept: list[tree.Statement] = []
    for statement in [s for entry in session.entries for s in entry.statements]:
        kept = _without(kept, set(declared_in([statement])))
        if isinstance(statement, tree.Use):
            kept = [old for old in kept if not isinstance(old, tree.Use)]
        if isinstance(statement, tree.Prior):
            target = statement.target.span.text
            kept = [s for s in kept if not (type(s) is tree.Prior and s.target.span.text == target)]
        is_modelling = any(isinstance(n, MODELLING | tree.Use) for n in descendants(statement))
        if is_modelling or _is_built_on(statement, kept, session):
            kept.append(statement)
    return kept


def _names(statements: list[tree.Statement]) -> set[str]:
    return set(declared_in(statements))


def _is_built_on(statement: tree.Statement, model: list[tree.Statement], session: Session) -> bool:
    """Whether it names a random quantity. One that is gone takes what was built on it along."""
    if not (isinstance(statement, tree.Let) and mentions(statement.value, _names(model))):
        return False
    value = session.interpreter.names().get(statement.name.name)
    return value is None or v.is_random(value)


def _without(statements: list[tree.Statement], replaced: set[str]) -> list[tree.Statement]:
    """Replacing a parameter also drops what was built on it."""
    kept: list[tree.Statement] = []
    gone: set[str] = set()
    for statement in statements:
        names = _names([statement])
        is_unknown = isinstance(statement, tree.Param | tree.Predict)
        if gone and mentions(statement, gone):
            gone |= names
        elif is_unknown and names & replaced:
            gone |= names & replaced
            if names - replaced:
                kept.append(statement)
        elif isinstance(statement, tree.Let) or not names & replaced:
            kept.append(statement)
    return kept


def _with_names(statement: tree.Statement, session: Session) -> str:
    """The statement as it was written, with the name of each argument of a family."""
    edits = []
    for node in descendants(statement):
        match node:
            case tree.Call(function=tree.Name(name=name)) if name[0].isupper() and name[1:]:
                signature = signature_of(name, session) or ""
                arguments = (spellings(signature[a:b]) for a, b in argument_spans(signature))
                for words, given in zip(arguments, node.arguments, strict=False):
                    at = _start_of(given, node)
                    edits += [(at, at, f"{word} = ") for word in words[:1]]
    return edited(statement.span, edits)


def _start_of(argument: tree.Expression, call: tree.Call) -> int:
    """Where an argument starts, with the parentheses around it."""
    text, start = call.span.source.text, argument.span.start
    inside = text.index("(", call.function.span.end) + 1
    lead = text[inside:start]
    return start - len(lead[len(lead.rstrip("( ")) :].lstrip())
