"""The base class of all dialogs, and the confirmation dialog."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.cells import cell_len
from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from workbench.errors import InputError
from workbench.report.formatting import escape_control_characters
from workbench.tui.widgets.borders import format_border_title

# These widths must match app.tcss.
DIALOG_WIDTH = 76
WIDE_DIALOG_WIDTH = 110
DIALOG_GUTTER_WIDTH = 6
BUTTON_GUTTER_WIDTH = 4
MIN_BUTTON_LABEL_WIDTH = 8


class Dialog(ModalScreen[None]):
    BINDINGS = [Binding("escape", "close_dialog", show=False)]
    AUTO_FOCUS = "*"

    @contextmanager
    def compose_frame(self, heading: str, key_hints: str) -> Iterator[None]:
        with Vertical(classes="dialog") as frame:
            frame.border_title = format_border_title(heading)
            frame.border_subtitle = re.sub(r"esc \w+", r"[@click=screen.close_dialog]\g<0>[/]", key_hints)
            yield

    def apply_and_dismiss(self, apply_input: Callable[[], object]) -> None:
        """If `apply_input` raises `InputError`, show the error and keep the dialog open with its input."""
        if not self.is_active:
            return
        try:
            apply_input()
        except InputError as error:
            error_label = self.query_one(".error-message", Static)
            error_label.update(Text(escape_control_characters(str(error))))
            error_label.display = True
        else:
            self.action_close_dialog()

    def action_close_dialog(self) -> None:
        if self.is_active:
            self.dismiss()


class ConfirmDialog(Dialog):
    BINDINGS = [
        Binding("left,up", "app.focus_previous", show=False),
        Binding("right,down", "app.focus_next", show=False),
    ]

    def __init__(
        self, heading: str, message: str, choices: Mapping[str, Callable[[], object]], cancel_label: str = "Cancel"
    ) -> None:
        """`choices` maps each button label to its callback."""
        super().__init__()
        self.heading = heading
        self.message = message
        self.choices = choices
        self.button_labels = [*choices, cancel_label]

    def compose(self) -> ComposeResult:
        with self.compose_frame(self.heading, "arrows choose  esc cancel"):
            with VerticalScroll(can_focus=False):
                yield Static(Text(escape_control_characters(self.message)))
            with Horizontal(classes="buttons"):
                for label in self.button_labels:
                    yield Button(label, name=label, compact=True)

    @on(events.Mount)
    @on(events.Resize)
    def stack_overflowing_buttons(self) -> None:
        required_width = sum(
            max(MIN_BUTTON_LABEL_WIDTH, cell_len(label)) + BUTTON_GUTTER_WIDTH for label in self.button_labels
        )
        available_width = min(DIALOG_WIDTH, self.app.size.width) - DIALOG_GUTTER_WIDTH
        self.query_one(".buttons").set_class(required_width > available_width, "stacked")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if self.is_active:
            self.dismiss()
            if callback := self.choices.get(event.button.name or ""):
                self.app.call_later(callback)
