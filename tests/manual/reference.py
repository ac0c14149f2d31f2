"""Writes docs/reference.md from the catalogue. Run it as `python tests/manual/reference.py`."""

import re
from pathlib import Path

from bayeslang.runtime.catalogue import CATALOGUE
from bayeslang.runtime.library.define import BUILT_INS
from bayeslang.runtime.library.queries import COIN

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
INTRODUCTION = f"""\
<!-- Written by `python tests/manual/reference.py`. Edit the definitions, not this page. -->
# Reference

Every built-in name, as `:help NAME` describes it at the prompt. [The language](language.md) has the
rules, and [the library](library.md) has the modules that need an `import`.

In a signature, `x =` is optional or must be named, and `a | b =` offers two ways to give one
argument. An example that starts with … continues this model:

```bayes
{COIN}```
"""
KINDS = {"statement": "Statements", "prior": "Priors", "family": "Families", "method": "Methods"}
# The functions, by the module that defines them.
TOPICS = {
    "queries": "Queries",
    "regressions": "Regression",
    "statistics": "Statistics and distributions",
    "maths": "Numbers",
    "arrays": "Vectors",
    "matrices": "Matrices",
    "curves": "Curves and kernels",
    "tables": "Tables and labels",
    "frames": "Tables and labels",
    "dates": "Tables and labels",
    "calculus": "Calculus",
    "dynamics": "Calculus",
    "files": "Input and output",
    "chains": "Chains",
    "teaching": "Teaching",
    "pictures": "Pictures",
    "prelude": "Shorthands",
}


def section_of(entry):
    if entry.kind != "function":
        return KINDS[entry.kind]
    module = BUILT_INS[entry.name].body.__module__ if entry.name in BUILT_INS else "prelude"
    return TOPICS[module.rpartition(".")[2]]


def row(entry):
    example = entry.example.replace(COIN, "… ").replace("\n", "; ")
    doc = re.sub(r"([*<\[])", r"\\\1", entry.doc)
    cells = [f"`{entry.signature}`", doc, f"`{example}`"]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page():
    sections = {title: [] for title in [*KINDS.values(), *TOPICS.values()]}
    for entry in sorted(CATALOGUE.values(), key=lambda entry: entry.name.casefold()):
        sections[section_of(entry)].append(row(entry))
    contents = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections]
    lines = [INTRODUCTION, " ·\n".join(contents)]
    for title, rows in sections.items():
        lines += ["", f"## {title}", "", "| Written | Meaning | Example |", "|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
