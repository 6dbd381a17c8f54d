"""The base class of server clients. It implements every request with `fetch_logprobs` and `generate_text`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from workbench.errors import InputError, WorkbenchError
from workbench.inference.model import ProgressCallback
from workbench.inference.remote.config import ServerConfig
from workbench.inference.remote.http_client import HttpClient, RetryableServerError
from workbench.inference.remote.identity import PROBE_TEXT, identify_by_logprobs
from workbench.inference.requests import (
    ChoiceListConstraint,
    GenerateRequest,
    LoglikelihoodRequest,
    ModelOutput,
    Request,
    check_logprobs,
    find_first_stop,
)
from workbench.prompt.renderer import Renderer
from workbench.prompt.tokenizer import TokenIds, Tokenizer
from workbench.utils.paths import expand_user_path
lazy from workbench.inference import hub
lazy from workbench.inference.hf.tokenizer import HFTokenizer

ModelCard = dict[str, Any]
"""A model's entry in the response to `/v1/models`."""
TokenLogprobs = dict[int, float]
"""Log-probabilities at one position, by token id."""
GREEDY_SAMPLING = {"temperature": 0, "presence_penalty": 0, "frequency_penalty": 0}


@dataclass
class RequestContext:
    """The options and the token count that all HTTP calls for one request share."""

    disable_prefix_cache: bool = False
    stop_token_ids: Sequence[int] = ()
    reasoning_tokens: Sequence[str] = ()
    evaluated_token_count: int = 0


class ReplicatedServer(Protocol):
    """The part of `ReplicaPool` that a tokenizer needs."""

    name: str
    config: ServerConfig

    def call_with_failover[T](self, operation: Callable[[Any], T]) -> T: ...


class ServerClient:
    concurrency = 32
    """The default number of concurrent requests to one replica."""
    parameter_count: int | None = None

    def __init__(self, http_client: HttpClient, model_card: ModelCard, backend_name: str) -> None:
        self.http_client = http_client
        self.backend_name = backend_name
        self.model_id = str(model_card["id"])
        self.context_length: int | None = model_card.get("max_model_len")
        self.source = str(model_card.get("root") or self.model_id)
        """The hub id or path of the weights, which is also the default location of the tokenizer."""

    def fetch_logprobs(
        self, prefix: TokenIds, continuation: TokenIds, alternative_ids: TokenIds, context: RequestContext
    ) -> list[TokenLogprobs]:
        """The log-probabilities at the first positions of `continuation`: at least one position, and at most all.

        The entry for a position must include the continuation's token. The first may also include `alternative_ids`.
        """
        raise NotImplementedError

    def generate_text(
        self, prompt: TokenIds, max_new_tokens: int, stop_strings: Sequence[str], context: RequestContext
    ) -> ModelOutput:
        raise NotImplementedError

    def tokenize_text(self, text: str) -> TokenIds:
        response = self.http_client.post_json("/tokenize", model=self.model_id, prompt=text, add_special_tokens=False)
        return tuple(response["tokens"])

    def identify_model(self, config: ServerConfig) -> str:
        """Probe the model, and return the value of `ModelIdentity.weights_id`."""
        tokens = self.tokenize_text(PROBE_TEXT)
        (logprobs,) = self.score_continuations(tokens[:1], [tokens[1:]], RequestContext(disable_prefix_cache=True))
        return identify_by_logprobs(self.model_id, self.source, tokens, logprobs)

    def create_tokenizer(self, server: ReplicatedServer, on_progress: ProgressCallback) -> Tokenizer:
        """Load the tokenizer from the model's files: vLLM and SGLang do not serve their chat template by default."""
        name = server.config.tokenizer or self.source
        hint = f"Set 'tokenizer' of {server.name} to the hub id or the directory of the model that it serves."
        try:
            directory = expand_user_path(name)
            if not directory.is_dir():
                directory = hub.fetch_tokenizer(name, None, on_progress)
            tokenizer = HFTokenizer(directory)
        except (WorkbenchError, OSError, ValueError) as error:
            raise InputError(f"The tokenizer of {name} cannot be loaded locally. {hint}") from error
        test_text = f"{PROBE_TEXT}\n\n 1234 größer 你好 {' '.join(tokenizer.control_tokens[:20])}"
        if tokenizer.encode(test_text) != server.call_with_failover(lambda client: client.tokenize_text(test_text)):
            raise InputError(f"The token ids of {server.name} differ from those of {name}. {hint}")
        return tokenizer

    def execute_request(self, request: Request, renderer: Renderer, context: RequestContext) -> ModelOutput:
        if isinstance(request, LoglikelihoodRequest):
            token_logprobs = self.score_continuations(request.prompt, request.continuations, context)
            return ModelOutput(logprobs=tuple(map(sum, token_logprobs)))
        if request.constraint:
            tokens = self._generate_constrained_tokens(request.prompt, request.constraint, context)
            return ModelOutput(text=renderer.tokenizer.decode(tokens), new_token_count=len(tokens))
        return self._generate_until_stop(request, context)

    def score_continuations(
        self, prompt: TokenIds, continuations: Sequence[TokenIds], context: RequestContext
    ) -> list[Sequence[float]]:
        """The log-probability of each token of `continuations`. Values from earlier responses are reused."""
        logprobs_by_prefix: dict[TokenIds, TokenLogprobs] = defaultdict(dict)
        for tokens in continuations:
            for index, token in enumerate(tokens):
                prefix = tokens[:index]
                if token in logprobs_by_prefix[prefix]:
                    continue
                next_ids = {
                    sibling[index] for sibling in continuations if len(sibling) > index and sibling[:index] == prefix
                }
                alternative_ids = tuple(sorted(next_ids - logprobs_by_prefix[prefix].keys()))
                fetched_logprobs = self.fetch_logprobs(prompt + prefix, tokens[index:], alternative_ids, context)
                for prefix_length, logprobs in enumerate(fetched_logprobs, index):
                    logprobs_by_prefix[tokens[:prefix_length]] |= logprobs
        return [
            check_logprobs([logprobs_by_prefix[tokens[:index]][token] for index, token in enumerate(tokens)])
            for tokens in continuations
        ]

    def check_not_truncated(self, sent_token_count: int, received_token_count: int) -> None:
        if received_token_count != sent_token_count:
            raise WorkbenchError(
                f"{self.http_client.address} read {received_token_count:,} tokens of a prompt of {sent_token_count:,}, "
                "so its output is discarded. Disable its truncation, or set 'context' to its context length."
            )

    def build_output(self, text: str, token_count: int, max_new_tokens: int, finish_reason: str) -> ModelOutput:
        address = self.http_client.address
        if finish_reason in ("abort", "error"):
            raise RetryableServerError(f"{address} did not complete a reply (finish reason '{finish_reason}')")
        if finish_reason == "length" and token_count < max_new_tokens:
            raise WorkbenchError(
                f"{address} truncated a reply at {token_count} of {max_new_tokens} tokens. Raise its output limit."
            )
        return ModelOutput(
            text=text,
            new_token_count=token_count,
            is_truncated=finish_reason == "length",
            is_refused=finish_reason == "content_filter",
        )

    def _generate_until_stop(self, request: GenerateRequest, context: RequestContext) -> ModelOutput:
        stop_strings = [text for text in request.stop_strings if text]
        output = self.generate_text(request.prompt, request.max_new_tokens, stop_strings, context)
        if stop_strings and not output.text.strip() and not output.is_truncated and not output.is_refused:
            # Unlike `find_first_stop`, the server also stops in leading whitespace, so repeat without stop strings.
            output = self.generate_text(request.prompt, request.max_new_tokens, [], context)
        stop_index = find_first_stop(output.text, stop_strings)
        if stop_index is None:
            return output
        return replace(output, text=output.text[:stop_index], is_truncated=False)

    def _generate_constrained_tokens(
        self, prompt: TokenIds, constraint: ChoiceListConstraint, context: RequestContext
    ) -> TokenIds:
        tokens: TokenIds = ()
        while True:
            next_token = self._select_top_token(prompt + tokens, constraint.get_allowed_tokens(tokens), context)
            if next_token in constraint.stop_token_ids:
                return tokens
            tokens += (next_token,)

    def _select_top_token(self, prefix: TokenIds, candidate_ids: TokenIds, context: RequestContext) -> int:
        if len(candidate_ids) <= 1:
            return candidate_ids[0]
        token_logprobs = self.score_continuations(prefix, [(token,) for token in candidate_ids], context)
        logprobs = [logprob for (logprob,) in token_logprobs]
        return candidate_ids[logprobs.index(max(logprobs))]
