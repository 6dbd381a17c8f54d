import pytest

from workbench.prompt.reasoning import strip_reasoning


@pytest.mark.parametrize(
    ("output", "starts_in_reasoning", "expected"),
    [
        ("<think>billing? unsafe?</think>\nsafe", False, "safe"),
        ("<think>It is 7", False, None),
        ("It is 7", True, None),
    ],
)
def test_reasoning_block_is_stripped(output, starts_in_reasoning, expected):
    assert strip_reasoning(output, starts_in_reasoning=starts_in_reasoning) == expected
