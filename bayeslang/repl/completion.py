"""What could come next at the cursor, and the signature of the call around it."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples

from bayeslang.display.terminal import harmless
from bayeslang.errors import Source
from bayeslang.repl.commands import COMMANDS, TOPICS
from bayeslang.repl.overview import argument_spans, signature_of, spellings
from bayeslang.repl.session import Session
from bayeslang.resources import STDLIB
from bayeslang.runtime import results
from bayeslang.runtime import values as v
from bayeslang.runtime.catalogue import CATALOGUE
from bayeslang.runtime.regression.special_terms import SPECIAL_TERMS
from bayeslang.syntax.lexer import KEYWORDS, Token, tokenize

_Offers = dict[str, str]  # each word, and what it is
_OWNER = r"(?<![\w.])([^\W\d]\w*(?:\.\w+)*)"  # such as `d` or `m.x`
_TERMS = dict.fromkeys(["I", "C", "offset", *SPECIAL_TERMS], "term")
_REACH = 2000  # characters before the cursor that are looked at


class SessionCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor[-_REACH:]
        if path := re.fullmatch(r"\s*:(?:load|save!?)\s+(.*)", text):
            yield from _paths(path[1], event)
        elif command := re.fullmatch(r"\s*(:\S*)", text):
            yield from _matching(command[1], {name: c.summary for name, c in COMMANDS.items()})
        elif topic := re.fullmatch(r"\s*:help\s+(\w*)", text):
            yield from _matching(topic[1], _catalogued() | dict.fromkeys(TOPICS, "topic"))
        else:
            yield from self._in_code(text, event)

    def _in_code(self, text: str, event: CompleteEvent) -> Iterable[Completion]:
        tokens = tokenize(Source("", text))
        last = tokens[-2] if len(tokens) > 1 else tokens[-1]
        if last.kind == "COMMENT":
            return ()
        if last.kind == "FOREIGN" and last.text.startswith('"'):
            if owner := re.search(rf"{_OWNER}\[\s*$", text[: last.span.start]):
                return _matching(last.text[1:], _members(self._value(owner[1])))
            return _paths(last.text[1:], event)
        typed = re.findall(r"(?<!\w)\w*$", text)[0]
        before = text.removesuffix(typed)
        if owner := re.search(rf"{_OWNER}\.$", before):
            members = _members(self._value(owner[1]))
            return _matching(typed, {k: kind for k, kind in members.items() if k.isidentifier()})
        if typed[:1].isdigit() or not (len(typed) > 1 or event.completion_requested):
            return ()
        return _matching(typed, self._words(before))

    def _words(self, before: str) -> _Offers:
        if re.search(r"\buse\s+$", before):
            return _catalogued("method")
        if re.search(r"\bimport\s+$", before):
            return {path.stem: "module" for path in sorted(STDLIB.glob("*.bayes"))}
        if re.search(r"\b(?:param|data|let|predict|fn|model|logdensity|for)\s+$", before):
            return {}  # a new name comes next
        interpreter = self._session.interpreter
        own = {name: v.describe(value) for name, value in interpreter.names().items()}
        own |= {name: function.kind for name, function in interpreter.functions().items()}
        if tokenize(Source("", before))[-1].formula or re.search(r"\bregress\(\s*$", before):
            return self._columns() | _TERMS | own | _catalogued("function")
        if re.search(r"\bfamily\s*=\s*$", before):
            return _catalogued("family")
        if before.rstrip().endswith("~"):
            return _catalogued("family", "prior") | own
        arguments = {}
        if before.rstrip().endswith(("(", ",")) and (call := _call_around(before, self._session)):
            signature = call[0]
            words = [w for a, b in argument_spans(signature) for w in spellings(signature[a:b])]
            arguments = {f"{word} = ": "argument" for word in words}
        rest = dict.fromkeys(sorted(KEYWORDS), "keyword") | _catalogued("function", "family")
        return arguments | own | {word: kind for word, kind in rest.items() if word not in own}

    def _columns(self) -> _Offers:
        """Of every table, since a formula is typed before the table that it is for."""
        return {
            key: f"column of {name}"
            for name, value in self._session.interpreter.names().items()
            if isinstance(value, v.Record)
            for key in value.fields
            if isinstance(key, str) and key.isidentifier()
        }

    def _value(self, path: str) -> v.Value:
        """Follows names and fields; nothing is evaluated."""
        first, *rest = path.split(".")
        value = self._session.interpreter.names().get(first)
        for name in rest:
            value = _parts(value).get(name)
        return value


def signature_hint(text: str, session: Session) -> StyleAndTextTuples:
    """The signature of the innermost open call, with the argument being typed marked."""
    if not (call := _call_around(text[-_REACH:], session)):
        return [("", "")]
    signature, place, keyword = call
    for i, (start, end) in enumerate(argument_spans(signature)):
        if keyword in spellings(signature[start:end]) if keyword else i == place:
            return [
                ("", signature[:start]),
                ("class:current-argument", signature[start:end]),
                ("", signature[end:]),
            ]
    return [("", signature)]


def _call_around(text: str, session: Session) -> tuple[str, int, str] | None:
    """Its signature, and the place and the name, if any, of the argument being typed."""
    tokens = tokenize(Source("", text))
    opener: Token | None = tokens[-1].within
    while opener:
        at = tokens.index(opener)
        if at and opener.kind == "(" and tokens[at - 1].kind == "NAME":
            signature = signature_of(tokens[at - 1].text, session)
            inside = [t.text if t.kind == "NAME" else t.kind for t in tokens if t.within is opener]
            *earlier, current = " ".join(inside).split(",")
            keyword = re.match(r"\s*(\w+) = ", current)
            return (signature, len(earlier), keyword[1] if keyword else "") if signature else None
        opener = opener.within
    return None


def _catalogued(*kinds: str) -> _Offers:
    return {n: e.kind for n, e in sorted(CATALOGUE.items()) if not kinds or e.kind in kinds}


def _parts(value: v.Value) -> dict[v.Label, v.Value]:
    if isinstance(value, v.NamedModel):
        return dict(value.names.items())
    return value.fields if isinstance(value, v.Record) else {}


def _members(value: v.Value) -> _Offers:
    if isinstance(value, v.Result):
        return dict.fromkeys(results.field_names(value), "field")
    if isinstance(value, v.Labelled):
        return {label: "label" for label in value.labels[0] or () if isinstance(label, str)}
    return {key: v.describe(part) for key, part in _parts(value).items() if isinstance(key, str)}


def _matching(typed: str, offers: _Offers) -> Iterator[Completion]:
    for word, kind in offers.items():
        if word.casefold().startswith(typed.casefold()) and word != typed:
            yield Completion(word, -len(typed), harmless(word), kind)


def _paths(typed: str, event: CompleteEvent) -> Iterable[Completion]:
    return PathCompleter(expanduser=True).get_completions(Document(typed), event)
