"""The document block of the prompt pane, and the toggles for reminders and ICR."""

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget

from workbench.methods.long_context.reminders import get_reminder_interval
from workbench.prompt.pages import DocumentLayout
from workbench.report.charts.document_minimap import render_legend, render_minimap
from workbench.report.formatting import format_count
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.widgets.row_list import render_checkbox


class ToggleText(NamedTuple):
    label: str
    tooltip: str


TOGGLE_TEXTS = {
    "reminders": ToggleText("Reminders", "Repeat the task between the document's pages"),
    "icr": ToggleText("ICR", "First ask which pages matter, then answer from those alone"),
    "icr_chunk": ToggleText("ICR in chunks", "Ask about one part of the document at a time"),
}


class ActionWidget(Widget, can_focus=True):
    """Runs an app action on a click, Enter or Space. It is rendered again when the draft or the preview changes."""

    BINDINGS = [Binding("enter,space", "press", show=False)]

    def __init__(self, action: str, id: str) -> None:
        super().__init__(id=id)
        self.action = action

    def on_mount(self) -> None:
        state = get_app_state(self)
        subscribe_to_signals(self, lambda: self.refresh(layout=True), state.draft_signal, state.preview_signal)

    async def action_press(self) -> None:
        await self.app.run_action(self.action)

    async def on_click(self) -> None:
        await self.action_press()

    @property
    def document_layout(self) -> DocumentLayout | None:
        state = get_app_state(self)
        prediction = state.preview.predictions_by_position.get(state.experiment.session.position)
        return prediction.calls[-1].document_layout if prediction else None


class DocumentBlock(ActionWidget):
    KEY_HINTS = "⏎ edit or load the document"

    def __init__(self, id: str) -> None:
        super().__init__("edit_document", id)

    def get_content_height(self, *_: object) -> int:
        return 2 if get_app_state(self).experiment.session.has_document else 1

    def render(self) -> Text:
        state = get_app_state(self)
        session = state.experiment.session
        palette = state.palette
        layout = self.document_layout
        width = self.size.width
        heading = Text.assemble(("Document", f"bold {palette['document']}"))
        if not session.has_document or session.length == "none":
            return heading.append(" · none", palette["muted"])
        if not layout or not width:
            return heading.append(" · …", palette["muted"])
        legend = render_legend(layout, palette)
        for count_text in (
            format_count(len(layout.page_token_counts), "page"),
            format_count(sum(layout.page_token_counts), "token"),
        ):
            detail = f" · {count_text}"
            if heading.cell_len + len(detail) + legend.cell_len < width:
                heading.append(detail, palette["muted"])
        padding_width = max(1, width - heading.cell_len - legend.cell_len)
        heading.append(" " * padding_width).append(legend)
        heading.truncate(width, overflow="ellipsis")
        return Text("\n").join([heading, render_minimap(layout, width, palette)])


class Toggle(ActionWidget):
    KEY_HINTS = "space on or off"

    def __init__(self, key: str) -> None:
        super().__init__(f"toggle_setting('{key}')", id=key)
        self.key = key
        self.tooltip = TOGGLE_TEXTS[key].tooltip

    def render(self) -> Text:
        state = get_app_state(self)
        session = state.experiment.session
        is_chunked = bool(session.icr and session.icr_chunk)
        is_checked = is_chunked if self.key == "icr_chunk" else bool(getattr(session, self.key))
        text = render_checkbox(TOGGLE_TEXTS[self.key].label, is_checked=is_checked)
        if self.key == "reminders" and is_checked and self.document_layout and not is_chunked:
            interval = get_reminder_interval(session.reminders, sum(self.document_layout.page_token_counts))
            text.append(f" every {interval:,}", f"not bold {state.palette['muted']}")
        return text if session.has_document else Text(text.plain, state.palette["muted"])
