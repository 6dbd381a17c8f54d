"""Measuring the response cache, and deleting cached results and unreferenced data."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.store import runs
from workbench.store.database import Store
from workbench.store.maintenance import delete_orphaned_predictions, lock_for_maintenance

ROWS_PER_STEP = 100
CONTENTS_PER_STEP = 10
FRAGMENTS_IN_USE = """
    SELECT DISTINCT node.atom FROM predictions, json_tree(calls) AS node
    WHERE predictions.id > ? AND predictions.id <= ? AND node.type = 'integer'
"""
CONTENTS_IN_USE = """
    SELECT experiment FROM runs
    UNION SELECT file.value FROM runs JOIN contents ON digest = experiment, json_each(contents.json, '$.files') AS file
    UNION SELECT file.value FROM previews, json_each(previews.experiment, '$.files') AS file
    UNION SELECT json_extract(model_record.value, '$.template')
        FROM runs, json_each(log, '$.models') AS model_record
        WHERE json_extract(model_record.value, '$.template') IS NOT NULL
"""


class CacheUsage(NamedTuple):
    model: str
    result_count: int
    size_bytes: int
    newest_date: str


def get_cache_usage(store: Store) -> list[CacheUsage]:
    statement = """
        SELECT model, count(*), sum(length(key) + length(reply)), max(created) FROM results
        GROUP BY model ORDER BY model
    """
    return [
        CacheUsage(model=model, result_count=result_count, size_bytes=size_bytes, newest_date=newest_date)
        for model, result_count, size_bytes, newest_date in store.execute(statement).fetchall()
    ]


def prune_store(store: Store, model_filter: str = "", min_age_days: int = 0) -> int:
    """Delete cached results, and the prompts and data of deleted runs. Return the number of results deleted."""
    with lock_for_maintenance(store):
        store.execute("PRAGMA secure_delete = FAST")  # overwrites deleted content in pages that remain in use
        deleted_counts: list[int] = []
        store.write_in_batches(map(deleted_counts.append, _delete_results(store, model_filter, min_age_days)))
        delete_orphaned_predictions(store)
        store.write_in_batches(_delete_unused_fragments(store))
        store.write_in_batches(_delete_unused_contents(store))
        _shrink_file(store)
    return sum(deleted_counts)


def _delete_results(store: Store, model_filter: str, min_age_days: int) -> Iterator[int]:
    """Yield the number of rows deleted from each range of keys."""
    select_range_end = "SELECT max(key) FROM (SELECT key FROM results WHERE key > ? ORDER BY key LIMIT ?)"
    delete_range = """
        DELETE FROM results WHERE key > ? AND key <= ?
        AND instr(lower(model), lower(?)) AND julianday('now') - julianday(created) >= ?
    """
    start_key = ""
    while end_key := store.execute(select_range_end, [start_key, ROWS_PER_STEP]).fetchone()[0]:
        yield store.execute(delete_range, [start_key, end_key, model_filter, min_age_days]).rowcount
        start_key = end_key


def _delete_unused_fragments(store: Store) -> Iterator[None]:
    """Mark and sweep. A running run may reuse a fragment, so new predictions are marked before each deletion."""
    select_range_end = "SELECT max(id) FROM (SELECT id FROM predictions WHERE id > ? ORDER BY id LIMIT ?)"
    select_fragments = "SELECT id FROM pieces WHERE id > ? ORDER BY id LIMIT ?"
    used_ids: set[int] = set()
    marked_id = 0
    swept_id = 0
    while True:
        if end_id := store.execute(select_range_end, [marked_id, ROWS_PER_STEP]).fetchone()[0]:
            used_ids.update(fragment_id for (fragment_id,) in store.execute(FRAGMENTS_IN_USE, [marked_id, end_id]))
            marked_id = end_id
        elif rows := store.execute(select_fragments, [swept_id, ROWS_PER_STEP]).fetchall():
            store.execute_many("DELETE FROM pieces WHERE id = ?", (row for row in rows if row[0] not in used_ids))
            swept_id = rows[-1][0]
        else:
            return
        yield


def _delete_unused_contents(store: Store) -> Iterator[None]:
    select_unused = f"SELECT digest FROM contents WHERE digest NOT IN ({CONTENTS_IN_USE}) LIMIT ?"
    while store.execute(f"DELETE FROM contents WHERE digest IN ({select_unused})", [CONTENTS_PER_STEP]).rowcount:
        yield


def _shrink_file(store: Store) -> None:
    if store.execute("PRAGMA auto_vacuum").fetchone()[0]:
        store.write_in_batches(_release_free_pages(store))
    elif not runs.list_running_runs(store):
        # A store without auto_vacuum needs one VACUUM to enable it, which holds the lock throughout.
        store.execute("PRAGMA auto_vacuum = INCREMENTAL")
        store.execute("VACUUM")


def _release_free_pages(store: Store) -> Iterator[None]:
    while store.execute("PRAGMA freelist_count").fetchone()[0]:
        store.execute("PRAGMA incremental_vacuum(1)").fetchall()
        yield
