"""Sets Textual up for quick fingers. Call `tune` before anything else imports it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_VARIABLES = {
    # A repaint waits for the next frame: up to 16 ms at Textual's own rate. Nothing is drawn while nothing changes.
    "TEXTUAL_FPS": "240",
    # How long, in milliseconds, an Esc is held back in case it begins an arrow key.
    "ESCDELAY": "30",
}
_TAKEN_FOR_SYMBOLS = {f"\x1b{key}" for key in "1234567890-="}
"""Esc and a view's key, which Textual reads as what a Mac's Option key would type."""
_ESCAPE_AND_TAB = "\x1b\t"
"""Shift+Tab on Linux's own console alone. Elsewhere, taken for that, it would move from Cancel to the other button."""


def tune() -> None:
    # Textual reads them on import, and the agents that the console starts must not inherit them.
    ours = {name: value for name, value in _VARIABLES.items() if name not in os.environ}
    os.environ.update(ours)
    import textual.constants  # noqa: F401

    for name in ours:
        del os.environ[name]


def keep_escapes(is_mapped: Callable[[str], bool]) -> None:
    """Esc and a quick next key arrive as one sequence, within half a second under tmux, and Textual drops the Esc.

    Then Esc and y, or Esc and Enter, would accept the dialog that was being cancelled. So they count as two keys,
    unless the operator has mapped that Alt key.
    """
    from textual._xterm_parser import XTermParser
    from textual.events import Key

    decode: Any = getattr(XTermParser._sequence_to_key_events, "__wrapped__", XTermParser._sequence_to_key_events)

    def keys_of(parser: XTermParser, sequence: str, alt: bool = False) -> Iterator[Key]:
        if sequence in _TAKEN_FOR_SYMBOLS or (sequence == _ESCAPE_AND_TAB and os.environ.get("TERM") != "linux"):
            sequence, alt = sequence[1:], True
        keys: Iterable[Key] = list(decode(parser, sequence, alt))
        if alt and not any(key.key.startswith("alt+") and is_mapped(key.key) for key in keys):
            keys = [Key("escape", "\x1b"), *decode(parser, sequence)]
        yield from keys

    keys_of.__dict__["__wrapped__"] = decode
    XTermParser._sequence_to_key_events = keys_of  # type: ignore[method-assign,assignment]
