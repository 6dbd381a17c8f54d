"""SGLang, through its native `/generate`, which scores the end of a prompt and reads the rest from its prefix cache."""

from collections.abc import Sequence
from typing import Any

from workbench.errors import WorkbenchError
from workbench.inference.remote.clients.base import (
    GREEDY_SAMPLING,
    ModelCard,
    RequestContext,
    ServerClient,
    TokenLogprobs,
)
from workbench.inference.remote.http_client import HttpClient
from workbench.inference.requests import ModelOutput
from workbench.prompt.tokenizer import TokenIds


class SglangClient(ServerClient):
    def __init__(self, http_client: HttpClient, model_card: ModelCard, backend_name: str) -> None:
        super().__init__(http_client, model_card, backend_name)
        self.source = http_client.get_json("/model_info")["tokenizer_path"]
        self.adapter_name = self.model_id if model_card.get("parent") else None

    def fetch_logprobs(
        self, prefix: TokenIds, continuation: TokenIds, alternative_ids: TokenIds, context: RequestContext
    ) -> list[TokenLogprobs]:
        # The first returned entry has no log-probability, so the entries start one token before `continuation`.
        options = {"return_logprob": True, "logprob_start_len": len(prefix) - 1}
        response = self._post_generate(prefix + continuation, {"max_new_tokens": 0}, context, **options)
        logprob_entries = response["meta_info"]["input_token_logprobs"][-len(continuation) :]
        if tuple(token for _, token, *_ in logprob_entries) != continuation:
            raise WorkbenchError(f"{self.http_client.address} returned token ids that differ from the request's.")
        return [{token: logprob} for logprob, token, *_ in logprob_entries]

    def generate_text(
        self, prompt: TokenIds, max_new_tokens: int, stop_strings: Sequence[str], context: RequestContext
    ) -> ModelOutput:
        sampling_params = {
            "max_new_tokens": max_new_tokens,
            "stop": list(stop_strings),
            "stop_token_ids": list(context.stop_token_ids),
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
        }
        response = self._post_generate(prompt, sampling_params, context)
        meta_info = response["meta_info"]
        finish_reason = meta_info["finish_reason"]["type"]
        return self.build_output(response["text"], meta_info["completion_tokens"], max_new_tokens, finish_reason)

    def _post_generate(
        self, input_ids: TokenIds, sampling_params: dict[str, Any], context: RequestContext, **options: Any
    ) -> Any:
        sampling_params = sampling_params | GREEDY_SAMPLING | {"repetition_penalty": 1}
        response = self.http_client.post_json(
            "/generate", input_ids=input_ids, sampling_params=sampling_params, lora_path=self.adapter_name, **options
        )
        meta_info = response["meta_info"]
        self.check_not_truncated(len(input_ids), meta_info["prompt_tokens"])
        prefill_token_count = len(input_ids) - meta_info.get("cached_tokens", 0)
        context.evaluated_token_count += prefill_token_count + max(0, meta_info["completion_tokens"] - 1)
        return response
