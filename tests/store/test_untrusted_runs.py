"""Stores and bundles that contain invalid cached results, which must not be reused."""

from dataclasses import replace
from itertools import islice

import pytest
from typer.testing import CliRunner

from tests.support.stored_runs import make_rows, store_run
from workbench.cli import app
from workbench.errors import InputError
from workbench.inference.model import ModelIdentity
from workbench.inference.requests import ModelOutput
from workbench.runner.jobs import provenance
from workbench.store import database, response_cache, runs, schema
from workbench.store.database import Store
from workbench.store.records.progress import ModelRecord, RunProgress
from workbench.utils.hashing import compute_digest

EMPTY_IDENTITY = ModelIdentity(f"files:{compute_digest([])}", "llama-cpp-python 0.3.38", "Q8_0", "cpu")
HASHED_IDENTITY = replace(EMPTY_IDENTITY, weights_id="sha256:00ff")
SERVER_IDENTITY = ModelIdentity("model.gguf, 9 bytes@00ff", "llama-server b9222", "server arithmetic", "server")
WARNING_TEXT = "cannot be trusted"


def add_run(store, name, identity, **overrides):
    run_id = store_run(store, make_rows("AB" * 10), {"sum": "AB" * 10}, model=name, **overrides)
    progress = replace(runs.get_run(store, run_id).progress, models=[ModelRecord(name, None, None, identity, None)])
    runs.update_progress(store, run_id, progress, "done")
    response_cache.put_outputs(
        store, name, {f"{name} score": ModelOutput((-1.0,)), f"{name} text": ModelOutput(text="A", new_token_count=1)}
    )


def run_cli(store, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--db", str(store.path)])


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A store that was created with only the first two migrations, and then upgraded. Run 1 has the empty identity."""
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", dict(islice(schema.MIGRATIONS.items(), 2)))
        old_store = Store(tmp_path / "old.db")
    add_run(old_store, "linked.gguf", EMPTY_IDENTITY)
    add_run(old_store, "plain.gguf", HASHED_IDENTITY)
    add_run(old_store, "server:thinker", SERVER_IDENTITY, thinking=True)
    add_run(old_store, "server:plain", SERVER_IDENTITY)
    return Store(old_store.path)


def test_migrations_drop_only_the_affected_cache_rows(store):
    assert {key for (key,) in store.execute("SELECT key FROM results")} == {
        "plain.gguf score",
        "plain.gguf text",
        "server:thinker score",
        "server:plain score",
        "server:plain text",
    }


def test_show_and_compare_report_the_untrusted_run(store):
    assert WARNING_TEXT in run_cli(store, "show", 1).stdout
    assert WARNING_TEXT not in run_cli(store, "show", 2).stdout
    assert "Run 1: This run's results cannot be trusted" in run_cli(store, "compare", 1, 2).stdout


@pytest.mark.parametrize(("first_id", "second_id", "exit_code"), [(1, 2, 1), (2, 1, 1), (2, 2, 0)])
def test_untrusted_run_fails_the_regression_gate(store, first_id, second_id, exit_code):
    assert run_cli(store, "compare", first_id, second_id, "--fail-on-regression").exit_code == exit_code


def test_imported_run_stays_untrusted(store, tmp_path):
    run_cli(store, "export", 1, "--format", "bundle", "-o", tmp_path / "run.gz")
    assert WARNING_TEXT in run_cli(Store(tmp_path / "new.db"), "import", tmp_path / "run.gz").stdout


def test_untrusted_run_cannot_be_resumed_but_can_be_replayed(store):
    progress = runs.get_run(store, 1).progress
    with pytest.raises(InputError, match=WARNING_TEXT):
        provenance.record_models(store, progress, {})
    assert provenance.record_models(store, RunProgress(models=progress.models), {}) == []
