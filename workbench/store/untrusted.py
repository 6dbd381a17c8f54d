"""Runs whose model was identified by the hash of no files, so that different models shared cache keys."""

from workbench.store.records.progress import RunProgress
from workbench.store.schema import EMPTY_IDENTITY

UNTRUSTED_MESSAGE = (
    "This run's results cannot be trusted: its model was not identified by its content, so they may be another "
    "model's cached results. Use 'workbench replay' to compute them again."
)


def is_untrusted(progress: RunProgress) -> bool:
    """A replay starts with the original run's model records, and replaces them before its first prediction."""
    return progress.prediction_count > 0 and any(
        model.identity.weights_id == EMPTY_IDENTITY for model in progress.models
    )
