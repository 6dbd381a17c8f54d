from datetime import date

from workbench.training.output_directory import TrainingDirectory
from workbench.utils.hashing import compute_digest


def test_marker_name_is_the_digest_of_the_inputs_with_dates_as_text(tmp_path):
    directory = TrainingDirectory(tmp_path / "output", [{"day": date(2020, 1, 2)}], 0, "cpu")
    assert directory.marker_path.name == f"plan-{compute_digest([[{'day': '2020-01-02'}], 0])}"
