"""Chooses the arm that each arm is compared with."""

from workbench.config.arms import Arm, find_arm, format_axis_values, format_name_excluding
from workbench.config.method_specs import ABLATIONS

DEFAULT_BASELINE_POSITION = "sum"
# The varying axis with the lowest priority is the default axis of a report. An unlisted axis has priority 0.
AXIS_PRIORITIES = {"position": -1, "model": 1, "depth": 2, "length": 3, "seed": 4}


def choose_baseline(arms: list[Arm], name: str | None) -> Arm:
    """The arm called `name`, or else the first with that axis value.

    If `name` is None, the first arm at `DEFAULT_BASELINE_POSITION`, or else the first arm.
    """
    if name is None:
        return next((arm for arm in arms if arm.axis_values.get("position") == DEFAULT_BASELINE_POSITION), arms[0])
    if all(arm.name != name for arm in arms):
        for arm in arms:
            if any(name in (value, f"{key}={value}") for key, value in arm.axis_values.items()):
                return arm
    return find_arm(arms, name)


def get_default_axis(arms: list[Arm]) -> str | None:
    """The axis that a report compares along by default. None if no axis has more than one value."""
    grid_arms = [arm for arm in arms if arm.axis_values]
    varying_axes = [key for key in arms[0].axis_values if len({arm.axis_values[key] for arm in grid_arms}) > 1]
    return min(varying_axes, key=lambda key: AXIS_PRIORITIES.get(key, 0), default=None)


def assign_baselines(arms: list[Arm], baseline: Arm, axis: str | None) -> list[Arm]:
    """For each arm, the arm that has the baseline's value on `axis` and is otherwise the same."""
    if axis not in baseline.axis_values:
        return [baseline] * len(arms)
    arms_by_values = {format_axis_values(arm.axis_values): arm for arm in arms}
    baseline_value = {axis: baseline.axis_values[axis]}
    return [
        arms_by_values[format_axis_values(arm.axis_values | baseline_value)] if arm.axis_values else baseline
        for arm in arms
    ]


def find_control_arm(arm: Arm, arms: list[Arm], axis: str | None) -> Arm | None:
    """The arm on `axis` whose ablation is the control of `arm`'s, following `AblationSpec.control` transitively."""
    control = arm.settings.ablation_spec.control
    if not arm.shows_demos or control is None:
        return None
    group_name = format_name_excluding(arm, [axis])
    group = [other_arm for other_arm in arms if format_name_excluding(other_arm, [axis]) == group_name]
    while control is not None:
        expected_hash = Arm("", arm.settings.model_copy(update={"ablation": control}), {}).config_hash
        for other_arm in group:
            if other_arm.config_hash == expected_hash:
                return other_arm
        control = ABLATIONS[control].control
    return None
