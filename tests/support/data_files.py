"""Helpers that write data files and create sessions for them."""

import json

from workbench.experiment.validation import build_experiment
from workbench.methods.prompt_builder import PromptBuilder
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.session.detection import DatasetSpec, build_session_config
from workbench.session.loader import create_session_file, load_session

TEXTS = [f"The room on floor {number} was as described" for number in range(12)]
LABELS = ["praise", "complaint"] * 6
PAIRS = list(zip(TEXTS, LABELS, strict=True))
CODES = [0, 1] * 6
UNIQUE_WORDS = [f"w{number}" for number in range(12)]


def write_data(directory, name, content):
    """`content` is bytes, text, or a JSON value, which for `.jsonl` is the list of lines."""
    if not isinstance(content, bytes | str):
        content = "\n".join(map(json.dumps, content)) + "\n" if name.endswith(".jsonl") else json.dumps(content)
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_gold_rows(golds, column="label"):
    return [{"text": f"This is the text of row {index}", column: gold} for index, gold in enumerate(golds)]


def make_column_rows(columns):
    """Convert `columns`, a dict of equal-length lists, to a list of row dicts."""
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def format_table(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def create_session(directory, name, content, **spec_fields):
    """Write the data file, create a session for it as `workbench new` does, and load that session."""
    path = directory / "session.toml"
    spec = DatasetSpec(str(write_data(directory, name, content)), **spec_fields)
    create_session_file(path, build_session_config(spec, path))
    return load_session(path)


def build_manual_experiment(directory, name, content, task, **settings):
    write_data(directory, name, content)
    raw_config = {"instructions": "Answer.", "task": task, "queries": {"file": name}} | settings
    return build_experiment(directory / "session.toml", raw_config)


def get_query_blocks(experiment):
    prompt_builder = PromptBuilder(experiment, experiment.session, APPROXIMATE_TOKEN_COUNTER)
    return [prompt_builder.format_question(sample) for sample in experiment.query_samples]


def get_golds(experiment):
    return [sample.gold for sample in experiment.query_samples]


def get_scored_rows(experiment):
    return [sample.row for sample in experiment.get_ordered_samples(experiment.session)]


def get_labels(experiment):
    return list(experiment.get_labels(experiment.session).values())
