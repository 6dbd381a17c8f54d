"""An OpenAI-compatible chat endpoint. It accepts only messages, so it can generate text but cannot score it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from workbench.errors import InputError, WorkbenchError
from workbench.inference.model import ProgressCallback
from workbench.inference.remote.clients.base import (
    GREEDY_SAMPLING,
    ModelCard,
    ReplicatedServer,
    RequestContext,
    ServerClient,
)
from workbench.inference.remote.clients.chat_tokenizer import ChatMessage, ChatMessageTokenizer, decode_messages
from workbench.inference.remote.config import ServerConfig
from workbench.inference.remote.http_client import HttpClient, RetryableServerError
from workbench.inference.remote.identity import ProbeResponse, identify_by_responses
from workbench.inference.requests import ModelOutput
from workbench.prompt.tokenizer import TokenIds, Tokenizer

MIN_CONTEXT_LENGTH = 512  # every server is assumed to accept this many tokens without truncation
MESSAGE_OVERHEAD_TOKENS = 16  # an upper bound on what a chat template adds to one message
PADDING_TEXT = "1 2 3 4 "
MAX_STOP_STRINGS = 4
PROBE_MAX_TOKENS = 24
PROBE_MESSAGE_FIELDS = ("reasoning_content", "reasoning", "content")


class OpenAIChatClient(ServerClient):
    concurrency = 8

    def __init__(self, http_client: HttpClient, model_card: ModelCard, backend_name: str) -> None:
        super().__init__(http_client, model_card, backend_name)
        self.metadata = model_card.get("meta")
        self.verified_context_length = MIN_CONTEXT_LENGTH
        """The largest number of prompt tokens that the server is known to accept without truncation."""
        self.has_reached_context_limit = False

    def identify_model(self, config: ServerConfig) -> str:
        return identify_by_responses(self.model_id, self.source, self.metadata, config.addresses, self._send_probe)

    def create_tokenizer(self, server: ReplicatedServer, on_progress: ProgressCallback) -> Tokenizer:
        return ChatMessageTokenizer()

    def generate_text(
        self, prompt: TokenIds, max_new_tokens: int, stop_strings: Sequence[str], context: RequestContext
    ) -> ModelOutput:
        messages = decode_messages(prompt)
        stop = list(stop_strings[:MAX_STOP_STRINGS]) or None
        response = self._post_completion(messages, max_new_tokens, context, stop=stop)
        choice = response["choices"][0]
        if refusal := _parse_refusal(choice, has_stop_strings=bool(stop_strings)):
            return refusal
        usage = _get_usage(response)
        self._check_messages_not_truncated(messages, usage.get("prompt_tokens", 0), context)
        text = choice["message"].get("content") or ""
        token_count = usage.get("completion_tokens", max_new_tokens)
        return self.build_output(text, token_count, max_new_tokens, choice["finish_reason"])

    def _send_probe(self, text: str) -> ProbeResponse:
        """Return an empty `ProbeResponse` if the endpoint rejects the request."""
        try:
            response = self._post_completion([{"role": "user", "content": text}], PROBE_MAX_TOKENS, RequestContext())
        except InputError, RetryableServerError:
            raise
        except WorkbenchError:
            return ProbeResponse()
        choices: list[Any] = response.get("choices") or [{}]
        message = choices[0].get("message") or {}
        output_text = "".join(str(message.get(field) or "") for field in PROBE_MESSAGE_FIELDS)
        return ProbeResponse(output_text, response.get("model"), response.get("system_fingerprint"))

    def _check_messages_not_truncated(
        self, messages: list[ChatMessage], reported_token_count: int, context: RequestContext
    ) -> None:
        # A token has at least one byte, so `byte_count` is an upper bound on the prompt's token count.
        byte_count = sum(len(message["content"].encode()) + MESSAGE_OVERHEAD_TOKENS for message in messages)
        if byte_count > self.verified_context_length and not self.has_reached_context_limit:
            # Verifying a padded prompt raises `verified_context_length`, so that later prompts need no check.
            long_messages = _pad_messages(messages, byte_count // 2)
            previous_length = self.verified_context_length
            with suppress(WorkbenchError):
                self._verify_prompt_length(long_messages, self._fetch_token_count(long_messages, context), context)
            self.has_reached_context_limit = self.verified_context_length <= previous_length
        if byte_count <= self.verified_context_length:
            return
        if not self._verify_prompt_length(messages, reported_token_count, context):
            raise WorkbenchError(
                f"{self.http_client.address} seems to truncate a prompt of {byte_count:,} bytes, or does not count "
                "its tokens, so its output is discarded. Raise the server's context length, or set 'context' to its "
                "context length."
            )

    def _verify_prompt_length(
        self, messages: list[ChatMessage], reported_token_count: int, context: RequestContext
    ) -> bool:
        """Return False if the server truncates `messages` silently, so that padding adds no `prompt_tokens`."""
        padded_token_count = self._fetch_token_count(_pad_messages(messages, 1), context)
        if padded_token_count <= reported_token_count:
            return False
        self.verified_context_length = max(self.verified_context_length, reported_token_count)
        return True

    def _fetch_token_count(self, messages: list[ChatMessage], context: RequestContext) -> int:
        response = self._post_completion(messages, 1, context)
        return int(_get_usage(response).get("prompt_tokens", 0))

    def _post_completion(
        self, messages: list[ChatMessage], max_tokens: int, context: RequestContext, **options: Any
    ) -> Any:
        options |= GREEDY_SAMPLING | {"model": self.model_id, "messages": messages, "max_tokens": max_tokens}
        response = self.http_client.post_json("/v1/chat/completions", **options)
        context.evaluated_token_count += _get_usage(response).get("total_tokens", 0)
        return response


def _get_usage(response: dict[str, Any]) -> dict[str, Any]:
    return response.get("usage") or {}


def _pad_messages(messages: list[ChatMessage], repeat_count: int) -> list[ChatMessage]:
    """The padding goes into the first user message, because some servers truncate by dropping the oldest message."""
    system_message, first_user_message, *later_messages = messages
    padded_content = PADDING_TEXT * repeat_count + first_user_message["content"]
    return [system_message, first_user_message | {"content": padded_content}, *later_messages]


def _parse_refusal(choice: dict[str, Any], *, has_stop_strings: bool) -> ModelOutput | None:
    """The output for a choice that the server declined to complete, or None for any other choice."""
    finish_reason = choice.get("finish_reason")
    message = choice.get("message") or {}
    # Null content is not a refusal if reasoning reached max_tokens, or if a stop string may have preceded the answer:
    # that request is repeated without stop strings. "abort" and "error" are retried.
    is_content_missing = (
        message.get("content") is None and finish_reason not in ("length", "abort", "error") and not has_stop_strings
    )
    if finish_reason == "content_filter" or message.get("refusal") or is_content_missing:
        return ModelOutput(text=str(message.get("refusal") or message.get("content") or ""), is_refused=True)
    return None
