"""The app's layout, and the action methods that `commands.COMMANDS` refers to."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import ContentSwitcher, Footer

from workbench.config.schema import MAIN_POSITIONS
from workbench.errors import InputError
from workbench.session.draft import Draft
from workbench.tui.actions import documents, external_editor, model_picker, runs, session_files
from workbench.tui.autosave import AutosaveManager
from workbench.tui.commands import COMMANDS, SCREEN_IDS
from workbench.tui.dialogs.command_palette import CommandPalette
from workbench.tui.dialogs.help import HelpDialog
from workbench.tui.dialogs.picker import Menu, Suggestion
from workbench.tui.dialogs.settings import SettingsDrawer
from workbench.tui.hangup import exit_on_hangup
from workbench.tui.ordered_input import OrderedInputApp
from workbench.tui.preferences import Preferences
from workbench.tui.screens.compare.screen import FLIPS_TAB, CompareScreen
from workbench.tui.screens.compose.screen import PROMPT_TAB, QUERIES_TAB, ComposeScreen
from workbench.tui.screens.depth_map import DepthScreen
from workbench.tui.screens.history import HistoryScreen
from workbench.tui.state.app_state import AppState
from workbench.tui.state.row_editors import DemoEditor
from workbench.tui.widgets.call_view import CallView
from workbench.tui.widgets.header_and_status import StatusLine, TopBar
from workbench.tui.widgets.panes import TabbedPanes

# Below either minimum, in terminal cells, the panes of a screen become tabs.
MIN_FULL_LAYOUT_WIDTH = 110
MIN_FULL_LAYOUT_HEIGHT = 30
UNBOUND_KEY = "unbound"  # a placeholder, because `set_keymap` can only remap an existing binding
COMMAND_ACTION_NAMES = {"command_palette", *(command.action_name for command in COMMANDS)}


class WorkbenchApp(OrderedInputApp):
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False  # Textual crashes if a selection starts on a widget that is being removed
    AUTO_FOCUS = "#instructions"
    # The bindings have priority, because a focused text field would otherwise consume some of their keys.
    BINDINGS = [
        *(
            Binding(
                command.keys or UNBOUND_KEY,
                command.action,
                command.footer_label or command.title,
                show=bool(command.footer_label),
                priority=True,
                id=command.name,
            )
            for command in COMMANDS
        ),
        Binding("ctrl+p", "command_palette", "Commands", priority=True, show=False),
        Binding("ctrl+c", "help_quit", show=False),
    ]

    def __init__(
        self,
        draft: Draft,
        store_path: Path,
        device: str = "auto",
        *,
        startup_error: str | None = None,
        last_session_file: Path | None = None,
    ) -> None:
        """The path of the open session is written to `last_session_file` whenever it changes."""
        super().__init__()
        self.animation_level = "none"  # animation frames would use bandwidth over SSH
        self.preferences = Preferences(has_16_colors=self.console.color_system == "standard" and not self.no_color)
        for theme in self.preferences.themes.values():
            self.register_theme(theme)
        self.theme = self.preferences.theme
        self.state = AppState(self, draft, store_path, device)
        self.autosave = AutosaveManager(self.state)
        self.startup_error = startup_error
        self.last_session_file = last_session_file

    def compose(self) -> ComposeResult:
        yield TopBar()
        with ContentSwitcher(initial="compose"):
            yield ComposeScreen(id="compose")
            yield CompareScreen(id="compare")
            yield DepthScreen(id="depth")
            yield HistoryScreen(id="history")
        yield StatusLine()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        state = self.state
        self.query_one("#tab-compose").add_class("current")
        self.autosave.start_autosave()
        if not self.is_headless:
            exit_on_hangup(self, self._release_resources)
        state.session_path_signal.subscribe(self, self._save_last_session_path, immediate=True)
        state.stale_edit_signal.subscribe(self, partial(session_files.resolve_stale_rows, state), immediate=True)
        state.search_finished_signal.subscribe(self, partial(runs.show_search_result, state))
        state.store_worker.start_polling()
        state.open_draft(state.draft)
        self._apply_user_keymap()
        self.theme_changed_signal.subscribe(self, lambda theme: self.preferences.save_theme(theme.name))
        for message in filter(None, [self.startup_error, *self.preferences.error_messages]):
            state.show_error(message)

    def on_unmount(self) -> None:
        self._release_resources()

    def on_resize(self, event: events.Resize) -> None:
        is_small = event.size.width < MIN_FULL_LAYOUT_WIDTH or event.size.height < MIN_FULL_LAYOUT_HEIGHT
        self.set_class(is_small, "small")

    def _apply_user_keymap(self) -> None:
        keymap = {}
        for command in COMMANDS:
            keys = ",".join(self.preferences.keys_by_command[command.name])
            if keys != command.keys:
                keymap[command.name] = keys or UNBOUND_KEY
        self.set_keymap(keymap)

    def _save_last_session_path(self, session_path: Path) -> None:
        if self.last_session_file:
            self.last_session_file.write_text(str(session_path), "utf-8")

    def _release_resources(self) -> None:
        with suppress(InputError):
            self.autosave.write_recovery_file(is_closed=True)
        self.state.store_worker.close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.state.has_open_modal and action in COMMAND_ACTION_NAMES:
            return self._is_allowed_in_modal(action)
        return self._is_action_enabled(action)

    def _is_allowed_in_modal(self, action_name: str) -> bool:
        if action_name == "show_help":
            return not any(isinstance(screen, HelpDialog) for screen in self.screen_stack)
        if action_name == "quit":
            return not self.state.draft.is_modified
        return action_name in ("show_next_call", "edit_text")

    def _is_action_enabled(self, action_name: str) -> bool:
        """`start_run` and `stop_run` share a key, so only one of them is enabled at a time."""
        return action_name != ("start_run" if self.state.is_running else "stop_run")

    @property
    def active_panes(self) -> TabbedPanes:
        """The main screen that is shown."""
        switcher = self.screen_stack[0].query_one(ContentSwitcher)
        return switcher.query_one(f"#{switcher.current}", TabbedPanes)

    def action_show_screen(self, screen_id: str) -> None:
        self.query_one(ContentSwitcher).current = screen_id
        for tab_id in SCREEN_IDS:
            self.query_one(f"#tab-{tab_id}").set_class(tab_id == screen_id, "current")
        self.active_panes.show_tab(self.active_panes.tab_index)
        self.query_one(StatusLine).update_status()

    def action_show_tab(self, tab_index: int) -> None:
        self.active_panes.show_tab(tab_index)

    def action_show_next_tab(self) -> None:
        self.active_panes.show_tab(self.active_panes.tab_index + 1)

    def action_start_run(self, until_decided: bool = False) -> None:
        runs.start_run(self.state, until_decided=until_decided)

    def action_start_search(self) -> None:
        runs.start_search(self.state)

    def action_start_study(self, study_name: str) -> None:
        documents.start_study(self.state, study_name)

    def action_stop_run(self) -> None:
        if self.state.report and self.state.is_running:
            self.state.store_worker.stop_run(self.state.report.run.id)

    def action_undo_edit(self) -> None:
        self.state.apply_edit(self.state.draft.undo)

    def action_redo_edit(self) -> None:
        self.state.apply_edit(self.state.draft.redo)

    def action_set_demo_position(self, position: str) -> None:
        self.state.set_values({"position": position})

    def action_move_demos(self, step: int) -> None:
        positions = [*MAIN_POSITIONS, "none"]
        position = self.state.experiment.session.position
        # "turns" is not in `positions`. Its slot is directly above "sum".
        index = positions.index(position) + step if position in positions else positions.index("sum") + min(step, 0)
        self.action_set_demo_position(positions[max(0, min(index, len(positions) - 1))])

    def action_resample_demos(self) -> None:
        self.state.apply_edit(DemoEditor(self.state.draft).resample_demos)

    def action_step_query(self, step: int) -> None:
        self.state.select_query(self.state.query_index + step)

    async def action_run_list_action(self, list_id: str, action: str) -> None:
        self.action_show_screen("compose")
        self.active_panes.show_tab(QUERIES_TAB if list_id == "queries" else PROMPT_TAB, focus=False)
        row_list = self.query_one(f"#{list_id}").focus()
        await self.run_action(action, row_list)

    async def action_run_screen_action(self, screen_id: str, action: str) -> None:
        self.action_show_screen(screen_id)
        await self.run_action(action, self.active_panes)

    def action_filter_flips(self, flip_kind: str) -> None:
        self.action_show_screen("compare")
        self.query_one(CompareScreen).flips_pane.set_filter(flip_kind)
        self.active_panes.show_tab(FLIPS_TAB)

    def action_create_session(self) -> None:
        session_files.create_session(self.state)

    def action_open_session(self) -> None:
        session_files.open_session(self.state)

    def action_open_example(self, example_name: str) -> None:
        session_files.open_example(self.state, example_name)

    def action_save_session(self) -> None:
        session_files.save_session(self.state)

    def action_save_session_as(self) -> None:
        session_files.save_session_as(self.state)

    def action_write_back_rows(self) -> None:
        session_files.write_back_rows(self.state)

    def action_edit_document(self) -> None:
        documents.edit_document(self.state)

    def action_load_document(self) -> None:
        documents.load_document(self.state)

    def action_toggle_setting(self, key: str) -> None:
        documents.toggle_setting(self.state, key)

    def action_show_next_call(self) -> None:
        for call_view in self.screen.query(CallView):
            call_view.action_show_next_call()

    def action_edit_text(self) -> None:
        external_editor.edit_focused_text(self.state)

    def action_edit_session(self) -> None:
        external_editor.edit_session(self.state)

    def action_select_model(self) -> None:
        model_picker.select_model(self.state)

    def action_select_device(self) -> None:
        model_picker.select_device(self.state)

    def action_show_settings(self) -> None:
        self.push_screen(SettingsDrawer())

    def action_command_palette(self) -> None:
        commands = [command for command in COMMANDS if self._is_action_enabled(command.action_name)]
        self.push_screen(
            CommandPalette(commands, self.active_panes.id, self.preferences.keys_by_command, self.run_action)
        )

    def action_change_theme(self) -> None:
        themes = {self.theme: Suggestion(self.theme, "in use")}
        themes |= {name: Suggestion(name) for name in self.preferences.themes if name != self.theme}
        self.push_screen(Menu("Theme", themes, partial(setattr, self, "theme")))

    def action_show_help(self) -> None:
        self.push_screen(HelpDialog(self.active_panes.id or "", self.preferences.keys_by_command))

    async def action_quit(self) -> None:
        session_files.confirm_unsaved_changes(self.state, self.exit)
