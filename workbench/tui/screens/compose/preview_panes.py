"""The rendered prompt of the selected query, and the model's answer to it."""

from rich.text import Text
from textual.widget import Widget

from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, list_keys
from workbench.errors import InputError
from workbench.methods.solver import ArmSolver
from workbench.prompt.layout import Block
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.report.charts import renderables
from workbench.report.formatting import escape_control_characters
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.call_view import CallView
from workbench.tui.widgets.prediction_pane import MIN_ANSWER_LINES

LINES_PER_NOTICE = 2


class PromptPreview(CallView):
    def on_mount(self) -> None:
        state = get_app_state(self)
        subscribe_to_signals(self, self.update_prompt, state.draft_signal, state.preview_signal)

    def update_prompt(self) -> None:
        state = get_app_state(self)
        position = state.experiment.session.position
        # An outdated preview is displayed until it is replaced, so that the pane does not flicker during typing.
        if prediction := state.preview.predictions_by_position.get(position):
            self.is_outdated = state.is_preview_outdated
            self.show_prediction(f"What the model sees · {position}", prediction)
        else:
            self.prediction = None
            self.show_spans([(text, state.palette[kind]) for kind, text in self._build_untemplated_blocks()])
            self.border_title = format_border_title("What the model sees", position, "before the template")
            self.border_subtitle = ""

    def _build_untemplated_blocks(self) -> list[Block]:
        """Build the prompt without the model's tokenizer and chat template."""
        state = get_app_state(self)
        try:
            solver = ArmSolver(state.experiment, state.experiment.session, APPROXIMATE_TOKEN_COUNTER)
            if solver.needs_preparation:
                return [Block("template", "The demos are being chosen…")]
            requests = next(solver.solve_query(solver.get_query(state.query_index)))
        except InputError:
            return []  # the runner reports the error, with exact token counts
        chat = requests[0].chat
        blocks = []
        for message in chat.messages:
            blocks += [Block("template", f"{message.role}\n"), *message.blocks, Block("template", "\n\n")]
        return [*blocks, Block("template", "assistant\n"), Block("cue", chat.assistant_prefill)]


class AnswerPane(Widget):
    def on_mount(self) -> None:
        state = get_app_state(self)
        subscribe_to_signals(self, self.update_answer, state.draft_signal, state.preview_signal)

    def update_answer(self) -> None:
        state = get_app_state(self)
        session = state.experiment.session
        method_names = [
            getattr(session, key) for key in list_keys(Trait.METHOD) if getattr(session, key) != FIELDS[key].default
        ]
        self.border_title = format_border_title("Answer", session.position, *method_names)
        self.border_subtitle = renderables.get_reply_hint(state.get_preview_prediction(session.position))
        self.refresh()

    def render(self) -> Text:
        state = get_app_state(self)
        preview = state.preview
        palette = state.palette
        if preview.error:
            return Text("No answer: see the message below.", palette["muted"])
        prediction = state.get_preview_prediction(state.experiment.session.position)
        if not prediction or prediction.outcome.state == "pending":
            activity_text = preview.activity.text if preview.activity else "Answering"
            return Text(f"{escape_control_characters(activity_text)}…", palette["muted"])
        notices = [Text(f"! {notice}", palette["notice"]) for notice in preview.notices]
        max_lines = max(MIN_ANSWER_LINES, self.size.height - LINES_PER_NOTICE * len(notices))
        return Text("\n").join([renderables.render_answer(prediction, self.size.width, palette, max_lines), *notices])
