"""The counter through which a scheduler reports its work."""

from dataclasses import dataclass


@dataclass
class UsageCounter:
    """Tokens and time since the caller last reset the fields."""

    evaluated_token_count: int = 0
    seconds: float = 0.0
