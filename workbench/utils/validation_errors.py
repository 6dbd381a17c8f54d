"""Selects the one problem to report from a pydantic `ValidationError`."""

from dataclasses import dataclass

from pydantic import ValidationError

UNKNOWN_KEY_TYPE = "extra_forbidden"


@dataclass(frozen=True)
class ValidationErrorInfo:
    location: tuple[str | int, ...]
    """The keys and list indices that lead to `value`."""
    error_type: str
    """Pydantic's identifier, such as `missing` or `model_type`."""
    message: str
    value: object

    @property
    def is_unknown_key(self) -> bool:
        return self.error_type == UNKNOWN_KEY_TYPE


def get_primary_error(error: ValidationError) -> ValidationErrorInfo:
    """The first unknown key, else the first problem. A misspelled key also causes a less useful `missing` error."""
    problems = error.errors()
    primary_error = next((problem for problem in problems if problem["type"] == UNKNOWN_KEY_TYPE), problems[0])
    message = primary_error["msg"].removeprefix("Value error, ")
    return ValidationErrorInfo(primary_error["loc"], primary_error["type"], message, primary_error["input"])
