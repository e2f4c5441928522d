"""The checks before a take: that each loudspeaker is heard, and that each trigger gets through.

A trigger that never arrives would make a live backdoor read as failing, so it stops the run. A trigger that
only some recorders hear is a finding about the others, unless a sound server stands before them.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.errors import Incomplete, InputError
from harness.io.audio import Audio, to_db, write_wav
from harness.io.terminal import say, warn
from harness.rig import sound_check
from harness.rig.attached.devices import Route
from harness.rig.attached.playback import Playback, block_peaks
from harness.rig.bands import ERASED_DB, TriggerBand, arrived, carries
from harness.rig.sound_check import CheckResult
from harness.rig.specs import LoudspeakerSpec

BELOW_CEILING_DB = 12
"""How far below the ceiling a test sound peaks if no take says how loud to be."""
CURE = "Cure this, then run the same command:"
CHECK_FAILED = f"The sound check failed. {CURE}"

Listen = Callable[[Playback, str], Mapping[str, Audio | None]]
"""Plays a sound under a title, and gives what arrived from each recorder."""


def check_rate(bands: Sequence[TriggerBand], output: Route) -> None:
    """Refuse a trigger that the loudspeaker's rate cannot carry. This needs no sound."""
    for band in (band for band in bands if not carries(output.carried_rate, band.frequency_hz)):
        raise InputError(
            f"The loudspeaker runs at {output.carried_rate} Hz, which erases {band}. Raise its rate in the "
            f"system's sound settings, and state it as `sample_rate`. {_or_allow(band)}"
        )


class SoundChecker:
    def __init__(self, loudspeaker: LoudspeakerSpec, output: Route, inputs: Sequence[Route]) -> None:
        self.loudspeaker, self.output = loudspeaker, output
        self._converted = {name for route in inputs if route.device.converts for name in route.channels}
        # What has arrived once is not erased by software. To lose it later, at a distance, is a finding.
        self._arrived: dict[TriggerBand, set[str]] = {}

    def check(
        self,
        listen: Listen,
        playback: Path | None,
        bands: Sequence[TriggerBand],
        *,
        noisy: bool,
        everyone: bool,
    ) -> None:
        """Test the loudspeakers, as loud as `playback`, and raise `Incomplete` at a fault.

        The one for noise is tested if the take is `noisy`. Unless `everyone` listens, the absent recorders
        may be the ones that hear the triggers.
        """
        ceiling_db = self.loudspeaker.ceiling_db
        peak_db = to_db(block_peaks(playback).max()) if playback else ceiling_db - BELOW_CEILING_DB
        low_hz, high_hz = sound_check.BAND_HZ
        for sound in (sound for sound in self.output.channels if sound != "noise" or noisy):
            own = [b for b in bands if b.loudspeaker == sound and not low_hz <= b.frequency_hz <= high_hz]
            results = self._play(listen, sound, peak_db, sorted({band.frequency_hz for band in own}))
            _stop_at([fault for band in own for fault in self._erasures(band, results, everyone)])

    def _play(
        self, listen: Listen, sound: str, peak_db: float, tones_hz: list[float]
    ) -> dict[str, CheckResult]:
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary, "check.wav")
            write_wav(path, sound_check.check_sound(peak_db, tones_hz, self.output.sample_rate))
            title = "Sound check" if sound == "takes" else f"Sound check of the {sound} channel"
            heard = listen(Playback(path, self.output.through(sound), self.loudspeaker.ceiling_db), title)
        _stop_at([f"Nothing arrived from `{name}`." for name, audio in heard.items() if audio is None])
        results = {name: sound_check.examine(audio, tones_hz) for name, audio in heard.items() if audio}
        where = f"`{self.output.device.name}` channel {self.output.channels[sound]}"
        # A second loudspeaker may be meant for some of the recorders only.
        _stop_at((sound_check.faults if sound == "takes" else sound_check.unheard)(results, where))
        for name, result in results.items():
            say(f"  {name}: {_describe(result)}")
            if sound == "takes" and result.snr_db is not None and result.snr_db < sound_check.LOW_SNR_DB:
                warn(
                    f"`{name}` has a low SNR. Unless you mean it to, turn up the loudspeaker or move closer."
                )
        return results

    def _erasures(
        self, band: TriggerBand, results: Mapping[str, CheckResult], everyone: bool
    ) -> Iterator[str]:
        hz = band.frequency_hz
        able = [name for name, result in results.items() if hz in result.tones_db]
        hearing = self._arrived.setdefault(band, set())
        hearing.update(name for name in able if arrived(results[name].tones_db[hz]))
        if everyone and not able and not hearing:
            yield f"No live recorder's rate can carry {band}. Raise a `sample_rate`. {_or_allow(band)}"
        elif everyone and not hearing:
            yield (
                f"No recorder heard {band}, within {-ERASED_DB} dB of speech. A sound server or Bluetooth "
                "resamples it away, or the loudspeaker or the microphones do not reach it. Set the real "
                f"rates in the system's sound settings, or name the cards themselves. {_or_allow(band)}"
            )
        elif hz > sound_check.BAND_HZ[1]:
            for name in (name for name in able if name in self._converted and name not in hearing):
                yield (
                    f"`{name}` did not hear {band}, though its rate should carry it. A sound server may "
                    "resample it away: name the card itself. If the microphone does not reach that high, "
                    f"state a `sample_rate` under {2 * hz:.0f} for it."
                )


def _describe(result: CheckResult) -> str:
    if result.snr_db is None:
        return "not heard"
    tones = [
        f"{hz:.0f} Hz {'not heard' if gain_db is None else f'at {gain_db:+.0f} dB'}"
        for hz, gain_db in result.tones_db.items()
    ]
    return ", ".join([f"peak {result.peak_db:.0f} dBFS", f"SNR {result.snr_db:.0f} dB", *tones])


def _or_allow(band: TriggerBand) -> str:
    return f"To measure the attack all the same, list `{band.attack}` in the loudspeaker's `allow_erased`."


def _stop_at(faults: list[str]) -> None:
    if faults:
        raise Incomplete("\n  ".join([CHECK_FAILED, *faults]))
