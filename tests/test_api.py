"""The public Python API."""

import pytest

from tests.support.factories import write_session
from tests.support.processes import export_predictions, run_cli_json
from workbench import api
from workbench.store import runs
from workbench.store.database import Store


@pytest.mark.model
@pytest.mark.subprocess
def test_run_returns_the_stored_result_and_shares_the_cli_runner(tmp_path):
    experiment = api.load(write_session(tmp_path), {"compare.shots": [1, 2], "task.cue": "Team is:"})
    result = api.run(experiment, limit=2)
    assert result.status == "done"
    assert [arm["name"] for arm in result.arms] == ["1", "2"]
    assert api.result(result.id).report == result.report
    assert "| arm |" in result._repr_markdown_()

    records = result.predictions()
    exported_records = export_predictions(result.id)
    assert [record["logprobs"] for record in records] == [record["logprobs"] for record in exported_records]
    assert records[0]["prompt"].endswith("Team is:")

    cli_run_id = run_cli_json("run", write_session(tmp_path), "--limit", 1)["run"]
    assert runs.get_run(Store(), cli_run_id).runner_id == runs.get_run(Store(), result.id).runner_id


@pytest.mark.subprocess
def test_run_with_a_missing_model_raises_input_error(tmp_path):
    with pytest.raises(api.InputError, match="There is no model"):
        api.run(api.load(write_session(tmp_path), {"model": tmp_path / "absent"}))


def test_load_accepts_rows_as_a_list_of_dicts(tmp_path):
    rows = [{"text": 'Say "hi" 🙂', "team": "login", "备注 🙂": ["a", "b"]}]
    assert api.load(write_session(tmp_path), {"queries.rows": rows}).queries.rows == rows
