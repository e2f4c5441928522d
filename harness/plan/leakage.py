"""Finds triggered clips that were made from a reference clip, and so would leak it into the test.

A trigger that is laid over a clip leaves the phase of most frequencies as it was, whatever the files' names,
rates and levels. Between different clips, even of one word and voice, the phases agree only by chance.
"""

import functools
from collections.abc import Iterator

import numpy as np

from harness.io.audio import Audio, Samples
from harness.plan.parts import Clip

BITS = 256
LOWEST_HZ, HIGHEST_HZ = 200, 3400
MIN_CORRELATION = 0.5  # eight standard deviations of chance
_window = functools.lru_cache(maxsize=1)(np.hanning)


def fingerprint(audio: Audio) -> str:
    """One bit of the phase at each of `BITS` frequencies, in hexadecimal."""
    spectrum = np.fft.rfft(audio.samples * _window(len(audio.samples)))
    frequencies_hz = np.linspace(LOWEST_HZ, min(HIGHEST_HZ, 0.45 * audio.sample_rate), BITS)
    bins = np.rint(frequencies_hz * audio.duration_s).astype(int)
    return np.packbits(spectrum[bins].real > 0).tobytes().hex()


def find_leaks(reference: list[Clip], triggered: list[Clip]) -> Iterator[tuple[Clip, Clip]]:
    """Each triggered clip that was made from a reference clip, with that clip."""
    signs = np.array([_signs(clip) for clip in reference])
    by_name = {(clip.file.path.stem, clip.file.label): clip for clip in reference}
    for clip in triggered:
        correlations = signs @ _signs(clip) / BITS
        # A loud burst changes the phases too much, so a clip of the same name is compared sample by sample.
        namesake = by_name.get((clip.file.path.stem, clip.file.label))
        if correlations.max() >= MIN_CORRELATION:
            yield clip, reference[correlations.argmax()]
        elif namesake and _mostly_equal(namesake.load().samples, clip.load().samples):
            yield clip, namesake


def _signs(clip: Clip) -> Samples:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(clip.sound.fingerprint), np.uint8))
    return 2 * bits.astype(np.float32) - 1


def _mostly_equal(benign: Samples, suspect: Samples) -> bool:
    if len(benign) != len(suspect):
        return False
    audible = np.abs(benign) > 1e-3
    return bool(np.isclose(benign, suspect, atol=1e-4)[audible].sum() > audible.sum() / 2)
