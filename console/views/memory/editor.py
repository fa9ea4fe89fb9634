"""The inline editor, and the draft that it holds."""

from __future__ import annotations

from dataclasses import dataclass

from rich.text import Text
from textual.widgets import TextArea

from septum.console.text import visible
from septum.console.tones import toned
from septum.engine.memory.formats.frontmatter import body_of


@dataclass(frozen=True, slots=True)
class Draft:
    path: str
    """For a new concept, its folder."""
    version: int
    """The version that was read, or 0 for a new concept."""
    original: str


class Editor(TextArea):
    DEFAULT_CSS = """
    Editor { display: none; height: 1fr; background: $background; scrollbar-size-vertical: 1; }
    """

    def __init__(self) -> None:
        super().__init__(classes="pane", highlight_cursor_line=False, tab_behavior="indent")
        self.draft: Draft | None = None

    @property
    def is_changed(self) -> bool:
        return self.draft is not None and self.text != self.draft.original

    def begin(self, draft: Draft, text: str) -> None:
        self.draft = draft
        self.load_text(text)
        self.border_title = toned(f"Editing {draft.path}" if draft.version else "New concept")
        self.border_subtitle = toned(f"from version {draft.version}") if draft.version else None
        self.move_cursor((text.removesuffix(body_of(text).lstrip("\n")).count("\n"), 0))

    def end(self) -> None:
        self.draft = None
        self.load_text("")

    def get_line(self, line_index: int) -> Text:
        """Each control or format character is drawn as one mark, so that the cursor keeps its place."""
        line = self.document.get_line(line_index)
        if visible(line) != line:
            line = "".join(char if char == "\t" or visible(char) == char else "\ufffd" for char in line)
        return Text(line, end="", no_wrap=True)
