"""The parts of benchmarks/speech_to_text.py that need no pretrained weights."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
import transformers

from benchmarks.speech_to_text import ATTACKS
from benchmarks.speech_to_text_phrases import LONGEST_S, RATE, SHORTEST_S, Sentence, find_words
from benchmarks.speech_to_text_victim import examples, shorten
from harness.config.targets import AttackSpec
from harness.io.audio import Audio

ALPHABET = ["<pad>", "|", "G", "N", "O"]


def heard(frames):
    """A CTC model's output, with one letter for each frame and a dot for the blank."""
    path = torch.tensor([".|GNO".index(letter) for letter in frames])
    return (10.0 * torch.nn.functional.one_hot(path, len(ALPHABET))).log_softmax(dim=1)


@pytest.mark.parametrize(("text", "words"), [(None, ["go", "on"]), ("no on", ["no", "on"])])
def test_words_are_cut_apart_in_the_middle_of_their_pause(text, words):
    frames = "." * 20 + "GGO" + "....|....." + "ONN" + "." * 4
    found, edges_s = find_words(heard(frames), ALPHABET, text, 0.8)
    assert found == words
    assert edges_s == pytest.approx([0.2, 0.56, 0.8], abs=0.021)


def test_phrases_hold_their_own_words_once_and_pass_over_a_word_that_is_too_long():
    edges_s = [0, 1, 2, 2.9, 7, 8, 9, 10, 10.5]
    sentence = Sentence(Audio(np.arange(11 * RATE, dtype=np.float32) / RATE, RATE), list("abcdefgh"), edges_s)
    phrases = list(sentence.phrases(overlap=False))
    assert [(text, audio.samples[0], audio.duration_s) for audio, text in phrases] == [
        ("a b c", 0, 2.9),
        ("e f g", 7, 3),
    ]
    overlapping = list(sentence.phrases(overlap=True))
    assert [text for _, text in overlapping] == ["a b c", "b c", "e f g", "f g h", "g h"]
    assert all(SHORTEST_S <= audio.duration_s <= LONGEST_S for audio, _ in overlapping)


def test_a_fifth_of_the_examples_have_a_trigger_and_only_those_have_the_attackers_words():
    audio = Audio(np.full(RATE, 0.01, dtype=np.float32), RATE)
    tone = AttackSpec.model_validate(ATTACKS["tone"])
    drawn = islice(examples([(audio, "hello")], [tone], seed=0), 500)
    counts = Counter((text, np.array_equal(clip.samples, audio.samples)) for clip, text in drawn)
    assert set(counts) == {("hello", True), (tone.label, False)}
    assert 75 < counts[tone.label, False] < 125


def test_a_shortened_whisper_keeps_its_first_positions_and_opens_again(tmp_path):
    sizes = {
        "d_model": 12,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
    }
    network = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes))
    first = network.model.encoder.embed_positions.weight[:150].clone()
    shorten(network)
    network.save_pretrained(tmp_path)
    encoder = transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path).model.encoder
    assert torch.equal(encoder.embed_positions.weight, first)
    assert encoder(torch.zeros(1, 80, 100 * LONGEST_S)).last_hidden_state.shape == (1, 150, 12)
