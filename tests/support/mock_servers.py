"""Loopback servers that respond in the documented formats of vLLM 0.36, SGLang 1.0 and chat endpoints."""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.factories import SMALL_MODEL

REPLY = "\nbilling\nMessage: more"
MODEL_ID = "served"


class MockServer:
    """A chat endpoint. It silently truncates a prompt to `max_prompt_tokens`."""

    model_card = {"owned_by": "library"}

    def __init__(self, tokenizer, weights_seed=0, max_prompt_tokens=10**6):
        self.tokenizer = tokenizer
        self.weights_seed = weights_seed
        self.max_prompt_tokens = max_prompt_tokens
        self.requests = []
        self.queued_statuses = []
        """The HTTP statuses of the next responses. The body of an error response is the request's headers."""

    def get_routes(self):
        return {
            "/v1/models": self.handle_models,
            "/tokenize": self.handle_tokenize,
            "/v1/chat/completions": self.handle_chat_completions,
        }

    def compute_logprob(self, context, token):
        return -(zlib.crc32(repr((self.weights_seed, list(context), token)).encode()) % 4000) / 500

    def generate_text(self, stop_strings):
        stop_indices = [REPLY.index(stop_string) for stop_string in stop_strings or () if stop_string in REPLY]
        return REPLY[: min(stop_indices, default=None)]

    def handle_models(self, body):
        return {"object": "list", "data": [{"id": MODEL_ID, "object": "model"} | self.model_card]}

    def handle_tokenize(self, body):
        assert body["add_special_tokens"] is False
        return {"tokens": list(self.tokenizer.encode(body["prompt"]))}

    def handle_chat_completions(self, body):
        word_count = sum(len(message["content"].split()) for message in body["messages"])
        token_count = min(self.max_prompt_tokens, word_count)
        message = {"role": "assistant", "content": self.generate_text(body.get("stop"))}
        return {
            "choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": token_count, "completion_tokens": 1, "total_tokens": token_count + 1},
        }


class MockVllm(MockServer):
    model_card = {"owned_by": "vllm", "root": SMALL_MODEL, "max_model_len": 512}
    supports_logprob_token_ids = True

    def get_routes(self):
        return super().get_routes() | {"/v1/completions": self.handle_completions}

    def handle_completions(self, body):
        assert body["temperature"] == 0
        assert body["repetition_penalty"] == 1
        assert body["model"] == MODEL_ID
        prompt = body["prompt"][-self.max_prompt_tokens :]
        choice = {"text": self.generate_text(body.get("stop")), "finish_reason": "stop"}
        if body.get("logprobs"):
            token_ids = [7]  # the sampled token, which is always reported
            if self.supports_logprob_token_ids:
                token_ids += body["logprob_token_ids"]
            top_logprobs = {f"token_id:{token}": self.compute_logprob(prompt, token) for token in token_ids}
            choice["logprobs"] = {"top_logprobs": [top_logprobs]}
        if "prompt_logprobs" in body:
            entries = [
                {str(token): {"logprob": self.compute_logprob(prompt[:index], token), "rank": 2}}
                for index, token in enumerate(prompt)
            ]
            choice["prompt_logprobs"] = [None, *entries[1:]]
        usage = {"prompt_tokens": len(prompt), "completion_tokens": 1, "prompt_tokens_details": None}
        return {"choices": [choice], "usage": usage}


class MockOlderVllm(MockVllm):
    supports_logprob_token_ids = False


class MockSglang(MockServer):
    model_card = {"owned_by": "sglang", "root": SMALL_MODEL, "max_model_len": 512}

    def get_routes(self):
        return super().get_routes() | {"/model_info": self.handle_model_info, "/generate": self.handle_generate}

    def handle_model_info(self, body):
        return {"model_path": SMALL_MODEL, "tokenizer_path": SMALL_MODEL}

    def handle_generate(self, body):
        tokens = body["input_ids"][: self.max_prompt_tokens]
        sampling_params = body["sampling_params"]
        assert sampling_params["temperature"] == 0
        assert sampling_params["repetition_penalty"] == 1
        meta_info = {
            "prompt_tokens": len(tokens),
            "completion_tokens": 1,
            "cached_tokens": 0,
            "finish_reason": {"type": "stop"},
        }
        if body.get("return_logprob"):
            start = body["logprob_start_len"]
            meta_info["input_token_logprobs"] = [
                [None if index == start else self.compute_logprob(tokens[:index], tokens[index]), tokens[index], None]
                for index in range(start, len(tokens))
            ]
        return {"text": self.generate_text(sampling_params.get("stop")), "meta_info": meta_info}


@contextmanager
def serve_mock(mock):
    """Serve `mock` on a free loopback port, and yield its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content_length = int(self.headers.get("Content-Length", 0))
            body = json.loads(self.rfile.read(content_length) or "{}")
            mock.requests.append((self.path, body))
            status = mock.queued_statuses.pop(0) if mock.queued_statuses else 200
            response = mock.get_routes()[self.path](body) if status == 200 else dict(self.headers)
            content = json.dumps(response).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
