"""Times workbench and its baselines in one run, on the same token ids.

    python -m tests.benchmark DATA [BENCHMARK]...

DATA has a directory for each of sst2, ag_news, banking77, gsm8k and pubmedqa, with pool.jsonl and eval.jsonl.
"""
