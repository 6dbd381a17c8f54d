"""The header and the status line, which all main screens share."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import ContentSwitcher, Static

from workbench.config.arms import get_swept_keys, has_demos
from workbench.config.schema import Session
from workbench.experiment.studies import DEPTH_AXES
from workbench.report.charts import renderables
from workbench.report.formatting import escape_control_characters, format_count, shorten_model_name, truncate_to_line
from workbench.report.report import Report
from workbench.runner.client import RUNNER_EXITED_MESSAGE
from workbench.store.records.activity import Phase
from workbench.tui.commands import SCREEN_IDS
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.widgets.panes import ActionLabel

MAX_SESSION_NAME_WIDTH = 30


class TopBar(Horizontal):
    def compose(self) -> ComposeResult:
        yield ActionLabel("", "app.open_session", id="session-name")
        yield ActionLabel("", "app.select_model", id="model-name")
        for screen_id in SCREEN_IDS:
            label = ActionLabel(screen_id.title(), f"app.show_screen('{screen_id}')", id=f"tab-{screen_id}")
            yield label.add_class("tab")

    def on_mount(self) -> None:
        state = get_app_state(self)
        subscribe_to_signals(self, self.update_labels, state.draft_signal, state.preview_signal)

    def on_resize(self) -> None:
        self.update_labels()

    def update_labels(self) -> None:
        state = get_app_state(self)
        session_label = truncate_to_line(state.draft.path.stem)
        if state.draft.is_modified:
            session_label += "*"
        self.query_one("#session-name", ActionLabel).update(session_label)
        model_label = shorten_model_name(state.experiment.session.model)
        identity = state.preview.model_identity
        if identity and not self.app.has_class("small"):
            model_label += f" · {identity.device} · {identity.dtype}"
        self.query_one("#model-name", ActionLabel).update(truncate_to_line(model_label))


class StatusLine(Static):
    def on_mount(self) -> None:
        state = get_app_state(self)
        signals = (state.draft_signal, state.preview_signal, state.report_signal, state.status_signal)
        subscribe_to_signals(self, self.update_status, *signals)

    def update_status(self) -> None:
        error_message = self._get_error_message()
        self.set_class(bool(error_message), "error")
        self.update(Text(escape_control_characters(error_message)) if error_message else self._render_status())

    def _get_report(self) -> Report | None:
        """Compose shows only this session's run. The other screens show the run that History has opened."""
        state = get_app_state(self)
        return state.session_report if self.screen.query_one(ContentSwitcher).current == "compose" else state.report

    def _get_error_message(self) -> str | None:
        preview_error = get_app_state(self).preview.error
        report = self._get_report()
        if preview_error or not report:
            return preview_error
        run = report.run
        reason = run.progress.error
        if not reason and run.status == "interrupted":
            reason = RUNNER_EXITED_MESSAGE
        return f"Run {run.id} did not finish. {reason} To resume it: F5, then r." if reason else None

    def _render_status(self) -> Text:
        state = get_app_state(self)
        palette = state.palette
        if state.status_message:
            return Text(f"{escape_control_characters(state.status_message)}…", palette["notice"])
        activity = state.preview.activity
        if activity and activity.phase is not Phase.ANSWERING and not state.is_running:
            return Text(f"{escape_control_characters(activity.text)}…", palette["notice"])
        report = self._get_report()
        if not report:
            return Text(_suggest_first_step(state.experiment.session), palette["muted"])
        line = Text(f"Run {report.run.id} ")
        if not state.session_report:
            line.append(f"of {truncate_to_line(report.run.session_path.name, MAX_SESSION_NAME_WIDTH)} ")
        line.append(renderables.render_progress(report.run, report.summary.query_count, palette))
        if report.headline:
            line.append(f" · {escape_control_characters(report.headline)}", "bold")
        if report.notices:
            line.append(f" · {format_count(len(report.notices), 'notice')}", palette["notice"])
        return line


def _suggest_first_step(session: Session) -> str:
    if DEPTH_AXES.keys() & get_swept_keys(session):
        return "Press Ctrl+R to run, and watch the depth map fill."
    if session.has_document:
        return "Turn on Reminders or ICR, or press Ctrl+T to compare them with the plain prompt."
    if has_demos(session):
        return "Drag the demos by ⠿ to another place, or press Ctrl+R to compare them all."
    return "Add demos to compare their positions, or press Ctrl+R to answer every query."
