"""JSON requests to one address. The API key is redacted from responses and error messages."""

import json
from typing import Any
from urllib.parse import urlsplit

import httpx2

from workbench.errors import InputError, WorkbenchError

CONNECT_TIMEOUT_SECONDS = 5
GET_TIMEOUT_SECONDS = 20
POST_TIMEOUT_SECONDS = 900
# Every 5xx status is also retried. A proxy may respond with 404 while its upstream server is down.
RETRYABLE_STATUSES = (404, 408, 429)
# A shorter key, such as "EMPTY", can be ordinary model output, so it is not redacted from successful responses.
MIN_SECRET_LENGTH = 8
MAX_ERROR_BODY_LENGTH = 300
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class RetryableServerError(WorkbenchError):
    """A failure after which the request should be retried, at the same replica or another."""

    def __init__(self, message: str, retry_after_seconds: float = 0, *, is_rate_limited: bool = False) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds
        self.is_rate_limited = is_rate_limited


class HttpClient:
    def __init__(self, address: str, api_key: str | None) -> None:
        self.address = address
        self.api_key = api_key
        self.client = httpx2.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            # A proxy cannot reach this machine's loopback ports, and must not receive the requests to them.
            trust_env=urlsplit(address).hostname not in LOOPBACK_HOSTS,
        )

    def get_json(self, path: str) -> Any:
        return self._send_request("GET", path, None, GET_TIMEOUT_SECONDS)

    def post_json(self, path: str, **fields: Any) -> Any:
        """Fields whose value is None are omitted from the body."""
        body = {name: value for name, value in fields.items() if value is not None}
        return self._send_request("POST", path, body, POST_TIMEOUT_SECONDS)

    def _send_request(self, method: str, path: str, body: object, timeout_seconds: float) -> Any:
        timeout = httpx2.Timeout(timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS)
        try:
            response = self.client.request(method, path, json=body, timeout=timeout)
        except httpx2.RequestError as error:
            reason = self._redact_key(str(error) or repr(error))
            raise RetryableServerError(f"{self.address} cannot be reached ({reason})") from None
        if not response.is_success:
            raise self._create_status_error(path, response)
        has_secret_key = len(self.api_key or "") >= MIN_SECRET_LENGTH
        return json.loads(self._redact_key(response.text) if has_secret_key else response.text)

    def _create_status_error(self, path: str, response: httpx2.Response) -> WorkbenchError:
        status = response.status_code
        if status in (401, 403):
            hint = "Check the API key in" if self.api_key else "Export its API key as"
            return InputError(
                f"{self.address} denied access (status {status}). {hint} the variable that 'key_variable' names."
            )
        body = " ".join(self._redact_key(response.text).split())
        message = f"{self.address}{path} returned status {status}: {body[:MAX_ERROR_BODY_LENGTH]}"
        if status not in RETRYABLE_STATUSES and status < 500:
            return WorkbenchError(message)
        retry_after = response.headers.get("Retry-After", "")
        retry_after_seconds = int(retry_after) if retry_after.isdecimal() else 0
        return RetryableServerError(message, retry_after_seconds, is_rate_limited=status == 429)

    def _redact_key(self, text: str) -> str:
        if not self.api_key:
            return text
        json_escaped_key = json.dumps(self.api_key)[1:-1].replace("/", "\\/")
        return text.replace(self.api_key, "[key]").replace(json_escaped_key, "[key]")
