"""Opening the store. It uses the rollback journal, since WAL is unsafe on the NFS homes of GPU clusters."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

lazy from sqlite_utils import Database, Migrations  # imports pandas, which would double the start-up time

from workbench.errors import InputError, WorkbenchError
from workbench.store.schema import MIGRATIONS
from workbench.utils.paths import create_data_directory
from workbench.utils.serialization import replace_surrogates

# A writer that waits for a reader blocks every new reader, so each lock attempt has a short timeout.
BUSY_TIMEOUT_SECONDS = 0.2
LOCK_WARNING_SECONDS = 2
LOCK_RETRY_SECONDS = 0.8
BATCH_SECONDS = 0.2
BATCH_PAUSE_SECONDS = 0.06  # longer than the interval at which SQLite's busy handler polls
MIGRATION_SET = "workbench"

logger = logging.getLogger(__name__)


class StoreDeletedError(WorkbenchError):
    """The store's path no longer names the file that the connection has open."""


class Store:
    """One connection, for one thread. Outside `write_transaction`, each statement is its own transaction.

    A statement waits for another process's lock without a timeout. After `LOCK_WARNING_SECONDS`, `warn` is called
    once with the reason, and `on_lock_retry` before every further attempt.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        warn: Callable[[str], object] = logger.warning,
        on_lock_retry: Callable[[], object] = lambda: None,
    ) -> None:
        self.path = resolve_store_path(path)
        self.warn = warn
        self.on_lock_retry = on_lock_retry
        self._data_version: int | None = None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._file_status = self.path.stat()
            self.connection = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
            self._apply_migrations()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot open the store {self.path}: {error}. Specify another path with --db.") from error

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        """Lone surrogates in `parameters` are bound as U+FFFD, since SQLite's text is UTF-8."""
        bound_values = [replace_surrogates(value) if isinstance(value, str) else value for value in parameters]
        try:
            if self.connection.in_transaction:
                return self.connection.execute(statement, bound_values)
            return self._execute_when_unlocked(statement, bound_values)
        except sqlite3.OperationalError as error:
            self.check_not_deleted()
            if get_primary_code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise InputError(
                    f"Cannot write to the store {self.path}: {error}. "
                    "Make it and its directory writable, or specify another path with --db."
                ) from error
            raise

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.write_transaction():
            for row in rows:
                self.execute(statement, row)

    @property
    def log_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.log")

    @contextmanager
    def write_transaction(self) -> Iterator[None]:
        """Begin a transaction, or join the open one. The exclusive lock is taken first, so COMMIT never waits."""
        if self.connection.in_transaction:
            yield
            return
        self.execute("BEGIN EXCLUSIVE")
        with self.connection:
            yield

    def write_in_batches(self, steps: Iterator[object]) -> None:
        """Exhaust an iterator that writes. Between its steps, commit and release the lock every `BATCH_SECONDS`."""
        while True:
            with self.write_transaction():
                deadline = time.monotonic() + BATCH_SECONDS
                if all(time.monotonic() < deadline for _ in steps):
                    return
            time.sleep(BATCH_PAUSE_SECONDS)

    def has_changed(self) -> bool:
        """Whether another connection has committed since the previous call."""
        previous_version = self._data_version
        self._data_version = self.execute("PRAGMA data_version").fetchone()[0]
        return bool(previous_version != self._data_version)

    def check_not_deleted(self) -> None:
        try:
            is_same_file = os.path.samestat(self.path.stat(), self._file_status)
        except FileNotFoundError:
            is_same_file = False
        if not is_same_file:
            raise StoreDeletedError(f"The store {self.path} was deleted, moved or replaced while it was in use.")

    def _execute_when_unlocked(self, statement: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        warning_time = time.monotonic() + LOCK_WARNING_SECONDS
        has_warned = False
        while True:
            self.check_not_deleted()
            try:
                return self.connection.execute(statement, parameters)
            except sqlite3.OperationalError as error:
                if get_primary_code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() < warning_time:
                continue
            self.on_lock_retry()
            if not has_warned:
                self.warn(format_lock_warning(self.path))
                has_warned = True
            time.sleep(LOCK_RETRY_SECONDS)

    def _apply_migrations(self) -> None:
        # Tables are read before migration names: a process that creates the tables commits both together.
        table_names = {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        applied_names = self._read_applied_migrations() if "_sqlite_migrations" in table_names else set()
        if applied_names - MIGRATIONS.keys():
            raise InputError(f"The store {self.path} was written by a newer workbench. Upgrade, or use --db.")
        if table_names and not applied_names:
            raise InputError(f"{self.path} is another program's database. Specify another path with --db.")
        if not table_names:
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")  # lets pruning shrink the file in short transactions
        if MIGRATIONS.keys() - applied_names:
            migrations = Migrations(MIGRATION_SET)
            for name, migration in MIGRATIONS.items():
                migrations(name=name)(migration)
            with self.write_transaction():
                migrations.apply(Database(self.connection, execute_plugins=False))

    def _read_applied_migrations(self) -> set[str]:
        """Plain SQL instead of `Migrations.applied`, so that opening an up-to-date store does not import pandas."""
        statement = "SELECT name FROM _sqlite_migrations WHERE migration_set = ?"
        return {name for (name,) in self.execute(statement, [MIGRATION_SET])}


def resolve_store_path(path: Path | None) -> Path:
    configured_path = path or os.environ.get("WORKBENCH_DB")
    return Path(configured_path or create_data_directory() / "workbench.db").expanduser().resolve()


def get_primary_code(error: sqlite3.Error) -> int:
    """The low byte of the extended result code; 0 for an error that the `sqlite3` module itself raised."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def format_lock_warning(path: Path) -> str:
    return f"Waiting for another process to release its lock on the store {path}"
