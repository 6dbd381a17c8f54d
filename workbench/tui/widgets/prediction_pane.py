"""One stored prediction: its prompts, its document minimap, and its answer."""

from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widget import Widget

from workbench.report.charts import renderables
from workbench.report.charts.document_minimap import render_minimap
from workbench.store.predictions import get_prediction
from workbench.store.records.prediction import Prediction
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.call_view import CallView

MIN_ANSWER_LINES = 2


class AnswerView(Widget):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.prediction: Prediction | None = None

    def show_prediction(self, prediction: Prediction) -> None:
        self.prediction = prediction
        self.border_title = "Answer"
        self.border_subtitle = renderables.get_reply_hint(prediction)
        self.refresh()

    def render(self) -> Text:
        if not self.prediction:
            return Text()
        width, height = self.size
        palette = get_app_state(self).palette
        document_layout = self.prediction.calls[-1].document_layout
        minimap_lines = [render_minimap(document_layout, width, palette)] if document_layout and width else []
        max_lines = max(MIN_ANSWER_LINES, height - len(minimap_lines))
        return Text("\n").join([*minimap_lines, renderables.render_answer(self.prediction, width, palette, max_lines)])


class PredictionPane(Vertical):
    def compose(self) -> ComposeResult:
        yield CallView().add_class("pane")
        yield AnswerView()

    def load_prediction(self, heading: str, run_id: int, arm_index: int, query_index: int) -> None:
        get_app_state(self).store_worker.submit_job(
            lambda store: get_prediction(store, run_id, arm_index, query_index), partial(self._show_prediction, heading)
        )

    def _show_prediction(self, heading: str, prediction: Prediction) -> None:
        # `self.query` matches no widget if the screen was closed while the prediction was loading.
        for call_view in self.query(CallView):
            call_view.show_prediction(heading, prediction)
        for answer_view in self.query(AnswerView):
            answer_view.show_prediction(prediction)
