"""The unit of work that a `Broker` executes: one or more rounds of model requests, and a result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from workbench.inference.requests import ModelOutput, Request
from workbench.runner.execution.model_manager import ModelHandle
from workbench.store import response_cache
from workbench.store.records.prediction import Prediction


class ModelCall[T](ABC):
    def __init__(self, model_handle: ModelHandle) -> None:
        self.model_handle = model_handle
        self.result: T | None = None
        self.prediction: Prediction | None = None
        """Set when a call that evaluates a query has ended. The broker collects it for storage."""
        self.pending_keys: list[str] = []
        """The cache key of each pending request, in order. Set by `build_requests_by_key`."""
        self.distinct_key_count = 0

    @property
    @abstractmethod
    def is_pending(self) -> bool: ...

    @abstractmethod
    def _build_requests(self) -> Sequence[Request]: ...

    @abstractmethod
    def _handle_outputs(self, outputs: Sequence[ModelOutput]) -> None: ...

    def abort_if_too_long(self) -> bool:
        """End the call if a request exceeds the context length, and return whether it did."""
        return False

    def build_requests_by_key(self) -> dict[str, Request]:
        identity = self.model_handle.model.identity
        requests = self._build_requests()
        self.pending_keys = [response_cache.compute_cache_key(identity, request) for request in requests]
        requests_by_key = dict(zip(self.pending_keys, requests, strict=True))
        self.distinct_key_count = len(requests_by_key)
        return requests_by_key

    def receive_outputs(self, outputs_by_key: Mapping[str, ModelOutput]) -> None:
        self._handle_outputs([outputs_by_key[key] for key in self.pending_keys])
