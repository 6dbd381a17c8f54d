"""The throughput of workbench against each baseline's fastest variant."""

import gc
import time
from functools import partial

from tests.benchmark import baselines, workloads
from tests.support.llama_server import LLAMA_SERVER_PATH

TABLE_HEADER = (
    "| Work | Queries | workbench | Peer | Its time | Ratio | Same answers | Largest gap "
    "| Tokens / tree | In the model |\n"
    "|---|--:|--:|---|--:|--:|--:|--:|--:|--:|"
)


def compare_throughput(driver, title, session, query_count, variants_by_baseline, device="cpu"):
    """Print one table row for each baseline. A variant is a baseline with its settings bound, such as a batch size."""
    run = driver.time_cold_run(session, query_count, device)
    driver.stop_runners()
    for baseline_name, variants in variants_by_baseline.items():
        variant_name = _select_fastest_variant(variants, run.records)
        seconds, outputs = _time_baseline(variants[variant_name], run.records)
        match_count, max_difference = baselines.measure_agreement(run.records, outputs)
        if session.get("dtype") == "float32":
            assert match_count >= 0.95 * len(outputs), f"{title}: {baseline_name} matches {match_count} predictions"
            assert (max_difference or 0) < 0.01, f"{title}: {baseline_name} differs by {max_difference}"
        cells = [
            title,
            str(query_count),
            f"{run.seconds:.1f} s",
            f"{baseline_name}, {variant_name}",
            f"{seconds:.1f} s",
            f"{seconds / run.seconds:.1f}×",
            f"{match_count}/{len(outputs)}",
            "" if max_difference is None else f"{max_difference:.2g}",
            f"{run.token_ratio:.3f}",
            f"{run.model_time_fraction:.0%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def create_batch_variants(create_baseline, model_directory, dtype, device, batch_sizes):
    return {f"batch {size}": partial(create_baseline, model_directory, dtype, device, size) for size in batch_sizes}


def _select_fastest_variant(variants, records):
    """Time each variant on the first tenth of the queries."""
    if len(variants) == 1:
        return next(iter(variants))
    sampled_records = sorted(records, key=lambda record: record["query"])[: max(8, len(records) // 10)]
    return min(variants, key=lambda name: _time_baseline(variants[name], sampled_records)[0])


def _time_baseline(create_baseline, records):
    with create_baseline() as compute_outputs:
        # The warm-up prompt shares no prefix with the timed prompts.
        compute_outputs([records[0] | {"prompt": "Hello", "prompt_ids": (19556,)}])
        start_time = time.perf_counter()
        outputs = compute_outputs(records)
        seconds = time.perf_counter() - start_time
    del compute_outputs  # frees the baseline's model before the next one loads
    gc.collect()
    return seconds, outputs


def list_throughput_benchmarks(driver, data_directory):
    """Each benchmark by name, as a function of the factor that scales its query count."""

    def run_transformers(title, build_session, query_count, dtype, batch_sizes, scale):
        create_baseline = baselines.create_lm_eval_baseline
        variants = create_batch_variants(create_baseline, driver.model_directory, dtype, "cpu", batch_sizes)
        session = build_session(data_directory) | {"dtype": dtype}
        compare_throughput(driver, f"{title}, {dtype}", session, round(scale * query_count), {"lm-eval": variants})

    def run_llama_cpp(title, build_session, query_count, variant_factories, scale):
        variants_by_baseline = {
            name: create_variants(driver.q8_path) for name, create_variants in variant_factories.items()
        }
        session = build_session(data_directory) | {"model": str(driver.q8_path)}
        compare_throughput(driver, f"{title}, Q8_0", session, round(scale * query_count), variants_by_baseline)

    sst2 = ("SST-2", partial(workloads.build_label_session, dataset_name="sst2"))
    ag_news = ("AG News", partial(workloads.build_label_session, dataset_name="ag_news"))
    banking77 = ("Banking77, 10 labels", workloads.build_banking_session)
    gsm8k = ("GSM8K", workloads.build_arithmetic_session)
    gsm8k_one_arm = ("GSM8K, `sum` only", partial(workloads.build_arithmetic_session, compare={}))
    documents = ("A document for each query", workloads.build_document_session)
    retrieval = ("Demos for each query", workloads.build_retrieval_session)
    loop_by_arm = {"loop by arm": _create_loop_variants}
    loop_by_query = {"loop by query": partial(_create_loop_variants, sort_key="query")}
    generation_baselines = {"`create_completion`": _create_loop_variants}
    if LLAMA_SERVER_PATH:
        generation_baselines["llama-server"] = _create_server_variants
    return {
        "sst2": partial(run_transformers, *sst2, 32, "float32", (1, 4, 16)),
        "ag_news": partial(run_transformers, *ag_news, 24, "float32", (1, 2, 8)),
        "banking77": partial(run_transformers, *banking77, 20, "float32", (1, 4)),
        "gsm8k": partial(run_transformers, *gsm8k, 6, "float32", (1, 4, 8)),
        "documents": partial(run_transformers, *documents, 16, "float32", (1, 4)),
        "demos": partial(run_transformers, *retrieval, 16, "float32", (1, 4)),
        "sst2-bf16": partial(run_transformers, *sst2, 32, "bfloat16", (1, 4, 16)),
        "ag_news-bf16": partial(run_transformers, *ag_news, 16, "bfloat16", (1, 2, 8)),
        "ag_news-q8": partial(run_llama_cpp, *ag_news, 40, loop_by_arm | loop_by_query),
        "banking77-q8": partial(run_llama_cpp, *banking77, 40, loop_by_arm),
        "gsm8k-q8": partial(run_llama_cpp, *gsm8k_one_arm, 48, generation_baselines),
        "documents-q8": partial(run_llama_cpp, *documents, 24, {"loop": _create_loop_variants}),
        "demos-q8": partial(run_llama_cpp, *retrieval, 32, {"loop": _create_loop_variants}),
    }


def _create_loop_variants(gguf_path, sort_key="arm"):
    return {
        "flash attention off": partial(baselines.create_llama_loop_baseline, gguf_path, False, sort_key),
        "flash attention on": partial(baselines.create_llama_loop_baseline, gguf_path, True, sort_key),
    }


def _create_server_variants(gguf_path):
    return {f"{count} slots": partial(baselines.create_llama_server_baseline, gguf_path, count) for count in (2, 4, 8)}
