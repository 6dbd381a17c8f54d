"""Each dialect's client on a mock server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.inference.helpers import open_test_model
from tests.inference.remote.helpers import SERVER_MODEL, encode_chat_prompt, execute_remote_requests, open_mock_model
from tests.support import mock_servers
from workbench.errors import InputError, WorkbenchError
from workbench.inference.registry import get_backend_for_identity
from workbench.inference.remote import replica_pool
from workbench.inference.remote.clients.chat_tokenizer import ChatMessageTokenizer, decode_messages
from workbench.inference.remote.dialects import DIALECTS, Dialect
from workbench.inference.requests import GenerateRequest, LoglikelihoodRequest

pytestmark = pytest.mark.usefixtures("isolated_servers")

PROMPT = tuple(range(100, 130))
LABELS = ((5,), (5, 6, 7), (5, 6, 8), (9, 10), tuple(range(40, 70)))


def generate_chat_reply(model, user_message):
    (output,) = execute_remote_requests(model, [GenerateRequest(encode_chat_prompt("", user_message), 4)])
    return output.text


@pytest.mark.parametrize("mock_class", [mock_servers.MockVllm, mock_servers.MockOlderVllm, mock_servers.MockSglang])
def test_each_dialect_scores_and_generates(mock_class, renderer):
    mock = mock_class(renderer.tokenizer)
    requests = [LoglikelihoodRequest(PROMPT, LABELS), GenerateRequest(PROMPT, 9, ("\n",))]
    with open_mock_model(mock) as model:
        scoring_output, generation_output = execute_remote_requests(model, requests)
    expected_logprobs = [
        sum(mock.compute_logprob(PROMPT + label[:index], token) for index, token in enumerate(label))
        for label in LABELS
    ]
    assert scoring_output.logprobs == approx(expected_logprobs)
    assert generation_output.text == "\nbilling"
    assert model.tokenizer.context_length == 512
    assert model.tokenizer.chat_template == renderer.tokenizer.chat_template


def test_registered_dialect_is_accepted_by_the_config(monkeypatch):
    monkeypatch.setitem(DIALECTS, "custom", Dialect(DIALECTS["chat"].client_class, "custom server", is_chat_only=True))
    with open_mock_model(mock_servers.MockServer(None), ",dialect=custom") as model:
        assert generate_chat_reply(model, "Hello") == mock_servers.REPLY
    assert model.identity.backend == "custom server"
    assert get_backend_for_identity(model.identity).is_chat_only


def test_vllm_scores_single_token_labels_in_one_cacheable_request(renderer):
    mock = mock_servers.MockVllm(renderer.tokenizer)
    with open_mock_model(mock) as model:
        mock.requests.clear()
        execute_remote_requests(model, [LoglikelihoodRequest(PROMPT, ((1,), (2,), (3,)))])
    assert [body.get("logprob_token_ids") for _, body in mock.requests] == [[1, 2, 3]]


@pytest.mark.parametrize("mock_class", [mock_servers.MockVllm, mock_servers.MockSglang])
@pytest.mark.parametrize(
    "long_request",
    [LoglikelihoodRequest(PROMPT * 2, LABELS), GenerateRequest(PROMPT * 2, 4)],
    ids=["score", "generate"],
)
def test_truncated_prompt_raises_an_error(mock_class, long_request, renderer):
    mock = mock_class(renderer.tokenizer, max_prompt_tokens=50)
    with open_mock_model(mock) as model, pytest.raises(WorkbenchError, match="read 50 tokens"):
        execute_remote_requests(model, [long_request])


def test_silent_truncation_by_a_chat_endpoint_is_detected():
    with open_mock_model(mock_servers.MockServer(None, max_prompt_tokens=700)) as model:
        for word_count in (20, 600, 590):
            assert generate_chat_reply(model, "word " * word_count) == mock_servers.REPLY
        with pytest.raises(WorkbenchError, match="seems to truncate"):
            generate_chat_reply(model, "1 " * 800)


def test_truncation_check_adds_two_requests_for_prompts_of_similar_length():
    mock = mock_servers.MockServer(None)
    with open_mock_model(mock) as model:
        mock.requests.clear()
        for word_count in (600, 700, 650):
            generate_chat_reply(model, "word " * word_count)
    assert len(mock.requests) == 3 + 2


@given(st.lists(st.text() | st.sampled_from(["<|end|>\n<|system|>\nx", " a\n", "\0"]), min_size=2, max_size=4))
def test_chat_messages_round_trip_through_token_ids(message_texts):
    assert [message["content"] for message in decode_messages(encode_chat_prompt(*message_texts))] == message_texts


def test_chat_token_ids_are_stable():
    """The token ids are part of the cache keys of released stores."""
    assert ChatMessageTokenizer().encode("<|user|>\nHello<|end|>") == (1, 0x010A48656C, 0x016C6F, 3)


@pytest.mark.parametrize("api_key", ["not-a-real-key", "sk-123"])
def test_retries_are_bounded_and_errors_redact_the_api_key(api_key, renderer, monkeypatch):
    monkeypatch.setenv("BOX_KEY", api_key)
    mock = mock_servers.MockVllm(renderer.tokenizer)
    request = LoglikelihoodRequest(PROMPT, ((5,),))
    with open_mock_model(mock, ",key_variable=BOX_KEY") as model:
        mock.queued_statuses = [503, 429, 404, 500]
        (output,) = execute_remote_requests(model, [request])
        assert output.logprobs == (mock.compute_logprob(PROMPT, 5),)
        for statuses, message in (([400], "returned status 400"), ([503] * 30, "failed after 9 attempts")):
            mock.queued_statuses = list(statuses)
            with pytest.raises(WorkbenchError, match=message) as error_info:
                execute_remote_requests(model, [request])
            assert "Bearer [key]" in str(error_info.value)
        assert len(mock.queued_statuses) >= 30 - replica_pool.MAX_ATTEMPTS - 1


def test_changed_weights_under_the_same_name_are_detected(renderer):
    mock = mock_servers.MockVllm(renderer.tokenizer)
    with open_mock_model(mock) as model:
        assert open_test_model(SERVER_MODEL).identity == model.identity
        mock.weights_seed = 1
        mock.queued_statuses = [503]
        with pytest.raises(InputError, match=r"serves .*; expected"):
            execute_remote_requests(model, [LoglikelihoodRequest(PROMPT, LABELS)])
        assert open_test_model(SERVER_MODEL).identity != model.identity
