"""The current activity of a run or a preview: a machine-readable `Phase`, and display text."""

from dataclasses import dataclass
from enum import Enum

from workbench.store.records.fields import FieldReader, JsonObject

DETAIL_SEPARATOR = ": "


class Phase(Enum):
    """The string values are written to the store, so they must not change."""

    STARTING = "starting"
    QUEUED = "queued"
    LOADING = "loading"
    EMBEDDING = "embedding"
    PREPARING = "preparing"
    SEARCHING = "searching"
    ANSWERING = "answering"
    PAUSED = "paused"
    OTHER = "other"

    @classmethod
    def _missing_(cls, value: object) -> Phase:
        """A later release may store phases that this release does not define."""
        return cls.OTHER


@dataclass(frozen=True)
class Activity:
    phase: Phase
    title: str
    detail: str = ""
    """The part of the text that changes while `title` stays the same, such as a count."""

    @property
    def text(self) -> str:
        return f"{self.title}{DETAIL_SEPARATOR}{self.detail}" if self.detail else self.title


def encode_activity(activity: Activity | None) -> JsonObject:
    """The keys to merge into the enclosing record. Version 0.1 reads only `phase`, which is the display text."""
    if not activity:
        return {"phase": ""}
    return {
        "phase": activity.text,
        "activity": {"phase": activity.phase.value, "title": activity.title, "detail": activity.detail},
    }


def decode_activity(fields: FieldReader, default: Activity) -> Activity | None:
    """`fields` is the enclosing record. If version 0.1 wrote it, it has only the display text."""
    if "activity" in fields:
        return fields.read_record("activity", _decode_typed_activity)
    if "phase" not in fields:
        return default
    text = fields.read_value("phase", str)
    title, _, detail = text.partition(DETAIL_SEPARATOR)
    return Activity(Phase.OTHER, title, detail) if text else None


def _decode_typed_activity(fields: FieldReader) -> Activity:
    return Activity(
        phase=Phase(fields.read_value("phase", str)),
        title=fields.read_value("title", str),
        detail=fields.read_value("detail", str),
    )
