"""Loads and creates session files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workbench.config.arms import get_axes
from workbench.config.dotted_keys import RawConfig, flatten_config, set_dotted_keys
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.holdout_digests import HOLDOUT_KEY, get_holdout_settings
from workbench.experiment.studies import apply_study
from workbench.experiment.validation import build_experiment, derive_experiment
from workbench.session.holdout_tracking import build_tracked_experiment
from workbench.session.overrides import Override, apply_override
from workbench.session.paths import rebase_paths, resolve_session_path
from workbench.session.toml_writer import format_session
from workbench.utils.file_io import read_text, write_bytes
from workbench.utils.toml_parser import parse_toml


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Prefix the message of an `InputError` with the name of the session file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def load_session(path: Path, overrides: Iterable[Override] = (), study: str | None = None) -> Experiment:
    """Load and validate a session file and its data. `overrides` are applied first, and then `study`."""
    path = resolve_session_path(path)
    text = read_text(path)
    with prefix_errors(path):
        raw_config = parse_toml(text)
        file_holdout = flatten_config(raw_config).get(HOLDOUT_KEY)
        for override in overrides:
            raw_config = apply_override(raw_config, override, path.parent)
        is_overridden = flatten_config(raw_config).get(HOLDOUT_KEY) != file_holdout
        experiment = build_tracked_experiment(path.resolve(), raw_config, is_overridden=is_overridden)
        return apply_study(experiment, study) if study else experiment


def load_sessions_by_model(
    paths: Iterable[Path], models: Sequence[str], overrides: Sequence[str], study: str | None
) -> list[Experiment]:
    """One experiment for each session and model, grouped by model. Without `models`, each session's are used."""
    experiments_by_model: dict[str, list[Experiment]] = {}
    for path in paths:
        base_experiment = load_session(path, overrides, study)
        requested_models = rebase_paths({"model": list(models)}, Path.cwd(), base_experiment.path.parent)["model"]
        for model in requested_models or dict.fromkeys(arm.settings.model for arm in base_experiment.arms):
            # The absolute path identifies a local model across sessions.
            model_path = base_experiment.resolve_path(model)
            model_name = str(model_path.resolve()) if model_path.exists() else model
            with prefix_errors(path):
                experiment = _replace_model(base_experiment, model_name)
            experiments_by_model.setdefault(model_name, []).append(experiment)
    return [experiment for group in experiments_by_model.values() for experiment in group]


def _replace_model(experiment: Experiment, model: str) -> Experiment:
    changes: RawConfig = {"model": model}
    if "model" in get_axes(experiment.session):
        changes["compare.model"] = None
    derived_experiment = derive_experiment(experiment, changes)
    if any(arm.settings.model != model for arm in derived_experiment.arms):
        raise InputError("a survey sets each arm's model, so list the models as 'compare.model' alone.")
    return derived_experiment


def create_session_file(path: Path, raw_config: RawConfig) -> Experiment:
    """Validate `raw_config` and write it to `path`, with the digests of its holdout rows."""
    experiment = build_experiment(path.resolve(), raw_config)
    if holdout_settings := get_holdout_settings(experiment):
        raw_config = set_dotted_keys(raw_config, holdout_settings)
        experiment = derive_experiment(experiment, holdout_settings)
    write_bytes(path, format_session(raw_config).lstrip().encode())
    return experiment
