"""A steady sound as loud as a session's speech, to set the volume by a level meter and the gains by eye."""

import math
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from harness.acoustics.fades import faded
from harness.acoustics.levels import Spectrum
from harness.errors import InputError
from harness.io.audio import Samples, rms, to_db, to_samples
from harness.io.terminal import say
from harness.io.yaml import suggest
from harness.plan import make_plan
from harness.rig.recorders import AttachedRecorder
from harness.run.room import make_rig
from harness.run.takes import speech_of
from harness.takes.speech import RATE

FADE_IN_S, FADE_OUT_S = 2.0, 0.2
HEADROOM_DB = 6


def play_level(path: Path, condition: str | None, loudspeaker: str, duration_s: float) -> None:
    """Play on one `loudspeaker`: talker, attacker or noise. The last plays the condition's own noise."""
    plan = make_plan(path)
    session = plan.session
    if not session.loudspeaker:
        raise InputError(f"{path} has no `loudspeaker`. `harness devices` prints the line to add.")
    if (condition := condition or next(iter(session.conditions))) not in session.conditions:
        raise InputError(
            f"--condition: there is no `{condition}`. {suggest(condition, list(session.conditions))}"
        )
    noise = session.conditions[condition].noise if loudspeaker == "noise" else None
    if loudspeaker == "noise" and not noise:
        raise InputError(f"Condition `{condition}` has no `noise`. Name one that has with --condition.")
    if loudspeaker == "attacker" and not session.loudspeaker.attacker_channel:
        raise InputError(f"{path} has no `attacker_channel` under `loudspeaker`.")
    microphones = [recorder for recorder in session.rig if isinstance(recorder, AttachedRecorder)]
    gain_db = session.gain_db(condition)
    with tempfile.TemporaryDirectory() as temporary:
        speech = speech_of(plan.targets[0], lambda clip_id: plan.playlist[clip_id].load(), Path(temporary))
        sound = speech_shaped_noise(speech.spectrum.amplified(gain_db), duration_s)
        silence = np.zeros_like(sound)
        channels = {"talker": [sound], "attacker": [silence, sound], "noise": [silence]}[loudspeaker]
        soundfile.write(playback := Path(temporary, "level.wav"), np.transpose(channels), RATE, "FLOAT")
        with make_rig(session, microphones, Path(temporary)) as rig, suppress(KeyboardInterrupt):
            if noise:
                say(f"This is the noise of `{condition}`, at {noise.level_db:.1f} dBFS RMS.")
            else:
                _explain(
                    sound, condition, max(clip.sound.peak_db for clip in plan.playlist.values()) + gain_db
                )
            say("Read your level meter beside the recorders, and set the volume. Ctrl-C ends this.")
            rig.play(playback, "level", noise=noise, title="Level")


def speech_shaped_noise(speech: Spectrum, duration_s: float) -> Samples:
    """Noise with the speech's mean spectrum, at its level while it is active."""
    length = to_samples(duration_s, RATE)
    gains = np.interp(np.fft.rfftfreq(length, 1 / RATE), speech.frequencies_hz, np.sqrt(speech.power))
    noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).standard_normal(length)) * gains, length)
    noise *= speech.rms(RATE / 2) / math.sqrt(speech.active_share) / rms(noise)
    return faded(noise, RATE, FADE_IN_S, FADE_OUT_S).astype(np.float32)


def _explain(sound: Samples, condition: str, takes_peak_db: float) -> None:
    steady = sound[to_samples(FADE_IN_S, RATE) : -to_samples(FADE_OUT_S, RATE)]
    say(f"This noise has the level of the speech in `{condition}`, {to_db(rms(steady)):.1f} dBFS RMS.")
    limit_db = min(to_db(np.abs(steady).max()) - takes_peak_db, 0) - HEADROOM_DB
    say(f"Keep each microphone under {limit_db:.0f} dBFS, which leaves room for the loudest clip.")
