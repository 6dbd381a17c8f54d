"""Ablations that each change one aspect of the demos (Min et al., 2022).

Each random label depends only on `seed` and the demo, so all ablations with random labels show the same labels.
"""

import math
import random
from collections.abc import Sequence
from functools import cached_property

from workbench.data.cells import get_cell
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.table import format_cell, split_cell_values
from workbench.data.targets import normalize_label
from workbench.methods.demos import corpus
from workbench.methods.demos.component import DemoComponent
from workbench.methods.labels.scorer import build_label_permutation
from workbench.methods.prompt_builder import FewShotExample
from workbench.utils.sampling import choose_item, create_rng, shuffle_items

LENGTH_WEIGHT_SCALE = 50
MAX_OOD_SENTENCES = 2000


def count_correct_demos(shot_count: int, correct_share: float) -> int:
    return math.floor(shot_count * correct_share + 1e-9)


def compute_log_weight(sentence_word_count: int, query_word_count: int) -> float:
    """The log sampling weight of an out-of-distribution sentence. It is highest if the word counts are equal."""
    return -((sentence_word_count - query_word_count) ** 2) / LENGTH_WEIGHT_SCALE


class DemoAblation(DemoComponent):
    """The base class leaves the demos unchanged."""

    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return examples

    def ablate_for_query(self, examples: list[FewShotExample], query: Sample) -> list[FewShotExample]:
        """Override this method if the ablation's registry entry has `is_per_query`."""
        return self.ablate_examples(examples)


class NoLabelsAblation(DemoAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return [example._replace(answer="") for example in examples]


class PermutedLabelsAblation(DemoAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return [example._replace(answer=self._permute_answer(example)) for example in examples]

    def _permute_answer(self, example: FewShotExample) -> str:
        return build_label_permutation(self.prompt_builder.get_labels(example.sample))[example.answer]


class RandomLabelsAblation(DemoAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return [example._replace(answer=self.draw_answer(example, examples)) for example in examples]

    def draw_answer(self, example: FewShotExample, examples: Sequence[FewShotExample]) -> str:
        """Sample uniformly from `list_answers`, which includes the correct answer."""
        return choose_item(self.list_answers(example, examples), self.create_example_rng("label", example))

    def list_answers(self, example: FewShotExample, examples: Sequence[FewShotExample]) -> Sequence[str]:
        """The example's labels. A task without labels uses the answers in the pool, or else those in `examples`."""
        if labels := self.prompt_builder.get_labels(example.sample):
            return labels
        if len(self._pool_answers) > 1:
            return self._pool_answers
        return sorted({shown_example.answer for shown_example in examples})

    def create_example_rng(self, stream_name: str, example: FewShotExample) -> random.Random:
        demo_text = self.prompt_builder.get_retrieval_text(self.pool.samples[example.pool_index])
        return create_rng(self.settings.seed, stream_name, demo_text)

    @cached_property
    def _pool_answers(self) -> list[str]:
        """The distinct gold answers in `pool`. Demos that are also queries are excluded, to prevent answer leakage."""
        samples = [self.pool.samples[index] for index in self.pool.exclude_queries(self.pool.indices)]
        return list(dict.fromkeys(self.prompt_builder.get_gold(sample)[0] for sample in samples))


class ShareCorrectAblation(RandomLabelsAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        shuffled_examples = sorted(examples, key=lambda example: self.create_example_rng("kept", example).random())
        correct_count = count_correct_demos(len(examples), self.settings.correct_share)
        correct_indices = {example.pool_index for example in shuffled_examples[:correct_count]}
        return [
            example
            if example.pool_index in correct_indices
            else example._replace(answer=self._draw_incorrect_answer(example, examples))
            for example in examples
        ]

    def _draw_incorrect_answer(self, example: FewShotExample, examples: Sequence[FewShotExample]) -> str:
        gold_keys = {normalize_label(answer) for answer in self.prompt_builder.get_gold(example.sample)}
        answers = self.list_answers(example, examples)
        incorrect_answers = [answer for answer in answers if normalize_label(answer) not in gold_keys]
        return choose_item(incorrect_answers or [example.answer], self.create_example_rng("label", example))


class LabelsOnlyAblation(RandomLabelsAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return [example._replace(shows_input=False) for example in super().ablate_examples(examples)]


class RandomWordsAblation(RandomLabelsAblation):
    def ablate_examples(self, examples: list[FewShotExample]) -> list[FewShotExample]:
        return [example._replace(answer=self._draw_word(example, examples)) for example in examples]

    def _draw_word(self, example: FewShotExample, examples: Sequence[FewShotExample]) -> str:
        """Each label maps to one word. Options and free-text answers differ by demo, so each demo draws a word."""
        words = self._words
        if not self.settings.task.kind_spec.has_labels:
            return choose_item(words, self.create_example_rng("word", example))
        label_index = self.list_answers(example, examples).index(self.draw_answer(example, examples))
        # If there are more labels than `words`, a second word is appended so that the replacements are distinct.
        suffix_index, word_index = divmod(label_index, len(words))
        return f"{words[word_index]} {words[suffix_index]}" if suffix_index else words[word_index]

    @cached_property
    def _words(self) -> list[str]:
        label_keys = {normalize_label(label) for label in self.prompt_builder.task_labels}
        words = [word for word in corpus.load_english_words() if word not in label_keys]
        return shuffle_items(words, create_rng(self.settings.seed))


class OodInputsAblation(RandomLabelsAblation):
    """Random labels, and out-of-distribution sentences of about the query's length as inputs."""

    def ablate_for_query(self, examples: list[FewShotExample], query: Sample) -> list[FewShotExample]:
        task = self.settings.task
        examples = self.ablate_examples(examples)
        rng = create_rng(self.settings.seed, "outside", self.prompt_builder.get_retrieval_text(query))
        # Sentences are assigned in pool order, so that they do not depend on the order of the demos.
        examples_in_pool_order = sorted(examples, key=lambda example: example.pool_index)
        rows_by_index = {example.pool_index: dict(example.sample.row) for example in examples_in_pool_order}
        for column in (*get_template_columns(task.input), *split_cell_values([task.document, task.evidence])):
            query_word_count = len(format_cell(get_cell(query.row, column)).split())
            sentences = self._sample_sentences(query_word_count, rng)
            for position, row in enumerate(rows_by_index.values()):
                row[column] = sentences[position % len(sentences)]
        return [example._replace(sample=Sample(task, rows_by_index[example.pool_index])) for example in examples]

    def _sample_sentences(self, query_word_count: int, rng: random.Random) -> list[str]:
        """Sorting by log weight plus Gumbel noise is weighted sampling without replacement."""
        sort_keys = {}
        for sentence, word_count in self._word_counts_by_sentence.items():
            gumbel_noise = -math.log(-math.log(rng.random() or 0.5))
            sort_keys[sentence] = compute_log_weight(word_count, query_word_count) + gumbel_noise
        return sorted(sort_keys, key=sort_keys.__getitem__, reverse=True)

    @cached_property
    def _word_counts_by_sentence(self) -> dict[str, int]:
        file_name = self.settings.demos.outside
        document = self.experiment.load_document(file_name) if file_name else corpus.load_builtin_sentences()
        sentences = shuffle_items(corpus.split_sentences(document), create_rng(self.settings.seed))
        return {sentence: len(sentence.split()) for sentence in sentences[:MAX_OOD_SENTENCES]}
