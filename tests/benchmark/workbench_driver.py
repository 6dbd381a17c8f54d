"""Times workbench itself: a whole run on a loaded model, from its submission to its report."""

import time
from dataclasses import dataclass
from functools import cached_property

from tests.support.factories import SMALL_MODEL
from tests.support.processes import run_cli
from tests.support.reference import count_prefixes, count_scored_prefixes
from workbench.experiment.validation import build_experiment
from workbench.inference import hub
from workbench.report.export.json_records import build_report_record
from workbench.report.export.prediction_records import iter_prediction_records
from workbench.report.report import ReportReader
from workbench.runner import client
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.run import RunOptions


@dataclass
class TimedRun:
    seconds: float
    report: dict
    records: list
    decoded_token_count: int

    @property
    def evaluated_token_count(self):
        return self.report["tokens"]["evaluated"]

    @property
    def token_ratio(self):
        """The evaluated tokens divided by the distinct prefixes of all prompts, labels and replies."""
        if "label_ids" in self.records[0]:
            return self.evaluated_token_count / count_scored_prefixes(self.records)
        prompt_prefix_count = count_prefixes(record["prompt_ids"] for record in self.records)
        return self.evaluated_token_count / (prompt_prefix_count + self.decoded_token_count)

    @property
    def model_time_fraction(self):
        return self.report["seconds"]["model"] / self.seconds


class WorkbenchDriver:
    def __init__(self, directory):
        self.directory = directory
        self.store = Store(directory / "store.db")

    @cached_property
    def model_directory(self):
        directory = hub.fetch_tokenizer(SMALL_MODEL, None, print)
        hub.fetch_weights(SMALL_MODEL, directory.name, print)
        return directory

    @cached_property
    def q8_path(self):
        from tests.support import gguf_files  # requires llama-cpp-python, unlike the transformers benchmarks

        f32_path = gguf_files.write_f32_gguf(self.model_directory, self.directory / "f32.gguf")
        return gguf_files.quantize_gguf(f32_path, self.directory / "q8.gguf")

    def time_run(self, session, query_count, *, device="cpu", use_cache=False):
        start_time = time.perf_counter()
        experiment = build_experiment(self.directory / "session.toml", {"model": SMALL_MODEL} | session)
        run_id = client.start_run(self.store, experiment, RunOptions(query_count, use_cache=use_cache, device=device))
        while (run := runs.get_run(self.store, run_id)).status == "running":
            time.sleep(0.05)
        assert run.status == "done", run.progress.error
        report = build_report_record(ReportReader(self.store, run_id).read_report())
        seconds = time.perf_counter() - start_time
        decoded_token_count = sum(map(_count_decoded_tokens, predictions.iter_predictions(self.store, run_id)))
        return TimedRun(seconds, report, list(iter_prediction_records(self.store, run)), decoded_token_count)

    def time_cold_run(self, session, query_count, device="cpu"):
        """Time a run in a new runner process, whose model is loaded and has none of the prompts in its KV cache."""
        self.stop_runners()
        model_settings = {key: session[key] for key in ("model", "dtype") if key in session}
        rows = [{"text": "Warm up. " * 40, "label": label} for label in "ab"]
        warmup_session = model_settings | {"instructions": "", "task": {"gold": "label"}, "queries": {"rows": rows}}
        self.time_run(warmup_session, len(rows), device=device)
        return self.time_run(session, query_count, device=device)

    def time_command(self, *arguments):
        start_time = time.perf_counter()
        result = run_cli(*arguments, env={"WORKBENCH_DB": str(self.store.path)})
        assert result.returncode == 0, result.stderr
        return time.perf_counter() - start_time

    def stop_runners(self):
        client.stop_idle_runners(self.store)
        time.sleep(0.5)


def _count_decoded_tokens(prediction):
    """The generated tokens that the model evaluated. The last token of a truncated reply is never evaluated."""
    measures = prediction.outcome.measures
    generated_count = measures["tokens"] - sum(len(call.prompt_ids) for call in prediction.calls)
    return generated_count - 1 if "cut_off" in measures else generated_count
