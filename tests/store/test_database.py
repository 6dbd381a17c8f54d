"""Opening and migrating a store."""

import sqlite3
import subprocess
import sys

import pytest
from sqlite_utils import Database

from workbench.errors import InputError
from workbench.store.database import Store

PROCESS_COUNT = 8


def write_newer_store(path):
    migration = {"migration_set": "workbench", "name": "later", "applied_at": ""}
    Database(Store(path).path).table("_sqlite_migrations").insert(migration)


def write_text_file(path):
    path.write_text("my notes " * 100)


def write_foreign_database(path):
    sqlite3.connect(path).execute("CREATE TABLE runs (other_column)")


def test_store_is_private_and_not_in_wal_mode(tmp_path):
    store = Store(tmp_path / "store.db")
    assert store.path.stat().st_mode & 0o077 == 0
    assert Database(store.path).journal_mode == "delete"


def test_migrations_are_recorded_under_their_released_names(tmp_path):
    rows = Store(tmp_path / "store.db").execute("SELECT name FROM _sqlite_migrations ORDER BY rowid LIMIT 4")
    assert [name for (name,) in rows] == [
        "create_tables",
        "remember_searches_and_paces",
        "drop_results_of_empty_identity",
        "drop_replies_without_reasoning_markers",
    ]


@pytest.mark.subprocess
def test_concurrent_processes_create_the_same_store(tmp_path):
    command = [sys.executable, "-m", "workbench", "runs", "--json", "--db", tmp_path / "store.db"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(PROCESS_COUNT)]
    assert [process.communicate()[0] for process in processes] == [b"[]\n"] * PROCESS_COUNT


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (write_newer_store, "newer workbench"),
        (write_text_file, "not a database"),
        (write_foreign_database, "another program"),
    ],
)
def test_newer_or_foreign_file_is_rejected_unmodified(tmp_path, write_file, message):
    path = tmp_path / "store.db"
    write_file(path)
    original_content = path.read_bytes()
    with pytest.raises(InputError, match=message):
        Store(path)
    assert path.read_bytes() == original_content
