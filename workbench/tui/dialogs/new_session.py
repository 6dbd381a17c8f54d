"""The dialog that shows the settings detected for a data file, and creates a session from them."""

import itertools
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.markup import escape
from textual.widgets import Button, Input, Select, Static

from workbench.config.dotted_keys import RawConfig, format_value, parse_override, parse_value
from workbench.config.schema import get_allowed_values
from workbench.data.cells import get_cell, list_paths
from workbench.data.table import format_cell
from workbench.errors import AmbiguousDataError, InputError
from workbench.experiment.validation import build_experiment
from workbench.report.formatting import escape_control_characters, truncate_to_line
from workbench.report.messages.overview import describe_session
from workbench.report.tables.layout import Column
from workbench.session.detection import DatasetSpec, build_session_config, infer_dataset_spec
from workbench.session.loader import create_session_file
from workbench.tui.dialogs.base import ConfirmDialog, Dialog
from workbench.tui.state.app_state import AppState, get_app_state
from workbench.tui.widgets.row_list import CheckboxList, RowList, TableList
from workbench.utils.paths import expand_user_path

PREVIEW_ROW_COUNT = 3
PATH_SAMPLE_ROW_COUNT = 20
MAX_DESCRIPTION_WIDTH = 40
MAX_CELL_WIDTH = 60

CreatedCallback = Callable[[Path], object]


def open_new_session_dialog(state: AppState, requested_spec: DatasetSpec, on_created: CreatedCallback) -> None:
    """Read the data in the background, prompt for each ambiguous setting, and then open the dialog."""

    def infer_spec() -> DatasetSpec | AmbiguousDataError:
        try:
            return infer_dataset_spec(requested_spec)
        except AmbiguousDataError as error:
            return error

    def show_result(result: DatasetSpec | AmbiguousDataError) -> None:
        if isinstance(result, AmbiguousDataError):
            _prompt_for_setting(state, requested_spec, result, on_created)
        else:
            state.app.push_screen(NewSessionDialog(requested_spec, result, _find_unused_path(result), on_created))

    state.run_in_background(f"Reading {requested_spec.queries}", infer_spec, show_result)


def _prompt_for_setting(
    state: AppState, requested_spec: DatasetSpec, error: AmbiguousDataError, on_created: CreatedCallback
) -> None:
    choices = {}
    for value, description in error.candidates.items():
        spec = replace(requested_spec, settings=requested_spec.settings | {error.key: parse_value(error.key, value)})
        label = f"{value} ({truncate_to_line(description, MAX_DESCRIPTION_WIDTH)})" if description else value
        choices[escape(truncate_to_line(label))] = partial(open_new_session_dialog, state, spec, on_created)
    state.app.push_screen(ConfirmDialog(f"Choose {error.key}", error.cause, choices))


def _find_unused_path(spec: DatasetSpec) -> Path:
    source_path = Path(re.split(r"[#~]", spec.queries)[0])
    stem = re.sub(r"\W+", "-", source_path.stem)
    paths = (Path(f"{stem}-{number}.toml" if number > 1 else f"{stem}.toml") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


class NewSessionDialog(Dialog):
    BINDINGS = [Binding("ctrl+s", "submit_form", show=False)]
    AUTO_FOCUS = "#create"

    def __init__(
        self, requested_spec: DatasetSpec, inferred_spec: DatasetSpec, default_path: Path, on_created: CreatedCallback
    ) -> None:
        super().__init__()
        self.requested_spec = requested_spec
        self.inferred_spec = inferred_spec
        self.default_path = default_path
        self.created_callback = on_created
        self.table = inferred_spec.load_table()
        cell_paths = [*inferred_spec.inputs, inferred_spec.gold, *list_paths(self.table.rows[:PATH_SAMPLE_ROW_COUNT])]
        nested_columns = [path for path in cell_paths if path and path not in self.table.columns]
        self.columns = list(dict.fromkeys([*nested_columns, *self.table.columns]))
        self._previewed_spec: DatasetSpec | None = None

    def compose(self) -> ComposeResult:
        spec = self.inferred_spec
        gold_options = [(Content("none"), ""), *((Content(truncate_to_line(name)), name) for name in self.columns)]
        kind_options = [(kind, kind) for kind in get_allowed_values("task.kind")]
        with self.compose_frame(f"New session from {self.table.name}", "tab next  space tick  ^s create  esc cancel"):
            yield TableList()
            with Horizontal(id="detected-settings"):
                with Vertical():
                    yield Static("Show the model", classes="field-name")
                    yield CheckboxList(self.columns, spec.inputs)
                with Vertical():
                    yield Static("Right answers", classes="field-name")
                    yield Select(gold_options, value=spec.gold or "", allow_blank=False, compact=True, id="gold")
                    yield Static("Task", classes="field-name")
                    yield Select(kind_options, value=spec.kind or "short", allow_blank=False, compact=True, id="kind")
                    yield Static("Save as", classes="field-name")
                    yield Input(escape_control_characters(str(self.default_path)), compact=True, id="path")
            with Horizontal(classes="setting"):
                yield Static("Settings (KEY=VALUE)", classes="field-name")
                settings = _format_settings(self.requested_spec.settings)
                yield Input(settings, placeholder="queries.header=false task.missing=-,?", compact=True, id="settings")
            with VerticalScroll(can_focus=False):
                yield Static(id="overview", classes="description")
            yield Static(classes="error-message")
            with Horizontal(classes="buttons"):
                yield Button("Create", action="screen.submit_form", compact=True, id="create")
                yield Button("Cancel", action="screen.close_dialog", compact=True)

    def on_mount(self) -> None:
        self.query_one(TableList).can_focus = False
        self.update_preview()

    @on(RowList.Selected)
    @on(Select.Changed)
    def update_preview(self) -> None:
        spec = self._read_form_spec()
        if spec != self._previewed_spec:
            self._previewed_spec = spec
            self._update_table(spec)
            self._update_overview(spec)

    def on_input_submitted(self) -> None:
        self.action_submit_form()

    def action_submit_form(self) -> None:
        self.apply_and_dismiss(self._create_session)

    def _update_table(self, spec: DatasetSpec) -> None:
        """List the input and gold columns of `spec` first. The other columns are hidden from the right to fit."""
        rows = self.table.rows[:PREVIEW_ROW_COUNT]
        used_columns = [*spec.inputs, spec.gold] if spec.gold else list(spec.inputs)
        columns = []
        for index, name in enumerate(dict.fromkeys([*used_columns, *self.columns])):
            is_used = name in used_columns
            style = "" if is_used else "dim"
            cells = [Text(truncate_to_line(format_cell(get_cell(row, name)), MAX_CELL_WIDTH), style) for row in rows]
            hide_priority = 0 if is_used else index + 1
            columns.append(Column(truncate_to_line(name), cells, hide_priority, is_numeric=False))
        self.query_one(TableList).show_table(columns)

    def _update_overview(self, spec: DatasetSpec) -> None:
        overview = self.query_one("#overview", Static)
        try:
            config = self._build_config(spec, self.default_path)
            lines = describe_session(build_experiment(self.default_path.resolve(), config))
        except InputError as error:
            overview.update(Text(escape_control_characters(str(error)), get_app_state(self).palette["bad"]))
        else:
            overview.update(Text(escape_control_characters("\n".join(lines))))

    def _read_form_spec(self) -> DatasetSpec:
        spec = self.inferred_spec
        checked_columns = self.query_one(CheckboxList).checked_labels
        inputs = tuple(name for name in dict.fromkeys([*spec.inputs, *self.columns]) if name in checked_columns)
        gold = str(self.query_one("#gold", Select).value)
        kind = str(self.query_one("#kind", Select).value)
        # The `Select` widgets were initialised from `task.gold` and `task.kind`, and override those settings.
        settings = {key: value for key, value in spec.settings.items() if key not in ("task.gold", "task.kind")}
        return replace(spec, inputs=inputs, gold=gold, kind=kind, settings=settings)

    def _build_config(self, spec: DatasetSpec, path: Path) -> dict[str, object]:
        if not spec.inputs:
            raise InputError("Select at least one input column.")
        experiment = get_app_state(self).experiment
        model_path = experiment.resolve_path(experiment.session.model)
        model_name = str(model_path) if model_path.exists() else experiment.session.model
        return build_session_config(spec.with_defaults({"model": model_name}), path)

    def _create_session(self) -> None:
        """If the settings field has changed, reopen the dialog instead, because the columns may have changed too."""
        state = get_app_state(self)
        settings = _parse_settings(self.query_one("#settings", Input).value)
        if settings != self.requested_spec.settings:
            requested_spec = replace(self.requested_spec, settings=settings)
            infer_dataset_spec(requested_spec)  # raises any error while the dialog is still open
            self.app.call_later(open_new_session_dialog, state, requested_spec, self.created_callback)
            return
        path = expand_user_path(self.query_one("#path", Input).value.strip().removesuffix(".toml") + ".toml")
        if path.exists():
            raise InputError(f"{path} exists. Choose another name.")
        spec = self._read_form_spec()
        try:
            create_session_file(path, self._build_config(spec, path))
        except AmbiguousDataError as error:
            requested_spec = replace(spec, settings=self.requested_spec.settings)
            self.app.call_later(_prompt_for_setting, state, requested_spec, error, self.created_callback)
        else:
            self.app.call_later(self.created_callback, path)


def _format_settings(settings: RawConfig) -> str:
    return shlex.join(f"{key}={format_value(value)}" for key, value in settings.items())


def _parse_settings(text: str) -> RawConfig:
    try:
        return dict(map(parse_override, shlex.split(text)))
    except ValueError as error:
        raise InputError(f"The settings are not KEY=VALUE pairs: {error}.") from error
