"""The servers that the user has configured. A session refers to one by name, so it cannot supply an address."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from workbench.errors import InputError, format_close_match
from workbench.inference.remote.dialects import DIALECTS
from workbench.utils.file_io import read_toml
from workbench.utils.paths import get_config_directory
from workbench.utils.text import join_with_conjunction
from workbench.utils.validation_errors import get_primary_error

SERVER_PREFIX = "server:"
SERVERS_VARIABLE = "WORKBENCH_SERVERS"


class ServerConfig(BaseModel):
    """A table of servers.toml. The field names are its public keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    addresses: tuple[str, ...] = Field(min_length=1)
    key_variable: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    dialect: str | None = None
    model: str | None = None
    tokenizer: str | None = None
    concurrency: int | None = Field(default=None, ge=1, le=1024)

    @field_validator("addresses")
    @classmethod
    def _normalize_addresses(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        for url in map(urlsplit, addresses):
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("each address must be an http(s) URL, such as http://host:8000")
            if "@" in url.netloc or url.query or url.fragment:
                raise ValueError("an address must not contain credentials or a query string; use 'key_variable'")
        return tuple(dict.fromkeys(address.rstrip("/").removesuffix("/v1") for address in addresses))

    @field_validator("dialect")
    @classmethod
    def _check_dialect(cls, dialect: str | None) -> str | None:
        if dialect is not None and dialect not in DIALECTS:
            raise ValueError(f"Input should be {join_with_conjunction(map(repr, DIALECTS), 'or')}")
        return dialect

    def read_api_key(self) -> str | None:
        if not self.key_variable:
            return None
        api_key = os.environ.get(self.key_variable, "").strip()
        if not api_key:
            raise InputError("The environment variable in 'key_variable' is not set. Set it to the server's API key.")
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError(f"The key in {self.key_variable} contains a line break or a non-ASCII character.")
        return api_key


def load_servers() -> dict[str, ServerConfig]:
    """The servers of servers.toml and of `--server`. For a name in both, `--server` has priority."""
    path = get_config_directory() / "servers.toml"
    file_tables = read_toml(path) if path.exists() else {}
    option_tables = json.loads(os.environ.get(SERVERS_VARIABLE, "{}"))
    servers = {name: _validate_table(f"{path}, [{name}]", table) for name, table in file_tables.items()}
    servers |= {name: _validate_table(f"--server {name}", table) for name, table in option_tables.items()}
    return servers


def find_server(model_name: str) -> ServerConfig:
    name = model_name.removeprefix(SERVER_PREFIX)
    servers = load_servers()
    if name not in servers:
        hint = f"Define it in {get_config_directory() / 'servers.toml'}, or with --server {name}=http://HOST:PORT."
        raise InputError(f"There is no server '{name}'. {hint} {format_close_match(name, servers)}".strip())
    return servers[name]


def list_key_variables() -> list[str]:
    with suppress(InputError):  # an invalid configuration is reported when a server is used
        return sorted({server.key_variable for server in load_servers().values() if server.key_variable})
    return []


def register_server_options(options: Sequence[str]) -> None:
    """Each option is `NAME=URL,URL,KEY=VALUE`. They are stored in the environment, which the runner inherits."""
    tables: dict[str, dict[str, Any]] = {}
    for option in options:
        name, equals_sign, definition = option.partition("=")
        if not equals_sign or "/" in name:
            raise InputError("--server takes NAME=URL, followed by optional comma-separated URLs and KEY=VALUE pairs.")
        table = tables.setdefault(name, {"addresses": []})
        for argument in map(str.strip, definition.split(",")):
            key, equals_sign, value = argument.partition("=")
            if equals_sign and key.isidentifier():
                table[key] = value
            else:
                table["addresses"].append(argument)
        _validate_table(f"--server {name}", table)
    os.environ[SERVERS_VARIABLE] = json.dumps(tables)


def _validate_table(origin: str, table: object) -> ServerConfig:
    """The error message never includes a value, because that may be a misplaced API key."""
    try:
        return ServerConfig.model_validate(table)
    except ValidationError as error:
        problem = get_primary_error(error)
        key = str(problem.location[0]) if problem.location else "it"
        if problem.is_unknown_key:
            reason = f"is unknown. {format_close_match(key, ServerConfig.model_fields)}"
        elif problem.error_type == "string_pattern_mismatch":
            reason = "should be the name of a variable, such as CLUSTER_KEY, and not the key itself."
        else:
            reason = f"is invalid: {problem.message}."
        raise InputError(f"{origin}: '{key}' {reason}") from None
