"""Common column names, for detecting headers and the roles of columns."""

import re
from collections.abc import Iterable

LABEL_NAMES = (
    *("label", "class", "category", "intent", "team", "sentiment", "emotion", "topic", "tag"),
    *("labels", "classes", "categories", "intents", "emotions", "topics", "tags", "cats"),
    *("stance", "polarity"),
)
# A name that contains one of these words identifies the gold column. In descending priority.
GOLD_WORDS = (
    *("gold", "truth", "expected", "ideal", "correct", "label", "labels", "decision", "answer", "answers"),
    *("answerkey", "target"),
)
# Names that identify the gold column only on an exact match.
EXACT_GOLD_NAMES = (
    *("summary", "highlights", "output", "response", "completion", "targets", "chosen", "preferred output"),
    *("annotation", *LABEL_NAMES, "solution"),
)
# In a table with one of these columns, `target` is the subject of the label and not the gold.
SENTIMENT_NAMES = ("sentiment", "stance", "polarity")
# In a name with a word of `GOLD_WORDS`, these indicate metadata of the answer, or an incorrect answer.
GOLD_QUALIFIERS = (
    *("confidence", "probability", "prob", "count", "time", "start", "end", "type", "format"),
    *("not", "incorrect", "wrong", "predicted", "explanation", "rationale", "reason", "reasoning"),
    *("rejected", "non"),
)
# In a name with a word of `GOLD_WORDS`, these may indicate a model's answer.
PREDICTION_WORDS = ("pred", "prediction", "predictions", "suggested", "suggestions", "model", "llm", "gpt", "generated")
# A name that contains one of these words identifies a column of comments on the gold answer.
COMMENT_WORDS = (*GOLD_QUALIFIERS, "why", "justification", "resolution", "cot", "equation", "distractor", "parse")
# Words that identify a comment column only if it follows the gold column. An earlier column may be the input.
TRAILING_COMMENT_WORDS = (*PREDICTION_WORDS, "note", "notes", "remark", "remarks", "comment", "comments", "exp")
OUTPUT_WORDS = ("answer", "answers", "output", "response", "completion", "solution", "prediction", "reference")
TITLE_WORDS = ("title", "headline", "subject")
SCORE_WORDS = ("score", "rating", "similarity")
# Input columns, in the order in which a prompt shows them.
INPUT_NAMES = (
    *("system prompt", "instruction", "context", "contexts", "passage", "paragraph", "article", "document"),
    *("premise", "hypothesis", "subject", "text", "sentence", "message", "body", "review", "content", "input"),
    *("prompt", "goal", "problem", "question", "question stem", "stem", "query", "utterance"),
)
# Columns that contain the subject of a label. A prompt shows them after the input.
SUBJECT_NAMES = (
    *("claim", "statement", "evidence", "word", "target word", "target", "aspect", "aspect term", "entity", "term"),
    "span text",
)
CHOICE_NAMES = ("choices", "options", "endings", "multiple_choice_targets")
METADATA_WORDS = (
    *("id", "idx", "split", "source", "set", "fold", "date", "language", "lang"),
    *("annotator", "rater", "worker", "timestamp", "url", "link"),
)
PASSAGE_PATTERN = "(passages?|contexts?|ctxs|doc(ument)?s?|chunks?|paragraphs?)"
EVIDENCE_NAME_PATTERN = re.compile(f"evidence|(gold|supporting|relevant|positive) {PASSAGE_PATTERN}")
DISTRACTORS_NAME_PATTERN = re.compile(f"distractors|(hard )?negatives|(distractor|(hard )?negative) {PASSAGE_PATTERN}")
KNOWN_NAMES = frozenset((*GOLD_WORDS, *EXACT_GOLD_NAMES, *INPUT_NAMES, "id", "answer key"))
KNOWN_WORDS = KNOWN_NAMES.union(SCORE_WORDS, SUBJECT_NAMES, METADATA_WORDS, ["name", "title"])


def split_name_words(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).casefold())


def find_matching_column(pattern: re.Pattern[str], columns: Iterable[str]) -> str | None:
    return next((column for column in columns if pattern.fullmatch(" ".join(split_name_words(column)))), None)


def is_known_column_name(column: str) -> bool:
    return " ".join(split_name_words(column)) in KNOWN_NAMES


def has_known_column_word(column: str) -> bool:
    return not KNOWN_WORDS.isdisjoint(split_name_words(column))


def is_gold_name(column: str) -> bool:
    words = split_name_words(column)
    return not set(words).isdisjoint(GOLD_WORDS) or " ".join(words) in EXACT_GOLD_NAMES
