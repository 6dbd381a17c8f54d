"""One line for each demo position, with its score in the displayed run and its answer to the selected query."""

from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget

from workbench.grading.logprobs import compute_probabilities
from workbench.report.analysis.position_scores import PositionScore
from workbench.report.charts import renderables
from workbench.report.formatting import format_percent
from workbench.tui.dialogs.help_texts import POSITION_DESCRIPTIONS
from workbench.tui.state.app_state import get_app_state

LABEL_WIDTH = 22
SCORE_WIDTH = 18
ANSWER_WIDTH = 18
ANSWER_TEXT_WIDTH = 12  # the rest of ANSWER_WIDTH is for the probability
DESCRIPTION_MARGIN = 22


class Slot(Widget):
    BINDINGS = [Binding("up,k", "app.move_demos(-1)", show=False), Binding("down,j", "app.move_demos(1)", show=False)]
    KEY_HINTS = "↑↓ or drag to move the demos"

    def __init__(self, position: str) -> None:
        super().__init__(id=position)
        self.position = position
        self.tooltip = POSITION_DESCRIPTIONS[position]
        self._demo_label = ""
        self._position_score: PositionScore | None = None

    def update_content(self, demo_label: str, position_score: PositionScore | None) -> None:
        """`demo_label` is empty unless the demos are at this position."""
        self._demo_label = demo_label
        self._position_score = position_score
        self.can_focus = bool(demo_label)
        self.set_class(bool(demo_label), "has-demos").refresh()

    def render(self) -> Text:
        palette = get_app_state(self).palette
        muted_style = palette["muted"]
        width = self.size.width
        description = POSITION_DESCRIPTIONS[self.position]
        score = self._render_score()
        answer = self._render_answer()
        if self._demo_label:
            fill_character = " "
            demo_color = palette["demos"]
            line = Text.assemble((f"⠿ {self.position} ", f"bold {demo_color}"), (self._demo_label, demo_color))
        else:
            fill_character = "┄"
            line = Text.assemble(("┄ ", muted_style), (f"{self.position} ", "bold"))
            if self.has_class("drop-target"):
                return line + Text(f"▸ drop here: {description}", "bold")
            if not score and line.cell_len + len(description) < width - DESCRIPTION_MARGIN:
                line.append(f"{description} ", muted_style)
        score_offset = min(width - SCORE_WIDTH - ANSWER_WIDTH, LABEL_WIDTH)
        answer_offset = width - ANSWER_WIDTH
        if not score:  # a long answer can extend into the score column
            answer_offset = min(answer_offset, max(LABEL_WIDTH, width - answer.cell_len))
        for offset, text in ((score_offset, score), (answer_offset, answer)):
            if text:
                line = Text.assemble(line, (fill_character * (offset - line.cell_len), muted_style), " ", text, " ")
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
        return line + Text(f" {fill_character * width}"[: width - line.cell_len], muted_style)

    def _render_score(self) -> Text:
        if not self._position_score:
            return Text()
        palette = get_app_state(self).palette
        arm_result, is_current = self._position_score
        score = arm_result.arm_score.score
        score_text = "" if score is None else format_percent(score)
        comparison = arm_result.comparison
        if arm_result.is_baseline:
            change_text = "baseline"
        elif comparison.divergence is None:
            change_text = f"{format_percent(comparison.flip_rate)} flip"
        else:
            change_text = f"{format_percent(comparison.divergence)} diff"
        if not is_current:
            return Text(f"was {score_text or change_text}", palette["muted"])
        marker = " "
        color = ""
        if arm_result.is_significant:
            marker = "▲" if comparison.is_better else "▼"
            color = palette["good" if comparison.is_better else "bad"]
        padded_score = f"{score_text:>4}" if score_text else ""
        return Text.assemble((padded_score, f"bold {color}"), (marker, color), f" {change_text:>8}")

    def _render_answer(self) -> Text:
        state = get_app_state(self)
        prediction = state.get_preview_prediction(self.position)
        if not prediction:
            return Text()
        text = renderables.render_outcome(prediction.outcome, state.palette)
        if label_scores := prediction.calls[-1].calibrated_scores:
            top_probability = max(compute_probabilities(label_scores).values())
            text.truncate(ANSWER_TEXT_WIDTH, overflow="ellipsis", pad=True)
            return Text.assemble(text, (f" {top_probability:.2f}", state.palette["muted"]))
        return text
