"""The values that the Python API accepts, and its use of the store."""

import sqlite3

import numpy as np
import pytest

from tests.support.factories import make_experiment, write_session
from workbench import api
from workbench.errors import InputError
from workbench.runner import client
from workbench.store import runs
from workbench.store.database import Store
from workbench.store.records.progress import RunProgress


def test_api_accepts_numpy_values_ranges_and_paths(tmp_path):
    (tmp_path / "manual.md").write_text("A page.")
    settings = {
        "shots": np.int64(2),
        "correct_share": np.float32(0.25),
        "icr": np.bool_(True),
        "compare.seed": np.arange(2),
        "compare.leave_out": range(2),
        "documents.files": (tmp_path / "manual.md",),
    }
    session = api.load(write_session(tmp_path), settings).session
    assert session.shots == 2
    assert session.correct_share == 0.25
    assert session.icr is True
    assert session.compare == {"seed": [0, 1], "leave_out": [0, 1]}
    assert session.documents.files == [str(tmp_path / "manual.md")]


@pytest.mark.parametrize("value", [object(), {1, 2}, b"3", 10**5000], ids=["object", "set", "bytes", "huge"])
def test_api_names_the_key_of_an_unsupported_value(tmp_path, value):
    with pytest.raises(InputError, match="'shots'"):
        api.load(write_session(tmp_path), {"shots": value})


def test_api_closes_its_connections(tmp_path, monkeypatch):
    stores = []

    def open_store(path):
        stores.append(Store(path))
        return stores[-1]

    def add_finished_run(store, experiment, options):
        run_id = runs.add_run(store, experiment, options, 0)
        runs.update_progress(store, run_id, RunProgress(), "stopped")
        return run_id

    monkeypatch.setattr(api, "Store", open_store)
    monkeypatch.setattr(client, "start_run", add_finished_run)
    database_path = tmp_path / "store.db"
    result = api.run(make_experiment(), limit=np.int64(2), cache=np.bool_(False), db=database_path)
    assert api.result(np.int64(result.id), db=database_path).report["queries"] == 2
    assert result._repr_markdown_()
    with pytest.raises(InputError, match="no run 9"):
        api.result(9, db=database_path)
    assert len(stores) == 3
    for store in stores:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            store.execute("SELECT 1")
