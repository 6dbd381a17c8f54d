"""Three-way merge of the app's unsaved edits with concurrent changes to the session file."""

from workbench.config.dotted_keys import RawConfig, flatten_config, set_dotted_keys
from workbench.experiment.holdout_digests import DIGESTS_KEY, HOLDOUT_KEY


def merge_configs(
    base_config: RawConfig, local_config: RawConfig, disk_config: RawConfig, *, prefer_local: bool = True
) -> tuple[RawConfig, list[str]]:
    """The merged settings, and the keys that both sides changed in different ways."""
    base_values = flatten_config(base_config)
    local_values = flatten_config(local_config)
    disk_values = flatten_config(disk_config)
    keys = dict.fromkeys([*local_values, *base_values])
    changed_keys = [key for key in keys if local_values.get(key) not in (base_values.get(key), disk_values.get(key))]
    conflicts = [key for key in changed_keys if disk_values.get(key) != base_values.get(key)]
    applied_keys = [key for key in changed_keys if prefer_local or key not in conflicts]
    # A listed holdout and its digests refer to one side's rows, so both come from the side that `prefer_local` selects.
    holdout_keys = (HOLDOUT_KEY, DIGESTS_KEY)
    is_listed = any(isinstance(side.get(HOLDOUT_KEY), list) for side in (local_values, disk_values))
    if is_listed and {"queries.rows", *holdout_keys} & set(conflicts):
        applied_keys = [key for key in applied_keys if key not in holdout_keys]
        if prefer_local:
            applied_keys += holdout_keys
    return set_dotted_keys(disk_config, {key: local_values.get(key) for key in applied_keys}), conflicts
