"""The registry of studies: predefined comparisons that replace a session's `[compare]` and `[[arms]]`.

The imports are lazy because `--help` lists the studies. `STUDIES` must not evaluate an imported name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

lazy from workbench.config.arms import has_demos
lazy from workbench.config.dotted_keys import RawConfig, flatten_config
lazy from workbench.config.method_specs import ABLATIONS, DEFAULT_ABLATION, SELECTORS
lazy from workbench.config.schema import FIELDS, MAIN_POSITIONS, MIN_PROBE_ROWS, get_allowed_values
lazy from workbench.errors import InputError, format_close_match
lazy from workbench.experiment.experiment import Experiment
lazy from workbench.experiment.method_checks import find_method_errors
lazy from workbench.experiment.query_keys import get_leakage_keys
lazy from workbench.experiment.seed_sweep import create_seed_sweep, get_unpin_changes
lazy from workbench.experiment.validation import derive_experiment

DEPTH_AXES = {"length": ["none", "gold", 1000, 2000, 4000], "depth": [0.0, 0.25, 0.5, 0.75, 1.0]}
SHOT_COUNTS = (0, 1, 2, 4, 8, 16)
PRESERVED_AXES = ("seed", "model")

type ExperimentTransform = Callable[[Experiment], Experiment]
type AxesBuilder = Callable[[Experiment], RawConfig]
"""Returns the value of `[compare]` for an experiment."""


@dataclass(frozen=True)
class Study:
    title: str
    create_experiment: ExperimentTransform
    needs_document: bool = False


def _replace_comparison(build_axes: AxesBuilder, experiment: Experiment) -> Experiment:
    return derive_experiment(experiment, {"arms": None, "baseline": None, "compare": build_axes(experiment)})


def _create_few_shot_study(
    build_axes: AxesBuilder, experiment: Experiment, *, needs_demos: bool = True, unpins_demos: bool = False
) -> Experiment:
    """Compare the axes of `build_axes`, together with any of the session's `PRESERVED_AXES`."""
    session = experiment.session
    changes: RawConfig = {"arms": None, "baseline": None, "compare": {}}
    if needs_demos:
        if not has_demos(session):
            raise InputError("This study needs demos, and the session has none.")
        if session.position == "none":
            changes["position"] = FIELDS["position"].default
        changes["shots"] = session.shots or None
    base_experiment = derive_experiment(experiment, changes)
    if unpins_demos:
        base_experiment = derive_experiment(
            base_experiment, get_unpin_changes(base_experiment, base_experiment.session)
        )
    preserved_axes = {key: values for key, values in _get_explicit_axes(experiment).items() if key in PRESERVED_AXES}
    return derive_experiment(base_experiment, {"compare": build_axes(base_experiment) | preserved_axes})


def _create_seed_study(experiment: Experiment) -> Experiment:
    return create_seed_sweep(experiment)


def _get_explicit_axes(experiment: Experiment) -> RawConfig:
    return flatten_config(experiment.session.compare or {})


def _build_position_axes(experiment: Experiment) -> RawConfig:
    return {"position": ["none", *MAIN_POSITIONS, "turns"]}


def _build_shot_axes(experiment: Experiment) -> RawConfig:
    pool_size = _count_demos(experiment)
    return {"shots": [shot_count for shot_count in SHOT_COUNTS if shot_count <= pool_size]}


def _build_label_axes(experiment: Experiment) -> RawConfig:
    """Gold labels, 75% to 0% correct labels, each other ablation, and no demos."""
    shot_count = _get_shot_count(experiment)
    correct_counts = sorted({shot_count * quarters // 4 for quarters in range(4)}, reverse=True)
    share_ablation = next(name for name, spec in ABLATIONS.items() if spec.uses_correct_share)
    variants: RawConfig = {DEFAULT_ABLATION: {"ablation": DEFAULT_ABLATION}}
    for correct_count in correct_counts:
        name = f"{correct_count} of {shot_count} correct"
        variants[name] = {"ablation": share_ablation, "correct_share": correct_count / shot_count}
    for ablation in _list_valid_values(experiment, "ablation"):
        if ablation != share_ablation:
            variants[ablation] = {"ablation": ablation}
    variants["none"] = {"position": "none"}
    return {"labels": variants}


def _build_selection_axes(experiment: Experiment) -> RawConfig:
    selectors = _list_valid_values(experiment, "selection")
    if _count_probe_samples(experiment) < MIN_PROBE_ROWS:
        selectors = [name for name in selectors if not SELECTORS[name].probes_model]
    return {"selection": selectors}


def _build_order_axes(experiment: Experiment) -> RawConfig:
    return {"order": _list_valid_values(experiment, "order")}


def _build_calibration_axes(experiment: Experiment) -> RawConfig:
    return {"calibration": _list_valid_values(experiment, "calibration")}


def _build_leave_one_out_axes(experiment: Experiment) -> RawConfig:
    variants = {f"without demo {position}": position for position in range(1, _get_shot_count(experiment) + 1)}
    return {"leave_out": {"all demos": 0} | variants}


def _build_remedy_axes(experiment: Experiment) -> RawConfig:
    interval = experiment.session.reminders or "auto"
    variants = {
        "plain": {"reminders": 0, "icr": False},
        "reminders": {"reminders": interval, "icr": False},
        "ICR": {"reminders": 0, "icr": True},
        "R&R": {"reminders": interval, "icr": True},
    }
    depth_axes = {key: values for key, values in _get_explicit_axes(experiment).items() if key in DEPTH_AXES}
    return depth_axes | {"method": variants}


def _build_depth_axes(experiment: Experiment) -> RawConfig:
    return dict(DEPTH_AXES)


def _list_valid_values(experiment: Experiment, key: str) -> list[str]:
    """The values of `key` that pass the method checks. If fewer than 2 do, raise the first error."""
    valid_values = []
    error_messages = []
    for value in get_allowed_values(key):
        settings = experiment.session.model_copy(update={key: value})
        if error_message := next(find_method_errors(experiment, settings), None):
            error_messages.append(error_message)
        else:
            valid_values.append(value)
    if len(valid_values) < 2:
        raise InputError(error_messages[0])
    return valid_values


def _count_demos(experiment: Experiment) -> int:
    return len(experiment.get_demo_pool(experiment.session).rows)


def _get_shot_count(experiment: Experiment) -> int:
    return experiment.session.get_shot_count(_count_demos(experiment))


def _count_probe_samples(experiment: Experiment) -> int:
    """The number of pool samples that leak no query, minus the shot count."""
    session = experiment.session
    query_keys = {key for query in experiment.get_ordered_samples(session) for key in get_leakage_keys(query)}
    demos = [demo for demo in experiment.get_demo_samples(session) if query_keys.isdisjoint(get_leakage_keys(demo))]
    return len(demos) - _get_shot_count(experiment)


STUDIES = {
    "position": Study("where should the demos sit?", partial(_create_few_shot_study, _build_position_axes)),
    "shots": Study("how many demos?", partial(_create_few_shot_study, _build_shot_axes, unpins_demos=True)),
    "labels": Study("do the demos' labels matter?", partial(_create_few_shot_study, _build_label_axes)),
    "selection": Study(
        "which way to pick demos?", partial(_create_few_shot_study, _build_selection_axes, unpins_demos=True)
    ),
    "order": Study("which order of demos?", partial(_create_few_shot_study, _build_order_axes)),
    "calibration": Study(
        "which calibration?", partial(_create_few_shot_study, _build_calibration_axes, needs_demos=False)
    ),
    "demos": Study(
        "which demo matters? Leave each one out", partial(_create_few_shot_study, _build_leave_one_out_axes)
    ),
    "luck": Study("is it luck? Five draws of the demos", _create_seed_study),
    "remedies": Study(
        "plain, reminders, ICR and R&R", partial(_replace_comparison, _build_remedy_axes), needs_document=True
    ),
    "depth": Study("make a depth map", partial(_replace_comparison, _build_depth_axes), needs_document=True),
}


def apply_study(experiment: Experiment, name: str) -> Experiment:
    if name not in STUDIES:
        raise InputError(f"there is no study '{name}'. {format_close_match(name, STUDIES)}")
    return STUDIES[name].create_experiment(experiment)
