"""Recording a run's models and library versions, and checking that a resumed run still matches that record."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version

from workbench import __version__
from workbench.errors import InputError
from workbench.grading.version import FIRST_GRADING_VERSION, GRADING_VERSION
from workbench.inference.model import ModelIdentity, ModelSpec
from workbench.inference.remote.identity import is_same_model
from workbench.methods.solver import ArmSolver
from workbench.runner.execution.model_manager import ModelHandle
from workbench.store import predictions, snapshots
from workbench.store.database import Store
from workbench.store.records.notice import Notice, NoticeKind
from workbench.store.records.progress import ModelRecord, RunProgress
from workbench.store.untrusted import UNTRUSTED_MESSAGE, is_untrusted

LIBRARIES = ("torch", "transformers", "tokenizers", "llama-cpp-python", "bitsandbytes", "jinja2", "numpy", "scipy")
ENCODER_KEY_PREFIX = "encoder "  # the prefix of an encoder's key in `RunProgress.versions`


def pin_revision(model_spec: ModelSpec, progress: RunProgress) -> ModelSpec:
    """Use the commit that the run recorded, since the hub branch may now point to a different commit."""
    for record in progress.models:
        if record.name == model_spec.name and record.revision == model_spec.revision:
            return replace(model_spec, revision=record.commit or model_spec.revision)
    return model_spec


def record_models(store: Store, progress: RunProgress, model_handles: Mapping[ModelSpec, ModelHandle]) -> list[Notice]:
    """Update `progress`, and return the notices that persist across invocations, including new ones.

    Raise InputError if resuming would mix the predictions of different weights.
    """
    if is_untrusted(progress):
        raise InputError(UNTRUSTED_MESSAGE)
    with store.write_transaction():
        records = [_create_model_record(store, spec, model_handle) for spec, model_handle in model_handles.items()]
    resume_texts = []
    grading_version = GRADING_VERSION
    if progress.prediction_count:
        for previous_record, current_record in zip(progress.models, records, strict=False):
            if change_text := _check_model_change(
                current_record.name, previous_record.identity, current_record.identity
            ):
                resume_texts.append(change_text)
        grading_version = progress.versions.get("grading", FIRST_GRADING_VERSION)
    if not grading_version.endswith(GRADING_VERSION):
        grading_version = f"{grading_version} and {GRADING_VERSION}"
        resume_texts.append(
            f"Resumed after an upgrade, so the grading differs between its parts (versions {grading_version})."
        )
    encoder_versions = {key: value for key, value in progress.versions.items() if key.startswith(ENCODER_KEY_PREFIX)}
    progress.models = records
    progress.versions = _get_library_versions() | encoder_versions | {"grading": grading_version}
    kept_notices = [notice for notice in progress.notice_records if notice.kind is not NoticeKind.PREFLIGHT]
    return [*kept_notices, *(Notice(NoticeKind.RESUME, change_text) for change_text in resume_texts)]


def record_encoders(progress: RunProgress, weights_ids_by_encoder: Mapping[str, str]) -> None:
    for encoder_name, weights_id in weights_ids_by_encoder.items():
        key = f"{ENCODER_KEY_PREFIX}{encoder_name}"
        _, _, revision = weights_id.rpartition("@")
        if progress.prediction_count and progress.versions.get(key, revision) != revision:
            raise _create_changed_weights_error(encoder_name)
        progress.versions[key] = revision


def check_demos(store: Store, run_id: int, arm_index: int, solver: ArmSolver) -> None:
    """Raise InputError if probing selects demos that differ from the stored ones, as rounding can cause."""
    if not solver.settings.probes_model:
        return
    first_prediction = next(predictions.iter_arm_predictions(store, run_id, arm_index, page_size=1), None)
    if not first_prediction or first_prediction.outcome.state == "too_long":
        return
    candidate_lists = solver.get_candidate_examples(solver.get_query(first_prediction.outcome.query_index))
    candidate_indices = [tuple(example.pool_index for example in examples) for examples in candidate_lists]
    if first_prediction.calls[-1].demo_indices not in candidate_indices:
        raise InputError("The selected demos differ from the stored run's. Use 'workbench replay'.")


def _check_model_change(
    model_name: str, previous_identity: ModelIdentity, current_identity: ModelIdentity
) -> str | None:
    """Return the text of a notice if the identities differ. Raise InputError if the weights differ."""
    if not is_same_model(previous_identity.weights_id, current_identity.weights_id):
        raise _create_changed_weights_error(model_name)
    if previous_identity.weights_id != current_identity.weights_id:
        return f"Resumed on {model_name}, whose output is not verified to be exactly what it was before."
    if previous_identity != current_identity:
        change_text = f"{_format_runtime(current_identity)} after {_format_runtime(previous_identity)}"
        return f"Resumed with {change_text}, so rounding differs between its parts."
    return None


def _format_runtime(identity: ModelIdentity) -> str:
    return f"{identity.backend}, {identity.dtype}, {identity.device}"


def _create_changed_weights_error(model_name: str) -> InputError:
    return InputError(f"The weights of {model_name} differ from the stored run's. Use 'workbench replay' instead.")


def _create_model_record(store: Store, model_spec: ModelSpec, model_handle: ModelHandle) -> ModelRecord:
    model = model_handle.model
    chat_template = model.tokenizer.chat_template
    is_from_hub = not model_spec.local_path and not model_handle.remote_scheduler
    return ModelRecord(
        name=model_spec.name,
        revision=model_spec.revision,
        commit=model.identity.commit if is_from_hub else None,
        identity=model.identity,
        template_digest=chat_template and snapshots.put_content(store, chat_template),
        parameter_count=model.parameter_count,
    )


def _get_library_versions() -> dict[str, str]:
    versions = {"workbench": __version__, "python": platform.python_version(), "machine": platform.machine()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
