"""The files that hold an app's unsaved edits. With a shared home directory, several hosts can read them."""

import json
import socket
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from workbench.config.dotted_keys import RawConfig
from workbench.errors import InputError
from workbench.utils.processes import is_process_alive
from workbench.utils.toml_parser import check_limits


class RecoveryFile(BaseModel):
    """The content of a recovery file. Each field's `validation_alias` is its stored JSON key."""

    model_config = ConfigDict(validate_by_name=True)

    session_path_digest: str = Field(validation_alias="session")
    hostname: str = Field(validation_alias="host")
    pid: int = Field(validation_alias="pid", gt=0, lt=2**31)
    saved_config: RawConfig = Field(validation_alias="saved")
    edited_config: RawConfig = Field(validation_alias="raw")
    is_closed: bool = Field(validation_alias="closed", default=False)
    """True if the app wrote the file on exit."""

    @property
    def may_be_open_remotely(self) -> bool:
        """True if another host wrote the file and `is_closed` is False, since `pid` cannot be checked there."""
        return not self.is_closed and self.hostname != socket.gethostname()

    @property
    def is_open_locally(self) -> bool:
        if self.is_closed or self.hostname != socket.gethostname():
            return False
        return is_process_alive(self.pid, lambda arguments: any("workbench" in argument for argument in arguments))

    def encode_json(self) -> bytes:
        record = {field.validation_alias: getattr(self, name) for name, field in RecoveryFile.model_fields.items()}
        return json.dumps(record, default=str).encode()


def read_recovery_file(path: Path) -> RecoveryFile | None:
    """Return None if the file has been deleted or belongs to another user."""
    try:
        content = json.loads(path.read_bytes())
        check_limits(content, depth=-1)  # the session configs are nested one level deep
        return RecoveryFile.model_validate(content)
    except OSError:
        return None
    except (ValueError, RecursionError, InputError) as error:
        raise InputError(f"The recovery file {path} is corrupt, so its edits cannot be restored. Delete it.") from error
