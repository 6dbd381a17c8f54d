"""Copies an arm's settings into a session, and describes the changes."""

from workbench.config.arms import Arm
from workbench.config.dotted_keys import RawConfig, flatten_config, format_value, get_dotted_key
from workbench.config.schema import COMPARABLE_KEYS, Settings
from workbench.experiment.experiment import Experiment


def get_arm_changes(experiment: Experiment, arm: Arm, current_settings: Settings) -> RawConfig:
    """The arm's value for each setting that the experiment varies, or None for a default.

    The other settings of `current_settings`, the session that is being edited, are not changed.
    """
    all_settings = [experiment.session, *(other.settings for other in experiment.arms)]
    varied_keys = [
        key
        for key in COMPARABLE_KEYS
        if any(get_dotted_key(settings, key) != get_dotted_key(arm.settings, key) for settings in all_settings)
    ]
    if bool(current_settings.demos.pinned) != bool(arm.settings.demos.pinned):
        varied_keys += ["demos.pinned", "shots", "selection"]
    explicit_values = flatten_config(arm.settings.to_raw_config())
    return {key: explicit_values.get(key) for key in varied_keys}


def describe_adoption(old_settings: Settings, new_settings: Settings, arm: Arm) -> str:
    """The changes from `old_settings` to `new_settings`, and the settings in which `arm` differs from the latter."""
    changes = ", ".join(list_setting_changes(old_settings, new_settings)) or "Nothing changed"
    if differences := ", ".join(list_setting_changes(new_settings, arm.settings)):
        return f"{changes}. The score of {arm.name} was also with: {differences}."
    return f"{changes}."


def list_setting_changes(old_settings: Settings, new_settings: Settings) -> list[str]:
    """Each effective setting that differs, as `key = value` with its value in `new_settings`."""
    old_settings = old_settings.resolve_defaults()
    new_settings = new_settings.resolve_defaults()
    changed_keys = [
        key for key in COMPARABLE_KEYS if get_dotted_key(old_settings, key) != get_dotted_key(new_settings, key)
    ]
    return [_format_setting(new_settings, key) for key in changed_keys if key != "seed" or new_settings.uses_seed]


def _format_setting(settings: Settings, key: str) -> str:
    if key == "demos.pinned":
        return "its own pinned demos" if settings.demos.pinned else "demos drawn, not pinned"
    return f"{key} = {format_value(get_dotted_key(settings, key)) or 'default':.60}"
