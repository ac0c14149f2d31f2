"""The manual is up to date with the product, and its links lead somewhere."""

import re
import shlex
import tomllib

import pytest
from manual import reference
from manual.pages import PAGES, ROOT, blocks, prose, read

from bayeslang import __version__
from bayeslang.cli import main
from bayeslang.inference.methods.registry import METHODS
from bayeslang.syntax.lexer import KEYWORDS

DOCS, README = ROOT / "docs", ROOT / "README.md"


def test_the_reference_is_fresh():
    assert read(reference.PAGE) == reference.page(), "Run: python tests/manual/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in read(README)
    ] == []


def test_the_readmes_commands(capsys):
    to_run, to_test = (block.text.strip() for block in blocks(README) if block.language == "sh")
    assert to_test in read(ROOT / ".ci" / "run").splitlines()
    assert main(shlex.split(to_run.partition("bin/bayeslang")[2])) == 0
    assert "posterior" in capsys.readouterr().out


def test_the_changelog_has_this_version():
    assert f"## {__version__}\n" in read(ROOT / "CHANGELOG.md")


def test_the_language_page_names_every_keyword():
    assert [word for word in KEYWORDS if f"`{word}`" not in read(DOCS / "language.md")] == []


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"auto"}))
def test_the_methods_page_gives_the_options(name):
    options = ", ".join(f"`{option}`" for option in METHODS[name].options)
    assert re.search(rf"^\| `{name}` \| ?{options} \|", read(DOCS / "methods.md"), re.M)


def test_the_library_page_has_every_definition_and_example():
    modules = [file for file in (ROOT / "stdlib").glob("*.bayes") if file.stem != "prelude"]
    definition = re.compile(r"^(?:fn|model) (.+?\)) [{=]", re.M)
    signatures = [found for file in modules for found in definition.findall(read(file))]
    examples = [file.stem.lstrip("0123456789_") for file in (ROOT / "examples").rglob("*.bayes")]
    assert signatures and examples
    assert [
        each for each in signatures + examples if f"`{each}`" not in read(DOCS / "library.md")
    ] == []


def test_the_architecture_page_has_the_layers_in_order():
    contract = tomllib.loads(read(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"][0]
    table = read(DOCS / "architecture.md").partition("## From text")[0]
    rows = re.findall(r"^\| (`.+?`) \|", table, re.M)
    assert [re.findall(r"\w+", row) for row in rows] == [
        re.findall(r"\w+", layer) for layer in reversed(contract["layers"])
    ]
