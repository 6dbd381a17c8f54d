"""The models, seeds, data and library versions that a run was computed with."""

from workbench.experiment.experiment import Experiment
from workbench.grading.version import FIRST_GRADING_VERSION
from workbench.inference.model import ModelIdentity
from workbench.report.formatting import capitalize_first_letter
from workbench.store.records.run import Run
from workbench.store.untrusted import UNTRUSTED_MESSAGE, is_untrusted

GRADING_CHANGE_MESSAGE = "The grading differs (version {}): the same reply can get another prediction and score."


def build_provenance(run: Run, experiment: Experiment) -> dict[str, str]:
    """The values needed to reproduce `run`, by their display names."""
    provenance = {"model": run.model} | _describe_models(run)
    provenance["seeds"] = ", ".join(map(str, list_seeds(experiment))) or "none in use"
    demos = experiment.session.demos
    if isinstance(demos.holdout, int) and demos.holdout:
        provenance["holdout seed"] = str(demos.holdout_seed)
    files = ", ".join(f"{name} ({table.digest[:12]})" for name, table in experiment.files.items())
    provenance["data"] = files or "in the session"
    return provenance | _get_versions(run)


def format_provenance(run: Run, experiment: Experiment) -> str:
    entries = "; ".join(f"{name}: {value}" for name, value in build_provenance(run, experiment).items())
    return f"Run on {run.created_at:%Y-%m-%d}. {capitalize_first_letter(entries)}."


def build_identity_record(identity: ModelIdentity) -> dict[str, str]:
    """`identity` as a dict whose keys are part of the public JSON."""
    return {
        "weights": identity.weights_id,
        "backend": identity.backend,
        "dtype": identity.dtype,
        "device": identity.device,
    }


def list_seeds(experiment: Experiment) -> list[int]:
    return sorted({arm.settings.seed for arm in experiment.arms if arm.draws_demos})


def list_setup_differences(first: Run, second: Run) -> list[str]:
    """One line for each untrusted run, and for each model property or version that both runs record differently."""
    lines = [f"Run {run.id}: {UNTRUSTED_MESSAGE}" for run in (first, second) if is_untrusted(run.progress)]
    first_properties = _describe_models(first) | _get_versions(first)
    second_properties = _describe_models(second) | _get_versions(second)
    for name, first_value in first_properties.items():
        second_value = second_properties.get(name, first_value)
        if second_value != first_value:
            change_text = f"{first_value} ▸ {second_value}"
            lines.append(GRADING_CHANGE_MESSAGE.format(change_text) if name == "grading" else f"{name}: {change_text}")
    return lines


def get_grading_version(run: Run) -> str:
    return _get_versions(run)["grading"]


def _get_versions(run: Run) -> dict[str, str]:
    return {"grading": FIRST_GRADING_VERSION} | run.progress.versions


def _describe_models(run: Run) -> dict[str, str]:
    """Each model property, with its distinct values over the run's models joined by commas."""
    records = [
        build_identity_record(model.identity) | {"chat template": (model.template_digest or "none")[:8]}
        for model in run.progress.models
    ]
    if not records:
        return {}
    return {name: ", ".join(dict.fromkeys(record[name] for record in records)) for name in records[0]}
