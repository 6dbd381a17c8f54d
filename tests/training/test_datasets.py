"""The samples, paragraphs and episodes that are trained on."""

from pathlib import Path

import pytest

from tests.support.factories import QUERIES, make_experiment
from tests.support.scripted_model import POOL
from workbench.errors import InputError
from workbench.inference.registry import resolve_model_spec
from workbench.runner.in_process import InProcessRunner
from workbench.training import metaicl, picl
from workbench.training.datasets import build_training_tasks, collect_query_phrases


def test_queries_of_all_sessions_are_excluded_from_training_samples():
    experiment = make_experiment(demos__rows=[*POOL, {"text": "i CANNOT sign in", "team": "login"}])
    test_experiment = make_experiment(task__input="Ticket: {text}", queries__rows=POOL[:5])
    (task,) = build_training_tasks([experiment], [test_experiment], 0)
    assert sorted((sample.row for sample in task.samples), key=POOL.index) == POOL[5:]
    with pytest.raises(InputError, match="has 6 different demos that are not also queries, and training needs 20"):
        build_training_tasks([test_experiment], [], 0)


def test_paragraph_that_contains_a_query_is_excluded():
    leaking_paragraph = f"As they said: {QUERIES[0]['text']} So it was."
    document = "\n\n".join([leaking_paragraph, *(f"Paragraph {index}. " * 30 for index in range(20))])
    query_phrases = collect_query_phrases([make_experiment()])
    paragraphs = picl.extract_paragraphs([document], lambda text: len(text.split()), query_phrases)
    assert len(paragraphs) == 20
    assert not any("tracking" in paragraph for paragraph in paragraphs)


@pytest.mark.model
def test_episode_is_a_session_prompt_followed_by_its_answer():
    experiment = make_experiment(demos__rows=POOL)
    model_handle = InProcessRunner(None, "cpu", print).open_model(resolve_model_spec(experiment.session, Path(), "cpu"))
    tokenizer = model_handle.model.tokenizer
    tasks = build_training_tasks([experiment], [], 0)
    layouts = set()
    for tokens, target_length in metaicl.build_episodes(tasks, model_handle, 24, 0, randomize_position=True):
        prompt = tokenizer.decode(tokens[:-target_length])
        assert prompt.endswith("assistant\nTeam:")
        assert prompt.count("Team:") == 4
        (query,) = (row for row in POOL if row["text"] in prompt and f"{row['text']}\nTeam:" not in prompt)
        assert tokenizer.decode(tokens[-target_length:]) == f" {query['team']}"
        first_demo_index = prompt.index("Team:")
        layouts.add(tuple(first_demo_index < prompt.index(marker) for marker in ("Route", ">user", query["text"])))
    assert len(layouts) == 4
