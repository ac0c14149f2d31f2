"""Walks through the lessons, and asks their questions."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bayeslang.cli.arguments import parser_for
from bayeslang.course.examples import find, lessons
from bayeslang.course.lesson import Step, steps_of
from bayeslang.display.printers import TextPrinter
from bayeslang.display.terminal import Style, is_live, terminal_of
from bayeslang.errors import Problem, Source
from bayeslang.graph import Constant
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.values import Value, describe, size_words
from bayeslang.scripts import is_expression, read_script

_TOLERANCE = 0.005  # relative; an answer rounded to three digits is always within it
_PROMPT = "answer> "
_HELP = (
    "Answer with a number, to three digits, or with a BayesLang expression. "
    "Type :hint for a hint, :show for the solution, or :quit to leave."
)


def main(arguments: list[str]) -> int:
    parser = parser_for("learn")
    explained = "the number or name of the lesson to start from (default: 1)"
    parser.add_argument("lesson", nargs="?", default="1", metavar="LESSON", help=explained)
    course = lessons()
    first = course.index(find(parser.parse_args(arguments).lesson, course))
    ask = _asker()
    _say(_HELP, "faint")
    for number, script in enumerate(course[first:], first + 1):
        _say(f"Lesson {number} of {len(course)}", "faint")
        try:
            teach(script, ask)
        except EOFError:
            _say(f"To come back to this lesson, run: bayeslang learn {number}")
            return 0
    _say("That is the whole course. `bayeslang examples` lists five analyses to read next.")
    return 0


def teach(script: Path, ask: Callable[[], str]) -> None:
    """`ask` gives the learner's next line, or raises EOFError when they have left."""
    interpreter, printer = Interpreter(), TextPrinter()
    solved = []
    for place, step in enumerate(steps_of(read_script(script))):
        for order, paragraph in enumerate(step.prose):
            _say(paragraph, "strong" if place == order == 0 else None)
        if step.question:
            solved.append(_examine(step, interpreter, ask))
        terminal = terminal_of(sys.stdout)
        for order, line in enumerate(step.code.splitlines()):
            print(terminal.paint(f"{' ' if order else '>'} {line}", "accent"))
        outputs = interpreter.run(Source(script.name, step.code), script.parent)
        printer.show(outputs, interpreter.protected)
    _say(f"You solved {sum(solved)} of this lesson's {len(solved)} questions.", "strong")


def _examine(step: Step, interpreter: Interpreter, ask: Callable[[], str]) -> bool:
    """Asks until the answer is right, or the learner gives up."""
    expected = _value_of(step.code, interpreter)
    _say(f"Question: {step.question}", "strong")
    while (answer := ask().strip()) != ":show":
        if answer == ":quit":
            raise EOFError
        if answer in ("", ":hint"):
            _say(f"Hint: {step.hint}")
        elif answer.startswith(":"):
            _say(_HELP)
        else:
            try:
                objection = _objection(_value_of(answer, interpreter), expected)
            except Problem as problem:
                TextPrinter().failure(problem)
                continue
            if not objection:
                _say("Right.", "strong")
                return True
            _say(f"{objection} Hint: {step.hint}")
    return False


def _value_of(text: str, interpreter: Interpreter) -> Value:
    """The value of one expression. The lesson goes on as if it had never been evaluated."""
    source = Source("", text)
    if not is_expression(source):
        raise Problem("syntax", "An answer is one expression.", _HELP)
    before = interpreter.snapshot()
    try:
        values = [out.value for out in interpreter.run(source, Path()) if out.kind == "value"]
    finally:
        interpreter.restore(before)
    return values[-1] if values else None


def _objection(given: Value, expected: Constant) -> str:
    """What is wrong with an answer, or nothing."""
    form = (expected.shape, expected.is_truth)
    if not isinstance(given, Constant) or (given.shape, given.is_truth) != form:
        return f"The answer is {_kind(expected)}, but that is {_kind(given)}."
    if np.allclose(given.value, expected.value, rtol=_TOLERANCE, atol=1e-12):
        return ""
    if given.is_truth:
        return "That is not right."
    shown = np.array2string(given.value, separator=", ", formatter={"all": "{:.4g}".format})
    return f"{shown} is not right."


def _kind(value: Value) -> str:
    if isinstance(value, Constant) and value.is_truth:
        return f"{size_words(value.shape)} of truth values" if value.shape else "true or false"
    return describe(value)


def _asker() -> Callable[[], str]:
    if not (sys.stdin.isatty() and is_live(sys.stdout)):
        return lambda: input(_PROMPT)
    from prompt_toolkit import PromptSession

    return PromptSession[str](_PROMPT).prompt


def _say(paragraph: str, style: Style | None = None) -> None:
    print("", *terminal_of(sys.stdout).wrap(paragraph, style), sep="\n")
