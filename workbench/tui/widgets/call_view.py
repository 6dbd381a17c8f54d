"""The prompt of one prediction. A method that makes several model calls has one prompt for each call."""

from textual.binding import Binding

from workbench.methods.protocol import Purpose
from workbench.report.formatting import format_count
from workbench.store.records.prediction import Call, Prediction
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.text_view import TextView


class CallView(TextView):
    BINDINGS = [Binding("c", "show_next_call", show=False)]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.heading = ""
        self.prediction: Prediction | None = None
        self.is_outdated = False
        self._offset_from_last_call = 0

    def show_prediction(self, heading: str, prediction: Prediction) -> None:
        self.heading = heading
        self.prediction = prediction
        call_count = len(prediction.calls)
        self._offset_from_last_call %= call_count
        call_number = call_count - self._offset_from_last_call
        call = prediction.calls[call_number - 1]
        palette = get_app_state(self).palette
        # `completion` is appended because no other pane shows the full reply, or the text that a channel call scores.
        completion = f" {''.join(call.label_ids)}" if call.purpose == Purpose.CHANNEL else call.output
        self.show_spans(
            [(text, palette[kind]) for kind, text in call.blocks], [(completion, "bold reverse")] if completion else []
        )
        purpose = "" if call.purpose == Purpose.ANSWER else call.purpose
        self.border_title = format_border_title(heading, purpose, self._format_token_count(call))
        if call_count > 1:
            self.border_subtitle = f"call {call_number}/{call_count}  [@click=app.show_next_call]c next call[/]"
        else:
            self.border_subtitle = ""

    def action_show_next_call(self) -> None:
        if not self.prediction:
            return
        self._offset_from_last_call -= 1
        self.show_prediction(self.heading, self.prediction)
        if self.prediction.calls[-1 - self._offset_from_last_call].purpose == Purpose.RETRIEVAL:
            self.call_after_refresh(self.scroll_end, animate=False)

    def _format_token_count(self, call: Call) -> str:
        if self.is_outdated:
            return "…"
        return format_count(len(call.prompt_ids), "token") if call.prompt_ids else ""
