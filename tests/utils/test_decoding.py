"""Decoding file content."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from workbench.utils.decoding import decode_content

UNICODE_FORMS = [("", "utf-8"), *(("\ufeff", f"utf-{name}") for name in ("8", "16-le", "16-be", "32-le", "32-be"))]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")), st.sampled_from(UNICODE_FORMS))
def test_unicode_text_is_decoded_exactly_and_can_be_encoded_back(text, form):
    byte_order_mark, encoding = form
    content = f"{byte_order_mark}text\n{text}".encode(encoding)
    decoded_file = decode_content(Path("data.csv"), content, None, "queries")
    assert decoded_file.text == f"text\n{text}"
    assert decoded_file.byte_order_mark + decoded_file.text.encode(decoded_file.encoding) == content
