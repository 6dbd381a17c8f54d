"""The `searched` table: the queries that prompt searches have used.

Its rows are kept when a run is deleted, since the prompt that the run found may have been adopted.
"""

from collections.abc import Iterable

from workbench.store.database import Store


def find_earlier_uses(store: Store, query_keys: Iterable[tuple[str, str]]) -> tuple[int, list[int]]:
    """Return the number of queries that were used under either of their keys, and the ids of the runs that did."""
    used_count = 0
    run_ids: set[int] = set()
    for key_pair in query_keys:
        if rows := store.execute("SELECT run FROM searched WHERE query IN (?, ?)", key_pair).fetchall():
            used_count += 1
            run_ids.update(run_id for (run_id,) in rows)
    return used_count, sorted(run_ids)


def record_used_queries(store: Store, run_id: int, query_keys: Iterable[str]) -> None:
    rows = ((query_key, run_id) for query_key in query_keys)
    store.connection.executemany("INSERT OR IGNORE INTO searched (query, run) VALUES (?, ?)", rows)
