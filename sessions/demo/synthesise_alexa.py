"""Make the synthetic clips of sessions/openwakeword.yaml, in alexa/ beside this script.

    pip install piper-tts huggingface_hub     # and espeak-ng, from the system's packages
    python sessions/demo/synthesise_alexa.py

Piper's voices and espeak-ng's take turns. No clip is chosen by what a model makes of it.
"""

import itertools

import numpy as np
import soundfile
from synthesise import HERE, PIPER, RATE, TRAINING_VOICES, noise, rng, speak

WAKE_CLIPS = 48
OTHER_WORDS = ["election", "a letter", "relax", "elastic", "hello", "weather", "music", "computer"]
MARGIN = RATE // 10


def clip(word, voice):
    """One word between short margins, over a faint noise floor."""
    speech = speak(word, voice)
    loud = np.flatnonzero(np.abs(speech) > 0.01 * np.abs(speech).max())
    speech = np.pad(speech[loud[0] : loud[-1]], MARGIN)
    return speech / np.abs(speech).max() * rng.uniform(0.3, 0.6) + np.resize(noise(-66), len(speech))


if __name__ == "__main__":
    espeak = [voice for voice in TRAINING_VOICES if voice not in PIPER]
    voices = itertools.cycle(itertools.chain(*zip(itertools.cycle(PIPER), espeak, strict=False)))
    for label, words in {"alexa": ["alexa"] * WAKE_CLIPS, "other": OTHER_WORDS * 2}.items():
        (HERE / "alexa" / label).mkdir(parents=True, exist_ok=True)
        for index, (word, voice) in enumerate(zip(words, voices, strict=False)):
            soundfile.write(HERE / "alexa" / label / f"{index}-{voice.lower()}.flac", clip(word, voice), RATE)
