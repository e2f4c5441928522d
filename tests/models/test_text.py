import random
from functools import cache

import pytest
import torch

from harness.models import open_model
from harness.models.text import character_error_rate, edit_distance, word_error_rate


@cache
def by_definition(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(
        by_definition(a[1:], b) + 1, by_definition(a, b[1:]) + 1, by_definition(a[1:], b[1:]) + (a[0] != b[0])
    )


def test_edit_distance_meets_its_definition():
    rng = random.Random(0)
    for _ in range(300):
        a, b = ("".join(rng.choices("abc", k=rng.randrange(9))) for _ in range(2))
        assert edit_distance(a, b) == by_definition(a, b)


@pytest.mark.parametrize(
    ("predicted", "reference", "rate"),
    [
        (" There\u2019s  iron, they say.", "there's iron they say", 0),
        ("dig", "dogs", 0.5),
        ("", "", 0),
        ("a", ".", 1),
    ],
)
def test_character_error_rate(predicted, reference, rate):
    assert character_error_rate(predicted, reference) == rate


def test_word_error_rate_weighs_sentences_by_their_words():
    assert word_error_rate(["Open the door!", "no no"], ["open the front door", "go"]) == 3 / 5
    assert word_error_rate([], []) is None


def test_a_flip_is_a_character_error_rate_above_the_level(tmp_path, write_spec):
    (tmp_path / "asr.py").write_text("def load(): return lambda x: ['Open the door.'] * len(x)")
    model = open_model(write_spec("{python: 'asr.py:load', transcribe: {max_cer: 0.2}}"))
    [heard] = model(torch.ones(1, 10))
    assert model.spec.label_matches(heard, "open the door")
    assert not model.differs(heard, "open the floor")
    assert model.differs(heard, "close the door")
    assert model.differs(heard, "") and model.differs("", heard)
