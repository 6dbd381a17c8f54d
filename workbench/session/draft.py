"""A session that is being edited. Each edit is validated when it is made, and can be undone."""

import time
from collections.abc import Callable
from pathlib import Path

from workbench.config.dotted_keys import RawConfig, flatten_config, set_dotted_keys
from workbench.data.row_edits import StaleRowsError, expand_row_entries
from workbench.errors import InputError
from workbench.experiment.holdout_digests import DIGESTS_KEY, HOLDOUT_KEY, get_holdout_settings
from workbench.experiment.validation import validate_experiment
from workbench.session import loader
from workbench.session.holdout_tracking import build_tracked_experiment
from workbench.session.paths import rebase_paths
from workbench.session.toml_writer import format_session
from workbench.session.write_back import FileRewrite, plan_rewrite
from workbench.utils.file_io import read_text, write_bytes
from workbench.utils.toml_parser import parse_toml

UNDO_MERGE_SECONDS = 1.5  # edits to one field at shorter intervals are one undo step


class Draft:
    def __init__(self, path: Path) -> None:
        self.text = read_text(path)
        with loader.prefix_errors(path):
            self.raw_config = parse_toml(self.text)
            self.experiment = build_tracked_experiment(path.resolve(), self.raw_config)
        self.saved_config = self.raw_config
        self.undo_stack: list[RawConfig] = []
        self.redo_stack: list[RawConfig] = []
        self._last_typed_field: str | None = None
        self._last_edit_time = 0.0
        self._stale_resolutions: dict[str, bool] = {}
        """For each key whose `StaleRowsError` is being resolved, the value of `keep`."""

    @property
    def path(self) -> Path:
        return self.experiment.path

    @property
    def is_modified(self) -> bool:
        return self.raw_config != self.saved_config

    @property
    def has_changed_on_disk(self) -> bool:
        try:
            return self.path.exists() and read_text(self.path) != self.text
        except InputError:
            return True

    def set_values(self, changes: RawConfig, typed_field: str | None = None) -> None:
        """Apply `changes`, by dotted key, atomically.

        `typed_field` identifies the text field that the edit comes from. Such an edit is not validated.
        """
        raw_config = set_dotted_keys(self.raw_config, changes)
        if isinstance(changes.get(HOLDOUT_KEY), list) and not changes.get(DIGESTS_KEY):
            # New indices refer to the current row order.
            experiment = self.experiment.copy_with_config(raw_config)
            validate_experiment(experiment)
            raw_config = set_dotted_keys(raw_config, get_holdout_settings(experiment))
        if raw_config == self.raw_config:
            return
        previous_config = self.raw_config
        if typed_field or changes.keys() == {"position"}:
            # `raw_config` can list the holdout by the indices that its rows had before the file was reordered.
            current_config = set_dotted_keys(raw_config, get_holdout_settings(self.experiment) | changes)
            self.experiment = self.experiment.rebuild_without_validation(current_config)
            self.raw_config = raw_config
        else:
            self._apply_config(raw_config)
        now = time.monotonic()
        is_same_field = bool(typed_field) and typed_field == self._last_typed_field
        if not is_same_field or now - self._last_edit_time > UNDO_MERGE_SECONDS:
            self.undo_stack.append(previous_config)
        self.redo_stack = []
        self._last_typed_field = typed_field
        self._last_edit_time = now

    def replace_config(self, raw_config: RawConfig) -> None:
        """Replace all settings, as one undo step."""
        previous_config = self.raw_config
        if raw_config != previous_config:
            self._apply_config(raw_config)
            self.undo_stack.append(previous_config)
            self.redo_stack = []
            self._last_typed_field = None

    def reload(self, text: str, merged_config: RawConfig) -> None:
        """Accept `text` as the file's new content. `merged_config` is its settings combined with the unsaved edits."""
        with loader.prefix_errors(self.path):
            self.replace_config(merged_config)
        self.saved_config = parse_toml(text)
        self.text = text

    def undo(self) -> None:
        self._restore_state(self.undo_stack, self.redo_stack)

    def redo(self) -> None:
        self._restore_state(self.redo_stack, self.undo_stack)

    def reload_data(self) -> None:
        """Read the data files again if they have changed."""
        self._apply_config(self.raw_config, reload_files=True)

    def save(self, path: Path | None = None) -> None:
        path = (path or self.path).resolve()
        is_same_directory = path.parent == self.path.parent
        if not is_same_directory:
            self.reload_data()
        raw_config, *history = self._prepare_for_saving(
            [self.raw_config, *self.undo_stack, *self.redo_stack], path.parent
        )
        text = format_session(raw_config, self.text)
        experiment = build_tracked_experiment(path, raw_config, self.experiment if is_same_directory else None)
        write_bytes(path, text.encode())
        self.experiment = experiment
        self.text = text
        self.raw_config = raw_config
        self.saved_config = raw_config
        undo_count = len(self.undo_stack)
        self.undo_stack = history[:undo_count]
        self.redo_stack = history[undo_count:]

    def plan_write_back(self) -> dict[str, FileRewrite]:
        """The rewrite of each data file that has row edits, by section. Nothing is written."""
        self.reload_data()
        experiment = self.experiment
        sources = {"demos": experiment.session.demos, "queries": experiment.session.queries}
        paths = {
            section: experiment.resolve_path(source.file).resolve()
            for section, source in sources.items()
            if source.file
        }
        edited_sections = [section for section in paths if sources[section].digest]
        if edited_sections and len(set(paths.values())) < len(paths):
            raise InputError("Demos and queries come from the same file, so their edits stay in the session.")
        rewrites = {}
        for section in edited_sections:
            source = sources[section]
            entries = expand_row_entries(section, source, experiment.load_file(source.table_name))
            rewrites[section] = plan_rewrite(paths[section], experiment, source, entries)
        return rewrites

    def write_back(self) -> None:
        """Write the row edits to the data files. The session is saved too, since its row ranges are then stale."""
        for section, rewrite in self.plan_write_back().items():
            rewrite.apply_edits()
            self.raw_config = set_dotted_keys(self.raw_config, {f"{section}.rows": None, f"{section}.digest": None})
        self.undo_stack = []
        self.redo_stack = []
        self.reload_data()
        self.save()

    def resolve_stale_rows(self, key: str, retry_operation: Callable[[], object], *, keep: bool) -> None:
        """Call `retry_operation`, and resolve its `StaleRowsError` for `key` with the resolution `keep` selects."""
        self._stale_resolutions[key] = keep
        try:
            retry_operation()
        finally:
            del self._stale_resolutions[key]

    def _prepare_for_saving(self, states: list[RawConfig], directory: Path) -> list[RawConfig]:
        """Rebase each state's paths on `directory`. States with the current holdout also receive its digests."""
        settings = get_holdout_settings(self.experiment)
        current_holdout_state = _get_holdout_state(self.raw_config)
        tracked_states = (
            set_dotted_keys(raw_config, settings)
            if _get_holdout_state(raw_config) == current_holdout_state
            else raw_config
            for raw_config in states
        )
        return [rebase_paths(raw_config, self.path.parent, directory) for raw_config in tracked_states]

    def _apply_config(self, raw_config: RawConfig, *, reload_files: bool = False) -> None:
        """Validate `raw_config` and make it current. Unless `reload_files` is true, loaded files are reused."""
        try:
            self.experiment = build_tracked_experiment(self.path, raw_config, None if reload_files else self.experiment)
        except StaleRowsError as error:
            if error.key not in self._stale_resolutions:
                raise
            _, changes = error.resolutions[self._stale_resolutions[error.key]]
            self._apply_config(set_dotted_keys(raw_config, changes), reload_files=reload_files)
        else:
            self.raw_config = raw_config

    def _restore_state(self, source_stack: list[RawConfig], target_stack: list[RawConfig]) -> None:
        """Apply the top of `source_stack`, and push the replaced settings onto `target_stack`."""
        if source_stack:
            previous_config = self.raw_config
            self._apply_config(source_stack[-1])
            source_stack.pop()
            target_stack.append(previous_config)
            self._last_typed_field = None


def _get_holdout_state(raw_config: RawConfig) -> list[object]:
    """The settings that decide which rows a listed holdout refers to."""
    flat_config = flatten_config(raw_config)
    return [flat_config.get(key) for key in (HOLDOUT_KEY, DIGESTS_KEY, "queries.file", "queries.rows")]
