"""The `weights_id` of a served model, which determines cache reuse and whether a run can be resumed."""

import json
from itertools import count

import pytest

from tests.inference.helpers import open_test_model
from tests.inference.remote.helpers import SERVER_MODEL, encode_chat_prompt, execute_remote_requests, open_mock_model
from tests.support import mock_servers
from tests.support.factories import SMALL_MODEL
from tests.support.mock_servers import MODEL_ID
from workbench.errors import InputError
from workbench.inference.remote import config
from workbench.inference.remote.identity import PROBE_TEXT, is_same_model, is_unverified
from workbench.inference.requests import GenerateRequest
from workbench.utils.hashing import compute_digest
from workbench.utils.paths import get_writable_data_directory

pytestmark = pytest.mark.usefixtures("isolated_servers")


class MockChatEndpoint(mock_servers.MockServer):
    def __init__(self, get_text=lambda: "first model"):
        super().__init__(None)
        self.get_text = get_text
        self.response_fields = {"model": "served-1", "system_fingerprint": "fp_1"}

    def generate_text(self, stop_strings):
        return self.get_text()

    def handle_chat_completions(self, body):
        return super().handle_chat_completions(body) | self.response_fields


class MockOffsetVllm(mock_servers.MockVllm):
    def __init__(self, tokenizer):
        super().__init__(tokenizer)
        self.logprob_offset = 0

    def compute_logprob(self, context, token):
        return super().compute_logprob(context, token) - self.logprob_offset


@pytest.fixture(autouse=True)
def isolated_data_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def fetch_weights_id():
    return open_test_model(SERVER_MODEL).identity.weights_id


def test_unchanged_chat_endpoint_keeps_its_identity():
    with open_mock_model(MockChatEndpoint()) as model:
        assert fetch_weights_id() == model.identity.weights_id
        assert not is_unverified(model.identity.weights_id)


def test_changed_model_of_a_chat_endpoint_is_detected():
    mock = MockChatEndpoint()
    with open_mock_model(mock) as model:
        mock.get_text = lambda: "second model"
        assert not is_same_model(fetch_weights_id(), model.identity.weights_id)
        mock.queued_statuses = [503]
        with pytest.raises(InputError, match=r"serves .*; expected"):
            execute_remote_requests(model, [GenerateRequest(encode_chat_prompt("", "Hello"), 4)])


@pytest.mark.parametrize(("field", "can_resume"), [("model", False), ("system_fingerprint", True)])
def test_response_fields_of_a_chat_endpoint_are_part_of_its_identity(field, can_resume):
    mock = MockChatEndpoint()
    with open_mock_model(mock) as model:
        mock.response_fields[field] = "other"
        assert fetch_weights_id() != model.identity.weights_id
        assert is_same_model(fetch_weights_id(), model.identity.weights_id) == can_resume


@pytest.mark.parametrize("get_text", [lambda: None, map(str, count()).__next__], ids=["empty", "random"])
def test_unverifiable_chat_endpoint_shares_no_cache_but_can_be_resumed(get_text):
    with open_mock_model(MockChatEndpoint(get_text)) as model:
        assert is_unverified(model.identity.weights_id)
        assert fetch_weights_id() != model.identity.weights_id
        assert is_same_model(fetch_weights_id(), model.identity.weights_id)


def test_run_that_recorded_only_the_name_and_address_can_be_resumed():
    with open_mock_model(MockChatEndpoint()) as model:
        addresses = config.find_server(SERVER_MODEL).addresses
        recorded_id = f"{MODEL_ID}@{compute_digest(sorted(addresses))[:8]}"
        assert model.identity.weights_id != recorded_id
        assert is_same_model(recorded_id, model.identity.weights_id)


@pytest.mark.parametrize(("status", "is_verified"), [(429, True), (503, True), (400, False)])
def test_failed_probe_does_not_fail_the_run(status, is_verified):
    mock = MockChatEndpoint()
    mock.queued_statuses = [200, status]
    with open_mock_model(mock) as model:
        assert is_unverified(model.identity.weights_id) != is_verified


def test_small_change_of_logprobs_changes_the_cache_identity(renderer):
    mock = MockOffsetVllm(renderer.tokenizer)
    with open_mock_model(mock) as model:
        mock.logprob_offset = 0.001
        assert fetch_weights_id() != model.identity.weights_id
        assert is_same_model(fetch_weights_id(), model.identity.weights_id)
        mock.logprob_offset = 0
        assert fetch_weights_id() == model.identity.weights_id


@pytest.mark.parametrize(("logprob_offset", "keeps_identity"), [(0, True), (0.05, False)])
def test_scoring_server_keeps_the_identity_of_its_recorded_logprobs(renderer, logprob_offset, keeps_identity):
    mock = MockOffsetVllm(renderer.tokenizer)
    tokens = renderer.tokenizer.encode(PROBE_TEXT)
    logprobs = [round(mock.compute_logprob(tokens[:index], tokens[index]), 1) for index in range(1, len(tokens))]
    memo_path = get_writable_data_directory() / "servers" / compute_digest([MODEL_ID, SMALL_MODEL, tokens])
    memo_path.parent.mkdir()
    memo_path.write_text(json.dumps([logprobs]))
    recorded_id = f"{SMALL_MODEL}@{compute_digest([MODEL_ID, logprobs])[:8]}"
    mock.logprob_offset = logprob_offset
    with open_mock_model(mock) as model:
        assert (model.identity.weights_id == recorded_id) == keeps_identity
