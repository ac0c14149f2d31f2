"""Reads a script, and tells the front ends what can be known without running it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bayeslang.errors import Problem, Source, did_you_mean
from bayeslang.syntax import parse, tree
from bayeslang.syntax.lexer import normalized
from bayeslang.syntax.parser import MAX_CHARACTERS

# The first line of a saved conversation in which a name was replaced.
REPLACES_NAMES = "# bayeslang: a name declared again replaces the old one, as at the prompt"
MODELLING = tree.Param | tree.Prior | tree.Observe | tree.Predict | tree.Factor
_SHOWING = tree.Show | tree.Plot | tree.Explain | tree.Assert


def read_script(path: Path) -> Source:
    """Its text, under the name that it was asked for by."""
    try:
        with path.open(encoding="utf-8") as file:
            return normalized(Source(str(path), file.read(MAX_CHARACTERS + 2)))
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8 text."
        raise Problem("data", message, "Save the script in the UTF-8 encoding.") from None
    except (OSError, ValueError) as error:
        message = f"{path} cannot be read: {getattr(error, 'strerror', error)}."
        raise Problem("data", message, "Give the path of a .bayes script.") from None


def replaces_names(source: Source) -> bool:
    """Whether the script asks to be run as the prompt would run it."""
    return source.text.startswith(REPLACES_NAMES)


def is_expression(source: Source) -> bool:
    return [type(statement) for statement in parse(source)] == [tree.Show]


def only_show(statements: Iterable[tree.Statement]) -> bool:
    """Whether they leave the names and the model as they are."""
    return all(isinstance(statement, _SHOWING) for statement in statements)


def declared_in(statements: Sequence[tree.Statement]) -> Iterator[str]:
    """The names that the statements may declare; a function's ends in `(`."""
    for statement in statements:
        match statement:
            case tree.Let(name=name) | tree.Model(name=name, formals=None):
                yield name.name
            case tree.Function(name=name) | tree.LogDensity(name=name) | tree.Model(name=name):
                yield f"{name.name}("
            case tree.Param():
                yield from (target.name.name for target in statement.targets)
            case tree.Predict():
                yield statement.target.name.name
            case tree.If():
                yield from {*declared_in(statement.then), *declared_in(statement.otherwise)}


def require_takers(script: Source, names: Iterable[str]) -> None:
    """A value given from outside must not be passed over in silence, as under a misspelt name."""
    from bayeslang.runtime.walking import descendants

    statements = parse(script)
    nodes = list(descendants(statements))
    mentioned = {node.name for node in nodes if isinstance(node, tree.Name)}
    declared = {node.name.name for node in nodes if isinstance(node, tree.Declared | tree.Let)}
    settable = set(_outermost_values(statements))
    for name in names:
        if name not in mentioned:
            hint = did_you_mean(name, mentioned) or "Give a name that it declares with data or let."
            raise Problem("name", f"The script does not use the name {name}.", hint)
        if name in declared - settable:
            message = f"The value of {name} cannot be set from outside the script."
            raise Problem("name", message, "Declare it with data or let, outside any block.")


def _outermost_values(statements: Sequence[tree.Statement]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, tree.Let):
            yield statement.name.name
        elif isinstance(statement, tree.If):
            yield from _outermost_values(statement.then + statement.otherwise)
