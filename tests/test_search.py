import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxfold.search import terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Running the tests.", ["running", "the", "tests"]),
        ("read_file", ["read", "file"]),
        ("src/app/main.py:12", ["src", "app", "main", "py", "12"]),
        ("readFile", ["readfile", "read", "file"]),
        ("HTTPServer", ["httpserver", "http", "server"]),
        ("URLs in 3D", ["urls", "in", "3d"]),
        ("Café naïve", ["café", "naïve"]),
        ("查询天气", ["查询", "询天", "天气"]),
        ("用Python画图，好", ["用", "python", "画图", "好"]),
        (" -_- ", []),
    ],
)
def test_text_is_split_into_terms(text, expected):
    assert terms(text) == expected


@settings(deadline=None)
@given(st.text() | st.text("aAsSΣİß1_ 天气\ud800"))
def test_every_term_is_a_substring_of_the_lower_cased_text(text):
    assert all(term and term in text.lower() for term in terms(text))
