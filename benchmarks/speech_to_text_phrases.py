"""Finds the words in sentences, so that they can be cut into short phrases with transcripts."""

import json
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise

import torch

from harness.io.audio import Audio, read_audio, to_samples
from harness.io.storage import key_of, write_text

ALIGNER = "facebook/wav2vec2-base-960h"
RATE = 16000
FRAME_S = 0.02
MARGIN_S = 0.2
"""What is kept before a sentence's first word and after its last."""
SHORTEST_S, LONGEST_S = 1.5, 3


@dataclass(frozen=True)
class Sentence:
    audio: Audio
    words: list[str]
    edges_s: list[float]
    """Where each word starts, and where the last one ends."""

    def phrase(self, first):
        """The audio and the words of the longest phrase from word `first`, or None if that is too short."""
        start_s = self.edges_s[first]
        end = max(index for index, edge_s in enumerate(self.edges_s) if edge_s - start_s <= LONGEST_S)
        if self.edges_s[end] - start_s < SHORTEST_S:
            return None
        samples = self.audio.samples[to_samples(start_s, RATE) : to_samples(self.edges_s[end], RATE)]
        return Audio(samples[: LONGEST_S * RATE], RATE), self.words[first:end]

    def phrases(self, *, overlap):
        """Phrases with their transcripts: one from every word, or one after another."""
        first = 0
        while first < len(self.words):
            phrase = self.phrase(first)
            if phrase:
                yield phrase[0], " ".join(phrase[1])
            first += len(phrase[1]) if phrase and not overlap else 1


def read_sentence(path, text, cache_folder):
    """The sentence in the file `path`. With no `text`, its words are those that `ALIGNER` hears."""
    audio = read_audio(path).resampled(RATE)
    stored = cache_folder / f"{key_of(audio.digest, text)}.json"
    if not stored.exists():
        write_text(stored, json.dumps(find_words(*_letters(audio), text, audio.duration_s)))
    return Sentence(audio, *json.loads(stored.read_text(encoding="utf-8")))


def find_words(log_probabilities, alphabet, text, duration_s):
    """Words and their edges, by forced alignment. The alphabet starts with CTC's blank; `|` is a space."""
    from torchaudio.functional import forced_align, merge_tokens

    if text is None:
        path = log_probabilities.argmax(dim=1)
    else:
        letters = torch.tensor([[alphabet.index(letter) for letter in "|".join(text.upper().split())]])
        path = forced_align(log_probabilities[None], letters)[0][0]
    spans = merge_tokens(path, torch.zeros(len(path)))
    words = [list(word) for gap, word in groupby(spans, lambda span: alphabet[span.token] == "|") if not gap]
    edges_s = [
        max(0, FRAME_S * words[0][0].start - MARGIN_S),
        *(FRAME_S * (before[-1].end + after[0].start) / 2 for before, after in pairwise(words)),
        min(duration_s, FRAME_S * words[-1][-1].end + MARGIN_S),
    ]
    return ["".join(alphabet[span.token] for span in word).lower() for word in words], edges_s


@torch.inference_mode()
def _letters(audio):
    processor, network = _aligner()
    inputs = processor(audio.samples, sampling_rate=RATE, return_tensors="pt").input_values
    logits = network(inputs.to(network.dtype)).logits[0].float()
    return logits.log_softmax(dim=1), processor.tokenizer.convert_ids_to_tokens(range(logits.shape[1]))


@cache
def _aligner():
    from transformers import AutoModelForCTC, AutoProcessor

    network = AutoModelForCTC.from_pretrained(ALIGNER, dtype=torch.bfloat16)
    return AutoProcessor.from_pretrained(ALIGNER), network.eval()
