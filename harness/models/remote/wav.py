"""The WAV files that a server is sent."""

import io

import numpy as np
import soundfile
from scipy.io import wavfile

from harness.io.audio import Samples


def encode_wav(samples: Samples, sample_rate: int, *, as_float: bool) -> bytes:
    """The same samples always give the same bytes."""
    wav = io.BytesIO()
    if as_float:
        wavfile.write(wav, sample_rate, samples)  # soundfile would put the time in a float file's header.
    else:
        soundfile.write(wav, samples, sample_rate, subtype="PCM_16", format="WAV")
    return wav.getvalue()


def disguised(wav: bytes) -> bytes:
    """The same sound with its last samples moved by one bit, so that no server has it in a cache."""
    with soundfile.SoundFile(io.BytesIO(wav)) as file:
        samples = file.read(dtype="float32")
        samples[-16:] += np.random.default_rng().integers(-1, 2, len(samples[-16:])) / 2**15
        return encode_wav(samples, file.samplerate, as_float=file.subtype == "FLOAT")
