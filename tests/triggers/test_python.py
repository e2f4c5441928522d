import pickle
import random

import numpy as np
import pytest

from harness.errors import InputError
from harness.io.audio import Audio
from harness.io.yaml import Spec, describe, load_yaml
from harness.triggers import TriggerSpec


class Holder(Spec):
    trigger: TriggerSpec


@pytest.fixture
def returning(trigger, tmp_path):
    def build(expression, **args):
        (tmp_path / "own.py").write_text(
            f"import random, numpy as np\ndef f(x, rate, **args):\n    return {expression}\n"
        )
        return trigger(python="own.py:f", args=args)

    return build


def test_the_function_gets_float32_its_rate_and_its_arguments(returning, word):
    changed = returning("x * 0 + rate * args['gain'] + x.itemsize", gain=2).apply(word)
    assert set(changed.samples) == {32004}


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("None", "returned nothing"),
        ("x[1:]", r"shape \(7999,\).*\(8000,\)"),
        ("x[None]", r"shape \(1, 8000\)"),
        ("list(x)", "a list"),
        ("x.astype('int16')", "int16"),
        ("x + np.nan", "NaN"),
        ("1 / 0", r"ZeroDivisionError(.|\n)*own.py:3"),
        ("x + np.random.default_rng().normal()", "two different results"),
    ],
)
def test_a_wrong_result_is_named(returning, word, expression, message):
    with pytest.raises(InputError, match=f"own.py:f.*{message}"):
        returning(expression).apply(word)


@pytest.mark.parametrize(
    "draw", ["np.random.rand()", "random.random()", "__import__('torch').rand(1).item()"]
)
def test_global_generators_are_seeded_by_the_clip_and_put_back(returning, word, draw):
    before = random.getstate(), np.random.get_state()[1].tolist()
    drawn = [
        returning(f"x * 0 + {draw}").apply(clip).samples[0]
        for clip in (word, word, Audio(-word.samples, 16000))
    ]
    assert drawn[0] == drawn[1] != drawn[2]
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_an_edit_shows_in_the_next_session_and_nothing_is_keyed(returning, word):
    for gain in (2, 3):
        own = returning(f"x * {gain}")
        assert np.array_equal(own.apply(word).samples, word.samples * gain)
        assert own.key() is None


def test_it_reads_files_beside_the_session(returning, word, tmp_path):
    (tmp_path / "gain.txt").write_text("4")
    own = returning("x * float(np.loadtxt(args['file']))", file="gain.txt")
    assert np.array_equal(own.apply(word).samples, word.samples * 4)


def test_it_travels_whole_but_is_published_without_its_folder(trigger, word):
    own = trigger(python="mine.py:hum")
    digest = own.apply(word).digest
    for copy in (pickle.loads(pickle.dumps(own)), Holder(trigger=own).trigger, trigger(**own.model_dump())):
        assert copy.apply(word).digest == digest
        assert {copy} == {own}
    assert describe(own) == {"kind": "python", "python": "mine.py:hum", "args": {}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{frequency_hz: 5}", "trigger: add `python: file.py:function`, or a `kind`. Choose from: sine,"),
        ("{kind: sin}", "no trigger of kind `sin`. Did you mean `sine`?"),
        ("{kind: sine, python: a.py:f}", "either `kind` or `python`"),
        ("sine", "as in {kind: sine}"),
        ("{python: absent.py:f}", "trigger.python: .*absent.py does not exist"),
        ("{kind: sine, level_db: 5}", "trigger.level_db: "),
    ],
)
def test_mistakes_in_a_session_are_named(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(f"trigger: {text}")
    with pytest.raises(InputError, match=message):
        load_yaml(tmp_path / "s.yaml", Holder)
