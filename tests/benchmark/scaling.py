"""Benchmarks without a baseline: time and memory by query count, exports, and the cost of each method."""

import psutil

from tests.benchmark import workloads
from workbench.store import runners


def measure_scaling(driver, data_directory, scale):
    session = workloads.build_label_session(data_directory, "sst2")
    for query_count in (round(20 * scale), round(200 * scale)):
        run = driver.time_cold_run(session, query_count)
        resident_bytes = psutil.Process(runners.list_live_runners(driver.store)[0].pid).memory_info().rss
        print(
            f"SST-2, {query_count} queries: {run.seconds:.1f} s, {resident_bytes / 1e9:.2f} GB, "
            f"{run.token_ratio:.3f}× the distinct tokens, {run.model_time_fraction:.0%} in the model",
            flush=True,
        )
    driver.stop_runners()
    cached_run = driver.time_run(session, query_count, use_cache=True)
    loaded_model = runners.list_live_runners(driver.store)[0].model or "none"
    print(f"The same from the cache, in a new process: {cached_run.seconds:.1f} s, loaded model: {loaded_model}")
    for export_format in ("jsonl", "csv", "html", "bundle"):
        path = driver.directory / export_format
        seconds = driver.time_command("export", cached_run.report["run"], "--format", export_format, "-o", path)
        print(f"Export as {export_format}: {seconds:.2f} s")
    print(f"Import of the bundle: {driver.time_command('import', driver.directory / 'bundle'):.2f} s")


def measure_features(driver, data_directory, scale):
    sst2_session = workloads.build_label_session(data_directory, "sst2", compare={})
    icr_session = workloads.build_document_session(
        data_directory, icr=True, icr_pages=2, documents={"split": "sentence"}
    )
    for title, session, query_count in (
        ("selection = kate", sst2_session | {"selection": "kate"}, 40),
        ("selection = lens", sst2_session | {"selection": "lens"}, 40),
        ("order = global_e", sst2_session | {"order": "global_e"}, 40),
        ("order = mdl", sst2_session | {"order": "mdl"}, 40),
        ("icr = true", icr_session, 8),
    ):
        run = driver.time_cold_run(session, round(query_count * scale))
        print(
            f"{title}: {run.seconds:.1f} s, {run.evaluated_token_count:,} tokens, "
            f"{run.model_time_fraction:.0%} in the model",
            flush=True,
        )
