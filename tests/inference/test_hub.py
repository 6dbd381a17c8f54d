"""Download progress, and the catalog of cached models."""

import time

from tests.support.factories import SMALL_MODEL
from workbench.inference import catalog, hub


def test_catalog_reports_cached_size_and_download_size(model_directory):
    weight_bytes = (model_directory / "model.safetensors").stat().st_size
    assert catalog.list_cached_models()[SMALL_MODEL] == weight_bytes
    assert catalog.estimate_download(SMALL_MODEL).download_bytes == weight_bytes


def test_finished_download_reports_no_further_progress(tmp_path, monkeypatch):
    progress_bars = []
    progress_calls = []

    def download_snapshot(repository, tqdm_class=None, **_):
        if tqdm_class:
            progress_bars.append(tqdm_class(total=2e6, unit="B"))
            time.sleep(0.25)
            progress_bars[0].update(1e6)
        return tmp_path

    monkeypatch.setattr(hub, "snapshot_download", download_snapshot)
    hub.fetch_files("some/model", None, ["weights"], lambda *arguments: progress_calls.append(arguments))
    progress_bars[0].refresh()
    progress_bars[0].close()
    assert progress_calls == [("Downloading some/model", "1 of 2 MB")]
