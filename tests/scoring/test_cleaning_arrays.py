"""Long arrays skip Python for plain words, and must come out as each string would alone."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vqakit.scoring.normalise import Normaliser, UnicodeNormaliser, clean_all

CLEANERS = [Normaliser(), Normaliser(evalai_tokens=True), Normaliser(keep_period_after_digit=True), UnicodeNormaliser()]
WORDS = st.sampled_from(["the", "a", "two", "none", "dont", "Dog", "dog", "1,000", "2.5", "t-shirt", "é", ""])


@pytest.mark.parametrize("clean", CLEANERS)
@settings(max_examples=25)
@given(st.lists(st.lists(WORDS | st.text(max_size=4), max_size=4).map(" ".join), min_size=1, max_size=30))
def test_a_long_array_is_cleaned_as_its_strings_are(clean, texts):
    assert clean_all(clean, pa.array(texts * 400)).to_pylist() == list(map(clean, texts)) * 400
