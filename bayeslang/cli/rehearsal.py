"""An interpreter that runs a script as far as that takes no inference, and writes no file."""

from typing import Any, NoReturn

from bayeslang.errors import Problem, did_you_mean
from bayeslang.inference.engine import Engine
from bayeslang.inference.model import Model
from bayeslang.inference.posterior import Posterior
from bayeslang.runtime.context import Context
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Function
from bayeslang.runtime.walking import descendants, mentions
from bayeslang.scripts import MODELLING, declared_in
from bayeslang.syntax import tree


class _Skip(Exception):
    """The statement cannot go on without inference."""


def _skip(*_: Any) -> NoReturn:
    raise _Skip


class _IdleEngine(Engine):
    def remember(self, key: Any, make: Any) -> NoReturn:
        raise _Skip


class _IdleContext(Context):
    is_model_whole = True  # until a statement that adds to it is passed over

    def __init__(self, seed: int, prelude: Scope) -> None:
        super().__init__(seed, prelude)
        self.engine = _IdleEngine()
        prelude.functions["save"] = Function("save", "save(value, path)", _skip)

    def posterior(self, model: Model | None = None) -> Posterior:
        return super().posterior(model) if self.is_model_whole else _skip()


class Rehearsal(Interpreter):
    """Passes over each statement at its first fit, and then over those that need its names."""

    context_type = _IdleContext
    context: _IdleContext

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._pending: set[str] = set()  # names whose values are not known
        self._knows_all_names = True

    def execute(self, statement: tree.Statement) -> None:
        before = self.snapshot()
        try:
            if not self._knows_all_names or mentions(statement, self._pending):
                _skip()
            super().execute(statement)
        except _Skip:
            self.restore(before)
            self._pass_over(statement)

    def _pass_over(self, statement: tree.Statement) -> None:
        nodes = list(descendants(statement))
        self._knows_all_names &= not any(isinstance(node, tree.Import) for node in nodes)
        self._pending |= {name.rstrip("(") for name in declared_in([statement])}
        if self._knows_all_names:
            self._require_names(nodes)
        if mentions(statement, {"save"}):
            self._pending.add("read")
        self.context.is_model_whole &= not any(isinstance(node, MODELLING) for node in nodes)

    def _require_names(self, nodes: list[Any]) -> None:
        """Each name must be declared before the statement, or somewhere inside it."""
        known = self.scope.value_names() | self.scope.function_names() | self._pending
        labels = set()
        for node in nodes:
            for field in ("name", "variable"):
                if isinstance(bound := getattr(node, field, None), tree.Name):
                    known.add(bound.name)
            pairs = (*getattr(node, "keywords", ()), *getattr(node, "options", ()))
            labels |= {id(key) for key, _ in pairs} | {id(getattr(node, "method", None))}
            if any(isinstance(each, tree.Formula) for each in getattr(node, "arguments", ())):
                labels |= set(map(id, descendants(node)))  # any of them may be a column
        used = [node for node in nodes if isinstance(node, tree.Name) and id(node) not in labels]
        for name in sorted(used, key=lambda name: name.span.start):
            if name.name not in known:
                message = f"There is nothing called {name.name}."
                raise Problem("name", message, did_you_mean(name.name, known), name.span)
