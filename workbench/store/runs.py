"""The `runs` and `arms` tables."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.store import runners, snapshots
from workbench.store.database import Store
from workbench.store.maintenance import delete_orphaned_predictions, lock_for_maintenance
from workbench.store.records.fields import FieldReader, format_json_column
from workbench.store.records.progress import RUN_STARTING, RunProgress, encode_progress
from workbench.store.records.run import Run, RunOptions, RunStatus, decode_run, encode_options

# The parameter is a JSON array of the ids of dead runners.
IS_INTERRUPTED = "status = 'running' AND runner IN (SELECT value FROM json_each(?))"
SEARCHABLE_TEXT = f"""lower(
    name || ' ' || note || ' ' || session_path || ' ' || model
    || ' ' || CASE WHEN {IS_INTERRUPTED} THEN 'interrupted' ELSE status END
    || ' ' || (SELECT json_extract(json, '$.session.instructions') FROM contents WHERE digest = experiment)
)"""


def add_run(
    store: Store,
    experiment: Experiment,
    options: RunOptions,
    runner_id: int,
    progress: RunProgress | None = None,
    *,
    reserved_id: int | None = None,
) -> int:
    row = {
        "id": reserved_id,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "session_path": str(experiment.path),
        "model": ", ".join(dict.fromkeys(arm.settings.model for arm in experiment.arms)),
        "arms": len(experiment.arms),
        "queries": len(experiment.query_order[: options.limit]),
        "experiment": _put_snapshot(store, experiment),
        "options": format_json_column(encode_options(options)),
        "runner": runner_id,
        "status": "running",
        "log": format_json_column(encode_progress(progress or RunProgress())),
    }
    columns = ", ".join(row)
    placeholders = ", ".join("?" for _ in row)
    run_id = store.execute(f"INSERT INTO runs ({columns}) VALUES ({placeholders})", [*row.values()]).lastrowid or 0
    _insert_arm_names(store, run_id, experiment)
    return run_id


def reserve_id(store: Store) -> int:
    """Return an id for a later `add_run(reserved_id=...)`. AUTOINCREMENT never assigns it to another run."""
    columns = "created, session_path, model, arms, queries, experiment, options, runner, status"
    with store.write_transaction():
        run_id = store.execute(f"INSERT INTO runs ({columns}) VALUES ('', '', '', 0, 0, '', '', 0, '')").lastrowid
        store.execute("DELETE FROM runs WHERE id = ?", [run_id])
    return run_id or 0


def add_arm(store: Store, run_id: int, experiment: Experiment, progress: RunProgress) -> None:
    """Replace the experiment of a run that has no predictions yet with one that has an additional arm."""
    parameters = [_put_snapshot(store, experiment), len(experiment.arms), run_id]
    store.execute("UPDATE runs SET experiment = ?, arms = ? WHERE id = ?", parameters)
    _insert_arm_names(store, run_id, experiment)
    update_progress(store, run_id, progress)


def reopen_run(store: Store, run: Run, options: RunOptions, runner_id: int) -> None:
    """Assign an unfinished run to a runner, and reset the token counts that are per invocation."""
    token_counts = run.progress.token_counts | {"evaluated": 0, "check": 0}
    progress = replace(
        run.progress,
        activity=RUN_STARTING,
        is_decided=False,
        error=None,
        exit_status=0,
        noise=None,
        token_counts=token_counts,
    )
    parameters = [runner_id, format_json_column(encode_options(options)), run.id]
    store.execute("UPDATE runs SET runner = ?, stop_requested = 0, options = ? WHERE id = ?", parameters)
    update_progress(store, run.id, progress)


def unassign_runner(store: Store, run_id: int) -> None:
    store.execute("UPDATE runs SET runner = 0 WHERE id = ?", [run_id])


def set_creation_time(store: Store, run_id: int, created_at: datetime) -> None:
    store.execute("UPDATE runs SET created = ? WHERE id = ?", [created_at.isoformat(), run_id])


def update_progress(store: Store, run_id: int, progress: RunProgress, status: RunStatus = "running") -> None:
    parameters = [format_json_column(encode_progress(progress)), status, run_id]
    store.execute("UPDATE runs SET log = ?, status = ? WHERE id = ?", parameters)


def request_stop(store: Store, run_id: int) -> None:
    store.execute("UPDATE runs SET stop_requested = 1 WHERE id = ? AND status = 'running'", [run_id])


def annotate_run(store: Store, run_id: int, *, name: str | None = None, note: str | None = None) -> None:
    """An argument of None leaves its column unchanged."""
    get_run(store, run_id)  # raises InputError if the run does not exist
    if name is not None:
        store.execute("UPDATE runs SET name = ? WHERE id = ?", [name, run_id])
    if note is not None:
        store.execute("UPDATE runs SET note = ? WHERE id = ?", [note, run_id])


def mark_interrupted_runs(store: Store) -> None:
    """Store the status `interrupted` for the runs of dead runners. Reads report that status without storing it."""
    if dead_runner_ids := _list_dead_runner_ids(store):
        store.execute(f"UPDATE runs SET status = 'interrupted' WHERE {IS_INTERRUPTED}", [json.dumps(dead_runner_ids)])


def delete_run(store: Store, run_id: int) -> None:
    with store.write_transaction():
        if get_run(store, run_id).status == "running":
            raise InputError(f"Run {run_id} is still running. Stop it first.")
        store.execute("DELETE FROM arms WHERE run = ?", [run_id])
        store.execute("DELETE FROM runs WHERE id = ?", [run_id])
    with lock_for_maintenance(store):
        delete_orphaned_predictions(store)


def run_exists(store: Store, run_id: int) -> bool:
    return bool(store.execute("SELECT 1 FROM runs WHERE id = ?", [run_id]).fetchone())


def get_run(store: Store, run_id: int) -> Run:
    matching_runs = _select_runs(store, "WHERE id = ?", [run_id])
    if not matching_runs:
        raise InputError(f"There is no run {run_id} in {store.path}. 'workbench runs' lists them.")
    return matching_runs[0]


def list_runs(store: Store, search: str = "") -> list[Run]:
    """Return the runs, newest first, whose `SEARCHABLE_TEXT` contains every word of `search`."""
    conditions = ["TRUE"]
    parameters: list[object] = []
    for term in search.split():
        conditions.append(f"instr({SEARCHABLE_TEXT}, lower(?))")
        parameters += [json.dumps(_list_dead_runner_ids(store)), term]
    return _select_runs(store, f"WHERE {' AND '.join(conditions)} ORDER BY id DESC", parameters)


def get_latest_run(store: Store, session_path: Path | None = None) -> Run | None:
    if session_path:
        latest_runs = _select_runs(store, "WHERE session_path = ? ORDER BY id DESC LIMIT 1", [str(session_path)])
    else:
        latest_runs = _select_runs(store, "ORDER BY id DESC LIMIT 1")
    return latest_runs[0] if latest_runs else None


def list_running_runs(store: Store, runner_id: int | None = None) -> list[Run]:
    unfinished_runs = _select_runs(store, "WHERE status = 'running' ORDER BY id")
    return [run for run in unfinished_runs if run.status == "running" and runner_id in (None, run.runner_id)]


def load_experiment(store: Store, run: Run) -> Experiment:
    return snapshots.load_snapshot(store, snapshots.get_content(store, run.snapshot_digest))


def _put_snapshot(store: Store, experiment: Experiment) -> str:
    return snapshots.put_content(store, snapshots.save_snapshot(store, experiment))


def _insert_arm_names(store: Store, run_id: int, experiment: Experiment) -> None:
    rows = ((run_id, arm_index, arm.name) for arm_index, arm in enumerate(experiment.arms))
    store.execute_many("INSERT OR IGNORE INTO arms (run, arm, name) VALUES (?, ?, ?)", rows)


def _list_dead_runner_ids(store: Store) -> list[int]:
    rows = store.execute("SELECT DISTINCT runner FROM runs WHERE status = 'running'").fetchall()
    return [runner_id for (runner_id,) in rows if not runners.is_alive(store, runner_id)]


def _select_runs(store: Store, clauses: str, parameters: Sequence[object] = ()) -> list[Run]:
    """Never writes, so it works on a full disk and on a read-only store."""
    # Liveness is checked first: a runner that finishes a run and exits in between must not appear to have died.
    dead_runner_ids = _list_dead_runner_ids(store)
    cursor = store.execute(f"SELECT * FROM runs {clauses}", parameters)
    columns = [description[0] for description in cursor.description]
    selected_runs = []
    for column_values in cursor.fetchall():
        row = dict(zip(columns, column_values, strict=True))
        run = decode_run(FieldReader(row | {"options": json.loads(row["options"]), "log": json.loads(row["log"])}))
        if run.status == "running" and run.runner_id in dead_runner_ids:
            run = replace(run, status="interrupted")
        elif run.status == "running":
            run = replace(run, stall_reason=runners.get_stall_reason(store, run.runner_id))
        selected_runs.append(run)
    return selected_runs
