import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.prompt.pages import split_into_pages


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("One.\nStill one.\r\n \r\nTwo.", "paragraph", ["One.\nStill one.", "Two."]),
        ("# Title\n\n## Part\n\nOne.\n\nTwo.", "paragraph", ["# Title\n\n## Part\n\nOne.", "Two."]),
        ("题\n\n第一段。\n第二段。\n", "paragraph", ["题", "第一段。", "第二段。"]),
        (
            'Dr. J. Lee paid 3.5, e.g. twice. "Why?" He left.',
            "sentence",
            ["Dr. J. Lee paid 3.5, e.g. twice.", '"Why?"', "He left."],
        ),
        ("今日は晴れ。「明日は？」雨です！", "sentence", ["今日は晴れ。", "「明日は？」", "雨です！"]),
        ("Intro\n# A\na\n```\n# code\n```\n\nB\n--\nb", "section", ["Intro", "# A\na\n```\n# code\n```", "B\n--\nb"]),
        (("One.\n\nStill one.", "Two."), "sentence", ["One.\n\nStill one.", "Two."]),
    ],
)
def test_text_is_split_at_unit_boundaries(text, unit, expected):
    assert list(split_into_pages(text, unit, 400, len)) == expected


@given(st.text("ab .\n#。字", max_size=200), st.sampled_from(["paragraph", "sentence", "section"]), st.integers(1, 30))
def test_pages_respect_the_token_limit_and_preserve_the_text(text, unit, max_tokens):
    pages = split_into_pages(text, unit, max_tokens, len)
    assert all(0 < len(page) <= max_tokens for page in pages)
    assert "".join("".join(pages).split()) == "".join(text.split())
