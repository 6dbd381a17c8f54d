"""A run and its options. The keys are the columns of the `runs` table, and the keys of `run` in a bundle."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from workbench.store.records.fields import FieldReader, JsonObject
from workbench.store.records.progress import RunProgress, decode_progress, encode_progress

RunStatus = Literal["running", "done", "stopped", "interrupted", "failed"]


@dataclass(frozen=True)
class RunOptions:
    limit: int | None = None
    until_decided: bool = False
    use_cache: bool = True
    device: str = "auto"
    replay_of: int | None = None
    search_seconds: float | None = None
    """The time budget, in seconds, of a prompt search that precedes the evaluation."""


@dataclass(frozen=True)
class Run:
    id: int
    created_at: datetime
    name: str
    note: str
    session_path: Path
    model: str
    arm_count: int
    query_count: int
    snapshot_digest: str
    """The digest of the experiment's snapshot in the `contents` table."""
    options: RunOptions
    runner_id: int
    status: RunStatus
    is_stop_requested: bool
    progress: RunProgress
    stall_reason: str = ""
    """Why the runner can neither make progress nor write to the store. Computed on each read, and never stored."""

    @property
    def title(self) -> str:
        return self.name or self.session_path.stem


def encode_options(options: RunOptions) -> JsonObject:
    return {
        "limit": options.limit,
        "until_decided": options.until_decided,
        "cache": options.use_cache,
        "device": options.device,
        "replay_of": options.replay_of,
        "search": options.search_seconds,
    }


def decode_options(fields: FieldReader) -> RunOptions:
    return RunOptions(
        limit=fields.read_value("limit", int | None, None),
        until_decided=fields.read_value("until_decided", bool, False),
        use_cache=fields.read_value("cache", bool, True),
        device=fields.read_value("device", str, "auto"),
        replay_of=fields.read_value("replay_of", int | None, None),
        search_seconds=fields.read_value("search", float | None, None),
    )


def encode_run(run: Run) -> JsonObject:
    return {
        "id": run.id,
        "created": run.created_at.isoformat().replace("+00:00", "Z"),
        "name": run.name,
        "note": run.note,
        "session_path": str(run.session_path),
        "model": run.model,
        "arms": run.arm_count,
        "queries": run.query_count,
        "experiment": run.snapshot_digest,
        "options": encode_options(run.options),
        "runner": run.runner_id,
        "status": run.status,
        "stop_requested": run.is_stop_requested,
        "log": encode_progress(run.progress),
    }


def decode_run(fields: FieldReader) -> Run:
    return Run(
        id=fields.read_value("id", int),
        created_at=fields.read_value("created", datetime),
        name=fields.read_value("name", str),
        note=fields.read_value("note", str),
        session_path=fields.read_value("session_path", Path),
        model=fields.read_value("model", str),
        arm_count=fields.read_value("arms", int),
        query_count=fields.read_value("queries", int),
        snapshot_digest=fields.read_value("experiment", str),
        options=fields.read_record("options", decode_options),
        runner_id=fields.read_value("runner", int),
        status=fields.read_value("status", RunStatus),
        is_stop_requested=fields.read_value("stop_requested", bool),
        progress=fields.read_record("log", decode_progress),
    )
