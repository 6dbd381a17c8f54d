"""The progress that the runner reports for a run: the `log` column of the `runs` table."""

from dataclasses import dataclass, field

from workbench.inference.model import ModelIdentity
from workbench.stats.numerical_noise import NumericalNoise
from workbench.store.records.activity import Activity, Phase, decode_activity, encode_activity
from workbench.store.records.fields import FieldReader, JsonObject
from workbench.store.records.inference import decode_identity, encode_identity
from workbench.store.records.notice import Notice, decode_notices, encode_notices

RUN_STARTING = Activity(Phase.STARTING, "Starting")
INITIAL_TOKENS = {"prompt": 0, "evaluated": 0, "check": 0}
INITIAL_SECONDS = {"load": 0.0, "model": 0.0, "total": 0.0}


@dataclass(frozen=True)
class ModelRecord:
    """The provenance of one of a run's models."""

    name: str
    revision: str | None
    commit: str | None
    identity: ModelIdentity
    template_digest: str | None
    """The digest of the chat template in the `contents` table."""
    parameter_count: int | None = None


@dataclass(frozen=True)
class SearchRecord:
    candidate_count: int
    query_count: int
    """The number of queries that the candidates of the last round were evaluated on."""
    elapsed_seconds: float
    stale_query_count: int = 0
    """The number of held-out queries that earlier searches used."""
    stale_run_ids: list[int] = field(default_factory=list)
    """The run ids of the earlier searches that used those held-out queries."""


@dataclass
class RunProgress:
    activity: Activity | None = RUN_STARTING
    """None while queries are being evaluated, and after the run has ended."""
    prediction_count: int = 0
    seconds_left: float | None = None
    is_decided: bool = False
    error: str | None = None
    exit_status: int = 0
    notice_records: list[Notice] = field(default_factory=list)
    models: list[ModelRecord] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    noise: NumericalNoise | None = None
    search: SearchRecord | None = None
    token_counts: dict[str, int] = field(default_factory=INITIAL_TOKENS.copy)
    elapsed_seconds: dict[str, float] = field(default_factory=INITIAL_SECONDS.copy)

    @property
    def activity_text(self) -> str:
        return self.activity.text if self.activity else ""

    @property
    def notice_texts(self) -> list[str]:
        return [notice.text for notice in self.notice_records]

    @property
    def model_identities(self) -> list[ModelIdentity]:
        return list(dict.fromkeys(model.identity for model in self.models))


def encode_progress(progress: RunProgress) -> JsonObject:
    return {
        **encode_activity(progress.activity),
        "predictions": progress.prediction_count,
        "seconds_left": progress.seconds_left,
        "decided": progress.is_decided,
        "error": progress.error,
        "exit_status": progress.exit_status,
        **encode_notices(progress.notice_records),
        "models": [_encode_model(model) for model in progress.models],
        "versions": progress.versions,
        "noise": _encode_noise(progress.noise) if progress.noise else None,
        "search": _encode_search(progress.search) if progress.search else None,
        "tokens": progress.token_counts,
        "seconds": progress.elapsed_seconds,
    }


def decode_progress(fields: FieldReader) -> RunProgress:
    return RunProgress(
        activity=decode_activity(fields, RUN_STARTING),
        prediction_count=fields.read_value("predictions", int, 0),
        seconds_left=fields.read_value("seconds_left", float | None, None),
        is_decided=fields.read_value("decided", bool, False),
        error=fields.read_value("error", str | None, None),
        exit_status=fields.read_value("exit_status", int, 0),
        notice_records=decode_notices(fields),
        models=fields.read_records("models", _decode_model),
        versions=fields.read_value("versions", dict[str, str], {}),
        noise=fields.read_optional_record("noise", _decode_noise),
        search=fields.read_optional_record("search", _decode_search),
        token_counts=INITIAL_TOKENS | fields.read_value("tokens", dict[str, int], {}),
        elapsed_seconds=INITIAL_SECONDS | fields.read_value("seconds", dict[str, float], {}),
    )


def _encode_model(model: ModelRecord) -> JsonObject:
    return {
        "name": model.name,
        "revision": model.revision,
        "commit": model.commit,
        "setup": encode_identity(model.identity),
        "template": model.template_digest,
        "parameters": model.parameter_count,
    }


def _decode_model(fields: FieldReader) -> ModelRecord:
    return ModelRecord(
        name=fields.read_value("name", str),
        revision=fields.read_value("revision", str | None),
        commit=fields.read_value("commit", str | None),
        identity=fields.read_record("setup", decode_identity),
        template_digest=fields.read_value("template", str | None),
        parameter_count=fields.read_value("parameters", int | None, None),
    )


def _encode_noise(noise: NumericalNoise) -> JsonObject:
    return {"checked": noise.checked_count, "flipped": noise.flipped_count, "drift": noise.max_drift}


def _decode_noise(fields: FieldReader) -> NumericalNoise:
    return NumericalNoise(
        checked_count=fields.read_value("checked", int),
        flipped_count=fields.read_value("flipped", int),
        max_drift=fields.read_value("drift", float | None),
    )


def _encode_search(search: SearchRecord) -> JsonObject:
    return {
        "candidates": search.candidate_count,
        "queries": search.query_count,
        "seconds": search.elapsed_seconds,
        "stale": search.stale_query_count,
        "stale_in": search.stale_run_ids,
    }


def _decode_search(fields: FieldReader) -> SearchRecord:
    return SearchRecord(
        candidate_count=fields.read_value("candidates", int),
        query_count=fields.read_value("queries", int),
        elapsed_seconds=fields.read_value("seconds", float),
        stale_query_count=fields.read_value("stale", int, 0),
        stale_run_ids=fields.read_value("stale_in", list[int], []),
    )
