"""The sessions to time. Each has five arms of five demos, unless it sets `compare`."""

import json
from collections import Counter


def load_rows(data_directory, dataset_name, split):
    return [json.loads(line) for line in (data_directory / dataset_name / f"{split}.jsonl").read_text().splitlines()]


def build_label_session(data_directory, dataset_name, **overrides):
    """The default task reads the columns `text` and `label`."""
    return {
        "instructions": "Give the text its label.",
        "shots": 5,
        "task": {"input": "Text: {text}", "gold": "label", "cue": "Label:"},
        "demos": {"rows": load_rows(data_directory, dataset_name, "pool")},
        "queries": {"rows": load_rows(data_directory, dataset_name, "eval")},
    } | overrides


def build_banking_session(data_directory):
    """Banking77, filtered to the ten most frequent labels of its queries."""
    session = build_label_session(data_directory, "banking77")
    label_counts = dict(Counter(row["label"] for row in session["queries"]["rows"]).most_common(10))
    for section in ("demos", "queries"):
        session[section] = {"rows": [row for row in session[section]["rows"] if row["label"] in label_counts]}
    return session


def build_arithmetic_session(data_directory, **overrides):
    task = {"kind": "number", "input": "Question: {question}", "gold": "answer", "rationale": "answer"}
    session = build_label_session(data_directory, "gsm8k", instructions="Solve the problem step by step.", task=task)
    return session | {"max_new_tokens": 64} | overrides


def build_document_session(data_directory, **overrides):
    task = {"input": "Question: {question}", "gold": "label", "document": "context"}
    session = build_label_session(data_directory, "pubmedqa", instructions="Answer yes, no or maybe.", task=task)
    return session | {"position": "none", "compare": {}} | overrides


def build_retrieval_session(data_directory):
    return build_label_session(data_directory, "ag_news", selection="bm25", compare={})
