"""Write unsaved edits to a recovery file, restore them after a crash, and merge external changes to the session."""

import os
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workbench.config.dotted_keys import RawConfig
from workbench.data.row_edits import StaleRowsError
from workbench.errors import InputError
from workbench.report.formatting import escape_control_characters, format_list
from workbench.session.draft import Draft
from workbench.session.merge import merge_configs
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.state.app_state import AppState
from workbench.tui.state.recovery_files import RecoveryFile, read_recovery_file
from workbench.utils.file_io import read_text, write_bytes
from workbench.utils.hashing import compute_digest
from workbench.utils.paths import get_writable_data_directory
from workbench.utils.toml_parser import parse_toml

AUTOSAVE_DELAY_SECONDS = 0.3
FILE_POLL_SECONDS = 1


class DraftSnapshot(NamedTuple):
    path: Path
    unsaved_config: RawConfig | None


class FileVersion(NamedTuple):
    path: Path
    mtime_ns: int
    size: int


class AutosaveManager:
    """Each running app has one recovery file in the user's data directory."""

    def __init__(self, state: AppState) -> None:
        self.state = state
        self.directory = get_writable_data_directory() / "drafts"
        self.recovery_path = self.directory / f"{socket.gethostname()}-{os.getpid()}-{id(self)}.json"
        self._draft: Draft | None = None
        self._written_snapshot: DraftSnapshot | None = None
        self._discarded_snapshot: DraftSnapshot | None = None
        self._session_file_version: FileVersion | None = None

    def start_autosave(self) -> None:
        app = self.state.app
        self.directory.mkdir(exist_ok=True)
        self.state.draft_signal.subscribe(app, lambda _: self._handle_draft_change(), immediate=True)
        self.state.edits_discarded_signal.subscribe(app, lambda _: self._discard_recovery_file(), immediate=True)
        app.set_interval(FILE_POLL_SECONDS, self._poll_session_file)

    def write_recovery_file(self, *, is_closed: bool = False) -> None:
        """`is_closed` marks the file as safe to recover on any host."""
        draft = self.state.draft
        snapshot = _create_snapshot(draft)
        if snapshot == self._discarded_snapshot:
            return
        self._discarded_snapshot = None
        has_changed = snapshot != self._written_snapshot
        self._written_snapshot = snapshot
        if not draft.is_modified:
            self.recovery_path.unlink(missing_ok=True)
        # `recovery_path` is missing if the user has recovered it on another host.
        elif has_changed or is_closed or not self.recovery_path.exists():
            recovery = RecoveryFile(
                session_path_digest=compute_digest(str(draft.path)),
                hostname=socket.gethostname(),
                pid=os.getpid(),
                saved_config=draft.saved_config,
                edited_config=draft.raw_config,
                is_closed=is_closed,
            )
            write_bytes(self.recovery_path, recovery.encode_json())

    def _discard_recovery_file(self) -> None:
        self._discarded_snapshot = _create_snapshot(self.state.draft)
        self.recovery_path.unlink(missing_ok=True)

    def _handle_draft_change(self) -> None:
        if self._draft is not self.state.draft:
            self._draft = self.state.draft
            self._session_file_version = None
            self._discarded_snapshot = None
            self.state.app.call_later(self._recover_unsaved_edits)
        self.state.app.set_timer(AUTOSAVE_DELAY_SECONDS, self._try_write_recovery_file)

    def _try_write_recovery_file(self) -> None:
        try:
            self.write_recovery_file()
        except InputError as error:
            self.state.show_error(f"The recovery file for unsaved edits cannot be written. {error}")

    def _recover_unsaved_edits(self) -> None:
        draft = self.state.draft
        path_digest = compute_digest(str(draft.path))
        for path in sorted(self.directory.glob("*.json")):
            if path == self.recovery_path:
                continue
            try:
                recovery = read_recovery_file(path)
            except InputError as error:
                self.state.show_error(str(error))
                continue
            if not recovery or recovery.session_path_digest != path_digest or recovery.is_open_locally:
                continue
            restore_edits = partial(self.state.apply_edit, partial(self._restore_edits, draft, path, recovery))
            if recovery.may_be_open_remotely:
                self._confirm_remote_recovery(recovery.hostname, restore_edits)
            else:
                restore_edits()

    def _confirm_remote_recovery(self, hostname: str, restore_edits: Callable[[], object]) -> None:
        message = (
            f"{self.state.draft.path.name} has unsaved edits on the host {hostname}. It may still be open there. "
            "Recover them only if that app has crashed."
        )
        choices: dict[str, Callable[[], object]] = {"Leave them": lambda: None, "Recover them here": restore_edits}
        self.state.app.push_screen(ConfirmDialog("Unsaved edits on another host", message, choices))

    def _restore_edits(self, draft: Draft, path: Path, recovery: RecoveryFile) -> None:
        try:
            merged_config, _ = merge_configs(recovery.saved_config, recovery.edited_config, draft.raw_config)
            draft.replace_config(merged_config)
        except StaleRowsError:
            raise
        except InputError as error:
            raise InputError(f"The unsaved edits in {path} cannot be restored: {error}") from error
        self.write_recovery_file()
        path.unlink(missing_ok=True)
        self.state.app.notify("Your unsaved edits were restored. Ctrl+Z reverts them.")

    def _poll_session_file(self) -> None:
        if not self.state.has_open_modal:
            # `stat` can block on a network file system, so it runs on the store thread.
            self.state.store_worker.submit_job(
                lambda _: _get_file_version(self.state.draft.path), self._merge_external_changes
            )

    def _merge_external_changes(self, version: FileVersion | None) -> None:
        draft = self.state.draft
        if version in (None, self._session_file_version) or self.state.has_open_modal:
            return
        self._session_file_version = version
        try:
            disk_text = read_text(draft.path)
            if disk_text == draft.text:
                return
            disk_config = parse_toml(disk_text)
        except InputError as error:
            self.state.show_error(f"{draft.path.name} changed on disk, but cannot be read: {error}")
            return

        def apply_merge(*, prefer_draft: bool) -> None:
            merged_config, _ = merge_configs(
                draft.saved_config, draft.raw_config, disk_config, prefer_local=prefer_draft
            )
            if self.state.apply_edit(partial(draft.reload, disk_text, merged_config)):
                notification = escape_control_characters(f"Merged the external changes to {draft.path.name}.")
                self.state.app.notify(notification, markup=False, timeout=3)

        _, conflicting_keys = merge_configs(draft.saved_config, draft.raw_config, disk_config)
        if not conflicting_keys:
            apply_merge(prefer_draft=True)
            return
        message = (
            f"{draft.path.name} was changed by another program, "
            f"and you have both changed {format_list(conflicting_keys)}."
        )
        choices = {
            "Keep mine": partial(apply_merge, prefer_draft=True),
            "Take theirs": partial(apply_merge, prefer_draft=False),
        }
        self.state.app.push_screen(ConfirmDialog("Changed on disk", message, choices))


def _create_snapshot(draft: Draft) -> DraftSnapshot:
    return DraftSnapshot(draft.path, draft.raw_config if draft.is_modified else None)


def _get_file_version(path: Path) -> FileVersion | None:
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return FileVersion(path, stat_result.st_mtime_ns, stat_result.st_size)
