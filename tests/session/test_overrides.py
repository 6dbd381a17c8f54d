"""Overrides from Python values."""

import pytest

from workbench.errors import InputError
from workbench.session.overrides import create_override


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("shots", 3, 3),
        ("stop", "", None),
        ("task.cue", "", ""),
        ("shots", "3", 3),
        ("shots", None, None),
        ("instructions", '"quoted" \\n', '"quoted" \\n'),
        ("task.labels", "a,b", ["a", "b"]),
        ("task.labels", ["a,b", "c"], ["a,b", "c"]),
        ("stop", "\n", ["\n"]),
        ("compare.shots", 3, [3]),
        ("compare.shots", None, None),
    ],
)
def test_python_value_is_converted_to_setting_value(key, value, expected):
    assert create_override(key, value) == (key, expected)


@pytest.mark.parametrize(
    ("key", "value", "message"), [("shot", 1, "unknown key 'shot'"), ("stop", ["\ud800"], "not valid UTF-8")]
)
def test_unknown_key_or_lone_surrogate_is_rejected(key, value, message):
    with pytest.raises(InputError, match=message):
        create_override(key, value)
