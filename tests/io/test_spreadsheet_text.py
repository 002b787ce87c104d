"""Text that a spreadsheet would convert."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagjax.io.spreadsheet_text import protect_text, restore_text

CONVERTED = [
    *("007", "123456789012", "1.10", "1,5", "12E3", "50%", "$5", "(1)", "-1", "=A1", "true"),
    *("3-4", "1/2", "10:30", "9 am", "2024-01-05T10:00", "MARCH1", "Sept2", "5. Mai", "1-dic"),
]
UNCHANGED = ["", "0", "17", "99999999999", "post-17", "q1", "3d", "may", "mp3", "e4", "'quoted'"]


@pytest.mark.parametrize("text", CONVERTED)
def test_convertible_text_gets_apostrophe(text):
    assert protect_text(text) == f"'{text}"


@pytest.mark.parametrize("text", UNCHANGED)
def test_other_text_is_unchanged(text):
    assert protect_text(text) == text


@given(st.text("'=017 .ea", max_size=5))
def test_protection_is_reversible(text):
    assert restore_text(protect_text(text)) == text
