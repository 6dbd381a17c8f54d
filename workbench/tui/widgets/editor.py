"""A `TextArea` whose value is exactly the loaded text until the user edits it."""

from rich.text import Text
from textual.widgets import TextArea

from workbench.report.formatting import escape_control_characters


class Editor(TextArea):
    def __init__(
        self, text: str = "", *, id: str | None = None, name: str | None = None, placeholder: str = ""
    ) -> None:
        super().__init__(text, id=id, name=name, compact=True, highlight_cursor_line=False, placeholder=placeholder)
        self.cursor_blink = False  # each blink would use bandwidth over SSH
        self.original_value = text
        self._loaded_text = self.text

    @property
    def value(self) -> str:
        """`TextArea` normalises line endings on loading, which must not count as an edit."""
        return self.original_value if self.text == self._loaded_text else self.text

    def set_value(self, text: str) -> None:
        if text != self.value:
            location = self.cursor_location
            with self.prevent(TextArea.Changed):
                self.load_text(text)
            self.original_value = text
            self._loaded_text = self.text
            if self.has_focus:
                self.move_cursor(self.clamp_visitable(location))

    def get_line(self, line_index: int) -> Text:
        return Text(escape_control_characters(self.document.get_line(line_index)), end="", no_wrap=True)
