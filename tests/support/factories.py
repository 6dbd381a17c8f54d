"""Small sessions and experiments for tests."""

from pathlib import Path

import tomlkit

from workbench.config.dotted_keys import set_dotted_key
from workbench.experiment.validation import build_experiment

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

DEMOS = [
    {"text": "My parcel never came.", "team": "delivery"},
    {"text": "I forgot my password.", "team": "login"},
    {"text": "Why is my invoice so high?", "team": "billing"},
    {"text": "Where is the courier?", "team": "delivery"},
    {"text": "My account is locked.", "team": "login"},
    {"text": "Please change my card.", "team": "billing"},
]

QUERIES = [
    {"text": "The tracking page is stuck.", "team": "delivery"},
    {"text": "I cannot sign in.", "team": "login"},
    {"text": "Send me a receipt.", "team": "billing"},
    {"text": "Do you ship to Peru?", "team": "delivery"},
]


def make_session(**overrides):
    """A small raw session config. In a key of `overrides`, `__` stands for a dot."""
    raw_config = {
        "model": SMALL_MODEL,
        "instructions": "Route the message to billing, delivery or login.",
        "shots": 3,
        "task": {"input": "Message: {text}", "gold": "team", "cue": "Team:"},
        "demos": {"rows": DEMOS},
        "queries": {"rows": QUERIES},
    }
    for key, value in overrides.items():
        raw_config = set_dotted_key(raw_config, key.replace("__", "."), value)
    return raw_config


def make_experiment(**overrides):
    return build_experiment(Path("session.toml"), make_session(**overrides))


def write_session(directory, **overrides):
    path = directory / "session.toml"
    path.write_text(tomlkit.dumps(make_session(**overrides)))
    return path


def write_long_session(directory):
    rows = [{"text": f"{directory.name}: where is parcel {index}?", "team": "delivery"} for index in range(1500)]
    return write_session(directory, queries__rows=rows)
