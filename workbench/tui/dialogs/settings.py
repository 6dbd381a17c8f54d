"""The settings drawer, generated from the session schema."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalGroup, VerticalScroll
from textual.timer import Timer
from textual.widgets import Button, Input, Select, Static

from workbench.config.arms import get_swept_keys
from workbench.config.dotted_keys import (
    TEXT_KEYS,
    RawConfig,
    add_dependent_changes,
    format_value,
    get_dotted_key,
    parse_value,
)
from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, get_allowed_values, list_keys
from workbench.tui.dialogs.base import Dialog
from workbench.tui.state.app_state import get_app_state

# Mounting every field takes about a second, so the fields that match the filter are mounted in batches.
MOUNT_BATCH_SIZE = 8
MOUNT_INTERVAL_SECONDS = 0.1


def list_drawer_keys() -> list[str]:
    excluded_keys = list_keys(Trait.DEDICATED_EDITOR)
    return [key for key in FIELDS if key not in excluded_keys and len(get_allowed_values(key)) != 1]


class SettingField(VerticalGroup):
    def __init__(self, key: str, initial_text: str, *, is_swept: bool) -> None:
        super().__init__()
        self.key = key
        self.initial_text = initial_text
        self.is_swept = is_swept

    def compose(self) -> ComposeResult:
        with Horizontal(classes="setting"):
            yield Static(self.key, classes="field-name")
            yield self._create_control().add_class("setting-value")
        description = (FIELDS[self.key].description or "").replace("`", "")
        if self.is_swept:
            description += " A run compares its values."
        yield Static(Text(description), classes="description")

    def matches_filter(self, filter_text: str) -> bool:
        searchable_text = f"{self.key} {FIELDS[self.key].description} {get_allowed_values(self.key)}".lower()
        return all(word in searchable_text for word in filter_text.lower().split())

    def get_changes(self) -> RawConfig:
        control = self.query_one(".setting-value")
        assert isinstance(control, Input | Select)
        text = str(control.value).strip()
        if text == self.initial_text:
            return {}
        return {self.key: parse_value(self.key, text) if text or self.key in TEXT_KEYS else None}

    def _create_control(self) -> Input | Select[str]:
        field = FIELDS[self.key]
        allowed_values = ["false", "true"] if field.annotation is bool else get_allowed_values(self.key)
        if not allowed_values:
            placeholder = "empty" if self.key in TEXT_KEYS else "default"
            return Input(self.initial_text, name=self.key, placeholder=placeholder, compact=True)
        options = [(Text(value), value) for value in dict.fromkeys([*allowed_values, self.initial_text]) if value]
        if field.default is None:
            options.insert(0, (Text("default"), ""))
        return Select(options, value=self.initial_text, name=self.key, allow_blank=False, compact=True)


class SettingsDrawer(Dialog):
    BINDINGS = [Binding("ctrl+s", "submit_form", show=False), Binding("f9", "close_dialog", show=False)]

    def __init__(self) -> None:
        super().__init__()
        session = get_app_state(self).experiment.session
        swept_keys = get_swept_keys(session)
        self.fields = [
            SettingField(key, format_value(get_dotted_key(session, key)), is_swept=key in swept_keys)
            for key in list_drawer_keys()
        ]
        self.filter_input = Input(placeholder="Type to find a setting", compact=True, id="settings-filter")
        self.field_container = VerticalScroll(*self.fields[:MOUNT_BATCH_SIZE], can_focus=False)
        self._mount_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        with self.compose_frame("Settings", "tab next  ^s apply  esc cancel"):
            yield self.filter_input
            yield self.field_container
            yield Static(classes="error-message")
            with Horizontal(classes="buttons"):
                yield Button("Apply", action="screen.submit_form", compact=True)
                yield Button("Cancel", action="screen.close_dialog", compact=True)

    def on_mount(self) -> None:
        self._mount_timer = self.set_interval(MOUNT_INTERVAL_SECONDS, lambda: self.call_later(self._mount_next_batch))

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is not self.filter_input:
            return
        for field in self.fields:
            field.display = field.matches_filter(event.value)
        if self._mount_timer:
            self._mount_timer.reset()

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.filter_input:
            await self._mount_next_batch()
            self.focus_next()
        else:
            self.action_submit_form()

    def action_submit_form(self) -> None:
        self.apply_and_dismiss(self._apply_changes)

    async def _mount_next_batch(self) -> None:
        if not self.is_current:
            return
        unmounted_fields = [field for field in self.fields if field.display and not field.parent]
        for field in unmounted_fields[:MOUNT_BATCH_SIZE]:
            preceding_fields = self.fields[: self.fields.index(field)]
            mounted_count = sum(1 for preceding_field in preceding_fields if preceding_field.parent is not None)
            await self.field_container.mount(field, after=mounted_count - 1)

    def _apply_changes(self) -> None:
        """Apply all changes as one edit, because a new data file may be valid only with new column names."""
        changes: RawConfig = {}
        for field in self.fields:
            if field.is_mounted:
                changes |= field.get_changes()
        state = get_app_state(self)
        state.draft.set_values(add_dependent_changes(state.draft.raw_config, changes))
        state.notify_changed()
