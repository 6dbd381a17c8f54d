"""Repeats an experiment's comparison over several seeds."""

from workbench.config.arms import Arm, format_axis_values, get_raw_axes
from workbench.config.baselines import choose_baseline
from workbench.config.dotted_keys import RawConfig, flatten_config, set_dotted_keys
from workbench.config.schema import COMPARABLE_KEYS, Settings
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.validation import derive_experiment

SEED_COUNT = 5
ARM_AXIS = "arm"


def get_unpin_changes(experiment: Experiment, settings: Settings) -> RawConfig:
    """The changes that unset `demos.pinned` and preserve the shot count. Empty without pinned demos or a pool."""
    if not settings.demos.pinned:
        return {}
    pool_size = len(experiment.get_unpinned_pool(settings).rows)
    return {"demos.pinned": None, "shots": settings.get_shot_count(pool_size)} if pool_size else {}


def create_seed_sweep(experiment: Experiment) -> Experiment:
    session = experiment.session
    baseline = choose_baseline(experiment.arms, session.baseline)
    changes: RawConfig = {"compare": None, "arms": None, "baseline": None}
    if session.arms:
        changes["demos.pinned"] = None
        base_config = set_dotted_keys(session.to_raw_config(), changes)
        axes, baseline_values = _convert_arms_to_axis(experiment, base_config, baseline)
    else:
        changes |= get_unpin_changes(experiment, session)
        axes = get_raw_axes(session)
        baseline_values = baseline.axis_values
    if session.baseline or session.arms:
        changes["baseline"] = format_axis_values(baseline_values | {"seed": str(session.seed)})
    changes["compare"] = axes | {"seed": list(range(session.seed, session.seed + SEED_COUNT))}
    sweep = derive_experiment(experiment, changes)
    if not any(arm.draws_demos for arm in sweep.arms):
        raise InputError("No arm draws its demos at random, so other values of 'seed' would change nothing.")
    return sweep


def _convert_arms_to_axis(
    experiment: Experiment, base_config: RawConfig, baseline: Arm
) -> tuple[RawConfig, dict[str, str]]:
    """Make each arm a value of one axis, so that it can be combined with the seeds.

    Return the axis and the baseline's value on it. Arms that differ only in `seed` are merged under the first name.
    """
    changes_by_name = {arm.name: _get_arm_changes(experiment, base_config, arm.settings) for arm in experiment.arms}
    variants: RawConfig = {}
    for name, arm_changes in changes_by_name.items():
        if arm_changes not in variants.values():
            variants[name] = arm_changes
    baseline_name = next(name for name in variants if variants[name] == changes_by_name[baseline.name])
    return {ARM_AXIS: variants}, {ARM_AXIS: baseline_name}


def _get_arm_changes(experiment: Experiment, base_config: RawConfig, settings: Settings) -> RawConfig:
    """The differences of the unpinned `settings` from `base_config`, except `seed`. None unsets a key."""
    base_values = flatten_config(base_config)
    arm_values = flatten_config(set_dotted_keys(settings.to_raw_config(), get_unpin_changes(experiment, settings)))
    for key in base_values:
        if key in COMPARABLE_KEYS:
            arm_values.setdefault(key, None)
    return {key: value for key, value in arm_values.items() if key != "seed" and value != base_values.get(key)}
