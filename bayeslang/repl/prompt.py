"""The line editor: highlighting, completion, hints, history and entries of several lines."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import Condition, completion_is_selected, is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from bayeslang.display.terminal import terminal_of
from bayeslang.errors import Source
from bayeslang.files import user_file
from bayeslang.repl.completion import SessionCompleter, signature_hint
from bayeslang.repl.session import Session
from bayeslang.syntax import is_incomplete
from bayeslang.syntax.formatter import INDENT
from bayeslang.syntax.highlighting import BayesLangLexer
from bayeslang.syntax.lexer import tokenize

# The terminal's own colours suit its background, light or dark.
_STYLE = Style.from_dict({
    "prompt": "ansicyan",
    "pygments.keyword": "ansimagenta",
    "pygments.operator.word": "ansimagenta",
    "pygments.name.class": "ansiyellow",
    "pygments.name.function": "ansiblue",
    "pygments.literal.number": "ansicyan",
    "pygments.literal.string": "ansigreen",
    "pygments.comment": "ansibrightblack",
    "bottom-toolbar": "noreverse",
    "current-argument": "bold underline",
})  # fmt: skip


def typed_entries(session: Session, prompt: str, continuation: str) -> Iterator[str]:
    """What the user enters, until Ctrl-D. Ctrl-C drops the entry being typed."""
    editor: PromptSession[str] = PromptSession(
        prompt,
        multiline=True,
        prompt_continuation=[("class:prompt", continuation)],
        lexer=PygmentsLexer(BayesLangLexer),
        style=_STYLE,
        include_default_pygments_style=False,
        color_depth=None if terminal_of(sys.stdout).colour else ColorDepth.MONOCHROME,
        completer=ThreadedCompleter(SessionCompleter(session)),
        history=_history(),
        auto_suggest=AutoSuggestFromHistory(),
        key_bindings=_keys(),
        bottom_toolbar=lambda: signature_hint(
            editor.default_buffer.document.text_before_cursor, session
        ),
        enable_suspend=True,
    )
    while True:
        try:
            yield editor.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching & ~completion_is_selected)
    def submit_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before = buffer.document.text_before_cursor
        is_open = not buffer.text.lstrip().startswith(":") and is_incomplete(buffer.text)
        is_inside = "\n" in buffer.document.text_after_cursor.rstrip()
        if is_inside or (is_open and not before.replace(" ", "").endswith("\n\n")):
            buffer.insert_text("\n" + INDENT * tokenize(Source("", before))[-1].depth)
        else:
            buffer.validate_and_handle()

    @keys.add("enter", filter=completion_is_selected)
    def take_completion(event: KeyPressEvent) -> None:
        event.current_buffer.complete_state = None

    @keys.add("}", filter=Condition(_is_indenting))
    def close_block(event: KeyPressEvent) -> None:
        event.current_buffer.delete_before_cursor(len(INDENT))
        event.current_buffer.insert_text("}")

    return keys


def _is_indenting() -> bool:
    line = get_app().current_buffer.document.current_line_before_cursor
    return line.endswith(INDENT) and line.isspace()


def _history() -> History:
    """Kept in the user's state folder, for their eyes only; in memory where that cannot be."""
    with suppress(OSError, RuntimeError):
        file = user_file("XDG_STATE_HOME", ".local/state", "history")
        file.touch(mode=0o600)
        return FileHistory(file)
    return InMemoryHistory()
