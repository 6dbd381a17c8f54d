"""Imports, deletions and pruning, which span several transactions.

A run is visible through its row in `runs`, which an import writes last and a deletion removes first. Predictions
without that row are orphans. One operation holds the maintenance lock at a time, so it may delete every orphan.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.errors import InputError
from workbench.store.database import Store

DELETE_BATCH_SIZE = 200


@contextmanager
def lock_for_maintenance(store: Store) -> Iterator[None]:
    """The kernel releases the lock if the process dies."""
    path = store.path.with_name(f"{store.path.name}.lock")
    try:
        path.touch(mode=0o600)
        file = path.open("ab")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            store.warn(f"Waiting for another import, deletion or pruning in the store {store.path}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def delete_orphaned_predictions(store: Store) -> None:
    """The caller holds the maintenance lock."""
    statement = "SELECT run FROM (SELECT DISTINCT run FROM predictions) WHERE run NOT IN (SELECT id FROM runs)"
    for (run_id,) in store.execute(statement).fetchall():
        store.write_in_batches(_delete_predictions(store, run_id))


def _delete_predictions(store: Store, run_id: int) -> Iterator[None]:
    statement = "DELETE FROM predictions WHERE id IN (SELECT id FROM predictions WHERE run = ? LIMIT ?)"
    while store.execute(statement, [run_id, DELETE_BATCH_SIZE]).rowcount:
        yield
