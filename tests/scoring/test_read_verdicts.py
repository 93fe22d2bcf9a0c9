"""Verdicts whose first word or number is not the score."""

import pytest

from vqakit.scoring.reading.verdicts import read_verdict


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Correct: no", 0),
        ("Correct? Yes.", 1),
        ('{"is_correct": false}', 0),
        ("Correct: 0", 0),
        ("Incorrect: no", None),
        ("Correct: no other animal barks.", 1),
        ("Score: 1 of 5", 0.2),
        ("Score: 1\uff0f10", 0.1),
        ("Rating: 1 on a scale of 0 to 10", 0.1),
    ],
)
def test_verdicts(reply, score):
    assert read_verdict(reply) == score
