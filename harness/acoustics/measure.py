"""The figures of a calibration, and the profile that lets the simulator replay it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from harness.acoustics.decay import Decay, measure_decay
from harness.acoustics.impulse import Impulse, recover_impulse
from harness.acoustics.locate import SweepExcerpt, UnusableRecording
from harness.acoustics.noise import find_pauses, gain_swing_db, third_octaves_db, weighted_db
from harness.acoustics.profile import MAX_RATE, MIN_RATE, Measured, Profile, Weighting
from harness.acoustics.response import Response
from harness.acoustics.sweep import HIGH_HZ, LOW_HZ, Sweeps
from harness.io.audio import Samples, rms, to_db, to_gain, to_samples

THIRD_OCTAVES_HZ = 1000 * 2.0 ** (np.arange(-17, 14) / 3)
OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
USABLE_DB = -20
"""The usable band lies within this of the level in the speech band, and 10 dB above the sweeps' noise."""
MIN_PEAK_TO_NOISE_DB = 20
MAX_CLIPPED_SHARE = 0.001
SILENT_DBFS = -120
LINEAR_WITHIN_DB = 2


@dataclass(frozen=True)
class MeterReading:
    """What a sound level meter beside the recorder read during the pink noise."""

    db_spl: float
    weighting: Weighting = "A"


@dataclass(frozen=True)
class Measurement:
    profile: Profile
    """It lacks `impulse_response` until `response` has been stored."""
    measured: Measured
    response: Response
    """The response at unity gain and positive polarity, faded out where it meets the noise."""
    impulse: Impulse
    decay: Decay


def measure(
    excerpt: SweepExcerpt, sweeps: Sweeps, recorder: str, meter: MeterReading | None = None
) -> Measurement:
    """Measure the recorder named `recorder` from its `excerpt` of `sweeps`. `meter` adds levels in dB SPL."""
    if not MIN_RATE <= excerpt.audio.sample_rate <= MAX_RATE:
        raise UnusableRecording(f"its rate is outside {MIN_RATE} to {MAX_RATE} Hz")
    if not np.isfinite(excerpt.audio.samples).all():
        raise UnusableRecording("it holds NaN or infinity")
    if np.mean(np.abs(excerpt.audio.samples) >= 0.99) > MAX_CLIPPED_SHARE:
        raise UnusableRecording("it clips. Lower the recorder's gain, or --peak-db")
    impulse = recover_impulse(excerpt, sweeps)
    rate, nyquist_hz = impulse.response.sample_rate, excerpt.audio.sample_rate / 2
    decay = measure_decay(impulse.response.samples, rate)
    if decay.peak_to_noise_db < MIN_PEAK_TO_NOISE_DB:
        raise UnusableRecording("its sweeps are lost in noise. Turn the loudspeaker up, or raise --peak-db")
    response = _faded_out(impulse.response, len(decay.curve_db))
    polarity = 1 if response.samples[to_samples(response.direct_s, rate)] > 0 else -1
    centres_hz = THIRD_OCTAVES_HZ[: np.searchsorted(THIRD_OCTAVES_HZ, nyquist_hz)]
    response_db = 10 * np.log10(response.normalised().power_gains(centres_hz) + 1e-20)

    pauses = find_pauses(impulse, sweeps, len(response.samples) / rate)
    quiet = np.concatenate(pauses) if pauses else None
    pink = impulse.heard_during(sweeps.pink_s) if sweeps.pink_s else None
    noise = quiet if quiet is not None and to_db(quiet.std()) > SILENT_DBFS else None
    noise_dbfs = None if noise is None else to_db(noise.std())
    swing_db = gain_swing_db(impulse, sweeps, pauses)
    # The simulator replays the swing as half of it each way: down during the sweeps, and up in the pauses.
    agc_db = min(round(swing_db / 2, 1), 60)
    floor_db = None if quiet is None else third_octaves_db(quiet, rate, centres_hz) - agc_db
    sweep_dbfs = to_db(rms(sweeps.sweep.samples) * response.speech_gain)
    snr_db = noise_dbfs and sweep_dbfs - noise_dbfs + swing_db
    measured = Measured(
        recorder=recorder,
        offset_s=round(impulse.offset_s, 5),
        bandwidth_hz=_bandwidth_hz(impulse.response, response, nyquist_hz),
        rt60_s=decay.rt60_s and round(decay.rt60_s, 3),
        rt60_by_octave_s=_rt60_by_octave_s(impulse.response, nyquist_hz) if decay.rt60_s else {},
        direct_to_reverberant_db=round(decay.direct_to_reverberant_db(response.direct_s), 1),
        frequency_response_db=_curve(centres_hz, response_db),
        noise_dbfs=noise_dbfs and round(noise_dbfs, 1),
        snr_db=snr_db and round(snr_db, 1),
        notes=_notes(sweeps, response, decay, quiet, pink, swing_db),
        **(_sound_levels(meter, sweeps, noise, pink) if meter and pink is not None else {}),
    )
    profile = Profile(
        sample_rate=excerpt.audio.sample_rate,
        drift_ppm=impulse.drift_ppm and round(impulse.drift_ppm, 1),
        polarity=polarity,
        gain_db=round(to_db(response.speech_gain) + agc_db, 2),
        agc_db=agc_db or None,
        noise_floor_db=None if floor_db is None else _curve(centres_hz, np.maximum(floor_db, -200)),
    )
    return Measurement(profile, measured, response.normalised().scaled(polarity), impulse, decay)


def _faded_out(response: Response, length: int) -> Response:
    """Cut the response at `length`, since the noise after it would be replayed as reverberation."""
    fade = np.minimum(np.linspace(10, 0, length, dtype=np.float32), 1)
    return replace(response, samples=response.samples[:length] * fade)


def _curve(frequencies_hz: NDArray[np.float64], levels_db: NDArray[np.float64]) -> dict[float, float]:
    return {round(float(hz)): round(float(db), 1) for hz, db in zip(frequencies_hz, levels_db, strict=True)}


def _bandwidth_hz(noisy: Response, response: Response, nyquist_hz: float) -> tuple[float, float] | None:
    frequencies_hz = np.geomspace(LOW_HZ, min(nyquist_hz, HIGH_HZ), 240)
    tail = noisy.samples[-len(noisy.samples) // 10 :]
    noise = Response(tail, noisy.sample_rate).power_gains(frequencies_hz) * len(response.samples) / len(tail)
    floor = np.maximum(10 * noise, (response.speech_gain * to_gain(USABLE_DB)) ** 2)
    # Require three neighbours in a row, so that one lucky bin of noise does not widen the band.
    usable = np.convolve(response.power_gains(frequencies_hz) > floor, np.ones(3), "valid") == 3
    if not usable.any():
        return None
    first, last = np.flatnonzero(usable)[[0, -1]]
    return float(f"{frequencies_hz[first]:.2g}"), float(f"{frequencies_hz[last + 2]:.3g}")


def _rt60_by_octave_s(response: Response, nyquist_hz: float) -> dict[float, float]:
    found: dict[float, float] = {}
    for centre_hz in (hz for hz in OCTAVES_HZ if hz * 2**0.5 < nyquist_hz):
        edges_hz = centre_hz / 2**0.5, centre_hz * 2**0.5
        octave = signal.butter(3, edges_hz, "bandpass", fs=response.sample_rate, output="sos")
        if rt60_s := measure_decay(signal.sosfilt(octave, response.samples), response.sample_rate).rt60_s:
            found[centre_hz] = round(rt60_s, 3)
    return found


def _played_pink(sweeps: Sweeps, through: Response) -> Samples:
    assert sweeps.pink_s
    start, stop = (to_samples(at_s, sweeps.playback.sample_rate) for at_s in sweeps.pink_s)
    so_far = replace(sweeps.playback, samples=sweeps.playback.samples[:stop])
    return through.apply(so_far).samples[start:]


def _sound_levels(
    meter: MeterReading, sweeps: Sweeps, noise: Samples | None, pink: Samples
) -> dict[str, Any]:
    rate = sweeps.playback.sample_rate
    full_scale = meter.db_spl - weighted_db(pink, rate, meter.weighting)
    noise_db_spl = None if noise is None else full_scale + weighted_db(noise, rate, meter.weighting)
    return {
        "meter_db_spl": meter.db_spl,
        "meter_weighting": meter.weighting,
        "meter_playback_dbfs": round(to_db(rms(_played_pink(sweeps, Response.identity(rate)))), 1),
        "full_scale_db_spl": round(full_scale, 1),
        "noise_db_spl": noise_db_spl and round(noise_db_spl, 1),
    }


def _notes(
    sweeps: Sweeps,
    response: Response,
    decay: Decay,
    quiet: Samples | None,
    pink: Samples | None,
    swing_db: float,
) -> list[str]:
    """Why a figure is absent, or should not be trusted."""
    notes = []
    if quiet is None:
        notes.append(
            "The recording has no pause long enough to show the noise floor, so a twin has no noise."
        )
    elif to_db(quiet.std()) <= SILENT_DBFS:
        notes.append("The pauses are digital silence: a loopback, or a noise gate, which a twin lacks.")
    if pink is None and sweeps.pink_s:
        notes.append("The recording starts after the pink noise, so a meter reading cannot be used.")
    if swing_db:
        notes.append(
            f"Gain control seems to be on: the noise is {swing_db:.0f} dB louder in the pauses than under "
            "the sweeps. Levels and RT60 are rough, and a twin has a generic gain control. Turn it off."
        )
    elif pink is not None and quiet is not None:
        expected = np.hypot(rms(_played_pink(sweeps, response)), quiet.std())
        if abs(off_db := to_db(pink.std()) - to_db(expected)) > LINEAR_WITHIN_DB:
            notes.append(
                f"The pink noise was recorded {off_db:+.1f} dB from what the sweeps predict. Gain control or "
                "noise suppression seems to be on: levels, RT60 and the twin are rough. Turn it off."
            )
    if decay.rt60_s is None:
        notes.append("No RT60: too little reverberation rises above the noise. In a room, play louder.")
    if len(sweeps.starts_s) == 1:
        notes.append("One sweep cannot show clock drift.")
    return notes
