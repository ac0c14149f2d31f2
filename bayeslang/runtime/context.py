"""The state of a run, and the dispatch from a node of the tree to its handler."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem, Source, Span
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.engine import Choice, Engine
from bayeslang.inference.model import Model, Prior
from bayeslang.provenance import Provenance, roughest
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Items, Output, Record, Value, require_moderate
from bayeslang.syntax import tree

if TYPE_CHECKING:
    from bayeslang.inference.posterior import Posterior

MAX_CALL_DEPTH = 1000  # deeper recursion is almost always endless
_FRAMES_PER_CALL = 20  # Python frames behind one call in a script
MAX_STEPS = 1_000_000  # expressions evaluated for one statement: some seconds of work
ELEMENTS_PER_STEP = 4000  # making a large array counts as many steps
_MAKING = {tree.Call, tree.Binary, tree.Vector, tree.Record, tree.Comprehension}
_WIDE_PASS, _LARGE_TRACE = 1000, 20_000_000  # elements in one pass, and in all of them

Handler = TypeVar("Handler", bound=Callable[..., Value])
_HANDLERS: dict[type, Callable[..., Value]] = {}


def handles(kind: type) -> Callable[[Handler], Handler]:
    """Registers the function that evaluates, or executes, this kind of tree node."""

    def register(handler: Handler) -> Handler:
        _HANDLERS[kind] = handler
        return handler

    return register


class Offence(NamedTuple):
    """The first element that failed a check."""

    value: float
    position: tuple[int, ...]

    @property
    def place(self) -> str:
        numbers = ", ".join(str(i + 1) for i in self.position)
        return f" at position {numbers}" if numbers else ""


class _Settings:
    """A class rather than a generator, which is slower to enter: every call makes two."""

    def __init__(self, attributes: dict[str, Any], settings: dict[str, Any]) -> None:
        self.attributes, self.held = attributes, settings

    def _swap(self, *_: object) -> None:
        for name, value in self.held.items():
            self.attributes[name], self.held[name] = value, self.attributes[name]

    __enter__ = __exit__ = _swap


class Context:
    def __init__(self, seed: int, prelude: Scope) -> None:
        self.engine = Engine(seed)
        self.prelude = self.script = prelude
        self.interactive = False
        self.overrides: dict[str, Value] = {}
        self.used_overrides: set[str] = set()
        self.protected: set[Path] = set()  # files that this run reads
        self.gaps: WeakKeyDictionary[Node, str] = WeakKeyDictionary()  # see `gap`

        # What a snapshot holds. These are replaced, never changed.
        self.model = Model()
        self.choice = Choice()
        self.modules: dict[Path, Scope | None] = {}  # None while it is being imported
        self.samples_drawn = 0

        # What holds for one part of a statement; see `within`.
        self.passes: dict[Variable, Node] = {}  # the traced loops' indices, a value for each pass
        self.is_grouped = False  # whether those passes were picked for having a length in common
        self.masks: tuple[Node, ...] = ()  # the conditions of the branches being evaluated
        self.traced_priors: list[Prior] = []  # those that the traced loops have given so far
        self.calls: tuple[str, ...] = ()
        self.in_function = False
        self.written: tuple[Any, ...] = ()  # the arguments of the call being made, as trees
        self.model_start = -1  # unknowns with an earlier serial lie outside this `model` block
        self.started = 0.0
        self.begin(Span(Source("", ""), 0, 0), Path())

    def begin(self, statement: Span, folder: Path) -> None:
        self.statement, self.folder = statement, folder
        self.outputs: list[Output] = []
        self.notes: list[str] = []
        self.method: Provenance | None = None  # of the latest query
        self.gap = ""  # the latest name that held a missing value
        self.left_out = 0
        self.steps = 0

    def evaluate(self, node: Any, scope: Scope) -> Value:
        self.steps += 1
        try:
            if self.steps > MAX_STEPS:
                message = f"This statement takes more than {MAX_STEPS:,} steps."
                raise Problem("limit", message, "Work on whole vectors, or use scan.")
            value = _HANDLERS[type(node)](self, node, scope)
            if type(node) in _MAKING:
                self._weigh(value)
            return self.common(value) if self.is_grouped else value
        except Problem as problem:
            problem.span = problem.span or node.span
            raise

    def _weigh(self, made: Value) -> None:
        if isinstance(made, g.Constant):
            self.steps += made.size // ELEMENTS_PER_STEP
        elif isinstance(made, Record | Items):
            require_moderate(made)

    def read(self, node: Any, scope: Scope, convert: Callable[..., Any], *details: Any) -> Any:
        """Evaluates and converts; a value of the wrong kind is blamed on this expression."""
        value = self.evaluate(node, scope)
        with blaming(node.span):
            return convert(value, *details)

    def within(self, **settings: Any) -> _Settings:
        """Gives attributes these values for the length of a `with` block."""
        return _Settings(vars(self), settings)

    def masked(self, condition: Node) -> _Settings:
        """Checks made in here pass over the elements where the condition fails."""
        masks = self.masks
        if masks and masks[-1].shape == condition.shape and not masks[-1].free | condition.free:
            masks, condition = masks[:-1], masks[-1] & condition  # or a recursion piles them up
        return self.within(masks=(*masks, condition))

    def rearranging(self) -> _Settings:
        """For what is summed or reordered, so that masks no longer line up with its elements."""
        return self.within(masks=self.scalar_masks())

    def scalar_masks(self) -> tuple[Node, ...]:
        return self.masks and tuple(mask for mask in self.masks if not mask.shape)

    def emit(self, span: Span, value: Value, kind: Any = "value", **details: Any) -> None:
        self.require_untraced()
        now = time.perf_counter()
        method = details.setdefault("method", self.method)
        notes = [*self.notes, *roughest([method, self.method]).notes]
        details.setdefault("notes", tuple(dict.fromkeys(notes)))
        shown_at = span if span.source == self.statement.source else self.statement
        self.outputs.append(
            Output(shown_at, value, seconds=now - self.started, kind=kind, **details)
        )
        self.started, self.method, self.notes = now, None, []

    def emit_notes(self) -> None:
        """Reports what the statement remarked on, if it showed nothing that could carry it."""
        if self.left_out:
            noun = "outcomes were" if self.left_out > 1 else "outcome was"
            self.notes.append(f"{self.left_out:,} missing {noun} left out.")
        if self.notes:
            self.emit(self.statement, None, "note", method=None)

    def posterior(self, model: Model | None = None) -> Posterior:
        from bayeslang.inference.posterior import Posterior

        self.require_untraced()
        return Posterior(self.engine, self.model if model is None else model, self.choice)

    # Tracing: a loop's body is evaluated once, with its index left as a variable.

    def require_untraced(self) -> None:
        """Gives up the trace, so that the loop runs pass by pass."""
        if self.passes:
            raise Untraceable

    def is_known(self, node: Node) -> bool:
        return not node.free or node.free <= self.passes.keys()

    def across(self, node: Node) -> Node:
        """The node in every pass of the traced loops, along a new first axis."""
        if not self.passes:
            return node
        self.require_narrow(node)
        self._weigh(each := g.vectorise(node, self.passes))
        return each

    def common(self, value: Value) -> Value:
        """A single number as a constant, if all the traced passes agree on it."""
        if isinstance(value, Node) and value.free and not value.shape and self.is_known(value):
            each = self.across(value)
            if (g.value_of(each) == g.value_of(each)[0]).all():
                return g.take(each, 0)
        return value

    def turns(self) -> Array:
        """For a group of passes, numbers that rise from pass to pass and from loop to loop."""
        if not self.is_grouped or not self.passes:
            return None
        turns: Array = 0.0
        for position, values in reversed(self.passes.items()):
            turns = (g.value_of(values) + turns) / (position.bounds[1] + 1)
        return position.serial + turns

    def require_narrow(self, node: Node) -> None:
        """Passes that each reduce a long known vector need less memory one by one."""
        if self.is_known(node):
            widest = max([part.size for part in g.walk([node]) if part.free], default=0)
            count = next(iter(self.passes.values())).size
            if widest > max(node.size, _WIDE_PASS) and widest * count > _LARGE_TRACE:
                raise Untraceable

    def taken(self, shape: g.Shape) -> Node:
        """Which elements of an array of this shape matter, as far as that is known."""
        taken: Node = g.constant(True)
        for mask in self.masks:
            if self.is_known(mask) and mask.shape in ((), shape):
                taken = taken & mask
        return taken

    def offence(self, bad: Node, shown: Node | None = None) -> Offence | None:
        """The first element that is known to be bad, outside the branches not taken."""
        if not self.is_known(bad) or g.equals(bad, False):
            return None
        bad = bad & self.taken(bad.shape) if self.masks else bad
        flags = g.value_of(self.across(bad))
        if not flags.any():
            return None
        at = np.unravel_index(np.argmax(flags), flags.shape)
        values: Array = (
            flags if shown is None else g.value_of(self.across(g.broadcast(shown, bad.shape)))
        )
        return Offence(float(values[at]), tuple(map(int, at[bool(self.passes) :])))


class Untraceable(Exception):
    """The body of a traced loop does something that must happen once in each pass."""


@contextmanager
def guarding(statement: Span) -> Iterator[None]:
    """For a whole statement: infinities are values, and running out of room is a refusal."""
    usual_depth = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_depth, MAX_CALL_DEPTH * _FRAMES_PER_CALL))
    try:
        with np.errstate(all="ignore"), blaming(statement):
            yield
    except RecursionError:
        message = "This statement nests too deeply."
        raise Problem("limit", message, "Name its parts with let.", statement) from None
    except MemoryError:
        message = "This statement needs more memory than there is."
        raise Problem("limit", message, "Work with fewer values at a time.", statement) from None
    finally:
        sys.setrecursionlimit(usual_depth)


class blaming:
    """A problem that has no place yet, and arises in this `with` block, is placed at the span."""

    def __init__(self, span: Span) -> None:
        self.span = span

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        if isinstance(failure, Problem):
            failure.span = failure.span or self.span
