"""A command's output never replaces a file that a session or the store reads."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.factories import DEMOS, write_session
from workbench.cli import app
from workbench.errors import InputError
from workbench.session.loader import load_session
from workbench.store import runs
from workbench.store.database import Store
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import RunOptions

DATA_FILES = ["queries.jsonl", "demos.jsonl", "other-demos.jsonl"]
OTHER_INPUTS = [
    *("manual.md", "outside.txt", "base/model.safetensors", "adapter/tokenizer.json"),
    *("q-00001-of-00002.gguf", "q-00002-of-00002.gguf", "config/prompt-workbench/servers.toml"),
    *("config/prompt-workbench/themes/custom.toml", "store.db.log"),
]
ABSENT_INPUTS = ["store.db-journal", "config/prompt-workbench/app.toml", "base/added_tokens.json"]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """The current directory, with a session, its inputs and a store that contains one run of the session."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("WORKBENCH_DB", str(tmp_path / "store.db"))
    for name in (*DATA_FILES, *OTHER_INPUTS):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in DEMOS))
    (tmp_path / "adapter/adapter_config.json").write_text('{"base_model_name_or_path": "../base"}')
    path = write_session(
        tmp_path,
        model="adapter",
        queries={"file": "queries.jsonl"},
        demos={"file": "demos.jsonl", "outside": "outside.txt"},
        documents={"files": ["manual.md"]},
        compare={"demos.file": ["other-demos.jsonl"]},
        arms=[{"model": "q-00001-of-00002.gguf"}],
    )
    store = Store()
    run_id = runs.add_run(store, load_session(path), RunOptions(), runner_id=0)
    runs.update_progress(store, run_id, RunProgress(), "stopped")
    store.connection.close()
    return tmp_path


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", [*DATA_FILES, *OTHER_INPUTS, "session.toml", "store.db"])
def test_export_rejects_an_input_by_any_name(directory, name):
    original_content = (directory / name).read_bytes()
    (directory / "symbolic").symlink_to(name)
    (directory / "hard").hardlink_to(name)
    for output in (name, f"base/../{name}", "symbolic", "hard"):
        with pytest.raises(InputError, match="Choose another name"):
            invoke_cli("export", 1, "-o", output)
    assert (directory / name).read_bytes() == original_content


@pytest.mark.parametrize("name", ABSENT_INPUTS)
@pytest.mark.parametrize("command", ["export 1 -o", "restore 1", "train retriever session.toml -o"])
def test_no_command_creates_a_file_that_would_be_read(directory, command, name):
    with pytest.raises(InputError, match="Choose another name"):
        invoke_cli(*command.split(), name)
    assert not (directory / name).exists()


def test_export_rejects_a_file_that_the_session_named_after_the_run(directory):
    (directory / "newer.jsonl").write_text("{}")
    write_session(directory, queries={"file": "newer.jsonl"})
    with pytest.raises(InputError, match=r"read by session\.toml as 'queries\.file'"):
        invoke_cli("export", 1, "-o", "newer.jsonl")


@pytest.mark.parametrize("name", ["report.md", "base/report.md"])
def test_export_replaces_an_earlier_export(directory, name):
    (directory / name).write_text("earlier")
    invoke_cli("export", 1, "--format", "md", "-o", name)
    assert (directory / name).read_text().startswith("# ")
