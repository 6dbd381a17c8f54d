"""One flip: the prompts and answers of the baseline and the arm, side by side."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Footer, Static

from workbench.report.analysis.flips import Flip, is_near_tie_flip
from workbench.report.formatting import truncate_to_line
from workbench.report.report import Report
from workbench.stats.summary import ArmResult
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.prediction_pane import PredictionPane


class FlipScreen(ModalScreen[None]):
    AUTO_FOCUS = "*"
    BINDINGS = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("left,p", "step_flip(-1)", "Previous flip", priority=True),
        Binding("right,n", "step_flip(1)", "Next flip", priority=True),
        Binding("c", "app.show_next_call", show=False, priority=True),
    ]

    def __init__(self, report: Report, arm_result: ArmResult, flips: Sequence[Flip], flip_index: int) -> None:
        super().__init__()
        self.report = report
        self.arm_result = arm_result
        self.flips = flips
        self.flip_index = flip_index

    def compose(self) -> ComposeResult:
        yield Static(id="flip-heading")
        with Horizontal():
            yield PredictionPane()
            yield PredictionPane()
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.action_step_flip(0)

    def action_step_flip(self, step: int) -> None:
        self.flip_index = (self.flip_index + step) % len(self.flips)
        flip = self.flips[self.flip_index]
        self.query_one("#flip-heading", Static).update(self._render_heading(flip))
        baseline = self.arm_result.baseline
        for pane, arm in zip(self.query(PredictionPane), (baseline, self.arm_result.arm), strict=True):
            heading = f"{arm.name} (baseline)" if arm is baseline else arm.name
            pane.load_prediction(heading, self.report.run.id, self.report.summary.arm_indices[arm], flip.query_index)

    def _render_heading(self, flip: Flip) -> Text:
        palette = get_app_state(self).palette
        title = f"Flip {self.flip_index + 1:,}/{len(self.flips):,} · {flip.kind} · query {flip.query_index + 1:,}"
        heading = Text.assemble((title, "bold"))
        if is_near_tie_flip(self.report, self.arm_result, flip):
            heading.append(" · a near-tie, which rounding could have decided", palette["notice"])
        sample = self.report.experiment.get_query_sample(self.arm_result.arm.settings, flip.query_index)
        return Text.assemble(heading, "\n", (truncate_to_line(sample.input_text), palette["query"]))
