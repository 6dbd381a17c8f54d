"""Executing a method's generator: its prompt requests are rendered to tokens, and the outputs are sent back to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.inference.requests import (
    ChoiceListConstraint,
    GenerateRequest,
    LoglikelihoodRequest,
    ModelOutput,
    Request,
)
from workbench.methods.protocol import PromptRequest, RequestGenerator
from workbench.prompt.renderer import Prompt
from workbench.runner.execution.model_call import ModelCall
from workbench.runner.execution.model_manager import ModelHandle

SPECIAL_TOKEN_MARGIN = 8  # an upper bound on the tokens that the tokenizer adds without text in the prompt


class RenderedRequest(NamedTuple):
    request: PromptRequest
    prompt: Prompt


class MethodCall[T](ModelCall[T]):
    def __init__(
        self,
        method: RequestGenerator[T],
        model_handle: ModelHandle,
        context_length: int | None,
        *,
        disable_prefix_cache: bool = False,
    ) -> None:
        super().__init__(model_handle)
        self.method = method
        self.context_length = context_length
        self.disable_prefix_cache = disable_prefix_cache
        self.pending_requests = self._render_requests(next(method, []))

    @property
    def is_pending(self) -> bool:
        return bool(self.pending_requests)

    @property
    def is_within_half_context(self) -> bool:
        """Whether every pending request takes under half of `context_length`, even at one token per byte."""
        context_length = self.context_length or 0
        return all(
            2 * (len(prompt.text.encode()) + self._get_max_output_length(request, prompt)) < context_length
            for request, prompt in self.pending_requests
        )

    def get_overflow_length(self) -> int | None:
        """Return the length of the longest pending or follow-up request if it exceeds `context_length`."""
        if not self.context_length:
            return None
        max_length = 0
        for request, prompt in (*self.pending_requests, *self._list_followup_requests()):
            output_length = self._get_max_output_length(request, prompt)
            # A text has at most as many tokens as bytes, so most prompts need no tokenization here.
            if len(prompt.text.encode()) + output_length + SPECIAL_TOKEN_MARGIN > self.context_length:
                max_length = max(max_length, len(prompt.token_ids) + output_length)
        return max_length if max_length > self.context_length else None

    def abort_if_too_long(self) -> bool:
        overflow_length = self.get_overflow_length()
        if not overflow_length:
            return False
        self._handle_overflow(overflow_length)
        self.pending_requests = []
        return True

    def _build_requests(self) -> Sequence[Request]:
        return [self._build_request(request, prompt) for request, prompt in self.pending_requests]

    def _handle_outputs(self, outputs: Sequence[ModelOutput]) -> None:
        self._record_outputs(outputs)
        if any(output.is_refused for output in outputs):
            # The method is not resumed, since it would treat a refusal as an empty answer.
            self.pending_requests = []
            self._handle_refusal()
            return
        normalized_outputs = list(map(_normalize_output, self.pending_requests, outputs, strict=True))
        try:
            self.pending_requests = self._render_requests(self.method.send(normalized_outputs))
        except StopIteration as stop:
            self._handle_result(stop.value)
            self.pending_requests = []

    def _list_followup_requests(self) -> list[RenderedRequest]:
        """Hook: the longest requests that the method may make after the pending ones."""
        return []

    def _record_outputs(self, outputs: Sequence[ModelOutput]) -> None:
        """Hook: called with the outputs of `pending_requests`, before the method receives them."""

    def _handle_overflow(self, overflow_length: int) -> None:
        """Hook: called before `pending_requests` is cleared because a request exceeds `context_length`."""

    def _handle_refusal(self) -> None:
        """Hook: called after the server has refused a request."""

    def _handle_result(self, result: T) -> None:
        self.result = result

    def _render_requests(self, requests: Sequence[PromptRequest]) -> list[RenderedRequest]:
        return [RenderedRequest(request, self.model_handle.renderer.render(request.chat)) for request in requests]

    def _build_request(self, request: PromptRequest, prompt: Prompt) -> Request:
        if request.labels:
            return LoglikelihoodRequest(
                prompt.token_ids, prompt.get_label_ids(request.labels), self.disable_prefix_cache
            )
        max_new_tokens = self._get_max_output_length(request, prompt)
        constraint = self._build_constraint(request)
        return GenerateRequest(prompt.token_ids, max_new_tokens, request.stop, self.disable_prefix_cache, constraint)

    def _build_constraint(self, request: PromptRequest) -> ChoiceListConstraint | None:
        if not request.options:
            return None
        renderer = self.model_handle.renderer
        prefill = request.chat.assistant_prefill
        option_ids = tuple(renderer.encode_continuation(prefill, f" {option}") for option in request.options)
        # Options are page numbers, so punctuation is tokenized as it would be after a digit.
        comma_id, period_id, newline_id = (renderer.encode_continuation("1", character)[0] for character in ",.\n")
        stop_token_ids = renderer.stop_token_ids | {period_id, newline_id}
        return ChoiceListConstraint(option_ids, request.max_options, comma_id, tuple(sorted(stop_token_ids)))

    def _get_max_output_length(self, request: PromptRequest, prompt: Prompt) -> int:
        if request.labels:
            return max(map(len, prompt.get_label_ids(request.labels)))
        constraint = self._build_constraint(request)
        return constraint.max_length if constraint else request.max_new_tokens


class TokenScoringCall(ModelCall[list[float]]):
    """Scores token sequences that are not part of a chat."""

    def __init__(self, requests: Sequence[LoglikelihoodRequest], model_handle: ModelHandle) -> None:
        super().__init__(model_handle)
        self.requests = requests

    @property
    def is_pending(self) -> bool:
        return self.result is None

    def _build_requests(self) -> Sequence[Request]:
        return self.requests

    def _handle_outputs(self, outputs: Sequence[ModelOutput]) -> None:
        self.result = [logprob for output in outputs for logprob in output.logprobs]


def _normalize_output(rendered_request: RenderedRequest, output: ModelOutput) -> ModelOutput:
    """Apply `normalize_by_length`. The cache stores summed logprobs, so one entry serves both settings."""
    request, prompt = rendered_request
    if not request.normalize_by_length:
        return output
    label_lengths = map(len, prompt.get_label_ids(request.labels))
    mean_logprobs = tuple(logprob / length for logprob, length in zip(output.logprobs, label_lengths, strict=True))
    return replace(output, logprobs=mean_logprobs)
