"""llama-server. It cannot score a given text, so a grammar forces the tokens, and it reports their probabilities."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from workbench.errors import WorkbenchError
from workbench.inference.model import ProgressCallback
from workbench.inference.remote.clients.base import (
    GREEDY_SAMPLING,
    ModelCard,
    ReplicatedServer,
    RequestContext,
    ServerClient,
    TokenLogprobs,
)
from workbench.inference.remote.http_client import HttpClient
from workbench.inference.requests import ModelOutput
from workbench.prompt.tokenizer import TokenIds, Tokenizer, is_template_control_token

TOP_LOGPROB_COUNT = 20
EXTENDED_TOP_LOGPROB_COUNT = 1000
CONTROL_TOKEN_PATTERN = re.compile(r"<[^<>\s]{1,60}>|\[[A-Za-z_/]{1,40}\]")
# These options override any sampling defaults that the server was started with.
SAMPLING_OPTIONS = GREEDY_SAMPLING | {
    "samplers": ["temperature"],
    "mirostat": 0,
    "dynatemp_range": 0,
    "ignore_eos": False,
}
# The exact `chat_template` that `/props` returns for a GGUF that has no chat template.
FALLBACK_TEMPLATE = (
    "{%- for message in messages -%}\n"
    "  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' -}}\n"
    "{%- endfor -%}\n"
    "{%- if add_generation_prompt -%}\n"
    "  {{- '<|im_start|>assistant\n' -}}\n"
    "{%- endif -%}"
)


class LlamaServerClient(ServerClient):
    def __init__(self, http_client: HttpClient, model_card: ModelCard, backend_name: str) -> None:
        super().__init__(http_client, model_card, backend_name)
        self.properties = http_client.get_json("/props")
        metadata = model_card["meta"]
        self.vocabulary_size = metadata["n_vocab"]
        self.parameter_count = metadata["n_params"]
        self.source = f"{PurePath(self.properties['model_path']).name}, {metadata['size']} bytes"
        self.backend_name = f"{backend_name} {self.properties['build_info']}"
        # The server reports `truncated` as soon as the last position of its context is used.
        self.context_length = self.properties["default_generation_settings"]["n_ctx"] - 1
        self.concurrency = self.properties["total_slots"]
        self.is_valid_text = cache(self._is_valid_text)
        self.filler_token_ids = self.tokenize_text("a")[-1:]

    def create_tokenizer(self, server: ReplicatedServer, on_progress: ProgressCallback) -> Tokenizer:
        return server.call_with_failover(lambda client: LlamaServerTokenizer(client, server))

    def tokenize_text(self, text: str, *, parse_special: bool = True, add_special: bool = False) -> TokenIds:
        response = self.http_client.post_json(
            "/tokenize", content=text, parse_special=parse_special, add_special=add_special
        )
        return tuple(response["tokens"])

    def decode_tokens(self, tokens: Sequence[int]) -> str:
        return str(self.http_client.post_json("/detokenize", tokens=list(tokens))["content"])

    def filter_single_tokens(self, texts: Sequence[str], *, parse_special: bool) -> set[str]:
        """The members of `texts` that are encoded as one token."""
        response = self.http_client.post_json(
            "/tokenize", content="\n".join(texts), parse_special=parse_special, with_pieces=True
        )
        pieces = {token["piece"] for token in response["tokens"] if isinstance(token["piece"], str)}
        return pieces & set(texts)

    def fetch_logprobs(
        self, prefix: TokenIds, continuation: TokenIds, alternative_ids: TokenIds, context: RequestContext
    ) -> list[TokenLogprobs]:
        """A grammar cannot force a stop token, and a partial UTF-8 character in it can crash the server.

        Such a token is read from the top log-probabilities at its position, while a filler token is forced.
        """

        def is_forceable(token: int) -> bool:
            return token not in context.stop_token_ids and self.is_valid_text(token)

        forced_tokens = tuple(takewhile(is_forceable, continuation))
        logprob_entries = self._force_tokens(prefix, forced_tokens, TOP_LOGPROB_COUNT, context) if forced_tokens else []
        logprobs = []
        for token, entry in zip(forced_tokens, logprob_entries, strict=False):
            if entry["id"] != token:
                break
            logprobs.append(_parse_logprobs(entry))
        for top_count in (EXTENDED_TOP_LOGPROB_COUNT, self.vocabulary_size):
            if logprobs and continuation[0] in logprobs[0]:
                break
            logprob_entries = self._force_tokens(prefix, self.filler_token_ids, top_count, context)
            logprobs = [_parse_logprobs(logprob_entries[0])]
        return logprobs

    def generate_text(
        self, prompt: TokenIds, max_new_tokens: int, stop_strings: Sequence[str], context: RequestContext
    ) -> ModelOutput:
        response = self._post_completion(
            prompt,
            context,
            n_predict=max_new_tokens,
            stop=list(stop_strings),
            # The server removes all other control tokens from the text.
            preserved_tokens=list(context.reasoning_tokens),
        )
        token_count = response["tokens_predicted"]
        if response["stop_type"] == "eos":
            token_count -= 1
        finish_reason = "length" if response["stop_type"] == "limit" else "stop"
        return self.build_output(response["content"], token_count, max_new_tokens, finish_reason)

    def _is_valid_text(self, token: int) -> bool:
        """Whether `token` decodes to non-empty, complete UTF-8 without a NUL character."""
        text = self.decode_tokens([token])
        return bool(text) and "\ufffd" not in text and "\0" not in text

    def _force_tokens(
        self, prefix: TokenIds, tokens: TokenIds, top_count: int, context: RequestContext
    ) -> list[dict[str, Any]]:
        token_rules = " ".join(f"<[{token}]>" for token in tokens)
        response = self._post_completion(
            prefix,
            context,
            n_predict=len(tokens),
            grammar=f"root ::= {token_rules}",
            n_probs=top_count,
            post_sampling_probs=False,
            stop=[],
        )
        return list(response.get("completion_probabilities", ()))

    def _post_completion(self, prompt: TokenIds, context: RequestContext, **options: Any) -> Any:
        response = self.http_client.post_json(
            "/completion", prompt=prompt, cache_prompt=not context.disable_prefix_cache, **SAMPLING_OPTIONS, **options
        )
        self.check_not_truncated(len(prompt), response["tokens_evaluated"])
        if response["truncated"]:
            raise WorkbenchError(
                f"{self.http_client.address} exceeded its context length. Raise its --ctx-size, or set 'context'."
            )
        context.evaluated_token_count += response["timings"]["prompt_n"] + max(0, response["tokens_predicted"] - 1)
        return response


class LlamaServerTokenizer:
    """Calls `/tokenize` and `/detokenize`. The constructor uses `client`, and the methods use any replica."""

    def __init__(self, client: LlamaServerClient, server: ReplicatedServer) -> None:
        self.server = server
        self.context_length = client.context_length
        template = client.properties["chat_template"]
        self.chat_template: str | None = None if template in ("", FALLBACK_TEMPLATE) else template
        self.template_variables = {name: client.properties[name] for name in ("bos_token", "eos_token")}
        self.control_tokens: Sequence[str] = _find_control_tokens(client, self.chat_template)
        ids_with_special_tokens = client.tokenize_text("a", add_special=True)
        text_start = ids_with_special_tokens.index(client.tokenize_text("a")[0])
        self.bos_token_ids: TokenIds = ids_with_special_tokens[:text_start]
        self.stop_token_ids = frozenset(client.tokenize_text(client.properties["eos_token"])[-1:])

    def encode(self, text: str, *, is_plain_text: bool = False) -> TokenIds:
        return tuple(
            self.server.call_with_failover(lambda client: client.tokenize_text(text, parse_special=not is_plain_text))
        )

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.server.call_with_failover(lambda client: client.decode_tokens(tokens)))


def _find_control_tokens(client: LlamaServerClient, chat_template: str | None) -> list[str]:
    """No route lists the control tokens, so the decoded vocabulary is searched for candidates."""
    vocabulary_text = client.decode_tokens(range(client.vocabulary_size))
    candidates = sorted(set(CONTROL_TOKEN_PATTERN.findall(vocabulary_text)))
    single_tokens = client.filter_single_tokens(candidates, parse_special=True)
    non_special_tokens = client.filter_single_tokens(candidates, parse_special=False)
    return sorted(
        text
        for text in single_tokens
        if text not in non_special_tokens or is_template_control_token(text, chat_template)
    )


def _parse_logprobs(entry: dict[str, Any]) -> TokenLogprobs:
    return {candidate["id"]: candidate["logprob"] for candidate in (*entry["top_logprobs"], entry)}
