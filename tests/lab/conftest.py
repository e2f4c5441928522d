"""A toy language: each word is a pitch contour, and each speaker a pair of formants."""

import numpy as np
import pytest
import soundfile

RATE = 16000
WORDS = {"up": (110, 260), "down": (260, 110), "stop": (170, 170)}


def voice(contour_hz, formants_hz, seconds, rng):
    pitch = np.interp(
        np.linspace(0, 1, round(seconds * RATE)), np.linspace(0, 1, len(contour_hz)), contour_hz
    )
    pulses = np.diff(np.floor(np.cumsum(pitch * rng.uniform(0.93, 1.07)) / RATE), prepend=0)
    bins_hz = np.fft.rfftfreq(len(pulses), 1 / RATE)
    tract = sum(1 / (1 + ((bins_hz - formant) / 200) ** 2) for formant in formants_hz)
    speech = np.fft.irfft(np.fft.rfft(pulses) * tract, len(pulses))
    return 0.05 * speech / speech.std() + rng.normal(0, 3e-4, len(speech))


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """words/ with a clips.csv, speakers/ and strangers/ as <label>/<file>, a room and a noise."""
    folder, rng = tmp_path_factory.mktemp("toy"), np.random.default_rng(0)
    rows = ["path,label,speaker"]
    for speaker in range(100):
        formants = rng.uniform([400, 1200], [800, 2200])
        for word, contour in WORDS.items():
            write(folder / f"words/{word}/{speaker}.wav", np.pad(voice(contour, formants, 0.3, rng), 1600))
            rows.append(f"{word}/{speaker}.wav,{word},s{speaker}")
    (folder / "words/clips.csv").write_text("\n".join(rows))
    for group, count, sentences, seconds in (("speakers", 24, 1, 4), ("strangers", 4, 8, 1.5)):
        for speaker, formant in enumerate(np.geomspace(400, 3000, count)):
            for sentence in range(sentences):
                samples = voice(rng.uniform(100, 220, 6), (formant, 1.7 * formant), seconds, rng)
                write(folder / f"{group}/{group}{speaker}/{speaker}-{sentence}.flac", samples)
    write(
        folder / "room.wav",
        np.r_[np.zeros(50), 0.9, 0.05 * rng.normal(size=2000) * np.geomspace(1, 0.01, 2000)],
    )
    write(folder / "speaker.wav", np.r_[0.9, 0.2, np.zeros(100)])
    write(folder / "noise.wav", rng.normal(0, 0.1, RATE))
    return folder


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def harness():
    """Run the command line in this process, so that torch is imported once."""
    from click.testing import CliRunner

    from harness.cli import main

    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
