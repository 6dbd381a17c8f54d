"""The definition of query identity, for demos, held-out queries, statistics and comparisons across runs."""

import re
import unicodedata
from functools import lru_cache

import regex

from workbench.data.sample import Sample
from workbench.data.targets import normalize_label
from workbench.experiment.experiment import Experiment

NUMBER_SEPARATOR_PATTERN = re.compile(r"[\s.,:](?<=\d.)[\s.,:]*(?=\d)|\.(?<!\w.)(?=\d)", re.DOTALL)
WORD_HYPHEN_PATTERN = re.compile(r"[-‐–—](?<=[^\W\d]{2}.)(?=[^\W\d]{2})")
# Signs, brackets and symbols are not listed: "2 - 3" and "2 + 3" are different queries.
PUNCTUATION_PATTERN = regex.compile(r"[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Format}¡¿`]+")

type QueryKey = tuple[str, ...]


@lru_cache(maxsize=4096)
def normalize_query_text(text: str) -> str:
    """A key for `text` that ignores case, whitespace, Unicode form and sentence punctuation."""
    casefolded_text = unicodedata.normalize("NFKC", text).casefold()
    compact_text = "".join(NUMBER_SEPARATOR_PATTERN.sub("\0", casefolded_text).split())
    return PUNCTUATION_PATTERN.sub("", WORD_HYPHEN_PATTERN.sub("", compact_text)) or compact_text


def get_question_key(sample: Sample) -> QueryKey:
    """The input columns without the template's text, and the options in any order."""
    return (*map(normalize_query_text, sample.input_values), *sorted(map(normalize_query_text, sample.options)))


def get_query_key(sample: Sample) -> QueryKey:
    """The question key and the document passages of `sample`. It is independent of the session and row index."""
    return (*get_question_key(sample), *map(normalize_query_text, sample.document_passages))


def get_leakage_keys(sample: Sample) -> set[QueryKey]:
    """A demo that shares a key with a query shows that query's question or one of its gold passages."""
    return {get_question_key(sample), *((normalize_query_text(passage),) for passage in sample.gold_passages)}


class RepeatIndex:
    """Finds the rows that have the same query and gold in every arm. Statistics count them as one observation."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        settings_by_task = {repr(arm.settings.task): arm.settings for arm in experiment.arms}
        self._distinct_settings = list(settings_by_task.values())

    def compute_key(self, query_index: int) -> int:
        """A key that duplicate queries share. It uses `hash`, so it is valid only within this process."""
        samples = [self._experiment.get_query_sample(settings, query_index) for settings in self._distinct_settings]
        evidence = [passage for sample in samples for passage in sample.evidence]
        gold = frozenset(map(normalize_label, samples[0].gold))
        return hash((*map(get_query_key, samples), *evidence, gold))
