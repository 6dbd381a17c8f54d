"""CI has no GPU, so this runs the GPU benchmark's code on a tiny model on the CPU."""

import pytest

from tests.benchmark import baselines
from tests.benchmark.throughput import compare_throughput, create_batch_variants
from tests.benchmark.workbench_driver import WorkbenchDriver
from tests.support.factories import make_session
from tests.support.random_models import TINY_CONFIG, write_random_llama


@pytest.mark.model
def test_padded_baseline_matches_workbench_scores(tmp_path, capsys):
    model_directory = write_random_llama(tmp_path / "model", TINY_CONFIG)
    label_names = {"billing": "billing", "delivery": "late parcel", "login": "login"}
    session = make_session(model=str(model_directory), task__names=label_names)
    variants = create_batch_variants(baselines.create_padded_baseline, model_directory, "float32", "cpu", (2, 8))
    compare_throughput(WorkbenchDriver(tmp_path), "Tiny", session, 4, {"padded batches": variants})
    *_, match_count, max_difference, token_ratio, _ = capsys.readouterr().out.strip(" |\n").split(" | ")
    assert match_count == "20/20"
    assert float(max_difference) < 0.001
    assert float(token_ratio) <= 1.05
