"""Dialogs with a text input above a list of suggestions."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.fuzzy import Matcher
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from workbench.report.formatting import escape_control_characters, truncate_to_line
from workbench.tui.dialogs.base import Dialog

MAX_MENU_ROWS = 20
MENU_GUTTER_HEIGHT = 4  # the border, the input and the margin below it
LONG_LABEL_LENGTH = 20  # a label of this length that has no detail does not widen the label column


class Suggestion(NamedTuple):
    label: str
    detail: str = ""


Suggestions = dict[str, Suggestion]
"""Keyed by the value that is submitted."""
Suggester = Callable[[str], Suggestions]


class Picker(Dialog):
    """Submits the highlighted suggestion, or else the input text."""

    BINDINGS = [Binding("down", "move_highlight(1)", show=False), Binding("up", "move_highlight(-1)", show=False)]

    def __init__(
        self,
        heading: str,
        description: str,
        initial_value: str,
        suggester: Suggester,
        on_submit: Callable[[str], object],
    ) -> None:
        super().__init__()
        self.heading = heading
        self.description = description
        self.initial_value = initial_value
        self.suggester = suggester
        self.submit_callback = on_submit
        self.option_values: list[str] = []

    def compose(self) -> ComposeResult:
        key_hints = "⏎ accept  esc cancel"
        if self.suggester(self.initial_value):
            key_hints = f"↑↓ pick  {key_hints}"
        with self.compose_frame(self.heading, key_hints):
            if self.description:
                yield Static(self.description, classes="description", markup=False)
            yield Input(escape_control_characters(self.initial_value), compact=True)
            option_list = OptionList(compact=True)
            option_list.can_focus = False
            yield option_list
            yield Static(classes="error-message")

    def on_mount(self) -> None:
        self._update_options(self.initial_value)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._update_options(event.value)

    def action_move_highlight(self, step: int) -> None:
        option_list = self.query_one(OptionList)
        if step > 0:
            option_list.action_cursor_down()
        else:
            option_list.action_cursor_up()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        highlighted_index = self.query_one(OptionList).highlighted
        self._submit_value(event.value.strip() if highlighted_index is None else self.option_values[highlighted_index])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._submit_value(self.option_values[event.option_index])

    def _update_options(self, input_text: str) -> None:
        suggestions = self.suggester(input_text)
        self.option_values = list(suggestions)
        option_list = self.query_one(OptionList)
        option_list.set_options(map(Option, _render_suggestions(suggestions)))
        option_list.highlighted = None
        option_list.display = bool(suggestions)

    def _submit_value(self, value: str) -> None:
        """A suggested directory completes the input, and is not submitted."""
        text_input = self.query_one(Input)
        if value.endswith("/") and value != text_input.value:
            text_input.value = value
            text_input.cursor_position = len(value)
        elif value:
            self.apply_and_dismiss(lambda: self.submit_callback(value))


class Menu(Picker):
    """A fixed list that the input text filters. Enter submits the best match."""

    def __init__(self, heading: str, entries: Suggestions, on_submit: Callable[[str], object]) -> None:
        suggester = partial(filter_suggestions, entries)
        super().__init__(heading, "", "", suggester, lambda value: self.app.call_later(on_submit, value))

    def on_mount(self) -> None:
        self.query_one(Input).placeholder = "Type to search"
        # The height is fixed, so that the input does not move when the list gets shorter.
        self.query_one(".dialog").styles.height = MENU_GUTTER_HEIGHT + min(MAX_MENU_ROWS, len(self.suggester("")))

    def _update_options(self, input_text: str) -> None:
        super()._update_options(input_text)
        self.query_one(OptionList).action_first()
        error_label = self.query_one(".error-message", Static)
        error_label.update("Nothing matches.")
        error_label.display = not self.option_values

    def _submit_value(self, value: str) -> None:
        if value in self.option_values:
            super()._submit_value(value)


def filter_suggestions(suggestions: Suggestions, input_text: str) -> Suggestions:
    """Keep the suggestions that contain every word of `input_text`. Prefix matches come first, then the best scores."""
    query = input_text.casefold()
    matchers = [Matcher(word) for word in query.split()]
    sort_keys = {}
    for value, suggestion in suggestions.items():
        text = " ".join(suggestion).casefold()
        if all(matcher.query in text for matcher in matchers):
            score = sum(matcher.match(text) for matcher in matchers)
            sort_keys[value] = (not text.startswith(query), -score)
    return {value: suggestions[value] for value in sorted(sort_keys, key=sort_keys.__getitem__)}


def _render_suggestions(suggestions: Suggestions) -> list[Text]:
    rows = [(truncate_to_line(label), truncate_to_line(detail)) for label, detail in suggestions.values()]
    label_widths = [cell_len(label) for label, detail in rows if detail or len(label) < LONG_LABEL_LENGTH]
    column_width = 2 + max(label_widths, default=0)
    return [Text.assemble((label, "bold"), " " * (column_width - cell_len(label)), detail) for label, detail in rows]
