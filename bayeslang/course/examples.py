"""Finds, lists, runs and copies out the bundled examples."""

import sys
from pathlib import Path

from bayeslang.cli.arguments import add_seed, parser_for
from bayeslang.display.terminal import harmless
from bayeslang.errors import Problem, did_you_mean
from bayeslang.resources import EXAMPLES


def main(arguments: list[str]) -> int:
    parser = parser_for("examples")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="list the lessons and the analyses (the default)")
    show = actions.add_parser("show", help="print an example's script")
    run = actions.add_parser("run", help="run an example")
    for action in (show, run):
        action.add_argument("name", metavar="NAME", help="a lesson's number, or a name")
    add_seed(run)
    copy = actions.add_parser("copy", help="copy them all, with their data, to a folder")
    copy.add_argument("folder", type=Path, nargs="?", default="examples", metavar="FOLDER")
    options = parser.parse_args(arguments)
    match options.action:
        case "run":
            from bayeslang.cli.run import main as run_script

            return run_script([str(find(options.name, everything())), f"--seed={options.seed}"])
        case "show":
            sys.stdout.write(find(options.name, everything()).read_text("utf-8"))
        case "copy":
            _copy(options.folder)
        case _:
            _list()
    return 0


def lessons() -> list[Path]:
    return sorted(EXAMPLES.glob("*.bayes"))


def analyses() -> list[Path]:
    return sorted(EXAMPLES.glob("analyses/*.bayes"))


def everything() -> list[Path]:
    return lessons() + analyses()


def find(name: str, scripts: list[Path]) -> Path:
    """A lesson answers to its number, its topic, or both: 4, priors or 04_priors."""
    wanted = name.removesuffix(".bayes").lstrip("0")
    for script in scripts:
        number, topic = _number_and_topic(script)
        if wanted and wanted in (number, topic, script.stem.lstrip("0")):
            return script
    topics = [_number_and_topic(script)[1] for script in scripts]
    hint = did_you_mean(name, topics) or f"Choose one of {', '.join(topics)}."
    raise Problem("name", f"There is no example called {name} to choose here.", hint)


def _number_and_topic(script: Path) -> tuple[str, str]:
    number, _, topic = script.stem.partition("_")
    return (number.lstrip("0"), topic) if number.isdecimal() else ("", script.stem)


def _list() -> None:
    for heading, scripts in (("The course", lessons()), ("Analyses", analyses())):
        print(heading)
        for script in scripts:
            number, topic = _number_and_topic(script)
            title = script.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            print(f"{number:>4}  {topic:<21}{title}")
        print()
    print("Run one with `bayeslang examples run 1`, or take the course with `bayeslang learn`.")


def _copy(folder: Path) -> None:
    """Adds the files that the folder lacks, and leaves alone those that it has."""
    files = everything() + sorted(file for file in EXAMPLES.glob("data/*") if file.is_file())
    try:
        copied = sum(_copy_new(file, folder / file.relative_to(EXAMPLES)) for file in files)
    except OSError as error:
        message = f"The examples cannot be copied to {folder}: {error.strerror}."
        raise Problem("data", message, "Name a folder that may be written to.") from None
    print(f"Copied {copied} of {len(files)} files to {harmless(str(folder))}.")
    if copied < len(files):
        print("The others were there already, and are unchanged.")


def _copy_new(file: Path, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("xb") as copy:
            copy.write(file.read_bytes())
    except FileExistsError:
        return False
    return True
