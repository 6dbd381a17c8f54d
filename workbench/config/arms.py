"""Expands `[compare]` and `[[arms]]` into the arms of an experiment, and names them."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from workbench.config.dotted_keys import RawConfig, flatten_config, format_unknown_key, set_dotted_key, validate_section
from workbench.config.field_metadata import Trait
from workbench.config.schema import COMPARABLE_KEYS, FIELDS, MAIN_POSITIONS, Session, Settings, list_keys
from workbench.errors import InputError, format_close_match
from workbench.utils.hashing import compute_digest

MAX_ARMS = 1000
BASE_ARM_NAME = "base"
DEMOS_ONLY_FIELDS = {key.partition(".")[0] for key in list_keys(Trait.DEMOS_ONLY)}
AMBIGUOUS_VALUE_PATTERN = r"true|false|auto|[\d.]+"  # an arm name with only such a value needs its axis key

type Axis = dict[str, RawConfig]
"""Maps the name of each value to the settings that it changes."""


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    settings: Settings
    axis_values: dict[str, str]
    """The name of the arm's value on each axis. Empty for an entry of `[[arms]]`."""
    labels: tuple[str, ...] = ()
    """Empty unless the labels of the arm's demo pool differ from the session's labels."""

    @property
    def shows_demos(self) -> bool:
        return self.settings.shows_demos

    @property
    def draws_demos(self) -> bool:
        """Whether the arm's demos depend on `seed`."""
        return self.shows_demos and has_demos(self.settings) and self.settings.uses_seed

    @cached_property
    def zero_shot_hash(self) -> str:
        """A hash of `settings` without `DEMOS_ONLY_FIELDS`, and of `labels`."""
        effective_settings = self.settings.resolve_defaults().model_dump(mode="json", exclude=DEMOS_ONLY_FIELDS)
        return compute_digest([effective_settings, self.labels])

    @cached_property
    def config_hash(self) -> str:
        """A hash of the effective `settings`. It equals `zero_shot_hash` if the arm shows no demos."""
        if not self.shows_demos:
            return self.zero_shot_hash
        effective_settings = self.settings.resolve_defaults().model_dump(
            mode="json", exclude={"demos": {"holdout_digests"}}
        )
        return compute_digest(effective_settings)


def has_demos(settings: Settings) -> bool:
    demos = settings.demos
    return bool(demos.file or demos.rows or demos.pinned or demos.holdout or demos.corpus)


def get_raw_axes(session: Session) -> RawConfig:
    """`[compare]` by dotted key. A session with demos that defines no comparison compares the positions."""
    if session.compare is None and not session.arms and has_demos(session):
        return {"position": _list_positions(session)}
    return flatten_config(session.compare or {})


def get_axes(session: Session) -> dict[str, Axis]:
    return {key: _parse_axis(key, values) for key, values in get_raw_axes(session).items()}


def get_swept_keys(session: Session) -> set[str]:
    """The keys of the settings that an axis overrides."""
    return {key for axis in get_axes(session).values() for changes in axis.values() for key in changes}


def create_arm(session: Session, name: str = BASE_ARM_NAME, changes: RawConfig | None = None) -> Arm:
    return Arm(name, _build_settings(session, changes or {}), {})


def create_position_arms(session: Session) -> list[Arm]:
    """One arm with the session's settings for each demo position."""
    positions = _list_positions(session) if has_demos(session) else [session.position]
    return [create_arm(session, position, {"position": position}) for position in positions]


def expand_arms(session: Session) -> list[Arm]:
    axes = get_axes(session)
    arm_count = prod(len(axis) for axis in axes.values()) + len(session.arms)
    if arm_count > MAX_ARMS:
        raise InputError(f"[compare] expands to {arm_count:,} arms; the limit is {MAX_ARMS:,}.")
    arms = _expand_grid(session, axes) if axes else []
    arms += [_parse_arm_table(session, table) for table in session.arms]
    for name, count in Counter(arm.name for arm in arms).items():
        if count > 1:
            raise InputError(f"two arms are named '{name}'.")
    return arms or [create_arm(session)]


def format_axis_values(axis_values: dict[str, str]) -> str:
    return ",".join(f"{key}={name}" for key, name in axis_values.items())


def format_name_excluding(arm: Arm, axes: Container[str | None]) -> str:
    """The arm's name without its values on `axes`. Equal for arms that differ only on those axes."""
    axis_values = {key: name for key, name in arm.axis_values.items() if key not in axes}
    if len(axis_values) == 1:
        (name,) = axis_values.values()
        if not re.fullmatch(AMBIGUOUS_VALUE_PATTERN, name):
            return name
    return format_axis_values(axis_values)


def format_group_name(group: list[Arm], all_arms: list[Arm]) -> str:
    """The axis values that `group` shares, if they match no other arm. Otherwise, the name of its first arm."""
    first_arm = group[0]
    shared_values = {
        key: name for key, name in first_arm.axis_values.items() if all(arm.axis_values[key] == name for arm in group)
    }
    shared_name = format_axis_values(shared_values)
    if shared_values and len(group) > 1 and len(_filter_by_axis_values(all_arms, shared_name)) == len(group):
        return shared_name
    return first_arm.name


def format_contrasting_names(first_arm: Arm, second_arm: Arm) -> tuple[str, str]:
    """The two arms' names without the axis values that they share."""
    shared_axes = {key for key, name in first_arm.axis_values.items() if second_arm.axis_values.get(key) == name}
    first_name = format_name_excluding(first_arm, shared_axes) or first_arm.name
    second_name = format_name_excluding(second_arm, shared_axes) or second_arm.name
    return first_name, second_name


def find_arm(arms: list[Arm], name: str) -> Arm:
    """`name` can also be a subset of the axis values, if all arms that match it are equivalent."""
    for arm in arms:
        if name in (arm.name, format_axis_values(arm.axis_values)):
            return arm
    matches = _filter_by_axis_values(arms, name)
    if len({arm.config_hash for arm in matches}) == 1:
        return matches[0]
    raise InputError(f"there is no arm '{name}'. {format_close_match(name, (arm.name for arm in arms))}")


def _list_positions(session: Session) -> list[str]:
    return list(dict.fromkeys(["none", *MAIN_POSITIONS, session.position]))


def _expand_grid(session: Session, axes: dict[str, Axis]) -> list[Arm]:
    arms = []
    for value_names in product(*axes.values()):
        axis_values = dict(zip(axes, value_names, strict=True))
        changes: RawConfig = {}
        for axis_key, value_name in axis_values.items():
            changes |= axes[axis_key][value_name]
        name = value_names[0] if len(axes) == 1 else format_axis_values(axis_values)
        arms.append(Arm(name, _build_settings(session, changes), axis_values))
    return arms


def _parse_arm_table(session: Session, table: RawConfig) -> Arm:
    changes = flatten_config({key: value for key, value in table.items() if key != "name"})
    default_name = format_axis_values({key: _format_value_name(value) for key, value in changes.items()})
    return create_arm(session, str(table.get("name") or default_name or BASE_ARM_NAME), changes)


def _filter_by_axis_values(arms: list[Arm], formatted_values: str) -> list[Arm]:
    required_pairs = set(formatted_values.split(","))
    return [arm for arm in arms if required_pairs.issubset(format_axis_values(arm.axis_values).split(","))]


def _build_settings(session: Session, changes: RawConfig) -> Settings:
    raw_config = session.model_dump(include=set(Settings.model_fields), exclude_unset=True)
    for key, value in changes.items():
        _check_comparable(key)
        raw_config = set_dotted_key(raw_config, key, value)
    return validate_section(Settings, raw_config)


def _check_comparable(key: str) -> None:
    if key not in FIELDS:
        raise InputError(format_unknown_key(key))
    if key not in COMPARABLE_KEYS:
        raise InputError(f"'{key}' cannot be compared: all arms must use the same queries and metric.")


def _parse_axis(key: str, raw_axis: Any) -> Axis:
    """`raw_axis` is a list or a table of values for the setting `key`, or a table of named setting overrides."""
    if key not in FIELDS and isinstance(raw_axis, dict) and {type(value) for value in raw_axis.values()} == {dict}:
        return {name: flatten_config(changes) for name, changes in raw_axis.items()}
    _check_comparable(key)
    if not raw_axis or not isinstance(raw_axis, list | dict):
        raise InputError(f"'compare.{key}' should be a list of values, or a table of name = value.")
    values_by_name = (
        raw_axis if isinstance(raw_axis, dict) else {_format_value_name(value): value for value in raw_axis}
    )
    if len(values_by_name) < len(raw_axis):
        raise InputError(f"'compare.{key}' lists a value twice.")
    return {name: {key: value} for name, value in values_by_name.items()}


def _format_value_name(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.strip() and value.isprintable():
        return value
    return repr(value)
