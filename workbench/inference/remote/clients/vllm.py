"""vLLM. `prompt_logprobs` bypasses its prefix cache, so a short continuation is scored one position at a time."""

import uuid
from collections.abc import Sequence
from typing import Any

from workbench.inference.remote.clients.base import GREEDY_SAMPLING, RequestContext, ServerClient, TokenLogprobs
from workbench.inference.requests import ModelOutput
from workbench.prompt.tokenizer import TokenIds

MAX_TARGET_IDS = 128
MAX_STEPWISE_LENGTH = 12  # a longer continuation is scored in one request, with `prompt_logprobs`


class VllmClient(ServerClient):
    def fetch_logprobs(
        self, prefix: TokenIds, continuation: TokenIds, alternative_ids: TokenIds, context: RequestContext
    ) -> list[TokenLogprobs]:
        if len(continuation) <= MAX_STEPWISE_LENGTH:
            target_ids = list(dict.fromkeys([continuation[0], *alternative_ids]))[:MAX_TARGET_IDS]
            logprobs = self._fetch_next_token_logprobs(prefix, target_ids, context)
            if continuation[0] in logprobs:  # older versions ignore `logprob_token_ids`
                return [logprobs]
        response = self._post_completion(prefix + continuation, 1, context, prompt_logprobs=0)
        logprob_entries = response["choices"][0]["prompt_logprobs"][len(prefix) :]
        return [
            {token: entry[str(token)]["logprob"]} for token, entry in zip(continuation, logprob_entries, strict=True)
        ]

    def generate_text(
        self, prompt: TokenIds, max_new_tokens: int, stop_strings: Sequence[str], context: RequestContext
    ) -> ModelOutput:
        response = self._post_completion(
            prompt,
            max_new_tokens,
            context,
            skip_special_tokens=False,
            stop=list(stop_strings),
            stop_token_ids=list(context.stop_token_ids),
            spaces_between_special_tokens=False,
        )
        choice = response["choices"][0]
        token_count = response["usage"]["completion_tokens"]
        return self.build_output(choice["text"], token_count, max_new_tokens, choice["finish_reason"])

    def _fetch_next_token_logprobs(
        self, prefix: TokenIds, target_ids: list[int], context: RequestContext
    ) -> TokenLogprobs:
        response = self._post_completion(
            prefix, 1, context, logprobs=1, logprob_token_ids=target_ids, return_tokens_as_token_ids=True
        )
        (top_logprobs,) = response["choices"][0]["logprobs"]["top_logprobs"]
        return {int(name.removeprefix("token_id:")): logprob for name, logprob in top_logprobs.items()}

    def _post_completion(self, prompt: TokenIds, max_tokens: int, context: RequestContext, **options: Any) -> Any:
        cache_salt = uuid.uuid4().hex if context.disable_prefix_cache else None
        options |= GREEDY_SAMPLING | {"repetition_penalty": 1, "cache_salt": cache_salt}
        response = self.http_client.post_json(
            "/v1/completions", model=self.model_id, prompt=prompt, max_tokens=max_tokens, **options
        )
        usage = response["usage"]
        self.check_not_truncated(len(prompt), usage["prompt_tokens"])
        cached_token_count = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        context.evaluated_token_count += len(prompt) - cached_token_count + usage["completion_tokens"] - 1
        return response
