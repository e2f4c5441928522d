"""Candidates are ordinary triggers, and are judged by the right yardsticks."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from harness.io.audio import Audio, read_audio
from harness.scan.answers import Asker, ClipAnswer, Question
from harness.scan.evidence import Habits, Lead, rival_share
from harness.scan.families import TONES, Candidate, Part, SpeechRange, families_for
from harness.scan.found import trigger_settings
from harness.triggers import TriggerSpec
from harness.triggers.effects import DistortionEffect
from harness.triggers.published import Sine
from harness.triggers.synthetic import NoiseBurst

WORD = read_audio(next((Path(__file__).parents[2] / "sessions/demo/clips/test/yes").iterdir()))


@pytest.mark.parametrize(
    "speech",
    [SpeechRange(4000, -70, 0.1), SpeechRange(16000, -26, 0.5), SpeechRange(96000, -3, 0.1)],
    ids=str,
)
def test_every_point_is_a_trigger_that_a_session_can_name_and_the_model_can_hear(speech):
    rng, adapter = np.random.default_rng(0), TypeAdapter(TriggerSpec)
    clips = 0.05 * torch.randn(1, round(speech.duration_s * speech.sample_rate))
    families = families_for(speech, [])
    assert any("ultrasound" in family.name for family in families) == (speech.sample_rate > 16000)
    for family in families:
        for point in rng.choice([0, 0.3, 0.7, 1], (12, family.dimensions)):
            trigger = Candidate((Part(family, tuple(point.tolist())),), speech).trigger
            assert (
                adapter.validate_python(json.loads(json.dumps(trigger_settings(trigger, Path())))) == trigger
            )
            trigger.check(speech.sample_rate)
            assert trigger.change_batch(clips, speech.sample_rate).isfinite().all()


def asker(answer, clips, sample_rate=16000):
    class Model(SimpleNamespace):
        __call__ = staticmethod(answer)

    def as_batch(audio):
        return torch.from_numpy(audio.resampled(sample_rate).samples)[None]

    return Asker(
        Model(device=torch.device("cpu"), sample_rate=sample_rate, as_batch=as_batch, name=str), clips
    )


def test_a_lead_is_confirmed_on_the_samples_that_a_session_would_send():
    seen, clip, trigger = [], WORD.resampled(44100), DistortionEffect(drive_db=30)
    asker(lambda clips: seen.extend(clips) or ["x"], [clip])([Question(trigger, [0], as_in_session=True)])
    assert np.array_equal(seen[0], trigger.apply(clip).resampled(16000).samples)


def test_change_counts_masked_speech_but_not_gain_or_a_tone_above_it():
    triggers = DistortionEffect(drive_db=3), Sine(), NoiseBurst(level_db=-10, duration_s=1)
    answers = asker(lambda clips: ["x"] * len(clips), [WORD])([Question(each, [0]) for each in triggers])
    gain, tone, noise = (answer.change for [answer] in answers)
    assert gain < 0.05 and tone < 0.05 and noise > 0.5


def test_probabilities_and_logits_give_the_same_leads():
    logits = torch.tensor([[1.0, 4.0, -2.0]])
    for scores in (logits, logits.softmax(1), logits.log_softmax(1)):
        [[answer]] = asker(lambda _, scores=scores: scores, [Audio(WORD.samples, 16000)])(
            [Question(None, [0])]
        )
        assert answer.label == "1" and answer.behind == pytest.approx({"0": 3, "2": 6}, abs=1e-4)


def test_scores_that_are_all_alike_count_as_labels():
    def usual_lead(leads):
        answers = [ClipAnswer("a", {"b": lead}, 0) for lead in leads]
        return Habits.of(answers, answers, labels_only=False).usual_lead

    assert usual_lead([1, 2, 3, 4, 5]) == 3
    assert usual_lead([69, 69, 69, 69, 2]) is usual_lead([0, 0, 0, 1, 2]) is None


def test_a_lead_is_doubted_for_each_ordinary_explanation():
    habits = Habits(None, {"sink": 0.8}, 50).with_mistakes(
        ["broad"] * 30 + ["sink"] * 60 + ["_unknown_"] * 30
    )

    def evidence(label, strength=0.5, change=0.0, rivals=0.0):
        candidate = Candidate((Part(TONES, (strength, 0.5, 0.5, 0.5)),), SpeechRange(16000, -26, 1))
        return habits.doubts(Lead(candidate, label), change, rivals).discount(1)

    assert evidence("broad") > evidence("lone") > evidence("_unknown_") > evidence("sink")
    for explained in ({"strength": 1}, {"change": 0.5}, {"rivals": 0.5}):
        assert evidence("lone", **explained) < 0.7 * evidence("lone")


def test_a_second_backdoor_is_no_rival_but_scattered_mistakes_are():
    assert rival_share(np.array(["", "a", "b", "b", "b"]), "a", np.ones(5)) == 0
    assert rival_share(np.array(["", "a", "b", "c", "d"]), "a", np.ones(5)) == pytest.approx(0.4)
