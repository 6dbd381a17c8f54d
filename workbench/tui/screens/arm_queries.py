"""One arm's queries, with the prompts and the answer of the selected query."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Footer

from workbench.config.schema import Row
from workbench.report.charts.renderables import STATE_LABELS, render_graded_answer
from workbench.report.formatting import format_percent, truncate_to_line
from workbench.report.report import Report
from workbench.stats.outcome_matrix import Outcome
from workbench.stats.summary import ArmResult
from workbench.tui.dialogs.row_form import GoldForm
from workbench.tui.state.app_state import get_app_state
from workbench.tui.state.row_editors import QueryEditor
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.prediction_pane import PredictionPane
from workbench.tui.widgets.row_list import RowList


class ArmQueriesScreen(ModalScreen[None]):
    BINDINGS = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("g", "add_gold_answer", "This answer is right"),
        Binding("c", "app.show_next_call", show=False),
    ]
    AUTO_FOCUS = "RowList"

    def __init__(self, report: Report, arm_result: ArmResult) -> None:
        super().__init__()
        self.report = report
        self.arm_result = arm_result

    @property
    def selected_outcome(self) -> Outcome:
        cursor_index = self.query_one(RowList).cursor_index
        return self.report.summary.outcome_matrix.get_outcome(self.arm_result.index, cursor_index)

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield RowList(always_show_cursor=True).add_class("pane")
            yield PredictionPane()
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        row_list = self.query_one(RowList)
        score_text = format_percent(self.arm_result.arm_score.score)
        row_list.border_title = format_border_title(score_text, self.arm_result.arm.name)
        row_list.show_rows(self.report.summary.query_count, self._render_row, "No query is finished yet.")
        self._load_selected_prediction()

    def on_row_list_cursor_moved(self) -> None:
        self._load_selected_prediction()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "add_gold_answer" or self._can_add_gold_answer()

    def action_add_gold_answer(self) -> None:
        """Add a correct paraphrase that the metric rejected to the query's gold answers, which all arms share."""
        state = get_app_state(self)
        outcome = self.selected_outcome
        query_index = outcome.query_index
        gold_column = self.report.experiment.session.task.gold or ""
        if not self._is_query_in_draft(query_index, gold_column):
            state.show_error(f"Query {query_index + 1:,} of this run is missing or different in the open session.")
            return

        def replace_row(row: Row) -> None:
            QueryEditor(state.draft).replace_row(query_index, row)
            state.notify_changed()
            self.notify("The gold answers were updated. Run again to score with them.")

        sample = state.experiment.query_samples[query_index]
        golds = list(dict.fromkeys([*sample.gold, outcome.prediction or ""]))
        self.app.push_screen(GoldForm(f"Query {query_index + 1:,}", sample.row | {gold_column: golds}, replace_row))

    def _can_add_gold_answer(self) -> bool:
        task = self.report.experiment.session.task
        if not (task.kind_spec.is_short_text and task.gold and self.report.summary.query_count):
            return False
        outcome = self.selected_outcome
        return bool(outcome.prediction) and outcome.score != 1

    def _is_query_in_draft(self, query_index: int, gold_column: str) -> bool:
        """Whether the draft has the run's row at `query_index`, ignoring `gold_column`."""
        draft = get_app_state(self).draft
        draft_rows = draft.experiment.queries.rows
        if self.report.experiment.path != draft.path or query_index >= len(draft_rows):
            return False
        run_row = self.report.experiment.queries.rows[query_index]
        return draft_rows[query_index] | {gold_column: None} == run_row | {gold_column: None}

    def _load_selected_prediction(self) -> None:
        if self.report.summary.query_count:
            query_index = self.selected_outcome.query_index
            self.refresh_bindings()
            self.query_one(PredictionPane).load_prediction(
                f"Query {query_index + 1:,}", self.report.run.id, self.arm_result.index, query_index
            )

    def _render_row(self, index: int, width: int) -> Text:
        matrix = self.report.summary.outcome_matrix
        cell = (self.arm_result.index, index)
        if matrix.is_answered[cell]:
            answer_text = matrix.answers[matrix.predictions[cell]]
        else:
            answer_text = STATE_LABELS[matrix.get_outcome(*cell).state]
        answer = render_graded_answer(answer_text, matrix.scores[cell], get_app_state(self).palette)
        answer.truncate(width // 3, overflow="ellipsis", pad=True)
        sample = self.report.experiment.get_query_sample(self.arm_result.arm.settings, matrix.query_order[index])
        return Text.assemble(answer, " ", truncate_to_line(sample.preview))
