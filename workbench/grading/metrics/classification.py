"""Classification metrics: accuracy and macro F1."""

import numpy as np

from workbench.grading.metrics.base import Answer
from workbench.stats.corpus_metrics import Corpus
from workbench.utils.arrays import FloatArray


def compute_accuracy(answer: Answer, reference: Answer) -> float:
    return float(answer.text == reference.text)


def compute_macro_f1(corpus: Corpus) -> FloatArray:
    """For each row of `corpus.weights`, the mean F1 over the labels that occur as gold in that row."""
    labels = np.unique(corpus.gold)
    is_gold = corpus.gold[:, None] == labels
    is_predicted = corpus.predicted[:, None] == labels
    gold_counts = corpus.weights @ is_gold
    predicted_counts = corpus.weights @ is_predicted
    true_positives = corpus.weights @ (is_gold & is_predicted)
    f1_by_label = 2 * true_positives / np.maximum(gold_counts + predicted_counts, 1)
    label_counts = (gold_counts > 0).sum(1)
    scores: FloatArray = f1_by_label.sum(1) / np.maximum(label_counts, 1)
    return scores
