"""Walks through the lessons, and asks their questions."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bayeslang.cli.arguments import parser_for
from bayeslang.course.answers import Answer, answer_of
from bayeslang.course.examples import find, lessons
from bayeslang.course.lesson import Step, steps_of
from bayeslang.display.phrases import phrase
from bayeslang.display.printers import TextPrinter
from bayeslang.display.terminal import Style, is_live, terminal_of
from bayeslang.errors import Problem, Source, Span
from bayeslang.graph import constant
from bayeslang.resources import EXAMPLES
from bayeslang.runtime.context import guarding
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.scripts import is_expression, read_script
from bayeslang.syntax import parse, tree

_PROMPT = "answer> "
_HELP = (
    "Answer with a number, to three digits, or with a BayesLang expression. "
    "A statement is scratch work, and :try shows an expression's value. Type :hint for a hint, "
    ":show for the solution, :skip or :back for the next or the last question, or :quit to leave."
)


def main(arguments: list[str]) -> int:
    parser = parser_for("learn")
    explained = "a .bayes file, or the number or name of the lesson to start from (default: 1)"
    parser.add_argument("lesson", nargs="?", default="1", metavar="LESSON", help=explained)
    lesson, course, ask = parser.parse_args(arguments).lesson, lessons(), _asker()
    _say(_HELP, "faint")
    if Path(lesson).is_file() or (lesson.endswith(".bayes") and not (EXAMPLES / lesson).exists()):
        with suppress(EOFError):
            teach(Path(lesson), ask)
        return 0
    first = course.index(find(lesson, course))
    for number, script in enumerate(course[first:], first + 1):
        _say(f"Lesson {number} of {len(course)}", "faint")
        try:
            teach(script, ask)
        except EOFError:
            _say(f"To come back to this lesson, run: bayeslang learn {number}")
            return 0
    _say("That is the whole course. `bayeslang examples` lists whole analyses to read next.")
    return 0


def teach(script: Path, ask: Callable[[], str]) -> None:
    """`ask` gives the learner's next line, or raises EOFError when they have left."""
    interpreter, steps = Interpreter(), steps_of(read_script(script))
    asked: list[tuple[int, object]] = []  # the questions so far, and how things stood at each
    solved, place = {}, 0
    while place < len(steps):
        step, reply = steps[place], ""
        for order, paragraph in enumerate(step.prose):
            _say(paragraph, "strong" if place == order == 0 else None)
        if step.question:
            asked.append((place, interpreter.snapshot()))
            solved[place] = (reply := _examine(step, interpreter, script.parent, ask)) == "right"
        if reply == ":back":
            place, state = asked[-2:][0]
            del asked[-2:]
            interpreter.restore(state)
            continue
        _carry_out(Source(script.name, step.code), interpreter, script.parent, reply != ":skip")
        place += 1
    if solved:
        _say(
            f"You solved {sum(solved.values())} of this lesson's {len(solved)} questions.", "strong"
        )


def _carry_out(source: Source, interpreter: Interpreter, folder: Path, is_shown: bool) -> None:
    """An assert is its author's check, and would give an answer away, so it is passed over."""
    if any(isinstance(statement, tree.Assert) for statement in parse(source)) or not is_shown:
        return  # a solution is an expression, so nothing later needs it
    for order, line in enumerate(source.text.splitlines()):
        print(terminal_of(sys.stdout).paint(f"{' ' if order else '>'} {line}", "accent"))
    TextPrinter().show(interpreter.run(source, folder), interpreter.protected)


def _examine(step: Step, interpreter: Interpreter, folder: Path, ask: Callable[[], str]) -> str:
    """Gives "right", or the command that ended the question. What was tried is then undone."""
    solution = Source("", step.code)
    key = _answer(solution, interpreter, folder) if is_expression(solution) else Answer("")
    if key.values is None:
        hint = "Follow it with an expression for numbers, text, true or false, or a distribution."
        raise Problem("value", f"The question “{step.question}” has no answer to check.", hint)
    _say(f"Question: {step.question}", "strong")
    before, hint = interpreter.snapshot(), f"Hint: {step.hint}" * bool(step.hint)
    try:
        while (reply := ask().strip()) not in (":show", ":skip", ":back"):
            if reply == ":quit":
                raise EOFError
            if reply in ("", ":hint"):
                _say(hint or "This question has no hint.")
            elif reply.startswith(":") and not reply.startswith(":try "):
                _say(_HELP)
            elif _is_right(reply, key, hint, interpreter, folder):
                return "right"
        return reply
    finally:
        interpreter.restore(before)


def _is_right(reply: str, key: Answer, hint: str, interpreter: Interpreter, folder: Path) -> bool:
    """One expression is an answer. Anything else is scratch work, and is run."""
    source = Source("", reply.removeprefix(":try "))
    try:
        if reply.startswith(":") or not is_expression(source):
            with interpreter.context.within(interactive=True):
                TextPrinter().show(interpreter.run(source, folder), interpreter.protected)
            return False
        given = _answer(source, interpreter, folder)
    except Problem as problem:
        TextPrinter().failure(problem)
        return False
    if given.agrees_with(key):
        _say("Right.", "strong")
        return True
    if given.kind != key.kind:
        _say(f"The answer is {key.kind}, but that is {given.kind}. {hint}")
    elif given.errors is None or "distribution" in given.kind:
        _say(f"That is not right. {hint}")
    else:
        _say(f"{phrase(constant(given.values))} is not right. {hint}")
    return False


def _answer(source: Source, interpreter: Interpreter, folder: Path) -> Answer:
    """The lesson goes on as if the expression had never been evaluated."""
    before = interpreter.snapshot()
    try:
        shown = [out for out in interpreter.run(source, folder) if out.kind == "value"]
        with guarding(Span(source, 0, len(source.text))):
            return answer_of(shown[-1].value if shown else None)
    finally:
        interpreter.restore(before)


def _asker() -> Callable[[], str]:
    if not (sys.stdin.isatty() and is_live(sys.stdout)):
        return lambda: input(_PROMPT)
    from prompt_toolkit import PromptSession

    return PromptSession[str](_PROMPT).prompt


def _say(paragraph: str, style: Style | None = None) -> None:
    print("", *terminal_of(sys.stdout).wrap(paragraph, style), sep="\n")
