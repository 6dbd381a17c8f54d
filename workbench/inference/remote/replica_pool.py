"""The replicas of a server, with failover and backoff. A replica receives requests only after its model is verified."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from workbench.errors import InputError, WorkbenchError
from workbench.inference.remote.clients.base import ModelCard, ServerClient
from workbench.inference.remote.config import ServerConfig
from workbench.inference.remote.dialects import select_dialect
from workbench.inference.remote.http_client import HttpClient, RetryableServerError
from workbench.inference.remote.identity import is_same_model, merge_identities

MAX_ATTEMPTS = 8  # `call_with_failover` makes this many attempts, plus one for each replica
INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 60.0
MAX_LISTED_MODELS = 12


@dataclass(eq=False)
class Replica:
    http_client: HttpClient
    client: ServerClient | None = None
    """None until the replica's model is verified, and after a failure, since a restart can change the weights."""
    weights_id: str = ""
    is_reachable: bool = False
    """Whether the replica has responded to `/v1/models`."""
    last_error: str = ""
    failure_count: int = 0
    retry_time: float = 0
    """The value of `time.monotonic()` at which the replica's backoff ends."""
    lock: threading.Lock = field(default_factory=threading.Lock)


class ReplicaPool:
    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name = name
        self.config = config
        self.replicas = [Replica(HttpClient(address, config.read_api_key())) for address in config.addresses]
        self.weights_id = ""
        self._verify_replicas()
        self.initial_clients = [replica.client for replica in self.replicas if replica.client]
        """The clients of the replicas that were available when the pool was created."""
        if not self.initial_clients:
            last_errors = "; ".join(replica.last_error for replica in self.replicas)
            raise WorkbenchError(f"No replica of {name} responds: {last_errors}.")
        self.weights_id = merge_identities([replica.weights_id for replica in self.replicas if replica.client])

    def call_with_failover[T](self, operation: Callable[[Any], T], preferred_index: int = 0) -> T:
        """Call `operation` with the client of replica `preferred_index`, or of the one whose backoff ends first."""
        candidates = self.replicas[preferred_index:] + self.replicas[:preferred_index]
        attempt_count = MAX_ATTEMPTS + len(self.replicas)
        for _ in range(attempt_count):
            now = time.monotonic()
            replica = min(candidates, key=lambda candidate: max(candidate.retry_time, now))
            time.sleep(max(0, replica.retry_time - time.monotonic()))
            try:
                with self._translate_parse_errors(replica):
                    result = operation(self._get_verified_client(replica))
            except RetryableServerError as error:
                self._schedule_backoff(replica, error)
            else:
                replica.failure_count = 0
                return result
        raise WorkbenchError(
            f"{self.name} failed after {attempt_count} attempts: {replica.last_error}. "
            "Resume the run when the server is available."
        )

    def _verify_replicas(self) -> None:
        for replica in self.replicas:
            try:
                with self._translate_parse_errors(replica):
                    self._get_verified_client(replica)
            except RetryableServerError as error:
                self._schedule_backoff(replica, error)
        has_reachable_replica = any(replica.is_reachable for replica in self.replicas)
        has_verified_replica = any(replica.client for replica in self.replicas)
        if has_reachable_replica and not has_verified_replica:
            # Only the probe failed, for example with status 429, so it is retried like any request.
            self.call_with_failover(lambda client: None)

    def _schedule_backoff(self, replica: Replica, error: RetryableServerError) -> None:
        if time.monotonic() >= replica.retry_time:  # concurrent requests that fail together count as one failure
            exponential_seconds = INITIAL_BACKOFF_SECONDS * 2 ** min(replica.failure_count, 10)
            backoff_seconds = min(max(error.retry_after_seconds, exponential_seconds), MAX_BACKOFF_SECONDS)
            replica.retry_time = time.monotonic() + backoff_seconds
            replica.failure_count += 1
        if not error.is_rate_limited:
            replica.client = None
        replica.last_error = str(error)

    def _get_verified_client(self, replica: Replica) -> ServerClient:
        with replica.lock:
            if client := replica.client:
                return client
            if time.monotonic() < replica.retry_time:
                raise RetryableServerError(replica.last_error)
            client = self._create_client(replica.http_client)
            replica.is_reachable = True
            weights_id = client.identify_model(self.config)
            expected_id = self.weights_id or weights_id
            if not is_same_model(weights_id, expected_id):
                raise InputError(
                    f"{replica.http_client.address} serves {weights_id}; expected {expected_id} for {self.name}."
                )
            self.weights_id = expected_id
            replica.weights_id = weights_id
            replica.client = client
            return client

    def _create_client(self, http_client: HttpClient) -> ServerClient:
        model_card = self._fetch_model_card(http_client)
        dialect = select_dialect(self.config.dialect, model_card.get("owned_by"))
        client_class: type[ServerClient] = resolve_name(dialect.client_class)
        return client_class(http_client, model_card, dialect.backend_name)

    def _fetch_model_card(self, http_client: HttpClient) -> ModelCard:
        cards_by_id: dict[Any, ModelCard] = {card["id"]: card for card in http_client.get_json("/v1/models")["data"]}
        default_model_id = next(iter(cards_by_id)) if len(cards_by_id) == 1 else ""
        card = cards_by_id.get(self.config.model or default_model_id)
        if not card:
            model_ids = ", ".join(list(cards_by_id)[:MAX_LISTED_MODELS])
            raise InputError(f"Set 'model' of {self.name} to one of its model ids: {model_ids}.")
        if base_card := cards_by_id.get(card.get("parent")):
            # An adapter has the context length and the tokenizer of its base model.
            return base_card | {"id": card["id"], "parent": card["parent"]}
        return card

    @contextmanager
    def _translate_parse_errors(self, replica: Replica) -> Iterator[None]:
        """Convert the errors that a response with an unexpected structure causes to a `WorkbenchError`."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = f"{replica.http_client.address} returned a malformed response ({error!r:.80})"
            raise WorkbenchError(f"{problem}. Check the address, and 'dialect' of {self.name}.") from error
