"""Throughput benchmarks on a CUDA GPU, with random-weight models."""

from functools import partial

from tests.benchmark import baselines, workloads
from tests.benchmark.throughput import compare_throughput, create_batch_variants
from tests.support.random_models import LLAMA_1B_CONFIG, LLAMA_8B_CONFIG, write_random_llama


def benchmark_transformers(driver, data_directory, scale):
    model_directory = write_random_llama(driver.directory / "8b", LLAMA_8B_CONFIG, "cuda")
    padded_variants = create_batch_variants(
        baselines.create_padded_baseline, model_directory, "bfloat16", "cuda", (8, 32)
    )
    lm_eval_variants = create_batch_variants(
        baselines.create_lm_eval_baseline, model_directory, "bfloat16", "cuda", (32, 64)
    )
    for title, session, query_count, variants_by_baseline in (
        ("AG News", workloads.build_label_session(data_directory, "ag_news"), 200, {"padded batches": padded_variants}),
        (
            "A document for each query",
            workloads.build_document_session(data_directory),
            200,
            {"padded batches": padded_variants},
        ),
        ("GSM8K", workloads.build_arithmetic_session(data_directory), 50, {"lm-eval": lm_eval_variants}),
    ):
        session["model"] = str(model_directory)
        scaled_count = round(scale * query_count)
        compare_throughput(driver, f"{title}, 8B, bfloat16", session, scaled_count, variants_by_baseline, "cuda")


def benchmark_llama_cpp(driver, data_directory, scale):
    from tests.support import gguf_files  # requires llama-cpp-python, unlike the transformers benchmark

    model_directory = write_random_llama(driver.directory / "1b", LLAMA_1B_CONFIG, "cuda")
    f32_path = gguf_files.write_f32_gguf(model_directory, model_directory / "f32.gguf")
    q8_path = gguf_files.quantize_gguf(f32_path, model_directory / "q8.gguf")
    variants = {"flash attention on": partial(baselines.create_llama_loop_baseline, q8_path, True, gpu_layers=-1)}
    gsm8k_session = workloads.build_arithmetic_session(data_directory, compare={})
    for title, session, query_count, baseline_name in (
        ("AG News", workloads.build_label_session(data_directory, "ag_news"), 200, "loop by arm"),
        ("GSM8K, `sum` only", gsm8k_session, 100, "`create_completion`"),
    ):
        session["model"] = str(q8_path)
        scaled_count = round(scale * query_count)
        compare_throughput(driver, f"{title}, 1B, Q8_0", session, scaled_count, {baseline_name: variants}, "cuda")
