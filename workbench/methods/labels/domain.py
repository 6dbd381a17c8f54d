"""Domain-context calibration (Fei et al., 2023): the label bias is estimated on random words from the queries."""

import random
from collections.abc import Sequence

import regex

from workbench.config.schema import Row
from workbench.data.cells import get_cell
from workbench.data.table import format_cell
from workbench.grading.tokenization import UNSPACED_SCRIPTS
from workbench.methods.labels.calibration import ContentFreeCalibrator
from workbench.utils.sampling import choose_item

RANDOM_TEXT_COUNT = 20
MAX_VOCABULARY_QUERIES = 2000
WORD_PATTERN = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[^\s{UNSPACED_SCRIPTS}]+")
UNSPACED_GAP_PATTERN = regex.compile(rf"(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")


class DomainCalibrator(ContentFreeCalibrator):
    def build_content_free_rows(self, columns: Sequence[str]) -> list[Row]:
        experiment = self.scorer.prompt_builder.experiment
        query_indices = sorted(experiment.query_order[:MAX_VOCABULARY_QUERIES])
        queries = [experiment.query_samples[index] for index in query_indices]
        rng = random.Random(0)
        rows: list[Row] = [{} for _ in range(RANDOM_TEXT_COUNT)]
        for column in columns:
            column_texts = [format_cell(get_cell(query.row, column)) for query in queries]
            for row, text in zip(rows, sample_random_texts(column_texts, rng), strict=True):
                row[column] = text
        return rows


def sample_random_texts(texts: Sequence[str], rng: random.Random) -> list[str]:
    """Sample texts of the mean length of `texts`. Unlike the paper, unspaced scripts are sampled by character."""
    words = [word for text in texts for word in WORD_PATTERN.findall(text.lower())]
    word_count = len(words) // len(texts) + 1 if words else 0
    random_texts = []
    for _ in range(RANDOM_TEXT_COUNT):
        sampled_words = [choose_item(words, rng) for _ in range(word_count)]
        random_texts.append(UNSPACED_GAP_PATTERN.sub("", " ".join([*sampled_words, "."])))
    return random_texts
