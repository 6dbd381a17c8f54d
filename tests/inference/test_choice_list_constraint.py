from hypothesis import given
from hypothesis import strategies as st

from workbench.inference.requests import ChoiceListConstraint


@given(st.integers(1, 30), st.integers(1, 5), st.randoms())
def test_constrained_reply_is_a_list_of_distinct_options(option_count, max_count, rng):
    options = range(1, option_count + 1)
    option_token_ids = tuple(tuple(f" {option}".encode()) for option in options)
    constraint = ChoiceListConstraint(option_token_ids, max_count, ord(","), (0,))
    reply_ids = []
    while token_id := rng.choice(constraint.get_allowed_tokens(reply_ids)):
        reply_ids.append(token_id)
    listed_options = [int(option_bytes) for option_bytes in bytes(reply_ids).split(b",")]
    assert len(set(listed_options)) == len(listed_options) <= max_count
    assert set(listed_options) <= set(options)
    assert len(reply_ids) < constraint.max_length
