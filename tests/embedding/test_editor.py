"""One `bayeslang lsp` process serves these tests, over its standard input and output."""

import asyncio
import random
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.workspace import PositionCodec

from bayeslang.cli import main
from bayeslang.editor.page import Page

COIN = "param p ~ Beta(1, 1)\nobserve 3 ~ Binomial(10, p)\n"
CURSOR = "‸"


def units(text):
    return len(text.encode("utf-16-le")) // 2


def position_after(text):
    lines = text.replace("\r\n", "\n").split("\n")
    return types.Position(len(lines) - 1, units(lines[-1]))


def range_of(text, part):
    before = text[: text.rindex(part)]
    return types.Range(position_after(before), position_after(before + part))


class Editor:
    def __init__(self, runner):
        self.runner, self.client = runner, LanguageClient("tests", "1")
        self.published = defaultdict(asyncio.Queue)

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            self.published[params.uri].put_nowait(params)

    def send(self, method, params):
        async def exchange():
            reply = getattr(self.client, method)(params)
            return await asyncio.wait_for(reply, 60) if reply else None

        return self.runner.run(exchange())

    def diagnostics(self, version=1):
        while True:
            found = self.runner.run(asyncio.wait_for(self.published[self.uri].get(), 60))
            if found.version == version:
                return list(found.diagnostics)

    def open(self, text, uri=None):
        self.uri = uri or (self.folder / f"{len(self.published)} výška.bayes").as_uri()
        self.document = types.TextDocumentIdentifier(self.uri)
        item = types.TextDocumentItem(self.uri, "bayeslang", 1, text)
        self.send("text_document_did_open", types.DidOpenTextDocumentParams(item))
        return self.diagnostics()

    def at_cursor(self, request, params, text):
        self.open(text.replace(CURSOR, ""))
        position = position_after(text[: text.index(CURSOR)])
        return self.send(f"text_document_{request}_async", params(self.document, position))

    def offers(self, text):
        return {i.label: i for i in self.at_cursor("completion", types.CompletionParams, text)}

    def hover(self, text):
        return self.at_cursor("hover", types.HoverParams, text)

    def formatted(self, text):
        self.open(text)
        params = types.DocumentFormattingParams(self.document, types.FormattingOptions(2, True))
        return list(self.send("text_document_formatting_async", params))


@pytest.fixture(scope="module")
def connection():
    with asyncio.Runner() as runner:
        editor, root = Editor(runner), Path(__file__).parents[2]
        runner.run(editor.client.start_io(sys.executable, "-m", "bayeslang", "lsp", cwd=root))
        editor.send("initialize_async", types.InitializeParams(types.ClientCapabilities()))
        editor.send("initialized", types.InitializedParams())
        yield editor
        editor.send("shutdown_async", None)
        editor.send("exit", None)
        runner.run(asyncio.wait_for(editor.client.stop(), 60))
        assert editor.client._server.returncode == 0


@pytest.fixture
def editor(connection, tmp_path):
    connection.folder = tmp_path
    (tmp_path / "towns.csv").write_text("town,height\nBrno,1\nZlín,2\n", "utf-8")
    return connection


@pytest.mark.parametrize(
    ("text", "kind", "part"),
    [
        ("let x <- 3", "syntax", "<-"),
        ('let height = 1\r\nprint("😀😀", hieght)\r\n', "name", "hieght"),
        ('\ufefflet 𝛽 = "😀"; nothing', "name", "nothing"),
        ("# a\u2028b\x0cc\nnothing", "name", "nothing"),
        (COIN + "let m = E(p)\nm + nothing", "name", "nothing"),
        ('data d = read("towns.csv")\nd.weight', "name", "weight"),
    ],
)
def test_a_problem_is_marked_in_utf_16(editor, text, kind, part):
    (found,) = editor.open(text)
    assert (found.code, found.range) == (kind, range_of(text, part))


def test_statements_above_a_syntax_problem_are_checked(editor):
    first, second = editor.open("let rate = 1\nrte\nlet y = (1 +\n")
    assert (first.code, second.code) == ("name", "syntax")
    assert "Did you mean rate?" in first.message


def test_a_problem_in_an_imported_file_is_marked_at_the_import(editor):
    (editor.folder / "part.bayes").write_text("\n" * 9 + "let x = nothing")
    (found,) = editor.open('let a = 1\nimport "part.bayes"')
    assert found.range.start.line == 1 and "nothing" in found.message


def test_checking_runs_no_inference_and_writes_no_file(editor):
    failing_if_run = "assert E(p) > 0.9\n"
    writes = 'save([1, 2], "out.csv")\nplot Normal(0, 1) to "out.png"\nprint("noise")\n'
    assert editor.open(COIN + failing_if_run + writes) == []
    assert [path.name for path in editor.folder.iterdir()] == ["towns.csv"]


def test_marks_follow_the_edits_and_go_on_closing(editor):
    assert len(editor.open("1 +", "untitled:Untitled-1")) == 1
    for version, text, count in ((2, "1 + 1", 0), (3, "1 + x", 1)):
        document = types.VersionedTextDocumentIdentifier(version, editor.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        editor.send(
            "text_document_did_change", types.DidChangeTextDocumentParams(document, [change])
        )
        assert len(editor.diagnostics(version)) == count
    editor.send("text_document_did_close", types.DidCloseTextDocumentParams(editor.document))
    assert editor.diagnostics(None) == []


def test_completion_offers_the_language_and_the_script_s_names(editor):
    text = COIN + 'let výška = E(p)\nparam a[2], 𝛽 ~ flat\nprint("😀", vý'
    offers = editor.offers(text + CURSOR)
    assert {"p", "výška", "a", "𝛽", "sqrt", "Normal", "observe"} <= offers.keys()
    assert offers["výška"].text_edit == types.TextEdit(range_of(text, "vý"), "výška")
    assert "Normal(mean" in offers["Normal"].documentation.value


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("param x ~ ‸", {"Gamma", "jeffreys"}, {"sqrt"}),
        ("use ‸", {"hmc"}, {"Normal"}),
        ('data d = read("towns.csv")\nd.‸', {"town", "height"}, {"Normal"}),
        ('data d = read("to‸', {"towns.csv"}, {"pyproject.toml"}),
        ("# No‸", set(), {"Normal"}),
        ("let x = 1‸", set(), {"Normal"}),
    ],
)
def test_completion_follows_the_context(editor, text, offered, withheld):
    offers = editor.offers(text)
    assert offered <= offers.keys() and withheld.isdisjoint(offers)


def test_hover_explains_a_family_and_a_declared_name(editor):
    text = 'print("😀"); Bino‸mial(10, 0.5)'
    found = editor.hover(text)
    assert "Binomial(n, p" in found.contents.value
    assert found.range == range_of(text.replace(CURSOR, ""), "Binomial")
    assert "param p ~ Beta(1, 1)" in editor.hover(COIN + "E(‸p)").contents.value
    assert editor.hover("1 # Nor‸mal") is None


def test_values_and_functions_of_one_name_are_told_apart(editor):
    text = "param sd ~ Exponential(1)\n"
    assert "param sd" in editor.hover(text + "E(s‸d)").contents.value
    assert "param sd ~ Exponential" not in editor.hover(text + "s‸d([1, 2])").contents.value
    assert editor.hover(text + "Normal(0, s‸d = 1)") is None


def test_a_name_leads_to_its_declaration(editor):
    head = "param 𝛼, rate ~ Gamma(1, 1)\n"
    found = editor.at_cursor("definition", types.DefinitionParams, head + "E(ra‸te) +")
    assert found.range == range_of(head, "rate")


def test_the_signature_marks_the_argument_being_typed(editor):
    found = editor.at_cursor("signature_help", types.SignatureHelpParams, "Beta(1, ‸")
    (signature,) = found.signatures
    assert signature.label == "Beta(a, b)"
    assert signature.label[slice(*signature.parameters[0].label)] == "b"


def test_formatting_keeps_the_line_ends(editor):
    (edit,) = editor.formatted('let x=1+2\r\nlet s="😀"')
    assert edit.new_text == 'let x = 1 + 2\r\nlet s = "😀"\r\n'
    assert edit.range == types.Range(types.Position(0, 0), types.Position(1, 10))
    assert editor.formatted("let x = 1\n") == editor.formatted("let x=(") == []


def test_offsets_and_positions_agree():
    rng = random.Random(0)
    for _ in range(100):
        pieces = rng.choices(["a", "ř", "😀", "\n", "\r\n", "\u2028"], k=rng.randrange(12))
        page = Page("", "".join(pieces), PositionCodec())
        for offset in range(len(pieces) + 1):
            position = position_after("".join(pieces[:offset]))
            assert (page.position(offset), page.offset(position)) == (position, offset)
        assert page.offset(types.Position(len(pieces) + 1, 0)) == len(pieces)
        assert page.offset(types.Position(position.line, 99)) == len(pieces)


def test_without_pygls_the_message_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert main(["lsp"]) == 1
    assert "bayeslang[lsp]" in capsys.readouterr().err
