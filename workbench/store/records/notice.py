"""The notices that the runner stores with a run: a machine-readable `NoticeKind`, and display text."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from workbench.store.records.fields import FieldReader, JsonObject


class NoticeKind(Enum):
    """The string values are written to the store, so they must not change."""

    PREFLIGHT = "preflight"
    """Recomputed by each invocation of the run. Notices of the other kinds are kept when it is resumed."""
    RESUME = "resume"
    SEARCH = "search"

    @classmethod
    def _missing_(cls, value: object) -> NoticeKind:
        """A later release may store kinds that this release does not define."""
        return cls.PREFLIGHT


# Version 0.1 stored no kinds. These are the prefixes of the texts that it wrote.
LEGACY_PREFIXES = {"Resumed": NoticeKind.RESUME, "Search": NoticeKind.SEARCH}


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    text: str


def encode_notices(notices: Sequence[Notice]) -> JsonObject:
    """The keys to merge into the enclosing record. Version 0.1 requires `notices` to be a list of strings."""
    return {
        "notices": [notice.text for notice in notices],
        "notice_kinds": [notice.kind.value for notice in notices],
    }


def decode_notices(fields: FieldReader) -> list[Notice]:
    notice_texts = fields.read_value("notices", list[str], [])
    kinds = [NoticeKind(value) for value in fields.read_value("notice_kinds", list[str], [])]
    if len(kinds) != len(notice_texts):
        kinds = [_infer_legacy_kind(text) for text in notice_texts]
    return [Notice(kind=kind, text=text) for kind, text in zip(kinds, notice_texts, strict=True)]


def _infer_legacy_kind(text: str) -> NoticeKind:
    for prefix, kind in LEGACY_PREFIXES.items():
        if text.startswith(prefix):
            return kind
    return NoticeKind.PREFLIGHT
