"""The `contents` table: snapshots of sessions and their data files, each stored once under its digest."""

import json
from pathlib import Path
from typing import Any

from workbench.config.schema import Session
from workbench.data.table import Table
from workbench.experiment.experiment import Experiment
from workbench.store.database import Store
from workbench.utils.hashing import compute_digest

# The tables of the last snapshot loaded, by file name and digest. Successive previews usually share them.
_table_cache: dict[tuple[str, str], Table] = {}


def save_snapshot(store: Store, experiment: Experiment) -> dict[str, Any]:
    """Store the data files, and return a snapshot that refers to them by digest."""
    return {
        "path": str(experiment.path),
        "session": experiment.session.to_raw_config(),
        "files": {name: put_content(store, table.rows, table.digest) for name, table in list(experiment.files.items())},
    }


def load_snapshot(store: Store, snapshot: dict[str, Any]) -> Experiment:
    digests = snapshot["files"]
    tables = {
        name: _table_cache.get((name, digest)) or Table(Path(name).name, get_content(store, digest))
        for name, digest in digests.items()
    }
    _table_cache.clear()
    _table_cache.update({(name, digests[name]): table for name, table in tables.items()})
    return Experiment(Path(snapshot["path"]), Session.model_validate(snapshot["session"]), tables, is_snapshot=True)


def put_content(store: Store, content: Any, digest: str | None = None) -> str:
    digest = digest or compute_digest(content)
    if not store.execute("SELECT 1 FROM contents WHERE digest = ?", [digest]).fetchone():
        store.execute("INSERT OR IGNORE INTO contents (digest, json) VALUES (?, ?)", [digest, json.dumps(content)])
    return digest


def get_content(store: Store, digest: str) -> Any:
    return json.loads(store.execute("SELECT json FROM contents WHERE digest = ?", [digest]).fetchone()[0])
