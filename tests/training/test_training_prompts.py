"""The prompts that training builds from a session."""

from tests.support.factories import make_experiment
from workbench.prompt.pages import APPROXIMATE_TOKEN_COUNTER
from workbench.training.datasets import TrainingTask


def test_training_prompts_disable_thinking():
    experiment = make_experiment(thinking=True)
    prompt_builder = TrainingTask(experiment, []).create_prompt_builder(APPROXIMATE_TOKEN_COUNTER)
    request = prompt_builder.build_request(experiment.get_query_sample(experiment.session, 0), [])
    assert not request.chat.thinking
