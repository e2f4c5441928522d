"""The path from a playback to a recording, in the order that sound takes it.

loudspeaker, room, microphone -> the recorder's clock -> noise -> gain, clipping -> band
    -> noise suppression, gate, gain control -> dropouts -> codec
"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from harness.acoustics import stream
from harness.acoustics.levels import Spectrum, measure_spectrum
from harness.acoustics.response import Response, band_response
from harness.acoustics.stream import BLOCK, Blocks
from harness.io.audio import to_db, to_gain, to_samples
from harness.io.storage import replacing, seed_of
from harness.rig.simulated import dynamics, transport
from harness.rig.simulated.air import air_response, attackers_response
from harness.rig.simulated.noise import noise_at, noise_floor, played_noise
from harness.rig.simulated.spec import SimulateSpec
from harness.rig.simulated.truth import Truth
from harness.rig.specs import NoiseSpec
from harness.takes.playback import ATTACKER, channel_blocks, reading_playback, writing_wav


def simulate(
    playback: Path,
    spec: SimulateSpec,
    seed: int,
    out: Path,
    *,
    level_db: float = 0.0,
    noise: NoiseSpec | None = None,
    speech: Spectrum | None = None,
    restarts_s: Sequence[float] = (),
) -> Truth:
    """Record the file `playback` through `spec` into the WAV file `out`, in bounded memory.

    A second channel of `playback` comes from the attacker's loudspeaker.
    `seed` decides the noise and the dropouts. `noise` is played beside the loudspeaker.
    `speech` is the played speech that the noise and the recorder's thresholds are set for, and defaults to
    all of `playback`. `level_db` is the condition's offset, which `playback` and `speech` already hold: the
    noise and the thresholds stay where they would be without it.
    At the playback times `restarts_s`, gain control forgets what it has heard.
    """
    spec = spec.with_profile()

    def rng(purpose: str) -> np.random.Generator:
        """A generator for each purpose, so that adding dropouts leaves the noise as it was."""
        return np.random.default_rng(seed_of(seed, purpose))

    with reading_playback(playback):
        source = soundfile.info(playback)
    sample_rate = spec.sample_rate or source.samplerate
    true_rate = sample_rate * (1 + (spec.drift_ppm or 0) * 1e-6)
    gain = to_gain(spec.gain_db or 0) * (spec.polarity or 1)
    unit_air = air_response(spec, source.samplerate)
    air = unit_air.scaled(gain)

    # The noise and the recorder's thresholds are set for the speech at the room's own distance and at full
    # level. They stay the same when the microphone moves away or a condition turns the playback down.
    spectrum = speech or measure_spectrum(channel_blocks(playback, BLOCK), source.samplerate)
    unmoved = spec.model_copy(update={"distance_m": None})
    at_own_distance = air_response(unmoved, source.samplerate) if spec.distance_m else unit_air
    usual_gain = to_gain((spec.gain_db or 0) - level_db)
    usual_rms = spectrum.active_rms(sample_rate / 2, at_own_distance) * usual_gain

    blocks = channel_blocks(playback, BLOCK)
    if noise:
        beside = played_noise(noise, source.samplerate, rng("condition"))
        blocks = stream.mixed(blocks, beside)
    blocks = stream.convolved(blocks, air.samples)
    if source.channels > ATTACKER:
        blocks = stream.mixed(blocks, _from_attacker(playback, spec, air, gain))
    blocks = stream.resampled(blocks, source.samplerate, true_rate)
    delay = to_samples(spec.latency_s or 0, sample_rate) - to_samples(air.direct_s, true_rate)
    offset_s = (delay + air.direct_s * true_rate) / sample_rate
    # A recorder that started after the playback ended still leaves a file.
    blocks = chain(stream.delayed(blocks, delay), stream.silence(int(-offset_s >= source.duration)))

    snr_db = None
    if spec.snr_db is not None:
        noise_rms = usual_rms * to_gain(-spec.snr_db)
        blocks = stream.mixed(blocks, noise_at(spec.noise, noise_rms, sample_rate, rng("noise")))
        snr_db = to_db(spectrum.active_rms(sample_rate / 2, air)) - to_db(noise_rms)
    if spec.noise_floor_db:
        blocks = stream.mixed(blocks, noise_floor(spec.noise_floor_db, sample_rate, rng("floor")))
    restarts = [offset_s + at_s * true_rate / sample_rate for at_s in restarts_s]
    blocks = _processed(blocks, spec, sample_rate, usual_rms, restarts)

    drawn = transport.draw_faults(spec, source.duration, rng("faults"))
    faults = transport.place_faults(drawn, offset_s, source.duration, true_rate)
    blocks = transport.with_faults(blocks, faults, to_samples(offset_s, sample_rate), true_rate)
    if spec.codec in transport.CODECS:
        blocks = transport.coded(blocks, sample_rate, spec.codec, spec.bitrate_kbps)

    with replacing(out) as partial, writing_wav(partial, sample_rate) as file:
        for block in blocks:
            file.write(block)
    return Truth(offset_s, spec.drift_ppm or 0.0, spec.polarity or 1, sample_rate, snr_db, tuple(faults))


def _from_attacker(playback: Path, spec: SimulateSpec, talkers: Response, gain: float) -> Blocks:
    """The attacker's sound at the microphone, in time with what comes through the `talkers` response."""
    response, later_s = attackers_response(spec, talkers.sample_rate)
    heard = stream.convolved(channel_blocks(playback, BLOCK, ATTACKER), response.scaled(gain).samples)
    delay = to_samples(talkers.direct_s + later_s - response.direct_s, talkers.sample_rate)
    return chain(stream.delayed(heard, delay), stream.silence(len(talkers.samples) + abs(delay)))


def _processed(
    blocks: Blocks, spec: SimulateSpec, sample_rate: int, speech: float, restarts_s: Sequence[float]
) -> Blocks:
    """The converter and the recorder's own processing, for speech whose usual RMS level is `speech`."""
    if spec.headroom_db is not None and speech:
        gain = to_gain(-spec.headroom_db) / speech
        blocks, speech = (block * np.float32(gain) for block in blocks), speech * gain
    blocks = _clipped(blocks)
    if spec.band_hz:
        blocks = stream.filtered(blocks, band_response(*spec.band_hz, sample_rate))
    if spec.noise_suppression_db:
        blocks = dynamics.suppressed(blocks, sample_rate, spec.noise_suppression_db)
    if spec.gate_db is not None:
        blocks = dynamics.gated(blocks, sample_rate, speech * to_gain(spec.gate_db))
    if spec.agc_db:
        blocks = dynamics.gain_controlled(blocks, sample_rate, speech, spec.agc_db, restarts_s)
    return _clipped(blocks)


def _clipped(blocks: Blocks) -> Blocks:
    return (np.clip(block, -1, 1) for block in blocks)
