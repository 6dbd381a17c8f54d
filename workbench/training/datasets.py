"""Training data from sessions: their demos, excluding every row that is a query of any of the sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.config.field_metadata import Trait
from workbench.config.schema import Settings, list_keys
from workbench.data.sample import Sample
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.query_keys import QueryKey, get_question_key
from workbench.grading.tokenization import tokenize_words
from workbench.methods.demos.pool import DemoPool
from workbench.methods.prompt_builder import FewShotExample, PromptBuilder
from workbench.prompt.pages import TokenCounter
from workbench.utils.sampling import create_rng, shuffle_items

MIN_SAMPLE_COUNT = 20


@dataclass(frozen=True)
class TrainingTask:
    experiment: Experiment
    samples: list[Sample]
    """The training samples, shuffled with the training seed."""

    def create_prompt_builder(self, token_counter: TokenCounter, **overrides: object) -> PromptBuilder:
        """Reset the `Trait.RESET_IN_TRAINING` settings, so that the answer directly follows a single prompt."""
        session = self.experiment.session
        updates = {key: Settings.model_fields[key].default for key in list_keys(Trait.RESET_IN_TRAINING)}
        updates["position"] = "sum" if session.position == "none" else session.position
        return PromptBuilder(self.experiment, session.model_copy(update=updates | overrides), token_counter)

    def build_example(self, prompt_builder: PromptBuilder, sample_index: int) -> FewShotExample:
        sample = self.samples[sample_index]
        return FewShotExample(sample_index, sample, prompt_builder.get_gold(sample)[0])

    def format_answer(self, prompt_builder: PromptBuilder, sample_index: int) -> str:
        """The answer as a demo shows it, including any rationale."""
        return prompt_builder.format_demo(self.build_example(prompt_builder, sample_index)).answer


def collect_query_phrases(experiments: Sequence[Experiment]) -> set[str]:
    """Each query's normalized words, joined by spaces, for finding the query in a longer text."""
    return {" ".join(tokenize_words(query.joined_inputs)) for query in _iter_queries(experiments)}


def build_training_tasks(
    experiments: Sequence[Experiment], test_experiments: Sequence[Experiment], seed: int
) -> list[TrainingTask]:
    """One task for each of `experiments`. The queries of `test_experiments` are excluded as well."""
    query_keys = {get_question_key(query) for query in _iter_queries([*experiments, *test_experiments])}
    return [_build_training_task(experiment, query_keys, seed) for experiment in experiments]


def _iter_queries(experiments: Sequence[Experiment]) -> Iterator[Sample]:
    for experiment in experiments:
        yield from experiment.get_ordered_samples(experiment.session)


def _build_training_task(experiment: Experiment, excluded_keys: set[QueryKey], seed: int) -> TrainingTask:
    session = experiment.session
    demos = experiment.get_unpinned_samples(session)
    queries = experiment.get_ordered_samples(session)
    # Duplicates are removed, because a copy of a sample would be its best demo.
    samples_by_row: dict[str, Sample] = {}
    for demo_index in DemoPool(experiment, session, demos).filter_leaks(queries, range(len(demos))):
        demo = demos[demo_index]
        if get_question_key(demo) not in excluded_keys:
            samples_by_row[repr(demo.row)] = demo
    if len(samples_by_row) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"{experiment.path.name} has {len(samples_by_row)} different demos that are not also queries, "
            f"and training needs {MIN_SAMPLE_COUNT}. Add rows to [demos], or raise 'demos.holdout'."
        )
    return TrainingTask(experiment, shuffle_items(samples_by_row.values(), create_rng(seed, "training")))
