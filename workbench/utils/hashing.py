"""Content digests. They are stored in cache keys and session files, so their definition must not change."""

import hashlib
import json


def compute_digest(value: object) -> str:
    """The first 128 bits of the SHA-256 of a JSON `value`, in hex. Any other type raises `TypeError`."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()[:32]
