"""The editable blocks of the prompt, and the dragging of the demo block between its slots."""

from functools import partial

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static, TextArea

from workbench.config.arms import get_swept_keys, has_demos
from workbench.data.cells import get_cell
from workbench.data.input_template import get_template_columns
from workbench.data.table import format_cell
from workbench.report.analysis.position_scores import get_position_scores
from workbench.report.formatting import truncate_to_line
from workbench.tui.screens.compose.document import TOGGLE_TEXTS, DocumentBlock, Toggle
from workbench.tui.screens.compose.row_lists import DemoList
from workbench.tui.screens.compose.slots import Slot
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.state.row_editors import QueryEditor
from workbench.tui.widgets.editor import Editor
from workbench.tui.widgets.panes import ActionLabel

MAX_DEMO_LIST_HEIGHT = 8
DEFAULT_KEY_HINTS = "alt+↑↓ move the demos  F7 F8 other queries"
LEFT_BUTTON = 1


class PromptPane(VerticalScroll, can_focus=False):
    BORDER_TITLE = "Prompt"

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, classes="pane")
        self.state = get_app_state(self)
        self.slots = {position: Slot(position) for position in ("ssp", "esp", "turns", "sum", "eum", "none")}
        self.demo_list = DemoList(id="demos")
        self._pressed_widget: Slot | DemoList | None = None
        self._drop_target: Slot | None = None
        """The slot nearest to the pointer during a drag, and otherwise None."""

    @property
    def query_column(self) -> str:
        """The column that the query editor edits: the last of `task.input`. `RowForm` edits the others."""
        return get_template_columns(self.state.experiment.session.task.input)[-1]

    def compose(self) -> ComposeResult:
        yield Static("SYSTEM", classes="role")
        yield self.slots["ssp"]
        yield Static("Instructions", id="instructions-title")
        yield Editor(id="instructions", placeholder="What should the model do?")
        yield self.slots["esp"]
        yield self.slots["turns"]
        yield Static("USER", classes="role")
        yield self.slots["sum"]
        yield self.demo_list
        yield DocumentBlock(id="document")
        with Horizontal(id="query-bar"):
            yield Static(id="query-title")
            yield ActionLabel("◂", "app.step_query(-1)")
            yield ActionLabel("▸", "app.step_query(1)")
            yield Static(id="query-gold")
        yield Editor(id="query", placeholder="Type a query")
        yield self.slots["eum"]
        yield Static(id="reply", classes="role")
        yield self.slots["none"]
        with Horizontal(id="toggles"):
            yield from map(Toggle, TOGGLE_TEXTS)

    def on_mount(self) -> None:
        state = self.state
        self.call_next(subscribe_to_signals, self, self.update_blocks, state.draft_signal)
        slot_signals = (state.draft_signal, state.preview_signal, state.report_signal)
        self.call_next(subscribe_to_signals, self, self.update_slots, *slot_signals)

    def update_blocks(self) -> None:
        session = self.state.experiment.session
        palette = self.state.palette
        heading = Text("Instructions")
        if "instructions" in get_swept_keys(session):
            heading.append("  a run uses those under [compare]", f"not bold {palette['notice']}")
        self.query_one("#instructions-title", Static).update(heading)
        self.query_one("#instructions", Editor).set_value(session.instructions)
        self._update_query_block()
        cue = truncate_to_line(session.task.cue) if session.resolve_defaults().cue_in == "reply" else ""
        self.query_one("#reply", Static).update(Text.assemble("REPLY  ", (cue, f"not bold {palette['cue']}")))

    def _update_query_block(self) -> None:
        experiment = self.state.experiment
        query_index = self.state.query_index
        sample = experiment.get_query_sample(experiment.session, query_index)
        cell = get_cell(sample.row, self.query_column)
        self.query_one("#query", Editor).set_value(cell if isinstance(cell, str) else format_cell(cell))
        title = f"Query {query_index + 1:,}/{len(experiment.queries.rows):,}"
        if len(sample.input_values) > 1:
            title += f" · {truncate_to_line(self.query_column)}"
        self.query_one("#query-title", Static).update(Text(title))
        gold_text = " | ".join(sample.gold)
        self.query_one("#query-gold", Static).update(Text(truncate_to_line(f"gold: {gold_text}") if gold_text else ""))

    def update_slots(self) -> None:
        state = self.state
        session = state.experiment.session
        scores = (
            get_position_scores(state.report, state.experiment, state.preview.model_identity) if state.report else {}
        )
        had_slot_focus = isinstance(self.screen.focused, Slot)
        for position, slot in self.slots.items():
            is_active = position == session.position
            slot.display = is_active or (position != "turns" and has_demos(session))
            slot.update_content(self._format_demo_label() if is_active else "", scores.get(position))
        is_too_long = any(
            prediction.outcome.state == "too_long" for prediction in state.preview.predictions_by_position.values()
        )
        self.query_one("#icr_chunk").display = session.has_document and bool(is_too_long or session.icr_chunk)
        active_slot = self.slots[session.position]
        self.demo_list.display = session.position != "none"
        self.demo_list.styles.max_height = max(1, min(self.demo_list.row_count, MAX_DEMO_LIST_HEIGHT))
        if self.children.index(self.demo_list) != self.children.index(active_slot) + 1:
            self.move_child(self.demo_list, after=active_slot)
        if had_slot_focus:
            active_slot.focus()

    def _format_demo_label(self) -> str:
        session = self.state.experiment.session
        if session.position == "none":
            return "Demos · off"
        pinned_suffix = "" if session.demos.pinned is None else " pinned"
        return f"Demos · {self.demo_list.demo_count}{pinned_suffix}"

    @on(TextArea.Changed)
    def apply_typed_text(self, event: TextArea.Changed) -> None:
        editor = event.text_area
        assert isinstance(editor, Editor)
        state = self.state
        if editor.id == "instructions":
            update_draft = partial(state.draft.set_values, {"instructions": editor.value}, "instructions")
        else:
            query_index = state.query_index
            row = state.experiment.queries.rows[query_index] | {self.query_column: editor.value}
            update_draft = partial(QueryEditor(state.draft).replace_row, query_index, row, f"query {query_index}")
        state.apply_edit(update_draft, is_typing=True)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.border_subtitle = getattr(event.widget, "KEY_HINTS", DEFAULT_KEY_HINTS)

    def on_descendant_blur(self) -> None:
        if not self.has_focus_within:
            self.border_subtitle = ""

    def on_mouse_down(self, event: events.MouseDown) -> None:
        widget, _ = self.screen.get_widget_at(*event.screen_offset)
        self._pressed_widget = widget if event.button == LEFT_BUTTON and isinstance(widget, Slot | DemoList) else None
        if isinstance(self._pressed_widget, Slot):
            self._set_drop_target(self._pressed_widget)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        # A press on a demo starts a drag only when the pointer leaves the list, so that a click still selects it.
        widget = self._pressed_widget
        has_left_widget = widget and event.button and not widget.region.contains_point(event.screen_offset)
        if self._drop_target or has_left_widget:
            self._set_drop_target(self._find_nearest_slot(event.screen_y))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._drop_target and self.region.contains_point(event.screen_offset):
            self.state.set_values({"position": self._find_nearest_slot(event.screen_y).position})
        self._pressed_widget = None
        self._set_drop_target(None)

    def on_mouse_release(self) -> None:
        self._set_drop_target(None)

    def _find_nearest_slot(self, screen_y: int) -> Slot:
        if self.demo_list.region.y <= screen_y < self.demo_list.region.bottom:
            return self.slots[self.state.experiment.session.position]
        visible_slots = [slot for slot in self.slots.values() if slot.display]
        return min(visible_slots, key=lambda slot: abs(slot.region.y - screen_y))

    def _set_drop_target(self, target: Slot | None) -> None:
        is_dragging = target is not None
        was_dragging = self._drop_target is not None
        if is_dragging != was_dragging:
            self.capture_mouse(is_dragging)
        self._drop_target = target
        self.set_class(is_dragging, "dragging")
        for slot in self.slots.values():
            slot.set_class(slot is target, "drop-target").refresh()
