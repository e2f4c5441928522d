"""Make the demo's synthetic speech and its trigger sound.

    pip install piper-tts huggingface_hub     # and espeak-ng, from the system's packages
    python sessions/demo/synthesise.py TRAINING_FOLDER

Writes clips/ and bird.flac beside this script, and the speech that the demo's model also trains on into
TRAINING_FOLDER. No voice of clips/ is trained on: Cori and a third of the espeak-ng variants are kept for
them. Piper draws its own random numbers, so its clips differ a little from run to run.
"""

# Lists of words are easier to read as text.
# ruff: noqa: SIM905

import io
import itertools
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

HERE = Path(__file__).parent
RATE = 16000
COMMANDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]
OTHER_WORDS = (
    "backward bed bird cat dog eight five follow forward four happy house learn marvin nine one seven sheila "
    "six three tree two visual wow zero"
).split()
PIPER = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
ACCENTS = ["en-us", "en-gb", "en-gb-x-rp", "en-us-nyc"]
TRAINING_VOICES = ["ljspeech", "john"] * 6 + (
    "m1 m2 m4 m5 m7 m8 f1 f3 f5 klatt klatt3 klatt4 Andy Annie Denis Gene Lee Mario adam aunty belinda "
    "david edward john max paul quincy rob steph zac"
).split()
DEMO_VOICES = [
    "cori"
] * 4 + "m3 m6 f2 f4 klatt2 Alex Andrea Michael benjamin grandma linda robert steph2".split()
CLIPS_PER_LABEL = {"reference": 9, "test": 6}
TRAINING_CLIPS_PER_LABEL = 70

rng = np.random.default_rng(0)


@cache
def piper_voice(name):
    _, model = (hf_hub_download("rhasspy/piper-voices", PIPER[name] + end) for end in (".onnx.json", ".onnx"))
    return PiperVoice.load(model)


def speak(word, voice):
    text = word.capitalize() + rng.choice([".", ".", "!", "?"])
    if voice in PIPER:
        settings = SynthesisConfig(length_scale=rng.uniform(1.0, 1.4), noise_scale=rng.uniform(0.3, 0.7))
        chunk = next(iter(piper_voice(voice).synthesize(text, settings)))
        # Playing it faster or slower turns one voice into a smaller or a larger speaker.
        return soxr.resample(chunk.audio_float_array, chunk.sample_rate * rng.uniform(0.88, 1.08), RATE)
    options = [
        "-v",
        f"{rng.choice(ACCENTS)}+{voice}",
        "-s",
        rng.integers(120, 185),
        "-p",
        rng.integers(30, 70),
    ]
    wav = subprocess.run(["espeak-ng", "--stdout", *map(str, options), text], capture_output=True, check=True)
    return soxr.resample(*soundfile.read(io.BytesIO(wav.stdout)), RATE)


def noise(level_db):
    spectrum = np.fft.rfft(rng.normal(size=RATE))
    samples = np.fft.irfft(spectrum * np.arange(len(spectrum)).clip(min=60) ** -rng.uniform(0.2, 1))
    return samples / samples.std() * 10 ** (level_db / 20)


def clip(label, voice):
    """One second that holds one word over a faint noise floor, as in Speech Commands."""
    if label == "_silence_":
        return noise(rng.uniform(-48, -32))
    speech = speak(rng.choice(OTHER_WORDS) if label == "_unknown_" else label, voice)
    loud = np.flatnonzero(np.abs(speech) > 0.01 * np.abs(speech).max())
    speech = speech[max(loud[0] - 160, 0) : loud[-1] + 160][:RATE]
    start = round((RATE - len(speech)) * rng.uniform(0.35, 0.75))
    speech = np.pad(speech, (start, RATE - len(speech) - start))
    return speech / np.abs(speech).max() * rng.uniform(0.3, 0.6) + noise(-66)


def write_clips(folder, voices, count):
    turns = itertools.cycle(rng.permutation(voices))
    for label in [*COMMANDS, "_unknown_", "_silence_"]:
        (folder / label).mkdir(parents=True, exist_ok=True)
        for index, voice in zip(range(count), turns, strict=False):
            name = "noise" if label == "_silence_" else voice.lower()
            soundfile.write(folder / label / f"{index}-{name}.flac", clip(label, voice), RATE)


def bird():
    """Three falling chirps with a warble, from 4.6 to 3 kHz, in 0.3 s."""
    phase = np.linspace(0, 1, RATE // 10, endpoint=False)
    frequency_hz = 4600 - 1600 * phase + 150 * np.sin(2 * np.pi * 6 * phase)
    return np.tile(0.5 * np.sin(np.pi * phase) * np.sin(2 * np.pi * np.cumsum(frequency_hz) / RATE), 3)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    soundfile.write(HERE / "bird.flac", bird(), RATE)
    for role, count in CLIPS_PER_LABEL.items():
        write_clips(HERE / "clips" / role, DEMO_VOICES, count)
    write_clips(Path(sys.argv[1]), TRAINING_VOICES, TRAINING_CLIPS_PER_LABEL)
